"""Whole calls, given where they cut the loss most for their price."""

import numpy as np

from judgebudget.allocation.variance import ScoreVariance

# Above this order of the norm, only the largest variance matters to any precision of interest.
LARGEST_P = 1e4


def log_loss(variance: np.ndarray, p: float) -> float:
    """Return the logarithm of the sum of variance ** (p / 2), which plans minimise."""
    return float(np.logaddexp.reduce(min(p, LARGEST_P) / 2 * np.log(variance)))


def greedy(
    theory: ScoreVariance,
    costs: np.ndarray,
    budget: float,
    p: float,
    capacity: np.ndarray,
    *,
    patient: bool = False,
    bonus: np.ndarray | None = None,
) -> np.ndarray:
    """Return calls by item and judge, at most `capacity` in each cell.

    Items whose next step gains most for its price move together, and steps shrink as the budget
    runs out, so the work does not grow with the budget. A `patient` plan picks each item's judge
    by the gain of a sliver of a call, which is right when many calls will follow. `bonus` is a
    further drop in variance that a cell's first call brings.
    """
    power = min(p, LARGEST_P) / 2
    calls = np.zeros(costs.shape, np.int64)
    everyone = np.arange(len(costs))
    left = budget
    worth = (costs * theory.noise * theory.precision[:, None]).min(axis=1).sum()

    def best_steps(items: np.ndarray, stride: float) -> tuple[np.ndarray, ...]:
        made = calls[items]
        price = costs[items]
        precision = theory.parts(made, items)[1][:, None]
        slope = theory.coefficients(items)[0]
        held = theory.noise[items] / (theory.bias_variance[items] + slope**2 / precision)
        step = np.maximum(1, np.floor(stride * np.maximum(held, made + theory.calls[items])))
        step = np.minimum(step, np.minimum(np.floor(left / price), capacity[items] - made))
        variance, drop = theory.drops(made, step, items)
        fall = -np.expm1(power * np.log1p(-np.minimum(drop / variance, 1 - 1e-12)))
        if (
            bonus is not None
        ):  # It is spread over other items, so it may exceed this one's variance.
            fall = fall + power * bonus[items] * (made == 0) * (step > 0) / variance
        rate = fall / (np.maximum(step, 1) * price)
        if patient or power > 8:
            sliver = theory.drops(made, 1e-9 if patient else step, items)[1]
            choice = sliver / price / (1 if patient else np.maximum(step, 1))
            judge = np.argmax(np.where(step > 0, choice, -1), axis=1)
        else:
            judge = np.argmax(rate, axis=1)
        at = np.arange(len(items)), judge
        with np.errstate(divide="ignore"):
            gain = np.log(rate[at]) + power * np.log(variance[:, 0])
        return gain, judge, step[at].astype(np.int64)

    priority = np.full(len(costs), np.inf)
    while (top := priority.max()) > -np.inf:
        stride = min(0.2, left / (3 * (worth + budget - left)))
        bar = top - max(stride, 0.01) * (power + 1) / 2
        items = everyone if left < costs.max() else np.flatnonzero(priority >= bar)
        priority[items], judge, step = best_steps(items, stride)
        bar = priority.max() - max(stride, 0.01) * (power + 1) / 2
        order = np.argsort(-priority[items], kind="stable")
        order = order[(priority[items][order] >= bar) & (priority[items][order] > -np.inf)]
        spend = np.cumsum(step[order] * costs[items[order], judge[order]])
        order = order[: max(1, np.searchsorted(spend, left, side="right"))]
        if len(order):
            calls[items[order], judge[order]] += step[order]
            left = max(0.0, left - spend[len(order) - 1])
            priority[items[order]] = best_steps(items[order], stride)[0]
    return calls
