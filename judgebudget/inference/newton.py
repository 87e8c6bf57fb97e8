"""Find the mode of a smooth density with a few dozen parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A last step of this squared length, in posterior sds, is taken without a further check.
_SETTLED = 0.02

# Proposals come from a normal this much wider than the mode's, cut off at so many of its sds.
_WIDER, _FURTHEST = 1.2, 3

type Derivatives = tuple[float, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Mode:
    """A mode, the inverse of the curvature there, and how the search ended."""

    x: np.ndarray
    cov: np.ndarray
    converged: bool
    iterations: int


def maximise(
    density: Callable[[np.ndarray], Derivatives], start: np.ndarray, reach: np.ndarray
) -> Mode:
    """Run Newton's method with backtracking.

    `density` returns the log density, its gradient and its Hessian. No step moves a parameter by
    more than its `reach`. Where the density is not concave, eigenvalues change sign.
    """
    x = start
    value, gradient, hessian = density(x)
    for iteration in range(1, 61):
        curvature, axes = np.linalg.eigh(-hessian * np.outer(reach, reach))
        axes = axes * reach[:, None]
        cov = (axes / np.maximum(np.abs(curvature), 0.1)) @ axes.T
        step = cov @ gradient
        if gradient @ step < _SETTLED:
            return Mode(x + step, cov, bool(curvature[0] > 0), iteration)
        damping = 0.1
        while np.abs(step / reach).max() > 1:
            step = (axes / (np.abs(curvature) + damping)) @ (axes.T @ gradient)
            damping *= 2
        for _ in range(8):
            trial = density(x + step)
            # Quadrature error can hide a small gain in the value; the slopes still show it.
            if trial[0] > value or (gradient + trial[1]) @ step > 0:
                break
            step = step / 2
        else:
            break
        x = x + step
        value, gradient, hessian = trial
    return Mode(x, cov, False, iteration)


def numerically(
    density: Callable[[np.ndarray], np.ndarray], step: float = 0.02
) -> Callable[[np.ndarray], Derivatives]:
    """Add central differences to a log density of a few parameters, which takes points as rows."""

    def derivatives(x: np.ndarray) -> Derivatives:
        axes = step * np.eye(len(x))
        i, j = np.triu_indices(len(x), 1)
        moves = np.vstack([axes, axes[i] + axes[j]])
        values = density(x + np.vstack([moves, -moves, 0 * x]))
        up, down = values[:-1].reshape(2, -1)
        bend = (up + down - 2 * values[-1]) / step**2
        hessian = np.diag(bend[: len(x)])
        hessian[i, j] = hessian[j, i] = (bend[len(x) :] - bend[i] - bend[j]) / 2
        return values[-1], (up - down)[: len(x)] / (2 * step), hessian

    return derivatives


def proposals(mode: Mode, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return mirrored points around a mode for importance sampling, and their log density."""
    z = rng.standard_normal((count // 2, len(mode.x))).clip(-_FURTHEST, _FURTHEST)
    z = np.vstack([z, -z])
    return mode.x + _WIDER * z @ np.linalg.cholesky(mode.cov).T, -(z**2).sum(axis=1) / 2


def resample(log_weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Pick positions in proportion to their weights, systematically and in random order."""
    edges = np.exp(log_weight - log_weight.max()).cumsum()
    return rng.permutation(
        np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])
    )
