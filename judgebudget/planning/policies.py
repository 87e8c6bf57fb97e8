"""What a campaign is to achieve. Each job's `planning` module says how."""

from dataclasses import KW_ONLY, dataclass

from judgebudget.acquisition.rules import RULES, Rule
from judgebudget.data.checks import norm_order, one_of, positive, probability, whole
from judgebudget.errors import JudgeBudgetError
from judgebudget.summaries.comparison import checked


@dataclass(frozen=True)
class MinError:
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
        _check_repeats(self)
        one_of(self.variant, "variant", ("bounded", "gaussian"))
        if self.target_error is not None:
            object.__setattr__(self, "target_error", positive(self.target_error, "target_error"))
            if self.rule != "posterior":
                raise JudgeBudgetError("Only rule='posterior' can stop at a target_error.")


@dataclass(frozen=True)
class TopK:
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
    """

    k: int
    rule: str | Rule = "value"
    _: KW_ONLY
    target_recall: float | None = None
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole(self.k, "k"))
        if not callable(self.rule):
            one_of(self.rule, "rule", [*RULES, "uniform", "ucb_e"])
        if self.target_recall is not None:
            object.__setattr__(
                self, "target_recall", probability(self.target_recall, "target_recall")
            )
        _check_repeats(self)


@dataclass(frozen=True)
class Decide:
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
    """

    new: str
    old: str
    margin: float = 0.0
    confidence: float = 0.95
    _: KW_ONLY
    rule: str = "value"
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        checked(self.new, self.old, self.margin, self.confidence)
        for name, kind in (("new", str), ("old", str), ("margin", float), ("confidence", float)):
            object.__setattr__(self, name, kind(getattr(self, name)))
        one_of(self.rule, "rule", ("value", "uniform"))
        _check_repeats(self)


def _check_repeats(policy: "Policy") -> None:
    if policy.max_repeats is not None:
        object.__setattr__(policy, "max_repeats", whole(policy.max_repeats, "max_repeats"))


type Policy = MinError | TopK | Decide
POLICIES = {kind.__name__: kind for kind in (MinError, TopK, Decide)}
