"""Scores reduced to what the model needs: a count, a mean and a spread for each item and judge."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.posterior.read import ids
from judgebudget.posterior.write import labels

_ARRAYS = {"calls": "calls", "means": "cell_mean", "squares": "cell_squares"}


@dataclass(frozen=True)
class Cells:
    """Sufficient statistics, as arrays of items by judges.

    `squares` is the sum of squared deviations from the cell's mean. `step` is the gap between
    the scores that each judge can give. `x` holds the standardised covariates, [item, covariate].
    """

    items: pd.Index
    judges: pd.Index
    calls: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    step: np.ndarray
    failed: np.ndarray
    scale: tuple[float, float]
    covariates: tuple[str, ...]
    x: np.ndarray

    @classmethod
    def from_scores(
        cls,
        items: pd.Index,
        judges: pd.Index,
        item: np.ndarray,
        judge: np.ndarray,
        score: np.ndarray,
        scale: tuple[float, float] | None,
        failed: np.ndarray | None = None,
    ) -> "Cells":
        """Reduce scores, given with the positions of their item and judge."""
        shape = (len(items), len(judges))
        cell = item * len(judges) + judge

        def total(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)

        calls = total(None)
        means = total(score) / np.maximum(calls, 1)
        squares = total((score - means.ravel()[cell]) ** 2)
        if scale is None:
            low, high = (float(score.min()), float(score.max())) if len(score) else (0.0, 1.0)
            pad = 0.0 if high > low else max(abs(low), 1.0) / 2
            scale = (low - pad, high + pad)
        step = np.array([_step(score[judge == j], scale) for j in range(len(judges))])
        if failed is None:
            failed = np.zeros(len(judges), int)
        return cls(
            items, judges, calls, means, squares, step, failed, scale, (), np.empty((len(items), 0))
        )

    @property
    def repeats(self) -> np.ndarray:
        """The scores beyond the first in each cell, summed over items, [judge]."""
        return np.maximum(self.calls - 1, 0).sum(axis=0)

    @property
    def repeat_variance(self) -> np.ndarray:
        """The variance within a cell, pooled over items, [judge]. It is 0 without repeats."""
        return self.squares.sum(axis=0) / np.maximum(self.repeats, 1)

    def to_dataset(self) -> xr.Dataset:
        """Store the arrays under the posterior's coordinates."""
        stored = xr.Dataset(
            {name: (("item_id", "judge"), getattr(self, field)) for field, name in _ARRAYS.items()}
            | {"step": ("judge", self.step), "failed": ("judge", self.failed)}
            | {"scale": ("end", np.array(self.scale))},
            coords={"item_id": labels(self.items), "judge": labels(self.judges)},
        )
        if self.covariates:
            stored["item_x"] = ("item_id", "covariate"), self.x
            stored.coords["covariate"] = labels(self.covariates)
        return stored

    @classmethod
    def from_dataset(cls, data: xr.Dataset) -> "Cells":
        """Undo `to_dataset`."""
        arrays = {field: data[stored].to_numpy() for field, stored in _ARRAYS.items()}
        arrays |= {name: data[name].to_numpy() for name in ("step", "failed")}
        low, high = data["scale"].to_numpy().tolist()
        items = ids(data, "item_id")
        names = tuple(ids(data, "covariate")) if "item_x" in data else ()
        arrays["x"] = data["item_x"].to_numpy() if names else np.empty((len(items), 0))
        return cls(items, ids(data, "judge"), scale=(low, high), covariates=names, **arrays)


def _step(scores: np.ndarray, scale: tuple[float, float]) -> float:
    """Return the gap between a judge's possible scores: at least a hundredth of the scale."""
    width = scale[1] - scale[0]
    values = np.unique(scores[:5000])
    # A few scores, or a single value, say little about the gaps that there could be.
    gap = np.diff(values).min(initial=width / (4 if len(values) > 1 and len(scores) > 30 else 10))
    if width >= 1 and (values == np.round(values)).all():
        gap = max(gap, 1.0)
    return float(max(gap, width / 100))
