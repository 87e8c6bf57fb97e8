"""What each feature explains."""

import pandas as pd
import xarray as xr

from judgebudget.posterior.read import describe, flat, group, ids


def feature_shares(posterior: xr.DataTree, ci_prob: float = 0.9) -> pd.DataFrame:
    """Return each feature's `share` with its interval, and with a reference its `gap_spread`.

    The table is empty for a fit without features.
    """
    draws = group(posterior, "posterior")
    if "feature_share" not in draws:
        return pd.DataFrame()
    table = describe(flat(draws["feature_share"]), ids(draws, "feature"), ci_prob)
    table = table.drop(columns="sd").rename(columns={"mean": "share"})
    if "gap_spread" in draws:
        table["gap_spread"] = flat(draws["gap_spread"]).mean(axis=0)
    return table
