"""The answers that a command chooses for people to label, and the files that show them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from judgebudget.cli import outputs
from judgebudget.display import terminal
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.answers import CODE
from judgebudget.io.checks import whole
from judgebudget.io.instruments import ASKED
from judgebudget.jobs import job_of
from judgebudget.jobs.systems import label_files

# The labels that a team gets in a week.
A_WEEK = 60


def _named(options: Namespace) -> list[Path | None]:
    tasks = getattr(options, "next_label_studio", None)
    return [options.plan_csv, tasks, *label_files.pages(options).values()]


def files(options: Namespace) -> list[Path | None]:
    """Return the files that are to be written. A sheet replaces only a sheet."""
    sheet, tasks, *pages = _named(options)
    for path in (sheet, tasks):
        if path and path.is_file() and not outputs.is_sheet(path):
            raise JudgeBudgetError(f"{path} exists, and may hold labels; write to another file.")
    if odd := [path for path in pages if path and path.suffix.lower() not in (".html", ".htm")]:
        raise JudgeBudgetError(f"A page is an HTML file, so its name must end in .html: {odd[0]}.")
    return [sheet, tasks, tasks and tasks.with_suffix(".xml"), *pages]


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
    if written := [str(path) for path in _named(options) if path]:
        print(f"Wrote {len(sheet):,} rows to label to {', '.join(written)}.")
    else:
        terminal.table("What to label next", in_short(sheet), index=False)


def in_short(sheet: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns of a sheet that only a file needs."""
    return sheet.drop(columns=[CODE, ASKED, "context", "reference_answer"], errors="ignore")
