"""The linear predictor of a verdict, said once.

    logit = sharpness_j (quality_a - quality_b + quality_coef · within)
            + quirk_ja - quirk_jb + bias_coef_j · (x_a - x_b) + position_bias_j

`within` is the part of x_a - x_b that the two items' mean covariates do not explain. Beside a
reference, the other judges see `shared_view` in place of quality. The PyMC graph, the Laplace fit,
predictions and the choice of pairs all read these entries.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

DIMS = {
    "quality": ("item_id",),
    "shared_view": ("item_id",),
    "quality_coef": ("covariate",),
    "quirk": ("judge", "item_id"),
    "bias_coef": ("judge", "covariate"),
    "position_bias": ("judge",),
    "sharpness": ("judge",),
}


class Entry(NamedTuple):
    """One non-zero of each row of a sparse design matrix: it adds ``variable[at] * values``.

    `values` and each array of `at` are [row]. A `scaled` entry is multiplied by the sharpness.
    """

    variable: str
    at: tuple[np.ndarray, ...]
    values: np.ndarray
    scaled: bool = False


def entries(
    terms: Collection[str],
    judge: np.ndarray,
    sides: Sequence[tuple[np.ndarray, np.ndarray]],
    x: np.ndarray,
    first_slot: np.ndarray,
    item_x: np.ndarray,
    is_reference: np.ndarray,
) -> list[Entry]:
    """Return the design of the `terms` that a model has, with the scaled entries first.

    Each side is an item and its sign, both [row]: a verdict has two sides, and a judge's view of
    one form has one. `x` is the signed sum of the sides' covariates, [row, covariate], and `item_x`
    each item's mean of them. `first_slot` is 1 where the position bias counts, and `is_reference`
    is [judge].
    """
    within = x - sum(sign[:, None] * item_x[item] for item, sign in sides)
    columns = [np.full(len(judge), m) for m in range(x.shape[1])]
    sees_shared = ~is_reference[judge] & ("shared_view" in terms)
    candidates = [
        *(Entry("quality", (item,), sign * ~sees_shared, scaled=True) for item, sign in sides),
        *(Entry("shared_view", (item,), sign * sees_shared, scaled=True) for item, sign in sides),
        *(Entry("quality_coef", (m,), v, scaled=True) for m, v in zip(columns, within.T)),
        *(Entry("quirk", (judge, item), sign) for item, sign in sides),
        *(Entry("bias_coef", (judge, m), values) for m, values in zip(columns, x.T)),
        Entry("position_bias", (judge,), first_slot),
    ]
    return [entry for entry in candidates if entry.variable in terms]


def logits(design: Sequence[Entry], judge: np.ndarray, variables: Mapping[Any, Any]) -> Any:
    """Return each row's logit, from PyTensor variables or from arrays with any leading axes."""
    scaled: Any = 0
    unscaled: Any = 0
    for entry in design:
        term = variables[entry.variable][..., *entry.at] * entry.values
        if entry.scaled:
            scaled = scaled + term
        else:
            unscaled = unscaled + term
    sharpness = variables["sharpness"][..., judge] if "sharpness" in variables else 1
    return scaled * sharpness + unscaled


def item_means(x: np.ndarray, item_index: np.ndarray) -> np.ndarray:
    """Average the forms' covariates, [form, covariate], over each item."""
    total = np.zeros((item_index.max() + 1, x.shape[1]))
    np.add.at(total, item_index, x)
    return total / np.bincount(item_index)[:, None]
