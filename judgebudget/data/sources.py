"""Several files, or a folder, read as one table."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.data.checks import within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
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
    within_limit("rows", sum(map(len, parts)))
    defaults = {"weight": 1.0, "order_known": True}
    frame = pd.concat(parts, ignore_index=True)
    frame = frame.assign(
        **{n: frame[n].fillna(v).astype(type(v)) for n, v in defaults.items() if n in frame}
    )
    if "task" in frame and frame["task"].nunique() > 1:
        # Each task numbers its prompts anew.
        frame["prompt"] = (frame["task"].astype("str") + "/" + frame["prompt"].astype(str)).fillna(
            frame["prompt"]
        )
        frame["category"] = frame["task"]
    if any(part.attrs.get("items_are_prompts") for part in parts):
        several = frame["system"].nunique() > 1
        frame["item"] = (frame["system"] + "/" if several else "") + frame["prompt"].astype(str)
    frame.attrs = {
        "failed": pd.DataFrame([part.attrs["failed"] for part in parts]).sum().astype(int).to_dict()
    }
    if {"system", "prompt"} <= {*frame}:
        file = pd.Series([table.name for table in tables]).repeat([*map(len, parts)]).to_numpy()
        notes += _joining(
            frame, file, pd.Series(range(len(parts))).repeat([*map(len, parts)]).to_numpy()
        )
    for note in notes:
        warn(note)
    frame.attrs["notes"] = [
        *(note for part in parts for note in part.attrs.get("notes", ())),
        *notes,
    ]
    return frame.astype({name: "category" for name in _IDS if name in frame})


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


def _joining(frame: pd.DataFrame, name: Any, file: Any) -> list[str]:
    """Count the scores that met no other judge's, and those that two files both hold."""
    answer, notes = frame.groupby(["system", "prompt"]).ngroup(), []
    alone = frame["judge"].groupby(answer).transform("nunique") == 1
    frame.attrs["unmatched"] = {}
    # The judge with the most scores is the one that the others are matched to.
    for judge in answer.groupby(frame["judge"]).nunique().sort_values(ascending=False).index[1:]:
        if (lone := alone & (own := frame["judge"] == judge)).any():
            frame.attrs["unmatched"][judge] = int(lone.sum())
            first = frame[lone].iloc[0]
            notes.append(
                f"{lone.sum():,} of {own.sum():,} scores by {listing([judge])} match no other "
                "judge's answer, "
                f"such as system {listing([first['system']])} on prompt "
                f"{listing([first['prompt']])}. Check the ids."
            )
    keys = frame.filter(["judge", "criterion"]).assign(answer=answer, file=file).drop_duplicates()
    if (twice := keys.drop(columns="file").duplicated(keep=False)).any():
        files, systems = (
            listing(dict.fromkeys(own[keys.index[twice]])) for own in (name, frame["system"])
        )
        notes.append(
            f"{files} score the same answers of {systems}, and are taken as repeats of one system."
        )
    return notes
