"""What a campaign is about, and what a policy sees and returns at one step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.campaign.history import History
from judgebudget.campaign.ledger import State
from judgebudget.campaign.money import UNITS
from judgebudget.data.text import covariate
from judgebudget.judges import Request
from judgebudget.models import BradleyTerry, ScoreModel, indexing
from judgebudget.models.comparisons.design import ItemDesign, Verdicts, encode

BUDGET_SPENT = "the budget is spent"
WAITING = "waiting for the answers to open requests"
EXHAUSTED = "these judges have no question left to answer"


@dataclass(frozen=True)
class Setup:
    """The model, the items, the judges, and the earlier data as a tidy table."""

    model: Any
    items: pd.DataFrame
    judges: pd.Index
    earlier: pd.DataFrame | None = None

    @property
    def scores(self) -> bool:
        """Whether the job is scores, not comparisons."""
        return isinstance(self.model, ScoreModel)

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
    def encoded(self) -> tuple[ItemDesign, Verdicts]:
        """The field, with the items' covariates, and the earlier verdicts."""
        assert isinstance(self.model, BradleyTerry)
        own = encode(None, self.items, self.judges, self.model.covariates)
        return (
            own
            if self.earlier is None
            else (own[0], encode(self.earlier, self.items, self.judges, ())[1])
        )

    @cached_property
    def id_array(self) -> np.ndarray:
        """The ids as Python strings, which are quicker to pick from than an index."""
        return self.ids.to_numpy(object)

    @cached_property
    def earlier_scores(self) -> tuple[np.ndarray, ...]:
        """The earlier scores' items, judges and values."""
        if (table := self.earlier) is None:
            return np.empty(0, int), np.empty(0, int), np.empty(0)
        where = (
            indexing.positions(table["item"], self.ids),
            indexing.positions(table["judge"], self.judges),
        )
        return *where, table["score"].to_numpy()

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        absent = [None] * len(self.items)
        return {
            n: self.items[n].tolist() if n in self.items else absent
            for n in ("item", "text", "prompt")
        }

    def request(self, request_id: int, judge: int, first: int, second: int, repeat: int) -> Request:
        """Write out a request for a judge."""
        names, texts, prompts = self._columns.values()
        if self.scores:
            shown = {"item": names[first], "text": texts[first]}
        else:
            shown = {"first": names[first], "first_text": texts[first]}
            shown |= {"second": names[second], "second_text": texts[second]}
        return Request(
            request_id, self.judges[judge], prompt=prompts[first], repeat=repeat, **shown
        )

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """Write out rows of the history with their ids."""
        sides = {"item": "first"} if self.scores else {"first": "first", "second": "second"}
        shown = {name: self.ids.array.take(rows[side]) for name, side in sides.items()}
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
            size = self.lengths[answered["first"][own]]
            if not self.scores:
                size = (size + self.lengths[answered["second"][own]]) / 2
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

    setup: Setup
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
    """Rows of (judge, first, second, phase) to ask now or, for scores, (judge, item, calls, phase).

    If there are none, `reason` says why. A `caution` is shown to the user once.
    """

    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 4), int))
    reason: str = EXHAUSTED
    caution: str | None = None
