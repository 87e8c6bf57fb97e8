"""From draws of the labels to draws of the estimand, for scores, slices and differences alike."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil, gcd
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from judgebudget.estimand.bootstrap import BLOCK, Bootstrap, Resampling, blocks
from judgebudget.estimand.estimand import Estimand

# So many draws of the labels show how their values spread over the prompts.
_TYPICAL = 8


class Predictions(Protocol):
    """What a model says of each answer's label. They are `certain` if every draw is the same."""

    n_draws: int
    certain: bool

    @property
    def mean(self) -> np.ndarray:
        """The label, or its posterior mean, [answer]."""

    @property
    def variance(self) -> np.ndarray:
        """The variance of a drawn label, given the parameters, [answer]."""

    def labels(
        self, draws: np.ndarray, answers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return these draws of these answers' labels, [draw, answer]."""

    def expected_sums(self, weights: sparse.csr_array) -> np.ndarray:
        """Return weighted sums of each draw's expected labels, [draw, sum], for [sum, answer]."""


class Estimate(NamedTuple):
    """Some systems' scores, `on_grid` and with the error of sampling prompts, [draw, system].

    The `draws` are not yet held to the scale. `typical` are a few draws of the values, [draw,
    system, prompt], and `covariance` is that of the scores on the grid.
    """

    draws: np.ndarray
    on_grid: np.ndarray
    covariance: np.ndarray
    typical: np.ndarray
    bootstrap: Bootstrap

    @property
    def mean(self) -> np.ndarray:
        """The point estimates. Where every label is seen they are the plain figures."""
        return self.on_grid.mean(axis=0)


class Estimator:
    """An estimand, applied to a model's predictions.

    With the `shortcut`, a plain mean is taken from sums of expected labels, with normal noise, and
    only a few draws of the labels are made. That is for tables too large to draw every label.
    """

    def __init__(self, estimand: Estimand, predictions: Predictions, shortcut: bool) -> None:
        self.estimand = estimand
        self.predictions = predictions
        self._shortcut = predictions.certain or (shortcut and estimand.repeats.kind == "mean")

    @cached_property
    def values(self) -> np.ndarray:
        """The posterior mean of the function of the tries, [system, prompt]."""
        estimand = self.estimand
        predictions = self.predictions
        if predictions.certain or estimand.repeats.kind == "mean":
            return estimand.values(predictions.mean[estimand.answer])
        draws = np.arange(min(predictions.n_draws, 200))  # Enough to order the prompts by.
        blocks = self._drawn_values(estimand, draws, np.random.default_rng(0))
        return sum(values.sum(axis=0) for _, values in blocks) / len(draws)  # type: ignore[return-value]

    def estimate(
        self,
        rng: np.random.Generator,
        systems: Sequence[int] | None = None,
        prompts: np.ndarray | None = None,
        count: int = 0,
        resampling: Resampling | None = None,
        pseudo: bool = True,
    ) -> Estimate:
        """Estimate some systems' scores on some prompts, which are a mask, [(system,) prompt].

        `count` asks for at least so many draws, for which the model's are used several times. The
        `resampling` of a posterior takes the place of new random numbers. A paired difference has
        pseudo-prompts of its own, and so needs no `pseudo` ones here.
        """
        rows = np.arange(len(self.estimand.weight)) if systems is None else np.asarray(systems)
        estimand = self.estimand.part(rows, np.True_ if prompts is None else prompts)  # type: ignore[arg-type]
        bootstrap = estimand.bootstrap()
        n_draws = self.predictions.n_draws
        uses = max(ceil(count / n_draws), 1)
        n_drawn = n_draws
        if self._shortcut:
            few = _TYPICAL * estimand.answer.size > BLOCK or self.predictions.certain
            n_drawn = 1 if few else gcd(n_draws, _TYPICAL)
        each = n_draws * uses // n_drawn

        means = []
        errors = []
        typical: list[np.ndarray] = []
        for draws, values in self._drawn_values(estimand, np.arange(n_drawn), rng):
            typical = typical or [values[:_TYPICAL]]
            means.append(bootstrap.mean(values))
            if pseudo:
                ends = bootstrap.pseudo_prompts(values, estimand.increment, estimand.scale)
            else:
                ends = None
            if not estimand.new_prompts:
                errors.append(np.zeros((len(values), each, len(rows))))
            elif resampling is None:
                errors.append(bootstrap.draw(values, ends, each, rng))
            else:
                block = slice(draws[0] * each, (draws[-1] + 1) * each)
                stored = (v[block].reshape(len(draws), each, *v.shape[1:]) for v in resampling)
                errors.append(bootstrap.error(values, ends, Resampling(*stored)))
        if self._shortcut:
            on_grid, covariance = self._by_sums(estimand, bootstrap, typical[0][0], rng)
        else:
            on_grid = np.concatenate(means)
            covariance = np.atleast_2d(np.cov(on_grid, rowvar=False))
        scores = on_grid.repeat(uses, axis=0) + np.concatenate(errors).reshape(-1, len(rows))
        return Estimate(scores, on_grid, covariance, typical[0], bootstrap)

    def _drawn_values(
        self, estimand: Estimand, draws: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of these draws, with their values, [draw, system, prompt]."""
        answers = estimand.answer
        size = answers.size * (answers.shape[-1] if estimand.repeats.kind == "mode" else 1)
        for block in blocks(draws, size):
            labels = self.predictions.labels(block, answers.ravel(), rng)
            yield block, estimand.values(labels.reshape(len(block), *answers.shape))

    def _by_sums(
        self, estimand: Estimand, bootstrap: Bootstrap, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return draws of the scores on the grid, and their covariance, by the shortcut."""
        predictions = self.predictions
        n_systems = len(values)
        if predictions.certain:
            scores = np.tile(bootstrap.mean(values), (predictions.n_draws, 1))
            return scores, np.zeros((n_systems, n_systems))
        share = estimand.counted / estimand.counted.sum(axis=-1, keepdims=True)
        share = share * bootstrap.weight[..., None]
        is_fixed = ~np.isnan(estimand.fixed)
        starts = np.arange(n_systems + 1) * share[0].size
        weights = sparse.csr_array(
            ((share * ~is_fixed).ravel(), estimand.answer.ravel(), starts),
            (n_systems, len(predictions.mean)),
        )
        expected = predictions.expected_sums(weights)
        if is_fixed.any():
            expected += np.nansum(share * estimand.fixed, axis=(1, 2))
        # A shared answer has one label, and so one error.
        noise = (scale_columns(weights, predictions.variance) @ weights.T).toarray()
        variances, axes = np.linalg.eigh(noise)
        z = rng.standard_normal(expected.shape)
        errors = (z - z.mean(axis=0)) @ (axes * np.sqrt(variances.clip(0))).T
        return expected + errors, np.atleast_2d(np.cov(expected, rowvar=False)) + noise


def scale_columns(weights: sparse.csr_array, factor: np.ndarray) -> sparse.csr_array:
    """Multiply each column by its factor."""
    data = weights.data * factor[weights.indices]
    return sparse.csr_array((data, weights.indices, weights.indptr), weights.shape)
