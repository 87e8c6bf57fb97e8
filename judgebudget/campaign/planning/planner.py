"""What a campaign is about, and what a policy sees and returns at one step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from frozendict import frozendict

from judgebudget.campaign.planning.failures import Failures
from judgebudget.campaign.planning.history import History
from judgebudget.campaign.planning.money import UNITS
from judgebudget.campaign.planning.questions import Question
from judgebudget.campaign.planning.requests import Call, State
from judgebudget.io.systems import TEXTS
from judgebudget.io.table import filled
from judgebudget.io.text import item_covariate
from judgebudget.io.tidy import plain
from judgebudget.judges import Request
from judgebudget.models import indexing

RESULT_COLUMNS = (
    *("item", "first", "second", "judge", "score", "p_first", "weight", "prompt", "order_known"),
)
BUDGET_SPENT = "the budget is spent"
WAITING = "waiting for the answers to open requests"
EXHAUSTED = "these judges have no question left to answer"


@dataclass(frozen=True)
class Planner(ABC):
    """The model, the policy, the items, the judges, and the earlier data as a tidy table.

    `items` has a row for each thing that a judge can be shown, and `retired` lists those that are
    out of the running. Some judge is `also_shown` further columns.

    Each job's subclass plans the calls. It keeps no state, so a reopened
    campaign asks the same.
    """

    model: Any
    policy: Any
    items: pd.DataFrame
    judges: pd.Index
    earlier: pd.DataFrame | None = None
    retired: Sequence[int] = ()
    seed: int = 0
    also_shown: tuple[str, ...] = ()
    # The columns that identify a row of `items`.
    key: ClassVar[tuple[str, ...]] = ("item",)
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

    @classmethod
    def earlier_columns(
        cls, earlier: pd.DataFrame, items: pd.DataFrame, model: Any
    ) -> pd.DataFrame:
        """Check earlier data against the items, and return the columns that the ledger keeps."""
        indexing.item_ids(items, *(earlier[side] for side in cls.question.sides))
        return earlier.filter(RESULT_COLUMNS)

    @classmethod
    def tidy_earlier(cls, stored: pd.DataFrame, items: pd.DataFrame, model: Any) -> Any:
        """Return the `earlier_columns` as tidy data; None if nothing of them can be used."""
        return model.tidy(stored)

    def repeats(self) -> float:
        """Return how often the policy may put one question to one judge."""
        return self.policy.max_repeats or math.inf

    def imagine(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray] | None:
        """Return made-up answers to rows of the history, for a forecast, if there can be any."""
        return None

    def questions(self) -> float:
        """Return how many different questions one judge can be asked."""
        return math.comb(int(self.active.sum()), len(self.sides))

    def scale_of(self, judge: str) -> tuple[float, float] | None:
        """Return the lowest and highest score that a judge may give, if the model has them."""
        return getattr(self.model, "scale", None)

    def fit_items(self) -> pd.DataFrame:
        """Return the items as the model's `fit` takes them."""
        return self.items

    def fit_columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return further columns that the model's `fit` needs for rows of the history."""
        return {}

    def sample(self, table: pd.DataFrame, failed: pd.DataFrame) -> pd.DataFrame:
        """Return the data as the model's `fit` takes them, given the requests that failed."""
        return table

    def with_texts(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return this campaign's data with what another needs to recognise its answers."""
        return table

    def stated(self) -> list[str]:
        """Return what is to be said beside the answer of how the calls were chosen."""
        return []

    def earlier_table(self) -> pd.DataFrame:
        """Return the earlier data as the model's `fit` takes them."""
        return plain(self.earlier)

    def usable(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the part of the data that is fitted."""
        return table

    @cached_property
    def content(self) -> np.ndarray | None:
        """A number for each row that is equal where one verdict serves both; None if none does."""
        return None

    @cached_property
    def group(self) -> pd.Series | None:
        """Each item's group, if each group is to have a top of its own."""
        return None

    @cached_property
    def active(self) -> np.ndarray:
        """Marks the rows that are in the running."""
        return ~np.isin(np.arange(len(self.items)), self.retired)

    @cached_property
    def ranked(self) -> pd.Series:
        """The id under which each row appears in the answer."""
        names = self.items[self.key[0]]
        if "form_of" in self.items and len(self.sides) == 2:
            return self.items["form_of"].fillna(names)
        return names

    def out_of_the_running(self) -> list[str]:
        """Return the ids of which every row is retired."""
        if len(self.retired):
            return sorted(set(self.ranked[~self.active]) - set(self.ranked[self.active]))
        return []

    def positions(self, keys: Sequence[Any]) -> np.ndarray:
        """Return the row of each id, or of each (system, prompt); -1 if there is none."""
        known = {key: at for at, key in enumerate(self.keys)}
        return np.array([known.get(key, -1) for key in keys], int)

    @cached_property
    def keys(self) -> list[Any]:
        """Each row's id, or its (system, prompt)."""
        return self.keys_of(self.items)

    def keys_of(self, table: pd.DataFrame) -> list[Any]:
        """Return the same for the rows of any table."""
        columns = [table[name].tolist() for name in self.key]
        return columns[0] if len(columns) == 1 else list(zip(*columns))

    @property
    def sides(self) -> dict[str, str]:
        """The history's column for each id that a request shows."""
        return dict(zip(self.question.sides, ("first", "second")))

    @cached_property
    def ids(self) -> pd.Index:
        """Each row's item, or its system."""
        return pd.Index(self.items[self.key[0]])

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each item's length, on which the cost of a call may depend; zeros if it is unknown."""
        if "text" in self.items:
            return self.items["text"].str.len().fillna(0).to_numpy(float)
        known = "length" in self.items and self.items["length"].notna().all()
        return item_covariate(self.items, "length") if known else np.zeros(len(self.ids))

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What a request shows of each row, by the name of the request's field."""
        columns = {
            name: self.items[name].array
            for name in ("text", "prompt", "reference_answer")
            if name in self.items
        }
        if "prompt" in self.key:
            columns["prompt_id"] = columns["prompt"]
            columns["prompt"] = self.items.get("prompt_text", self.items["prompt"]).array
        return columns

    @cached_property
    def further(self) -> dict[str, Any]:
        """The other columns that a judge could be shown, as text."""
        names = self.items.columns.difference([*self.key, *TEXTS, "prompt"])
        return {name: filled(self.items, name).array for name in names}

    @cached_property
    def id_columns(self) -> dict[str, tuple[Any, str]]:
        """The ids in a table of requests: their values by row, and the history's column of rows."""
        prompts = {"prompt": (self.items["prompt"].array, "first")} if "prompt" in self.key else {}
        return prompts | {name: (self.ids.array, side) for name, side in self.sides.items()}

    def request(self, call: Call) -> Request:
        """Write out a request for a judge."""
        texts = self.shown.get("text")
        fields = {
            name: _text(texts[call.first]) for name, texts in self.shown.items() if name != "text"
        }
        for (side, text), at in zip(self.question.sides.items(), (call.first, call.second)):
            fields |= {side: self.ids[at], text: None if texts is None else _text(texts[at])}
        for name, at, _ in zip(
            ("columns", "second_columns"), (call.first, call.second), self.sides
        ):
            fields[name] = frozendict({column: cells[at] for column, cells in self.further.items()})
        fields.setdefault("item", fields.get("system"))
        return Request(call.id, self.judges[call.judge], repeat=call.repeat, **fields)

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """Write out rows of the history with their ids."""
        shown = {name: ids.take(rows[side]) for name, (ids, side) in self.id_columns.items()}
        judges = self.judges.array.take(rows["judge"])
        return pd.DataFrame({"request_id": rows["id"].copy(), "judge": judges, **shown}, copy=False)

    def expected_costs(self, history: History, prices: np.ndarray) -> np.ndarray:
        """Return [judge, item] costs: a line in the length through the costs seen, or the price."""
        costs = np.tile(prices[:, None], len(self.ids))
        answered = history.own(State.ANSWERED)
        paid = answered["cost"] / UNITS
        for judge in np.unique(
            answered["judge"][np.abs(paid - prices[answered["judge"]]) > 1 / UNITS]
        ):
            of_judge = answered["judge"] == judge
            size = np.mean(
                [self.lengths[answered[side][of_judge]] for side in self.sides.values()], axis=0
            )
            centred = size - size.mean()
            mean = paid[of_judge].mean()
            if of_judge.sum() > 4 and centred.any():
                slope = max(0.0, centred @ paid[of_judge] / (centred @ centred))
            else:
                slope = 0
            costs[judge] = np.maximum(
                mean + slope * (self.lengths - size.mean()), max(mean / 4, prices[judge] / 1e3)
            )
        return costs


def _text(cell: Any) -> Any:
    return cell if isinstance(cell, str) else None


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
    failures: Failures
    stock: Mapping[int, np.ndarray] = field(default_factory=dict)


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
