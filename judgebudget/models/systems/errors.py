"""From the regression's mean over the grid to each system's score, with all its errors.

The regression weighs every label alike: weights from a system's own residuals would favour systems
at the top of the scale. So it is the interval that adapts, to each system's noise and to clusters.
It also gets the errors that the regression does not hold: the noise of unseen answers and of
raters, the judges' gaps, and the luck of the prompts, which all systems share.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from judgebudget.models.base import Draws
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.gaps import Filled, loadings
from judgebudget.models.systems.regression import describe_labels, fitted
from judgebudget.posterior.gaussian import cluster_covariance

# A system's own noise is pooled with this many labels of average noise.
_POOLED_LABELS = 10
# Imagined differences of one step, so that systems which never differed are not known to be equal.
# With this many a gate keeps its error rate when only a few prompts differ, where a normal is too
# short-tailed. Below 200 prompts there are fewer, or they would outweigh the real ones.
_IMAGINED = 2.75


class Errors(NamedTuple):
    """The constants that turn `grid_score` into `system_score`, and what they were made from.

    `center`, `stretch` and `sd` are [system]; `root` times its transpose is the covariance of the
    added errors. `completed` holds each answer's observed or predicted value and `residual` its
    error, [system, prompt]. `noise` is each system's variance of a label, and `gaps` the variance
    that comes from each filled column, [column, system].
    """

    center: np.ndarray
    stretch: np.ndarray
    root: np.ndarray
    sd: np.ndarray
    scale: tuple[float, float] | None
    completed: np.ndarray
    residual: np.ndarray
    noise: np.ndarray
    gaps: np.ndarray

    def system_score(self, grid_score: Any, z: Any, xp: Any = np) -> Any:
        """Return the scores, from PyTensor variables or from draws."""
        away = self.stretch * (grid_score - self.center) + z @ self.root.T
        if self.scale is None:
            return self.center + away
        # Errors are normal in the arcsine of a rate, which skews them away from the scale's ends.
        low, width = self.scale[0], self.scale[1] - self.scale[0]
        rate = np.clip((self.center - low) / width, 0, 1)
        # At an end, the slope is that half an sd inside; it is never more than at the middle.
        slope = 2 * width * np.sqrt(np.clip(self.sd / width / 2, rate * (1 - rate), 0.25) + 1e-12)
        return low + width * xp.sin(np.arcsin(np.sqrt(rate)) + away / slope) ** 2


def _design_effects(
    residual: np.ndarray, seen: np.ndarray, clusters: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return how much clusters inflate the variance of a mean of seen, and of unseen, answers."""
    sizes = [mask @ clusters for mask in (1.0 * seen, 1.0 * ~seen)]
    pairs = (sizes[0] * (sizes[0] - 1)).sum()
    squares = (residual**2).sum()
    products = ((residual @ clusters) ** 2).sum() - squares
    correlation = np.clip(products * seen.sum() / (pairs * squares + 1e-300), 0, 1) if pairs else 0
    own, other = (
        1 + correlation * (n * (n - 1)).sum(axis=1) / np.maximum(n.sum(axis=1), 1) for n in sizes
    )
    return own, other


def _gap_variances(
    filled: list[Filled], direct: np.ndarray, where: np.ndarray, corrected: np.ndarray
) -> np.ndarray:
    """Return the variance that each column's gaps add to a mean over the answers `where`.

    Labels correct the share `corrected` of an error that all of a system's gaps have in common.
    """
    rows = []
    for column, load in zip(filled, loadings(filled, direct) if filled else ()):
        share = (column.missing & where).mean(axis=1)
        among_others = (column.missing & ~where).sum(axis=1) / np.maximum((~where).sum(axis=1), 1)
        level = (share - corrected * among_others * where.mean(axis=1)) ** 2 * column.level
        rows.append(load * (level + share * column.noise / where.shape[1]))
    return np.array(rows).reshape(len(filled), len(where))


def _values(data: SystemData, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Return each answer's observed or predicted value, and its residual or 0, [system, prompt]."""
    means = {name: draws[name].mean(axis=0) for name in data.terms}
    target = data.target.copy()
    if "term" in draws:
        target[data.seen] -= draws["term"].mean(axis=0)
    predicted = fitted(data.columns, means) + means["taste"][:, None] + means["prompt_effect"]
    completed = np.where(data.seen, target, predicted)
    if "bias_coef" in data.columns:
        completed = completed - fitted({"bias_coef": data.columns["bias_coef"]}, means)
    return completed, np.where(data.seen, target - predicted, 0)


def _noise_ratios(residual: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each system's mean squared residual over that of all systems, pooled towards 1."""
    squares = (residual**2).sum(axis=1)
    in_labels = squares * labels.sum() / (squares.sum() + 1e-300)
    return (in_labels + _POOLED_LABELS) / (labels + _POOLED_LABELS)


def _prompt_covariance(
    data: SystemData, draws: Draws, completed: np.ndarray, clusters: Any
) -> np.ndarray:
    """Return the covariance that comes from the luck of the prompts, [system, system]."""
    n_prompts, count = clusters.shape
    sums = (completed - completed.mean(axis=1, keepdims=True)) @ clusters
    cov = cluster_covariance(sums, n_prompts)
    unseen = (~data.seen).mean(axis=1)
    # A few thousand prompts give the mean variance well enough.
    unknown = draws["prompt_effect"][:, :: 1 + n_prompts // 2000].var(axis=0).mean()
    cov += np.outer(unseen, unseen) * unknown / n_prompts
    step = describe_labels(data.target, data.scale).step
    return cov + np.eye(len(cov)) * min(_IMAGINED, np.sqrt(count) / 5) * (step / count) ** 2


def _rater_variance(data: SystemData) -> np.ndarray:
    """Return the variance of a mean over these prompts if they were judged again, [system]."""
    grid = data.grid
    calls = grid.calls[data.counted]
    inverse_calls = np.where(calls, 1 / np.maximum(calls, 1), 0).sum(axis=2)
    unit = 1.0
    if data.rescaled:
        raw_sd = np.nanstd(grid.means[data.counted], axis=(1, 2)).mean()
        unit = np.mean([judge.unit for judge in data.panel]) / raw_sd
    total = grid.repeat_variance[data.counted] @ inverse_calls
    return total * (unit / len(grid.prompts) / len(calls)) ** 2


def errors(data: SystemData, draws: Draws) -> Errors:
    """Work out the constants from draws of the regression, whose first axis is the draw."""
    seen = data.seen
    n_prompts = seen.shape[1]
    labels, unseen = seen.sum(axis=1), (~seen).mean(axis=1)
    completed, residual = _values(data, draws)
    clusters = sparse.csr_array((np.ones(n_prompts), (np.arange(n_prompts), data.grid.cluster)))
    of_seen, of_unseen = _design_effects(residual, seen, clusters)

    common_noise = draws["noise_variance"].mean()
    ratio = _noise_ratios(residual, labels)
    noise = common_noise * ratio
    variance = draws["grid_score"].var(axis=0)
    # The share of the regression's variance that is the noise of the system's own labels.
    learned = np.clip(labels * variance / np.maximum(unseen**2, 1e-12) / common_noise, 0, 1)
    # Errors are rare and large, so a sample that shows few of them does not narrow the interval.
    stretch = np.sqrt(1 + learned * (np.maximum(ratio, 1) * of_seen - 1))

    if data.anchored:
        direct = draws.get("calibration", np.zeros((1, 0))) + draws.get("system_calibration", 0)
        gaps = _gap_variances(data.filled, direct, ~seen, learned)
    else:
        direct = np.array([[judge.unit / len(data.panel) for judge in data.panel]])
        gaps = _gap_variances(data.panel, direct, seen, np.zeros_like(learned))
    unseen_noise = unseen * noise * of_unseen / n_prompts
    cov = np.diag(gaps.sum(axis=0))
    if data.new_prompts:
        # On new prompts the unseen answers' noise does not count. But `grid_score` takes the n
        # labelled answers as known, which leaves out 2 / P of the 1 / n that a system's own labels
        # err by, as far as its score rests on them.
        cov += _prompt_covariance(data, draws, completed, clusters)
        cov += np.diag(2 * learned * unseen_noise)
    else:
        cov += np.diag(unseen_noise + _rater_variance(data))
    values, axes = np.linalg.eigh(cov)
    return Errors(
        center=draws["grid_score"].mean(axis=0),
        stretch=stretch,
        root=axes * np.sqrt(values.clip(0)) @ axes.T,
        sd=np.sqrt(stretch**2 * variance + np.diag(cov)),
        scale=data.scale,
        completed=completed,
        residual=np.where(seen, residual, np.nan),
        noise=noise,
        gaps=gaps,
    )
