"""The ordinal model's formulas, for NumPy arrays and PyTensor variables alike (`xp`).

    z_k ~ Normal(0, 1)
    P(level <= c) = sigmoid(cut_jc - discrimination_j (z_k + coef_j · x_k)), which gives q_j(z_k)
    pi_kj ~ Dirichlet(concentration_j q_j(z_k))          counts_kj ~ Multinomial(pi_kj)

A cell's long-run mean is pi_kj · levels. Levels run from 0 to 1 here, and are the last axis.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

# No level is impossible, so that one stray grade cannot make the likelihood zero.
FLOOR = 1e-9
# A logistic curve averaged over Normal(0, s) is about sqrt(1 + pi s^2 / 8) times flatter.
_FLATTENING = np.pi / 8
# A regular grid over z for summaries of all items.
_Z = np.linspace(-4, 4, 41)
_MASS = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()


class Moments(NamedTuple):
    """A cell's long-run mean, the variance left in that, and the variance of one call."""

    mean: Any
    variance: Any
    noise: Any


def stretch(sd: Any) -> Any:
    """Return how many times flatter a logistic curve is, once averaged over Normal(0, sd)."""
    return (1 + _FLATTENING * sd**2) ** 0.5


def cut_points(level_logit: Any, discrimination: Any, xp: Any = np) -> Any:
    """Return cut points, [..., level - 1], with which a judge gives about softmax(level_logit).

    The data settle those shares whatever the discrimination, so the posterior is nearly normal.
    """
    odds = xp.exp(level_logit)
    below = xp.cumsum(odds, axis=-1)
    above = xp.cumsum(odds[..., ::-1], axis=-1)[..., ::-1]
    return stretch(discrimination[..., None]) * xp.log(below[..., :-1] / above[..., 1:])


def cumulative(cuts: Any, predictor: Any, xp: Any = np) -> Any:
    """Return P(level <= c), [..., level - 1]."""
    return 0.5 + 0.5 * xp.tanh((cuts - predictor[..., None]) / 2)


def shares(below: Any, xp: Any = np) -> Any:
    """Return each level's probability from the cumulative ones."""
    zero = xp.zeros_like(below[..., :1])
    upper = xp.concatenate([below, zero + 1], axis=-1)
    lower = xp.concatenate([zero, below], axis=-1)
    return upper - lower + FLOOR


def level_moments(cuts: Any, predictor: Any, levels: np.ndarray, xp: Any = np) -> tuple[Any, Any]:
    """Return the mean of the level and of its square, without an array of all the shares."""
    values = levels.tolist()
    first = (values[0] + values[-1]) / 2
    second = (values[0] ** 2 + values[-1] ** 2) / 2
    half_predictor = predictor / 2
    half_cuts = cuts / 2
    for c, (low, high) in enumerate(pairwise(values)):
        # P(level > c) is a half plus half of this.
        lean = xp.tanh(half_predictor - half_cuts[..., c])
        first = first + lean * ((high - low) / 2)
        second = second + lean * ((high**2 - low**2) / 2)
    return first, second


def rising(start: Any, count: Any, gammaln: Any, xp: Any = np) -> Any:
    """Return log(start (start + 1) ...), with `count` factors.

    Between whole counts it is a straight line. The gamma function there would treat a sliver of a
    score at a rare level like a whole one, and pull every estimate towards the middle.
    """
    after = start + xp.floor(count)
    return gammaln(after) - gammaln(start) + count % 1 * xp.log(after)


def log_likelihood(prior: Any, counts: Any, gammaln: Any, xp: Any = np) -> Any:
    """Return the Dirichlet-multinomial log probability, without the number of orderings."""
    by_level = rising(prior, counts, gammaln, xp).sum(-1)
    return by_level - rising(prior.sum(-1), counts.sum(-1), gammaln, xp)


def moments(dirichlet: Any, levels: np.ndarray) -> Moments:
    """Return the moments of a cell whose shares have this Dirichlet distribution."""
    return moments_of_sums(
        dirichlet @ np.ones(len(levels)), dirichlet @ levels, dirichlet @ levels**2
    )


def moments_of_sums(total: Any, first: Any, second: Any) -> Moments:
    """Return the same, from the Dirichlet's sums of 1, of the levels and of their squares."""
    mean = first / total
    spread = abs(second / total - mean**2) + FLOOR**2
    return Moments(mean, spread / (total + 1), spread * total / (total + 1))


def beta_parameters(mean: Any, variance: Any, xp: Any = np) -> tuple[Any, Any]:
    """Return the Beta with these moments, which is exact for one judge's passes and fails."""
    mean = xp.clip(mean, 1e-6, 1 - 1e-6)
    size = xp.clip(mean * (1 - mean) / variance - 1, 1e-2, 1e6)
    return mean * size, (1 - mean) * size


def population(
    cuts: Any,
    discrimination: Any,
    concentration: Any,
    levels: np.ndarray,
    weights: np.ndarray,
    xp: Any = np,
) -> dict[str, Any]:
    """Summarise all items and judges under the names of the normal model, on a scale of 0 to 1.

    The arguments have a judge axis, [..., judge]. Sensitivity and specificity are the chances that
    a judge passes what the weighted judges pass, and fails what they fail.
    """
    below = cumulative(cuts[..., None, :], discrimination[..., None] * _Z, xp)
    cell = moments(concentration[..., None, None] * shares(below, xp), levels)
    score = (cell.mean * weights[:, None]).sum(-2, keepdims=True)
    center = score @ _MASS
    centred = score - center[..., None]
    log_noise = xp.log(cell.noise) / 2
    by_judge = log_noise @ _MASS
    by_item = (log_noise - by_judge[..., None]).mean(-2, keepdims=True)
    by_cell = log_noise - by_judge[..., None] - by_item
    return {
        "score_center": center[..., 0],
        "score_spread": xp.sqrt(centred**2 @ _MASS)[..., 0],
        "judge_offset": cell.mean @ _MASS - center,
        "judge_slope": (cell.mean * centred) @ _MASS / (centred**2 @ _MASS + 1e-300),
        "disagreement": xp.sqrt(cell.variance @ _MASS),
        "noise_level": xp.exp(by_judge.mean(-1)),
        "judge_noise": by_judge - by_judge.mean(-1, keepdims=True),
        "item_noise_spread": xp.sqrt(by_item**2 @ _MASS)[..., 0],
        "cell_noise_spread": xp.sqrt((by_cell**2 @ _MASS).mean(-1)),
        "sensitivity": (cell.mean * score) @ _MASS / center,
        "specificity": ((1 - cell.mean) * (1 - score)) @ _MASS / (1 - center),
    }
