"""The policy for scores."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import xarray as xr

from judgebudget.allocation import published, sequential
from judgebudget.allocation.planner import expected_error
from judgebudget.allocation.variance import ScorePosterior
from judgebudget.campaign.ledger import State
from judgebudget.campaign.setup import WAITING, PolicyState, Proposal, Setup
from judgebudget.data.checks import norm_order, one_of, positive
from judgebudget.errors import JudgeBudgetError
from judgebudget.models import ScoreModel
from judgebudget.models.scores.cells import Cells
from judgebudget.posterior.write import sampled

_PILOT, _MAIN = 0, 1


@dataclass(frozen=True)
class MinError:
    """Spend on the calls that cut the error of the scores most.

    Parameters
    ----------
    p : float
        The norm of the error, from 1 (mean absolute error) to inf (the worst item).
    rule : {"posterior", "est_ivwe", "uniform"}
        "posterior" refits in about a dozen growing rounds and uses every score. "est_ivwe" is the
        two-phase method of Lee et al. (arXiv 2605.23362). "uniform" asks every judge equally often.
    target_error : float, optional
        For the posterior rule: stop once the expected error, as in `error_for_budget`, is this low.
        If these judges could never reach it, warn, and stop near what they can reach.
    variant : {"bounded", "gaussian"}
        EST-IVWE's variant.
    pooled : bool
        Let EST-IVWE's estimate use both phases.
    """

    p: float = 2
    rule: str = "posterior"
    _: KW_ONLY
    target_error: float | None = None
    variant: str = "bounded"
    pooled: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", norm_order(self.p))
        one_of(self.rule, "rule", ("posterior", "est_ivwe", "uniform"))
        one_of(self.variant, "variant", ("bounded", "gaussian"))
        if self.target_error is not None:
            object.__setattr__(self, "target_error", positive(self.target_error, "target_error"))
            if self.rule != "posterior":
                raise JudgeBudgetError("Only rule='posterior' can stop at a target_error.")

    @property
    def _est_ivwe(self) -> published.EstIvwe:
        return published.EstIvwe(self.p, self.variant, self.pooled)

    def check(self, setup: Setup, prices: np.ndarray, budget: float) -> None:
        """Refuse a campaign that could not take its first step."""
        model = setup.model
        if not isinstance(model, ScoreModel):
            raise JudgeBudgetError("MinError needs a ScoreModel; a BradleyTerry goes with TopK.")
        model.check_size(len(setup.ids), len(setup.judges))
        if self.rule == "est_ivwe":
            self._est_ivwe.pilot_calls(len(setup.ids), prices, budget)
        if self.rule == "posterior":
            model.check_laplace(model.with_meaning(_cells(setup, None)))

    def measure(
        self, setup: Setup, answered: np.ndarray, rng: np.random.Generator
    ) -> dict[str, float]:
        """Return how good the answer is expected to be."""
        return {"expected_error": expected_error(_fit(setup, answered, rng).variance, self.p)}

    def propose(self, step: PolicyState, n: int) -> Proposal:
        """Return the next round, whatever n is; the campaign hands it out n calls at a time."""
        setup, history = step.setup, step.history
        answered, pending = history.where(State.ANSWERED), _counts(setup, history.where(State.OPEN))
        have = _cells(setup, answered).calls + pending
        capacity, costs = _capacity(step, have), step.costs.T
        if self.rule == "uniform":
            used = np.flatnonzero(step.available)
            total = step.free + (have * costs)[:, used].sum()
            calls = np.zeros(have.shape, int)
            calls[:, used] = published.uniform_allocation(len(have), costs[:, used], total)
            return _proposal(np.clip(calls - have, 0, capacity), step)
        if self.rule == "est_ivwe":
            return self._published_round(step, have, capacity)
        size = sequential.round_budget(costs[:, step.available], step.used, step.free)
        if not (have - pending).any():
            return _proposal(sequential.opening_round(costs, size, have, capacity, step.rng), step)
        state = _fit(setup, answered, step.rng)
        caution = None
        if self.target_error is not None:
            error = expected_error(state.variance, self.p)
            if error <= self.target_error:
                return Proposal(reason=f"the goal is met: the expected error is {error:.3g}")
            least = expected_error(state.at_noise().variance(capacity.clip(max=1e6)), self.p)
            if least > self.target_error and have.any(axis=1).all():
                caution = (
                    f"More calls to these judges cannot reach an error of {self.target_error:g}: "
                    f"endless ones would leave about {least:.3g}. Add a judge, or trusted scores."
                )
                if error < 1.1 * least:
                    return Proposal(reason=caution, caution=caution)
            # Error falls about as the root of the spend; go half of the way, to avoid overshooting.
            share = max(((error / self.target_error) ** 2 - 1) / 2, 0.03)
            size = min(size, max(share * (have * costs).sum(), costs.max()))
        calls = sequential.posterior_round(
            state, pending, costs, size, step.free - size, self.p, capacity
        )
        return replace(_proposal(calls, step), caution=caution)

    def _published_round(
        self, step: PolicyState, have: np.ndarray, capacity: np.ndarray
    ) -> Proposal:
        rows, costs = step.history.rows, step.costs.T
        if not (rows["phase"] == _MAIN).any():
            each = self._est_ivwe.pilot_calls(len(have), costs, step.used + step.free, strict=False)
            if (calls := np.clip(each - have, 0, capacity)).any():
                return _proposal(calls, step, _PILOT)
            if (rows["state"] == State.OPEN).any():
                return Proposal(reason=WAITING)
        variances = self._phases(step.setup, step.history.where(State.ANSWERED))[2]
        possible = (capacity > 0) & (costs <= step.free)
        items = np.flatnonzero(possible.any(axis=1))
        calls = np.zeros(have.shape, int)
        if len(items):
            variances = np.where(possible, variances, np.inf)[items]
            calls[items] = published.oracle_allocation(variances, costs[items], step.free, self.p)
        return _proposal(np.minimum(calls, capacity), step)

    def _phases(self, setup: Setup, answered: np.ndarray) -> tuple[Cells, Cells, np.ndarray]:
        """Return the cells of phase I and of both phases, and the variances that phase I gives."""
        pilot = _cells(setup, answered[answered["phase"] == _PILOT])
        width = pilot.scale[1] - pilot.scale[0]
        return (
            pilot,
            _cells(setup, answered),
            self._est_ivwe.variances(pilot.calls, pilot.squares, width),
        )

    def published_estimates(self, setup: Setup, answered: np.ndarray) -> np.ndarray:
        """Return EST-IVWE's own estimate of each item."""
        pilot, both, variances = self._phases(setup, answered)
        first = pilot.calls, pilot.calls * pilot.means
        second = (
            both.calls - first[0],
            (both.calls * both.means - first[1]) * (both.calls > first[0]),
        )
        return self._est_ivwe.estimate(first, second, variances)


def _cells(setup: Setup, answered: np.ndarray | None) -> Cells:
    """Reduce the earlier scores and these answers."""
    columns = setup.earlier_scores
    if answered is not None:
        columns = tuple(
            np.append(old, answered[n]) for old, n in zip(columns, ("first", "judge", "value"))
        )
    item, judge, score = columns
    return Cells.from_scores(setup.ids, setup.judges, item, judge, score, setup.model.scale)


def _fit(setup: Setup, answered: np.ndarray, rng: np.random.Generator) -> ScorePosterior:
    model = setup.model
    data = model.with_meaning(_cells(setup, answered))
    draws, moments = model.approximate(data, 200 if data.cells.calls.size < 1e5 else 50, rng)
    constant, dims = model.to_dataset(data), model.variables(data)
    posterior = sampled({name: draws[name][None] for name in dims}, dims, constant)
    tree = xr.DataTree.from_dict(
        {"posterior": posterior, "laplace": moments, "constant_data": constant}
    )
    return ScorePosterior.read(tree, "score", "noise_sd")


def _counts(setup: Setup, rows: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(setup.ids), len(setup.judges)), int)
    np.add.at(counts, (rows["first"], rows["judge"]), 1)
    return counts


def _capacity(step: PolicyState, have: np.ndarray) -> np.ndarray:
    """Return how many more calls each cell can take."""
    capacity = np.where(step.deterministic, 1 - have, np.inf)
    for judge, rows in step.stock.items():
        stock = np.bincount(rows[:, 0], rows[:, 2], len(have))
        capacity[:, judge] = stock - _counts(step.setup, step.history.rows)[:, judge]
    judges, items, _ = step.hopeless().T
    capacity[items, judges] = 0
    return np.where(step.available, capacity.clip(0), 0)


def _proposal(calls: np.ndarray, step: PolicyState, phase: int = _MAIN) -> Proposal:
    """List a round's cells in random order, so that a round cut short is still a fair sample."""
    item, judge = np.nonzero(calls)
    rows = np.column_stack([judge, item, calls[item, judge].astype(int), np.full(len(item), phase)])
    return Proposal(rows[step.rng.permutation(len(rows))])
