"""The ledger's requests, calls and money.

`account.spent` is always the sum of the calls' costs, and `account.reserved` the sum of the open
requests' reservations. Triggers keep them so, in the transaction that changes a row.
"""

import json
import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from judgebudget.campaign.ledger_file import LedgerFile
from judgebudget.campaign.planning.requests import Call, State
from judgebudget.judges.protocol import REFUSED, TOO_LARGE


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


class Ledger(LedgerFile):
    """What can happen to a request, and to the money for it."""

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
            "SELECT id, judge, first, second, phase, state, cost, value, revision, "
            "ifnull(source, -1) FROM requests WHERE revision > ?",
            since,
        )

    def reserve(self, calls: Iterable[Call], owner: str | None) -> None:
        """Open a request for each call. One with a source takes that one's outcome, or is a tie."""
        revision = self._revise()
        self.db.executemany(
            "INSERT INTO requests (id, judge, first, second, phase, cost, reserved, source, "
            "owner, revision, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            (
                (number, judge, first, second, phase, cost, cost, source, owner, revision)
                for judge, first, second, phase, number, _, cost, source in calls
            ),
        )
        of_original = "SELECT {} FROM requests AS original WHERE original.id = requests.source"
        self.rows(
            f"UPDATE requests SET state = ifnull(({of_original.format('state')}), 1), "
            f"value = iif(source, ({of_original.format('value')}), 0.5), owner = NULL "
            "WHERE revision = ? AND source >= 0",
            revision,
        )

    def withdraw(self, ids: Iterable[int]) -> None:
        """Take answers back. Their calls stay, with their cost."""
        revision = self._revise()
        listed = json.dumps(list(ids))
        chosen = "IN (SELECT value FROM json_each(?))"
        self.rows(
            "UPDATE requests SET state = ?, value = NULL, cost = 0, "
            f"revision = ? WHERE id {chosen}",
            State.WITHDRAWN,
            revision,
            listed,
        )
        self.rows(
            "UPDATE calls SET status = 'withdrawn' WHERE status = 'answered' AND request_id "
            f"{chosen}",
            listed,
        )

    def calls_left(self) -> float:
        """Return how many more calls the limit allows, counting those that are reserved."""
        most = self.get("max_calls")
        if most is None:
            return math.inf
        return most - self.one(
            "SELECT (SELECT count(*) FROM calls WHERE status != 'deferred') + count(*) "
            "FROM requests WHERE state = 0 AND source IS NULL "
            "AND id NOT IN (SELECT request_id FROM calls WHERE status = 'sent')"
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
        if state != State.OPEN or cost > self.account().free + reserved or self.calls_left() < 0:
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

    def unsent(self) -> set[int]:
        """Return the open requests that a run holds, and is not calling."""
        held = self.rows("SELECT id FROM requests WHERE state = 0 AND owner IS NOT NULL")
        return {number for (number,) in held} - self.in_flight().keys()

    def failed_for_good(self) -> list[int]:
        """Return the requests whose question the provider will never take."""
        refusals = self.rows(
            "SELECT request_id FROM calls WHERE status = 'failed' AND (error LIKE ? OR "
            "error LIKE ?)",
            *(f"{start}%" for start in (REFUSED, TOO_LARGE)),
        )
        return [number for (number,) in refusals]

    def record(self, outcomes: list[Outcome], final: bool = True, deferred: bool = False) -> None:
        """Record outcomes, settling calls that were sent. Unless `final`, requests stay open.

        A `deferred` call met a rate limit or an outage, so it does not count as a failure.
        """
        sent = self.in_flight()
        now = time.time()
        rows = [
            o._replace(raw=_storable(o.raw), error=_storable(o.error)) if o.raw or o.error else o
            for o in outcomes
        ]
        status = {True: "deferred" if deferred else "failed", False: "answered"}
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
            revision = self._revise()
            # SQLite binds plain integers much faster than members of an enum.
            state = {True: State.FAILED.value, False: State.ANSWERED.value}
            self.db.executemany(
                "UPDATE requests SET state = ?, reserved = 0, cost = ?, value = ?, revision = ? "
                "WHERE id = ?",
                ((state[o.value is None], o.cost, o.value, revision, o.request_id) for o in rows),
            )
        else:  # The next attempt's money is held again, so that no other request takes it.
            self.db.executemany(
                "UPDATE requests SET reserved = max(0, min(cost, "
                "(SELECT budget - spent - account.reserved FROM account))) "
                "WHERE id = ? AND state = 0",
                ((o.request_id,) for o in rows),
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

    def strike_from_plan(self, cells: Iterable[Any]) -> None:
        """Take all calls for these (judge, item) off the plan."""
        self.db.executemany("DELETE FROM plan WHERE judge = ? AND item = ?", cells)

    def advance_plan(self, n: int) -> None:
        """Take the next n calls off the plan."""
        for row, calls in self.rows("SELECT id, calls FROM plan ORDER BY id LIMIT ?", n):
            if calls >= n:
                self.rows("UPDATE plan SET calls = calls - ? WHERE id = ?", n, row)
                self.rows("DELETE FROM plan WHERE id < ?", row + (calls == n))
                return
            n -= calls
