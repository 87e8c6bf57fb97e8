"""The answer in plain words and familiar units, for a reader who is no statistician."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from judgebudget.display.blocks import Section
from judgebudget.io.export import printable
from judgebudget.posterior.ranks import tiers

# A claim is called settled from this probability on.
SURE = 0.95

type Unit = Callable[[float], str]


def chance(p: float) -> str:
    """Write a probability, which is never shown as none or as certain."""
    return "under 1%" if p < 0.01 else "over 99%" if p > 0.99 else f"{p:.0%}"


def unit(table: pd.DataFrame, rates: bool) -> Unit:
    """Return a format with as many decimals as the table's typical uncertainty deserves."""
    sd = max(
        float(table["sd"].median()) * (100 if rates else 1),
        float(table["mean"].abs().max()) / 1e4,
        1e-9,
    )
    decimals = min(max(0, -math.floor(math.log10(sd * (1 if rates else 0.3)))), 1 if rates else 9)
    return lambda value: f"{value:z,.{decimals}{'%' if rates else 'f'}}"


def names(ids: Iterable[object], most: int = 8) -> str:
    """Join names as a sentence would."""
    every = [printable(name) for name in ids]
    shown = every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def count(n: int, noun: str) -> str:
    """Write a number with its noun."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def places(section: Section, draws: np.ndarray, ids: pd.Index, most: int = 6) -> bool:
    """Say which places are settled, from draws in the order shown, and return whether all are."""
    groups, lines = tiers(draws, SURE), []
    for group in groups[:most]:
        who = names(ids[group.start : group.stop])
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
    section.blocks.append({"kind": "list", "lines": lines})
    return len(groups) == len(ids)


def table(
    rows: pd.DataFrame, measure: str, write: Unit, chances: dict[str, pd.Series]
) -> pd.DataFrame:
    """Return the first columns of a table of results, as text."""
    shown = pd.DataFrame(
        {
            measure: rows["mean"].map(write),
            "likely range": rows["lower"].map(write) + " to " + rows["upper"].map(write),
        }
    )
    return shown.assign(**{name: values.map(chance) for name, values in chances.items()})
