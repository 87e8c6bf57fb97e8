"""What a campaign is to achieve. Each job's `planning` module says how."""

from dataclasses import KW_ONLY, dataclass

from judgebudget.acquisition.rules import Rule, as_rule
from judgebudget.data.checks import norm_order, one_of, positive, probability, whole
from judgebudget.errors import JudgeBudgetError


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


@dataclass(frozen=True)
class TopK:
    """Spend on the pairs that settle the top k.

    Parameters
    ----------
    k : int
        The size of the top.
    rule : {"value", "boundary", "global", "round_robin"} or callable
        As in `next_pairs`. A rule of your own cannot be stored, so it needs a campaign in memory.
    target_recall : float, optional
        Stop once this share of the true top k is expected in the answer. If endless verdicts from
        these judges could not reach it, warn, and stop near what they can reach.
    max_repeats : int, optional
        How often a judge may be asked one ordered pair. The default is 1 for a deterministic
        judge, such as one at temperature 0, and no limit for others.
    """

    k: int
    rule: str | Rule = "value"
    _: KW_ONLY
    target_recall: float | None = None
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole(self.k, "k"))
        as_rule(self.rule)
        if self.target_recall is not None:
            object.__setattr__(
                self, "target_recall", probability(self.target_recall, "target_recall")
            )
        if self.max_repeats is not None:
            object.__setattr__(self, "max_repeats", whole(self.max_repeats, "max_repeats"))


type Policy = MinError | TopK
POLICIES = {kind.__name__: kind for kind in (MinError, TopK)}
