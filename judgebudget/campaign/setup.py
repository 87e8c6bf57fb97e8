"""What a campaign is about, and what a policy sees and returns at one step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from judgebudget.campaign.history import History
from judgebudget.campaign.ledger import Call, State
from judgebudget.campaign.money import UNITS
from judgebudget.campaign.questions import Question
from judgebudget.data.text import covariate
from judgebudget.judges import Request

BUDGET_SPENT = "the budget is spent"
WAITING = "waiting for the answers to open requests"
EXHAUSTED = "these judges have no question left to answer"


@dataclass(frozen=True)
class Setup(ABC):
    """The model, the policy, the items, the judges, and the earlier data as a tidy table.

    Each job's subclass plans the calls. It keeps no state, so a reopened campaign asks the same.
    """

    model: Any
    policy: Any
    items: pd.DataFrame
    judges: pd.Index
    earlier: pd.DataFrame | None = None
    question: ClassVar[Question]
    # Requests planned together for each worker; more where a batch loses nothing to single ones.
    calls_per_worker: ClassVar[int] = 1

    @abstractmethod
    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""

    @abstractmethod
    def propose(self, step: "PolicyState", n: int) -> "Proposal":
        """Return the next calls."""

    @abstractmethod
    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be, given these rows of the history."""

    @abstractmethod
    def answer(self, posterior: Any, answered: np.ndarray) -> pd.DataFrame:
        """Return the answer to the campaign's question."""

    @property
    def scale(self) -> tuple[float, float] | None:
        """The lowest and highest score, if the model has them."""
        return getattr(self.model, "scale", None)

    @property
    def sides(self) -> dict[str, str]:
        """The history's column for each id that a request shows."""
        return dict(zip(self.question.sides, ("first", "second")))

    @cached_property
    def ids(self) -> pd.Index:
        """The ids of what can be shown to a judge."""
        return pd.Index(self.items["item"])

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each item's length, on which the cost of a call may depend; zeros if it is unknown."""
        known = self.items[
            [c for c in ("text", "length") if c in self.items and self.items[c].notna().all()]
        ]
        lengths = covariate(known.filter(["text"]) if "text" in known else known, "length")
        return np.zeros(len(self.ids)) if lengths is None else lengths

    @cached_property
    def id_array(self) -> np.ndarray:
        """The ids as Python strings, which are quicker to pick from than an index."""
        return self.ids.to_numpy(object)

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        absent = [None] * len(self.items)
        return {
            n: self.items[n].tolist() if n in self.items else absent
            for n in ("item", "text", "prompt")
        }

    def request(self, call: Call) -> Request:
        """Write out a request for a judge."""
        names, texts, prompts = self._columns.values()
        shown: dict[str, Any] = {}
        for (side, text), at in zip(self.question.sides.items(), (call.first, call.second)):
            shown |= {side: names[at], text: texts[at]}
        return Request(
            call.id,
            self.judges[call.judge],
            prompt=prompts[call.first],
            repeat=call.repeat,
            **shown,
        )

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """Write out rows of the history with their ids."""
        shown = {name: self.ids.array.take(rows[side]) for name, side in self.sides.items()}
        judges = self.judges.array.take(rows["judge"])
        return pd.DataFrame({"request_id": rows["id"].copy(), "judge": judges, **shown}, copy=False)

    def expected_costs(self, history: History, prices: np.ndarray) -> np.ndarray:
        """Return [judge, item] costs: a line in the length through the costs seen, or the price."""
        costs = np.tile(prices[:, None], len(self.ids))
        answered = history.where(State.ANSWERED)
        paid = answered["cost"] / UNITS
        for judge in np.unique(
            answered["judge"][np.abs(paid - prices[answered["judge"]]) > 1 / UNITS]
        ):
            own = answered["judge"] == judge
            size = np.mean(
                [self.lengths[answered[side][own]] for side in self.sides.values()], axis=0
            )
            centred, mean = size - size.mean(), paid[own].mean()
            slope = (
                max(0.0, centred @ paid[own] / (centred @ centred))
                if own.sum() > 4 and centred.any()
                else 0
            )
            costs[judge] = np.maximum(
                mean + slope * (self.lengths - size.mean()), max(mean / 4, prices[judge] / 1e3)
            )
        return costs


@dataclass(frozen=True)
class PolicyState:
    """One moment of a campaign. Money is in the user's unit; `costs` is [judge, item].

    `stock` holds, for each judge that declares one, rows of (first, second, answers).
    """

    history: History
    costs: np.ndarray
    used: float
    free: float
    available: np.ndarray
    deterministic: np.ndarray
    rng: np.random.Generator
    stock: Mapping[int, np.ndarray] = field(default_factory=dict)

    def hopeless(self) -> np.ndarray:
        """Return (judge, first, second) of questions that failed twice and never worked."""
        failed = self.history.where(State.FAILED)
        questions = np.column_stack([failed[name] for name in ("judge", "first", "second")])
        if len(failed) < 2:
            return questions[:0]
        questions, count = np.unique(questions, axis=0, return_counts=True)
        answered = self.history.where(State.ANSWERED)[["judge", "first", "second"]]
        done = set(answered.tolist()) if (count > 1).any() else set()
        return questions[
            [n > 1 and tuple(q) not in done for q, n in zip(questions.tolist(), count)]
        ]


@dataclass(frozen=True)
class Proposal:
    """Rows of (judge, first, second, phase) to ask now.

    The rows of a round are (judge, item, calls, phase), and are handed out a few at a time.
    If there are none, `reason` says why. A `caution` is shown to the user once.
    """

    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 4), int))
    reason: str = EXHAUSTED
    caution: str | None = None
    is_round: bool = False
