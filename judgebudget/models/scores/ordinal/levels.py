"""Whether scores call for the ordinal likelihood, and their counts on its levels."""

import numpy as np

from judgebudget.models.scores.cells import Cells

# 0 to 100 in fives. Finer grades behave like continuous scores.
MOST_LEVELS = 21
# One score in this many may lie between the grades, as a slip or a mean does, and so may one in a
# smaller table of at least the second figure. It is split between its neighbours.
_STRAY_EVERY, _FEWEST_WITH_A_STRAY = 100, 20
# Thirds, for one, are written with two decimals.
_ON_A_GRADE = 0.011
# A continuous score is split between two of at most this many levels, which keeps its mean. More
# cost time, and hardly lower the error.
_SPLIT_LEVELS = 10
# Splitting may add this share to the variance of a judge's noise, or a tenth to its sd.
_SPLIT_LOSS = 0.2
# The levels are placed on about this many scores, in sweeps that each move every level once.
_SAMPLE, _SWEEPS = 20_000, 30
# There is a ceiling or a floor when this share of the items lie within this share of the scale from
# an end.
_AT_AN_END, _NEAR = 0.2, 0.1
# Noise follows the score from this correlation on, if that is this many standard errors too.
_FOLLOWS, _CLEAR = 0.3, 4


def grid_size(unit: np.ndarray, width: float) -> int | None:
    """Return the fewest evenly spaced grades that hold nearly all scores, given from 0 to 1."""
    # Six places make one value of a grade that was stored in both single and double precision.
    values, counts = np.unique(unit.round(6), return_counts=True)
    most_strays = max(len(unit) // _STRAY_EVERY, len(unit) >= _FEWEST_WITH_A_STRAY)
    # On a scale of whole numbers, a grade exists even if nobody has given it.
    each = int(width) if float(width).is_integer() and width < MOST_LEVELS else 1
    for steps in range(each, MOST_LEVELS, each):
        grades = np.round(values * steps)
        on_grade = np.abs(values * steps - grades) < _ON_A_GRADE
        # Scores that differ must stay apart.
        if counts[~on_grade].sum() <= most_strays and np.diff(grades[on_grade]).all():
            return steps + 1
    return None


def grid_positions(unit: np.ndarray, size: int) -> np.ndarray:
    """Return each score's grade among `size` even ones, or for a stray its place between two."""
    position = unit * (size - 1)
    grade = position.round()
    return np.where(np.abs(position - grade) < _ON_A_GRADE + 1e-4, grade, position)


def why_not_normal(cells: Cells) -> str | None:
    """Say why weights from each cell's own noise would bias continuous scores, if they would."""
    if _has_ceiling_or_floor(cells):
        return "the scores pile up at an end of the scale"
    return "the noise changes with the score" if _noise_follows_score(cells) else None


def _noise_follows_score(cells: Cells) -> bool:
    """Tell whether a judge's noisier cells have clearly higher, or lower, means than its others."""
    repeated = (cells.calls > 1) & (cells.squares > 0)
    if not repeated.any():
        return False
    means = np.ma.array(cells.means, mask=~repeated)
    sds = np.ma.sqrt(np.ma.array(cells.squares, mask=~repeated) / np.maximum(cells.calls - 1, 1))
    x = (means - means.mean(axis=0)).compressed()
    y = (sds - sds.mean(axis=0)).compressed()
    correlation = abs(x @ y) / np.sqrt((x @ x) * (y @ y) + 1e-300)
    return bool(correlation > max(_FOLLOWS, _CLEAR / np.sqrt(repeated.any(axis=1).sum())))


def _has_ceiling_or_floor(cells: Cells) -> bool:
    """Tell whether many items are near an end of the scale, where noise shrinks with the score."""
    calls = cells.calls.sum(axis=1)
    low, high = cells.scale
    means = (cells.calls * cells.means).sum(axis=1)[calls > 0] / calls[calls > 0]
    near = np.minimum(means - low, high - means) < _NEAR * (high - low)
    # The two extremes are at the ends of any scale that was taken from the data.
    return bool(near.sum() - 2 > _AT_AN_END * len(near))


def split_levels(unit: np.ndarray, cells: Cells) -> np.ndarray:
    """Return the fewest levels that lose little of continuous scores, given from 0 to 1.

    Levels within a ceiling do harm. Where a score falls in it may say nothing of its item, and
    the model would conclude that items hardly differ.
    """
    allowed = _SPLIT_LOSS * _least_noise(cells) / np.ptp(cells.scale) ** 2
    scores = np.sort(unit)
    for count in range(2, _SPLIT_LEVELS + 1):
        levels = placed_levels(scores, count)
        if (np.interp(scores, levels, levels**2) - scores**2).mean() < allowed:
            break
    return levels


def _least_noise(cells: Cells) -> float:
    """Return the variance of the steadiest judge's repeats, or else that among an item's judges."""
    repeating = cells.repeats > 0
    if repeating.any():
        return float(cells.repeat_variance[repeating].min())
    among = np.ma.array(cells.means, mask=cells.calls == 0).var(axis=1, ddof=1)
    return float(among.mean()) if among.count() else 0.0


def placed_levels(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` levels between which sorted scores, from 0 to 1, lose least.

    Splitting x between the levels a and b adds the variance (x - a)(b - x). Even levels would put
    the whole bulk of long-tailed scores between two of them, so each moves in turn to where the sum
    is least.
    """
    # Later scores may lie a little beyond these.
    margin = np.ptp(scores) / len(scores) or 1
    ends = max(scores[0] - margin, 0), min(scores[-1] + margin, 1)
    scores = scores[:: 1 + len(scores) // _SAMPLE]
    levels = np.linspace(*ends, count)
    for at in np.tile(np.arange(1, count - 1), _SWEEPS):
        below = levels[at - 1]
        above = levels[at + 1]
        between = scores[np.searchsorted(scores, below, "right") : np.searchsorted(scores, above)]
        if len(between):
            levels[at] = between[int((above - between).sum() / (above - below) * (1 - 1e-12))]
    return levels


def count_levels(
    cells: Cells, item: np.ndarray, judge: np.ndarray, position: np.ndarray, size: int
) -> np.ndarray:
    """Return counts as [item, judge, level]. A score at position 2.25 gives level 3 a quarter."""
    lower = np.minimum(position.astype(int), size - 2)
    at = (item * len(cells.judges) + judge) * size + lower
    counts = np.bincount(at, 1 + lower - position, cells.calls.size * size)
    counts = counts + np.bincount(at + 1, position - lower, len(counts))
    return counts.reshape(*cells.calls.shape, size).astype(float)
