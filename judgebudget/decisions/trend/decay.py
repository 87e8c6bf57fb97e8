"""The rule of the alarm `decay`."""

from typing import NamedTuple

import numpy as np

from judgebudget.models.trend.changes import ChangeSets, filtered
from judgebudget.models.trend.model import LevelData

# An alarm starts when a loss beyond the margin is this likely. It ends when that is no longer
# likelier than not, so that it does not come and go.
STARTS_AT, _ENDS_BELOW = 0.9, 0.5
# To start, the chance of no loss at all must also be under this, which the series share. It is the
# share of calm histories that may raise the alarm, whatever the margin.
NO_LOSS = 0.02


class Decay(NamedTuple):
    """The `chance` of a loss beyond the margin as of each version, and whether the alarm `holds`.

    `began` is the version at which the present loss most likely began. The `sets` of changes are
    those of the whole history.
    """

    chance: np.ndarray
    holds: np.ndarray
    began: int
    sets: ChangeSets


def decay(data: LevelData, baseline: int, margin: float, sign: int, n_series: int) -> Decay:
    """Go through the versions, and hold each against all since the baseline.

    `sign` is -1 where lower is better. A version without an estimate leaves the alarm as it was.
    """
    n_versions = len(data.estimate)
    chance = np.zeros(n_versions)
    holds = np.zeros(n_versions, bool)
    began = baseline
    is_compared = data.is_observed & (np.arange(n_versions) >= baseline)
    first = int(is_compared.argmax())
    for version, sets in enumerate(filtered(data)):
        if not is_compared[version] or version == first:
            chance[version] = chance[version - 1]
            holds[version] = holds[version - 1]
            continue
        gains = sets._replace(mean=sign * sets.mean)
        by_start = gains.loss(first, margin)
        chance[version] = by_start.sum()
        began = int(by_start.argmax())
        if holds[version - 1]:
            holds[version] = chance[version] >= _ENDS_BELOW
        elif chance[version] >= STARTS_AT:
            holds[version] = 1 - gains.loss(first, 0).sum() <= NO_LOSS / n_series
    return Decay(chance, holds, began, sets)
