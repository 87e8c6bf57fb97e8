"""What a fit is about: the model of the labels, and apart from it what is asked of them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.estimand.bootstrap import Bootstrap
from judgebudget.estimand.estimand import Estimand
from judgebudget.estimand.estimator import Estimate, Estimator, Predictions
from judgebudget.io.discrepancies import Discrepancy
from judgebudget.io.repeats import Repeats
from judgebudget.models.base import Draws
from judgebudget.models.scales import usual_scale
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.predictions import LabelPredictions
from judgebudget.models.systems.same_calibration import CorrectedJudges, off_the_scale
from judgebudget.models.term import Term
from judgebudget.posterior.write import labels

# Up to this many answers, every label is drawn, and a posterior stores the random numbers for them.
MOST_DRAWN = 10_000
# Labels with up to this many values are grades.
_MOST_GRADES = 11


@dataclass(frozen=True)
class SystemData:
    """The `model` of the labels, and the question with all that a log declares filled in.

    Attributes
    ----------
    undirected : str
        A name such as toxicity, if nothing says which way it runs.
    threshold : float, optional
        With one, the grid's scores are passes and fails.
    discrepancies : tuple
        Systems, each with what allows it no pass.
    set_aside : int
        The number of labels that are of no present answer.
    aliases : mapping
        Names that stand for systems, as "latest" does for a history's version.
    labelled_versions : sequence of str, optional
        Only a history has them, newest first.
    people_by_default : bool
        People are the reference because they are there, and not because the user said so.
    notes, cautions : tuple of str
        What was assumed in laying the table out, and what in it looks wrong.
    """

    model: LabelModel
    new_prompts: bool = True
    repeats: Repeats = Repeats()  # noqa: RUF009
    failed_as: float | None = None
    lower_is_better: bool = False
    undirected: str = ""
    same_calibration: bool = False
    criterion: str = ""
    threshold: float | None = None
    advisory: bool = False
    discrepancies: tuple[tuple[str, Discrepancy], ...] = ()
    set_aside: int = 0
    aliases: Mapping[str, str] = field(default_factory=dict)
    labelled_versions: Sequence[str] | None = None
    people_by_default: bool = False
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    texts: Mapping[str, np.ndarray] = field(default_factory=dict)
    unscored_notes: Sequence[Mapping[str, str]] = ()
    term: Term | None = None

    @property
    def grid(self) -> Grid:
        """The scores."""
        return self.model.grid

    @property
    def corrects_judges(self) -> bool:
        """Whether `same_calibration` has judges to correct, and labels to do it with."""
        return self.same_calibration and self.model.has_reference and bool(len(self.model.judges))

    def misfit(self, estimate: Estimate, systems: Sequence[str]) -> str | None:
        """Say so if the estimate of these systems refutes `same_calibration`."""
        return off_the_scale(self.model, estimate, systems) if self.corrects_judges else None

    @cached_property
    def judges_scale(self) -> tuple[float, float] | None:
        """The scale that the scores would have without the labels, if the labels' is another."""
        model = self.model
        if not (model.has_reference and model.ends and len(model.judges)):
            return None
        scales = [usual_scale(scores) for scores in model.judge_scores]
        # Judges on different scales would each be put on 0 to 1.
        low, high = scales[0] if len({top for _, top in scales}) == 1 else (0, 1)
        return None if high == usual_scale(np.array(model.ends))[1] else (low, high)

    def without_labels(self) -> "SystemData":
        """Ask the same of the judges alone. Those who are reversed count only if all are."""
        model = self.model
        grid = self.grid
        agrees = model.direction[: len(model.judges)] > 0
        kept = grid.judges.isin(model.judges[agrees] if agrees.any() else model.judges)
        grid = replace(
            grid.without_scores(np.outer(~kept, np.ones(len(grid.system), bool))),
            covariates=grid.covariates[:0],
            x=grid.x[:0],
            chance=np.full_like(grid.chance, np.nan),
            ratings=grid.ratings[:0],
        )
        judges = LabelModel(grid, (), None, "normal")
        has_passes = judges.scale is not None or not self.repeats.counts_passes
        return replace(
            self,
            model=judges,
            repeats=self.repeats if has_passes else Repeats(),
            lower_is_better=self.lower_is_better == bool(agrees.any()),
            term=None,
        )

    @cached_property
    def scored(self) -> np.ndarray:
        """Marks the tries whose answer has a score, [try]."""
        return self.grid.any_copy(self.grid.calls.any(axis=0))

    @cached_property
    def failed(self) -> np.ndarray:
        """Marks the tries without a label on which some judge only failed, [try]."""
        grid = self.grid
        lost = np.zeros(len(grid.system), bool)
        # Beside other judges, a reference's empty cell is only a label that is still to come.
        others = ~grid.judges.isin(self.model.reference)
        for judge in np.flatnonzero(grid.failed.any(axis=1) & (others | ~others.any())):
            lost |= (grid.failed[judge] > 0) & ~grid.any_copy(grid.calls[judge] > 0)
        return lost & ~(self.model.has_reference & self.model.is_labelled[grid.identity])

    @cached_property
    def failed_share(self) -> np.ndarray:
        """The share of the tries that failed and have no score, [system, prompt].

        Without a column trial, a judge's calls on a try are its tries. A campaign's are retries.
        """
        grid = self.grid
        lost = 1.0 * (self.failed & (self.scored | (self.failed_as is None)))
        if not (grid.sampled or grid.trials) and grid.failed.any():
            judges = ~grid.judges.isin(self.model.reference)
            failed = grid.failed[judges]
            calls = grid.calls[judges]
            of_calls = (failed * (calls > 0) / (failed + calls).clip(1)).max(axis=0, initial=0)
            is_labelled = self.model.has_reference & self.model.is_labelled[grid.identity]
            lost = np.maximum(lost, of_calls * ~is_labelled)
        share = np.bincount(grid.cell, lost) / np.bincount(grid.cell)
        return share.reshape(len(grid.systems), -1)

    @cached_property
    def estimand(self) -> Estimand:
        """What is wanted of the labels."""
        grid = self.grid
        model = self.model
        scale = self.model.scale
        repeats = self.repeats if grid.trials else Repeats()
        try_indices = grid.tries
        lost = self.failed & ~self.scored
        counted = try_indices >= 0
        fixed = np.broadcast_to(np.nan, try_indices.shape)
        if lost.any() and self.failed_as is not None:
            fixed = np.where(lost[try_indices], self.failed_as, np.nan)
            scale = scale and (min(scale[0], self.failed_as), max(scale[1], self.failed_as))
        elif (
            lost.any() and not model.has_reference
        ):  # As tools do, leave out a failed try among others.
            left = counted & ~lost[try_indices]
            counted = np.where(left.sum(axis=-1, keepdims=True) >= repeats.k, left, counted)
        grades = np.empty(0) if repeats.kind == "mean" else np.unique(model.labels.value)
        return Estimand(
            answer=grid.identity[try_indices],
            counted=counted,
            fixed=fixed,
            weight=np.broadcast_to(grid.weight, try_indices.shape[:2]),
            cluster=grid.cluster,
            repeats=repeats,
            new_prompts=self.new_prompts,
            scale=scale,
            increment=model.sizes.increment,
            grades=grades if 1 < len(grades) <= _MOST_GRADES else np.empty(0),
        )

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """The bootstrap of all systems over all prompts. A prompt without weight adds nothing."""
        weight = self.estimand.weight
        cluster = np.where(weight[0] > 0, self.grid.cluster, self.grid.cluster[weight[0].argmax()])
        return Bootstrap(weight / weight[0].sum(), cluster)

    @cached_property
    def repeat_variance(self) -> np.ndarray:
        """The variance of judging each answer again. For new prompts, the bootstrap has it."""
        return np.zeros(self.grid.n_answers) if self.new_prompts else self.model.repeat_variance

    @cached_property
    def is_random(self) -> np.ndarray:
        """Marks the answers whose label takes a random number to draw."""
        return ~self.model.is_labelled | (self.repeat_variance > 0)

    @cached_property
    def coords(self) -> dict[str, Any]:
        """The coordinates of the model's variables, and of the estimand's random numbers."""
        return self.model.coords | {
            "random_answer": range(self.is_random.sum()),
            "weighted_cluster": range(len(np.unique(self.grid.cluster[self.grid.weight > 0]))),
            "side": ["below", "above"],
        }

    @cached_property
    def random_numbers(self) -> dict[str, tuple[str, ...]]:
        """The variables that the estimand adds to a posterior, and their dims."""
        dims: dict[str, tuple[str, ...]] = {}
        if 0 < self.is_random.sum() <= MOST_DRAWN:
            dims["label_z"] = ("random_answer",)
        if self.new_prompts:
            dims |= {"cluster_weight": ("weighted_cluster",), "pseudo_weight": ("side", "system")}
            dims["variance_ratio"] = ()
        return dims

    def parameters(self, draws: Draws) -> Draws:
        """Pick the variables that the labels are drawn from, with their chains joined."""
        names = {name: self.model.stored_name(name) for name in self.model.parameters}
        names |= {name: name for name in ("term", "label_z") if name in draws}
        lead = draws[names["intercept"]].ndim
        return {n: draws[as_].reshape(-1, *draws[as_].shape[lead:]) for n, as_ in names.items()}

    def predictions(self, parameters: Draws) -> LabelPredictions:
        """Return the model's predictions."""
        return LabelPredictions(self.model, parameters, self.repeat_variance)

    def estimator(self, predictions: LabelPredictions, shortcut: bool | None = None) -> Estimator:
        """Apply the estimand to them. By default, only a large table takes the shortcut."""
        used: Predictions = CorrectedJudges(predictions) if self.corrects_judges else predictions
        is_large = len(self.grid.system) > MOST_DRAWN
        return Estimator(self.estimand, used, is_large if shortcut is None else shortcut)

    def to_dataset(self) -> xr.Dataset:
        """Store the grid, the posterior's coordinates, and what the table declared."""
        dataset = self.grid.to_dataset()
        more = {
            dim: np.array(names) if isinstance(names, range) else labels(names)
            for dim, names in self.coords.items()
            if dim not in dataset.coords
            and (dim != "random_answer" or 0 < len(names) <= MOST_DRAWN)
        }
        declared: dict[str, object] = {
            "repeats": str(self.repeats),
            "lower_is_better": int(self.lower_is_better),
            "undirected": self.undirected,
            "criterion": self.criterion,
            "advisory": int(self.advisory),
            "discrepancies": json.dumps(self.discrepancies),
            "set_aside": self.set_aside,
            "aliases": json.dumps(self.aliases),
        }
        if self.labelled_versions is not None:
            declared["labelled_versions"] = json.dumps(self.labelled_versions)
            declared["people_by_default"] = int(self.people_by_default)
        if self.model.given_scale:
            declared["scale"] = list(self.model.given_scale)
        if self.threshold is not None:
            declared["threshold"] = self.threshold
        return dataset.assign_coords(more).assign_attrs(declared)
