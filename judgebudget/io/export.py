"""Write tables so that users' text stays text, also in a spreadsheet."""

import json
import re
import sys
from pathlib import Path
from typing import IO, Any

import pandas as pd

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
        for record in json_records(frame):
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

    book = Workbook()
    sheet = book.active
    for values in [frame.columns, *with_nulls(frame).to_numpy()]:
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


def export(frame: pd.DataFrame, path: Path | None) -> None:
    """Write a table as CSV, JSON Lines or a workbook, to a file or to standard output."""
    if path is None or str(path) == "-":
        write_table(frame, sys.stdout)
        return
    if path.suffix.lower() == ".xlsx":
        write_workbook(frame, path)
        return
    # The byte-order mark makes spreadsheets read the file as UTF-8.
    plain = is_json_lines(path) or frame.to_csv().isascii()
    with path.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as out:
        write_table(frame, out, is_json_lines(path))


def with_nulls(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table as plain Python values, with None in its empty cells."""
    return table.astype(object).where(table.notna(), None)


def json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows as JSON values."""
    return with_nulls(table).to_dict("records")
