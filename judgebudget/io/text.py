"""Covariates that are computed from an item's text."""

import math
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.columns import find_column
from judgebudget.io.table import Table


def _count(pattern: str) -> Callable[[str], float]:
    compiled = re.compile(pattern, re.MULTILINE)
    return lambda text: len(compiled.findall(text))


FEATURES: dict[str, Callable[[str], float]] = {
    "length": len,
    "log_length": lambda text: math.log1p(len(text)),
    "words": lambda text: len(text.split()),
    "headers": _count(r"^#{1,6}[ \t]"),
    "list_items": _count(r"^[ \t]*(?:[-*+•]|\d+[.)])\s"),
    "bold": _count(r"\*\*[^*\n]+\*\*"),
}


def covariate(frame: pd.DataFrame, name: str, prefix: str = "") -> np.ndarray | None:
    """Return a covariate from its column, or else from `length` or `text`; None if it cannot be."""
    column = find_column(frame.columns, prefix + name)
    if column:
        table = Table(frame)
        values = table.numbers(column)
        table.refuse(np.isnan(values), column, "is empty, but the model needs it")
        return values
    if name == "log_length":
        length = covariate(frame, "length", prefix)
        if length is not None:
            Table(frame.assign(length=length)).refuse(length < 0, "length", "is negative")
            return np.log1p(length)
    text_column = find_column(frame.columns, prefix + "text")
    if name in FEATURES and text_column:
        return np.array([FEATURES[name](text) for text in frame[text_column]], dtype=float)
    return None


def item_covariate(items: pd.DataFrame | None, name: str) -> np.ndarray:
    """Return a covariate of the items, or say where it could come from."""
    values = None if items is None else covariate(items, name)
    if values is None:
        raise JudgeBudgetError(
            f"No covariate {name!r}: it needs a column {name!r} in the items or the scores, or "
            f"'first_{name}' and 'second_{name}' in the comparisons. From the items' 'text' the "
            f"package computes {listing(FEATURES)}."
        )
    return values
