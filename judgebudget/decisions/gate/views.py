"""A gate's result as text: short tables, and examples with both answers."""

from typing import Any, NamedTuple

import pandas as pd

from judgebudget.decisions.gate.reasons import estimate, judges_estimate, limit, number

# More examples than this of each kind would only make a page slow.
_MOST_EXAMPLES = 200


class Example(NamedTuple):
    """One prompt: a line about it, texts by their heading, and `sides` to stand next to each other.

    A side is a heading, an answer, and the reason for its score.
    """

    title: str
    about: dict[str, str]
    sides: list[tuple[str, str, str]]


def tables(
    checks: pd.DataFrame,
    worse: pd.DataFrame,
    better: pd.DataFrame,
    old: str | None,
    coverage: float,
) -> dict[str, pd.DataFrame]:
    """Return the tables under their titles."""
    overall, slices = checks[checks["slice"] == ""], checks[checks["slice"] != ""]
    order = overall["status"].map(["fail", "undecided", "pass"].index).argsort(kind="stable")
    found = {"Criteria": _checks(overall.iloc[order], old, coverage)}
    slices = slices.sort_values("p_within", kind="stable")
    at_risk = (slices["status"] == "fail") | slices["blocks"]
    for title, rows in (("at risk", at_risk), ("with no clear loss", ~at_risk)):
        if rows.any():
            title = f"Categories {title} ({rows.sum():,} of {len(slices):,})"
            found[title] = _checks(slices[rows], old, coverage)
    for title, prompts in _by_title(worse, better).items():
        shown = {"criterion": prompts["criterion"]} if prompts["criterion"].any() else {}
        shown["prompt"] = prompts.apply(_question, axis=1)
        shown |= {name: prompts[name].map(_score) for name in ("old", "new")}
        shown |= {"new answer": prompts["text"].fillna("")} if "text" in prompts else {}
        found[title] = pd.DataFrame(shown)
    return found


def examples(worse: pd.DataFrame, better: pd.DataFrame) -> dict[str, list[Example]]:
    """Return the examples under the titles of their tables, where there is any text to show."""
    return {
        title: [_example(row) for row in prompts[:_MOST_EXAMPLES].fillna("").to_dict("records")]
        for title, prompts in _by_title(worse, better).items()
        if prompts.filter(["text", "reason", "old_reason"]).fillna("").ne("").any(axis=None)
    }


def _by_title(worse: pd.DataFrame, better: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Name the two lists. In each the criteria take turns, so that the first rows show them all."""
    return {
        f"Prompts that got {way} ({prompts['prompt'].nunique():,})": prompts.iloc[
            prompts.groupby("criterion").cumcount().argsort(kind="stable")
        ]
        for way, prompts in (("worse", worse), ("better", better))
        if len(prompts)
    }


def _score(value: float) -> str:
    return f"{value:z.4g}"


def _question(row: Any) -> str:
    text = row.get("prompt_text")
    return text if isinstance(text, str) and text else row["prompt"]


def _example(row: dict[str, Any]) -> Example:
    on = f" on {row['criterion']}" if row["criterion"] else ""
    title = (
        f"{row['prompt']}: from {_score(row['old'])} to {_score(row['new'])}{on}, by {row['judge']}"
    )
    headings = {
        "prompt_text": "Question",
        "context": "Context",
        "reference_answer": "Reference answer",
    }
    sides = [
        (f"Old, scored {_score(row['old'])}", row.get("old_text", ""), row["old_reason"]),
        (f"New, scored {_score(row['new'])}", row.get("text", ""), row["reason"]),
    ]
    return Example(title, {h: row[name] for name, h in headings.items() if row.get(name)}, sides)


def _checks(rows: pd.DataFrame, old: str | None, coverage: float) -> pd.DataFrame:
    lines = []
    for _, row in rows.iterrows():
        half, is_margin = (row["upper"] - row["lower"]) / 2, row["check"] == "margin"
        name = (row["criterion"] or "score") + " (lower is better)" * row["lower_is_better"]
        name += " (advisory)" * row["advisory"]
        line = {"criterion": name, "category": row["slice"], "status": row["status"]}
        line |= {"old": number(row["old"], half), "new": number(row["new"], half)}
        heading = f"{'difference' if old else 'score'} ({coverage:.0%} interval)"
        line[heading] = "score " * bool(old and not is_margin) + estimate(row)
        line["the judges alone"] = judges_estimate(row)
        line["largest loss"] = number(row["largest_loss"], half) if row["slice"] else ""
        line |= {"limit": limit(row), "prompts": f"{row['prompts']:,}" if row["prompts"] else ""}
        lines.append(line)
    table = pd.DataFrame(lines)
    return table.loc[:, (table != "").any()]
