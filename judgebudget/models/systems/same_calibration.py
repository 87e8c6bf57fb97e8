"""Labels under the assumption that P(judges' scores | true label) is the same for all systems.

With g the judges' index of an answer, and y its label, E[g | y] = ḡ + response (y - ȳ) on the
labelled systems. So ȳ + (g - ḡ) / response is unbiased for any system's label. For one pass/fail
judge, the response is sensitivity + specificity - 1: Rogan and Gladen's (1978) correction.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from judgebudget.errors import listing
from judgebudget.estimand.bootstrap import blocks
from judgebudget.estimand.estimator import Estimate
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.predictions import LabelPredictions

# A draw's response counts as at least this correlation, so that dividing by it stays finite.
_LEAST_CORRELATION = 0.02
# A system that is truly at an end of the scale has this share of its draws beyond it once in 100.
_SURELY_BEYOND = 0.99
# A run of passes shows no spread, yet may have missed five failures by that same chance, each of
# which a middling judge's correction doubles.
_BY_LUCK = 10


class JudgeIndex:
    """`index` is g - ḡ with an sd of 1, [answer], and `answers` are the labelled systems'.

    Each judge counts by their correlation with the labels, and each system by its labels.
    """

    def __init__(self, model: LabelModel) -> None:
        grid = model.grid
        labels = model.labels
        x = np.array([judge.values for judge in model.predictors[: len(model.judges)]])
        products = x[:, labels.answer] @ (labels.value - labels.value.mean()) / model.sizes.sd
        # One pseudo-label in each judge's own direction serves labels that are all alike.
        index = (products + model.direction[: len(x)]) @ x
        by_system = model.labels_by_system / np.bincount(grid.system)
        share = np.bincount(grid.identity, by_system[grid.system]) / model.is_labelled.sum()
        index -= share @ index
        self.index = index / np.sqrt(share @ index**2 + 1e-300)
        self.answers = np.flatnonzero(share)
        self._share = share[self.answers]

    def correction(self, labels: Any, xp: Any = np) -> tuple[Any, Any]:
        """Return ȳ and 1 / response, from the labels of the `answers`, [..., answer]."""
        level = labels @ self._share
        variance = (labels - level[..., None]) ** 2 @ self._share
        covariance = labels @ (self._share * self.index[self.answers])
        return level, variance / xp.maximum(covariance, _LEAST_CORRELATION * variance**0.5 + 1e-12)


class CorrectedJudges:
    """The `estimator.Predictions` that follow, from the model's own on the labelled systems."""

    certain = False

    def __init__(self, base: LabelPredictions) -> None:
        judges = JudgeIndex(base.model)
        rng = np.random.default_rng(0)
        self.index = judges.index
        self.n_draws = base.n_draws
        corrections = [
            judges.correction(base.labels(block, judges.answers, rng))
            for block in blocks(np.arange(self.n_draws), len(judges.answers))
        ]
        self._level, self._gain = np.concatenate(corrections, axis=1)[..., None]
        self.mean = self._level.mean() + self._gain.mean() * self.index
        self.variance = np.zeros(len(self.mean))

    def labels(
        self, draws: np.ndarray, answers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return these draws of these answers' labels, [draw, answer]."""
        return self._level[draws] + self._gain[draws] * self.index[answers]

    def expected_sums(self, weights: sparse.csr_array) -> np.ndarray:
        """Return weighted sums of each draw's labels, [draw, sum], for [sum, answer]."""
        return self._level * weights.sum(axis=1) + self._gain * (weights @ self.index)


def off_the_scale(model: LabelModel, estimate: Estimate, systems: Sequence[str]) -> str | None:
    """Name a system whose corrected score no labels could give."""
    low, high = model.grade_ends or (-np.inf, np.inf)
    scores = estimate.draws
    luck = _BY_LUCK * (high - low) / estimate.bootstrap.effective
    beyond = np.maximum((scores < low - luck).mean(axis=0), (scores > high + luck).mean(axis=0))
    worst = int(beyond.argmax())
    if beyond[worst] < _SURELY_BEYOND:
        return None
    return (
        f"same_calibration does not hold: it puts {listing([systems[worst]])} at "
        f"{scores[:, worst].mean():.3g}, off the scale, so that score and its interval are wrong. "
        "Label some of its answers, and fit without it."
    )
