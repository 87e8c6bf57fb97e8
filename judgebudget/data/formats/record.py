"""What a converter of another tool's records is."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

type Record = dict[str, Any]
type Rows = Iterator[Record]


class Format(NamedTuple):
    """A tool's file: whether it gives "scores" or "comparisons", the keys that mark it, its rows.

    A row of scores has system, prompt, judge and score, which is None for a failed call, and may
    have criterion, category and task. Numbers in records are text, as they were typed.
    `join` makes one record of them all, where a row depends on the others.
    """

    title: str
    gives: str
    keys: set[str]
    rows: Callable[[Record, Path], Rows]
    join: Callable[[list[Record]], Record] | None = None


def judge_of(record: Record) -> str:
    """Return a record's judge, which MT-Bench stores as [model, prompt template]."""
    judge = record.get("judge", "judge")
    return judge[0] if isinstance(judge, list) else judge
