"""The Laplace fit of the comparison model.

Given the scales (the spreads, each judge's sharpness, and with a reference the coefficients of
quality on the judges' views) the model is a logistic regression with normal priors, and Newton's
method finds its mode and exact curvature.
The scales are set at the mode of the resulting marginal posterior, since a joint mode would trade
qualities against sharpness. Their uncertainty is carried into the covariance to first order, with
the average information (Gilmour, Thompson and Cullis, 1995) as their curvature.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from judgebudget.models.base import Draws
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.regression import Factor, Regression, ScaleStep
from judgebudget.models.comparisons.sites import Sites
from judgebudget.models.comparisons.start import starting_point
from judgebudget.models.features.design import shares
from judgebudget.posterior import Gaussian

# Within this squared distance of the answer, in posterior sds, each step is a fixed share of the
# last. A share above the second figure is not trusted to last.
_NEAR, _HIGHEST_RATE = 0.5, 0.75


@dataclass(frozen=True)
class Fit:
    """A centre and curvature in z, and the scales with their effect on z."""

    regression: Regression
    z: np.ndarray
    factor: Factor
    cov: np.ndarray
    scales: np.ndarray
    scale_root: np.ndarray
    response: np.ndarray
    converged: bool
    iterations: int

    def terms(self, z: np.ndarray, scales: np.ndarray) -> Draws:
        """Map z and the scales, each along its last axis, linearly to the model's terms."""
        regression = self.regression
        data = self.regression.data
        terms = {name: z.take(at, axis=-1) for name, at in regression.index.items()}
        for name in terms.keys() & {"quality", "shared_view"}:
            if data.has_quality_coef:
                terms[name] += terms["quality_coef"] @ data.design.item_x.T
            terms[name] -= terms[name].mean(axis=-1, keepdims=True)
        if data.quirks:
            quirk = terms["quirk"]
            terms["quirk"] = np.zeros(z.shape[:-1] + data.shape(data.terms["quirk"]))
            terms["quirk"][..., regression.quirky, :] = quirk - quirk.mean(axis=-1, keepdims=True)
        if "bias_coef" in terms:
            terms["bias_coef"][..., data.trusted, :] = 0
        if "sharpness" in data.terms:
            terms["log_sharpness"] = scales @ regression.to_sharpness.T
        if "judge_coef" in regression.scales:
            terms["judge_coef"] = self._by_judge("judge_coef", scales)
        return terms

    def _by_judge(self, name: str, scales: np.ndarray) -> np.ndarray:
        """Return a scale that each judge has, [..., judge], with zero for the reference."""
        regression = self.regression
        values = np.zeros((*scales.shape[:-1], len(regression.data.trusted)))
        values[..., regression.quirky] = scales[..., regression.scales[name][0]]
        return values

    def gaussian(self) -> Gaussian:
        """Return the joint normal of the model's terms, with sharpness as its logarithm."""

        def joined(z: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
            if scales is None:
                scales = np.zeros((len(z), len(self.scales)))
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
        if self.regression.data.regressed:
            variance = self.product_variance()
            n_items = len(variance)
            of_level = (variance[:, None] + variance - variance.mean()) / n_items
            cov[:n_items, :n_items] += np.diag(variance) - of_level
        return Gaussian({name: values.shape for name, values in terms.items()}, mean, cov)

    def product_variance(self) -> np.ndarray:
        """Return what uncertain coefficients times uncertain views add to each quality's variance.

        That is of second order, so `response` misses it. The reference's own verdicts on an item
        remove as much of it as they remove of the residual.
        """
        prior = self.regression.prior
        root = self.scale_root[self.regression.coefs]
        at = prior.predictors
        # Each item's views are taken from their level over all items, which no verdict shows.
        with_level = np.array([self.cov[view].mean(axis=0)[at] for view in at])
        views = self.cov[at[:, None], at[None]] - 2 * with_level
        views += with_level.mean(axis=-1, keepdims=True)
        left = (prior.variances(self.cov) * prior.precision)[prior.outcome]
        left = (left * len(left) - 1) / (len(left) - 1)  # The residuals' level is left whole.
        return left**2 * np.einsum("pq,pqi->i", root @ root.T, views).clip(0)

    def informed(self) -> dict[str, np.ndarray]:
        """Return the share of prior variance that the data remove, under each spread's name."""
        regression = self.regression
        prior = self.regression.prior
        left = prior.variances(self.cov) * prior.precision
        share = np.array([1 - np.median(left[block]) for block in regression.blocks])
        by_name = {name: share[at] for name, (at, _) in regression.scales.items()}
        if "quirk_spread" in by_name:
            by_name["quirk_spread"] = self._by_judge("quirk_spread", share)
        return by_name

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """Return mirrored draws of every variable of the posterior."""
        half = (count + 1) // 2
        moved = rng.standard_normal((half, len(self.scales))) @ self.scale_root.T
        away = self.factor.deviations(rng.standard_normal((half, len(self.z))))
        away = away + moved @ self.response
        if self.regression.data.regressed:
            quality = self.regression.index["quality"]
            away[:, quality] += rng.normal(
                0, np.sqrt(self.product_variance()), (half, len(quality))
            )
        moved = np.vstack([moved, -moved])[:count]
        z = self.z + np.vstack([away, -away])[:count]
        scales = self.scales + moved
        draws = self.terms(z, scales)
        if "log_sharpness" in draws:
            draws["sharpness"] = np.exp(draws.pop("log_sharpness"))
        for name, link in zip(("feature_effect", "gap_effect"), self.regression.prior.links):
            draws[name] = z[:, link.coefs] @ link.components.T
        scales = self.regression.hyperparameters(scales)
        for name, (at, _) in self.regression.scales.items():
            if name in ("quality_spread", "residual_spread"):
                draws[name] = np.exp(scales[:, at.start])
            elif name == "shared_coef":
                draws[name] = scales[:, at.start]
            elif name == "quirk_spread":
                draws[name] = self._by_judge(name, np.exp(scales))
            elif name == "feature_logit":
                draws[name] = scales[:, at]
                draws["feature_share"] = shares(scales[:, at])
            elif name == "gap_spread":
                draws[name] = np.exp(scales[:, at])
        return draws


class _ScaleSearch:
    """Newton steps in the scales, which are halved whenever one has overshot."""

    def __init__(self, size: int) -> None:
        self.step = np.zeros(size)
        self.gain = 0.0
        self.damping = 1.0
        self.root = np.empty((0, 0))

    def advance(self, derivatives: ScaleStep) -> None:
        """Set the next `step`, its squared length `gain`, and a `root` of the covariance."""
        gradient = derivatives.gradient
        curvature, axes = np.linalg.eigh(derivatives.curvature)
        self.root = axes / np.sqrt(np.maximum(curvature, 0.5))
        if gradient @ self.step < -0.5 * self.gain:
            self.damping /= 2
        step = self.damping * self.root @ (self.root.T @ gradient)
        self.step = step / max(1.0, np.abs(step).max())
        self.gain = gradient @ self.step


def fit(data: ComparisonData, priors: Mapping[str, Any], tolerance: float = 1e-3) -> Fit:
    """Fit the model. `tolerance` bounds the squared length of the last steps, in posterior sds."""
    regression = Regression(data, priors)
    if data.regressed or data.design.features:
        return _by_sites(regression, tolerance)
    # Under the user's own prior on quality the fit stays at the mode, so a flat one gives the MLE.
    return _at_mode(regression, tolerance, correct_skew="quality" not in priors)


def _at_mode(regression: Regression, tolerance: float, correct_skew: bool) -> Fit:
    """Alternate between the mode of z and a step in the scales, until both have settled."""
    z, scales = starting_point(regression)
    search = _ScaleSearch(len(scales))
    settled = not len(scales)
    response = np.empty((0, regression.size))
    skew_correction = np.zeros(regression.size)
    for iteration in range(1, 61):  # noqa: B007
        regression.set_scales(scales)
        z, factor, converged = regression.newton(z, 1e-8 if settled else max(tolerance, 0.5))
        cov = factor.covariance()
        if not len(scales):
            break
        derivatives = regression.scale_step(z, cov, scales)
        response = derivatives.response
        skew_correction = derivatives.skew_correction
        search.advance(derivatives)
        if search.gain < tolerance:
            settled = True
            break
        scales = scales + search.step
        z = z + search.step @ response
        # A change of the scales by under 2% is too small to be worth a new curvature.
        if search.damping == 1 and np.abs(search.step).max() < 0.02:
            settled = True
            break
    if correct_skew:
        z = z + skew_correction
    converged = converged and settled
    return Fit(regression, z, factor, cov, scales, search.root, response, converged, iteration)


def _sum_of_later_steps(rate: float) -> float:
    """Return 1 + rate + rate^2 + ..., by which Aitken's extrapolation stretches a step."""
    if not 0 < rate < 1:
        return 1.0
    return 1 / (1 - min(rate, _HIGHEST_RATE))


def _by_sites(regression: Regression, tolerance: float) -> Fit:
    """Alternate between matching the sites and a step in the scales, until both have settled."""
    z, scales = starting_point(regression)
    regression.set_scales(scales)
    z = regression.newton(z, 1.0)[0]
    sites = Sites.tangent(regression.rows, regression.logits(z))
    search = _ScaleSearch(len(scales))
    last_step = None
    for iteration in range(1, 201):  # noqa: B007
        gradient, curvature = regression.derivatives(z, sites)
        factor = regression.factorised(curvature)
        z = z + factor.solve(gradient)
        cov = factor.covariance()
        derivatives = regression.scale_step(z, cov, scales, sites)
        search.advance(derivatives)
        logits = regression.logits(z)
        matched, moved = sites.matched(regression.rows, logits, derivatives.logit_variance)
        converged = max(search.gain, moved**2) < 5 * tolerance
        if converged:
            break
        stretch = 1.0
        if last_step is not None and 0 < search.gain < _NEAR:
            stretch = _sum_of_later_steps(search.gain / (derivatives.gradient @ last_step))
        last_step = search.step if stretch == 1 else None
        sites = sites.towards(matched, stretch)
        scales = scales + stretch * search.step
        regression.set_scales(scales)
    response = derivatives.response
    return Fit(regression, z, factor, cov, scales, search.root, response, converged, iteration)
