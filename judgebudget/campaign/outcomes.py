"""Check a table of answers against the requests that they answer."""

import math
import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.ledger import Outcome
from judgebudget.campaign.planning.money import LARGEST, UNITS
from judgebudget.campaign.planning.planner import Planner
from judgebudget.campaign.planning.requests import State
from judgebudget.errors import JudgeBudgetError, warn
from judgebudget.io.export import unescape
from judgebudget.io.table import Table

_MISPLACED = "is from another campaign, or the rows are shifted; nothing was recorded"
_RETYPED = r"(?i)true|false|(?:[\d\s./:,e+-]|(?:jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec))+"


def check_codes(campaign_id: str, request_ids: Iterable[int]) -> list[str]:
    """Return a code for each request, by which its row is known wherever it comes back from."""
    # The letter keeps a spreadsheet from reading a code as a number.
    return [f"c{zlib.crc32(f'{campaign_id}/{number}'.encode()):08x}" for number in request_ids]


def new_outcomes(table: Table, issuer: RequestIssuer, skip_blank: bool) -> list[Outcome]:
    """Return the outcomes that the ledger lacks. Any bad row is an error, and none is returned."""
    history = issuer.history()
    planner = issuer.planner
    size = len(table.frame)
    ids = table.numbers("request_id")
    known = (ids >= 1) & (ids <= len(history)) & (ids == np.floor(ids))
    requests = history.rows[ids[known].astype(int) - 1]
    known[known] = requests["source"] < 0
    table.refuse(~known, "request_id", "is no request of this campaign")
    vouched = np.zeros(size, bool)
    if "check" in table:
        codes = np.array(check_codes(issuer.ledger.get("id"), requests["id"].tolist()), object)
        vouched = np.asarray(table.labels("check"), object) == codes
        table.refuse(~vouched & (table.labels("check").codes >= 0), "request_id", _MISPLACED)
    table = _with_asked_ids(table, planner, requests, vouched)
    if not any(name in table for name in (*planner.question.columns, "error")):
        raise JudgeBudgetError(
            f"The answers need a column {' or '.join(map(repr, planner.question.columns))}."
        )
    scales = np.array(
        [planner.scale_of(judge) or (-np.inf, np.inf) for judge in planner.judges.tolist()]
    )
    value = planner.question.read(table, scales[requests["judge"]])
    cost, read, written = (
        table.numbers(name) if name in table else np.full(size, np.nan)
        for name in ("cost", "input_tokens", "output_tokens")
    )
    if "cost" in table:
        table.refuse((cost < 0) | (cost > LARGEST), "cost", "must be zero or more, up to 1e9")
    raw = _texts(table, "raw")
    error = _texts(table, "error")
    units = np.where(
        np.isnan(cost), requests["cost"], np.rint(np.nan_to_num(cost) * UNITS).astype(np.int64)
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
    done = (requests["state"] == State.ANSWERED) | (requests["state"] == State.FAILED)
    before = np.where(done, requests["value"], value[first])
    paid = np.where(done, requests["cost"], units[first])
    same = np.isclose(value, before, rtol=1e-12, atol=0, equal_nan=True) & (
        np.isnan(cost) | (units == paid)
    )
    table.refuse(
        told & ~same,
        "request_id",
        "already has a different answer or cost, which withdraw can take back",
    )

    new = told & ~done & (first == np.arange(size))
    numbers = (
        [None if math.isnan(v) else v for v in a[new].tolist()] for a in (value, read, written)
    )
    error = np.where(np.isnan(value) & pd.isna(error), "no answer", error)
    columns = (requests["id"][new].tolist(), units[new].tolist(), *numbers, raw[new], error[new])
    return list(map(Outcome._make, zip(*columns)))


def _texts(table: Table, name: str) -> np.ndarray:
    if name not in table:
        return np.full(len(table.frame), None)
    return np.array([None if pd.isna(v) or v == "" else str(v) for v in table.frame[name]], object)


def _with_asked_ids(
    table: Table, planner: Planner, requests: np.ndarray, vouched: np.ndarray
) -> Table:
    """Refuse rows about another question than was asked; repair ids that a spreadsheet mangled."""
    frame = table.frame
    for column, (ids, side) in (
        planner.id_columns | {"judge": (planner.judges.array, "judge")}
    ).items():
        if column not in table:
            continue
        expected = ids.take(requests[side])
        if frame[column].tolist() == expected.tolist():
            continue
        given = (
            frame[column].astype(str).fillna("").map(unescape).str.strip().reset_index(drop=True)
        )
        issued = pd.Series(expected, dtype="str")
        # 007 comes back from a spreadsheet as 7, which may be another item's id too.
        same = (given == issued) | (given == "") | (frame[column].to_numpy() == issued.to_numpy())
        same |= pd.to_numeric(given, errors="coerce") == pd.to_numeric(issued, errors="coerce")
        # Dates, long numbers and truth values come back in forms that cannot be matched.
        retyped = given.str.fullmatch(_RETYPED) & issued.str.fullmatch(_RETYPED) | vouched
        table.refuse(
            (~same & (given.isin(ids) | ~retyped)).to_numpy(),
            column,
            f"is not what this request asked: it {_MISPLACED}",
        )
        frame = frame.assign(**{column: issued.to_numpy()})
    return table if frame is table.frame else table.with_frame(frame)
