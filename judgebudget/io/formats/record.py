"""What a converter of another tool's records is."""

import ast
import hashlib
import json
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.discrepancies import Discrepancy

# What goes wrong in a converter when a record is not as its format has it.
MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)

type Record = dict[str, Any]
type Rows = Iterator[Record]


class Declared(NamedTuple):
    """What a tool says of a run's scores as a whole.

    `lower_is_better` gives the direction of the criteria, or judges, for which the log shows it.
    `reducer` is a value of `repeats=`. Two runs of one model are two systems if their `settings`
    differ. `notes` say where our figure is not the tool's own, and why. `advisory` criteria decide
    nothing in the tool. `doubts` are what a converter found that allows no pass.
    """

    lower_is_better: Mapping[str, bool] = MappingProxyType({})
    reducer: str | None = None
    settings: Mapping[str, Any] = MappingProxyType({})
    notes: Sequence[str] = ()
    advisory: Collection[str] = ()
    doubts: Sequence[Discrepancy] = ()


class Figure(NamedTuple):
    """A figure of the tool's for the metric `name`, beside the same from our rows.

    `recomputed` is None if we have no score for it, and `reported` if the tool has none either. A
    converter allows for every cause of a difference that it knows, or gives no figure.
    """

    name: str
    reported: Any
    recomputed: float | None
    what: str = "mean"
    system: str | None = None


class Log(NamedTuple):
    """A run's rows, what its tool declares, and the tool's own figures.

    A row has prompt, judge and score, which is None for a failed call. It may have system, any
    optional column of docs/systems.md, cost, tokens and latency, and four that are only for logs:
    task, within which prompts are numbered; content, which is equal for the same prompt in any run;
    positional, if the prompt's id only counts its place; and
    scorer, where a log's judges may measure different things.
    """

    rows: list[Record]
    declared: Declared = Declared()
    figures: Sequence[Figure] = ()


class Format(NamedTuple):
    """A tool's JSON: whether it gives "scores" or "comparisons", the keys that mark it, its reader.

    Numbers in records are text, as they were typed.
    """

    title: str
    gives: str
    keys: set[str]
    read: Callable[[list[Record], Path], Log]


def row_by_row(rows: Callable[[Record, Path], Rows]) -> Callable[[list[Record], Path], Log]:
    """Return the reader of a format whose records stand alone, and declare nothing."""

    def read(records: list[Record], path: Path) -> Log:
        converted: list[Record] = []
        for number, record in enumerate(records, 1):
            try:
                converted.extend(rows(record, path))
            except JudgeBudgetError:
                raise
            except MISFITS as error:
                raise JudgeBudgetError(
                    f"In {path.name}, record {number} does not fit its format: {error!r}."
                ) from error
        return Log(converted)

    return read


def text_of(value: Any) -> str | None:
    """Write any JSON value as text."""
    if value is None or isinstance(value, str):
        return value and value.encode(errors="replace").decode()
    return text_of(json.dumps(value, sort_keys=True, ensure_ascii=False, default=str))


def numbered(name: str, occurrence: int) -> str:
    """Tell a name that comes again from its first occurrence, as in "greeting #2"."""
    return name if occurrence == 1 else f"{name} #{occurrence}"


def passages(value: Any) -> str | None:
    """Write a context, which is mostly a list of passages, as one text."""
    if not isinstance(value, list):
        return text_of(value)
    return "\n\n".join(filter(None, map(text_of, value))) or None


def nested(cell: Any) -> Any:
    """Return the lists and dicts that a cell holds, also where CSV has made text of them."""
    if not isinstance(cell, str):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    if cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):
                    return parse(cell)
            except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                continue
    return cell


def mean(values: Iterable[Any]) -> float | None:
    """Average numbers; None if there is none."""
    given = [float(value) for value in values if value is not None]
    return sum(given) / len(given) if given else None


def digest(*values: Any) -> str:
    """Return a short code for some JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:12]


def total(values: Iterable[Any]) -> float | None:
    """Add numbers up; None if there is none."""
    given = [float(value) for value in values if value is not None]
    return sum(given) if given else None


def judge_of(record: Record) -> str:
    """Return a record's judge, which MT-Bench stores as [model, prompt template]."""
    judge = record.get("judge") or record.get("judge_model") or "judge"
    return judge[0] if isinstance(judge, list) else judge
