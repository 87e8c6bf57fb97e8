"""On which prompt two systems meet next."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from judgebudget.campaign.planning.answer_planner import AnswerPlanner
from judgebudget.campaign.planning.planner import PolicyState
from judgebudget.campaign.planning.requests import State


class PromptChooser:
    """Chooses the prompt for a pair of systems: the freshest on which they may still meet."""

    def __init__(
        self, planner: AnswerPlanner, step: PolicyState, earlier: Mapping[str, np.ndarray]
    ) -> None:
        self.planner = planner
        self.step = step
        rows = step.history.where(State.OPEN, State.ANSWERED, State.FAILED)
        self.judge, self.first, self.second = (
            np.append(earlier[name], rows[name]) for name in ("judge", "first", "second")
        )
        self.shown = np.bincount(np.r_[self.first, self.second], minlength=len(planner.items))
        self.first_system = planner.layout.system[self.first]
        self.second_system = planner.layout.system[self.second]
        self.asked: dict[tuple[int, ...], np.ndarray] = {}
        self.stock = {
            judge: Counter({(a, b): count for a, b, count in stock.tolist()})
            for judge, stock in step.stock.items()
        }

    def _count(self, judge: int, a: int, b: int) -> np.ndarray:
        """Return how often the judge has seen a before b, on each prompt."""
        if (judge, a, b) not in self.asked:
            layout = self.planner.layout
            of_pair = (self.judge == judge) & (self.first_system == a) & (self.second_system == b)
            prompts = layout.prompt[self.first[of_pair]]
            self.asked[judge, a, b] = np.bincount(prompts, minlength=len(layout.prompts))
        return self.asked[judge, a, b]

    def _open(self, judge: int, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Mark the questions that may be asked. All three arrays are [order, prompt]."""
        most = self.planner.policy.max_repeats or 1
        usable = (rows >= 0) & ~self.step.failures.refused[judge][rows]
        is_open = usable.all(axis=0) & (counts.sum(axis=0) < most)
        is_open = is_open & (counts < (1 if self.step.deterministic[judge] else most))
        if judge in self.stock:
            is_open &= counts < [
                [self.stock[judge][key] for key in zip(*ordered.tolist())]
                for ordered in (rows, rows[::-1])
            ]
        return is_open

    def take(self, judge: int, a: int, b: int) -> tuple[int, int] | None:
        """Return the rows of two answers in the order to show them; None if no prompt is left."""
        rows = self.planner.layout.row[[a, b]]
        counts = np.array([self._count(judge, a, b), self._count(judge, b, a)])
        is_open = self._open(judge, rows, counts)
        prompts = np.flatnonzero(is_open.any(axis=0))
        if not len(prompts):
            return None
        # The least asked of this pair, then the least shown to anyone, then the next in turn.
        n_calls = counts[:, prompts].sum(axis=0)
        shown = self.shown[rows[:, prompts]].sum(axis=0)
        p = prompts[np.lexsort((self.planner.turn[prompts], shown, n_calls))[0]]
        swap = not is_open[0, p] or (is_open[1, p] and counts[1, p] < counts[0, p])
        self._count(judge, *((b, a) if swap else (a, b)))[p] += 1
        self.shown[rows[:, p]] += 1
        return (rows[1, p], rows[0, p]) if swap else (rows[0, p], rows[1, p])
