"""What ties show, and what a judge's verdict shows of a person's on the same battle.

Both enter as weights of a quasi-likelihood (Wedderburn, 1974). The mean of a verdict is still
sigmoid(logit), so a win rate stays the wins plus half the ties, and `quality` keeps its scale.
"""

import numpy as np
import pandas as pd

from judgebudget.models.comparisons.design import ItemDesign, Verdicts

# A pair's own share of ties, and of wins, is pooled with this many verdicts.
_POOLED = 50
# Pseudo-verdicts that are no ties, so that nothing but ties still leaves some doubt.
_DECISIVE = 2
# The fewest battles that the reference and a judge must share for their verdicts to be linked.
_FEWEST_SHARED = 15


def orientation(verdicts: Verdicts, design: ItemDesign) -> tuple[np.ndarray, np.ndarray]:
    """Return a number for each verdict's pair of items, and 1 or -1 for the order of the two."""
    a = design.item_index[verdicts.first]
    b = design.item_index[verdicts.second]
    return np.minimum(a, b) * len(design.items) + np.maximum(a, b), np.where(a <= b, 1, -1)


def battles(verdicts: Verdicts, design: ItemDesign) -> np.ndarray:
    """Give one number to the verdicts on one prompt and pair, in either order."""
    assert verdicts.prompt is not None
    key = verdicts.prompt * len(design.items) ** 2 + orientation(verdicts, design)[0]
    return pd.factorize(np.where(verdicts.prompt < 0, -1 - np.arange(len(key)), key))[0]


def dispersion(verdicts: Verdicts, design: ItemDesign) -> np.ndarray | None:
    """Return each verdict's variance as a share of a coin's; None if there is no tie.

    With a share t of ties and a win rate p, that is 1 - t / (4 p (1 - p)).
    """
    tie = verdicts.p_first == 0.5
    if not tie.any():
        return None
    weight = np.ones(len(tie)) if verdicts.weight is None else verdicts.weight
    judge = verdicts.judge
    usual = np.bincount(judge, weight * tie) / (np.bincount(judge, weight) + _DECISIVE)
    pair, sign = orientation(verdicts, design)
    cell, keys = pd.factorize(pair * len(design.judges) + judge)
    count = np.bincount(cell, weight) + _POOLED
    ties = (np.bincount(cell, weight * tie) + _POOLED * usual[keys % len(design.judges)]) / count
    lead = np.bincount(cell, weight * sign * (2 * verdicts.p_first - 1)) / count
    # Where one side wins nearly every verdict that is no tie, a loss or two may be still to come.
    return np.maximum(1 - ties / (1 - lead**2), (1 - ties) / 2)[cell]


def control_variate(
    verdicts: Verdicts, design: ItemDesign, is_reference: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """Return what to add to each verdict, and the share of the reference's variance that is left.

    The reference's residuals are regressed on the judges' residuals on the same battles. These
    average zero over all battles, so taking their part out leaves the mean as it was, and removes
    the luck of which battles the reference saw: prediction-powered inference (Angelopoulos et al.,
    2023). With r^2 explained, and the reference on a share f of the judges' battles, 1 - r^2 (1 -
    f) is left. `residual` is each verdict less its fitted chance.
    """
    battle = battles(verdicts, design)
    sign = orientation(verdicts, design)[1]
    weight = np.ones(len(battle)) if verdicts.weight is None else verdicts.weight
    labelled = battle[is_reference]
    size = battle.max() + 1
    columns = []
    shares = []
    for judge in np.unique(verdicts.judge[~is_reference]):
        rows = verdicts.judge == judge
        count = np.bincount(battle[rows], weight[rows], size)
        shared = np.count_nonzero(count[np.unique(labelled)])
        if shared >= _FEWEST_SHARED:
            total = np.bincount(battle[rows], (weight * sign * residual)[rows], size)
            columns.append((total / np.maximum(count, 1e-12))[labelled])
            shares.append(shared / np.count_nonzero(count))
    if not columns:
        return None
    x = np.array(columns).T
    y = (sign * residual)[is_reference]
    # A ridge worth one verdict that no judge foresaw, and the error that each slope adds.
    slope = np.linalg.solve(x.T @ x + np.eye(x.shape[1]) / 4, x.T @ y)
    freedom = len(np.unique(labelled)) / max(len(np.unique(labelled)) - 2 * x.shape[1], 1)
    unexplained = freedom * (((y - x @ slope) ** 2).sum() + 1 / 4) / (y @ y + 1 / 4)
    if unexplained >= 1:
        return None
    adjustment = np.zeros(len(battle))
    adjustment[is_reference] = -sign[is_reference] * (x @ slope)
    share = np.average(shares, weights=np.abs(slope) + 1e-12)
    return adjustment, float(1 - (1 - unexplained) * (1 - share))
