"""Which way each judge's scale runs."""

import numpy as np
import pandas as pd

from judgebudget.models.scores.cells import Cells

# A correlation is clear from this many standard errors on, which chance reaches one time in 80.
_CLEAR = 2.5


def clear_correlations(cells: Cells) -> np.ndarray:
    """Return the correlations of the judges' means, [judge, judge]; 0 where chance could do it."""
    seen = cells.calls > 0
    correlation = pd.DataFrame(np.where(seen, cells.means, np.nan)).corr().fillna(0).to_numpy()
    shared = seen.T.astype(float) @ seen
    # Fisher's z, whose standard error is 1 / sqrt(items - 3).
    z = np.arctanh(np.abs(correlation).clip(max=0.99)) * np.sqrt(np.maximum(shared - 3, 0))
    return correlation * (z > _CLEAR)


def directions(cells: Cells, trusted: np.ndarray) -> np.ndarray:
    """Return -1 for a judge whose scores fall as the shared view rises, and else 1, [judge].

    The signs are those of the judges' first principal component. It points the way of most judges,
    unless all of those who clearly relate to the reference say the opposite.
    """
    correlation = clear_correlations(cells)
    among_judges = correlation[np.ix_(~trusted, ~trusted)]
    loading = np.linalg.eigh(among_judges)[1][:, -1].round(6)
    votes = np.sign(loading * correlation[trusted][0, ~trusted])
    is_unanimous = (votes > 0).any() != (votes < 0).any()
    if (votes.sum() if is_unanimous else loading.sum()) < 0:
        loading = -loading
    direction = np.ones(len(trusted))
    direction[~trusted] = np.where(loading < 0, -1, 1)
    return direction
