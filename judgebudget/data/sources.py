"""Several files, or a folder, read as one table."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.checks import within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.formats import answer_ids
from judgebudget.data.formats.record import digest
from judgebudget.data.runs import name_systems, pair_by_content
from judgebudget.data.systems import by_version
from judgebudget.data.table import Table
from judgebudget.data.tidy import plain
from judgebudget.errors import JudgeBudgetError, NotATableError, listing, warn

_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".eval"}
# Files that Inspect and lm-evaluation-harness keep beside their samples, and spreadsheets' locks.
_NOT_DATA = (
    "logs.json",
    "eval-set.json",
    "results_20*.json",
    "*_20??-??-??T??-??-??.*.json",
    "listing.json",
    ".*",
    "~$*",
)
_IDS = ("system", "prompt", "item", "first", "second", "judge", "category", "cluster", "criterion")


def files_of(source: Source) -> list[Any]:
    """Return the files, or DataFrames, that a source stands for."""
    if isinstance(source, Mapping):
        return files_of(list(source.values()))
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
    tables: list[Table] = []
    given: list[str | None] = []
    folders, notes = list[str](), list[str]()
    for name, part in _named(source):
        opened, skipped = _opened(
            part, partial(open_table, schema=schema, encoding=encoding, decimal=decimal)
        )
        tables += opened.values()
        given += [name] * len(opened)
        folders += [
            Path(own).resolve().parent.name if isinstance(own, str | os.PathLike) else ""
            for own in opened
        ]
        notes += [f"In {part}, {listing(skipped)} holds no scores, and is left out."] * bool(
            skipped
        )
    if schema.kind == "systems":
        notes += name_systems(tables, given, folders)
    elif any(given):
        raise JudgeBudgetError("Only files of systems' scores can be given a name.")
    if len(tables) == 1:
        frame = tidy(replace(tables[0], notes=(*tables[0].notes, *notes)))
        return (
            frame if tables[0].settings is None else frame.drop(columns="content", errors="ignore")
        )
    notes += _name_judges(tables)
    parts = [plain(tidy(table)) for table in tables]
    frame = stacked(parts)
    if {"system", "prompt"} <= {*frame}:
        file = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        if any(table.settings is not None for table in tables):
            notes += _of_logs(frame)
            frame = frame.drop(columns="content", errors="ignore")
        notes += _unmatched(frame) + _held_twice(frame, file, [table.name for table in tables])
    for note in notes:
        warn(note)
    frame.attrs["notes"] = [note for part in parts for note in part.attrs.get("notes", ())] + notes
    return frame.astype({name: "category" for name in _IDS if name in frame})


def _named(source: Source, name: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """Yield each file, folder or DataFrame of a source, with any system's name given to it."""
    if isinstance(source, Mapping | list | tuple):
        files_of(source)  # Refuses an empty one.
        for own, part in (
            source.items() if isinstance(source, Mapping) else zip(repeat(name), source)
        ):
            yield from _named(part, None if own is None else str(own))
    else:
        yield name, source


def _opened(part: Any, open_: Callable[[Any], Table]) -> tuple[dict[Any, Table], list[str]]:
    """Open a file, or a folder's files. Among a tool's logs, name those that hold no scores."""
    if isinstance(part, pd.DataFrame):
        return {None: open_(part)}, []
    tables, refused = {}, {}
    for path in files_of(part):
        try:
            tables[path] = open_(path)
        except NotATableError as error:
            refused[path] = error
    if any(table.settings is not None for table in tables.values()):
        scored = {path: own for path, own in tables.items() if "score" in own}
        return scored, [path.name for path in (*refused, *tables) if path not in scored]
    if refused:
        raise next(iter(refused.values()))
    return tables, []


def _of_logs(frame: pd.DataFrame) -> list[str]:
    """Pair several logs' prompts, and tell their graders apart, in place."""
    notes = pair_by_content(frame)
    renamed, more = by_version(frame, ())
    frame["judge"] = renamed["judge"].astype("str")
    if "task" in frame and frame["task"].nunique() > 1 and "weight" not in frame:
        more.append(
            "Tasks are categories. Every prompt counts alike, so a larger task weighs more."
        )
    return notes + more


def stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Put tidy tables under one another, with ids that are unique over them all."""
    within_limit("rows", sum(map(len, parts)))
    frame = pd.concat(parts, ignore_index=True)
    for name, default in (("weight", 1.0), ("order_known", True)):
        if name in frame and "first" in frame:
            frame[name] = frame[name].fillna(default).astype(type(default))
    if "task" in frame and frame["task"].nunique() > 1:
        # Each task numbers its prompts anew.
        within_task = frame["task"].astype("str") + "/" + frame["prompt"].astype(str)
        frame["prompt"] = within_task.fillna(frame["prompt"])
        frame["category"] = frame["task"]
        if "content" in frame:
            frame["content"] = frame["task"].astype("str").map(digest).str[:4] + frame[
                "content"
            ].astype("str")
        if "cluster" in frame:
            frame["cluster"] = frame["task"].astype("str") + "/" + frame["cluster"].astype("str")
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
    # A judge who is alone in scoring a system, such as a grader that was changed, has none to
    # match.
    has_company = frame.groupby("system")["judge"].transform("nunique") > 1
    is_log = frame["judge_version"].notna() if "judge_version" in frame else False
    alone = frame["judge"].groupby(answer).transform("nunique") == 1
    frame.attrs["unmatched"], notes = {}, []
    # The judge with the most scores is the one that the others are matched to.
    for judge in answer.groupby(frame["judge"]).nunique().sort_values(ascending=False).index[1:]:
        own = (frame["judge"] == judge) & frame["score"].notna()
        if (lone := alone & own & (has_company | ~np.asarray(is_log))).any():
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
        "and are taken as repeats of one system. To keep them apart, name them: NAME=PATH."
    ]
