"""Which prompts tell nothing, and which may have a wrong key."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import warn
from judgebudget.posterior.read import one_criterion

# With fewer systems, a sound prompt often runs against their order by chance.
_FEWEST_SYSTEMS = 8
# A prompt is suspect if its correlation is this many standard errors below zero.
_SUSPECT = 1.65


def audit_prompts(posterior: xr.DataTree, *, criterion: str | None = None) -> pd.DataFrame:
    """Find the prompts that tell nothing, and those that strong systems fail and weak ones pass.

    `discrimination` is the item-rest correlation of classical test theory: over the systems,
    between their scores on this prompt and their means on the others. It is 0 where all score
    alike.

    Parameters
    ----------
    posterior : DataTree
        A fit of `SystemModel`.
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    DataFrame
        Index prompt, lowest discrimination first. Columns discrimination, mean, systems, and flag:
        "all pass", "all fail", "all alike", "suspect" (check its key) or "". With too few systems
        none is called suspect, and a warning and ``attrs["assumptions"]`` say so.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> suspect = jb.audit_prompts(posterior).query("flag == 'suspect'")
    """
    fit = SystemFit.required(one_criterion(posterior, criterion), "An audit of prompts")
    model = fit.data.model
    grid = fit.grid
    scored = grid.by_cell(fit.data.scored) | (fit.covered & grid.by_cell(fit.data.failed))
    values: Any = np.ma.array(fit.estimator.values, mask=~scored)
    # Taking out each prompt's mean keeps a system that answered only easy ones from looking strong.
    centred = values - values.mean(axis=0)
    rest = centred.sum(axis=1, keepdims=True) - centred
    rest = rest / np.maximum(scored.sum(axis=1, keepdims=True) - 1, 1)
    rest -= rest.mean(axis=0)
    product = np.sqrt((centred**2).sum(axis=0) * (rest**2).sum(axis=0)) + 1e-12
    count = scored.sum(axis=0)
    mean = values.mean(axis=0).filled(np.nan)
    # Predicted labels differ a little even where every judge gave every system the same score.
    alike = (values.max(axis=0) - values.min(axis=0) < model.sizes.increment / 4).filled(False) & (
        count > 1
    )
    discrimination = np.where(alike, 0, ((centred * rest).sum(axis=0) / product).filled(np.nan))
    best, worst = (model.ends or (np.nan, np.nan))[:: 1 if fit.data.lower_is_better else -1]
    flags = {
        "all pass": alike & (np.abs(mean - best) < model.sizes.increment / 4),
        "all fail": alike & (np.abs(mean - worst) < model.sizes.increment / 4),
        "all alike": alike,
        "suspect": (count >= _FEWEST_SYSTEMS)
        & (discrimination * np.sqrt(np.maximum(count - 1, 0)) < -_SUSPECT),
    }
    columns = {"discrimination": discrimination, "mean": mean, "systems": count}
    table = pd.DataFrame(columns, grid.prompts.rename("prompt"))
    table["flag"] = np.select(list(flags.values()), list(flags), "")
    first_tries = np.searchsorted(grid.prompt[grid.system == 0], np.arange(len(table)))
    texts = fit.texts(first_tries)
    if "prompt_text" in texts:
        table["prompt_text"] = texts["prompt_text"]
    table = table.sort_values("discrimination", kind="stable")
    table.attrs["assumptions"] = []
    if len(grid.systems) < _FEWEST_SYSTEMS:
        caution = (
            f"Too few systems ({len(grid.systems)}) to tell which prompts run against the others: "
            f"that takes {_FEWEST_SYSTEMS} or more. Discrimination is mostly chance here."
        )
        table.attrs["assumptions"].append(caution)
        warn(caution)
    return table
