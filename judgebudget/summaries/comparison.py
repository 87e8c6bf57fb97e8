"""Whether the new system is worse than the old."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from judgebudget.data.checks import not_negative, one_of, probability
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import group, one_criterion
from judgebudget.summaries.differences import Pair, of_draws, tipping_point
from judgebudget.summaries.system_draws import system_draws
from judgebudget.summaries.system_fit import SystemFit


@dataclass(frozen=True)
class SystemComparison:
    """The result of `compare_systems`.

    Attributes
    ----------
    difference, lower, upper : float
        The new system's score less the old one's, and bounds that each hold at the confidence.
    p_better, p_worse : float
        The probabilities that the new system is better, and that it is worse by more than the
        margin.
    verdict : {"better", "no_worse", "worse", "undecided"}
    assumptions : tuple of str
        What the answer rests on.
    """

    difference: float
    lower: float
    upper: float
    p_better: float
    p_worse: float
    verdict: str
    assumptions: tuple[str, ...]


def checked(new: object, old: object, margin: float, confidence: float) -> None:
    """Refuse a comparison that has no meaning."""
    not_negative(margin, "margin")
    if probability(confidence, "confidence") <= 0.5:
        raise JudgeBudgetError(f"confidence must be above 0.5, such as 0.95, not {confidence}.")
    if str(new) == str(old):
        raise JudgeBudgetError(f"Name two different systems, not {str(new)!r} twice.")


def check_margin(margin: float, scale: Sequence[float] | None) -> None:
    """Refuse a margin under which nothing could be worse, as when points are given for a rate."""
    if scale is not None and float(margin) >= scale[1] - scale[0]:
        raise JudgeBudgetError(
            f"With scores from {scale[0]:g} to {scale[1]:g}, a margin of {float(margin):g} would "
            "pass anything. It is in the scores' units: 0.02 is two points of a rate."
        )


def compare_systems(
    posterior: xr.DataTree,
    new: str,
    old: str,
    margin: float = 0.0,
    confidence: float = 0.95,
    *,
    criterion: str | None = None,
) -> SystemComparison:
    """Say whether a new system is better than an old one, no worse, or worse.

    With d = new - old, the verdict is "better" if P(d > 0) reaches the confidence, else "no_worse"
    if P(d > -margin) does, "worse" if P(d < -margin) does, and otherwise "undecided". Where lower
    is better, d is old - new. The difference is paired, on the prompts that both systems answered.

    Parameters
    ----------
    posterior : DataTree
        As for `leaderboard`. The difference is that of its scores or win rates.
    new, old : str
        The two systems.
    margin : float
        A loss that you can accept, in the scores' units: 0.02 is two points of a pass rate.
    confidence : float
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    SystemComparison

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> verdict = jb.compare_systems(posterior, "new", "old", margin=0.02).verdict
    """
    checked(new, old, margin, confidence)
    posterior = one_criterion(posterior, criterion)
    scores = system_draws(posterior)
    check_margin(margin, scores.attrs["scale"])
    new, old = (one_of(str(name), "system", scores) for name in (new, old))
    margin, confidence = float(margin), float(confidence)
    if (fit := SystemFit.of(posterior)) is None:
        found, notes = of_draws(scores, new, old), []
    else:
        found = Pair(fit, new, old).overall(np.random.default_rng(0), scores)
        notes = found.notes + tipping_point(fit, found, margin, confidence)
    stale = group(posterior, "posterior").attrs.get("stale")
    lower, upper = np.quantile(found.draws.round(12), [1 - confidence, confidence]).tolist()
    verdict = found.verdict(margin, confidence)
    return SystemComparison(
        round(found.new - found.old, 12),
        lower,
        upper,
        float((found.gain > 0).mean()),
        float((found.gain < -margin).mean()),
        "undecided" if stale else verdict,
        (*notes, *scores.attrs["assumptions"]),
    )
