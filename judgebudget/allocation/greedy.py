"""Whole calls, given where they cut the loss most for their price."""

import numpy as np

from judgebudget.allocation.variance import ScoreVariance

# Above this order of the norm, only the largest variance matters to any precision of interest.
LARGEST_P = 1e4
# Under a higher power of the variance any step removes nearly all of an item's loss, so its judge
# is chosen by the variance itself.
_SATURATING_POWER = 8
# A step adds at most this share to the calls that a cell has, or is worth already.
_LONGEST_STRIDE = 0.2


def log_loss(variance: np.ndarray, p: float) -> float:
    """Return the logarithm of the sum of variance ** (p / 2), which plans minimise."""
    return float(np.logaddexp.reduce(min(p, LARGEST_P) / 2 * np.log(variance)))


def greedy(
    variances: ScoreVariance,
    costs: np.ndarray,
    budget: float,
    p: float,
    capacity: np.ndarray,
    *,
    patient: bool = False,
    bonus: np.ndarray | None = None,
) -> np.ndarray:
    """Minimise sum_i variance_i^(p / 2) greedily. Costs, capacity and the calls are [item, judge].

    Items whose next step gains most for its price move together, and steps shrink as the budget
    runs out, so the work does not grow with the budget. A `patient` plan picks each item's judge
    by the gain of a sliver of a call, which is right when many calls will follow. `bonus` is a
    further drop in variance that a cell's first call brings.
    """
    power = min(p, LARGEST_P) / 2
    calls = np.zeros(costs.shape, np.int64)
    all_items = np.arange(len(costs))
    left = budget
    # What the present precision of all items would cost.
    known_value = (costs * variances.noise * variances.precision[:, None]).min(axis=1).sum()

    def best_steps(items: np.ndarray, stride: float) -> tuple[np.ndarray, ...]:
        """Return each item's log gain for the price, its best judge, and the calls of one step."""
        planned = calls[items]
        price = costs[items]
        precision = variances.parts(planned, items).precision[:, None]
        slope = variances.coefficients(items)[0]
        equivalent_calls = variances.noise[items] / (
            variances.bias_variance[items] + slope**2 / precision
        )
        step = np.maximum(
            1, np.floor(stride * np.maximum(equivalent_calls, planned + variances.calls[items]))
        )
        step = np.minimum(step, np.minimum(np.floor(left / price), capacity[items] - planned))
        variance, drop = variances.drops(planned, step, items)
        share_removed = -np.expm1(power * np.log1p(-np.minimum(drop / variance, 1 - 1e-12)))
        if bonus is not None:
            # It is spread over other items, so it may exceed this one's variance.
            share_removed = (
                share_removed + power * bonus[items] * (planned == 0) * (step > 0) / variance
            )
        rate = share_removed / (np.maximum(step, 1) * price)
        if patient:
            marginal = variances.drops(planned, 1e-9, items)[1] / price
            judge = np.argmax(np.where(step > 0, marginal, -1), axis=1)
        elif power > _SATURATING_POWER:
            by_variance = drop / price / np.maximum(step, 1)
            judge = np.argmax(np.where(step > 0, by_variance, -1), axis=1)
        else:
            judge = np.argmax(rate, axis=1)
        at = np.arange(len(items)), judge
        with np.errstate(divide="ignore"):
            gain = np.log(rate[at]) + power * np.log(variance[:, 0])
        return gain, judge, step[at].astype(np.int64)

    priority = np.full(len(costs), np.inf)
    while priority.max() > -np.inf:
        stride = min(_LONGEST_STRIDE, left / (3 * (known_value + budget - left)))
        # A step lowers an item's log gain by about this, so all within it of the best move now.
        window = max(stride, 0.01) * (power + 1) / 2
        threshold = priority.max() - window
        items = all_items if left < costs.max() else np.flatnonzero(priority >= threshold)
        priority[items], judge, step = best_steps(items, stride)
        threshold = priority.max() - window
        order = np.argsort(-priority[items], kind="stable")
        order = order[(priority[items][order] >= threshold) & (priority[items][order] > -np.inf)]
        spend = np.cumsum(step[order] * costs[items[order], judge[order]])
        order = order[: max(1, np.searchsorted(spend, left, side="right"))]
        if len(order):
            calls[items[order], judge[order]] += step[order]
            left = max(0.0, left - spend[len(order) - 1])
            priority[items[order]] = best_steps(items[order], stride)[0]
    return calls
