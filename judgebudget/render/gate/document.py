"""A gate's result as a document: the verdict, short tables, and examples with both answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from judgebudget.io.criteria import is_spending
from judgebudget.io.measures import MEASURED
from judgebudget.render.document import (
    Assumptions,
    Block,
    Document,
    Example,
    Heading,
    Paragraph,
    Side,
    Table,
    Title,
    Verdict,
)
from judgebudget.render.gate.reasons import estimate, judges_estimate, limit
from judgebudget.render.plain import without_empty_columns
from judgebudget.wording import number

if TYPE_CHECKING:
    from judgebudget.results.gate import GateResult

_MARKS = {"pass": "✅", "fail": "❌", "undecided": "❓"}
# Every criterion is shown, and of the categories and prompts a few that are worst.
_MOST_CRITERIA, _MOST_ROWS = 100, 6
# More examples than this of each kind would only make a page slow.
_MOST_EXAMPLES = 200
_TEXTS = {"prompt_text": "Question", "reference_answer": "Reference answer", "context": "Context"}


def describe(
    result: GateResult, figures: Sequence[Block] = (), judges: Sequence[Block] = ()
) -> Document:
    """Describe the result. A page adds `figures`, and a section on the `judges`."""
    examples = changed_examples(result)
    tables = written_tables(result)
    criteria = Table(tables.pop("Criteria"), "Criteria", most=_MOST_CRITERIA, index=False)
    others = [
        Table(frame, title, most=_MOST_ROWS, index=False, examples=examples.get(title, ()))
        for title, frame in tables.items()
    ]
    return [
        Title(f"{result.new} against {result.old}" if result.old else result.new, result.coverage),
        Heading(f"Gate: {result.headline}", mark=_MARKS[result.verdict]),
        Verdict(result.verdict, result.reason, result.decision),
        *map(Paragraph, result.findings),
        criteria,
        *figures,
        *others,
        *judges,
        Assumptions(result.assumptions),
    ]


def written_tables(result: GateResult) -> dict[str, pd.DataFrame]:
    """Return the criteria, the categories and the changed prompts as text, under their titles."""
    is_overall = result.checks["slice"] == ""
    overall = result.checks[is_overall]
    worst_first = overall["status"].map(["fail", "undecided", "pass"].index).argsort(kind="stable")
    tables = {"Criteria": _written_checks(overall.iloc[worst_first], result)}

    slices = result.checks[~is_overall].sort_values("p_within", kind="stable")
    is_at_risk = (slices["status"] == "fail") | slices["blocks"]
    for kind, rows in (("at risk", is_at_risk), ("with no clear loss", ~is_at_risk)):
        if rows.any():
            title = f"Categories {kind} ({rows.sum():,} of {len(slices):,})"
            tables[title] = _written_checks(slices[rows], result)

    for title, prompts in _changed_prompts(result).items():
        tables[title] = _written_prompts(prompts)
    return tables


def changed_examples(result: GateResult) -> dict[str, list[Example]]:
    """Return the examples under the titles of their tables, where there is any text to show."""
    examples = {}
    for title, prompts in _changed_prompts(result).items():
        texts = prompts.filter(["text", "reason", "old_reason"]).fillna("")
        if texts.ne("").any(axis=None):
            rows = prompts[:_MOST_EXAMPLES].fillna("").to_dict("records")
            examples[title] = [_example(row) for row in rows]
    return examples


def _changed_prompts(result: GateResult) -> dict[str, pd.DataFrame]:
    """Name the two lists. In each the criteria take turns, so that the first rows show them all.

    A cost or a latency differs on nearly every prompt. So it comes last, and only if it fails.
    """
    checks = result.checks
    spending = {name for name in checks["criterion"] if is_spending(name)}
    failed = set(checks["criterion"][checks["status"] == "fail"])
    by_title = {}
    for way, prompts in (("worse", result.worse_prompts), ("better", result.better_prompts)):
        if prompts.empty:
            continue
        is_measure = prompts["criterion"].isin(spending) | (prompts["judge"] == MEASURED)
        turn = prompts.groupby("criterion").cumcount()
        order = np.lexsort((turn, is_measure))
        is_shown = ~is_measure | prompts["criterion"].isin(failed)
        if checks["criterion"].nunique() > 1:
            order = order[is_shown.to_numpy()[order]]
        if len(order):
            shown = prompts.iloc[order]
            by_title[f"Prompts that got {way} ({shown['prompt'].nunique():,})"] = shown
    return by_title


def _score(value: float) -> str:
    return f"{value:z.4g}"


def _questions(prompts: pd.DataFrame) -> pd.Series:
    """Return each prompt's text, or else its id."""
    if "prompt_text" not in prompts:
        return prompts["prompt"]
    text = prompts["prompt_text"].fillna("")
    return text.where(text != "", prompts["prompt"])


def _written_prompts(prompts: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    if prompts["criterion"].any():
        columns["criterion"] = prompts["criterion"]
    columns["prompt"] = _questions(prompts)
    columns["old"] = prompts["old"].map(_score)
    columns["new"] = prompts["new"].map(_score)
    if "text" in prompts:
        columns["new answer"] = prompts["text"].fillna("")
    return pd.DataFrame(columns)


def _example(row: dict[str, Any]) -> Example:
    old = _score(row["old"])
    new = _score(row["new"])
    on_criterion = f" on {row['criterion']}" if row["criterion"] else ""
    headings = _TEXTS
    if row.get("old_context"):
        headings = {**_TEXTS, "old_context": "Old context", "context": "New context"}
    return Example(
        title=f"{row['prompt']}: from {old} to {new}{on_criterion}, by {row['judge']}",
        texts={heading: row[name] for name, heading in headings.items() if row.get(name)},
        sides=[
            Side(f"Old, scored {old}", row.get("old_text", ""), row["old_reason"]),
            Side(f"New, scored {new}", row.get("text", ""), row["reason"]),
        ],
    )


def _written_checks(checks: pd.DataFrame, result: GateResult) -> pd.DataFrame:
    """Write out rows of `GateResult.checks`, less the columns that stay empty."""
    heading = f"{'difference' if result.old else 'score'} ({result.coverage:.0%} interval)"
    lines = []
    for _, row in checks.iterrows():
        half_width = (row["upper"] - row["lower"]) / 2
        name = row["criterion"] or "score"
        if row["lower_is_better"]:
            name += " (lower is better)"
        if row["advisory"]:
            name += " (advisory)"
        is_bound_among_differences = result.old and row["check"] != "margin"
        lines.append(
            {
                "criterion": name,
                "category": row["slice"],
                "status": row["status"],
                "old": number(row["old"], half_width),
                "new": number(row["new"], half_width),
                heading: f"score {estimate(row)}" if is_bound_among_differences else estimate(row),
                "the judges alone": judges_estimate(row),
                "largest loss": number(row["largest_loss"], half_width) if row["slice"] else "",
                "limit": limit(row),
                "prompts": f"{row['prompts']:,}" if row["prompts"] else "",
            }
        )
    return without_empty_columns(pd.DataFrame(lines))
