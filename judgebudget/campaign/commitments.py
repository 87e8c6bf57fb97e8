"""The one rule of editing a campaign: what a request asks is fixed from when it is issued.

It stays fixed, and its worst cost reserved, until the request is answered or the user gives it up.
All that a judge was shown or told is part of the question. A request that was given up binds
nothing, so if its question then changes, it is void: a late answer is paid for, but not used.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.campaign.ledger import Ledger, Outcome
from judgebudget.campaign.planning.history import History
from judgebudget.campaign.planning.planner import Planner
from judgebudget.campaign.planning.requests import State
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.systems import TEXTS
from judgebudget.io.table import filled

_BINDING = (State.OPEN, State.ANSWERED)
_GIVE_UP = "or give up the open requests with `cancel`"


def changes(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Name each setting that differs, with both its values."""
    stored, now = json.loads(json.dumps([stored, now], default=str))
    return [
        f"{name} (was {repr(stored.get(name))[:60]}, is {repr(now.get(name))[:60]})"
        for name in sorted({*stored, *now})
        if stored.get(name) != now.get(name)
    ]


def hold_judge(
    ledger: Ledger, planner: Planner, history: History, name: str, now: Mapping[str, Any]
) -> None:
    """Record what a judge is told, unless it was told something else for requests that bind."""
    known = ledger.get("judge_settings") or {}
    # A ledger that was written before extra_body was recorded cannot say whether it changed.
    before = {"extra_body": now.get("extra_body")} | known.get(name, now)
    of_judge = history.rows[history.rows["judge"] == planner.judges.get_loc(name)]
    changed = changes(before, now)
    if changed:
        seeded = planner.earlier is not None and (planner.earlier["judge"] == name).any()
        answered = (of_judge["state"] == State.ANSWERED).any() or (seeded and ledger.get("seeded"))
        if answered or (of_judge["state"] == State.OPEN).any():
            raise JudgeBudgetError(
                f"Cannot resume, because judge {name!r} changed: {'; '.join(changed)}. Its "
                f"{'answers' if answered else 'open requests'} are to another question. Undo the "
                "change, or give the changed judge a new "
                f"name{'' if answered else f', {_GIVE_UP}'}."
            )
        _void(ledger, of_judge)
    ledger.put("judge_settings", known | {name: now})


def also_shown(ledger: Ledger) -> tuple[str, ...]:
    """Return the further columns that any judge is shown."""
    told = (ledger.get("judge_settings") or {}).values()
    return tuple(sorted({name for settings in told for name in settings.get("show", ())}))


def changed_texts(planner: Planner, history: History, table: pd.DataFrame) -> np.ndarray:
    """Refuse a table in which a text that binds has changed. Return the other rows that changed."""
    if not {*planner.key} <= {*table}:
        return np.empty(0, int)
    at = planner.positions(planner.keys_of(table))
    table = table[at >= 0]
    at = at[at >= 0]
    rows = {state: _shown(history.where(state)) for state in _BINDING}
    earlier: Any = planner.earlier
    sides = planner.sides if earlier is not None else ()
    shown = [
        planner.positions(planner.keys_of(earlier.assign(**{planner.key[0]: earlier[side]})))
        for side in sides
    ]
    free = np.zeros(len(at), bool)
    for name in sorted({*TEXTS, "prompt", *planner.also_shown} & {*table}):
        had = name in planner.items
        before = filled(planner.items, name).iloc[at].array if had else ""
        differs = np.asarray(before != filled(table, name).array, bool)
        judged = np.isin(at, np.concatenate([rows[State.ANSWERED], *(shown if had else [])]))
        bound = at[differs & (judged | np.isin(at, rows[State.OPEN]))]
        if len(bound):
            was_judged = (differs & judged).any()
            or_give_up = "" if was_judged else f"; {_GIVE_UP}"
            raise JudgeBudgetError(
                f"The {name} of {listing(planner.keys[row] for row in bound)} has changed since it "
                f"was {'judged' if was_judged else 'sent out'}, which makes it another question. "
                f"Give the new version a new id, and retire the old one{or_give_up}."
            )
        free |= differs
    return at[free]


def hold_texts(ledger: Ledger, planner: Planner, history: History, table: pd.DataFrame) -> None:
    """Let a table's texts replace the ledger's, unless one that binds has changed."""
    rows = history.rows
    changed = changed_texts(planner, history, table)
    _void(ledger, rows[np.isin(rows["first"], changed) | np.isin(rows["second"], changed)])


def _shown(requests: np.ndarray) -> np.ndarray:
    return np.union1d(requests["first"], requests["second"])


def _void(ledger: Ledger, requests: np.ndarray) -> None:
    if len(requests):
        ledger.put("void", sorted({*(ledger.get("void") or ()), *requests["id"].tolist()}))


def record(ledger: Ledger, outcomes: list[Outcome]) -> int:
    """Record outcomes, and return how many. Those of void requests are withdrawn at once."""
    void = set(ledger.get("void") or ())
    paid = set(ledger.get("void_paid") or ())
    outcomes = [outcome for outcome in outcomes if outcome.request_id not in paid]
    ledger.record(outcomes)
    late = {outcome.request_id for outcome in outcomes} & void
    if late:
        ledger.withdraw(late)
        ledger.put("void_paid", sorted(paid | late))
        warn(
            f"{len(late):,} answers are to requests that were given up, and whose question has "
            "changed since. They are paid for and kept in calls(), but not used."
        )
    return len(outcomes)
