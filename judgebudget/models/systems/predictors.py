"""The judges' scores and the covariates, as columns that predict the labels."""

from typing import NamedTuple

import numpy as np

from judgebudget.models.systems.grid import Grid

# Beyond this many sds a score or a length counts no further, so that one answer cannot set a slope.
_FARTHEST = 5
# The same for the bend, which grows with the square.
_FARTHEST_BEND = 3
# Imputed scores lie near the middle, so their squares are too small. A judge counts towards the
# bend only if it has left at most this share of each system's answers.
_MOST_MISSING = 0.1
# A principal component is found on about this many answers, which gives its weights to 0.005.
_SAMPLE = 50_000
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
        missing, any_missing = masks[k], masks[k].any()
        known = columns[k][~missing] if any_missing else columns[k]
        center, unit = known.mean(), known.std()
        unit = unit if unit > 1e-12 * abs(center) else 1.0
        known = ((known - center) / unit).clip(-_FARTHEST, _FARTHEST)
        known -= known.mean()
        above = np.count_nonzero(known > 1e-9)
        total = known.clip(0).sum()
        low, high = -total / max(len(known) - above, 1), total / max(above, 1)
        values, level_se, sd = known, np.zeros(grid.strata.shape[1]), 0.0
        if any_missing:
            values = np.zeros(len(missing))
            values[~missing] = known
            fuller = (
                np.array([predictor.values for predictor in done.values()])
                .reshape(-1, len(values))
                .T
            )
            values, sd = _impute(grid, values, missing, fuller)
            # A label on such an answer shows its level too. Two more stand for the prior.
            level_se = sd / np.sqrt(grid.strata.T @ (1.0 * (~missing | labelled)) + 2)
        done[int(k)] = Predictor(values, missing, float(unit), low, high, level_se, sd)
    return [done[k] for k in range(len(columns))]


def _impute(
    grid: Grid, values: np.ndarray, missing: np.ndarray, fuller: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a column with its gaps filled by regression, and the sd of what that leaves.

    The regressors are the system, the fuller columns, and the mean residual of the other answers to
    the prompt. They are fitted in turns (backfitting), with one pseudo-score of zero for each mean.
    """
    known, prompt = 1.0 * ~missing, grid.prompt[grid.first_slot]
    by_system, by_prompt = grid.strata.T @ known, np.bincount(prompt, known)
    others = np.zeros(len(values))
    for _ in range(3):
        level = grid.strata @ (grid.strata.T @ (known * (values - others)) / (by_system + 1))
        residual = known * (values - level)
        prompt_mean = (np.bincount(prompt, residual)[prompt] - residual) / (
            by_prompt[prompt] - known + 1
        )
        design = np.column_stack([fuller, prompt_mean])
        seen = design[~missing]
        gram = seen.T @ seen + 2 * np.eye(design.shape[1])
        others = design @ np.linalg.solve(gram, seen.T @ residual[~missing])
    left = (values - level - others)[~missing]
    sd = np.sqrt((left @ left + 2) / (len(left) + 2))
    return np.where(missing, level + others, values), float(sd)


def directions(
    judges: list[Predictor], answer: np.ndarray, value: np.ndarray, pile: int
) -> np.ndarray:
    """Return -1 for each judge who is reversed, and 1 for any other.

    The evidence is the correlation with the labels `value` of these answers. Where the labels lie
    in a `pile` at the top (1) or the bottom (-1), so should most of the judge's scores of them.
    """
    signs = []
    for judge in judges:
        known = ~judge.missing[answer]
        x, y = judge.values[answer][known], value[known]
        z = 0.0
        if len(x) > 2 and np.ptp(x) > 0 and np.ptp(y) > 0:
            z = np.corrcoef(x, y)[0, 1] * np.sqrt(len(x))
        if pile and len(x):
            z += 4 * pile * np.clip((x.mean() - (judge.low + judge.high) / 2) / judge.gap, -1, 1)
        signs.append(-1 if z < -_REVERSED else 1)
    return np.array(signs)


def curvature(grid: Grid, judges: list[Predictor]) -> np.ndarray | None:
    """Return the square of the judges' first principal component, less its straight part.

    Labels with a tail of grave errors change little among the answers that judges like, and much
    among those that they dislike. One judge's passes and fails have no bend, and give zeros.
    Without a judge who has scored nearly all answers, there is no column.
    """
    size = grid.owners.sum(axis=0)
    full = [
        judge.values
        for judge in judges
        if not judge.missing.any() or (grid.owners.T @ judge.missing <= _MOST_MISSING * size).all()
    ]
    if not full:
        return None
    x = np.array(full)
    some = slice(None, None, 1 + x.shape[1] // _SAMPLE)
    variances, axes = np.linalg.eigh(x[:, some] @ x[:, some].T / x[0, some].size)
    index = axes[:, -1] @ x / np.sqrt(variances[-1] + 1e-12)
    square = index.clip(-_FARTHEST_BEND, _FARTHEST_BEND) ** 2
    design = np.column_stack([x[:, some].T, np.ones(x[0, some].size)])
    bend = square - np.linalg.lstsq(design, square[some])[0][:-1] @ x
    return bend - bend.mean()
