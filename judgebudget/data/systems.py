"""Check tables of several systems' answers to the same prompts, and of their scores."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.checks import one_of
from judgebudget.data.table import Table
from judgebudget.data.tidy import assemble, checked_scores, judge_column, melt, plain, require_rows
from judgebudget.errors import JudgeBudgetError, listing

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
    if "system" in columns and np.isnan(score).any():
        systems = pd.Series(columns["system"])
        if lost := set(systems[np.isnan(score)].unique()) - set(systems[~np.isnan(score)].unique()):
            table = replace(
                table,
                notes=(
                    *table.notes,
                    f"Every call for {listing(sorted(lost))} in {table.name} failed.",
                ),
            )
    return assemble(table, columns, np.isnan(score))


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
