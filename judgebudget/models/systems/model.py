"""`SystemModel`: its settings, and the steps that `Model.fit` asks of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data import sources
from judgebudget.data.checks import one_of, score_scale, within_limit
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.systems import joined, tidy_answers, tidy_systems
from judgebudget.data.tidy import plain
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.inference.profile import Profile, Tolerance, directions
from judgebudget.models import indexing
from judgebudget.models.base import Draws, Model
from judgebudget.models.scales import stray_caution
from judgebudget.models.systems import laplace
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.errors import errors
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.regression import SCALES, Regression, default_priors
from judgebudget.models.term import Term, TermFunction
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import Dims, sampled

if TYPE_CHECKING:
    import pymc as pm

_CALIBRATIONS = ("calibration", "system_calibration", "prompt_calibration", "curvature")
# With fewer independent prompts than this, their spread is too uncertain to build an interval on.
_FEW_CLUSTERS = 10
# If a larger share of the labels meets no judge's score, their ids probably differ.
_MOST_LONE = 0.8
# The Laplace normal is only a proposal, which resampling corrects unless it is this far off.
_TOLERANCE = Tolerance(shift=1.5, log_ratio=0.8)


@dataclass(frozen=True)
class SystemModel(Model[SystemData]):
    """How good each system is as the reference would see it, from cheap judges and a few labels.

    The judges are calibrated against the reference on all systems at once. Each system keeps its
    own departure from that calibration, its `taste`, in its interval. The same prompts serve every
    system, so differences are paired. Criteria are fitted apart.

    Parameters
    ----------
    reference : str, optional
        The judge whose mean score is wanted, usually people. The default is the mean of all judges.
    scale : (float, float), optional
        The reference's lowest and highest score; other judges may use any scale. Scores that all
        lie between 0 and 1 are taken to have that scale.
    covariates : sequence of str
        Properties of an answer, such as length. With a reference they help to predict it. Without
        one their effect is taken for a bias, and removed.
    prompts : {"new", "these"}
        Whether the score is for new prompts like these, or for these very prompts.
    priors : mapping, optional
        A `Prior` for any of intercept, calibration, system_calibration, prompt_calibration,
        curvature, bias_coef, taste_spread, prompt_spread and noise_variance, in the reference's
        units.

    References
    ----------
    Angelopoulos, Duchi and Zrnic, "PPI++: Efficient Prediction-Powered Inference", arXiv
    2311.01453, corrects each system on its own.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> table = jb.leaderboard(posterior)
    """

    reference: str | None = None
    scale: tuple[float, float] | None = None
    covariates: Sequence[str] = ()
    prompts: str = "new"
    priors: Mapping[str, Any] | None = field(default=None, hash=False)
    job: ClassVar = "systems"
    # A gate compares a tail probability with 0.95, which this many draws give to 0.004.
    laplace_draws: ClassVar = 4000

    def __post_init__(self) -> None:
        one_of(self.prompts, "prompts", ("new", "these"))
        object.__setattr__(self, "covariates", indexing.names(self.covariates or ()))
        if self.scale is not None:
            object.__setattr__(self, "scale", score_scale(self.scale))
        if self.reference is not None:
            coefs = list(_CALIBRATIONS)
        else:
            coefs = ["bias_coef"] if self.covariates else []
        self._normalise(["intercept", *coefs, *SCALES])

    def sampler_defaults(self, data: SystemData) -> dict[str, Any]:
        """Return the options of NUTS."""
        return {"draws": 4000, "tune": 1000, "target_accept": 0.97}

    def tidy(self, data: Source) -> pd.DataFrame:
        """Read and check the user's table."""
        tidy = partial(tidy_systems, scale=self.scale, reference=self.reference)
        return sources.read(data, Schema("systems"), tidy)

    def read(self, data: Source, items: Source | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Read the scores, and the answers that they are about."""
        answers = (
            None if items is None else tidy_answers(open_table(items, Schema("system answers")))
        )
        return joined(self.tidy(data), answers), answers

    def criteria(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split a table of several criteria."""
        names = sorted(indexing.used(table["criterion"].dropna())) if "criterion" in table else []
        if len(names) < 2:
            return {}
        if (lacking := table["criterion"].isna()).any():
            raise JudgeBudgetError(
                f"The scores of {listing(table['judge'][lacking].unique())} name no criterion, but "
                f"the others are for {listing(names)}. Give every row one, or say which they "
                "belong to with read_systems(criterion=) (--criterion)."
            )
        return {name: table[table["criterion"] == name] for name in names}

    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> SystemData:
        """Lay tidy scores out by system and prompt."""
        known = indexing.judge_ids(indexing.used(table["judge"]), judges, self.reference)
        grid = Grid.of_answers([table] if items is None else [table, items], known, self.covariates)
        indexing.warn_if_alike("systems", grid.systems)
        grid = grid.scored(*grid.locate(table))
        data = self.with_meaning(replace(grid, failed=indexing.failures(table, known)))
        for caution in self._cautions(data):
            warn(caution)
        return data

    def with_meaning(self, grid: Grid) -> SystemData:
        """Say what is to be estimated from a grid."""
        return SystemData(grid, self.reference, self.scale, self.prompts == "new")

    def from_dataset(self, dataset: xr.Dataset) -> SystemData:
        """Read the arrays back from the group constant_data."""
        return self.with_meaning(Grid.from_dataset(dataset))

    def all_priors(self, data: SystemData) -> dict[str, Any]:
        """Return the priors in force."""
        priors = default_priors(data.target, data.scale) | dict(self.priors or {})
        return {name: priors[name] for name in (*data.columns, *SCALES)}

    def variables(self, data: SystemData) -> Dims:
        """Return the posterior's variables and their dims."""
        by_system = dict.fromkeys(("system_score", "grid_score", "sampling_z"), ("system",))
        return {**by_system, **data.terms, **dict.fromkeys(SCALES, ())}

    def graph(self, data: SystemData) -> "pm.Model":
        """Build the PyMC model."""
        from judgebudget.models.systems.graph import build

        pilot = replace(self, priors=None).approximate(data, 1000, np.random.default_rng(0))[0]
        return build(data, self.all_priors(data), pilot)

    def derived_names(self, data: SystemData) -> Iterable[str]:
        """Name the score, whose constants the draws give better than the graph's pilot."""
        return ["system_score"]

    def derived(self, data: SystemData, draws: Draws) -> Draws:
        """Compute it."""
        score = errors(data, _joined(draws)).system_score(draws["grid_score"], draws["sampling_z"])
        return {"system_score": score}

    def approximate(
        self, data: SystemData, draws: int, rng: np.random.Generator, rough: bool = False
    ) -> tuple[Draws, xr.Dataset]:
        """Return nested Laplace draws, and how the search ended."""
        values, mode = laplace.approximate(data, self.all_priors(data), draws, rng, rough)
        values["grid_score"] = data.grid_score(values)
        attrs = {"converged": int(mode.converged), "iterations": mode.iterations}
        return values | self.derived(data, values), xr.Dataset(attrs=attrs)

    def fitted_groups(self, data: SystemData, draws: xr.Dataset) -> dict[str, xr.Dataset]:
        """Record each answer's observed or predicted value, for slices and for the next labels."""
        found = errors(data, _joined(arrays(draws)))
        dims = ("system", "prompt")
        values = {
            "completed": (dims, found.completed),
            "residual": (dims, found.residual),
            "noise": ("system", found.noise),
        }
        attrs = {"scale": list(data.scale)} if data.scale else {}
        return {"fitted": xr.Dataset(values, {dim: draws[dim] for dim in dims}, attrs)}

    def profile(self, data: SystemData, moments: xr.Dataset) -> Profile:
        """Return the scales' density; the terms are integrated, not approximated."""
        regression = Regression(data.target, data.columns, self.all_priors(data))
        mode = regression.mode()
        noise_and_prompts = directions(mode.cov)[:2]
        return Profile(
            lambda x: regression.log_density(x[None])[0], mode.x, noise_and_prompts, _TOLERANCE
        )

    def why_not_laplace(self) -> str:
        """Say why a joint mode is wrong."""
        return "the systems' tastes have heavy tails, with a hierarchical scale for each"

    def with_term(
        self, data: SystemData, table: pd.DataFrame, term: TermFunction | None
    ) -> SystemData:
        """Give the term the scores that the model observes: the reference's, if there is one."""
        grid = data.grid
        rows = table[table["judge"].isin(grid.judges[data.counted])].reset_index(drop=True)
        position = (data.seen.cumsum() - 1).reshape(data.seen.shape)
        at = (
            indexing.positions(rows["system"], grid.systems),
            indexing.positions(rows["prompt"], grid.prompts),
        )
        return replace(data, term=Term(term, plain(rows), position[at], "answer"))

    def pointwise(
        self, data: SystemData, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the pointwise groups, with a labelled answer as the observation."""
        labels, values = data.target[data.seen], arrays(draws)
        size = 2 * len(labels) * draws.sizes["chain"] * draws.sizes["draw"]
        within_limit("stored draws", size, "Lower draws= to get pointwise groups.")
        mean = data.expected(values, data.seen)
        variance = values["noise_variance"][..., None]
        seen = xr.Dataset({"label": ("answer", labels)}, {"answer": np.arange(len(labels))})
        groups = {
            "log_likelihood": -((labels - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2,
            "posterior_predictive": rng.normal(mean, np.sqrt(variance)),
        }
        dims = {"label": ("answer",)}
        stored = {name: sampled({"label": own}, dims, seen) for name, own in groups.items()}
        return stored | {"observed_data": seen}

    def _cautions(self, data: SystemData) -> list[str]:
        """Say what the data lack, and what in them looks wrong."""
        grid, stated = data.grid, []
        if self.reference is not None and not data.anchored:
            stated.append(
                f"{self.reference!r} has given no label yet, "
                "so the scores are the other judges' own view, uncorrected."
            )
        if len(bare := grid.systems[~data.seen.any(axis=1)]):
            stated.append(
                f"No labels for {listing(bare)}: that score assumes that the judges err there "
                "about as they do on the other systems, and its interval is wide."
                if data.anchored and data.predictors
                else f"No scores for {listing(bare)}: "
                "it is only assumed to be like the other systems."
            )
        judged = grid.calls[~data.counted].any(axis=0)
        labels, lone = data.seen.sum(), (data.seen & ~judged).sum()
        if data.anchored and judged.sum() >= labels and lone > _MOST_LONE * labels:
            stated.append(
                f"{lone:,} of the {labels:,} labels are of answers that no other judge scored, so "
                "they cannot calibrate the judges. If that is not meant, check the prompts' ids."
            )
        for judge, scores, counted in zip(grid.judges, grid.means, data.counted):
            if not counted:
                stated += stray_caution(listing([judge]), scores, "count as its next most extreme")
            elif self.scale is None:
                stated += stray_caution(listing([judge]), scores)
        if data.new_prompts and (count := grid.cluster.max() + 1) < _FEW_CLUSTERS:
            stated.append(f"With so few independent prompts ({count}), the intervals are rough.")
        return stated

    def assumptions(self, data: SystemData) -> list[str]:
        """State what `system_score` means."""
        judges = listing(data.grid.judges[data.counted])
        where = "new prompts like these" if data.new_prompts else "these very prompts"
        if data.anchored:
            stated = [
                f"A score is the mean that {judges} would give on {where}. The {data.seen.sum():,} "
                "labelled answers are assumed to be a random sample of each system's."
            ]
        else:
            stated = [
                f"A score is the mean that {judges} would give on {where}. Any taste of theirs "
                "for a system stays in it: only people's labels (reference=) can remove that."
            ]
        if data.scale is None:
            stated.append(
                f"No scale was given. The scores that count run from {np.nanmin(data.target):.4g} "
                f"to {np.nanmax(data.target):.4g}, and all are taken as real."
            )
        if data.rescaled:
            stated.append(
                "The judges seem to use different scales, so each is put on 0 to 1 before "
                "averaging. If they share one, give it as scale=."
            )
        if "bias_coef" in data.columns:
            stated.append(
                f"The scores are corrected to the average {listing(self.covariates)}, assuming "
                "that its effect on the judges is a bias. If it signals real quality, "
                "the correction is wrong."
            )
        if not data.anchored and not (data.seen | ~data.grid.answered).all():
            stated.append("Answers without a score are assumed to be like those with one.")
        if failed := int(data.grid.failed.sum()):
            stated.append(
                f"{failed:,} failed calls are left out, "
                "assuming that good and bad answers fail alike."
            )
        return stated + self._cautions(data)


def _joined(draws: Draws) -> Draws:
    """Join the chains, if there are any, into the first axis."""
    lead = draws["intercept"].ndim
    return {name: values.reshape(-1, *values.shape[lead:]) for name, values in draws.items()}
