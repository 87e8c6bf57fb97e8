"""What kind of file a path names."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".eval"}
# A history keeps its records in this subfolder, in files with this ending.
RECORDS_FOLDER = "records"
RECORD_ENDING = ".record.jsonl"
_BY_SUFFIX = {".db": "ledger", ".sqlite": "ledger", ".nc": "posterior", ".toml": "settings"}
# A ledger or a posterior may have been saved under any name.
_BY_FIRST_BYTES = {b"SQLi": "ledger", b"\x89HDF": "posterior"}


def suffix_of(path: Path) -> str:
    """Return a name's ending in lower case, before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def kind_of(source: Any) -> str:
    """Return "ledger", "posterior" or "settings" for such a file, and "table" for anything else."""
    if not isinstance(source, str | os.PathLike):
        return "table"
    path = Path(source).expanduser()
    if not path.is_file() or suffix_of(path) in TABLE_SUFFIXES:
        return "table"
    if suffix_of(path) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix_of(path)]
    with path.open("rb") as file:
        return _BY_FIRST_BYTES.get(file.read(4), "table")


def is_history(source: Any) -> bool:
    """Tell whether a source is a folder with records."""
    return isinstance(source, str | os.PathLike) and any(record_paths(Path(source).expanduser()))


def is_in_a_history(path: Path) -> bool:
    """Tell whether a path is that of a record, or lies beside some."""
    folder = path.resolve().parent
    return path.name.endswith(RECORD_ENDING) or (
        folder.name == RECORDS_FOLDER and is_history(folder.parent)
    )


def record_paths(folder: Path) -> Iterable[Path]:
    """Return the files of a history's records, in any order."""
    return (folder / RECORDS_FOLDER).glob(f"[!.]*{RECORD_ENDING}")
