"""Say which way is better in a fit that is already made."""

import json
from typing import Any

import xarray as xr

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.criteria import direction
from judgebudget.models.systems.preparation import checked_direction
from judgebudget.posterior.read import criteria, group

_LOWER = "Lower is better."


def with_direction(posterior: xr.DataTree, lower_is_better: Any) -> xr.DataTree:
    """Return a fit of systems with this direction. No draw depends on it.

    Parameters
    ----------
    posterior : DataTree
    lower_is_better : bool, list of str or mapping
        As in `SystemModel`.

    Returns
    -------
    DataTree

    Examples
    --------
    >>> posterior = jb.SystemModel().fit("eval.csv", random_seed=1)
    >>> turned = jb.with_direction(posterior, lower_is_better=True)
    >>> jb.leaderboard(turned).index[0] == jb.leaderboard(posterior).index[-1]
    True
    """
    posterior = posterior.copy()
    setting = checked_direction(lower_is_better)
    name = group(posterior, "constant_data").attrs.get("criterion", "")
    fits = criteria(posterior) or {name: posterior}
    for name, fit in fits.items():
        lower = direction(setting, name, list(filter(None, fits)))
        if lower is None:
            continue
        if "threshold" in group(fit, "constant_data").attrs:
            raise JudgeBudgetError("The direction has decided what is a pass, so fit again.")
        fit["fitted"] = group(fit, "fitted").assign_attrs(lower_is_better=int(lower))
        fit["constant_data"].attrs |= {"lower_is_better": int(lower), "undirected": ""}
        stated = [text for text in json.loads(fit.attrs["assumptions"]) if text != _LOWER]
        fit.attrs["assumptions"] = json.dumps([*stated, _LOWER] if lower else stated)
    return posterior
