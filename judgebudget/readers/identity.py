"""Settle which question, try and answer each row of several joined files is about."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from judgebudget.errors import listing
from judgebudget.io import answers, checklists, instruments, questions, raters
from judgebudget.io.facts import added_counts, facts_of, set_facts
from judgebudget.io.systems import by_version
from judgebudget.io.table import Table
from judgebudget.readers import placement


def identified(
    frame: pd.DataFrame,
    file: np.ndarray,
    tables: list[Table],
    reference: Collection[str],
    items: pd.DataFrame | None,
) -> tuple[pd.DataFrame, list[str]]:
    """Pair the runs' prompts, number their tries, and put each label beside its answer.

    `file` is the position in `tables` of each row's source, [row]. Also return the notes.
    """
    frame, file = _each_label_once(frame, file)
    is_unscored = raters.is_unscored(frame).to_numpy()
    unscored = frame[is_unscored]
    if len(unscored):
        frame = frame[~is_unscored].reset_index(drop=True)
        file = file[~is_unscored]
    frame, checklist_notes = checklists.as_shares(frame)
    if checklist_notes:
        file = file[frame.index]
        frame = frame.reset_index(drop=True)
    has_several_files = len(tables) > 1
    is_label = answers.labelled(frame, reference)
    is_run = ~is_label | is_label.all()
    attrs = frame.attrs
    frame.attrs = {}  # pandas would copy them at every step.

    frame, notes = questions.paired(frame, is_run)
    notes += checklist_notes
    if any(table.is_log for table in tables):
        frame = frame.drop(columns=list(questions.OF_LOGS), errors="ignore")
        if has_several_files:
            notes += _tell_graders_apart(frame)

    files_are_tries = False
    if has_several_files:
        files_are_tries, overlap_notes = _overlap(frame[is_run], file[is_run], tables)
        notes += overlap_notes

    set_aside: dict[str, int] = {}
    if "item" not in frame:
        frame = answers.with_tries(frame, ~is_label, file if files_are_tries else None)
        in_labels_file = np.zeros(len(file), bool)
        if has_several_files:
            in_labels_file = ~np.isin(file, file[~is_label])
            file_names = np.array([table.name for table in tables])[file]
            labels_file = pd.Series(file_names, frame.index, name="file").where(in_labels_file)
            frame, scale_notes = instruments.with_unlike_scales(frame, labels_file)
            notes += scale_notes
        placed = placement.place_labels(frame, is_label, in_labels_file, items)
        frame = answers.with_only_tries(placed.rows, answers.labelled(placed.rows, reference))
        set_aside = placed.set_aside
        notes += placed.notes

    frame.attrs = attrs
    if len(unscored):
        placed_notes = placement.place_notes(unscored, frame[~answers.labelled(frame, reference)])
        set_facts(frame, unscored_notes=[*facts_of(frame).unscored_notes, *placed_notes])
    if set_aside:
        set_facts(frame, set_aside=added_counts(facts_of(frame).set_aside, set_aside))
    if has_several_files:
        notes += _count_unmatched(frame)
    return frame, notes


def _overlap(runs: pd.DataFrame, file: np.ndarray, tables: list[Table]) -> tuple[bool, list[str]]:
    """Look for answers that one judge scored in several files.

    Files under one name are that system's tries: return whether there are such. Any others may
    have met by mistake, and get a note.
    """
    keys = runs.filter(["judge", "rater", "criterion", "system", "prompt"])
    once_a_file = keys.assign(file=file).drop_duplicates()
    repeated = once_a_file[once_a_file.duplicated(list(keys), keep=False)]
    is_named = np.array([table.given_name is not None for table in tables])[repeated["file"]]
    unnamed = repeated[~is_named]
    notes = []
    if len(unnamed):
        names = dict.fromkeys(tables[position].name for position in unnamed["file"])
        notes.append(
            f"{listing(names)} score the same answers of {listing(unnamed['system'].unique())}, "
            "and are taken as repeats of one system. To keep them apart, name them: NAME=PATH."
        )
    return bool(is_named.any()), notes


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


def _tell_graders_apart(frame: pd.DataFrame) -> list[str]:
    """Name the graders of several logs by their versions, in place, and return the notes."""
    renamed, notes = by_version(frame, ())
    frame["judge"] = renamed["judge"].astype("str")
    if "task" in frame and frame["task"].nunique() > 1 and "weight" not in frame:
        notes.append(
            "Tasks are categories. Every prompt counts alike, so a larger task weighs more."
        )
    return notes


def _count_unmatched(frame: pd.DataFrame) -> list[str]:
    """Record among the table's facts the scores that met no other judge's; return the notes."""
    answer = frame.groupby(["system", "prompt"]).ngroup()
    # A judge who is alone in scoring a system, such as a grader that was changed, has none to
    # match.
    has_company = frame.groupby("system")["judge"].transform("nunique") > 1
    is_log = frame["judge_version"].notna() if "judge_version" in frame else False
    alone = frame["judge"].groupby(answer).transform("nunique") == 1
    unmatched = {}
    notes = []
    # The judge with the most scores is the one that the others are matched to.
    for judge in answer.groupby(frame["judge"]).nunique().sort_values(ascending=False).index[1:]:
        of_judge = (frame["judge"] == judge) & frame["score"].notna()
        lone = alone & of_judge & (has_company | ~np.asarray(is_log))
        if lone.any():
            unmatched[judge] = int(lone.sum())
            first = frame[lone].iloc[0]
            notes.append(
                f"{lone.sum():,} of {of_judge.sum():,} scores by {listing([judge])} match no other "
                f"judge's answer, such as system {listing([first['system']])} on prompt "
                f"{listing([first['prompt']])}. Check the ids."
            )
    set_facts(frame, unmatched=unmatched)
    return notes
