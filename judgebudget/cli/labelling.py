"""The answers that a command chooses for people to label, and the files that show them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from judgebudget.acquisition import labels, sheets
from judgebudget.acquisition.pairs import next_pairs
from judgebudget.cli import flags, label_files, outputs
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.answers import CODE
from judgebudget.io.checks import generator, whole
from judgebudget.io.instruments import ASKED
from judgebudget.posterior import read
from judgebudget.posterior.read import job_of
from judgebudget.render.document import Table
from judgebudget.render.formats.text import show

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
    odd = [path for path in pages if path and path.suffix.lower() not in (".html", ".htm")]
    if odd:
        raise JudgeBudgetError(f"A page is an HTML file, so its name must end in .html: {odd[0]}.")
    return [sheet, tasks, tasks and tasks.with_suffix(".xml"), *pages]


def to_label(
    options: Namespace,
    posterior: xr.DataTree,
    default: int,
    between: Sequence[str] | None = None,
    criteria: Collection[str] = (),
) -> pd.DataFrame | None:
    """Return a sheet about the systems `between`, on these criteria; None if none is asked for.

    Any other files that show the answers are written.
    """
    n = count(options, default)
    if n is None:
        return None
    job = job_of(posterior)
    if job == "scores":
        raise JudgeBudgetError("For scores of items, plan the next calls with a budget.")
    if job == "comparisons":
        return _pairs_to_judge(options, posterior, n)
    fits = labels.fits_to_label(posterior, criteria)
    rows = sheets.with_texts(*labels.choose(fits, n, None, between, generator(options.seed)))
    task = sheets.LabellingTask(rows, [sheets.Criterion.of(fit.data) for fit in fits])
    return label_files.write(options, task, read.criteria(posterior))


def _pairs_to_judge(options: Namespace, posterior: xr.DataTree, n: int) -> pd.DataFrame:
    if getattr(options, "next_label_studio", None) or getattr(options, "next_page", None):
        raise JudgeBudgetError("Pages and Label Studio's tasks are for scores, not for verdicts.")
    first = next(iter(read.criteria(posterior).values()), posterior)
    return next_pairs(first, 1, n, costs=flags.costs(options), random_seed=options.seed)


def count(options: Namespace, default: int = A_WEEK) -> int | None:
    """Return how many answers are to be chosen; None if none are asked for."""
    if options.next is None:
        return default if any(files(options)) else None
    return whole(options.next, "--next")


def print_sheet(options: Namespace, sheet: pd.DataFrame | None) -> None:
    """Say where the chosen answers were written, or else show them."""
    if sheet is None:
        return
    paths = _named(options)
    if not label_files.can_be_shown(sheet):
        paths = [path for path in paths if path not in label_files.pages(options).values()]
    written = [str(path) for path in paths if path]
    if written:
        print(f"Wrote {len(sheet):,} rows to label to {', '.join(written)}.")
    elif len(sheet):
        show(in_short(sheet, "What to label next"))


def in_short(sheet: pd.DataFrame, title: str) -> Table:
    """Show a sheet without the columns that only a file needs."""
    shown = sheet.drop(columns=[CODE, ASKED, "context", "reference_answer"], errors="ignore")
    return Table(shown, title, most=100, index=False)
