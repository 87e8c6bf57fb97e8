"""How far a density is from its Laplace normal, one direction at a time.

Importance weights in many dimensions are uneven even where every margin is right. Along one line
they are not, and it is margins that intervals are made of.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Gauss-Hermite nodes: five of them give a mean and an sd to about 0.02 sd.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


class Tolerance(NamedTuple):
    """The shift of a mean, in sds, and the log ratio of sds that leave the answer unharmed."""

    shift: float
    log_ratio: float


class Profile(NamedTuple):
    """A log density, its mode, and rows that each move one quantity by one sd of the normal."""

    density: Callable[[np.ndarray], float]
    mode: np.ndarray
    directions: np.ndarray
    tolerance: Tolerance

    def misfit(self) -> tuple[float, float]:
        """Return the largest shift of a mean, in sds, and the ratio of sds furthest from 1."""
        top = self.density(self.mode)
        values = [
            [self.density(self.mode + z * way) if abs(z) > 0.1 else top for z in _NODES]
            for way in self.directions
        ]
        log = (
            np.nan_to_num(np.array(values) - top, nan=-700, neginf=-700).clip(-700, 50)
            + _NODES**2 / 2
        )
        weight = _WEIGHTS * np.exp(log)
        weight /= weight.sum(axis=1, keepdims=True)
        mean = weight @ _NODES
        ratio = np.sqrt(np.maximum(weight @ _NODES**2 - mean**2, 1e-6))
        return float(np.abs(mean).max()), float(ratio[np.abs(np.log(ratio)).argmax()])

    def verdict(self) -> tuple[str, bool]:
        """Describe the misfit, and say whether it is beyond the tolerance."""
        shift, ratio = self.misfit()
        text = (
            "Reweighting the normal to the posterior, one direction at a time, "
            f"moves a mean by up to {shift:.2f} sd, and scales an sd by {ratio:.2f}."
        )
        poor = shift > self.tolerance.shift or abs(np.log(ratio)) > self.tolerance.log_ratio
        return text, bool(poor)


def directions(cov: np.ndarray, most: int = 24) -> np.ndarray:
    """Return the rows that move some parameters by one sd, with the others following."""
    some = np.unique(np.linspace(0, len(cov) - 1, most).astype(int))
    return cov[some] / np.sqrt(cov[some, some])[:, None]
