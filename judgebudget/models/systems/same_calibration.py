"""Labels under the assumption that P(judges' scores | true label) is the same for all systems.

With g the judges' index of an answer, and y its label, E[g | y] = ḡ + response (y - ȳ) on the
labelled systems. So ȳ + (g - ḡ) / response is unbiased for any system's label. For one pass/fail
judge, the response is sensitivity + specificity - 1: Rogan and Gladen's (1978) correction.
"""

from typing import Any

import numpy as np
from scipy import sparse

from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.predictions import LabelPredictions

# A draw's response counts as at least this correlation, so that dividing by it stays finite.
_LEAST_CORRELATION = 0.02


class JudgeIndex:
    """`index` is g - ḡ with an sd of 1, and `share` the weights of ḡ and ȳ; both are [answer].

    Each judge counts by their correlation with the labels, and each system by its labels.
    """

    def __init__(self, model: LabelModel) -> None:
        grid, labels = model.grid, model.labels
        x = np.array([own.values for own in model.predictors[: len(model.judges)]])
        products = x[:, labels.answer] @ (labels.value - labels.value.mean()) / model.sizes.sd
        # One pseudo-label in each judge's own direction serves labels that are all alike.
        index = (products + model.direction[: len(x)]) @ x
        by_system = grid.owners.T @ (1.0 * model.seen) / np.bincount(grid.system)
        self.share = np.bincount(grid.identity, by_system[grid.system]) / model.seen.sum()
        index -= self.share @ index
        self.index = index / np.sqrt(self.share @ index**2 + 1e-300)

    def gain(self, covariance: Any, variance: Any, xp: Any = np) -> Any:
        """Return 1 / response, from the labels' covariance with the index and their variance."""
        return variance / xp.maximum(covariance, _LEAST_CORRELATION * variance**0.5 + 1e-12)


class CorrectedJudges:
    """The `estimand.Predictions` that follow, from the model's own on the labelled systems."""

    def __init__(self, base: LabelPredictions) -> None:
        model = base.model
        judges = JudgeIndex(model)
        self.index, share = judges.index, judges.share
        weights = sparse.csr_array(np.array([share, share * self.index]))
        level, covariance = (weights @ base.mean + base.deviations(weights)).T
        if model.likelihood.linear:
            variance = share @ ((base.mean - level.mean()) ** 2 + base.variance) + 0 * level
        else:
            rate = (level - model.likelihood.low) / model.likelihood.width
            variance = model.likelihood.width**2 * model.likelihood.variance(rate, 0, None).clip(0)
        gain = judges.gain(covariance, variance)
        self.gain = float(gain.mean())
        self._away = np.column_stack([level - level.mean(), gain - self.gain])
        self.mean = level.mean() + self.gain * self.index
        self.variance = np.zeros(len(self.mean))
        self.error_variance = self.variance + max(self.gain**2 - variance.mean(), 0)

    def deviations(self, weights: sparse.csr_array) -> np.ndarray:
        """Return centred draws of weighted sums of labels, [draw, sum]."""
        return self._away @ np.array([weights.sum(axis=1), weights @ self.index])

    def cluster_covariance(self, weights: sparse.csr_array) -> np.ndarray:
        """Return zeros: each prompt's effect is in its judges' scores already."""
        return np.zeros((weights.shape[0],) * 2)
