"""The two things that a judge can be asked: to score one text, or to compare two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.io.table import Table
from judgebudget.io.tidy import outcomes, winner_labels


class Question(NamedTuple):
    """A kind of question.

    `sides` maps each id that a request shows to the field that holds its text. An answer stands in
    one of `columns`; `read` gets its value from a table and each row's scale, and `write` gives
    the columns for values.
    """

    sides: dict[str, str]
    columns: tuple[str, ...]
    read: Callable[[Table, Any], np.ndarray]
    write: Callable[[np.ndarray], dict[str, Any]]


def _read_scores(table: Table, scales: np.ndarray) -> np.ndarray:
    score = table.grades("score") if "score" in table else np.full(len(table.frame), np.nan)
    outside = (score < scales[:, 0]) | (score > scales[:, 1])
    low, high = scales[outside.argmax()]
    problem = f"is outside the scale {low:g} to {high:g}; for a failed call, leave it empty"
    table.refuse(outside, "score", problem)
    return score


def _write_verdicts(p_first: np.ndarray) -> dict[str, Any]:
    columns = {"winner": pd.Series(winner_labels(p_first)).astype("str")}
    return columns if np.isin(p_first, [0, 0.5, 1]).all() else columns | {"p_first": p_first}


SCORE = Question({"item": "text"}, ("score",), _read_scores, lambda score: {"score": score})
PAIR = Question(
    {"first": "first_text", "second": "second_text"},
    ("winner", "p_first"),
    lambda table, _: outcomes(table),
    _write_verdicts,
)
SYSTEM_SCORE = SCORE._replace(sides={"system": "text"})
