"""What all models share: `build`, `fit`, and their stored form."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr
from frozendict import frozendict

from judgebudget.errors import JudgeBudgetError, NotCoveredError, listing
from judgebudget.inference.profile import Profile
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import generator, names, one_of, whole
from judgebudget.io.facts import facts_of
from judgebudget.io.files import Source
from judgebudget.models import fitting, priors as prior_tools
from judgebudget.models.indexing import as_one_judge, items_table, pool_crowd
from judgebudget.models.term import Term, TermFunction
from judgebudget.posterior.read import group
from judgebudget.posterior.write import Dims, side_by_side

if TYPE_CHECKING:
    import pymc as pm

type Draws = dict[str, np.ndarray]


# The default reference: the judge "human", where there are other judges too.
HUMAN_IF_ANY = "human, if any"
# Of `Model.settings`. Those of version 1 have no such key; `restoring` reads both.
_SETTINGS_VERSION = 2


def judges_of(table: pd.DataFrame) -> list[str]:
    """Return a table's judges, with any whose labels were all set aside."""
    return [*table["judge"].unique(), *facts_of(table).set_aside]


class Reduced(Protocol):
    """A table reduced to the arrays that a model needs."""

    @property
    def term(self) -> Term | None:
        """The user's own term, if there is one."""

    def to_dataset(self) -> xr.Dataset:
        """Store the arrays, as the group constant_data."""


class Model[Data: Reduced](ABC):
    """A model, whose `Data` is a table reduced to the arrays that it needs.

    A model writes the seven abstract methods, and can then be fitted by NUTS and by the general
    Laplace fit. `approximate`, `with_term` and `pointwise` add a fast fit, terms and LOO.
    """

    priors: Mapping[str, Any] | None
    reference: str | None
    job: ClassVar[str]
    # Laplace takes `laplace_draws`. It takes fewer, down to `fewest_draws`, where a posterior would
    # otherwise hold more than `laplace_numbers`.
    laplace_draws: ClassVar[int] = 1000
    fewest_draws: ClassVar[int] = 100
    laplace_numbers: ClassVar[int] = 20_000_000
    # Whether the raters of a reference have effects of their own. Otherwise they are one judge.
    several_references: ClassVar[bool] = False
    # Whether `for_judges` has settled the reference, and not the user.
    reference_by_default: bool = False

    @property
    def references(self) -> tuple[str, ...]:
        """The judges who are the reference, if any."""
        return () if self.reference in (None, HUMAN_IF_ANY) else names(self.reference)

    def for_judges(self, judges: Iterable[str]) -> Self:
        """Return the model with the default reference settled for these judges."""
        if self.reference != HUMAN_IF_ANY:
            return self
        model = copy.copy(self)
        known = set(judges)
        object.__setattr__(model, "reference", PEOPLE if known > {PEOPLE} else None)
        object.__setattr__(model, "reference_by_default", True)
        model.__post_init__()  # type: ignore[attr-defined]
        return model

    def _normalise(self, known_priors: list[str], *flags: str) -> None:
        """Check and freeze the priors; make the reference text and these flags plain booleans."""
        priors = frozendict(prior_tools.checked(self.priors, known_priors))
        object.__setattr__(self, "priors", priors)
        if isinstance(self.reference, list | tuple):
            raters = names(self.reference)
            only = raters[0] if len(raters) == 1 else None
            object.__setattr__(self, "reference", only or raters or None)
        elif self.reference is not None:
            object.__setattr__(self, "reference", str(self.reference))
        for name in flags:
            value = getattr(self, name)
            if value not in (True, False, None):
                raise JudgeBudgetError(f"{name} must be True or False, not {value!r}.")
            object.__setattr__(self, name, None if value is None else bool(value))

    def build(
        self,
        data: Source,
        items: Source | None = None,
        *,
        judges: Iterable[str] = (),
        term: TermFunction | None = None,
        merge: bool = True,
    ) -> "pm.Model":
        """Return the PyMC model that defines the fit. Its `linear_predictor` is a variable.

        Parameters
        ----------
        data, items, judges, term
            As in `fit`.
        merge : bool
            Merge equal verdicts into one row, which samples faster. Without it, or with a term,
            the model observes what ``fit(log_likelihood=True)`` records.

        Returns
        -------
        pymc.Model
        """
        judges = list(judges)
        model, table, known = self._tables(data, items, judges)
        prepared = model._prepared(table, known, judges, term, term is not None)
        return model.graph(prepared if merge else model.observations(prepared))

    def _tables(
        self, data: Source, items: Source | None, judges: Iterable[str]
    ) -> tuple[Self, pd.DataFrame, pd.DataFrame | None]:
        """Return the model for these data, and the tidy tables."""
        table, known = self.read(data, items)
        model = self.for_judges([*judges_of(table), *judges])
        if len(model.references) > 1 and not model.several_references:
            table, name = as_one_judge(table, model.references)
            model = replace(model, reference=name)  # type: ignore[type-var]
        return model, pool_crowd(table, [*model.references, *judges]), known

    def _prepared(
        self,
        table: pd.DataFrame,
        items: pd.DataFrame | None,
        judges: Iterable[str],
        term: TermFunction | None,
        has_term: bool,
    ) -> Data:
        parts = self.criteria(table)
        if parts:
            raise JudgeBudgetError(f"A graph is for one criterion: keep one of {listing(parts)}.")
        prepared = self.prepare(table, items, judges)
        return self.with_term(prepared, table, term) if has_term else prepared

    def from_draws(
        self,
        draws: xr.DataTree,
        data: Source,
        items: Source | None = None,
        *,
        judges: Iterable[str] = (),
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_seed: int | np.random.Generator | None = None,
    ) -> xr.DataTree:
        """Turn draws that you sampled from `build` into a posterior like that of `fit`.

        Parameters
        ----------
        draws : DataTree
            From ``pm.sample`` or `fit_laplace`, with all the model's variables.
        data, items, judges
            As they were given to `build`. A term is recognised in the draws.
        log_likelihood, posterior_predictive, random_seed
            As in `fit`.

        Returns
        -------
        DataTree
        """
        judges = list(judges)
        start = time.perf_counter()
        variables = group(draws, "posterior")
        model, table, known = self._tables(data, items, judges)
        prepared = model._prepared(table, known, judges, None, "term" in variables)
        rng = generator(random_seed)
        groups = fitting.adopted(model, prepared, draws, rng)
        pointwise = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
        method = "laplace" if "laplace" in groups else "nuts"
        return fitting.finished(
            model,
            prepared,
            groups,
            pointwise,
            method,
            random_seed,
            rng,
            start,
            [*facts_of(table).notes, fitting.ADOPTED],
        )

    def overrides(self, *methods: str) -> bool:
        """Tell whether a subclass has replaced any of these methods of the package's model."""
        return any(getattr(type(self), m) is not getattr(_stock(type(self)), m) for m in methods)

    def fit(
        self,
        data: Source,
        items: Source | None = None,
        *,
        method: str = "laplace",
        random_seed: int | np.random.Generator | None = None,
        draws: int | None = None,
        judges: Iterable[str] = (),
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        progressbar: bool = False,
        term: TermFunction | None = None,
        **sampler: Any,
    ) -> xr.DataTree:
        """Fit the model.

        Parameters
        ----------
        data : DataFrame or path
            Scores or verdicts, in any form that the readers take.
        items : DataFrame or path, optional
            All items, or for systems all answers, with their covariates.
            Items with no data yet are in the posterior too.
        method : {"laplace", "nuts"}
            Laplace needs no compilation and never imports PyMC, unless the graph is your own.
        random_seed : int or Generator, optional
            Seeds the draws.
        draws : int, optional
            Draws in each chain. Laplace has one chain. The default is lower for large fits.
        judges : iterable of str, optional
            Judges to include although they have no data yet.
        log_likelihood, posterior_predictive : bool
            Add these groups, for ``az.loo`` and predictive plots. An observation is one verdict,
            or all the scores that one judge gave one item.
        progressbar : bool
            Show the progress of NUTS.
        term : callable, optional
            Called inside the PyMC model with the table of observations. It may make variables,
            and returns what to add to each row's linear predictor. For comparisons, Laplace then
            goes through `fit_laplace`; the other models need NUTS.
        **sampler
            Passed to ``nutpie.sample``: ``chains``, ``tune``, ``target_accept`` and so on.

        Returns
        -------
        DataTree
            The same variables and coordinates under both methods.
        """
        judges = list(judges)
        one_of(method, "method", ("laplace", "nuts"))
        if draws is not None:
            whole(draws, "draws", 2)
        rng = generator(random_seed)
        start = time.perf_counter()
        model, table, known = self._tables(data, items, judges)
        pointwise = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
        parts = model.criteria(table)
        if parts:
            fit_one: Any = partial(
                model.fit,
                items=known,
                method=method,
                random_seed=rng,
                draws=draws,
                # A criterion may lack a judge, even the reference, whom the others have.
                judges=[*judges, *table["judge"].unique()],
                progressbar=progressbar,
                term=term,
                **pointwise | sampler,
            )
            return side_by_side({name: fit_one(part) for name, part in parts.items()})
        prepared = model._prepared(table, known, judges, term, term is not None)

        def graph() -> "pm.Model":
            if not model.overrides("build", "graph"):
                return model.sampled_graph(prepared)
            if not model.overrides("build"):
                return model.graph(prepared)
            return model.build(data, items, judges=judges, **({"term": term} if term else {}))  # type: ignore[arg-type]

        if method == "laplace" and sampler:
            raise JudgeBudgetError(f"{listing(sampler)} is no option of method='laplace'.")
        if method == "laplace":
            groups = fitting.by_laplace(model, prepared, graph, draws, rng)
        else:
            groups = fitting.by_nuts(
                model, prepared, graph, draws, rng, {"progress_bar": progressbar, **sampler}
            )
        notes = list(facts_of(table).notes)
        if model.overrides("graph", "build"):
            notes.append(fitting.OVERRIDDEN)
        return fitting.finished(
            model, prepared, groups, pointwise, method, random_seed, rng, start, notes
        )

    def sampled_graph(self, data: Data) -> "pm.Model":
        """Return the graph for `fit` to sample, which may lack the `derived_names`."""
        return self.graph(data)

    def stock_graph(self, data: Data) -> "pm.Model":
        """Return the package's own graph, with no term and no override."""
        return _stock(type(self)).graph(self, replace(data, term=None))  # type: ignore[type-var]

    def why_not_laplace(self) -> str | None:
        """Say why a graph other than the package's cannot be fitted at its mode, if that is so."""
        return None

    def settings(self) -> dict[str, Any]:
        """Return the model as JSON values, from which `restore` rebuilds it."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        given = {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}
        given |= {name: dict(v) for name, v in given.items() if isinstance(v, Mapping)}
        given |= {
            "version": _SETTINGS_VERSION,
            "class": _stock(type(self)).__name__,
            "priors": prior_tools.to_json(self.priors or {}),
        }
        if type(self).__name__ != given["class"]:
            given["subclass"] = type(self).__name__
        return given

    def observations(self, data: Data) -> Data:
        """Return the data in the units that LOO leaves out."""
        return data

    def read(self, data: Source, items: Source | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Read and check the user's table and items."""
        return self.tidy(data), items_table(items)

    def criteria(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split a table whose parts are to be fitted apart; return nothing if it is one whole."""
        return {}

    def fitted_groups(self, data: Data, draws: xr.Dataset, stock: bool) -> dict[str, xr.Dataset]:
        """Return further groups that decisions need. `stock` draws are the package's own work."""
        return {}

    def derived_names(self, data: Data) -> Iterable[str]:
        """Name the graph's variables that are quicker to compute from the draws than to compile."""
        return ()

    def derived(self, data: Data, draws: Draws, rng: np.random.Generator) -> Draws:
        """Compute those variables."""
        return {}

    def keeps_free_variables(self, data: Data) -> bool:
        """Tell whether NUTS stores the graph's free variables that `variables` does not name."""
        return False

    def sampler_defaults(self, data: Data) -> dict[str, Any]:
        """Return the options of NUTS."""
        return {"draws": 1000, "tune": 1000}

    def approximate(
        self, data: Data, draws: int, rng: np.random.Generator
    ) -> tuple[Draws, xr.Dataset]:
        """Return Laplace draws, and the group that holds the exact moments."""
        raise NotCoveredError("The model has no fast fit of its own.")

    def with_term(self, data: Data, table: pd.DataFrame, term: TermFunction | None) -> Data:
        """Return the data with a `Term` on the rows of its tidy table."""
        raise JudgeBudgetError(f"{type(self).__name__} takes no term.")

    def items_of_term(self, data: Data) -> tuple[str, np.ndarray] | None:
        """Return the answer's name and each observation's items, for a check on a term."""
        return None

    def term_unit(self, data: Data, draws: xr.Dataset) -> Any:
        """Return what one unit of the linear predictor is in the answer, [chain, draw, 1]."""
        return 1

    def profile(self, data: Data, moments: xr.Dataset) -> Profile | None:
        """Return the density that the Laplace fit takes as normal, for a check on that."""
        return None

    def pointwise(
        self, data: Data, draws: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the groups observed_data, log_likelihood and posterior_predictive."""
        raise JudgeBudgetError(f"{type(self).__name__} has no pointwise groups.")

    @abstractmethod
    def tidy(self, data: Source) -> pd.DataFrame:
        """Read and check the user's table."""

    @abstractmethod
    def prepare(
        self, table: pd.DataFrame, items: pd.DataFrame | None, judges: Iterable[str]
    ) -> Data:
        """Reduce a tidy table to arrays."""

    @abstractmethod
    def from_dataset(self, dataset: xr.Dataset) -> Data:
        """Read the arrays back from the group constant_data."""

    @abstractmethod
    def all_priors(self, data: Data) -> dict[str, Any]:
        """Return the priors in force: the defaults for this data, then the overrides."""

    @abstractmethod
    def variables(self, data: Data) -> Dims:
        """Return the posterior's variables and their dims."""

    @abstractmethod
    def graph(self, data: Data) -> "pm.Model":
        """Build the PyMC model."""

    @abstractmethod
    def assumptions(self, data: Data) -> list[str]:
        """State what the answer rests on."""


def _stock(kind: type) -> Any:
    """Return the package's own model that a class is, or descends from."""
    return next(parent for parent in kind.__mro__ if Model in parent.__bases__)
