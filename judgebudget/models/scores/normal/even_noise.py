"""The score model where repeats are too few to measure the noise.

Noise that differs from item to item has heavy tails. With few repeats the fit would read its size
off the shape of the scores' histogram, and take a normal shape to prove that there is none. So here
a judge's noise is even by default, and no quadrature is needed. With its shared score integrated
out, an item's cell means are jointly normal:

    mean_j = center + offset_j + coef_j · x
    covariance = spread² slope slopeᵀ + diag(error)
    error_j = disagreement_j² + noise_j² / calls + rounding

The data show error_j but not its parts, and where no item has two scores only spread² + error_j.
So the posterior lies along curved ridges, which `Ridges` straightens.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.inference.newton import Derivatives, Mode
from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior
from judgebudget.models.scores.normal.data import NormalScores
from judgebudget.models.scores.normal.laplace import NormalMarginal
from judgebudget.models.scores.normal.quadrature import ItemBlock, Shared

# Log noise sds that spread by so little leave no trace in the shape of even 250,000 scores.
PRIORS = dict.fromkeys(
    ("item_noise_spread", "cell_noise_spread"), Prior("LogNormal", mu=np.log(0.001), sigma=0.1)
)
# The sd of judges' lasting opinions, over that of all their differences. On frontier and on hanna's
# six criteria it is 0.33 to 0.76, with a root mean square of 0.47.
_LASTING = 0.5


def default_priors(data: NormalScores) -> dict[str, Prior]:
    """Return the priors that differ from the usual ones.

    Whether a judge's differences from the others would last is now for the prior to say, so that of
    `disagreement` follows their sd, and not the width of the scale.
    """
    n_others = np.count_nonzero(~data.trusted)
    if not data.disagree or n_others == 1:
        return PRIORS
    rough = data.rough_estimates()
    noise = rough["noise_level"] * np.exp(rough["judge_noise"])
    # The estimates come from residuals around each item's mean, which cost a degree of freedom.
    differences = np.hypot(rough["disagreement"], noise) * np.sqrt(n_others / (n_others - 1))
    # A reference's `disagreement` is what the other judges miss of it, and keeps its prior.
    usual = data.default_priors()["disagreement"].parameters["sigma"]
    sigma = np.where(data.trusted, usual, _LASTING * differences)
    return PRIORS | {"disagreement": Prior("HalfNormal", sigma=sigma)}


class Ridges:
    """Coordinates in which a constant sum of two variances is a straight line.

    Take two log sds a and b, and lower both by log cosh(a - b) / 2. Their ratio stays, and their
    variances now sum to 2 exp(a + b), whose logarithm is linear. The map is a shear, whose Jacobian
    determinant is 1. `contrast` gives each ridge's a - b, after adding `offset`, and `scaling` the
    direction that raises both by 1. Both are [ridge, parameter].
    """

    def __init__(self, contrast: np.ndarray, offset: np.ndarray, scaling: np.ndarray) -> None:
        self.contrast = contrast
        self.offset = offset
        self.scaling = scaling

    def _log_ratio(self, points: np.ndarray) -> np.ndarray:
        return points @ self.contrast.T + self.offset

    def bend(self, points: np.ndarray) -> np.ndarray:
        """Map straight coordinates to the model's, both [..., parameter]."""
        log_ratio = self._log_ratio(points)
        log_cosh = np.logaddexp(log_ratio, -log_ratio) - np.log(2)
        return points - log_cosh @ self.scaling / 2

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Return the derivative of `bend` at a point, [model's parameter, straight parameter]."""
        slope = np.tanh(self._log_ratio(x))
        return np.eye(len(x)) - (self.scaling.T * slope) @ self.contrast / 2

    def curvature(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return what `bend` adds to the Hessian of a function with this gradient at bend(x)."""
        weight = self.scaling @ gradient / np.cosh(self._log_ratio(x)) ** 2
        return -(self.contrast.T * weight) @ self.contrast / 2


class EvenNoiseMarginal(NormalMarginal):
    """The posterior of the shared parameters in closed form. Its points are straight ones."""

    def __init__(self, data: NormalScores, priors: Mapping[str, Any]) -> None:
        super().__init__(data, priors)
        self.ridges = self._ridges()

    def _ridges(self) -> Ridges:
        """Pair the items' spread with the mean error, and each judge's noise with its opinions."""
        unit = np.eye(self.size)
        spread = unit[self.index["score_spread"]]
        level = unit[self.index["noise_level"]]
        if not self.data.disagree:
            return Ridges(np.array([spread - level]), np.zeros(1), np.array([spread + level]))

        # Each is [judge, parameter]: what gives a judge's log noise, and what raises it alone.
        noise = self.linear[self.rows.log_noise]
        n_judges = len(noise)
        raise_noise = noise - level + level / n_judges
        disagreement = self.linear[self.rows.log_disagreement]
        raise_error = raise_noise + disagreement
        # In straight coordinates, a judge's log error sd is (log 2 + the two log sds) / 2.
        others = ~self.data.trusted
        mean_error = (noise + disagreement)[others].mean(axis=0) / 2
        return Ridges(
            contrast=np.vstack([spread - mean_error, noise - disagreement]),
            offset=np.r_[-np.log(2) / 2, np.zeros(n_judges)],
            scaling=np.vstack([spread + raise_error[others].sum(axis=0), raise_error]),
        )

    def parameters(self, x: np.ndarray) -> np.ndarray:
        """Bend the points onto the ridges."""
        return self.ridges.bend(x)

    def at_point(self, x: np.ndarray, in_parameters: Derivatives) -> Derivatives:
        """Apply the chain rule, for a term that is flat along the ridges."""
        value, gradient, hessian = in_parameters
        jacobian = self.ridges.jacobian(x)
        return value, jacobian.T @ gradient, jacobian.T @ hessian @ jacobian

    def sample(
        self, mode: Mode, n_draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Draw, and mark the normal's stored mean and covariance as in straight coordinates."""
        draws, moments = super().sample(mode, n_draws, rng)
        return draws, moments.assign_attrs(straight=1)

    def value(self, x: np.ndarray) -> float:
        """Return the log density alone."""
        return self(x)[0]

    def __call__(self, x: np.ndarray, only: list[ItemBlock] | None = None) -> Derivatives:
        """Return the log density, its gradient, and a Hessian with the cell means' expected one.

        Just off a ridge's crest, their observed Hessian would take any bend for information.
        """
        parameters = self.parameters(x)
        of_means = super().__call__(x, only)
        of_repeats = self._of_repeats(parameters)
        value = of_means[0] + of_repeats[0]
        gradient = of_means[1] + of_repeats[1]
        hessian = of_means[2] + of_repeats[2]
        # The priors and the repeats change along a ridge, so its bend adds to their curvature.
        bend = self.ridges.curvature(x, self.prior(parameters)[1] + of_repeats[1])
        value, gradient, hessian = self.at_point(x, (value, gradient, hessian))
        return value, gradient, hessian + bend

    def _of_repeats(self, parameters: np.ndarray) -> Derivatives:
        """Return the log likelihood of each judge's sum of squares, which is noise² times a χ²."""
        by_noise = self.linear[self.rows.log_noise]
        log_noise = by_noise @ parameters
        repeats = self.data.cells.repeats
        chi_square = self.data.spread.sum(axis=0) * np.exp(-2 * log_noise)
        value = -repeats @ log_noise - chi_square.sum() / 2
        return value, (chi_square - repeats) @ by_noise, -2 * (by_noise.T * chi_square) @ by_noise

    def block_derivatives(self, block: ItemBlock, shared: Shared) -> Derivatives:
        """Return the cell means' log likelihood, with gradient and expected Hessian in `Shared`.

        An item's covariance is C = loading loadingᵀ + diag(error), which the formula of Sherman and
        Morrison inverts. The information is the multivariate normal's, for a mean m:
        dmᵀ C⁻¹ dm + tr(C⁻¹ dC C⁻¹ dC) / 2.
        """
        item = block.item
        judge = block.judge
        mean = shared.center + shared.offset[judge] + (shared.coef[judge] * block.x).sum(axis=1)
        loading = block.direction * np.exp(shared.log_spread + shared.log_slope[judge])
        disagreement = np.exp(2 * shared.log_disagreement)[judge]
        noise = np.exp(2 * shared.log_noise)[judge] / block.calls
        precision = 1 / (disagreement + noise + block.rounding)
        gain = precision * loading
        # The share of the shared score's variance that an item's cells leave, [item].
        left = 1 / (1 + block.total(gain * loading))

        def solve(values: np.ndarray) -> np.ndarray:
            """Multiply [..., cell] by C⁻¹."""
            return precision * values - gain * (left * block.total(gain * values))[..., item]

        residual = block.mean - mean
        pull = solve(residual)
        value = (np.log(precision).sum() + np.log(left).sum() - residual @ pull) / 2

        # The gradients of a cell's mean, loading and error, each [parameter, cell].
        rows = self.rows
        cell = np.arange(len(judge))
        by_mean, by_loading, by_error = np.zeros((3, len(self.fixed), len(cell)))
        by_mean[rows.center] = 1
        by_mean[rows.offset[judge], cell] = 1
        by_mean[rows.coef[judge], cell[:, None]] = block.x
        by_loading[rows.log_spread] = loading
        by_loading[rows.log_slope[judge], cell] = loading
        by_error[rows.log_disagreement[judge], cell] = 2 * disagreement
        by_error[rows.log_noise[judge], cell] = 2 * noise

        # C⁻¹ loading, and the diagonal of C⁻¹, each [cell].
        weight = left[item] * gain
        diagonal = precision - weight * gain
        gradient = by_mean @ pull + by_error @ (pull**2 - diagonal) / 2
        gradient += by_loading @ (pull * block.total(pull * loading)[item] - weight)

        solved_loading = solve(by_loading)
        item_loading = block.total(by_loading * weight)
        item_error = block.total(by_error * weight * gain)
        of_means = by_mean @ solve(by_mean).T
        of_loadings = (by_loading * (1 - left[item])) @ solved_loading.T
        of_loadings += item_loading @ item_loading.T
        of_errors = (by_error * precision * (2 * diagonal - precision)) @ by_error.T
        of_errors += item_error @ item_error.T
        mixed = (by_error * weight) @ solved_loading.T
        return value, gradient, -(of_means + of_loadings + of_errors / 2 + mixed + mixed.T)
