"""The best plan for a small problem, where a greedy one can leave money badly spent."""

import numpy as np

from judgebudget.allocation.greedy import LARGEST_P
from judgebudget.allocation.variance import ScoreVariance

# Up to these sizes the search takes under a second; a bin is 0.1% of the budget.
_MOST_PLANS = 60_000
_MOST_ITEMS = 30
_COST_BINS = 1_000


def _frontier(cost: np.ndarray, loss: np.ndarray, budget: float) -> np.ndarray:
    """Return the affordable options that no cheaper option matches, at most one to a cost bin."""
    order = np.lexsort((loss, cost))
    order = order[cost[order] <= budget]
    order = order[np.r_[True, loss[order][1:] < np.minimum.accumulate(loss[order])[:-1]]]
    bins = np.ceil(cost[order] / budget * _COST_BINS)
    return order[np.r_[bins[1:] != bins[:-1], True]]


def exact(
    variances: ScoreVariance, costs: np.ndarray, budget: float, p: float, capacity: np.ndarray
) -> np.ndarray | None:
    """Solve the knapsack by merging the items' frontiers of cost and loss; None if it is large."""
    most = np.minimum(np.floor(budget / costs), capacity) + 1
    if (
        len(costs) > _MOST_ITEMS
        or np.exp(np.log(most).sum(axis=1).clip(max=50)).sum() > _MOST_PLANS
    ):
        return None
    cost = np.zeros(1)
    loss = np.full(1, -np.inf)
    plans = np.zeros((1, 0), np.int64)
    for item, sizes in enumerate(most.astype(int)):
        counts = np.indices(sizes).reshape(len(sizes), -1).T
        item_cost = counts @ costs[item]
        item_loss = min(p, LARGEST_P) / 2 * np.log(variances.variance(counts, item))
        keep = _frontier(item_cost, item_loss, budget)
        cost = (cost[:, None] + item_cost[keep]).ravel()
        loss = np.logaddexp(loss[:, None], item_loss[keep]).ravel()
        best = _frontier(cost, loss, budget)
        plans = np.hstack([plans[best // len(keep)], counts[keep[best % len(keep)]]])
        cost = cost[best]
        loss = loss[best]
    return plans[-1].reshape(costs.shape)
