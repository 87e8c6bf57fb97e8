"""The scale that scores seem to be on, and scores that lie far off it."""

from typing import NamedTuple

import numpy as np

from judgebudget.io.instruments import TOPS

# Scores with more whole values than this are continuous, and have no kappa.
MOST_GRADES = 11

# A score is stray if it is this many widths off the scale that holds nine in ten of its kind.
# That spares a grave error's penalty of 25 among penalties of up to 5, but not 99 among 0 to 10.
_STRAY = 5
# On a longer scale there would be far more scores above 5 than this share of the fives.
_SLIPS = 0.1


def _slips(values: np.ndarray, highest: float) -> np.ndarray:
    """Return the few scores just above a scale of 1 to 5, which are typing errors or bad parses."""
    if not 5 < highest <= 7:
        return values[:0]
    above = values[values > 5]
    fives = np.count_nonzero(values == 5)
    return above if len(above) <= _SLIPS * fives else values[:0]


def usual_scale(values: np.ndarray) -> tuple[float, float]:
    """Return the smallest usual scale that holds these scores, or else their range."""
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    if len(_slips(values, high)):
        high = 5
    top = next((top for top in TOPS if 0 <= low <= high <= top), None)
    if top is None:
        return (low, max(high, low + 1e-9))
    return (float(low >= 1 and top in (5, 10)), top)


def without_strays(scores: np.ndarray) -> np.ndarray:
    """Return scores, with stray ones held at the most extreme of the others."""
    if np.nanmin(scores) >= 0 and np.nanmax(scores) <= _STRAY:
        return scores  # Within reach of every usual scale, which spares sorting millions of grades.
    bulk = np.nanquantile(scores, [0.05, 0.95], method="nearest")
    low, high = usual_scale(bulk)
    # One value says nothing of its scale, which may then be the widest.
    reach = _STRAY * (high - low if np.ptp(bulk) else max(TOPS))
    others = scores[(scores >= low - reach) & (scores <= high + reach)]
    return scores.clip(others.min(), others.max())


def stray_caution(
    whose: str, scores: np.ndarray, treatment: str = "are taken as real", slips: bool = False
) -> list[str]:
    """Return a sentence on the stray scores, if there are any."""
    given = scores[~np.isnan(scores)]
    strays = given[without_strays(given) != given] if len(given) else given
    if slips and len(given) and not len(strays):
        strays = _slips(given, given.max())
    return [
        f"Some scores of {whose} lie far off the others' scale, such as {example:g} "
        f"({len(strays):,} in all), and {treatment}. If they mark failed calls, say so with the "
        "reader's failed= (--failed)."
        for example in strays[:1]
    ]


class Grades(NamedTuple):
    """The grades in which scores are counted. `passes` says that there are only fail and pass."""

    grades: np.ndarray
    passes: bool

    @classmethod
    def of(cls, labels: np.ndarray, ends: tuple[float, float] | None) -> "Grades":
        """Find the grades of these labels; there are none if they are continuous."""
        if ends == (0, 1):
            # Two raters who differ on a pass give a half, and three a third.
            passes = bool(np.isin(labels, (0, 1)).mean() >= 0.5)
            return cls(np.array([0.0, 1.0] if passes else []), passes)
        whole = ends is not None and ends[1] - ends[0] < MOST_GRADES
        return cls(np.arange(ends[0], ends[1] + 1) if ends and whole else np.empty(0), False)

    def shares(self, scores: np.ndarray, split: bool = True) -> np.ndarray:
        """Return each score's share in each grade, [grade, score]. Raters may `split` on a pass."""
        if self.passes:
            passed = scores.clip(0, 1) if split else 1.0 * (scores >= 0.5)
            return np.array([1 - passed, passed])
        if not len(self.grades):
            return np.empty((0, len(scores)))
        return 1.0 * (
            np.abs(scores - self.grades[:, None]).argmin(axis=0)
            == np.arange(len(self.grades))[:, None]
        )
