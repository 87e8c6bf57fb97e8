"""A trend as a document: the alarms, what could be hidden, and the versions."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from judgebudget.render.document import (
    Assumptions,
    Block,
    Code,
    Document,
    Heading,
    Paragraph,
    Table,
    Title,
)
from judgebudget.render.plain import without_empty_columns
from judgebudget.wording import chance, number, printable, with_interval

if TYPE_CHECKING:
    from judgebudget.results.trend import Trend

# About two weeks of daily merges.
_MOST_VERSIONS = 12
# As git shortens a commit.
_SHORT_COMMIT = 7


def describe(watch: Trend, figures: Sequence[Block] = ()) -> Document:
    """Describe the trend. A page leads with `figures`."""
    tables = written_tables(watch)
    return [
        Title(f"{watch.latest} against the baseline {watch.baseline}"),
        Heading(f"Trend: {watch.headline}", mark="🚨" if watch.alarms else "✅"),
        *figures,
        *(Paragraph(text, "warning" if watch.alarms else "lead") for text in paragraphs(watch)),
        *map(Paragraph, watch.findings),
        _next_command(watch),
        *(Table(frame, title, most=_MOST_VERSIONS, index=False) for title, frame in tables.items()),
        Assumptions(watch.assumptions),
    ]


def _next_command(watch: Trend) -> Code:
    """Return the command that follows up the first alarm, or that chooses the week's labels."""
    alarm = watch.details["alarm"].iloc[0] if watch.alarms else None
    if alarm == "decay":
        versions = list(watch.versions["version"].unique())
        before = versions[versions.index(watch.since["decay"]) - 1]
        purpose = "Next, read what got worse:"
        words = ["gate", watch.history, "--new", "latest", "--old", before, "--report", "gate.html"]
    elif alarm == "people_disagree":
        purpose = "Next, read the answers that the judges get wrong:"
        words = ["audit", watch.history, "--report", "audit.html"]
    elif alarm == "judge_changed":
        purpose = "Next, write out the baseline's answers, to judge them again:"
        words = ["record", watch.history, "--answers", "baseline", "answers.jsonl"]
    elif alarm == "unwatched":
        purpose = "Next, see what was recorded:"
        words = ["record", watch.history]
    else:
        purpose = "To have people label this week's answers:"
        words = ["trend", watch.history, "--next-page", "label.html"]
    return Code(purpose, shlex.join(["judgebudget", *words]))


def paragraphs(watch: Trend) -> list[str]:
    """Say what each alarm shows and what to do, or that there is none."""
    latest = printable(watch.latest)
    baseline = printable(watch.baseline)
    if watch.alarms:
        return [
            f"{row.said} It began with {printable(row.since)}. {row.to_do}"
            for row in watch.details.itertuples()
        ]
    if latest == baseline:
        return [f"No alarm: the latest version, {latest}, is the baseline."]
    return [f"No alarm: up to {latest}, no loss is shown since the baseline {baseline}."]


def written_tables(watch: Trend) -> dict[str, pd.DataFrame]:
    """Write out the likely changes, and each criterion's versions, the newest first."""
    tables = {}
    if len(watch.changes):
        changes = watch.changes[::-1]
        origins = watch.versions.drop_duplicates("version").set_index("version")
        table = changes[["criterion", "slice", "version"]].assign(
            date=changes["version"].map(origins["date"]),
            commit=changes["version"].map(origins["commit"]).str[:_SHORT_COMMIT],
            chance=changes["probability"].map(chance),
            size=_differences(changes, "size", "lower", "upper"),
        )
        tables["Where the level may have moved"] = without_empty_columns(table)
    for name, rows in watch.versions[::-1].groupby("criterion"):
        title = f"Versions on {name}" if name else "Versions"
        tables[f"{title} (90% intervals)"] = _written_versions(rows, watch.baseline)
    return tables


def _written_versions(rows: pd.DataFrame, baseline: str) -> pd.DataFrame:
    is_baseline = rows["version"] == baseline
    half_width = (rows["upper"] - rows["lower"]).median() / 2
    by_judges = _differences(rows, "difference", "lower", "upper")
    by_people = _differences(rows, "people_difference", "people_lower", "people_upper")
    columns = {
        "version": rows["version"],
        "date": rows["date"],
        "commit": rows["commit"].str[:_SHORT_COMMIT],
        "score": [number(score, half_width) for score in rows["score"]],
        "difference, by the judges": by_judges.replace("", "not compared").mask(
            is_baseline, "baseline"
        ),
        "by people": by_people.mask(is_baseline, ""),
        "labels": rows["labels"].map(lambda count: f"{count:,}" if count else ""),
        "runs": rows["runs"].astype(str),
        "alarm": rows["decay"].map({True: "decay", False: ""}),
    }
    return without_empty_columns(pd.DataFrame(columns))


def _differences(rows: pd.DataFrame, point: str, lower: str, upper: str) -> pd.Series:
    return rows.apply(lambda row: with_interval(row[point], row[lower], row[upper], "+"), axis=1)
