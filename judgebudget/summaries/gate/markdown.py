"""A gate's result as short tables of text, and as a comment for a pull request."""

import re
from collections.abc import Sequence

import pandas as pd

from judgebudget.data.export import printable
from judgebudget.summaries.gate.reasons import estimate, limit, number

# With these caps a comment stays under a third of GitHub's 65,536 characters.
_MOST_CRITERIA, _MOST_SLICES, _MOST_PROMPTS, _MOST_ASSUMPTIONS = 30, 6, 6, 14
_MARKS = {"pass": "✅", "fail": "❌", "undecided": "❓"}
# An underscore within a word is no emphasis, and stays as it is.
_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^#|^[+-](?= )")
# A zero-width space after these keeps them from becoming a mention, a reference, a link or an
# emoji.
_LINKS = re.compile(r"@|#(?=\w)|:(?=//|\w+:)|www(?=\.)", re.IGNORECASE)


def escape(text: object, width: int = 80) -> str:
    """Return text on one line, that Markdown shows as it is."""
    plain = _LINKS.sub("\\g<0>\u200b", printable(text, width))
    plain = plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _SYNTAX.sub(r"\\\g<0>", plain)


def tables(
    checks: pd.DataFrame, worse: pd.DataFrame, old: str | None, confidence: float
) -> dict[str, pd.DataFrame]:
    """Return the tables under their titles."""
    slices = checks[(checks["slice"] != "") & (checks["status"] != "pass")]
    slices = slices.iloc[(slices["p_within"] - (slices["status"] == "fail")).argsort(kind="stable")]
    overall = checks[checks["slice"] == ""]
    overall = overall.iloc[
        overall["status"].map(["fail", "undecided", "pass"].index).argsort(kind="stable")
    ]
    found = {"Criteria": _checks(overall, old, confidence)}
    if len(slices):
        title = f"Categories at risk ({len(slices):,} of {len(checks) - len(overall):,})"
        found[title] = _checks(slices, old, confidence)
    if len(worse):
        order = worse.groupby("criterion").cumcount().sort_values(kind="stable").index
        worse, shown = worse.loc[order], {}
        if worse["criterion"].any():
            shown["criterion"] = worse["criterion"]
        shown["prompt"] = worse["prompt"]
        if "prompt_text" in worse:
            text = worse["prompt_text"].fillna("")
            shown["prompt"] = text.mask(text == "", worse["prompt"])
        shown |= {name: worse[name].map("{:z.3g}".format) for name in ("old", "new")}
        if "text" in worse:
            shown["new answer"] = worse["text"].fillna("")
        found[f"Prompts that got worse ({worse['prompt'].nunique():,})"] = pd.DataFrame(shown)
    return found


def _checks(rows: pd.DataFrame, old: str | None, confidence: float) -> pd.DataFrame:
    lines = []
    for _, row in rows.iterrows():
        half, is_margin = (row["upper"] - row["lower"]) / 2, row["check"] == "margin"
        name = (row["criterion"] or "score") + " (lower is better)" * row["lower_is_better"]
        name += " (advisory)" * row["advisory"]
        line = {"criterion": name, "category": row["slice"], "status": row["status"]}
        line |= {"old": number(row["old"], half), "new": number(row["new"], half)}
        line[f"{'difference' if old else 'score'} ({2 * confidence - 1:.0%} interval)"] = (
            "score " * bool(old and not is_margin) + estimate(row)
        )
        line["largest loss"] = number(row["largest_loss"], half) if row["slice"] else ""
        lines.append(
            line | {"limit": limit(row), "prompts": f"{row['prompts']:,}" if row["prompts"] else ""}
        )
    table = pd.DataFrame(lines)
    return table.loc[:, (table != "").any()]


def comment(
    verdict: str, reason: str, shown: dict[str, pd.DataFrame], assumptions: Sequence[str]
) -> str:
    """Join the verdict, its reason, the tables and the assumptions."""
    parts = [f"## {_MARKS[verdict]} Gate: {verdict}", escape(reason, 1000)]
    for position, (title, table) in enumerate(shown.items()):
        most = _MOST_PROMPTS if "prompt" in table else _MOST_SLICES if position else _MOST_CRITERIA
        rows = [table.columns, ["---"] * table.shape[1]]
        rows += [[escape(cell) for cell in row] for row in table[:most].to_numpy()]
        parts += [f"**{title}**"] * bool(position)
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        parts += [f"… and {len(table) - most:,} more."] * (len(table) > most)
    listed = [f"- {escape(text, 500)}" for text in assumptions[:_MOST_ASSUMPTIONS]]
    if len(assumptions) > _MOST_ASSUMPTIONS:
        listed.append(
            f"- … and {len(assumptions) - _MOST_ASSUMPTIONS} more, in the JSON and the report."
        )
    return "\n\n".join([*parts, *["**Assumptions**", "\n".join(listed)] * bool(listed)]) + "\n"
