"""What the commands that start from a table share, and the command `report`."""

import contextlib
import sys
from argparse import Namespace
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.cli import say, show
from judgebudget.cli.config import open_campaign
from judgebudget.data.checks import one_of, prices
from judgebudget.data.files import kind_of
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


def fit(options: Namespace, model: Any, data: pd.DataFrame, method: str) -> xr.DataTree:
    """Fit a model as the options say, with a word of warning if it will take a while."""
    text = {"encoding": options.encoding, "decimal": options.decimal}
    items = jb.read_items(options.items, **text) if options.items else None
    if method == "nuts" or len(data) > _MANY_ROWS:
        slow = "; compiling can take a minute" * (method == "nuts")
        say("fitting", f"{len(data):,} rows by {method}{slow}")
    return model.fit(
        data, items, method=method, random_seed=options.seed, progressbar=sys.stderr.isatty()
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
    inputs = {path.resolve() for path in (options.file, options.items) if path}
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


def report(options: Namespace) -> None:
    """Write a report from a table, a saved posterior or a ledger."""
    check_outputs(options, options.out)
    with options.file.open("rb") as file:
        magic = file.read(6)
    campaign, fit, other = None, None, None
    if magic == b"SQLite" or options.file.suffix == ".toml":
        campaign = open_campaign(options.file)
        fit = partial(campaign.fit, random_seed=options.seed)
    elif not magic.startswith(b"\x89HDF"):
        kind = kind_of(options.file, list(JOBS), _mapping(options.column), options.encoding)
        fit = partial(JOBS[kind].part("command").fit, options)
    posterior = fit(options.method) if fit else jb.load_posterior(options.file)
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
