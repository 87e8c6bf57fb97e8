"""A linear mixed model of the labels, with the random effects of its levels integrated out.

    value_i ~ Normal(design_i · coefficients + prompt_effect_p(i) + tries_effect_c(i), variance_i)

Given the variances, the coefficients and all random effects are exactly normal. Matrices here are
bordered: their last row and column belong to the values, less what the prior means predict. These
are Henderson's mixed-model equations (Robinson, 1991).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from judgebudget.estimand.estimator import scale_columns
from judgebudget.inference.newton import Mode, maximise, numerically
from judgebudget.models.priors import Density, normal_moments
from judgebudget.models.systems.design import LinearTerm
from judgebudget.models.systems.grid import one_hot
from judgebudget.models.systems.label_model import LabelModel

# A design, or a stack of matrices, with up to this many entries is held as a dense array.
_DENSE = 4_000_000
# Of a grouping's effects, those with the most labels are fitted. The rest come from their prior.
_MOST_LEVELS = 400


class TermColumns(NamedTuple):
    """A term's `width` entries, of which the `kept` ones stand `at` these columns of the design."""

    term: LinearTerm
    width: int
    kept: np.ndarray
    at: np.ndarray


class Level(NamedTuple):
    """The `groups` of a nested random effect that have labels, and each label's among them.

    `member` sums the level within it, or else the labels, into these groups.
    """

    name: str
    groups: np.ndarray
    of_label: np.ndarray
    member: sparse.csr_array


class Sums(NamedTuple):
    """Precision-weighted sums, all of which are to be multiplied by `factor`.

    `gram` is [column, column]. For the innermost level, `by_group` is [group, column], and `total`
    is each group's sum of precisions. `short` is such a pair with the same cross-products, in
    fewer rows.
    """

    gram: np.ndarray
    by_group: np.ndarray
    total: np.ndarray
    short: tuple[np.ndarray, np.ndarray]
    log_precision: float
    factor: float = 1.0


def _nested_levels(model: LabelModel) -> list[Level]:
    """Return the levels that have labels, the innermost first."""
    levels = []
    within = np.arange(len(model.y))
    for name, term in reversed(model.levels.items()):
        of_label, groups = pd.factorize(term.matrix.indices[model.labels.answer], sort=True)
        parent = np.zeros(within.max() + 1, int)
        parent[within] = of_label
        levels.append(Level(name, groups, of_label, one_hot(parent, len(groups)).T.tocsr()))
        within = of_label
    return levels


class Design:
    """The labels' terms as one matrix, with the priors of its columns."""

    def __init__(self, model: LabelModel, priors: Mapping[str, Any]) -> None:
        self.model = model
        self.priors = priors
        self.blocks: dict[str, TermColumns] = {}
        parts = []
        transforms = []
        moments = []
        size = 0
        for name, term in model.label_terms.items():
            matrix = term.matrix if term.basis is None else term.matrix @ term.basis
            width = matrix.shape[1]
            kept = np.arange(width)
            transform = np.eye(min(width, _MOST_LEVELS))
            if term.shares is None:
                transform = np.eye(width)
            else:
                kept = np.sort(np.argsort(-matrix.sum(axis=0), kind="stable")[:_MOST_LEVELS])
                # Centring subtracts each system's weighted mean, which gets a column of its own.
                owner, level = np.divmod(np.arange(width), len(term.shares))
                owners = one_hot(owner, owner[-1] + 1)
                matrix = sparse.hstack([matrix[:, kept], matrix @ owners])
                means = owners[kept].T.toarray() * term.shares[level[kept]]
                transform = np.vstack([transform, -means])
            self.blocks[name] = TermColumns(term, width, kept, size + np.arange(len(kept)))
            size += len(kept)
            parts.append(sparse.csr_array(matrix))
            transforms.append(transform)
            stored = model.stored_name(name)
            moments.append(
                np.zeros((2, len(kept)))
                if term.spread
                else normal_moments(stored, priors[stored], width)
            )
        self.prior_mean, self.prior_precision = np.hstack(moments)
        self.size = size
        self.n_labels = len(model.y)
        self.matrix: Any = sparse.hstack(parts, format="csr")
        self._transform = linalg.block_diag(*transforms)
        self.prior_prediction = self.matrix @ (self._transform @ self.prior_mean)
        if self.n_labels * size <= _DENSE or not model.likelihood.linear:
            self.matrix = self.matrix @ self._transform
        self.levels = _nested_levels(model)
        self.spreads = [term.spread for term in model.label_terms.values() if term.spread]

    def sums(self, value: np.ndarray, precision: np.ndarray, shorten: bool = False) -> Sums:
        """Return the sums for these values and precisions, [label]."""
        residual = (value - self.prior_prediction)[:, None]
        member = self.levels[0].member
        if sparse.issparse(self.matrix):
            bordered = sparse.hstack([self.matrix, residual], format="csr")
            weighted = sparse.diags_array(precision) @ bordered
            transform = linalg.block_diag(self._transform, 1)
            gram = transform.T @ (bordered.T @ weighted).toarray() @ transform
            by_group = member @ weighted @ transform
        else:
            root = np.sqrt(precision)
            scaled = np.hstack([self.matrix, residual])
            scaled *= root[:, None]
            # NumPy multiplies a matrix by its own transpose in half the time.
            gram = scaled.T @ scaled
            by_group = scale_columns(member, root) @ scaled
        total = member @ precision
        short = _shortened(by_group, total) if shorten else (by_group, total)
        return Sums(gram, by_group, total, short, float(np.log(precision).sum()))

    def named(self, departure: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fitted coefficients by name, from their departures from the prior means."""
        return {n: (self.prior_mean + departure)[..., block.at] for n, block in self.blocks.items()}

    def absorbed(
        self, rows: np.ndarray, total: np.ndarray, ratios: Sequence[float]
    ) -> Iterator[tuple[Level, np.ndarray, np.ndarray, np.ndarray]]:
        """Integrate the levels out, from the innermost, whose `Sums` these are.

        `ratios` are the levels' variances, outermost first, times the sums' factor. For each level
        yield its rows, totals and gains, [group]. Given the coefficients and the outer effects, a
        group's effect has the mean gain × its sum of residuals, and the variance gain / factor.
        """
        left = None
        for level, ratio in zip(self.levels, reversed(ratios)):
            if left is not None:
                rows = level.member @ (rows * left[:, None])
                total = level.member @ (total * left)
            left = 1 / (1 + ratio * total)
            yield level, rows, total, ratio * left

    def contrast_gram(self, slope: float) -> Any:
        """Return what answers with several raters add, given the labels' `slope` in an effect."""
        contrasts = self.model.contrasts
        if contrasts is None:
            return 0.0
        rows = np.zeros((len(contrasts.value), self.size + 1))
        start = 0
        for block in (self.blocks[n] for n in ("rater_effect", "rater_taste") if n in self.blocks):
            rows[:, block.at] = slope * contrasts.design[:, start + block.kept]
            start += block.width
        rows[:, -1] = contrasts.value
        return rows.T @ rows / contrasts.sd**2


def _shortened(by_prompt: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Prompts with one total are shrunk alike, so a root of their cross-products serves for all."""
    totals, which, counts = np.unique(total.round(9), return_inverse=True, return_counts=True)
    crowded = counts > by_prompt.shape[1]
    rows = [by_prompt[~crowded[which]]]
    row_totals = [total[~crowded[which]]]
    for k in np.flatnonzero(crowded):
        part = by_prompt[which == k]
        values, axes = np.linalg.eigh(part.T @ part)
        rows.append((axes * np.sqrt(values.clip(0))).T)
        row_totals.append(np.full(len(values), totals[k]))
    return np.vstack(rows), np.concatenate(row_totals)


class Marginal:
    """The posterior of the variances, with everything else integrated out.

    A point holds the likelihood's coordinates and then the log spreads. `sums_at` gives the sums
    for a noise variance.
    """

    needs_correction = False
    settled = True

    def __init__(
        self, design: Design, sums_at: Callable[[float], Sums], slope: float = 1.0
    ) -> None:
        self.design = design
        self.sums_at = sums_at
        self.likelihood = design.model.likelihood
        self.names = [*self.likelihood.scales, *design.spreads]
        stored = map(design.model.stored_name, self.names)
        self.densities = [Density(name, design.priors[name], ()) for name in stored]
        self.n_scales = len(self.likelihood.scales)
        self._contrasts = design.contrast_gram(slope)
        self._reduced = lru_cache(_DENSE // (design.size + 1) ** 2 + 3)(self._reduce)

    def scales(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return each scale at points, [..., coordinate]."""
        log_scales = self.likelihood.log_scales(points.T[: self.n_scales])
        return dict(zip(self.names, np.exp([*log_scales, *points.T[self.n_scales :]])))

    def distinct_variances(
        self, scales: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[list[float], np.ndarray]]:
        """Yield each set of the likelihood's variances among draws, with the draws that have it."""
        variances = np.column_stack(self.likelihood.variances(scales))
        distinct, which = np.unique(variances, axis=0, return_inverse=True)
        return ((row.tolist(), np.flatnonzero(which == k)) for k, row in enumerate(distinct))

    def _reduce(self, noise: float, *variances: float) -> tuple[np.ndarray, float]:
        """Return the labels' information (a Schur complement), and their log determinant."""
        sums = self.sums_at(noise)
        design = self.design
        gram = sums.gram
        ratios = np.multiply(variances, sums.factor).tolist()
        for _, rows, _, gain in design.absorbed(*sums.short, ratios):
            scaled = rows * np.sqrt(gain)[:, None]
            gram = gram - scaled.T @ scaled
        volume = -sums.log_precision - design.n_labels * np.log(sums.factor)
        levels = design.absorbed(sums.by_group[:, :0], sums.total, ratios)
        for (_, _, total, _), ratio in zip(levels, reversed(ratios)):
            volume += np.log1p(ratio * total).sum()
        return sums.factor * gram + self._contrasts, volume

    def information(
        self, points: np.ndarray, taste_variance: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bordered precision, [point, column, column], and the log determinants.

        The tastes are normal with their spread, unless their variances are given, [point, system].
        """
        scales = self.scales(points)
        design = self.design
        reduced = [
            self._reduced(*variances) for variances in zip(*self.likelihood.variances(scales))
        ]
        matrix, volume = (np.array(part) for part in zip(*reduced))
        # One more in the corner keeps it positive when the fit is perfect.
        precision = np.tile(np.r_[design.prior_precision, 1], (len(points), 1))
        for block in design.blocks.values():
            if block.term.spread:
                precision[:, block.at] = scales[block.term.spread][:, None] ** -2
                volume += 2 * len(block.at) * np.log(scales[block.term.spread])
        if taste_variance is not None:
            precision[:, design.blocks["taste"].at] = 1 / taste_variance
        diagonal = np.arange(design.size + 1)
        matrix[:, diagonal, diagonal] += precision
        return matrix, volume

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log posterior at rows of points, taking the tastes to be normal."""
        if len(points) > 1 and len(points) * self.design.size**2 > _DENSE:
            return np.concatenate([self.log_density(half) for half in np.array_split(points, 2)])
        matrix, volume = self.information(points)
        diagonal = np.diagonal(np.linalg.cholesky(matrix), axis1=1, axis2=2)
        volume += 2 * np.log(diagonal[:, :-1]).sum(axis=1)
        logs = map(np.log, self.scales(points).values())
        prior = sum(density(x)[0] for density, x in zip(self.densities, logs))
        return prior - (volume + diagonal[:, -1] ** 2) / 2

    def log_correction(self, departure: np.ndarray, scales: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the draws' log importance weights, where the labels are not really normal."""
        return np.zeros(len(departure))

    def start(self) -> np.ndarray:
        """Return where the search starts: with spreads of a fifth of the labels' own."""
        spreads = [np.log(self.likelihood.sd / 5)] * len(self.design.spreads)
        return np.array([*self.likelihood.start(), *spreads])

    def mode(self, start: np.ndarray | None = None) -> Mode:
        """Find the mode of `log_density`."""
        if start is None:
            start = self.start()
        return maximise(numerically(self.log_density), start, np.ones(len(start)))


def normal_marginal(design: Design) -> Marginal:
    """Return the marginal of labels with a normal likelihood."""
    sums = design.sums(design.model.y, design.model.weight, shorten=len(design.levels) == 1)
    return Marginal(design, lambda noise: sums._replace(factor=1 / noise))
