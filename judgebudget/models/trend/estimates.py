"""Each version's level, by two-way fixed effects for versions and prompts.

    score_vp = level_v + effect_p + error_vp

So every prompt counts from the day that it was added. Errors are not independent: an unchanged
answer repeats its luck, and a new model changes which prompts are hard. The covariance is therefore
a sandwich, clustered by prompt (Liang and Zeger, 1986).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from judgebudget.estimand.bootstrap import discordant_gap, discordant_variance
from judgebudget.models.systems.grid import one_hot
from judgebudget.models.trend.model import CHANGE_SIZE, LevelData, unknown_variance

# On fewer prompts than this, a version's level is not estimated.
FEWEST_PROMPTS = 10


class Panel(NamedTuple):
    """Mean `scores`, which are NaN without any, and their numbers of `tries`: [version, prompt].

    `weight` and `cluster` are [prompt]. `sd` is that of single scores, and `increment` the size of
    a small but real difference between two.
    """

    scores: np.ndarray
    tries: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray
    sd: float
    increment: float

    def of_prompts(self, kept: np.ndarray) -> "Panel":
        """Keep the marked prompts."""
        return self._replace(
            scores=self.scores[:, kept],
            tries=self.tries[:, kept],
            weight=self.weight[kept],
            cluster=self.cluster[kept],
        )


def estimate_levels(panel: Panel) -> tuple[LevelData, np.ndarray]:
    """Return the levels, as means over the newest version's prompts, and the prompts' effects."""
    change_sd = CHANGE_SIZE * panel.sd
    weight = np.where(np.isnan(panel.scores), 0, panel.tries) * panel.weight
    weight[np.count_nonzero(weight, axis=1) < FEWEST_PROMPTS] = 0
    scores = np.nan_to_num(panel.scores)
    is_observed = weight.any(axis=1)
    share = weight / weight.sum(axis=0).clip(1e-300)
    # With the prompts' effects absorbed, the normal equations have a graph's Laplacian.
    links = share @ weight.T
    laplacian = np.diag(weight.sum(axis=1)) - links
    n_groups, group = csgraph.connected_components(links > 0, directed=False)
    same_group = group[:, None] == group
    to_mean = same_group / same_group.sum(axis=1)
    inverse = np.linalg.inv(laplacian + to_mean) - to_mean

    level = inverse @ (weight * (scores - (share * scores).sum(axis=0))).sum(axis=1)
    effect = (share * (scores - level[:, None])).sum(axis=0)
    residual = (scores - level[:, None] - effect) * (weight > 0)
    covariance = _sandwich(weight * residual, panel.cluster, laplacian, inverse, n_groups)
    covariance += np.diag(_least_variance(residual, weight, panel.increment))
    if not is_observed.any():
        return LevelData(level, unknown_variance(change_sd) * np.eye(len(level)), change_sd), effect

    newest = np.flatnonzero(is_observed)[-1]
    center = np.average(effect, weights=panel.weight * (weight[newest] > 0))
    # Versions that no prompt links to the newest may be at any distance from it.
    covariance += unknown_variance(change_sd) * same_group * (group != group[newest])
    return LevelData(level + center, covariance, change_sd), effect - center


def _sandwich(
    weighted_residual: np.ndarray,
    cluster: np.ndarray,
    laplacian: np.ndarray,
    inverse: np.ndarray,
    n_groups: int,
) -> np.ndarray:
    """Return the levels' covariance, [version, version].

    With V versions and C clusters the sandwich alone is too noisy to invert. It is shrunk by
    V / (V + C) towards the covariance of independent errors of the same total size.
    """
    clusters, number = np.unique(cluster, return_inverse=True)
    influence = inverse @ (weighted_residual @ one_hot(number, len(clusters)))
    n_clusters = max(int(influence.any(axis=0).sum()), 2)
    rank = len(inverse) - n_groups
    clustered = influence @ influence.T * n_clusters / (n_clusters - 1)
    independent = inverse * np.vdot(laplacian, clustered) / max(rank, 1)
    shrinkage = rank / (rank + n_clusters)
    return (1 - shrinkage) * clustered + shrinkage * independent


def _least_variance(residual: np.ndarray, weight: np.ndarray, increment: float) -> np.ndarray:
    """Return each version's half of what the gate's pseudo-prompts add to a difference.

    Versions that differ on hardly any prompt then still leave some doubt.
    """
    effective = weight.sum(axis=1) ** 2 / (weight**2).sum(axis=1).clip(1e-300)
    before = weight[:-1] > 0
    after = weight[1:] > 0
    gaps = np.diff(residual, axis=0)[before & after]
    gaps = gaps - np.median(gaps) if gaps.size else np.zeros(1)
    return discordant_variance(discordant_gap(gaps, increment), effective.clip(1)) / 2
