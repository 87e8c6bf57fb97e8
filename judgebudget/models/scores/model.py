"""`ScoreModel`: its settings, and the steps that `Model.fit` asks of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.inference.profile import Profile, Tolerance, directions
from judgebudget.io.checks import names, one_of, score_scale, within_limit
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source
from judgebudget.io.text import covariate, item_covariate
from judgebudget.io.tidy import plain, tidy_scores
from judgebudget.models import indexing
from judgebudget.models.base import HUMAN_IF_ANY, Draws, Model
from judgebudget.models.features import reading
from judgebudget.models.features.design import Feature, joined, stored_features
from judgebudget.models.scales import stray_caution
from judgebudget.models.scores import pointwise, views
from judgebudget.models.scores.assumptions import choice_of_likelihood, correction, meaning_of_score
from judgebudget.models.scores.cells import Cells
from judgebudget.models.scores.data import ScoreData
from judgebudget.models.scores.feature_fit import approximate_with_features
from judgebudget.models.scores.normal import even_noise
from judgebudget.models.scores.normal.data import NormalScores, shared_variables
from judgebudget.models.scores.normal.laplace import NormalMarginal
from judgebudget.models.scores.normal.reference import NormalReference
from judgebudget.models.scores.ordinal import levels
from judgebudget.models.scores.ordinal.data import PRIORS, OrdinalScores
from judgebudget.models.scores.ordinal.laplace import OrdinalMarginal
from judgebudget.models.scores.ordinal.reference import OrdinalReference
from judgebudget.models.scores.reference_fit import Reference, ReferenceMarginal
from judgebudget.models.term import Term, TermFunction
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import Dims, sampled
from judgebudget.readers import joining

if TYPE_CHECKING:
    import pymc as pm

# The shared parameters reach a score only through its pooling, so much misfit does no harm.
_TOLERANCE = Tolerance(shift=1.2, log_ratio=0.7)
# Enough draws to place each item on the scale, to a seventh of its sd.
_LINEARISED_DRAWS = 50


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
    reference : str or list of str, optional
        A trusted judge. ``score`` is then that judge's long-run mean. It is regressed on what the
        other judges share and on each one's own deviation, so they cannot outvote it. Several
        raters count as one judge.
    priors : mapping, optional
        A `Prior` for any of score_center, score_spread, judge_offset, judge_slope, disagreement,
        noise_level, judge_noise, item_noise_spread and cell_noise_spread, in the scores' units.
        Those belong to the normal likelihood; the ordinal has level_logit, discrimination and
        concentration. Both have bias_coef and quality_coef, and with a reference shared_coef and
        judge_coef.
    likelihood : {"auto", "ordinal", "normal"}
        "auto" is ordinal for up to 21 evenly spaced grades, and for scores that pile up at an end
        of the scale or whose noise changes with them.
    covariates : sequence of str
        Properties of an item that judges may favour, such as length: columns of the items or of
        the scores. Without a reference, ``score`` is corrected to their average.
    features : sequence of str
        Columns of the items, or of the scores, in which like items may be of like quality. Words
        are groups, numbers are numbers, lists of numbers are an embedding, and ``text`` is read by
        TF-IDF. Each one's share is learned; its prior is feature_logit. With a reference the judges
        may also misjudge like items alike, by gap_spread.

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
    reference: str | None = HUMAN_IF_ANY
    priors: Mapping[str, Any] | None = field(default=None, hash=False)
    likelihood: str = "auto"
    covariates: Sequence[str] = ()
    features: Sequence[str] = ()
    job: ClassVar = "scores"

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", score_scale(self.scale))
        if self.judges_agree and self.reference == HUMAN_IF_ANY:
            object.__setattr__(self, "reference", None)
        if self.judges_agree and self.reference is not None:
            raise JudgeBudgetError("Judges who agree need no reference: choose one or the other.")
        object.__setattr__(self, "covariates", names(self.covariates or ()))
        object.__setattr__(self, "features", names(self.features or ()))
        reading.check_names(self.features, self.covariates)
        one_of(self.likelihood, "likelihood", ("auto", "ordinal", "normal"))
        by_likelihood = {
            "normal": [*shared_variables(self.judges_agree, self.reference is not None)],
            "ordinal": [*PRIORS] if self.reference is None else [*PRIORS, "residual_spread"],
        }
        if self.likelihood == "auto":
            known = [*by_likelihood["normal"], *by_likelihood["ordinal"]]
        else:
            known = by_likelihood[self.likelihood]
        if self.covariates:
            known += ["bias_coef"] if self.reference is None else ["bias_coef", "quality_coef"]
        if self.reference is not None:
            known += views.PRIORS
        if self.features:
            known += (
                ["feature_logit"] if self.reference is None else ["feature_logit", "gap_spread"]
            )
        self._normalise(known, "judges_agree")

    @property
    def _reference(self) -> str | None:
        return next(iter(self.references), None)

    def sampler_defaults(self, data: ScoreData) -> dict[str, Any]:
        """Return the options of NUTS."""
        # Low-rank adaptation is far slower with a variable for each item, and can strand a chain.
        if isinstance(data, OrdinalScores):
            return {"draws": 4000, "tune": 800, "target_accept": 0.9}
        # A precise judge who hardly disagrees makes a funnel, in which longer steps diverge. Short
        # ones turn back early unless a trajectory has to have 2**6 of them.
        return {"draws": 3000, "tune": 600, "target_accept": 0.97, "mindepth": 6}

    def keeps_free_variables(self, data: ScoreData) -> bool:
        """Keep them all, unless the fit is large."""
        return data.stored_in_full

    def derived_names(self, data: ScoreData) -> Iterable[str]:
        """Name the ordinal model's summaries."""
        return data.summaries if isinstance(data, OrdinalScores) else ()

    def derived(self, data: Any, draws: Draws, rng: np.random.Generator) -> Draws:
        """Compute them."""
        return data.summarise(draws)

    def tidy(self, data: Source) -> pd.DataFrame:
        """Read and check the user's table."""
        return joining.read(data, Schema("scores"), partial(tidy_scores, scale=self.scale))

    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> ScoreData:
        """Reduce tidy scores to cells."""
        item_ids = indexing.item_ids(items, table["item"])
        judge_ids = indexing.judge_ids(indexing.used(table["judge"]), judges, self._reference)
        self.check_size(len(item_ids), len(judge_ids))
        if "criterion" in table and table["criterion"].nunique() > 1:
            raise JudgeBudgetError(
                f"The rows mix the criteria {listing(table['criterion'].dropna().unique())}. Keep "
                "one, or drop that column if they are repeats of one score."
            )
        if "weight" in table and (pd.to_numeric(table["weight"], errors="coerce") != 1).any():
            raise JudgeBudgetError(
                "ScoreModel counts every score once, and cannot use the column 'weight'. Repeat a "
                "row for each call that it stands for, or drop the column."
            )
        # A column of systems, or of models, may have been read as the items.
        columns = {*table.columns, *(() if items is None else items.columns)}
        systems = {"system", "model"} & columns - {*self.features}
        if "prompt" in columns and (systems or _varies(table, "prompt")):
            warn(
                "These scores are of several systems on the same prompts. To compare the systems, "
                "use SystemModel and leaderboard (judgebudget leaderboard)."
            )
        if self.scale is None:
            for caution in stray_caution("the table", table["score"].to_numpy()):
                warn(caution)
        item = indexing.positions(table["item"], item_ids)
        judge = indexing.positions(table["judge"], judge_ids)
        score = table["score"].to_numpy()
        x = self.item_covariates(items, table, item, len(item_ids))
        data = self.reduce(
            item_ids, judge_ids, item, judge, score, x, indexing.failures(table, judge_ids)
        )
        features = reading.read_features(self.features, items, [(item, table, "")], len(item_ids))
        data = self.with_features(data, features)
        unused = set(self.priors or ()) - set(self.all_priors(data))
        if unused:
            likelihood = "ordinal" if isinstance(data, OrdinalScores) else "normal"
            warn(
                f"For these judges, and under the {likelihood} likelihood, there is no "
                f"{listing(sorted(unused))} for the prior to act on. See likelihood=."
            )
        return data

    def with_features(self, data: ScoreData, features: tuple[Feature, ...]) -> ScoreData:
        """Return the data with these features in place of any others."""
        return replace(data, features=joined(features, data.cells.x))

    def item_covariates(
        self, items: pd.DataFrame | None, table: pd.DataFrame, item: np.ndarray, n_items: int
    ) -> np.ndarray:
        """Return standardised covariates, [item, covariate], from the items or else the scores."""
        x = np.zeros((n_items, len(self.covariates)))
        for name, column in zip(self.covariates, x.T):
            by_row = covariate(table, name)
            if by_row is None or (items is not None and covariate(items, name) is not None):
                column[:] = item_covariate(items, name)
            else:
                column[:] = by_row.mean()
                column[item] = by_row
                if (column[item] != by_row).any():
                    raise JudgeBudgetError(
                        f"The covariate {name!r} must have one value for each item."
                    )
            column[:] = (column - column.mean()) / indexing.unit(name, column)
        return x

    def reduce(
        self,
        items: pd.Index,
        judges: pd.Index,
        item: np.ndarray,
        judge: np.ndarray,
        score: np.ndarray,
        x: np.ndarray,
        failed: np.ndarray | None = None,
    ) -> ScoreData:
        """Reduce scores, given with the positions of their item and judge, for a likelihood."""
        cells = Cells.from_scores(items, judges, item, judge, score, self.scale, failed)
        cells = replace(cells, covariates=tuple(self.covariates), x=x)
        low, high = cells.scale
        unit = (score - low) / (high - low)
        size = levels.grid_size(unit, high - low)
        likelihood = self.likelihood
        if likelihood == "auto":
            likelihood = "ordinal" if size or levels.why_not_normal(cells) else "normal"
        if likelihood == "normal":
            return NormalScores(cells, self.judges_agree, self._reference)
        if size:
            values = np.linspace(0, 1, size)
            position = levels.grid_positions(unit, size)
        else:
            values = levels.split_levels(unit, cells)
            position = np.interp(unit, values, np.arange(len(values)))
        within_limit("counts of levels", cells.calls.size * len(values), "Use likelihood='normal'.")
        counts = levels.count_levels(cells, item, judge, position, len(values))
        return OrdinalScores(cells, self.judges_agree, self._reference, counts, values)

    @staticmethod
    def check_size(n_items: int, n_judges: int) -> None:
        """Refuse a problem that is above the limits."""
        within_limit("scored items", n_items)
        within_limit("item-judge cells", n_items * n_judges)

    def from_dataset(self, dataset: xr.Dataset) -> ScoreData:
        """Read the arrays back from the group constant_data."""
        cells = Cells.from_dataset(dataset)
        features = joined(stored_features(dataset), cells.x)
        if "counts" not in dataset:
            return NormalScores(cells, self.judges_agree, self._reference, features=features)
        low, high = cells.scale
        values = (dataset["level"].to_numpy() - low) / (high - low)
        counts = dataset["counts"].to_numpy()
        return OrdinalScores(
            cells, self.judges_agree, self._reference, counts, values, features=features
        )

    def _has_even_noise(self, data: NormalScores) -> bool:
        """Tell whether noise is even: with few repeats it is, unless a prior says otherwise."""
        return data.has_few_repeats and even_noise.PRIORS.keys().isdisjoint(self.priors or ())

    def all_priors(self, data: ScoreData) -> dict[str, Any]:
        """Return the priors in force."""
        priors = data.default_priors()
        if isinstance(data, NormalScores) and self._has_even_noise(data):
            priors |= even_noise.default_priors(data)
        present = [*data.shared]
        if data.features:
            priors |= data.features.default_priors()
            present += data.features.variables(data.regressed)
        priors |= self.priors or {}
        return {name: priors[name] for name in present if name in priors}

    def variables(self, data: ScoreData) -> Dims:
        """Return the posterior's variables and their dims."""
        dims = dict(data.variables)
        if data.features:
            dims |= data.features.variables(data.regressed)
        if data.features and data.stored_in_full:
            dims["feature_z"] = ("component",)
            if data.regressed:
                dims["gap_z"] = ("component",)
        constrained = data.constrained(self.all_priors(data))
        if data.unbiased.any():
            constrained += [name for name in ("bias_coef", "judge_coef") if name in dims]
        return dims | {f"{name}_free": dims[name] for name in constrained}

    def graph(self, data: ScoreData) -> "pm.Model":
        """Build the PyMC model."""
        from judgebudget.models.scores.normal.graph import build as build_normal
        from judgebudget.models.scores.ordinal.graph import build as build_ordinal

        if isinstance(data, OrdinalScores):
            return build_ordinal(data, self.all_priors(data))
        assert isinstance(data, NormalScores)
        return build_normal(data, self.all_priors(data))

    def marginal(self, data: ScoreData) -> Any:
        """Return the shared variables' posterior, with `mode`, `value` and `approximate`."""
        kind: Any = OrdinalMarginal if isinstance(data, OrdinalScores) else NormalMarginal
        if isinstance(data, NormalScores) and self._has_even_noise(data):
            kind = even_noise.EvenNoiseMarginal
        priors = self.all_priors(data)
        judges = kind(data, priors)
        return ReferenceMarginal(judges, reference_of(data), priors) if data.regressed else judges

    def approximate(
        self, data: ScoreData, draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Return nested Laplace draws, and the exact moments."""
        marginal = self.marginal(data)
        if data.regressed or not data.features:
            return marginal.approximate(draws, rng)
        logit_prior = self.all_priors(data)["feature_logit"]
        return approximate_with_features(marginal, logit_prior, draws, rng)

    def fitted_groups(
        self, data: ScoreData, draws: xr.Dataset, stock: bool
    ) -> dict[str, xr.Dataset]:
        """With a reference, return the model as a linear one for each item, for plans."""
        if not data.regressed:
            return {}
        stride = 1 + draws.sizes["chain"] * draws.sizes["draw"] // _LINEARISED_DRAWS
        some = {name: values[::stride] for name, values in _joined_chains(draws).items()}
        coefs = views.coefficients(_joined_chains(draws[list(views.DIMS)])).mean(axis=0)
        parts = reference_of(data).linearised(some, coefs)._asdict()
        dims = ("item_id", "judge")
        linearised = {name: (dims[: values.ndim], values) for name, values in parts.items()}
        return {"linearised": xr.Dataset(linearised, {dim: draws[dim] for dim in dims})}

    def profile(self, data: ScoreData, moments: xr.Dataset) -> Profile | None:
        """Return the shared parameters' density; the items are integrated, not approximated."""
        # Up to format 3 of the posterior, a fit with a reference had other parameters.
        if data.regressed and "shared_coef" not in moments["parameter_name"]:
            return None
        # So had, up to format 4, a fit with few repeats.
        is_even = isinstance(data, NormalScores) and self._has_even_noise(data)
        if is_even and "straight" not in moments.attrs:
            return None
        marginal = self.marginal(data)
        if "nodes" in moments.attrs and not data.regressed:
            marginal.use_nodes(moments.attrs["nodes"])
        mean = moments["mean"].to_numpy()
        cov = moments["cov"].to_numpy()
        return Profile(marginal.value, mean, directions(cov), _TOLERANCE)

    def why_not_laplace(self) -> str:
        """Say why a joint mode is wrong."""
        return "each item has its own hierarchical noise or latent quality to integrate out"

    def with_term(
        self, data: ScoreData, table: pd.DataFrame, term: TermFunction | None
    ) -> ScoreData:
        """Give each score the position of its cell."""
        cells = data.cells
        seen = data.observed
        item = indexing.positions(table["item"], cells.items)
        judge = indexing.positions(table["judge"], cells.judges)
        position = np.zeros(cells.calls.shape, int)
        position[seen.item, seen.column] = seen.position
        if isinstance(data, OrdinalScores) and data.agree:  # All judges share one column.
            judge = np.zeros_like(judge)
        return replace(data, term=Term(term, plain(table), position[item, judge], "cell"))

    def items_of_term(self, data: ScoreData) -> tuple[str, np.ndarray]:
        """Return the answer's name, and the item of each cell, [1, cell]."""
        return "score", data.observed.item[None]

    def term_unit(self, data: ScoreData, draws: xr.Dataset) -> Any:
        """Return the scores' slope on the linear predictor, which for grades is a latent z."""
        if not isinstance(data, OrdinalScores):
            return 1
        z = draws.get("reference_view", draws["latent"])
        expected = draws["shared_score"]
        return (xr.cov(z, expected, "item_id") / z.var("item_id", ddof=1)).to_numpy()[..., None]

    def pointwise(
        self, data: ScoreData, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the pointwise groups, with a cell as the observation."""
        cells = data.observed
        values = arrays(draws)
        size = 2 * len(cells.item) * draws.sizes["chain"] * draws.sizes["draw"]
        within_limit("stored draws", size, "Lower draws= to get pointwise groups.")
        seen = xr.Dataset({"cell_mean": ("cell", cells.mean)}, {"cell": np.arange(len(cells.item))})
        by_cell = pointwise.log_likelihood(data, _joined_chains(draws))
        replicate = data.predict(values, cells, rng).replicate
        # A probability of counts cannot be set beside a density of means, so the names differ.
        name = "cell_counts" if isinstance(data, OrdinalScores) else "cell_mean"
        dims = dict.fromkeys((name, "cell_mean"), ("cell",))
        return {
            "log_likelihood": sampled({name: by_cell.reshape(replicate.shape)}, dims, seen),
            "posterior_predictive": sampled({"cell_mean": replicate}, dims, seen),
            "observed_data": seen,
        }

    def _about_unmeasured_noise(self, data: NormalScores) -> str:
        if data.has_unrepeated_reference and "judge_noise" not in (self.priors or ()):
            return (
                f"Too few items have two scores from {self._reference!r} to measure its noise, so "
                "a single score is presumed to be about as noisy as a person's. To measure it, "
                "have more items labelled twice."
            )
        return (
            "Too few scores were repeated to measure how noisy a score is, so the width of the "
            "intervals rests partly on the priors. To measure it, have more items scored twice."
        )

    def assumptions(self, data: ScoreData) -> list[str]:
        """State what `score` means."""
        stated = meaning_of_score(data)
        if self.covariates and self._reference is None:
            stated.append(correction(self.covariates))
        if data.features:
            stated.append(data.features.statement(data.regressed))
        if isinstance(data, NormalScores) and data.has_unmeasured_noise:
            stated.append(self._about_unmeasured_noise(data))
        stated.append(choice_of_likelihood(data, was_asked_for=self.likelihood != "auto"))
        if self.scale is None:
            stated.append(
                "No scale was given, so it is taken to be {:g} to {:g}.".format(*data.cells.scale)
            )
        return stated


def reference_of(data: ScoreData) -> Reference:
    """Return what the data's likelihood says of a regressed reference."""
    if isinstance(data, OrdinalScores):
        return OrdinalReference(data)
    assert isinstance(data, NormalScores)
    return NormalReference(data)


def _joined_chains(draws: xr.Dataset) -> Draws:
    return {name: a.reshape(-1, *a.shape[2:]) for name, a in arrays(draws).items()}


def _varies(table: pd.DataFrame, column: str) -> bool:
    """Tell whether some item has several values in a column."""
    return column in table and bool(table.groupby("item")[column].nunique().max() > 1)
