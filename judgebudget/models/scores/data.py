"""The cells, together with what `score` is to mean for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.models.priors import Prior
from judgebudget.models.scores.cells import Cells


def shared_variables(agree: bool, reference: bool) -> dict[str, tuple[str, ...]]:
    """Return the variables that take a prior, with their dims."""
    scalars = ("score_center", "score_spread", "noise_level", "item_noise_spread")
    by_judge = ["judge_noise"] + ["judge_offset", "disagreement"] * (not agree)
    by_judge += ["judge_slope"] * reference
    return dict.fromkeys([*scalars, "cell_noise_spread"], ()) | dict.fromkeys(by_judge, ("judge",))


@dataclass(frozen=True)
class ScoreData:
    """Everything that the PyMC model and the Laplace fit both start from."""

    cells: Cells
    agree: bool
    reference: str | None

    @property
    def width(self) -> float:
        """The width of the score scale."""
        return self.cells.scale[1] - self.cells.scale[0]

    @property
    def disagree(self) -> bool:
        """Whether judges have offsets and disagreements. One judge alone has neither."""
        return not self.agree and len(self.cells.judges) > 1

    @cached_property
    def trusted(self) -> np.ndarray:
        """Marks the reference, if there are other judges to calibrate against it."""
        return np.asarray(self.cells.judges == self.reference) & self.disagree

    @property
    def shared(self) -> dict[str, tuple[str, ...]]:
        """The variables that take a prior, with their dims."""
        return shared_variables(not self.disagree, bool(self.trusted.any()))

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each judge's long-run mean in `score`."""
        counted = self.trusted if self.trusted.any() else np.ones(len(self.trusted))
        return counted / counted.sum()

    @cached_property
    def pivot(self) -> float:
        """The score at which offsets are measured, when judges also have slopes."""
        means = self.cells.means[:, self.trusted][self.cells.calls[:, self.trusted] > 0]
        return float(means.mean() if means.size else np.mean(self.cells.scale))

    @cached_property
    def rounding(self) -> np.ndarray:
        """The variance that rounding adds to a cell's mean, beyond what its spread shows.

        A judge who always rounds 3.7 to 4 is off by the same amount each time. The error is up to
        half a step, and fades quickly once repeats differ. Where judges may disagree it is part of
        their disagreement, and only a lone score, which has no spread to show it, is given some.
        """
        cells = self.cells
        if not self.agree:
            return cells.step**2 / 24 * (cells.calls == 1)
        spread = cells.squares / np.maximum(cells.calls - 1, 1) / cells.step**2
        return cells.step**2 / 12 * np.exp(-12 * spread) * (cells.calls > 0)

    def to_dataset(self) -> xr.Dataset:
        """Store the cells, and the constants of the model that a plan needs."""
        return self.cells.to_dataset().assign(
            judge_weight=("judge", self.weights), rounding=(("item_id", "judge"), self.rounding)
        )

    def cell_distribution(
        self, variables: Mapping[Any, Any], item: np.ndarray, judge: np.ndarray
    ) -> tuple[Any, Any, Any]:
        """Return the mean and sd of these cells' means, and the sd of one call, each [..., cell].

        The variables are PyTensor's, or arrays of draws.
        """

        def by_judge(name: str, absent: float) -> Any:
            return variables[name][..., judge] if name in variables else absent

        latent = variables["shared_score"][..., item] - self.pivot
        noise = variables["noise_sd"][..., item, judge].astype("float64")
        bias_variance = by_judge("disagreement", 0.0) ** 2 + self.rounding[item, judge]
        mean = self.pivot + by_judge("judge_offset", 0.0) + by_judge("judge_slope", 1.0) * latent
        return mean, (bias_variance + noise**2 / self.cells.calls[item, judge]) ** 0.5, noise

    def default_priors(self) -> dict[str, Prior]:
        """Return priors that follow the score scale."""
        width = self.width
        return {
            "score_center": Prior("Normal", mu=np.mean(self.cells.scale), sigma=width / 2),
            "score_spread": Prior("LogNormal", mu=np.log(width / 5), sigma=0.75),
            "judge_offset": Prior("Normal", mu=0, sigma=width / 5),
            "judge_slope": Prior("LogNormal", mu=0, sigma=0.5),
            "disagreement": Prior("HalfNormal", sigma=width / 8),
            "noise_level": Prior("LogNormal", mu=np.log(width / 8), sigma=1),
            "judge_noise": Prior("Normal", mu=0, sigma=0.6),
            "item_noise_spread": Prior("LogNormal", mu=np.log(0.3), sigma=0.6),
            "cell_noise_spread": Prior("LogNormal", mu=np.log(0.35), sigma=0.4),
        }

    def rough_estimates(self) -> dict[str, Any]:
        """Return moment estimates, each with one imagined observation, to start a search from."""
        cells, seen = self.cells, self.cells.calls > 0

        def average(values: np.ndarray, weight: np.ndarray, axis: Any, guess: Any) -> Any:
            return ((values * weight).sum(axis=axis) + guess) / (weight.sum(axis=axis) + 1)

        center = average(cells.means, seen, None, self.pivot)
        offset = average(cells.means - center, seen, 0, 0) * self.disagree
        level = ((cells.means - offset) * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        spread = np.sqrt(average((level - center) ** 2, seen.any(axis=1), 0, self.width**2 / 25))
        shared = seen & (seen.sum(axis=1, keepdims=True) > 1)
        misfit = average((cells.means - offset - level[:, None]) ** 2, shared, 0, spread**2 / 4)
        variance = np.log(cells.spread / np.maximum(cells.calls - 1, 1) + 1e-300)
        log_noise = average(variance, np.clip(cells.calls - 1, 0, 5), 0, np.log(misfit)) / 2
        sampling = np.exp(2 * log_noise) * average(1 / np.maximum(cells.calls, 1), seen, 0, 1)
        return {
            "score_center": center + offset @ self.weights,
            "score_spread": spread,
            "judge_offset": (offset - offset @ self.weights) * ~self.trusted,
            "disagreement": np.sqrt(np.maximum(misfit - sampling, misfit / 10)),
            "noise_level": np.exp(log_noise.mean()),
            "judge_noise": log_noise - log_noise.mean(),
            "item_noise_spread": 0.3,
            "cell_noise_spread": 0.4,
        }
