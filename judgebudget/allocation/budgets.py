"""What a budget will buy, and what budget an error needs."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import erf, gammaln, logsumexp

from judgebudget.allocation.plan import Costs, best_plan, cost_matrix
from judgebudget.allocation.published import complexity
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.errors import warn
from judgebudget.io.checks import norm_order, positive

# Errors are averaged over many items too, so a few draws of the noise settle them to about 1%.
_NOISE_DRAWS = 20


def expected_error(variance: np.ndarray, p: float) -> float:
    """Return the expected error of normal estimates, for one item.

    That is the p-th root of the mean of |error|^p: the mean absolute error at p = 1, the RMSE at
    p = 2. At p = inf it is the expected largest error.
    """
    sd = np.sqrt(variance)
    if math.isinf(p):
        levels, width = np.linspace(0, 7 * sd.max(), 100, retstep=True)
        return float(width * sum(1 - erf((t + width / 2) / sd / 2**0.5).prod() for t in levels))
    moment = p / 2 * math.log(2) + gammaln((p + 1) / 2) - gammaln(0.5)
    return math.exp((moment + logsumexp(p * np.log(sd)) - math.log(len(sd))) / p)


class _Planner:
    """The error after the plan that `allocate` would make, averaged over what the noise may be."""

    def __init__(
        self, posterior: xr.DataTree, costs: Costs, p: float, names: tuple[str, str]
    ) -> None:
        self.p = norm_order(p)
        self.state = ScorePosterior.read(posterior, *names)
        self.costs = cost_matrix(costs, self.state)
        self.typical = self.state.at_noise()
        draws = self.state.noise_sd
        self.noises = draws[:: max(1, len(draws) // _NOISE_DRAWS)].astype(float) ** 2

    def error(self, budget: float) -> float:
        """Return the expected error after spending a further budget."""
        typical = self.typical
        state = self.state
        calls = best_plan(typical, self.costs, budget, self.p) if budget else 0 * state.calls
        # Each item keeps its actual variance, shrunk as normal theory says it will be.
        worlds = [state.at_noise(noise) for noise in self.noises]
        after, now = (np.mean([w.variance(extra) for w in worlds], axis=0) for extra in (calls, 0))
        shrink = after / now
        item_variance = np.maximum(state.variance - typical.common, state.variance / 100)
        return expected_error(
            item_variance * shrink + (state.variance - item_variance) * shrink.mean(), self.p
        )

    def floor(self, budget: float) -> float:
        """Return the oracle's error with all the money; NaN unless the judges agree."""
        if self.typical.weight.any() or np.isnan(self.costs).any():
            return math.nan
        total = budget + (self.state.calls * self.costs).sum()
        count = len(self.costs)
        norm = np.mean([complexity(noise, self.costs, self.p) for noise in self.noises]) / total
        return expected_error(np.full(count, norm / count ** (2 / self.p)), self.p)


def error_for_budget(
    posterior: xr.DataTree,
    costs: Costs,
    budget: float | Iterable[float],
    p: float = 2,
    *,
    var_name: str = "score",
    noise_var_name: str = "noise_sd",
) -> pd.DataFrame:
    """Predict the error after spending a further budget as `allocate` would.

    Parameters
    ----------
    posterior : DataTree
        The fit to a pilot.
    costs, p, var_name, noise_var_name
        As in `allocate`.
    budget : float or iterable of float
        One further budget, or several.

    Returns
    -------
    DataFrame
        Index budget, starting with 0 for the error now. `error` is the mean absolute error at
        p = 1, the RMSE at p = 2 and the largest error at p = inf. `floor` is the paper's
        sqrt(A* / B) in the same units: what an oracle would reach with all the money, pilot
        included. It exists only for judges who agree.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> costs = {"mini": 0.001, "large": 0.02, "human": 0.5}
    >>> curve = jb.error_for_budget(posterior, costs, [1, 10, 100])
    >>> curve["error"].is_monotonic_decreasing
    True
    """
    several = budget if isinstance(budget, Iterable) and not isinstance(budget, str) else [budget]
    budgets = [positive(value, "The budget") for value in several]
    planner = _Planner(posterior, costs, p, (var_name, noise_var_name))
    rows = [(planner.error(0), math.nan), *((planner.error(b), planner.floor(b)) for b in budgets)]
    return pd.DataFrame(rows, pd.Index([0.0, *budgets], name="budget"), ["error", "floor"])


def budget_for_error(
    posterior: xr.DataTree,
    costs: Costs,
    error: float,
    p: float = 2,
    *,
    var_name: str = "score",
    noise_var_name: str = "noise_sd",
) -> float:
    """Find the further budget that brings the error down to a target.

    Parameters
    ----------
    posterior, costs, p, var_name, noise_var_name
        As in `error_for_budget`.
    error : float
        The target, in the scores' units.

    Returns
    -------
    float
        The budget, to about 1%; 0 if the target is met already. It is inf, with a warning, if a
        million calls for each item would not reach the target.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> costs = {"mini": 0.001, "large": 0.02, "human": 0.5}
    >>> jb.budget_for_error(posterior, costs, 0.2) > jb.budget_for_error(posterior, costs, 0.3)
    True
    """
    target = positive(error, "The target error")
    planner = _Planner(posterior, costs, p, (var_name, noise_var_name))
    if planner.error(0) <= target:
        return 0.0
    low = np.nanmin(planner.costs) / 2
    high = 1e6 * np.nanmean(planner.costs, axis=1).sum()
    least = planner.error(high)
    if least > target:
        warn(
            f"More calls cannot reach an error of {target:g}: a million for each item leave "
            f"{least:.3g}. Repeats of these judges no longer add information; add another judge."
        )
        return math.inf
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if planner.error(middle) > target else (low, middle)
    return float(high)
