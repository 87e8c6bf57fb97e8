"""Plots of a gate's checks."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from judgebudget.plots import style


def draw_checks(rows: pd.DataFrame, *, ax: Axes) -> None:
    """Draw rows of `GateResult.checks` that share a criterion and a limit, against that limit."""
    first = rows.iloc[0]
    is_margin = first["check"] == "margin"
    lower_is_better = first["lower_is_better"]
    table = rows.assign(mean=rows["difference" if is_margin else "new"])
    position = np.arange(1, len(rows) + 1)
    has_failed = (rows["status"] == "fail").to_numpy()
    style.intervals(ax, position[~has_failed], table[~has_failed], style.BLUE)
    style.intervals(ax, position[has_failed], table[has_failed], style.ORANGE)
    edge = -first["limit"] if is_margin and not lower_is_better else first["limit"]
    ax.axvline(edge, color=style.ORANGE, ls="--", lw=1, label="the limit")
    if is_margin:
        ax.axvline(0, color=style.GREY, lw=0.8)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    style.label_rows(ax, [name or "all prompts" for name in rows["slice"]], "categories")
    measure = "new less old" if is_margin else "score"
    direction = "lower" if lower_is_better else "higher"
    ax.set_xlabel(f"{measure}, with its likely range; {direction} is better")
