"""What a ledger holds, as DataFrames."""

import numpy as np
import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.ledger import Outcome, State
from judgebudget.campaign.money import UNITS
from judgebudget.data.tidy import plain


def data(issuer: RequestIssuer) -> pd.DataFrame:
    """Return the earlier data and the answers as one tidy table."""
    setup, answered = issuer.setup, issuer.history().where(State.ANSWERED)
    table, value = setup.frame(answered), setup.question.columns[-1]
    table[value] = answered["value"]
    leading = [*setup.sides, "judge", setup.question.columns[0]]
    if setup.earlier is not None:
        new = {n: v for n, v in (("weight", 1.0), ("order_known", True)) if n in setup.earlier}
        earlier = plain(setup.earlier)
        table = pd.concat(
            [earlier, table.assign(**new).astype({"request_id": "Int64"})], ignore_index=True
        )
    written = setup.question.write(table[value].to_numpy())
    table = table.assign(**written).drop(columns={value} - set(written))
    table = table[[*leading, *table.columns.drop(leading)]]
    failed = np.bincount(issuer.history().where(State.FAILED)["judge"], minlength=len(setup.judges))
    table.attrs["failed"] = {judge: int(n) for judge, n in zip(setup.judges, failed) if n}
    return table


def calls(issuer: RequestIssuer) -> pd.DataFrame:
    """Return every call in the order in which it was charged."""
    names = ["request_id", "status", *Outcome._fields[1:], "time"]
    table = pd.DataFrame(
        issuer.ledger.rows(f"SELECT {', '.join(names)} FROM calls ORDER BY id"), columns=names
    )
    requests = issuer.setup.frame(issuer.history().rows[table.pop("request_id").to_numpy(int) - 1])
    table = table.assign(
        cost=table["cost"] / UNITS, time=pd.to_datetime(table["time"], unit="s", utc=True)
    )
    return requests.join(table)


def status(issuer: RequestIssuer) -> pd.DataFrame:
    """Return each judge's requests, calls and spend."""
    rows, judges = issuer.history().rows, issuer.setup.judges.rename("judge")
    table = pd.DataFrame(index=judges)
    for state in (State.ANSWERED, State.FAILED, State.LOST, State.OPEN):
        table[state.name.lower()] = np.bincount(rows["judge"], rows["state"] == state, len(judges))
    made = calls(issuer).assign(failed=lambda made: made["status"] == "failed")
    totals = {
        "calls": ("cost", "size"),
        "failed_calls": ("failed", "sum"),
        "spent": ("cost", "sum"),
    }
    table = table.join(made.groupby("judge").agg(**totals)).fillna(0)
    table = table.astype(dict.fromkeys(table.columns.drop("spent"), int)).round(9)
    errors = made[made["failed"]].groupby("judge")["error"].last()
    return table.assign(last_error=errors.reindex(judges).fillna("").astype(str))


def progress(issuer: RequestIssuer, points: int) -> pd.DataFrame:
    """Refit at several moments of the campaign, and return the policy's measure at each."""
    ledger = np.array(
        issuer.ledger.rows("SELECT request_id, cost, status = 'answered' FROM calls ORDER BY id"),
        int,
    )
    request, cost, answered = ledger.reshape(-1, 3).T
    order, spent = request[answered > 0] - 1, cost.cumsum()[answered > 0] / UNITS
    rows, rng = issuer.history().rows, np.random.default_rng(issuer.seed)
    counts = np.unique(np.ceil(np.linspace(0, len(order), points + 1)).astype(int))[1:]
    measures = [issuer.setup.measure(rows[order[:n]], rng) for n in counts]
    return pd.DataFrame({"spent": spent[counts - 1], "answers": counts}).join(
        pd.DataFrame(measures)
    )


def sheet(issuer: RequestIssuer, requests: pd.DataFrame) -> pd.DataFrame:
    """Return requests with their texts, and an empty column for the answer."""
    setup, rows = issuer.setup, issuer.history().rows[requests["request_id"].to_numpy() - 1]
    wanted = [("prompt", "prompt", "first")]
    wanted += [(setup.question.sides[side], "text", at) for side, at in setup.sides.items()]
    texts = {n: setup.items[own].array[rows[at]] for n, own, at in wanted if own in setup.items}
    return requests.assign(**texts, **{setup.question.columns[0]: None})
