"""Which answer a label is about: the one rule for runs, histories and campaigns.

A label finds its answer by a sheet's code; without one, by its text, question and context; and with
neither, by its system, prompt and trial. Texts are compared through short keys, so that a history
that keeps no texts can store those in their place.
"""

import math
import unicodedata
from collections.abc import Callable
from typing import Literal

import pandas as pd

from judgebudget.io.answers import BARE_CODE, CODE, CONTENT, KEY, codes
from judgebudget.io.checks import as_float
from judgebudget.io.export import LONGEST_CELL, unescape
from judgebudget.io.formats.record import digest
from judgebudget.io.table import filled

TEXT_KEY, INDENT_KEY = "text_key", "indent_key"
QUESTION_KEY, CONTEXT_KEY = "question_key", "context_key"
TEXT_KEYS = (TEXT_KEY, INDENT_KEY, QUESTION_KEY, CONTEXT_KEY)
HANDLE = ["system", "prompt", "trial"]


def matches(labels: pd.DataFrame, answers: pd.DataFrame) -> pd.Series:
    """Return the index in `answers` for each label that has an answer there, by the label's index.

    Either table may hold texts, or only their keys. Of an answer's copies, the one with the label's
    own handle wins, and else the first.
    """
    has_code = filled(labels, CODE).str.strip() != ""
    has_text = (filled(labels, "text").str.strip() != "") | (filled(labels, TEXT_KEY) != "")
    ways = (
        (labels[has_code], _by_code),
        (labels[~has_code & has_text], _by_text),
        (labels[~has_code & ~has_text], _by_handle),
    )
    parts = [pair(some, answers) for some, pair in ways if len(some) and len(answers)]
    if not parts:
        return pd.Series([], dtype=int)
    pairs = pd.concat(parts)
    order = ["prompt", "system", "trial"]
    has_moved = {name: pairs[name] != pairs[f"{name}_now"] for name in order}
    pairs = pairs.assign(**has_moved).sort_values([*order, "row_now"]).drop_duplicates("row")
    return pairs.set_index("row")["row_now"].sort_index()


def _handles(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: filled(rows, name) for name in HANDLE}).assign(row=rows.index)


def _paired(labels: pd.DataFrame, answers: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Pair rows that are equal in these columns. The answers' other columns end in _now."""
    return labels.merge(answers.add_suffix("_now"), left_on=on, right_on=[f"{n}_now" for n in on])


def _agreeing(pairs: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop the pairs that differ in a column, where both sides record it."""
    then = pairs[name]
    now = pairs[f"{name}_now"]
    return pairs[(then == now) | (then == "") | (now == "")]


def _by_code(labels: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    # Without texts, a code is only that of the prompt, and would fit any system's answer.
    is_known = (filled(answers, "text") != "") | (filled(answers, KEY) != "")
    answers = answers[is_known.groupby(filled(answers, "system")).transform("any")]
    present = codes(answers)
    sought = _present_codes(labels, answers, present)
    offered = _handles(answers[present.isin(sought)]).assign(code=present[present.isin(sought)])
    return _paired(_handles(labels).assign(code=sought), offered, ["code"])


def _by_text(labels: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    sought, offered = (
        _handles(rows).assign(id=_keys(filled(rows, "prompt"), _loosely), **text_keys(rows))
        for rows in (labels, answers)
    )
    # A sheet may show another run's wording of the prompt, or its id in place of a wording.
    wordings = offered.loc[offered[QUESTION_KEY] != "", ["prompt", QUESTION_KEY]].drop_duplicates()
    offered = offered[offered[TEXT_KEY].isin(sought[TEXT_KEY])]
    worded = offered.drop(columns=QUESTION_KEY).merge(wordings)
    unworded = offered[~offered["prompt"].isin(wordings["prompt"])]
    has_wording = (sought[QUESTION_KEY] != "") & (sought[QUESTION_KEY] != sought["id"])
    pairs = pd.concat(
        [
            _paired(sought[has_wording], worded, [QUESTION_KEY, TEXT_KEY]),
            _paired(sought[has_wording], unworded, ["id", TEXT_KEY]),
            _paired(sought[~has_wording], offered, ["id", TEXT_KEY]),
        ]
    )
    return _agreeing(_agreeing(pairs, INDENT_KEY), CONTEXT_KEY)


def _by_handle(labels: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    offered = _handles(answers[filled(answers, "system").isin(filled(labels, "system"))])
    return _agreeing(_paired(_handles(labels), offered, ["system", "prompt"]), "trial")


def text_keys(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each of the `TEXT_KEYS`: as the rows store it, or else from their texts, or ""."""
    sources = {
        TEXT_KEY: ("text", _loosely),
        INDENT_KEY: ("text", _indentation),
        QUESTION_KEY: ("prompt_text", _loosely),
        CONTEXT_KEY: ("context", _loosely),
    }
    keys = {}
    for name, (column, reduce) in sources.items():
        stored = filled(rows, name)
        keys[name] = stored.mask(stored == "", _keys(filled(rows, column), reduce))
    return keys


def _keys(texts: pd.Series, reduce: Callable[[str], str]) -> pd.Series:
    key_of = {text: digest(reduce(text)) if text.strip() else "" for text in texts.unique()}
    return texts.map(key_of).astype("str")


def _loosely(text: str) -> str:
    """Reduce a text to what a spreadsheet keeps of it."""
    text = unicodedata.normalize("NFC", unescape(text).replace("\0", "\ufffd"))
    # A cell is cut after a count of characters, before its white space is reduced here.
    text = " ".join(text.split())[: LONGEST_CELL // 2]
    number = as_float(text)
    if math.isfinite(number):
        return repr(number)
    return text.lower() if text.lower() in ("true", "false") else text


def _indentation(text: str) -> str:
    """Describe how a text's later lines are indented, which in code is part of what it says."""
    widths = []
    for line in unescape(text).strip()[: LONGEST_CELL // 2].splitlines():
        words = line.lstrip()
        if words and words != line:
            widths.append(f"{len(line) - len(words)}{words[0]}")
    return " ".join(widths)


def _in_form(rows: pd.DataFrame, form: Literal["NFC", "NFD"]) -> pd.DataFrame:
    """Return the prompts' ids, and the texts in one Unicode normal form."""
    texts = {name: filled(rows, name).str.normalize(form) for name in CONTENT}
    return pd.DataFrame(texts | {"prompt": rows["prompt"]})


def bare_codes(rows: pd.DataFrame) -> pd.Series:
    """Return each label's code without its context; NaN if it has neither that nor a text."""
    bare = codes(_in_form(rows, "NFC").assign(context="")).where(filled(rows, "text") != "")
    stored = filled(rows, BARE_CODE)
    return stored.mask(stored == "", bare)


def _present_codes(labels: pd.DataFrame, answers: pd.DataFrame, present: pd.Series) -> pd.Series:
    """Return the labels' codes as these answers, whose codes are `present`, have them.

    A run may hold the texts in another Unicode form, or lack the context that people were shown.
    """
    given = filled(labels, CODE).str.strip().str.lower()
    is_lost = ~given.isin(present)
    if not is_lost.any():
        return given
    known = dict(zip(present, present))
    has_text = filled(answers, "text") != ""
    for form in ("NFC", "NFD"):
        known = dict(zip(codes(_in_form(answers[has_text], form)), present[has_text])) | known
    by_bare_code = bare_codes(labels[is_lost]).map(known)
    return given.map(known).astype("str").fillna(by_bare_code.astype("str")).fillna(given)
