"""A document as plain text, for a terminal. Tables have titles, so headings are left out."""

import textwrap

from judgebudget.render.document import (
    Assumptions,
    Block,
    Bullets,
    Document,
    Paragraph,
    Table,
    Verdict,
)
from judgebudget.wording import printable

_LINE_WIDTH, _CELL_WIDTH = 100, 48
# A paragraph is cut beyond this many characters, which is more than a screen.
_LONGEST_PARAGRAPH = 5000


def write(document: Document) -> str:
    """Return the blocks, each followed by an empty line."""
    return "".join(f"{part}\n\n" for block in document for part in _parts(block) if part)


def show(*blocks: Block) -> None:
    """Print blocks."""
    print(write(list(blocks)), end="")


def _parts(block: Block) -> list[str]:
    match block:
        case Verdict():
            return [_wrapped(f"{block.status}: {block.reason}"), _wrapped(block.decision)]
        case Paragraph():
            return [_wrapped(block.text)]
        case Bullets() | Assumptions():
            return [_wrapped(" ".join(block.lines))]
        case Table():
            return [_table(block)]
    return []


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text, _LONGEST_PARAGRAPH), _LINE_WIDTH)


def _table(table: Table) -> str:
    aligned = []
    for column in table.columns(table.most):
        cells = [printable(cell, _CELL_WIDTH) for cell in (column.name, *column.cells)]
        width = max(map(len, cells))
        align = str.rjust if column.is_number else str.ljust
        aligned.append([align(cell, width) for cell in cells])
    lines = [printable(table.title, _LONGEST_PARAGRAPH)]
    lines += ["  ".join(row).rstrip() for row in zip(*aligned)]
    if len(table.frame) > table.most:
        lines.append(f"... and {len(table.frame) - table.most:,} more rows")
    return "\n".join(lines)
