"""Open any supported file as a table of untouched cells."""

import csv
import gzip
import io
import json
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from judgebudget.errors import JudgeBudgetError, NotATableError
from judgebudget.io.checks import within_limit
from judgebudget.io.columns import ONE_TO_A_ROW, Schema
from judgebudget.io.criteria import may_be_bad
from judgebudget.io.formats import arena, convert_records, convert_table, inspect_ai, wide_format
from judgebudget.io.kinds import suffix_of
from judgebudget.io.table import Table
from judgebudget.io.unread import with_question_and_answer

type Source = str | os.PathLike[str] | pd.DataFrame | Sequence[Any] | Mapping[str, Any]

# A title above the header is a few lines long; further down, data could pass for a header.
_HEAD_LINES = 50
# By these, the rows of JSON are counted before any is held in memory.
_START_OF_A_ROW = {".json": b"{", ".jsonl": b"\n", ".ndjson": b"\n"}
_NOT_SPACE = re.compile(r"\S")
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
)
# Numbers stay as they were typed, so that the ids 1.10 and 1.1 stay apart.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)


def open_table(
    source: Source, schema: Schema, encoding: str = "utf-8-sig", decimal: str | None = None
) -> Table:
    """Return a file's or a DataFrame's cells under the package's column names."""
    if decimal not in (None, ".", ","):
        raise JudgeBudgetError(f"decimal must be '.' or ',', not {decimal!r}.")
    if isinstance(source, pd.DataFrame):
        named = any(name is not None for name in source.index.names)
        drop = not named or bool(set(source.index.names) & set(source.columns))
        drop = drop or schema.accepts(schema.find(source.columns))
        table = Table(source.reset_index(drop=drop))
    elif isinstance(source, str | os.PathLike):
        table = _open_file(Path(source).expanduser(), schema, encoding)
    else:
        raise JudgeBudgetError(
            f"Expected a file's path or a DataFrame, not {type(source).__name__}."
        )
    if schema.kind == "comparisons":
        table = arena.convert(replace(table, decimal=decimal))
    is_explained = "score" in schema.mapping or schema.wide(table.frame.columns)
    if schema.kind == "systems" and not is_explained and wide_format(table.frame):
        table = convert_table(table.with_frame(_without_blanks(table.frame)))
    if table.is_log and schema.kind == "systems":
        # A converter has named its columns, so the user's names are for the other files.
        schema = Schema(
            "systems", {n: column for n, column in schema.mapping.items() if column in table}
        )
    frame = table.frame
    notes = table.notes
    schema = schema.of(table.frame.columns)
    within_limit("rows", len(frame))
    wide = schema.wide(frame.columns)
    header = frame.columns.tolist()
    if header:
        names = schema.rename(header, table.name)
        notes += schema.doubts(header, table.name)
        frame = _without_blanks(frame if names == header else frame.set_axis(names, axis=1))
        if "" in names:
            frame = frame.loc[:, frame.columns != ""]
    score_column = str(schema.mapping.get("score", ""))
    if "criterion" not in frame and may_be_bad(score_column):
        # The column's name is all that tells which way its scores run.
        frame = frame.assign(criterion=score_column)
    table = replace(table, frame=frame, decimal=decimal, notes=notes, wide=wide)
    if schema.kind in ("systems", "system answers") and not table.is_log:
        return with_question_and_answer(table, schema.mapping)
    return table


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop rows with nothing in them."""
    blank = frame
    for position in range(frame.shape[1]):
        cells = blank.iloc[:, position]
        empty = cells.array.isna()
        if isinstance(cells.dtype, pd.StringDtype):
            empty = empty | (cells == "") | cells.str.isspace()
        if not empty.any():
            return frame
        blank = blank[empty]
    return frame.drop(blank.index)


def _open_file(path: Path, schema: Schema, encoding: str) -> Table:
    suffix = suffix_of(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        within_limit("bytes in a file", path.stat().st_size)
        with opener(path, "rb") as binary:
            if opener is not open or suffix in _START_OF_A_ROW:
                _refuse_oversized(binary, _START_OF_A_ROW.get(suffix))
            if suffix == ".eval":
                return _records([_archive(binary, path)], schema, path)
            if suffix in (".parquet", ".pq"):
                return _parquet(binary, path.name)
            if suffix in (".xlsx", ".xlsm"):
                return _excel(binary, schema, path.name)
            if suffix in (".xls", ".ods"):
                raise JudgeBudgetError(f"Cannot read {path.name}: save it as .xlsx, CSV or JSON.")
            text = io.TextIOWrapper(binary, encoding=encoding, newline="")
            if suffix in _START_OF_A_ROW:
                return _json(text.read(), schema, path)
            return _delimited(text, schema, path.name)
    except JudgeBudgetError:
        raise
    except UnicodeError:
        raise JudgeBudgetError(
            f"{path.name} is not {encoding} text. Give its encoding, such as "
            "encoding='cp1252' or 'utf-16' (--encoding)."
        ) from None
    except (*_UNREADABLE, LookupError, RecursionError) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise JudgeBudgetError(f"Cannot read {path}: {reason}") from error


def _refuse_oversized(binary: IO[bytes], start_of_a_row: bytes | None) -> None:
    """Read a file through without keeping it, to see how large it is once it is inflated."""
    rows = 0
    while block := binary.read(1 << 24):
        within_limit("bytes in a file", binary.tell())
        rows += block.count(start_of_a_row) if start_of_a_row else 0
        within_limit("rows", rows)
    binary.seek(0)


def _archive(binary: IO[bytes], path: Path) -> Any:
    try:
        return inspect_ai.open_archive(binary, _DECODER.decode)
    except inspect_ai.DAMAGE as error:
        raise JudgeBudgetError(f"Cannot read {path}: it is damaged ({error}).") from error


def _header_rank(cells: Sequence[object], schema: Schema) -> tuple[bool, int, int]:
    """Rank a row as a candidate for the header: usable first, then by known and filled cells."""
    schema = schema.of(cells)
    positions = schema.find(cells)
    usable = schema.accepts(positions) or (schema.kind == "systems" and bool(wide_format(cells)))
    wide = (schema.wide(cells) or ("", {}))[1]
    return usable, len(positions) + len(wide), sum(bool(str(cell).strip()) for cell in cells)


def _delimited(text: IO[str], schema: Schema, name: str) -> Table:
    head = list(islice(text, _HEAD_LINES))
    if not any(line.strip() for line in head):
        return Table(pd.DataFrame(), name)
    if '"' not in head[0]:
        within_limit("columns", max(map(head[0].count, ",;\t|")) + 1, ONE_TO_A_ROW)
    # A line that starts or ends within a quoted cell is that cell's text, whatever it looks like.
    quoted = np.cumsum([0, *(line.count('"') for line in head)]) % 2
    closed = quoted[-1] == 0 or len(head) == _HEAD_LINES  # Or it is a stray quote in a title.
    candidates = [
        (next(csv.reader([line[:100_000]], delimiter=sep, skipinitialspace=True), []), skip, sep)
        for skip, line in enumerate(head)
        if not (closed and (quoted[skip] or quoted[skip + 1]))
        for sep in ",;\t|"
    ]
    # A later row must name more known columns to win, so data never passes for the header.
    widest = max(len(cells) for cells, _, _ in candidates[-4:])

    @cache  # Separators that are not in a line all give the same cells.
    def rank(*cells: str) -> tuple[bool, int, bool]:
        is_usable, n_known, _ = _header_rank(cells, schema)
        return is_usable, n_known, len(cells) >= widest

    header, skip, sep = max(candidates, key=lambda candidate: rank(*candidate[0]))
    if (
        len(header) == 1
        and not schema.accepts(schema.find(header))
        and schema.accepts(schema.find(re.split(r"[^\w-]+", header[0])))
    ):
        raise JudgeBudgetError(
            f"The columns of {name} must be separated by commas, semicolons, tabs or bars; "
            f"its header is {header[0][:80]!r}."
        )
    if not _header_rank(header, schema)[0]:
        schema.rename(list(header), name)
    # Counting lines refuses an oversized file before any of it is held in memory.
    within_limit("rows", sum(block.count("\n") for block in iter(lambda: text.read(1 << 22), "")))
    text.seek(0)
    for _ in range(skip + 1):
        text.readline()
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            frame = pd.read_csv(
                text,
                sep=sep,
                header=None,
                names=range(len(header) + 1),
                index_col=False,
                # pandas fills Arrow's own type directly, in a third of the time.
                dtype=pd.ArrowDtype(pa.large_string()),
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            detail = " ".join(str(error).split())
            raise JudgeBudgetError(
                f"{name} has rows with more cells than its header, or an unclosed quote; put "
                f"quotes round cells that hold {sep!r}. Counting from below the header: {detail}"
            ) from error
    frame = frame.astype("str").set_axis([*header, "cell"], axis=1)
    table = Table(frame.iloc[:, :-1], name, skip + 2, semicolons=sep == ";")
    surplus = frame.iloc[:, -1:][frame.iloc[:, -1] != ""]
    table.with_frame(surplus).refuse(
        (surplus["cell"].str.strip() != "").to_numpy(),
        "cell",
        f"lies beyond the header; put quotes round cells that hold {sep!r}",
    )
    return table


def _excel(binary: IO[bytes], schema: Schema, name: str) -> Table:
    from openpyxl import load_workbook

    within_limit(
        "bytes in a file", sum(entry.file_size for entry in zipfile.ZipFile(binary).infolist())
    )
    with closing(load_workbook(binary, read_only=True, data_only=True, keep_links=False)) as book:
        sheets = {sheet.title: _filled_cells(sheet) for sheet in book.worksheets}

    def rank(title: str, row: int) -> tuple[bool, int, int]:
        return _header_rank(list(sheets[title][row].values()), schema)

    headers = {
        title: max(islice(rows, _HEAD_LINES), key=partial(rank, title))
        for title, rows in sheets.items()
        if rows
    }
    usable = [title for title, row in headers.items() if rank(title, row)[0]]
    if len(usable) > 1:
        raise JudgeBudgetError(
            f"{name} has {schema.kind} on several sheets ({', '.join(usable)}). Pass the one you "
            "mean as a DataFrame: pandas.read_excel(path, sheet_name=..., dtype=str)."
        )
    if not headers:
        return Table(pd.DataFrame(), name)
    title = (usable or list(headers))[0]
    header = sheets[title][headers[title]]
    within_limit("columns", len(header), ONE_TO_A_ROW)
    first = headers[title] + 1
    below = {row - first: cells for row, cells in sheets[title].items() if row >= first}
    values = [[cells.get(column, "") for column in header] for cells in below.values()]
    return Table(pd.DataFrame(values, list(below), list(header.values()), "str"), name, first)


def _filled_cells(sheet: Any) -> dict[int, dict[int, str]]:
    """Return a sheet's texts by row and column. A stray cell far away then takes no room."""

    def text(value: object) -> str:
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    sheet.reset_dimensions()
    rows = {}
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = {at: text(value) for at, value in enumerate(values) if value is not None}
        if cells:
            rows[number] = cells
    return rows


def _parquet(binary: IO[bytes], name: str) -> Table:
    from pyarrow.parquet import ParquetFile

    within_limit("rows", ParquetFile(binary).metadata.num_rows)
    frame = pd.read_parquet(binary)
    return Table(frame.reset_index(drop=frame.index.name is None), name)


def _json(text: str, schema: Schema, path: Path) -> Table:
    documents = []
    position = 0
    while start := _NOT_SPACE.search(text, position):
        document, position = _DECODER.raw_decode(text, start.start())
        documents.append(document)
    records = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    return _records(records, schema, path)


def _records(records: list[Any], schema: Schema, path: Path) -> Table:
    if not all(isinstance(record, dict) for record in records):
        raise NotATableError(f"{path.name} must hold JSON objects, in one list or one to a line.")
    if records:
        return convert_records(records, schema.kind, path)
    return Table(pd.DataFrame(), path.name)
