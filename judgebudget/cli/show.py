"""Print tables and answers."""

import sys
import textwrap
from pathlib import Path

import pandas as pd
import xarray as xr

from judgebudget.acquisition import expected_recall
from judgebudget.allocation.summary import judge_summary
from judgebudget.data.export import is_json_lines, number, printable, write_table
from judgebudget.diagnostics import audit_bias
from judgebudget.errors import warn
from judgebudget.posterior import assumptions


def table(title: str, frame: pd.DataFrame, most: int = 100, index: bool = True) -> None:
    """Print a table's first rows, with text to the left and numbers to the right."""
    shown, columns = frame.head(most).reset_index(drop=not index), []
    for name, cells in shown.items():
        numeric = pd.api.types.is_numeric_dtype(cells)
        text = [name, *(number(cells) if numeric else (printable(cell, 48) for cell in cells))]
        width = max(map(len, text))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in text])
    print(title, *("  ".join(row).rstrip() for row in zip(*columns)), sep="\n")
    print(f"... and {len(frame) - most:,} more rows\n" if len(frame) > most else "")


def paragraph(text: str) -> None:
    """Print wrapped text."""
    print(textwrap.fill(printable(text, 2000), 100), end="\n\n")


def ranking(posterior: xr.DataTree, answer: pd.DataFrame, k: int) -> None:
    """Print the top k, its nearest rivals, the judges' biases and the assumptions."""
    table(
        f"Top {k} of {len(answer):,} (expected recall "
        f"{expected_recall(posterior, k):.2f}; 90% intervals)",
        answer[:k],
        k,
    )
    table("Nearest rivals", answer[k : k + 3])
    audit = audit_bias(posterior, k)
    if len(audit.effects):
        effects = audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format))
        effects = effects if audit.ranking is not None else effects.drop(columns="per_unit")
        table(
            "Judges' biases, in logits: for the first position, or for one sd of a covariate",
            effects,
        )
    if audit.ranking is not None and len(audit.ranking) > k:
        table(f"The top {k} with and without the correction", audit.ranking)
    paragraph(" ".join(assumptions(posterior)))
    if audit.warning:
        warn(audit.warning)


def scores(posterior: xr.DataTree, answer: pd.DataFrame) -> None:
    """Print the estimates, the judges and the assumptions."""
    table(
        f"Estimates for {len(answer):,} items (90% intervals)",
        answer.sort_values("mean", ascending=False),
    )
    table("Judges", judge_summary(posterior))
    paragraph(" ".join(assumptions(posterior)))


def export(frame: pd.DataFrame, path: Path | None) -> None:
    """Write a table as CSV or JSON Lines, to a file or to standard output."""
    if path is None or str(path) == "-":
        write_table(frame, sys.stdout)
        return
    # The byte-order mark makes spreadsheets read the file as UTF-8.
    plain = is_json_lines(path) or frame.to_csv().isascii()
    with path.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as out:
        write_table(frame, out, is_json_lines(path))
