"""Hold our reading of a log to the tool's own figures, which catches fields that we do not know."""

import math
from collections.abc import Sequence

import pandas as pd

from judgebudget.errors import listing
from judgebudget.io.checks import as_float
from judgebudget.io.discrepancies import Discrepancy, marked
from judgebudget.io.formats.record import Figure

# Tools add up in single precision at worst.
_TOLERANCE = 1e-6


def checked(
    frame: pd.DataFrame, figures: Sequence[Figure], file: str
) -> tuple[pd.DataFrame, list[str]]:
    """Mark the rows of a log whose figures differ from ours, or that lacks a metric's scores."""
    notes = []
    named = set()
    for figure in (*figures, *_without_scores(frame)):
        message = _difference(figure, file)
        if message and (figure.name, figure.system) not in named:
            named.add((figure.name, figure.system))
            rows = figure.system is None or frame["system"] == figure.system
            frame = marked(frame, [Discrepancy(figure.name, message)], rows)
            notes.append(message)
    return frame, notes


def _without_scores(frame: pd.DataFrame) -> list[Figure]:
    metric = frame["criterion" if "criterion" in frame else "judge"]
    counts = frame["score"].groupby(metric).count()
    return [Figure(name, None, None) for name in counts.index[counts == 0]]


def _difference(figure: Figure, file: str) -> str | None:
    name = listing([figure.name])
    reported = as_float(figure.reported)
    if figure.recomputed is None and math.isnan(reported):
        return f"{name} has no score at all in {file}, as when an evaluator raises on every case."
    if figure.recomputed is None:
        return f"The tool reports {name} as {reported:.7g} in {file}, but we found no score for it."
    if math.isnan(reported) or math.isclose(
        reported, figure.recomputed, rel_tol=_TOLERANCE, abs_tol=1e-9
    ):
        return None
    return (
        f"The tool's {figure.what} for {name} in {file} is {reported:.7g}, but its rows give "
        f"{figure.recomputed:.7g}, and the cause is not known."
    )
