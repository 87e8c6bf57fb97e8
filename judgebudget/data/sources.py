"""Several files, or a folder, read as one table."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.checks import within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.formats import answer_ids
from judgebudget.data.table import Table
from judgebudget.data.tidy import plain
from judgebudget.errors import JudgeBudgetError, listing, warn

_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".eval"}
# Files that Inspect and lm-evaluation-harness keep beside their samples, and spreadsheets' locks.
_NOT_DATA = ("logs.json", "eval-set.json", "results_20*.json", ".*", "~$*")
_IDS = ("system", "prompt", "item", "first", "second", "judge", "category", "cluster", "criterion")


def files_of(source: Source) -> list[Any]:
    """Return the files, or DataFrames, that a source stands for."""
    if isinstance(source, list | tuple):
        if not source:
            raise JudgeBudgetError("There is nothing to read: the list of files is empty.")
        return [own for part in source for own in files_of(part)]
    if (
        not isinstance(source, str | os.PathLike)
        or not (folder := Path(source).expanduser()).is_dir()
    ):
        return [source]
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES
        and not any(map(path.match, _NOT_DATA))
    ]
    if not found:
        raise JudgeBudgetError(f"The folder {folder} holds no table and no log.")
    return found


def read(
    source: Source,
    schema: Schema,
    tidy: Callable[[Table], pd.DataFrame],
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pd.DataFrame:
    """Tidy each file by itself, so that an error names its line, and then join them."""
    tables = [open_table(own, schema, encoding, decimal) for own in files_of(source)]
    if len(tables) == 1:
        return tidy(tables[0])
    notes = _name_judges(tables)
    parts = [plain(tidy(table)) for table in tables]
    frame = _stacked(parts)
    if {"system", "prompt"} <= {*frame}:
        file = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        notes += _unmatched(frame) + _held_twice(frame, file, [table.name for table in tables])
    for note in notes:
        warn(note)
    frame.attrs["notes"] = [note for part in parts for note in part.attrs.get("notes", ())] + notes
    return frame.astype({name: "category" for name in _IDS if name in frame})


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Put tidy tables under one another, with ids that are unique over them all."""
    within_limit("rows", sum(map(len, parts)))
    frame = pd.concat(parts, ignore_index=True)
    for name, default in (("weight", 1.0), ("order_known", True)):
        if name in frame:
            frame[name] = frame[name].fillna(default).astype(type(default))
    if "task" in frame and frame["task"].nunique() > 1:
        # Each task numbers its prompts anew.
        within_task = frame["task"].astype("str") + "/" + frame["prompt"].astype(str)
        frame["prompt"] = within_task.fillna(frame["prompt"])
        frame["category"] = frame["task"]
    if any(part.attrs.get("items_are_answers") for part in parts):
        frame["item"] = answer_ids(frame).fillna(frame["item"])
    failed = pd.DataFrame([part.attrs["failed"] for part in parts]).sum()
    frame.attrs = {"failed": failed.astype(int).to_dict()}
    return frame


def _name_judges(tables: list[Table]) -> list[str]:
    """Name a judge for its file, where files without that column score the same answers."""
    bare = [
        at
        for at, table in enumerate(tables)
        if "judge" not in table and {"system", "prompt", "score"} <= {*table.frame}
    ]
    answers = [tables[at].frame[["system", "prompt"]].astype(str).drop_duplicates() for at in bare]
    if not bare or (len(bare) > 1 and not pd.concat(answers).duplicated().any()):
        return []
    names = [tables[at].name.partition(".")[0] for at in bare]
    for at, name in zip(bare, names):
        tables[at] = tables[at].with_frame(tables[at].frame.assign(judge=name))
    return [f"Files with no column judge are taken to be by the judges {listing(names)}."]


def _unmatched(frame: pd.DataFrame) -> list[str]:
    """Count, in ``attrs["unmatched"]``, the scores that met no other judge's."""
    answer = frame.groupby(["system", "prompt"]).ngroup()
    alone = frame["judge"].groupby(answer).transform("nunique") == 1
    frame.attrs["unmatched"], notes = {}, []
    # The judge with the most scores is the one that the others are matched to.
    for judge in answer.groupby(frame["judge"]).nunique().sort_values(ascending=False).index[1:]:
        own = frame["judge"] == judge
        if (lone := alone & own).any():
            frame.attrs["unmatched"][judge] = int(lone.sum())
            first = frame[lone].iloc[0]
            notes.append(
                f"{lone.sum():,} of {own.sum():,} scores by {listing([judge])} match no other "
                f"judge's answer, such as system {listing([first['system']])} on prompt "
                f"{listing([first['prompt']])}. Check the ids."
            )
    return notes


def _held_twice(frame: pd.DataFrame, file: np.ndarray, names: list[str]) -> list[str]:
    """Name the files that hold one judge's scores of the same answers. `file` is [row]."""
    keys = frame.filter(["judge", "criterion", "system", "prompt"])
    once_a_file = keys.assign(file=file).drop_duplicates()
    twice = once_a_file[once_a_file.duplicated(list(keys), keep=False)]
    if twice.empty:
        return []
    files = listing(dict.fromkeys(names[at] for at in twice["file"].unique()))
    return [
        f"{files} score the same answers of {listing(twice['system'].unique())}, "
        "and are taken as repeats of one system. To keep them apart, read each and rename it."
    ]
