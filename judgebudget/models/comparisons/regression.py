"""The comparison model's density and derivatives in NumPy, as a logistic regression."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from judgebudget.errors import JudgeBudgetError
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.priors import Density, normal_moments
from judgebudget.posterior.gaussian import layout

# Pairs of entries handled at once, which bounds the memory of the Hessian's sum.
_CHUNK = 2_000_000


class ScaleStep(NamedTuple):
    """The marginal posterior's gradient and curvature in the log scales.

    `response` is dz/dscales, [scale, z]. `skew_correction` is the gap from the mode of z to its
    mean, to first order in the skewness.
    """

    gradient: np.ndarray
    curvature: np.ndarray
    response: np.ndarray
    skew_correction: np.ndarray


class Regression:
    """The logistic regression in z, at given log scales.

    Each row of the design has the same few non-zero entries, so it is held as their `columns` and
    `values`, both [entry, row]. The first `n_scaled` entries are multiplied by the sharpness.
    """

    def __init__(self, data: ComparisonData, priors: Mapping[str, Any]) -> None:
        self.data, self.rows = data, data.rows
        terms, n_judges = data.terms, len(data.design.judges)
        # Only judges other than the reference have quirks.
        self.quirky = np.flatnonzero(~data.trusted) if data.quirks else np.empty(0, int)
        shapes = {name: data.shape(dims) for name, dims in terms.items() if name != "sharpness"}
        if data.quirks:
            shapes["quirk"] = (len(self.quirky), shapes["quality"][0])
        self.index = layout(shapes)
        self.size = sum(at.size for at in self.index.values())
        self._lay_out()

        self.center, self.precision = np.zeros(self.size), np.ones(self.size)
        for name in self.index.keys() & priors.keys():
            at = self.index[name].ravel()
            self.center[at], self.precision[at] = normal_moments(name, priors[name], shapes[name])

        # Scales: first one for each block of z whose spread is learned, then the sharpnesses.
        self.blocks = [self.index["quality"]] * ("quality_spread" in priors)
        self.blocks += list(self.index.get("quirk", ()))
        every = np.arange(n_judges)
        kept = {"quality_spread": np.zeros(1, int), "quirk_spread": self.quirky, "sharpness": every}
        self.scales: dict[str, tuple[slice, Density]] = {}
        self.n_scales = 0
        for name in (name for name in kept if name in priors):
            density = Density(name, priors[name], () if name == "quality_spread" else n_judges)
            density.given = {key: value[kept[name]] for key, value in density.given.items()}
            self.scales[name] = slice(self.n_scales, self.n_scales + len(kept[name])), density
            self.n_scales += len(kept[name])
        self.to_sharpness = np.zeros((n_judges, self.n_scales))
        if "sharpness" in priors:
            self.to_sharpness[:, -n_judges:] = (
                np.diag(1.0 * ~data.trusted)
                if data.trusted.any()
                else np.eye(n_judges) - 1 / n_judges
            )
        self.values = self.unscaled.copy()

    def _lay_out(self) -> None:
        """Turn the predictor's entries into positions in z.

        z holds quality less the covariates' share of it, and nothing for the reference's quirks.
        """
        data, at = self.data, dict(self.index)
        if data.quirks:
            slot = np.searchsorted(self.quirky, np.arange(len(data.trusted)))
            at["quirk"] = at["quirk"][np.minimum(slot, len(self.quirky) - 1)]
        entries = data.entries(self.rows)
        self.n_scaled = sum(entry.scaled for entry in entries)
        self.columns = np.array([at[entry.variable][entry.at] for entry in entries])
        self.unscaled = np.array([entry.values for entry in entries])
        variable = np.array([entry.variable for entry in entries])
        for entry in (entry for entry in entries if data.anchored and entry.variable == "quality"):
            self.unscaled[variable == "quality_coef"] += (
                data.design.item_x[entry.at].T * entry.values
            )
        if data.trusted.any():
            self.unscaled[np.isin(variable, ["quirk", "bias_coef"])] *= ~data.trusted[
                self.rows.judge
            ]

    def set_scales(self, scales: np.ndarray) -> None:
        """Fix the log scales."""
        for block, scale in zip(self.blocks, scales):
            self.precision[block] = np.exp(-2 * scale)
        if "sharpness" in self.scales:
            sharpness = np.exp(self.to_sharpness @ scales)[self.rows.judge]
            self.values[: self.n_scaled] = self.unscaled[: self.n_scaled] * sharpness

    def logits(self, z: np.ndarray, entries: slice = slice(None)) -> np.ndarray:
        """Return the linear predictor, or some entries' part of it."""
        return np.einsum("kr,kr->r", self.values[entries], z[self.columns[entries]])

    def gather(self, by_row: np.ndarray, entries: slice = slice(None)) -> np.ndarray:
        """Multiply by the transposed design."""
        weights = (self.values[entries] * by_row).ravel()
        return np.bincount(self.columns[entries].ravel(), weights, self.size).astype(float)

    def _pairs(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield chunks of rows, with the flat position in a matrix of each pair of entries."""
        step = max(1, _CHUNK // len(self.columns) ** 2)
        for start in range(0, max(self.columns.shape[1], 1), step):
            columns = self.columns[:, start : start + step]
            yield slice(start, start + step), columns[:, None] * self.size + columns

    def value(self, z: np.ndarray) -> float:
        """Return the log density up to a constant."""
        logits = self.logits(z)
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        prior = 0.5 * self.precision @ (z - self.center) ** 2
        return float(self.rows.wins @ logits - self.rows.weight @ softplus - prior)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the negative Hessian."""
        p = expit(self.logits(z))
        gradient = self.gather(self.rows.wins - self.rows.weight * p)
        weighted = self.values * (self.rows.weight * p * (1 - p))
        curvature = np.zeros(self.size**2)
        for chunk, at in self._pairs():
            np.add.at(
                curvature, at.ravel(), (weighted[:, None, chunk] * self.values[:, chunk]).ravel()
            )
        curvature[:: self.size + 1] += self.precision
        return gradient - self.precision * (z - self.center), curvature.reshape(self.size, -1)

    def newton(self, z: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the mode and the Cholesky factor of the curvature within `tolerance` of it."""
        for _ in range(100):
            gradient, curvature = self.derivatives(z)
            factor, info = lapack.dpotrf(curvature.T, lower=True, overwrite_a=True)
            if info:
                raise JudgeBudgetError("The data leave a term with a flat prior undetermined.")
            step = lapack.dpotrs(factor, gradient, lower=True)[0]
            if gradient @ step < tolerance:
                return z + step, factor, True
            z = z + self.uphill(z, step)
        return z, factor, False

    def uphill(self, z: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Shorten a long Newton step until it gains."""
        if np.abs(self.logits(step)).max(initial=0) > 1:
            value = self.value(z)
            while self.value(z + step) < value:
                step = step / 2
        return step

    def scale_step(self, z: np.ndarray, cov: np.ndarray, scales: np.ndarray) -> ScaleStep:
        """Differentiate the marginal, log p(y, z) - log det(curvature) / 2, in the scales."""
        rows, scaled = self.rows, slice(self.n_scaled)
        p = expit(self.logits(z))
        residual = rows.wins - rows.weight * p
        weight = rows.weight * p * (1 - p)
        parts = [
            np.einsum("klr,lr->kr", cov.ravel()[at], self.values[:, c]) for c, at in self._pairs()
        ]
        leverage = np.hstack(parts) * self.values
        # How the log determinant changes with each row's logit, through its weight.
        skew = -0.5 * weight * (1 - 2 * p) * leverage.sum(axis=0)

        gradient = np.zeros(self.n_scales)
        shift = np.zeros((self.n_scales, self.size))
        effect = np.zeros((self.n_scales, len(p)))
        for i, block in enumerate(self.blocks):
            shift[i, block] = z[block]
            effect[i] = self.logits(shift[i])
            second_moment = z[block] ** 2 + cov[block, block]
            gradient[i] = (second_moment * self.precision[block] - 1).sum()
        shift *= 2 * self.precision
        if "sharpness" in self.scales:
            term_logits = self.logits(z, scaled)
            by_row = (residual + skew) * term_logits - weight * leverage[scaled].sum(axis=0)
            for i in range(len(self.blocks), self.n_scales):
                share = self.to_sharpness[rows.judge, i]
                effect[i], gradient[i] = share * term_logits, share @ by_row
                shift[i] = self.gather(share * residual, scaled) - self.gather(weight * effect[i])
        response = shift @ cov
        skew_correction = cov @ self.gather(skew)
        gradient += shift @ skew_correction

        pulled = np.array([self.gather(weight * row) for row in effect])
        curvature = (effect * weight) @ effect.T - pulled @ cov @ pulled.T
        # A spread also enters the log determinant, which doubles the curvature along it.
        spreads = curvature[: len(self.blocks)]
        curvature = curvature + spreads.T @ (spreads / (np.abs(np.diag(spreads))[:, None] + 1e-9))
        for at, density in self.scales.values():
            _, slope, bend = density(scales[at])
            gradient[at] += slope
            curvature[at, at] += np.diag(np.maximum(-bend, 0.5))
        return ScaleStep(gradient, curvature, response, skew_correction)
