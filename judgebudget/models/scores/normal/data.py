"""Scores as normal around each cell's long-run mean, with noise pooled over judges and items."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior, is_zero_sum
from judgebudget.models.scores import views
from judgebudget.models.scores.data import Observed, Prediction, ScoreData
from judgebudget.posterior.write import Dims

# Repeats outweigh what the shape of the scores says of the noise once more cells than this have
# them, or more than this share of the cells.
_ENOUGH_REPEATED = 100
_ENOUGH_SHARE = 0.1
# The noise sd of a label, over the labels' sd. For people it is 0.63 to 1 on hanna, d2t and mtrag.
_LABEL_NOISE = 0.6


def _few_repeated(calls: np.ndarray) -> bool:
    enough = min(_ENOUGH_REPEATED, _ENOUGH_SHARE * np.count_nonzero(calls))
    return bool(np.count_nonzero(calls > 1) <= enough)


def shared_variables(agree: bool, reference: bool) -> dict[str, tuple[str, ...]]:
    """Return the variables that take a prior, with their dims."""
    scalars = ("score_center", "score_spread", "noise_level", "item_noise_spread")
    by_judge = ["judge_noise"] if agree else ["judge_noise", "judge_offset", "disagreement"]
    if reference:
        by_judge.append("judge_slope")
    return dict.fromkeys([*scalars, "cell_noise_spread"], ()) | dict.fromkeys(by_judge, ("judge",))


class Panel(NamedTuple):
    """Some items' cells, with gap = loading * u + an error of this precision, [..., item, judge].

    u is the standardised shared score. The precision is zero for an empty cell and for the
    reference's. `disagreement` is the variance of the lasting part of the error.
    """

    gap: Any
    loading: Any
    precision: Any
    disagreement: Any


@dataclass(frozen=True)
class NormalScores(ScoreData):
    """Everything that the PyMC model and the Laplace fit both start from."""

    @property
    def shared(self) -> Dims:
        """The variables that take a prior, with their dims."""
        of_likelihood = shared_variables(not self.disagree, self.regressed)
        return {**of_likelihood, **self.covariate_dims(), **self.regression_dims}

    @property
    def variables(self) -> Dims:
        """The posterior's variables, with their dims."""
        first = {
            "score": ("item_id",),
            "noise_sd": ("item_id", "judge"),
            "judge_offset": ("judge",),
        }
        dims = {**first, **self.shared, "shared_score": ("item_id",)}
        if self.regressed:
            dims |= dict.fromkeys(("shared_offset", "shared_slope"), ("judge",))
        if self.stored_in_full:
            dims |= {"item_noise_z": ("item_id",), "cell_noise_z": ("item_id", "judge")}
        if self.stored_in_full and self.disagree:
            dims["disagreement_z"] = ("item_id",)
        return dims

    def constrained(self, priors: Mapping[str, Any]) -> list[str]:
        """Name the variables that the graph makes from a free one of their name with "_free"."""
        centred = ["judge_noise"] if len(self.trusted) > 1 else []
        if self.disagree and not self.regressed:
            centred.append("judge_offset")
        names = [name for name in centred if not is_zero_sum(priors[name])]
        if self.regressed:
            names += ["judge_offset", "judge_slope"]
        return names

    @cached_property
    def observed(self) -> Observed:
        """The cells with data."""
        item, judge = np.nonzero(self.cells.calls)
        calls = self.cells.calls[item, judge]
        return Observed(item, judge, calls, self.cells.means[item, judge], np.arange(len(item)))

    def _evidence(self) -> np.ndarray:
        cells = self.cells
        return np.hstack(
            [cells.calls, cells.means / self.width, cells.squares / self.width**2, cells.x]
        )

    @property
    def has_few_repeats(self) -> bool:
        """Whether repeats are too few to measure the noise.

        Where judges have no opinions of their own, any second score of an item is a repeat.
        """
        calls = self.cells.calls
        return _few_repeated(calls if self.disagree else calls.sum(axis=1))

    @property
    def has_unrepeated_reference(self) -> bool:
        """Whether there is a regressed reference, with too few repeats to measure its noise."""
        return self.regressed and _few_repeated(self.cells.calls[:, self.trusted])

    @property
    def has_unmeasured_noise(self) -> bool:
        """Whether either holds, so that some default priors are not the usual ones."""
        return self.has_few_repeats or self.has_unrepeated_reference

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

    @cached_property
    def rounding_among_judges(self) -> np.ndarray:
        """The same, but so large for a regressed reference that its means tell the judges nothing.

        The spread of its repeats still tells of its noise, and of each item's difficulty.
        """
        return self.rounding + (1e4 * self.width) ** 2 * self.trusted

    def to_dataset(self) -> xr.Dataset:
        """Store the rounding too, which a plan needs."""
        return super().to_dataset().assign(rounding=(("item_id", "judge"), self.rounding))

    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""
        mean, sd, _ = self.cell_distribution(draws, cells)
        return Prediction(mean, sd, rng.normal(mean, sd))

    def log_likelihood_of_squares(self, draws: Draws) -> np.ndarray:
        """Return the log density of each cell's sum of squares, [..., cell]."""
        from scipy import stats

        item, judge, calls, _, _ = self.observed
        variance = draws["noise_sd"][..., item, judge].astype(float) ** 2
        result = -draws.get("term_squares", 0) / (2 * variance)
        repeated = calls > 1
        squares = self.spread[item, judge][repeated]
        shape = (calls[repeated] - 1) / 2
        result[..., repeated] += stats.gamma.logpdf(
            squares, shape, scale=2 * variance[..., repeated]
        )
        return result

    def panel(self, variables: Mapping[Any, Any], items: np.ndarray) -> Panel:
        """Return some items' cells. The variables are PyTensor's, or arrays of draws."""
        cells = self.cells

        def by_judge(name: str, absent: Any) -> Any:
            return variables[name][..., None, :] if name in variables else absent

        offset = variables["shared_offset" if self.regressed else "judge_offset"][..., None, :]
        expected = variables["score_center"][..., None, None] + offset
        if cells.covariates:
            expected = expected + cells.x[items] @ self.covariate_effects(variables).mT
        disagreement = by_judge("disagreement", 0.0) ** 2
        calls = cells.calls[items] * ~self.trusted
        noise = variables["noise_sd"][..., items, :].astype("float64") ** 2
        return Panel(
            cells.means[items] - expected - self.term_by_cell(variables, items),
            by_judge("shared_slope", 1.0) * variables["score_spread"][..., None, None],
            calls / (calls * (disagreement + self.rounding[items]) + noise),
            disagreement,
        )

    def feature_prior(self, variables: Mapping[Any, Any], items: np.ndarray) -> tuple[Any, Any]:
        """Standardise `feature_effect`, which here is in the scores' units."""
        mean, variance = super().feature_prior(variables, items)
        return mean / variables["score_spread"][..., None], variance

    def reference_view(self, variables: Mapping[Any, Any], items: np.ndarray) -> tuple[Any, Any]:
        """Return the regression's mean and variance, given the shared score, each [..., item].

        It is in sds of the reference's scores. Each judge's deviation is integrated out.
        """
        gap, loading, precision, disagreement = self.panel(variables, items)
        centred = variables["shared_score"][..., items] - variables["score_center"][..., None]
        u = centred / variables["score_spread"][..., None]
        coef = variables["judge_coef"][..., None, :] / self.units
        share = disagreement * precision
        mean = (coef * share * (gap - loading * u[..., None])).sum(-1) + self.gaps(variables, items)
        variance = (coef**2 * disagreement * (1 - share)).sum(-1)
        return variables["shared_coef"][..., None] * u + mean, variance

    def reference_mean(self, variables: Mapping[Any, Any], items: np.ndarray) -> tuple[Any, Any]:
        """Return the mean and variance of the reference's long-run mean, before its own calls."""
        column = int(self.trusted.argmax())
        mean, variance = self.reference_view(variables, items)
        level = variables["score_center"] + variables["shared_offset"][..., column]
        return (
            level[..., None] + self.units[column] * mean + self.real_effects(variables, items),
            self.units[column] ** 2 * variance + variables["disagreement"][..., [column]] ** 2,
        )

    def reference_score(self, variables: Mapping[Any, Any], items: np.ndarray) -> tuple[Any, Any]:
        """Return the same after its own calls."""
        column = int(self.trusted.argmax())
        mean, variance = self.reference_mean(variables, items)
        calls = self.cells.calls[items, column]
        noise = variables["noise_sd"][..., items, column]
        share = calls * variance / (calls * (variance + self.rounding[items, column]) + noise**2)
        label = self.cells.means[items, column]
        if "term" in variables:
            label = label - self.term_by_cell(variables, items)[..., column]
        return mean + share * (label - mean), variance * (1 - share)

    def summarise(self, variables: Mapping[Any, Any], xp: Any = np) -> dict[str, Any]:
        """Return each judge's offset and slope against a regressed reference."""
        offset = variables["shared_offset"]
        by_model = {
            "judge_offset": offset - (offset @ self.weights)[..., None],
            "judge_slope": variables["shared_slope"],
        }
        return self.against_reference(variables["score"], by_model, xp)

    def cell_distribution(
        self, variables: Mapping[Any, Any], cells: Observed
    ) -> tuple[Any, Any, Any]:
        """Return the mean and sd of these cells' means, and the sd of one call, each [..., cell].

        The variables are PyTensor's, or arrays of draws.
        """
        item = cells.item
        judge = cells.column

        def by_judge(name: str, absent: float) -> Any:
            return variables[name][..., judge] if name in variables else absent

        # Up to format 3 of the posterior, a reference was one more judge of the shared score.
        regressed = "shared_coef" in variables
        pivot = variables["score_center"][..., None] if regressed else self.pivot
        offset = by_judge("shared_offset" if regressed else "judge_offset", 0.0)
        slope = by_judge("shared_slope" if regressed else "judge_slope", 1.0)
        mean = pivot + offset + slope * (variables["shared_score"][..., item] - pivot)
        if self.cells.covariates:
            effects = self.covariate_effects(variables)[..., judge, :]
            mean = mean + (effects * self.cells.x[item]).sum(-1)
        lasting = by_judge("disagreement", 0.0) ** 2
        is_label = self.trusted[judge]
        if regressed and is_label.any():
            # Each of the reference's cells takes its item's place among those that it scored.
            at = (is_label.cumsum() - 1).clip(0)
            label_mean, label_variance = self.reference_mean(variables, item[is_label])
            mean = mean * ~is_label + label_mean[..., at] * is_label
            lasting = lasting * ~is_label + label_variance[..., at] * is_label
        if "term" in variables:
            mean = mean + variables["term"][..., cells.position]
        noise = variables["noise_sd"][..., item, judge].astype("float64")
        bias_variance = lasting + self.rounding[item, judge]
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
            "judge_noise": self._judge_noise_prior(),
            "item_noise_spread": Prior("LogNormal", mu=np.log(0.3), sigma=0.6),
            "cell_noise_spread": Prior("LogNormal", mu=np.log(0.35), sigma=0.4),
            "quality_coef": Prior("Normal", mu=0, sigma=width / 8),
            "bias_coef": Prior("Normal", mu=0, sigma=width / 8),
            **views.PRIORS,
        }

    def _judge_noise_prior(self) -> Prior:
        """Return the prior of each judge's log noise sd, against the judges' mean.

        How steady the other judges are says nothing of people's labels. So where the reference's
        own repeats do not measure its noise, that is expected to follow the sd of its scores, and
        is as doubtful as `noise_level`.
        """
        among_judges = 0.6
        if not self.has_unrepeated_reference:
            return Prior("Normal", mu=0, sigma=among_judges)
        rough = self.rough_estimates()
        of_others = np.log(rough["noise_level"]) + rough["judge_noise"][~self.trusted].mean()
        mu = np.where(self.trusted, np.log(_LABEL_NOISE * self.units) - of_others, 0)
        return Prior("Normal", mu=mu, sigma=np.where(self.trusted, 1, among_judges))

    def rough_estimates(self) -> dict[str, Any]:
        """Return moment estimates, each with one imagined observation, to start a search from."""
        cells = self.cells
        seen = (self.cells.calls > 0) & ~self.trusted
        weights = ~self.trusted / np.count_nonzero(~self.trusted)

        def average(values: np.ndarray, weight: np.ndarray, axis: Any, guess: Any) -> Any:
            return ((values * weight).sum(axis=axis) + guess) / (weight.sum(axis=axis) + 1)

        center = average(cells.means, seen, None, self.pivot)
        offset = average(cells.means - center, seen, 0, 0) * self.disagree
        centred = (cells.means - offset - center) * self.direction
        level = (centred * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        spread = np.sqrt(average(level**2, seen.any(axis=1), 0, self.width**2 / 25))
        shared = seen & (seen.sum(axis=1, keepdims=True) > 1)
        misfit = average((centred - level[:, None]) ** 2, shared, 0, spread**2 / 4)
        variance = np.log(self.spread / np.maximum(cells.calls - 1, 1) + 1e-300)
        log_noise = average(variance, np.clip(cells.calls - 1, 0, 5), 0, np.log(misfit)) / 2
        sampling = np.exp(2 * log_noise) * average(1 / np.maximum(cells.calls, 1), seen, 0, 1)
        return {
            "score_center": center + offset @ weights,
            "score_spread": spread,
            "judge_offset": offset - offset @ weights,
            "disagreement": np.sqrt(np.maximum(misfit - sampling, misfit / 10)),
            "noise_level": np.exp(log_noise.mean()),
            "judge_noise": log_noise - log_noise.mean(),
            "item_noise_spread": 0.3,
            "cell_noise_spread": 0.4,
        }
