"""Add to a campaign, and take things out of the running. Call these inside a transaction."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from judgebudget.campaign import commitments, settings
from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.planning.money import UNITS
from judgebudget.campaign.planning.policies import Policy
from judgebudget.campaign.planning.requests import State
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.export import json_records
from judgebudget.io.systems import TEXTS
from judgebudget.models import indexing


def add_rows(issuer: RequestIssuer, shown: str, table: pd.DataFrame) -> np.ndarray:
    """Store new rows, and changes to others that leave their verdicts valid; return their rows."""
    ledger = issuer.ledger
    planner = issuer.planner
    takes = ledger.get("shown") or "items"
    if shown != takes:
        raise JudgeBudgetError(f"This campaign takes {takes}=, not {shown}=.")
    needed = {*TEXTS, "prompt", *planner.also_shown} - {"reference_answer"}
    lacking = needed & {*planner.items} - {*table}
    if lacking:
        raise JudgeBudgetError(
            f"The {shown} need the column {listing(lacking)}, as the campaign's have it."
        )
    commitments.hold_texts(ledger, planner, issuer.history(), table)
    at = planner.positions(planner.keys_of(table))
    before = ledger.items()
    at[at < 0] = len(before) + np.arange((at < 0).sum())
    rows = [
        (row, (before[row] if row < len(before) else {}) | record)
        for row, record in zip(at.tolist(), json_records(table))
    ]
    changed = [(row, record) for row, record in rows if row >= len(before) or record != before[row]]
    if changed:
        ledger.put_items(changed)
        issuer.mark_edited()
    return at


def set_rows(issuer: RequestIssuer, name: str, rows: Iterable[int]) -> None:
    """Store the rows that are "retired" by name, or "absent" from the files."""
    positions = sorted(map(int, rows))
    if positions != (issuer.ledger.get(name) or []):
        issuer.ledger.put(name, positions)
        issuer.mark_edited()


def set_prices(issuer: RequestIssuer, costs: Mapping[str, int]) -> None:
    """Store the judges who may be asked. New ones come last, so that positions never change."""
    ledger = issuer.ledger
    known = issuer.ledger.get("judges")
    ledger.put("costs", costs)
    new = [judge for judge in costs if judge not in known]
    if new:
        indexing.judge_ids(known, new, None)
        ledger.put("judges", known + new)
        issuer.mark_edited()


def retire(issuer: RequestIssuer, name: str) -> None:
    """Take out whichever item, system, judge or prompt has this name."""
    ledger = issuer.ledger
    planner = issuer.planner
    rows = {column: np.flatnonzero(planner.items[column] == name) for column in planner.key}
    rows[planner.key[0]] = np.union1d(rows[planner.key[0]], np.flatnonzero(planner.ranked == name))
    kinds = [column for column, matches in rows.items() if len(matches)]
    if name in planner.judges:
        kinds.append("judge")
    if not kinds:
        raise JudgeBudgetError(
            f"{name!r} names no {', '.join(planner.key)} or judge of this campaign."
        )
    if len(kinds) > 1:
        raise JudgeBudgetError(f"{name!r} names both a {' and a '.join(kinds)} of this campaign.")
    if kinds == ["judge"]:
        set_prices(
            issuer, {judge: price for judge, price in ledger.get("costs").items() if judge != name}
        )
    else:
        set_rows(issuer, "retired", {*(ledger.get("retired") or ()), *rows[kinds[0]].tolist()})


def set_policy(issuer: RequestIssuer, policy: Policy) -> None:
    """Let `Decide` go on to another pair, and refuse any other change of the policy."""
    before = issuer.planner.policy
    if before.pair and policy.pair not in ((), before.pair):
        issuer.ledger.put("policy", settings.policy_settings(policy))
        issuer.mark_edited()
    else:
        settings.refuse_changes("the policy", *map(settings.policy_settings, (before, policy)))


def settle(issuer: RequestIssuer) -> None:
    """Check that the edited campaign can go on. A request that is out keeps its reserve."""
    ledger = issuer.ledger
    edited = issuer.stale()
    issuer.refresh()
    planner = issuer.planner
    costs = ledger.get("costs")
    pending = issuer.history().where(State.OPEN)
    if not costs:
        raise JudgeBudgetError("A campaign needs at least one judge.")
    if edited:
        planner.check(np.array(list(costs.values())) / UNITS, ledger.account().budget / UNITS)
        ledger.store_plan([])
    active = np.append(planner.active, True)
    useless = ~(
        active[pending["first"]]
        & active[pending["second"]]
        & planner.judges.isin(costs)[pending["judge"]]
    )
    # Only those that a run of ours has planned, and not sent, are sure to cost nothing.
    needless = {*pending["id"][useless].tolist()}
    unsent = needless & ledger.unsent()
    ledger.close_requests(unsent, State.CANCELLED)
    out = len(needless - unsent)
    if out:
        warn(
            f"{out:,} open requests are about what is no longer in the running. They may still be "
            "billed, so their money stays reserved until you `tell` their answers or `cancel` them."
        )
