"""The codes that stand for texts in a history, so that labels find their answers without any."""

from collections.abc import Sequence

import pandas as pd

from judgebudget.data import answers, raters
from judgebudget.data.answers import CODE, KEY, PEOPLE
from judgebudget.data.formats.record import digest
from judgebudget.data.questions import filled

# A code for the text alone, as a spreadsheet keeps it; and a mark for texts such as "Done.".
TEXT_KEY, STOCK = "text_key", "stock_phrase"
INDENT_KEY = "indent_key"


def with_text_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the codes of each row's text, and of its indentation; "" for a row without a text."""
    text, codes = filled(rows, "text"), {}
    for name, reduced in ((TEXT_KEY, answers.loosely), (INDENT_KEY, answers.indentation)):
        code = reduced(text).map(digest).astype("str").where(text.str.strip() != "", "")
        codes[name] = filled(rows, name).mask(filled(rows, name) == "", code)
    return rows.assign(**codes)


def with_keys(run: pd.DataFrame) -> pd.DataFrame:
    """Give a run's answers the codes of their content and their text, if it has texts."""
    if "text" not in run and KEY not in run:
        return run
    return with_text_keys(run.assign(**{KEY: answers.codes(run)}))


def placed(labels: pd.DataFrame, runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the labels that are of these runs' answers, each with its answer's handle and code.

    The runs are `with_keys`. A label finds its answer by its code, or else by its prompt and text,
    or with neither by its version and prompt. Of an answer's copies the first counts.
    """
    handle = ["system", "prompt"]
    every = pd.concat(runs, ignore_index=True)
    known = pd.DataFrame({n: filled(every, n) for n in (*handle, KEY, TEXT_KEY, INDENT_KEY)})
    labels = labels.assign(
        **{name: filled(labels, name) for name in (*handle, TEXT_KEY, INDENT_KEY)}
    )
    labels = labels.assign(**{KEY: answers.present_codes(labels, every)}, order=range(len(labels)))
    labels = labels.drop(columns=CODE, errors="ignore")
    by_code, has_text = labels[KEY] != "", labels[TEXT_KEY] != ""
    joins = (
        (by_code, [KEY]),
        (~by_code & has_text, ["prompt", TEXT_KEY]),
        (~by_code & ~has_text, handle),
    )
    parts = []
    for rows, keys in joins:
        sought = labels[rows].drop(columns=known.columns.difference([*keys, INDENT_KEY]))
        offered = known[known[keys[-1]].isin(sought[keys[-1]])]
        if keys == handle:  # Such a label could be of any of several tries.
            offered = offered.assign(**{KEY: ""})
        offered = offered.drop_duplicates([*keys, INDENT_KEY])
        pairs = sought.merge(offered, on=keys, suffixes=("", "_now"))
        # A record that was made without that code has nothing to hold against another.
        then, now = pairs.pop(INDENT_KEY), pairs.pop(f"{INDENT_KEY}_now")
        parts.append(pairs[(then == now) | (then == "") | (now == "") | (TEXT_KEY not in keys)])
    joined = pd.concat(parts).sort_values("order", kind="stable").drop_duplicates("order")
    joined = joined.drop(columns=["order", TEXT_KEY]).reset_index(drop=True)
    return _once(joined.rename(columns={KEY: CODE}).assign(judge=PEOPLE))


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
