"""The nested Laplace fit: a normal for the judges' parameters, a quadrature for each item."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import block_diag
from scipy.special import betainc, ndtri

from judgebudget.inference.newton import Derivatives, Mode, maximise
from judgebudget.models.base import Draws
from judgebudget.models.scores.ordinal import formulas
from judgebudget.models.scores.ordinal.data import REFERENCE_DISCRIMINATION, OrdinalScores
from judgebudget.models.scores.ordinal.quadrature import (
    FIRST_NODES,
    Judges,
    PatternBlock,
    PatternNodes,
    blocks,
    nodes,
)
from judgebudget.models.scores.shared import SharedPosterior
from judgebudget.posterior.gaussian import Gaussian
from judgebudget.posterior.write import labels

# Draws share this many values of the judges' parameters: about a second's work, within bounds.
_WORK, _FEWEST_POINTS, _MOST_POINTS = 1.5e7, 20, 250
# This many items put the search within a step or two of the mode for all of them.
_WARM_UP_ITEMS = 1500


def _differentiated(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], Any]:
    """Differentiate a small map of [..., column, parameter] to [..., parameter, column, result]."""

    def slopes(at: np.ndarray) -> np.ndarray:
        at, step = at[..., None, :, :], 1e-4 * np.eye(at.shape[-1])[:, None]
        return (function(at + step) - function(at - step)) / 2e-4

    return slopes


def chain_rule(
    derivatives: Derivatives,
    natural: Callable[[np.ndarray], np.ndarray],
    free: np.ndarray,
    linear: np.ndarray,
) -> Derivatives:
    """Turn derivatives in ``natural(free)`` into ones in x, where free = linear @ x.

    `free` is [column, parameter].
    """
    value, gradient, hessian = derivatives
    first = _differentiated(natural)
    jacobian = block_diag(*first(free).transpose(1, 2, 0)) @ linear
    bend = np.einsum("abjq,jq->jab", _differentiated(first)(free), gradient.reshape(len(free), -1))
    hessian = jacobian.T @ hessian @ jacobian + linear.T @ block_diag(*bend) @ linear
    return float(value), gradient @ jacobian, hessian


def draw_scores(
    data: OrdinalScores, a: np.ndarray, b: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Any]:
    """Draw from Beta(a, b), with the standard normal behind it in the graph, if that is stored."""
    score = rng.beta(a, b)
    if not data.stored_in_full:
        return score, 0
    # A Beta with little weight puts much of its mass closer to an end than a float can be.
    return score, ndtri(betainc(a, b, score.clip(1e-300, 1 - 1e-15)).clip(1e-12, 1 - 1e-12))


class OrdinalMarginal(SharedPosterior):
    """The posterior of the shared parameters, with every item integrated out."""

    def __init__(self, data: OrdinalScores, priors: Mapping[str, Any]) -> None:
        self.data = data
        self.use_nodes(FIRST_NODES)
        n_items, n_columns, self.n_levels = data.column_counts.shape
        sizes: dict[str, int] = {"level": self.n_levels, "covariate": len(data.cells.covariates)}
        shapes = {
            n: tuple(int(sizes.get(d) or n_columns) for d in dims)
            for n, dims in data.shared.items()
        }
        super().__init__(shapes, priors)
        # A linear map gives each column its level logits, two logarithms and coefficients.
        positions = np.column_stack(
            [self.index[n] for n in ("level_logit", "discrimination", "concentration")]
        )
        rows = np.arange(n_columns * (positions.shape[1] + sizes["covariate"])).reshape(
            n_columns, -1
        )
        self.linear = np.zeros((rows.size, self.size))
        self.linear[rows[:, : positions.shape[1]], positions] = 1
        self.link_coefficients(self.linear, rows[:, positions.shape[1] :], data.column_unbiased)
        self.reach = np.ones(self.size)
        self.blocks = list(blocks(data, np.arange(n_items)))

    def use_nodes(self, count: int) -> None:
        """Set the size of the grid over z."""
        self.z = nodes(count)

    def _by_column(self, x: np.ndarray) -> np.ndarray:
        return (self.linear @ x).reshape(self.data.column_counts.shape[1], -1)

    def _natural(self, free: np.ndarray) -> np.ndarray:
        """Map each column's free parameters to the fields of `Judges`, joined."""
        logit, log_slope, log_size, coef = np.split(free, self.n_levels + np.arange(3), axis=-1)
        slope = np.exp(log_slope)
        cuts = formulas.cut_points(logit, slope[..., 0])
        if self.data.regressed:
            slope = slope * self.data.direction[:, None]
        return np.concatenate([cuts, slope, slope * coef, log_size], axis=-1)

    def judges(self, x: np.ndarray) -> Judges:
        """Return the quadrature's parameters for a point."""
        natural = self._natural(self._by_column(x))
        n_cuts = self.n_levels - 1
        return Judges(natural[:, :n_cuts], natural[:, n_cuts:-1], natural[:, -1])

    def value(self, x: np.ndarray) -> float:
        """Return the log density alone."""
        judges = self.judges(x)
        return (
            sum(PatternNodes(block, judges, self.z).value for block in self.blocks)
            + self.prior(x)[0]
        )

    def __call__(self, x: np.ndarray, only: list[PatternBlock] | None = None) -> Derivatives:
        """Return the log density up to a constant, its gradient and its Hessian."""
        judges = self.judges(x)
        free = self._by_column(x)
        parts = [PatternNodes(block, judges, self.z).derivatives() for block in only or self.blocks]
        total: Any = [np.sum(part, axis=0) for part in zip(*parts)]
        return self.with_prior(x, *chain_rule(total, self._natural, free, self.linear))

    def mode(self) -> Mode:
        """Find the mode, starting from each judge's shares of the levels, and refine the grid."""
        x = np.zeros(self.size)
        reach = self.reach
        logit = np.log(self.data.column_counts.sum(axis=0) + 0.5)
        x[self.index["level_logit"]] = logit - logit.mean(axis=1, keepdims=True)
        x[self.index["discrimination"]] = x[self.index["concentration"]] = 1
        if len(self.blocks) > 3:
            seen = np.unique(self.data.observed.item)
            some = list(blocks(self.data, seen[:: 1 + len(seen) // _WARM_UP_ITEMS]))
            if some:
                x = maximise(lambda x: self(x, some), x, reach).x
        while True:
            mode = maximise(self, x, reach)
            if PatternNodes(self.blocks[0], self.judges(mode.x), self.z).is_fine_enough:
                return mode
            x = mode.x
            self.use_nodes(2 * len(self.z) - 1)

    def _points(self, mode: Mode, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Return mirrored draws of the shared parameters, as many as the work allows."""
        work = len(self.z) * sum(block.counts.size + block.cell.size for block in self.blocks)
        affordable = np.clip(_WORK * n_draws / 1000 / work, _FEWEST_POINTS, _MOST_POINTS)
        half = min(int(affordable), n_draws) // 2
        # Orthogonal draws have the right covariance as nearly as so few can.
        left, _, right = np.linalg.svd(rng.standard_normal((half, self.size)), full_matrices=False)
        away = np.sqrt(max(half, self.size)) * left @ right @ np.linalg.cholesky(mode.cov).T
        return mode.x + np.vstack([away, -away])

    def named(self, points: np.ndarray) -> Draws:
        """Return the shared variables at each row of points."""
        draws = self.free_variables(points, self.data.column_unbiased)
        if self.data.regressed:
            draws["discrimination"][:, self.data.trusted] = REFERENCE_DISCRIMINATION
        return draws

    def _redraw_reference(
        self, points: np.ndarray, mode: Mode, rng: np.random.Generator
    ) -> np.ndarray:
        """Give each row its own draw of the reference's parameters, which need no quadrature."""
        index = self.index
        trusted = self.data.trusted
        at = np.r_[index["shared_coef"], index["judge_coef"], index["concentration"][trusted]]
        at = np.r_[at, index["level_logit"][trusted].ravel()]
        precision = np.linalg.inv(mode.cov)[at]
        cov = np.linalg.inv(precision[:, at])
        z = rng.standard_normal(((len(points) + 1) // 2, len(at)))
        # This step leads to their mean, given the other parameters.
        points[:, at] -= (points - mode.x) @ precision.T @ cov
        points[:, at] += np.vstack([z, -z])[: len(points)] @ np.linalg.cholesky(cov).T
        # The logit of a rare level is skewed, as the logarithm of a Poisson rate is. Centred on its
        # mode, a long tail that no label reached would raise every score. To first order, the mean
        # is lower by half the variance, times the labels' share of the precision.
        of_levels = index["level_logit"][trusted].ravel()
        variance = 1 / precision[-len(of_levels) :][:, of_levels].diagonal()
        from_labels = (1 + self.prior(mode.x)[2][of_levels] * variance).clip(0, 1)
        points[:, of_levels] -= variance * from_labels / 2
        return points

    def approximate(self, n_draws: int, rng: np.random.Generator) -> tuple[Draws, xr.Dataset]:
        """Return draws, and the exact moments."""
        return self.sample(self.mode(), n_draws, rng)

    def sample(
        self, mode: Mode, n_draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Draw the shared parameters from their normal, then each item given them.

        A regressed reference's scores, and all that follows from them, are left to its own fit.
        """
        data = self.data
        points = self._points(mode, n_draws, rng)
        n_items, n_columns, _ = data.column_counts.shape
        point_of = np.arange(n_draws) * len(points) // n_draws
        if data.regressed:
            draws = self.named(self._redraw_reference(points[point_of], mode, rng))
            draws["reference_z"] = rng.standard_normal((n_draws, n_items), np.float32)
        else:
            draws = self.named(points)
            draws = {name: v[point_of] for name, v in (draws | data.summarise(draws)).items()}

        score = np.zeros((n_draws, n_items))
        latent, shared, behind_score = np.empty((3, n_draws, n_items), np.float32)
        noise = np.empty((n_draws, n_items, n_columns), np.float32)
        first, second = np.zeros((2, n_items))
        edges = np.searchsorted(point_of, np.arange(len(points) + 1))
        for x, start, stop in zip(points, edges, edges[1:]):
            judges = self.judges(x)
            for block in self.blocks:
                grid = PatternNodes(block, judges, self.z)
                at = (slice(start, stop), block.items)
                mean, variance, expected, cell_noise = self._given_latent(grid)
                first[block.items] += (grid.weight * mean).sum(axis=1)[block.pattern]
                mean_square = (grid.weight * (mean**2 + variance)).sum(axis=1)
                second[block.items] += mean_square[block.pattern]
                picked = _pick(grid.weight, block.pattern, stop - start, rng)
                node = picked % len(self.z)
                if not data.regressed:
                    beta = [a.ravel()[picked] for a in formulas.beta_parameters(mean, variance)]
                    score[at], behind_score[at] = draw_scores(data, beta[0], beta[1], rng)
                latent[at] = self.z[node]
                shared[at] = expected.ravel()[picked]
                noise[at] = (
                    cell_noise[block.cell]
                    .transpose(0, 2, 1)
                    .reshape(-1, n_columns)
                    .take(picked, axis=0)
                )
        draws["noise_sd"] = np.sqrt(noise * (data.width**2 * data.noise_share).astype(np.float32))
        draws |= {
            "score": data.on_scale(score),
            "shared_score": data.on_scale(shared),
            "latent": latent,
            "score_z": behind_score,
        }

        mean = np.clip(first / len(points), 0, 1)
        sd = data.width * np.sqrt(np.abs(second - first**2 / len(points)) / len(points))
        moments = Gaussian(self.shapes, mode.x, mode.cov).to_dataset()
        moments = moments.assign(
            score_mean=("item_id", data.on_scale(mean)), score_sd=("item_id", sd)
        )
        moments.attrs = {
            "converged": int(mode.converged),
            "iterations": mode.iterations,
            "skewed": 1,
            "nodes": len(self.z),
        }
        return draws, moments.assign_coords(item_id=labels(data.cells.items))

    def _given_latent(self, grid: PatternNodes) -> tuple[np.ndarray, ...]:
        """Return the score's mean, variance and expectation from z alone, each [pattern, node].

        The last result is the variance of one call, [cell, node].
        """
        data = self.data
        block = grid.block
        weights = self.data.column_weights
        cell = formulas.moments(grid.prior + block.counts[:, None], data.levels)
        score = weights @ cell.mean[block.cell]
        expected = weights @ (grid.prior @ data.levels / grid.concentration[:, None])[block.cell]
        if data.cells.covariates and not data.has_quality_coef:
            corrected = np.broadcast_to(weights @ (grid.at_average()[1] @ data.levels), score.shape)
            score = np.clip(score + corrected - expected, 0, 1)
            expected = corrected
        return (
            score,
            weights**2 @ cell.variance[block.cell],
            expected,
            cell.noise.astype(np.float32),
        )


def _pick(
    weight: np.ndarray, pattern: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a node for each item, as a flat position in `weight`, [draw, item]."""
    edges = weight.ravel().cumsum()
    n_nodes = weight.shape[1]
    picked = np.searchsorted(edges, pattern + rng.random((count, len(pattern))))
    return picked.clip(pattern * n_nodes, (pattern + 1) * n_nodes - 1)
