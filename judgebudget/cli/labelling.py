"""The answers that a command chooses for people to label, and the files that show them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.acquisition import labels, sheets
from judgebudget.cli import outputs
from judgebudget.data.answers import CODE
from judgebudget.data.checks import generator
from judgebudget.data.instruments import ASKED
from judgebudget.jobs import flags
from judgebudget.posterior.read import criteria
from judgebudget.summaries.system_draws import qualities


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
    """Write any tasks, and return the sheet; or for verdicts the next pairs. None if not asked."""
    tasks = getattr(options, "next_label_studio", None)
    if options.next is None and not options.plan_csv and not tasks:
        return None
    count = default if options.next is None else options.next
    if qualities(first := next(iter(criteria(posterior).values()), posterior)) is not None:
        if tasks:
            raise jb.JudgeBudgetError("Label Studio's tasks are for scores, not for verdicts.")
        return jb.next_pairs(first, 1, count, costs=flags.costs(options), random_seed=options.seed)
    fits = labels.fits_to_label(posterior, wanted)
    rows = sheets.with_texts(*labels.choose(fits, count, None, between, generator(options.seed)))
    asked = list(map(sheets.Criterion.of, fits))
    if tasks:
        tasks.write_text(sheets.label_studio_tasks(rows, asked), encoding="utf-8")
        config = sheets.label_studio_config(rows, asked)
        tasks.with_suffix(".xml").write_text(config, encoding="utf-8")
    return sheets.sheet(rows, asked)


def in_short(sheet: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns of a sheet that only a file needs."""
    return sheet.drop(columns=[CODE, ASKED, "context", "reference_answer"], errors="ignore")
