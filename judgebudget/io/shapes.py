"""Tables as people keep them, turned into one score or verdict to a row."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import as_float
from judgebudget.io.columns import ALIASES, key
from judgebudget.io.measures import is_spent
from judgebudget.io.table import Table, filled, grade

# Columns of numbers that are plainly no scores.
_NOT_SCORES = re.compile(
    r"(^|_)(id|idx|index|prompt|repeat|epoch|turn|length|words|seed)$|^unnamed_"
)
# Columns of a wide table whose largest values differ by more than this are not all judges.
_SAME_SCALE = 5
# A column of words is taken for scores or verdicts if it has no more different ones than this.
_FEW_WORDS = 5
_LIKE_SCORES = re.compile("score|grade|rating|label|pass|correct|verdict|value|result|winner")


def mark_failed(table: Table, columns: Collection[str], failed: Any) -> Table:
    """Empty the cells whose value the user declared to mean a failed call."""
    marks = [failed] if np.isscalar(failed) else list(failed)
    if not marks:
        return table
    spellings = set(map(_spelling, marks))
    frame = table.frame.copy()
    for column in (column for column in columns if column in table):
        labels = table.labels(column)
        is_mark = [_spelling(name) in spellings for name in labels.categories]
        frame[column] = frame[column].mask(np.array([*is_mark, False])[labels.codes])
    return table.with_frame(frame)


def mapped(table: Table, column: str, values: Mapping[Any, str]) -> Table:
    """Replace the cells of a column by what the user gave for them."""
    if not values or column not in table:
        return table
    meaning = {_spelling(cell): value for cell, value in values.items()}
    if len(meaning) < len(values):
        raise JudgeBudgetError("values= (--map) gives one word twice.")
    labels = table.labels(column)
    new = np.array([*(meaning.get(_spelling(cell)) for cell in labels.categories), None])
    cells = np.where(pd.isna(new[labels.codes]), table.frame[column], new[labels.codes])
    return table.with_frame(table.frame.assign(**{column: cells}))


def _spelling(cell: object) -> str | float:
    """Return what is equal for a word in any case, and for 1, 1.0 and 1,0."""
    text = str(cell).strip().casefold()
    number = as_float(text.replace("−", "-").replace(",", "."))
    return number if np.isfinite(number) else text


def lengthened(table: Table, value: str, failed: Any) -> Table:
    """Give each of the table's `wide` columns rows of its own, with its cells under `value`.

    An empty cell is a call that was never made. Under a criterion that the row's judge scored in
    other rows, it is a failed one.
    """
    if table.wide is None:
        return table
    role, columns = table.wide
    rest = table.frame.drop(columns=list(columns.values()))
    notes = table.notes
    if role in rest:
        raise JudgeBudgetError(
            f"{table.name} has a column {role!r}, and also a column for each {role}. Keep one."
        )
    if value in rest:
        rest = rest.rename(columns={value: f"{value}_unused"})
        notes += (f"The column {value!r} of {table.name} is not among those named, and is unused.",)
    judge = filled(rest, "judge")
    marked = mark_failed(table, columns.values(), failed)
    parts = []
    for name, column in columns.items():
        is_declared = marked.labels(column).isna() & ~table.labels(column).isna()
        is_call = pd.Series(~table.is_empty(column) | is_declared, rest.index)
        if role == "criterion":
            is_asked = is_call.groupby(judge).transform("any") | (not is_call.any())
            is_call |= is_asked & (judge != PEOPLE)
        parts.append(rest.assign(**{role: name, value: table.frame[column]})[is_call])
    return replace(table, frame=pd.concat(parts).sort_index(kind="stable"), notes=notes)


def _holds_numbers(table: Table, column: str) -> bool:
    """Tell whether most of a column's different cells are numbers, or words for pass and fail."""
    cells = table.labels(column).categories
    is_score = [bool(re.fullmatch(r"[-−+\d.,]+", c)) or not np.isnan(grade(c)) for c in cells]
    return 0 < len(is_score) <= 2 * sum(is_score)


def _unread(table: Table, kind: str) -> list[str]:
    return [
        name
        for name in table.frame
        if name not in ALIASES[kind] and not _NOT_SCORES.search(key(name))
    ]


def with_guessed_judges(table: Table, failed: Any) -> Table:
    """Take the columns of numbers in a table of items for its judges, and say so."""
    judges = [name for name in _unread(table, "scores") if _holds_numbers(table, name)]
    if "judge" in table or not judges:
        raise no_values(table, "scores")
    marked = mark_failed(table, judges, failed)
    tops = pd.Series({name: np.abs(np.nan_to_num(marked.grades(name))).max() for name in judges})
    if tops.max() > _SAME_SCALE * max(tops.min(), 1):
        raise JudgeBudgetError(
            f"{table.name} has no column 'score', and {listing([tops.idxmax()])} is on another "
            f"scale than {listing([tops.idxmin()])}. Name the judges' columns with judges= "
            "(--judge).",
            ["--judge", *tops.index[tops <= _SAME_SCALE * max(tops.min(), 1)]],
        )
    note = f"Read {listing(judges)} in {table.name} as judges"
    unused = [name for name in table.frame if name not in ("item", *judges)]
    if unused:
        note += f", and not {listing(unused)}"
    notes = (*table.notes, f"{note}. Name them with judges= (--judge).")
    return replace(table, notes=notes, wide=("judge", dict(zip(judges, judges))))


def map_flag(winners: Iterable[str]) -> list[str]:
    """Suggest what a few unknown winners stand for. Of 0 and 1 alone, either may be the first."""
    cells = sorted({cell.removesuffix(".0") for cell in winners})
    if not 0 < len(cells) <= _FEW_WORDS:
        return []
    usual = {"1": "first", "2": "second", "3": "tie", "0": "tie"} if "2" in cells else {}
    return ["--map", *(f"{cell}={usual.get(cell, 'WINNER')}" for cell in cells)]


def no_values(table: Table, kind: str) -> JudgeBudgetError:
    """Return the error for a table with no column of scores or winners, with the flags to give."""
    value = "winner" if kind == "comparisons" else "score"
    unread = [name for name in _unread(table, kind) if not is_spent(name)]
    worded = [n for n in unread if 0 < len(table.labels(n).categories) <= _FEW_WORDS]
    codes = []
    if kind == "comparisons":
        candidates = worded
        cells = {cell for name in worded for cell in table.labels(name).categories}
        codes = map_flag(cell for cell in cells if cell[0].isdigit())
    else:
        candidates = [name for name in unread if _holds_numbers(table, name)]
        candidates = candidates or [name for name in worded if _LIKE_SCORES.search(key(name))]
    message = f"No column {value!r} in {table.name}, which has {listing(table.frame, 12)}. "
    if len(candidates) < 2 or kind == "scores":
        likely = [name for name in candidates if _LIKE_SCORES.search(key(name))] or candidates
        flags = ["--column", f"{value}={likely[0] if likely else 'YOURS'}", *codes]
        return JudgeBudgetError(f"{message}Name it with columns= ({shlex.join(flags)}).", flags)
    ways = [
        ("criterion", "criteria=", ["--criteria", *candidates, *codes]),
        ("judge", "judges=", ["--judge", *candidates, *codes]),
    ]
    # Verdicts mostly have a column for each rater, and scores one for each criterion.
    if "criterion" in table or (kind == "comparisons" and "judge" not in table):
        ways.reverse()
    advice = [
        f"If each {role} has a column, name those with {argument} ({shlex.join(flags)})."
        for role, argument, flags in ways
    ]
    return JudgeBudgetError(
        f"{message}{' '.join(advice)} For one of them, give --column {value}=NAME.", ways[0][2]
    )
