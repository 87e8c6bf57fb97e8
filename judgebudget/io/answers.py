"""Which answer each score is about. An answer is its question, its text and its context.

Systems' names, prompts' ids and tries' numbers are only handles, and change from run to run. The
judges' rows, a run, say which answer is behind each handle today. A label joins that by content.
"""

import hashlib
from collections.abc import Collection

import numpy as np
import pandas as pd

from judgebudget.io.table import filled

# The judge whom sheets name, and the system of labels that name none.
PEOPLE, NO_SYSTEM = "human", "(labels)"
# A sheet's code for an answer. A run that keeps no texts has the same code under the second name.
CODE, KEY = "answer_code", "answer_key"
# The code of the question and the text alone, for runs that do not record the context.
BARE_CODE = "text_code"
CONTENT = ("prompt_text", "text", "context")
CELL = ["system", "prompt"]
# A text that answers this share of the prompts, and at least so many, is a stock phrase such as
# "Done.", and plainly not all that a score is about.
_STOCK_SHARE, _STOCK_PROMPTS = 0.05, 5


def codes(answers: pd.DataFrame) -> pd.Series:
    """Return each answer's code. It starts with a letter, so that a spreadsheet leaves it alone."""
    code = filled(answers, KEY).copy()
    is_new = (code == "").to_numpy()
    rows = answers[is_new]
    computed = []
    question = filled(rows, "prompt_text")
    question = question.mask(question.str.strip() == "", rows["prompt"].astype("str"))
    for parts in zip(question, filled(rows, "text"), filled(rows, "context")):
        plain = (part.strip().replace("\r\n", "\n").replace("\0", "\ufffd") for part in parts)
        computed.append("a" + hashlib.sha256("\0".join(plain).encode()).hexdigest()[:15])
    code[is_new] = computed
    return code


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
    rows = frame.filter([*CELL, "judge", "criterion", "rater"]).assign(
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
    handle = [*CELL, "trial"]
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


def with_only_tries(frame: pd.DataFrame, is_label: np.ndarray) -> pd.DataFrame:
    """Where some rows name a trial, give one to those that can only mean the one try."""
    if "trial" not in frame or frame["trial"].notna().all() or frame["trial"].isna().all():
        return frame
    trial = frame["trial"].astype("str")
    named = trial.groupby([frame[name] for name in CELL])
    # A judge's several rows without a trial may be tries of their own.
    is_single = is_label | ~frame.duplicated([*frame.filter([*CELL, "judge", "criterion"])], False)
    only = named.transform("first").fillna(trial.min())
    return frame.assign(
        trial=trial.fillna(only.where(is_single & (named.transform("nunique") < 2)))
    )
