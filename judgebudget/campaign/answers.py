"""Check a table of answers against the requests that they answer."""

import math

import numpy as np
import pandas as pd

from judgebudget.campaign.history import History
from judgebudget.campaign.ledger import Outcome, State
from judgebudget.campaign.money import LARGEST, UNITS
from judgebudget.campaign.setup import Setup
from judgebudget.data.export import unescape
from judgebudget.data.table import Table
from judgebudget.errors import JudgeBudgetError, warn


def new_outcomes(table: Table, setup: Setup, history: History, skip_blank: bool) -> list[Outcome]:
    """Return the outcomes that the ledger lacks. Any bad row is an error, and none is returned."""
    size = len(table.frame)
    ids = table.numbers("request_id")
    known = (ids >= 1) & (ids <= len(history)) & (ids == np.floor(ids))
    table.refuse(~known, "request_id", "is no request of this campaign")
    asked = history.rows[ids.astype(int) - 1]
    table = _with_asked_ids(table, setup, asked)
    if not any(name in table for name in (*setup.question.columns, "error")):
        raise JudgeBudgetError(
            f"The answers need a column {' or '.join(map(repr, setup.question.columns))}."
        )
    value = setup.question.read(table, setup.scale)
    cost, read, written = (
        table.numbers(name) if name in table else np.full(size, np.nan)
        for name in ("cost", "input_tokens", "output_tokens")
    )
    if "cost" in table:
        table.refuse((cost < 0) | (cost > LARGEST), "cost", "must be zero or more, up to 1e9")
    raw, error = (_texts(table, name) for name in ("raw", "error"))
    units = np.where(
        np.isnan(cost), asked["cost"], np.rint(np.nan_to_num(cost) * UNITS).astype(np.int64)
    )

    told = np.ones(size, bool)
    if skip_blank:
        told = ~np.isnan(value) | ~np.isnan(cost) | pd.notna(error)
        if not told.all():
            warn(
                f"{(~told).sum():,} rows of {table.name} have no answer yet; their "
                "requests stay open."
            )
    # A row must agree with the ledger, and with the first row for the same request.
    _, where, inverse = np.unique(np.where(told, ids, -1), return_index=True, return_inverse=True)
    first = where[inverse]
    done = (asked["state"] == State.ANSWERED) | (asked["state"] == State.FAILED)
    before = np.where(done, asked["value"], value[first])
    paid = np.where(done, asked["cost"], units[first])
    same = np.isclose(value, before, rtol=1e-12, atol=0, equal_nan=True) & (
        np.isnan(cost) | (units == paid)
    )
    table.refuse(
        told & ~same, "request_id", "already has a different answer or cost; nothing was recorded"
    )

    new = told & ~done & (first == np.arange(size))
    numbers = (
        [None if math.isnan(v) else v for v in a[new].tolist()] for a in (value, read, written)
    )
    error = np.where(np.isnan(value) & pd.isna(error), "no answer", error)
    columns = (asked["id"][new].tolist(), units[new].tolist(), *numbers, raw[new], error[new])
    return [Outcome(*row) for row in zip(*columns)]


def _texts(table: Table, name: str) -> np.ndarray:
    if name not in table:
        return np.full(len(table.frame), None)
    return np.array([None if pd.isna(v) or v == "" else str(v) for v in table.frame[name]], object)


def _with_asked_ids(table: Table, setup: Setup, asked: np.ndarray) -> Table:
    """Refuse rows about another item than was asked; repair ids that a spreadsheet mangled."""
    frame = table.frame
    for column, side in setup.sides.items():
        if column not in table:
            continue
        expected = setup.id_array[asked[side]]
        if frame[column].tolist() == expected.tolist():
            continue
        given = frame[column].astype(str).fillna("").map(unescape)
        differs = (given.to_numpy() != expected) & (frame[column].to_numpy() != expected)
        # 007 comes back from a spreadsheet as 7, which may be another item's id too.
        retyped = pd.to_numeric(given, errors="coerce").to_numpy() == pd.to_numeric(
            expected, errors="coerce"
        )
        table.refuse(
            differs & ~retyped & given.isin(setup.ids).to_numpy(),
            column,
            "is not what this request asked",
        )
        frame = frame.assign(**{column: expected})
    return table if frame is table.frame else table.with_frame(frame)
