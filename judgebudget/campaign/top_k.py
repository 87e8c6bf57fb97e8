"""The policy for comparisons."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from judgebudget.acquisition.batch import PairConstraints, Pairs, choose
from judgebudget.acquisition.quality import QualityPosterior
from judgebudget.acquisition.rules import RULES
from judgebudget.campaign.ledger import State
from judgebudget.campaign.setup import PolicyState, Proposal, Setup
from judgebudget.data.checks import one_of, probability, top_size, whole
from judgebudget.errors import JudgeBudgetError
from judgebudget.models import BradleyTerry
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.design import Verdicts

# How near the reachable recall counts as having got there.
_MARGIN = 0.03


@dataclass(frozen=True)
class TopK:
    """Spend on the pairs that settle the top k.

    Parameters
    ----------
    k : int
        The size of the top.
    rule : {"value", "boundary", "global", "round_robin"}
        As in `next_pairs`.
    target_recall : float, optional
        Stop once this share of the true top k is expected in the answer. If endless verdicts from
        these judges could not reach it, warn, and stop near what they can reach.
    max_repeats : int, optional
        How often a judge may be asked one ordered pair. The default is 1 for a deterministic
        judge, such as one at temperature 0, and no limit for others.
    """

    k: int
    rule: str = "value"
    _: KW_ONLY
    target_recall: float | None = None
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole(self.k, "k"))
        one_of(self.rule, "rule", RULES)
        if self.target_recall is not None:
            object.__setattr__(
                self, "target_recall", probability(self.target_recall, "target_recall")
            )
        if self.max_repeats is not None:
            object.__setattr__(self, "max_repeats", whole(self.max_repeats, "max_repeats"))

    def check(self, setup: Setup, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        if not isinstance(setup.model, BradleyTerry):
            raise JudgeBudgetError(
                "TopK needs a BradleyTerry model; a ScoreModel goes with MinError."
            )
        top_size(self.k, len(setup.encoded[0].items))
        setup.model.gaussian(setup.model.reduce(*setup.encoded))

    def fit(self, setup: Setup, answered: np.ndarray) -> tuple[QualityPosterior, ComparisonData]:
        """Fit the earlier verdicts and these answers."""
        design, earlier = setup.encoded
        size = len(answered)
        own = (answered[name] for name in ("first", "second", "judge", "value"))
        old = (earlier.first, earlier.second, earlier.judge, earlier.p_first)
        optional = ((earlier.weight, 1.0), (earlier.order_known, True), (earlier.prompt, -1))
        verdicts = Verdicts(
            *map(np.concatenate, zip(old, own)),
            *(None if a is None else np.append(a, np.full(size, new)) for a, new in optional),
        )
        data = setup.model.reduce(design, verdicts)
        return QualityPosterior(
            setup.model.gaussian(data), design.item_index, design.x, len(design.judges)
        ), data

    def measure(
        self, setup: Setup, answered: np.ndarray, rng: np.random.Generator
    ) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return {"expected_recall": self.fit(setup, answered)[0].recall(self.k, rng)}

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next n pairs."""
        answered = step.history.where(State.ANSWERED)
        normal, data = self.fit(step.setup, answered)
        caution = None
        if (target := self.target_recall) is not None and len(data.rows.first):
            recall = normal.recall(self.k, step.rng, 2000)
            if recall >= target:
                return Proposal(reason=f"the goal is met: the expected recall is {recall:.2f}")
            most = normal.reachable_recall(self.k, np.flatnonzero(step.available), step.rng)
            if most < target - _MARGIN and len(answered) >= 2 * len(normal.item_index):
                caution = (
                    f"More verdicts from these judges cannot reach a recall of {target:g}: endless "
                    f"ones would give about {most:.2f}. Add trusted verdicts (reference=)."
                )
                if recall > most - _MARGIN:
                    return Proposal(reason=caution, caution=caution)
        chosen = choose(normal, self._constraints(step, data), self.rule, self.k, n, step.rng)
        rows = np.column_stack([chosen.judge, chosen.first, chosen.second, 0 * chosen.judge])
        return Proposal(rows, caution=caution)

    def _constraints(self, step: PolicyState, data: ComparisonData) -> PairConstraints:
        history, earlier = step.history, step.setup.encoded[1]
        once = np.where(step.deterministic | data.deterministic, 1, np.inf)
        repeats = np.where(step.available, self.max_repeats or once, 0)
        asked = _pairs(history.where(State.OPEN, State.ANSWERED))
        if earlier.prompt is None:
            asked += Pairs(
                earlier.first, earlier.second, earlier.judge, np.ones(len(earlier.first))
            )
        judge, first, second = step.hopeless().T
        left = Pairs()
        for j, rows in step.stock.items():
            left += Pairs(rows[:, 0], rows[:, 1], np.full(len(rows), j), rows[:, 2])
        if step.stock:
            left += _pairs(history.rows, -1.0)
        barred = Pairs(first, second, judge, np.ones(len(judge)))
        pending = _pairs(history.where(State.OPEN))
        return PairConstraints(
            step.costs, step.free, repeats, asked, pending, barred, left, tuple(step.stock)
        )


def _pairs(rows: np.ndarray, value: float = 1.0) -> Pairs:
    return Pairs(rows["first"], rows["second"], rows["judge"], np.full(len(rows), value))
