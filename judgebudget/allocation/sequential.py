"""The sequential posterior policy: the size of each round, and its calls."""

import numpy as np

from judgebudget.allocation.greedy import greedy
from judgebudget.allocation.plan import SLACK
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.allocation.variance import ReferenceVariance

# In sds of a cell's log noise; tuned in the paper and tiered worlds, on seeds not reported.
_OPTIMISM = 0.9
# Variances are only estimates, so chasing the very largest of them would chase noise.
_LARGEST_P = 8


def round_budget(costs: np.ndarray, used: float, left: float) -> float:
    """Return the money for the next round: a quarter of what has been used, a dozen rounds in all.

    Where the budget is large, rounds start at two calls an item and double, as little is known.
    """
    size = max(used / 4, (used + left) / 24)
    size = max(min(size, max(used, 2 * costs.mean(axis=1).sum())), costs.max())
    return left if left < 1.5 * size else size


def opening_round(
    costs: np.ndarray,
    budget: float,
    pending: np.ndarray,
    capacity: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Ask every judge twice about some random items, to learn how the judges differ.

    Items with calls that are `pending` already come last. All arrays are [item, judge].
    """
    order = np.lexsort((rng.random(len(costs)), pending.sum(axis=1)))
    item = np.repeat(order, 2 * costs.shape[1])
    judge = np.resize(np.argsort(costs.mean(axis=0), kind="stable"), len(item))
    repeat = np.arange(len(item)) // costs.shape[1] % 2
    possible = (repeat < capacity[item, judge]) & (costs[item, judge] <= budget * SLACK)
    item = item[possible]
    judge = judge[possible]
    fits = np.cumsum(costs[item, judge]) <= budget * SLACK
    calls = np.zeros(costs.shape, np.int64)
    np.add.at(calls, (item[fits], judge[fits]), 1)
    return calls


def posterior_round(
    state: ScorePosterior,
    pending: np.ndarray,
    costs: np.ndarray,
    budget: float,
    later: float,
    p: float,
    capacity: np.ndarray,
) -> np.ndarray:
    """Give calls to where they cut the loss most, allowing for calls that are `pending`.

    Among judges who agree, finding an item's most precise judge pays, so a judge whose noise is
    little known gets the benefit of the doubt, the more so the more money comes `later`. That only
    decides between an item's judges; it does not make the item look easier than others.
    """
    p = min(p, _LARGEST_P)
    budget = budget * SLACK
    if state.linearised is not None:
        regression = state.with_reference().after(pending)
        return _regression_first(regression, costs, budget, later, p, capacity)
    mean, sd = state.log_noise()
    if state.weight.any():
        # Judges who disagree are all needed, each in proportion to its expected noise sd.
        noise = mean + sd**2 / 4
    else:
        spent = (state.calls * costs).sum()
        # With hundreds of calls for an item, a wrong choice of judge costs more than a search.
        boldness = max(1, np.log((spent + later) / costs.mean(axis=1).sum()) / np.log(150))
        noise = mean - _OPTIMISM * boldness * sd * np.sqrt(np.log1p(later / spent))
        favourite = noise.argmin(axis=1, keepdims=True)
        noise += np.take_along_axis(mean - noise, favourite, axis=1)
    variances = state.at_noise(np.exp(noise)).after(pending)
    return greedy(variances, costs, budget, p, capacity, bonus=variances.bonus(costs, capacity))


def _regression_first(
    variances: ReferenceVariance,
    costs: np.ndarray,
    budget: float,
    later: float,
    p: float,
    capacity: np.ndarray,
) -> np.ndarray:
    """Plan all the money, and begin with the calls that teach the regression on the judges.

    Those are the labels, and the judges' calls on labelled items. Which judge is worth buying for
    the other items depends on them.
    """
    bonus = variances.bonus(costs, capacity)
    assert bonus is not None
    teaching = np.minimum(
        greedy(variances, costs, budget + later, p, capacity, bonus=bonus), bonus > 0
    )
    # A second call shows how much of a judge's deviation is lasting, so it goes with the first.
    times = np.where(variances.is_reference, 1, np.clip(capacity, 1, 2)).astype(int)
    calls = times * greedy(variances, costs * times, budget, p, teaching, bonus=bonus)
    if calls.any() and (calls < teaching).any():
        return calls
    variances = variances.after(calls)
    left = max(0.0, budget - (calls * costs).sum())
    bonus = variances.bonus(costs, capacity - calls)
    return calls + greedy(variances, costs, left, p, capacity - calls, bonus=bonus)
