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

from judgebudget.cli import versions
from judgebudget.cli.messages import say
from judgebudget.data.answers import PEOPLE
from judgebudget.data.columns import Schema
from judgebudget.data.files import open_table
from judgebudget.data.readers import of_criterion
from judgebudget.data.records.files import is_history
from judgebudget.data.records.source import ALIASES
from judgebudget.data.sources import files_of
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.jobs import JOBS, flags, job_of
from judgebudget.jobs.protocol import Job
from judgebudget.models.base import Model
from judgebudget.models.systems.preparation import direction
from judgebudget.posterior.read import criteria, group, load_posterior, settings
from judgebudget.posterior.write import leave_out, side_by_side

if TYPE_CHECKING:
    from judgebudget.campaign import Campaign

# Above this, a fit may take long enough for silence to look like a hang.
_MANY_ROWS = 200_000
# The flags that say how a table is read, and those that serve every kind of fit.
_READING = ("column", "failed", "decimal", "judge", "items", "map", "measure", "no_position")
_FOR_ANY_FIT = ("criterion", "lower_is_better", "higher_is_better")


class Source(NamedTuple):
    """A posterior, a way to fit it again by another method, and the campaign that it is from."""

    posterior: xr.DataTree
    fit: Callable[[str], xr.DataTree] | None = None
    campaign: "Campaign | None" = None


def source(options: Namespace, jobs: list[str], for_gate: bool = False) -> Source:
    """Get a posterior from a saved one, a campaign, or tables for the first job that takes them."""
    given = options.file if isinstance(options.file, list) else [options.file]
    kinds = {path: kind(path) for path in given}
    stored = [path for path in given if kinds[path]]
    others = Namespace(**vars(options) | {"file": [path for path in given if not kinds[path]]})
    if len(stored) > 1 or (others.file and "posterior" in kinds.values()):
        raise JudgeBudgetError(
            f"{stored[0]} cannot be joined with these other files: a saved fit takes no more data, "
            "and a campaign only tables. Give the tables that it was fitted to instead."
        )
    if not stored:
        found = _from_tables(options, jobs, for_gate)
    elif kinds[stored[0]] == "posterior":
        found = _saved(stored[0], options)
    else:
        found = _from_campaign(stored[0], others, for_gate)
    job = job_of(next(iter(criteria(found.posterior).values()), found.posterior))
    foreign = {flag for other in JOBS.values() for flag in _flags_of(other)} - {*_flags_of(job)}
    _say_unused(options, sorted(foreign - {*_FOR_ANY_FIT}), f"a fit of {job.name}")
    _redirect(found.posterior, options)
    return found


def kind(path: Path) -> str | None:
    """Tell whether a file is a "campaign" or a "posterior"; None for a table."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == b"SQLite" or path.suffix == ".toml":
        return "campaign"
    return "posterior" if magic.startswith(b"\x89HDF") else None


def _flags_of(job: Job) -> list[str]:
    job.add_options(parser := ArgumentParser())
    return list(vars(parser.parse_args([])))


def _say_unused(options: Namespace, names: Iterable[str], what: str) -> None:
    values = {name: getattr(options, name, None) for name in names}
    given = [
        n for n, v in values.items() if v is not None and v is not False and v not in ([], "auto")
    ]
    if given:
        warn(
            f"{', '.join('--' + name.replace('_', '-') for name in given)} has no effect on {what}."
        )


def _redirect(posterior: xr.DataTree, options: Namespace) -> None:
    """Give a fit the direction that the flags ask for. No draw depends on it."""
    if not hasattr(options, "lower_is_better") or (wanted := flags.direction(options)) is None:
        return
    name = group(posterior, "constant_data").attrs.get("criterion") or options.criterion or ""
    fits = criteria(posterior) or {name: posterior}
    for name, fit in fits.items():
        # Under --criterion, the flags may name criteria that were left out.
        known = (
            wanted if options.criterion and isinstance(wanted, dict) else list(filter(None, fits))
        )
        lower = direction(wanted, name, known)
        if "threshold" in group(fit, "constant_data").attrs:  # More passes are always better.
            continue
        if lower is None or lower == bool(group(fit, "fitted").attrs.get("lower_is_better")):
            continue
        fit["fitted"] = group(fit, "fitted").assign_attrs(lower_is_better=int(lower))
        fit["constant_data"].attrs["lower_is_better"] = int(lower)
        stated = [
            text for text in json.loads(fit.attrs["assumptions"]) if text != "Lower is better."
        ]
        fit.attrs["assumptions"] = json.dumps(stated + ["Lower is better."] * lower)


def _saved(path: Path, options: Namespace) -> Source:
    posterior = load_posterior(path)
    stored = settings(posterior)
    wanted = _settings(job_of(next(iter(criteria(posterior).values()), posterior)), options)
    if stored.get("threshold") is None:  # Otherwise the direction has decided what is a pass.
        wanted.pop("lower_is_better", None)
    if differing := [
        n for n, value in json.loads(json.dumps(wanted)).items() if stored.get(n) != value
    ]:
        raise JudgeBudgetError(
            f"{path} was fitted with another {listing(differing)}, which a saved fit "
            "cannot change. "
            "Leave the flag out, or fit the tables again."
        )
    _say_unused(options, _READING, "a saved fit")
    if options.method not in ("laplace", posterior.attrs.get("method")):
        warn("--method has no effect on a saved fit.")
    return Source(posterior)


def _settings(job: Job, options: Namespace) -> dict[str, Any]:
    """Return the model's arguments, also where the command has none of this job's flags."""
    return job.terminal.settings(_with_defaults(job, options))


def _with_defaults(job: Job, options: Namespace) -> Namespace:
    job.add_options(parser := ArgumentParser())
    return Namespace(**vars(parser.parse_args([])) | vars(options))


def _from_campaign(path: Path, options: Namespace, for_gate: bool) -> Source:
    from judgebudget.cli.config import behind, open_campaign

    campaign = open_campaign(path)
    job = JOBS[campaign.model.job]
    model = replace(campaign.model, **_settings(job, options))
    more = None
    if options.file:
        whole = Namespace(**vars(_with_defaults(job, options)) | {"judge": []})
        more = job.terminal.read(whole)[0]
        if for_gate and model.reference is None and (more["judge"] == PEOPLE).any():
            model = replace(model, reference=PEOPLE)
    unused = ["items"] if options.file else [name for name in _READING if name != "judge"]
    _say_unused(options, unused, "a campaign")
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


def _from_tables(options: Namespace, jobs: list[str], for_gate: bool) -> Source:
    job = next((JOBS[name] for name in jobs[:-1] if _takes(JOBS[name], options)), JOBS[jobs[-1]])
    wanted = job.terminal.settings(options)
    if "scale" in wanted and getattr(options, "next_page", None):  # It is that of people's labels.
        wanted.setdefault("reference", PEOPLE)
    job.terminal.MODEL(**wanted)  # A bad flag is refused before a long read.
    table, items = job.terminal.read(Namespace(**vars(options), versions=versions.wanted(options)))
    table = versions.for_a_verdict(table, options)
    judges = set(table["judge"].unique()) if for_gate or ALIASES in table.attrs else set()
    if PEOPLE in judges and len(judges) > 1 and "reference" not in wanted:
        wanted["reference"] = PEOPLE
    # Labels may be still to come, so a gate's command need not change when they arrive.
    awaited = [PEOPLE] * (
        wanted.get("reference") == PEOPLE and bool(for_gate or getattr(options, "next_page", None))
    )
    fit = partial(_fit, job.terminal.MODEL(**wanted), table, items, options.seed, awaited, for_gate)
    return Source(fit(options.method), fit)


def _takes(job: Job, options: Namespace) -> bool:
    """Tell whether the first table is for this job."""
    if any(map(is_history, files_of(flags.files(options)))):
        return job.name == "systems"
    try:
        schema = Schema(job.name, flags.mapping(options.column) or {})
        table = open_table(files_of(flags.files(options))[0], schema, options.encoding)
    except JudgeBudgetError:
        return False
    return job.terminal.recognises(table)


def _fit(
    model: Model,
    table: pd.DataFrame,
    items: Any,
    seed: int,
    judges: list[str],
    apart: bool,
    method: str,
) -> xr.DataTree:
    """Fit a model, with a word of warning if it will take a while. Criteria may be kept `apart`."""
    if method == "nuts" or len(table) > _MANY_ROWS:
        slow = "; compiling can take a minute" if method == "nuts" else ""
        say("fitting", f"{len(table):,} rows by {method}{slow}")
    fit = partial(
        model.fit, items=items, method=method, random_seed=seed, progressbar=sys.stderr.isatty()
    )
    names = sorted(table["criterion"].dropna().unique()) if apart and "criterion" in table else []
    if len(names) > 1 and not model.fits_criteria_apart:
        judges = [*judges, *table["judge"].unique()]
        return side_by_side(
            {
                str(n): fit(of_criterion(table.astype({"criterion": "str"}), str(n)), judges=judges)
                for n in names
            }
        )
    return fit(table, judges=judges)
