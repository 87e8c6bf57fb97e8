"""The judges' biases, for any job."""

import xarray as xr
from matplotlib.axes import Axes

from judgebudget.display.judge_plots import draw_biases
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
