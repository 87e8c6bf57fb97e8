"""From a command's files and flags to a posterior: tables, a saved fit or a campaign."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import xarray as xr

from judgebudget.cli.messages import say
from judgebudget.data.columns import Schema
from judgebudget.data.files import open_table
from judgebudget.data.sources import files_of
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs import JOBS, flags
from judgebudget.jobs.protocol import Job
from judgebudget.models.base import Model
from judgebudget.posterior.read import load_posterior

if TYPE_CHECKING:
    from judgebudget.campaign import Campaign

# Above this, a fit may take long enough for silence to look like a hang.
_MANY_ROWS = 200_000


class Source(NamedTuple):
    """A posterior, a way to fit it again by another method, and the campaign that it is from."""

    posterior: xr.DataTree
    fit: Callable[[str], xr.DataTree] | None = None
    campaign: "Campaign | None" = None


def source(options: Namespace, jobs: list[str]) -> Source:
    """Get a posterior from a saved one, a campaign, or a table for the first job that takes it."""
    first, *others = files_of(options.file)
    with first.open("rb") as file:
        magic = b"" if others else file.read(6)
    if magic.startswith(b"\x89HDF"):
        return Source(load_posterior(first))
    if magic == b"SQLite" or first.suffix == ".toml":
        from judgebudget.cli.config import open_campaign

        campaign = open_campaign(first)
        refit = partial(campaign.fit, random_seed=options.seed)
        return Source(refit(options.method), refit, campaign)
    job = next((JOBS[name] for name in jobs[:-1] if _takes(JOBS[name], options)), JOBS[jobs[-1]])
    model = job.terminal.MODEL(**job.terminal.settings(options))
    refit = partial(_fit, model, *job.terminal.read(options), options.seed)
    return Source(refit(options.method), refit)


def _takes(job: Job, options: Namespace) -> bool:
    """Tell whether the first table is for this job."""
    try:
        schema = Schema(job.name, flags.mapping(options.column) or {})
        table = open_table(files_of(options.file)[0], schema, options.encoding)
    except JudgeBudgetError:
        return False
    return job.terminal.recognises(table)


def _fit(model: Model, table: pd.DataFrame, items: Any, seed: int, method: str) -> xr.DataTree:
    """Fit a model, with a word of warning if it will take a while."""
    if method == "nuts" or len(table) > _MANY_ROWS:
        slow = "; compiling can take a minute" if method == "nuts" else ""
        say("fitting", f"{len(table):,} rows by {method}{slow}")
    return model.fit(table, items, method=method, random_seed=seed, progressbar=sys.stderr.isatty())
