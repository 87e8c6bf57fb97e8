"""The judges' scores and the covariates, as columns that predict the labels."""

from typing import NamedTuple

import numpy as np

from judgebudget.models.systems.grid import Grid

# A judge is taken to be reversed when the evidence for that is this many standard errors.
_REVERSED = 1.5


class Predictor(NamedTuple):
    """One standardised column, [answer], with imputed values where it is `missing`.

    `low` and `high` are the means of the values below and above their mean: for passes, the two
    values themselves. `level_se` is the standard error of the imputed values' mean, [stratum],
    and `residual_sd` that of one of them.
    """

    values: np.ndarray
    missing: np.ndarray
    unit: float
    low: float
    high: float
    level_se: np.ndarray
    residual_sd: float

    @property
    def gap(self) -> float:
        """The distance between a low and a high value; 1 for a column that does not vary."""
        return self.high - self.low or 1.0


def predictors(grid: Grid, columns: list[np.ndarray], labelled: np.ndarray) -> list[Predictor]:
    """Standardise columns, [answer], and impute each one's missing values from the fuller ones."""
    done: dict[int, Predictor] = {}
    masks = [np.isnan(column) for column in columns]
    for k in np.argsort([mask.sum() for mask in masks], kind="stable"):
        missing = masks[k]
        any_missing = masks[k].any()
        known = columns[k][~missing] if any_missing else columns[k]
        center = known.mean()
        unit = known.std()
        unit = unit if unit > 1e-12 * abs(center) else 1.0
        known = (known - center) / unit
        above = np.count_nonzero(known > 1e-9)
        total = known.clip(0).sum()
        low = -total / max(len(known) - above, 1)
        high = total / max(above, 1)
        values = known
        level_se = np.zeros(grid.strata.shape[1])
        sd = 0.0
        if any_missing:
            values = np.zeros(len(missing))
            values[~missing] = known
            fuller = np.array([predictor.values for predictor in done.values()])
            values, sd = _impute(grid, values, missing, fuller.reshape(-1, len(values)).T)
            # A label on such an answer shows its level too. Two more stand for the prior.
            level_se = sd / np.sqrt(grid.strata.T @ (1.0 * (~missing | labelled)) + 2)
        done[int(k)] = Predictor(values, missing, float(unit), low, high, level_se, sd)
    return [done[k] for k in range(len(columns))]


def _impute(
    grid: Grid, values: np.ndarray, missing: np.ndarray, fuller: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a column with its gaps filled by regression, and the sd of what that leaves.

    A system's `level` is its mean, with one pseudo-score of zero. The slopes on the fuller columns
    are those within systems, with a ridge of two pseudo-scores.
    """
    known = 1.0 * ~missing[:, None]
    columns = np.c_[values, fuller]
    means = grid.strata @ (grid.strata.T @ (known * columns) / (grid.strata.T @ known + 1))
    level = means[:, 0]
    centred = fuller - means[:, 1:]
    seen = centred[~missing]
    gram = seen.T @ seen + 2 * np.eye(fuller.shape[1])
    others = centred @ np.linalg.solve(gram, seen.T @ (values - level)[~missing])
    left = (values - level - others)[~missing]
    sd = np.sqrt((left @ left + 2) / (len(left) + 2))
    return np.where(missing, level + others, values), float(sd)


def directions(
    judges: list[Predictor], answer: np.ndarray, value: np.ndarray, crowded_end: int
) -> np.ndarray:
    """Return -1 for each judge who is reversed, and 1 for any other.

    The evidence is the correlation with the labels `value` of these answers. Where the labels have
    a ceiling (`crowded_end` is 1) or a floor (-1), most of the judge's scores should lie at that
    end too.
    """
    signs = []
    for judge in judges:
        known = ~judge.missing[answer]
        x = judge.values[answer][known]
        y = value[known]
        z = 0.0
        if len(x) > 2 and np.ptp(x) > 0 and np.ptp(y) > 0:
            z = np.corrcoef(x, y)[0, 1] * np.sqrt(len(x))
        if crowded_end and len(x):
            z += (
                4
                * crowded_end
                * np.clip((x.mean() - (judge.low + judge.high) / 2) / judge.gap, -1, 1)
            )
        signs.append(-1 if z < -_REVERSED else 1)
    return np.array(signs)
