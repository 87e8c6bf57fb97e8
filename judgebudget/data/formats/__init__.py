"""Other tools' files, rewritten as rows of a tidy table. Each tool has one converter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.formats import (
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
from judgebudget.data.formats.record import MISFITS, Log, Record
from judgebudget.data.formats.tables import tools_name, wide_format
from judgebudget.data.table import Table
from judgebudget.errors import JudgeBudgetError, NotATableError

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
FORMATS = [own for tool in _TOOLS for own in tool.FORMATS]
# Columns that a table of items' scores has no use for.
_OF_SYSTEMS = (
    *("content", "scorer", "judge_version", "trial", "cluster", "weight", "chance", "rater"),
    *("text", "prompt_text", "same_answer", "cost", "tokens", "latency"),
)


def convert_records(records: list[Record], kind: str, path: Path) -> Table:
    """Return JSON records as a table, converted if they are in another tool's format."""
    for title, gives, keys, read in FORMATS:
        if keys <= records[0].keys():
            if gives != {"systems": "scores"}.get(kind, kind):
                raise JudgeBudgetError(f"{path.name} holds {title}, which are {gives}, not {kind}.")
            return _table(partial(read, records, path), title, path.name, kind)
    if len(records) == 1 and all(isinstance(v, list | dict) for v in records[0].values()):
        columns = records[0]
        if len(columns) > 1 or not isinstance(records := next(iter(columns.values())), list):  # type: ignore[assignment]
            try:
                return Table(pd.DataFrame(columns).reset_index(drop=True), path.name)
            except ValueError as error:
                raise NotATableError(f"Cannot read {path}: {error}") from error
    if kind in ("systems", "scores") and all(isinstance(record, dict) for record in records):
        records = [dict(_flattened(record)) for record in records]
    return Table(pd.DataFrame(records, dtype=object), path.name)


def _flattened(record: Record, start: str = "") -> Iterator[tuple[str, Any]]:
    """Name nested values by their dotted paths. `json_normalize` is far slower."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{start}{name}.")
        else:
            yield start + name, value


def convert_table(table: Table) -> Table:
    """Return a table of systems' scores, converted if it is another tool's."""
    if table.frame.empty or (found := wide_format(table.frame.columns)) is None:
        return table
    frame = table.frame.rename(columns=tools_name)
    if len(twice := frame.columns[frame.columns.duplicated() & (frame.columns != "")]):
        raise JudgeBudgetError(f"Column {twice[0]!r} appears twice in {table.name}.")
    records = frame.loc[:, frame.columns != ""].to_dict("records")
    converted = _table(partial(found.read, records, table.name), found.title, table.name, "systems")
    return replace(converted, semicolons=table.semicolons)


def _table(read: Callable[[], Log], title: str, name: str, kind: str) -> Table:
    """Read a log, and give its rows what the tool declares."""
    try:
        rows, declared = read()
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
    frame = _finished(frame, kind, name)
    if kind == "systems":
        measured = frame["criterion"] if "criterion" in frame else frame["judge"]
        if (lower := measured.isin(list(declared.lower_is_better))).any():
            frame["lower_is_better"] = np.where(lower, 1.0, np.nan)
        if declared.reducer:
            frame["reducer"] = declared.reducer
    return Table(frame, name, notes=tuple(declared.notes), settings=declared.settings)


def _finished(frame: pd.DataFrame, kind: str, name: str) -> pd.DataFrame:
    """Drop the optional columns that say nothing, and for scores of items name the items."""
    frame = frame.drop(columns=[n for n in frame if n != "score" and frame[n].isna().all()])
    first = [
        n
        for n in ("item", "system", "prompt", "judge", "score")
        if n in frame and "item" not in frame
    ]
    frame = frame[[*first, *frame.columns.drop(first)]]
    if kind == "systems":
        if "criterion" in frame:
            # A failure may name no criterion, and a scorer that has none is one by itself.
            known = frame.groupby("judge")["criterion"].transform("first")
            frame["criterion"] = frame["criterion"].fillna(known).fillna(frame["judge"])
            frame = frame.drop(columns="scorer", errors="ignore")
        return frame.drop(columns=["item", "model"], errors="ignore")
    frame = frame.drop(columns=list(_OF_SYSTEMS), errors="ignore")
    if "system" not in frame:
        frame["system"] = name.partition(".")[0]
    if "criterion" in frame:
        frame["judge"] += ("/" + frame.pop("criterion")).fillna("")
    if "item" not in frame:
        frame.insert(0, "item", answer_ids(frame))
        frame.attrs["items_are_answers"] = True
    return frame


def answer_ids(frame: pd.DataFrame) -> pd.Series:
    """Name each row's answer by its prompt, and by its system too if there are several."""
    prompts = frame["prompt"].astype(str)
    return frame["system"].astype(str) + "/" + prompts if frame["system"].nunique() > 1 else prompts
