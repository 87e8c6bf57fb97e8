"""Verdicts reduced to distinct rows, with repeats counted only as far as they are evidence."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from judgebudget.models.comparisons.design import ItemDesign, Verdicts

# A judge passes for deterministic once this many repeats, of this many questions, hardly vary.
_REPEATS, _QUESTIONS, _VARIANCE = 20, 5, 0.02
_MOST_COPIES = 50


@dataclass(frozen=True)
class Rows:
    """Distinct rows. `wins` of `weight` went to the first form; `count` is the raw number."""

    first: np.ndarray
    second: np.ndarray
    judge: np.ndarray
    order_known: np.ndarray
    difference: np.ndarray
    wins: np.ndarray
    weight: np.ndarray
    count: np.ndarray

    @property
    def share(self) -> np.ndarray:
        """The first form's share of the wins."""
        return self.wins / np.where(self.weight > 0, self.weight, 1)

    def take(self, which: np.ndarray) -> "Rows":
        """Return some of the rows."""
        return Rows(*(getattr(self, part.name)[which] for part in fields(self)))


def unmerged(
    verdicts: Verdicts, design: ItemDesign, which: np.ndarray | slice = slice(None)
) -> Rows:
    """Return one row for each verdict, or for those chosen."""
    first = verdicts.first[which]
    second = verdicts.second[which]
    ones = np.ones(len(first))
    weight = ones if verdicts.weight is None else verdicts.weight[which]
    given = verdicts.difference
    return Rows(
        first,
        second,
        verdicts.judge[which],
        ones if verdicts.order_known is None else ones * verdicts.order_known[which],
        design.x[first] - design.x[second] if given is None else given[which],
        weight * verdicts.p_first[which],
        weight,
        ones,
    )


def _groups(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give equal keys one number, and find a member of each group."""
    if len(key) and key.max() < 4 * len(key):
        present = np.bincount(key) > 0
        group = (present.cumsum() - 1)[key]
        size = int(present.sum())
    else:
        values, group = np.unique(key, return_inverse=True)
        size = len(values)
    member = np.empty(size, int)
    member[group] = np.arange(len(key))
    return group, member


def _row_key(verdicts: Verdicts, n_forms: int) -> np.ndarray:
    key = (verdicts.judge * n_forms + verdicts.first) * n_forms + verdicts.second
    if verdicts.order_known is not None:
        key = 2 * key + verdicts.order_known
    for column in () if verdicts.difference is None else verdicts.difference.T:
        codes, values = pd.factorize(column)
        key = _groups(key)[0] * len(values) + codes
    return key


def _seem_deterministic(
    verdicts: Verdicts, question: np.ndarray, judge: np.ndarray, n_judges: int
) -> np.ndarray:
    """Mark the judges whose repeats hardly vary, [judge].

    `question` numbers each verdict's question, [verdict], and `judge` is [question].
    """
    y = verdicts.p_first
    count = np.bincount(question)
    squares = np.bincount(question, y * y) - np.bincount(question, y) ** 2 / count
    n_repeats = np.bincount(judge, count - 1, n_judges)
    n_repeated_questions = np.bincount(judge, count > 1, n_judges)
    sum_of_squares = np.bincount(judge, squares, n_judges)

    has_evidence = (n_repeats >= _REPEATS) & (n_repeated_questions >= _QUESTIONS)
    # Nobody repeats one question this often: these are many prompts, with a lopsided result.
    has_evidence &= (sum_of_squares < 1e-6) | (n_repeats < _MOST_COPIES * n_repeated_questions)
    if not has_evidence.any():
        return has_evidence
    # Probabilities vary little without being repeated, so the bound follows their spread.
    spread = np.bincount(verdicts.judge, (2 * y - 1) ** 2, n_judges)
    n_verdicts = np.bincount(judge, count, n_judges)
    return has_evidence & (sum_of_squares * n_verdicts <= _VARIANCE * n_repeats * spread + 1e-6)


class Merged(NamedTuple):
    """The rows, a mask of the judges whose repeats count once, and each verdict's row."""

    rows: Rows
    deterministic: np.ndarray
    row: np.ndarray


def merge(
    verdicts: Verdicts,
    design: ItemDesign,
    deterministic: Collection[str] | bool | None,
    apart: bool = False,
) -> Merged:
    """Merge equal rows, counting once the repeats of judges who are deterministic.

    With `apart`, only those judges' repeats are merged, so that a row is one piece of evidence.
    """
    row, member = _groups(_row_key(verdicts, len(design.forms)))
    question = row
    question_member = member
    if verdicts.prompt is not None:
        question, question_member = _groups(
            row * (verdicts.prompt.max(initial=0) + 2) + verdicts.prompt + 1
        )
    count = np.bincount(question)
    y = verdicts.p_first

    judge = verdicts.judge[question_member]
    n_judges = len(design.judges)
    if deterministic is None:
        fixed = _seem_deterministic(verdicts, question, judge, n_judges)
    elif isinstance(deterministic, bool):
        fixed = np.full(n_judges, deterministic)
    else:
        fixed = np.array([name in deterministic for name in design.judges.tolist()])

    if apart:
        row, member = _groups(
            np.where(fixed[verdicts.judge], question_member[question], np.arange(len(y)))
        )
    once = np.where(fixed[judge], 1 / count, 1.0)[question] if fixed.any() else None
    factors = [a for a in (verdicts.weight, verdicts.discount, once) if a is not None]
    weight = np.prod(factors, axis=0) if factors else None
    if verdicts.adjustment is not None:
        y = y + verdicts.adjustment
    sums = {"wins": y if weight is None else y * weight, "weight": weight, "count": None}
    totals = {name: np.bincount(row, values).astype(float) for name, values in sums.items()}
    return Merged(replace(unmerged(verdicts, design, member), **totals), fixed, row)


def prompt_discount(
    verdicts: Verdicts, design: ItemDesign, residual: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each verdict's weight, and the correlation of verdicts on the same two answers.

    An answer is one item's reply to one prompt. It is better or worse than the item's average,
    which moves all verdicts that involve it. The weight is one over the design effect (Kish, 1965).
    `residual` holds standardised residuals from a fit that took the verdicts as independent.
    """
    assert verdicts.prompt is not None
    n_items = len(design.items)
    size = len(residual)
    prompt = np.where(
        verdicts.prompt < 0, verdicts.prompt.max() + 1 + np.arange(size), verdicts.prompt
    )
    a = design.item_index[verdicts.first]
    b = design.item_index[verdicts.second]
    answer, member = _groups(np.concatenate([prompt * n_items + a, prompt * n_items + b]))
    shown = np.bincount(answer)
    signed = np.concatenate([residual, -residual])
    # An item's residuals sum to zero, which hides one answer's worth of correlation for each item.
    item = np.concatenate([a, b])[member]
    visible = 1 - shown / np.bincount(item, shown)[item]
    products = np.bincount(answer, signed) ** 2 - visible * np.bincount(answer, signed**2)
    pair = _groups((prompt * n_items + np.minimum(a, b)) * n_items + np.maximum(a, b))[0]
    alike = np.bincount(pair)[pair]
    overlap = visible @ (shown * (shown - 1) + np.bincount(answer, np.tile(alike - 1, 2))) / 2
    if overlap < 10:
        return np.ones(size), 0.0
    correlation = float(np.clip(products.sum() / overlap, 0, 1))
    sharing = np.minimum(shown[answer[:size]], shown[answer[size:]]) + alike - 2
    return 1 / (1 + correlation / 2 * sharing), correlation


def components(rows: Rows, design: ItemDesign) -> np.ndarray:
    """Give one number to the items that verdicts connect, [item]."""
    used = rows.weight > 0
    a = design.item_index[rows.first[used]]
    b = design.item_index[rows.second[used]]
    n = len(design.items)
    return connected_components(coo_array((np.ones(len(a)), (a, b)), (n, n)), directed=False)[1]


def separate_groups(rows: Rows, design: ItemDesign) -> list[list[str]]:
    """Return the groups of compared items that never met each other, largest first."""
    label = components(rows, design)
    used = rows.weight > 0
    compared = design.item_index[np.concatenate([rows.first[used], rows.second[used]])]
    groups = [design.items[label == value].tolist() for value in np.unique(label[compared])]
    return sorted(groups, key=len, reverse=True)
