"""A history's versions against its baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from judgebudget.io.checks import one_of
from judgebudget.plots import style

if TYPE_CHECKING:
    from judgebudget.results.trend import Trend

_GREEN = "#2e8540"
# With more versions than this, their intervals are drawn as a band.
_MOST_BARS = 60


def plot_trend(watch: Trend, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each version's difference from the baseline, as the judges and as people see it.

    Parameters
    ----------
    watch : Trend
        The result of `trend`.
    criterion : str, optional
        The default is the first with an alarm, or else the first.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> history = jb.History("history")
    >>> version = history.record("pr.jsonl", name="v2")
    >>> ax = plot_trend(jb.trend(history, margin=0.02, random_seed=1))
    """
    names = watch.criteria
    ax = style.axes(ax)
    draw_trend(
        watch, names[0] if criterion is None else one_of(criterion, "criterion", names), ax=ax
    )
    return ax


def draw_trend(watch: Trend, criterion: str, *, ax: Axes) -> None:
    """Draw the judges' difference for each version, the model's level, and people's view."""
    rows = watch.versions[watch.versions["criterion"] == criterion].reset_index(drop=True)
    names = rows["version"].tolist()
    at = np.arange(len(rows))
    first = rows.iloc[0]
    is_dense = len(rows) > _MOST_BARS
    if is_dense:
        ax.fill_between(at, rows["lower"], rows["upper"], color=style.BLUE, alpha=0.15, lw=0)
    else:
        ax.vlines(at, rows["lower"], rows["upper"], style.BLUE, lw=1.2, alpha=0.35)
    size = 1.5 if is_dense else 4
    ax.plot(at, rows["difference"], "o", color=style.BLUE, ms=size, label="each run")
    ax.step(at, rows["level_difference"], where="mid", color=style.BLUE, label="the judges' level")
    if rows["decay"].any():
        alarmed = rows[rows["decay"]]
        ax.plot(
            alarmed.index,
            alarmed["difference"],
            "o",
            color=style.ORANGE,
            ms=size,
            label="decay alarm",
        )
    if rows["people_difference"].notna().any():
        ends = rows["people_lower"], rows["people_upper"]
        ax.fill_between(at, *ends, step="mid", color=_GREEN, alpha=0.12, lw=0)
        ax.step(at, rows["people_difference"], where="mid", color=_GREEN, label="people")
    ax.axhline(0, color=style.GREY, lw=0.8)
    edge = first["margin"] * (1 if first["lower_is_better"] else -1)
    ax.axhline(edge, color=style.ORANGE, ls="--", lw=1, label="the margin")
    ax.plot(names.index(watch.baseline), 0, "D", color="black", ms=5, label="baseline")
    ticks = [
        int(t) for t in MaxNLocator(12, integer=True).tick_values(0, max(at[-1], 1)) if t in at
    ]
    ax.set_xticks(ticks, [style.label(names[t], 14) for t in ticks], rotation=30, ha="right")
    way = "lower" if first["lower_is_better"] else "higher"
    ax.set_ylabel(f"difference from the baseline, with its\nlikely range; {way} is better")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=8)
    ax.spines[["top", "right"]].set_visible(False)
