"""Put the labels of a table beside their answers, and set aside those that have none."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.io.answers import CELL, CODE, CONTENT, KEY, NO_SYSTEM
from judgebudget.io.matching import matches
from judgebudget.io.table import filled


@dataclass(frozen=True)
class Placed:
    """The `rows` with each label at its answer, the labels `set_aside` by judge, and the notes."""

    rows: pd.DataFrame
    set_aside: dict[str, int]
    notes: list[str]


def place_labels(
    frame: pd.DataFrame,
    is_label: np.ndarray,
    in_labels_file: np.ndarray,
    items: pd.DataFrame | None = None,
) -> Placed:
    """Give each label the system, prompt and trial that its answer has in the runs.

    A label from a file of labels alone must find its answer in the runs, or is set aside. One in
    a run's own table may also be of an answer that no judge scored, and then stays as it is.
    `is_label` and `in_labels_file` are [row], and `items` lists further answers.
    """
    if not is_label.any() or (is_label.all() and items is None):
        return Placed(frame, {}, [])
    labels = frame[is_label]
    is_apart = in_labels_file[is_label]
    has_code = filled(labels, CODE) != ""
    has_content = has_code | (filled(labels, "text").str.strip() != "")
    by_id = ~has_content
    is_set_aside = pd.Series(False, labels.index)
    if has_content.any():
        runs = pd.concat([frame[~is_label], items], ignore_index=True)
        answers = _answers(runs)
        matched_to = matches(labels[has_content], answers)
        is_matched = labels.index.isin(matched_to.index)
        is_checkable = _has_cell(labels, answers)
        # Where a run has no texts, its ids are all that there is to go by.
        by_id |= ~is_checkable & _has_cell(labels, runs) & ~is_matched
        by_id |= answers.empty
        is_about_runs = has_code | (is_apart & ~_of_their_own(labels, runs, matched_to))
        must_match = ~by_id & (is_checkable | is_about_runs)
        is_set_aside = must_match & ~is_matched
        moved = matched_to[must_match[matched_to.index]]
        frame = _moved(frame, answers.loc[moved].set_axis(moved.index))

    notes = []
    by_id &= (is_apart | has_code) & labels["score"].notna()
    if by_id.any():
        notes.append(
            f"{by_id.sum():,} labels are joined by id, for want of a text on both sides. That "
            "assumes that those answers have not changed since."
        )
    unplaced = labels[is_set_aside]
    counts = unplaced["score"].notna().groupby(unplaced["judge"].astype(str)).sum()
    if counts.any():
        notes.append(set_aside_note(counts.sum()))
    if len(unplaced):
        frame = frame.drop(unplaced.index).reset_index(drop=True)
    return Placed(frame, counts.to_dict(), notes)


def place_notes(unscored: pd.DataFrame, runs: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return `Facts.unscored_notes` for those rows whose answers are in the runs."""
    answers = _answers(runs)
    matched_to = matches(unscored, answers)
    rows = unscored.loc[matched_to.index]
    handles = answers.loc[matched_to, CELL].set_axis(rows.index)
    notes = handles.assign(criterion=filled(rows, "criterion"), note=filled(rows, "reason"))
    return notes.to_dict("records")


def set_aside_note(count: int) -> str:
    """Say that some labels are not used."""
    return f"{count:,} labels are of answers that are not in these runs, and are set aside."


def _answers(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the handles and the content of the answers of every system that has texts."""
    answers = pd.DataFrame({n: filled(runs, n) for n in (*CELL, "trial", *CONTENT, KEY)})
    has_text = (answers["text"] != "") | (answers[KEY] != "")
    # An empty text is an answer too, but a row without one, such as a cost, adds none.
    in_cell = has_text.groupby([answers[n] for n in (*CELL, "trial")]).transform("any")
    kept = has_text | (~in_cell & has_text.groupby(answers["system"]).transform("any"))
    return answers[kept].drop_duplicates().reset_index(drop=True)


def _has_cell(labels: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Mark the labels whose system and prompt are among the rows'."""
    sought = pd.MultiIndex.from_frame(labels[CELL].astype(str))
    known = pd.MultiIndex.from_frame(rows[CELL].astype(str))
    return sought.isin(known)


def _of_their_own(labels: pd.DataFrame, runs: pd.DataFrame, matched_to: pd.Series) -> pd.Series:
    """Mark the labels of a system that only people scored, as against a run's former name."""
    system = labels["system"].astype(str)
    matched = pd.Series(labels.index.isin(matched_to.index), labels.index)
    is_known = system.isin([NO_SYSTEM, *runs["system"].astype(str).unique()])
    from_a_sheet = labels["chance"].notna() if "chance" in labels else False
    return ~(is_known | from_a_sheet) & (matched.groupby(system).transform("mean") < 0.5)


def _moved(frame: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Give some rows the handles and the texts of these answers, which have their index."""
    columns = {}
    for name in (*CELL, "trial", *CONTENT):
        if name in frame:
            columns[name] = frame[name].astype("str")
            columns[name].loc[answers.index] = answers[name].where(answers[name] != "")
    # What describes the prompt is the run's to say: an earlier id may have had other values.
    for name in {"category", "cluster", "weight", "same_answer"} & {*frame}:
        is_moved = frame.index.isin(answers.index)
        if frame[name][~is_moved].notna().any():
            columns[name] = frame[name].mask(is_moved)
    return frame.assign(**columns).astype(dict.fromkeys(CELL, "category"))
