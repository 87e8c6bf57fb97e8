"""Integrate each item's own unknowns out of the score model, with exact derivatives.

Given an item's shared score s and its difficulty h, its cells are independent, and each needs one
integral over its log noise sd. So a cell's likelihood on an (s, h) grid is a matrix product over
the noise nodes q: L[s, h] = sum_q A[s, q] B[q, h], where A is the density of the cell's mean, and B
holds the density of its spread and the prior of its noise. Derivatives in the shared parameters
follow from Louis's identity (1982). Arrays keep the cell as their last axis, for speed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from judgebudget.errors import JudgeBudgetError
from judgebudget.inference.newton import Derivatives
from judgebudget.models.scores.normal.data import NormalScores

PER_JUDGE = ("offset", "log_slope", "log_disagreement", "log_noise")


class Shared(NamedTuple):
    """The parameters that all items share, in the order of the gradient."""

    offset: np.ndarray
    log_slope: np.ndarray
    log_disagreement: np.ndarray
    log_noise: np.ndarray
    coef: np.ndarray
    center: np.ndarray
    log_spread: np.ndarray
    log_item_noise: np.ndarray
    log_cell_noise: np.ndarray

    @classmethod
    def split(cls, vector: np.ndarray, n_judges: int) -> "Shared":
        """Name the parts of a vector, or of each row of a matrix."""
        by_judge, coef, scalars = np.split(vector, [4 * n_judges, -4], axis=-1)
        coef = coef.reshape(*coef.shape[:-1], n_judges, coef.shape[-1] // n_judges)
        return cls._make([*np.split(by_judge, 4, axis=-1), coef, *np.moveaxis(scalars, -1, 0)])


def _stretched(half: int, spacing: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and log weights of a trapezoid rule that widens towards heavy tails."""
    t = np.arange(-half, half + 1) * spacing / reach
    return reach * np.sinh(t)[:, None], np.log(spacing * np.cosh(t))[:, None]


def _noise_rule(narrowing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rule for q, whose sd is `narrowing` times smaller once h is given.

    The nodes serve every h. Spaced more widely than that smaller sd, they would see a false peak
    that grows without bound as `cell_noise_spread` shrinks.
    """
    if not narrowing < 50:
        raise JudgeBudgetError(
            "cell_noise_spread is too close to zero for the Laplace fit. "
            "Give it a prior with more room, or use method='nuts'."
        )
    half = max(5, int(np.ceil(3.5 * narrowing)))
    return _stretched(half, 4 / half, 3.5)


_S_NODES, _S_WEIGHTS = _stretched(9, 0.6, 3.3)
_H_NODES, _H_WEIGHTS = (part[:, None] for part in np.polynomial.hermite_e.hermegauss(5))
_H_WEIGHTS = np.log(_H_WEIGHTS) + _H_NODES**2 / 2
_over_q = partial(np.einsum, "sqc,qhc->shc")
_over_h = partial(np.einsum, "shc,qhc->sqc")


@dataclass(frozen=True)
class ItemBlock:
    """The cells with data of some items, sorted by item."""

    items: np.ndarray
    starts: np.ndarray
    item: np.ndarray
    judge: np.ndarray
    calls: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    rounding: np.ndarray
    direction: np.ndarray
    x: np.ndarray

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over each item's cells."""
        return np.add.reduceat(values, self.starts, axis=-1)


def blocks(data: NormalScores, items: np.ndarray) -> Iterator[ItemBlock]:
    """Split items that have data into blocks small enough for the processor's cache."""
    cells = data.cells
    size = max(8, 800 // len(cells.judges))
    for start in range(0, len(items), size):
        in_block = items[start : start + size]
        item, judge = np.nonzero(cells.calls[in_block])
        by_cell = (cells.calls, cells.means, data.spread, data.rounding_among_judges)
        arrays = [*(a[in_block[item], judge] for a in by_cell), data.direction[judge]]
        starts = np.searchsorted(item, np.arange(len(in_block)))
        yield ItemBlock(in_block, starts, item, judge, *arrays, x=cells.x[in_block[item]])  # type: ignore[misc]


class ItemNodes:
    """One block's posterior on its quadrature nodes.

    A cell's mean is normal around ``pivot + offset + slope * (s - pivot) + coef · x``.
    """

    def __init__(self, block: ItemBlock, shared: Shared, pivot: float) -> None:
        self.block = block
        self.shared = shared
        self.pivot = pivot
        item = block.item
        judge = block.judge
        self.slope = block.direction * np.exp(shared.log_slope)[judge]
        self.disagreement = np.exp(2 * shared.log_disagreement)[judge]
        self.target = (
            block.mean - pivot - shared.offset[judge] - (shared.coef[judge] * block.x).sum(axis=1)
        )
        (s, s_sd), (h, h_sd), (q, q_sd, q_sd_given_h) = self._locate()
        q_nodes, q_weights = _noise_rule((q_sd / q_sd_given_h).max())
        self.s = s + s_sd * _S_NODES
        self.h = h + h_sd * _H_NODES
        self.q = q + q_sd * q_nodes

        noise = np.exp(2 * self.q)
        self.precision = 1 / (self.disagreement + block.rounding + noise / block.calls)
        self.residual = self.target - self.slope * self.s[:, item]
        # The widest node is divided out, so that an outlier cannot underflow.
        half_square = -0.5 * self.residual**2
        self.A = np.exp(half_square[:, None] * (self.precision - self.precision[-1]))
        self.z = (self.q - shared.log_noise[judge])[:, None] - self.h[:, item]
        self.z *= np.exp(-shared.log_cell_noise)
        within_cell = (
            0.5 * np.log(self.precision) - (block.calls - 1) * self.q - block.spread / (2 * noise)
        )
        log_b = (
            (within_cell + q_weights + np.log(q_sd))[:, None]
            - 0.5 * self.z**2
            - shared.log_cell_noise
        )
        peak = log_b.max(axis=0)
        self.B = np.exp(np.maximum(log_b - peak, -500))
        self.L = _over_q(self.A, self.B)

        self.s_z = (self.s + pivot - shared.center) * np.exp(-shared.log_spread)
        self.h_z = self.h * np.exp(-shared.log_item_noise)
        on_s = block.total(half_square * self.precision[-1]) - 0.5 * self.s_z**2 + _S_WEIGHTS
        on_h = block.total(peak) - 0.5 * self.h_z**2 + _H_WEIGHTS + np.log(s_sd * h_sd)
        joint = block.total(np.log(self.L)) + on_s[:, None] + on_h
        top = joint.max(axis=(0, 1))
        self.weight = np.exp(joint - top)
        mass = self.weight.sum(axis=(0, 1))
        self.weight /= mass
        self.value = float((top + np.log(mass) - shared.log_spread - shared.log_item_noise).sum())

    def _locate(self) -> tuple[tuple[np.ndarray, ...], ...]:
        """Approximate the mean and sd of s (from the pivot), h and each q, to centre the nodes."""
        block = self.block
        shared = self.shared
        item = self.block.item
        s_prior = np.exp(-2 * shared.log_spread)
        h_prior = np.exp(-2 * shared.log_item_noise)
        cell_var = np.exp(2 * shared.log_cell_noise)
        level = shared.log_noise[block.judge]
        repeats = block.calls - 1
        q = np.where(repeats, 0.5 * np.log(block.spread / np.maximum(repeats, 1) + 1e-300), level)
        slope = np.zeros(len(q))
        curvature = 2.0 * repeats
        for _ in range(7):
            pull = curvature * (q - level) + slope
            keep = 1 / (1 + curvature * cell_var)
            h_var = 1 / (h_prior + block.total(curvature * keep))
            h = block.total(pull * keep) * h_var
            q = level + (h[item] + cell_var * pull) * keep
            noise = np.exp(2 * q)
            variance = self.disagreement + block.rounding + noise / block.calls
            gain = self.slope / variance
            s_var = 1 / (s_prior + block.total(gain * self.slope))
            s = (s_prior * (shared.center - self.pivot) + block.total(gain * self.target)) * s_var
            share = noise / block.calls / variance
            free = 1 - s_var[item] * gain * self.slope
            misfit = (self.target - self.slope * s[item]) ** 2 / variance
            slope = block.spread / noise - repeats + share * (misfit - free)
            curvature = 2 * block.spread / noise + 2 * share**2 * free * np.maximum(
                misfit, free / 2
            )
            curvature = np.maximum(curvature, slope)
        q_var = keep * (cell_var + keep * h_var[item])
        of_q = (q + q_var / 4, np.sqrt(q_var), np.sqrt(keep * cell_var))
        return (s, 1.15 * np.sqrt(s_var)), (h, np.sqrt(h_var)), of_q

    def noise_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of each cell's log noise sd at each (s, h) node."""
        centred = (self.q - self.q[len(self.q) // 2])[:, None]
        first = _over_q(self.A, self.B * centred**1) / self.L
        second = _over_q(self.A, self.B * centred**2) / self.L
        return first + self.q[len(self.q) // 2], np.maximum(second - first**2, 0)

    def derivatives(self, slopes: bool, disagreements: bool) -> Derivatives:
        """Return the block's log likelihood, with its gradient and Hessian in `Shared`."""
        block = self.block
        n_judges = len(self.shared.offset)
        size = 4 * n_judges + self.shared.coef.size + 4
        weight = self.weight[..., block.item]
        ratio = weight / self.L
        cell_sd = np.exp(self.shared.log_cell_noise)

        # Derivatives of log A and log B: first ones by name, second ones by pair of names.
        pull = self.residual[:, None] * self.precision
        lever = (self.slope * self.s[:, block.item])[:, None]
        of_a = {"offset": pull}
        of_b = {"log_noise": self.z / cell_sd, "log_cell_noise": self.z**2 - 1}
        second = {
            ("offset", "offset"): -self.precision,
            ("log_noise", "log_noise"): -(cell_sd**-2),
            ("log_noise", "log_cell_noise"): -2 * of_b["log_noise"],
            ("log_cell_noise", "log_cell_noise"): -2 * self.z**2,
        }
        if slopes:
            of_a["log_slope"] = pull * lever
            second["offset", "log_slope"] = -self.precision * lever
            second["log_slope", "log_slope"] = (pull - self.precision * lever) * lever
        if disagreements:
            name = "log_disagreement"
            share = self.disagreement * self.precision
            of_a[name] = self.disagreement * pull**2 - share
            second["offset", name] = -2 * share * pull
            second["log_slope", name] = second["offset", name] * lever if slopes else 0
            second[name, name] = (2 - 4 * share) * of_a[name] - 2 * share**2

        names = [*of_a, *of_b]
        # Where each derivative goes, and its factor: a coefficient is an offset times a covariate.
        columns: dict[str, list[tuple[np.ndarray, Any]]] = {
            name: [(PER_JUDGE.index(name) * n_judges + block.judge, 1.0)] for name in names[:-1]
        }
        columns["log_cell_noise"] = [(np.full(len(block.judge), size - 1), 1.0)]
        first_coef = 4 * n_judges + block.judge * block.x.shape[1]
        columns["offset"] += [(first_coef + m, x) for m, x in enumerate(block.x.T)]
        a_times = {name: self.A * value for name, value in of_a.items()}
        b_times = {name: self.B * value for name, value in of_b.items()}
        raw = {name: _over_q(value, self.B) for name, value in a_times.items()}
        raw |= {name: _over_q(self.A, value) for name, value in b_times.items()}
        score = {name: value / self.L for name, value in raw.items()}
        on_sq = self.A * _over_h(ratio, self.B)
        on_qh = self.B * np.einsum("shc,sqc->qhc", ratio, self.A)
        mixed = {name: _over_h(ratio, value) for name, value in b_times.items()}

        # Within a cell: the expected second derivative of log L.
        hessian = np.zeros((size, size))
        for i, row_name in enumerate(names):
            for column_name in names[i:]:
                if row_name in of_a and column_name in of_b:
                    term = np.einsum("sqc,sqc->c", a_times[row_name], mixed[column_name])
                else:
                    first, mass = (of_a, on_sq) if row_name in of_a else (of_b, on_qh)
                    term = np.einsum(
                        "xyc,xyc->c",
                        mass,
                        first[row_name] * first[column_name] + second[row_name, column_name],
                    )
                term -= np.einsum("shc,shc,shc->c", ratio, raw[row_name], score[column_name])
                for (row, a), (column, b) in product(columns[row_name], columns[column_name]):
                    np.add.at(
                        hessian, (row, column), term * a * b / (1 + (row_name == column_name))
                    )
        hessian += hessian.T

        # Across an item: the covariance over its grid of the summed first derivatives.
        s_scale = np.exp(-self.shared.log_spread)
        total = np.zeros((size, len(block.items), *self.weight.shape[:2]))
        for name in names[:-1]:
            for column, factor in columns[name]:
                total[column, block.item] = np.moveaxis(score[name] * factor, -1, 0)
        total[-4] = (self.s_z * s_scale).T[:, :, None]
        total[-3] = (self.s_z**2 - 1).T[:, :, None]
        total[-2] = (self.h_z**2 - 1).T[:, None, :]
        total[-1] = np.moveaxis(block.total(score["log_cell_noise"]), -1, 0)
        used = [column for entries in columns.values() for column, _ in entries]
        live = np.union1d(np.concatenate(used), np.arange(size - 4, size))
        mass = np.moveaxis(self.weight, -1, 0).reshape(len(block.items), -1)
        total = total[live].reshape(len(live), *mass.shape)
        expected = np.einsum("pig,ig->pi", total, mass)
        centred = ((total - expected[..., None]) * np.sqrt(mass)).reshape(len(live), -1)
        hessian[np.ix_(live, live)] += centred @ centred.T
        gradient = np.zeros(size)
        gradient[live] = expected.sum(axis=1)
        count = len(block.items)
        hessian[-4:-2, -4:-2] -= [
            [count * s_scale**2, 2 * gradient[-4]],
            [2 * gradient[-4], 2 * (gradient[-3] + count)],
        ]
        hessian[-2, -2] -= 2 * (gradient[-2] + count)
        return self.value, gradient, hessian
