"""Scores as counts of each level, with the model's predictions of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import gammaln

from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior
from judgebudget.models.scores.data import Observed, Prediction, ScoreData
from judgebudget.models.scores.normal.data import shared_variables
from judgebudget.models.scores.ordinal import formulas
from judgebudget.posterior.write import Dims

PRIORS = {
    # Wide enough for a judge who passes 99 in 100, and for a grade that nobody gives.
    "level_logit": Prior("Normal", mu=0, sigma=2),
    "discrimination": Prior("LogNormal", mu=np.log(4), sigma=0.9),
    # From a judge who repeats itself (under 1) to one who has no opinions of its own (100).
    "concentration": Prior("LogNormal", mu=np.log(1.5), sigma=1.5),
}
# Each judge's noise is pooled with this many calls of average noise.
_POOLED_CALLS = 10


@dataclass(frozen=True)
class OrdinalScores(ScoreData):
    """Everything that the PyMC model and the Laplace fit both start from.

    `counts` is [item, judge, level], and the `levels` lie from 0 to 1. The model has a column for
    each judge, except that judges who agree share one, and so one distribution for each item.
    """

    counts: np.ndarray
    levels: np.ndarray

    @property
    def split(self) -> bool:
        """Whether continuous scores were split between levels."""
        even = np.allclose(self.levels, np.linspace(0, 1, len(self.levels)))
        return not even or bool((self.counts != np.round(self.counts)).any())

    @cached_property
    def relative_noise(self) -> np.ndarray:
        """For judges who agree, each one's variance over the others' on the same items."""
        cells, calls = self.cells, self.cells.calls
        total = calls.sum(axis=1, keepdims=True)
        mean = (calls * cells.means).sum(axis=1, keepdims=True) / np.maximum(total, 1)
        # Repeats show a judge's own noise; lone scores, only their distance from the others.
        repeats = np.maximum(calls - 1, 0)
        lone = (calls == 1) & (total > 1)
        squares = cells.squares + lone * (cells.means - mean) ** 2 * total / np.maximum(
            total - 1, 1
        )
        freedom = repeats + lone
        by_item = squares.sum(axis=1) / np.maximum(freedom.sum(axis=1), 1)
        imagined = _POOLED_CALLS * by_item.mean() + 1e-12 * self.width**2
        return (squares.sum(axis=0) + imagined) / (by_item @ freedom + imagined)

    @cached_property
    def column_counts(self) -> np.ndarray:
        """The counts that the model sees, [item, column, level].

        Judges who agree are weighed by their precision over all items. A weight from an item's own
        scores would favour those at the top of the scale.
        """
        if not self.agree:
            return self.counts
        pooled = (self.counts / self.relative_noise[:, None]).sum(axis=1, keepdims=True)
        calls = self.cells.calls.sum(axis=1)[:, None, None]
        return pooled * calls / np.maximum(pooled.sum(axis=-1, keepdims=True), 1e-300)

    @property
    def column_weights(self) -> np.ndarray:
        """The weight of each column in `score`."""
        return np.ones(1) if self.agree else self.weights

    @property
    def column_unbiased(self) -> np.ndarray:
        """Marks the column of the reference."""
        return np.zeros(1, bool) if self.agree else self.unbiased

    @cached_property
    def noise_share(self) -> np.ndarray:
        """Each judge's variance over that of its column, [item, judge]."""
        if not self.agree:
            return np.ones((1, len(self.cells.judges)))
        calls = self.cells.calls + 1e-9
        precision = calls @ (1 / self.relative_noise) / calls.sum(axis=1)
        return np.outer(precision, self.relative_noise)

    @cached_property
    def observed(self) -> Observed:
        """The cells with data."""
        calls = np.rint(self.column_counts.sum(axis=-1)).astype(int)
        at = item, column = np.nonzero(calls)
        mean = self.on_scale(self.column_counts[at] @ self.levels / calls[at])
        return Observed(item, column, calls[at], mean, np.arange(len(item)))

    def on_scale(self, unit: Any) -> Any:
        """Turn values from 0 to 1 into scores."""
        return self.cells.scale[0] + self.width * unit

    def _evidence(self) -> np.ndarray:
        return np.hstack([self.column_counts.reshape(len(self.counts), -1), self.cells.x])

    @property
    def shared(self) -> Dims:
        """The variables that take a prior, with their dims."""
        column = "panel" if self.agree else "judge"
        of_likelihood = {
            "level_logit": (column, "level"),
            "discrimination": (column,),
            "concentration": (column,),
        }
        return {**of_likelihood, **self.covariate_dims(column)}

    @property
    def summaries(self) -> Dims:
        """The variables that follow from the shared ones, with their dims."""
        dims = shared_variables(not self.disagree, bool(self.trusted.any()))
        names = ["judge_offset"]
        if self.trusted.any() and len(self.levels) == 2 and not self.split:
            names += ["sensitivity", "specificity"]
        return dims | dict.fromkeys(names, ("judge",))

    @property
    def variables(self) -> Dims:
        """The posterior's variables, with their dims."""
        by_item = dict.fromkeys(("shared_score", "latent"), ("item_id",))
        first = {"score": ("item_id",), "noise_sd": ("item_id", "judge")}
        return {**first, **self.summaries, **self.shared, **by_item}

    def default_priors(self) -> dict[str, Prior]:
        """Return the priors. A coefficient is in sds of the items' latent quality."""
        return PRIORS | dict.fromkeys(
            ("quality_coef", "bias_coef"), Prior("Normal", mu=0, sigma=0.75)
        )

    def to_dataset(self) -> xr.Dataset:
        """Store the counts too."""
        stored = super().to_dataset().assign(counts=(("item_id", "judge", "level"), self.counts))
        stored.coords["level"] = self.on_scale(self.levels)
        return stored.assign_coords(panel=["all judges"]) if self.agree else stored

    def summarise(self, variables: Mapping[Any, Any], xp: Any = np) -> dict[str, Any]:
        """Return the `summaries`, in the scores' units."""
        slope = variables["discrimination"]
        size = variables["concentration"]
        cuts = formulas.cut_points(variables["level_logit"], slope, xp)
        found = formulas.population(cuts, slope, size, self.levels, self.column_weights, xp)
        for name in ("score_spread", "judge_offset", "disagreement", "noise_level"):
            found[name] = self.width * found[name]
        found["score_center"] = self.on_scale(found["score_center"])
        for name in ("sensitivity", "specificity"):
            found[name] = xp.where(self.trusted, 1.0, found[name]) if self.disagree else None
        if self.agree:
            log = np.log(self.relative_noise) / 2
            found["judge_offset"] = found["judge_offset"] * np.zeros(len(log))
            found["judge_noise"] = found["judge_offset"] + log - log.mean()
        return {name: found[name] for name in self.summaries}

    def dirichlet(
        self,
        variables: Mapping[Any, Any],
        z: Any,
        item: np.ndarray | None,
        column: np.ndarray,
        xp: Any = np,
    ) -> Any:
        """Return concentration * q(z) of some cells, [..., cell, level].

        With `item` None, the cells are taken at average covariates.
        """
        slope = variables["discrimination"]
        cuts = formulas.cut_points(variables["level_logit"], slope, xp)[..., column, :]
        if self.cells.covariates and item is not None:
            z = z + (self.covariate_effects(variables)[..., column, :] * self.cells.x[item]).sum(-1)
        below = formulas.cumulative(cuts, slope[..., column] * z, xp)
        return variables["concentration"][..., column, None] * formulas.shares(below, xp)

    def _at_draws(self, draws: Draws, cells: Observed) -> np.ndarray:
        term = draws["term"][..., cells.position] if "term" in draws else 0
        return self.dirichlet(
            draws, draws["latent"][..., cells.item] + term, cells.item, cells.column
        )

    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""
        prior = self._at_draws(draws, cells)
        cell = formulas.moments(prior, self.levels)
        replicate = replicate_counts(prior, cells.calls, rng) @ self.levels / cells.calls
        sd = self.width * np.sqrt(cell.variance + cell.noise / cells.calls)
        return Prediction(self.on_scale(cell.mean), sd, self.on_scale(replicate))

    def log_likelihood(self, draws: Draws) -> np.ndarray:
        """Return the log probability of each cell's scores."""
        cells = self.observed
        counts = self.column_counts[cells.item, cells.column]
        return formulas.log_likelihood(self._at_draws(draws, cells), counts, gammaln)


def replicate_counts(prior: np.ndarray, calls: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw Dirichlet-multinomial counts, [..., level]."""
    # In logarithms, since a Gamma of a tiny shape rounds to zero (Marsaglia and Tsang, 2000).
    log = np.log(rng.gamma(prior + 1)) - rng.exponential(size=prior.shape) / prior
    weight = np.exp(log - log.max(axis=-1, keepdims=True))
    return rng.multinomial(calls, weight / weight.sum(axis=-1, keepdims=True) * (1 - 1e-12))
