"""What can be compared: the items, their forms, and the forms' covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from judgebudget.io.checks import within_limit
from judgebudget.io.text import covariate, item_covariate
from judgebudget.models import indexing
from judgebudget.models.comparisons.predictor import item_means
from judgebudget.models.features import reading
from judgebudget.models.features.design import Features, joined


@dataclass(frozen=True)
class Verdicts:
    """Verdicts as arrays of positions. An optional array that is absent has no effect.

    `difference` is the first form's covariates less the second's, [verdict, covariate], and
    `discount` a further weight: below 1 for verdicts that share an answer, and above 1 for those
    that vary less than a coin. `adjustment` is added to the reference's; see `battles`.
    """

    first: np.ndarray
    second: np.ndarray
    judge: np.ndarray
    p_first: np.ndarray
    weight: np.ndarray | None = None
    order_known: np.ndarray | None = None
    prompt: np.ndarray | None = None
    difference: np.ndarray | None = None
    discount: np.ndarray | None = None
    adjustment: np.ndarray | None = None

    def take(self, which: np.ndarray) -> "Verdicts":
        """Return some of the verdicts."""
        return replace(
            self, **{n: values[which] for n, values in vars(self).items() if values is not None}
        )


@dataclass(frozen=True)
class ItemDesign:
    """The items and judges of a ranking.

    A form is what a judge is shown; usually each item is its own single form. `item_index` is
    each form's item. `x` holds its standardised covariates, [form, covariate], averaged over its
    rows where they change from row to row, and `unit` is one sd of each covariate. Where each
    item answers one of several prompts, `prompt` names that, [item].
    """

    items: pd.Index
    forms: pd.Index
    item_index: np.ndarray
    judges: pd.Index
    covariates: tuple[str, ...]
    x: np.ndarray
    unit: np.ndarray
    features: Features | None = None
    prompt: np.ndarray | None = None

    @cached_property
    def item_x(self) -> np.ndarray:
        """Each item's covariates, averaged over its forms."""
        return item_means(self.x, self.item_index)


def encode(
    table: pd.DataFrame | None,
    items: pd.DataFrame | None,
    judges: pd.Index,
    covariates: Sequence[str],
    features: Sequence[str] = (),
) -> tuple[ItemDesign, Verdicts]:
    """Turn tidy tables into positions and standardised covariates."""
    sides = [] if table is None else [table["first"], table["second"]]
    forms = indexing.item_ids(items, *sides)
    within_limit("ranked items", len(forms), "Rank a shortlist, found by scores for example.")
    owners = pd.Series(forms)
    if items is not None and "form_of" in items:
        owners = items["form_of"].fillna(items["item"])
    item_index, item_ids = pd.factorize(owners)
    first, second = [indexing.positions(side, forms) for side in sides] or np.empty((2, 0), int)

    x = np.zeros((len(forms), len(covariates)))
    unit = np.ones(len(covariates))
    by_row = {}
    for m, name in enumerate(covariates):
        shown = [
            None if table is None else covariate(table, name, p) for p in ("first_", "second_")
        ]
        if shown[0] is None or shown[1] is None:
            values = x[:, m] = item_covariate(items, name)
        else:
            values = np.concatenate([shown[0], shown[1]])
            where = np.concatenate([first, second])
            count = np.bincount(where, minlength=len(forms))
            x[:, m] = np.bincount(where, values, len(forms)) / np.maximum(count, 1)
            x[count == 0, m] = values.mean()
            by_row[m] = shown[0] - shown[1]
        unit[m] = indexing.unit(name, values)
        x[:, m] = (x[:, m] - values.mean()) / unit[m]
    design = ItemDesign(pd.Index(item_ids), forms, item_index, judges, tuple(covariates), x, unit)
    rows = [] if table is None else [(first, table, "first_"), (second, table, "second_")]
    design = _described(design, features, items, rows)
    if table is None:
        return design, Verdicts(first, second, first, np.empty(0))

    difference = None
    if by_row:
        difference = x[first] - x[second]
        for m, values in by_row.items():
            difference[:, m] = values / unit[m]
    return design, Verdicts(
        first,
        second,
        indexing.positions(table["judge"], judges),
        table["p_first"].to_numpy(),
        table["weight"].to_numpy() if "weight" in table else None,
        table["order_known"].to_numpy() if "order_known" in table else None,
        table["prompt"].array.codes.astype(np.int64) if "prompt" in table else None,
        difference,
    )


def _described(
    design: ItemDesign,
    features: Sequence[str],
    items: pd.DataFrame | None,
    rows: list[reading.Described],
) -> ItemDesign:
    """Add the items' features and prompts. An item's are those of its first form."""
    if items is not None:
        items = items.iloc[np.unique(design.item_index, return_index=True)[1]]
    rows = [(design.item_index[forms], table, prefix) for forms, table, prefix in rows]
    each = reading.read_features(features, items, rows, len(design.items))
    design = replace(design, features=joined(each, design.item_x))
    column = reading.item_column("prompt", items, rows, len(design.items))
    if column is None or column.nunique() < 2:
        return design
    return replace(design, prompt=reading.as_groups("prompt", column).values)
