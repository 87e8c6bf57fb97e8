"""Check tables of several systems' answers to the same prompts, and of their scores."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.checks import one_of
from judgebudget.data.columns import key
from judgebudget.data.table import Table
from judgebudget.data.tidy import assemble, checked_scores, judge_column, melt, plain, require_rows
from judgebudget.errors import JudgeBudgetError, listing

# Columns that are meant to tell repeats apart.
_OF_REPEATS = re.compile("repeat|epoch|rater|annotat|worker|seed|run|trial|attempt|sample|turn")
TEXTS = ("text", "prompt_text", "reference_answer")


def tidy_systems(
    table: Table,
    scale: Any = None,
    failed: Any = (),
    reference: str | None = None,
    judges: Collection[str] = (),
) -> pd.DataFrame:
    """Return the columns system, prompt, judge and score, then the table's others.

    With a reference, only its scores must be on the scale. A table with a column item in place of
    system and prompt keeps that, to be joined with the answers.
    """
    require_rows(table)
    if judges and "score" not in table and "judge" not in table:
        wide = [one_of(name, "column", table.frame) for name in judges]
        table = melt(table, wide, [name for name in table.frame if name not in wide], failed)
    if "score" not in table:
        raise JudgeBudgetError(
            f"No column 'score' in {table.name}, which has {listing(table.frame, 12)}. "
            "Name it with columns= (--column score=YOURS). If each judge has a column, name those "
            "with read_systems(judges=) (--judge)."
        )
    keys = ["system", "prompt"] if "system" in table and "prompt" in table else ["item"]
    judge = judge_column(table)
    score = checked_scores(
        table, scale, failed, reference is None or np.asarray(judge == reference)
    )
    columns = {name: table.ids(name) for name in keys} | {"judge": judge, "score": score}
    columns |= {
        name: table.labels(name) for name in ("category", "cluster", "criterion") if name in table
    }
    if "system" in columns:
        notes = [*_failed_systems(table, columns["system"], score), *_mixed_repeats(table, columns)]
        table = replace(table, notes=(*table.notes, *notes))
    return assemble(table, columns, np.isnan(score))


def _failed_systems(table: Table, system: pd.Categorical, score: np.ndarray) -> list[str]:
    """Name the systems that would drop out of the table unseen."""
    failed = np.isnan(score)
    lost = failed.any() and set(system[failed].unique()) - set(system[~failed].unique())
    return [f"Every call for {listing(sorted(lost))} in {table.name} failed."] if lost else []


def _mixed_repeats(table: Table, columns: dict[str, Any]) -> list[str]:
    """Name a column that tells apart all the rows that are taken as repeats of one score."""
    unused = [n for n in table.frame if n not in columns and not _OF_REPEATS.search(key(n))]
    # A table that has been read before carries its notes with it.
    if not unused or "failed" in table.frame.attrs:
        return []
    keys = pd.DataFrame({n: own for n, own in columns.items() if n != "score"})
    # Where only a few rows are repeated, any column could tell them apart by chance.
    if (repeated := keys.duplicated(keep=False)).mean() < 0.5:
        return []
    for name in unused:
        codes = table.labels(name).codes
        # A column with a value for every row or two is an id, a time or a text.
        if codes.max() < repeated.sum() / 3 and not keys.assign(other=codes).duplicated().any():
            return [
                f"Rows of {table.name} that differ in {listing([name])} are taken as repeats of "
                "one score. If that is their criterion, system, prompt or judge, say so with "
                "columns= (--column)."
            ]
    return []


def tidy_answers(table: Table) -> pd.DataFrame:
    """Return the columns system and prompt, then the table's others, with one row to an answer."""
    require_rows(table)
    columns: dict[str, Any] = {name: table.ids(name) for name in ("system", "prompt")}
    table.refuse(
        pd.DataFrame(columns).duplicated().to_numpy(), "prompt", "has two answers from one system"
    )
    columns |= {
        name: table.labels(name) for name in ("item", "category", "cluster") if name in table
    }
    columns |= {name: table.frame[name].astype("str").fillna("") for name in TEXTS if name in table}
    return plain(assemble(table, columns, np.zeros(len(table.frame), bool)))


def joined(scores: pd.DataFrame, answers: pd.DataFrame | None) -> pd.DataFrame:
    """Give scores of items the system and the prompt that the answers name for them."""
    if "system" in scores and "prompt" in scores:
        return scores
    if answers is None or "item" not in answers or answers["item"].duplicated().any():
        raise JudgeBudgetError(
            "The scores need the columns system and prompt. Name them with columns= (--column "
            "prompt=YOURS), or pass items with one row for each item, its system and its prompt."
        )
    at = pd.Index(answers["item"]).get_indexer(scores["item"].astype(str))
    if (at < 0).any():
        raise JudgeBudgetError(f"The items table lacks {listing(scores['item'][at < 0].unique())}.")
    return scores.assign(**{n: pd.Categorical(answers[n]).take(at) for n in ("system", "prompt")})
