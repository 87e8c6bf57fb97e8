"""A comment for a pull request, in which users' text stays text."""

import html
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from judgebudget.decisions.gate.views import Example
from judgebudget.io.export import printable
from judgebudget.masking import masked

# With these caps the tables stay under a third of GitHub's 65,536 characters.
_MOST_CRITERIA, _MOST_ROWS, _MOST_EXAMPLES, _MOST_ASSUMPTIONS = 30, 6, 5, 14
# What got worse, and what got better, each take up to so many of the rest.
_ROOM_FOR_EXAMPLES = 18_000
_MARKS = {"pass": "✅", "fail": "❌", "undecided": "❓"}
# An underscore within a word is no emphasis, and stays as it is.
_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^#|^[+-](?= )")
# A zero-width space after these keeps them from becoming a mention, a reference, a link or an
# emoji.
_LINKS = re.compile(r"@|#(?=\w)|:(?=//|\w+:)|www(?=\.)|GH-(?=\d)", re.IGNORECASE)


def escape(text: object, width: int = 80) -> str:
    """Return text on one line, that Markdown shows as it is."""
    return _SYNTAX.sub(r"\\\g<0>", html.escape(_unlinked(text, width), quote=False))


def _unlinked(text: object, width: int) -> str:
    return _LINKS.sub("\\g<0>\u200b", printable(text, width))


def table(frame: pd.DataFrame, most: int) -> str:
    """Write a table's first rows."""
    rows = [[escape(cell) for cell in row] for row in frame[:most].to_numpy()]
    more = f"\n\n… and {len(frame) - most:,} more." * (len(frame) > most)
    return _grid(frame.columns, *rows) + more


def _grid(header: Sequence[str], *rows: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def listed(assumptions: Sequence[str]) -> list[str]:
    """Write the section on assumptions, if there are any."""
    lines = [f"- {escape(text, 500)}" for text in assumptions[:_MOST_ASSUMPTIONS]]
    if (more := len(assumptions) - _MOST_ASSUMPTIONS) > 0:
        lines.append(f"- … and {more} more, in the JSON and the report.")
    return ["**Assumptions**", "\n".join(lines)] * bool(lines)


def _whole(text: str, width: int) -> str:
    """Return a text with its line breaks, for a table's cell. One beyond the width says so."""
    text = masked(text)
    cut = " [… the report has all of it]" * (len(text) > width)
    return "<br>".join(escape(line, len(line)) for line in (text[:width] + cut).splitlines())


def _example(example: Example, width: int) -> str:
    """Write a folded block, with the two answers side by side."""
    headings, answers, reasons = zip(*example.sides)
    rows = [[_whole(answer, width) for answer in answers]] * any(answers)
    rows += [[text and f"**Why:** {_whole(text, width)}" for text in reasons]] * any(reasons)
    question = example.about.get("Question", "")
    parts = [
        f"<details><summary>{html.escape(_unlinked(example.title, 160))}</summary>",
        *[f"**Question:** {_whole(question, width)}"] * bool(question),
        _grid(headings, *rows),
        "</details>",
    ]
    return "\n\n".join(parts)


def _examples(examples: Sequence[Example], room: int) -> list[str]:
    """Write the first few whole, as long as they fit in so many characters, and at least one."""
    blocks: list[str] = []
    for example in examples[:_MOST_EXAMPLES]:
        if len(block := _example(example, room)) <= room - sum(map(len, blocks)):
            blocks.append(block)
    # An example has five texts, and escaping makes a character five at most.
    return blocks or [_example(examples[0], room // 25)]


def comment(
    headline: str,
    decision: str,
    lead: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
    examples: Mapping[str, Sequence[Example]],
    assumptions: Sequence[str],
) -> str:
    """Join the verdict, what is said of it, the tables or their examples, and the assumptions."""
    parts = [f"## {_MARKS[headline.split(',')[0]]} Gate: {headline}"]
    parts += [f"**{escape(decision, 1000)}**", *(escape(text, 1000) for text in lead)]
    for position, (title, frame) in enumerate(tables.items()):
        parts += [f"**{title}**"] * bool(position)
        if title in examples:
            parts += (blocks := _examples(examples[title], _ROOM_FOR_EXAMPLES))
            parts += [f"… and {len(frame) - len(blocks):,} more."] * (len(frame) > len(blocks))
        else:
            parts.append(table(frame, _MOST_ROWS if position else _MOST_CRITERIA))
    return "\n\n".join([*parts, *listed(assumptions)]) + "\n"
