"""The linear predictor of each answer's label, as design matrices."""

from collections.abc import Mapping
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from judgebudget.models.systems.grid import Grid, one_hot
from judgebudget.models.systems.labels import Labels
from judgebudget.models.systems.likelihoods import Likelihood
from judgebudget.models.systems.predictors import Predictor

# A grouping's effects are stored for every system, draw and group, so there is a limit on them.
MOST_GROUP_EFFECTS = 20_000


class LinearTerm(NamedTuple):
    """One variable's part of the linear predictor: ``matrix @ basis @ variable``, flattened.

    `matrix` is [answer or label, column], and may be sparse. A random effect names its `spread`,
    and with `shares` it is centred so that its weighted mean over the last dim is zero.
    """

    matrix: Any
    dims: tuple[str, ...]
    basis: np.ndarray | None = None
    spread: str | None = None
    shares: np.ndarray | None = None

    def columns(self, variable: Any) -> Any:
        """Return what the matrix multiplies, [..., column], from a variable or its draws."""
        if len(self.dims) != 1:
            variable = variable.reshape((*variable.shape[: variable.ndim - len(self.dims)], -1))
        return variable if self.basis is None else variable @ self.basis.T

    def rows(self, which: np.ndarray) -> "LinearTerm":
        """Keep some rows."""
        if len(which) == self.matrix.shape[0] and (which == np.arange(len(which))).all():
            return self  # Copying a million rows takes longer than using them.
        return self._replace(matrix=self.matrix[which])

    def averaged(self, weights: sparse.csr_array) -> "LinearTerm":
        """Replace the rows by weighted sums of them, given as [sum, row]."""
        if self.basis is not None:  # It has far fewer columns than the matrix.
            return self._replace(matrix=weights @ (self.matrix @ self.basis), basis=None)
        matrix = weights @ self.matrix
        # A dense product is some fifty times as fast for each entry.
        is_full = sparse.issparse(matrix) and matrix.nnz > np.prod(matrix.shape) / 50
        return self._replace(matrix=matrix.toarray() if is_full else matrix)


type Terms = dict[str, LinearTerm]


def linear_predictor(terms: Terms, variables: Mapping[str, np.ndarray]) -> Any:
    """Return the sum of the terms, [row] for one value of each variable or else [draw, row]."""
    parts = ((term.matrix @ term.columns(variables[name]).T).T for name, term in terms.items())
    return reduce(iadd, parts, np.float64(0))  # In place, since the parts may be large.


def coefficient_terms(
    grid: Grid, columns: list[Predictor], n_judges: int, likelihood: Likelihood
) -> Terms:
    """Return the calibration: on an answer's columns, and on their means over groups.

    The means are contextual effects (Mundlak, 1978): those of a system, and where there are tries
    those of a prompt and of one system's tries at it.
    """
    x = np.empty((len(columns), grid.n_answers))
    for k, predictor in enumerate(columns):
        center, unit = likelihood.column(predictor) if k < n_judges else (0, 1)
        x[k] = (predictor.values - center) / unit
    terms = {"calibration": LinearTerm(x.T, ("predictor",))}
    prompt = grid.prompt[grid.first_try]
    n_systems = len(grid.systems)
    of_tries = x[:, grid.identity] if grid.shares_answers else x
    if n_systems > 1:
        level = means_by(of_tries, grid.system)
        if grid.shares_answers and likelihood.linear:
            level = _undiluted(level, grid)
        terms["system_calibration"] = LinearTerm(
            grid.owners, ("predictor",), level - level.mean(axis=0)
        )
    if n_systems > 1 and grid.trials:
        level = means_by(of_tries, grid.prompt)
        terms["prompt_calibration"] = LinearTerm(
            one_hot(prompt, len(grid.prompts)), ("predictor",), level - level.mean(axis=0)
        )
    if len(grid.trials) > 1:
        beside = (means_by(of_tries, grid.cell)[grid.cell].T - of_tries).reshape(len(x), -1)
        beside = np.array([grid.by_answer(column) for column in beside]).T
        terms["tries_calibration"] = LinearTerm(beside, ("predictor",))
    return terms


def means_by(x: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Average columns, [column, try], over groups, giving [group, column]."""
    return np.array([np.bincount(group, column) for column in x]).T / np.bincount(group)[:, None]


def _undiluted(level: np.ndarray, grid: Grid) -> np.ndarray:
    """Return regressors, [system, column], whose mean over each system's answers is its `level`.

    A shared answer gets the mean of its owners' regressors, so a gap between two systems must be
    carried by the answers that differ. Solve overlap @ regressors = level, where overlap[s, t] is
    t's mean share in the answers of s.
    """
    overlap = (one_hot(grid.system, len(grid.systems)).T @ grid.owners[grid.identity]).toarray()
    return np.linalg.lstsq(overlap / overlap.sum(axis=1, keepdims=True), level, rcond=1e-9)[0]


def group_terms(grid: Grid, name: str, group: np.ndarray) -> Terms:
    """Return the random effects of a grouping, [prompt]: for all systems, and for each."""
    n_groups = group.max() + 1
    n_systems = len(grid.systems)
    if not 1 < n_groups < len(group) or n_groups * n_systems > MOST_GROUP_EFFECTS:
        return {}
    shares = np.bincount(group) / len(group)
    member = one_hot(group[grid.prompt[grid.first_try]], n_groups)
    terms = {f"{name}_effect": LinearTerm(member, (f"{name}_id",), None, f"{name}_spread", shares)}
    if n_systems > 1:
        crossed = crossed_with(grid.owners, member)
        spread = f"{name}_taste_spread"
        terms[f"{name}_taste"] = LinearTerm(crossed, ("system", f"{name}_id"), None, spread, shares)
    return terms


def crossed_with(owners: sparse.csr_array, other: sparse.csr_array) -> sparse.csr_array:
    """Return the interaction of two design matrices, [row, system × column]."""
    n_systems = owners.shape[1]
    width = other.shape[1]
    by_system = sparse.kron(sparse.eye_array(n_systems), np.ones((1, width)), format="csr")
    by_column = sparse.kron(np.ones((1, n_systems)), sparse.eye_array(width), format="csr")
    if other.nnz == other.shape[0]:  # One column to a row needs no such wide products.
        rows = np.repeat(np.arange(owners.shape[0]), np.diff(owners.indptr))
        at = owners.indices * width + other.indices[rows]
        shape = (owners.shape[0], n_systems * width)
        return sparse.csr_array((owners.data * other.data[rows], at, owners.indptr), shape)
    return sparse.csr_array((owners @ by_system) * (other @ by_column))


def rater_terms(grid: Grid, labels: Labels, is_panel: bool) -> Terms:
    """Return the raters' random effects, whose rows are the labels.

    Judges who all saw every system may also each have a taste of their own.
    """
    if labels.ratings is None or labels.mix is None:
        return {}
    shares = labels.ratings.share
    owners = grid.owners[labels.answer]
    terms = {"rater_effect": LinearTerm(labels.mix, ("label_rater",), None, "rater_spread", shares)}
    if is_panel and len(grid.systems) > 1 and (owners.T @ labels.mix).toarray().all():
        crossed = crossed_with(owners, labels.mix)
        dims = ("system", "label_rater")
        terms["rater_taste"] = LinearTerm(crossed, dims, None, "rater_taste_spread", shares)
    return terms
