"""From a command's flags to a model and its table, for each job."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from judgebudget.cli import flags
from judgebudget.io.checks import OTHERS, top_size
from judgebudget.io.columns import find_column
from judgebudget.io.table import Table
from judgebudget.models.comparisons.model import BradleyTerry
from judgebudget.models.scores.model import ScoreModel
from judgebudget.models.systems.model import SystemModel
from judgebudget.readers.read import of_criterion, read_comparisons, read_scores, read_systems

type Tables = tuple[pd.DataFrame, Any]


class Job(NamedTuple):
    """A model and its public `reader`, and the functions that give them what the flags say.

    `recognises` tells whether a table that has the job's columns is meant for it. `settings`
    returns the model's arguments, and `read` the table and the items or None.
    """

    model: Any
    reader: Callable[..., pd.DataFrame]
    recognises: Callable[[Table], bool]
    settings: Callable[[Namespace], dict[str, Any]]
    read: Callable[[Namespace], Tables]


def _holds_verdicts(table: Table) -> bool:
    """Without a column of winners, `a` and `b` may be the judges of a table of items."""
    if table.wide is not None or "winner" in table or "p_first" in table:
        return True
    return not any(find_column(table.frame, name) for name in ("item", "system", "id"))


def _comparison_settings(options: Namespace) -> dict[str, Any]:
    return flags.model_settings(options, features=options.features)


def _read_comparisons(options: Namespace) -> Tables:
    table = flags.table(
        options,
        read_comparisons,
        order_known=not options.no_position,
        criteria=options.criteria or (),
    )
    table = of_criterion(table, options.criterion)
    if getattr(options, "k", None) is not None and not options.items:
        top_size(options.k, pd.concat([table["first"], table["second"]]).nunique())
    return table, flags.items(options)


def _holds_systems(table: Table) -> bool:
    return "system" in table and "prompt" in table and "item" not in table


def _system_settings(options: Namespace) -> dict[str, Any]:
    names = ("scale", "prompts", "repeats", "failed_as", "likelihood", "same_calibration")
    given = {name: getattr(options, name) for name in names}
    threshold = flags.by_criterion(options.threshold)
    given["threshold"] = threshold[OTHERS] if threshold and [*threshold] == [OTHERS] else threshold
    return flags.model_settings(options, **given, lower_is_better=flags.direction(options))


def _read_systems(options: Namespace) -> Tables:
    table = flags.table(
        options,
        read_systems,
        criterion=options.criterion,
        criteria=options.criteria or (),
        measures=options.measure or (),
        versions=getattr(options, "versions", None),
    )
    return table, options.items


def _score_settings(options: Namespace) -> dict[str, Any]:
    return flags.model_settings(
        options,
        scale=options.scale,
        judges_agree=options.judges_agree or None,
        likelihood=options.likelihood,
        features=options.features,
    )


def _read_scores(options: Namespace) -> Tables:
    return flags.table(options, read_scores, scale=options.scale), flags.items(options)


# A table is offered to the jobs in this order, so the one that asks least of it comes last.
JOBS = {
    "comparisons": Job(
        BradleyTerry, read_comparisons, _holds_verdicts, _comparison_settings, _read_comparisons
    ),
    "systems": Job(SystemModel, read_systems, _holds_systems, _system_settings, _read_systems),
    "scores": Job(ScoreModel, read_scores, lambda _: True, _score_settings, _read_scores),
}
