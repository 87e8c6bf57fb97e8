"""A normal regression of some items on their features, with the coefficients integrated out.

    y = fixed @ a + components @ b + error        b ~ Normal(0, its feature's spread)

The feature with the most groups has a diagonal block in the precision matrix, and is eliminated
first. The work then grows only in step with its size.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular

from judgebudget.inference.newton import Mode, maximise, numerically, proposals, resample
from judgebudget.models.features.design import GROUP, Feature, Features

# Sets of hyperparameters that are proposed. Each costs a regression.
_PROPOSALS = 60

type LogDensity = Callable[[np.ndarray], float]


def _components(feature: Feature, items: np.ndarray) -> Any:
    """Return some items' components: sparse for groups, and else dense."""
    if feature.kind != GROUP:
        return feature.values[items]
    entries = np.full(len(items), feature.height), (np.arange(len(items)), feature.codes[items])
    return sparse.csr_array(entries, (len(items), feature.size))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class FeatureRegression:
    """The design on some items. Coefficients are those of `fixed`, and then of the components.

    `fixed` is [item, column], and `fixed_precision` that of its coefficients' prior, [column].
    """

    def __init__(
        self, features: Features, items: np.ndarray, fixed: np.ndarray, fixed_precision: np.ndarray
    ) -> None:
        self.owner = features.owner
        self.fixed_precision = fixed_precision
        parts = [_components(feature, items) for feature in features.each]
        groups = [part.shape[1] * sparse.issparse(part) for part in parts]
        self.is_diagonal = np.zeros(fixed.shape[1] + len(self.owner), bool)
        self.diagonal = sparse.csr_array((len(items), 0))
        if any(groups):
            largest = int(np.argmax(groups))
            self.diagonal = parts.pop(largest)
            self.is_diagonal[fixed.shape[1] :] = self.owner == largest
        if parts and all(map(sparse.issparse, parts)):
            self.rest = sparse.hstack([sparse.csr_array(fixed), *parts], format="csr")
        else:
            self.rest = np.hstack([fixed, *map(_dense, parts)])

    def fitted(self, coefs: np.ndarray) -> np.ndarray:
        """Return the fitted values, from [..., coefficient] to [..., item]."""
        of_groups = coefs[..., self.is_diagonal] @ self.diagonal.T
        return of_groups + coefs[..., ~self.is_diagonal] @ self.rest.T

    def given(self, spreads: np.ndarray, variance: np.ndarray) -> "Coefficients":
        """Return the posterior at the features' spreads and the errors' variances, [item]."""
        prior = np.r_[self.fixed_precision, spreads[self.owner] ** -2]
        return Coefficients(self, prior, 1 / variance)


class Coefficients:
    """The coefficients' normal posterior, given the precisions of their `prior` and the errors."""

    def __init__(self, design: FeatureRegression, prior: np.ndarray, weight: np.ndarray) -> None:
        self.design = design
        self.prior = prior
        self.weight = weight
        weighted = design.rest * weight[:, None]
        self.of_groups = weight @ design.diagonal**2 + prior[design.is_diagonal]
        self.coupling = _dense(design.diagonal.T @ weighted)
        schur = _dense(design.rest.T @ weighted) + np.diag(prior[~design.is_diagonal])
        schur -= (self.coupling.T / self.of_groups) @ self.coupling
        self.factor = np.linalg.cholesky(schur)

    def _joined(self, of_groups: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Substitute back, and put both parts in their places, [..., coefficient]."""
        coefs = np.empty((*rest.shape[:-1], len(self.prior)))
        coefs[..., ~self.design.is_diagonal] = rest
        coefs[..., self.design.is_diagonal] = of_groups - rest @ self.coupling.T / self.of_groups
        return coefs

    def mean(self, y: np.ndarray) -> np.ndarray:
        """Return the posterior mean, from [..., item] to [..., coefficient]."""
        weighted = y * self.weight
        of_groups = weighted @ self.design.diagonal / self.of_groups
        pull = weighted @ self.design.rest - of_groups @ self.coupling
        return self._joined(of_groups, cho_solve((self.factor, True), pull.T).T)

    def deviations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws from the mean, [draw, coefficient]."""
        z = rng.standard_normal((len(self.factor), count))
        rest = solve_triangular(self.factor, z, lower=True, trans="T").T
        return self._joined(rng.normal(0, self.of_groups**-0.5, (count, len(self.of_groups))), rest)

    def log_evidence(self, y: np.ndarray) -> float:
        """Return the log density of y, [item], up to a constant."""
        misfit = (y * self.weight) @ (y - self.design.fitted(self.mean(y)))
        log_precision = np.log(self.of_groups).sum() + 2 * np.log(np.diag(self.factor)).sum()
        return (np.log(self.weight).sum() + np.log(self.prior).sum() - log_precision - misfit) / 2


def hyperparameter_mode(log_density: LogDensity, start: np.ndarray) -> Mode:
    """Find the mode of a few logarithms or logits."""
    density = numerically(lambda points: np.array([*map(log_density, points)]), 0.05)
    return maximise(density, start, np.full(len(start), 1.5))


def hyperparameter_draws(
    log_density: LogDensity, mode: Mode, n_draws: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield points by importance resampling, each with the positions of the draws that have it."""
    points, log_proposal = proposals(mode, _PROPOSALS, rng)
    log_weight = np.array([*map(log_density, points)]) - log_proposal
    chosen = resample(log_weight, n_draws, rng)
    for position in np.unique(chosen):
        yield points[position], np.flatnonzero(chosen == position)
