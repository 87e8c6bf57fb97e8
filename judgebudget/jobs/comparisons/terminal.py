"""From flags to a `BradleyTerry`, and from its fit to print."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from judgebudget.acquisition.pairs import next_pairs
from judgebudget.decisions.rankings import expected_recall
from judgebudget.decisions.standings.verdicts import tally
from judgebudget.display import terminal
from judgebudget.errors import JudgeBudgetError, warn
from judgebudget.io import read_comparisons
from judgebudget.io.checks import top_size
from judgebudget.io.columns import find_column
from judgebudget.io.export import printable
from judgebudget.io.readers import of_criterion
from judgebudget.io.table import Table
from judgebudget.jobs import feature_section, flags
from judgebudget.jobs.comparisons import by_group
from judgebudget.jobs.comparisons.audit import audit_bias
from judgebudget.models import BradleyTerry
from judgebudget.posterior.read import assumptions, criteria

MODEL = BradleyTerry


def recognises(table: Table) -> bool:
    """Tell whether a table that has this job's columns is meant for it.

    Without a column of winners, `a` and `b` may be the judges of a table of items.
    """
    has_verdicts = table.wide is not None or "winner" in table or "p_first" in table
    return has_verdicts or not any(find_column(table.frame, n) for n in ("item", "system", "id"))


def settings(options: Namespace) -> dict[str, Any]:
    """Return the model's arguments that the flags give."""
    return flags.model_settings(options, features=options.features)


def read(options: Namespace) -> tuple[pd.DataFrame, Any]:
    """Return the table that the flags name, and the items or None."""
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


def print_answer(posterior: xr.DataTree, answer: pd.DataFrame, k: int | None) -> None:
    """Print the top k, its nearest rivals, the judges' biases and the assumptions."""
    if k is None or "p_top_k" not in answer:
        leader = answer.index.get_level_values("system")[0]
        if (counts := tally(posterior, leader, "category" in answer.index.names)) is not None:
            terminal.table(f"The wins, ties and losses of {printable(leader)}", counts)
        terminal.leaderboard(answer)
        terminal.paragraph(" ".join(answer.attrs["assumptions"]))
        return
    if answer.index.nlevels > 1:
        by_group.print_best(answer, k)
        audit = audit_bias(posterior)
    else:
        recall = f"expected recall {expected_recall(posterior, k):.2f}; 90% intervals"
        terminal.table(f"Top {k} of {len(answer):,} ({recall})", answer[:k], k)
        terminal.table("Nearest rivals", answer[k : k + 3])
        audit = audit_bias(posterior, k)
    if len(audit.effects):
        effects = audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format))
        effects = effects if audit.ranking is not None else effects.drop(columns="per_unit")
        terminal.table(
            "Judges' biases, in logits: for the first position, or for one sd of a covariate",
            effects,
        )
    if audit.ranking is not None and len(audit.ranking) > k:
        terminal.table(f"The top {k} with and without the correction", audit.ranking)
    feature_section.print_shares(posterior)
    terminal.paragraph(" ".join(assumptions(posterior)))
    if audit.warning:
        warn(audit.warning)


def to_ask(
    options: Namespace,
    posterior: xr.DataTree,
    count: int,
    between: Sequence[str] | None,
    wanted: Collection[str],
) -> pd.DataFrame:
    """Return the next pairs."""
    if getattr(options, "next_label_studio", None) or getattr(options, "next_page", None):
        raise JudgeBudgetError("Pages and Label Studio's tasks are for scores, not for verdicts.")
    first = next(iter(criteria(posterior).values()), posterior)
    return next_pairs(first, 1, count, costs=flags.costs(options), random_seed=options.seed)
