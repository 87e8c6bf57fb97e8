"""Where the Laplace fit of the comparison model starts its search."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg
from scipy.special import expit

from judgebudget.models.comparisons.regression import LARGE, Regression

# Typical values under the default priors; the other scales start at 1, and coefficients at 0.
_FIRST_GUESS = {
    "quirk_spread": np.log(0.25),
    "residual_spread": np.log(0.6),
    "shared_coef": 0.8,
    "feature_logit": np.log(0.6),
    "gap_spread": np.log(0.3),
}


def starting_point(regression: Regression) -> tuple[np.ndarray, np.ndarray]:
    """Return z and the hyperparameters to start from.

    In a large problem a dense factorisation costs more than everything else, so this first gets
    near the mode by conjugate gradients, with the spread of qualities from MacKay's (1992) update.
    """
    prior = regression.prior
    z = prior.center.copy()
    scales = np.zeros(regression.n_scales)
    for name in _FIRST_GUESS.keys() & regression.scales.keys():
        scales[regression.scales[name][0]] = _FIRST_GUESS[name]
    if regression.size < LARGE:
        return z, scales

    rows = regression.rows
    entries, n_rows = regression.columns.shape
    starts = entries * np.arange(n_rows + 1)
    design = sparse.csr_array(
        (regression.values.T.ravel(), regression.columns.T.ravel(), starts), (n_rows, len(z))
    )
    squares = design.multiply(design).T
    operator = aslinearoperator(design)
    for _ in range(10):
        regression.set_scales(scales)
        p = expit(design @ z)
        weight = rows.weight * p * (1 - p)
        gradient = design.T @ (rows.wins - rows.weight * p) + prior.gradient(z)
        for link in prior.links:  # The features wait for the full curvature.
            gradient[link.coefs] = 0
        information = squares @ weight + 1e-9
        curvature = operator.T @ aslinearoperator(sparse.diags_array(weight)) @ operator
        row, column, values = prior.curvature()
        of_prior = sparse.csr_array((values, (row, column)))
        curvature += aslinearoperator(of_prior)
        scaling = sparse.diags_array(1 / (information + of_prior.diagonal()))
        step = cg(curvature, gradient, rtol=0.03, maxiter=20, M=scaling)[0]
        z = z + regression.uphill(z, step)
        if "quality_spread" in regression.scales:
            qualities = regression.blocks[0]
            learned = (information / (information + prior.precision))[qualities].sum()
            scales[0] = 0.5 * np.log((z[qualities] @ z[qualities] + 1) / (learned + 1))
        if gradient @ step < 5:
            break
    return z, scales
