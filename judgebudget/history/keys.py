"""The codes that stand for texts in a history, so that labels find their answers without any."""

from collections.abc import Sequence

import pandas as pd

from judgebudget.io import answers, raters
from judgebudget.io.answers import CODE, KEY, PEOPLE
from judgebudget.io.matching import TEXT_KEY, TEXT_KEYS, matches, text_keys
from judgebudget.io.table import filled

# Marks texts such as "Done.".
STOCK = "stock_phrase"


def with_text_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the keys of the rows' texts. That of the answer is "" without one; no other is empty."""
    keys = text_keys(rows)
    return rows.assign(**{n: keys[n] for n in keys if n == TEXT_KEY or (keys[n] != "").any()})


def with_keys(run: pd.DataFrame) -> pd.DataFrame:
    """Give a run's answers the codes of their content and their text, if it has texts."""
    if "text" not in run and KEY not in run:
        return run
    return with_text_keys(run.assign(**{KEY: answers.codes(run)}))


def placed(labels: pd.DataFrame, runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the labels that are of these runs' answers, each with its answer's handle and code."""
    labels = labels.reset_index(drop=True)
    offered = pd.concat(runs, ignore_index=True)
    at = matches(labels, offered)
    labels = labels.loc[at.index]
    their_answers = offered.loc[at].set_axis(at.index)
    # A label that has only a handle could be of any of several tries.
    has_content = (filled(labels, CODE) != "") | (filled(labels, TEXT_KEY) != "")
    columns = {name: filled(their_answers, name) for name in ("system", "prompt")}
    columns[CODE] = answers.codes(their_answers).where(has_content, "")
    labels = labels.assign(**columns, judge=PEOPLE).drop(columns=[*TEXT_KEYS], errors="ignore")
    return _once(labels.reset_index(drop=True))


def _once(labels: pd.DataFrame) -> pd.DataFrame:
    """Count a label once, though it came in a half-filled sheet and again in the whole one.

    A named rater's later score of an answer replaces their earlier one.
    """
    about = [filled(labels, name) for name in ("system", "prompt", "trial", CODE, "criterion")]
    labels = raters.newest(labels, about)
    rater = filled(labels, "rater")
    newest = labels["record"].groupby([*about, rater, labels["score"].where(rater == "", 0)])
    kept = labels[labels["record"] == newest.transform("max")]
    return kept.drop(columns="record").reset_index(drop=True)
