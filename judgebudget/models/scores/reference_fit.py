"""The Laplace fit with a reference: first the judges, and then the regression on their views.

The judges' own calls settle how they relate to one another. The reference's few calls then have
only a small regression to settle, with the judges' views as predictors that are measured with error
(regression calibration: Carroll, Ruppert, Stefanski and Crainiceanu, 2006, chapter 4).
"""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import xarray as xr

from judgebudget.inference.newton import Derivatives, Mode, maximise
from judgebudget.models.base import Draws
from judgebudget.models.features.regression import FeatureRegression
from judgebudget.models.scores.feature_fit import add_features
from judgebudget.models.scores.gap_fit import draw_gaps
from judgebudget.models.scores.views import GivenLabel, Linearised, Predictors, Views, coefficients

# Enough draws to tell how much each label weighs in the regression.
_FEW_DRAWS = 20
# The squared length, in sds, of a step over which the judges' likelihood is taken as quadratic.
_NEAR = 0.25
# Beside gaps, the reference's level is drawn anew within about one sd of its view.
_LEVEL_PRECISION = 1.0


class Reference(Protocol):
    """What a likelihood says of the reference. `variables` are draws, [draw, ...]."""

    #: One unit of the reference's view, in the units of `quality_coef`.
    unit: float

    def level(self, draws: Draws) -> np.ndarray:
        """Return the regression's intercepts in units of the view, [draw, intercept]."""

    def set_level(self, draws: Draws, level: np.ndarray) -> None:
        """Change the variables behind the intercepts, so that `level` returns these."""

    def views(self, variables: Draws) -> Views:
        """Return what the other judges say of the labelled items."""

    def given_label(self, variables: Draws, mean: np.ndarray, variance: np.ndarray) -> GivenLabel:
        """Update a normal for the reference's view of the labelled items, [draw, item]."""

    def linearised(self, variables: Draws, coefs: np.ndarray) -> Linearised:
        """Return the model as a linear one for each item, at these `views.coefficients`."""

    def predictors(self, judges: Any, x: np.ndarray) -> Predictors:
        """Return the views of the labelled items at a point x of the `judges`' marginal."""

    def derivatives(self, judges: Any, x: np.ndarray, predictors: Predictors) -> Derivatives:
        """Return the labels' log likelihood, with its gradient and Hessian in x."""

    def draw_view(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Draw the reference's view of the labelled items, before their labels, [draw, item]."""

    def move(self, draws: Draws, gain: np.ndarray, with_shared: np.ndarray) -> None:
        """Move the labelled items' variables by `gain` times their covariance with that view."""

    def complete(self, draws: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Add the scores and all that follows from them, and return their means and sds."""


class _Quadratic:
    """The judges' posterior, with their likelihood as a quadratic near where it was last computed.

    The labels hardly move the judges' parameters, and each computation is a pass over all items.
    """

    def __init__(self, judges: Any) -> None:
        self.judges = judges
        self.last: tuple[np.ndarray, Derivatives] | None = None

    def __call__(self, x: np.ndarray) -> Derivatives:
        if self.last is not None:
            at, (value, gradient, hessian) = self.last
            turn = hessian @ (x - at)
            if abs(turn @ (x - at)) < _NEAR:
                value += (gradient + turn / 2) @ (x - at)
                return self.judges.with_prior(x, value, gradient + turn, hessian)
        total = self.judges(x)
        value, slope, bend = self.judges.prior(x)
        self.last = x, (total[0] - value, total[1] - slope, total[2] - np.diag(bend))
        return total


class ReferenceMarginal:
    """The posterior of the shared parameters: that of the `judges`, times the labels' part."""

    def __init__(self, judges: Any, reference: Reference, priors: Mapping[str, Any]) -> None:
        self.judges = judges
        self.reference = reference
        self.data = judges.data
        self.priors = priors

    @cached_property
    def _without_labels(self) -> Mode:
        return self.judges.mode()

    @cached_property
    def _predictors(self) -> Predictors:
        return self.reference.predictors(self.judges, self._without_labels.x)

    def _of_labels(self, x: np.ndarray) -> Derivatives:
        if not len(self.data.labelled):
            return 0.0, np.zeros(len(x)), np.zeros((len(x), len(x)))
        return self.reference.derivatives(self.judges, x, self._predictors)

    def value(self, x: np.ndarray) -> float:
        """Return the log density alone."""
        return self._of_labels(x)[0] + self.judges.value(x)

    def __call__(self, x: np.ndarray, of_judges: _Quadratic | None = None) -> Derivatives:
        """Return the log density up to a constant, its gradient and its Hessian."""
        labels = self._of_labels(x)
        judges = (of_judges or self.judges)(x)
        return labels[0] + judges[0], labels[1] + judges[1], labels[2] + judges[2]

    def mode(self) -> Mode:
        """Find the mode, starting from that of the judges' calls alone."""
        density = partial(self, of_judges=_Quadratic(self.judges))
        return maximise(density, self._without_labels.x, self.judges.reach)

    def approximate(self, n_draws: int, rng: np.random.Generator) -> tuple[Draws, xr.Dataset]:
        """Draw the shared parameters, then each item given the judges, then given its label."""
        mode = self.mode()
        draws, moments = self.judges.sample(mode, n_draws, rng)
        if self.data.features:
            add_features(self.judges, mode, draws, self.priors["feature_logit"], rng)
        if self.data.features and not len(self.data.labelled):
            draws |= self._gaps_before_any_label(n_draws, rng)
        if len(self.data.labelled):
            views = self.reference.views(draws)
            self._follow_views(draws, views, mode)
            if self.data.features:
                self._add_gaps(draws, views, mode, rng)
                views = views._replace(gap=self.data.gaps(draws, self.data.labelled))
            mean, variance, with_shared = views.of_reference(coefficients(draws))
            label = self.reference.given_label(draws, mean, variance)
            # Each draw keeps its place in the distribution, which the label moves and narrows.
            away = self.reference.draw_view(draws, rng) - mean
            step = label.shift + away * (np.sqrt(label.left) - 1)
            self.reference.move(draws, step / label.variance, with_shared)
        mean, sd = self.reference.complete(draws, rng)
        twin = self.data.twin
        return draws, moments.assign(
            score_mean=("item_id", mean[twin]), score_sd=("item_id", sd[twin])
        )

    def _follow_views(self, draws: Draws, views: Views, mode: Mode) -> None:
        """Translate each draw's regression from the views at the mode to the views that it has.

        A draw centres and shrinks the judges' scores in its own way. Weighted least squares finds
        the change of intercept and coefficients that makes up for it, as far as the priors allow.
        """
        coefs = coefficients(draws)
        predicted, variance, _ = views.of_reference(coefs)
        some = {name: values[:_FEW_DRAWS] for name, values in draws.items()}
        label = self.reference.given_label(some, predicted[:_FEW_DRAWS], variance[:_FEW_DRAWS])

        design = np.concatenate([views.mean, np.tile(self._fixed, (len(coefs), 1, 1))], axis=-1)
        weighted = design.mT * label.information
        misfit = coefs @ self._predictors.mean.T - predicted
        curvature = weighted @ design + np.diag(self._penalty(mode, 0))
        self._step(draws, np.linalg.solve(curvature, weighted @ misfit[..., None])[..., 0])

    @cached_property
    def _fixed(self) -> np.ndarray:
        """The regression's columns beside the views: 1, and any covariates, [item, column]."""
        x = self.data.cells.x[self.data.labelled]
        return np.column_stack([np.ones(len(x)), x / self.reference.unit])

    def _penalty(self, mode: Mode, of_level: float) -> np.ndarray:
        """Return the prior precision of the views' coefficients, and then of `_fixed`'s."""
        index = self.judges.index
        precision = np.abs(self.judges.prior(mode.x)[2])
        penalty = [precision[index["shared_coef"]], precision[index["judge_coef"]], of_level]
        if self.data.has_quality_coef:  # What quality_coef gains, each judge's bias_coef loses.
            of_bias = precision[index["bias_coef"][~self.data.trusted]].sum(axis=0)
            penalty.append(precision[index["quality_coef"]] + of_bias)
        return np.hstack(penalty) + 1e-9

    def _step(self, draws: Draws, step: np.ndarray) -> None:
        """Add to each draw's coefficients of the views and of `_fixed`, [draw, coefficient]."""
        data = self.data
        n_views = 1 + len(self.data.trusted)
        of_coefs, of_level, of_covariates = np.split(step, [n_views, n_views + 1], axis=1)
        level = self.reference.level(draws)
        draws["shared_coef"] += of_coefs[:, 0]
        draws["judge_coef_free"] += of_coefs[:, 1:]
        draws["judge_coef"] = draws["judge_coef_free"] * ~data.trusted
        if data.has_quality_coef:
            draws["quality_coef"] += of_covariates
            for name in ("bias_coef", "bias_coef_free"):
                draws[name][:, ~data.trusted] -= of_covariates[:, None]
        self.reference.set_level(draws, level + of_level)

    def _add_gaps(self, draws: Draws, views: Views, mode: Mode, rng: np.random.Generator) -> None:
        """Draw the features' gaps, and with them the regression on the judges anew."""
        data = self.data
        index = self.judges.index
        n_views = views.mean.shape[-1]
        design = np.hstack([views.mean.mean(axis=0), self._fixed])
        penalty = self._penalty(mode, _LEVEL_PRECISION)
        regression = FeatureRegression(data.features, data.labelled, design, penalty)
        # The step that would take a draw's coefficients back to their prior's mean.
        at = np.r_[index["shared_coef"], index["judge_coef"]]
        prior_mean = mode.x[at] + self.judges.prior(mode.x)[1][at] / penalty[:n_views]
        back = prior_mean - np.column_stack([draws["shared_coef"], draws["judge_coef_free"]])
        mean, variance, _ = views.of_reference(coefficients(draws))

        def slopes(shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            label = self.reference.given_label(draws, mean + shift, variance)
            return label.shift / label.variance, label.information

        start = back @ design[:, :n_views].T
        prior = self.priors["gap_spread"]
        gaps, coefs = draw_gaps(data.features, regression, slopes, start, prior, rng)
        draws |= gaps
        step = coefs[:, : design.shape[1]].copy()
        step[:, :n_views] += back
        # The level and the covariates take up what `gap_effect` leaves out of the gaps, and what
        # the step does otherwise to a draw's own views than to their mean.
        left_out = start + regression.fitted(coefs) - data.gaps(draws, data.labelled)
        left_out -= (
            np.vecdot(views.mean, step[:, None, :n_views]) + step[:, n_views:] @ self._fixed.T
        )
        step[:, n_views:] += np.linalg.lstsq(self._fixed, left_out.T)[0].T
        self._step(draws, step)

    def _gaps_before_any_label(self, n_draws: int, rng: np.random.Generator) -> Draws:
        """Draw the gaps from their prior."""
        features = self.data.features
        prior = self.priors["gap_spread"]
        nothing = np.empty(0)
        regression = FeatureRegression(features, self.data.labelled, np.empty((0, 0)), nothing)
        start = np.empty((n_draws, 0))
        return draw_gaps(features, regression, lambda none: (none, nothing), start, prior, rng)[0]
