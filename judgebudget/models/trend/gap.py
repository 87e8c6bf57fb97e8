"""How far people's view lies from the judges' level, from the labelled answers.

    label - level_v = gap_v + controls · coefficients + rater's effect + error

The controls average zero over a version's answers, and take out the luck of which were labelled.
The gap changes as a level does. It may also follow the judges' level, as it does where they see
only a part of every real change.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.models.trend.model import CHANGE_SIZE, LevelData, unknown_variance

# The prior sd of a rater's effect, in sds of the scores, as in the system model.
_RATER_SD = 0.5
# The prior sd of the share of a change that people see beyond what the judges do. A noisy judge
# shows about two thirds of a change, and people then see half as much again.
_SLOPE_SD = 0.5


class Labels(NamedTuple):
    """Each label's `score`, and the positions of its `version`, `answer` and `rater`.

    `controls` are [label, control], in the scores' units.
    """

    score: np.ndarray
    version: np.ndarray
    answer: np.ndarray
    rater: np.ndarray
    controls: np.ndarray


def estimate_gaps(labels: Labels, level: np.ndarray, sd: float) -> LevelData:
    """Return each version's gap. `level` is the judges', [version], and `sd` that of scores."""
    raters = np.eye(labels.rater.max() + 1)[labels.rater]
    # The coefficients are scaled to a standard normal prior. The last column is the outcome.
    columns = [labels.controls, _RATER_SD * sd * raters, labels.score - level[labels.version]]
    rows = pd.DataFrame(np.column_stack(columns))
    by_answer = rows.groupby(labels.answer).mean()
    version = pd.Series(labels.version).groupby(labels.answer).first()
    by_version = by_answer.groupby(version).mean()

    # Differences within an answer, and within a version, are free of the gap.
    within_answer = (rows - by_answer.loc[labels.answer].to_numpy()).to_numpy()
    within_version = (by_answer - by_version.loc[version].to_numpy()).to_numpy()
    noise = _error_variance(within_version, len(by_answer) - len(by_version), sd)
    disagreement = _error_variance(within_answer, len(rows) - len(by_answer), sd)
    products = within_version.T @ within_version / noise
    products += within_answer.T @ within_answer / disagreement
    posterior = np.linalg.inv(np.eye(len(products) - 1) + products[:-1, :-1])
    coefficients = posterior @ products[:-1, -1]

    means = by_version.reindex(range(len(level)), fill_value=0).to_numpy()
    count = np.bincount(version, minlength=len(level))
    change_sd = CHANGE_SIZE * sd
    variance = np.where(count, noise / count.clip(1), unknown_variance(change_sd))
    covariance = np.diag(variance) + means[:, :-1] @ posterior @ means[:, :-1].T
    gap = means[:, -1] - means[:, :-1] @ coefficients
    return LevelData(gap, covariance, change_sd, _SLOPE_SD * (level - level.mean()))


def _error_variance(rows: np.ndarray, dof: int, sd: float) -> float:
    """Return the residual variance of the last column on the others.

    One imagined error as large as the scores' range leaves some doubt after perfect agreement.
    """
    coefficients, _, rank, _ = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-8)
    residual = rows[:, -1] - rows[:, :-1] @ coefficients
    return float((residual @ residual + (2 * sd) ** 2) / (max(dof - rank, 0) + 1))
