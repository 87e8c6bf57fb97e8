"""Whether the new system is worse than the old."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from judgebudget.data.checks import not_negative, one_of, probability
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import one_criterion
from judgebudget.summaries.system_draws import system_draws


@dataclass(frozen=True)
class SystemComparison:
    """The result of `compare_systems`.

    Attributes
    ----------
    difference, lower, upper : float
        The new system's score less the old one's, and bounds that each hold at the confidence.
    p_better, p_worse : float
        The probabilities that the difference is above zero, and that it is below minus the margin.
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


def verdict(difference: np.ndarray, margin: float, confidence: float) -> str:
    """Return the first verdict that draws of new less old support at this confidence."""
    claims = {
        "better": difference > 0,
        "no_worse": difference > -margin,
        "worse": difference < -margin,
    }
    return next((name for name, holds in claims.items() if holds.mean() >= confidence), "undecided")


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
    if P(d > -margin) does, "worse" if P(d < -margin) does, and otherwise "undecided".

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
    draws = system_draws(one_criterion(posterior, criterion))
    check_margin(margin, draws.attrs["scale"])
    first, second = (draws[one_of(str(name), "system", draws)].to_numpy() for name in (new, old))
    gap = (first - second).round(12)
    margin = float(margin)
    confidence = float(confidence)
    lower, upper = np.quantile(gap, [1 - confidence, confidence]).tolist()
    chances = float((gap > 0).mean()), float((gap < -margin).mean())
    return SystemComparison(
        float(gap.mean()),
        lower,
        upper,
        *chances,
        verdict(gap, margin, confidence),
        tuple(draws.attrs["assumptions"]),
    )
