"""From flags to a `SystemModel`, and from its fit to print."""

from argparse import Namespace
from typing import Any

import pandas as pd
import xarray as xr

from judgebudget.data import read_systems
from judgebudget.data.table import Table
from judgebudget.display import terminal
from judgebudget.errors import warn
from judgebudget.jobs import flags
from judgebudget.jobs.systems.audit import audit_judges
from judgebudget.jobs.systems.checks import label_sample
from judgebudget.models import SystemModel
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import criteria, group

MODEL = SystemModel


def recognises(table: Table) -> bool:
    """Tell whether `report` should take a table for this job. One of items is left to scores."""
    return "system" in table and "prompt" in table and "item" not in table


def settings(options: Namespace) -> dict[str, Any]:
    """Return the model's arguments that the flags give."""
    return flags.model_settings(options, scale=options.scale, prompts=options.prompts)


def read(options: Namespace) -> tuple[pd.DataFrame, Any]:
    """Return the table that the flags name, and the items or None."""
    table = flags.table(options, read_systems, criterion=options.criterion, judges=options.judge)
    return table, options.items


def print_answer(posterior: xr.DataTree, answer: pd.DataFrame, k: int | None) -> None:
    """Print the leaderboard, what the judges are worth, and the assumptions."""
    terminal.leaderboard(answer)
    for name, own in (criteria(posterior) or {"": posterior}).items():
        if "calibration" in group(own, "posterior"):
            audit = audit_judges(own)
            if len(audit.judges) and not name:
                terminal.table(
                    "Judges: with one's help, a label is worth this many plain ones", audit.judges
                )
            sample = label_sample(FitContext(own))
            prefix = f"{name}: " if name else ""
            if audit.warning:
                warn(prefix + audit.warning)
            if sample.status in ("warn", "fail"):
                warn(prefix + sample.detail)
    terminal.paragraph(" ".join(answer.attrs["assumptions"]))
