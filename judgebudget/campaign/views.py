"""What a ledger holds, as DataFrames."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.ledger import Outcome
from judgebudget.campaign.outcomes import check_codes
from judgebudget.campaign.planning.money import UNITS
from judgebudget.campaign.planning.requests import State
from judgebudget.errors import listing
from judgebudget.io.checks import one_of
from judgebudget.io.facts import facts_of, set_facts
from judgebudget.io.tidy import plain
from judgebudget.readers.joining import stacked


def data(issuer: RequestIssuer) -> pd.DataFrame:
    """Return the earlier data and the answers as one tidy table."""
    answered = issuer.history().where(State.ANSWERED)
    planner = issuer.planner
    table = planner.frame(answered)
    value = planner.question.columns[-1]
    table = table.assign(**{value: answered["value"]}, **planner.fit_columns(answered))
    leading = [*planner.sides, *planner.key[1:], "judge", planner.question.columns[0]]
    if planner.earlier is not None:
        new = {n: v for n, v in (("weight", 1.0), ("order_known", True)) if n in planner.earlier}
        earlier = planner.earlier_table()
        table = pd.concat(
            [earlier, table.assign(**new).astype({"request_id": "Int64"})], ignore_index=True
        )
    written = planner.question.write(table[value].to_numpy())
    unshown = answered["source"] == 0
    if len(planner.sides) == 2 and unshown.any():
        # Identical answers were never shown, so their tie says nothing of the first slot.
        table = table.assign(order_known=table.get("order_known", True))
        table.loc[table["request_id"].isin(answered["id"][unshown]), "order_known"] = False
    table = table.assign(**written).drop(columns={value} - set(written))
    table = table[[*leading, *table.columns.drop(leading)]]
    failed = np.bincount(issuer.history().own(State.FAILED)["judge"], minlength=len(planner.judges))
    set_facts(table, failed={judge: int(n) for judge, n in zip(planner.judges, failed) if n})
    return table


def for_a_fit(
    issuer: RequestIssuer, table: pd.DataFrame, more: pd.DataFrame | None, only: Collection[str]
) -> pd.DataFrame:
    """Return the data as a fit takes them: with the reasons, the failures, and any `more` rows."""
    planner = issuer.planner
    query = "SELECT request_id, raw FROM calls WHERE status = 'answered' AND raw != ''"
    replies = dict(issuer.ledger.rows(query))
    if replies:
        table = table.assign(reason=table["request_id"].map(replies))
    table = planner.sample(table, planner.frame(issuer.history().where(State.FAILED)))
    if more is not None:
        sampled = facts_of(table).sampled
        table = stacked([table, plain(more)])
        set_facts(table, sampled=sampled, notes=facts_of(more).notes)
    for judge in only:
        one_of(judge, "judge", table["judge"].unique())
    return table[table["judge"].isin(only)] if only else table


def calls(issuer: RequestIssuer) -> pd.DataFrame:
    """Return every call in the order in which it was charged."""
    names = ["request_id", "status", *Outcome._fields[1:], "time"]
    table = pd.DataFrame(
        issuer.ledger.rows(f"SELECT {', '.join(names)} FROM calls ORDER BY id"), columns=names
    )
    requests = issuer.planner.frame(
        issuer.history().rows[table.pop("request_id").to_numpy(int) - 1]
    )
    table = table.assign(
        cost=table["cost"] / UNITS, time=pd.to_datetime(table["time"], unit="s", utc=True)
    )
    return requests.join(table)


def status(issuer: RequestIssuer) -> pd.DataFrame:
    """Return each judge's requests, calls and spend."""
    rows = issuer.history().own(*State)
    judges = issuer.planner.judges.rename("judge")
    table = pd.DataFrame(index=judges)
    for state in (State.ANSWERED, State.FAILED, State.LOST, State.OPEN):
        table[state.name.lower()] = np.bincount(rows["judge"], rows["state"] == state, len(judges))
    charged = calls(issuer).assign(failed=lambda charged: charged["status"] == "failed")
    totals = {
        "calls": ("cost", "size"),
        "failed_calls": ("failed", "sum"),
        "spent": ("cost", "sum"),
    }
    table = table.join(charged.groupby("judge").agg(**totals)).fillna(0)
    table = table.astype(dict.fromkeys(table.columns.drop("spent"), int)).round(9)
    errors = (
        charged[charged["status"].isin(["failed", "deferred"])].groupby("judge")["error"].last()
    )
    return table.assign(last_error=errors.reindex(judges).fillna("").astype(str))


def progress(issuer: RequestIssuer, points: int) -> pd.DataFrame:
    """Refit at several moments of the campaign, and return the policy's measure at each."""
    ledger = np.array(
        issuer.ledger.rows("SELECT request_id, cost, status = 'answered' FROM calls ORDER BY id"),
        int,
    )
    request, cost, answered = ledger.reshape(-1, 3).T
    order = request[answered > 0] - 1
    spent = cost.cumsum()[answered > 0] / UNITS
    rows = issuer.history().rows
    rng = np.random.default_rng(issuer.planner.seed)
    counts = np.unique(np.ceil(np.linspace(0, len(order), points + 1)).astype(int))[1:]
    free = issuer.history().where(State.ANSWERED)
    free = free[free["source"] >= 0]
    moments = (np.append(rows[order[:n]], free[free["id"] <= order[:n].max()]) for n in counts)
    measures = [issuer.planner.measure(answered, rng) for answered in moments]
    return pd.DataFrame({"spent": spent[counts - 1], "answers": counts}).join(
        pd.DataFrame(measures)
    )


def sheet(issuer: RequestIssuer, requests: pd.DataFrame) -> pd.DataFrame:
    """Return requests with their texts, an empty column for the answer, and a check code."""
    rows = issuer.history().rows[requests["request_id"].to_numpy() - 1]
    planner = issuer.planner
    shown = [(name, name, "first") for name in ("prompt", "prompt_text", "reference_answer")]
    shown += [
        (name, name, "first")
        for name in ("context", *planner.also_shown)
        if len(planner.sides) == 1
    ]
    shown += [(planner.question.sides[side], "text", at) for side, at in planner.sides.items()]
    texts = {
        n: planner.items[item_column].array[rows[at]]
        for n, item_column, at in shown
        if item_column in planner.items
    }
    codes = check_codes(issuer.ledger.get("id"), rows["id"].tolist())
    return requests.assign(**texts, **{planner.question.columns[0]: None}, check=codes)


def left_out(issuer: RequestIssuer, table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the ids that the answer leaves out, and what is to be said beside it."""
    refused = issuer.failures().refused
    planner = issuer.planner
    retired = planner.out_of_the_running()
    stated = planner.stated()
    for judge, refused_items in zip(planner.judges, refused & planner.active):
        if refused_items.any():
            names = listing(planner.keys[row] for row in np.flatnonzero(refused_items))
            stated.append(f"{listing([judge])} kept failing on {names}, and was not asked again.")
    if not refused.any():
        judged = ()
    else:
        judged = planner.ranked[planner.ids.isin(pd.concat(table[side] for side in planner.sides))]
    unknown = sorted(set(planner.ranked[refused.any(axis=0)]) - set(judged) - set(retired))
    if unknown:
        stated.append(f"{listing(unknown)} has no verdict at all, so it is left out, not ranked.")
    if retired:
        stated.append(f"{listing(retired)} is retired, and left out; its verdicts still count.")
    return retired + unknown, stated
