"""What a ledger holds, as DataFrames."""

import numpy as np
import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.ledger import State
from judgebudget.campaign.money import UNITS
from judgebudget.data.tidy import winner_labels


def data(issuer: RequestIssuer) -> pd.DataFrame:
    """Return the earlier data and the answers as one tidy table."""
    setup, answered = issuer.setup, issuer.history().where(State.ANSWERED)
    table, value = setup.frame(answered), "score" if setup.scores else "p_first"
    table[value] = answered["value"]
    leading = ["item", "judge", "score"] if setup.scores else ["first", "second", "judge", "winner"]
    if setup.earlier is not None:
        new = {
            name: default
            for name, default in (("weight", 1.0), ("order_known", True))
            if name in setup.earlier
        }
        earlier = setup.earlier.astype(
            dict.fromkeys(setup.earlier.select_dtypes("category"), "str")
        )
        table = pd.concat(
            [earlier, table.assign(**new).astype({"request_id": "Int64"})], ignore_index=True
        )
    if not setup.scores:
        table["winner"] = pd.Series(winner_labels(table[value].to_numpy())).astype("str")
        if table[value].isin([0, 0.5, 1]).all():
            table = table.drop(columns=value)
    table = table[[*leading, *table.columns.drop(leading)]]
    failed = np.bincount(issuer.history().where(State.FAILED)["judge"], minlength=len(setup.judges))
    table.attrs["failed"] = {judge: int(n) for judge, n in zip(setup.judges, failed) if n}
    return table


def calls(issuer: RequestIssuer) -> pd.DataFrame:
    """Return every call in the order in which it was charged."""
    names = [
        "request_id",
        "status",
        "cost",
        "value",
        "input_tokens",
        "output_tokens",
        "raw",
        "error",
        "time",
    ]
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
    totals = issuer.ledger.rows(
        "SELECT judge, count(*), sum(status = 'failed'), sum(calls.cost), "
        "max(CASE WHEN status = 'failed' THEN printf('%012d%s', calls.id, error) END) "
        "FROM calls JOIN requests ON requests.id = request_id GROUP BY judge"
    )
    rows, judges = issuer.history().rows, issuer.setup.judges
    table = pd.DataFrame(totals, columns=["judge", "calls", "failed_calls", "spent", "last_error"])
    table = table.set_index("judge").reindex(range(len(judges)))
    states = (State.ANSWERED, State.FAILED, State.LOST, State.OPEN)
    counts = {
        s.name.lower(): np.bincount(rows["judge"][rows["state"] == s], minlength=len(judges))
        for s in states
    }
    numbers = table[["calls", "failed_calls", "spent"]].astype(float).fillna(0)
    table = pd.DataFrame(counts).assign(
        calls=numbers["calls"].astype(int),
        failed_calls=numbers["failed_calls"].astype(int),
        spent=numbers["spent"] / UNITS,
        last_error=table["last_error"].fillna("").astype(str).str[12:],
    )
    return table.set_axis(judges.rename("judge"))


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
    return pd.DataFrame(
        {
            "spent": spent[n - 1],
            "answers": n,
            **issuer.policy.measure(issuer.setup, rows[order[:n]], rng),
        }
        for n in counts
    )
