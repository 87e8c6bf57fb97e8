"""How a campaign over systems' answers chooses the system, the prompt and the judge.

Every judge takes a system's prompts in one random order, so each judge's answers are always a fair
sample, and a dear judge's are among those that the cheap ones have seen.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from judgebudget.allocation.systems import RULES, SystemCandidates, value_rule
from judgebudget.campaign.planning.answer_planner import FEWEST_TO_DECIDE, AnswerPlanner
from judgebudget.campaign.planning.planner import PolicyState, Proposal
from judgebudget.campaign.planning.prompt_queues import PromptQueues
from judgebudget.campaign.planning.questions import SYSTEM_SCORE
from judgebudget.campaign.planning.requests import State
from judgebudget.campaign.planning.variances import Uncertainty, quick_fit, variances
from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.standings.pair import LEAST_OVERLAP, Pair
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.answers import BARE_CODE, CODE, labelled
from judgebudget.io.checks import one_of
from judgebudget.io.criteria import direction
from judgebudget.io.facts import set_facts
from judgebudget.io.repeats import Repeats, reduce_tries
from judgebudget.models import indexing
from judgebudget.models.comparisons.predictor import item_means
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.laplace import marginal_and_mode
from judgebudget.models.systems.shared_answers import parted
from judgebudget.models.systems.tables import lay_out

# The columns that tell which answer a label is about.
_OF_LABELS = [CODE, BARE_CODE, "prompt_text", "context"]
# Before the model is trusted, every judge sees this many answers in all, and two of each system.
_OPENING, _OF_EACH = 24, 2
# A judge this much cheaper than the reference sees every labelled answer, to be calibrated.
_COMPANION = 0.1
# A plan covers this share of the calls, and of the money, so far. The refits are then so few that a
# campaign's time grows in step with its size, and it overshoots a goal by no more than that.
_ROUND = 0.05
# The fewest prompts that `Decide` asks about, even where no answer differs.
_FEWEST_PROMPTS = 5
# The golden ratio spreads any number of systems evenly over the order of the prompts.
_STAGGER = 0.6180339887498949


class SystemPlanner(AnswerPlanner):
    """A campaign that scores systems' answers."""

    question = SYSTEM_SCORE
    calls_per_worker = 4

    @classmethod
    def earlier_columns(
        cls, earlier: pd.DataFrame, items: pd.DataFrame, model: Any
    ) -> pd.DataFrame:
        """Keep also what tells which answer a label is about."""
        is_label = pd.Series(labelled(earlier, model.references), earlier.index)
        of_labels = earlier.filter(_OF_LABELS).where(is_label, axis=0).dropna(axis=1, how="all")
        return super().earlier_columns(earlier, items, model).join(of_labels)

    @classmethod
    def tidy_earlier(cls, stored: pd.DataFrame, items: pd.DataFrame, model: Any) -> Any:
        """Join labels to the answers that the campaign has now. The others stay in the ledger."""
        table = model.tidy(stored, items).drop(columns=_OF_LABELS, errors="ignore")
        return table if len(table) else None

    def scale_of(self, judge: str) -> tuple[float, float] | None:
        """Return the scale, which binds only the reference if there is one."""
        return self.model.scale if judge in (self.model.references or [judge]) else None

    def fit_items(self) -> pd.DataFrame:
        """Return the answers, less those to retired prompts."""
        return self.usable(self.items)

    def questions(self) -> float:
        """Return the number of different answers."""
        return float(
            self.active.sum() if self.content is None else len(np.unique(self.content[self.active]))
        )

    def sample(self, table: pd.DataFrame, failed: pd.DataFrame) -> pd.DataFrame:
        """Add the failed calls, and say that what was not asked is not missing."""
        table = pd.concat([table, failed], ignore_index=True) if len(failed) else table.copy()
        set_facts(table, failed={}, sampled=True)
        return table

    def with_texts(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the answers' texts, so that one that is given again is not judged anew."""
        if "text" not in self.items:
            return table
        at = self.positions(self.keys_of(table))
        texts = pd.Series(self.items["text"].to_numpy()[at], table.index).where(at >= 0)
        return table.assign(text=texts.fillna(table["text"]) if "text" in table else texts)

    def stated(self) -> list[str]:
        """Say what is assumed of equal texts, and that `Decide` leaves shared answers unjudged."""
        if not self.policy.pair or self.informative.all() or self.differing.all():
            return super().stated()
        return [
            *super().stated(),
            "The campaign asks only where the two systems' answers differ. That settles their "
            "difference, while their own scores may be far less certain.",
        ]

    def usable(self, table: pd.DataFrame) -> pd.DataFrame:
        """Leave out the retired prompts, and the answers that still lack some of their tries."""
        table = super().usable(table)
        if "score" in table and self._tries.k > 1:
            tries = table.groupby(["judge", "system", "prompt"], observed=True)["score"]
            table = table[tries.transform("size") >= self._tries.k]
        return table

    @cached_property
    def _tries(self) -> Repeats:
        return Repeats.parse(self.model.repeats or "mean")

    @cached_property
    def sign(self) -> int:
        """-1 where lower scores are better, and else 1."""
        return -1 if direction(self.model.lower_is_better, "", ()) else 1

    @cached_property
    def _laid_out(self) -> tuple[Grid, list[np.ndarray]]:
        earlier = [] if self.earlier is None else [super().usable(self.earlier)]
        grid, try_indices = lay_out(
            [self.fit_items(), *earlier], self.judges, self.model.covariates
        )
        return replace(grid, sampled=True), try_indices

    @property
    def grid(self) -> Grid:
        """All answers, with no scores yet."""
        return self._laid_out[0]

    @cached_property
    def in_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the grid has each system and each prompt of the layout; -1 for a retired prompt."""
        grid = self.grid
        layout = self.layout
        return grid.systems.get_indexer(layout.systems), grid.prompts.get_indexer(layout.prompts)

    @cached_property
    def earlier_scores(self) -> list[np.ndarray]:
        """The earlier scores' judges, tries and values, by position in the grid."""
        if self.earlier is None:
            return [np.empty(0, int)] * 3
        earlier = super().usable(self.earlier)
        judge = indexing.positions(earlier["judge"], self.judges)
        return [judge, self._laid_out[1][1], earlier["score"].to_numpy()]

    @cached_property
    def _earlier_calls(self) -> np.ndarray:
        """The earlier scores of each answer, whoever gave it, [judge, system, prompt]."""
        grid = self.grid
        judge, try_index, value = self.earlier_scores
        count = np.zeros((len(self.judges), grid.n_answers), np.int32)
        np.add.at(count, (judge, grid.identity[try_index]), ~np.isnan(value))
        return count[:, grid.identity.reshape(len(grid.systems), -1)[np.ix_(*self.in_grid)]]

    @cached_property
    def order(self) -> np.ndarray:
        """Each system's prompts in their turn, [system, turn].

        Shared prompts make differences precise. To measure all systems against a reference, though,
        different ones tell more about the judges.
        """
        apart = self.model.reference is not None and not (self.policy.top or self.policy.pair)
        return np.argsort(
            (self.turn + apart * _STAGGER * np.arange(len(self.running))[:, None]) % 1, axis=1
        )

    @cached_property
    def _is_reference(self) -> np.ndarray:
        return self.judges.isin(self.model.references)

    @cached_property
    def _opening(self) -> int:
        """The answers of each system in question that every judge sees first."""
        return max(_OF_EACH, math.ceil(_OPENING / self.in_question.sum()))

    @cached_property
    def _rule(self) -> Callable[[SystemCandidates], np.ndarray]:
        rule = self.policy.rule
        if self.policy.top is None:
            return RULES["uniform" if rule == "uniform" else "value"]
        return rule if callable(rule) else RULES[one_of(rule, "rule for systems", RULES)]

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        super().check(prices, budget)
        if self.earlier is not None and "system" not in self.earlier:
            raise JudgeBudgetError("Earlier scores of answers need the columns system and prompt.")
        if self.model.threshold is not None:
            raise JudgeBudgetError("A campaign has no threshold: have its judges pass and fail.")
        _ = self._rule, self.order, self.in_grid, self.sign
        if self.model.priors:  # Made-up scores show whether the Laplace fit covers them.
            ones = np.ones_like(self.grid.calls)
            data = self.model.with_meaning(replace(self.grid, calls=ones, means=1.0 * ones))
            marginal_and_mode(data.model, self.model.all_priors(data))
        if self._tries.k > self.repeats():
            raise JudgeBudgetError(
                f"{self._tries} takes a judge's calls as the tries, so it needs "
                f"max_repeats={self._tries.k} or more."
            )

    @cached_property
    def informative(self) -> np.ndarray:
        """Marks the prompts that are worth asking about, by their position in the layout.

        To `Decide`, a shared answer is a difference of zero. Only where hardly any answer differs
        does the model need a few shared ones, to know the scale of the scores.
        """
        is_weighted = (self.in_grid[1] >= 0) & (self.grid.weight[self.in_grid[1]] > 0)
        if not self.policy.pair:
            return is_weighted
        both = is_weighted & (self.layout.row[self.contenders] >= 0).all(axis=0)
        if both.sum() < LEAST_OVERLAP * (self.layout.row[self.contenders] >= 0).sum(axis=1).min():
            return is_weighted
        differing = both & self.differing
        shared = np.flatnonzero(both & ~differing)
        differing[
            shared[np.argsort(self.turn[shared])][: max(_FEWEST_PROMPTS - differing.sum(), 0)]
        ] = True
        return differing

    def _data(self, ended: np.ndarray) -> SystemData:
        """Lay out the earlier scores and these rows of the history, answered or failed."""
        layout = self.layout
        system, prompt = self.in_grid
        ended = ended[prompt[layout.prompt[ended["first"]]] >= 0]
        at = ended["first"]
        failed_as = self.model.failed_as
        try_index = system[layout.system[at]] * len(self.grid.prompts) + prompt[layout.prompt[at]]
        value = np.where(ended["state"] == State.ANSWERED, ended["value"], np.nan)
        judge, try_index, value = map(
            np.append, self.earlier_scores, (ended["judge"], try_index, value)
        )
        if failed_as is not None and not self._is_reference[judge].any():
            value = np.nan_to_num(value, nan=failed_as)
        if self._tries.kind != "mean" and len(value):
            table = pd.DataFrame({"judge": judge, "system": try_index, "prompt": 0, "score": value})
            tries = table.groupby(["judge", "system"])["score"].transform("size")
            table = table[tries >= self._tries.k]
            if len(table):
                table = reduce_tries(table, self._tries)
            judge, try_index, value = (
                table[name].to_numpy() for name in ("judge", "system", "score")
            )
        grid = parted(self.grid.scored(judge, try_index, value), self.model.references)
        return self.model.with_meaning(grid, lower_is_better=self.sign < 0)

    def _variances(self, fit: SystemFit, rng: np.random.Generator) -> Uncertainty:
        prompts = np.ones(len(self.grid.prompts), bool)
        if self.policy.pair:
            prompts = np.isin(np.arange(len(prompts)), self.in_grid[1][self.informative])
        return variances(fit, self.in_grid[0], prompts, rng)

    def _draws(self, data: SystemData, rng: np.random.Generator) -> np.ndarray:
        fit = quick_fit(self.model, data, 1000, rng)
        return fit.estimator.estimate(rng).draws[:, self.in_grid[0]]

    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        data = self._data(answered)
        if data.scored.any():
            draws = self._draws(data, rng)
        else:
            draws = np.full((2, len(self.running)), np.nan)
        return self.policy.measure(self.gains(draws))

    def imagine(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray] | None:
        """Make up passes and fails of systems whose rates spread by about a tenth."""
        if not self.policy.may_stop:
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
        goal[np.ix_(self.contenders, self.contenders)] = self.policy.loss(self.gains(draws))
        return goal

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next n calls, or a round of more, each allowing for those before it."""
        data = self._data(step.history.where(State.ANSWERED, State.FAILED))
        queues = PromptQueues(
            self, step, self.order, self.informative, self._tries.k, self._earlier_calls
        )
        state = self._before_any_fit(step, data, queues)
        grid = data.grid
        answered = grid.calls.reshape(len(self.judges), len(grid.systems), -1).sum(axis=2)
        answered = answered[:, self.in_grid[0]]
        heard = answered[state.counted]
        # Until the judges that count have been heard, a fit would only show the prior.
        opening = min(self._opening, self.informative.sum()) * self.in_question.sum()
        ready = heard.sum() >= max(min(_OPENING, opening) / 2, 1)
        if ready and (
            self.policy.may_stop or self._rule is value_rule or callable(self.policy.rule)
        ):
            # Each draw holds every prompt's effect, so there are fewer for many prompts.
            count = int(np.clip(1_000_000 // len(grid.prompts), 300, 1000))
            fit = quick_fit(self.model, data, count, step.rng, rough=True)
            uncertainty = self._variances(fit, step.rng)
            all_heard = heard[:, self.in_question].any(axis=0).all()
            if self.policy.may_stop:
                stop = self._stop(fit, uncertainty, all_heard, step.rng)
            else:
                stop = None
            if stop:
                return stop
            state = replace(
                state, goal=self._goal(uncertainty.draws), asked=answered, **uncertainty.fields
            )
            for row in step.history.where(State.OPEN):
                judge = row["judge"]
                system = self.layout.system[row["first"]]
                state.expect(judge, system, bool(state.counted[judge] and state.unseen[system]))
        rows = self._choose(step, state, queues, ready, n)
        if len(rows) <= n:
            return Proposal(rows)
        return Proposal(np.c_[rows[:, :2], np.ones(len(rows), int), rows[:, 3]], is_round=True)

    def _stop(
        self, rough: SystemFit, uncertainty: Uncertainty, all_heard: bool, rng: np.random.Generator
    ) -> Proposal | None:
        """Only the full fit may stop a campaign, and the rough one says when to try it."""
        data = rough.data
        seen = data.grid.by_cell(data.model.is_labelled[data.grid.identity])
        if not self.policy.pair:
            seen = seen.sum(axis=1)[self.in_grid[0]]
            if not all_heard or not self.goal_met(uncertainty.draws, seen):
                return None
            return self.goal_met(self._draws(data, rng), seen)
        prompts = self.in_grid[1][self.informative]
        seen = seen[self.in_grid[0][self.contenders]][:, prompts].sum(axis=1)
        enough = seen.min() >= min(FEWEST_TO_DECIDE, len(prompts))
        if data.corrects_judges:  # One system's labels serve both.
            enough = data.model.is_labelled.sum() >= 2 * FEWEST_TO_DECIDE
        reason = None
        allowed = Allowances(self.policy.max_missing)
        if enough:
            for fit in (rough, quick_fit(self.model, data, 2000, rng)):
                reason = self.policy.decided(Pair(fit, *self.policy.pair).overall(rng, allowed))
                if not reason:
                    break
        return Proposal(reason=reason) if reason else None

    def _choose(
        self, step: PolicyState, state: SystemCandidates, queues: PromptQueues, ready: bool, n: int
    ) -> np.ndarray:
        """Take the affordable call of highest utility, n times. Return rows of a `Proposal`."""
        by_value = self._rule is value_rule
        # Only under a reference do other systems tell anything about those in question.
        if self._is_reference.any() and ready and by_value:
            systems = self.running
        else:
            systems = self.in_question
        allowed = step.available[:, None] & systems
        tie_break = 1e-9 * step.rng.random(state.cost.shape)
        money = step.free
        rows: list[tuple[int, ...]] = []
        most = max(n, int(_ROUND * len(step.history)))
        while len(rows) < most and (len(rows) < n or step.free - money < _ROUND * step.used):
            possible = allowed & (queues.next >= 0)
            is_open = possible & (state.cost <= money)
            if not is_open.any():
                break
            state.fresh = state.counted[:, None] & ~queues.scored(state.counted)
            early = is_open & self.in_question & (state.asked < self._opening)
            if by_value and (early.any() or not ready):
                if early.any():
                    is_open = early
                utility = -(state.asked + 1) * np.sqrt(state.cost)
            else:
                utility = self._rule(state)
            utility = np.where(is_open, utility + tie_break * np.abs(utility), -np.inf)
            judge, system = divmod(int(utility.argmax()), len(systems))
            if by_value and self._is_reference[judge]:
                behind = _companions(state, possible, judge, system)
                if behind.any():
                    judge = int(behind.argmax())
            rows.append((judge, queues.take(judge, system), -1, 0))
            money -= state.cost[judge, system]
            state.expect(judge, system, bool(state.fresh[judge, system]))
        return np.array(rows, int).reshape(-1, 4)

    def _before_any_fit(
        self, step: PolicyState, data: SystemData, queues: PromptQueues
    ) -> SystemCandidates:
        """Return what a rule sees before any fit."""
        rows = self.in_grid[0]
        size = len(self.running)
        n_prompts = len(data.grid.prompts)
        if data.model.has_reference or (self._is_reference & step.available).any():
            counted = self._is_reference
        else:
            counted = step.available | data.model.scoring
        calls = data.grid.calls[counted].reshape(-1, len(data.grid.systems), n_prompts)[:, rows]
        means = np.nan_to_num(
            data.grid.means[counted].reshape(-1, len(data.grid.systems), n_prompts)[:, rows]
        )
        plain_mean = (calls * means).sum(axis=(0, 2)) / np.maximum(calls.sum(axis=(0, 2)), 1)
        low, high = self.model.scale or (means.min(), max(means.max(), means.min() + 1))
        cost = item_means(step.costs.T, self.layout.system).T
        return SystemCandidates(
            cost=cost,
            asked=queues.count.sum(axis=2),
            plain_mean=((plain_mean - low) if self.sign > 0 else (high - plain_mean))
            / (high - low),
            counted=counted,
            fresh=cost > 0,
            goal=np.eye(size),
            cov=np.eye(size),
            unseen=np.full(size, n_prompts),
            noise=np.ones(size),
            gaps=np.zeros_like(cost),
            n_prompts=n_prompts,
        )


def _companions(
    state: SystemCandidates, is_open: np.ndarray, judge: int, system: int
) -> np.ndarray:
    """Mark the cheap judges who have not yet seen the answer that the reference would see next."""
    cheap = state.cost[:, system] <= _COMPANION * state.cost[judge, system]
    return is_open[:, system] & cheap & (state.asked[:, system] <= state.asked[judge, system])
