"""From a command's files and flags to a posterior: tables, a saved fit or a campaign.

Every file and flag is used, or else the user is told.
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import xarray as xr

from judgebudget.cli import flags, versions
from judgebudget.cli.messages import say
from judgebudget.cli.model_options import ADD_OPTIONS
from judgebudget.cli.models import JOBS
from judgebudget.decisions.direction import with_direction
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.answers import PEOPLE
from judgebudget.io.columns import Schema
from judgebudget.io.files import open_table
from judgebudget.io.kinds import is_history, kind_of
from judgebudget.io.sources import files_of
from judgebudget.models.base import Model
from judgebudget.posterior.read import criteria, job_of, load_posterior, one_criterion, settings
from judgebudget.posterior.write import leave_out

if TYPE_CHECKING:
    from judgebudget.campaign import Campaign

# Above this, a fit may take long enough for silence to look like a hang.
_MANY_ROWS = 200_000
# The flags that say how a table is read, and those that serve every kind of fit.
_READING = (
    "column",
    "failed",
    "decimal",
    "judge",
    "items",
    "map",
    "criteria",
    "measure",
    "no_position",
)
_FOR_ANY_FIT = ("criterion", "lower_is_better", "higher_is_better")


class Source(NamedTuple):
    """A posterior, a way to fit it again by another method, and the campaign that it is from."""

    posterior: xr.DataTree
    fit: Callable[[str], xr.DataTree] | None = None
    campaign: "Campaign | None" = None


def source(options: Namespace, jobs: list[str]) -> Source:
    """Get a posterior from a saved one, a campaign, or tables for the first job that takes them."""
    given = options.file if isinstance(options.file, list) else [options.file]
    kinds = {path: kind_of(path) for path in given}
    stored = [path for path in given if kinds[path] != "table"]
    others = Namespace(**vars(options) | {"file": [path for path in given if path not in stored]})
    if len(stored) > 1 or (others.file and "posterior" in kinds.values()):
        raise JudgeBudgetError(
            f"{stored[0]} cannot be joined with these other files: a saved fit takes no more data, "
            "and a campaign only tables. Give the tables that it was fitted to instead."
        )
    if not stored:
        opened = _from_tables(options, jobs)
    elif kinds[stored[0]] == "posterior":
        opened = _saved(stored[0], options)
    else:
        opened = _from_campaign(stored[0], others)
    job = job_of(opened.posterior)
    of_other_jobs = {flag for other in JOBS for flag in _defaults(other)} - {*_defaults(job)}
    _say_unused(options, sorted(of_other_jobs - {*_FOR_ANY_FIT}), f"a fit of {job}")
    posterior = _directed(opened.posterior, options)
    if getattr(options, "criterion", None):
        posterior = one_criterion(posterior, options.criterion)
    return opened._replace(posterior=posterior)


def _defaults(job: str) -> dict[str, Any]:
    """Return the flags of a job's model, with their defaults."""
    parser = ArgumentParser()
    ADD_OPTIONS[job](parser)
    return vars(parser.parse_args([]))


def _with_defaults(job: str, options: Namespace) -> Namespace:
    """Add the flags of a job that the command does not have."""
    return Namespace(**_defaults(job) | vars(options))


def _say_unused(options: Namespace, names: Iterable[str], what: str) -> None:
    values = {name: getattr(options, name, None) for name in names}
    given = [
        n for n, v in values.items() if v is not None and v is not False and v not in ([], "auto")
    ]
    if given:
        warn(
            f"{', '.join('--' + name.replace('_', '-') for name in given)} has no effect on {what}."
        )


def _directed(posterior: xr.DataTree, options: Namespace) -> xr.DataTree:
    """Give a fit the direction that the flags ask for, unless it was made with that."""
    lower = flags.direction(options) if hasattr(options, "lower_is_better") else None
    if lower is None or settings(posterior).get("lower_is_better") == lower:
        return posterior
    if options.criterion and isinstance(lower, dict) and not criteria(posterior):
        lower = lower.get(options.criterion)  # The flags may name criteria that were left out.
    return with_direction(posterior, lower)


def _saved(path: Path, options: Namespace) -> Source:
    posterior = load_posterior(path)
    stored = settings(posterior)
    job = job_of(posterior)
    of_flags = JOBS[job].settings(_with_defaults(job, options))
    if stored.get("threshold") is None:  # Otherwise the direction has decided what is a pass.
        of_flags.pop("lower_is_better", None)
    differing = [
        n for n, value in json.loads(json.dumps(of_flags)).items() if stored.get(n) != value
    ]
    if differing:
        raise JudgeBudgetError(
            f"{path} was fitted with another {listing(differing)}, which a saved fit "
            "cannot change. "
            "Leave the flag out, or fit the tables again."
        )
    _say_unused(options, (*_READING, "pointwise"), "a saved fit")
    if options.method not in ("laplace", posterior.attrs.get("method")):
        warn("--method has no effect on a saved fit.")
    return Source(posterior)


def _from_campaign(path: Path, options: Namespace) -> Source:
    from judgebudget.campaign.settings import for_more_data
    from judgebudget.cli.config import behind, open_campaign

    campaign = open_campaign(path)
    job = JOBS[campaign.model.job]
    completed = _with_defaults(campaign.model.job, options)
    model = for_more_data(campaign.model, campaign.status().index)
    model = replace(model, **job.settings(completed))
    more = None
    if options.file:
        whole = Namespace(**vars(completed) | {"judge": []})
        more = job.read(whole)[0]
    unused = ["items"] if options.file else [name for name in _READING if name != "judge"]
    _say_unused(options, (*unused, "pointwise"), "a campaign")
    stale = behind(path, campaign)
    if stale:
        warn(stale)

    def refit(method: str) -> xr.DataTree:
        posterior = campaign.fit(method, options.seed, model=model, data=more, only=options.judge)
        if stale:
            posterior["posterior"].attrs["stale"] = stale
            leave_out(posterior, [], [stale])
        return posterior

    return Source(refit(options.method), refit, campaign)


def _from_tables(options: Namespace, jobs: list[str]) -> Source:
    job = JOBS[next((name for name in jobs[:-1] if _takes(name, options)), jobs[-1])]
    of_flags = job.settings(options)
    has_page = bool(getattr(options, "next_page", None))
    if "scale" in of_flags and has_page:  # It is that of people's labels.
        of_flags.setdefault("reference", PEOPLE)
    model = job.model(**of_flags)  # A bad flag is refused before a long read.
    table, items = job.read(Namespace(**vars(options), versions=versions.needed(options)))
    # Labels may be still to come, so a gate's command need not change when they arrive.
    may_wait = options.command in ("gate", "compare", "label") or has_page
    awaited = [PEOPLE] if of_flags.get("reference") == PEOPLE and may_wait else []
    fit = partial(_fit, model, table, items, options, awaited)
    return Source(fit(options.method), fit)


def _takes(job: str, options: Namespace) -> bool:
    """Tell whether the first table is for this job."""
    if any(map(is_history, files_of(flags.files(options)))):
        return job == "systems"
    columns = flags.mapping(options.column) or {}
    try:
        schema = Schema(job, columns, options.judge, options.criteria or ())
        table = open_table(files_of(flags.files(options))[0], schema, options.encoding)
    except JudgeBudgetError:
        return False
    return JOBS[job].recognises(table)


def _fit(
    model: Model,
    table: pd.DataFrame,
    items: Any,
    options: Namespace,
    judges: list[str],
    method: str,
) -> xr.DataTree:
    """Fit a model, with a word of warning if it will take a while."""
    if method == "nuts" or len(table) > _MANY_ROWS:
        slow = "; compiling can take a minute" if method == "nuts" else ""
        say("fitting", f"{len(table):,} rows by {method}{slow}")
    pointwise = getattr(options, "pointwise", False)
    return model.fit(
        table,
        items,
        method=method,
        random_seed=options.seed,
        judges=judges,
        log_likelihood=pointwise,
        posterior_predictive=pointwise,
        progressbar=sys.stderr.isatty(),
    )
