"""Other tools' files, rewritten as rows of a tidy table. Each tool has one converter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError, NotATableError, listing
from judgebudget.io import discrepancies
from judgebudget.io.columns import Schema
from judgebudget.io.facts import set_facts
from judgebudget.io.formats import (
    alpaca_eval,
    arena_hard,
    deepeval,
    figures,
    inspect_ai,
    label_studio,
    lm_eval,
    mt_bench,
    promptfoo,
    pydantic_evals,
)
from judgebudget.io.formats.record import MISFITS, Log, Record
from judgebudget.io.formats.tables import tools_name, wide_format
from judgebudget.io.table import Table

_TOOLS = (
    alpaca_eval,
    arena_hard,
    deepeval,
    inspect_ai,
    label_studio,
    lm_eval,
    mt_bench,
    promptfoo,
    pydantic_evals,
)
FORMATS = [format_ for tool in _TOOLS for format_ in tool.FORMATS]
# Columns that a table of items' scores has no use for.
_OF_SYSTEMS = (
    *("content", "scorer", "judge_version", "trial", "cluster", "weight", "chance", "rater"),
    *("text", "prompt_text", "same_answer", "cost", "tokens", "latency"),
    *("positional", "context", "reason", "success", "answer_code", "score_scale", "discrepancy"),
)


def convert_records(records: list[Record], kind: str, path: Path) -> Table:
    """Return JSON records as a table, converted if they are in another tool's format."""
    for title, gives, keys, read in FORMATS:
        if keys <= records[0].keys():
            if gives != {"systems": "scores"}.get(kind, kind):
                raise JudgeBudgetError(f"{path.name} holds {title}, which are {gives}, not {kind}.")
            return _table(partial(read, records, path), title, path.name, kind)
    notes: tuple[str, ...] = ()
    if len(records) == 1:
        (document,) = records
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            return _of_columns(path, document["data"], document["columns"])
        lists = {name: part for name, part in document.items() if _holds_records(part)}
        # One record may have a list of passages or of messages too, but then it has its own score.
        if lists and not (Schema(kind).accepts(Schema(kind).find(document)) or "score" in document):
            longest = max(lists, key=lambda name: len(lists[name]))
            records = lists[longest]
            if len(lists) > 1:
                notes = (
                    f"The rows of {path.name} are read from {listing([longest])}, its longest "
                    "list.",
                )
        elif all(isinstance(part, list | dict) for part in document.values()):
            return _of_columns(path, document)
    if kind in ("systems", "scores") and not wide_format(records[0]):
        records = [dict(_flattened(record)) for record in records]
    return Table(pd.DataFrame(records, dtype=object), path.name, notes=notes)


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _of_columns(path: Path, data: Any, columns: list[str] | None = None) -> Table:
    try:
        return Table(pd.DataFrame(data, columns=columns).reset_index(drop=True), path.name)
    except (ValueError, TypeError) as error:
        raise NotATableError(f"Cannot read {path}: {error}") from error


def _flattened(record: Record, start: str = "") -> Iterator[tuple[str, Any]]:
    """Name nested values by their dotted paths. `json_normalize` is far slower."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{start}{name}.")
        else:
            yield start + name, value


def convert_table(table: Table) -> Table:
    """Return a table of systems' scores, converted if it is another tool's."""
    tool = wide_format(table.frame.columns)
    if table.frame.empty or tool is None:
        return table
    frame = table.frame.rename(columns=tools_name)
    twice = frame.columns[frame.columns.duplicated() & (frame.columns != "")]
    if len(twice):
        raise JudgeBudgetError(f"Column {twice[0]!r} appears twice in {table.name}.")
    records = frame.loc[:, frame.columns != ""].to_dict("records")
    converted = _table(partial(tool.read, records, table.name), tool.title, table.name, "systems")
    return replace(converted, semicolons=table.semicolons)


def _table(read: Callable[[], Log], title: str, name: str, kind: str) -> Table:
    """Read a log, and give its rows what the tool declares."""
    try:
        rows, declared, reported = read()
    except JudgeBudgetError:
        raise
    except MISFITS as error:
        raise JudgeBudgetError(
            f"{name} looks like {title}, but does not fit: {error!r}."
        ) from error
    frame = pd.DataFrame(rows)
    if kind == "comparisons":
        return Table(frame, name)
    if not rows:
        raise JudgeBudgetError(
            f"{name} holds {title}, but is not scored. {' '.join(declared.notes)}"
        )
    frame, notes = figures.checked(_with_criteria(frame, kind), reported, name)
    frame = _finished(discrepancies.marked(frame, declared.doubts), kind, name)
    notes = [*declared.notes, *notes, *(doubt.message for doubt in declared.doubts)]
    if kind == "systems":
        metric = frame["criterion"] if "criterion" in frame else frame["judge"]
        declarations = {
            "lower_is_better": metric.map(dict(declared.lower_is_better)).astype(float),
            "advisory": metric.map(dict.fromkeys(declared.advisory, 1.0)).astype(float),
            "reducer": pd.Series(declared.reducer, frame.index),
        }
        frame = frame.assign(**{n: v for n, v in declarations.items() if v.notna().any()})
    return Table(frame, name, notes=tuple(notes), settings=declared.settings)


def _with_criteria(frame: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Drop the optional columns that say nothing, and give every row a criterion or none."""
    frame = frame.drop(columns=[n for n in frame if n != "score" and frame[n].isna().all()])
    if kind != "systems" or "criterion" not in frame:
        return frame
    # A failure may name no criterion, and a scorer that has none is one by itself.
    known = frame.groupby("judge")["criterion"].transform("first")
    criterion = frame["criterion"].fillna(known).fillna(frame["judge"])
    return frame.assign(criterion=criterion).drop(columns="scorer", errors="ignore")


def _finished(frame: pd.DataFrame, kind: str, name: str) -> pd.DataFrame:
    """Put the columns in order, and for scores of items name the items."""
    if "item" not in frame:
        first = [column for column in ("system", "prompt", "judge", "score") if column in frame]
        frame = frame[[*first, *frame.columns.drop(first)]]
    if kind == "systems":
        return frame.drop(columns=["item", "model"], errors="ignore")
    frame = frame.drop(columns=list(_OF_SYSTEMS), errors="ignore")
    if "system" not in frame:
        frame["system"] = name.partition(".")[0]
    if "criterion" in frame:
        frame["judge"] += ("/" + frame.pop("criterion")).fillna("")
    if "item" not in frame:
        frame.insert(0, "item", answer_ids(frame))
        set_facts(frame, items_are_answers=True)
    return frame


def answer_ids(frame: pd.DataFrame) -> pd.Series:
    """Name each row's answer by its prompt, and by its system too if there are several."""
    prompts = frame["prompt"].astype(str)
    return frame["system"].astype(str) + "/" + prompts if frame["system"].nunique() > 1 else prompts
