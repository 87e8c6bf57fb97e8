"""Laplace against NUTS, and predictive calibration."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from judgebudget.diagnostics.by_job import checks_of
from judgebudget.models.fitted import FitContext
from judgebudget.plots import style
from judgebudget.posterior.read import answer_name, summarise_any


def plot_fit_comparison(
    laplace: xr.DataTree, nuts: xr.DataTree, *, var_name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot how far each item's mean and sd under Laplace are from those under NUTS.

    Parameters
    ----------
    laplace, nuts : DataTree
    var_name : str, optional
        The default is score or quality.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> model = jb.BradleyTerry()
    >>> laplace = model.fit("votes.csv", random_seed=1)
    >>> nuts = model.fit("votes.csv", method="nuts", random_seed=1)
    >>> ax = plot_fit_comparison(laplace, nuts)
    """
    name = var_name or answer_name(laplace)
    fast = summarise_any(laplace, name, 0.9)
    slow = summarise_any(nuts, name, 0.9)
    shift = (fast["mean"] - slow["mean"]) / slow["sd"]
    ratio = fast["sd"] / slow["sd"]
    ax = style.axes(ax)
    many = len(shift) > 100
    ax.fill_between(
        [-0.1, 0.1], 0.9, 1.1, color=style.GREY, alpha=0.2, lw=0, label="within 0.1 sd and 10%"
    )
    size, alpha = (2.5, 0.4) if many else (5, 0.8)
    ax.plot(shift, ratio, "o", color=style.BLUE, ms=size, alpha=alpha, label="one item")
    wide = max(0.3, 1.1 * shift.abs().max())
    tall = max(0.25, 1.1 * (ratio - 1).abs().max())
    ax.set(xlim=(-wide, wide), ylim=(max(0, 1 - tall), 1 + tall), ylabel="Laplace sd / NUTS sd")
    ax.set_xlabel(f"shift of the mean {style.label(name)}, in NUTS sds")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def plot_calibration(posterior: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Plot observed against predicted frequencies, for the data that were fitted.

    Parameters
    ----------
    posterior : DataTree
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> ax = plot_calibration(posterior)
    """
    checks = checks_of(posterior)
    table = checks.calibration(FitContext(posterior))
    predicted = table["predicted"]
    ax = style.axes(ax)
    margin = 1.645 * np.sqrt(predicted * (1 - predicted) / table["count"])
    ax.plot([0, 1], [0, 1], color=style.GREY, lw=0.8)
    band = ((predicted + sign * margin).clip(0, 1) for sign in (-1, 1))
    ax.fill_between(
        predicted, *band, color=style.GREY, alpha=0.2, lw=0, label="90% range by chance"
    )
    ax.plot(predicted, table["observed"], "o", color=style.BLUE, label="observed")
    ax.set(**dict(zip(("xlabel", "ylabel"), checks.CALIBRATION_AXES)))
    ax.legend(loc="upper left", frameon=False)
    return ax
