"""`SystemModel`: its settings, and the steps that `Model.fit` asks of it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.inference.profile import Profile, Tolerance, directions
from judgebudget.io import criteria, discrepancies, instruments, thresholds
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import finite, names, one_of, score_scale
from judgebudget.io.columns import Schema
from judgebudget.io.discrepancies import Discrepancy
from judgebudget.io.facts import facts_of, set_facts
from judgebudget.io.files import Source, open_table
from judgebudget.io.measures import MEASURED
from judgebudget.io.repeats import Repeats
from judgebudget.io.systems import by_scorer, by_version, joined, tidy_answers, tidy_systems
from judgebudget.io.tidy import plain
from judgebudget.models import indexing
from judgebudget.models.base import HUMAN_IF_ANY, Draws, Model, judges_of
from judgebudget.models.priors import Prior
from judgebudget.models.systems import (
    assumptions,
    groups,
    label_units,
    laplace,
    pointwise,
    preparation,
)
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.likelihoods import LIKELIHOODS
from judgebudget.models.term import Term, TermFunction
from judgebudget.posterior.read import ids
from judgebudget.posterior.write import Dims
from judgebudget.readers import joining

if TYPE_CHECKING:
    import pymc as pm

_CALIBRATIONS = (
    "calibration",
    "system_calibration",
    "prompt_calibration",
    "tries_calibration",
)
_SPREADS = tuple(
    f"{name}{part}_spread" for name in ("category", "cluster", "rater") for part in ("", "_taste")
)
# The Laplace normal is only a proposal, which resampling corrects unless it is this far off.
_TOLERANCE = Tolerance(shift=1.5, log_ratio=0.8)


@dataclass(frozen=True)
class SystemModel(Model[SystemData]):
    """How good each system is as the reference would see it, from cheap judges and a few labels.

    A mixed-effects regression calibrates the judges against the reference on all systems at once,
    with partial pooling: each system keeps its own departure, a random effect called `taste`. The
    same prompts serve every system, so differences are paired. Criteria are fitted apart.

    Parameters
    ----------
    reference : str or list of str, optional
        The judge whose mean score is wanted, usually people, or several raters who are that judge
        together. The default is "human", if there is such a judge beside others. None asks for the
        mean of all judges.
    scale : (float, float), optional
        The reference's lowest and highest score; other judges may use any scale. Scores that all
        lie between 0 and 1 are taken to have that scale.
    covariates : sequence of str
        Properties of an answer, such as length. With a reference they help to predict it. Without
        one their effect is taken for a bias, and removed.
    prompts : {"new", "these"}
        Whether the score is for new prompts like these, or for these very prompts.
    priors : mapping, optional
        A `Prior` for any variable in docs/models.md. The normal likelihood's are in the reference's
        units, and the Bernoulli's names end in _probit.
    lower_is_better : bool, list of str or mapping, optional
        For all criteria, for those listed, or by criterion. The default is what a log declares,
        and else that higher is better, but for a cost or a time. Under a name such as toxicity
        there is no verdict until you say. Differences stay new less old.
    repeats : str, optional
        What a system's tries at a prompt count as: "mean", "pass@3" (any of three passes),
        "pass^5" (all of five do), "at least 2", "max", "median" or "mode". The default is what a
        log declares, and else the mean.
    failed_as : float, optional
        A score for failed calls, such as 0. By default they are missing.
    likelihood : {"auto", "normal", "bernoulli"}
        "auto" is Bernoulli where people pass and fail, or the judges' scores pile up at an end.
    same_calibration : bool
        Assume that the judges err alike on all systems, given the true label. A system without
        labels can then be told from its twin, but one that games the judges goes unseen.
    threshold : float or mapping, optional
        A score at or beyond it is a pass, and the pass rate is estimated; for all criteria but
        measures, or by criterion. Labels may be passes and fails, and `failed_as` is 0 or 1.

    References
    ----------
    Angelopoulos, Duchi and Zrnic, "PPI++: Efficient Prediction-Powered Inference", arXiv
    2311.01453, corrects each system on its own.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> table = jb.leaderboard(posterior)
    """

    reference: str | Sequence[str] | None = HUMAN_IF_ANY  # type: ignore[assignment]
    scale: tuple[float, float] | None = None
    covariates: Sequence[str] = ()
    prompts: str = "new"
    priors: Mapping[str, Any] | None = field(default=None, hash=False)
    lower_is_better: Any = None
    repeats: str | None = None
    failed_as: float | None = None
    likelihood: str = "auto"
    same_calibration: bool = False
    threshold: Any = None
    job: ClassVar = "systems"
    # A gate compares a tail probability with 0.95, which this many draws give to 0.004.
    laplace_draws: ClassVar = 4000
    fewest_draws: ClassVar = 500
    laplace_numbers: ClassVar = 12_000_000
    several_references: ClassVar = True

    def __post_init__(self) -> None:
        put = partial(object.__setattr__, self)
        one_of(self.prompts, "prompts", ("new", "these"))
        one_of(self.likelihood, "likelihood", ("auto", *LIKELIHOODS))
        put("covariates", names(self.covariates or ()))
        put("lower_is_better", preparation.checked_direction(self.lower_is_better))
        put("threshold", preparation.checked_threshold(self.threshold))
        if self.scale is not None:
            put("scale", score_scale(self.scale))
        if self.repeats is not None:
            Repeats.parse(self.repeats)
        if self.failed_as is not None:
            put("failed_as", finite(self.failed_as, "failed_as"))
        coefficients = [*_CALIBRATIONS] if self.reference else []
        if self.covariates and self.reference in (None, HUMAN_IF_ANY):
            coefficients.append("bias_coef")
        shared = ["intercept", *coefficients, "shared_effect", "taste_spread", *_SPREADS]
        normal = ["prompt_spread", "tries_spread", "noise_variance"]
        probit = [*(f"{name}_probit" for name in shared), "prompt_sd_ratio", "tries_sd_ratio"]
        self._normalise([*shared, *normal, *probit], "same_calibration")

    def sampler_defaults(self, data: SystemData) -> dict[str, Any]:
        """Return the options of NUTS."""
        return {"draws": 4000, "tune": 1000, "target_accept": 0.97}

    def tidy(self, data: Source, answers: pd.DataFrame | None = None) -> pd.DataFrame:
        """Read and check the user's table. Failed calls stay in it, with no score."""
        # Until the judges are known, the scale is taken to be people's. `read` sees to the rest.
        scaled = (PEOPLE,) if self.reference == HUMAN_IF_ANY else self.references
        tidy = partial(tidy_systems, scale=self.scale, reference=scaled)
        return joining.read(data, Schema("systems"), tidy, reference=self.references, items=answers)

    def read(self, data: Source, items: Source | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Read the scores, and the answers that they are about."""
        if items is None:
            answers = None
        else:
            answers = tidy_answers(open_table(items, Schema("system answers")))
        table = joined(self.tidy(data, answers), answers)
        model = self.for_judges(judges_of(table))
        if self.scale and model is not self and not model.references:
            scores = table["score"][table["judge"] != MEASURED].dropna()
            if not scores.between(*self.scale).all():
                model.tidy(data, answers)  # This names the row that is off the scale.
        # With labels, a log's scorers all predict them. Without, their mean would be of unlike
        # things.
        if "scorer" in table and not table["judge"].isin(model.references).any():
            table = by_scorer(table)
        instruments.refuse_opposite_directions(table)
        return table, answers

    def criteria(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split a table of several criteria."""
        names = sorted(indexing.used(table["criterion"].dropna())) if "criterion" in table else []
        if len(names) < 2:
            return {}
        lacking = table["criterion"].isna()
        if lacking.any():
            raise JudgeBudgetError(
                f"The scores of {listing(table['judge'][lacking].unique())} name no criterion, but "
                f"the others are for {listing(names)}. Give every row one, or say which they "
                "belong to with read_systems(criterion=) (--criterion)."
            )
        parts = {name: table[table["criterion"] == name] for name in names}
        if self.failed_as is None:
            for system, discrepancy in discrepancies.by_system(table):
                # An evaluator that gave a run nothing leaves it no score, and not another run's.
                part = parts.get(discrepancy.name)
                if part is not None:
                    rows = part["system"] == system
                    parts[discrepancy.name] = (
                        part if part["score"][rows].notna().any() else part[~rows]
                    )
        parts = {name: part for name, part in parts.items() if len(part)}
        for name, part in parts.items():
            if part["score"].isna().all() and self.failed_as is None:
                raise JudgeBudgetError(f"Every call for the criterion {name!r} failed.")
            set_facts(part, criteria=names, fitted_criteria=list(parts))
        return parts

    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> SystemData:
        """Lay tidy scores out by system and prompt."""
        criterion = indexing.criterion_of(table)
        facts = facts_of(table)
        named = facts.criteria or ([criterion] if criterion else [])
        lower, undirected, threshold, repeats, scale = criteria.settled(
            table, criterion, named, self
        )
        settled = ["scale"] if self.scale else []
        if criteria.direction(self.lower_is_better, criterion, named) is not None:
            settled.append("lower_is_better")
        table, notes = by_version(table, self.references)
        is_label = table["judge"].isin([PEOPLE, *self.references])
        unlike: list[str] = []
        if self.scale is None:
            table, unlike = instruments.with_unlike_scales(table, table["system"].mask(is_label))
            table, of_marks = instruments.with_failure_marks(table)
            unlike += of_marks
        if threshold is not None:
            table, of_threshold = thresholds.as_passes(table, threshold, lower, is_label.to_numpy())
            notes = notes + of_threshold
            lower = False
        table, turned = instruments.as_asked(table, lower)
        n_failed = table["score"].isna().sum()
        if self.failed_as is not None and n_failed:
            notes.append(f"{n_failed:,} calls failed, and failed_as is {self.failed_as:g}.")
        # A reference whose labels were all set aside is still the reference.
        awaited = [*judges, *(name for name in facts.set_aside if name in self.references)]
        known = indexing.judge_ids(indexing.used(table["judge"]), awaited, self.references)
        grid, texts, assumed = preparation.lay_out(
            table,
            items,
            known,
            self.covariates,
            self.references,
            repeats,
            self.failed_as,
            self.same_calibration,
        )
        # Labels that several scorers predict are never left out: their mean is of unlike things.
        is_one_scorer = "scorer" not in table or table["scorer"].nunique() < 2
        data = self.with_meaning(
            grid,
            scale,
            repeats=repeats,
            lower_is_better=lower,
            undirected=undirected,
            criterion=criterion,
            threshold=threshold,
            advisory=bool("advisory" in table and table["advisory"].eq(1).any()),
            discrepancies=tuple(preparation.discrepancies_of(table, settled)),
            set_aside=sum(facts.set_aside.values()),
            aliases=facts.aliases,
            labelled_versions=facts.labelled_versions,
            people_by_default=self.reference_by_default and bool(self.references) and is_one_scorer,
            notes=(*notes, *turned, *unlike, *assumed),
            texts=texts,
            unscored_notes=[n for n in facts.unscored_notes if n["criterion"] in ("", criterion)],
        )
        cautions = tuple(assumptions.cautions(data))
        for caution in (*turned, *unlike, *cautions, *self._about_priors(data)):
            warn(caution)
        return replace(data, cautions=cautions)

    def with_meaning(self, grid: Grid, scale: Any = None, **declared: Any) -> SystemData:
        """Say what is to be estimated from a grid. The `scale` is the model's by default."""
        measured = set(grid.judges[grid.calls.any(axis=1)]) == {MEASURED}
        scale = criteria.declared_scale(scale or self.scale, declared.get("threshold"))
        if measured:  # A cost or a latency is as it was measured, whatever holds for the scores.
            model = LabelModel(grid, (), None, "normal")
        else:
            model = LabelModel(grid, self.references, scale, self.likelihood)
        return SystemData(
            model,
            new_prompts=self.prompts == "new",
            failed_as=self.failed_as,
            same_calibration=self.same_calibration and not measured,
            **declared,
        )

    def from_dataset(self, dataset: xr.Dataset) -> SystemData:
        """Read the arrays back from the group constant_data."""
        if "slot" not in dataset.dims:  # Format 1 had one likelihood, and declared nothing.
            return replace(self, likelihood="normal").with_meaning(Grid.from_dataset(dataset))
        attrs = dataset.attrs
        return self.with_meaning(
            Grid.from_dataset(dataset),
            score_scale(attrs["scale"]) if "scale" in attrs else None,
            repeats=Repeats.parse(attrs["repeats"]),
            lower_is_better=bool(attrs["lower_is_better"]),
            undirected=attrs.get("undirected", self._undirected(dataset)),
            criterion=str(attrs["criterion"]),
            threshold=attrs.get("threshold"),
            advisory=bool(attrs.get("advisory")),
            discrepancies=tuple(
                (system, Discrepancy(*fields))
                for system, fields in json.loads(attrs.get("discrepancies", "[]"))
            ),
            set_aside=int(attrs.get("set_aside", 0)),
            aliases=json.loads(attrs.get("aliases", "{}")),
            labelled_versions=json.loads(attrs.get("labelled_versions", "null")),
            people_by_default=bool(attrs.get("people_by_default")),
        )

    def _undirected(self, dataset: xr.Dataset) -> str:
        """Return any name that leaves the direction open, in a fit that does not record that."""
        name = str(dataset.attrs["criterion"])
        if dataset.attrs["lower_is_better"] or isinstance(self.lower_is_better, bool):
            return ""
        if name in (self.lower_is_better or ()):
            return ""
        return next(filter(criteria.may_be_bad, [name] if name else ids(dataset, "judge")), "")

    def all_priors(self, data: SystemData) -> dict[str, Prior]:
        """Return the priors in force."""
        defaults = {data.model.stored_name(n): p for n, p in data.model.default_priors.items()}
        return {name: (self.priors or {}).get(name, prior) for name, prior in defaults.items()}

    def _about_priors(self, data: SystemData) -> list[str]:
        unused = [name for name in self.priors or () if name not in self.all_priors(data)]
        if not unused:
            return []
        return [
            f"This fit has no term for the prior of {listing(unused)}, which is not used. Its "
            f"likelihood is {data.model.likelihood.name}, and the Bernoulli's priors end in "
            "_probit: see likelihood=."
        ]

    def variables(self, data: SystemData) -> Dims:
        """Return the posterior's variables and their dims."""
        stored = {data.model.stored_name(n): dims for n, dims in data.model.parameters.items()}
        scores: Dims = dict.fromkeys(groups.SCORES, ("system",))
        return {**scores, **stored, **label_units.dims(data.model), **data.random_numbers}

    def graph(self, data: SystemData) -> "pm.Model":
        """Build the PyMC model."""
        from judgebudget.models.systems.graph import build

        return build(data, self.all_priors(data))

    def sampled_graph(self, data: SystemData) -> "pm.Model":
        """Leave the estimand out, since it is quicker to apply to the draws."""
        from judgebudget.models.systems.graph import observed_model

        return observed_model(data, self.all_priors(data))[0]

    def derived_names(self, data: SystemData) -> Iterable[str]:
        """Name the scores, the parameters in the labels' units, and the random numbers."""
        return [*groups.SCORES, *label_units.dims(data.model), *data.random_numbers]

    def derived(self, data: SystemData, draws: Draws, rng: np.random.Generator) -> Draws:
        """Compute them."""
        return groups.derived(data, draws, rng)

    def approximate(
        self, data: SystemData, draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Return nested Laplace draws, and how the search ended."""
        values, ended = laplace.approximate(data.model, self.all_priors(data), draws, rng)
        values = {data.model.stored_name(name): drawn for name, drawn in values.items()}
        return values | self.derived(data, values, rng), xr.Dataset(attrs=ended)

    def fitted_groups(
        self, data: SystemData, draws: xr.Dataset, stock: bool
    ) -> dict[str, xr.Dataset]:
        """Record the point estimates, the scale, the direction and the texts."""
        return groups.fitted(data, draws, stock)

    def profile(self, data: SystemData, moments: xr.Dataset) -> Profile:
        """Return the scales' density; the terms are integrated, not approximated."""
        marginal, mode = laplace.marginal_and_mode(data.model, self.all_priors(data))
        axes = directions(mode.cov)[: marginal.n_scales]
        return Profile(lambda x: marginal.log_density(x[None])[0], mode.x, axes, _TOLERANCE)

    def why_not_laplace(self) -> str:
        """Say why a joint mode is wrong."""
        return "the systems' tastes have heavy tails, with a hierarchical scale for each"

    def with_term(
        self, data: SystemData, table: pd.DataFrame, term: TermFunction | None
    ) -> SystemData:
        """Give the term the scores that the model observes: the reference's, if there is one."""
        grid = data.grid
        rows = by_version(table, self.references)[0]
        rows = rows[rows["judge"].isin(grid.judges[data.model.counted])]
        answer = grid.identity[grid.tries_of(rows)]
        kept = data.model.is_labelled[answer] & (
            rows["score"].notna() | (self.failed_as is not None)
        )
        position = data.model.label_position[answer[kept]]
        rows = plain(rows[kept].reset_index(drop=True))
        return replace(data, term=Term(term, rows, position, "answer"))

    def pointwise(
        self, data: SystemData, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the pointwise groups, with a labelled answer as the observation."""
        return pointwise.groups(data, draws, rng)

    def assumptions(self, data: SystemData) -> list[str]:
        """State what `system_score` means."""
        return assumptions.stated(data) + self._about_priors(data)
