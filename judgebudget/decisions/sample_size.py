"""How many prompts and labels a gate needs: a power analysis from a pilot fit."""

import xarray as xr

from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.gate.assessment import check_question
from judgebudget.decisions.standings import standings
from judgebudget.decisions.standings.power import MOST_PROMPTS, Goal, SampleSize
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import finite, probability
from judgebudget.posterior.read import one_criterion


def sample_size(
    posterior: xr.DataTree,
    new: str,
    old: str,
    margin: float = 0.0,
    difference: float = 0.0,
    power: float = 0.8,
    confidence: float = 0.95,
    *,
    criterion: str | None = None,
) -> SampleSize:
    """Say how large a run must be for a gate to pass it, from a pilot.

    The variance of the difference is a / prompts + b / labels, with a and b from the pilot. What
    priors and pooling add to the labels is kept, assuming that the judges favour neither system.
    Where both must grow, a label is taken to cost as much as ten judged prompts.

    Once some system has two runs, `runs` says how many would do in place of more prompts.

    Parameters
    ----------
    posterior : DataTree
        The pilot, as for `compare_systems`.
    new, old : str
    margin : float
    difference : float
        The true score of the new system less that of the old.
    power : float
        The chance of a pass that is wanted.
    confidence : float
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    SampleSize

    Raises
    ------
    JudgeBudgetError
        If no size would do, as when the difference is at the margin or beyond it.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> size = jb.sample_size(posterior, "new", "old", margin=0.05)
    """
    check_question(new, old, margin, confidence)
    if probability(power, "power") < 0.5:
        raise JudgeBudgetError(f"power must be 0.5 or more, such as 0.8, not {power}.")
    pilot = standings(one_criterion(posterior, criterion))
    pilot.check_limits(float(margin))
    new, old = pilot.named(new, old)
    room = float(margin) + pilot.sign * finite(difference, "difference")
    if room <= 1e-12:
        raise JudgeBudgetError(
            f"No size would do: a difference of {difference:g} is not within a margin of "
            f"{margin:g}, so a pass would be an error. Give a larger margin."
        )
    observed = pilot.difference(new, old, Allowances())
    assert observed is not None
    size = pilot.size(new, old, observed, Goal(room, float(power), float(confidence)))
    if size is None:
        raise JudgeBudgetError(
            f"No size would do: {room:g} of room within the margin is too little to show with up "
            f"to {MOST_PROMPTS:,} prompts. Give a larger margin."
        )
    return size
