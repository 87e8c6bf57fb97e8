"""The files of a history. Each is one record, is written whole or not at all, and never changes.

A file has three lines of JSON: a header, the columns of the scores, and the columns of the texts.
So the versions can be listed from the first lines alone, and compared without reading any text.
From format 2 on, a column of texts holds each one once, with each row's position among them.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.kinds import RECORD_ENDING, RECORDS_FOLDER, is_history, record_paths
from judgebudget.masking import masked

FORMAT = 2
_TIME = "%Y%m%dT%H%M%S.%fZ"


class Record(NamedTuple):
    """A file and its header. The `kind` is "run", "labels", "pin" or "withdrawal".

    `name` is a version's. `sums` are the checksums of the two other lines. What else a kind needs
    is in `about`. `committed` is the date of the commit, where git knew it.
    """

    path: Path
    kind: str
    name: str
    time: str
    commit: str | None
    sums: list[str]
    about: dict[str, Any]
    format: int
    committed: str | None = None

    @property
    def id(self) -> str:
        """The file's name, without its ending."""
        return self.path.name.removesuffix(RECORD_ENDING)

    def table(self, texts: bool = True) -> pd.DataFrame:
        """Read the rows, with any texts or without."""
        with self.path.open("rb") as file:
            lines = [line.strip() for line in islice(file, 1, 2 + texts)]
        if list(map(checksum, lines)) != self.sums[: 1 + texts]:
            raise _damaged(self.path)
        columns = {name: cells for line in lines for name, cells in json.loads(line).items()}
        for name, cells in columns.items():
            if isinstance(cells, dict):
                columns[name] = [cells["texts"][at] for at in cells["at"]]
        return pd.DataFrame(columns)


def checksum(content: bytes) -> str:
    """Return the start of a SHA-256 digest."""
    return hashlib.sha256(content).hexdigest()[:16]


def as_line(table: pd.DataFrame | None, each_once: bool = False) -> bytes:
    """Write a table's columns as one line of JSON."""
    cells: dict[Any, Any] = {}
    if table is not None:
        cells = table.astype(object).where(table.notna(), None).to_dict("list")
    if each_once:
        for name, texts in cells.items():
            position: dict[str, int] = {}
            at = [position.setdefault(repr(text), len(position)) for text in texts]
            cells[name] = {"texts": list(dict(zip(at, texts)).values()), "at": at}
    return json.dumps(cells, ensure_ascii=False, separators=(",", ":"), default=str).encode()


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds something else, whose files a history would hide."""
    if folder.exists() and not folder.is_dir():
        raise JudgeBudgetError(f"A history is a folder, and {folder} is a file.")
    others = [
        path.name
        for path in folder.glob("[!.]*")
        if path.name != RECORDS_FOLDER and path.suffix.lower() not in (".md", ".txt")
    ]
    if others and not is_history(folder):
        raise JudgeBudgetError(
            f"{folder} is no history, and holds other files, such as {others[0]}. A history needs "
            "a new or an empty folder."
        )


def scan(folder: Path) -> list[Record]:
    """Read every header, oldest first."""
    return [_header(path) for path in sorted(record_paths(folder))]


def _header(path: Path) -> Record:
    with path.open("rb") as file:
        line = file.readline()
        file.seek(0, os.SEEK_END)
        size = file.tell()
    try:
        header = json.loads(line)
        version = header.pop("judgebudget_history")
        if version > FORMAT:
            raise JudgeBudgetError(f"{path} has format {version}: upgrade judgebudget to read it.")
        is_whole = header.pop("checksum") == checksum(json.dumps(header).encode())
        if is_whole and size >= len(line) + header.pop("bytes"):
            return Record(path, format=version, **header)
    except JudgeBudgetError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise _damaged(path)


def _damaged(path: Path) -> JudgeBudgetError:
    return JudgeBudgetError(
        f"The record {path} is damaged. Restore it from git or a backup; or move it out of the "
        "history, and record it again."
    )


def write(
    folder: Path,
    kind: str,
    name: str,
    commit: str | None,
    about: Mapping[str, Any],
    lines: tuple[bytes, bytes] = (b"{}", b"{}"),
    committed: str | None = None,
) -> Record:
    """Add a record. Its file has a name of its own, so no two writers or branches ever clash."""
    now = datetime.now(UTC)
    newest = max(record_paths(folder), default=None)
    if newest:  # Another machine's clock may be ahead, and the order is that of the names.
        now = max(now, datetime.fromisoformat(_header(newest).time) + timedelta(microseconds=1))
    header: dict[str, Any] = {"kind": kind, "name": name, "time": now.isoformat(), "commit": commit}
    header |= {"sums": list(map(checksum, lines)), "bytes": sum(map(len, lines)) + 1}
    header |= {"committed": committed}
    header = json.loads(masked(json.dumps(header | {"about": dict(about)}, default=str)))
    checked = {"judgebudget_history": FORMAT, "checksum": checksum(json.dumps(header).encode())}
    path = folder / RECORDS_FOLDER / f"{now:{_TIME}}-{kind}-{secrets.token_hex(4)}{RECORD_ENDING}"
    unfinished = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            file.write(b"\n".join([json.dumps(checked | header).encode(), *lines, b""]))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise JudgeBudgetError(f"Cannot write to {folder}: {error.strerror}.") from error
    return _header(path)
