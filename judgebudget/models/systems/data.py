"""What is to be estimated from a grid, and the linear predictor of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.models.scales import usual_scale, without_strays
from judgebudget.models.systems.curvature import curvature
from judgebudget.models.systems.gaps import Filled, fill
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.regression import SCALARS, Columns, at_cells
from judgebudget.models.term import Term
from judgebudget.posterior.write import Dims, labels

# Beyond this many sds a score or a length counts no further, so that one answer cannot set a slope.
_FARTHEST = 5


@dataclass(frozen=True)
class SystemData:
    """Everything that the PyMC model and the Laplace fit both start from.

    The `target` is the reference's score of each answer; without a reference, the judges' mean.
    """

    grid: Grid
    reference: str | None
    given_scale: tuple[float, float] | None
    new_prompts: bool
    term: Term | None = None

    @cached_property
    def scoring(self) -> np.ndarray:
        """Marks the judges who have given a score."""
        return self.grid.calls.any(axis=(1, 2))

    @cached_property
    def anchored(self) -> bool:
        """Whether there is a reference, and it has given a label."""
        return bool(self.scoring[self.grid.judges == self.reference].any())

    @cached_property
    def counted(self) -> np.ndarray:
        """Marks the judges whose scores are the target."""
        return np.asarray(self.grid.judges == self.reference) if self.anchored else self.scoring

    @cached_property
    def rescaled(self) -> bool:
        """Whether the target is a mean of judges on different scales, each put on 0 to 1."""
        if self.given_scale is not None and self.reference is None:
            return False
        return len({usual_scale(own)[1] for own in self.grid.means[self.counted]}) > 1

    @cached_property
    def panel(self) -> list[Filled]:
        """Each counted judge's scores with their gaps filled, if there are several such judges."""
        if self.counted.sum() == 1:
            return []
        means = list(self.grid.means[self.counted])
        if self.rescaled:
            means = [(own - (ends := usual_scale(own))[0]) / (ends[1] - ends[0]) for own in means]
        return fill(means)

    @cached_property
    def target(self) -> np.ndarray:
        """The observed values, [system, prompt], with NaN elsewhere."""
        if not self.panel:
            return self.grid.means[self.counted.argmax()]
        mean = np.mean([own.center + own.unit * own.values for own in self.panel], axis=0)
        return np.where(self.grid.calls.any(axis=0), mean, np.nan)

    @cached_property
    def seen(self) -> np.ndarray:
        """Marks the answers whose target is observed."""
        return ~np.isnan(self.target)

    @cached_property
    def scale(self) -> tuple[float, float] | None:
        """The target's scale: as given, or 0 to 1 if it stays within that."""
        if self.given_scale is not None and (self.anchored or self.reference is None):
            return self.given_scale
        scores = self.grid.means[self.counted]
        return (0.0, 1.0) if self.rescaled or usual_scale(scores) == (0, 1) else None

    @cached_property
    def predictors(self) -> list[str]:
        """The judges and covariates that predict the target, in the order of `filled`."""
        return [*self.grid.judges[self.scoring & ~self.counted], *self.grid.covariates]

    @cached_property
    def predicting_scores(self) -> list[np.ndarray]:
        """The scores of each judge who predicts the target, [system, prompt].

        A stray one, if it were left as it is, would set the unit and flatten all the others.
        """
        return [without_strays(own) for own in self.grid.means[self.scoring & ~self.counted]]

    @cached_property
    def filled(self) -> list[Filled]:
        """The predictors, standardised and without gaps."""
        return fill([*self.predicting_scores, *self.grid.x])

    @cached_property
    def columns(self) -> Columns:
        """The design. Without a reference, a covariate's effect is a bias."""
        x = [own.values.clip(-_FARTHEST, _FARTHEST) for own in self.filled]
        x = [own - own.mean() for own in x]
        columns = {
            "intercept": [np.ones((1, 1))],
            "calibration" if self.anchored else "bias_coef": x,
        }
        if self.anchored and len(self.grid.systems) > 1:
            columns["system_calibration"] = [own.mean(axis=1, keepdims=True) for own in x]
            columns["prompt_calibration"] = [own.mean(axis=0, keepdims=True) for own in x]
        judges = self.filled[: len(self.predictors) - len(self.grid.covariates)]
        if (bend := curvature(judges)) is not None:
            columns["curvature"] = [bend]
        return {name: own for name, own in columns.items() if own}

    @property
    def terms(self) -> Dims:
        """The variables of the linear predictor, with their dims."""
        coefs = {name: () if name in SCALARS else ("predictor",) for name in self.columns}
        return {**coefs, "taste": ("system",), "prompt_effect": ("prompt",)}

    def _combine(self, variables: Mapping[Any, Any], design: Mapping[str, np.ndarray]) -> Any:
        """Multiply each variable by its design matrix, [row, column]."""
        coefs = {
            name: variables[name][..., None] if name in SCALARS else variables[name]
            for name in design
        }
        return sum(coefs[name] @ matrix.T for name, matrix in design.items())

    def expected(self, variables: Mapping[Any, Any], mask: np.ndarray) -> Any:
        """Return the linear predictor of the marked answers, from PyTensor variables or draws."""
        system, prompt = np.nonzero(mask)
        effects = variables["taste"][..., system] + variables["prompt_effect"][..., prompt]
        if "term" in variables:
            effects = effects + variables["term"][..., np.flatnonzero(mask[self.seen])]
        return self._combine(variables, at_cells(self.columns, mask)) + effects

    def grid_score(self, variables: Mapping[Any, Any]) -> Any:
        """Return each system's mean over these prompts: as observed, or else as predicted."""
        unseen = ~self.seen / self.seen.shape[1]
        # A bias is not predicted where the score is unseen, but taken out where it is seen.
        weights = {
            name: -(self.seen / self.seen.shape[1]) if name == "bias_coef" else unseen
            for name in self.columns
        }
        design = {
            n: np.column_stack([(x * weights[n]).sum(axis=1) for x in own])
            for n, own in self.columns.items()
        }
        effects = variables["taste"] * unseen.sum(axis=1) + variables["prompt_effect"] @ unseen.T
        if "term" in variables:
            own = np.nonzero(self.seen)[0][:, None] == np.arange(len(unseen))
            effects = effects - variables["term"] @ (own / self.seen.shape[1])
        return (
            np.nansum(self.target, axis=1) / self.seen.shape[1]
            + self._combine(variables, design)
            + effects
        )

    def to_dataset(self) -> xr.Dataset:
        """Store the grid, and name the predictors."""
        stored = self.grid.to_dataset()
        return (
            stored.assign_coords(predictor=labels(self.predictors)) if self.predictors else stored
        )
