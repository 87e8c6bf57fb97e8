"""How a campaign of comparisons chooses its pairs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition.batch import PairConstraints, Pairs, choose
from judgebudget.acquisition.quality import QualityPosterior
from judgebudget.acquisition.rules import as_rule
from judgebudget.campaign.planning.answer_pairs import normal_posterior
from judgebudget.campaign.planning.planner import Planner, PolicyState, Proposal
from judgebudget.campaign.planning.questions import PAIR
from judgebudget.campaign.planning.requests import State
from judgebudget.decisions.rankings import top_k
from judgebudget.errors import JudgeBudgetError, warn
from judgebudget.io.checks import top_size
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.design import ItemDesign, Verdicts, encode
from judgebudget.models.features import reading

# How near the reachable recall counts as having got there.
_MARGIN = 0.03


class PairPlanner(Planner):
    """A campaign that compares items."""

    question = PAIR

    @cached_property
    def encoded(self) -> tuple[ItemDesign, Verdicts]:
        """The design, with the items' covariates, and the earlier verdicts."""
        model = self.model
        design, verdicts = encode(None, self.items, self.judges, model.covariates, model.features)
        if self.earlier is not None:
            _, verdicts = encode(self.earlier, self.items, self.judges, ())
        return design, verdicts

    @cached_property
    def prompt(self) -> np.ndarray | None:
        """A number for each item's prompt, if they differ."""
        codes, prompts = pd.factorize(self.items.get("prompt", pd.Series()))
        return codes if len(prompts) > 1 else None

    @cached_property
    def group(self) -> pd.Series | None:
        """Each item's group, if each group is to have a top of its own."""
        by = self.policy.by
        if by is None:
            return None
        design = self.encoded[0]
        column = reading.item_column(by, self.items, [], len(self.items))
        if column is None:
            raise JudgeBudgetError(f"The items have no column {by!r} to be grouped by.")
        first_form = np.unique(design.item_index, return_index=True)[1]
        return pd.Series(reading.as_groups(by, column).values[first_form], design.items, name=by)

    def fit_items(self) -> pd.DataFrame:
        """Return the items. Groups with tops of their own are not meant to meet, like prompts."""
        if self.group is None or self.prompt is not None:
            return self.items
        return self.items.assign(prompt=self.group.to_numpy()[self.encoded[0].item_index])

    def answer(self, posterior: xr.DataTree, answered: np.ndarray) -> pd.DataFrame:
        """Return the top k."""
        return top_k(posterior, self.policy.k, by=self.group)

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        running = self.ranked[self.active].unique()
        most = len(running) if self.group is None else self.group[running].value_counts().max()
        top_size(self.policy.k, most)
        as_rule(self.policy.rule)
        if self.prompt is not None and self.group is None:
            warn(
                "The items answer different prompts, "
                "and only those with the same one are compared. "
                "For the best of each, give by='prompt'. "
                "To rank systems over several prompts, use answers= in place of items=."
            )
        self.model.gaussian(self.model.reduce(*self.encoded))

    def fit(
        self, answered: np.ndarray, unranked: np.ndarray | None = None
    ) -> tuple[QualityPosterior, ComparisonData]:
        """Fit the earlier verdicts and these answers."""
        design, earlier = self.encoded
        size = len(answered)
        columns = (answered[name] for name in ("first", "second", "judge", "value"))
        old = (earlier.first, earlier.second, earlier.judge, earlier.p_first)
        optional = ((earlier.weight, 1.0), (earlier.order_known, True), (earlier.prompt, -1))
        verdicts = Verdicts(
            *map(np.concatenate, zip(old, columns)),
            *(None if a is None else np.append(a, np.full(size, new)) for a, new in optional),
        )
        data = self.model.reduce(design, verdicts)
        out = ~self.active if unranked is None else ~self.active | unranked
        forms_left = np.bincount(design.item_index, ~out)
        normal = normal_posterior(self.model, data, out=forms_left == 0)
        if self.group is not None:
            normal = replace(normal, group=self.group.to_numpy())
        return normal, data

    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return {"expected_recall": self.fit(answered)[0].recall(self.policy.k, rng)}

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next n pairs."""
        answered = step.history.where(State.ANSWERED)
        normal, data = self.fit(answered, step.failures.refused[step.available].all(axis=0))
        caution = None
        target = self.policy.target_recall
        if target is not None and len(data.rows.first):
            recall = normal.recall(self.policy.k, step.rng, 2000)
            if recall >= target:
                return Proposal(reason=f"the goal is met: the expected recall is {recall:.2f}")
            most = normal.reachable_recall(self.policy.k, np.flatnonzero(step.available), step.rng)
            if most < target - _MARGIN and len(answered) >= 2 * len(normal.item_index):
                caution = (
                    f"More verdicts from these judges cannot reach a recall of {target:g}: endless "
                    f"ones would give about {most:.2f}. Add trusted verdicts (reference=)."
                )
                if recall > most - _MARGIN:
                    return Proposal(reason=caution, caution=caution)
        chosen = choose(
            normal,
            self._constraints(step, data),
            as_rule(self.policy.rule),
            self.policy.k,
            n,
            step.rng,
        )
        rows = np.column_stack([chosen.judge, chosen.first, chosen.second, 0 * chosen.judge])
        return Proposal(rows, caution=caution)

    def _constraints(self, step: PolicyState, data: ComparisonData) -> PairConstraints:
        history = step.history
        earlier = self.encoded[1]
        once = np.where(step.deterministic | data.deterministic, 1, np.inf)
        repeats = np.where(step.available, self.policy.max_repeats or once, 0)
        issued = _pairs(history.where(State.OPEN, State.ANSWERED))
        if earlier.prompt is None:
            issued += Pairs(
                earlier.first, earlier.second, earlier.judge, np.ones(len(earlier.first))
            )
        judge, first, second = step.failures.hopeless.T
        left = Pairs()
        for j, rows in step.stock.items():
            left += Pairs(rows[:, 0], rows[:, 1], np.full(len(rows), j), rows[:, 2])
        if step.stock:
            left += _pairs(history.rows, -1.0)
        barred = Pairs(first, second, judge, np.ones(len(judge)))
        pending = _pairs(history.where(State.OPEN))
        capacity = None
        failures = step.failures
        if failures.suspect.any() or len(self.retired):
            # An item that has only ever failed gets one try at a time.
            out = np.zeros(failures.suspect.shape)
            out[pending.judge, pending.first] = out[pending.judge, pending.second] = 1
            capacity = np.where(
                failures.refused | ~self.active, 0, np.where(failures.suspect, 1 - out, np.inf)
            )
        return PairConstraints(
            costs=step.costs,
            budget=step.free,
            repeats=repeats,
            asked=issued,
            pending=pending,
            barred=barred,
            stock=left,
            limited=tuple(step.stock),
            capacity=capacity,
            group=self.prompt,
        )


def _pairs(rows: np.ndarray, value: float = 1.0) -> Pairs:
    return Pairs(rows["first"], rows["second"], rows["judge"], np.full(len(rows), value))
