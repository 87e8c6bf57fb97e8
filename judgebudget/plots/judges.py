"""The judges' biases, and how they err together."""

import xarray as xr
from matplotlib.axes import Axes

from judgebudget.display.judge_plots import draw_biases, draw_panel
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs import job_of


def plot_biases(posterior: xr.DataTree, *, ci_prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """Plot each judge's position and covariate biases or, for scores, its leniency.

    Parameters
    ----------
    posterior : DataTree
    ci_prob : float
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    return draw_biases(*job_of(posterior).checks.biases(posterior, ci_prob), ci_prob, ax=ax)


def plot_panel(posterior: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Plot how the judges' errors correlate, what the panel is worth, and what each judge adds.

    Parameters
    ----------
    posterior : DataTree
        A fit of `ScoreModel` or `BradleyTerry`, with a reference and two other judges or more.
        The ten who add most are shown; `audit_judges` has all.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    audit = job_of(posterior).checks.audit(posterior)
    if len(audit.contributions.dropna()) < 2:
        raise JudgeBudgetError(
            "This plot needs a fit of ScoreModel or BradleyTerry, with two judges beside the "
            "reference who have each judged ten items."
        )
    return draw_panel(audit.error_correlation, audit.independent_judges, audit.contributions, ax=ax)
