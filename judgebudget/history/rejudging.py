"""A version's answers, given out to be judged again, and known again when they come back."""

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.history.catalogue import Catalogue
from judgebudget.history.files import Record
from judgebudget.history.keys import STOCK
from judgebudget.io import answers
from judgebudget.io.answers import KEY, PEOPLE
from judgebudget.io.matching import matches
from judgebudget.io.table import filled

_OF_AN_ANSWER = (
    *("prompt", "trial", "prompt_text", "text", "context", "reference_answer", "category"),
    *("cluster", "weight", "task", "content", "positional", "same_answer", KEY),
)


def _originals(catalogue: Catalogue, version: str) -> list[Record]:
    return [run for run in catalogue.runs.get(version, ()) if run.id not in catalogue.first_judged]


def answers_of(catalogue: Catalogue, version: str) -> pd.DataFrame:
    """Return a row for each answer. Several to one prompt are told apart by their trial."""
    runs = [run.table() for run in _originals(catalogue, version)]
    parts = [run[run["judge"] != PEOPLE].filter(_OF_AN_ANSWER).drop_duplicates() for run in runs]
    table = pd.concat(parts, ignore_index=True)
    if KEY in table:
        table = table.drop_duplicates(["prompt", KEY], ignore_index=True)
    if table.duplicated(list(table.filter(["prompt", "task", "trial"]))).any():
        table["trial"] = (table.groupby("prompt").cumcount() + 1).astype(str)
    return table


def with_their_answers(rows: pd.DataFrame, catalogue: Catalogue, version: str) -> pd.DataFrame:
    """Give scores that are said to be of a version's answers what the history knows of those."""
    known = answers_of(catalogue, version).assign(system=version)
    if KEY not in known:  # Nothing was kept by which to know them, so only the prompts must fit.
        rows = rows.drop(columns=["text", "context"], errors="ignore")
    sought = rows.rename(columns={KEY: answers.CODE}).assign(system=version)
    at = matches(sought, known)
    unknown = rows["prompt"][~rows.index.isin(at.index) & rows["score"].notna()]
    if len(unknown):
        raise JudgeBudgetError(
            f"{len(unknown):,} rows, such as that of the prompt {listing(unknown[:1])}, are of no "
            f"answer of {listing([version])}, so they cannot be that version judged again."
        )
    recorded = known.loc[at].set_axis(at.index).drop(columns="system")
    rows = rows.loc[at.index].assign(**recorded).reset_index(drop=True)
    return rows if KEY in recorded else rows.drop(columns="trial", errors="ignore")


def original_of(
    rows: pd.DataFrame, catalogue: Catalogue, version: str, is_said: bool
) -> str | None:
    """Return the checksum of the run that these rows judge again; None if they are a further try.

    Unless that `is_said`, the version must have all their answers, they must be most of a run's,
    and most must be more than a stock phrase.
    """
    runs = _originals(catalogue, version)
    scored = rows[rows["score"].notna() & (rows["judge"] != PEOPLE)]
    keys = set(answers.codes(scored)) if "text" in rows or KEY in rows else set()
    tables = [run.table(texts=False) for run in runs] if keys or is_said else []
    held = [set(filled(table, KEY)) for table in tables]
    if not held:
        return None
    closest = max(range(len(runs)), key=lambda n: len(held[n] & keys))
    is_stock = tables[closest].get(STOCK, pd.Series([False])).eq(True).mean() > 0.5
    is_evident = keys <= set().union(*held) and len(keys) > len(held[closest]) / 2 and not is_stock
    return runs[closest].sums[0] if is_said or is_evident else None
