"""Write tables that are safe to open in a spreadsheet."""

import json
import re
from pathlib import Path
from typing import IO

import pandas as pd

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


def is_json_lines(path: Path) -> bool:
    """Tell from its name whether a file is to hold JSON Lines."""
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json")
