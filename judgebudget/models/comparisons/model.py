"""`BradleyTerry`: its settings, and the steps that `Model.fit` asks of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.inference.profile import Profile, Tolerance
from judgebudget.io.checks import names, within_limit
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source
from judgebudget.io.tidy import plain, tidy_comparisons
from judgebudget.models import indexing
from judgebudget.models.base import HUMAN_IF_ANY, Draws, Model
from judgebudget.models.comparisons import battles, identification, laplace, predictive, record
from judgebudget.models.comparisons.data import DEFAULT_PRIORS, ComparisonData
from judgebudget.models.comparisons.design import ItemDesign, Verdicts, encode
from judgebudget.models.comparisons.rows import Merged, merge, prompt_discount, unmerged
from judgebudget.models.features import reading
from judgebudget.models.features.design import Feature, joined
from judgebudget.models.priors import FEWEST_TO_POOL, Prior
from judgebudget.models.term import Term, TermFunction
from judgebudget.posterior import Gaussian
from judgebudget.posterior.write import Dims, labels
from judgebudget.readers import joining
from judgebudget.readers.read import of_criterion, warn_if_sorted

if TYPE_CHECKING:
    import pymc as pm

# The fit moves its centre by the skew, and so bears a larger shift, except under a prior of the
# user's on quality.
_TOLERANCE = Tolerance(shift=0.5, log_ratio=0.2)
_OWN_PRIOR_TOLERANCE = Tolerance(shift=0.3, log_ratio=0.2)

# Beside a reference, a lone good judge differs from the rest by as much as qualities do.
_REGRESSED = {"quirk_spread": Prior("HalfStudentT", nu=3, sigma=0.5)}
# A few items cannot show how far the judges are off, and one of them may flatter them by a logit.
_UNPOOLED = {"residual_spread": Prior("LogNormal", mu=0, sigma=0.25)}
# Each quirk is a row of a dense Hessian; above this many, a fit takes several seconds. With a
# reference they are always there, since the good judge would otherwise be outvoted.
_QUIRKS_BY_DEFAULT = 3_000
_OF_FEATURES = ("feature_logit", "gap_spread")


@dataclass(frozen=True)
class BradleyTerry(Model[ComparisonData]):
    """Qualities from judges who favour covariates, such as length, and the first slot.

    This is the model of Xu et al. (arXiv 2607.02104), with terms for each judge. A tie is half a
    win for each side, and a probability verdict that fraction of a win. The more a judge ties, the
    less its verdicts vary, and the more each counts.

    Parameters
    ----------
    covariates : sequence of str
        Columns of the items, or ``first_<name>`` and ``second_<name>`` of the comparisons. They are
        standardised, so coefficients are per standard deviation.
    position : bool
        Give each judge a bias for the first slot, in rows whose order is known.
    reference : str or list of str, optional
        A trusted judge, whose view is what is ranked. It is regressed on what the other judges
        share and on each one's quirks, so judges who err together cannot outvote it. Its verdicts
        also decide how much of each covariate's effect is real quality. Several raters count as
        one judge.
    priors : mapping, optional
        A `Prior` for any of quality, quality_spread, quality_coef, bias_coef, position_bias,
        sharpness and quirk_spread, and with a reference shared_coef, judge_coef and
        residual_spread. One on quality replaces the learned spread.
    quirks : bool, optional
        With several judges, give each its own shrunken opinion of each item. The default is to do
        so: always with a reference, and otherwise up to 3,000 such terms.
    deterministic : bool or collection of str, optional
        Judges whose verdict on a question never changes, so that repeats count once. The default
        is to recognise them from their repeats.
    group_prompts : bool
        If the comparisons have a column prompt, discount verdicts that share an answer, and let a
        judge's verdict and the reference's on the same battle calibrate each other.
    features : sequence of str
        Columns of the items in which like items may be of like quality. Words are groups, numbers
        are numbers, lists of numbers are an embedding, and ``text`` is read by TF-IDF. Each one's
        share is learned; its prior is feature_logit. With a reference the judges may also misjudge
        like items alike, by gap_spread.

    References
    ----------
    Xu, Zeng, Paisley and Zhao, "Ask the Right Comparison: Bias-Aware Bayesian Active Top-k Ranking
    with LLM Judges", arXiv 2607.02104.

    Examples
    --------
    >>> model = jb.BradleyTerry(covariates=["length"], reference="human")
    >>> posterior = model.fit("votes.csv", items="answers.csv", random_seed=1)
    >>> table = jb.top_k(posterior, k=5)
    """

    covariates: Sequence[str] = ()
    position: bool = True
    reference: str | None = HUMAN_IF_ANY
    priors: Mapping[str, Any] | None = field(default=None, hash=False)
    quirks: bool | None = None
    deterministic: Collection[str] | bool | None = None
    group_prompts: bool = True
    features: Sequence[str] = ()
    job: ClassVar = "comparisons"

    def __post_init__(self) -> None:
        object.__setattr__(self, "covariates", names(self.covariates or ()))
        object.__setattr__(self, "features", names(self.features or ()))
        reading.check_names(self.features, self.covariates)
        if not isinstance(self.deterministic, bool | None):
            object.__setattr__(self, "deterministic", names(self.deterministic))
        absent = {
            "bias_coef": not self.covariates,
            "quality_coef": not self.covariates or self.reference is None,
            "position_bias": not self.position,
            "quirk_spread": self.quirks is False,
            "quality_spread": "quality" in (self.priors or ()),
            "shared_coef": self.reference is None,
            "judge_coef": self.reference is None or self.quirks is False,
            "residual_spread": self.reference is None,
            "quality": bool(self.features),
            "feature_logit": not self.features,
            "gap_spread": not self.features or self.reference is None,
        }
        known = [
            name for name in ("quality", *DEFAULT_PRIORS, *_OF_FEATURES) if not absent.get(name)
        ]
        self._normalise(known, "position", "quirks", "group_prompts")

    def sampler_defaults(self, data: ComparisonData) -> dict[str, Any]:
        """Return the options of NUTS."""
        return {"draws": 2500, "tune": 800, "target_accept": 0.9, "adaptation": "low_rank"}

    def tidy(self, data: Source) -> pd.DataFrame:
        """Read and check the user's table."""
        return joining.read(data, Schema("comparisons"), tidy_comparisons)

    def criteria(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split a table of several criteria. Rows that name none belong to each."""
        names = table["criterion"].dropna().astype(str).unique() if "criterion" in table else []
        return {name: of_criterion(table, name) for name in sorted(names)} if len(names) > 1 else {}

    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> ComparisonData:
        """Reduce tidy comparisons to distinct rows, and warn of what they cannot tell."""
        judge_ids = indexing.judge_ids(indexing.used(table["judge"]), judges, self.references)
        if isinstance(self.deterministic, tuple):
            unknown = set(self.deterministic) - set(judge_ids)
            if unknown:
                raise JudgeBudgetError(
                    f"deterministic names {listing(unknown)}, which is no judge here."
                )
        design, verdicts = encode(table, items, judge_ids, self.covariates, self.features)
        data = replace(
            self.reduce(design, verdicts),
            failed=indexing.failures(table, judge_ids),
            described=record.described(table),
            criterion=indexing.criterion_of(table),
        )
        if self.position:
            warn_if_sorted(table)
        if data.trusted.any() and not data.trusted[data.rows.judge].any():
            warn(f"The reference {self.reference!r} has given no verdict, so it anchors nothing.")
            data = replace(data, trusted=np.zeros(len(judge_ids), bool))
        message = identification.never_met(data)
        if message:
            warn(message)
        unused = set(self.priors or ()) - set(self.all_priors(data))
        if unused:
            warn(
                f"For these data the model has no {listing(sorted(unused))} for a prior to act on."
            )
        return data

    def reduce(self, design: ItemDesign, verdicts: Verdicts) -> ComparisonData:
        """Merge verdicts into rows, and settle which terms the model has."""
        n_items = len(design.items)
        n_judges = len(design.judges)
        if n_items < 2:
            raise JudgeBudgetError("A ranking needs at least two items.")
        trusted = np.array([judge == self.reference for judge in design.judges.tolist()])
        quirks = self.quirks
        if quirks is None:
            quirks = any(trusted) or n_items * n_judges <= _QUIRKS_BY_DEFAULT
        n_others = int((~trusted).sum())
        quirks = bool(quirks and n_others > 1)
        # Beside a reference, the view that the other judges share is a second term of each item.
        n_views = 2 if 0 < n_others < n_judges else 1
        terms_by_item = n_views + (n_others if quirks else 0)
        size = n_items * terms_by_item + n_judges * (len(design.covariates) + 1)
        if design.features:
            size += len(design.features.owner) * n_views
        within_limit("comparison parameters", size, "Rank a shortlist, or use fewer judges.")
        dispersion = battles.dispersion(verdicts, design)
        if dispersion is not None:
            verdicts = replace(verdicts, discount=1 / dispersion)
        rows, fixed, _ = merge(verdicts, design, self.deterministic)
        position = self.position and (rows.order_known.any() or not len(rows.first))
        data = ComparisonData(
            design,
            rows,
            trusted,
            deterministic=fixed,
            failed=np.zeros(n_judges, int),
            position=bool(position),
            quirks=quirks,
            by_prompt=verdicts.prompt is not None,
            verdicts=verdicts,
        )
        if verdicts.prompt is None or not (self.group_prompts and len(rows.first)):
            return data
        return self._by_prompt(data, verdicts)

    def with_features(self, data: ComparisonData, features: tuple[Feature, ...]) -> ComparisonData:
        """Return the data with these features in place of any others."""
        design = replace(data.design, features=joined(features, data.design.item_x))
        return replace(data, design=design)

    def _by_prompt(self, data: ComparisonData, verdicts: Verdicts) -> ComparisonData:
        """Discount verdicts that share an answer, and link the reference's with the judges'."""
        design = data.design
        # The pilot fit uses the default priors, so that any prior can follow it.
        pilot = replace(self, priors=None).gaussian(data)
        terms = {name: pilot.mean[at] for name, at in pilot.index.items()}
        if "log_sharpness" in terms:
            terms["sharpness"] = np.exp(terms["log_sharpness"])
        p = expit(replace(data, rows=unmerged(verdicts, design)).logits(terms)).clip(0.02, 0.98)
        for_ties = np.ones(len(p)) if verdicts.discount is None else verdicts.discount
        residual = verdicts.p_first - p
        standardised = residual / np.sqrt(p * (1 - p) / for_ties)
        discount, correlation = prompt_discount(verdicts, design, standardised)

        is_trusted = data.trusted[verdicts.judge]
        control = None
        if is_trusted.any():
            control = battles.control_variate(verdicts, design, is_trusted, residual)
        adjustment, variance_left = control or (None, 1.0)
        if control:
            # What the reference shares with the judges is taken out, so only its own verdicts
            # overlap.
            anchors = verdicts.take(is_trusted)
            anchor_discount, _ = prompt_discount(anchors, design, standardised[is_trusted])
            discount[is_trusted] = anchor_discount / variance_left
        verdicts = replace(verdicts, discount=discount * for_ties, adjustment=adjustment)
        rows = merge(verdicts, design, tuple(design.judges[data.deterministic])).rows
        return replace(
            data,
            rows=rows,
            prompt_correlation=correlation,
            verdicts=verdicts,
            reference_efficiency=1 / variance_left,
        )

    def gaussian(self, data: ComparisonData) -> Gaussian:
        """Return the Laplace normal alone, quickly enough for every step of a campaign."""
        return laplace.fit(data, self.all_priors(data), tolerance=0.1).gaussian()

    def from_dataset(self, dataset: xr.Dataset) -> ComparisonData:
        """Undo `to_dataset`."""
        return ComparisonData.from_dataset(dataset)

    def all_priors(self, data: ComparisonData) -> dict[str, Any]:
        """Return the priors in force."""
        priors = dict(DEFAULT_PRIORS)
        if data.regressed:
            priors |= _REGRESSED
            if len(data.design.items) < FEWEST_TO_POOL:
                priors |= _UNPOOLED
        if data.design.features:
            priors |= data.design.features.default_priors()
        present = {*self.variables(data)}
        if np.count_nonzero(~data.trusted) < 2:  # Sharpness is relative to the other judges'.
            present.discard("sharpness")
        priors |= self.priors or {}
        return {name: prior for name, prior in priors.items() if name in present}

    def variables(self, data: ComparisonData) -> Dims:
        """Return the posterior's variables and their dims."""
        dims = dict(data.terms)
        if "quality" not in (self.priors or ()):
            dims["quality_spread"] = ()
        if data.quirks:
            dims["quirk_spread"] = ("judge",)
        if data.regressed:
            dims |= {"shared_coef": (), "residual_spread": ()}
        if data.regressed and data.quirks:
            dims["judge_coef"] = ("judge",)
        if data.design.features:
            dims |= data.design.features.variables(data.regressed)
        return dims

    def graph(self, data: ComparisonData) -> "pm.Model":
        """Build the PyMC model."""
        from judgebudget.models.comparisons.graph import build

        pilot = laplace.fit(data, replace(self, priors=None).all_priors(data), tolerance=0.1)
        return build(data, self.all_priors(data), pilot.informed())

    def approximate(
        self, data: ComparisonData, draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Return Laplace draws, and the exact moments."""
        fit = laplace.fit(data, self.all_priors(data))
        gaussian = fit.gaussian()
        at = gaussian.index["quality"]
        moments = gaussian.to_dataset().assign(
            quality_mean=("item_id", gaussian.mean[at]),
            quality_sd=("item_id", np.sqrt(gaussian.cov[at, at])),
        )
        moments.attrs = {"converged": int(fit.converged), "iterations": fit.iterations}
        return fit.draws(draws, rng), moments.assign_coords(item_id=labels(data.design.items))

    def fitted_groups(
        self, data: ComparisonData, draws: xr.Dataset, stock: bool
    ) -> dict[str, xr.Dataset]:
        """Keep the verdicts themselves, where slices, tallies or an audit could need them."""
        return record.stored(data)

    def profile(self, data: ComparisonData, moments: xr.Dataset) -> Profile:
        """Return the regression's density along the qualities, with the scales at their mode."""
        fit = laplace.fit(data, self.all_priors(data))
        mode = fit.regression.newton(fit.z, 1e-6)[0]
        qualities = fit.regression.index["quality"]
        # The contrasts of the best and the worst items are the most skewed.
        order = np.argsort(mode[qualities])
        some = qualities[np.unique(np.r_[order[:8], order[-8:]])]
        cross = fit.cov[some] - fit.cov[qualities].mean(axis=0)
        sd = np.sqrt(cross[np.arange(len(some)), some] - cross[:, qualities].mean(axis=1))
        tolerance = _OWN_PRIOR_TOLERANCE if "quality" in (self.priors or ()) else _TOLERANCE
        return Profile(fit.regression.value, mode, cross / sd[:, None], tolerance)

    def why_not_laplace(self) -> str | None:
        """Refuse a horseshoe."""
        horseshoe = any(
            getattr(p, "distribution", "") == "Horseshoe" for p in (self.priors or {}).values()
        )
        return "a horseshoe has a scale for every coefficient" if horseshoe else None

    def _apart(self, data: ComparisonData) -> Merged:
        assert data.verdicts is not None
        return merge(
            data.verdicts, data.design, tuple(data.design.judges[data.deterministic]), apart=True
        )

    def with_term(
        self, data: ComparisonData, table: pd.DataFrame, term: TermFunction | None
    ) -> ComparisonData:
        """Keep the verdicts apart, since the term may differ between them."""
        rows, _, row = self._apart(data)
        return replace(data, rows=rows, term=Term(term, plain(table), row, "row"))

    def items_of_term(self, data: ComparisonData) -> tuple[str, np.ndarray]:
        """Return the answer's name, and the first and second item of each row, [2, row]."""
        return "quality", data.design.item_index[[data.rows.first, data.rows.second]]

    def observations(self, data: ComparisonData) -> ComparisonData:
        """Give each verdict a row, but one in all to a deterministic judge's repeats."""
        return replace(data, rows=self._apart(data).rows)

    def pointwise(
        self, data: ComparisonData, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the pointwise groups, without the discount for a shared prompt.

        Each model estimates its own discount, so with it two models' LOO could not be compared.
        """
        assert data.verdicts is not None
        whole = replace(data, verdicts=replace(data.verdicts, discount=None, adjustment=None))
        return predictive.pointwise(self.observations(whole), draws, rng)

    def assumptions(self, data: ComparisonData) -> list[str]:
        """State whose view is ranked, and what the verdicts alone do not settle."""
        judges = data.design.judges
        unmodelled = "A bias that is not modelled stays in it."
        if data.trusted.any():
            stated = [f"Quality is the view of {self.reference!r}."]
            if data.regressed:
                count = data.rows.count[data.trusted[data.rows.judge]].sum()
                stated[0] += (
                    f" Its {count:,.0f} verdicts decide how far each other judge is believed, "
                    "also on the items that it has not seen."
                )
            if self.covariates:
                stated[0] += (
                    f" That judge is assumed to have no bias for {listing(self.covariates)}."
                )
        elif len(judges) > 1:
            stated = [f"Quality is the view that {listing(judges)} share. {unmodelled}"]
        else:
            stated = [f"Quality is the view of the one judge, {listing(judges)}. {unmodelled}"]
        stated += filter(None, [identification.unidentified(data), identification.never_met(data)])
        if self.covariates and not data.has_quality_coef and not identification.unidentified(data):
            stated.append(identification.unsupported(data))
        if data.design.features:
            stated.append(data.design.features.statement(data.regressed))
        if data.design.prompt is not None:
            stated.append(
                "The items answer different prompts. Unless verdicts cross those, only the prior "
                "ranks one prompt's items against another's: by='prompt' ranks within each."
            )
        if np.count_nonzero(~data.trusted) > 1 and not data.quirks:
            stated.append("Judges have no quirks: they differ only in bias and sharpness.")
        if data.regressed and "quality" in (self.priors or ()):
            stated.append("The prior on quality is that of the view which the other judges share.")
        if self.position and not data.position:
            stated.append("The order shown is unknown, so no position bias is estimated.")
        if data.deterministic.any():
            names = listing(judges[data.deterministic])
            stated.append(
                f"Repeats of a question count once for {names}, whose verdicts never change."
            )
        if data.prompt_correlation > 0.01:
            stated.append(
                f"Verdicts on one prompt are correlated ({data.prompt_correlation:.2f}), so the "
                f"{data.rows.count.sum():,.0f} verdicts count as {data.rows.weight.sum():,.0f} "
                "independent ones without ties."
            )
        if data.reference_efficiency > 1.05:
            stated.append(
                f"The judges agree with {self.reference!r} battle by battle, so each of its "
                f"verdicts is worth {data.reference_efficiency:.1f}, if its battles are a random "
                "sample of theirs."
            )
        return stated
