"""Where the money goes, and what it buys."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from judgebudget.errors import JudgeBudgetError
from judgebudget.plots import style


def plot_allocation(plan: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot a plan's spend on each item, split by judge.

    Parameters
    ----------
    plan : DataFrame
        From `allocate`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> costs = {"mini": 0.001, "large": 0.02, "human": 0.5}
    >>> ax = plot_allocation(jb.allocate(posterior, costs, budget=5))
    """
    if plan.empty:
        raise JudgeBudgetError("The plan has no calls to plot.")
    spend = plan.pivot_table("cost", "item", "judge", "sum", fill_value=0.0)
    spend = spend.loc[spend.sum(axis=1).sort_values(ascending=False).index]
    ax = style.axes(ax, len(spend))
    named = len(spend) <= style.MOST_LABELS
    xlabel = "planned spend"
    # Many items are drawn as fifty bands, each with the mean of its items.
    edges = np.unique(np.linspace(0, len(spend), 51).astype(int))
    bands = np.add.reduceat(spend.to_numpy(), edges[:-1]) / np.diff(edges)[:, None]
    middle = (edges[:-1] + edges[1:] + 1) / 2
    height = np.diff(edges) * (0.8 if named else 1)
    bars = [
        ax.barh(middle, band, height, left)
        for band, left in zip(bands.T, (bands.cumsum(axis=1) - bands).T)
    ]
    style.legend_beside(ax, bars[:10], [style.label(judge) for judge in spend.columns[:10]])
    style.label_rows(ax, spend.index, "items, by spend")
    ax.set_xlabel(xlabel if named else f"{xlabel} for an item")
    return ax


def plot_progress(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the expected error or recall against spend.

    Parameters
    ----------
    table : DataFrame
        From `Campaign.progress` for the past, or from `error_for_budget` for the future.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> costs = {"mini": 0.001, "large": 0.02, "human": 0.5}
    >>> ax = plot_progress(jb.error_for_budget(posterior, costs, [1, 10, 100]))
    """
    ax = style.axes(ax)
    if "error" in table:
        ax.plot(table.index, table["error"], "o-", color=style.BLUE, label="predicted")
        if table["floor"].notna().any():
            ax.plot(table.index, table["floor"], "--", color=style.GREY, label="the oracle's floor")
            ax.legend(frameon=False)
        ax.set(xlabel="further budget", ylabel="expected error", ylim=(0, None))
        return ax
    measure = next((name for name in ("expected_error", "expected_recall") if name in table), None)
    if measure is None:
        raise JudgeBudgetError(
            "Give a table from Campaign.progress, with answers, or from error_for_budget."
        )
    ax.plot(table["spent"], table[measure], "o-", color=style.BLUE)
    ax.set(xlabel="spent", ylabel=measure.replace("_", " "), xlim=(0, None))
    ax.set_ylim(0, 1.03 if measure == "expected_recall" else None)
    return ax
