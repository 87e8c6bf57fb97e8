"""The codes that stand for texts in a history, so that labels find their answers without any."""

from collections.abc import Sequence

import pandas as pd

from judgebudget.data import answers
from judgebudget.data.answers import CODE, KEY, PEOPLE
from judgebudget.data.formats.record import digest
from judgebudget.data.questions import filled

# A code for the text alone, as a spreadsheet keeps it; and a mark for texts such as "Done.".
TEXT_KEY, STOCK = "text_key", "stock_phrase"


def text_keys(rows: pd.DataFrame) -> pd.Series:
    """Return the code of each row's text; "" for a row without one."""
    text, stored = filled(rows, "text"), filled(rows, TEXT_KEY)
    found = answers.loosely(text).map(digest).astype("str").where(text.str.strip() != "", "")
    return stored.mask(stored == "", found)


def with_keys(run: pd.DataFrame) -> pd.DataFrame:
    """Give a run's answers the codes of their content and their text, if it has texts."""
    if "text" not in run and KEY not in run:
        return run
    return run.assign(**{KEY: answers.codes(run), TEXT_KEY: text_keys(run)})


def placed(labels: pd.DataFrame, runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the labels that are of these runs' answers, each with its answer's handle and code.

    The runs are `with_keys`. A label finds its answer by its code, or else by its prompt and text,
    or with neither by its version and prompt. Of an answer's copies the first counts.
    """
    handle = ["system", "prompt"]
    known = pd.concat([run.filter([*handle, KEY, TEXT_KEY]) for run in runs], ignore_index=True)
    known = pd.DataFrame({name: filled(known, name) for name in (*handle, KEY, TEXT_KEY)})
    labels = labels.assign(**{name: filled(labels, name) for name in (*handle, CODE, TEXT_KEY)})
    labels = labels.rename(columns={CODE: KEY}).assign(order=range(len(labels)))
    labels[KEY] = labels[KEY].str.strip().str.lower()
    by_code, has_text = labels[KEY] != "", labels[TEXT_KEY] != ""
    joins = (
        (by_code, [KEY]),
        (~by_code & has_text, ["prompt", TEXT_KEY]),
        (~by_code & ~has_text, handle),
    )
    parts = []
    for rows, keys in joins:
        wanted = labels[rows].drop(columns=known.columns.difference(keys))
        offered = known[known[keys[-1]].isin(wanted[keys[-1]])]
        if keys == handle:  # Such a label could be of any of several tries.
            offered = offered.assign(**{KEY: ""})
        parts.append(wanted.merge(offered.drop_duplicates(keys), on=keys))
    found = pd.concat(parts).sort_values("order").drop(columns=["order", TEXT_KEY])
    return _once(found.rename(columns={KEY: CODE}).assign(judge=PEOPLE))


def _once(labels: pd.DataFrame) -> pd.DataFrame:
    """Count a label once, though it came in a half-filled sheet and again in the whole one.

    A named rater's later score of an answer replaces their earlier one.
    """
    rater = filled(labels, "rater")
    about = [filled(labels, name) for name in ("system", "prompt", "trial", CODE, "criterion")]
    newest = labels["record"].groupby([*about, rater, labels["score"].where(rater == "", 0)])
    kept = labels[labels["record"] == newest.transform("max")]
    return kept.drop(columns="record").reset_index(drop=True)
