"""The answers that a command chooses for people to label, and the files that show them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from judgebudget.cli import outputs
from judgebudget.data.answers import CODE
from judgebudget.data.checks import whole
from judgebudget.data.instruments import ASKED
from judgebudget.display import terminal
from judgebudget.jobs import job_of

# The labels that a team gets in a week.
A_WEEK = 60


def _named(options: Namespace) -> list[Path | None]:
    return [getattr(options, name, None) for name in ("plan_csv", "next_label_studio")]


def files(options: Namespace) -> list[Path | None]:
    """Return the files that are to be written, none of which may hold labels already."""
    sheet, tasks = _named(options)
    for path in (sheet, tasks):
        outputs.refuse_filled_sheet(path)
    return [sheet, tasks, tasks and tasks.with_suffix(".xml")]


def to_label(
    options: Namespace,
    posterior: xr.DataTree,
    default: int,
    between: Sequence[str] | None = None,
    wanted: Collection[str] = (),
) -> pd.DataFrame | None:
    """Return the job's sheet, having written any other files. None if none is asked for."""
    if (n := count(options, default)) is None:
        return None
    return job_of(posterior).terminal.to_ask(options, posterior, n, between, wanted)


def count(options: Namespace, default: int = A_WEEK) -> int | None:
    """Return how many answers are to be chosen; None if none are asked for."""
    if options.next is None:
        return default if any(files(options)) else None
    return whole(options.next, "--next")


def print_sheet(options: Namespace, sheet: pd.DataFrame | None) -> None:
    """Say where the chosen answers were written, or else show them."""
    if sheet is None:
        return
    if written := next(filter(None, _named(options)), None):
        print(f"Wrote {len(sheet):,} rows to label to {written}.")
    else:
        terminal.table("What to label next", in_short(sheet), index=False)


def in_short(sheet: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns of a sheet that only a file needs."""
    return sheet.drop(columns=[CODE, ASKED, "context", "reference_answer"], errors="ignore")
