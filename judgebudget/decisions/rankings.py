"""Membership of the top k, ranks, and win counting as a baseline."""

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.groups import Groups, groups_of
from judgebudget.io.checks import top_size
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source
from judgebudget.io.tidy import tidy_comparisons
from judgebudget.posterior.ranks import contests, membership, rank_interval, recall
from judgebudget.posterior.read import describe, flat, ids, summarise, variable
from judgebudget.readers import joining


def top_k(
    posterior: xr.DataTree,
    k: int,
    ci_prob: float = 0.9,
    *,
    by: str | Groups | None = None,
    var_name: str = "quality",
) -> pd.DataFrame:
    """Rank the items by their probability of being in the top k.

    Parameters
    ----------
    posterior : DataTree
        Any ArviZ posterior with one quality for each item.
    k : int
        The size of the top.
    ci_prob : float
        The probability of the equal-tailed intervals.
    by : str, mapping or Series, optional
        Find the top k within each group of items. It is "prompt", a feature whose values are
        groups, or each item's group.
    var_name : str
        The name of the qualities in the posterior.

    Returns
    -------
    DataFrame
        All items, best first, so that the first k rows are the answer with the highest expected
        recall. Columns p_top_k, mean, sd, lower, upper, rank_lower and rank_upper.
        ``attrs["assumptions"]`` lists what the answer rests on. With `by`, the index is the group
        and the item, each group's best come first, and qualities are from their group's mean.

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> best = jb.top_k(posterior, k=3).index[:3]
    """
    table = summarise(posterior, var_name, ci_prob)
    draws = flat(variable(posterior, var_name, "item_id"))
    if by is None:
        return _ranked(table, draws, top_size(k, len(table)), ci_prob)
    member = groups_of(posterior, by, table.index)
    parts = {}
    rivals = contests(member.to_numpy())
    top_size(k, max(map(len, rivals)))
    for at in rivals:
        within = draws[:, at] - draws[:, at].mean(axis=1, keepdims=True)
        described = describe(within, table.index[at], ci_prob)
        parts[member.iloc[at[0]]] = _ranked(described, within, min(k, len(at)), ci_prob)
    by_group = pd.concat(parts, names=[member.name])
    by_group.attrs = table.attrs
    return by_group


def _ranked(table: pd.DataFrame, draws: np.ndarray, k: int, ci_prob: float) -> pd.DataFrame:
    table.insert(0, "p_top_k", membership(draws, k))
    table["rank_lower"], table["rank_upper"] = rank_interval(draws, ci_prob)
    return table.iloc[np.lexsort((-table["mean"], -table["p_top_k"]))]


def expected_recall(
    posterior: xr.DataTree, k: int, *, by: str | Groups | None = None, var_name: str = "quality"
) -> float:
    """Return the share of the true top k that the first k rows of `top_k` are expected to hold.

    Parameters
    ----------
    posterior, k, by, var_name
        As in `top_k`. With `by`, it is the mean over the groups.

    Returns
    -------
    float

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> 0 < jb.expected_recall(posterior, k=3) <= 1
    True
    """
    quality = variable(posterior, var_name, "item_id")
    draws = flat(quality)
    rivals = [np.arange(quality.shape[-1])]
    if by is not None:
        rivals = contests(groups_of(posterior, by, ids(quality, "item_id")).to_numpy())
    top_size(k, max(map(len, rivals)))
    return float(np.mean([recall(draws[:, at], k) for at in rivals]))


def win_rates(comparisons: Source) -> pd.DataFrame:
    """Count wins, the baseline that corrects for neither opponents nor bias.

    Parameters
    ----------
    comparisons : DataFrame or path
        As for `read_comparisons`. A tie is half a win.

    Returns
    -------
    DataFrame
        Index item, best first; columns win_rate, wins and comparisons.

    Examples
    --------
    >>> votes = pd.DataFrame({"first": ["x", "y"], "second": ["y", "x"], "winner": ["a", "tie"]})
    >>> jb.win_rates(votes)["win_rate"].to_dict()
    {'x': 0.75, 'y': 0.25}
    """
    table = joining.read(comparisons, Schema("comparisons"), tidy_comparisons)
    table = table.astype({"first": "str", "second": "str"}).query("first != second")
    weight = table.get("weight", 1.0)
    sides = [
        pd.DataFrame({"item": table[side], "wins": weight * won, "comparisons": weight})
        for side, won in (("first", table["p_first"]), ("second", 1 - table["p_first"]))
    ]
    counts = pd.concat(sides).groupby("item").sum()
    counts.insert(0, "win_rate", counts["wins"] / counts["comparisons"])
    return counts.sort_values("win_rate", ascending=False, kind="stable")


def default_k(posterior: xr.DataTree, by: str | Groups | None = None) -> int:
    """Return the size of the top to show when the user gave none."""
    if by is not None:
        return 1
    return min(5, variable(posterior, "quality", "item_id").shape[-1] // 2)
