"""The column that lets the calibration bend.

Labels with a ceiling, or with a tail of grave errors, change little among the answers that judges
like and much among those that they dislike. A straight line leaves that in the noise.
"""

from collections.abc import Sequence

import numpy as np

from judgebudget.models.systems.gaps import Filled

# Filled gaps lie near the middle, so their squares are too small. A judge counts only if it has
# left at most this share of each system's answers.
_MOST_GAPS = 0.1
# Beyond this many sds the bend counts no further, so that a few odd answers cannot set it.
_FARTHEST = 3
# The index is found on about this many answers, which gives its weights to 0.005.
_SAMPLE = 50_000


def curvature(judges: Sequence[Filled]) -> np.ndarray | None:
    """Return the square of the judges' common index, less its straight part, [system, prompt].

    The index is their first principal component, so a reversed judge adds to it like any other. One
    judge's passes and fails have no bend, and give zeros. Without a judge who has scored nearly all
    answers, there is no column.
    """
    full = [own.values for own in judges if own.missing.mean(axis=1).max() <= _MOST_GAPS]
    if not full:
        return None
    x = np.reshape(full, (len(full), -1))
    some = slice(None, None, 1 + x.shape[1] // _SAMPLE)
    gram = x[:, some] @ x[:, some].T / x[0, some].size
    variances, axes = np.linalg.eigh(gram)
    index = axes[:, -1] @ x / np.sqrt(variances[-1] + 1e-12)
    square = index.clip(-_FARTHEST, _FARTHEST) ** 2
    design = np.column_stack([x[:, some].T, np.ones(x[0, some].size)])
    bend = square - np.linalg.lstsq(design, square[some])[0][:-1] @ x
    return (bend - bend.mean()).reshape(full[0].shape)
