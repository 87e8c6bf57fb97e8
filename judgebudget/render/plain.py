"""The answer in plain words and familiar units, for a reader who is no statistician."""

from collections.abc import Callable, Sequence

import pandas as pd

from judgebudget.render.document import Bullets
from judgebudget.wording import decimals_for, in_a_sentence

# A claim is called settled from this probability on.
SURE = 0.95
# More rows than this cannot be told apart in a plot.
_MOST_PLOTTED = 2000

type Unit = Callable[[float], str]


def unit(table: pd.DataFrame, rates: bool) -> Unit:
    """Return a way to write the table's means: as percentages if they are `rates`.

    A score shows two digits of three sds, and a percentage one digit of one, down to a tenth.
    """
    scale = 100 if rates else 1
    sd = max(scale * float(table["sd"].median()), float(table["mean"].abs().max()) / 1e4, 1e-9)
    if rates:
        return f"{{:z,.{min(decimals_for(10 * sd), 1)}%}}".format
    return f"{{:z,.{decimals_for(3 * sd)}f}}".format


def rows_to_plot(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table, or an even sample of a very long one."""
    return table.iloc[:: 1 + len(table) // _MOST_PLOTTED]


def places(groups: Sequence[range], ids: pd.Index, most: int = 6) -> Bullets:
    """Say which places are settled, from the `tiers` of these ids."""
    lines = []
    for group in groups[:most]:
        who = in_a_sentence(ids[group.start : group.stop])
        span = f"{group.start + 1} {'and' if len(group) == 2 else 'to'} {group.stop:,}"
        if len(group) == 1:
            lines.append(f"Place {group.stop} is settled: {who}.")
        elif len(group) == len(ids) > 3:
            lines.append("No exact place is settled: neighbours in the table could swap.")
        elif len(group) <= 3:
            lines.append(f"Places {span} are too close to call: {who}.")
        else:
            lines.append(
                f"Places {span} are too close to call, at least between neighbours: {who}."
            )
    if len(groups) > most:
        lines.append("The table has the rest.")
    return Bullets(lines)


def with_ranges(rows: pd.DataFrame, measure: str, write: Unit) -> pd.DataFrame:
    """Write out the columns mean, lower and upper as a `measure` and its likely range."""
    likely_range = rows["lower"].map(write) + " to " + rows["upper"].map(write)
    return pd.DataFrame({measure: rows["mean"].map(write), "likely range": likely_range})


def without_empty_columns(written: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns of a table of text that hold none."""
    return written.loc[:, (written != "").any()]
