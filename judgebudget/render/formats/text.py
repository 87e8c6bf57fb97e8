"""A document as plain text, for a terminal. Tables have titles, so headings are left out."""

import shutil
import sys
import textwrap

from judgebudget.render.document import (
    Assumptions,
    Block,
    Bullets,
    Code,
    Column,
    Document,
    Paragraph,
    Table,
    Verdict,
)
from judgebudget.wording import printable

_LINE_WIDTH, _CELL_WIDTH = 100, 48
# However narrow the terminal, a difference with its interval stays whole, and a text a few words.
_LONGEST_FIGURE, _SHORTEST_CUT = 36, 16
_GAP = "  "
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
        case Code():
            return [f"{_wrapped(block.purpose)}\n  {printable(block.text, _LONGEST_PARAGRAPH)}"]
        case Table():
            return [_table(block)]
    return []


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text, _LONGEST_PARAGRAPH), min(_terminal_width(), _LINE_WIDTH))


def _terminal_width() -> int:
    """Return the number of columns. A file or a pipe has as many as it needs."""
    return shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns


def _table(table: Table) -> str:
    terminal_width = _terminal_width()
    written = table.columns(table.most)
    longest = _longest_cell(written, terminal_width)
    aligned = []
    for column in written:
        longest_here = longest if _width_of(column) > _LONGEST_FIGURE else _LONGEST_FIGURE
        cells = [printable(cell, longest_here) for cell in (column.name, *column.cells)]
        width = max(map(len, cells))
        align = str.rjust if column.is_number else str.ljust
        aligned.append([align(cell, width) for cell in cells])
    lines = [textwrap.fill(printable(table.title, _LONGEST_PARAGRAPH), terminal_width)]
    for number, columns in enumerate(_side_by_side(aligned, terminal_width)):
        if number:
            lines.append("")
        lines += [_GAP.join(row).rstrip() for row in zip(*columns)]
    if len(table.frame) > table.most:
        lines.append(f"... and {len(table.frame) - table.most:,} more rows")
    return "\n".join(lines)


def _width_of(column: Column) -> int:
    return max(len(printable(cell, _CELL_WIDTH)) for cell in (column.name, *column.cells))


def _longest_cell(columns: list[Column], width: int) -> int:
    """Return where to cut long texts: so that the table fits, or else half of the width."""
    widths = [_width_of(column) for column in columns]
    short = [size for size in widths if size <= _LONGEST_FIGURE]
    room = width - sum(short) - len(_GAP) * (len(columns) - 1)
    each = room // max(len(widths) - len(short), 1)
    if each < _SHORTEST_CUT:
        each = max(width // 2 - len(_GAP), _SHORTEST_CUT)
    return min(each, _CELL_WIDTH)


def _side_by_side(columns: list[list[str]], width: int) -> list[list[list[str]]]:
    """Split padded columns into parts that each fit the width, and each begin with the first."""
    parts = [columns[:1]]
    for column in columns[1:]:
        header = _GAP.join(cells[0] for cells in (*parts[-1], column))
        if len(header) > width and len(parts[-1]) > 1:
            parts.append(columns[:1])
        parts[-1].append(column)
    return parts
