"""Estimates of items, and what the fit says of each judge."""

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.posterior.read import flat, group, ids, settings, summarise, variable

# An interval that comes this near to an end of the scale, as a share of it, includes that end.
_AT_THE_END = 0.005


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

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> list(jb.estimates(posterior))
    ['mean', 'sd', 'lower', 'upper', 'calls']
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
    elif var_name == "score" and settings(posterior).get("scale"):
        scale = settings(posterior)["scale"]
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
    mean = table["mean"].to_numpy()
    sd = table["sd"].to_numpy()
    alike = np.abs(mean - mean[twin]) <= 10 * np.hypot(sd, sd[twin]) / np.sqrt(n_draws)
    return table.iloc[np.where(alike, twin, np.arange(len(twin)))].set_axis(table.index)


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
