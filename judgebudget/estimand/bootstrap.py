"""The sampling error of a mean over prompts: a cluster-robust Bayesian bootstrap (Rubin, 1981).

With G clusters, cluster c has the share h_c of a system's weight, and its mean is r_c above the
system's. One draw of the error is

    (sum_c g_c h_c r_c / (1 - h_c) + sum_e g_e d_e / n) / (sum_c g_c / G + sum_e g_e / n) / sqrt(v)

- g_c ~ Exponential(1) is the same for every system, which pairs their differences.
- 1 / (1 - h_c) is the jackknife's correction for a cluster's pull on the mean that it is measured
  from, and v ~ chi-squared(dof) / dof is for having few clusters (Bell and McCaffrey, 2002).
- Two pseudo-prompts e, with g_e ~ Gamma(1/2), lie d_e = one step below and above the mean, within
  the scale. For passes this is Jeffreys' prior: 50 passes of 50 leave some doubt. n is the
  effective number of clusters, 1 / sum h_c^2.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaincinv

PSEUDO_COUNT = 0.5
# With fewer degrees of freedom Student's t has no variance, and a leaderboard's sd no meaning.
_LEAST_DOF = 2
# Pseudo-counts for each way in which two systems can differ on a prompt. Where only a handful
# differ, Jeffreys' half passes a loss at the margin up to 9 times in 100; this many, under 6. Below
# 225 clusters there are fewer, sqrt(n) / 10, or they would outweigh the real ones.
_DISCORDANT = 1.5
# Weights are drawn in blocks of this many numbers, which bounds the memory.
_BLOCK = 4_000_000


class Bootstrap(NamedTuple):
    """`influence` is G h r / (1 - h), [cluster, system], and `pseudo` is d, [2, system]."""

    influence: np.ndarray
    pseudo: np.ndarray
    effective: float
    dof: float

    def error(self, weighted: Any, total: Any, pseudo_weights: Any, variance_ratio: Any) -> Any:
        """Apply the formula, given `weights @ influence` and the sum of the weights."""
        pseudo_weights = pseudo_weights * self.influence.shape[0] / self.effective
        shift = weighted + (pseudo_weights * self.pseudo).sum(axis=-2)
        return shift / (total + pseudo_weights.sum(axis=-2)) / variance_ratio**0.5

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws of the error, [draw, system]."""
        n_clusters, n_systems = self.influence.shape
        columns = np.c_[self.influence, np.ones(n_clusters)].astype(np.float32)
        sizes = np.diff([*range(0, count, max(1, _BLOCK // n_clusters)), count])
        sums = np.vstack(
            [rng.standard_exponential((n, n_clusters), np.float32) @ columns for n in sizes]
        ).astype(float)
        pseudo_weights = rng.gamma(PSEUDO_COUNT, size=(count, 2, n_systems))
        # Evenly spaced quantiles keep one freak draw from setting the sd.
        quantile = (rng.permutation(count)[:, None] + 0.5) / count
        ratio = gammaincinv(self.dof / 2, quantile) * 2 / self.dof
        return self.error(sums[:, :-1], sums[:, -1:], pseudo_weights, ratio)


class Clusters:
    """The clusters of the prompts that have weight. `weight` is [system, prompt]; rows sum to 1."""

    def __init__(self, weight: np.ndarray, cluster: np.ndarray) -> None:
        self.weight = weight
        names, at = np.unique(cluster, return_inverse=True)
        ones = np.ones(len(at))
        self.member = sparse.csr_array((ones, (at, np.arange(len(at)))), (len(names), len(at)))
        self.share = self.member @ weight.T
        squares = (self.share**2).sum(axis=0)
        self.effective = float(1 / squares.max())
        # Satterthwaite's count, if it is the clusters that vary, and not the prompts within them.
        self.dof = max(float((squares**2 / (self.share**4).sum(axis=0)).min()) - 1, _LEAST_DOF)

    def bootstrap(
        self, values: Any, step: float, scale: tuple[float, float] | None, xp: Any = np
    ) -> Bootstrap:
        """Return the bootstrap of values, [system, prompt]. In a graph, `xp` is PyTensor's."""
        mean = (values * self.weight).sum(axis=1)
        residual = ((values - mean[:, None]) * self.weight).T
        if xp is np:
            sums = self.member @ residual
        else:
            sums = xp.zeros(self.share.shape)[self.member.tocsc().indices].inc(residual)
        jackknife = len(self.share) / np.maximum(1 - self.share, 1e-6)
        low, high = scale or (-np.inf, np.inf)
        pseudo = xp.clip(mean + step * np.array([[-1], [1]]), low, high) - mean
        return Bootstrap(sums * jackknife, pseudo, self.effective, self.dof)


def discordance(step: float, effective: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of what a few pseudo-prompts, on which two systems differ, add to their gap."""
    gains, losses = rng.gamma(_discordant_count(effective), size=(2, count))
    error = step * (gains - losses) / effective
    return error - error.mean()


def pseudo_variance(step: float, effective: Any) -> Any:
    """Return about the variance that all pseudo-prompts add to a difference."""
    return (2 * _discordant_count(effective) + 2 * PSEUDO_COUNT) * (step / effective) ** 2


def _discordant_count(effective: Any) -> Any:
    return np.minimum(_DISCORDANT, np.sqrt(effective) / 10)
