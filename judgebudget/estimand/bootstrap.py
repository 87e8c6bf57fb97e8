"""The sampling error of a mean over prompts: a cluster-robust Bayesian bootstrap (Rubin, 1981).

With G clusters, cluster c has the share h_c of a system's weight, and its mean is r_c above the
system's. One draw of the error is

    (sum_c g_c h_c r_c / (1 - h_c) + sum_e g_e d_e / n) / (sum_c g_c / G + sum_e g_e / n) / sqrt(v)

- g_c ~ Exponential(1) is the same for every system, which pairs their differences.
- 1 / (1 - h_c) is the jackknife's correction for a cluster's pull on the mean that it is measured
  from, and v ~ chi-squared(dof) / dof is for having few clusters (Bell and McCaffrey, 2002).
- Two pseudo-prompts e, with g_e ~ Gamma(1/2), lie d_e = one increment below and above the mean,
  within the scale. For passes this is Jeffreys' prior: 50 passes of 50 leave some doubt. n is the
  effective number of clusters, 1 / sum h_c^2.

Arrays may be PyTensor's, with `xp` as their module.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

PSEUDO_COUNT = 0.5
# With fewer degrees of freedom Student's t has no variance, and a leaderboard's sd no meaning.
_LEAST_DOF = 2
# Work is done in blocks of this many numbers, which bounds the memory.
BLOCK = 2_000_000


class Resampling(NamedTuple):
    """g_c, [..., draw, cluster]; g_e, [..., draw, 2, system]; and v, [..., draw]."""

    cluster_weight: Any
    pseudo_weight: Any
    variance_ratio: Any


class Bootstrap:
    """`weight` is [system, prompt], with rows that sum to 1, and `cluster` is [prompt]."""

    def __init__(self, weight: np.ndarray, cluster: np.ndarray) -> None:
        self.weight = weight
        names, self.cluster = np.unique(cluster, return_inverse=True)
        self.n_clusters = len(names)
        self.share = np.array([np.bincount(self.cluster, row) for row in weight])
        squared = self.share**2
        squares = squared.sum(axis=1)
        fourths = (squared**2).sum(axis=1)
        self.effective = float(1 / squares.max())
        # Satterthwaite's count, if it is the clusters that vary, and not the prompts within them.
        self.dof = max(float((squares**2 / fourths).min()) - 1, _LEAST_DOF)

    @cached_property
    def _jackknife(self) -> np.ndarray:
        return self.weight / np.maximum(1 - self.share, 1e-6).take(self.cluster, axis=1)

    def mean(self, values: Any) -> Any:
        """Return the weighted means of values, [..., system, prompt]."""
        return (values * self.weight).sum(axis=-1)

    def influence(self, values: Any) -> Any:
        """Return each prompt's part of h r / (1 - h), [..., system, prompt]."""
        return (values - self.mean(values)[..., None]) * self._jackknife

    def variance(self, influence: np.ndarray) -> float:
        """Return about the variance of the first sum, from rows of `influence`, on average."""
        by_cluster = [np.bincount(self.cluster, row) for row in influence]
        return float(np.square(by_cluster).sum() / len(influence))

    def pseudo_prompts(self, values: Any, increment: float, scale: Any, xp: Any = np) -> Any:
        """Return d_e, [..., 2, system]."""
        mean = self.mean(values)[..., None, :]
        low, high = scale or (-np.inf, np.inf)
        return xp.clip(mean + increment * np.array([[-1], [1]]), low, high) - mean

    def error(self, values: Any, pseudo: Any, drawn: Resampling, xp: Any = np) -> Any:
        """Apply the formula, giving [..., draw, system]. `pseudo` may be None, for none."""
        weights = drawn.cluster_weight
        in_order = np.array_equal(self.cluster, np.arange(len(self.cluster)))
        influence = xp.swapaxes(self.influence(values), -1, -2).astype(weights.dtype)
        shift = (weights if in_order else weights[..., self.cluster]) @ influence
        total = weights.mean(axis=-1, keepdims=True)
        if pseudo is not None:
            shift += (drawn.pseudo_weight * pseudo[..., None, :, :]).sum(axis=-2) / self.effective
            total = total + drawn.pseudo_weight.sum(axis=-2) / self.effective
        return shift / total / drawn.variance_ratio[..., None] ** 0.5

    def resampling(self, shape: tuple[int, ...], rng: np.random.Generator) -> Resampling:
        """Draw the random variables of the formula, for draws of this shape."""
        # Evenly spaced quantiles keep one freak draw from setting the sd.
        count = int(np.prod(shape))
        quantile = (rng.permutation(count) + 0.5) / count
        return Resampling(
            rng.standard_exponential((*shape, self.n_clusters), np.float32) + np.float32(1e-30),
            rng.gamma(PSEUDO_COUNT, size=(*shape, 2, len(self.weight))),
            gammaincinv(self.dof / 2, quantile).reshape(shape) * 2 / self.dof,
        )

    def draw(self, values: Any, pseudo: Any, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` errors for each set of values, giving [..., draw, system]."""
        sets = values.shape[:-2]
        sizes = map(len, blocks(np.arange(count), int(np.prod(sets)) * len(self.cluster)))
        errors = [self.error(values, pseudo, self.resampling((*sets, n), rng)) for n in sizes]
        return np.concatenate(errors, axis=-2)


def blocks(draws: np.ndarray, size: int) -> list[np.ndarray]:
    """Split draws, each of which takes so many numbers, into blocks."""
    return np.array_split(draws, min(math.ceil(len(draws) * size / BLOCK), len(draws)))


def discordant_count(effective: Any) -> Any:
    """Return the pseudo-count for each way in which two systems can differ on a prompt.

    Where only a handful differ, Jeffreys' half passes a loss at the margin up to 9 times in 100.
    With 2 the bound is about Clopper and Pearson's exact one. Below 225 clusters there are fewer,
    or they would outweigh the real ones.
    """
    return np.minimum(2, PSEUDO_COUNT + np.sqrt(effective) / 10)


def discordant_gap(gaps: np.ndarray, increment: float) -> float:
    """Return how far apart two systems are on such a pseudo-prompt, given their gaps on real ones.

    That is a whole increment while most prompts show no gap. Where all do, as with costs, it is the
    gaps' own size, if that is less.
    """
    squares = gaps[np.abs(gaps) > 1e-12] ** 2
    seen = len(squares) * min(squares.mean(), increment**2) if len(squares) else 0
    return float(np.sqrt((seen + (gaps.size - len(squares)) * increment**2) / gaps.size))


def discordant_variance(increment: float, effective: Any) -> Any:
    """Return the variance that those pseudo-prompts add to a difference."""
    return 2 * discordant_count(effective) * (increment / effective) ** 2
