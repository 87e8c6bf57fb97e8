"""IVWE, the oracle and EST-IVWE, as in Lee, Kim, Jedra, Proutière and Yun (arXiv 2605.23362).

Everything works on counts and sums, as arrays of items by judges, so a budget of millions of calls
costs no more than a small one. Costs are one price for each judge, or one for each cell.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from judgebudget.allocation.plan import SLACK
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import norm_order, one_of, positive, probability

type Sampler = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def ivwe(calls: np.ndarray, sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the inverse-variance weighted estimate of each item.

    That is sum_j (sums_j / variances_j) / sum_j (calls_j / variances_j).

    Parameters
    ----------
    calls, sums, variances : ndarray, [item, judge]
        The number of scores, their sum, and the variance of one.

    Returns
    -------
    ndarray, [item]
        NaN for an item with no calls.

    Examples
    --------
    >>> calls, sums = np.array([[2, 4]]), np.array([[6.0, 16.0]])
    >>> ivwe(calls, sums, variances=np.array([[1.0, 2.0]]))
    array([3.5])
    """
    with np.errstate(invalid="ignore"):
        return (sums / variances).sum(axis=1) / (calls / variances).sum(axis=1)


def _exponent(p: float) -> float:
    return 1.0 if math.isinf(norm_order(p)) else p / (p + 2)


def complexity(variances: np.ndarray, costs: np.ndarray, p: float = 2) -> float:
    """Return A* = (sum_i (min_j cost_j variance_ij)^e)^(1 / e), where e = p / (p + 2).

    Examples
    --------
    >>> variances = np.array([[1.0, 4.0], [9.0, 1.0]])  # [item, judge]
    >>> round(complexity(variances, costs=np.array([1.0, 1.0])), 6)
    4.0
    """
    e = _exponent(p)
    return float(((costs * variances).min(axis=1) ** e).sum() ** (1 / e))


def error_floor(variances: np.ndarray, costs: np.ndarray, budget: float, p: float = 2) -> float:
    """Return sqrt(A* / budget): the p-norm of the items' standard errors under the oracle.

    Parameters
    ----------
    variances, costs, budget, p
        As in `oracle_allocation`.

    Returns
    -------
    float

    Examples
    --------
    >>> variances = np.array([[1.0, 4.0], [9.0, 1.0]])  # [item, judge]
    >>> round(error_floor(variances, np.array([1.0, 1.0]), budget=100), 6)
    0.2
    """
    return math.sqrt(complexity(variances, costs, p) / positive(budget, "The budget"))


def oracle_allocation(
    variances: np.ndarray, costs: np.ndarray, budget: float, p: float = 2
) -> np.ndarray:
    """Return whole calls, each item's all to the judge with the least cost times variance.

    With v_i that least product, item i's share of the budget is in proportion to v_i^(p / (p + 2)).
    Every item gets a call if the budget allows. What rounding down leaves goes to the items that
    lost most by it.

    Parameters
    ----------
    variances : ndarray, [item, judge]
        The variance of one call.
    costs : ndarray, [judge] or [item, judge]
    budget : float
    p : float
        The norm of the error, from 1 to inf.

    Returns
    -------
    ndarray, [item, judge]

    Examples
    --------
    >>> variances = np.array([[1.0, 4.0], [9.0, 1.0]])  # [item, judge]
    >>> oracle_allocation(variances, np.array([1.0, 1.0]), budget=10).tolist()
    [[5, 0], [0, 5]]
    """
    at = np.arange(len(variances)), (costs * variances).argmin(axis=1)
    price = np.broadcast_to(costs, variances.shape)[at]
    share = (price * variances[at]) ** _exponent(p)
    budget = budget * SLACK
    ideal = budget * share / share.sum() / price
    lifted = np.zeros(len(price), bool)
    while price.sum() <= budget and (ideal[~lifted] < 1).any():
        lifted |= ideal < 1
        rest = (budget - price[lifted].sum()) / max(share[~lifted].sum(), 1e-300)
        ideal = np.where(lifted, 1.0, rest * share / price)
    whole_calls = np.floor(ideal).astype(np.int64)
    order = np.argsort(whole_calls - ideal, kind="stable")
    whole_calls[order[np.cumsum(price[order]) <= budget - whole_calls @ price]] += 1
    calls = np.zeros(variances.shape, np.int64)
    calls[at] = whole_calls
    return calls


def uniform_allocation(n_items: int, costs: np.ndarray, budget: float) -> np.ndarray:
    """Return the same number of calls for every cell, and one more for as many as the rest buys.

    Parameters
    ----------
    n_items : int
    costs, budget
        As in `oracle_allocation`.

    Returns
    -------
    ndarray, [item, judge]

    Examples
    --------
    >>> uniform_allocation(2, np.array([1.0, 4.0]), budget=10).tolist()
    [[1, 1], [1, 1]]
    """
    price = np.broadcast_to(costs, (n_items, np.shape(costs)[-1]))
    each = math.floor(budget * SLACK / price.sum())
    calls = np.full(price.shape, each, np.int64)
    # Diagonals of the table, so that the rest reaches every item before any item twice.
    turn, item = np.divmod(np.arange(price.size), n_items)
    judge = (item + turn) % price.shape[1]
    fits = np.cumsum(price[item, judge]) <= budget * SLACK - each * price.sum()
    calls[item[fits], judge[fits]] += 1
    return calls


@dataclass(frozen=True)
class EstIvwe:
    """The two-phase method: estimate every variance, then act as the oracle would.

    Parameters
    ----------
    p : float
        The norm of the error.
    variant : {"bounded", "gaussian"}
        Bounded scores add a margin to each estimated sd; Gaussian ones need none.
    pooled : bool
        Estimate from both phases, as the authors' experiments do. Otherwise phase II alone is
        used, which keeps the estimate unbiased.
    delta : float
        The probability that the paper's bounds may fail.

    Examples
    --------
    >>> truth = np.array([[0.2], [0.7]])
    >>> def sample(calls):  # Judges without noise.
    ...     return calls * truth, calls * truth**2
    >>> EstIvwe().run(sample, n_items=2, costs=np.array([1.0, 4.0]), budget=200).round(2)
    array([0.2, 0.7])
    """

    p: float = 2
    variant: str = "bounded"
    pooled: bool = False
    delta: float = 0.05

    def __post_init__(self) -> None:
        norm_order(self.p)
        one_of(self.variant, "variant", ("bounded", "gaussian"))
        probability(self.delta, "delta")

    def pilot_calls(
        self, n_items: int, costs: np.ndarray, budget: float, strict: bool = True
    ) -> int:
        """Return N0, the calls to every cell in phase I. If `strict`, the budget must allow it."""
        price = np.broadcast_to(costs, (n_items, np.shape(costs)[-1]))
        least = 2 * price.sum() + price.max(axis=1).sum()
        if strict and budget * SLACK < least:
            raise JudgeBudgetError(
                f"EST-IVWE needs a budget of at least {least:.10g}: two calls to every judge about "
                "every item, then one more call for each item. The posterior rule needs no minimum."
            )
        log = math.log(4 * price.size / self.delta)
        in_mean_calls = budget / price.mean()
        p = self.p
        if self.variant == "gaussian":
            by_the_paper = 1 + 16 * log
        elif p >= 2:
            by_the_paper = (2 * in_mean_calls) ** (1 / 3) * log ** (2 / 3)
        else:
            by_the_paper = 2 ** (p / (2 * p + 2)) * log ** ((3 * p + 2) / (4 * p + 4))
            by_the_paper *= in_mean_calls ** ((p + 2) / (4 * p + 4))
        return max(2, min(math.ceil(by_the_paper), math.floor(budget * SLACK / 2 / price.sum())))

    def variances(self, calls: np.ndarray, squares: np.ndarray, width: float) -> np.ndarray:
        """Return the variances to plan with, from phase I's sums of squared deviations."""
        freedom = np.maximum(calls - 1, 1)
        sd = np.where(calls > 1, np.sqrt(np.maximum(squares, 0) / freedom), width / 2)
        if self.variant == "bounded":
            sd = sd + width * np.sqrt(2 * math.log(4 * calls.size / self.delta) / freedom)
        return np.maximum(sd, 1e-9 * width) ** 2

    def estimate(
        self, first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...], variances: np.ndarray
    ) -> np.ndarray:
        """Return the estimates from each phase's (calls, sums); phase I stands in for no calls."""
        both = ivwe(first[0] + second[0], first[1] + second[1], variances)
        split = ivwe(second[0], second[1], variances)
        return both if self.pooled else np.where(np.isnan(split), both, split)

    def run(
        self, sample: Sampler, n_items: int, costs: np.ndarray, budget: float, width: float = 1.0
    ) -> np.ndarray:
        """Run both phases. `sample(calls)` gives the sums of scores and of their squares."""
        pilot = np.full((n_items, np.shape(costs)[-1]), self.pilot_calls(n_items, costs, budget))
        sums, raw_squares = sample(pilot)
        variances = self.variances(pilot, raw_squares - sums**2 / pilot, width)
        calls = oracle_allocation(variances, costs, budget - (pilot * costs).sum(), self.p)
        return self.estimate((pilot, sums), (calls, sample(calls)[0]), variances)
