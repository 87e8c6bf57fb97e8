"""Turn a policy's proposals into requests whose money is reserved."""

import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.campaign import commitments, settings
from judgebudget.campaign.ledger import Account, Ledger
from judgebudget.campaign.planning.failures import Failures, failures
from judgebudget.campaign.planning.history import History
from judgebudget.campaign.planning.money import UNITS, to_units
from judgebudget.campaign.planning.planner import (
    BUDGET_SPENT,
    EXHAUSTED,
    WAITING,
    Planner,
    PolicyState,
)
from judgebudget.campaign.planning.requests import Call, State
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import one_of
from judgebudget.judges.protocol import Judge

CALLS_MADE = "the limit on calls is reached"


@dataclass
class AttachedJudges:
    """The judges attached for a run, by position, and what they declare.

    `only` narrows the judges who may be asked, and `discount` scales their prices.
    """

    judges: dict[int, Judge] = field(default_factory=dict)
    stock: dict[int, np.ndarray] = field(default_factory=dict)
    owner: str | None = None
    only: Collection[int] = ()
    discount: float = 1.0


class RequestIssuer:
    """The one place where requests are made. `ask` and `run` both come through it."""

    def __init__(self, ledger: Ledger, planner: Planner) -> None:
        self.ledger = ledger
        self._cautioned = False
        self.reason: str | None = None
        self._use(planner)

    def _use(self, planner: Planner) -> None:
        self.planner = planner
        self._edition = self.ledger.get("edition")
        self._history = History(len(planner.judges))
        # The latest request for each judge and content, among the first `_indexed` requests.
        self._latest: dict[tuple[int, ...], int] = {}
        self._indexed = 0
        self._content = None if planner.content is None else np.append(planner.content, -1)

    def mark_edited(self) -> None:
        """Tell every process that uses the ledger that its items or judges have changed."""
        self.ledger.put("edition", uuid.uuid4().hex)

    def stale(self) -> bool:
        """Tell whether the ledger has been edited since the planner was read."""
        return self.ledger.get("edition") != self._edition

    def refresh(self) -> None:
        """Read the planner again if it is stale."""
        if self.stale():
            # A rule of the user's own is not in the ledger.
            policy = self.planner.policy if callable(self.planner.policy.rule) else None
            self._use(settings.rebuild(self.ledger, self.planner.model, policy))

    def history(self) -> History:
        """Return the history, brought up to date with the ledger."""
        self.refresh()
        self._history.update(self.ledger.changes(self._history.revision))
        return self._history

    def failures(self) -> Failures:
        """Return what each judge has failed on."""
        history = self.history()
        final = self.ledger.failed_for_good() if history.any_failed else ()
        return failures(history, len(self.planner.judges), len(self.planner.items), final)

    def priced(self, names: Collection[str]) -> list[int]:
        """Return the positions of judges, all of whom must have a price."""
        self.refresh()
        unpriced = set(names) - set(self.ledger.get("costs"))
        if unpriced:
            raise JudgeBudgetError(
                f"No price for judge {listing(sorted(unpriced))} in this campaign's costs."
            )
        return [self.planner.judges.get_loc(name) for name in names]

    def attach(self, judges: Mapping[str, Judge]) -> AttachedJudges:
        """Check judges against those that this campaign has used, and record their settings."""
        if not isinstance(judges, Mapping) or not judges or not all(map(callable, judges.values())):
            raise JudgeBudgetError("judges must map each judge's name to a callable.")
        attached = AttachedJudges(only=self.priced(judges))
        for name, judge in judges.items():
            position = self.planner.judges.get_loc(name)
            attached.judges[position] = judge
            self.hold(name, judge)
            stock = getattr(judge, "stock", None)
            if stock is not None:
                where = (self.planner.positions([q[side] for q in stock]) for side in (0, -1))
                rows = np.column_stack([*where, np.array(list(stock.values()), int)])
                attached.stock[position] = rows[(rows >= 0).all(axis=1)]
        return attached

    def hold(self, name: str, judge: Judge) -> None:
        """Check a judge against what it was told before, and record what it is told now."""
        deterministic = {"deterministic": bool(getattr(judge, "deterministic", False))}
        now = {**getattr(judge, "settings", {}), **deterministic}
        history = self.history()
        shown = list(getattr(judge, "show", ()))
        if shown:
            now["show"] = [
                one_of(column, "column to show", self.planner.further) for column in shown
            ]
        commitments.hold_judge(self.ledger, self.planner, history, name, now)
        if commitments.also_shown(self.ledger) != self.planner.also_shown:
            self.mark_edited()
            self.refresh()

    def issue(self, n: int, attached: AttachedJudges) -> list[Call]:
        """Reserve up to n requests for judges, and return them.

        Call it inside a transaction. If there is no request, `reason` says why.
        """
        ledger = self.ledger
        history = self.history()
        account = self.ledger.account()
        listed = ledger.get("costs")
        names = self.planner.judges.tolist()
        calls_left = ledger.calls_left()
        prices = np.array([listed.get(name, 0) for name in names]) * attached.discount
        available = np.array([name in listed for name in names])
        if attached.only:
            available &= np.isin(np.arange(len(prices)), list(attached.only))
        n = int(min(n, calls_left))
        failed = self.failures()
        self.reason = None
        too_dear = False
        while available.any() and account.free >= 0 and n > 0:
            if history.any_failed:
                ledger.strike_from_plan(np.argwhere(failed.refused).tolist())
            proposed = ledger.planned(n)
            if not proposed or not available[[call.judge for call in proposed]].all():
                ledger.store_plan([])
                proposed = self._propose(
                    n, self._state(attached, account, prices, available, calls_left, failed)
                )
            if not proposed:
                break
            reserved = np.ceil(prices).astype(int)
            if attached.discount == 1:  # What live calls have cost says nothing of a batch's.
                reserved = np.maximum(reserved, history.dearest).astype(int)
            issued = self._afford(proposed, attached, account.free, reserved.tolist())
            if not issued:
                # This judge is too dear for what is left, but a cheaper one may not be.
                available[proposed[0].judge], too_dear = False, True
                continue
            ledger.advance_plan(len(issued))
            ledger.reserve(issued, attached.owner)
            paid = [call for call in issued if call.source is None]
            if paid:
                return paid
            self.history()
        if self.reason in (None, EXHAUSTED):
            too_dear = too_dear or not available.any() or account.free < prices[available].max()
            self.reason = self._why_none(too_dear)
        return []

    def _why_none(self, too_dear: bool) -> str:
        """Say why there is no request, where the policy gave no reason of its own."""
        if len(self._history.own(State.OPEN)):
            return WAITING
        if self.ledger.calls_left() <= 0:
            return CALLS_MADE
        return BUDGET_SPENT if too_dear else EXHAUSTED

    def frame(self, calls: list[Call]) -> pd.DataFrame:
        """Write out issued requests with their ids."""
        return self.planner.frame(
            self.history().rows[np.array([call.id - 1 for call in calls], int)]
        )

    def _state(
        self,
        attached: AttachedJudges,
        account: Account,
        prices: np.ndarray,
        available: np.ndarray,
        calls_left: float,
        failed: Failures,
    ) -> PolicyState:
        history = self._history
        known = self.ledger.get("judge_settings") or {}
        names = self.planner.judges.tolist()
        listed = self.ledger.get("costs")
        costs = self.planner.expected_costs(
            history, np.where([name in listed for name in names], prices, prices.max()) / UNITS
        )
        # Half a billionth lets a sum of floats reach the budget; the ledger's integers decide.
        free = (account.free + 0.5) / UNITS
        used = (account.budget - account.free) / UNITS
        if calls_left < np.inf:
            # Under a limit on calls, none is worth less than its share of the money that is left.
            share = free / calls_left * (1 - 1e-9)
            costs = np.maximum(costs, share)
            used = max(used, share * len(history))
        fixed = np.array([known.get(name, {}).get("deterministic", False) for name in names])
        rng = np.random.default_rng([self.planner.seed, len(history)])
        return PolicyState(
            history, costs, used, free, available, fixed, rng, failed, attached.stock
        )

    def _propose(self, n: int, state: PolicyState) -> list[Call]:
        if state.free < state.costs[state.available].min():
            return []
        proposal = self.planner.propose(state, n)
        if proposal.caution and not self._cautioned:
            self._cautioned = True
            warn(proposal.caution)
        if not len(proposal.rows):
            self.reason = proposal.reason
        if not proposal.is_round:
            return [Call(*row) for row in proposal.rows.tolist()]
        self.ledger.store_plan(proposal.rows.tolist())
        return self.ledger.planned(n)

    def _source(self, call: Call, batch: dict[tuple[int, ...], int]) -> int | None:
        """Return the request whose outcome serves this call too, 0 for a tie, or None."""
        content = self._content
        if content is None:
            return None
        if content[call.first] == content[call.second]:
            return 0
        history = self._history
        new = history.rows[self._indexed :][["id", "judge", "first", "second", "source"]]
        for number, judge, first, second, source in new.tolist():
            if source < 0:
                self._latest[judge, content[first], content[second]] = number
        self._indexed = len(history)
        key = (call.judge, content[call.first], content[call.second])
        if key in batch:
            return batch[key]
        if key in self._latest:
            other = history.rows[self._latest[key] - 1]
            # The very same question again is a repeat that the policy wants.
            again = (other["first"], other["second"]) == (call.first, call.second)
            if other["state"] in (State.OPEN, State.ANSWERED) and not again and not call.repeat:
                return int(other["id"])
        batch[key] = call.id
        return None

    def _afford(
        self, proposed: list[Call], attached: AttachedJudges, free: int, prices: list[int]
    ) -> list[Call]:
        """Price the wanted calls in order, at their worst, until the money runs out."""
        issued: list[Call] = []
        again: dict[tuple[int, ...], int] = {}
        batch: dict[tuple[int, ...], int] = {}
        overruns = self.ledger.get("overruns") or {} if attached.judges else {}
        for request_id, call in enumerate(proposed, len(self._history) + 1):
            question = judge, _, _ = call.judge, call.first, call.second
            repeat = again.get(question) or self._history.asked[question]
            again[question] = repeat + 1
            call = Call(*question, call.phase, request_id, repeat, prices[judge])
            bound: Any = getattr(attached.judges.get(judge), "worst_cost", None)
            source = self._source(call, {} if call.repeat else batch)
            if source is not None:
                call = call._replace(cost=0, source=source)
            elif bound:
                worst = bound(self.planner.request(call))
                if worst is not None:
                    overrun = overruns.get(self.planner.judges[judge], 0)
                    least = 1 if worst > 0 else 0
                    cost = max(to_units(worst * attached.discount), overrun, least)
                    call = call._replace(cost=int(cost))
            free = free - call.cost
            if free < 0:
                break
            issued.append(call)
        return issued
