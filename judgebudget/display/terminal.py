"""Print and export tables."""

import sys
import textwrap
from pathlib import Path

import pandas as pd

from judgebudget.io.export import (
    is_json_lines,
    number,
    printable,
    write_table,
    write_workbook,
    yes_no,
)


def table(title: str, frame: pd.DataFrame, most: int = 100, index: bool = True) -> None:
    """Print a table's first rows, with text to the left and numbers to the right."""
    shown = yes_no(frame.head(most)).reset_index(drop=not index)
    columns = []
    for name, cells in shown.items():
        numeric = pd.api.types.is_numeric_dtype(cells)
        text = [
            printable(name, 48),
            *(number(cells) if numeric else (printable(cell, 48) for cell in cells)),
        ]
        width = max(map(len, text))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in text])
    print(title, *("  ".join(row).rstrip() for row in zip(*columns)), sep="\n")
    print(f"... and {len(frame) - most:,} more rows\n" if len(frame) > most else "")


def paragraph(text: str) -> None:
    """Print wrapped text."""
    print(textwrap.fill(printable(text, 5000), 100), end="\n\n")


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


def leaderboard(answer: pd.DataFrame) -> None:
    """Print a leaderboard, with any slices or criteria side by side."""
    if answer.index.nlevels == 1 and len(answer) == 1:
        table("Score (90% interval)", answer[["mean", "sd", "lower", "upper"]])
    elif answer.index.nlevels == 1:
        table(
            f"Leaderboard of {len(answer):,} systems (90% intervals)",
            answer,
            300,
        )
    else:
        order = (
            answer["rank_lower"]
            .add(answer["rank_upper"])
            .groupby("system", sort=False)
            .mean()
            .sort_values(kind="stable")
            .index
        )
        text = number(answer["mean"]) + " ± " + number((answer["upper"] - answer["lower"]) / 2)
        wide = text.unstack("system")[order].fillna("")
        title = f"Leaderboard by {' and '.join(wide.index.names)} (90% intervals)"
        table(title, wide.T if wide.index.nlevels == 1 and len(wide) < len(order) else wide, 300)
