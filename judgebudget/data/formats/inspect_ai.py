"""Inspect's logs, as JSON or as `.eval` archives."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from judgebudget.data.checks import within_limit
from judgebudget.data.formats.record import Format, Record, Rows

if sys.version_info >= (3, 14):
    import zipfile
else:  # Recent logs are compressed with Zstandard, which zipfile reads from Python 3.14 on.
    from backports.zstd import zipfile

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}


def open_archive(binary: IO[bytes], parse: Callable[[str], Any]) -> Record:
    """Return an archive as the log in JSON would be, without the samples' transcripts."""
    with zipfile.ZipFile(binary) as archive:
        within_limit("bytes in a file", sum(entry.file_size for entry in archive.infolist()))
        names = dict.fromkeys(archive.namelist())
        # A run that did not finish has no header yet.
        header = parse(
            archive.read(
                "header.json" if "header.json" in names else "_journal/start.json"
            ).decode()
        )
        samples = (
            parse(archive.read(name).decode()) for name in names if name.startswith("samples/")
        )
        kept = ("id", "epoch", "scores", "metadata")
        return header | {"samples": [{key: sample.get(key) for key in kept} for sample in samples]}


def _rows(log: Record, _: Path) -> Rows:
    """Each scorer is a judge, each key of a dict a criterion, and each epoch a repeat."""
    samples, run = log["samples"] or [], log["eval"]
    parts: dict[str, dict[str | None, None]] = {}
    for sample in samples:
        for scorer, score in (sample.get("scores") or {}).items():
            value = (score or {}).get("value")
            parts.setdefault(scorer, {}).update(
                dict.fromkeys(value if isinstance(value, dict) else ())
            )
    parts = parts or {scorer["name"]: {} for scorer in run.get("scorers") or ()}
    for sample in samples:
        for scorer, names in parts.items():
            value = ((sample.get("scores") or {}).get(scorer) or {}).get("value")
            for part in names or [None]:
                score = value.get(part) if isinstance(value, dict) else None if part else value
                yield {
                    "system": run.get("model", "model"),
                    "prompt": sample["id"],
                    "judge": scorer,
                    "score": _GRADES.get(str(score), score),
                    "repeat": sample.get("epoch"),
                    "criterion": part,
                    "category": (sample.get("metadata") or {}).get("category"),
                    "task": run.get("task"),
                }


FORMATS = [Format("an Inspect log", "scores", {"eval", "samples"}, _rows)]
