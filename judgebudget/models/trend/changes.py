"""The trend's fast fit: a filter over the sets of versions that may have changed.

Given such a set everything is normal, so each carries the exact posterior of its changes' sizes.
With each version a set branches in two, and the sets are thinned without bias to a fixed number
(Fearnhead and Clifford, 2003). The estimates are whitened by a Cholesky factor, so that each is one
independent observation, and the state after it is the posterior given the versions so far.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import ndtr

from judgebudget.models.trend.model import CHANGE_CHANCE, LevelData

# Up to nine versions, these are all the sets that there are.
_MOST_SETS = 256


class ChangeSets(NamedTuple):
    """Sets of changes, each with its posterior probability, `weight`, [set].

    `version` is where each change is, [set, change], in order and padded with zeros. `mean`, and
    `covariance`, [set, change, change], are of the sizes, and zero in the padding.
    """

    weight: np.ndarray
    version: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    def loss(self, first: int, margin: float) -> np.ndarray:
        """Return the chance of a fall beyond the margin, by the version at which it began.

        In each set, the present level is held against that version from `first` on which is most
        surely better. So the sum is a lower bound on the chance that any was.
        """
        total = self.mean[:, ::-1].cumsum(axis=1)[:, ::-1]
        summed = self.covariance[:, ::-1, ::-1].cumsum(axis=1).cumsum(axis=2)
        sd = np.sqrt(np.diagonal(summed, axis1=1, axis2=2)[:, ::-1].clip(1e-300))
        chance = ndtr((-total - margin) / sd) * (self.version > first)
        surest = np.arange(len(chance)), chance.argmax(axis=1)
        return np.bincount(self.version[surest], self.weight * chance[surest])

    def by_version(self, n_versions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each version's chance of a change, and the mean and sd of its size if so."""
        variance = np.diagonal(self.covariance, axis1=1, axis2=2)
        weight = self.weight[:, None] * (self.version > 0)
        version = self.version.ravel()
        chance, first, second = (
            np.bincount(version, (weight * moment).ravel(), n_versions)
            for moment in (1, self.mean, self.mean**2 + variance)
        )
        mean = first / chance.clip(1e-300)
        return chance, mean, np.sqrt((second / chance.clip(1e-300) - mean**2).clip(0))


def filtered(data: LevelData) -> Iterator[ChangeSets]:
    """Yield the posterior after each version."""
    n_versions = len(data.estimate)
    prior_variance = data.change_sd**2
    factor = np.linalg.cholesky(data.covariance + data.fixed_effects @ data.fixed_effects.T)
    observed = solve_triangular(factor, data.estimate - data.start_mean, lower=True)
    # Column v is the whitened effect of a change at v. The first version has none.
    steps = solve_triangular(factor, np.tri(n_versions) * (np.arange(n_versions) > 0), lower=True)
    sets = ChangeSets(np.ones(1), np.zeros((1, 1), int), np.zeros((1, 1)), np.zeros((1, 1, 1)))
    yield sets
    for version in range(1, n_versions):
        error, variance, _ = _forecast(sets, steps[version], observed[version])
        # The sets without a change at this version come first, and then those with one.
        variance = np.r_[variance, variance + prior_variance * steps[version, version] ** 2]
        prior = np.outer([1 - CHANGE_CHANCE, CHANGE_CHANCE], sets.weight).ravel()
        log_weight = np.log(prior) - (np.log(variance) + np.tile(error, 2) ** 2 / variance) / 2
        kept, weight = _thinned(np.exp(log_weight - log_weight.max()))
        has_changed, parent = np.divmod(kept, len(error))
        sets = ChangeSets(weight, *(part[parent] for part in sets[1:]))
        sets = _with_change(sets, np.flatnonzero(has_changed), version, prior_variance)

        error, variance, with_sizes = _forecast(sets, steps[version], observed[version])
        gain = with_sizes / variance[:, None]
        sets = sets._replace(
            mean=sets.mean + gain * error[:, None],
            covariance=sets.covariance - gain[:, :, None] * with_sizes[:, None],
        )
        yield sets


def _forecast(
    sets: ChangeSets, steps: np.ndarray, observed: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an observation's error and variance, [set], and its covariance with the sizes."""
    design = steps[sets.version]
    with_sizes = np.einsum("sij,sj->si", sets.covariance, design)
    return observed - np.vecdot(design, sets.mean), 1 + np.vecdot(design, with_sizes), with_sizes


def _with_change(sets: ChangeSets, which: np.ndarray, version: int, variance: float) -> ChangeSets:
    """Add a change at this version to some sets, with its prior."""
    place = np.count_nonzero(sets.version[which], axis=1)
    if (place == sets.version.shape[1]).any():
        padded = (np.pad(part, [(0, 0)] + [(0, 1)] * (part.ndim - 1)) for part in sets[1:])
        sets = ChangeSets(sets.weight, *padded)
    sets.version[which, place] = version
    sets.covariance[which, place, place] = variance
    return sets


def _thinned(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the sets to keep, and their new weights, which sum to 1.

    Those above a threshold are all kept. The others are sampled systematically, and weigh that.
    """
    weight = weight.clip(1e-200) / weight.sum()
    if len(weight) <= _MOST_SETS:
        return np.arange(len(weight)), weight
    ordered = np.sort(weight)
    below = ordered.cumsum()[::-1][:_MOST_SETS]
    threshold = (below / (_MOST_SETS - np.arange(_MOST_SETS))).min()
    passed = np.floor(np.minimum(weight / threshold, 1).cumsum() + 0.5)
    kept = np.flatnonzero(np.diff(passed, prepend=0))
    weight = np.maximum(weight[kept], threshold)
    return kept, weight / weight.sum()


def draw_levels(
    data: LevelData, sets: ChangeSets, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the levels and of the changes, each [draw, version]."""
    chosen = rng.choice(len(sets.weight), count, p=sets.weight)
    variances, axes = np.linalg.eigh(sets.covariance)
    root = (axes * np.sqrt(variances.clip(0))[:, None])[chosen]
    size = sets.mean[chosen] + np.vecdot(root, rng.standard_normal((count, 1, root.shape[-1])))
    change = np.zeros((count, len(data.estimate)))
    change[np.arange(count)[:, None], sets.version[chosen]] = size
    change[:, 0] = 0

    # Given the changes, the first level and any slope are a normal regression on what is left.
    design = data.fixed_effects
    left = data.estimate - data.start_mean - change.cumsum(axis=1)
    weighted = cho_solve((np.linalg.cholesky(data.covariance), True), design)
    covariance = np.linalg.inv(np.eye(design.shape[1]) + design.T @ weighted)
    noise = rng.standard_normal((count, design.shape[1])) @ np.linalg.cholesky(covariance).T
    coefficients = left @ weighted @ covariance + noise
    return data.start_mean + change.cumsum(axis=1) + coefficients @ design.T, change
