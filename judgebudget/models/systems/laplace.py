"""The fast fit of the system model: a nested Laplace approximation (Rue et al., 2009).

Given the variances, the terms are normal. The variances come from a Laplace normal, corrected by
importance resampling, except those of the tastes, which come from `random_effects`.
"""

import math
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
_MOST_ENTRIES = 3e6
# The likelihood's own scales are proposed on a lattice with this step, in sds, and share their
# sums.
_LATTICE = 0.5
# The Bernoulli correction picks each draw from among this many.
_PROPOSED = 4
_UNSETTLED = "Expectation propagation did not converge."


def marginal_and_mode(model: LabelModel, priors: Mapping[str, Any]) -> tuple[Marginal, Mode]:
    """Return the posterior of the variances, and its mode."""
    design = Design(model, priors)
    if not model.likelihood.linear:
        return probit_marginal(design)
    marginal = normal_marginal(design)
    return marginal, marginal.mode()


def _points(marginal: Marginal, mode: Mode, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the variances by importance resampling, [set, coordinate]."""
    z = rng.standard_normal((count, len(mode.x)))
    z[:, : marginal.n_scales] = np.round(z[:, : marginal.n_scales] / _LATTICE) * _LATTICE
    z = z[np.lexsort(z.T[::-1])]
    points = mode.x + z @ np.linalg.cholesky(mode.cov).T
    log_weight = marginal.log_density(points) + (z**2).sum(axis=1) / 2
    return points[resample(log_weight, count, rng)]


def _taste_variances(
    marginal: Marginal, mode: Mode, count: int, rng: np.random.Generator
) -> random_effects.TasteVariances:
    """Draw the tastes' variances, with the other scales at their mode."""
    matrix = marginal.information(mode.x[None], np.inf)[0][0]
    tastes = marginal.design.blocks["taste"].at
    rest = np.setdiff1d(np.arange(marginal.design.size), tastes)
    matrix = matrix - matrix[:, rest] @ np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[rest])
    likelihood = random_effects.TasteLikelihood(matrix[np.ix_(tastes, tastes)], matrix[tastes, -1])
    prior = marginal.densities[marginal.names.index("taste_spread")]
    start = marginal.scales(mode.x)["taste_spread"]
    dof = marginal.likelihood.taste_dof
    return random_effects.sample(likelihood, lambda logs: prior(logs)[0], dof, start, count, rng)


def mirrored(count: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Draw standard normals in pairs of opposite sign, which keeps chance out of the means."""
    z = np.empty((count, width), np.float32)
    z[::2] = rng.standard_normal(((count + 1) // 2, width), np.float32)
    np.negative(z[: count // 2 * 2 : 2], out=z[1::2])
    return z


def _level_effects(
    marginal: Marginal, departure: np.ndarray, scales: Draws, rng: np.random.Generator
) -> Draws:
    """Draw the levels' effects, given the coefficients' departures from their prior means."""
    design = marginal.design
    model = marginal.design.model
    effects = {}
    for (name, term), variance in zip(
        model.levels.items(), marginal.likelihood.variances(scales)[1:]
    ):
        effects[name] = mirrored(len(departure), term.matrix.shape[1], rng)
        effects[name] *= np.sqrt(variance[:, None], dtype=np.float32)
    for (noise, *variances), draws in marginal.distinct_variances(scales):
        sums = marginal.sums_at(noise)
        bordered = np.c_[-departure[draws], np.ones(len(draws))]
        levels = design.absorbed(sums.by_group, sums.total, [v * sums.factor for v in variances])
        outer = None
        for level, rows, total, gain in reversed(list(levels)):
            residual = bordered @ rows.T
            block = effects[level.name][draws]
            if outer is not None:
                residual -= total * (outer[0] @ outer[1].member)
            drawn = block[:, level.groups] * np.sqrt(1 - gain * total) + gain * residual
            block[:, level.groups] = drawn
            effects[level.name][draws] = block
            outer = (drawn, level)
    return {
        f"{name}_effect": values.reshape(len(departure), *model.shape(model.levels[name].dims))
        for name, values in effects.items()
    }


def _named(design: Design, departure: np.ndarray, scales: Draws, rng: np.random.Generator) -> Draws:
    """Return the variables, [draw, ...]. Those that are centred are there before that too."""
    draws = {}
    count = len(departure)
    for name, fitted in design.named(departure).items():
        term, width, kept, _ = design.blocks[name]
        values = fitted
        if len(kept) < width:
            values = mirrored(count, width, rng) * scales[str(term.spread)][:, None]
            values[:, kept] = fitted
        draws[name] = values = values.reshape(count, *design.model.shape(term.dims))
        if term.shares is not None:
            draws |= {f"{name}_raw": values, name: values - (values @ term.shares)[..., None]}
    return draws


def _coefficients(
    factor: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the coefficients less their prior means, [draw, column], and name each draw's set.

    `factor` is the Cholesky factor of each set's bordered precision, [set, column + 1, column + 1].
    With L its leading block and b its last row, which holds the data, a draw is L'^-1 (b + z).
    """
    n_sets, size = len(factor), factor.shape[1] - 1
    each = 2 * math.ceil(count / (2 * n_sets))
    z = mirrored(n_sets * each, size, rng).reshape(n_sets, each, size)
    pulled = (factor[:, -1:, :-1] + z).transpose(0, 2, 1)
    departure = solve_triangular(
        factor[:, :-1, :-1], pulled, lower=True, trans="T", check_finite=False
    )
    # The sets take turns, so that thinned or cut draws still use all of them.
    kept = np.argsort(np.tile(np.arange(each) // 2, n_sets), kind="stable")[:count]
    return departure.transpose(0, 2, 1).reshape(-1, size)[kept], kept // each


def approximate(
    model: LabelModel,
    priors: Mapping[str, Any],
    n_draws: int,
    rng: np.random.Generator,
    rough: bool = False,
) -> tuple[Draws, dict[str, Any]]:
    """Return draws of the model's parameters, without their suffix, and how the search ended.

    A `rough` fit has normal tastes and one set of variances. It is quicker, and its means have no
    Monte Carlo error, which would decide between close systems when calls are planned.
    """
    marginal, mode = marginal_and_mode(model, priors)
    size = marginal.design.size
    taste = marginal.names.index("taste_spread")
    if rough:
        # Too small a spread would tie the systems together, so it is taken on the high side.
        points = mode.x[None].copy()
        variances = None
        points[:, taste] += np.sqrt(mode.cov[taste, taste])
    else:
        n_sets = max(1, min(n_draws // _DRAWS_A_SET, max(int(_MOST_ENTRIES / size**2), 8)))
        points = _points(marginal, mode, n_sets, rng)
        spread, variances = _taste_variances(marginal, mode, n_sets, rng)
        points[:, taste] = np.log(spread)
    factor = np.linalg.cholesky(marginal.information(points, variances)[0])

    corrected = marginal.needs_correction and not rough
    count = _PROPOSED * n_draws if corrected else n_draws
    departure, of_set = _coefficients(factor, count, rng)
    scales = marginal.scales(points[of_set])
    if corrected:
        # Resampling without replacement leaves no duplicates, which would ruin Pareto smoothing
        # (Gelman et al., 2013, section 10.4). Gumbel noise on the log weights does that at once.
        keys = marginal.log_correction(departure, scales) + rng.gumbel(size=count)
        chosen = rng.permutation(np.argsort(-keys)[:n_draws])
        departure = departure[chosen]
        scales = {name: values[chosen] for name, values in scales.items()}
    draws = _named(marginal.design, departure, scales, rng) | scales
    draws |= _level_effects(marginal, departure, scales, rng)
    if model.missing is not None:
        draws["missing_level"] = mirrored(n_draws, len(model.grid.systems), rng)
    ended: dict[str, Any] = {
        "converged": int(mode.converged and marginal.settled),
        "iterations": mode.iterations,
    }
    if not marginal.settled:
        ended["trouble"] = _UNSETTLED
    return draws, ended
