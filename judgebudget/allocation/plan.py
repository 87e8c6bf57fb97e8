"""Allocate a budget over items and judges in one step."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.allocation.exact import exact
from judgebudget.allocation.greedy import greedy, log_loss
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.allocation.variance import ScoreVariance
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import norm_order, positive, prices

type Costs = Mapping[str, float] | pd.DataFrame

# 0.3 buys three calls at 0.1, although it does not in floating point.
SLACK = 1 + 1e-13


def cost_matrix(costs: Costs, state: ScorePosterior) -> np.ndarray:
    """Return the price of a call for each item and judge; NaN for a judge with no price."""
    if not isinstance(costs, pd.DataFrame):
        row = prices(costs, state.judges)
        unseen = sorted({str(judge) for judge, _ in costs.items()} - set(state.judges))
        if unseen:
            warn(f"{listing(unseen)} is not in the posterior, so gets no calls. See fit(judges=).")
        return np.tile(row, (len(state.items), 1))
    table = costs.rename(index=str, columns=str).reindex(index=state.items, columns=state.judges)
    matrix = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    priced = ~np.isnan(prices(dict.fromkeys(costs.columns, 1), state.judges))
    for item, judge in np.argwhere(~(np.isfinite(matrix) & (matrix > 0)) & priced)[:1]:
        positive(
            matrix[item, judge], f"The price of {state.judges[judge]!r} for {state.items[item]!r}"
        )
    return matrix


def best_plan(variances: ScoreVariance, costs: np.ndarray, budget: float, p: float) -> np.ndarray:
    """Return the calls, by item and judge, that leave the least loss."""
    capacity = np.where(np.isnan(costs), 0, np.inf)
    costs = np.nan_to_num(costs, nan=np.nanmax(costs))
    if budget / costs.min() > 1e15:
        raise JudgeBudgetError("The budget buys more than 10^15 calls. Check the prices' units.")
    budget *= SLACK
    bonus = variances.bonus(costs, capacity)
    if bonus is not None:
        return greedy(variances, costs, budget, p, capacity, bonus=bonus)
    plans = [greedy(variances, costs, budget, p, capacity, patient=way) for way in (True, False)]
    calls = exact(variances, costs, budget, p, capacity)
    if calls is not None:
        left = max(0.0, budget - (calls * costs).sum())
        plans.append(calls + greedy(variances.after(calls), costs, left, p, capacity))
    return min(plans, key=lambda calls: log_loss(variances.variance(calls), p))


def allocate(
    posterior: xr.DataTree,
    costs: Costs,
    budget: float,
    p: float = 2,
    *,
    var_name: str = "score",
    noise_var_name: str = "noise_sd",
) -> pd.DataFrame:
    """Plan further calls, counting what is already known.

    The plan minimises the sum over items of the posterior variance to the power p / 2. With known
    noise and no data, that gives the oracle shares of Lee et al. (arXiv 2605.23362).

    Parameters
    ----------
    posterior : DataTree
        Any ArviZ posterior with each item's score and the noise of one call.
    costs : mapping or DataFrame
        Each judge's price for a call, or a table of prices with items as rows. A judge with no
        price gets no calls.
    budget : float
        Money for new calls. The plan never costs more.
    p : float
        The norm of the error, from 1 (mean absolute error) to inf (the worst item).
    var_name, noise_var_name : str
        The variables' names. The noise is by item and judge, or by judge alone.

    Returns
    -------
    DataFrame
        Columns item, judge, calls and cost, for the cells that get calls.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> plan = jb.allocate(posterior, {"mini": 0.001, "large": 0.02, "human": 0.5}, budget=20)
    """
    budget = positive(budget, "The budget")
    p = norm_order(p)
    state = ScorePosterior.read(posterior, var_name, noise_var_name)
    matrix = cost_matrix(costs, state)
    calls = best_plan(state.at_noise(), matrix, budget, p)
    if not calls.any():
        warn(f"A budget of {budget:g} buys no call: the cheapest costs {np.nanmin(matrix):g}.")
    item, judge = np.nonzero(calls)
    cost = np.round((calls * matrix)[item, judge], 13 - int(np.floor(np.log10(budget))))
    cells = {"item": state.items[item], "judge": state.judges[judge]}
    return pd.DataFrame(cells | {"calls": calls[item, judge], "cost": cost})
