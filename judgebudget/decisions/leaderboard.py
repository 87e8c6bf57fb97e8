"""The leaderboard."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.decisions.standings import standings
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import one_of
from judgebudget.posterior.ranks import membership, rank_interval
from judgebudget.posterior.read import assumptions, criteria, describe

# Elo's scale: the average system has 1000, and 400 points are odds of ten to one.
_ELO_MEAN, _ELO_A_LOGIT = 1000, 400 / np.log(10)


def _ranked(
    draws: pd.DataFrame, ci_prob: float, sign: int = 1, estimate: Any = None
) -> pd.DataFrame:
    # Systems that are equal but for rounding share first place.
    values = draws.to_numpy().round(12)
    table = describe(values, draws.columns, ci_prob).assign(p_best=membership(sign * values, 1))
    table["rank_lower"], table["rank_upper"] = rank_interval(sign * values, ci_prob)
    if estimate is not None:
        mean = pd.Series(estimate, draws.columns).round(12)
        lower = np.minimum(table["lower"], mean)
        upper = np.maximum(table["upper"], mean)
        table = table.assign(mean=mean, lower=lower, upper=upper)
    return table.sort_values("mean", ascending=sign < 0, kind="stable")


def leaderboard(
    posterior: xr.DataTree, ci_prob: float = 0.9, *, by: str | None = None, elo: bool = False
) -> pd.DataFrame:
    """Say how good each system is, and which is best.

    Parameters
    ----------
    posterior : DataTree
        A fit of `SystemModel`, or of `BradleyTerry`, whose scores are then win rates: the chance of
        beating another of these systems, picked at random.
    ci_prob : float
        The probability of the equal-tailed intervals.
    by : {"category", "criterion", "opponent"}, optional
        Give a leaderboard for each category of prompts. For verdicts, "opponent" says who beats
        whom: each system's win rate against each opponent, and p_better, the probability that it
        is above a half. Several criteria are always kept apart.
    elo : bool
        For verdicts, give Elo ratings in place of win rates.

    Returns
    -------
    DataFrame
        Index system, best first, under criterion and `by` if there are any. Columns mean, sd,
        lower, upper, p_best, rank_lower and rank_upper. ``attrs["assumptions"]`` lists what the
        answer rests on.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> side_by_side = jb.leaderboard(posterior, by="category")["mean"].unstack("category")
    """
    if by is not None:
        one_of(by, "by", ("category", "criterion", "opponent"))
    fits = criteria(posterior)
    if fits:
        inner = None if by == "criterion" else by
        table = pd.concat(
            {name: leaderboard(fit, ci_prob, by=inner, elo=elo) for name, fit in fits.items()},
            names=["criterion"],
        )
        table.attrs["assumptions"] = assumptions(posterior)
        return table
    fit = standings(posterior)
    if fit.undirected and len(fit.systems) > 1:
        raise JudgeBudgetError(fit.undirected)
    if by == "criterion":
        raise JudgeBudgetError("This fit has only one criterion.")
    if by == "category":
        parts = {n: _ranked(s.draws, ci_prob, s.sign, s.estimate) for n, s in fit.slices().items()}
        table = pd.concat(parts, names=[by])
    elif not (elo or by):
        table = _ranked(fit.draws, ci_prob, fit.sign, fit.estimate)
    elif by is None:
        table = _ranked(_ELO_MEAN + _ELO_A_LOGIT * fit.logits(), ci_prob, fit.sign)
    else:
        quality = fit.logits()
        quality = quality[quality.mean().sort_values(ascending=False).index]
        gaps = {name: quality.drop(columns=name).sub(quality[name], axis=0) for name in quality}
        parts = {
            n: _ranked(expit(gap), ci_prob).assign(p_better=(gap > 0).mean())
            for n, gap in gaps.items()
        }
        table = pd.concat(parts, names=[by])
    # The first assumption says what a win rate is, and Elo ratings and opponents have none such.
    table.attrs["assumptions"] = fit.assumptions[1:] if elo or by == "opponent" else fit.assumptions
    table.attrs["lower_is_better"] = fit.sign < 0
    return table
