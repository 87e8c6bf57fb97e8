"""The SQLite file: settings, requests, calls and money.

`account.spent` is always the sum of the calls' costs, and `account.reserved` the sum of the open
requests' reservations. Triggers keep them so, in the transaction that changes a row.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from judgebudget.errors import JudgeBudgetError

FORMAT_VERSION = 1
_APPLICATION_ID = 0x4A424C47

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE account (budget INTEGER, spent INTEGER, reserved INTEGER, revision INTEGER);
INSERT INTO account VALUES (0, 0, 0, 0);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY, judge INTEGER, first INTEGER, second INTEGER, phase INTEGER,
    state INTEGER, reserved INTEGER, cost INTEGER, value REAL, owner TEXT, revision INTEGER
);
CREATE INDEX changes ON requests (revision);
CREATE INDEX running ON requests (owner) WHERE state = 0 AND owner IS NOT NULL;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, request_id INTEGER, status TEXT, cost INTEGER, value REAL,
    input_tokens INTEGER, output_tokens INTEGER, raw TEXT, error TEXT, time REAL
);
CREATE INDEX unsettled ON calls (request_id) WHERE status = 'sent';
CREATE TABLE plan (
    id INTEGER PRIMARY KEY, judge INTEGER, item INTEGER, calls INTEGER, phase INTEGER
);
CREATE TRIGGER reserve AFTER INSERT ON requests
    BEGIN UPDATE account SET reserved = reserved + new.reserved; END;
CREATE TRIGGER release AFTER UPDATE OF reserved ON requests
    BEGIN UPDATE account SET reserved = reserved + new.reserved - old.reserved; END;
CREATE TRIGGER charge AFTER INSERT ON calls
    BEGIN UPDATE account SET spent = spent + new.cost; END;
CREATE TRIGGER settle AFTER UPDATE OF cost ON calls
    BEGIN UPDATE account SET spent = spent + new.cost - old.cost; END;
"""


class State(IntEnum):
    """Where a request stands. A lost one was sent, but its outcome was never recorded."""

    OPEN = 0
    ANSWERED = 1
    FAILED = 2
    CANCELLED = 3
    LOST = 4


class Account(NamedTuple):
    """The money, in billionths, and a counter that rises with every change to a request."""

    budget: int
    spent: int
    reserved: int
    revision: int

    @property
    def free(self) -> int:
        """What is neither spent nor reserved."""
        return self.budget - self.spent - self.reserved


class Call(NamedTuple):
    """A call to make, as positions. It gets its id, repeat and cost when it is issued."""

    judge: int
    first: int
    second: int
    phase: int
    id: int = 0
    repeat: int = 0
    cost: int = 0


class Outcome(NamedTuple):
    """What one call gave. It failed if it has no value."""

    request_id: int
    cost: int
    value: float | None
    input_tokens: float | None = None
    output_tokens: float | None = None
    raw: str | None = None
    error: str | None = None


def _storable(text: object) -> str | None:
    return None if text is None else str(text).encode(errors="backslashreplace").decode()


class Ledger:
    """One connection to a ledger. Every change happens inside `transaction`."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, threading.RLock()
        self.db = sqlite3.connect(
            path or ":memory:", timeout=3600, isolation_level=None, check_same_thread=False
        )

    @classmethod
    def create(cls, path: Path | None, settings: dict[str, Any], budget: int) -> "Ledger":
        """Make a new ledger. A file appears whole or not at all, and never replaces another."""
        ledger = cls(None)
        ledger.db.executescript(_SCHEMA)
        for name, value in settings.items():
            ledger.put(name, value)
        ledger.set_budget(budget)
        if path is None:
            return ledger
        from filelock import FileLock

        draft = path.with_name(f"{path.name}.new")
        try:
            with FileLock(f"{draft}.lock"):
                if path.exists():
                    raise JudgeBudgetError(
                        f"{path} exists. Resume it with Campaign.open, or name another file."
                    )
                draft.unlink(missing_ok=True)
                ledger.db.execute("VACUUM INTO ?", (str(draft),))
                with draft.open("r+b") as written:
                    os.fsync(written)
                draft.rename(path)
            Path(f"{draft}.lock").unlink(missing_ok=True)
        except (OSError, sqlite3.Error) as error:
            raise JudgeBudgetError(f"Cannot create {path}: {error}") from error
        finally:
            ledger.db.close()
        return cls(path)

    @classmethod
    def open(cls, path: Path) -> "Ledger":
        """Open an existing ledger."""
        if not path.is_file():
            raise JudgeBudgetError(f"There is no ledger {path}.")
        try:
            ledger = cls(path)
            application, version = (
                ledger.one(f"PRAGMA {p}") for p in ("application_id", "user_version")
            )
        except sqlite3.Error as error:
            raise JudgeBudgetError(f"Cannot open {path} as a ledger: {error}.") from error
        if application != _APPLICATION_ID:
            raise JudgeBudgetError(f"{path} is not a judgebudget ledger.")
        if version > FORMAT_VERSION:
            raise JudgeBudgetError(f"{path} has format {version}: upgrade judgebudget to open it.")
        return ledger

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, so that no other process can spend the same money."""
        with self._lock:
            if self.db.in_transaction:
                yield
                return
            try:
                self.db.execute("BEGIN IMMEDIATE")
                yield
                self.db.commit()
            except sqlite3.DatabaseError as error:
                raise JudgeBudgetError(f"Cannot write to the ledger: {error}.") from error
            finally:
                self.db.rollback()

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Return the rows of a query."""
        with self._lock:
            try:
                return self.db.execute(query, values).fetchall()
            except sqlite3.OperationalError as error:
                raise JudgeBudgetError(f"Cannot use the ledger: {error}.") from error

    def one(self, query: str, *values: Any) -> Any:
        """Return the single value of a query, or None."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def get(self, name: str) -> Any:
        """Return a setting, or None."""
        return json.loads(self.one("SELECT json FROM settings WHERE name = ?", name) or "null")

    def put(self, name: str, value: Any) -> None:
        """Store a setting."""
        self.rows("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value, default=str))

    def account(self) -> Account:
        """Return the money."""
        return Account(*self.rows("SELECT * FROM account")[0])

    def set_budget(self, budget: int) -> None:
        """Change the budget."""
        self.rows("UPDATE account SET budget = ?", budget)

    def _revise(self) -> int:
        self.rows("UPDATE account SET revision = revision + 1")
        return self.account().revision

    def changes(self, since: int) -> list[Any]:
        """Return the requests that changed after a revision, in the columns of `History`."""
        return self.rows(
            "SELECT id, judge, first, second, phase, state, cost, value, revision "
            "FROM requests WHERE revision > ?",
            since,
        )

    def reserve(self, calls: Iterable[Call], owner: str | None) -> None:
        """Open a request for each call."""
        revision = self._revise()
        self.db.executemany(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, 0, ?, ?, NULL, ?, ?)",
            (
                (c.id, c.judge, c.first, c.second, c.phase, c.cost, c.cost, owner, revision)
                for c in calls
            ),
        )

    def close_requests(self, ids: Iterable[int], state: State) -> None:
        """End open requests without an answer, and release their money."""
        revision = self._revise()
        self.db.executemany(
            "UPDATE requests SET state = ?, reserved = 0, revision = ? WHERE id = ? AND state = 0",
            ((state, revision, request) for request in ids),
        )

    def send(self, request_id: int) -> bool:
        """Charge a call before it leaves. Return False if the request or the money is gone."""
        ((state, reserved, cost),) = self.rows(
            "SELECT state, reserved, cost FROM requests WHERE id = ?", request_id
        )
        if state != State.OPEN or cost > self.account().free + reserved:
            return False
        self.rows("UPDATE requests SET reserved = 0 WHERE id = ?", request_id)
        self.rows(
            "INSERT INTO calls (request_id, status, cost, time) VALUES (?, 'sent', ?, ?)",
            *(request_id, cost, time.time()),
        )
        return True

    def in_flight(self) -> dict[int, int]:
        """Return the call of each request that was sent and is not settled."""
        return dict(self.rows("SELECT request_id, id FROM calls WHERE status = 'sent'"))

    def record(self, outcomes: list[Outcome], final: bool = True) -> None:
        """Record outcomes, settling calls that were sent. Unless `final`, requests stay open."""
        sent, now = self.in_flight(), time.time()
        rows = [o._replace(raw=_storable(o.raw), error=_storable(o.error)) for o in outcomes]
        status = {True: "failed", False: "answered"}
        columns = f"status, {', '.join(Outcome._fields)}"
        self.db.executemany(
            f"UPDATE calls SET ({columns}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            (
                (status[o.value is None], *o, sent[o.request_id])
                for o in rows
                if o.request_id in sent
            ),
        )
        self.db.executemany(
            f"INSERT INTO calls ({columns}, time) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((status[o.value is None], *o, now) for o in rows if o.request_id not in sent),
        )
        if final:
            revision, state = self._revise(), {True: State.FAILED, False: State.ANSWERED}
            self.db.executemany(
                "UPDATE requests SET state = ?, reserved = 0, cost = ?, value = ?, revision = ? "
                "WHERE id = ?",
                ((state[o.value is None], o.cost, o.value, revision, o.request_id) for o in rows),
            )

    def owners(self) -> list[str]:
        """Return the runs that have requests open."""
        query = "SELECT DISTINCT owner FROM requests WHERE state = 0 AND owner IS NOT NULL"
        return [owner for (owner,) in self.rows(query)]

    def abandon(self, owner: str) -> None:
        """End a run's open requests. One that was sent is lost, and stays charged."""
        ids = {
            row[0]
            for row in self.rows("SELECT id FROM requests WHERE state = 0 AND owner = ?", owner)
        }
        self.close_requests(ids & self.in_flight().keys(), State.LOST)
        self.close_requests(ids, State.CANCELLED)

    def store_plan(self, cells: Iterable[tuple[int, ...]]) -> None:
        """Replace the plan by these (judge, item, calls, phase)."""
        self.rows("DELETE FROM plan")
        self.db.executemany("INSERT INTO plan VALUES (NULL, ?, ?, ?, ?)", cells)

    def planned(self, n: int) -> list[Call]:
        """Return the plan's next n calls."""
        calls: list[Call] = []
        for judge, item, count, phase in self.rows(
            "SELECT judge, item, calls, phase FROM plan ORDER BY id LIMIT ?", n
        ):
            calls += [Call(judge, item, -1, phase)] * min(count, n - len(calls))
        return calls

    def advance_plan(self, n: int) -> None:
        """Take the next n calls off the plan."""
        for row, calls in self.rows("SELECT id, calls FROM plan ORDER BY id LIMIT ?", n):
            if calls >= n:
                self.rows("UPDATE plan SET calls = calls - ? WHERE id = ?", n, row)
                self.rows("DELETE FROM plan WHERE id < ?", row + (calls == n))
                return
            n -= calls
