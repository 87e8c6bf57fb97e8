"""Put the labels of a table beside their answers, and set aside those that have none."""

import numpy as np
import pandas as pd

from judgebudget.io.answers import CELL, CODE, CONTENT, KEY, NO_SYSTEM
from judgebudget.io.matching import matches
from judgebudget.io.questions import filled


def joined(
    frame: pd.DataFrame, is_label: np.ndarray, apart: np.ndarray, items: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """Move each label to the present handle of its answer, and set aside those that have none.

    Labels that came `apart`, in a file of their own, are about the runs. Those in a run's own table
    may also be of an answer that no judge scored. Return the rows, the counts of labels that were
    set aside by judge, and what is to be said.
    """
    if not is_label.any() or (is_label.all() and items is None):
        return frame, {}, []
    labels = frame[is_label]
    has_code = filled(labels, CODE) != ""
    has_content = has_code | (filled(labels, "text").str.strip() != "")
    by_id = ~has_content
    aside = pd.Series(False, labels.index)
    if has_content.any():
        runs = pd.concat([frame[~is_label], *([] if items is None else [items])], ignore_index=True)
        answers = _answers(runs)
        matched_to = matches(labels[has_content], answers)
        checkable = _has_cell(labels, answers)
        # Where a run has no texts, its ids are all that there is to go by.
        by_id |= ~checkable & _has_cell(labels, runs) & ~labels.index.isin(matched_to.index)
        by_id |= answers.empty
        is_about_runs = has_code | (apart[is_label] & ~_of_their_own(labels, runs, matched_to))
        must_match = ~by_id & (checkable | is_about_runs)
        aside = must_match & ~labels.index.isin(matched_to.index)
        moved = matched_to[must_match[matched_to.index]]
        frame = _moved(frame, answers.loc[moved].set_axis(moved.index))
    by_id &= (apart[is_label] | has_code) & labels["score"].notna()
    notes = []
    if by_id.any():
        notes.append(
            f"{by_id.sum():,} labels are joined by id, for want of a text on both sides. That "
            "assumes that those answers have not changed since."
        )
    counts = labels["score"][aside].notna().groupby(labels["judge"][aside].astype(str)).sum()
    if aside.any():
        frame = frame.drop(labels.index[aside]).reset_index(drop=True)
    return frame, counts.to_dict(), notes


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
