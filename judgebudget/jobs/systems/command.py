"""The commands `leaderboard` and `compare`."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.cli import show, tables
from judgebudget.data.columns import Schema
from judgebudget.data.export import number, printable
from judgebudget.data.files import open_table
from judgebudget.data.table import Table
from judgebudget.diagnostics.context import FitContext
from judgebudget.errors import warn
from judgebudget.jobs.systems.checks import label_sample
from judgebudget.posterior.read import criteria, group, job, one_criterion
from judgebudget.report import plain
from judgebudget.standings.gate import checked

_EXIT = {"better": 0, "no_worse": 0, "worse": 3, "undecided": 4}

# The column by which this job's answer is known.
ANSWER_COLUMN = "p_best"


def recognises(table: Table) -> bool:
    """Tell whether `report` should take a table for this job. One of items is left to scores."""
    return "system" in table and "prompt" in table and "item" not in table


def fit(options: Namespace, method: str) -> xr.DataTree:
    """Read the table that the options name, and fit the model that they describe."""
    model = jb.SystemModel(
        options.reference, options.scale, tables.covariates(options), options.prompts
    )
    return tables.fit(
        options,
        model,
        tables.read(options, jb.read_systems, criterion=options.criterion, judges=options.judge),
        method,
        options.items,
    )


def describe_answer(posterior: xr.DataTree, answer: pd.DataFrame, **_: Any) -> None:
    """Print the leaderboard, what the judges are worth, and the assumptions."""
    if answer.index.nlevels == 1:
        show.table(
            f"Leaderboard of {plain.count(len(answer), 'system')} (90% intervals)", answer, 300
        )
    else:
        order = answer["mean"].groupby("system").mean().sort_values(ascending=False).index
        text = number(answer["mean"]) + " ± " + number((answer["upper"] - answer["lower"]) / 2)
        wide = text.unstack("system")[order].fillna("")
        title = f"Leaderboard by {' and '.join(wide.index.names)} (90% intervals)"
        show.table(
            title, wide.T if wide.index.nlevels == 1 and len(wide) < len(order) else wide, 300
        )
    for name, own in (criteria(posterior) or {"": posterior}).items():
        if "calibration" in group(own, "posterior"):
            audit = jb.audit_judges(own)
            if len(audit.judges) and not name:
                show.table(
                    "Judges: with one's help, a label is worth this many plain ones", audit.judges
                )
            sample = label_sample(FitContext(own))
            prefix = f"{name}: " if name else ""
            if audit.warning:
                warn(prefix + audit.warning)
            if sample.status in ("warn", "fail"):
                warn(prefix + sample.detail)
    show.paragraph(" ".join(answer.attrs["assumptions"]))


def leaderboard(options: Namespace) -> None:
    """Print the leaderboard, and what to ask next."""
    tables.check_outputs(options, options.save, options.csv, options.plan_csv, options.report)
    source = tables.source(options, ["comparisons", "systems"])
    posterior, plan = source.posterior, None
    posterior = one_criterion(posterior, options.criterion) if options.criterion else posterior
    answer = jb.leaderboard(posterior, by=options.by, elo=options.elo)
    if options.next is not None or options.plan_csv:
        count = 50 if options.next is None else options.next
        plan = job(posterior).part("command").suggest(posterior, count, options)
    tables.write(options, posterior, answer, plan)
    with tables.readable(options):
        describe_answer(posterior, answer)
        if plan is not None:
            show.table("What to ask next", plan, index=False)
        if options.report:
            print(
                f"Wrote {jb.write_report(posterior, options.report, k=1, campaign=source.campaign)}"
            )


def _is_blank_sheet(path: Path) -> bool:
    """Tell whether a file is an earlier sheet in which nobody has filled in a score."""
    try:
        table = open_table(path, Schema("systems"))
    except jb.JudgeBudgetError:
        return False
    return "score" not in table or bool(table.labels("score").isna().all())


def suggest(posterior: xr.DataTree, count: int, options: Namespace) -> pd.DataFrame:
    """Return the answers to label next, with an empty column for the labels."""
    if (path := options.plan_csv) and path.is_file() and not _is_blank_sheet(path):
        raise jb.JudgeBudgetError(f"{path} exists, and may hold labels; write to another file.")
    return jb.next_labels(posterior, count, random_seed=options.seed).assign(score="")


def compare(options: Namespace) -> int:
    """Print whether the new system is worse, and return the gate's exit status."""
    checked(options.new, options.old, options.margin, options.confidence)
    posterior = tables.source(options, ["comparisons", "systems"]).posterior
    result = jb.compare_systems(
        posterior,
        options.new,
        options.old,
        options.margin,
        options.confidence,
        criterion=options.criterion,
    )
    new, old = printable(options.new), printable(options.old)
    margin = options.margin
    open_question = f"within {margin:g} of" if margin else "better or worse than"
    claim = {
        "better": f"{new} is better than {old}",
        "no_worse": f"{new} is no worse than {old}, within a margin of {margin:g}",
        "worse": f"{new} is worse than {old}, by more than the margin of {margin:g}",
        "undecided": f"the data do not yet say whether {new} is {open_question} {old}",
    }[result.verdict]
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        show.paragraph(f"{result.verdict}: {claim}.")
        show.paragraph(
            f"The difference is {result.difference:+.3g}, "
            f"between {result.lower:+.3g} and {result.upper:+.3g}. "
            f"The chance that {new} is better is {plain.chance(result.p_better)}."
        )
        show.paragraph(" ".join(result.assumptions))
    return _EXIT[result.verdict]
