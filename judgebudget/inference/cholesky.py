"""The Cholesky factor of a precision matrix, some of whose parameters fall into small blocks."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular


def _lower_factor(matrix: np.ndarray) -> np.ndarray:
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


class Cholesky:
    """A dense factor L of a precision matrix, L L'. The matrix is overwritten."""

    def __init__(self, precision: np.ndarray) -> None:
        self.lower = _lower_factor(precision)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Multiply a vector by the covariance."""
        return lapack.dpotrs(self.lower, vector, lower=True)[0]

    def covariance(self) -> np.ndarray:
        """Return the inverse of the precision."""
        triangle = lapack.dpotri(self.lower, lower=True)[0].T
        cov = triangle + triangle.T
        cov.flat[:: len(cov) + 1] /= 2
        return cov

    def deviations(self, normal: np.ndarray) -> np.ndarray:
        """Turn standard normal rows, [draw, parameter], into rows with this precision."""
        return solve_triangular(self.lower, normal.T, lower=True, trans="T", check_finite=False).T


class BlockCholesky:
    """The same, where `blocks` of parameters are independent of each other given the rest.

    Each block is factorised by itself, and the rest through its Schur complement. The work then
    grows with the number of blocks, and not with its cube.
    """

    def __init__(self, precision: np.ndarray, blocks: Sequence[np.ndarray]) -> None:
        self.size = len(precision)
        self.inside = np.concatenate(blocks)
        self.rest = np.setdiff1d(np.arange(self.size), self.inside)
        factors = (_lower_factor(precision[np.ix_(block, block)]) for block in blocks)
        inverses = [lapack.dtrtri(factor, lower=True)[0] for factor in factors]
        self.whitener = sparse.block_diag([*map(sparse.coo_array, inverses)], format="csr")
        self.coupling = self.whitener @ precision[np.ix_(self.rest, self.inside)].T
        schur = precision[np.ix_(self.rest, self.rest)] - self.coupling.T @ self.coupling
        self.of_rest = Cholesky(schur)

    def _joined(self, whitened: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Substitute back, from [..., parameter] of the blocks and of the rest."""
        result = np.empty((*rest.shape[:-1], self.size))
        result[..., self.rest] = rest
        result[..., self.inside] = (whitened - rest @ self.coupling.T) @ self.whitener
        return result

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Multiply a vector by the covariance."""
        whitened = self.whitener @ vector[self.inside]
        return self._joined(
            whitened, self.of_rest.solve(vector[self.rest] - whitened @ self.coupling)
        )

    def covariance(self) -> np.ndarray:
        """Return the inverse of the precision."""
        root = self.of_rest.deviations(np.eye(len(self.rest)))
        through_rest = self._joined(np.zeros(len(self.inside)), root)
        cov = through_rest.T.copy() @ through_rest
        within = (self.whitener.T @ self.whitener).tocoo()
        cov[self.inside[within.row], self.inside[within.col]] += within.data
        return cov

    def deviations(self, normal: np.ndarray) -> np.ndarray:
        """Turn standard normal rows, [draw, parameter], into rows with this precision."""
        return self._joined(normal[:, self.inside], self.of_rest.deviations(normal[:, self.rest]))
