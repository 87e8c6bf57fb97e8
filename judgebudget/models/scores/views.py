"""What the judges' calls say of each item: the predictors on which a reference is regressed.

    reference's view = shared_coef * u + sum_j judge_coef_j * d_j

u is what the judges share, as a standard normal, and d_j is judge j's own lasting deviation from
that, in sds of its scores. Neither is observed, so the regression takes their posterior.
"""

from typing import Any, NamedTuple

import numpy as np

from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior

DIMS = {"shared_coef": (), "judge_coef": ("judge",)}
PRIORS = {
    # What judges share is mostly quality, but one time in twenty it may run against quality.
    "shared_coef": Prior("Normal", mu=0.8, sigma=0.5),
    # A judge's own opinion is presumed idle, and two sds away from being all quality.
    "judge_coef": Prior("Normal", mu=0, sigma=0.5),
}


def coefficients(variables: Draws) -> np.ndarray:
    """Join the regression's coefficients, [..., 1 + judge]."""
    return np.concatenate([variables["shared_coef"][..., None], variables["judge_coef"]], axis=-1)


class Predictors(NamedTuple):
    """The mean, [item, 1 + judge], and covariance, [item, 1 + judge, 1 + judge], of u and d."""

    mean: np.ndarray
    cov: np.ndarray


class Views(NamedTuple):
    """The posterior of u and d, given the calls of all judges but the reference.

    `mean` and `slope` are [draw, item, 1 + judge], with u first. `slope` is the regression of each
    on u, whose variance is `shared_variance`, [draw, item]. `own_variance` is what that leaves.
    The features' `gap`, [draw, item], is added to the reference's view.
    """

    mean: np.ndarray
    slope: np.ndarray
    shared_variance: np.ndarray
    own_variance: np.ndarray
    gap: Any = 0

    def under_prior(self, mean: np.ndarray, variance: np.ndarray) -> "Views":
        """Return the views with this normal prior on u, in place of the standard one."""
        before = self.mean[..., 0]
        left = 1 / (np.maximum(1 / self.shared_variance - 1, 0) + 1 / variance)
        after = left * (before / self.shared_variance + mean / variance)
        moved = self.mean + self.slope * (after - before)[..., None]
        return self._replace(mean=moved, shared_variance=left)

    def of_reference(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the reference's view's mean, variance and covariance with u, each [draw, item]."""
        coefs = coefs[:, None]
        slope = np.vecdot(self.slope, coefs)
        variance = slope**2 * self.shared_variance + np.vecdot(self.own_variance, coefs**2)
        return (
            np.vecdot(self.mean, coefs) + self.gap,
            variance + 1e-12,
            slope * self.shared_variance,
        )

    def averaged(self) -> Predictors:
        """Return the moments over all draws."""
        mean = self.mean.mean(axis=0)
        through_u = self.slope * np.sqrt(self.shared_variance)[..., None]
        root = np.concatenate([through_u, self.mean - mean]).transpose(1, 2, 0)
        diagonal = self.own_variance.mean(axis=0)[..., None] * np.eye(mean.shape[1])
        return Predictors(mean, root @ root.mT / len(self.mean) + diagonal)


class GivenLabel(NamedTuple):
    """What the reference's cell does to its view of an item, each [draw, item].

    The view's mean moves by `shift`. Its `variance` before, of which the share `left` remains, has
    the residual in it where the likelihood does not integrate that out.
    """

    log_likelihood: np.ndarray
    shift: np.ndarray
    variance: np.ndarray
    left: np.ndarray

    @property
    def information(self) -> np.ndarray:
        """What each label tells of its view's mean, as a precision, over all draws: [item]."""
        return ((1 - self.left) / self.variance).mean(axis=0).clip(1e-9)


class Linearised(NamedTuple):
    """The model as a linear one for each item, from which calls are planned.

    A judge's long-run mean is `slope` * u plus its own deviation, of `own_variance`. The score is
    `shared_weight` * u plus each deviation times its `weight`. The reference's deviation is the
    regression's residual. `shared_weight` is [item], and the others [item, judge].
    """

    shared_weight: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    own_variance: np.ndarray
