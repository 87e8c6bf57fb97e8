"""What a first call on an item tells of the other items, through their features."""

from typing import NamedTuple

import numpy as np

# So many draws give a correlation between two items to 0.07.
DRAWS = 200
# A feature has at most some dozens of large components, and after this many items they are known.
_MOST_ITEMS = 200


class SharedEffects(NamedTuple):
    """Draws of what features say of each item, [draw, item], and the `judges` who can show that."""

    draws: np.ndarray
    judges: np.ndarray


def bonus(
    effects: SharedEffects, error: np.ndarray, costs: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    """Return the drop in all other items' variance from a cell's first call, [item, judge].

    `error` is the variance with which that call shows the item's effect, and only cells that are
    `is_open` count. Items are taken in turn, the most telling first, each by the judge who shows
    most for the price. A call on item i cuts the variance of j by cov_ij^2 / (cov_ii + error).
    """
    error = np.where(is_open & effects.judges, error, np.inf)
    judge = (error * costs).argmin(axis=1)
    error = error[np.arange(len(error)), judge]
    # The covariance between items is root' root.
    root = (effects.draws - effects.draws.mean(axis=0)) / np.sqrt(len(effects.draws))
    gram = root @ root.T
    variance = np.vecdot(root.T, root.T)
    squares = np.vecdot(root.T, (gram @ root).T)
    result = np.zeros(costs.shape)
    for _ in range(min(_MOST_ITEMS, np.isfinite(error).sum())):
        # Chance alone gives a squared covariance of cov_ii cov_jj / draws.
        by_chance = variance * variance.sum() / len(root)
        drop = (squares - variance**2 - by_chance) / (variance + error)
        item = int(drop.argmax())
        if drop[item] <= 0:
            break
        result[item, judge[item]] = drop[item]
        step = 1 / (variance[item] + error[item])
        chosen = root[:, item].copy()
        with_item = chosen @ root
        through_all = (gram @ chosen) @ root
        squares -= step * with_item * (2 * through_all - step * with_item * (with_item @ with_item))
        variance -= step * with_item**2
        # This square root of the update keeps root' root equal to the new covariance.
        shrink = (1 - np.sqrt(error[item] * step)) / (chosen @ chosen)
        root -= np.outer(shrink * chosen, with_item)
        projection = np.eye(len(root)) - shrink * np.outer(chosen, chosen)
        gram = projection @ gram @ projection
        error[item] = np.inf
    return result
