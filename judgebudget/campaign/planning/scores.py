"""How a campaign of scores chooses its calls."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.allocation import published, sequential
from judgebudget.allocation.budgets import expected_error
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.allocation.variance import ReferenceVariance
from judgebudget.campaign.planning.planner import WAITING, Planner, PolicyState, Proposal
from judgebudget.campaign.planning.questions import SCORE
from judgebudget.campaign.planning.requests import State
from judgebudget.decisions.scores import estimates
from judgebudget.models import indexing
from judgebudget.models.features.design import Feature
from judgebudget.models.features.reading import read_features
from judgebudget.models.scores.cells import Cells
from judgebudget.models.scores.data import ScoreData
from judgebudget.posterior.write import sampled

_PILOT, _MAIN = 0, 1


class ScorePlanner(Planner):
    """A campaign that scores items."""

    question = SCORE
    calls_per_worker = 32

    @property
    def _est_ivwe(self) -> published.EstIvwe:
        return published.EstIvwe(self.policy.p, self.policy.variant, self.policy.pooled)

    def check(self, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        model = self.model
        model.check_size(len(self.ids), len(self.judges))
        if self.policy.rule == "est_ivwe":
            self._est_ivwe.pilot_calls(len(self.ids), prices, budget)
        if self.policy.rule == "posterior":
            data = self._reduce(None)
            model.marginal(data)

    def measure(self, answered: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return {"expected_error": expected_error(self._fit(answered, rng).variance, self.policy.p)}

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next round, whatever n is; the campaign hands it out n calls at a time."""
        history = step.history
        answered = history.where(State.ANSWERED)
        pending = self._counts(history.where(State.OPEN))
        have = self._cells(answered).calls + pending
        capacity = self._capacity(step, have)
        costs = step.costs.T
        if self.policy.rule == "uniform":
            used = np.flatnonzero(step.available)
            total = step.free + (have * costs)[self.active][:, used].sum()
            calls = np.zeros(have.shape, int)
            at = np.ix_(self.active, used)
            calls[at] = published.uniform_allocation(int(self.active.sum()), costs[at], total)
            return _proposal(np.clip(calls - have, 0, capacity), step)
        if self.policy.rule == "est_ivwe":
            return self._published_round(step, have, capacity)
        size = sequential.round_budget(costs[:, step.available], step.used, step.free)
        if not (have - pending).any():
            return _proposal(sequential.opening_round(costs, size, have, capacity, step.rng), step)
        state = self._fit(answered, step.rng)
        caution = None
        in_all = step.free
        target = self.policy.target_error
        if target is not None:
            counted = self.active & ~step.failures.refused[step.available].all(axis=0)
            error = expected_error(state.variance[counted], self.policy.p)
            if error <= target:
                return Proposal(reason=f"the goal is met: the expected error is {error:.3g}")
            planned = state.at_noise()
            left = planned.variance(capacity.clip(max=1e6))
            if (
                isinstance(planned, ReferenceVariance)
                and not capacity[:, planned.is_reference].any()
            ):
                # Only labels would remove the uncertainty of the regression itself.
                left = left + (state.variance - planned.variance()).clip(0)
            least = expected_error(left[counted], self.policy.p)
            if least > target and have.any(axis=1)[counted].all():
                caution = (
                    f"More calls to these judges cannot reach an error of {target:g}: "
                    f"endless ones would leave about {least:.3g}. Add a judge, or trusted scores."
                )
                if error < 1.1 * least:
                    return Proposal(reason=caution, caution=caution)
            # Error falls about as the root of the spend; go half of the way, to avoid overshooting.
            share = max(((error / target) ** 2 - 1) / 2, 0.03)
            size = min(size, max(share * (have * costs).sum(), costs.max()))
            if state.linearised is not None:  # No labels are bought for money that will be kept.
                in_all = min(in_all, size + 2 * share * (have * costs).sum())
        calls = sequential.posterior_round(
            state, pending, costs, size, in_all - size, self.policy.p, capacity
        )
        return replace(_proposal(calls, step), caution=caution)

    def _published_round(
        self, step: PolicyState, have: np.ndarray, capacity: np.ndarray
    ) -> Proposal:
        rows = step.history.rows
        costs = step.costs.T
        if not (rows["phase"] == _MAIN).any():
            each = self._est_ivwe.pilot_calls(len(have), costs, step.used + step.free, strict=False)
            calls = np.clip(each - have, 0, capacity)
            if calls.any():
                return _proposal(calls, step, _PILOT)
            if (rows["state"] == State.OPEN).any():
                return Proposal(reason=WAITING)
        variances = self._phases(step.history.where(State.ANSWERED))[2]
        possible = (capacity > 0) & (costs <= step.free)
        items = np.flatnonzero(possible.any(axis=1))
        calls = np.zeros(have.shape, int)
        if len(items):
            variances = np.where(possible, variances, np.inf)[items]
            calls[items] = published.oracle_allocation(
                variances, costs[items], step.free, self.policy.p
            )
        return _proposal(np.minimum(calls, capacity), step)

    def _phases(self, answered: np.ndarray) -> tuple[Cells, Cells, np.ndarray]:
        """Return the cells of phase I and of both phases, and the variances that phase I gives."""
        pilot = self._cells(answered[answered["phase"] == _PILOT])
        width = pilot.scale[1] - pilot.scale[0]
        variances = self._est_ivwe.variances(pilot.calls, pilot.squares, width)
        return pilot, self._cells(answered), variances

    def answer(self, posterior: xr.DataTree, answered: np.ndarray) -> pd.DataFrame:
        """Return the estimates, with EST-IVWE's own where that is the rule."""
        if self.policy.rule != "est_ivwe":
            return estimates(posterior)
        pilot, both, variances = self._phases(answered)
        first = pilot.calls, pilot.calls * pilot.means
        second = (
            both.calls - first[0],
            (both.calls * both.means - first[1]) * (both.calls > first[0]),
        )
        published_estimate = pd.Series(self._est_ivwe.estimate(first, second, variances), self.ids)
        return estimates(posterior).assign(ivwe=published_estimate)

    def _scores(self, answered: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Return the items, judges and values of the earlier scores and these answers."""
        if answered is None:
            return self.earlier_scores
        new = (answered[name] for name in ("first", "judge", "value"))
        return tuple(map(np.append, self.earlier_scores, new))

    def _cells(self, answered: np.ndarray) -> Cells:
        item, judge, score = self._scores(answered)
        return Cells.from_scores(self.ids, self.judges, item, judge, score, self.model.scale)

    def _reduce(self, answered: np.ndarray | None) -> ScoreData:
        x = self.model.item_covariates(self.items, pd.DataFrame(), np.empty(0, int), len(self.ids))
        data = self.model.reduce(self.ids, self.judges, *self._scores(answered), x)
        return self.model.with_features(data, self._features)

    @cached_property
    def _features(self) -> tuple[Feature, ...]:
        return read_features(self.model.features, self.items, [], len(self.ids))

    def _fit(self, answered: np.ndarray, rng: np.random.Generator) -> ScorePosterior:
        model = self.model
        data = self._reduce(answered)
        draws, moments = model.approximate(data, 200 if data.cells.calls.size < 1e5 else 50, rng)
        constant = data.to_dataset()
        dims = model.variables(data)
        posterior = sampled({name: draws[name][None] for name in dims}, dims, constant)
        groups = {"posterior": posterior, "laplace": moments, "constant_data": constant}
        tree = xr.DataTree.from_dict(groups | model.fitted_groups(data, posterior, True))
        return ScorePosterior.read(tree, "score", "noise_sd")

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(self.ids), len(self.judges)), int)
        np.add.at(counts, (rows["first"], rows["judge"]), 1)
        return counts

    def _capacity(self, step: PolicyState, have: np.ndarray) -> np.ndarray:
        """Return how many more calls each cell can take."""
        capacity = np.where(step.deterministic, 1 - have, np.inf)
        for judge, rows in step.stock.items():
            stock = np.bincount(rows[:, 0], rows[:, 2], len(have))
            capacity[:, judge] = stock - self._counts(step.history.rows)[:, judge]
        # A cell that has only failed gets one more try, or none.
        capacity = np.where(step.failures.suspect.T, np.minimum(capacity, 1 - have), capacity)
        capacity[step.failures.refused.T] = capacity[~self.active] = 0
        if self.policy.max_repeats:
            capacity = np.minimum(capacity, self.policy.max_repeats - have)
        return np.where(step.available, capacity.clip(0), 0)

    @cached_property
    def earlier_scores(self) -> tuple[np.ndarray, ...]:
        """The earlier scores' items, judges and values."""
        table = self.earlier
        if table is None:
            return np.empty(0, int), np.empty(0, int), np.empty(0)
        where = (
            indexing.positions(table["item"], self.ids),
            indexing.positions(table["judge"], self.judges),
        )
        return *where, table["score"].to_numpy()


def _proposal(calls: np.ndarray, step: PolicyState, phase: int = _MAIN) -> Proposal:
    """List a round's cells in random order, so that a round cut short is still a fair sample."""
    item, judge = np.nonzero(calls)
    rows = np.column_stack([judge, item, calls[item, judge].astype(int), np.full(len(item), phase)])
    return Proposal(rows[step.rng.permutation(len(rows))], is_round=True)
