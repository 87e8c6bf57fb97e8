"""Integrate each item's latent quality out of the ordinal model, on one grid for all items.

Items with the same counts are one pattern, and equal cells share their work. Derivatives in the
judges' parameters follow from Louis's identity (1982).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import digamma, gammaln

from judgebudget.inference.newton import Derivatives
from judgebudget.models.base import Draws
from judgebudget.models.scores.data import distinct_rows
from judgebudget.models.scores.ordinal import formulas
from judgebudget.models.scores.ordinal.data import OrdinalScores

# The grid covers this many sds of z. It is halved until it is as fine as the items' posteriors.
_REACH, FIRST_NODES, _MOST_NODES = 4.8, 33, 257
# Nodes with less of an item's posterior than this are left out of the derivatives.
_NEGLIGIBLE = 1e-7
# Cells times levels in a block, which keeps its arrays to some tens of MB.
_BLOCK = 30_000


class Judges(NamedTuple):
    """Each column's parameters, in the order of the gradient. `slopes` multiply (z, covariates)."""

    cuts: np.ndarray
    slopes: np.ndarray
    log_concentration: np.ndarray


class PatternBlock(NamedTuple):
    """Some patterns and their distinct cells.

    `items` have the patterns `pattern`, of which there are `size` each. `cell` is
    [pattern, column], and points into `column`, `counts` and `x`.
    """

    items: np.ndarray
    pattern: np.ndarray
    size: np.ndarray
    cell: np.ndarray
    column: np.ndarray
    counts: np.ndarray
    x: np.ndarray


def blocks(data: OrdinalScores, items: np.ndarray) -> Iterator[PatternBlock]:
    """Split items into blocks, keeping those with one pattern together."""
    _, n_columns, n_levels = data.column_counts.shape
    items = items[np.argsort(data.same_data[items], kind="stable")]
    twins, pattern, size = np.unique(data.same_data[items], return_inverse=True, return_counts=True)
    step = max(8, _BLOCK // (n_columns * n_levels))
    for start in range(0, len(twins), step):
        in_block = twins[start : start + step]
        inside = slice(*np.searchsorted(pattern, [start, start + step]))
        counts = data.counts_among_judges[in_block].reshape(-1, n_levels)
        column = np.tile(np.arange(n_columns), len(in_block))
        x = data.cells.x[in_block].repeat(n_columns, axis=0)
        first, cell = distinct_rows(np.column_stack([column, counts, x]))
        patterns = pattern[inside] - start, size[start : start + step], cell.reshape(-1, n_columns)
        yield PatternBlock(items[inside], *patterns, column[first], counts[first], x[first])


def _trigamma(x: np.ndarray, at_x: np.ndarray) -> np.ndarray:
    """Differentiate digamma numerically, which is several times faster than SciPy's polygamma."""
    return (digamma(x * (1 + 1e-6)) - at_x) / (1e-6 * x)


def _digamma_gaps(prior: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first two derivatives of `formulas.rising` in the prior."""
    whole = np.floor(counts)
    after = prior + whole
    used = whole > 0
    first = (counts - whole) / after
    second = -first / after
    low = digamma(prior[used])
    high = digamma(after[used])
    first[used] += high - low
    second[used] += _trigamma(after[used], high) - _trigamma(prior[used], low)
    return first, second


class PatternNodes:
    """One block's posterior on the nodes `z`. `weight` is [pattern, node]."""

    def __init__(self, block: PatternBlock, judges: Judges, z: np.ndarray) -> None:
        self.block = block
        self.judges = judges
        self.z = z
        self.concentration = np.exp(judges.log_concentration)[block.column]
        if block.x.size:
            self.below = formulas.cumulative(judges.cuts[block.column, None], self.predictor())
            shares = formulas.shares(self.below)
        else:
            self.below, shares = (a[block.column] for a in self.at_average())
        self.prior = self.concentration[:, None, None] * shares

        # As `formulas.log_likelihood`, but only for the levels that were given.
        cell, level = np.nonzero(block.counts)
        given = self.prior[cell, :, level]
        calls = block.counts.sum(axis=1)
        by_level = formulas.rising(given, block.counts[cell, level, None], gammaln)
        by_cell = _summing(cell, len(calls)) @ by_level
        by_cell -= formulas.rising(self.concentration, calls, gammaln)[:, None]
        self.by_cell = by_cell
        joint = by_cell[block.cell].sum(axis=1) - z**2 / 2 + np.log(z[1] - z[0])
        top = joint.max(axis=1, keepdims=True)
        self.weight = np.exp(joint - top)
        mass = self.weight.sum(axis=1, keepdims=True)
        self.weight /= mass
        self.value = float(block.size @ (top + np.log(mass))[:, 0])
        self.log_weight = joint - top - np.log(mass)

    def predictor(self) -> np.ndarray:
        """Return what is taken from the cut points, [cell, node]."""
        slopes = self.judges.slopes[self.block.column]
        return slopes[:, :1] * self.z + (slopes[:, 1:] * self.block.x).sum(axis=1, keepdims=True)

    def lever(self, cell: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Return its gradient in the slopes, for some pairs of a cell and a node."""
        return np.column_stack([self.z[node], self.block.x[cell]])

    @property
    def is_fine_enough(self) -> bool:
        """Whether the nodes are about as close as the sds of the items that are best known."""
        sd = np.sqrt(np.abs(self.weight @ self.z**2 - (self.weight @ self.z) ** 2))
        return np.quantile(sd, 0.1) > 0.8 * (self.z[1] - self.z[0]) or len(self.z) >= _MOST_NODES

    def at_average(self) -> tuple[np.ndarray, np.ndarray]:
        """Return cumulative and single shares at average covariates, [column, node, level]."""
        below = formulas.cumulative(self.judges.cuts[:, None], self.judges.slopes[:, :1] * self.z)
        return below, formulas.shares(below)

    def derivatives(self) -> Derivatives:
        """Return the log likelihood, and its gradient and Hessian in each column's `Judges`."""
        block = self.block
        n_nodes = len(self.z)
        pattern, node = np.nonzero(self.weight > _NEGLIGIBLE)
        weight = self.weight[pattern, node]
        mass = weight * block.size[pattern]
        # Only the pairs of a cell and a node that some pattern needs are differentiated.
        key = block.cell[pattern] * n_nodes + node[:, None]
        by_key = np.bincount(key.ravel(), mass.repeat(key.shape[1]))
        live = np.flatnonzero(by_key)
        score, within = self._cell_derivatives(live // n_nodes, live % n_nodes, by_key[live])
        total = score[(np.cumsum(by_key > 0) - 1)[key]].reshape(len(key), -1)
        expected = _summing(pattern, len(block.size), weight) @ total
        centred = (total - expected[pattern]) * np.sqrt(mass)[:, None]
        return (
            self.value,
            block.size @ expected,
            centred.T @ centred + block_diag(*within),
        )

    def _cell_derivatives(
        self, cell: np.ndarray, node: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each pair's gradient, and for each column the Hessians summed with this `mass`.

        They are first taken in u = cuts - predictor, in which the Hessian is tridiagonal, and in
        a = log concentration.
        """
        block = self.block
        size = self.concentration[cell]
        below = self.below[cell, node]
        prior = self.prior[cell, node]
        counts = block.counts[cell]
        first, second = _digamma_gaps(prior, counts)
        first_total, second_total = _digamma_gaps(size, counts.sum(axis=1))
        density = size[:, None] * below * (1 - below)
        d_u = -density * np.diff(first)
        d_a = (prior * first).sum(axis=1) - size * first_total
        d_uu = (1 - 2 * below) * d_u + density**2 * (second[:, :-1] + second[:, 1:])
        d_next = -density[:, :-1] * density[:, 1:] * second[:, 1:-1]
        d_ua = d_u - density * np.diff(prior * second)
        d_aa = d_a + (prior**2 * second).sum(axis=1) - size**2 * second_total
        row_sum = d_uu + np.pad(d_next, ((0, 0), (0, 1))) + np.pad(d_next, ((0, 0), (1, 0)))
        lever = -self.lever(cell, node)
        score = np.column_stack([d_u, d_u.sum(axis=1, keepdims=True) * lever, d_a])

        hessians = []
        n_cuts = d_u.shape[1]
        cuts = slice(n_cuts)
        slopes = slice(n_cuts, -1)
        for column in range(block.cell.shape[1]):
            in_column = np.flatnonzero(block.column[cell] == column)
            upper = np.zeros((score.shape[1],) * 2)
            weighted = lever[in_column] * mass[in_column, None]
            upper[cuts, cuts] = np.diag(mass[in_column] @ d_uu[in_column]) + np.diag(
                mass[in_column] @ d_next[in_column], 1
            )
            upper[cuts, slopes] = row_sum[in_column].T @ weighted
            upper[slopes, slopes] = (lever[in_column].T * row_sum[in_column].sum(axis=1)) @ weighted
            upper[cuts, -1] = mass[in_column] @ d_ua[in_column]
            upper[slopes, -1] = d_ua[in_column].sum(axis=1) @ weighted
            upper[-1, -1] = mass[in_column] @ d_aa[in_column]
            hessians.append(np.triu(upper) + np.triu(upper, 1).T)
        return score, hessians


def nodes(count: int) -> np.ndarray:
    """Return a grid over z."""
    return np.linspace(-_REACH, _REACH, count)


def at_draws(
    data: OrdinalScores, variables: Draws, some: list[PatternBlock]
) -> Iterator[tuple[slice, PatternNodes]]:
    """Yield each block's posterior, once for each run of draws with the same judges' terms."""
    slope = data.slopes(variables)[..., None]
    if data.cells.covariates:
        slope = np.concatenate([slope, slope * data.covariate_effects(variables)], axis=-1)
    fields = data.cuts(variables), slope, np.log(variables["concentration"])
    among_judges = np.delete(fields[2], np.flatnonzero(data.trusted), axis=1)
    starts = np.flatnonzero(np.diff(among_judges, axis=0, prepend=np.nan).any(axis=1))
    z = nodes(FIRST_NODES)
    while not PatternNodes(some[0], Judges(*(field[0] for field in fields)), z).is_fine_enough:
        z = nodes(2 * len(z) - 1)
    for start, stop in zip(starts, [*starts[1:], len(slope)]):
        judges = Judges(*(field[start] for field in fields))
        for block in some:
            yield slice(start, stop), PatternNodes(block, judges, z)


def _summing(group: np.ndarray, size: int, weight: np.ndarray | None = None) -> sparse.csr_array:
    """Return the matrix that sums rows by their group; the groups must be in order."""
    if weight is None:
        weight = np.ones(len(group))
    starts = np.searchsorted(group, np.arange(size + 1))
    return sparse.csr_array((weight, np.arange(len(group)), starts), (size, len(group)))
