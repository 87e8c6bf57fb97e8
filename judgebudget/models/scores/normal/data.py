"""Scores as normal around each cell's long-run mean, with noise pooled over judges and items."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior
from judgebudget.models.scores.data import Observed, Prediction, ScoreData
from judgebudget.posterior.write import Dims


def shared_variables(agree: bool, reference: bool) -> dict[str, tuple[str, ...]]:
    """Return the variables that take a prior, with their dims."""
    scalars = ("score_center", "score_spread", "noise_level", "item_noise_spread")
    by_judge = ["judge_noise"] if agree else ["judge_noise", "judge_offset", "disagreement"]
    if reference:
        by_judge.append("judge_slope")
    return dict.fromkeys([*scalars, "cell_noise_spread"], ()) | dict.fromkeys(by_judge, ("judge",))


@dataclass(frozen=True)
class NormalScores(ScoreData):
    """Everything that the PyMC model and the Laplace fit both start from."""

    @property
    def shared(self) -> Dims:
        """The variables that take a prior, with their dims."""
        return shared_variables(not self.disagree, bool(self.trusted.any())) | self.covariate_dims()

    @property
    def variables(self) -> Dims:
        """The posterior's variables, with their dims."""
        first = {
            "score": ("item_id",),
            "noise_sd": ("item_id", "judge"),
            "judge_offset": ("judge",),
        }
        return {**first, **self.shared, "shared_score": ("item_id",)}

    @cached_property
    def observed(self) -> Observed:
        """The cells with data."""
        at = item, judge = np.nonzero(self.cells.calls)
        return Observed(
            item, judge, self.cells.calls[at], self.cells.means[at], np.arange(len(item))
        )

    def _evidence(self) -> np.ndarray:
        cells = self.cells
        return np.hstack(
            [cells.calls, cells.means / self.width, cells.squares / self.width**2, cells.x]
        )

    @cached_property
    def spread(self) -> np.ndarray:
        """The sums of squares, raised where a few scores can hide a judge's noise.

        Identical repeats are read as if one differed by half a step: a spread of zero would make
        the likelihood unbounded, and a floor on the variance would not fall as repeats keep
        agreeing. Scores at an end of the scale are skewed, with rare large deviations that a few
        repeats miss, so they are read as if one had deviated as this judge's usually do. That
        serves a few such items; where there are many, the likelihood should be ordinal.
        """
        cells = self.cells
        repeats = np.maximum(cells.calls - 1, 0)
        low, high = cells.scale
        rounding = cells.step**2 / 4 * repeats / (repeats + 1)
        usual = (cells.squares / np.maximum(repeats, 1)).sum(axis=0)
        usual /= np.maximum(np.count_nonzero(repeats, axis=0), 1)
        from_end = np.minimum(cells.means - low, high - cells.means) / (high - low)
        skewed = 1.5 * usual * np.exp(-((from_end / 0.1) ** 2)) * (repeats > 0)
        return np.maximum(cells.squares, np.maximum(rounding, skewed))

    @cached_property
    def pivot(self) -> float:
        """The score at which offsets are measured, when judges also have slopes."""
        means = self.cells.means[:, self.trusted][self.cells.calls[:, self.trusted] > 0]
        return float(means.mean() if means.size else np.mean(self.cells.scale))

    @cached_property
    def rounding(self) -> np.ndarray:
        """The variance that rounding adds to a cell's mean, beyond what its spread shows.

        A judge who always rounds 3.7 to 4 is off by the same amount each time. The error is up to
        half a step, and fades quickly once repeats differ. Where judges may disagree it is part of
        their disagreement, and only a lone score, which has no spread to show it, is given some.
        """
        cells = self.cells
        if not self.agree:
            return cells.step**2 / 24 * (cells.calls == 1)
        spread = cells.squares / np.maximum(cells.calls - 1, 1) / cells.step**2
        return cells.step**2 / 12 * np.exp(-12 * spread) * (cells.calls > 0)

    def to_dataset(self) -> xr.Dataset:
        """Store the rounding too, which a plan needs."""
        return super().to_dataset().assign(rounding=(("item_id", "judge"), self.rounding))

    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""
        mean, sd, _ = self.cell_distribution(draws, cells)
        return Prediction(mean, sd, rng.normal(mean, sd))

    def log_likelihood(self, draws: Draws) -> np.ndarray:
        """Return the log density of each cell's mean and sum of squares."""
        from scipy import stats

        item, judge, calls, observed, _ = self.observed
        mean, sd, noise = self.cell_distribution(draws, self.observed)
        result = stats.norm.logpdf(observed, mean, sd)
        repeated = calls > 1
        squares = self.spread[item, judge][repeated]
        scale = 2 * noise[..., repeated] ** 2
        result[..., repeated] += stats.gamma.logpdf(squares, (calls[repeated] - 1) / 2, scale=scale)
        return result - draws.get("term_squares", 0) / (2 * noise**2)

    def cell_distribution(
        self, variables: Mapping[Any, Any], cells: Observed
    ) -> tuple[Any, Any, Any]:
        """Return the mean and sd of these cells' means, and the sd of one call, each [..., cell].

        The variables are PyTensor's, or arrays of draws.
        """
        item, judge = cells.item, cells.column

        def by_judge(name: str, absent: float) -> Any:
            return variables[name][..., judge] if name in variables else absent

        latent = variables["shared_score"][..., item] - self.pivot
        noise = variables["noise_sd"][..., item, judge].astype("float64")
        bias_variance = by_judge("disagreement", 0.0) ** 2 + self.rounding[item, judge]
        mean = self.pivot + by_judge("judge_offset", 0.0) + by_judge("judge_slope", 1.0) * latent
        if "term" in variables:
            mean = mean + variables["term"][..., cells.position]
        if self.cells.covariates:
            mean = mean + (
                self.covariate_effects(variables)[..., judge, :] * self.cells.x[item]
            ).sum(-1)
        return mean, (bias_variance + noise**2 / self.cells.calls[item, judge]) ** 0.5, noise

    def default_priors(self) -> dict[str, Prior]:
        """Return priors that follow the score scale."""
        width = self.width
        return {
            "score_center": Prior("Normal", mu=np.mean(self.cells.scale), sigma=width / 2),
            "score_spread": Prior("LogNormal", mu=np.log(width / 5), sigma=0.75),
            "judge_offset": Prior("Normal", mu=0, sigma=width / 5),
            "judge_slope": Prior("LogNormal", mu=0, sigma=0.5),
            "disagreement": Prior("HalfNormal", sigma=width / 8),
            "noise_level": Prior("LogNormal", mu=np.log(width / 8), sigma=1),
            "judge_noise": Prior("Normal", mu=0, sigma=0.6),
            "item_noise_spread": Prior("LogNormal", mu=np.log(0.3), sigma=0.6),
            "cell_noise_spread": Prior("LogNormal", mu=np.log(0.35), sigma=0.4),
            "quality_coef": Prior("Normal", mu=0, sigma=width / 8),
            "bias_coef": Prior("Normal", mu=0, sigma=width / 8),
        }

    def rough_estimates(self) -> dict[str, Any]:
        """Return moment estimates, each with one imagined observation, to start a search from."""
        cells, seen = self.cells, self.cells.calls > 0

        def average(values: np.ndarray, weight: np.ndarray, axis: Any, guess: Any) -> Any:
            return ((values * weight).sum(axis=axis) + guess) / (weight.sum(axis=axis) + 1)

        center = average(cells.means, seen, None, self.pivot)
        offset = average(cells.means - center, seen, 0, 0) * self.disagree
        level = ((cells.means - offset) * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        spread = np.sqrt(average((level - center) ** 2, seen.any(axis=1), 0, self.width**2 / 25))
        shared = seen & (seen.sum(axis=1, keepdims=True) > 1)
        misfit = average((cells.means - offset - level[:, None]) ** 2, shared, 0, spread**2 / 4)
        variance = np.log(self.spread / np.maximum(cells.calls - 1, 1) + 1e-300)
        log_noise = average(variance, np.clip(cells.calls - 1, 0, 5), 0, np.log(misfit)) / 2
        sampling = np.exp(2 * log_noise) * average(1 / np.maximum(cells.calls, 1), seen, 0, 1)
        return {
            "score_center": center + offset @ self.weights,
            "score_spread": spread,
            "judge_offset": (offset - offset @ self.weights) * ~self.trusted,
            "disagreement": np.sqrt(np.maximum(misfit - sampling, misfit / 10)),
            "noise_level": np.exp(log_noise.mean()),
            "judge_noise": log_noise - log_noise.mean(),
            "item_noise_spread": 0.3,
            "cell_noise_spread": 0.4,
        }
