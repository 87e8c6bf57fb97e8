"""Estimates of items, and of groups of items."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.posterior.read import describe, flat, group, ids, settings, summarise, variable

# An interval that comes this near to an end of the scale, as a share of it, includes that end.
_AT_THE_END = 0.005

_USE_SYSTEMS = "If the groups answered the same prompts, use SystemModel and leaderboard."

type Groups = Mapping[Any, Any] | pd.Series


def estimates(
    posterior: xr.DataTree, ci_prob: float = 0.9, *, var_name: str = "score"
) -> pd.DataFrame:
    """Estimate each item's score.

    Parameters
    ----------
    posterior : DataTree
        Any ArviZ posterior with one score for each item.
    ci_prob : float
        The probability of the equal-tailed interval.
    var_name : str
        The name of the scores in the posterior.

    Returns
    -------
    DataFrame
        Index item; columns mean, sd, lower, upper, and calls (NaN where the posterior does not
        record them). Means and intervals stay within a scale that the model was given.
    """
    table = summarise(posterior, var_name, ci_prob)
    data = group(posterior, "constant_data")
    if var_name == "score" and "twin" in data and table.index.isin(ids(data, "item_id")).all():
        table = _shared_by_twins(
            table,
            data["twin"].to_numpy()[ids(data, "item_id").get_indexer(table.index)],
            group(posterior, "posterior").sizes["draw"],
        )
    if var_name == "score" and "counts" in data:
        # An equal-tailed interval never holds an end of the scale, where many true scores are.
        low, high = data["scale"].to_numpy()
        near = _AT_THE_END * (high - low)
        table["lower"] = np.minimum(
            table["lower"].mask(table["lower"].between(low, low + near), low), table["mean"]
        )
        table["upper"] = np.maximum(
            table["upper"].mask(table["upper"].between(high - near, high), high), table["mean"]
        )
    elif var_name == "score" and (scale := settings(posterior).get("scale")):
        # An interval that is pushed back inside the scale keeps at least half of its width.
        half = (table["upper"] - table["lower"]) / 2
        table["mean"] = table["mean"].clip(*scale)
        table["lower"] = table["lower"].clip(upper=scale[1] - half).clip(*scale)
        table["upper"] = table["upper"].clip(lower=scale[0] + half).clip(*scale)
    table["calls"] = np.nan
    if "judge_weight" in data:
        table["calls"] = pd.Series(data["calls"].sum("judge"), ids(data, "item_id"))
    return table


def _shared_by_twins(table: pd.DataFrame, twin: np.ndarray, n_draws: int) -> pd.DataFrame:
    """Give items with the same data one summary, unless more than chance has set them apart."""
    _, first, set_of = np.unique(twin, return_index=True, return_inverse=True)
    twin = first[set_of]
    mean, sd = table["mean"].to_numpy(), table["sd"].to_numpy()
    alike = np.abs(mean - mean[twin]) <= 10 * np.hypot(sd, sd[twin]) / np.sqrt(n_draws)
    return table.iloc[np.where(alike, twin, np.arange(len(twin)))].set_axis(table.index)


def _group_draws(
    posterior: xr.DataTree, groups: Groups, var_name: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Return draws of each group's mean, a column to a group, and the groups' sizes."""
    if not isinstance(groups, Mapping | pd.Series):
        raise JudgeBudgetError(
            "groups must map each item to its group, such as items.set_index('item')['system']."
        )
    if var_name not in group(posterior, "posterior"):
        raise JudgeBudgetError(
            f"The posterior has no variable {var_name!r}: name yours with var_name=. {_USE_SYSTEMS}"
        )
    array = variable(posterior, var_name, "item_id")
    member = pd.Series(groups).dropna().rename(str)
    where = ids(array, "item_id").get_indexer(member.index)
    if (where < 0).any() or member.empty:
        raise JudgeBudgetError(
            f"The posterior lacks the groups' items {listing(member.index[where < 0])}."
        )
    if getattr(groups, "name", None) in ("system", "model"):
        warn(f"Group means understate the differences between systems. {_USE_SYSTEMS}")
    values = flat(array)
    rows = member.groupby(member.to_numpy()).indices
    draws = pd.DataFrame(
        {name: values[:, where[members]].mean(axis=1) for name, members in rows.items()}
    )
    return draws, pd.Series({name: len(members) for name, members in rows.items()})


def _describe(draws: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    table = describe(draws.to_numpy(), draws.columns, ci_prob)
    table.attrs["assumptions"] = [
        "A group's mean is over these very items, not over new ones.",
        _USE_SYSTEMS,
    ]
    return table


def group_means(
    posterior: xr.DataTree, groups: Groups, ci_prob: float = 0.9, *, var_name: str = "score"
) -> pd.DataFrame:
    """Estimate the mean score of groups of items.

    For systems that answered the same prompts, use `SystemModel` and `leaderboard`.

    The mean is over these very items. Scores are pooled towards the mean of all items, so where
    most of a group has few calls or none, differences between groups are understated.

    Parameters
    ----------
    posterior, ci_prob, var_name
        As in `estimates`.
    groups : mapping or Series
        Each item's group. Items that it leaves out are in no group.

    Returns
    -------
    DataFrame
        Index group, best first; columns mean, sd, lower, upper, items and p_best.
    """
    draws, sizes = _group_draws(posterior, groups, var_name)
    table = _describe(draws, ci_prob).assign(
        items=sizes, p_best=draws.eq(draws.max(axis=1), axis=0).mean()
    )
    return table.sort_values("mean", ascending=False).rename_axis("group")


def compare_groups(
    posterior: xr.DataTree, groups: Groups, ci_prob: float = 0.9, *, var_name: str = "score"
) -> pd.DataFrame:
    """Compare the mean scores of every two groups.

    Parameters
    ----------
    posterior, groups, ci_prob, var_name
        As in `group_means`.

    Returns
    -------
    DataFrame
        Index (group, other); mean, sd, lower and upper of the difference, and p_better, the
        probability that the group's mean is above the other's.
    """
    draws, _ = _group_draws(posterior, groups, var_name)
    if not 2 <= draws.shape[1] <= 200:
        raise JudgeBudgetError(f"Comparing needs 2 to 200 groups, not {draws.shape[1]}.")
    gaps = pd.DataFrame({(a, b): draws[a] - draws[b] for a, b in permutations(draws, 2)})
    return (
        _describe(gaps, ci_prob).assign(p_better=(gaps > 0).mean()).rename_axis(["group", "other"])
    )


def judge_summary(posterior: xr.DataTree) -> pd.DataFrame:
    """Return each judge's calls, typical noise, and whichever other terms the model has."""
    draws = group(posterior, "posterior")
    data = group(posterior, "constant_data")
    noise = variable(posterior, "noise_sd", "item_id", "judge")
    table = pd.DataFrame(
        {"noise_sd": np.median(flat(noise).mean(axis=0), axis=0)}, ids(noise, "judge")
    )
    if "judge_weight" in data:
        table.insert(0, "calls", pd.Series(data["calls"].sum("item_id"), ids(data, "judge")))
    for name in ("judge_offset", "judge_slope", "disagreement", "sensitivity", "specificity"):
        if name in draws:
            table[name.removeprefix("judge_")] = flat(draws[name]).mean(axis=0)
    return table
