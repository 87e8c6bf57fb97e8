"""Where the Laplace fit of the comparison model starts its search."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg
from scipy.special import expit

from judgebudget.models.comparisons.regression import Regression

# Below this many parameters, a dense Newton step is cheaper than conjugate gradients.
_LARGE = 500


def starting_point(regression: Regression) -> tuple[np.ndarray, np.ndarray]:
    """Return z and the log scales to start from.

    In a large problem a dense factorisation costs more than everything else, so this first gets
    near the mode by conjugate gradients, with the spread of qualities from MacKay's (1992) update.
    """
    z = regression.center.copy()
    scales = np.zeros(regression.n_scales)
    if "quirk_spread" in regression.scales:
        scales[regression.scales["quirk_spread"][0]] = np.log(0.25)
    if regression.size < _LARGE:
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
        p, prior = expit(design @ z), regression.precision
        weight = rows.weight * p * (1 - p)
        gradient = design.T @ (rows.wins - rows.weight * p) - prior * (z - regression.center)
        information = squares @ weight + 1e-9
        curvature = operator.T @ aslinearoperator(sparse.diags_array(weight)) @ operator
        curvature += aslinearoperator(sparse.diags_array(prior))
        scaling = sparse.diags_array(1 / (information + prior))
        step = cg(curvature, gradient, rtol=0.03, maxiter=20, M=scaling)[0]
        z = z + regression.uphill(z, step)
        if "quality_spread" in regression.scales:
            qualities = regression.blocks[0]
            learned = (information / (information + prior))[qualities].sum()
            scales[0] = 0.5 * np.log((z[qualities] @ z[qualities] + 1) / (learned + 1))
        if gradient @ step < 5:
            break
    return z, scales
