"""What the two likelihoods of the score model share, and what each must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from judgebudget.models.base import Draws
from judgebudget.models.priors import Prior
from judgebudget.models.scores.cells import Cells
from judgebudget.models.term import Term
from judgebudget.posterior.write import Dims


class Observed(NamedTuple):
    """The cells that the likelihood sees, each [cell]. Judges who are pooled are all column 0."""

    item: np.ndarray
    column: np.ndarray
    calls: np.ndarray
    mean: np.ndarray
    position: np.ndarray

    def take(self, which: np.ndarray) -> "Observed":
        """Return some of the cells."""
        return Observed(*(values[which] for values in self))


class Prediction(NamedTuple):
    """The mean and sd of cells' means, and one replicate of them, each [..., cell]."""

    mean: np.ndarray
    sd: np.ndarray
    replicate: np.ndarray


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each set of equal rows, and each row's set."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(whole, return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True)
class ScoreData(ABC):
    """Cells, with what `score` is to mean for them. A subclass is a likelihood."""

    cells: Cells
    agree: bool
    reference: str | None
    term: Term | None = field(default=None, kw_only=True)

    @property
    def width(self) -> float:
        """The width of the score scale."""
        return self.cells.scale[1] - self.cells.scale[0]

    @property
    def disagree(self) -> bool:
        """Whether judges have opinions of their own. One judge alone has none."""
        return not self.agree and len(self.cells.judges) > 1

    @cached_property
    def trusted(self) -> np.ndarray:
        """Marks the reference, if there are other judges to calibrate against it."""
        return np.asarray(self.cells.judges == self.reference) & self.disagree

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each judge's long-run mean in `score`."""
        counted = self.trusted if self.trusted.any() else np.ones(len(self.trusted))
        return counted / counted.sum()

    @property
    def anchored(self) -> bool:
        """Whether a reference's view of the covariates counts as real quality."""
        return self.reference is not None and bool(self.cells.covariates)

    @cached_property
    def unbiased(self) -> np.ndarray:
        """Marks the reference, which has no covariate bias."""
        return np.asarray(self.cells.judges == self.reference)

    def covariate_dims(self, column: str = "judge") -> dict[str, tuple[str, ...]]:
        """Return the covariates' coefficients, with their dims."""
        dims: dict[str, tuple[str, ...]] = {"quality_coef": ("covariate",)} if self.anchored else {}
        return dims | ({"bias_coef": (column, "covariate")} if self.cells.covariates else {})

    def covariate_effects(self, variables: Mapping[Any, Any]) -> Any:
        """Return what one sd of a covariate adds in a judge's eyes, [..., judge, covariate]."""
        real = variables["quality_coef"][..., None, :] if self.anchored else 0
        return variables["bias_coef"] + real

    @cached_property
    def twin(self) -> np.ndarray:
        """For each item, the first item with the very same data, and so the same posterior."""
        first, group = distinct_rows(np.round(self._evidence(), 9) + 0.0)
        return first[group]

    def to_dataset(self) -> xr.Dataset:
        """Store the cells, and the constants of the model that a plan needs."""
        extra = {"judge_weight": ("judge", self.weights)}
        extra |= {} if self.term else {"twin": ("item_id", self.twin)}
        return self.cells.to_dataset().assign(extra)

    @abstractmethod
    def _evidence(self) -> np.ndarray:
        """Return all that the likelihood sees of each item, [item, anything]."""

    @property
    @abstractmethod
    def observed(self) -> Observed:
        """The cells with data."""

    @property
    @abstractmethod
    def shared(self) -> Dims:
        """The variables that take a prior, with their dims."""

    @property
    @abstractmethod
    def variables(self) -> Dims:
        """The posterior's variables, with their dims."""

    @abstractmethod
    def default_priors(self) -> dict[str, Prior]:
        """Return a prior for each shared variable."""

    @abstractmethod
    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""

    @abstractmethod
    def log_likelihood(self, draws: Draws) -> np.ndarray:
        """Return the log likelihood of each observed cell, [..., cell]."""
