"""What a campaign is to achieve. Each job's `planning` module says how."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from judgebudget.acquisition.rules import RULES, Rule
from judgebudget.allocation.budgets import expected_error
from judgebudget.allocation.systems import top_goal
from judgebudget.decisions.differences import Difference
from judgebudget.decisions.gate.assessment import allowances, check_question
from judgebudget.decisions.standings.draws import check_margin
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import norm_order, one_of, positive, probability, top_size, whole
from judgebudget.posterior import ranks

# Looking after every batch gives chance many tries. With the error of one look cut by this factor,
# wrong verdicts at the margin stay near the rate of a single test; see docs/benchmarks.md.
_STRICTER = 10


class Policy:
    """A goal. `gains` are draws of the scores in question, [draw, system], with higher better."""

    rule: Any
    max_repeats: int | None

    def __post_init__(self) -> None:
        if self.max_repeats is not None:
            object.__setattr__(self, "max_repeats", whole(self.max_repeats, "max_repeats"))

    @property
    def top(self) -> int | None:
        """The size of the top, if that is what is wanted."""
        return None

    @property
    def pair(self) -> tuple[str, ...]:
        """The new and the old system, if only those are in question."""
        return ()

    @property
    def may_stop(self) -> bool:
        """Whether it stops before the budget ends, once its goal is met."""
        return True

    def check(self, n_systems: int, scale: Any) -> None:
        """Refuse a goal that so many systems, on this scale, cannot have."""

    def measure(self, gains: np.ndarray) -> dict[str, float]:
        """Return how good the answer is expected to be, under its name."""
        raise NotImplementedError

    def loss(self, gains: np.ndarray) -> np.ndarray:
        """Return L, [system, system], such that calls should cut trace(L @ covariance)."""
        raise NotImplementedError

    def met(self, gains: np.ndarray) -> str | None:
        """Return the reason to stop, if there is one."""
        raise NotImplementedError

    def decided(self, difference: Difference) -> str | None:
        """Return the reason to stop, given the difference of the `pair`."""
        return None


@dataclass(frozen=True)
class MinError(Policy):
    """Spend on the calls that cut the error of the items' or the systems' scores most.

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
    max_repeats : int, optional
        For systems, how often a judge may see one answer. The default is once.

    Examples
    --------
    >>> campaign = jb.Campaign.create(
    ...     None, items=["x", "y"], model=jb.ScoreModel(scale=(1, 5)),
    ...     policy=jb.MinError(target_error=0.2), costs={"mini": 0.001}, budget=1,
    ... )
    >>> len(campaign.ask(2))
    2
    """

    p: float = 2
    rule: str = "posterior"
    _: KW_ONLY
    target_error: float | None = None
    variant: str = "bounded"
    pooled: bool = False
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", norm_order(self.p))
        one_of(self.rule, "rule", ("posterior", "est_ivwe", "uniform"))
        super().__post_init__()
        one_of(self.variant, "variant", ("bounded", "gaussian"))
        if self.target_error is not None:
            object.__setattr__(self, "target_error", positive(self.target_error, "target_error"))
            if self.rule != "posterior":
                raise JudgeBudgetError("Only rule='posterior' can stop at a target_error.")

    @property
    def may_stop(self) -> bool:
        """Whether there is a target."""
        return self.target_error is not None

    def measure(self, gains: np.ndarray) -> dict[str, float]:
        """Return the expected error."""
        return {"expected_error": expected_error(gains.var(axis=0) + 1e-300, self.p)}

    def loss(self, gains: np.ndarray) -> np.ndarray:
        """Weigh each variance by the norm's derivative in it. Past p = 8 only the worst counts."""
        variance = gains.var(axis=0) + 1e-300
        return np.diag((variance / variance.max()) ** (min(self.p, 8) / 2 - 1))

    def met(self, gains: np.ndarray) -> str | None:
        """Stop at the target."""
        (error,) = self.measure(gains).values()
        is_met = self.target_error is not None and error <= self.target_error
        return f"the goal is met: the expected error is {error:.3g}" if is_met else None


@dataclass(frozen=True)
class TopK(Policy):
    """Spend on the calls that settle the top k items or systems.

    Parameters
    ----------
    k : int
        The size of the top.
    rule : {"value", "boundary", "global", "round_robin"} or callable
        As in `next_pairs`. A rule of your own cannot be stored, so it needs a campaign in memory.
        For scores of systems the rules are "value", "uniform" and "ucb_e" (Zhou et al., 2024).
    target_recall : float, optional
        Stop once this share of the true top k is expected in the answer. If endless verdicts from
        these judges could not reach it, warn, and stop near what they can reach.
    max_repeats : int, optional
        How often a judge may be asked one ordered pair. The default is 1 for a deterministic
        judge, such as one at temperature 0, and no limit for others. For systems, how often it may
        see one answer or pair of answers; the default is once.
    by : str, optional
        A column of the items, such as prompt. Each of its groups has a top of its own, and all
        share the budget.

    Examples
    --------
    >>> campaign = jb.Campaign.create(
    ...     None, items="answers.csv", model=jb.BradleyTerry(), policy=jb.TopK(3),
    ...     costs={"mini": 0.001}, budget=1,
    ... )
    >>> len(campaign.ask(4))
    4
    """

    k: int
    rule: str | Rule = "value"
    _: KW_ONLY
    target_recall: float | None = None
    max_repeats: int | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole(self.k, "k"))
        if not isinstance(self.by, str | None):
            raise JudgeBudgetError("by must name a column of the items, such as 'prompt'.")
        if not callable(self.rule):
            one_of(self.rule, "rule", [*RULES, "uniform", "ucb_e"])
        if self.target_recall is not None:
            object.__setattr__(
                self, "target_recall", probability(self.target_recall, "target_recall")
            )
        super().__post_init__()

    @property
    def top(self) -> int:
        """The size of the top."""
        return self.k

    @property
    def may_stop(self) -> bool:
        """Whether there is a target."""
        return self.target_recall is not None

    def check(self, n_systems: int, scale: Any) -> None:
        """Refuse a top that holds them all, and groups, which systems do not have."""
        if self.by is not None:
            raise JudgeBudgetError("by= groups items. Give the answers as items=, each with an id.")
        top_size(self.k, n_systems)

    def measure(self, gains: np.ndarray) -> dict[str, float]:
        """Return the expected recall."""
        return {"expected_recall": ranks.recall(gains.round(12), self.k)}

    def loss(self, gains: np.ndarray) -> np.ndarray:
        """Weigh the differences across the cut."""
        return top_goal(gains, self.k)

    def met(self, gains: np.ndarray) -> str | None:
        """Stop at the target."""
        (recall,) = self.measure(gains).values()
        is_met = self.target_recall is not None and recall >= self.target_recall
        return f"the goal is met: the expected recall is {recall:.3g}" if is_met else None


@dataclass(frozen=True)
class Decide(Policy):
    """Spend until "is the new system worse than the old?" has an answer.

    It stops once `compare_systems` would give a verdict at a tenth of the allowed error, since it
    looks after every batch. If the budget ends first, ask `compare_systems` itself.

    Parameters
    ----------
    new, old : str
        The two systems.
    margin, confidence : float
        As in `compare_systems`.
    rule : {"value", "uniform"}
    max_repeats : int, optional
        How often a judge may see one answer or pair of answers. The default is once.
    max_missing : float
        As in `gate`. If only missing scores keep it from passing, it stops and says so.

    Examples
    --------
    >>> policy = jb.Decide("new", "old", margin=0.02)
    >>> campaign = jb.Campaign.create(
    ...     None, answers="systems.jsonl", model=jb.SystemModel(), policy=policy,
    ...     costs={"mini": 0.001}, budget=1,
    ... )
    >>> sorted(campaign.ask(4)["system"])
    ['new', 'new', 'old', 'old']
    """

    new: str
    old: str
    margin: float = 0.0
    confidence: float = 0.95
    _: KW_ONLY
    rule: str = "value"
    max_repeats: int | None = None
    max_missing: float = 0.05

    def __post_init__(self) -> None:
        check_question(self.new, self.old, self.margin, self.confidence)
        for name, kind in (("new", str), ("old", str), ("margin", float), ("confidence", float)):
            object.__setattr__(self, name, kind(getattr(self, name)))
        one_of(self.rule, "rule", ("value", "uniform"))
        object.__setattr__(self, "max_missing", allowances(self.max_missing).max_missing)
        super().__post_init__()

    @property
    def pair(self) -> tuple[str, ...]:
        """The new and the old system."""
        return self.new, self.old

    def check(self, n_systems: int, scale: Any) -> None:
        """Refuse a margin that would pass anything."""
        check_margin(self.margin, scale)

    def measure(self, gains: np.ndarray) -> dict[str, float]:
        """Return the expected error of the difference."""
        return {"expected_error": expected_error(np.diff(gains).var(axis=0) + 1e-300, 2)}

    def loss(self, gains: np.ndarray) -> np.ndarray:
        """Weigh the difference alone."""
        return np.array([[1, -1], [-1, 1]])

    def met(self, gains: np.ndarray) -> str | None:
        """Stop at a verdict."""
        return self.decided(Difference(gains[:, 0] - gains[:, 1], *gains.mean(axis=0)))

    def decided(self, difference: Difference) -> str | None:
        """Stop at a verdict, or at a pass that is held by what more calls cannot mend."""
        strict = 1 - (1 - self.confidence) / _STRICTER
        verdict = replace(difference, hold=None).verdict(self.margin, strict)
        if verdict == "undecided":
            return None
        if difference.hold and verdict != "worse":
            return f"there can be no pass: {difference.hold}"
        reason = f"the goal is met: the verdict on {self.new!r} against {self.old!r} is {verdict}"
        return " ".join([reason, *difference.notes])


POLICIES = {kind.__name__: kind for kind in (MinError, TopK, Decide)}
