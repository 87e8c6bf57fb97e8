"""Whether the new system is worse than the old."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from judgebudget.data.checks import as_float, probability
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.indexing import names
from judgebudget.posterior.read import group, one_criterion
from judgebudget.summaries.differences import ON_THE_JUDGES, Allowances
from judgebudget.summaries.margins import Margin
from judgebudget.summaries.standings import standings
from judgebudget.summaries.versions import for_a_verdict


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


def checked(new: object, old: object, margin: float | str, confidence: float) -> None:
    """Refuse a comparison that has no meaning."""
    Margin.parse(margin)
    if probability(confidence, "confidence") <= 0.5:
        raise JudgeBudgetError(f"confidence must be above 0.5, such as 0.95, not {confidence}.")
    if str(new) == str(old):
        raise JudgeBudgetError(f"Name two different systems, not {str(new)!r} twice.")


def allowances(max_missing: float | None, accept: Collection[str] = ()) -> Allowances:
    """Check what a user allows."""
    if max_missing is None:
        return Allowances(None, names(accept))
    if not 0 <= as_float(max_missing) <= 1:
        raise JudgeBudgetError(f"max_missing must be a share from 0 to 1, not {max_missing!r}.")
    return Allowances(float(max_missing), names(accept))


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
    checked(new, old, margin, confidence)
    confidence = float(confidence)
    fit = standings(for_a_verdict(one_criterion(posterior, criterion), new, old))
    new, old = fit.named(new, old)
    found = fit.difference(new, old, allowances(max_missing, accept))
    assert found is not None
    fit.check_limits(margin := Margin.parse(margin).beside(fit.estimate[old]))
    found = replace(found, hold=group(posterior, "posterior").attrs.get("stale") or found.hold)
    lower, upper = np.quantile(found.draws.round(12), [1 - confidence, confidence]).tolist()
    notes = [found.broken, ON_THE_JUDGES * found.on_judges, *found.notes]
    notes += [*fit.sensitivity(found, margin, confidence), *fit.assumptions]
    return SystemComparison(
        round(found.new - found.old, 12),
        lower,
        upper,
        float((found.gain > 0).mean()),
        float((found.gain < -margin).mean()),
        found.verdict(margin, confidence),
        tuple(dict.fromkeys(filter(None, notes))),
    )
