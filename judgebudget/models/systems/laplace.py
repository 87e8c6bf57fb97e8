"""The fast fit of the system model: a nested Laplace approximation (Rue et al., 2009).

Given the variances, the terms are normal. The variances come from a Laplace normal, corrected by
importance resampling, except those of the tastes, which come from `random_effects`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from judgebudget.inference.newton import Mode, resample
from judgebudget.models.base import Draws
from judgebudget.models.systems import random_effects
from judgebudget.models.systems.expectation_propagation import probit_marginal
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.mixed_model import Design, Marginal, normal_marginal

# Each set of variances costs a factorisation, and serves this many draws.
_DRAWS_A_SET = 10
# Fewer sets for many columns, to stay near a second and some hundred MB.
_MOST_ENTRIES, _FEWEST_PROPOSALS = 3e6, 40
# A proposal a little wider than the Laplace normal keeps the importance weights bounded.
_WIDER = 1.2
# The likelihood's own scales are proposed on a lattice with this step, in sds, and share their
# sums.
_LATTICE = 0.5
# Draws that are proposed for the Bernoulli correction, and the least share of them that must count.
_PROPOSED, _LEAST_EFFECTIVE = 4000, 0.1


def marginal_and_mode(model: LabelModel, priors: Mapping[str, Any]) -> tuple[Marginal, Mode]:
    """Return the posterior of the variances, and its mode."""
    design = Design(model, priors)
    if not model.likelihood.linear:
        return probit_marginal(design)
    marginal = normal_marginal(design)
    return marginal, marginal.mode()


def _points(marginal: Marginal, mode: Mode, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the variances by importance resampling, [set, coordinate]."""
    z = rng.standard_normal((max(count, _FEWEST_PROPOSALS), len(mode.x))).clip(-3.5, 3.5)
    z[:, : marginal.n_own] = np.round(z[:, : marginal.n_own] / _LATTICE) * _LATTICE
    z = z[np.lexsort(z.T[::-1])]
    points = mode.x + _WIDER * z @ np.linalg.cholesky(mode.cov).T
    log_weight = marginal.log_density(points) + (z**2).sum(axis=1) / 2
    return points[resample(log_weight, count, rng)]


def _taste_variances(
    marginal: Marginal, mode: Mode, count: int, rng: np.random.Generator
) -> random_effects.Variances:
    """Draw the tastes' variances, with the other scales at their mode."""
    matrix = marginal.information(mode.x[None], np.inf)[0][0]
    own = marginal.design.blocks["taste"].at
    rest = np.setdiff1d(np.arange(marginal.design.size), own)
    matrix = matrix - matrix[:, rest] @ np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[rest])
    likelihood = random_effects.Likelihood(matrix[np.ix_(own, own)], matrix[own, -1])
    prior = marginal.densities[marginal.names.index("taste_spread")]
    start, dof = marginal.scales(mode.x)["taste_spread"], marginal.likelihood.taste_dof
    return random_effects.sample(likelihood, lambda logs: prior(logs)[0], dof, start, count, rng)


def _tempered(log_weight: np.ndarray) -> np.ndarray:
    """Flatten importance weights until enough draws count. That corrects a part of the way."""
    for power in np.linspace(1, 0, 21):
        weight = np.exp(power * (log_weight - log_weight.max()))
        if weight.sum() ** 2 >= _LEAST_EFFECTIVE * len(weight) * (weight**2).sum():
            break
    return power * log_weight


def _mirrored(count: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Draw standard normals in pairs of opposite sign, which keeps chance out of the means."""
    z = np.empty((count, width), np.float32)
    z[::2] = rng.standard_normal(((count + 1) // 2, width), np.float32)
    np.negative(z[: count // 2 * 2 : 2], out=z[1::2])
    return z


def _prompt_effects(
    marginal: Marginal, away: np.ndarray, scales: Draws, rng: np.random.Generator
) -> np.ndarray:
    """Draw the prompts' effects, given the coefficients' departures from their prior means."""
    design = marginal.design
    variances = np.column_stack(marginal.likelihood.variances(scales))
    effects = _mirrored(len(away), len(design.model.grid.prompts), rng)
    effects *= np.sqrt(variances[:, 1:], dtype=np.float32)
    labelled = design.prompts if len(design.prompts) < effects.shape[1] else slice(None)
    distinct, which = np.unique(variances, axis=0, return_inverse=True)
    for k, (noise, prompt_variance) in enumerate(distinct):
        sums, rows = marginal.sums_at(noise, prompt_variance), np.flatnonzero(which == k)
        left = 1 / (1 + prompt_variance * sums.factor * sums.total)
        residual = np.c_[-away[rows], np.ones(len(rows))] @ sums.by_prompt.T
        own = effects[rows]
        own[:, labelled] *= np.sqrt(left)
        own[:, labelled] += residual * (prompt_variance * sums.factor * left)
        effects[rows] = own
    return effects


def _named(design: Design, coefficients: np.ndarray, scales: Draws, rng: Any) -> Draws:
    """Split the coefficients into the variables, [draw, ...], and centre those that are centred."""
    draws, count = {}, len(coefficients)
    for name, (term, width, kept, at) in design.blocks.items():
        values = coefficients[:, at]
        if len(kept) < width:
            values = _mirrored(count, width, rng) * scales[str(term.spread)][:, None]
            values[:, kept] = coefficients[:, at]
        values = values.reshape(count, *(len(design.model.coords[dim]) for dim in term.dims))
        draws[name] = values if term.shares is None else values - (values @ term.shares)[..., None]
    return draws


def approximate(
    model: LabelModel,
    priors: Mapping[str, Any],
    n_draws: int,
    rng: np.random.Generator,
    rough: bool = False,
) -> tuple[Draws, Mode]:
    """Return draws of the model's parameters, under their names without the likelihood's suffix.

    A `rough` fit has normal tastes and one set of variances. It is quicker, and its means have no
    Monte Carlo error, which would decide between close systems when calls are planned.
    """
    marginal, mode = marginal_and_mode(model, priors)
    size, taste = marginal.design.size, marginal.names.index("taste_spread")
    if rough:
        # Too small a spread would tie the systems together, so it is taken on the high side.
        points, variances = mode.x[None].copy(), None
        points[:, taste] += np.sqrt(mode.cov[taste, taste])
    else:
        n_sets = max(1, min(n_draws // _DRAWS_A_SET, max(int(_MOST_ENTRIES / size**2), 8)))
        points = _points(marginal, mode, n_sets, rng)
        spread, variances = _taste_variances(marginal, mode, n_sets, rng)
        points[:, taste] = np.log(spread)
    factor = np.linalg.cholesky(marginal.information(points, variances)[0])

    # The factor's last row holds the data.
    corrected = marginal.needs_correction and not rough
    count = max(n_draws, min(4 * n_draws, _PROPOSED)) if corrected else n_draws
    each = 2 * -(-count // (2 * len(points)))
    z = _mirrored(len(points) * each, size, rng).reshape(len(points), each, size)
    pulled = (factor[:, -1:, :-1] + z).transpose(0, 2, 1)
    away = solve_triangular(factor[:, :-1, :-1], pulled, lower=True, trans="T", check_finite=False)
    # The sets take turns, so that thinned or cut draws still use all of them.
    kept = np.argsort(np.tile(np.arange(each) // 2, len(points)), kind="stable")[:count]
    away = away.transpose(0, 2, 1).reshape(-1, size)[kept]
    scales = marginal.scales(points[kept // each])
    if corrected:
        chosen = resample(_tempered(marginal.log_correction(away, scales)), n_draws, rng)
        away, scales = away[chosen], {name: own[chosen] for name, own in scales.items()}
    draws = _named(marginal.design, marginal.design.prior_mean + away, scales, rng) | scales
    draws["prompt_effect"] = _prompt_effects(marginal, away, scales, rng)
    if model.missing is not None:
        draws["missing_level"] = _mirrored(n_draws, len(model.grid.systems), rng)
    return draws, mode
