"""Several files, or a folder, read as one table."""

import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.errors import EmptySheetError, JudgeBudgetError, NotATableError, listing, warn
from judgebudget.io import answers, checklists, instruments, placement, questions, raters, unread
from judgebudget.io.checks import one_of, within_limit
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source, open_table
from judgebudget.io.formats import answer_ids
from judgebudget.io.formats.record import digest
from judgebudget.io.kinds import TABLE_SUFFIXES, suffix_of
from judgebudget.io.records.files import is_history
from judgebudget.io.records.source import ALIASES, LABELLED, HistorySource, comparable
from judgebudget.io.runs import name_systems
from judgebudget.io.shapes import no_values
from judgebudget.io.systems import by_version
from judgebudget.io.table import Table
from judgebudget.io.tidy import plain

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
        return [file for part in source for file in files_of(part)]
    if (
        not isinstance(source, str | os.PathLike)
        or not (folder := Path(source).expanduser()).is_dir()
        or is_history(folder)
    ):
        return [source]
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if suffix_of(path) in TABLE_SUFFIXES and not any(map(path.match, _NOT_DATA))
    ]
    if not found:
        raise JudgeBudgetError(f"The folder {folder} holds no table and no log.")
    return found


class Opened(NamedTuple):
    """A source's tables, with the name that was `given` to each and the folder that it lies in."""

    tables: list[Table]
    given: list[str | None]
    folders: list[str]
    notes: list[str]
    history: HistorySource | None


def opened(
    source: Source,
    schema: Schema,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    versions: Collection[str] | None = None,
) -> Opened:
    """Open every file of a source, and these `versions` of any history among them."""
    tables = list[Table]()
    given = list[str | None]()
    folders = list[str]()
    notes = list[str]()
    history = None
    open_ = partial(_open_or_advise, schema=schema, encoding=encoding, decimal=decimal)
    for name, part in _named(source):
        if is_history(part):
            if history or name is not None or schema.kind != "systems":
                raise JudgeBudgetError(
                    f"{os.fspath(part)} is a history of systems' scores. Give only one, and with "
                    "no name: its versions have their own, such as latest."
                )
            history = HistorySource(part, versions)
            for version, table in history.runs():
                tables = [*tables, table]
                given = [*given, version]
                folders = [*folders, ""]
            notes += history.notes
            continue
        of_part, skipped = _opened(part, open_)
        tables += of_part.values()
        given += [name] * len(of_part)
        folders += map(_folder_of, of_part)
        if skipped:
            notes.append(f"In {part}, {listing(skipped)} holds no scores, and is left out.")
    if versions is not None and history is None:
        raise JudgeBudgetError("versions= picks from a history, and the sources hold none.")
    return Opened(tables, given, folders, notes, history)


def _open_or_advise(file: Any, schema: Schema, encoding: str, decimal: str | None) -> Table:
    """Open a table. If its ids are not found, the error also has the flags for its scores."""
    try:
        return open_table(file, schema, encoding, decimal)
    except NotATableError as error:
        guessed = dict(flag.split("=", 1) for flag in error.flags[1:])
        if not guessed or "YOURS" in guessed.values():
            raise
        table = open_table(file, replace(schema, mapping={**schema.mapping, **guessed}), encoding)
        if table.wide or schema.kind == "scores" or {"score", "winner", "p_first"} & {*table.frame}:
            raise
        more = no_values(table, schema.kind).flags
        flags = error.flags + (more[1:] if more[0] == "--column" else more)
        raise NotATableError(f"{error} In all, give {shlex.join(flags)}.", flags) from None


def _folder_of(file: Any) -> str:
    return Path(file).resolve().parent.name if isinstance(file, str | os.PathLike) else ""


def read(
    source: Source,
    schema: Schema,
    tidy: Callable[[Table], pd.DataFrame],
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    reference: Collection[str] = (),
    items: pd.DataFrame | None = None,
    versions: Collection[str] | None = None,
) -> pd.DataFrame:
    """Tidy each file by itself, so that an error names its line, and then join them.

    Scores of systems are labels if they are the `reference`'s. `items` lists further answers.
    """
    tables, given, folders, notes, history = opened(source, schema, encoding, decimal, versions)
    if schema.kind == "systems":
        notes += name_systems(tables, given, folders)
    elif any(given):
        raise JudgeBudgetError("Only files of systems' scores can be given a name.")
    notes += _name_judges(tables, given) if len(tables) > 1 else []
    parts = {}
    empty = []
    for at, table in enumerate(tables):
        try:
            parts[at] = tidy(table)
        except EmptySheetError as error:
            empty.append(error)
    if not parts:
        raise empty[0]
    if history and (labels := history.labels(list(parts.values()))):
        parts[len(tables)] = tidy(labels)
        tables = [*tables, labels]
        given = [*given, None]
    said = [note for part in parts.values() for note in part.attrs.get("notes", ())]
    is_alone = len(tables) == 1 and not history
    frame = parts[0] if is_alone else stacked([plain(part) for part in parts.values()])
    if history:
        frame = comparable(frame)
        frame.attrs |= {ALIASES: history.aliases, LABELLED: history.catalogue.labelled(())}
    if empty:
        frame.attrs["set_aside"] = {answers.PEOPLE: 0} | frame.attrs.get("set_aside", {})
        notes += map(str, empty)
    if {"system", "prompt", "score"} <= {*frame} and (schema.kind == "systems" or len(tables) > 1):
        file = np.repeat(list(parts), [len(part) for part in parts.values()])
        frame, more = _settled(frame, file, tables, given, reference, items)
        notes += more
    if not any("failed" in table.frame.attrs for table in tables):  # Or it has been read before.
        frame, more = _with_groups(frame, schema)
        notes += more
    frame = of_named(frame, schema, tables)
    notes = [note for note in dict.fromkeys(notes) if note not in said]
    for note in notes:
        warn(note)
    if said or notes or len(tables) > 1:
        frame.attrs["notes"] = said + notes
    if is_alone:
        return frame
    return frame.astype({name: "category" for name in _IDS if name in frame})


def _with_groups(frame: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """Use or name an unread column that groups the rows, unless the user has said which does."""
    if schema.kind == "comparisons" and "prompt" not in schema.mapping:
        return unread.with_prompts(frame)
    if schema.kind == "systems" and "prompt" in frame and "cluster" not in schema.mapping:
        return unread.with_clusters(frame)
    return frame, []


def of_named(frame: pd.DataFrame, schema: Schema, tables: list[Table]) -> pd.DataFrame:
    """Keep the judges and the criteria that the user named.

    Where the judges had columns, other files' judges stay too, as people's labels must.
    """
    has_columns = any(table.wide and table.wide[0] == "judge" for table in tables)
    for column, names in (("judge", schema.judges), ("criterion", schema.criteria)):
        if not names:
            continue
        cells = questions.filled(frame, column)
        for name in names:
            one_of(name, column, [known for known in cells.unique() if known])
        if column == "criterion" or not has_columns:
            frame = frame[cells.isin([*names, ""])].reset_index(drop=True)
    return frame


def _settled(
    frame: pd.DataFrame,
    file: np.ndarray,
    tables: list[Table],
    given: list[str | None],
    reference: Collection[str],
    items: pd.DataFrame | None,
) -> tuple[pd.DataFrame, list[str]]:
    """Settle which question, try and answer each row is about. `file` is [row], in `tables`."""
    frame, file = _each_label_once(frame, file)
    frame, of_checklists = checklists.as_shares(frame)
    if of_checklists:
        frame, file = frame.reset_index(drop=True), file[frame.index]
    names = [table.name for table in tables]
    several = len(tables) > 1
    is_label = answers.labelled(frame, reference)
    attrs = frame.attrs
    frame.attrs = {}  # pandas would copy them at every step.
    is_run = ~is_label | is_label.all()
    frame, notes = questions.paired(frame, is_run)
    notes += of_checklists
    if any(table.settings is not None for table in tables):
        frame = frame.drop(columns=list(questions.OF_LOGS), errors="ignore")
        notes += _of_logs(frame) if several else []
    # Several files under one name are that system's tries. Any others may have met by mistake.
    twice = _held_twice(frame[is_run], file[is_run]) if several else pd.DataFrame({"file": []})
    unnamed = twice[[given[at] is None for at in twice["file"]]] if len(twice) else twice
    if len(unnamed):
        notes.append(
            f"{listing(dict.fromkeys(names[at] for at in unnamed['file']))} score the same answers "
            f"of {listing(unnamed['system'].unique())}, and are taken as repeats of one system. "
            "To keep them apart, name them: NAME=PATH."
        )
    if "item" not in frame:
        frame = answers.with_tries(frame, ~is_label, file if len(unnamed) < len(twice) else None)
        apart = ~np.isin(file, file[~is_label]) if several else np.zeros(len(file), bool)
        if several:
            of_labels = pd.Series(np.array(names)[file], frame.index, name="file").where(apart)
            frame, more = instruments.with_unlike_scales(frame, of_labels)
            notes += more
        frame, aside, more = placement.joined(frame, is_label, apart, items)
        frame = answers.with_only_tries(frame, answers.labelled(frame, reference))
        notes += more
        if any(aside.values()):
            notes.append(placement.set_aside_note(sum(aside.values())))
        if aside:
            attrs = attrs | {"set_aside": _added(attrs.get("set_aside", {}), aside)}
    frame.attrs = attrs
    return frame, notes + (_unmatched(frame) if several else [])


def _each_label_once(frame: pd.DataFrame, file: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Leave out the rows of sheets and downloads that a newer one replaces."""
    if answers.CODE not in frame:
        return frame, file
    is_coded = questions.filled(frame, answers.CODE) != ""
    coded = frame[is_coded]
    labels = raters.newest(coded, [questions.filled(coded, n) for n in (answers.CODE, "criterion")])
    if "rater" in labels:
        others = questions.filled(frame, "rater").mask(lambda name: is_coded | (name == ""))
        frame = frame.assign(rater=others.fillna(labels["rater"]))
    is_kept = (~is_coded | frame.index.isin(labels.index)).to_numpy()
    return frame[is_kept].reset_index(drop=True), file[is_kept]


def _added(*counts: Mapping[str, int]) -> dict[str, int]:
    names = dict.fromkeys(name for count in counts for name in count)
    return {name: sum(count.get(name, 0) for count in counts) for name in names}


def _named(source: Source, name: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """Yield each file, folder or DataFrame of a source, with any system's name given to it."""
    if isinstance(source, Mapping | list | tuple):
        files_of(source)  # Refuses an empty one.
        for part_name, part in (
            source.items() if isinstance(source, Mapping) else zip(repeat(name), source)
        ):
            yield from _named(part, None if part_name is None else str(part_name))
    else:
        yield name, source


def _opened(part: Any, open_: Callable[[Any], Table]) -> tuple[dict[Any, Table], list[str]]:
    """Open a file, or a folder's files. Among a tool's logs, name those that hold no scores."""
    if isinstance(part, pd.DataFrame):
        return {None: open_(part)}, []
    tables = {}
    refused = {}
    for path in files_of(part):
        try:
            tables[path] = open_(path)
        except NotATableError as error:
            refused[path] = error
    if any(table.settings is not None for table in tables.values()):
        scored = {path: table for path, table in tables.items() if "score" in table}
        return scored, [path.name for path in (*refused, *tables) if path not in scored]
    if refused:
        raise next(iter(refused.values()))
    return tables, []


def _of_logs(frame: pd.DataFrame) -> list[str]:
    """Tell several logs' graders apart, in place."""
    renamed, notes = by_version(frame, ())
    frame["judge"] = renamed["judge"].astype("str")
    if "task" in frame and frame["task"].nunique() > 1 and "weight" not in frame:
        notes.append(
            "Tasks are categories. Every prompt counts alike, so a larger task weighs more."
        )
    return notes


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
    frame.attrs = {"failed": _added(*(part.attrs["failed"] for part in parts))}
    aside = _added(*(part.attrs.get("set_aside", {}) for part in parts))
    if aside:
        frame.attrs["set_aside"] = aside
    return frame


def _name_judges(tables: list[Table], given: list[str | None]) -> list[str]:
    """Name a judge for its file, where files without that column score the same answers."""
    bare = [
        at
        for at, table in enumerate(tables)
        if "judge" not in table
        and {"system", "prompt"} <= {*table.frame}
        and (table.wide[0] == "criterion" if table.wide else "score" in table)
    ]
    cells = [tables[at].frame[["system", "prompt"]].astype(str).drop_duplicates() for at in bare]
    # Files under one name are tries, and so by one judge.
    if all(given[at] for at in bare) or (len(bare) > 1 and not pd.concat(cells).duplicated().any()):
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
    frame.attrs["unmatched"] = {}
    notes = []
    # The judge with the most scores is the one that the others are matched to.
    for judge in answer.groupby(frame["judge"]).nunique().sort_values(ascending=False).index[1:]:
        of_judge = (frame["judge"] == judge) & frame["score"].notna()
        lone = alone & of_judge & (has_company | ~np.asarray(is_log))
        if lone.any():
            frame.attrs["unmatched"][judge] = int(lone.sum())
            first = frame[lone].iloc[0]
            notes.append(
                f"{lone.sum():,} of {of_judge.sum():,} scores by {listing([judge])} match no other "
                f"judge's answer, such as system {listing([first['system']])} on prompt "
                f"{listing([first['prompt']])}. Check the ids."
            )
    return notes


def _held_twice(frame: pd.DataFrame, file: np.ndarray) -> pd.DataFrame:
    """Return the handles that one judge or rater scored in several files, each with its `file`."""
    keys = frame.filter(["judge", "rater", "criterion", "system", "prompt"])
    once_a_file = keys.assign(file=file).drop_duplicates()
    return once_a_file[once_a_file.duplicated(list(keys), keep=False)]
