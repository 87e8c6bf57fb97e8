"""The Laplace fit with a reference: first the judges, and then the regression on their views.

The judges' own calls settle how they relate to one another. The reference's few calls then have
only a small regression to settle, with the judges' views as predictors that are measured with error
(regression calibration: Carroll, Ruppert, Stefanski and Crainiceanu, 2006, chapter 4).
"""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import xarray as xr

from judgebudget.inference.newton import Derivatives, Mode, maximise
from judgebudget.models.base import Draws
from judgebudget.models.scores.views import GivenLabel, Linearised, Predictors, Views, coefficients

# Enough draws to tell how much each label weighs in the regression.
_FEW_DRAWS = 20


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


class ReferenceMarginal:
    """The posterior of the shared parameters: that of the `judges`, times the labels' part."""

    def __init__(self, judges: Any, reference: Reference) -> None:
        self.judges, self.reference, self.data = judges, reference, judges.data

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

    def __call__(self, x: np.ndarray) -> Derivatives:
        """Return the log density up to a constant, its gradient and its Hessian."""
        labels, judges = self._of_labels(x), self.judges(x)
        return labels[0] + judges[0], labels[1] + judges[1], labels[2] + judges[2]

    def mode(self) -> Mode:
        """Find the mode, starting from that of the judges' calls alone."""
        return maximise(self, self._without_labels.x, self.judges.reach)

    def approximate(self, n_draws: int, rng: np.random.Generator) -> tuple[Draws, xr.Dataset]:
        """Draw the shared parameters, then each item given the judges, then given its label."""
        mode = self.mode()
        draws, moments = self.judges.sample(mode, n_draws, rng)
        if len(self.data.labelled):
            views = self.reference.views(draws)
            self._follow_views(draws, views, mode)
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
        data, index, reference = self.data, self.judges.index, self.reference
        coefs, n_draws = coefficients(draws), len(views.mean)
        predicted, variance, _ = views.of_reference(coefs)
        some = {name: values[:_FEW_DRAWS] for name, values in draws.items()}
        label = reference.given_label(some, predicted[:_FEW_DRAWS], variance[:_FEW_DRAWS])
        information = ((1 - label.left) / label.variance).mean(axis=0).clip(1e-9)

        precision = np.abs(self.judges.prior(mode.x)[2])
        penalty = [precision[index["shared_coef"]], precision[index["judge_coef"]], 0]
        fixed = np.ones((len(data.labelled), 1))
        if data.anchored:  # What quality_coef gains, each judge's bias_coef loses.
            of_bias = precision[index["bias_coef"][~data.trusted]].sum(axis=0)
            penalty.append(precision[index["quality_coef"]] + of_bias)
            fixed = np.hstack([fixed, data.cells.x[data.labelled] / reference.unit])
        design = np.concatenate([views.mean, np.tile(fixed, (n_draws, 1, 1))], axis=-1)
        weighted = design.mT * information
        misfit = coefs @ self._predictors.mean.T - predicted
        curvature = weighted @ design + np.diag(np.hstack(penalty) + 1e-9)
        step = np.linalg.solve(curvature, weighted @ misfit[..., None])[..., 0]
        of_coefs, of_level, of_covariates = np.split(step, coefs.shape[1] + np.arange(2), axis=1)

        level = reference.level(draws)
        draws["shared_coef"] += of_coefs[:, 0]
        draws["judge_coef_free"] += of_coefs[:, 1:]
        draws["judge_coef"] = draws["judge_coef_free"] * ~data.trusted
        if data.anchored:
            draws["quality_coef"] += of_covariates
            for name in ("bias_coef", "bias_coef_free"):
                draws[name][:, ~data.trusted] -= of_covariates[:, None]
        reference.set_level(draws, level + of_level)
