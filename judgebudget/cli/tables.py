"""What the commands that start from a table share, and the command `report`."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.cli import say, show
from judgebudget.cli.config import open_campaign
from judgebudget.data.checks import one_of, prices
from judgebudget.data.columns import Schema
from judgebudget.data.files import open_table
from judgebudget.data.sources import files_of
from judgebudget.registry import JOBS

# Above this, a fit may take long enough for silence to look like a hang.
_MANY_ROWS = 200_000


def _mapping(assignments: list[list[tuple[str, str]]]) -> dict[str, Any] | None:
    return dict(pair for group_ in assignments for pair in group_) or None


def read(options: Namespace, reader: Any, **more: Any) -> pd.DataFrame:
    """Read the table that the options name, and keep the judges that they name."""
    more |= {"encoding": options.encoding, "decimal": options.decimal}
    data = reader(options.file, failed=options.failed, columns=_mapping(options.column), **more)
    for judge in options.judge:
        one_of(judge, "judge", data["judge"].unique())
    data = data[data["judge"].isin(options.judge)] if options.judge else data
    if given := _mapping(options.costs):
        prices(given, data["judge"].unique())
    return data


def items(options: Namespace) -> pd.DataFrame | None:
    """Read the items that the options name."""
    return options.items and jb.read_items(
        options.items, encoding=options.encoding, decimal=options.decimal
    )


def fit(options: Namespace, model: Any, data: pd.DataFrame, method: str, known: Any) -> xr.DataTree:
    """Fit a model as the options say, with a word of warning if it will take a while."""
    if method == "nuts" or len(data) > _MANY_ROWS:
        slow = "; compiling can take a minute" if method == "nuts" else ""
        say("fitting", f"{len(data):,} rows by {method}{slow}")
    return model.fit(
        data, known, method=method, random_seed=options.seed, progressbar=sys.stderr.isatty()
    )


def covariates(options: Namespace) -> list[str]:
    """Return the covariates that the options name."""
    return [name for given in options.covariates for name in given.split(",")]


def costs(options: Namespace) -> dict[str, float] | None:
    """Return the prices that the options give."""
    given = _mapping(options.costs)
    return given and dict(zip(given, prices(given, given).tolist()))


def check_outputs(options: Namespace, *outputs: Any) -> None:
    """Refuse, before a long fit, to write over the input or into a folder that is not there."""
    inputs = {path.resolve() for path in (*files_of(options.file), options.items) if path}
    for path in filter(None, outputs):
        if path.resolve() in inputs:
            raise jb.JudgeBudgetError(f"{path} is an input; write to another file.")
        if not path.parent.is_dir():
            raise jb.JudgeBudgetError(f"Cannot write {path}: there is no folder {path.parent}.")


def readable(options: Namespace) -> Any:
    """Move the readable output to standard error when a CSV goes to standard output."""
    piped = "-" in (str(options.csv), str(options.plan_csv))
    return contextlib.redirect_stdout(sys.stderr if piped else sys.stdout)


def write(
    options: Namespace, posterior: xr.DataTree, answer: pd.DataFrame, plan: pd.DataFrame | None
) -> None:
    """Write the files that the options ask for."""
    if options.save:
        posterior.to_netcdf(options.save)
    if options.csv:
        show.export(answer.reset_index(), options.csv)
    if options.plan_csv and plan is not None:
        show.export(plan, options.plan_csv)


class Source(NamedTuple):
    """A posterior, a way to fit it again by another method, and the campaign that it is from."""

    posterior: xr.DataTree
    fit: Callable[[str], xr.DataTree] | None = None
    campaign: Any = None


def source(options: Namespace, jobs: list[str]) -> Source:
    """Get a posterior from a saved one, a campaign, or a table for the first job that takes it."""
    first, *others = files_of(options.file)
    with first.open("rb") as file:
        magic = b"" if others else file.read(6)
    if magic.startswith(b"\x89HDF"):
        return Source(jb.load_posterior(first))
    if magic == b"SQLite" or first.suffix == ".toml":
        campaign = open_campaign(first)
        refit = partial(campaign.fit, random_seed=options.seed)
        return Source(refit(options.method), refit, campaign)
    command = next((c for job in jobs[:-1] if (c := _command_for(job, options))), None)
    refit = partial((command or JOBS[jobs[-1]].part("command")).fit, options)
    return Source(refit(options.method), refit)


def _command_for(job: str, options: Namespace) -> Any:
    """Return a job's command module if the table is for it."""
    command = JOBS[job].part("command")
    try:
        table = open_table(
            files_of(options.file)[0], Schema(job, _mapping(options.column) or {}), options.encoding
        )
    except jb.JudgeBudgetError:
        return None
    return command if command.recognises(table) else None


def report(options: Namespace) -> None:
    """Write a report from a table, a saved posterior or a ledger."""
    check_outputs(options, options.out)
    posterior, fit, campaign = source(options, list(JOBS))
    other = None
    if isinstance(options.compare, str):
        other = jb.load_posterior(options.compare)
    elif options.compare:
        if fit is None:
            raise jb.JudgeBudgetError(
                "With a saved posterior, --compare needs the other one's file."
            )
        other = fit("nuts" if options.method == "laplace" else "laplace")
    planning = {"k": options.k, "costs": costs(options), "budget": options.budget}
    jb.write_report(posterior, options.out, compare_with=other, campaign=campaign, **planning)
    print(f"Wrote {options.out}")
