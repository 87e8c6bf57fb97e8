"""Which answer each score is about. An answer is its question, its text and its context.

Systems' names, prompts' ids and tries' numbers are only handles, and change from run to run. The
judges' rows, a run, say which answer is behind each handle today. A label joins that by content.
"""

import hashlib
import math
import unicodedata
from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from judgebudget.data.checks import as_float
from judgebudget.data.export import LONGEST_CELL, unescape
from judgebudget.data.questions import filled

# The judge whom sheets name, and the system of labels that name none.
PEOPLE, NO_SYSTEM = "human", "(labels)"
# A sheet's code for an answer. A run that keeps no texts has the same code under the second name.
CODE, KEY = "answer_code", "answer_key"
# The code of the question and the text alone, for runs that do not record the context.
BARE_CODE = "text_code"
_CONTENT = ("prompt_text", "text", "context")
_CELL = ["system", "prompt"]
# A text that answers this share of the prompts, and at least so many, is a stock phrase such as
# "Done.", and plainly not all that a score is about.
_STOCK_SHARE, _STOCK_PROMPTS = 0.05, 5


def codes(answers: pd.DataFrame) -> pd.Series:
    """Return each answer's code. It starts with a letter, so that a spreadsheet leaves it alone."""
    question = filled(answers, "prompt_text")
    question = question.mask(question.str.strip() == "", answers["prompt"].astype("str"))
    found = []
    for parts in zip(question, filled(answers, "text"), filled(answers, "context")):
        plain = (part.strip().replace("\r\n", "\n").replace("\0", "\ufffd") for part in parts)
        found.append("a" + hashlib.sha256("\0".join(plain).encode()).hexdigest()[:15])
    stored = filled(answers, KEY)
    return stored.mask(stored == "", pd.Series(found, answers.index, "str"))


def _in_form(rows: pd.DataFrame, form: Literal["NFC", "NFD"]) -> pd.DataFrame:
    """Return the prompts' ids, and the texts in one Unicode normal form."""
    texts = {name: filled(rows, name).str.normalize(form) for name in _CONTENT}
    return pd.DataFrame(texts | {"prompt": rows["prompt"]})


def bare_codes(rows: pd.DataFrame) -> pd.Series:
    """Return each label's code without its context; NaN if it has neither that nor a text."""
    bare = codes(_in_form(rows, "NFC").assign(context="")).where(filled(rows, "text") != "")
    stored = filled(rows, BARE_CODE)
    return stored.mask(stored == "", bare)


def present_codes(labels: pd.DataFrame, runs: pd.DataFrame) -> pd.Series:
    """Return the labels' codes as these runs have them; "" for a label that has none.

    A run may hold the texts in another Unicode form, or lack the context that people were shown.
    """
    given, present = filled(labels, CODE).str.strip().str.lower(), codes(runs)
    is_lost = (given != "") & ~given.isin(present)
    if not is_lost.any():
        return given
    known, has_text = dict(zip(present, present)), filled(runs, "text") != ""
    for form in ("NFC", "NFD"):
        known = dict(zip(codes(_in_form(runs[has_text], form)), present[has_text])) | known
    by_bare_code = bare_codes(labels[is_lost]).map(known)
    return given.map(known).astype("str").fillna(by_bare_code.astype("str")).fillna(given)


def indentation(texts: pd.Series) -> pd.Series:
    """Return how each text's later lines are indented, which in code is part of what it says."""

    def widths(text: str) -> str:
        lines = unescape(text).strip()[: LONGEST_CELL // 2].splitlines()
        return " ".join(
            f"{len(line) - len(words)}{words[0]}"
            for line in lines
            if (words := line.lstrip()) and words != line
        )

    return texts.map({text: widths(text) for text in texts.unique()}).astype("str")


def stock_phrases(text: np.ndarray, prompt: np.ndarray) -> np.ndarray:
    """Mark the answers whose text is one. Both arrays number their values, with -1 for no text."""
    prompts = pd.Series(prompt).groupby(text).transform("nunique").to_numpy()
    return (text >= 0) & (prompts >= max(_STOCK_PROMPTS, _STOCK_SHARE * prompt.max()))


def labelled(frame: pd.DataFrame, reference: Collection[str]) -> np.ndarray:
    """Mark the rows that are labels: people's, the reference's, and any from a sheet."""
    is_label = frame["judge"].isin([PEOPLE, *reference]).to_numpy()
    return is_label | (filled(frame, CODE) != "").to_numpy() if CODE in frame else is_label


def with_tries(frame: pd.DataFrame, is_run: np.ndarray, file: np.ndarray | None) -> pd.DataFrame:
    """Give each try at a prompt a number, where one handle stands for several answers.

    `file` is each row's file, if those that repeat one another are to be tries, whatever they say.
    """
    if file is None and "text" not in frame and KEY not in frame:
        return frame
    rows = frame.filter([*_CELL, "judge", "criterion", "rater"]).assign(
        trial=filled(frame, "trial"), file=0 if file is None else file
    )
    texts = pd.DataFrame(
        {name: filled(frame, name).str.strip() for name in ("text", "context", KEY)}
    )
    has_text = (texts != "").any(axis=1)
    rows["content"] = texts.groupby([*texts], sort=False).ngroup()
    # Beside judges who give the text, one who never does cannot say which try it means.
    by_judge = has_text.groupby([frame["system"], frame["judge"]]).transform("any")
    rows = rows[is_run & (by_judge | ~has_text.groupby(frame["system"]).transform("any"))]
    handle = [*_CELL, "trial"]
    answers = rows[has_text[rows.index]].drop_duplicates([*handle, "content"])
    if rows.empty or (file is None and not answers.duplicated(handle).any()):
        return frame

    # Equal texts are tries too: in turn, each row's where no trial is given, and else each file's.
    same_score = rows.groupby([*rows.columns.drop("file")], dropna=False, sort=False)
    rows["turn"] = same_score.cumcount().where(
        rows["trial"] == "", same_score["file"].rank("dense") - 1
    )
    answer = rows.groupby([*handle, "content", "turn"], sort=False).ngroup()
    number = answer.groupby([rows[name] for name in handle]).rank("dense").astype(int).astype(str)
    trial = number.mask(
        rows["trial"] != "", rows["trial"] + ("." + number).where(number != "1", "")
    )
    return frame.assign(trial=trial.reindex(frame.index).fillna(frame.get("trial", np.nan)))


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
    by_id, aside = ~has_content, pd.Series(False, labels.index)
    if has_content.any():
        runs = pd.concat([frame[~is_label], *([] if items is None else [items])], ignore_index=True)
        answers = _answers(runs)
        found = _matches(labels[has_content], answers)
        checkable = _has_cell(labels, answers)
        # Where a run has no texts, its ids are all that there is to go by.
        by_id |= ~checkable & _has_cell(labels, runs) & ~labels.index.isin(found.index)
        by_id |= answers.empty
        is_about_runs = has_code | (apart[is_label] & ~_of_their_own(labels, runs, found))
        must_match = ~by_id & (checkable | is_about_runs)
        aside = must_match & ~labels.index.isin(found.index)
        moved = found[must_match[found.index]]
        frame = _moved(frame, answers.loc[moved].set_axis(moved.index))
    by_id &= (apart[is_label] | has_code) & labels["score"].notna()
    notes = [
        f"{by_id.sum():,} labels are joined by id, for want of a text on both sides. That assumes "
        "that those answers have not changed since."
    ] * bool(by_id.any())
    counts = labels["score"][aside].notna().groupby(labels["judge"][aside].astype(str)).sum()
    if aside.any():
        frame = frame.drop(labels.index[aside]).reset_index(drop=True)
    return frame, counts.to_dict(), notes


def set_aside_note(count: int) -> str:
    """Say that some labels are not used."""
    return f"{count:,} labels are of answers that are not in these runs, and are set aside."


def with_only_tries(frame: pd.DataFrame, is_label: np.ndarray) -> pd.DataFrame:
    """Where some rows name a trial, give one to those that can only mean the one try."""
    if "trial" not in frame or not (lacking := frame["trial"].isna()).any() or lacking.all():
        return frame
    trial = frame["trial"].astype("str")
    named = trial.groupby([frame[name] for name in _CELL])
    # A judge's several rows without a trial may be tries of their own.
    is_single = is_label | ~frame.duplicated([*frame.filter([*_CELL, "judge", "criterion"])], False)
    only = named.transform("first").fillna(trial.min())
    return frame.assign(
        trial=trial.fillna(only.where(is_single & (named.transform("nunique") < 2)))
    )


def _answers(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the handles and the content of the answers of every system that has texts."""
    answers = pd.DataFrame({n: filled(runs, n) for n in (*_CELL, "trial", *_CONTENT, KEY)})
    has_text = (answers["text"] != "") | (answers[KEY] != "")
    # An empty text is an answer too, but a row without one, such as a cost, adds none.
    in_cell = has_text.groupby([answers[n] for n in (*_CELL, "trial")]).transform("any")
    kept = has_text | (~in_cell & has_text.groupby(answers["system"]).transform("any"))
    return answers[kept].drop_duplicates().reset_index(drop=True)


def _has_cell(labels: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Mark the labels whose system and prompt are among the rows'."""
    wanted, known = (pd.MultiIndex.from_frame(t[_CELL].astype(str)) for t in (labels, rows))
    return wanted.isin(known)


def _of_their_own(labels: pd.DataFrame, runs: pd.DataFrame, found: pd.Series) -> pd.Series:
    """Mark the labels of a system that only people scored, as against a run's former name."""
    system = labels["system"].astype(str)
    matched = pd.Series(labels.index.isin(found.index), labels.index)
    is_known = system.isin([NO_SYSTEM, *runs["system"].astype(str).unique()])
    from_a_sheet = labels["chance"].notna() if "chance" in labels else False
    return ~(is_known | from_a_sheet) & (matched.groupby(system).transform("mean") < 0.5)


def loosely(texts: pd.Series) -> pd.Series:
    """Reduce texts to what a spreadsheet keeps of them."""

    def reduced(text: str) -> str:
        text = unicodedata.normalize("NFC", unescape(text).replace("\0", "\ufffd"))
        # A cell is cut after a count of characters, before its white space is reduced here.
        text = " ".join(text.split())[: LONGEST_CELL // 2]
        if math.isfinite(number := as_float(text)):
            return repr(number)
        return text.lower() if text.lower() in ("true", "false") else text

    return texts.map({text: reduced(text) for text in texts.unique()}).astype("str")


def _matches(labels: pd.DataFrame, answers: pd.DataFrame) -> pd.Series:
    """Return the row of `answers` for each label that has one. Of copies, its own handle's wins."""
    sought = pd.DataFrame({n: filled(labels, n) for n in (*_CELL, "trial", *_CONTENT, CODE)})
    sought = sought.assign(label=labels.index, code=present_codes(labels, answers))
    answers = answers.assign(answer=answers.index)
    coded, parts = sought["code"] != "", []
    if coded.any():
        offered = answers.assign(code=codes(answers))
        parts.append(sought[coded].merge(offered, on="code", suffixes=("", "_now")))
    if not coded.all():
        parts.append(_by_text(sought[~coded], answers))
    pairs = pd.concat(parts)
    order = ("prompt", "system", "trial")
    moved = {name: pairs[name] != pairs[f"{name}_now"] for name in order}
    pairs = pairs.assign(**moved).sort_values([*order, "answer"]).drop_duplicates("label")
    return pairs.set_index("label")["answer"]


def _by_text(wanted: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Pair labels with the answers that have their text, their question, and any context."""
    wanted, answers = (
        table.assign(
            id=loosely(table["prompt"]),
            indent=indentation(table["text"]),
            **{name: loosely(table[name]) for name in _CONTENT},
        )
        for table in (wanted, answers)
    )
    # A sheet may show another run's wording of the prompt, or its id in place of a text.
    wordings = answers.loc[answers["prompt_text"] != "", ["prompt", "prompt_text"]]
    worded = answers.drop(columns="prompt_text").merge(wordings.drop_duplicates())
    has_wording = (wanted["prompt_text"] != "") & (wanted["prompt_text"] != wanted["id"])
    joins = (
        (wanted[has_wording], worded, "prompt_text"),
        (wanted[has_wording], answers[~answers["prompt"].isin(wordings["prompt"])], "id"),
        (wanted[~has_wording], answers, "id"),
    )
    pairs = pd.concat(
        left.merge(right, on=[key, "text", "indent"], suffixes=("", "_now"))
        for left, right, key in joins
    )
    unsaid = (pairs["context"] == "") | (pairs["context_now"] == "")
    return pairs[unsaid | (pairs["context"] == pairs["context_now"])]


def _moved(frame: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Give some rows the handles and the texts of these answers, which have their index."""
    columns = {}
    for name in (*_CELL, "trial", *_CONTENT):
        if name in frame:
            columns[name] = frame[name].astype("str")
            columns[name].loc[answers.index] = answers[name].where(answers[name] != "")
    # What describes the prompt is the run's to say: an earlier id may have had other values.
    for name in {"category", "cluster", "weight", "same_answer"} & {*frame}:
        is_moved = frame.index.isin(answers.index)
        if frame[name][~is_moved].notna().any():
            columns[name] = frame[name].mask(is_moved)
    return frame.assign(**columns).astype(dict.fromkeys(_CELL, "category"))
