"""Fill the gaps in judges' scores and covariates, and keep account of the error in doing so."""

from typing import NamedTuple

import numpy as np

from judgebudget.models.systems.regression import Regression, default_priors, fitted, log_scales


class Filled(NamedTuple):
    """One standardised column, [system, prompt], with predictions where it is `missing`.

    Its errors have the variance `noise` for each answer, and `level` for all of a system's answers
    together, [system]. `coef` holds the weight of each other column in the predictions.
    """

    values: np.ndarray
    missing: np.ndarray
    center: float
    unit: float
    noise: float
    level: np.ndarray
    coef: np.ndarray


def fill(columns: list[np.ndarray]) -> list[Filled]:
    """Predict each column's gaps from system and prompt effects, and from the fuller columns."""
    done: dict[int, Filled] = {}
    for k in np.argsort([np.isnan(column).sum() for column in columns], kind="stable"):
        missing, coef = np.isnan(columns[k]), np.zeros(len(columns))
        center = float(np.nanmean(columns[k]))
        unit = float(np.nanstd(columns[k]))
        unit = unit if unit > 1e-12 * abs(center) else 1.0
        values = (columns[k] - center) / unit
        noise = 0.0
        level = np.zeros(len(missing))
        if missing.any():
            design = {"intercept": [np.ones((1, 1))]}
            design |= {"calibration": [other.values for other in done.values()]} if done else {}
            regression = Regression(values, design, default_priors(values, None))
            variance, prompt_spread, taste_spread = np.exp(log_scales(regression.mode().x))[:, None]
            matrix = regression.information(variance, prompt_spread, taste_spread[:, None] ** 2)[0]
            cov = np.linalg.inv(matrix[:-1, :-1])
            terms = regression.prior_mean + cov @ matrix[:-1, -1]
            at = regression.index
            effect, unknown = regression.prompt_effects(terms[None], variance, prompt_spread)
            predicted = (
                fitted(design, {name: terms[at[name]] for name in design})
                + terms[at["taste"], None]
                + effect
            )
            values = np.where(missing, predicted, values)
            noise = variance.item() + unknown.mean()
            taste = at["taste"]
            intercept = at["intercept"]
            level = cov[taste, taste] + 2 * cov[taste, intercept] + cov[intercept, intercept]
            coef[list(done)] = terms[at["calibration"]] if done else []
        done[int(k)] = Filled(values, missing, center, unit, noise, level, coef)
    return [done[k] for k in range(len(columns))]


def loadings(filled: list[Filled], direct: np.ndarray) -> np.ndarray:
    """Return the mean square effect on a score of an error in each column, [column, system].

    `direct` is each column's own effect, [draw, column]. An error also reaches the score through
    the gaps that were filled from that column.
    """
    through = np.array([np.outer(column.missing.mean(axis=1), column.coef) for column in filled])
    total = np.linalg.inv(np.eye(len(filled)) - through.transpose(1, 0, 2))
    return np.einsum("sak,ab,sbk->ks", total, direct.T @ direct / len(direct), total)
