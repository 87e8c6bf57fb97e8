"""The groups of a posterior: by Laplace, by NUTS, or from a user's own draws."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.errors import JudgeBudgetError, NotCoveredError, listing, warn
from judgebudget.inference import laplace, nuts
from judgebudget.io.checks import LIMITS, whole, within_limit
from judgebudget.models import term as user_term
from judgebudget.posterior.read import arrays, group, parameters
from judgebudget.posterior.write import assemble, checksum, graph_dims, sampled

type Groups = dict[str, xr.Dataset]

ADOPTED = "The analyst sampled these draws. Checks and plans assume the package's own likelihood."
OVERRIDDEN = (
    "The analyst changed the model's graph. Checks and plans assume the package's own likelihood."
)
# Default draws are lowered to keep each chain of NUTS to about this many numbers.
_NUTS_NUMBERS = 5e6


def _width(model: Any, data: Any, constant: xr.Dataset) -> int:
    """Return how many numbers one draw holds."""
    sizes = (np.prod([constant.sizes[d] for d in dims]) for dims in model.variables(data).values())
    return int(sum(sizes)) + (int(data.term.observation.max()) if data.term else 0)


def _is_custom(model: Any, data: Any) -> bool:
    return data.term is not None or model.overrides("graph", "build")


def _from_graph(
    model: Any,
    data: Any,
    graph: Any,
    constant: xr.Dataset,
    draw: Callable[[list[str]], dict[str, np.ndarray]],
    rng: np.random.Generator,
) -> xr.Dataset:
    """Draw the package's variables and the user's, as [chain, draw, ...], and label them."""
    dims = dict(model.variables(data))
    later = list(model.derived_names(data))
    if model.overrides("graph", "build"):
        later = [name for name in later if name not in graph.named_vars]
    stock = model.stock_graph(data).named_vars if _is_custom(model, data) else graph.named_vars
    added = [rv.name for rv in graph.unobserved_RVs if rv.name not in stock]
    if model.keeps_free_variables(data):  # A prior may bring variables of its own.
        added += [rv.name for rv in graph.free_RVs if rv.name not in (*dims, *added)]
    lacking = [name for name in dims if name not in (*graph.named_vars, *later)]
    if lacking:
        raise JudgeBudgetError(f"The graph lacks {listing(lacking)}, which a posterior needs.")
    values = draw([name for name in (*dims, *added) if name not in later])
    values = (model.derived(data, values, rng) if later else {}) | values
    added_dims, coords = graph_dims(graph, {name: values[name] for name in added})
    coords = coords.drop_vars(list(constant.coords), errors="ignore").assign_coords(constant.coords)
    return sampled({name: values[name] for name in (*dims, *added)}, {**dims, **added_dims}, coords)


def by_laplace(
    model: Any, data: Any, graph: Callable[[], Any], draws: int | None, rng: np.random.Generator
) -> Groups:
    """Use the model's own fast fit, or the general one for what that does not cover."""
    constant = data.to_dataset()
    groups: Groups = {"constant_data": constant}
    dims = model.variables(data)
    width = _width(model, data, constant)
    fewest = np.clip(LIMITS["stored draws"] // width, 100, model.fewest_draws)
    count = draws or int(np.clip(model.laplace_numbers // width, fewest, model.laplace_draws))
    within_limit("stored draws", count * width, "Lower draws=.")
    try:
        if _is_custom(model, data):
            raise NotCoveredError(
                "The Laplace fit does not cover a term or a graph of your own: use method='nuts'."
            )
        values, groups["laplace"] = model.approximate(data, count, rng)
    except NotCoveredError as error:
        reason = model.why_not_laplace()
        if reason:
            raise JudgeBudgetError(
                f"{error} A general Laplace fit would be wrong here, since {reason}."
            ) from None

        def draw(names: list[str]) -> dict[str, np.ndarray]:
            values, groups["laplace"] = laplace.approximate(built, names, count, rng)
            return {name: array[None] for name, array in values.items()}

        built = graph()
        posterior = _from_graph(model, data, built, constant, draw, rng)
        return groups | {
            "posterior": posterior,
            "laplace": xr.Dataset(attrs=groups["laplace"].attrs),
        }
    ended = groups["laplace"].attrs
    if not ended["converged"]:
        trouble = ended.get("trouble", "The Laplace fit did not find a clear mode.")
        warn(f"{trouble} Check it with method='nuts'.")
    return groups | {"posterior": sampled({n: values[n][None] for n in dims}, dims, constant)}


def by_nuts(
    model: Any,
    data: Any,
    graph: Callable[[], Any],
    draws: int | None,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> Groups:
    """Sample the graph."""
    constant = data.to_dataset()
    groups: Groups = {"constant_data": constant}
    options = {**model.sampler_defaults(data), "chains": 4, **options}
    width = _width(model, data, constant)
    options["draws"] = draws or int(np.clip(_NUTS_NUMBERS // width, 1000, options["draws"]))
    total = whole(options["chains"], "chains") * options["draws"]
    within_limit("stored draws", total * width, "Lower draws=, or use method='laplace'.")

    def draw(names: list[str]) -> dict[str, np.ndarray]:
        values, groups["sample_stats"] = nuts.sample(built, names, rng, **options)
        return values

    built = graph()
    groups["posterior"] = _from_graph(model, data, built, constant, draw, rng)
    nuts.check(parameters(groups["posterior"]), groups["sample_stats"])
    answer = next(iter(groups["posterior"].data_vars.values()))
    groups["sample_stats"]["answer_checksum"] = checksum(answer)
    return groups


def adopted(model: Any, data: Any, draws: Any, rng: np.random.Generator) -> Groups:
    """Check that a user's draws are of this model and these data, and take them over."""
    constant = data.to_dataset()
    variables = group(draws, "posterior")
    dims = model.variables(data)
    later = [name for name in model.derived_names(data) if name not in variables]
    lacking = [name for name in dims if name not in (*variables, *later)]
    if lacking:
        raise JudgeBudgetError(
            f"The draws lack {listing(lacking)}: sample all of this model's `build`."
        )
    for dim in {dim for names in dims.values() for dim in names}:
        if variables[dim].to_numpy().tolist() != constant[dim].to_numpy().tolist():
            raise JudgeBudgetError(f"The draws are of other data: their {dim} differs.")
    variables = variables.drop_vars(["linear_predictor", "cell_mean"], errors="ignore").drop_attrs()
    derived = model.derived(data, arrays(variables), rng) if later else {}
    variables = variables.assign(
        {name: (("chain", "draw", *dims[name]), derived[name]) for name in later}
    )
    variables = variables[[*dims, *(name for name in variables.data_vars if name not in dims)]]
    variables = variables.assign_coords(
        {dim: constant[dim] for dim in constant.coords if dim in variables.dims}
    )
    groups = {
        "constant_data": constant,
        "posterior": variables.assign_attrs(sample_dims=["chain", "draw"]),
    }
    stats = group(draws, "sample_stats")
    if stats:
        groups["sample_stats"] = nuts.storable(stats)
    attrs = group(draws, "laplace").attrs
    if "finding" in attrs:
        groups["laplace"] = xr.Dataset(attrs=attrs)
    return groups


def _add_item_effects(model: Any, data: Any, posterior: xr.Dataset) -> list[str]:
    """Where a term is about the items, add the answer with it, and return what to say of that."""
    layout = model.items_of_term(data)
    if layout is None:
        return []
    name, items = layout
    effects = user_term.item_effects(posterior["term"], items, posterior.sizes["item_id"])
    if effects is None:
        return []
    posterior[f"{name}_with_term"] = posterior[name] + model.term_unit(data, posterior) * effects
    posterior[name].attrs["caution"] = user_term.caution(name)
    return [user_term.caution(name)]


def finished(
    model: Any,
    data: Any,
    groups: Groups,
    pointwise: Mapping[str, bool],
    method: str,
    random_seed: Any,
    rng: np.random.Generator,
    start: float,
    notes: list[str],
) -> xr.DataTree:
    """Add the groups that follow from the draws, and join them all."""
    groups |= model.fitted_groups(data, groups["posterior"], not {ADOPTED, OVERRIDDEN} & {*notes})
    seconds = time.perf_counter() - start
    if any(pointwise.values()):
        extra = model.pointwise(model.observations(data), groups["posterior"], rng)
        groups |= {name: dataset for name, dataset in extra.items() if pointwise.get(name, True)}
    stated = model.assumptions(data)
    if data.term is not None:
        stated += [user_term.STATED, *_add_item_effects(model, data, groups["posterior"])]
    return assemble(
        groups,
        method=method,
        settings=model.settings(),
        assumptions=stated + notes,
        random_seed=random_seed,
        seconds=seconds,
    )
