"""Whether the new system is worse than the old: the gate's check of one margin."""

from collections.abc import Collection
from dataclasses import dataclass

import xarray as xr

from judgebudget.decisions.differences import ON_THE_JUDGES
from judgebudget.decisions.gate.assessment import allowances, assess, check_question
from judgebudget.posterior.read import one_criterion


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


def compare_systems(
    posterior: xr.DataTree,
    new: str,
    old: str,
    margin: float | str = 0.0,
    confidence: float = 0.95,
    *,
    criterion: str | None = None,
    max_missing: float | None = None,
    accept: Collection[str] = (),
) -> SystemComparison:
    """Say whether a new system is better than an old one, no worse, or worse.

    With d = new - old, the verdict is "better" if P(d > 0) reaches the confidence, else "no_worse"
    if P(d > -margin) does, "worse" if P(d < -margin) does, and otherwise "undecided". Where lower
    is better, d is old - new. The difference is paired, on the prompts that both systems answered.
    The rule is the gate's: where that allows no pass, there is no "better" or "no_worse".

    Parameters
    ----------
    posterior : DataTree
        As for `leaderboard`. The difference is that of its scores or win rates.
    new, old : str
        The two systems.
    margin : float or str
        A loss that you can accept, in the scores' units: 0.02 is two points of a pass rate. "10%"
        is a share of the old score.
    confidence : float
    criterion : str, optional
        Needed if the fit has several.
    max_missing, accept
        As in `gate`.

    Returns
    -------
    SystemComparison

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> verdict = jb.compare_systems(posterior, "new", "old", margin=0.02).verdict
    """
    check_question(new, old, margin, confidence)
    assessed = assess(
        one_criterion(posterior, criterion),
        new,
        old,
        margin,
        confidence=confidence,
        allowed=allowances(max_missing, accept),
    )
    check = assessed.checks[0]
    row = assessed.table.iloc[0]
    difference = check.difference
    notes = [difference.broken, ON_THE_JUDGES if difference.on_judges else None]
    return SystemComparison(
        difference=round(check.estimate, 12),
        lower=round(float(row["lower"]), 12),
        upper=round(float(row["upper"]), 12),
        p_better=float((difference.gain > 0).mean()),
        p_worse=float((difference.gain < -check.limit).mean()),
        verdict=difference.verdict(check.limit, assessed.settings.confidence),
        assumptions=tuple(dict.fromkeys(filter(None, [*notes, *assessed.assumptions]))),
    )
