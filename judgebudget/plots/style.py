"""Axes, colours, and labels that show users' text as text."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from judgebudget.wording import printable

BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#7a828a"
MOST_LABELS = 40
# Longer labels would leave the plot no room.
_LONGEST_LABEL = 56


def axes(ax: Axes | None, rows: int = 0) -> Axes:
    """Return the user's axes, or new ones tall enough for this many labelled rows."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size(rows), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def size(rows: int = 0) -> tuple[float, float]:
    """Return a figure's size in inches."""
    return 6.4, max(2.6, 1.3 + 0.2 * rows) if 0 < rows <= MOST_LABELS else 4.0


def legend_beside(ax: Axes, handles: Any, names: Any) -> None:
    """Put a legend to the right of the axes."""
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)


def label(text: object, width: int = 28) -> str:
    """Shorten text, and keep matplotlib from reading it as mathematics."""
    return printable(text, width).replace("$", r"\$")


def labels(names: Iterable[object], width: int = 28) -> list[str]:
    """Shorten names, but not so far that different ones look alike, if a plot has the room."""
    names = list(names)
    while width < _LONGEST_LABEL and len({label(name, width) for name in names}) < len({*names}):
        width += 4
    return [label(name, width) for name in names]


def label_rows(ax: Axes, names: Iterable[object], otherwise: str, width: int = 28) -> None:
    """Name the rows 1, 2, ... from the top, or only the axis if there are too many."""
    names = list(names)
    ax.set_ylim(len(names) + 0.5, 0.5)
    if len(names) <= MOST_LABELS:
        ax.set_yticks(range(1, len(names) + 1), labels(names, width), fontsize=9)
    else:
        ax.set_ylabel(otherwise)


def intervals(
    ax: Axes,
    rows: Iterable[int],
    table: pd.DataFrame,
    color: str,
    name: str | None = None,
    dense: bool = False,
) -> None:
    """Draw a point and an interval on each row."""
    line = {"lw": 0.6, "alpha": 0.35} if dense else {"lw": 1.6, "alpha": 0.8}
    ax.hlines(list(rows), table["lower"], table["upper"], color, **line)  # type: ignore[arg-type]
    ax.plot(table["mean"], list(rows), "o", color=color, ms=1.5 if dense else 4.5, label=name)
