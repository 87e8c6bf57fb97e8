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
from judgebudget.models.scores import views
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
# A regressed reference needs no discrimination, as its coefficients are free. This one gives them
# the scale that they have for normal scores: at 1, its view explains three quarters of a logit.
REFERENCE_DISCRIMINATION = 3.0
# In logits: from a reference that repeats little of what the judges miss, to one that repeats all.
_RESIDUAL = {"residual_spread": Prior("LogNormal", mu=0, sigma=1)}
# Each judge's noise is pooled with this many calls of average noise.
_POOLED_CALLS = 10


def view_spread(shared_coef: Any, judge_coef: Any) -> Any:
    """Return about the sd of the reference's view, by which its cut points are scaled.

    Its `level_logit` then sets its shares of the levels whatever the coefficients, as a judge's
    does. A judge's own deviation is taken as a third of its variance, the middle of what is seen.
    """
    return (shared_coef**2 + (judge_coef**2).sum(-1) / 3 + 1e-12) ** 0.5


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
        cells = self.cells
        calls = self.cells.calls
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

    @cached_property
    def counts_among_judges(self) -> np.ndarray:
        """The same without those of a regressed reference, which do not inform the judges' part."""
        return self.counts * ~self.trusted[:, None] if self.regressed else self.column_counts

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
        of_likelihood: dict[str, tuple[str, ...]] = {
            "level_logit": (column, "level"),
            "discrimination": (column,),
            "concentration": (column,),
        }
        if self.regressed:
            of_likelihood |= dict.fromkeys(_RESIDUAL, ())
        return {**of_likelihood, **self.covariate_dims(column), **self.regression_dims}

    @property
    def summaries(self) -> Dims:
        """The variables that follow from the shared ones, with their dims."""
        dims = shared_variables(not self.disagree, self.regressed)
        names = ["judge_offset"]
        if self.regressed and len(self.levels) == 2 and not self.split:
            names += ["sensitivity", "specificity"]
        return dims | dict.fromkeys(names, ("judge",))

    @property
    def variables(self) -> Dims:
        """The posterior's variables, with their dims."""
        names = ["shared_score", "latent"]
        if self.regressed:
            names += ["reference_view", "reference_z"]
        if self.stored_in_full:
            names.append("score_z")
        by_item = dict.fromkeys(names, ("item_id",))
        first = {"score": ("item_id",), "noise_sd": ("item_id", "judge")}
        return {**first, **self.summaries, **self.shared, **by_item}

    def constrained(self, priors: Mapping[str, Any]) -> list[str]:
        """Name the variables that the graph makes from a free one of their name with "_free"."""
        return ["discrimination"] if self.regressed else []

    def default_priors(self) -> dict[str, Prior]:
        """Return the priors. A coefficient is in sds of the items' latent quality."""
        of_covariate = Prior("Normal", mu=0, sigma=0.75)
        priors = PRIORS | dict.fromkeys(("quality_coef", "bias_coef"), of_covariate)
        if not self.regressed:
            return priors
        # A few labels leave most of many levels empty. Were those as likely as any, the far end of
        # a long tail would move every score, so the reference starts from all judges' shares.
        counts = self.counts.sum(axis=0) + 1 / len(self.levels)
        log_shares = np.log((counts / counts.sum(axis=1, keepdims=True)).mean(axis=0))
        center = np.outer(self.trusted, log_shares - log_shares.mean())
        level_logit = Prior("Normal", mu=center, sigma=PRIORS["level_logit"].parameters["sigma"])
        return priors | views.PRIORS | _RESIDUAL | {"level_logit": level_logit}

    def to_dataset(self) -> xr.Dataset:
        """Store the counts too."""
        stored = super().to_dataset().assign(counts=(("item_id", "judge", "level"), self.counts))
        stored.coords["level"] = self.on_scale(self.levels)
        return stored.assign_coords(panel=["all judges"]) if self.agree else stored

    def cuts(self, variables: Mapping[Any, Any], xp: Any = np) -> Any:
        """Return the cut points, [..., column, level - 1]."""
        discrimination = variables["discrimination"]
        if "shared_coef" in variables:
            spread = view_spread(variables["shared_coef"], variables["judge_coef"])
            discrimination = discrimination * spread[..., None] ** self.trusted.astype(float)
        cuts = formulas.cut_points(variables["level_logit"], discrimination, xp)
        return cuts * self._stretch(variables)[..., None]

    def _stretch(self, variables: Mapping[Any, Any]) -> Any:
        """Return what keeps a regressed reference's curves as they are, whatever its residual.

        Single labels cannot tell that residual from noise, and the coefficients then stay put.
        """
        if "residual_spread" not in variables:
            return np.ones(1)
        return formulas.stretch(variables["residual_spread"][..., None] * self.trusted)

    def residual_sd(self, spread: Any) -> Any:
        """Return the sd of the residual in the units of the reference's view, from its logits."""
        return spread / formulas.stretch(spread) / REFERENCE_DISCRIMINATION

    def slopes(self, variables: Mapping[Any, Any]) -> Any:
        """Return the discriminations, negative for a reversed scale, [..., column]."""
        # Up to format 3 of the posterior, no scale was put right.
        direction = self.direction if "shared_coef" in variables else 1
        return variables["discrimination"] * direction * self._stretch(variables)

    def latent(self, variables: Mapping[Any, Any], item: np.ndarray, column: np.ndarray) -> Any:
        """Return the z of some cells, [..., cell]. A regressed reference has its own."""
        z = variables["latent"][..., item]
        if "reference_view" not in variables:
            return z
        is_label = self.trusted[column]
        return z * ~is_label + variables["reference_view"][..., item] * is_label

    def given_counts(
        self,
        variables: Mapping[Any, Any],
        z: Any,
        items: np.ndarray,
        columns: slice,
        dtype: Any,
        xp: Any = np,
    ) -> tuple[Any, formulas.Moments]:
        """Return some cells' expected means before their calls, and their moments after them.

        All are [..., item, column], as z is. Laplace works in single precision, five times faster.
        """
        predictor = (self.slopes(variables)[..., None, columns] * z).astype(dtype)
        cuts = self.cuts(variables, xp)[..., None, columns, :].astype(dtype)
        first, second = formulas.level_moments(cuts, predictor, self.levels, xp)
        size = variables["concentration"][..., None, columns].astype(dtype)
        counts = self.column_counts[items, columns]
        calls, total, squares = ((counts @ self.levels**power).astype(dtype) for power in range(3))
        sums = size + calls, size * first + total, size * second + squares
        return first, formulas.moments_of_sums(*sums)

    def reference_view(
        self, variables: Mapping[Any, Any], items: np.ndarray, xp: Any = np
    ) -> tuple[Any, Any]:
        """Return the regression's mean and variance, given z and the calls, each [..., item].

        A judge's deviation is its long-run mean less what z alone leads one to expect. Given its
        counts, that has the moments of a Dirichlet distribution.
        """
        z = variables["latent"][..., items]
        seen_by = z[..., None] + self.term_by_cell(variables, items)
        if self.cells.covariates:
            seen_by = seen_by + self.cells.x[items] @ self.covariate_effects(variables).mT
        expected, cell = self.given_counts(variables, seen_by, items, slice(None), z.dtype, xp)
        coef = (variables["judge_coef"] * (self.width / self.units))[..., None].astype(z.dtype)
        mean = variables["shared_coef"][..., None] * z + ((cell.mean - expected) @ coef)[..., 0]
        mean = mean + self.gaps(variables, items)
        variance = (cell.variance @ coef**2)[..., 0]
        return mean, variance + self.residual_sd(variables["residual_spread"])[..., None] ** 2

    def summarise(self, variables: Mapping[Any, Any], xp: Any = np) -> dict[str, Any]:
        """Return the `summaries`, in the scores' units."""
        cuts = self.cuts(variables, xp)
        slope = self.slopes(variables)
        size = variables["concentration"]
        figures = formulas.population(cuts, slope, size, self.levels, self.column_weights, xp)
        for name in ("score_spread", "judge_offset", "disagreement", "noise_level"):
            figures[name] = self.width * figures[name]
        figures["score_center"] = self.on_scale(figures["score_center"])
        if self.regressed:
            score = variables["score"]
            figures["score_center"] = score.mean(-1)
            figures["score_spread"] = score.std(-1)
            for name in ("sensitivity", "specificity"):
                figures[name] = xp.where(self.trusted, 1.0, figures[name])
            figures |= self.against_reference(score, figures, xp)
        if self.agree:
            log = np.log(self.relative_noise) / 2
            figures["judge_offset"] = figures["judge_offset"] * np.zeros(len(log))
            figures["judge_noise"] = figures["judge_offset"] + log - log.mean()
        return {name: figures[name] for name in self.summaries}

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
        slope = self.slopes(variables)
        cuts = self.cuts(variables, xp)[..., column, :]
        if self.cells.covariates and item is not None:
            z = z + (self.covariate_effects(variables)[..., column, :] * self.cells.x[item]).sum(-1)
        below = formulas.cumulative(cuts, slope[..., column] * z, xp)
        return variables["concentration"][..., column, None] * formulas.shares(below, xp)

    def _at_draws(self, draws: Draws, cells: Observed) -> np.ndarray:
        term = draws["term"][..., cells.position] if "term" in draws else 0
        z = self.latent(draws, cells.item, cells.column) + term
        return self.dirichlet(draws, z, cells.item, cells.column)

    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""
        prior = self._at_draws(draws, cells)
        cell = formulas.moments(prior, self.levels)
        replicate = replicate_counts(prior, cells.calls, rng) @ self.levels / cells.calls
        sd = self.width * np.sqrt(cell.variance + cell.noise / cells.calls)
        return Prediction(self.on_scale(cell.mean), sd, self.on_scale(replicate))

    def log_likelihood_given_latent(self, draws: Draws) -> np.ndarray:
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
