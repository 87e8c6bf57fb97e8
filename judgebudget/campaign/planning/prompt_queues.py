"""Which prompt comes next, for each judge and system."""

from collections.abc import Iterator

import numpy as np

from judgebudget.campaign.planning.answer_planner import AnswerPlanner
from judgebudget.campaign.planning.planner import PolicyState
from judgebudget.campaign.planning.requests import State


class PromptQueues:
    """For each judge and system, the prompts in their turn: all fresh ones, then any repeats.

    `order` is [system, turn]. `count` and `most` are the calls so far and those allowed,
    [judge, system, prompt]. `next` is the next prompt or -1, [judge, system]. Of the systems in
    question only the informative prompts are asked about, each with its `tries` in a row.
    """

    def __init__(
        self,
        planner: AnswerPlanner,
        step: PolicyState,
        order: np.ndarray,
        is_informative: np.ndarray,
        tries: int,
        earlier: np.ndarray,
    ) -> None:
        self.row = planner.layout.row
        self.order = order
        self.tries = tries
        self.count = earlier + _calls_so_far(planner, step)
        self.most = _calls_allowed(planner, step)
        self.most[:, planner.in_question] *= is_informative
        self.turns = [
            [self._turns(judge, system) for system in range(len(order))]
            for judge in range(len(planner.judges))
        ]
        self.next = np.array([[next(turn, -1) for turn in turns] for turns in self.turns])

    def _turns(self, judge: int, system: int) -> Iterator[int]:
        order = self.order[system]
        count = self.count[judge, system, order]
        most = self.most[judge, system, order]
        for round_ in range(0, most.max(), self.tries):
            calls = np.minimum(most, round_ + self.tries) - np.maximum(count, round_)
            yield from order.repeat(calls.clip(0))

    def scored(self, counted: np.ndarray) -> np.ndarray:
        """Mark the next answers that a judge who counts has been asked about, [judge, system]."""
        judges = np.flatnonzero(counted)[:, None, None]
        return self.count[judges, np.arange(self.next.shape[1]), self.next].any(axis=0)

    def take(self, judge: int, system: int) -> int:
        """Return the row of the next answer, and move on."""
        prompt = self.next[judge, system]
        self.count[judge, system, prompt] += 1
        self.next[judge, system] = next(self.turns[judge][system], -1)
        return int(self.row[system, prompt])


def _calls_so_far(planner: AnswerPlanner, step: PolicyState) -> np.ndarray:
    layout = planner.layout
    count = np.zeros((len(planner.judges), *layout.row.shape), np.int32)
    rows = step.history.where(State.OPEN, State.ANSWERED)
    np.add.at(count, (rows["judge"], layout.system[rows["first"]], layout.prompt[rows["first"]]), 1)
    return count


def _calls_allowed(planner: AnswerPlanner, step: PolicyState) -> np.ndarray:
    by_judge = np.where(step.deterministic, 1, planner.policy.max_repeats or 1)
    most = np.where(step.failures.refused, 0, by_judge[:, None])
    for judge, stock in step.stock.items():
        most[judge] = np.minimum(most[judge], np.bincount(stock[:, 0], stock[:, 2], most.shape[1]))
    return np.where(planner.layout.row >= 0, most[:, planner.layout.row], 0)
