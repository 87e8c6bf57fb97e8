"""What campaigns over several systems' answers to the same prompts have in common."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.campaign.planning.planner import RESULT_COLUMNS, Planner, Proposal
from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import one_of

# On fewer prompts than this, a difference's spread is too uncertain to stop on.
FEWEST_TO_DECIDE = 20
_OF_ANSWERS = ("system", "category", "cluster", "rater", "chance", "text")


class Layout(NamedTuple):
    """Each answer's `system` and `prompt` as positions, and the `row` at [system, prompt] or -1.

    Positions follow the order in which ids were added, so they never change.
    """

    systems: pd.Index
    prompts: pd.Index
    system: np.ndarray
    prompt: np.ndarray
    row: np.ndarray


class AnswerPlanner(Planner):
    """A campaign whose `items` are answers, each of one system to one prompt."""

    key = ("system", "prompt")

    @cached_property
    def layout(self) -> Layout:
        """Where the answers are. Retired ones have no row."""
        (system, systems), (prompt, prompts) = (pd.factorize(self.items[name]) for name in self.key)
        row = np.full((len(systems), len(prompts)), -1)
        row[system, prompt] = np.where(self.active, np.arange(len(system)), -1)
        return Layout(systems, prompts, system, prompt, row)

    @cached_property
    def running(self) -> np.ndarray:
        """Marks the systems that are in the running."""
        return (self.layout.row >= 0).any(axis=1)

    @cached_property
    def turn(self) -> np.ndarray:
        """A random number for each prompt, by which they take their turns.

        Prompts that are added later fall among the others, so the first few stay a fair sample.
        """
        return np.random.default_rng(self.seed).random(len(self.layout.prompts))

    @cached_property
    def content(self) -> np.ndarray | None:
        """Equal for identical answers to one prompt."""
        if "text" not in self.items:
            return None
        names = {"prompt", "text", "context", "reference_answer", "same_answer", *self.also_shown}
        shown = self.items.filter(sorted(names)).fillna("")
        return shown.groupby(list(shown), sort=False).ngroup().to_numpy()

    @cached_property
    def contenders(self) -> list[int]:
        """The positions of the systems that the goal is about: its pair, or all running."""
        systems = self.layout.systems
        positions = [systems.get_loc(one_of(name, "system", systems)) for name in self.policy.pair]
        gone = [systems[at] for at in positions if not self.running[at]]
        if gone:
            raise JudgeBudgetError(f"The campaign decides on {listing(gone)}, so that must stay.")
        return positions or np.flatnonzero(self.running).tolist()

    @cached_property
    def sign(self) -> int:
        """-1 where lower scores are better, and else 1."""
        return 1

    @cached_property
    def differing(self) -> np.ndarray:
        """Marks the prompts to which the two systems of `Decide` gave different answers."""
        rows = self.layout.row[self.contenders]
        content = np.arange(len(self.items)) if self.content is None else self.content
        return (rows >= 0).all(axis=0) & np.not_equal(*content[rows])

    @cached_property
    def in_question(self) -> np.ndarray:
        """Marks the contenders."""
        return np.isin(np.arange(len(self.running)), self.contenders)

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a prompt with two texts, and a goal that these systems cannot have."""
        if "prompt_text" in self.items:
            texts = self.items[self.active].groupby("prompt")["prompt_text"].nunique()
            unclear = texts.index[texts > 1]
            if len(unclear):
                raise JudgeBudgetError(
                    f"The prompt {listing(unclear)} has more than one prompt_text. Every system's "
                    "answer is judged against the same one."
                )
        self.policy.check(len(self.contenders), getattr(self.model, "scale", (0, 1)))

    @classmethod
    def earlier_columns(
        cls, earlier: pd.DataFrame, items: pd.DataFrame, model: Any
    ) -> pd.DataFrame:
        """Return the columns of earlier data that the ledger keeps."""
        return earlier.filter([*RESULT_COLUMNS, *_OF_ANSWERS, *model.covariates])

    def stated(self) -> list[str]:
        """Say that equal texts are judged once, and that a context is shown to no judge."""
        has_copies = self.content is not None and self.content.max() + 1 < len(self.content)
        sentences = {
            "Equal texts for one prompt are judged once, assuming that a score is about the text "
            "alone. To keep them apart, give them different values of same_answer.": has_copies,
            "The answers have a column context, which no judge is shown: see a judge's show.": (
                "context" in self.items and "context" not in self.also_shown
            ),
        }
        return [text for text, holds in sentences.items() if holds]

    def repeats(self) -> float:
        """Return how often the policy may put one question to one judge."""
        return self.policy.max_repeats or 1

    def usable(self, table: pd.DataFrame) -> pd.DataFrame:
        """Leave out the prompts that are retired."""
        gone = self.layout.prompts[(self.layout.row < 0).all(axis=0)]
        return table[~table["prompt"].isin(gone)] if len(gone) else table

    def answer(self, posterior: Any, answered: np.ndarray) -> pd.DataFrame:
        """Return the leaderboard."""
        return leaderboard(posterior)

    def gains(self, draws: np.ndarray) -> np.ndarray:
        """Return what the policy sees of draws of each system's score."""
        return self.sign * draws[:, self.contenders]

    def goal_met(self, draws: np.ndarray, prompts_seen: np.ndarray) -> Proposal | None:
        """Return the reason to stop, if there is one. `prompts_seen` is [system]."""
        if self.policy.pair and prompts_seen[self.contenders].min() < FEWEST_TO_DECIDE:
            return None
        reason = self.policy.met(self.gains(draws))
        return Proposal(reason=reason) if reason else None
