"""Which items and judges a fit is about."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.checks import within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.tidy import tidy_items
from judgebudget.errors import JudgeBudgetError, listing, warn


def items_table(items: Source | Iterable[str] | None) -> pd.DataFrame | None:
    """Return the items as a tidy table; a plain list of ids will do."""
    if items is None:
        return None
    if isinstance(items, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        items = pd.DataFrame({"item": list(items)})
    return tidy_items(open_table(items, Schema("items")))  # type: ignore[arg-type]


def used(column: pd.Series) -> set[str]:
    """Return the ids that occur in a categorical column."""
    known = column.cat.categories
    return set(known[np.bincount(column.array.codes, minlength=len(known)) > 0])


def item_ids(items: pd.DataFrame | None, *columns: pd.Series) -> pd.Index:
    """Return the items table's ids in its order, or else the data's ids, sorted."""
    seen = set().union(*map(used, columns))
    if items is None:
        return pd.Index(sorted(seen), dtype="str")
    if lacking := seen - set(items["item"]):
        raise JudgeBudgetError(f"The items table lacks {listing(sorted(lacking))}.")
    return pd.Index(items["item"])


def judge_ids(seen: Iterable[str], more: Iterable[str], reference: str | None) -> pd.Index:
    """Return the judges, sorted, having checked that the reference is one of them."""
    judges = pd.Index(sorted({*seen, *map(str, more)}), dtype="str")
    within_limit("judges", len(judges), "Merge people who judged little into one judge.")
    if len(alike := judges[judges.str.casefold().duplicated(keep=False)]):
        warn(f"The judges {listing(alike)} differ only in case, and are taken as different judges.")
    if reference is not None and reference not in judges:
        raise JudgeBudgetError(
            f"The reference {reference!r} is not among the judges: {listing(judges)}."
        )
    return judges


def positions(column: pd.Series, index: pd.Index) -> np.ndarray:
    """Return where each id of a categorical column stands in `index`."""
    return index.get_indexer(column.cat.categories)[column.array.codes]


def failures(table: pd.DataFrame, judges: pd.Index) -> np.ndarray:
    """Return each judge's count of failed calls."""
    return np.array([table.attrs.get("failed", {}).get(judge, 0) for judge in judges])


def names(given: Any) -> tuple[str, ...]:
    """Return one name, or several, as a tuple without repeats."""
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(map(str, given)))


def unit(name: str, values: np.ndarray) -> float:
    """Return the sd by which a covariate is standardised."""
    if np.ptp(values) > 0:
        return float(values.std())
    warn(f"The covariate {name!r} has one value throughout, so it can explain nothing.")
    return 1.0
