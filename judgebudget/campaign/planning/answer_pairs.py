"""How a campaign over systems' answers chooses pairs: first the two systems, then their prompt."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from judgebudget.acquisition.batch import PairConstraints, Pairs, choose
from judgebudget.acquisition.quality import QualityPosterior, normal_draws
from judgebudget.acquisition.rules import as_rule, global_rule, round_robin_rule
from judgebudget.campaign.planning.answer_planner import AnswerPlanner
from judgebudget.campaign.planning.planner import PolicyState, Proposal
from judgebudget.campaign.planning.prompt_chooser import PromptChooser
from judgebudget.campaign.planning.questions import PAIR
from judgebudget.campaign.planning.requests import State
from judgebudget.decisions.standings.verdicts import win_rates
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.text import item_covariate
from judgebudget.models import indexing
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.design import ItemDesign, Verdicts
from judgebudget.models.comparisons.predictor import item_means

# An item that is out of the running is put this many logits down, far from any cut.
_OUT = 30


def normal_posterior(model: Any, data: ComparisonData, out: np.ndarray) -> QualityPosterior:
    """Fit quickly, and keep the items that are `out` away from the top."""
    terms = model.gaussian(data)
    design = data.design
    terms.mean[np.flatnonzero(out)] -= _OUT
    return QualityPosterior(terms, design.item_index, design.x, data.trusted)


class AnswerPairPlanner(AnswerPlanner):
    """A campaign that compares two systems' answers to one prompt."""

    question = PAIR

    @cached_property
    def covariates(self) -> dict[str, np.ndarray]:
        """Each answer's covariates."""
        return {name: item_covariate(self.items, name) for name in self.model.covariates}

    @cached_property
    def encoded(self) -> tuple[ItemDesign, np.ndarray]:
        """The design, whose items are the systems, and each answer's standardised covariates."""
        unit = np.array([indexing.unit(name, values) for name, values in self.covariates.items()])
        centred = np.array([values - values.mean() for values in self.covariates.values()])
        x = centred.reshape(len(unit), len(self.items)).T / unit
        systems = self.layout.systems
        means = item_means(x, self.layout.system)
        item_of_form = np.arange(len(systems))
        names = tuple(self.covariates)
        return ItemDesign(systems, systems, item_of_form, self.judges, names, means, unit), x

    @cached_property
    def earlier_rows(self) -> dict[str, np.ndarray]:
        """The earlier verdicts, in the columns of the history."""
        table = self.earlier
        if table is None:
            return {name: np.empty(0, int) for name in ("first", "second", "judge", "value")}
        if "prompt" not in table:
            raise JudgeBudgetError("Earlier verdicts on answers need a column prompt.")
        rows = {
            "judge": indexing.positions(table["judge"], self.judges),
            "value": table["p_first"].to_numpy(),
        }
        for side in ("first", "second"):
            keys = list(zip(table[side], table["prompt"]))
            rows[side] = self.positions(keys)
            if (rows[side] < 0).any():
                raise JudgeBudgetError(
                    "The answers lack "
                    f"{listing({keys[i] for i in np.flatnonzero(rows[side] < 0)})}."
                )
        return rows

    def fit_items(self) -> pd.DataFrame:
        """Return the systems."""
        return pd.DataFrame({"item": self.layout.systems})

    def fit_columns(self, rows: Any) -> dict[str, np.ndarray]:
        """Return the covariates of the two answers shown."""
        return {
            f"{side}_{name}": values[rows[side]]
            for name, values in self.covariates.items()
            for side in self.sides
        }

    def earlier_table(self) -> pd.DataFrame:
        """Return the earlier verdicts with their answers' covariates."""
        return super().earlier_table().assign(**self.fit_columns(self.earlier_rows))

    def questions(self) -> float:
        """Return the number of pairs of different answers to one prompt."""
        count = (self.layout.row >= 0).sum(axis=0)
        return float(count @ (count - 1) / 2)

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        super().check(prices, budget)
        _ = self._rule
        if self.model.features:
            raise JudgeBudgetError("Features describe items, and a campaign of answers= has none.")
        if not self.questions():
            raise JudgeBudgetError("No two systems have answered the same prompt.")
        self._fit(np.empty(0, [(name, int) for name in (*self.earlier_rows, "source")]))

    @cached_property
    def _rule(self) -> Any:
        if self.policy.top:
            return as_rule(self.policy.rule)
        return round_robin_rule if self.policy.rule == "uniform" else global_rule

    def _fit(self, answered: np.ndarray) -> QualityPosterior:
        design, x = self.encoded
        layout = self.layout
        old = self.earlier_rows
        first, second, judge, value = (
            np.append(old[name], answered[name]) for name in ("first", "second", "judge", "value")
        )
        if self.earlier is None:
            earlier = pd.DataFrame(index=range(len(old["first"])))
        else:
            earlier = self.earlier
        weight = np.append(
            np.broadcast_to(earlier.get("weight", 1.0), len(earlier)), np.ones(len(answered))
        )
        ordered = np.append(
            np.broadcast_to(earlier.get("order_known", True), len(earlier)), answered["source"] != 0
        )
        kept = (layout.row >= 0).any(axis=0)[layout.prompt[first]]
        first = first[kept]
        second = second[kept]
        verdicts = Verdicts(
            first=layout.system[first],
            second=layout.system[second],
            judge=judge[kept],
            p_first=value[kept].astype(float),
            weight=weight[kept],
            order_known=ordered[kept],
            prompt=layout.prompt[first],
            difference=x[first] - x[second],
        )
        return normal_posterior(self.model, self.model.reduce(design, verdicts), ~self.running)

    def _win_rates(self, normal: QualityPosterior, rng: np.random.Generator) -> np.ndarray:
        draws = normal_draws(*normal.quality, 4000 if self.policy.pair else 1000, rng)
        draws[:, self.running] = win_rates(draws[:, self.running])
        return draws

    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return self.policy.measure(self.gains(self._win_rates(self._fit(answered), rng)))

    def imagine(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray] | None:
        """Make up verdicts on systems whose win rates spread by about a tenth."""
        quality = rng.normal(0, 0.4, len(self.layout.systems))[self.layout.system]
        if not self.policy.may_stop:
            return None
        return lambda rows: (
            1.0 * (rng.random(len(rows)) < expit(quality[rows["first"]] - quality[rows["second"]]))
        )

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next n pairs of answers."""
        answered = step.history.where(State.ANSWERED)
        layout = self.layout
        normal = self._fit(answered)
        if self.policy.may_stop and len(answered):
            shown = np.unique(np.r_[answered["first"], answered["second"]])
            seen = np.bincount(layout.system[shown], minlength=len(layout.systems))
            met = self.goal_met(self._win_rates(normal, step.rng), seen)
            if met:
                return met
        prompts = PromptChooser(self, step, self.earlier_rows)
        costs = item_means(step.costs.T, layout.system).T
        issued = self._pairs(step.history.where(State.OPEN, State.ANSWERED))
        pending = self._pairs(step.history.where(State.OPEN))
        barred = Pairs()
        left = step.free
        rows: list[tuple[int, ...]] = []
        capacity = np.where(step.available[:, None] & self.in_question, np.inf, 0)
        repeats = np.full(len(costs), np.inf)
        while len(rows) < n:
            limits = PairConstraints(
                costs, left, repeats, issued, pending, barred, capacity=capacity, exclusive=False
            )
            chosen = choose(
                normal, limits, self._rule, self.policy.top or 1, n - len(rows), step.rng
            )
            if not len(chosen.first):
                break
            for judge, a, b in zip(chosen.judge, chosen.first, chosen.second):
                answers = prompts.take(judge, a, b)
                if answers is None:
                    barred += Pairs(np.r_[a, b], np.r_[b, a], np.r_[judge, judge], np.ones(2))
                    continue
                rows.append((judge, *answers, 0))
                new = Pairs(np.r_[a], np.r_[b], np.r_[judge], np.ones(1))
                left = left - costs[judge, [a, b]].mean()
                issued = issued + new
                pending = pending + new
        return Proposal(np.array(rows, int).reshape(-1, 4))

    def _pairs(self, rows: np.ndarray) -> Pairs:
        system = self.layout.system
        return Pairs(
            system[rows["first"]], system[rows["second"]], rows["judge"], np.ones(len(rows))
        )
