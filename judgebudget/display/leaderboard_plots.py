"""Means with their intervals."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.display import style


def plot_leaderboard(
    table: pd.DataFrame | xr.DataTree,
    *,
    measure: str = "score",
    rates: bool = False,
    cut: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a table's means and intervals, in the table's own order.

    Parameters
    ----------
    table : DataFrame or DataTree
        Any table with the columns mean, lower and upper, or a posterior for its `leaderboard`.
    measure : str
        What the numbers are.
    rates : bool
        Write them as percentages.
    cut : int, optional
        Draw a line below this many rows.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    table = leaderboard(table) if isinstance(table, xr.DataTree) else table
    ax = style.axes(ax, len(table))
    rows = np.arange(1, len(table) + 1)
    dense = len(table) > 100
    style.intervals(ax, rows[:cut], table[:cut], style.BLUE, dense=dense)
    if cut is not None and cut < len(table):
        style.intervals(ax, rows[cut:], table[cut:], style.GREY, dense=dense)
        ax.axhline(cut + 0.5, color=style.ORANGE, ls="--", lw=1, label=f"top {cut} cut")
        ax.legend(loc="lower right", frameon=False)
    names = [": ".join(map(str, name)) if isinstance(name, tuple) else name for name in table.index]
    style.label_rows(ax, names, "best first")
    ax.set_xlabel(style.label(measure, 80))
    if rates:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax
