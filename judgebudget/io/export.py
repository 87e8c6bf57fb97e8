"""Write users' text so that it stays text, in a spreadsheet or on a terminal."""

import json
import math
import re
from pathlib import Path
from typing import IO

import pandas as pd

from judgebudget.masking import masked

# A spreadsheet's cell holds 32,767 UTF-16 units, and what is longer spills into the next rows.
LONGEST_CELL = 32_000
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(frame: pd.DataFrame, out: IO[str], json_lines: bool = False) -> None:
    """Write a table as CSV with its formulas escaped, or as JSON Lines."""
    if json_lines:
        for record in frame.astype(object).where(frame.notna(), None).to_dict("records"):
            out.write(json.dumps(record) + "\n")
        return
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{name: frame[name].map(escape) for name in text})
    safe.to_csv(out, index=False, lineterminator="\r\n")


def write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Write a table as an Excel workbook, in which no text is a formula."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment

    sheet = (book := Workbook()).active
    for values in [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]:
        sheet.append(
            [ILLEGAL_CHARACTERS_RE.sub(" ", v) if isinstance(v, str) else v for v in values]
        )
    for column in sheet.columns:
        # Widths are in characters: from that of a heading to that of a line of prose.
        longest = max(len(str(cell.value or "")) for cell in column)
        sheet.column_dimensions[column[0].column_letter].width = min(max(longest + 2, 10), 70)
        for cell in column:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if isinstance(cell.value, str):
                cell.data_type = "s"
    sheet.freeze_panes = "A2"
    book.save(path)


def within_a_cell(text: str) -> str:
    """Cut a text that a spreadsheet's cell could not hold, and say so in it."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * LONGEST_CELL:
        return text
    return units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + " [cut: too long for a cell]"


def is_json_lines(path: Path) -> bool:
    """Tell from its name whether a file is to hold JSON Lines."""
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json")


def printable(text: object, width: int = 60) -> str:
    """Return text on one line, with no keys or control characters, and cut if it is long."""
    text = "".join(c if c.isprintable() else " " for c in masked(str(text)))
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def number(column: pd.Series) -> pd.Series:
    """Format numbers with one count of decimals, enough to show two digits of the largest."""
    values = column.astype(float)
    largest = values.abs().max()
    decimals = 0 if pd.api.types.is_integer_dtype(column) else 2
    if decimals and 0 < largest < 1 and not str(column.name).startswith("p_"):
        decimals = min(9, 1 - math.floor(math.log10(largest)))
    return values.map(lambda value: "" if math.isnan(value) else f"{value:z,.{decimals}f}")


def yes_no(frame: pd.DataFrame) -> pd.DataFrame:
    """Write flags as words."""
    flags = frame.select_dtypes(bool)
    return frame.assign(
        **{name: flag.map({True: "yes", False: "no"}) for name, flag in flags.items()}
    )
