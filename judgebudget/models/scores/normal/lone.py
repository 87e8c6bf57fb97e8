"""The score model where no item has two scores.

Noise that differs from item to item has heavy tails. The fit would read its size off the shape of
the scores' histogram, and take a flat one to prove that there is none. So here a judge's noise is
even by default, and no quadrature is needed. With the shared score integrated out, judge j's scores
are normal:

    mean = center + offset_j + coef_j · x
    variance = spread² + disagreement_j² + noise_j² + rounding

The data show only the sum of these variances, so the posterior lies along a ridge.
"""

import numpy as np

from judgebudget.inference.newton import Derivatives
from judgebudget.models.priors import Prior
from judgebudget.models.scores.normal.quadrature import ItemBlock, Shared

# Log noise sds that spread by so little leave no trace in the shape of even 250,000 scores.
EVEN_NOISE = dict.fromkeys(
    ("item_noise_spread", "cell_noise_spread"), Prior("LogNormal", mu=np.log(0.001), sigma=0.1)
)


def derivatives(block: ItemBlock, shared: Shared) -> Derivatives:
    """Return the block's log likelihood, with its gradient and expected Hessian in `Shared`.

    Just off the ridge's crest, the observed Hessian would take its bend for information.
    """
    judge = block.judge
    mean = shared.center + shared.offset[judge] + (shared.coef[judge] * block.x).sum(axis=1)
    of_items = np.exp(2 * shared.log_spread)
    disagreement = np.exp(2 * shared.log_disagreement)[judge]
    noise = np.exp(2 * shared.log_noise)[judge]
    variance = of_items + disagreement + noise + block.rounding

    # The gradients of the mean and of the log variance, both [cell, parameter].
    n_parameters = sum(np.size(part) for part in shared)
    at = Shared.split(np.arange(n_parameters), len(shared.offset))
    cell = np.arange(len(judge))
    by_mean, by_variance = np.zeros((2, len(cell), n_parameters))
    by_mean[cell, at.offset[judge]] = 1
    by_mean[cell[:, None], at.coef[judge]] = block.x
    by_mean[:, at.center] = 1
    by_variance[cell, at.log_disagreement[judge]] = 2 * disagreement / variance
    by_variance[cell, at.log_noise[judge]] = 2 * noise / variance
    by_variance[:, at.log_spread] = 2 * of_items / variance

    residual = block.mean - mean
    misfit = residual**2 / variance
    gradient = (residual / variance) @ by_mean + (misfit - 1) @ by_variance / 2
    information = (by_mean.T / variance) @ by_mean + by_variance.T @ by_variance / 2
    return -0.5 * (misfit + np.log(variance)).sum(), gradient, -information
