"""What kind of file a path names."""

import os
from pathlib import Path
from typing import Any

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".eval"}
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
