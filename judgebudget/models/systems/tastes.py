"""The tastes' heavy-tailed prior, integrated by expectation propagation (Minka, 2001).

A Student-t is a normal whose variance, here taste_spread^2 * stretch_s, is itself random. A joint
mode would miss that a system is either like the others or far from them, so each system's stretch
is integrated on a grid, for each value of taste_spread on another.
"""

from typing import NamedTuple

import numpy as np

# Tails heavy enough that one odd system is believed, while the others are still pooled.
DEGREES_OF_FREEDOM = 2
LOG_STRETCH = np.linspace(-2.5, 14, 23)
_LOG_PRIOR = -DEGREES_OF_FREEDOM / 2 * (LOG_STRETCH + np.exp(-LOG_STRETCH))
_SWEEPS, _DAMPING = 30, 0.7


class Integral(NamedTuple):
    """The log evidence, [spread], and the log weight of each stretch, [spread, system, stretch]."""

    evidence: np.ndarray
    stretch: np.ndarray


def integrate(precision: np.ndarray, pull: np.ndarray, spreads: np.ndarray) -> Integral:
    """Integrate exp(pull · t - t' precision t / 2) over the tastes' prior, for each spread."""
    variances = spreads[:, None, None] ** 2 * np.exp(LOG_STRETCH)
    site = np.outer(spreads**-2 / 2, np.ones(len(pull)))
    site_pull = np.zeros((len(spreads), len(pull)))
    for sweep in range(_SWEEPS):
        cov = np.linalg.inv(precision + site[:, None] * np.eye(len(pull)))
        mean = (cov @ (pull + site_pull)[..., None])[..., 0]
        variance = np.diagonal(cov, axis1=1, axis2=2)
        # What the data and the other systems' priors say of each taste.
        rest = np.maximum(1 / variance - site, 0)[..., None]
        rest_pull = (mean / variance - site_pull)[..., None]
        given = variances / (1 + rest * variances)
        log_weight = _LOG_PRIOR + (np.log(given / variances) + rest_pull**2 * given) / 2
        weight = np.exp(log_weight - (top := log_weight.max(axis=-1, keepdims=True)))
        mass = weight.sum(axis=-1)
        first = (weight * given * rest_pull).sum(axis=-1) / mass
        second = (weight * (given + (given * rest_pull - first[..., None]) ** 2)).sum(
            axis=-1
        ) / mass
        ratios = top[..., 0] + np.log(mass) - (np.log(variance) + mean**2 / variance) / 2
        volume = (mean * (pull + site_pull)).sum(axis=1)
        # A site stays a proper normal, so the precision stays positive.
        wanted = np.maximum(1 / second - rest[..., 0], rest[..., 0] / 1e3 + 1e-9 * site)
        site += _DAMPING * (wanted - site)
        site_pull += _DAMPING * (first * (wanted + rest[..., 0]) - rest_pull[..., 0] - site_pull)
        if (np.abs(first - mean) < 0.03 * np.sqrt(second)).all() and sweep > 2:
            break
    return Integral(ratios.sum(axis=1) + (volume + np.linalg.slogdet(cov)[1]) / 2, log_weight)
