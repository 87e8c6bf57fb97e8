"""The estimand: a weighted mean over prompts of a function of each system's labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from judgebudget.estimand.bootstrap import Bootstrap
from judgebudget.io.repeats import Repeats


@dataclass(frozen=True)
class Estimand:
    """What is wanted, and where the answers are.

    `answer`, `counted` and `fixed` are [system, prompt, try]. A try that is not `counted` is only
    padding, and `fixed` is a value that stands for its label, or NaN. `weight` is [system, prompt],
    and `cluster` is [prompt]. `increment` is the size of a small but real difference between two
    labels, and `grades` are the values that a label can have, if there are only a few.
    """

    answer: np.ndarray
    counted: np.ndarray
    fixed: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray
    repeats: Repeats
    new_prompts: bool
    scale: tuple[float, float] | None
    increment: float
    grades: np.ndarray

    def part(self, systems: Any, prompts: np.ndarray) -> "Estimand":
        """Keep some systems, on the prompts that are marked for all of them or for each."""
        weight = self.weight[systems] * prompts
        used = np.flatnonzero(weight.any(axis=0))
        arrays = {
            n: getattr(self, n)[np.ix_(systems, used)] for n in ("answer", "counted", "fixed")
        }
        return replace(self, **arrays, weight=weight[:, used], cluster=self.cluster[used])

    def bootstrap(self) -> Bootstrap:
        """Return the bootstrap over these prompts."""
        return Bootstrap(self.weight / self.weight.sum(axis=1, keepdims=True), self.cluster)

    def bounded(self, scores: Any, xp: Any = np) -> Any:
        """Hold scores to the scale."""
        return scores if self.scale is None else xp.clip(scores, *self.scale)

    def values(self, labels: Any, xp: Any = np) -> Any:
        """Return the function of the tries, [..., system, prompt], from `labels[..., answer]`.

        The labels are one draw or many, in NumPy or in PyTensor, whose module is `xp`.
        """
        if self.repeats.kind != "mean" and not self.repeats.counts_passes and len(self.grades):
            labels = _nearest(labels, self.grades, xp)
        is_fixed = ~np.isnan(self.fixed)
        if is_fixed.any():
            labels = xp.where(is_fixed, np.nan_to_num(self.fixed), labels)
        if self.answer.shape[-1] == 1 and not self.repeats.counts_passes:
            return labels[..., 0]
        return of_tries(self.repeats, labels, self.counted, xp)


def _nearest(labels: Any, grades: np.ndarray, xp: Any) -> Any:
    """Round drawn labels to the grades, since an order statistic depends on their ties."""
    middles = (grades[1:] + grades[:-1]) / 2
    return (
        grades[0]
        + sum(xp.where(labels > m, gap, 0) for m, gap in zip(middles, np.diff(grades)))
        + 0 * labels
    )


def of_tries(repeats: Repeats, labels: Any, counted: np.ndarray, xp: Any = np) -> Any:
    """Reduce the last axis of labels, which holds the tries, over those that are `counted`."""
    tries = counted.sum(axis=-1, keepdims=True)
    position = np.arange(counted.shape[-1])
    if repeats.kind == "mean":
        return (labels * (counted / tries)).sum(axis=-1)
    if repeats.counts_passes:
        # The distribution of the number of passes. Where raters split, a label is a chance of one.
        chances = labels * counted
        distribution = xp.ones_like(chances[..., :1])
        for turn in position:
            passed = distribution * chances[..., turn, None]
            nothing = 0 * chances[..., :1]
            distribution = xp.concatenate([distribution - passed, nothing], axis=-1)
            distribution += xp.concatenate([nothing, passed], axis=-1)
        return (distribution * repeats.of_counts(np.arange(len(position) + 1), tries)).sum(axis=-1)
    if repeats.kind == "mode":
        equal = abs(labels[..., None] - labels[..., None, :]) < 1e-9
        # Of values that are equally common, the first wins.
        votes = (equal & counted[..., None, :]).sum(axis=-1) * counted - position / len(position)
        return (labels * (votes >= votes.max(axis=-1, keepdims=True))).sum(axis=-1)
    ranks = {"min": [0], "max": [tries - 1], "median": [(tries - 1) // 2, tries // 2]}[repeats.kind]
    ordered = xp.where(position < tries, xp.sort(xp.where(counted, labels, np.inf), axis=-1), 0)
    return sum((ordered * (position == rank)).sum(axis=-1) for rank in ranks) / len(ranks)
