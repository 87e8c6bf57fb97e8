"""From flags to a `SystemModel`, and from its fit to print."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from judgebudget.acquisition import labels, sheets
from judgebudget.display import terminal
from judgebudget.errors import warn
from judgebudget.io import read_systems
from judgebudget.io.checks import OTHERS, generator
from judgebudget.io.table import Table
from judgebudget.jobs import flags
from judgebudget.jobs.systems import label_files
from judgebudget.jobs.systems.audit import audit
from judgebudget.models import SystemModel
from judgebudget.posterior.read import criteria, group

MODEL = SystemModel


def recognises(table: Table) -> bool:
    """Tell whether `report` should take a table for this job. One of items is left to scores."""
    return "system" in table and "prompt" in table and "item" not in table


def settings(options: Namespace) -> dict[str, Any]:
    """Return the model's arguments that the flags give."""
    names = ("scale", "prompts", "repeats", "failed_as", "likelihood", "same_calibration")
    given = {name: getattr(options, name) for name in names}
    threshold = flags.by_criterion(options.threshold) or {}
    given["threshold"] = threshold[OTHERS] if [*threshold] == [OTHERS] else threshold or None
    return flags.model_settings(options, **given, lower_is_better=flags.direction(options))


def read(options: Namespace) -> tuple[pd.DataFrame, Any]:
    """Return the table that the flags name, and the items or None."""
    table = flags.table(
        options,
        read_systems,
        criterion=options.criterion,
        criteria=options.criteria or (),
        measures=options.measure or (),
        versions=getattr(options, "versions", None),
    )
    return table, options.items


def print_answer(posterior: xr.DataTree, answer: pd.DataFrame, k: int | None) -> None:
    """Print the leaderboard, what the judges are worth, and the assumptions."""
    terminal.leaderboard(answer)
    for name, fit in (criteria(posterior) or {"": posterior}).items():
        if "calibration" in group(fit, "posterior"):
            found = audit(fit)
            if len(found.judges) and not name:
                title = "Judges: with one's help, a label is worth this many plain ones"
                terminal.table(title, found.headline)
            if found.warning:
                warn(f"{name}: {found.warning}" if name else found.warning)
    terminal.paragraph(" ".join(answer.attrs["assumptions"]))


def to_ask(
    options: Namespace,
    posterior: xr.DataTree,
    count: int,
    between: Sequence[str] | None,
    wanted: Collection[str],
) -> pd.DataFrame:
    """Return the sheet of answers to label, and write the other files that show them."""
    fits = labels.fits_to_label(posterior, wanted)
    rows = sheets.with_texts(*labels.choose(fits, count, None, between, generator(options.seed)))
    return label_files.write(
        options, sheets.Asked(rows, [sheets.Criterion.of(one.data) for one in fits])
    )
