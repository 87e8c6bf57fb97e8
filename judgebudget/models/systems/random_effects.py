"""The variances of the systems' random effects (tastes), from many short Gibbs chains.

A Student-t is a normal whose variance, here taste_spread^2 * ratio_s, is itself random. A system
is either like the others or far from them, and of two that differ either may be the odd one. So the
posterior has several peaks, and no normal fits it. Arrays are [chain, system] unless it is said.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_LOG_RATIO = np.linspace(-2.5, 14, 23)
# The chains start at the spread of normal tastes, which is too large if a system is odd. These
# sweeps forget that up to 100 systems; with more, the spread may stay a little on the wide side.
_WARM_UP = 12
# Chains times systems: with more, a sweep's time is no longer mostly Python's own.
_WIDTH, _FEWEST_CHAINS = 1200, 16
# A move of the log spread chooses among this many points.
_POINTS = 11

type LogDensity = Callable[[np.ndarray], np.ndarray]


class TasteLikelihood(NamedTuple):
    """The tastes' log likelihood, pull · t - t' precision t / 2, with all else integrated out."""

    precision: np.ndarray
    pull: np.ndarray


class TasteVariances(NamedTuple):
    """Draws of taste_spread, [draw], and of each taste's variance, [draw, system]."""

    spread: np.ndarray
    variance: np.ndarray


def _choose(log_weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a position along the last axis, for each chain."""
    edges = np.exp(log_weight - log_weight.max(axis=1, keepdims=True)).cumsum(axis=1)
    return (edges < rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)


def _draw_variances(
    likelihood: TasteLikelihood,
    dof: float,
    taste: np.ndarray,
    spread: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw each variance with its own taste integrated out, and then that taste, in place."""
    log_prior = -dof / 2 * (_LOG_RATIO + np.exp(-_LOG_RATIO))
    options = np.outer(spread**2, np.exp(_LOG_RATIO))
    variance = np.empty_like(taste)
    chains = np.arange(len(taste))
    for s, row in enumerate(likelihood.precision):
        pull = likelihood.pull[s] - taste @ row + taste[:, s] * row[s]
        left = 1 / (1 + max(row[s], 0) * options)
        picked = _choose(log_prior + (np.log(left) + pull[:, None] ** 2 * options * left) / 2, rng)
        variance[:, s] = options[chains, picked]
        given = variance[:, s] * left[chains, picked]
        taste[:, s] = given * pull + np.sqrt(given) * rng.standard_normal(len(taste))
    return variance


def _draw_tastes(
    likelihood: TasteLikelihood, variance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw all tastes together, which lets their common level move."""
    precision = likelihood.precision + np.eye(variance.shape[1]) / variance[:, None]
    noise = np.linalg.cholesky(precision) @ rng.standard_normal((*variance.shape, 1))
    return np.linalg.solve(precision, likelihood.pull[:, None] + noise)[..., 0]


def _move(
    spread: np.ndarray, density: LogDensity, gap: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw the spread from a row of points, among which the present one has a random place."""
    steps = np.arange(_POINTS) - rng.integers(_POINTS, size=(len(spread), 1))
    logs = np.log(spread)[:, None] + gap * rng.uniform(0.5, 1.5, (len(spread), 1)) * steps
    return np.exp(logs[np.arange(len(spread)), _choose(density(logs), rng)])


def _draw_spread(
    likelihood: TasteLikelihood,
    prior: LogDensity,
    dof: float,
    taste: np.ndarray,
    spread: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return new tastes and a new spread, drawn in two ways (Yu and Meng, 2011).

    Holding the tastes mixes well where the data are strong, and scaling them where they are weak.
    """

    def held(logs: np.ndarray) -> np.ndarray:
        squares = taste[:, None] ** 2 * np.exp(-2 * logs)[..., None]
        tails = np.log1p(squares / dof).sum(axis=-1)
        return prior(logs) - taste.shape[1] * logs - (dof + 1) / 2 * tails

    spread = _move(spread, held, 1 / np.sqrt(taste.shape[1]), rng)
    z = taste / spread[:, None]
    slope = (z @ likelihood.pull)[:, None]
    bend = (z @ likelihood.precision * z).sum(axis=1, keepdims=True)

    def scaled(logs: np.ndarray) -> np.ndarray:
        return prior(logs) + slope * np.exp(logs) - bend * np.exp(2 * logs) / 2

    spread = _move(spread, scaled, 0.4, rng)
    return z * spread[:, None], spread


def sample(
    likelihood: TasteLikelihood,
    prior: LogDensity,
    dof: float,
    start: Any,
    count: int,
    rng: np.random.Generator,
) -> TasteVariances:
    """Draw `count` sets of variances. The spread begins at `start`; `prior` is on its log."""
    n_systems = len(likelihood.pull)
    n_chains = min(count, max(_FEWEST_CHAINS, _WIDTH // n_systems))
    spread = np.full(n_chains, start)
    taste = _draw_tastes(likelihood, np.full((n_chains, n_systems), start**2), rng)
    sweeps = []
    for _ in range(_WARM_UP + math.ceil(count / n_chains)):
        taste, spread = _draw_spread(likelihood, prior, dof, taste, spread, rng)
        variance = _draw_variances(likelihood, dof, taste, spread, rng)
        taste = _draw_tastes(likelihood, variance, rng)
        sweeps.append(TasteVariances(spread, variance))
    return TasteVariances(*(np.concatenate(draws)[-count:] for draws in zip(*sweeps)))
