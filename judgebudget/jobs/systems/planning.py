"""How a campaign over systems' answers chooses the system, the prompt and the judge.

Every judge takes a system's prompts in one random order, so each judge's answers are always a fair
sample, and a dear judge's are among those that the cheap ones have seen.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from judgebudget.allocation.systems import RULES, SystemCandidates, top_goal, value_rule
from judgebudget.data import read_systems
from judgebudget.data.checks import one_of
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs.protocol import Campaigns
from judgebudget.jobs.systems.queues import PromptQueues
from judgebudget.models import SystemModel
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.errors import errors
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.regression import Regression
from judgebudget.planning.answer_planner import AnswerPlanner
from judgebudget.planning.planner import PolicyState, Proposal
from judgebudget.planning.policies import POLICIES, Decide, TopK
from judgebudget.planning.questions import SYSTEM_SCORE
from judgebudget.planning.requests import State
from judgebudget.predictor import item_means

# Before the model is trusted, every judge sees this many answers in all, and two of each system.
_OPENING, _OF_EACH = 24, 2
# A judge this much cheaper than the reference sees every labelled answer, to be calibrated.
_COMPANION = 0.1
# The golden ratio spreads any number of systems evenly over the order of the prompts.
_STAGGER = 0.6180339887498949


class _Fit(NamedTuple):
    """Draws of the scores, [draw, system], and the fit's fields of `SystemCandidates`."""

    draws: np.ndarray
    fields: dict[str, Any]


class SystemPlanner(AnswerPlanner):
    """A campaign that scores systems' answers."""

    question = SYSTEM_SCORE
    calls_per_worker = 4

    def scale_of(self, judge: str) -> tuple[float, float] | None:
        """Return the scale, which binds only the reference if there is one."""
        return self.model.scale if self.model.reference in (None, judge) else None

    def fit_items(self) -> pd.DataFrame:
        """Return the answers, less those to retired prompts."""
        return self.usable(self.items)

    def questions(self) -> float:
        """Return the number of different answers."""
        return float(
            self.active.sum() if self.content is None else len(np.unique(self.content[self.active]))
        )

    @cached_property
    def grid(self) -> Grid:
        """All answers, with no scores yet."""
        tables = [self.fit_items()] + ([] if self.earlier is None else [self.usable(self.earlier)])
        return Grid.of_answers(tables, self.judges, self.model.covariates)

    @cached_property
    def in_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the grid has each system and each prompt of the layout; -1 for a retired prompt."""
        grid, layout = self.grid, self.layout
        return grid.systems.get_indexer(layout.systems), grid.prompts.get_indexer(layout.prompts)

    @cached_property
    def earlier_scores(self) -> list[np.ndarray]:
        """The earlier scores' judges, systems, prompts and values, by position in the grid."""
        if self.earlier is None:
            return [np.empty(0, int)] * 4
        return self.grid.locate(self.usable(self.earlier))

    @cached_property
    def order(self) -> np.ndarray:
        """Each system's prompts in their turn, [system, turn].

        Shared prompts make differences precise. To measure all systems against a reference, though,
        different ones tell more about the judges.
        """
        apart = self.model.reference is not None and not isinstance(self.policy, TopK | Decide)
        return np.argsort(
            (self.turn + apart * _STAGGER * np.arange(len(self.running))[:, None]) % 1, axis=1
        )

    @cached_property
    def _is_reference(self) -> np.ndarray:
        return np.asarray(self.judges == self.model.reference)

    @cached_property
    def _opening(self) -> int:
        """The answers of each system in question that every judge sees first."""
        return max(_OF_EACH, math.ceil(_OPENING / self.in_question.sum()))

    @cached_property
    def _rule(self) -> Callable[[SystemCandidates], np.ndarray]:
        rule = self.policy.rule
        return rule if callable(rule) else RULES[one_of(rule, "rule for systems", RULES)]

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        super().check(prices, budget)
        if self.earlier is not None and "system" not in self.earlier:
            raise JudgeBudgetError("Earlier scores of answers need the columns system and prompt.")
        _ = self._rule, self.order, self.in_grid
        if self.model.priors:  # Made-up scores show whether the Laplace fit covers them.
            ones = np.ones_like(self.grid.calls)
            data = self.model.with_meaning(replace(self.grid, calls=ones, means=1.0 * ones))
            Regression(data.target, data.columns, self.model.all_priors(data))

    def _data(self, answered: np.ndarray) -> SystemData:
        layout = self.layout
        system, prompt = self.in_grid
        answered = answered[prompt[layout.prompt[answered["first"]]] >= 0]
        at = answered["first"]
        new = (
            answered["judge"],
            system[layout.system[at]],
            prompt[layout.prompt[at]],
            answered["value"],
        )
        return self.model.with_meaning(self.grid.scored(*map(np.append, self.earlier_scores, new)))

    def _fit(self, data: SystemData, rng: np.random.Generator, rough: bool = False) -> _Fit:
        count = 4000 if isinstance(self.policy, Decide) else 1000
        # Each draw holds every prompt's effect, so there are fewer for many prompts.
        count = min(count, max(400, 1_000_000 // len(data.grid.prompts))) if rough else count
        draws, _ = self.model.approximate(data, count, rng, rough)
        found, own, n_prompts = errors(data, draws), self.in_grid[0], data.seen.shape[1]
        unseen = (~data.seen).sum(axis=1)
        gaps = np.zeros((len(self.judges), len(data.seen)))
        filled = data.scoring & ~data.counted if data.anchored else data.counted & bool(data.panel)
        gaps[filled] = found.gaps[: filled.sum()]
        cov = np.atleast_2d(np.cov(draws["grid_score"] * found.stretch, rowvar=False))
        cov += np.diag(unseen * found.noise / n_prompts**2)
        fields = {
            "cov": cov[np.ix_(own, own)],
            "unseen": unseen[own],
            "noise": found.noise[own],
            "gaps": gaps[:, own],
        }
        return _Fit(draws["system_score"][:, own], fields)

    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return self.quality_of(self._fit(self._data(answered), rng).draws)

    def imagine(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray] | None:
        """Make up passes and fails of systems whose rates spread by about a tenth."""
        if not self.may_stop:
            return None
        layout = self.layout
        low, high = self.model.scale or (0, 1)
        logit = (
            rng.normal(0, 0.5, len(layout.systems))[layout.system]
            + rng.normal(0, 1.5, len(layout.prompts))[layout.prompt]
        )
        passed = rng.random(len(logit)) < expit(logit)
        return lambda rows: np.where(
            passed[rows["first"]] ^ (rng.random(len(rows)) < 0.05), high, low
        )

    def _goal(self, draws: np.ndarray) -> np.ndarray:
        goal = np.zeros((draws.shape[1],) * 2)
        running = np.ix_(self.running, self.running)
        if isinstance(self.policy, Decide):
            goal[np.ix_(self.contenders, self.contenders)] = [[1, -1], [-1, 1]]
        elif isinstance(self.policy, TopK):
            goal[running] = top_goal(draws[:, self.running], self.policy.k)
        else:
            variance = draws[:, self.running].var(axis=0) + 1e-300
            goal[running] = np.diag((variance / variance.max()) ** (min(self.policy.p, 8) / 2 - 1))
        return goal

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next n calls, each allowing for those before it."""
        data = self._data(step.history.where(State.ANSWERED))
        queues = PromptQueues(self, step, self.order)
        state = self._before_any_fit(step, data, queues)
        answered = data.grid.calls.sum(axis=2)[:, self.in_grid[0]]
        heard = answered[state.counted]
        # Until the judges that count have been heard, a fit would only show the prior.
        ready = heard.sum() >= min(_OPENING, self._opening * self.in_question.sum()) / 2
        if ready and (self.may_stop or self._rule is value_rule or callable(self.policy.rule)):
            fit = self._fit(data, step.rng, rough=True)
            all_heard = heard[:, self.in_question].any(axis=0).all()
            if self.may_stop and all_heard and (met := self._stop(data, fit, step.rng)):
                return met
            state = replace(state, goal=self._goal(fit.draws), asked=answered, **fit.fields)
            for row in step.history.where(State.OPEN):
                judge, system = row["judge"], self.layout.system[row["first"]]
                state.expect(judge, system, bool(state.counted[judge] and state.unseen[system]))
        return Proposal(self._choose(step, state, queues, ready, n))

    def _stop(self, data: SystemData, rough: _Fit, rng: np.random.Generator) -> Proposal | None:
        """Only the full fit may stop a campaign, and the rough one says when to try it."""
        seen = data.seen.sum(axis=1)[self.in_grid[0]]
        if not self.goal_met(rough.draws, seen):
            return None
        return self.goal_met(self._fit(data, rng).draws, seen)

    def _choose(
        self, step: PolicyState, state: SystemCandidates, queues: PromptQueues, ready: bool, n: int
    ) -> np.ndarray:
        """Take the worthiest call that can be paid for, n times. Return rows of a `Proposal`."""
        by_value = self._rule is value_rule
        # Only under a reference do other systems tell anything about those in question.
        systems = (
            self.running if self._is_reference.any() and ready and by_value else self.in_question
        )
        allowed = step.available[:, None] & systems
        tie_break = 1e-9 * step.rng.random(state.cost.shape)
        money = step.free
        rows: list[tuple[int, ...]] = []
        while len(rows) < n:
            possible = allowed & (queues.next >= 0)
            if not (open_ := possible & (state.cost <= money)).any():
                break
            state.fresh = state.counted[:, None] & ~queues.scored(state.counted)
            early = open_ & self.in_question & (state.asked < self._opening)
            if by_value and (early.any() or not ready):
                open_ = early if early.any() else open_
                worth = -(state.asked + 1) * np.sqrt(state.cost)
            else:
                worth = self._rule(state)
            worth = np.where(open_, worth + tie_break * np.abs(worth), -np.inf)
            judge, system = divmod(int(worth.argmax()), len(systems))
            if by_value and self._is_reference[judge]:
                behind = _companions(state, possible, judge, system)
                judge = int(behind.argmax()) if behind.any() else judge
            rows.append((judge, queues.take(judge, system), -1, 0))
            money -= state.cost[judge, system]
            state.expect(judge, system, bool(state.fresh[judge, system]))
        return np.array(rows, int).reshape(-1, 4)

    def _before_any_fit(
        self, step: PolicyState, data: SystemData, queues: PromptQueues
    ) -> SystemCandidates:
        """Return what a rule sees before any fit."""
        own, size, n_prompts = self.in_grid[0], len(self.running), len(data.grid.prompts)
        if data.anchored or (self._is_reference & step.available).any():
            counted = self._is_reference
        else:
            counted = step.available | data.scoring
        calls = data.grid.calls[counted][:, own]
        means = np.nan_to_num(data.grid.means[counted][:, own])
        plain_mean = (calls * means).sum(axis=(0, 2)) / np.maximum(calls.sum(axis=(0, 2)), 1)
        low, high = self.model.scale or (means.min(), max(means.max(), means.min() + 1))
        cost = item_means(step.costs.T, self.layout.system).T
        return SystemCandidates(
            cost=cost,
            asked=queues.count.sum(axis=2),
            plain_mean=(plain_mean - low) / (high - low),
            counted=counted,
            fresh=cost > 0,
            goal=np.eye(size),
            cov=np.eye(size),
            unseen=np.full(size, n_prompts),
            noise=np.ones(size),
            gaps=np.zeros_like(cost),
            n_prompts=n_prompts,
        )


def _companions(state: SystemCandidates, open_: np.ndarray, judge: int, system: int) -> np.ndarray:
    """Mark the cheap judges who have not yet seen the answer that the reference would see next."""
    cheap = state.cost[:, system] <= _COMPANION * state.cost[judge, system]
    return open_[:, system] & cheap & (state.asked[:, system] <= state.asked[judge, system])


CAMPAIGNS = Campaigns(
    SystemModel, read_systems, {(policy, "answers"): SystemPlanner for policy in POLICIES.values()}
)
