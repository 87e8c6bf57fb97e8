"""Check a raw table and turn it into tidy scores, comparisons or items.

Ids come back as categoricals, which the models use as they are.
"""

import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, warn
from judgebudget.io.checks import finite, one_of, score_scale
from judgebudget.io.columns import key
from judgebudget.io.facts import facts_of, set_facts
from judgebudget.io.shapes import (
    lengthened,
    map_flag,
    mapped,
    mark_failed,
    no_values,
    with_guessed_judges,
)
from judgebudget.io.table import Table

DEFAULT_JUDGE = "judge"
WINNERS = ("second", "tie", "first")
_SPELLINGS = {
    1.0: ("first", "a", "model_a", "left", "model_1", "item_a"),
    0.0: ("second", "b", "model_b", "right", "model_2", "item_b"),
    0.5: ("tie", "tie (bothbad)", "draw", "equal", "both_bad", "both_good"),
}
_OUTCOME = {key(word): value for value, words in _SPELLINGS.items() for word in words}


def outcome(label: object) -> float:
    """Return P(first wins) for a spelling of the winner, or NaN for an unknown one."""
    return _OUTCOME.get(key(label), np.nan)


def winner_labels(p_first: np.ndarray) -> pd.Categorical:
    """Name the likelier winner of each comparison."""
    codes = np.where(np.isnan(p_first), -1, 1 + (p_first > 0.5).view("i1") - (p_first < 0.5))
    return pd.Categorical.from_codes(codes, WINNERS, validate=False)


def outcomes(table: Table) -> np.ndarray:
    """Read P(first wins) from `p_first` where it is given, and from `winner` elsewhere."""
    values = np.full(len(table.frame), np.nan)
    if "winner" in table:
        winner = table.labels("winner")
        values = np.array([*map(outcome, winner.categories), np.nan])[winner.codes]
        if "first" in table and "second" in table and not set(winner.categories) <= set(WINNERS):
            values = _named_winners(table, winner, values)
        accepted = "; ".join(", ".join(words) for words in _SPELLINGS.values())
        is_unknown = np.isnan(values) & (winner.codes >= 0)
        flags = map_flag(winner[is_unknown].unique().tolist())
        table.refuse(
            is_unknown,
            "winner",
            f"is not the id of either item, nor one of: {accepted}. Say what it means with "
            f"values= ({shlex.join(flags) or '--map'})",
            flags,
        )
    if "p_first" in table:
        given = table.numbers("p_first")
        table.refuse((given < 0) | (given > 1), "p_first", "is not a probability")
        table.refuse(np.abs(given - values) > 0.5, "p_first", "contradicts the winner")
        values = np.where(np.isnan(given), values, given)
    return values


def _named_winners(table: Table, winner: pd.Categorical, by_slot: np.ndarray) -> np.ndarray:
    """Read winners that are given by id, where items called `a` or `b` leave no doubt."""
    first, second = (
        winner.codes == table.labels(side).set_categories(winner.categories).codes
        for side in ("first", "second")
    )
    given = winner.codes >= 0
    by_id = np.select([given & first & second, given & first, given & second], [0.5, 1, 0], np.nan)
    needs_ids = (np.isnan(by_slot) & ~np.isnan(by_id)).any()
    needs_slots = (np.isnan(by_id) & (np.abs(by_slot - 0.5) == 0.5)).any()
    if needs_ids == needs_slots:
        table.refuse(
            np.abs(by_id - by_slot) == 1,
            "winner",
            "could be an item's id or a slot: write first or second",
        )
    preferred, other = (by_id, by_slot) if needs_ids else (by_slot, by_id)
    return np.where(np.isnan(preferred), other, preferred)


def _given(values: Any) -> Mapping[Any, Any]:
    if not isinstance(values, Mapping | None):
        raise JudgeBudgetError("values must map cells to what they mean, such as {'Good': 1}.")
    return values or {}


def long_scores(table: Table, failed: Any, values: Any) -> Table:
    """Return a score to a row, with failed calls empty and the user's words as numbers."""
    if any(key(meaning) in WINNERS for meaning in _given(values).values()):
        raise JudgeBudgetError(
            f"values= (--map) names winners, but {table.name} is read as scores: verdicts need "
            "the columns first and second."
        )
    numbers = {
        word: f"{finite(number, f'The value of {word!r}'):.15g}"
        for word, number in _given(values).items()
    }
    table = mark_failed(lengthened(table, "score", failed), ["score"], failed)
    return mapped(table, "score", numbers)


def _long_verdicts(table: Table, failed: Any, values: Any) -> Table:
    """Return a verdict to a row, with failed calls empty and the user's codes as winners."""
    winners = {cell: str(winner) for cell, winner in _given(values).items()}
    for winner in winners.values():
        one_of(key(winner), "winner", _OUTCOME)
    if table.wide is not None and "prompt" not in table:  # One row's verdicts are on one battle.
        rows = f"{table.name}:" + table.frame.index.astype(str)
        table = table.with_frame(table.frame.assign(row_id=rows))
    table = mark_failed(lengthened(table, "winner", failed), ["winner", "p_first"], failed)
    if "winner" not in table and "p_first" not in table:
        raise no_values(table, "comparisons")
    return mapped(table, "winner", winners)


def require_rows(table: Table) -> None:
    """Refuse an empty table."""
    if table.frame.empty:
        raise JudgeBudgetError(f"There is nothing to read: {table.name} is empty.")


def judge_column(table: Table) -> pd.Categorical:
    """Read the judges; a table without that column has one."""
    if "judge" in table:
        table.refuse(table.labels("judge").isna(), "judge", "is empty")
        return table.names("judge")
    return pd.Categorical.from_codes(np.zeros(len(table.frame), "i1"), [DEFAULT_JUDGE])


def assemble(
    table: Table, columns: dict[str, Any], failed: np.ndarray, keep_failed: bool = False
) -> pd.DataFrame:
    """Add the user's other columns, and count the failed rows as they are left out."""
    others = {name: table.extra(name) for name in table.frame if name not in columns}
    frame = pd.DataFrame(columns | others, index=table.frame.index, copy=False)
    counts = {} if keep_failed else dict(facts_of(table.frame).failed)
    if failed.any():
        if failed.all():
            raise JudgeBudgetError(f"Every row of {table.name} is a failed call.")
        for judge, count in frame["judge"][failed].value_counts().items():
            if count:
                counts[judge] = counts.get(judge, 0) + int(count)
        warn(
            f"{failed.sum():,} of {len(frame):,} rows in {table.name} have no answer: "
            "counted as failed."
        )
        if not keep_failed:
            frame = frame[~failed]
    frame = frame.reset_index(drop=True)
    for note in table.notes:
        warn(note)
    frame.attrs = table.frame.attrs
    set_facts(frame, failed=counts)
    if table.notes:
        set_facts(frame, notes=[*facts_of(frame).notes, *table.notes])
    return frame


def tidy_scores(
    table: Table, scale: Any = None, failed: Any = (), values: Any = None
) -> pd.DataFrame:
    """Return the columns item, judge and score, then the table's others."""
    require_rows(table)
    if "score" not in table and table.wide is None:
        table = with_guessed_judges(table, failed)
    if table.wide is not None:
        table = table.with_frame(table.frame[["item", *table.wide[1].values()]])
    table = long_scores(table, failed, values)
    score = checked_scores(table, scale)
    columns = {"item": table.ids("item"), "judge": judge_column(table), "score": score}
    return assemble(table, columns, np.isnan(score))


def checked_scores(table: Table, scale: Any, scaled: Any = True) -> np.ndarray:
    """Read the scores, with NaN for failed calls. The `scaled` rows must be on the scale."""
    score = table.grades("score")
    if scale is not None:
        low, high = score_scale(scale)
        table.refuse(
            ((score < low) | (score > high)) & scaled,
            "score",
            f"is outside the scale {low:g} to {high:g}; if it marks a failed call, "
            "declare it with the reader's failed=[...] (--failed)",
        )
    return score


def tidy_comparisons(
    table: Table, order_known: bool = True, failed: Any = (), values: Any = None
) -> pd.DataFrame:
    """Return the columns first, second, judge, winner and p_first, then the table's others."""
    require_rows(table)
    if "first" not in table or "second" not in table:
        names = {c: c.replace("winner", "first").replace("loser", "second") for c in table.frame}
        table = table.with_frame(table.frame.rename(columns=names).assign(winner="first"))
        order_known = False
    table = _long_verdicts(table, failed, values)
    p_first = outcomes(table)
    columns = {
        "first": table.ids("first"),
        "second": table.ids("second"),
        "judge": judge_column(table),
        "winner": winner_labels(p_first),
        "p_first": p_first,
    }
    if "prompt" in table:
        columns["prompt"] = table.names("prompt", are_ids=True)
    if "criterion" in table:
        columns["criterion"] = table.names("criterion")
    if "weight" in table:
        columns["weight"] = weight = table.numbers("weight")
        table.refuse(~(weight >= 0), "weight", "must be a number of zero or more")
        table.refuse(np.full(len(weight), not weight.any()), "weight", "leaves no verdict to count")
    if not order_known:
        columns["order_known"] = np.zeros(len(p_first), bool)
    elif "order_known" in table:
        flags = table.labels("order_known")
        words = np.append(flags.categories.str.lower(), "true")
        yes = np.isin(words, ["true", "1", "yes"])
        no = np.isin(words, ["false", "0", "no"])
        table.refuse(~(yes | no)[flags.codes], "order_known", "is neither true nor false")
        columns["order_known"] = yes[flags.codes]
    return assemble(table, columns, np.isnan(p_first))


def tidy_items(table: Table) -> pd.DataFrame:
    """Return the column item, then the table's others."""
    require_rows(table)
    ids = table.ids("item")
    table.refuse(pd.Series(ids.codes).duplicated().to_numpy(), "item", "appears twice")
    columns: dict[str, Any] = {"item": pd.Series(ids, index=table.frame.index).astype("str")}
    for name in table.frame.columns.drop("item"):
        if name in ("text", "prompt", "reference_answer"):
            columns[name] = table.frame[name].astype("str").fillna("")
        elif name == "form_of":
            columns[name] = pd.Series(table.labels(name), index=table.frame.index).astype("str")
        else:
            columns[name] = table.extra(name)
    return pd.DataFrame(columns).reset_index(drop=True)


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn categorical ids back into text."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))
