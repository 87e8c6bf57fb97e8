"""Checks on arguments, and the size limits."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from judgebudget.errors import JudgeBudgetError, listing

# In a mapping by criterion, this key stands for the criteria that it does not name.
OTHERS = "*"

LIMITS = {
    "ranked items": 6_000,
    "comparison parameters": 8_000,
    "scored items": 250_000,
    "item-judge cells": 2_500_000,
    "components of features": 2_000,
    "items times components of features": 30_000_000,
    "counts of levels": 30_000_000,
    "parameters of a general Laplace fit": 2_000,
    "systems": 300,
    "system-prompt-judge cells": 12_000_000,
    "labels times systems": 40_000_000,
    "categories in a leaderboard or a gate": 1_000,
    "judges": 200,
    "columns": 1_000,
    "rows": 20_000_000,
    "bytes in a file": 4_000_000_000,
    "stored draws": 250_000_000,
}


def within_limit(what: str, size: int, advice: str = "Split the data.") -> None:
    """Refuse a size above its entry in `LIMITS`."""
    if size > LIMITS[what]:
        raise JudgeBudgetError(
            f"{size:,} {what} is above the limit of {LIMITS[what]:,}, which keeps a fit "
            f"within a few GB of memory. {advice}"
        )


def as_float(value: Any) -> float:
    """Convert an argument to a float, or to NaN when it is no number."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return math.nan


def positive(value: Any, name: str) -> float:
    """Return a finite number above zero."""
    if not 0 < as_float(value) < math.inf:
        raise JudgeBudgetError(f"{name} must be a finite number above zero, not {value!r}.")
    return float(value)


def not_negative(value: Any, name: str) -> float:
    """Return a finite number of zero or more."""
    if not 0 <= as_float(value) < math.inf:
        raise JudgeBudgetError(f"{name} must be a finite number of zero or more, not {value!r}.")
    return float(value)


def probability(value: Any, name: str) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < as_float(value) < 1:
        raise JudgeBudgetError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def whole(value: Any, name: str, least: int = 1) -> int:
    """Return a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise JudgeBudgetError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def one_of(value: Any, name: str, options: Iterable[str]) -> str:
    """Return a value that is among the options."""
    options = list(options)
    if value not in options:
        raise JudgeBudgetError(f"Unknown {name} {value!r}. Known: {listing(options, 20)}.")
    return value


def norm_order(p: Any) -> float:
    """Return the order of an error norm, from 1 to infinity."""
    if not as_float(p) >= 1:
        raise JudgeBudgetError(f"p must be a number from 1 to inf, not {p!r}.")
    return float(p)


def top_size(k: Any, n_items: int) -> int:
    """Return a k that leaves at least one item outside the top."""
    if whole(k, "k") >= n_items:
        raise JudgeBudgetError(f"k = {k} must be smaller than the number of items, {n_items}.")
    return int(k)


def score_scale(scale: Any) -> tuple[float, float]:
    """Return the lowest and the highest score."""
    ends = [as_float(end) for end in scale] if np.ndim(scale) == 1 else []
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise JudgeBudgetError(f"scale must be (lowest, highest), such as (1, 5), not {scale!r}.")
    return ends[0], ends[1]


def generator(random_seed: Any) -> np.random.Generator:
    """Return the random generator for a seed."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise JudgeBudgetError(
            f"random_seed must be a whole number of 0 or more, not {random_seed!r}."
        ) from None


def prices(costs: Any, judges: Iterable[str]) -> np.ndarray:
    """Return each judge's price, in the judges' order; NaN for one that is not to be asked."""
    if not hasattr(costs, "items"):
        raise JudgeBudgetError("costs must map each judge to a price, such as {'mini': 0.001}.")
    given: Mapping[str, Any] = {str(judge): price for judge, price in costs.items()}
    judges = list(judges)
    if judges and not given.keys() & judges:
        raise JudgeBudgetError(f"No price for judge {listing(judges)}: add it to costs.")
    checked = {judge: positive(given[judge], f"The price of judge {judge!r}") for judge in given}
    return np.array([checked.get(judge, np.nan) for judge in judges])


def finite(value: Any, name: str) -> float:
    """Return a finite number."""
    if not math.isfinite(as_float(value)):
        raise JudgeBudgetError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def names(given: Any) -> tuple[str, ...]:
    """Return one name, or several, as a tuple without repeats."""
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(map(str, given)))
