"""Turn a policy's proposals into requests whose money is reserved."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from judgebudget.campaign.history import History
from judgebudget.campaign.ledger import Account, Call, Ledger, State
from judgebudget.campaign.money import UNITS, to_units
from judgebudget.campaign.setup import BUDGET_SPENT, EXHAUSTED, WAITING, PolicyState, Setup
from judgebudget.campaign.stored import refuse_changes
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.judges.protocol import Judge


@dataclass
class AttachedJudges:
    """The judges attached for a run, by position, and what they declare."""

    judges: dict[int, Judge] = field(default_factory=dict)
    stock: dict[int, np.ndarray] = field(default_factory=dict)
    owner: str | None = None


class RequestIssuer:
    """The one place where requests are made. `ask` and `run` both come through it."""

    def __init__(self, ledger: Ledger, setup: Setup) -> None:
        self.ledger, self.setup = ledger, setup
        self.seed = ledger.get("random_seed")
        self.reason: str | None = None
        self._history, self._cautioned = History(len(setup.judges)), False

    def history(self) -> History:
        """Return the history, brought up to date with the ledger."""
        self._history.update(self.ledger.changes(self._history.revision))
        return self._history

    def attach(self, judges: Mapping[str, Judge]) -> AttachedJudges:
        """Check judges against those that this campaign has used, and record their settings."""
        if not isinstance(judges, Mapping) or not judges or not all(map(callable, judges.values())):
            raise JudgeBudgetError("judges must map each judge's name to a callable.")
        if unpriced := set(judges) - set(self.ledger.get("costs")):
            raise JudgeBudgetError(
                f"No price for judge {listing(sorted(unpriced))} in this campaign's costs."
            )
        attached, known = AttachedJudges(), self.ledger.get("judge_settings") or {}
        answered = set(self.setup.judges[np.unique(self.history().where(State.ANSWERED)["judge"])])
        for name, judge in judges.items():
            position = self.setup.judges.get_loc(name)
            attached.judges[position] = judge
            now = {
                **getattr(judge, "settings", {}),
                "deterministic": bool(getattr(judge, "deterministic", False)),
            }
            if name in known and name in answered:
                refuse_changes(f"judge {name!r}", known[name], now)
            known[name] = now
            if (stock := getattr(judge, "stock", None)) is not None:
                where = (self.setup.ids.get_indexer([q[side] for q in stock]) for side in (0, -1))
                rows = np.column_stack([*where, np.array(list(stock.values()), int)])
                attached.stock[position] = rows[(rows >= 0).all(axis=1)]
        self.ledger.put("judge_settings", known)
        return attached

    def issue(self, n: int, attached: AttachedJudges) -> list[Call]:
        """Reserve up to n requests, and return them.

        Call it inside a transaction. If there is no request, `reason` says why.
        """
        ledger, history, account = self.ledger, self.history(), self.ledger.account()
        listed = ledger.get("costs")
        prices = np.array([listed.get(name, 0) for name in self.setup.judges.tolist()])
        available = prices > 0
        if attached.judges:
            available &= np.isin(np.arange(len(prices)), list(attached.judges))
        self.reason, short = None, False
        while available.any() and account.free > 0:
            wanted = ledger.planned(n)
            if not wanted or not available[[call.judge for call in wanted]].all():
                ledger.store_plan([])
                wanted = self._propose(n, attached, account, prices, available)
            if not wanted:
                break
            issued = self._afford(
                wanted, attached, account.free, np.maximum(prices, history.dearest).tolist()
            )
            if issued:
                ledger.advance_plan(len(issued))
                ledger.reserve(issued, attached.owner)
                return issued
            # This judge is too dear for what is left, but a cheaper one may not be.
            available[wanted[0].judge], short = False, True
        if self.reason in (None, EXHAUSTED):
            short = short or not available.any() or account.free < prices[available].max()
            self.reason = WAITING if account.reserved else BUDGET_SPENT if short else EXHAUSTED
        return []

    def _propose(
        self,
        n: int,
        attached: AttachedJudges,
        account: Account,
        prices: np.ndarray,
        available: np.ndarray,
    ) -> list[Call]:
        history, known = self._history, self.ledger.get("judge_settings") or {}
        costs = self.setup.expected_costs(
            history, np.where(prices > 0, prices, prices.max()) / UNITS
        )
        # Half a billionth lets a sum of floats reach the budget; the ledger's integers decide.
        free = (account.free + 0.5) / UNITS
        if free < costs[available].min():
            return []
        fixed = np.array(
            [known.get(name, {}).get("deterministic", False) for name in self.setup.judges.tolist()]
        )
        rng = np.random.default_rng([self.seed, len(history)])
        used = (account.budget - account.free) / UNITS
        step = PolicyState(history, costs, used, free, available, fixed, rng, attached.stock)
        proposal = self.setup.propose(step, n)
        if proposal.caution and not self._cautioned:
            self._cautioned = True
            warn(proposal.caution)
        if not len(proposal.rows):
            self.reason = proposal.reason
        if not proposal.is_round:
            return [Call(*row) for row in proposal.rows.tolist()]
        self.ledger.store_plan(proposal.rows.tolist())
        return self.ledger.planned(n)

    def _afford(
        self, wanted: list[Call], attached: AttachedJudges, free: int, prices: list[int]
    ) -> list[Call]:
        """Price the wanted calls in order, at their worst, until the money runs out."""
        issued: list[Call] = []
        again: Counter[tuple[int, ...]] = Counter()
        for request_id, call in enumerate(wanted, len(self._history) + 1):
            question = judge, _, _ = call.judge, call.first, call.second
            call = call._replace(
                id=request_id, repeat=self._history.asked[question] + again[question]
            )
            again[question] += 1
            bound = getattr(attached.judges.get(judge), "worst_cost", None)
            worst = bound(self.setup.request(call)) if bound else None
            cost = prices[judge] if worst is None else max(1, to_units(worst))
            if (free := free - cost) < 0:
                break
            issued.append(call._replace(cost=cost))
        return issued
