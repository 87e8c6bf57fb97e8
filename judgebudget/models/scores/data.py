"""What the two likelihoods of the score model share, and what each must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from judgebudget.models.base import Draws
from judgebudget.models.features.design import Features, own_share
from judgebudget.models.priors import Prior
from judgebudget.models.scores import views
from judgebudget.models.scores.cells import Cells
from judgebudget.models.scores.direction import directions
from judgebudget.models.term import Term
from judgebudget.posterior.write import Dims

# Above this many cells, the plain random numbers behind each cell and item are not stored.
_MOST_CELLS_IN_FULL = 50_000
# Numbers in each draw that are worked on at once, which keeps arrays to some tens of MB.
_CHUNK = 4_000
# With fewer items than this, a judge's own scores cannot be set beside the reference's.
_FEWEST_ITEMS = 3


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
    features: Features | None = field(default=None, kw_only=True)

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

    @property
    def regressed(self) -> bool:
        """Whether `score` is a reference's, and is regressed on other judges' views."""
        return bool(self.trusted.any())

    @property
    def regression_dims(self) -> Dims:
        """The coefficients of that regression, with their dims."""
        return views.DIMS if self.regressed else {}

    @cached_property
    def labelled(self) -> np.ndarray:
        """The positions of the items that such a reference scored."""
        return np.flatnonzero(self.cells.calls[:, self.trusted].any(axis=1))

    @cached_property
    def direction(self) -> np.ndarray:
        """1 for each judge, or beside a reference -1 for one whose scale is reversed."""
        if not self.regressed:
            return np.ones(len(self.trusted))
        return directions(self.cells, self.trusted)

    @cached_property
    def units(self) -> np.ndarray:
        """The sd of each judge's cell means, pooled with one cell a fifth of the scale away."""
        means = np.ma.array(self.cells.means, mask=self.cells.calls == 0)
        squares = ((means - means.mean(axis=0)) ** 2).filled(0).sum(axis=0)
        return np.sqrt((squares + (self.width / 5) ** 2) / np.maximum(means.count(axis=0), 1))

    @property
    def stored_in_full(self) -> bool:
        """Whether the posterior keeps every free variable of the graph."""
        return self.cells.calls.size <= _MOST_CELLS_IN_FULL

    def item_chunks(self, depth: int) -> Iterator[np.ndarray]:
        """Yield the items' positions, as many at a time as suit arrays of [item, judge, depth]."""
        n_items, n_judges = self.cells.calls.shape
        size = max(1, _CHUNK // (n_judges * depth))
        for start in range(0, n_items, size):
            yield np.arange(start, min(start + size, n_items))

    def term_by_cell(self, variables: Mapping[Any, Any], items: np.ndarray) -> Any:
        """Return the user's term as [..., item, judge], with zero where there is no call."""
        if "term" not in variables:
            return 0
        seen = self.cells.calls > 0
        position = (seen.cumsum() - 1).reshape(seen.shape)
        return variables["term"][..., position[items]] * seen[items]

    def against_reference(
        self, score: Any, otherwise: Mapping[str, Any], xp: Any = np
    ) -> dict[str, Any]:
        """Set each judge's scores beside `score`, on the items that the judge scored.

        Return its mean gap, its regression slope, and for passes its sensitivity and specificity,
        each [..., judge]. The reference, and a judge with hardly any items, keep the value that
        `otherwise` has under that name.
        """
        seen = 1.0 * (self.cells.calls > 0)
        count = np.maximum(seen.sum(axis=0), 1)
        given = seen * (self.cells.means - self.cells.scale[0]) / self.width
        score = (score - self.cells.scale[0]) / self.width
        given_mean = given.sum(axis=0) / count
        score_mean = score @ seen / count
        both = score @ given / count
        score_variance = score**2 @ seen / count - score_mean**2
        counted = {
            "judge_offset": self.width * (given_mean - score_mean),
            "judge_slope": (both - given_mean * score_mean) / (score_variance + 1e-12),
            "sensitivity": both / (score_mean + 1e-12),
            "specificity": (1 - given_mean - score_mean + both) / (1 - score_mean + 1e-12),
        }
        can_count = (count >= _FEWEST_ITEMS) & ~self.trusted
        return {
            name: xp.where(can_count, value, otherwise[name])
            for name, value in counted.items()
            if name in otherwise
        }

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each judge's long-run mean in `score`."""
        counted = self.trusted if self.trusted.any() else np.ones(len(self.trusted))
        return counted / counted.sum()

    @property
    def has_quality_coef(self) -> bool:
        """Whether a reference's view of the covariates counts as real quality."""
        return self.reference is not None and bool(self.cells.covariates)

    @cached_property
    def unbiased(self) -> np.ndarray:
        """Marks the reference, which has no covariate bias."""
        return np.asarray(self.cells.judges == self.reference)

    def covariate_dims(self, column: str = "judge") -> dict[str, tuple[str, ...]]:
        """Return the covariates' coefficients, with their dims."""
        dims: dict[str, tuple[str, ...]] = (
            {"quality_coef": ("covariate",)} if self.has_quality_coef else {}
        )
        return dims | ({"bias_coef": (column, "covariate")} if self.cells.covariates else {})

    def covariate_effects(self, variables: Mapping[Any, Any]) -> Any:
        """Return what one sd of a covariate adds in a judge's eyes, [..., judge, covariate]."""
        real = variables["quality_coef"][..., None, :] if self.has_quality_coef else 0
        return variables["bias_coef"] + real

    def real_effects(self, variables: Mapping[Any, Any], items: np.ndarray) -> Any:
        """Return what some items' covariates add in the reference's eyes, [..., item]."""
        return variables["quality_coef"] @ self.cells.x[items].T if self.has_quality_coef else 0

    def feature_prior(self, variables: Mapping[Any, Any], items: np.ndarray) -> tuple[Any, Any]:
        """Return the standardised latent quality's mean and variance, given the features."""
        return variables["feature_effect"][..., items], own_share(variables)

    def gaps(self, variables: Mapping[Any, Any], items: np.ndarray) -> Any:
        """Return what some items' features add to the reference's view alone, [..., item]."""
        return variables["gap_effect"][..., items] if "gap_effect" in variables else 0

    def views_given_features(self, of_strangers: views.Views, variables: Draws) -> views.Views:
        """Return the views of the labelled items given their features, if those are drawn."""
        if "feature_effect" not in variables:
            return of_strangers
        given = of_strangers.under_prior(*self.feature_prior(variables, self.labelled))
        return given._replace(gap=self.gaps(variables, self.labelled))

    @cached_property
    def same_data(self) -> np.ndarray:
        """For each item, the first item with the very same scores and covariates."""
        first, group = distinct_rows(np.round(self._evidence(), 9) + 0.0)
        return first[group]

    @property
    def twin(self) -> np.ndarray:
        """For each item, the first item that is known to have the same posterior."""
        return np.arange(len(self.cells.items)) if self.features else self.same_data

    def to_dataset(self) -> xr.Dataset:
        """Store the cells, the features, and the constants of the model that a plan needs."""
        extra = {"judge_weight": ("judge", self.weights)}
        extra |= {} if self.term else {"twin": ("item_id", self.twin)}
        stored = self.cells.to_dataset().assign(extra)
        return stored.assign(self.features.to_dataset()) if self.features else stored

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
    def constrained(self, priors: Mapping[str, Any]) -> list[str]:
        """Name the variables that the graph makes from a free one of their name with "_free"."""

    @abstractmethod
    def default_priors(self) -> dict[str, Prior]:
        """Return a prior for each shared variable."""

    @abstractmethod
    def predict(self, draws: Draws, cells: Observed, rng: np.random.Generator) -> Prediction:
        """Predict some cells' means under each draw."""
