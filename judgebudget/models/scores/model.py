"""`ScoreModel`: its settings, and the steps that `Model.fit` asks of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.checks import score_scale, within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.tidy import tidy_scores
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.models import indexing
from judgebudget.models.base import Draws, Model
from judgebudget.models.scores import laplace
from judgebudget.models.scores.cells import Cells
from judgebudget.models.scores.data import ScoreData, shared_variables
from judgebudget.posterior.write import Dims

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class ScoreModel(Model[ScoreData]):
    """Scores from judges of different noise, leniency and opinion.

    By default ``score`` is the panel's consensus: the mean over judges of each judge's long-run
    mean for the item. Noise is pooled over judges and items.

    Parameters
    ----------
    scale : (float, float), optional
        The lowest and highest possible score. The default is the range of the data.
    judges_agree : bool
        Assume that all judges have the same long-run mean for an item, as Lee et al.
        (arXiv 2605.23362) do.
    reference : str, optional
        A trusted judge. ``score`` is then that judge's long-run mean, and the others get an offset
        and a slope against it.
    priors : mapping, optional
        A `Prior` for any of score_center, score_spread, judge_offset, judge_slope, disagreement,
        noise_level, judge_noise, item_noise_spread and cell_noise_spread, in the scores' units.

    References
    ----------
    Lee, Kim, Jedra, Proutière and Yun, "Instance-Optimal Estimation with Multiple LLM Judges on a
    Budget", arXiv 2605.23362.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> table = jb.estimates(posterior)
    """

    scale: tuple[float, float] | None = None
    judges_agree: bool = False
    reference: str | None = None
    priors: Mapping[str, Any] | None = field(default=None, hash=False)
    job: ClassVar = "scores"
    nuts_defaults: ClassVar = {"draws": 4000, "tune": 600, "target_accept": 0.9}

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", score_scale(self.scale))
        if self.judges_agree and self.reference is not None:
            raise JudgeBudgetError("Judges who agree need no reference: choose one or the other.")
        known = list(shared_variables(self.judges_agree, self.reference is not None))
        self._normalise(known, "judges_agree")

    def tidy(self, data: Source) -> pd.DataFrame:
        """Read and check the user's table."""
        return tidy_scores(open_table(data, Schema("scores")), self.scale)

    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> ScoreData:
        """Reduce tidy scores to cells."""
        item_ids = indexing.item_ids(items, table["item"])
        judge_ids = indexing.judge_ids(indexing.used(table["judge"]), judges, self.reference)
        self.check_size(len(item_ids), len(judge_ids))
        if "criterion" in table and table["criterion"].nunique() > 1:
            warn("The scores mix several values of 'criterion', and are taken as repeats of one.")
        cells = Cells.from_scores(
            item_ids,
            judge_ids,
            indexing.positions(table["item"], item_ids),
            indexing.positions(table["judge"], judge_ids),
            table["score"].to_numpy(),
            self.scale,
            indexing.failures(table, judge_ids),
        )
        data = self.with_meaning(cells)
        if unused := set(self.priors or ()) - set(data.shared):
            warn(f"With one judge there is no {listing(sorted(unused))} for the prior to act on.")
        return data

    @staticmethod
    def check_size(n_items: int, n_judges: int) -> None:
        """Refuse a problem that is above the limits."""
        within_limit("scored items", n_items)
        within_limit("item-judge cells", n_items * n_judges)

    def check_laplace(self, data: ScoreData) -> None:
        """Refuse priors that the Laplace fit does not cover."""
        laplace.Marginal(data, self.all_priors(data))

    def with_meaning(self, cells: Cells) -> ScoreData:
        """Attach this model's meaning of `score` to cells."""
        return ScoreData(cells, self.judges_agree, self.reference)

    def from_dataset(self, dataset: xr.Dataset) -> ScoreData:
        """Undo `to_dataset`."""
        return self.with_meaning(Cells.from_dataset(dataset))

    def all_priors(self, data: ScoreData) -> dict[str, Any]:
        """Return the priors in force."""
        priors = data.default_priors() | dict(self.priors or {})
        return {name: priors[name] for name in data.shared}

    def variables(self, data: ScoreData) -> Dims:
        """Return the posterior's variables and their dims."""
        return {
            "score": ("item_id",),
            "noise_sd": ("item_id", "judge"),
            "judge_offset": ("judge",),
            **data.shared,
            "shared_score": ("item_id",),
        }

    def graph(self, data: ScoreData) -> "pm.Model":
        """Build the PyMC model."""
        from judgebudget.models.scores.graph import build

        return build(data, self.all_priors(data))

    def approximate(
        self, data: ScoreData, draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Return nested Laplace draws, and the exact moments."""
        return laplace.approximate(data, self.all_priors(data), draws, rng)

    def log_importance(
        self, data: ScoreData, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh draws of the shared parameters; the items are integrated, not approximated."""
        marginal = laplace.Marginal(data, self.all_priors(data))
        mode = marginal.mode()
        count = int(np.clip(1e6 // np.count_nonzero(data.cells.calls), 60, 600))
        z = rng.standard_normal((count, len(mode.x)))
        points = mode.x + z @ np.linalg.cholesky(mode.cov).T
        return np.array([marginal.value(x) for x in points]) + 0.5 * (z**2).sum(axis=1), points

    def pointwise(
        self, data: ScoreData, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the pointwise groups, with a cell as the observation."""
        from judgebudget.models.scores.predictive import pointwise

        return pointwise(data, draws, rng)

    def assumptions(self, data: ScoreData) -> list[str]:
        """State what `score` means."""
        judges = data.cells.judges
        if len(judges) == 1:
            stated = [f"A score is the long-run mean of the one judge, {listing(judges)}."]
        elif self.judges_agree:
            stated = [
                "All judges are assumed to have the same long-run mean for an item. "
                "If they do not, the intervals are too narrow."
            ]
        elif self.reference is not None:
            count = int((data.cells.calls[:, data.trusted] > 0).sum())
            stated = [
                f"A score is the long-run mean of {self.reference!r}. The other judges are "
                f"calibrated on the {count:,} items that it scored, assumed to be like the rest."
            ]
        else:
            stated = [
                f"A score is the consensus of {listing(judges)}: the mean of their long-run means. "
                "A bias that they all share stays in it."
            ]
        if self.scale is None:
            low, high = data.cells.scale
            stated.append(f"No scale was given, so the priors take it to be {low:g} to {high:g}.")
        return stated
