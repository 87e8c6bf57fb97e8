"""Bernoulli labels as normal pseudo-observations, by expectation propagation (Minka, 2001).

A label's likelihood is replaced by the normal "site" that gives its linear predictor the same
posterior mean and variance. Unlike the curvature at a mode, that holds when every label is a pass.
See Rasmussen and Williams (2006), section 3.6.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from judgebudget.inference.newton import Mode
from judgebudget.models.systems.mixed_model import Design, Marginal, Sums

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
# All sites move at once, so each takes only this part of its step.
_DAMPING = 0.7
# Sweeps over the sites between two searches for the variances' mode, and the most such rounds.
_SWEEPS, _MOST_ROUNDS = 4, 40
# The sites have settled once no label's mean would move by this many of its posterior sds. The
# correlation of tries creeps on long after that, and a function of them depends on it.
_SETTLED, _SETTLED_WITH_TRIES = 0.02, 0.002
# A site that says nothing still needs a finite variance.
_LEAST_PRECISION = 1e-4
# With more labels than this, importance weights would be too uneven to correct anything.
_MOST_CORRECTED = 600


class Sites(NamedTuple):
    """Each label's precision, and its value times that; `slope` is the mean of d label / d eta."""

    precision: np.ndarray
    shift: np.ndarray
    slope: float


class ProbitMarginal(Marginal):
    """The marginal under sites that were matched at one noise variance."""

    def __init__(self, design: Design, sites: Sites, fitted_noise: float) -> None:
        self._value = sites.shift / sites.precision
        self._variance = 1 / sites.precision
        self._fitted_noise = fitted_noise

        @lru_cache(32 if design.n_labels < _MOST_CORRECTED else 4)
        def sums_at(noise: float) -> Sums:
            return design.sums(self._value, 1 / self._site_variance(noise))

        super().__init__(design, sums_at, sites.slope)
        self.needs_correction = design.n_labels <= _MOST_CORRECTED

    def _site_variance(self, noise: Any) -> np.ndarray:
        """Return the sites' variances. A probit is a step blurred by noise, which adds up."""
        response = np.minimum(1, self._variance / self._fitted_noise)
        return self._variance + (noise - self._fitted_noise) * response + 1e-9

    def given_coefficients(
        self, noise: float, *variances: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each label's linear predictor under the sites, with the levels' effects in it.

        Its mean is offset + rows @ (coefficients less their prior means). Return rows, offset and
        its variance.
        """
        design = self.design
        sums = self.sums_at(noise)
        absorbed: Any = 0
        variance = np.zeros(design.n_labels)
        left = np.ones(design.n_labels)
        for level, *by_group in design.absorbed(sums.by_group, sums.total, variances):
            rows, total, gain = (values[level.of_label] for values in by_group)
            absorbed += (left * gain)[:, None] * rows
            variance += left**2 * gain
            left *= 1 - gain * total
        return design.matrix - absorbed[:, :-1], design.prior_prediction + absorbed[:, -1], variance

    def log_correction(self, departure: np.ndarray, scales: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return each draw's log ratio of the true likelihood to the sites'.

        Each label's ratio is averaged over the levels' effects, given the other labels (Cseke and
        Heskes, 2011). It restores the skew of a rate near 100%.
        """
        design = self.design
        model = self.design.model
        log_ratio = np.empty(len(departure))
        # A whole pass or fail of weight 1 has a closed form. Any other needs quadrature.
        is_whole = (model.weight == 1).all() and not (model.y % 1).any()
        nodes, weights = np.polynomial.hermite_e.hermegauss(1 if is_whole else 5)
        for variances, draws in self.distinct_variances(scales):
            rows, offset, variance = self.given_coefficients(*variances)
            noise = variances[0]
            site = self._site_variance(noise)
            # Take each label's own site out again, which leaves its cavity.
            cavity_variance = variance * site / (site - variance)
            eta = offset + departure[draws] @ rows.T
            eta += (eta - self._value) * cavity_variance / site
            mixture = model.mixture(design.named(departure[draws]), model.labels.answer)
            points = eta + np.sqrt(cavity_variance) * nodes[:, None, None]
            chance = self.likelihood.mean(
                points, noise + cavity_variance if is_whole else noise, mixture
            )
            true = np.tensordot(weights, np.exp(model.log_likelihood(chance)), 1)
            of_site = (self._value - eta) ** 2 / (site + cavity_variance) + np.log(
                site + cavity_variance
            )
            log_ratio[draws] = (np.log(true + 1e-300) + of_site / 2).sum(axis=1)
        return log_ratio


def _sweep(marginal: ProbitMarginal, sites: Sites, point: np.ndarray) -> tuple[Sites, float]:
    """Return better sites, and the largest move. Here the tastes are taken to be normal."""
    design = marginal.design
    model = marginal.design.model
    noise, *variances = model.likelihood.variances(marginal.scales(point))
    matrix = marginal.information(point[None])[0][0]
    cov = np.linalg.inv(matrix[:-1, :-1])
    departure = cov @ matrix[:-1, -1]

    # The posterior mean and variance of each label's linear predictor.
    rows, offset, variance = marginal.given_coefficients(noise, *variances)
    mean = offset + rows @ departure
    variance = variance + (rows @ cov * rows).sum(axis=1)

    # Swap each site for its true likelihood, and take the moments by quadrature.
    mixture = model.mixture(design.named(departure), model.labels.answer)
    eta = mean + np.sqrt(variance) * _NODES[:, None]
    log = model.log_likelihood(model.likelihood.mean(eta, noise, mixture))
    log -= sites.shift * eta - sites.precision * eta**2 / 2
    weight = _WEIGHTS[:, None] * np.exp(log - log.max(axis=0))
    weight /= weight.sum(axis=0)
    tilted_mean = (weight * eta).sum(axis=0)
    # A sharp likelihood can put all its weight on one node, which would leave no variance.
    tilted_variance = np.maximum((weight * (eta - tilted_mean) ** 2).sum(axis=0), variance / 10)

    step = _DAMPING * (1 / tilted_variance - 1 / variance)
    precision = np.maximum(sites.precision + step, _LEAST_PRECISION)
    target = mean + _DAMPING * (tilted_mean - mean)
    shift = sites.shift + target * (1 / variance + precision - sites.precision) - mean / variance
    slope = float(np.mean(model.likelihood.slope(mean, noise + variance, mixture)))
    moved = float((np.abs(tilted_mean - mean) / np.sqrt(variance)).max())
    return Sites(precision, shift, slope), moved


def probit_marginal(design: Design) -> tuple[Marginal, Mode]:
    """Match the sites and find the variances' mode, in turns, until the sites have settled."""
    model = design.model
    # A pass is at first an observation of 1.2, and a fail one of -1.2, each of variance 2.
    sites = Sites(model.weight / 2, model.weight * 1.2 * (model.y - 0.5), 0.3)
    marginal = ProbitMarginal(design, sites, 1.0)
    point = marginal.start()
    tolerance = _SETTLED_WITH_TRIES if model.grid.trials else _SETTLED
    for round_ in range(_MOST_ROUNDS):
        noise = model.likelihood.variances(marginal.scales(point))[0]
        marginal = ProbitMarginal(design, sites, noise)
        for _ in range(_SWEEPS):
            sites, moved = _sweep(marginal, sites, point)
            marginal = ProbitMarginal(design, sites, noise)
        mode = marginal.mode(point)
        point = mode.x
        marginal.settled = round_ > 0 and moved < tolerance
        if marginal.settled:
            break
    return marginal, mode
