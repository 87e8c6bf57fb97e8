"""The nested Laplace fit of the system model.

Given the variances, the terms are exactly normal. The noise and the prompts' spread come from a
Laplace normal, corrected by importance resampling; the tastes' variances come from `tastes`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from judgebudget.inference.newton import Mode, resample
from judgebudget.models.base import Draws
from judgebudget.models.systems import tastes
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.regression import SCALARS, Regression, log_scales

# Each set of variances costs a factorisation, and serves this many draws.
_DRAWS_A_SET = 10
# Fewer sets for many systems, to stay near a second and some hundred MB.
_MOST_ENTRIES = 8e6
# A proposal a little wider than the Laplace normal keeps the importance weights bounded.
_WIDER = 1.2


def _proposals(
    regression: Regression, mode: Mode, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the log scales, and the logarithm of their importance weights."""
    z = rng.standard_normal((count, 3)).clip(-3.5, 3.5)
    points = mode.x + _WIDER * z @ np.linalg.cholesky(mode.cov).T
    return log_scales(points), regression.log_density(points) + (z**2).sum(axis=1) / 2


def _taste_variances(
    regression: Regression, mode: Mode, count: int, rng: np.random.Generator
) -> tastes.Variances:
    """Draw the tastes' variances, with the other two scales at their mode."""
    noise, prompt_spread, start = np.exp(log_scales(mode.x))[:, None]
    matrix = regression.information(noise, prompt_spread, np.full((1, 1), np.inf))[0]
    own = regression.index["taste"]
    coefs = slice(len(regression.index["taste"]), -1)
    matrix = matrix - matrix[:, coefs] @ np.linalg.solve(matrix[coefs, coefs], matrix[coefs])
    likelihood = tastes.Likelihood(matrix[np.ix_(own, own)], matrix[own, -1])
    prior = regression.scales[2]
    return tastes.sample(likelihood, lambda logs: prior(logs)[0], start.item(), count, rng)


def approximate(
    data: SystemData,
    priors: Mapping[str, Any],
    n_draws: int,
    rng: np.random.Generator,
    rough: bool = False,
) -> tuple[Draws, Mode]:
    """Return draws of the scales and of the predictor's terms.

    A `rough` fit has normal tastes and one set of variances. It is quicker, and its means have no
    Monte Carlo error, which would decide between close systems when calls are planned.
    """
    regression = Regression(data.target, data.columns, priors)
    mode, size = regression.mode(), len(regression.prior_mean)
    if rough:
        # Too small a spread would tie the systems together, so it is taken on the high side.
        n_sets, shift = 1, np.array([0, 0, np.sqrt(mode.cov[2, 2])])
        noise, prompt_spread, taste_spread = np.exp(log_scales(mode.x + shift))[:, None]
        variances = taste_spread[:, None] ** 2
    else:
        n_sets = max(1, min(n_draws // _DRAWS_A_SET, int(_MOST_ENTRIES / size**2)))
        points, log_weight = _proposals(regression, mode, max(n_sets, 20), rng)
        noise, prompt_spread, _ = np.exp(points[resample(log_weight, n_sets, rng)]).T
        taste_spread, variances = _taste_variances(regression, mode, n_sets, rng)
    factor = np.linalg.cholesky(regression.information(noise, prompt_spread, variances))

    # Mirrored draws keep Monte Carlo error out of the means. The factor's last row holds the data.
    half = -(-n_draws // (2 * n_sets))

    def mirrored(width: int) -> np.ndarray:
        z = rng.standard_normal((n_sets, half, 1, width))
        return (z * [[1], [-1]]).reshape(n_sets, 2 * half, width)

    away = (factor[:, -1:, :-1] + mirrored(size)).transpose(0, 2, 1)
    terms = solve_triangular(factor[:, :-1, :-1], away, lower=True, trans="T", check_finite=False)
    # The sets take turns, so that thinned or cut draws still use all of them.
    kept = np.argsort(np.tile(np.arange(2 * half) // 2, n_sets), kind="stable")[:n_draws]
    terms = regression.prior_mean + terms.transpose(0, 2, 1).reshape(-1, size)[kept]
    own = kept // (2 * half)
    mean, variance = regression.prompt_effects(terms, noise[own], prompt_spread[own])
    z = rng.standard_normal(((n_draws + 1) // 2, mean.shape[1]), np.float32)
    sd = np.sqrt(variance, out=variance)
    mean[::2] += sd[::2] * z
    mean[1::2] -= sd[1::2] * z[: n_draws // 2]
    draws = {
        name: terms[:, at[0] if name in SCALARS else at] for name, at in regression.index.items()
    }
    return draws | {
        "prompt_effect": mean,
        "noise_variance": noise[own],
        "prompt_spread": prompt_spread[own],
        "taste_spread": taste_spread[own],
        "sampling_z": mirrored(len(data.seen)).reshape(-1, len(data.seen))[kept],
    }, mode
