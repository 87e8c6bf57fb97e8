"""The variance of each item's score, and how further calls would lower it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from judgebudget.allocation import shared_evidence
from judgebudget.allocation.shared_evidence import SharedEffects


class VarianceParts(NamedTuple):
    """Var(score) = of_deviations + loading^2 / precision, all three [item].

    `precision` is that of the shared score, and `loading` the score's regression on it.
    `of_deviations` is what the judges' own deviations leave, given the shared score.
    `cell_precision` is that with which a judge's calls show the shared score, [item, judge].
    """

    cell_precision: np.ndarray
    precision: np.ndarray
    loading: np.ndarray
    of_deviations: np.ndarray


@dataclass(frozen=True)
class ScoreVariance:
    """The normal theory of a score, at given noise. Matrices are items by judges.

    Every judge informs an item's shared score, of this `precision`. A judge's mean over calls is
    off by `bias_variance` and by `noise` / calls. The score is the shared score plus the
    judges' lasting deviations, each with its `weight`; all weights are zero for judges who agree.
    `common` is variance that comes from the shared parameters, such as a calibration. Through
    the features' `effects`, a call on one item tells of others.
    """

    precision: np.ndarray
    calls: np.ndarray
    noise: np.ndarray
    bias_variance: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    common: float = 0.0
    effects: tuple[SharedEffects, ...] = ()

    def _cell_precision(self, calls: np.ndarray, items: Any) -> np.ndarray:
        return calls / (calls * self.bias_variance[items] + self.noise[items])

    def coefficients(self, items: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return some items' `slope` and `weight`, and the shared score's own weight."""
        return self.slope, self.weight, 1

    def parts(self, extra: Any, items: Any = slice(None)) -> VarianceParts:
        """Return the parts of the scores' variance after `extra` calls."""
        cell = self._cell_precision(self.calls[items] + extra, items)
        gained = cell - self._cell_precision(self.calls[items], items)
        bias_share = self.bias_variance[items] * cell
        slope, weight, shared_weight = self.coefficients(items)
        precision = self.precision[items] + np.vecdot(gained, slope**2)
        loading = shared_weight - np.vecdot(bias_share, weight * slope)
        of_deviations = np.vecdot(self.bias_variance[items] * (1 - bias_share), weight**2)
        return VarianceParts(cell, precision, loading, of_deviations)

    def variance(self, extra: Any = 0, items: Any = slice(None)) -> np.ndarray:
        """Return each score's variance after `extra` calls."""
        _, precision, loading, of_deviations = self.parts(extra, items)
        return of_deviations + loading**2 / precision

    def drops(self, extra: np.ndarray, step: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance after `extra` calls, and its drop if one judge makes `step` more."""
        cell, *parts = self.parts(extra, items)
        precision, loading, of_deviations = (part[:, None] for part in parts)
        bias_variance = self.bias_variance[items]
        noise = self.noise[items]
        # A rank-one update: the covariance of the score with the judge's long-run mean, squared,
        # over the variance of the new calls' mean.
        free = 1 - bias_variance * cell
        slope, weight, _ = self.coefficients(items)
        covariance = free * (weight * bias_variance + slope * loading / precision)
        spread = free * (bias_variance + free * slope**2 / precision)
        return of_deviations + loading**2 / precision, covariance**2 * step / (
            step * spread + noise
        )

    def after(self, extra: np.ndarray) -> Self:
        """Return the knowledge that `extra` calls, such as those still out, will give."""
        return replace(self, precision=self.parts(extra).precision, calls=self.calls + extra)

    def bonus(self, costs: np.ndarray, capacity: np.ndarray) -> np.ndarray | None:
        """Return what a cell's first call is worth to the other items; None if it is nothing."""
        total = self.calibration_bonus()
        if not self.effects:
            return total
        error = self.variance()[:, None] + self.bias_variance + self.noise
        for effects in self.effects:
            is_unseen = ~self.calls[:, effects.judges].any(axis=1, keepdims=True)
            of_features = shared_evidence.bonus(effects, error, costs, is_unseen & (capacity > 0))
            total = of_features if total is None else total + of_features
        return total

    def calibration_bonus(self) -> np.ndarray | None:
        """Return what a judge's first call on an item is worth to all the other items.

        The variance of its offset falls as one over the number of items that it has scored. That
        matters for a member of a panel who has scored hardly any.
        """
        seen = np.count_nonzero(self.calls, axis=0)
        bonus = np.zeros(self.calls.shape)
        for judge in np.flatnonzero((self.weight > 0) & (seen < 5)):
            new = scattered(np.flatnonzero(self.calls[:, judge] == 0))
            count = seen[judge] + 1.0 + np.arange(len(new))
            residual = np.median(self.variance() + self.noise[:, judge])
            share = self.weight[judge] ** 2 * len(new)
            bonus[new, judge] = 2 * residual * share / (count * (count + 1))
        return bonus if bonus.any() else None


def scattered(items: np.ndarray) -> np.ndarray:
    """Return positions in an order that has nothing to do with the table's, which may be sorted."""
    # Multiples of the golden ratio are spread evenly, modulo 1.
    return items[np.argsort(items * 0.6180339887498949 % 1)]


@dataclass(frozen=True, kw_only=True)
class ReferenceVariance(ScoreVariance):
    """The same where the score is a reference's, regressed on the other judges' views.

    `slope` and `weight` are then [item, judge], and the shared score has a weight of its own,
    [item]. The judges' calls leave some variance, and the reference's calls measure the score.
    """

    shared_weight: np.ndarray
    is_reference: np.ndarray

    def _cell_precision(self, calls: np.ndarray, items: Any) -> np.ndarray:
        return super()._cell_precision(calls, items) * ~self.is_reference

    def _of_labels(self, extra: Any, items: Any) -> np.ndarray:
        """Return the precision that the reference's own calls give."""
        return ((self.calls[items] + extra) / self.noise[items]) @ self.is_reference

    def coefficients(self, items: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return some items' `slope` and `weight`, and the shared score's own weight."""
        return self.slope[items], self.weight[items], self.shared_weight[items]

    def variance(self, extra: Any = 0, items: Any = slice(None)) -> np.ndarray:
        """Return each score's variance after `extra` calls."""
        return 1 / (1 / super().variance(extra, items) + self._of_labels(extra, items))

    def drops(self, extra: np.ndarray, step: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance after `extra` calls, and its drop if one judge makes `step` more."""
        unlabelled, drop = super().drops(extra, step, items)
        variance = 1 / (1 / unlabelled + self._of_labels(extra, items)[:, None])
        by_judge = drop / (unlabelled * np.maximum(unlabelled - drop, 1e-12 * unlabelled))
        gained = np.where(self.is_reference, step / self.noise[items], by_judge)
        return variance, variance**2 * gained / (1 + variance * gained)

    def calibration_bonus(self) -> np.ndarray:
        """Return what a first call on an item teaches the regression, for all unlabelled items.

        A coefficient that is fitted to n labels adds about 1 / n of a label's residual variance to
        every prediction. A new label cuts that for two, the level and the slope on what the judges
        say, and it goes where they have been asked. A judge's call on a labelled item cuts it for
        that judge's own coefficient.
        """
        seen = self.calls > 0
        labelled = seen[:, self.is_reference][:, 0]
        residual = np.mean(super().variance() + self.noise @ self.is_reference)
        at_stake = residual * np.count_nonzero(~labelled)
        bonus = np.zeros(seen.shape)
        for judge, is_reference in enumerate(self.is_reference):
            new = scattered(np.flatnonzero(~seen[:, judge] & (labelled != is_reference)))
            new = new[np.argsort(-seen[new].sum(axis=1), kind="stable")]
            count = np.count_nonzero(seen[:, judge] & labelled) + 1.0 + np.arange(len(new))
            bonus[new, judge] = at_stake * (2 if is_reference else 1) / (count * (count + 1))
        return bonus
