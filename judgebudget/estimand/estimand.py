"""The estimand: a weighted mean over prompts of a function of each system's labels.

`Estimator.estimate` is the one function behind a score, a slice, a difference, an audit's figure,
a campaign's variances and a sample size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from judgebudget.data.repeats import Repeats, expected_value, reduce_tries
from judgebudget.estimand.bootstrap import Clusters


class Predictions(Protocol):
    """What a model says of each answer's label. All three arrays are [answer].

    `mean` is the label, or its posterior mean. An unseen label has the `variance` around what the
    parameters predict. `error_variance` is that of an error which is in `mean` already.
    """

    mean: np.ndarray
    variance: np.ndarray
    error_variance: np.ndarray

    def deviations(self, weights: sparse.csr_array) -> np.ndarray:
        """Return centred draws of weighted sums, [draw, sum], for weights as [sum, answer]."""

    def cluster_covariance(self, weights: sparse.csr_array) -> np.ndarray:
        """Return the sums' covariance from what is unknown of each prompt and cluster."""


@dataclass(frozen=True)
class Estimand:
    """What is wanted, and where the answers are.

    A slot is one try of one system at one prompt: `system`, `prompt` and `answer` are [slot], in
    the order of systems and then prompts, and every system has a slot for every prompt. `fixed`
    is a value that stands for the slot's label, or NaN. `weight` and `cluster` are [prompt].
    `step` is the size of a small but real difference between two labels.
    """

    system: np.ndarray
    prompt: np.ndarray
    answer: np.ndarray
    fixed: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray
    repeats: Repeats
    new_prompts: bool
    scale: tuple[float, float] | None
    step: float

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of systems and of prompts."""
        return int(self.system[-1]) + 1, len(self.weight)

    @cached_property
    def one_try(self) -> bool:
        """Whether each system has one slot for each prompt."""
        return len(self.system) == self.shape[0] * self.shape[1]

    @cached_property
    def tries(self) -> np.ndarray:
        """The slots of each system and prompt, [cell, try], with -1 where there are fewer."""
        cell = self.system.astype(np.int64) * self.shape[1] + self.prompt
        position = np.arange(len(cell)) - np.searchsorted(cell, cell)
        slots = np.full((cell[-1] + 1, position.max() + 1), -1)
        slots[cell, position] = np.arange(len(cell))
        return slots

    @cached_property
    def copies(self) -> np.ndarray:
        """How many of a cell's tries gave each answer, at the first of them, [cell, try]."""
        cell, position = np.nonzero(self.tries >= 0)
        same = pd.Series(cell).groupby([cell, self.answer])
        copies = np.zeros(self.tries.shape, int)
        copies[cell, position] = same.transform("size") * (same.cumcount() == 0)
        return copies

    def slot_labels(self, labels: Any) -> Any:
        """Return each slot's label, from each answer's."""
        is_fixed = ~np.isnan(self.fixed)
        if not is_fixed.any():
            return labels[self.answer]
        return labels[self.answer] * ~is_fixed + np.nan_to_num(self.fixed)

    def values(self, labels: Any) -> Any:
        """Return the function of the tries, [system, prompt], from each answer's label."""
        labels = self.slot_labels(labels)
        if not self.one_try:
            labels = self._of_tries(labels[self.tries])
        return labels.reshape(self.shape)

    def _of_tries(self, labels: Any) -> Any:
        if self.repeats.counts_passes:
            return expected_value(self.repeats, labels, self.copies)
        if self.repeats.kind != "mean":
            tries = pd.DataFrame(np.where(self.tries >= 0, labels, np.nan)).stack().dropna()
            ids = {"judge": 0, "system": 0, "prompt": tries.index.codes[0], "score": tries.array}
            reduced = reduce_tries(pd.DataFrame(ids), self.repeats)
            return reduced.groupby("prompt")["score"].first().to_numpy()
        return (labels * self.copies).sum(axis=1) / self.copies.sum(axis=1)

    def slopes(self, labels: np.ndarray) -> np.ndarray:
        """Return the derivative of a cell's value in each slot's label, [slot]."""
        free = 1.0 * np.isnan(self.fixed)
        if self.one_try:
            return free
        # The value is linear in each label, so a difference gives the derivative exactly.
        tries = self.slot_labels(labels)[self.tries]
        steps = [self._of_tries(tries + one) for one in np.eye(tries.shape[1])]
        return free * (np.transpose(steps) - self._of_tries(tries)[:, None])[self.tries >= 0]


class Estimate(NamedTuple):
    """Some systems' scores.

    `expected` is the mean over these prompts that each draw of the model gives, and `draws` adds
    the errors of unseen labels and of sampling prompts; both are [draw, system]. The draws are held
    to the scale. The `unbounded` ones serve differences, which stay precise where the level that
    the systems share is not. `noise` is the covariance that unseen labels add on these prompts.
    """

    draws: np.ndarray
    unbounded: np.ndarray
    expected: np.ndarray
    noise: np.ndarray
    effective_prompts: float
    dof: float

    @property
    def mean(self) -> np.ndarray:
        """The point estimates. Where every label is seen they are the plain figures."""
        return self.expected.mean(axis=0)


class Estimator:
    """An estimand, applied to a model's predictions."""

    def __init__(self, estimand: Estimand, predictions: Predictions) -> None:
        self.estimand, self.predictions = estimand, predictions
        self.values = estimand.values(predictions.mean)
        self._slopes = estimand.slopes(predictions.mean)

    def estimate(
        self,
        rng: np.random.Generator,
        systems: Sequence[int] | None = None,
        prompts: np.ndarray | None = None,
        count: int | None = None,
    ) -> Estimate:
        """Estimate the scores of some systems, in rising order of position, on some prompts.

        `prompts` is a mask, [prompt] or [system, prompt]. `count` asks for more draws than the
        model has, whose own are then used again.
        """
        estimand, predictions = self.estimand, self.predictions
        rows = np.arange(estimand.shape[0]) if systems is None else np.asarray(systems)
        weight = estimand.weight * (1 if prompts is None else prompts) * np.ones((len(rows), 1))
        weight /= weight.sum(axis=1, keepdims=True)
        used = np.flatnonzero(weight.any(axis=0))
        values = self.values[rows][:, used]
        weights = self._answer_weights(rows, weight)

        expected = (values * weight[:, used]).sum(axis=1) + predictions.deviations(weights)
        draws = expected[np.arange(count or len(expected)) % len(expected)]
        noise = _covariance(weights, predictions.variance)
        clusters = Clusters(weight[:, used], estimand.cluster[used])
        if estimand.new_prompts:
            # The bootstrap sees only the labels' means. The labels themselves would spread more.
            added = 2 * noise + predictions.cluster_covariance(weights)
            bootstrap = clusters.bootstrap(values, estimand.step, estimand.scale)
            sampling = bootstrap.draw(len(draws), rng)
            if estimand.scale is None:  # The error is then zero on average, but for chance.
                sampling -= sampling.mean(axis=0)
        else:
            added = noise + _covariance(weights, predictions.error_variance)
            sampling = np.zeros(draws.shape)
        draws = draws + sampling + _normal(added, len(draws), rng)
        bounded = draws if estimand.scale is None else draws.clip(*estimand.scale)
        return Estimate(bounded, draws, expected, noise, clusters.effective, clusters.dof)

    def _answer_weights(self, rows: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
        """Spread the prompts' weights, [system, prompt], over the answers."""
        estimand = self.estimand
        starts, stops = np.searchsorted(estimand.system, [rows, rows + 1])
        slots = [slice(start, stop) for start, stop in zip(starts, stops)]
        parts = [own[estimand.prompt[at]] * self._slopes[at] for own, at in zip(weight, slots)]
        answers = np.concatenate([estimand.answer[at] for at in slots])
        weights = sparse.csr_array(
            (np.concatenate(parts), answers, np.r_[0, np.cumsum(stops - starts)]),
            (len(rows), len(self.predictions.mean)),
        )
        weights.eliminate_zeros()
        return weights


def _covariance(weights: sparse.csr_array, variance: np.ndarray) -> np.ndarray:
    """Return the covariance of weighted sums of independent errors. A shared answer has one."""
    if not variance.any():
        return np.zeros((weights.shape[0],) * 2)
    scaled = scale_columns(weights, variance)
    if np.bincount(weights.indices).max(initial=0) <= 1:
        scaled.data *= weights.data
        return np.diag(scaled.sum(axis=1))
    return (scaled @ weights.T).toarray()


def scale_columns(weights: sparse.csr_array, factor: np.ndarray) -> sparse.csr_array:
    """Multiply each column by its factor."""
    data = weights.data * factor[weights.indices]
    return sparse.csr_array((data, weights.indices.copy(), weights.indptr.copy()), weights.shape)


def _normal(cov: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw centred normal errors, [draw, system]."""
    values, axes = np.linalg.eigh(cov)
    z = rng.standard_normal((count, len(cov)))
    return (z - z.mean(axis=0)) @ (axes * np.sqrt(values.clip(0))).T
