"""A fit to verdicts, by category, and as wins, ties and losses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.checks import within_limit
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.comparisons import battles, record
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import group, ids, variable
from judgebudget.posterior.write import labels
from judgebudget.summaries.system_fit import NO_CATEGORIES


def verdict_slices(posterior: xr.DataTree) -> dict[str, xr.DataTree]:
    """Fit each category's verdicts by themselves, and return the qualities of its systems."""
    context, stored = FitContext(posterior), group(posterior, "verdicts")
    if "category_code" not in stored or context.model is None:
        raise JudgeBudgetError(NO_CATEGORIES)
    verdicts, columns = record.restored(stored)
    code, names = pd.factorize(columns["category"], sort=True)
    within_limit("categories in a leaderboard or a gate", len(names), "Merge some of them.")
    design, rng, fits = context.data.design, np.random.default_rng(0), {}
    running = design.items.isin(ids(variable(posterior, "quality", "item_id"), "item_id"))
    for k, name in enumerate(names):
        own = verdicts.take(code == k)
        data = context.model.reduce(design, own)
        if not data.trusted[own.judge].any():
            data = replace(data, trusted=np.zeros(len(design.judges), bool))
        quality = context.model.approximate(data, 4000, rng)[0]["quality"]
        shown = running & np.isin(
            np.arange(len(running)), design.item_index[np.r_[own.first, own.second]]
        )
        if shown.sum() > 1:
            draws = {"quality": (("chain", "draw", "item_id"), quality[None][..., shown])}
            groups = {
                "posterior": xr.Dataset(draws, {"item_id": labels(design.items[shown])}),
                "constant_data": xr.Dataset({"row_count": data.rows.count.sum()}),
                "fitted": group(posterior, "fitted"),
            }
            fits[name or "(none)"] = xr.DataTree.from_dict(groups)
    return fits


def tally(posterior: xr.DataTree, system: str, by_category: bool = False) -> pd.DataFrame | None:
    """Count one of two systems' wins, ties and losses, for each judge; None for any other fit."""
    context, stored = FitContext(posterior), group(posterior, "verdicts")
    if not stored or context.model is None or len((design := context.data.design).items) != 2:
        return None
    verdicts, columns = record.restored(stored)
    if by_category and "category" not in columns:
        return None
    sign = battles.orientation(verdicts, design)[1] * (1 if system == design.items[0] else -1)
    lead, weight = (
        sign * (verdicts.p_first - 0.5),
        1 if verdicts.weight is None else verdicts.weight,
    )
    counts = pd.DataFrame({"wins": lead > 0, "ties": lead == 0, "losses": lead < 0}).mul(
        weight, axis=0
    )
    keys = []
    if by_category:
        keys.append(pd.Series(columns["category"], name="category").replace("", "(none)"))
    keys.append(pd.Series(design.judges[verdicts.judge], name="judge"))
    return counts.groupby(keys).sum().round().astype(int)
