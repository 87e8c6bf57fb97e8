"""What a source stands for: files, folders and DataFrames, each opened as a table."""

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError, NotATableError, listing
from judgebudget.io import questions
from judgebudget.io.checks import one_of
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source, open_table
from judgebudget.io.kinds import TABLE_SUFFIXES, is_history, suffix_of
from judgebudget.io.shapes import no_values
from judgebudget.io.table import Table

# Files that Inspect and lm-evaluation-harness keep beside their samples, and spreadsheets' locks.
_NOT_DATA = (
    "logs.json",
    "eval-set.json",
    "results_20*.json",
    "*_20??-??-??T??-??-??.*.json",
    "listing.json",
    ".*",
    "~$*",
)


def files_of(source: Source) -> list[Any]:
    """Return the files, or DataFrames, that a source stands for."""
    if isinstance(source, Mapping):
        return files_of(list(source.values()))
    if isinstance(source, list | tuple):
        if not source:
            raise JudgeBudgetError("There is nothing to read: the list of files is empty.")
        return [file for part in source for file in files_of(part)]
    if not isinstance(source, str | os.PathLike):
        return [source]
    folder = Path(source).expanduser()
    if not folder.is_dir() or is_history(folder):
        return [source]
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if suffix_of(path) in TABLE_SUFFIXES and not any(map(path.match, _NOT_DATA))
    ]
    if not paths:
        raise JudgeBudgetError(f"The folder {folder} holds no table and no log.")
    return paths


def _open_or_advise(file: Any, schema: Schema, encoding: str, decimal: str | None) -> Table:
    """Open a table. If its ids are not found, the error also has the flags for its scores."""
    try:
        return open_table(file, schema, encoding, decimal)
    except NotATableError as error:
        guessed = dict(flag.split("=", 1) for flag in error.flags[1:])
        if not guessed or "YOURS" in guessed.values():
            raise
        table = open_table(file, replace(schema, mapping={**schema.mapping, **guessed}), encoding)
        if table.wide or schema.kind == "scores" or {"score", "winner", "p_first"} & {*table.frame}:
            raise
        more = no_values(table, schema.kind).flags
        flags = error.flags + (more[1:] if more[0] == "--column" else more)
        raise NotATableError(f"{error} In all, give {shlex.join(flags)}.", flags) from None


def of_named(frame: pd.DataFrame, schema: Schema, tables: list[Table]) -> pd.DataFrame:
    """Keep the judges and the criteria that the user named.

    Where the judges had columns, other files' judges stay too, as people's labels must.
    """
    has_columns = any(table.wide and table.wide[0] == "judge" for table in tables)
    for column, names in (("judge", schema.judges), ("criterion", schema.criteria)):
        if not names:
            continue
        cells = questions.filled(frame, column)
        for name in names:
            one_of(name, column, [known for known in cells.unique() if known])
        if column == "criterion" or not has_columns:
            frame = frame[cells.isin([*names, ""])].reset_index(drop=True)
    return frame


def named_parts(source: Source, name: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """Yield each file, folder or DataFrame of a source, with any system's name given to it."""
    if not isinstance(source, Mapping | list | tuple):
        yield name, source
        return
    files_of(source)  # Refuses an empty one.
    if isinstance(source, Mapping):
        for part_name, part in source.items():
            yield from named_parts(part, None if part_name is None else str(part_name))
    else:
        for part in source:
            yield from named_parts(part, name)


def open_part(
    part: Any, given_name: str | None, schema: Schema, encoding: str, decimal: str | None
) -> tuple[list[Table], list[str]]:
    """Open a DataFrame, a file or a folder's files, and return their tables and any notes.

    Among a tool's logs, files that hold no scores are left out.
    """
    if isinstance(part, pd.DataFrame):
        table = _open_or_advise(part, schema, encoding, decimal)
        return [replace(table, given_name=given_name)], []

    tables = {}
    refusals = {}
    for path in files_of(part):
        try:
            table = _open_or_advise(path, schema, encoding, decimal)
        except NotATableError as error:
            refusals[path] = error
        else:
            folder = Path(path).resolve().parent.name
            tables[path] = replace(table, given_name=given_name, folder=folder)

    if not any(table.is_log for table in tables.values()):
        if refusals:
            raise next(iter(refusals.values()))
        return list(tables.values()), []

    scored = {path: table for path, table in tables.items() if "score" in table}
    skipped = [path.name for path in (*refusals, *tables) if path not in scored]
    notes = []
    if skipped:
        notes.append(f"In {part}, {listing(skipped)} holds no scores, and is left out.")
    return list(scored.values()), notes
