"""The Laplace fit with features: first the judges, and then the items' regression on features.

Over all items the latent quality is standard normal with features or without, so the fit that takes
them as strangers finds the judges' parameters. Each item's calls then come to one normal reading of
its latent quality, and the readings are regressed on the features. They are linearised where the
regression puts the item, as in iteratively reweighted least squares.

Single continuous scores cannot tell noise from the items' own spread, while features can bound
both. So the ratio of the two has a free factor, as uncertain as the judges' fit leaves it, while
their sum stays what the scores show.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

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
from judgebudget.models.scores.latent import Update, latent_of

# In simulations a fourth linearisation moved no item by as much as a tenth of its sd.
PASSES = 3
# The scored items may differ from the others in level, and with a covariate, by about one sd.
_FREE = 1.0
# The noise stays within so many sds of its doubt, also where like items have the very same scores.
_MOST_SDS = 2.5
# Above this sd of its log variance, the features have more to say of the noise than the calls do.
_UNMEASURED = 0.5
# Such noise keeps this share of its variance, also where like items have the very same scores.
_LEAST_RATIO = 0.01
# The coarsest grid of grades resolves a prior of this variance.
_LEAST_VARIANCE = 0.04
# A reading has at least this precision, where the likelihood is flat or convex.
_LEAST_PRECISION = 0.01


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

    @property
    def noise_share(self) -> float:
        """The mean share of a reading's variance that is error; 0 if there is no reading."""
        return (self.variance / (1 + self.variance)).sum() / max(len(self.variance), 1)


class Variances(NamedTuple):
    """The variances behind the readings, where the judges' fit gave the latent quality 1.

    They are of each feature's effect, [feature], and of an item's own deviation. `noise_factor`
    multiplies the readings' variance.
    """

    of_features: np.ndarray
    of_item: float
    noise_factor: float


class _Hyperparameters:
    """The posterior of the features' logits and, last, of a standard normal for the noise."""

    def __init__(
        self, regression: FeatureRegression, prior: Density, noise_sd: float, regressed: bool
    ) -> None:
        self.regression = regression
        self.prior = prior
        self.noise_sd = noise_sd
        self.regressed = regressed

    def logits_and_z(self, readings: Readings, point: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the features' logits and the noise's standard normal, which here are the point."""
        return point[:-1], point[-1]

    def ratio(self, z: float) -> float:
        """Return the ratio of the noise's variance to the quality's, over the judges' fit's."""
        return np.exp(self.noise_sd * _MOST_SDS * np.tanh(z / _MOST_SDS))

    def variances(self, readings: Readings, point: np.ndarray) -> Variances:
        """Give the latent quality whatever variance the noise gives up.

        Where a reference is regressed on it, it keeps the units that the coefficients have.
        """
        logits, z = self.logits_and_z(readings, point)
        ratio = self.ratio(z)
        of_quality = 1.0
        if not self.regressed:
            of_quality = 1 / (1 + (ratio - 1) * readings.noise_share)
        share = shares(logits)
        return Variances(of_quality * share, of_quality * (1 - share.sum()), of_quality * ratio)

    def coefficients(self, readings: Readings, variances: Variances) -> Coefficients:
        residual = variances.of_item + variances.noise_factor * readings.variance
        return self.regression.given(np.sqrt(variances.of_features), residual)

    def log_density(self, readings: Readings, point: np.ndarray) -> float:
        logits, z = self.logits_and_z(readings, point)
        coefficients = self.coefficients(readings, self.variances(readings, point))
        return coefficients.log_evidence(readings.value) + self.prior(logits)[0].sum() - z**2 / 2


class _UnmeasuredNoise(_Hyperparameters):
    """The same posterior, in coordinates that suit noise which no repeats have measured.

    The readings then fix only the sum of an item's own variance and the noise's, which makes a
    curved ridge. It is straight for a point that holds each feature's log odds against that sum
    and, last, the log of the noise's variance over the item's own. The Jacobian is constant.
    """

    def logits_and_z(self, readings: Readings, point: np.ndarray) -> tuple[np.ndarray, float]:
        logits = point[:-1] + np.logaddexp(0, point[-1])
        noise_over_quality = point[-1] - np.log1p(np.exp(logits).sum())
        in_judges_fit = np.log(readings.noise_share / (1 - readings.noise_share))
        return logits, (noise_over_quality - in_judges_fit) / self.noise_sd

    def ratio(self, z: float) -> float:
        return _LEAST_RATIO + np.exp(self.noise_sd * z)


def approximate_with_features(
    judges: Any, logit_prior: Any, n_draws: int, rng: np.random.Generator
) -> tuple[Draws, xr.Dataset]:
    """Return the draws and moments of a fit that has features and no regressed reference."""
    mode = judges.mode()
    draws, moments = judges.sample(mode, n_draws, rng)
    add_features(judges, mode, draws, logit_prior, rng)
    score = draws["score"]
    return draws, moments.assign(
        score_mean=("item_id", score.mean(axis=0)), score_sd=("item_id", score.std(axis=0))
    )


def add_features(
    judges: Any, mode: Mode, draws: Draws, logit_prior: Any, rng: np.random.Generator
) -> None:
    """Turn draws for items that are strangers into draws for items with features.

    Each draw of an item keeps its place in its distribution, which the features move and narrow.
    """
    data = judges.data
    latent = latent_of(judges)
    features: Features = data.features
    items = np.flatnonzero(data.cells.calls[:, ~data.trusted].any(axis=1))
    fixed = np.column_stack([np.ones(len(features.x)), features.x])
    regression = FeatureRegression(features, items, fixed[items], np.full(fixed.shape[1], _FREE))
    prior = Density("feature_logit", logit_prior, len(features.each))
    noise_sd = latent.doubt_in_noise(mode, items, rng)
    is_unmeasured = noise_sd > _UNMEASURED and not data.regressed
    kind = _UnmeasuredNoise if is_unmeasured else _Hyperparameters
    posterior = kind(regression, prior, noise_sd, data.regressed)

    update = latent.update(mode.x, items)
    fitted = np.zeros(len(items))
    own_variance = 1.0
    point = np.zeros(len(features.each) + 1)
    old_mean, old_variance = update(fitted, own_variance)
    for _ in range(PASSES):
        readings = Readings.at(update, fitted, max(own_variance, _LEAST_VARIANCE))
        best = hyperparameter_mode(partial(posterior.log_density, readings), point)
        point = best.x
        variances = posterior.variances(readings, point)
        own_variance = variances.of_item
        fitted = regression.fitted(posterior.coefficients(readings, variances).mean(readings.value))

    if is_unmeasured:
        # The old places would bring the doubt in the noise, which is drawn anew below, in twice.
        place = rng.standard_normal(draws["score"].shape, np.float32)
    else:
        place = latent.read(mode.x, draws).astype(np.float32)
        place[:, items] = (place[:, items] - old_mean) / np.sqrt(old_variance)
    expected = np.empty_like(place)
    logit = np.empty((len(place), len(features.each)))
    noise_factor = np.empty(len(place))
    z = np.empty((len(place), len(features.owner)), np.float32)
    log_density = partial(posterior.log_density, readings)
    for point, some in hyperparameter_draws(log_density, best, len(place), rng):
        variances = posterior.variances(readings, point)
        normal = posterior.coefficients(readings, variances)
        coefs = normal.mean(readings.value) + normal.deviations(len(some), rng)
        of_features = coefs[:, fixed.shape[1] :]
        level = coefs[:, :1] + features.raw_effects(of_features).mean(axis=1, keepdims=True)
        expected[some] = mean = level + features.effects(of_features)
        z[some] = of_features / np.sqrt(variances.of_features)[features.owner]
        logit[some] = posterior.logits_and_z(readings, point)[0]
        noise_factor[some] = variances.noise_factor

        own_variance = variances.of_item
        error_variance = variances.noise_factor * readings.variance
        gain = np.zeros(len(fixed))
        gain[items] = own_variance / (own_variance + error_variance)
        mean[:, items] += gain[items] * (readings.value - mean[:, items])
        place[some] = mean + place[some] * np.sqrt(own_variance * (1 - gain))
    draws |= {"feature_logit": logit, "feature_share": shares(logit), "feature_z": z}
    latent.write(mode.x, draws, place, expected, noise_factor, rng)
