"""The judges: their biases, their agreement, how they err together, and their noise."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from judgebudget.diagnostics.audits.agreement import pass_and_fail_rates
from judgebudget.diagnostics.audits.judges import audit_judges
from judgebudget.diagnostics.by_job import checks_of
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import prices
from judgebudget.plots import style
from judgebudget.posterior.read import flat, ids, variable

# The judges who add most are shown; with more, the figures in the cells could not be read.
_MOST_IN_PANEL = 10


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

    Examples
    --------
    >>> posterior = jb.BradleyTerry(["length"]).fit("votes.csv", "answers.csv", random_seed=1)
    >>> ax = plot_biases(posterior)
    """
    return draw_biases(*checks_of(posterior).biases(posterior, ci_prob), ci_prob, ax=ax)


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

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> ax = plot_panel(posterior)
    """
    audit = audit_judges(posterior)
    if len(audit.contributions.dropna()) < 2:
        raise JudgeBudgetError(
            "This plot needs a fit of ScoreModel or BradleyTerry, with two judges beside the "
            "reference who have each judged ten items."
        )
    return draw_panel(audit.error_correlation, audit.independent_judges, audit.contributions, ax=ax)


def draw_biases(
    table: pd.DataFrame, unit: str, ci_prob: float = 0.9, *, ax: Axes | None = None
) -> Axes:
    """Plot a job's table of biases around zero."""
    by_prior = (table.reindex(columns=["identified_by"])["identified_by"] == "prior").to_numpy()
    if table.empty:
        raise JudgeBudgetError("This model has no bias terms to plot.")
    ax = style.axes(ax, len(table))
    rows = np.arange(1, len(table) + 1)
    ax.axvline(0, color=style.GREY, lw=0.8)
    style.intervals(ax, rows[~by_prior], table[~by_prior], style.BLUE)
    if by_prior.any():
        style.intervals(
            ax, rows[by_prior], table[by_prior], style.ORANGE, "identified by the prior alone"
        )
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    style.label_rows(ax, table.index, "judges' terms")
    ax.set_xlabel(f"{unit}, with {ci_prob:.0%} interval")
    return ax


def draw_agreement(
    judges: pd.DataFrame, raters_kappa: float, lower_is_better: bool, *, ax: Axes | None = None
) -> Axes:
    """Plot an audit's kappa, sensitivity and specificity; or, where there is no kappa, its bias."""
    of_passes, of_fails = pass_and_fail_rates(lower_is_better)
    words = {"kappa": "kappa", of_passes: "passes found", of_fails: "fails caught"}
    if not judges["kappa"].notna().any():
        words = {"bias": "gap to the reference"}
    rows = {
        (judge, word): [row[name], row[f"{name}_lower"], row[f"{name}_upper"]]
        for judge, row in judges.iterrows()
        for name, word in words.items()
        if pd.notna(row[name])
    }
    table = pd.DataFrame(rows.values(), list(rows), ["mean", "lower", "upper"])
    ax = style.axes(ax, len(table))
    style.intervals(ax, np.arange(1, len(table) + 1), table, style.BLUE)
    style.label_rows(ax, [f"{judge}: {word}" for judge, word in rows], "judges", width=44)
    if "bias" in words:
        ax.axvline(0, color=style.GREY, lw=0.8)
    elif not np.isnan(raters_kappa):
        ax.axvline(raters_kappa, color=style.ORANGE, ls="--", lw=1, label="kappa between raters")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    ax.set_xlabel(("0" if "bias" in words else "1") + " is perfect; with the likely range")
    return ax


def draw_panel(
    correlation: pd.DataFrame,
    independent_judges: float,
    contributions: pd.DataFrame,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the correlation of the judges' errors, with what each explains alone and adds."""
    count = len(contributions.dropna())
    contributions = contributions[:_MOST_IN_PANEL]
    values = correlation.to_numpy()[:_MOST_IN_PANEL, :_MOST_IN_PANEL].copy()
    np.fill_diagonal(values, np.nan)
    ax = style.axes(ax)
    ax.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for row, column in np.argwhere(~np.isnan(values)):
        value = values[row, column]
        color = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=color, fontsize=8)
    at = np.arange(len(values))
    names = style.labels(contributions.index, 24)
    ax.set_xticks(at, names, rotation=35, ha="right", rotation_mode="anchor", fontsize=9)
    ax.set_yticks(at, names, fontsize=9)
    shares = [
        "too few calls" if np.isnan(alone) else f"{alone:.0%} alone, adds {adds:.0%}"
        for alone, adds in contributions[["alone", "adds"]].to_numpy()
    ]
    beside = ax.secondary_yaxis("right")
    beside.set_yticks(at, shares, fontsize=9)
    beside.set_ylabel("share of the reference's variance explained", fontsize=9)
    for part in (ax, beside):
        part.spines[:].set_visible(False)
        part.tick_params(length=0)
    ax.set_title(
        f"Correlation of errors\n{count} judges are worth {independent_judges:.1f} independent",
        fontsize=10,
    )
    return ax


def plot_noise(
    posterior: xr.DataTree, costs: Mapping[str, float], *, ax: Axes | None = None
) -> Axes:
    """Plot each judge's noise against its price. Below the dashed line, precision is cheaper.

    Parameters
    ----------
    posterior : DataTree
        A fit to scores.
    costs : mapping
        Each judge's price.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> costs = {"mini": 0.001, "large": 0.02, "human": 0.5}
    >>> ax = plot_noise(posterior, costs)
    """
    noise = variable(posterior, "noise_sd", "item_id", "judge")
    judges = ids(noise, "judge")
    price = prices(costs, judges)
    noise = noise[..., price > 0]
    judges = judges[price > 0]
    price = price[price > 0]
    low, middle, high = np.quantile(flat(noise).mean(axis=0), [0.1, 0.5, 0.9], axis=0)
    ax = style.axes(ax)
    for judge, x, y, below, above in zip(judges, price, middle, middle - low, high - middle):
        ax.errorbar(x, y, [[below], [above]], fmt="o", label=style.label(judge, 22))
    span = np.array([price.min() / 1.5, price.max() * 1.5])
    typical = np.exp(np.log(price * middle**2).mean())
    ax.plot(
        span, np.sqrt(typical / span), "--", color=style.GREY, lw=1, label="equal value for money"
    )
    ax.set(xscale="log", xlabel="price of a call")
    ax.set(yscale="log", ylabel="noise sd (median item; 10% to 90%)")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=6))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    if len(judges) <= 10:
        style.legend_beside(ax, *ax.get_legend_handles_labels())
    return ax
