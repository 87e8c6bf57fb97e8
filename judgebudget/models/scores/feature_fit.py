"""The Laplace fit with features: first the judges, and then the items' regression on features.

Over all items the latent quality is standard normal with features or without, so the fit that takes
them as strangers finds the judges' parameters. Each item's calls then come to one normal reading of
its latent quality, and the readings are regressed on the features. They are linearised where the
regression puts the item, as in iteratively reweighted least squares.

Single calls cannot tell noise from the items' own spread, while features can bound both. So the
readings' variance has a free factor, which is as uncertain as the judges' fit leaves it.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from judgebudget.inference.newton import Mode
from judgebudget.models.base import Draws
from judgebudget.models.features.design import Features, shares
from judgebudget.models.features.regression import (
    Coefficients,
    FeatureRegression,
    hyperparameter_draws,
    hyperparameter_mode,
)
from judgebudget.models.priors import Density
from judgebudget.models.scores.latent import Latent, Update, latent_of

# A fourth linearisation moves an item by about a hundredth of its sd.
PASSES = 3
# The level and the covariates' part are free: their prior has an sd of 3, for a quality of sd 1.
_FREE = 1 / 9
# The coarsest grid of grades resolves a prior of this variance.
_LEAST_VARIANCE = 0.04
# A reading has at least this precision, where the likelihood is flat or convex.
_LEAST_PRECISION = 0.01
# So many points of the judges' fit, on so many items, give the doubt in the noise to a fifth.
_POINTS, _SOME_ITEMS = 12, 100


class Readings(NamedTuple):
    """Each item's calls as one `value` of its latent quality, with an error of this `variance`."""

    value: np.ndarray
    variance: np.ndarray

    @classmethod
    def at(cls, update: Update, mean: np.ndarray, variance: float) -> "Readings":
        """Return those that do to a normal prior what the calls do."""
        after, left = update(mean, variance)
        error = 1 / np.maximum(1 / left - 1 / variance, _LEAST_PRECISION)
        return cls(mean + (after - mean) * (1 + error / variance), error)


class _Hyperparameters:
    """The posterior of the features' logits and, last, of the logarithm of the noise's factor."""

    def __init__(self, regression: FeatureRegression, prior: Density, noise_sd: float) -> None:
        self.regression, self.prior, self.noise_sd = regression, prior, noise_sd

    def coefficients(self, readings: Readings, point: np.ndarray) -> Coefficients:
        share = shares(point[:-1])
        variance = 1 - share.sum() + np.exp(point[-1]) * readings.variance
        return self.regression.given(np.sqrt(share), variance)

    def log_density(self, readings: Readings, point: np.ndarray) -> float:
        log_prior = self.prior(point[:-1])[0].sum() - (point[-1] / self.noise_sd) ** 2 / 2
        return self.coefficients(readings, point).log_evidence(readings.value) + log_prior


def add_features(
    judges: Any, mode: Mode, draws: Draws, logit_prior: Any, rng: np.random.Generator
) -> None:
    """Turn draws for items that are strangers into draws for items with features.

    Each draw of an item keeps its place in its distribution, which the features move and narrow.
    """
    data, latent = judges.data, latent_of(judges)
    features: Features = data.features
    items = np.flatnonzero(data.cells.calls[:, ~data.trusted].any(axis=1))
    fixed = np.column_stack([np.ones(len(features.x)), features.x])
    regression = FeatureRegression(features, items, fixed[items], np.full(fixed.shape[1], _FREE))
    prior = Density("feature_logit", logit_prior, len(features.each))
    posterior = _Hyperparameters(regression, prior, _doubt_in_noise(latent, mode, items, rng))

    update = latent.update(mode.x, items)
    fitted, own, point = np.zeros(len(items)), 1.0, np.zeros(len(features.each) + 1)
    old_mean, old_variance = update(fitted, own)
    for _ in range(PASSES):
        readings = Readings.at(update, fitted, max(own, _LEAST_VARIANCE))
        best = hyperparameter_mode(partial(posterior.log_density, readings), point)
        point, own = best.x, 1 - shares(best.x[:-1]).sum()
        fitted = regression.fitted(posterior.coefficients(readings, point).mean(readings.value))

    place = latent.read(mode.x, draws).astype(np.float32)
    place[:, items] = (place[:, items] - old_mean) / np.sqrt(old_variance)
    expected, points = np.empty_like(place), np.empty((len(place), len(point)))
    z = np.empty((len(place), len(features.owner)), np.float32)
    log_density = partial(posterior.log_density, readings)
    for point, some in hyperparameter_draws(log_density, best, len(place), rng):
        normal, share = posterior.coefficients(readings, point), shares(point[:-1])
        coefs = normal.mean(readings.value) + normal.deviations(len(some), rng)
        of_features = coefs[:, fixed.shape[1] :]
        level = coefs[:, :1] + features.raw_effects(of_features).mean(axis=1, keepdims=True)
        expected[some] = mean = level + features.effects(of_features)
        z[some], points[some] = of_features / np.sqrt(share)[features.owner], point

        own, gain = 1 - share.sum(), np.zeros(len(fixed))
        gain[items] = own / (own + np.exp(point[-1]) * readings.variance)
        mean[:, items] += gain[items] * (readings.value - mean[:, items])
        place[some] = mean + place[some] * np.sqrt(own * (1 - gain))
    logit = points[:, :-1]
    draws |= {"feature_logit": logit, "feature_share": shares(logit), "feature_z": z}
    latent.write(mode.x, draws, place, expected, np.exp(points[:, -1]), rng)


def _doubt_in_noise(
    latent: Latent, mode: Mode, items: np.ndarray, rng: np.random.Generator
) -> float:
    """Return the posterior sd of the logarithm of a typical reading's variance."""
    if not len(items):
        return 1.0
    some = items[:: 1 + len(items) // _SOME_ITEMS]
    points = rng.multivariate_normal(mode.x, mode.cov, _POINTS, method="cholesky")
    readings = (Readings.at(latent.update(x, some), np.zeros(len(some)), 1.0) for x in points)
    return float(np.std([np.log(one.variance).mean() for one in readings], ddof=1)) + 1e-3
