"""From flags to a `ScoreModel`, and from its fit to print."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from judgebudget.decisions.scores import judge_summary
from judgebudget.display import terminal
from judgebudget.errors import JudgeBudgetError
from judgebudget.io import read_scores
from judgebudget.io.table import Table
from judgebudget.jobs import feature_section, flags
from judgebudget.models import ScoreModel
from judgebudget.posterior.read import assumptions

MODEL = ScoreModel


def recognises(table: Table) -> bool:
    """Tell whether a table that has this job's columns is meant for it."""
    return True


def settings(options: Namespace) -> dict[str, Any]:
    """Return the model's arguments that the flags give."""
    return flags.model_settings(
        options,
        scale=options.scale,
        judges_agree=options.judges_agree or None,
        likelihood=options.likelihood,
        features=options.features,
    )


def read(options: Namespace) -> tuple[pd.DataFrame, Any]:
    """Return the table that the flags name, and the items or None."""
    table = flags.table(options, read_scores, scale=options.scale)
    return table, flags.items(options)


def print_answer(posterior: xr.DataTree, answer: pd.DataFrame, k: int | None) -> None:
    """Print the estimates, the judges and the assumptions."""
    terminal.table(
        f"Estimates for {len(answer):,} items (90% intervals)",
        answer.sort_values("mean", ascending=False),
    )
    terminal.table("Judges", judge_summary(posterior))
    feature_section.print_shares(posterior)
    terminal.paragraph(" ".join(assumptions(posterior)))


def to_ask(
    options: Namespace,
    posterior: xr.DataTree,
    count: int,
    between: Sequence[str] | None,
    wanted: Collection[str],
) -> pd.DataFrame:
    """Refuse, since the calls for items are planned by their price."""
    raise JudgeBudgetError("For scores of items, plan the next calls with a budget.")
