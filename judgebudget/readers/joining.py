"""Several files, or a folder, read as one table."""

import os
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from judgebudget.errors import EmptySheetError, JudgeBudgetError, warn
from judgebudget.history.source import HistorySource
from judgebudget.io import answers, sources, unread
from judgebudget.io.checks import within_limit
from judgebudget.io.columns import Schema
from judgebudget.io.facts import added_counts, facts_of, set_facts, was_read_before
from judgebudget.io.files import Source
from judgebudget.io.formats import answer_ids
from judgebudget.io.formats.record import digest
from judgebudget.io.kinds import is_history
from judgebudget.io.table import Table
from judgebudget.io.tidy import plain
from judgebudget.readers import naming
from judgebudget.readers.identity import identified

_IDS = ("system", "prompt", "item", "first", "second", "judge", "category", "cluster", "criterion")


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
    """Open every file of a source, tidy each by itself so that an error names its line, and join.

    Scores of systems are labels if they are the `reference`'s. `items` lists further answers that
    labels may be about. Of a history among the sources, only `versions` are read.
    """
    tables, notes, history = _open(source, schema, encoding, decimal, versions)
    if schema.kind == "systems":
        notes += naming.name_systems(tables)
    elif any(table.given_name for table in tables):
        raise JudgeBudgetError("Only files of systems' scores can be given a name.")
    if len(tables) > 1:
        notes += naming.name_judges(tables)

    parts, empty_sheets = _tidy_each(tables, tidy)
    labels = history.labels(list(parts.values())) if history else None
    if labels:
        parts[len(tables)] = tidy(labels)
        tables.append(labels)
    earlier_notes = [note for part in parts.values() for note in facts_of(part).notes]

    is_alone = len(tables) == 1 and not history
    frame = parts[0] if is_alone else stacked([plain(part) for part in parts.values()])
    if history:
        frame = history.completed(frame)
    if empty_sheets:
        # People are the reference even before they have given a label.
        set_facts(frame, set_aside={answers.PEOPLE: 0, **facts_of(frame).set_aside})
        notes += map(str, empty_sheets)
    if {"system", "prompt", "score"} <= {*frame} and (schema.kind == "systems" or len(tables) > 1):
        file = np.repeat(list(parts), [len(part) for part in parts.values()])
        frame, identity_notes = identified(frame, file, tables, reference, items)
        notes += identity_notes
    if not any(was_read_before(table.frame) for table in tables):
        frame, group_notes = _with_groups(frame, schema)
        notes += group_notes
    frame = sources.of_named(frame, schema, tables)

    notes = [note for note in dict.fromkeys(notes) if note not in earlier_notes]
    for note in notes:
        warn(note)
    if earlier_notes or notes or len(tables) > 1:
        set_facts(frame, notes=earlier_notes + notes)
    if is_alone:
        return frame
    return frame.astype({name: "category" for name in _IDS if name in frame})


def _open(
    source: Source,
    schema: Schema,
    encoding: str,
    decimal: str | None,
    versions: Collection[str] | None,
) -> tuple[list[Table], list[str], HistorySource | None]:
    """Return a table for each file and each recorded run, the notes, and any history."""
    tables: list[Table] = []
    notes: list[str] = []
    history = None
    for name, part in sources.named_parts(source):
        if not is_history(part):
            part_tables, part_notes = sources.open_part(part, name, schema, encoding, decimal)
            tables += part_tables
            notes += part_notes
            continue
        if history or name is not None or schema.kind != "systems":
            raise JudgeBudgetError(
                f"{os.fspath(part)} is a history of systems' scores. Give only one, and with "
                "no name: its versions have their own, such as latest."
            )
        history = HistorySource(part, versions)
        tables += history.runs()
        notes += history.notes
    if versions is not None and history is None:
        raise JudgeBudgetError("versions= picks from a history, and the sources hold none.")
    return tables, notes, history


def _tidy_each(
    tables: list[Table], tidy: Callable[[Table], pd.DataFrame]
) -> tuple[dict[int, pd.DataFrame], list[EmptySheetError]]:
    """Return the tidy rows by their table's position, and the sheets that nobody has filled in."""
    parts = {}
    empty_sheets = []
    for position, table in enumerate(tables):
        try:
            parts[position] = tidy(table)
        except EmptySheetError as error:
            empty_sheets.append(error)
    if not parts:
        raise empty_sheets[0]
    return parts, empty_sheets


def _with_groups(frame: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """Use or name an unread column that groups the rows, unless the user has said which does."""
    if schema.kind == "comparisons" and "prompt" not in schema.mapping:
        return unread.with_prompts(frame)
    if schema.kind == "systems" and "prompt" in frame and "cluster" not in schema.mapping:
        return unread.with_clusters(frame)
    return frame, []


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
            task_code = frame["task"].astype("str").map(digest).str[:4]
            frame["content"] = task_code + frame["content"].astype("str")
        if "cluster" in frame:
            frame["cluster"] = frame["task"].astype("str") + "/" + frame["cluster"].astype("str")
    facts = [facts_of(part) for part in parts]
    if any(fact.items_are_answers for fact in facts):
        frame["item"] = answer_ids(frame).fillna(frame["item"])
    frame.attrs = {}
    set_facts(frame, failed=added_counts(*(fact.failed for fact in facts)))
    set_aside = added_counts(*(fact.set_aside for fact in facts))
    if set_aside:
        set_facts(frame, set_aside=set_aside)
    return frame
