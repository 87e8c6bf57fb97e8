"""Whether scores call for the ordinal likelihood, and their counts on its levels."""

import numpy as np

from judgebudget.models.scores.cells import Cells

# 0 to 100 in fives. Finer grades behave like continuous scores.
MOST_LEVELS = 21
# A continuous score is split between two of this many levels, which keeps its mean.
_SPLIT_LEVELS = 6
# Scores pile up when this share of the items lie within this share of the scale from an end.
_PILE, _NEAR = 0.2, 0.1


def grid_size(unit: np.ndarray, width: float) -> int | None:
    """Return the number of evenly spaced grades that hold all scores, given from 0 to 1."""
    values = np.unique(unit)
    # On a scale of whole numbers, a grade exists even if nobody has given it.
    each = int(width) if float(width).is_integer() and width < MOST_LEVELS else 1
    for steps in range(each, MOST_LEVELS, each):
        # Thirds, for one, are written with two decimals.
        if (np.abs(values * steps - np.round(values * steps)) < 0.011).all():
            return steps + 1
    return None


def piled_up(cells: Cells) -> bool:
    """Tell whether many items are near an end of the scale, where noise shrinks with the score."""
    calls = cells.calls.sum(axis=1)
    low, high = cells.scale
    means = (cells.calls * cells.means).sum(axis=1)[calls > 0] / calls[calls > 0]
    near = np.minimum(means - low, high - means) < _NEAR * (high - low)
    # The two extremes are at the ends of any scale that was taken from the data.
    return bool(near.sum() - 2 > _PILE * len(near))


def count_levels(
    cells: Cells, item: np.ndarray, judge: np.ndarray, unit: np.ndarray, size: int | None
) -> np.ndarray:
    """Return counts as [item, judge, level], on a grid of this `size` or else split."""
    position = np.round(unit * (size - 1)) if size else unit * (_SPLIT_LEVELS - 1)
    size = size or _SPLIT_LEVELS
    lower = np.minimum(position.astype(int), size - 2)
    at = (item * len(cells.judges) + judge) * size + lower
    total = cells.calls.size * size
    counts = np.bincount(at, 1 + lower - position, total) + np.bincount(
        at + 1, position - lower, total
    )
    return counts.reshape(*cells.calls.shape, size).astype(float)
