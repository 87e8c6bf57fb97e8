"""Check tables of several systems' answers to the same prompts, and of their scores."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import EmptySheetError, JudgeBudgetError, listing, warn
from judgebudget.io import discrepancies, raters
from judgebudget.io.answers import BARE_CODE, CODE, KEY, PEOPLE
from judgebudget.io.columns import key
from judgebudget.io.export import unescape
from judgebudget.io.facts import was_read_before
from judgebudget.io.instruments import ASKED, passes_and_fails
from judgebudget.io.measures import MEASURED
from judgebudget.io.shapes import no_values
from judgebudget.io.table import Table, filled, grade
from judgebudget.io.tidy import (
    assemble,
    checked_scores,
    judge_column,
    long_scores,
    plain,
    require_rows,
)
from judgebudget.io.unread import with_real_scores_named

# Columns that are meant to tell repeats apart.
_OF_REPEATS = re.compile("repeat|epoch|rater|annotat|worker|seed|run|trial|attempt|sample|turn")
_NAMES = (
    *("category", "cluster", "criterion", "trial", "same_answer", "rater", "judge_version"),
    *("reducer", "content", "scorer", CODE, KEY, ASKED, discrepancies.COLUMN),
    *(BARE_CODE, raters.PAGE, raters.BROWSER, raters.DOWNLOADED),
)
ONE_SYSTEM = "system"
TEXTS = ("text", "prompt_text", "reference_answer")


def tidy_systems(
    table: Table,
    scale: Any = None,
    failed: Any = (),
    reference: Collection[str] = (),
    values: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Return the columns system, prompt, judge and score, then the table's others.

    Failed calls stay, with no score. With a reference, only its scores must be on the scale. A
    table with a column item in place of system and prompt keeps that, to be joined with the
    answers.
    """
    if CODE not in table:
        require_rows(table)
    if "score" not in table and table.wide is None:
        raise no_values(table, "systems")
    if table.wide is not None and table.wide[0] == "judge":
        table = _rows_as_tries(table)
    table = long_scores(table, failed, values)
    table = _filled_in(_without_worded_criteria(table))
    alone = "system" not in table and "item" not in table
    if alone:
        table = table.with_frame(table.frame.assign(system=ONE_SYSTEM))
    keys = ["system", "prompt"] if "system" in table and "prompt" in table else ["item"]
    judge = judge_column(table)
    score = checked_scores(
        table, scale, judge.isin(list(reference)) if reference else judge != MEASURED
    )
    columns = {name: _unescaped(table.ids(name)) for name in keys}
    columns |= {"judge": judge, "score": score} | _optional_columns(table)
    columns |= passes_and_fails(table, score, judge.isin([PEOPLE, *reference]) | (CODE in table))
    if "system" in columns:
        apart = _tells_repeats_apart(table, columns)
        if apart and alone:
            raise JudgeBudgetError(
                f"No column 'system' in {table.name}, whose rows for one prompt differ in "
                f"{listing([apart])}. If that is the system, say so with columns= (--column "
                f"system={apart}).",
                ["--column", f"system={apart}"],
            )
        notes = [] if CODE in table else _failed_systems(table, columns["system"], score)
        if apart:
            notes.append(
                f"Rows of {table.name} that differ in {listing([apart])} are taken as repeats of "
                "one score. If that is their criterion, system, prompt or judge, say so with "
                "columns= (--column)."
            )
        table = replace(table, notes=(*table.notes, *notes))
    frame = assemble(table, columns, np.isnan(score) & ~_is_downloaded(table), keep_failed=True)
    if table.is_log or was_read_before(table.frame):
        return frame
    frame, doubts = with_real_scores_named(frame)
    for doubt in doubts:
        warn(doubt)
    return frame


def _is_downloaded(table: Table) -> np.ndarray:
    """Mark the rows of a page's download, in which an empty score takes a label back."""
    return (filled(table.frame, raters.DOWNLOADED) != "").to_numpy()


def _optional_columns(table: Table) -> dict[str, Any]:
    """Read the columns that have a meaning, where the table has them."""
    columns: dict[str, Any] = {n: _unescaped(table.labels(n)) for n in _NAMES if n in table}
    columns |= {n: _unescaped(table.names(n)) for n in ("criterion", "category") if n in table}
    texts = (*TEXTS, "context", "reason")
    columns |= {name: table.frame[name].astype("str") for name in texts if name in table}
    if CODE in table and "reason" in table:
        # This is a person's note, which a page kept from being a formula.
        columns["reason"] = columns["reason"].map(unescape, "ignore")
    columns |= {name: table.numbers(name) for name in ("weight", "chance") if name in table}
    if "weight" in columns:
        table.refuse(columns["weight"] < 0, "weight", "must be a number of zero or more")
    if "chance" in columns:
        outside = (columns["chance"] <= 0) | (columns["chance"] > 1)
        table.refuse(outside, "chance", "must be above 0, and at most 1")
    flags = ("lower_is_better", "advisory")
    return columns | {name: table.grades(name) for name in flags if name in table}


def _rows_as_tries(table: Table) -> Table:
    """Take the rows of a wide table that share a system and a prompt for its tries."""
    if "trial" in table or "prompt" not in table:
        return table
    ids = [table.labels(name).codes for name in ("system", "prompt", "criterion") if name in table]
    turn = table.frame.groupby(ids).cumcount()
    return table.with_frame(table.frame.assign(trial=turn + 1)) if turn.any() else table


def _filled_in(table: Table) -> Table:
    """Leave out a sheet's rows that have no score yet, which are no failed calls."""
    is_sheet = CODE in table or table.frame.iloc[0].get("judge") == PEOPLE
    if not is_sheet or was_read_before(table.frame):
        return table
    empty = table.labels("score").isna()
    is_downloaded = _is_downloaded(table)
    if empty.all() and not is_downloaded.any():
        raise EmptySheetError(f"The sheet {table.name} is empty: nobody has filled in a score.")
    if CODE not in table:
        return table
    empty &= table.labels(CODE).notna()
    if not empty.any():
        return table
    note = f"{empty.sum():,} of {len(empty):,} rows in {table.name} have no label."
    return replace(table, frame=table.frame[~empty | is_downloaded], notes=(*table.notes, note))


def _unescaped(ids: pd.Categorical) -> pd.Categorical:
    """Take off the apostrophe that kept an id from being a formula in a sheet of ours."""
    if not ids.categories.str.startswith("'").any():
        return ids
    codes, names = pd.factorize(ids.categories.map(unescape))
    return pd.Categorical.from_codes(np.append(codes, -1)[ids.codes], names)


def _failed_systems(table: Table, system: pd.Categorical, score: np.ndarray) -> list[str]:
    """Name the systems that would drop out of the table unseen."""
    failed = np.isnan(score)
    lost = failed.any() and set(system[failed].unique()) - set(system[~failed].unique())
    return [f"Every call for {listing(sorted(lost))} in {table.name} failed."] if lost else []


def _tells_repeats_apart(table: Table, columns: dict[str, Any]) -> str | None:
    """Name a column that tells apart all the rows that are taken as repeats of one score."""
    unused = [n for n in table.frame if n not in columns and not _OF_REPEATS.search(key(n))]
    # A table that has been read before carries its notes with it.
    if not unused or was_read_before(table.frame) or table.is_log:
        return None
    keys = pd.DataFrame(
        {n: columns[n] for n in ("system", "prompt", "judge", *_NAMES) if n in columns}
    )
    # Where only a few rows are repeated, any column could tell them apart by chance.
    repeated = keys.duplicated(keep=False)
    if repeated.mean() < 0.5:
        return None
    for name in unused:
        codes = table.labels(name).codes
        # A column with a value for every row or two is an id, a time or a text.
        if codes.max() < repeated.sum() / 3 and not keys.assign(other=codes).duplicated().any():
            return name
    return None


def tidy_answers(table: Table) -> pd.DataFrame:
    """Return the columns system and prompt, then the table's others, with one row to an answer."""
    require_rows(table)
    if "system" not in table:
        table = table.with_frame(table.frame.assign(system=ONE_SYSTEM))
    columns: dict[str, Any] = {name: table.ids(name) for name in ("system", "prompt")}
    table.refuse(
        pd.DataFrame(columns).duplicated().to_numpy(), "prompt", "has two answers from one system"
    )
    columns |= {
        name: table.labels(name)
        for name in ("item", "category", "cluster", "same_answer")
        if name in table
    }
    columns |= {"weight": _optional_columns(table)["weight"]} if "weight" in table else {}
    texts = [name for name in (*TEXTS, "context") if name in table]
    columns |= {name: table.frame[name].astype("str").fillna("") for name in texts}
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


def by_version(table: pd.DataFrame, reference: Iterable[str]) -> tuple[pd.DataFrame, list[str]]:
    """Take a judge's versions for different judges, and say so."""
    if "judge_version" not in table:
        return table, []
    judge = table["judge"].astype(str)
    version = table["judge_version"].astype("str")
    count = version.fillna("").groupby(judge).transform("nunique")
    changed = (count > 1) & ~judge.isin(reference)
    if not changed.any():
        return table, []
    names = judge.mask(changed, judge + "@" + version.fillna("unknown"))
    note = f"{listing(judge[changed].unique())} has several versions, which are different judges."
    return table.assign(judge=names.astype("category")), [note]


def by_scorer(table: pd.DataFrame) -> pd.DataFrame:
    """Make each scorer of a log a criterion, where there are several and no row names one."""
    if "scorer" not in table or "criterion" in table or table["scorer"].nunique() < 2:
        return table
    scorers = tuple(table["scorer"].dropna().unique())
    if not table["judge"].astype("str").str.startswith(scorers).all():
        return table  # The column is the user's own, or other judges stand beside the log's.
    return table.assign(criterion=table["scorer"].astype("category")).drop(columns="scorer")


def _without_worded_criteria(table: Table) -> Table:
    """Leave out a log's criteria whose values are words that have no number, if it has others."""
    if not table.is_log or "criterion" not in table:
        return table
    worded = []
    for name, rows in table.frame.groupby("criterion"):
        words = table.with_frame(rows).labels("score").categories
        # A stray word among numbers is an error, and no reason to lose the criterion.
        if (
            len(words)
            and np.isnan([*map(grade, words)]).all()
            and not words.str.match(r"[-−+.]?\d").any()
        ):
            worded.append(name)
    kept = table.frame[~table.frame["criterion"].isin(worded)]
    if not worded or kept["score"].isna().all():
        return table
    note = (
        f"{listing(worded)} in {table.name} has words in place of scores, and is left out. Give "
        "them numbers with read_systems(values=) (--map)."
    )
    return replace(table, frame=kept, notes=(*table.notes, note))
