"""A document as a comment for a pull request, in which users' text stays text."""

import html
import re
from collections.abc import Sequence

from judgebudget.masking import masked
from judgebudget.render.document import (
    Assumptions,
    Block,
    Bullets,
    Code,
    Document,
    Example,
    Heading,
    Paragraph,
    Table,
    Verdict,
)
from judgebudget.wording import printable

# With these caps the tables stay under a third of GitHub's 65,536 characters.
_MOST_TABLES, _MOST_ROWS, _MOST_EXAMPLES, _MOST_ASSUMPTIONS = 10, 30, 5, 14
_LONGEST_CELL, _LONGEST_LINE, _LONGEST_PARAGRAPH = 80, 500, 1000
# What got worse, and what got better, each take up to so many of the rest.
_ROOM_FOR_EXAMPLES = 18_000
# An underscore within a word is no emphasis, and stays as it is.
_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^#|^[+-](?= )")
# A zero-width space after these keeps them from becoming a mention, a reference, a link or an
# emoji.
_LINKS = re.compile(r"@|#(?=\w)|:(?=//|\w+:)|www(?=\.)|GH-(?=\d)", re.IGNORECASE)


def write(document: Document) -> str:
    """Return the blocks with empty lines between them. Figures are left out."""
    parts = []
    n_tables = 0
    for block in document:
        if isinstance(block, Table):
            n_tables += 1
            if n_tables > _MOST_TABLES:
                continue
        parts += _parts(block)
    return "\n\n".join(parts) + "\n"


def _parts(block: Block) -> list[str]:
    match block:
        case Heading():
            words = f"{block.mark} {_escape(block.text)}".strip()
            return [f"{'#' * (block.level + 1)} {words}"]
        case Verdict():
            return [f"**{_escape(block.decision or block.status)}**", _escape(block.reason)]
        case Paragraph():
            return [_escape(block.text)]
        case Bullets():
            return [_bullets(block.lines)]
        case Assumptions() if block.lines:
            lines = list(block.lines[:_MOST_ASSUMPTIONS])
            if len(block.lines) > len(lines):
                n_more = len(block.lines) - len(lines)
                lines.append(f"… and {n_more} more, in the JSON and the report.")
            return ["**Assumptions**", _bullets(lines)]
        case Code():
            return [_escape(block.purpose), f"    {printable(block.text, _LONGEST_PARAGRAPH)}"]
        case Table():
            return _table(block)
    return []


def _escape(text: str, width: int = _LONGEST_PARAGRAPH) -> str:
    """Return text on one line, that Markdown shows as it is."""
    return _SYNTAX.sub(r"\\\g<0>", html.escape(_unlinked(text, width), quote=False))


def _unlinked(text: str, width: int) -> str:
    return _LINKS.sub("\\g<0>\u200b", printable(text, width))


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_escape(line, _LONGEST_LINE)}" for line in lines)


def _table(table: Table) -> list[str]:
    parts = [f"**{_escape(table.title, _LONGEST_CELL)}**"] if table.title else []
    if table.examples:
        examples = _examples_that_fit(table.examples)
        n_shown = len(examples)
        parts += examples
    else:
        n_shown = min(table.most, _MOST_ROWS)
        columns = [(column.name, *column.cells) for column in table.columns(n_shown)]
        header, *rows = ([_escape(cell, _LONGEST_CELL) for cell in row] for row in zip(*columns))
        parts.append(_grid(header, rows))
    if len(table.frame) > n_shown:
        parts.append(f"… and {len(table.frame) - n_shown:,} more.")
    return parts


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _examples_that_fit(examples: Sequence[Example]) -> list[str]:
    """Write the first few whole, as long as there is room, and at least one."""
    written = []
    room = _ROOM_FOR_EXAMPLES
    for example in examples[:_MOST_EXAMPLES]:
        text = _example(example, _ROOM_FOR_EXAMPLES)
        if len(text) <= room:
            written.append(text)
            room -= len(text)
    # An example has five texts, and escaping makes a character five at most.
    return written or [_example(examples[0], _ROOM_FOR_EXAMPLES // 25)]


def _example(example: Example, width: int) -> str:
    """Write a folded block, with the two answers side by side."""
    parts = [f"<details><summary>{html.escape(_unlinked(example.title, 160))}</summary>"]
    if "Question" in example.texts:
        parts.append(f"**Question:** {_with_line_breaks(example.texts['Question'], width)}")
    headings, answers, reasons = zip(*example.sides)
    rows = []
    if any(answers):
        rows.append([_with_line_breaks(answer, width) for answer in answers])
    if any(reasons):
        rows.append([f"**Why:** {_with_line_breaks(why, width)}" if why else "" for why in reasons])
    return "\n\n".join([*parts, _grid(headings, rows), "</details>"])


def _with_line_breaks(text: str, width: int) -> str:
    """Return a text for a table's cell. One that is cut at the width says so."""
    text = masked(text)
    if len(text) > width:
        text = f"{text[:width]} [… the report has all of it]"
    return "<br>".join(_escape(line, len(line)) for line in text.splitlines())
