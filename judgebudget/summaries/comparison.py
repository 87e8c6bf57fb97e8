"""Whether the new system is worse than the old."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from judgebudget.data.checks import not_negative, one_of, probability
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.indexing import names
from judgebudget.models.systems.assumptions import change_of_scale
from judgebudget.posterior.read import group, one_criterion, settings
from judgebudget.summaries.differences import Pair, of_draws, tipping_point, unaccepted
from judgebudget.summaries.system_draws import system_draws
from judgebudget.summaries.system_fit import SystemFit

# Nobody means to accept the loss of a fifth of the scale, though 0.2 or 0.5 of a grade is usual.
_WIDEST_MARGIN = 0.2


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


def check_units(fit: SystemFit, margin: float, at_most: float | None = None) -> None:
    """Refuse limits that were likely meant for the judges' scale, which labels have replaced."""
    judges, ends = fit.data.judges_scale, fit.data.model.ends
    if judges is None or ends is None or settings(fit.posterior)["scale"] or judges[1] < ends[1]:
        return
    if margin >= _WIDEST_MARGIN * (ends[1] - ends[0]) or (at_most or -np.inf) >= ends[1]:
        limit = (
            f"ceiling of {at_most:g}"
            if (at_most or -np.inf) >= ends[1]
            else f"margin of {margin:g}"
        )
        raise JudgeBudgetError(
            f"{change_of_scale(fit.data)[0]} There a {limit} would pass a large loss. Give one in "
            "the labels' units, or have people use the judges' scale. If it is meant, say so "
            "with scale= (--scale)."
        )


def compare_systems(
    posterior: xr.DataTree,
    new: str,
    old: str,
    margin: float = 0.0,
    confidence: float = 0.95,
    *,
    criterion: str | None = None,
    accept: Collection[str] = (),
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
    accept : collection of str
        As in `gate`.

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
        check_units(fit, margin)
        found = Pair(fit, new, old).overall(np.random.default_rng(0), scores, names(accept))
        hold, accepted = unaccepted(fit, (new, old), names(accept))
        notes = [*filter(None, [hold]), *accepted, *found.notes]
        notes += tipping_point(fit, found, margin, confidence)
        found = replace(found, hold=hold or found.hold)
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
