"""The Laplace fit of the comparison model.

Given the scales (the spread of qualities, each judge's sharpness and spread of quirks) the model is
a logistic regression with normal priors, and Newton's method finds its mode and exact curvature.
The scales are set at the mode of the resulting marginal posterior, since a joint mode would trade
qualities against sharpness. Their uncertainty is carried into the covariance to first order, with
the average information (Gilmour, Thompson and Cullis, 1995) as their curvature.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from judgebudget.models.base import Draws
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.regression import Regression
from judgebudget.models.comparisons.start import starting_point
from judgebudget.posterior import Gaussian


@dataclass(frozen=True)
class Fit:
    """A centre and curvature in z, and the scales with their effect on z."""

    regression: Regression
    z: np.ndarray
    factor: np.ndarray
    cov: np.ndarray
    scales: np.ndarray
    scale_root: np.ndarray
    response: np.ndarray
    converged: bool
    iterations: int

    def terms(self, z: np.ndarray, scales: np.ndarray) -> Draws:
        """Map z and the scales, each along its last axis, linearly to the model's terms."""
        regression, data = self.regression, self.regression.data
        terms = {name: z.take(at, axis=-1) for name, at in regression.index.items()}
        if data.anchored:
            terms["quality"] += terms["quality_coef"] @ data.design.item_x.T
        terms["quality"] -= terms["quality"].mean(axis=-1, keepdims=True)
        if data.quirks:
            quirk = terms["quirk"]
            terms["quirk"] = np.zeros(z.shape[:-1] + data.shape(data.terms["quirk"]))
            terms["quirk"][..., regression.quirky, :] = quirk - quirk.mean(axis=-1, keepdims=True)
        if "bias_coef" in terms:
            terms["bias_coef"][..., data.trusted, :] = 0
        if "sharpness" in data.terms:
            terms["log_sharpness"] = scales @ regression.to_sharpness.T
        return terms

    def gaussian(self) -> Gaussian:
        """Return the joint normal of the model's terms, with sharpness as its logarithm."""

        def joined(z: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
            scales = np.zeros((len(z), len(self.scales))) if scales is None else scales
            return np.hstack([a.reshape(len(z), -1) for a in self.terms(z, scales).values()])

        terms = self.terms(self.z, self.scales)
        mean = np.concatenate([values.ravel() for values in terms.values()])
        # Both sides of the covariance are mapped a few rows at a time, which stay in the cache.
        across = np.empty((len(mean), len(self.z)))
        cov = np.empty((len(mean), len(mean)))
        for source, target in ((self.cov, across.T), (across, cov)):
            for start in range(0, len(source), 64):
                target[start : start + 64] = joined(source[start : start + 64])
        if len(self.scales):
            through = joined(self.scale_root.T @ self.response, self.scale_root.T)
            cov += through.T @ through
        return Gaussian({name: values.shape for name, values in terms.items()}, mean, cov)

    def informed(self) -> np.ndarray:
        """Return the share of prior variance that data remove: of quality, then of each quirk."""
        regression = self.regression
        share = np.zeros(1 + len(regression.data.trusted))
        for slot, block in zip([0, *(1 + regression.quirky)], regression.blocks):
            share[slot] = 1 - np.median(self.cov[block, block] * regression.precision[block])
        return share

    def deviations(self, normal: np.ndarray) -> np.ndarray:
        """Turn standard normal rows into deviations of z from its mode, at fixed scales."""
        return solve_triangular(self.factor, normal.T, lower=True, trans="T", check_finite=False).T

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """Return mirrored draws of every variable of the posterior."""
        half = (count + 1) // 2
        moved = rng.standard_normal((half, len(self.scales))) @ self.scale_root.T
        away = self.deviations(rng.standard_normal((half, len(self.z)))) + moved @ self.response
        moved = np.vstack([moved, -moved])[:count]
        z = self.z + np.vstack([away, -away])[:count]
        draws = self.terms(z, self.scales + moved)
        scales = np.exp(self.scales + moved)
        regression = self.regression
        if "log_sharpness" in draws:
            draws["sharpness"] = np.exp(draws.pop("log_sharpness"))
        if "quality_spread" in regression.scales:
            draws["quality_spread"] = scales[:, 0]
        if "quirk" in draws:
            draws["quirk_spread"] = np.zeros(draws["sharpness"].shape)
            draws["quirk_spread"][:, regression.quirky] = scales[
                :, regression.scales["quirk_spread"][0]
            ]
        return draws


def fit(data: ComparisonData, priors: Mapping[str, Any], tolerance: float = 1e-3) -> Fit:
    """Alternate between the mode of z and a step in the scales, until both have settled.

    `tolerance` bounds the squared length of the last steps, in posterior sds.
    """
    regression = Regression(data, priors)
    z, scales = starting_point(regression)
    root = np.empty((0, 0))
    response = np.empty((0, regression.size))
    skew_correction = np.zeros(regression.size)
    step, gain, damping, settled = 0 * scales, 0.0, 1.0, not len(scales)
    for iteration in range(1, 61):  # noqa: B007
        regression.set_scales(scales)
        z, factor, converged = regression.newton(z, 1e-8 if settled else max(tolerance, 0.5))
        cov = _inverse(factor)
        if not len(scales):
            break
        gradient, curvature, response, skew_correction = regression.scale_step(z, cov, scales)
        spread, axes = np.linalg.eigh(curvature)
        root = axes / np.sqrt(np.maximum(spread, 0.5))
        if gradient @ step < -0.5 * gain:
            damping /= 2
        step = damping * root @ (root.T @ gradient)
        step /= max(1.0, np.abs(step).max())
        gain = gradient @ step
        if gain < tolerance:
            settled = True
            break
        scales, z = scales + step, z + step @ response
        # A change of the scales by under 2% is too small to be worth a new curvature.
        if damping == 1 and np.abs(step).max() < 0.02:
            settled = True
            break
    # Under the user's own prior on quality the fit stays at the mode, so a flat one gives the MLE.
    if "quality" not in priors:
        z = z + skew_correction
    return Fit(regression, z, factor, cov, scales, root, response, converged and settled, iteration)


def _inverse(factor: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(factor, lower=True)[0].T
    cov = lower + lower.T
    cov.flat[:: len(cov) + 1] /= 2
    return cov
