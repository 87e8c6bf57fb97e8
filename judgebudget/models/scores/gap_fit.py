"""What the reference sees in like items, beyond what the judges lead one to expect.

    reference's view = regression on the judges' views + gap_effect + residual

The gaps and the regression's coefficients are drawn together, since a judge's error on a whole
group would otherwise pass for a weaker slope. The labels are linearised as in `feature_fit`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from judgebudget.models.base import Draws
from judgebudget.models.features.design import Features
from judgebudget.models.features.regression import (
    FeatureRegression,
    hyperparameter_draws,
    hyperparameter_mode,
)
from judgebudget.models.priors import Density
from judgebudget.models.scores.feature_fit import PASSES

# From a shift of the labelled items' views, [draw, item], to the slope of the labels' log
# likelihood there, [draw, item], and its information, [item].
type LabelSlopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def draw_gaps(
    features: Features,
    regression: FeatureRegression,
    slopes: LabelSlopes,
    start: np.ndarray,
    spread_prior: Any,
    rng: np.random.Generator,
) -> tuple[Draws, np.ndarray]:
    """Return the gaps' variables, and the draws of all the regression's coefficients.

    `start` is the shift of each labelled item's view at the prior's mean, [draw, item].
    """
    prior = Density("gap_spread", spread_prior, len(features.each))

    def log_density(y: np.ndarray, variance: np.ndarray, point: np.ndarray) -> float:
        return regression.given(np.exp(point), variance).log_evidence(y) + prior(point)[0].sum()

    shift = np.zeros_like(start)
    point = np.full(len(features.each), -1.0)
    for _ in range(PASSES):
        slope, information = slopes(shift)
        y = shift - start + slope / information
        variance = 1 / information
        of_spreads = partial(log_density, y.mean(axis=0), variance)
        best = hyperparameter_mode(of_spreads, point)
        point = best.x
        shift = start + regression.fitted(regression.given(np.exp(point), variance).mean(y))

    coefs = np.empty((len(y), len(regression.is_diagonal)))
    spread = np.empty((len(y), len(point)))
    for point, some in hyperparameter_draws(of_spreads, best, len(y), rng):
        normal = regression.given(np.exp(point), variance)
        coefs[some] = normal.mean(y[some]) + normal.deviations(len(some), rng)
        spread[some] = np.exp(point)
    of_features = coefs[:, -len(features.owner) :]
    variables = {
        "gap_spread": spread,
        "gap_z": (of_features / spread[:, features.owner]).astype(np.float32),
        "gap_effect": features.effects(of_features).astype(np.float32),
    }
    return variables, coefs
