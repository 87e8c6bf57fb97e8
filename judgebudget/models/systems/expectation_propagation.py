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
from judgebudget.models.systems.likelihoods import log_bernoulli
from judgebudget.models.systems.mixed_model import Design, Marginal, Sums

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
# All sites move at once, so each takes only this part of its step.
_DAMPING = 0.7
# Sweeps over the sites before each search for the variances' mode.
_SWEEPS = (6, 3, 3)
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
        self._value, self._variance = sites.shift / sites.precision, 1 / sites.precision
        self._fitted_noise = fitted_noise

        @lru_cache(32 if design.n_labels < _MOST_CORRECTED else 4)
        def sums_at(noise: float, _: float) -> Sums:
            return design.sums(self._value, 1 / self._site_variance(noise))

        super().__init__(design, sums_at, sites.slope)
        self.needs_correction = design.n_labels <= _MOST_CORRECTED

    def _site_variance(self, noise: Any) -> np.ndarray:
        """Return the sites' variances. A probit is a step blurred by noise, which adds up."""
        response = np.minimum(1, self._variance / self._fitted_noise)
        return self._variance + (noise - self._fitted_noise) * response + 1e-9

    def log_correction(self, away: np.ndarray, scales: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return each draw's log ratio of the true likelihood to the sites'.

        Each label's ratio is averaged over its prompt's effect, given the prompt's other labels
        (Cseke and Heskes, 2011). It restores the skew of a rate near 100%.
        """
        design, model = self.design, self.design.model
        noise, prompt_variance = (own[:, None] for own in self.likelihood.variances(scales))
        eta, variance = design.prior_prediction + away @ design.matrix.T, self._site_variance(noise)
        pull = (self._value - eta) / variance
        others, precision = (
            (own @ design.member.T)[:, design.prompt] - own for own in (pull, 1 / variance)
        )
        unknown = 1 / (1 / prompt_variance + precision)
        eta += unknown * others
        log_site = (
            -((self._value - eta) ** 2 / (variance + unknown) + np.log(variance + unknown)) / 2
        )
        coefficients = design.prior_mean + away
        named = {name: coefficients[:, block.at] for name, block in design.blocks.items()}
        mixture = model.mixture(named, model.labels.answer)
        log = log_bernoulli(model.y, self.likelihood.mean(eta, noise + unknown, mixture))
        # That closed form holds for a whole pass or fail of weight 1. Any other needs quadrature.
        if len(at := np.flatnonzero((model.weight != 1) | (model.y % 1 > 0))):
            mixture = model.mixture(named, model.labels.answer[at])
            nodes, weights = np.polynomial.hermite_e.hermegauss(5)
            points = eta[:, at] + np.sqrt(unknown[:, at]) * nodes[:, None, None]
            own = log_bernoulli(model.y[at], self.likelihood.mean(points, noise, mixture))
            log[:, at] = np.log(np.tensordot(weights, np.exp(model.weight[at] * own), 1) + 1e-300)
        return (log - log_site).sum(axis=1)


def _sweep(
    marginal: Marginal, sites: Sites, point: np.ndarray, taste_variance: np.ndarray
) -> tuple[Sites, np.ndarray]:
    """Return better sites, and the tastes' variances after one step of EM for Student's t."""
    design, model = marginal.design, marginal.design.model
    scales = marginal.scales(point)
    noise, prompt_variance = model.likelihood.variances(scales)
    matrix = marginal.information(point[None], taste_variance)[0][0]
    cov = np.linalg.inv(matrix[:-1, :-1])
    away = cov @ matrix[:-1, -1]

    # The posterior mean and variance of each label's linear predictor, with its prompt's effect.
    sums = marginal.sums_at(noise, prompt_variance)
    given = (prompt_variance / (1 + prompt_variance * sums.total))[design.prompt]
    absorbed = given[:, None] * sums.by_prompt[design.prompt]
    rows = design.matrix - absorbed[:, :-1]
    mean = design.prior_prediction + rows @ away + absorbed[:, -1]
    variance = (rows @ cov * rows).sum(axis=1) + given

    # Swap each site for its true likelihood, and take the moments by quadrature.
    coefficients = design.prior_mean + away
    named = {name: coefficients[block.at] for name, block in design.blocks.items()}
    mixture = model.mixture(named, model.labels.answer)
    eta = mean + np.sqrt(variance) * _NODES[:, None]
    log = model.weight * log_bernoulli(model.y, model.likelihood.mean(eta, noise, mixture))
    log -= sites.shift * eta - sites.precision * eta**2 / 2
    weight = _WEIGHTS[:, None] * np.exp(log - log.max(axis=0))
    weight /= weight.sum(axis=0)
    tilted_mean = (weight * eta).sum(axis=0)
    tilted_variance = np.maximum((weight * (eta - tilted_mean) ** 2).sum(axis=0), variance / 10)

    step = _DAMPING * (1 / tilted_variance - 1 / variance)
    precision = np.maximum(sites.precision + step, _LEAST_PRECISION)
    target = mean + _DAMPING * (tilted_mean - mean)
    shift = sites.shift + target * (1 / variance + precision - sites.precision) - mean / variance
    slope = float(np.mean(model.likelihood.slope(mean, noise + variance, mixture)))

    at, dof = design.blocks["taste"].at, model.likelihood.taste_dof
    square = away[at] ** 2 + np.diag(cov)[at]
    return Sites(precision, shift, slope), (dof * scales["taste_spread"] ** 2 + square) / (dof + 1)


def probit_marginal(design: Design) -> tuple[Marginal, Mode]:
    """Match the sites and find the variances' mode, in turns."""
    model = design.model
    # A pass is at first an observation of 1.2, and a fail one of -1.2, each of variance 2.
    sites = Sites(model.weight / 2, model.weight * 1.2 * (model.y - 0.5), 0.3)
    marginal = ProbitMarginal(design, sites, 1.0)
    point = marginal.start()
    taste_variance = np.full(len(model.grid.systems), 0.3)
    for sweeps in _SWEEPS:
        noise = model.likelihood.variances(marginal.scales(point))[0]
        marginal = ProbitMarginal(design, sites, noise)
        for _ in range(sweeps):
            sites, taste_variance = _sweep(marginal, sites, point, taste_variance)
            marginal = ProbitMarginal(design, sites, noise)
        mode = marginal.mode(point)
        point = mode.x
    return marginal, mode
