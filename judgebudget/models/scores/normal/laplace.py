"""The nested Laplace fit: a normal for the few shared parameters, a quadrature for each item."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.inference.newton import Derivatives, Mode, maximise
from judgebudget.models.base import Draws
from judgebudget.models.priors import POSITIVE
from judgebudget.models.scores.normal.data import NormalScores
from judgebudget.models.scores.normal.quadrature import ItemBlock, ItemNodes, Shared, blocks
from judgebudget.models.scores.shared import SharedPosterior
from judgebudget.posterior.gaussian import Gaussian
from judgebudget.posterior.write import labels

# This many items put the search within a step or two of the mode for all of them.
_WARM_UP_ITEMS = 1500


class NormalMarginal(SharedPosterior):
    """The posterior of the shared parameters, with every item integrated out."""

    def __init__(self, data: NormalScores, priors: Mapping[str, Any]) -> None:
        self.data = data
        n_judges = len(data.cells.judges)
        sizes = {"judge": n_judges, "covariate": len(data.cells.covariates)}
        super().__init__(
            {n: tuple(sizes[d] for d in dims) for n, dims in data.shared.items()}, priors
        )
        self.fixed = np.zeros((4 + sizes["covariate"]) * n_judges + 4)
        self.fixed[2 * n_judges : 3 * n_judges] = 0 if data.disagree else -np.inf
        # `Shared` is linear in the free variables.
        self.linear = np.zeros((len(self.fixed), self.size))
        rows = Shared.split(np.arange(len(self.fixed)), n_judges)
        self.rows = rows
        at = self.index
        centring = np.eye(n_judges) - 1 / n_judges
        panel = 1.0 * ~data.trusted
        among_panel = np.eye(n_judges) - np.outer(panel, panel) / panel.sum()
        self.linear[rows.log_noise, at["noise_level"]] = 1
        scalars = ("score_center", "score_spread", "item_noise_spread", "cell_noise_spread")
        self.linear[-4:, [at[name] for name in scalars]] = np.eye(4)
        for name, row, matrix in (
            ("judge_noise", rows.log_noise, centring),
            ("judge_offset", rows.offset, among_panel),
            ("judge_slope", rows.log_slope, among_panel * panel),
            ("disagreement", rows.log_disagreement, np.eye(n_judges)),
        ):
            if name in at:
                self.linear[np.ix_(row, at[name])] = matrix
        if data.regressed:
            # Slopes turn about the centre. So the quadrature's shared score is centred on its
            # pivot, and the gap between the two goes into every offset.
            self.linear[rows.center] = 0
            self.fixed[rows.center] = data.pivot
            self.linear[rows.offset, at["score_center"]] = 1
            self.fixed[rows.offset] = -data.pivot
        self.reach = np.ones(self.size)
        for name in at.keys() & {"score_center", "judge_offset", "bias_coef", "quality_coef"}:
            self.reach[at[name]] = data.width / 2
        self.link_coefficients(self.linear, rows.coef, data.unbiased)
        self.observed = np.flatnonzero(data.cells.calls.any(axis=1))
        self.blocks = list(blocks(data, self.observed))

    def parameters(self, x: np.ndarray) -> np.ndarray:
        """Return the model's free variables at points, [..., parameter]: here the points."""
        return x

    def at_point(self, x: np.ndarray, in_parameters: Derivatives) -> Derivatives:
        """Turn derivatives in `parameters(x)` into derivatives in x: here they are the same."""
        return in_parameters

    def shared(self, x: np.ndarray) -> Shared:
        """Return the quadrature's parameters for a point, or for each row of points."""
        vector = self.parameters(x) @ self.linear.T + self.fixed
        return Shared.split(vector, len(self.data.cells.judges))

    def value(self, x: np.ndarray) -> float:
        """Return the log density alone."""
        items = sum(
            ItemNodes(block, self.shared(x), self.data.pivot).value for block in self.blocks
        )
        return items + self.prior(x)[0]

    def block_derivatives(self, block: ItemBlock, shared: Shared) -> Derivatives:
        """Return a block's log likelihood, with its gradient and Hessian in `Shared`."""
        data = self.data
        return ItemNodes(block, shared, data.pivot).derivatives(data.regressed, data.disagree)

    def __call__(self, x: np.ndarray, only: list[ItemBlock] | None = None) -> Derivatives:
        """Return the log density up to a constant, with gradient and Hessian in `parameters`."""
        shared = self.shared(x)
        value = 0.0
        gradient = np.zeros(len(self.fixed))
        hessian = np.zeros([len(self.fixed)] * 2)
        for block in only or self.blocks:
            part = self.block_derivatives(block, shared)
            value = value + part[0]
            gradient = gradient + part[1]
            hessian = hessian + part[2]
        return self.with_prior(
            self.parameters(x),
            value,
            self.linear.T @ gradient,
            self.linear.T @ hessian @ self.linear,
        )

    def mode(self) -> Mode:
        """Find the mode, starting from moments; with many items, from a fit to some of them."""
        start = np.zeros(self.size)
        for name, guess in self.data.rough_estimates().items():
            if name in self.index:
                start[self.index[name]] = np.log(guess) if name in POSITIVE else guess
        stride = len(self.observed) // _WARM_UP_ITEMS
        if stride > 2:
            some = list(blocks(self.data, self.observed[::stride]))
            start = maximise(lambda x: self(x, some), start, self.reach).x
        return maximise(self, start, self.reach)

    def named(self, points: np.ndarray) -> Draws:
        """Return the shared variables at each row of points."""
        data = self.data
        shared = self.shared(points)
        draws = self.free_variables(self.parameters(points), data.unbiased)
        draws["judge_noise"] = shared.log_noise - shared.log_noise.mean(axis=1, keepdims=True)
        draws["judge_offset"] = shared.offset
        if data.regressed:
            draws["shared_offset"] = shared.offset + data.pivot - draws["score_center"][:, None]
            draws["shared_slope"] = data.direction * np.exp(shared.log_slope)
        return draws

    def draw_noise(
        self, x: np.ndarray, points: np.ndarray, items: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the noise sds of some items with data, [draw, item, judge], near the point x."""
        shared = self.shared(points)
        best = self.shared(x)
        grids = (ItemNodes(block, best, self.data.pivot) for block in blocks(self.data, items))
        logs = [_log_noise(grid, shared, best, len(grid.block.items), rng)[0] for grid in grids]
        return np.exp(np.concatenate(logs, axis=1)).T

    def approximate(self, n_draws: int, rng: np.random.Generator) -> tuple[Draws, xr.Dataset]:
        """Return draws, and the exact moments."""
        return self.sample(self.mode(), n_draws, rng)

    def sample(
        self, mode: Mode, n_draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Draw the shared parameters from their normal, then each item given them."""
        data = self.data
        # Mirrored draws keep Monte Carlo error out of the means.
        z = rng.standard_normal(((n_draws + 1) // 2, len(mode.x)))
        points = mode.x + np.vstack([z, -z])[:n_draws] @ np.linalg.cholesky(mode.cov).T
        shared = self.shared(points)
        best = self.shared(mode.x)
        draws = self.named(points)

        n_items, n_judges = data.cells.calls.shape
        draws["noise_sd"] = np.empty((n_draws, n_items, n_judges), np.float32)
        draws["score"], draws["shared_score"] = np.empty((2, n_draws, n_items))
        draws["item_noise_z"], draws["disagreement_z"] = np.empty((2, n_draws, n_items), np.float32)
        if data.stored_in_full:
            draws["cell_noise_z"] = np.empty_like(draws["noise_sd"])
        mean, sd = np.empty((2, n_items))
        unseen = np.setdiff1d(np.arange(n_items), self.observed)
        parts: list[tuple[np.ndarray, ItemBlock | None]] = [(b.items, b) for b in self.blocks]
        parts += [(unseen[start : start + 200], None) for start in range(0, len(unseen), 200)]
        for items, block in parts:
            grid = ItemNodes(block, best, data.pivot) if block else None
            log_noise, difficulty = _log_noise(grid, shared, best, len(items), rng)
            noise = np.exp(log_noise)
            draws["noise_sd"][:, items] = noise.T
            draws["item_noise_z"][:, items] = (difficulty / draws["item_noise_spread"]).T
            if data.stored_in_full:
                of_cell = log_noise - shared.log_noise.T[:, None] - difficulty
                draws["cell_noise_z"][:, items] = (of_cell / draws["cell_noise_spread"]).T
            latent, score, z, given_mean, given_var = _given_noise(data, items, noise, shared, rng)
            if data.has_quality_coef:
                real = data.real_effects(draws, items).T
                score = score + real
                given_mean = given_mean + real
            draws["shared_score"][:, items] = latent.T
            draws["score"][:, items] = score.T
            draws["disagreement_z"][:, items] = z.T
            mean[items] = given_mean.mean(axis=1)
            sd[items] = np.sqrt(given_mean.var(axis=1) + given_var.mean(axis=1))
        if data.regressed:
            draws["shared_score"] += draws["score_center"][:, None] - data.pivot

        moments = Gaussian(self.shapes, mode.x, mode.cov).to_dataset()
        moments = moments.assign(
            score_mean=("item_id", mean[data.twin]), score_sd=("item_id", sd[data.twin])
        )
        moments.attrs = {"converged": int(mode.converged), "iterations": mode.iterations}
        return draws, moments.assign_coords(item_id=labels(data.cells.items))


def _log_noise(
    grid: ItemNodes | None, shared: Shared, best: Shared, n_items: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw log noise sds, [judge, item, draw], and the items' part of them, [item, draw].

    First comes a node of the item's grid, and then each cell.
    """
    n_draws, n_judges = shared.log_noise.shape
    z = rng.standard_normal((n_judges, n_items, n_draws), np.float32)
    if grid is None:
        difficulty = np.exp(shared.log_item_noise) * rng.standard_normal((n_items, n_draws))
    else:
        edges = grid.weight.reshape(-1, n_items).cumsum(axis=0).T
        node = np.array([np.searchsorted(row[:-1], rng.random(n_draws)) for row in edges])
        difficulty = np.take_along_axis(grid.h.T, node % len(grid.h), axis=1)
    result = shared.log_noise.T[:, None] + difficulty + np.exp(shared.log_cell_noise) * z
    if grid is not None:
        item = grid.block.item
        judge = grid.block.judge
        at = node[item] * len(item) + np.arange(len(item))[:, None]
        mean, variance = (moment.ravel()[at] for moment in grid.noise_moments())
        # A cell follows its judge's level as far as its own data leave it free to.
        shift = (shared.log_noise - best.log_noise).T[judge] * np.exp(-2 * best.log_cell_noise)
        result[judge, item] = mean + variance * shift + np.sqrt(variance) * z[judge, item]
    return result, difficulty


def _given_noise(
    data: NormalScores,
    items: np.ndarray,
    noise: np.ndarray,
    shared: Shared,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """Draw shared scores and scores, normal given the noise, each [item, draw].

    Then come the standard normals behind the scores, and the scores' means and variances.
    """
    cells = data.cells
    calls, means, rounding = (
        a[items].T[..., None] for a in (cells.calls, cells.means, data.rounding_among_judges)
    )
    offset = shared.offset.T[:, None]
    slope = (data.direction * np.exp(shared.log_slope)).T[:, None]
    disagreement = np.exp(2 * shared.log_disagreement).T[:, None]
    precision = calls / (calls * (disagreement + rounding) + noise**2)
    sway = np.einsum("djm,im->jid", shared.coef, cells.x[items]) if cells.covariates else 0
    target = means - data.pivot - offset - sway
    prior = np.exp(-2 * shared.log_spread)
    gain = precision * slope
    variance = 1 / (prior + (gain * slope).sum(axis=0))
    mean = variance * (prior * (shared.center - data.pivot) + (gain * target).sum(axis=0))
    latent = mean + np.sqrt(variance) * rng.standard_normal(mean.shape)
    if not data.disagree:
        return data.pivot + latent, data.pivot + latent, 0 * latent, data.pivot + mean, variance
    weight = data.weights[:, None, None]
    bias_share = disagreement * precision
    base = data.pivot + (weight * bias_share * target).sum(axis=0)
    lever = (weight * (1 - bias_share)).sum(axis=0)
    rest = (weight**2 * disagreement * (1 - bias_share)).sum(axis=0)
    z = rng.standard_normal(mean.shape)
    score = base + lever * latent + np.sqrt(rest) * z
    return data.pivot + latent, score, z, base + lever * mean, lever**2 * variance + rest
