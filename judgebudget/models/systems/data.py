"""What a fit is about: the model of the labels, and apart from it what is asked of them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from judgebudget.data.discrepancies import Discrepancy
from judgebudget.data.repeats import Repeats
from judgebudget.estimand.estimand import Estimand, Estimator, Predictions
from judgebudget.models.base import Draws
from judgebudget.models.scales import usual_scale
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.predictions import LabelPredictions
from judgebudget.models.systems.same_calibration import CorrectedJudges
from judgebudget.models.term import Term
from judgebudget.posterior.write import labels


@dataclass(frozen=True)
class SystemData:
    """The `model`, and the question with all that a log declares filled in.

    `notes` say what was assumed in laying the table out. `discrepancies` pairs systems with what
    allows them no pass, and `set_aside` counts the labels that are of no present answer.
    """

    model: LabelModel
    new_prompts: bool = True
    repeats: Repeats = Repeats()  # noqa: RUF009
    failed_as: float | None = None
    lower_is_better: bool = False
    same_calibration: bool = False
    criterion: str = ""
    advisory: bool = False
    discrepancies: tuple[tuple[str, Discrepancy], ...] = ()
    set_aside: int = 0
    notes: tuple[str, ...] = ()
    texts: Mapping[str, np.ndarray] = field(default_factory=dict)
    term: Term | None = None

    @property
    def grid(self) -> Grid:
        """The scores."""
        return self.model.grid

    @property
    def corrects_judges(self) -> bool:
        """Whether `same_calibration` has judges to correct, and labels to do it with."""
        return self.same_calibration and self.model.anchored and bool(len(self.model.judges))

    @cached_property
    def judges_scale(self) -> tuple[float, float] | None:
        """The scale that the scores would have without the labels, if the labels' is another."""
        model = self.model
        if not (model.anchored and model.ends and len(model.judges)):
            return None
        scales = [usual_scale(scores) for scores in model.judge_scores]
        # Judges on different scales would each be put on 0 to 1.
        low, high = scales[0] if len({top for _, top in scales}) == 1 else (0, 1)
        return None if high == usual_scale(np.array(model.ends))[1] else (low, high)

    @cached_property
    def scored(self) -> np.ndarray:
        """Marks the slots whose answer has a score, [slot]."""
        return self.grid.any_copy(self.grid.calls.any(axis=0))

    @cached_property
    def failed(self) -> np.ndarray:
        """Marks the slots without a label on which some judge only failed, [slot]."""
        grid = self.grid
        lost = np.zeros(len(grid.system), bool)
        # Beside other judges, a reference's empty cell is only a label that is still to come.
        others = ~grid.judges.isin(self.model.reference)
        for judge in np.flatnonzero(grid.failed.any(axis=1) & (others | ~others.any())):
            lost |= (grid.failed[judge] > 0) & ~grid.any_copy(grid.calls[judge] > 0)
        return lost & ~(self.model.anchored & self.model.seen[grid.identity])

    @cached_property
    def estimand(self) -> Estimand:
        """What is wanted of the labels."""
        grid, model = self.grid, self.model
        fixed = np.broadcast_to(np.nan, len(grid.system))
        if self.failed_as is not None:
            fixed = np.where(self.failed & ~self.scored, self.failed_as, np.nan)
        scale = model.scale
        if scale is not None and self.failed_as is not None and not np.isnan(fixed).all():
            scale = min(scale[0], self.failed_as), max(scale[1], self.failed_as)
        return Estimand(
            *(grid.system, grid.prompt, grid.identity, fixed, grid.weight, grid.cluster),
            repeats=self.repeats if grid.trials else Repeats(),
            new_prompts=self.new_prompts,
            scale=scale,
            step=model.sizes.step,
        )

    def parameters(self, draws: Draws) -> Draws:
        """Pick the model's own variables from a posterior's, with the chains joined."""
        names = {name: self.model.stored_name(name) for name in self.model.parameters}
        names |= {"term": "term"} if "term" in draws else {}
        lead = draws[names["intercept"]].ndim
        return {n: draws[own].reshape(-1, *draws[own].shape[lead:]) for n, own in names.items()}

    def estimator(self, predictions: LabelPredictions) -> Estimator:
        """Apply the estimand to the model's predictions."""
        used: Predictions = CorrectedJudges(predictions) if self.corrects_judges else predictions
        return Estimator(self.estimand, used)

    def to_dataset(self) -> xr.Dataset:
        """Store the grid, the posterior's coordinates, and what the table declared."""
        dataset = self.grid.to_dataset()
        more = {
            dim: np.array(own) if isinstance(own, range) else labels(own)
            for dim, own in self.model.coords.items()
            if dim not in dataset.coords
        }
        declared: dict[str, object] = {
            "repeats": str(self.repeats),
            "lower_is_better": int(self.lower_is_better),
            "criterion": self.criterion,
            "advisory": int(self.advisory),
            "discrepancies": json.dumps(self.discrepancies),
            "set_aside": self.set_aside,
        }
        declared |= {"scale": list(self.model.given_scale)} if self.model.given_scale else {}
        return dataset.assign_coords(more).assign_attrs(declared)
