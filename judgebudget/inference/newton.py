"""Find the mode of a smooth density with a few dozen parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A last step of this squared length, in posterior sds, is taken without a further check.
_SETTLED = 0.02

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
