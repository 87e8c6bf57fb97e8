"""A trend as a document: the alarms, what could be hidden, and the versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from judgebudget.render.document import (
    Assumptions,
    Block,
    Document,
    Heading,
    Paragraph,
    Table,
    Title,
)
from judgebudget.render.plain import without_empty_columns
from judgebudget.wording import number, printable, with_interval

if TYPE_CHECKING:
    from judgebudget.results.trend import Trend

# About two weeks of daily merges.
_MOST_VERSIONS = 12


def describe(watch: Trend, figures: Sequence[Block] = ()) -> Document:
    """Describe the trend. A page leads with `figures`."""
    tables = written_tables(watch)
    return [
        Title(f"{watch.latest} against the baseline {watch.baseline}"),
        Heading(f"Trend: {watch.headline}", mark="🚨" if watch.alarms else "✅"),
        *figures,
        *(Paragraph(text, "warning" if watch.alarms else "lead") for text in paragraphs(watch)),
        *map(Paragraph, watch.findings),
        *(Table(frame, title, most=_MOST_VERSIONS, index=False) for title, frame in tables.items()),
        Assumptions(watch.assumptions),
    ]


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
        table = changes[["criterion", "slice", "version"]].assign(
            chance=changes["probability"].map("{:.0%}".format),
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
        "score": [number(score, half_width) for score in rows["score"]],
        "difference, by the judges": by_judges.mask(is_baseline, "baseline"),
        "by people": by_people.mask(is_baseline, ""),
        "labels": rows["labels"].map(lambda count: f"{count:,}" if count else ""),
        "runs": rows["runs"].astype(str),
        "alarm": rows["decay"].map({True: "decay", False: ""}),
    }
    return without_empty_columns(pd.DataFrame(columns))


def _differences(rows: pd.DataFrame, point: str, lower: str, upper: str) -> pd.Series:
    return rows.apply(lambda row: with_interval(row[point], row[lower], row[upper], "+"), axis=1)
