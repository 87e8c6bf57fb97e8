"""The answer and its certainty."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.rankings import top_k
from judgebudget.decisions.scores import estimates
from judgebudget.io.checks import whole
from judgebudget.plots import style
from judgebudget.posterior.ranks import ranks
from judgebudget.posterior.read import answer_name, flat, variable


def plot_estimates(
    posterior: xr.DataTree,
    k: int | None = None,
    *,
    ci_prob: float = 0.9,
    max_items: int | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each item's score or quality with its interval, best first.

    Parameters
    ----------
    posterior : DataTree
    k : int, optional
        Mark the top k and its cut.
    ci_prob : float
    max_items : int, optional
        Show only the best. The default is all items, or with k the 40 best or more.
    var_name : str, optional
        The default is score or quality.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> ax = plot_estimates(posterior, k=3)
    """
    name = var_name or answer_name(posterior)
    table = estimates(posterior, ci_prob, var_name=name).sort_values("mean", ascending=False)
    total = len(table)
    if k is not None:
        chosen = table.index.isin(top_k(posterior, k, var_name=name).index[:k])
        table = table.iloc[np.argsort(~chosen, kind="stable")]
    table = table.head(
        whole(max_items or (max(style.MOST_LABELS, 2 * k) if k else total), "max_items")
    )
    shown = f"; best {len(table)} of {total:,} items" if len(table) < total else ""
    return plot_leaderboard(
        table, measure=f"{name}, with {ci_prob:.0%} interval{shown}", cut=k, ax=ax
    )


def plot_rank_probabilities(
    posterior: xr.DataTree,
    k: int,
    *,
    max_items: int = 25,
    var_name: str = "quality",
    ax: Axes | None = None,
) -> Axes:
    """Plot the probability of each rank, for the best items.

    Parameters
    ----------
    posterior : DataTree
    k : int
    max_items : int
        How many items, and ranks, to show.
    var_name : str
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> ax = plot_rank_probabilities(posterior, k=3)
    """
    if var_name == "quality":
        var_name = answer_name(posterior)
    means = top_k(posterior, k, var_name=var_name)["mean"]
    best = means.sort_values(ascending=False).index[: max(whole(max_items, "max_items"), k + 5)]
    array = variable(posterior, var_name, "item_id")
    size = len(best)
    drawn_ranks = ranks(flat(array))[:, array["item_id"].to_index().astype(str).get_indexer(best)]
    share = np.array(
        [np.bincount(column, minlength=size + 1)[1 : size + 1] for column in drawn_ranks.T]
    ) / len(drawn_ranks)
    ax = style.axes(ax, size)
    edges = np.arange(size + 1) + 0.5
    mesh = ax.pcolormesh(edges, edges, share, cmap="Blues", vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="probability")
    ax.axvline(k + 0.5, color=style.ORANGE, ls="--", lw=1)
    style.label_rows(ax, best, "items, best first")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(f"rank (the top {k} is left of the line)")
    return ax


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

    Examples
    --------
    >>> posterior = jb.SystemModel().fit("eval.csv", random_seed=1)
    >>> ax = plot_leaderboard(jb.leaderboard(posterior))
    """
    if isinstance(table, xr.DataTree):
        table = leaderboard(table)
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
