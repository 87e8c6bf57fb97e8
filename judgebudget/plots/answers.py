"""The answer and its certainty."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from judgebudget.decisions.rankings import top_k
from judgebudget.decisions.scores import estimates
from judgebudget.display import style
from judgebudget.display.leaderboard_plots import plot_leaderboard
from judgebudget.io.checks import whole
from judgebudget.jobs import job_of
from judgebudget.posterior.ranks import ranks
from judgebudget.posterior.read import flat, variable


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
    """
    name = var_name or job_of(posterior).answer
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
    """
    var_name = job_of(posterior).answer if var_name == "quality" else var_name
    means = top_k(posterior, k, var_name=var_name)["mean"]
    best = means.sort_values(ascending=False).index[: max(whole(max_items, "max_items"), k + 5)]
    array = variable(posterior, var_name, "item_id")
    size = len(best)
    drawn_ranks = ranks(flat(array))[:, array["item_id"].to_index().astype(str).get_indexer(best)]
    share = np.array(
        [np.bincount(column, minlength=size + 1)[1 : size + 1] for column in drawn_ranks.T]
    ) / len(drawn_ranks)
    ax, edges = style.axes(ax, size), np.arange(size + 1) + 0.5
    mesh = ax.pcolormesh(edges, edges, share, cmap="Blues", vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="probability")
    ax.axvline(k + 0.5, color=style.ORANGE, ls="--", lw=1)
    style.label_rows(ax, best, "items, best first")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(f"rank (the top {k} is left of the line)")
    return ax
