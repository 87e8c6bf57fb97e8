"""The answers that a command chooses for people to label, and the files that show them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from judgebudget.cli import outputs
from judgebudget.data.answers import CODE
from judgebudget.data.instruments import ASKED
from judgebudget.jobs import job_of


def files(options: Namespace) -> list[Path | None]:
    """Return the files that are to be written, none of which may hold labels already."""
    tasks = getattr(options, "next_label_studio", None)
    for path in (options.plan_csv, tasks):
        outputs.refuse_filled_sheet(path)
    return [options.plan_csv, tasks, tasks and tasks.with_suffix(".xml")]


def to_label(
    options: Namespace,
    posterior: xr.DataTree,
    default: int,
    between: Sequence[str] | None = None,
    wanted: Collection[str] = (),
) -> pd.DataFrame | None:
    """Return the job's sheet, having written any other files. None if none is asked for."""
    if options.next is None and not any(files(options)):
        return None
    count = default if options.next is None else options.next
    return job_of(posterior).terminal.to_ask(options, posterior, count, between, wanted)


def in_short(sheet: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns of a sheet that only a file needs."""
    return sheet.drop(columns=[CODE, ASKED, "context", "reference_answer"], errors="ignore")
