"""The comparison model's density and derivatives in NumPy, as a logistic regression."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from judgebudget.errors import JudgeBudgetError
from judgebudget.inference.cholesky import BlockCholesky, Cholesky
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.latent_prior import FeatureLink, LatentPrior
from judgebudget.models.comparisons.rows import components
from judgebudget.models.comparisons.sites import Sites
from judgebudget.models.priors import Density, normal_moments
from judgebudget.posterior.gaussian import layout

# Pairs of entries handled at once, which bounds the memory of the Hessian's sum.
_CHUNK = 2_000_000
# Below this many parameters a dense factorisation takes milliseconds, and needs no help.
LARGE = 500

type Factor = Cholesky | BlockCholesky


class ScaleStep(NamedTuple):
    """The marginal posterior's gradient and curvature in the hyperparameters.

    `response` is dz/dscales, [scale, z]. `skew_correction` is the gap from the mode of z to its
    mean, to first order in the skewness. `logit_variance` is [row], at fixed scales.
    """

    gradient: np.ndarray
    curvature: np.ndarray
    response: np.ndarray
    skew_correction: np.ndarray
    logit_variance: np.ndarray


class Regression:
    """The logistic regression in z, at given hyperparameters.

    Those are called `scales`: the logarithms of the spreads and sharpnesses, and with a reference
    the coefficients of quality on the judges' views. With features, the items' own part and each
    feature's have a spread; see `hyperparameters`.

    Each row of the design has the same few non-zero entries, so it is held as their `columns` and
    `values`, both [entry, row]. The first `n_scaled` entries are multiplied by the sharpness.
    """

    def __init__(self, data: ComparisonData, priors: Mapping[str, Any]) -> None:
        self.data = data
        self.rows = data.rows
        terms = data.terms
        n_judges = len(data.design.judges)
        # Only judges other than the reference have quirks.
        self.quirky = np.flatnonzero(~data.trusted) if data.quirks else np.empty(0, int)
        shapes = {name: data.shape(dims) for name, dims in terms.items() if name != "sharpness"}
        if data.quirks:
            shapes["quirk"] = (len(self.quirky), shapes["quality"][0])
        self.index = layout(shapes)
        self.size = sum(at.size for at in self.index.values())
        self._lay_out()

        # After the terms come the features' coefficients for the shared view, and then for gaps.
        shared = self.index["shared_view" if data.regressed else "quality"]
        features = data.design.features
        links = []
        if features:
            for target in (shared, self.index["quality"]) if data.regressed else (shared,):
                coefs = self.size + np.arange(len(features.owner))
                links.append(FeatureLink(target, features.matrix, coefs))
                self.size += len(coefs)
        self.prior = self._latent_prior(priors)
        self.prior.links = links
        self.independent = self._independent_blocks()

        # Scales: first one for each block of z whose spread is learned, then all the others.
        self.blocks = [shared] if "quality_spread" in priors else []
        self.blocks += list(self.index.get("quirk", ()))
        if data.regressed:
            self.blocks.append(self.index["quality"])
        # The entries of each vector of hyperparameters that are in use, and its length.
        vectors = dict.fromkeys(("quirk_spread", "judge_coef"), (self.quirky, n_judges))
        vectors["sharpness"] = np.arange(n_judges), n_judges
        if features:
            each = np.arange(len(features.each))
            self.blocks += [link.coefs[features.owner == n] for link in links for n in each]
            vectors |= dict.fromkeys(("feature_logit", "gap_spread"), (each, len(each)))
        self.scales: dict[str, tuple[slice, Density]] = {}
        self.n_scales = 0
        spreads = (
            "quality_spread",
            "quirk_spread",
            "residual_spread",
            "feature_logit",
            "gap_spread",
        )
        for name in (*spreads, "shared_coef", "judge_coef", "sharpness"):
            if name not in priors:
                continue
            kept, shape = vectors.get(name, (np.zeros(1, int), ()))
            density = Density(name, priors[name], shape)
            density.given = {key: value[kept] for key, value in density.given.items()}
            self.scales[name] = slice(self.n_scales, self.n_scales + len(kept)), density
            self.n_scales += len(kept)
        self.coefs = len(self.blocks) + np.arange(len(self.prior.coef))
        self.to_sharpness = np.zeros((n_judges, self.n_scales))
        if "sharpness" in priors:
            panel = 1.0 * ~data.trusted
            self.to_sharpness[:, -n_judges:] = np.diag(panel) - np.outer(panel, panel) / panel.sum()
        self.values = self.unscaled.copy()

    def _latent_prior(self, priors: Mapping[str, Any]) -> LatentPrior:
        """Return the prior of z, with the means and precisions that no scale sets."""
        at = dict(self.index)
        predictors = np.empty((0, len(at["quality"])), int)
        if self.data.regressed:
            predictors = np.vstack([at["shared_view"], *at.get("quirk", ())])
            at["quality"] = at["shared_view"]  # The user's prior on quality is the shared view's.
        prior = LatentPrior(self.size, self.index["quality"], predictors)
        for name in at.keys() & priors.keys():
            moments = normal_moments(name, priors[name], at[name].shape)
            prior.center[at[name].ravel()], prior.precision[at[name].ravel()] = moments
        return prior

    def _independent_blocks(self) -> list[np.ndarray]:
        """Return the positions in z of small groups of items that met no other item.

        There are none unless such groups hold most of a large z. The largest group is left out.
        """
        if self.size < LARGE:
            return []
        by_item = np.vstack(
            [at for name, at in self.index.items() if "item_id" in self.data.terms[name]]
        )
        group = components(self.rows, self.data.design)
        sizes = np.bincount(group) * len(by_item)
        small = np.flatnonzero((sizes < LARGE) & (np.arange(len(sizes)) != sizes.argmax()))
        if sizes[small].sum() < self.size / 2:
            return []
        return [by_item[:, group == number].ravel() for number in small]

    def _lay_out(self) -> None:
        """Turn the predictor's entries into positions in z.

        z holds quality and the shared view less the covariates' share of them, and nothing for the
        reference's quirks.
        """
        data = self.data
        at = dict(self.index)
        if data.quirks:
            position = np.searchsorted(self.quirky, np.arange(len(data.trusted)))
            at["quirk"] = at["quirk"][np.minimum(position, len(self.quirky) - 1)]
        # A row has quality or the shared view, never both, so one entry serves for the two.
        terms = data.terms.keys() - {"shared_view"}
        entries = data.entries(self.rows, terms)
        self.n_scaled = sum(entry.scaled for entry in entries)
        self.columns = np.array([at[entry.variable][entry.at] for entry in entries])
        self.unscaled = np.array([entry.values for entry in entries])
        variable = np.array([entry.variable for entry in entries])
        if data.regressed:
            gap = at["shared_view"][0] - at["quality"][0]
            self.columns[variable == "quality"] += gap * ~data.trusted[self.rows.judge]
        for entry in entries:
            if data.has_quality_coef and entry.variable == "quality":
                item_x = data.design.item_x[entry.at]
                self.unscaled[variable == "quality_coef"] += item_x.T * entry.values
        if data.trusted.any():
            is_of_panel = ~data.trusted[self.rows.judge]
            self.unscaled[np.isin(variable, ["quirk", "bias_coef"])] *= is_of_panel

    def hyperparameters(self, scales: np.ndarray) -> np.ndarray:
        """Return the scales as their priors take them, along the last axis.

        With features, the first is then the whole spread of qualities, and the features' are the
        log odds of their variance against the items' own. The map's determinant is constant.
        """
        if "feature_logit" not in self.scales:
            return scales
        at = self.scales["feature_logit"][0]
        mapped = scales.copy()
        mapped[..., 0] = logsumexp(2 * scales[..., np.r_[0, at]], axis=-1) / 2
        mapped[..., at] = 2 * (scales[..., at] - scales[..., :1])
        return mapped

    def _log_prior_derivatives(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of the scales' log prior, and a curvature that is positive."""
        mapped = self.hyperparameters(scales)
        jacobian = np.eye(len(scales))
        if "feature_logit" in self.scales:
            at = self.scales["feature_logit"][0]
            jacobian[0, np.r_[0, at]] = np.exp(2 * (scales[np.r_[0, at]] - mapped[0]))
            jacobian[at] = 2 * (jacobian[at] - np.eye(len(scales))[0])
        slope, bend = np.empty((2, len(scales)))
        for at, density in self.scales.values():
            _, slope[at], bend[at] = density(mapped[at])
        return slope @ jacobian, (jacobian.T * np.maximum(-bend, 0.5)) @ jacobian

    def set_scales(self, scales: np.ndarray) -> None:
        """Fix the hyperparameters."""
        for block, scale in zip(self.blocks, scales):
            self.prior.precision[block] = np.exp(-2 * scale)
        self.prior.coef = scales[self.coefs]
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
        return float(self.rows.wins @ logits - self.rows.weight @ softplus) + self.prior.value(z)

    def _by_row(self, z: np.ndarray, sites: Sites | None) -> tuple[np.ndarray, ...]:
        """Return each row's first derivative in its logit, and the next two negated.

        They are those of the sites, if there are any, and else of the likelihood.
        """
        logits = self.logits(z)
        if sites is not None:
            return sites.shift - sites.precision * logits, sites.precision, np.zeros(len(logits))
        p = expit(logits)
        weight = self.rows.weight * p * (1 - p)
        return self.rows.wins - self.rows.weight * p, weight, weight * (1 - 2 * p)

    def derivatives(
        self, z: np.ndarray, sites: Sites | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the negative Hessian."""
        residual, weight, _ = self._by_row(z, sites)
        gradient = self.gather(residual)
        weighted = self.values * weight
        curvature = np.zeros(self.size**2)
        for chunk, at in self._pairs():
            np.add.at(
                curvature, at.ravel(), (weighted[:, None, chunk] * self.values[:, chunk]).ravel()
            )
        row, column, of_prior = self.prior.curvature()
        np.add.at(curvature, row * self.size + column, of_prior)
        matrix = curvature.reshape(self.size, -1)
        self.prior.add_links(matrix)
        return gradient + self.prior.gradient(z), matrix

    def factorised(self, curvature: np.ndarray) -> Factor:
        """Return the Cholesky factor of a negative Hessian."""
        try:
            if self.independent:
                return BlockCholesky(curvature, self.independent)
            return Cholesky(curvature)
        except np.linalg.LinAlgError:
            raise JudgeBudgetError(
                "The data leave a term with a flat prior undetermined."
            ) from None

    def newton(self, z: np.ndarray, tolerance: float) -> tuple[np.ndarray, Factor, bool]:
        """Return the mode and the Cholesky factor of the curvature within `tolerance` of it."""
        for _ in range(100):
            gradient, curvature = self.derivatives(z)
            factor = self.factorised(curvature)
            step = factor.solve(gradient)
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

    def scale_step(
        self, z: np.ndarray, cov: np.ndarray, scales: np.ndarray, sites: Sites | None = None
    ) -> ScaleStep:
        """Differentiate the marginal, log p(y, z) - log det(curvature) / 2, in the scales."""
        rows = self.rows
        scaled = slice(self.n_scaled)
        residual, weight, third = self._by_row(z, sites)
        parts = [
            np.einsum("klr,lr->kr", cov.ravel()[at], self.values[:, c]) for c, at in self._pairs()
        ]
        leverage = np.hstack(parts) * self.values
        # How the log determinant changes with each row's logit, through its weight.
        logit_variance = leverage.sum(axis=0)
        skew = -0.5 * third * logit_variance

        gradient = np.zeros(self.n_scales)
        shift = np.zeros((self.n_scales, self.size))
        effect = np.zeros((self.n_scales, len(weight)))
        prior = self.prior
        innovations = prior.innovations(z)
        variances = prior.variances(cov)
        for i, block in enumerate(self.blocks):
            of_block = np.zeros(self.size)
            of_block[block] = innovations[block]
            effect[i] = self.logits(prior.terms(of_block))
            shift[i] = prior.chain_rule(2 * prior.precision * of_block)
            second_moment = innovations[block] ** 2 + variances[block]
            gradient[i] = (second_moment * prior.precision[block] - 1).sum()
        unexplained = innovations[prior.outcome]
        precision = prior.precision[prior.outcome]
        covariances = prior.residual_covariance(cov)
        for i, predictor, covariance in zip(self.coefs.tolist(), prior.predictors, covariances):
            in_quality = np.zeros(self.size)
            in_quality[prior.outcome] = z[predictor]
            effect[i] = self.logits(in_quality)
            shift[i] = prior.chain_rule(prior.precision * in_quality)
            shift[i, predictor] += precision * unexplained
            gradient[i] = precision @ (unexplained * z[predictor] + covariance)
        if "sharpness" in self.scales:
            term_logits = self.logits(z, scaled)
            by_row = (residual + skew) * term_logits - weight * leverage[scaled].sum(axis=0)
            for i in range(self.scales["sharpness"][0].start, self.n_scales):
                share = self.to_sharpness[rows.judge, i]
                effect[i] = share * term_logits
                gradient[i] = share @ by_row
                shift[i] = self.gather(share * residual, scaled) - self.gather(weight * effect[i])
        response = shift @ cov
        skew_correction = cov @ self.gather(skew)
        gradient += shift @ skew_correction

        pulled = np.array([self.gather(weight * row) for row in effect])
        curvature = (effect * weight) @ effect.T - pulled @ cov @ pulled.T
        # A spread also enters the log determinant, which doubles the curvature along it.
        spreads = curvature[: len(self.blocks)]
        curvature = curvature + spreads.T @ (spreads / (np.abs(np.diag(spreads))[:, None] + 1e-9))
        if sites is not None:
            # The average information is the curvature in a variance. That in its logarithm has a
            # term in the slope too, which is nearly all of it where a spread may be zero.
            of_spreads = np.arange(len(self.blocks))
            curvature[of_spreads, of_spreads] += 2 * np.maximum(-gradient[of_spreads], 0)
        slope, bend = self._log_prior_derivatives(scales)
        return ScaleStep(
            gradient + slope, curvature + bend, response, skew_correction, logit_variance
        )
