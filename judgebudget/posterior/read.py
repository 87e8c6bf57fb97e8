"""Read any ArviZ posterior, the package's own or a user's."""

import json
import os
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import one_of, probability
from judgebudget.posterior.write import FORMAT_VERSION, checksum

SAMPLE_DIMS = ("chain", "draw")
# Each job, and the variable that holds its answer.
ANSWERS = {"comparisons": "quality", "systems": "system_score", "scores": "score"}
_AUXILIARY = (
    "term",
    "term_squares",
    "label_z",
    "cluster_weight",
    "pseudo_weight",
    "variance_ratio",
    "item_noise_z",
    "cell_noise_z",
    "disagreement_z",
    "reference_z",
    "score_z",
    "feature_z",
    "gap_z",
)
# Stored moments are stale once the draws are this many Monte Carlo errors away from them.
_ERRORS = 5
# Enough items to notice an edit, and few enough to cost nothing beside a fit.
_ITEMS_CHECKED = 500


def group(posterior: Any, name: str) -> xr.Dataset:
    """Return a group of a posterior, or an empty dataset if there is none."""
    if isinstance(posterior, xr.DataTree):
        # Draws from the prior alone stand in for a posterior.
        for candidate in (name, "prior") if name == "posterior" else (name,):
            if candidate in posterior.children:
                return posterior.children[candidate].to_dataset()
        posterior = posterior.to_dataset()
    if not isinstance(posterior, xr.Dataset):
        raise JudgeBudgetError(
            f"Expected a posterior (an xarray.DataTree from `fit`), not {type(posterior).__name__}."
        )
    return posterior if name == "posterior" else xr.Dataset()


def parameters(draws: xr.Dataset) -> xr.Dataset:
    """Leave out the variables that no check needs: terms by row, and plain random numbers."""
    return draws.drop_vars(_AUXILIARY, errors="ignore")


def variable(posterior: Any, name: str, *dims: str) -> xr.DataArray:
    """Return a variable with the dims (chain, draw, *dims), whatever the user called them."""
    dataset = group(posterior, "posterior")
    if name not in dataset.data_vars:
        raise JudgeBudgetError(
            f"The posterior has no variable {name!r}, only {listing(dataset.data_vars, 12)}. "
            "Name yours with var_name=."
        )
    array = dataset[name]
    if "criterion" in array.dims and "criterion" not in dims:
        one_criterion(posterior, None)
    present = [dim for dim in array.dims if dim not in SAMPLE_DIMS]
    if len(present) != len(dims) or array.ndim != len(dims) + 2:
        raise JudgeBudgetError(
            f"{name!r} has the dims {listing(array.dims)}, but needs chain, draw and one each for: "
            f"{', '.join(dims) or 'nothing else'}. Select or reduce the others yourself."
        )
    unnamed = iter(dim for dim in present if dim not in dims)
    array = array.rename({next(unnamed): dim for dim in dims if dim not in present})
    # A campaign's fit names the items or systems that are not to be in an answer.
    left_out = dataset.attrs.get("left_out")
    ranked = {"item_id", "system"} & set(dims)
    if left_out and ranked:
        (dim,) = ranked
        array = array.isel({dim: ~ids(array, dim).isin(json.loads(left_out))})
    return array.transpose(*SAMPLE_DIMS, *dims)


def arrays(dataset: xr.Dataset) -> dict[Any, Any]:
    """Return a group's variables as plain arrays."""
    return {name: array.to_numpy() for name, array in dataset.data_vars.items()}


def ids(array: xr.DataArray | xr.Dataset, dim: str) -> pd.Index:
    """Return a coordinate as text."""
    names = [str(name) for name in array[dim].to_numpy().tolist()]
    return pd.Index(names, name="item" if dim == "item_id" else dim, dtype="str")


def flat(array: xr.DataArray) -> np.ndarray:
    """Return finite draws with the chains joined into the first axis."""
    values = array.to_numpy()
    if not values.size or not np.isfinite(values).all():
        raise JudgeBudgetError(f"The draws of {array.name!r} are empty or not all finite.")
    return values.reshape(-1, *values.shape[2:])


def elements(posterior: Any, name: str) -> pd.DataFrame:
    """Return the draws of a variable with any dims, with a column for each of its elements."""
    dataset = group(posterior, "posterior")
    dims = [str(dim) for dim in dataset[name].dims] if name in dataset.data_vars else []
    dims = [dim for dim in dims if dim not in SAMPLE_DIMS]
    array = variable(posterior, name, *dims)
    names = [", ".join(parts) or name for parts in product(*(ids(array, dim) for dim in dims))]
    columns = pd.Index(names, name=", ".join(dims) or "variable")
    return pd.DataFrame(flat(array).reshape(-1, len(names)), columns=columns)


def exact_moments(posterior: Any, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the mean and sd that a Laplace fit carries, if they still describe the draws."""
    laplace = group(posterior, "laplace")
    array = variable(posterior, name, "item_id")
    if f"{name}_mean" not in laplace or not ids(laplace, "item_id").equals(ids(array, "item_id")):
        return None
    mean = laplace[f"{name}_mean"].to_numpy()
    sd = laplace[f"{name}_sd"].to_numpy()
    # A user may have rescaled or negated the draws since, and the draws are what they mean.
    some = slice(None, None, 1 + len(mean) // _ITEMS_CHECKED)
    z = (flat(array[..., some]) - mean[some]) / np.maximum(
        sd[some], 1e-6 * np.abs(mean[some]) + 1e-300
    )
    moved = np.abs(z.mean(axis=0)) > _ERRORS / np.sqrt(len(z))
    # Draws come in mirrored pairs, so only half of them inform the spread.
    moved |= np.abs((z**2).mean(axis=0) - 1) > _ERRORS * np.sqrt(
        np.maximum((z**2).var(axis=0), 2) * 2 / len(z)
    )
    return None if moved.mean() > 0.05 else (mean, sd)


def is_edited(posterior: xr.DataTree, name: str) -> bool:
    """Tell whether a user changed the values of a fit's answer, `name`. Thinning is no change."""
    stats = group(posterior, "sample_stats")
    draws = group(posterior, "posterior")[name]
    if "answer_checksum" in stats:
        at_fit, now = xr.align(stats["answer_checksum"], checksum(draws))
        return not np.allclose(at_fit, now)
    if f"{name}_mean" in group(posterior, "laplace"):
        return exact_moments(posterior, name) is None
    return False


def _interval(draws: np.ndarray, ci_prob: float) -> np.ndarray:
    tail = (1 - probability(ci_prob, "ci_prob")) / 2
    return np.quantile(np.ascontiguousarray(draws.T), [tail, 1 - tail], axis=-1)


def describe(draws: np.ndarray, index: pd.Index, ci_prob: float) -> pd.DataFrame:
    """Return the mean, sd and equal-tailed interval of each column of draws."""
    lower, upper = _interval(draws, ci_prob)
    mean = draws.mean(axis=0, dtype=float)
    sd = draws.std(axis=0, dtype=float)
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, index)


def summarise(posterior: Any, name: str, ci_prob: float) -> pd.DataFrame:
    """Describe each item, from the exact moments where there are any."""
    array = variable(posterior, name, "item_id")
    caution = array.attrs.get("caution")
    if caution:
        warn(caution)
    moments = exact_moments(posterior, name)
    if moments:
        mean, sd = moments
        half = sd * ndtri((1 + probability(ci_prob, "ci_prob")) / 2)
        columns = {"mean": mean, "sd": sd, "lower": mean - half, "upper": mean + half}
        table = pd.DataFrame(columns, ids(array, "item_id"))
        if group(posterior, "laplace").attrs.get("skewed"):
            table[["lower", "upper"]] = _interval(flat(array), ci_prob).T
    else:
        table = describe(flat(array), ids(array, "item_id"), ci_prob)
    table.attrs["assumptions"] = assumptions(posterior)
    return table


def summarise_any(posterior: Any, name: str, ci_prob: float) -> pd.DataFrame:
    """Describe each element of a variable, which need not have one for each item."""
    draws = elements(posterior, name)
    if group(posterior, "posterior")[name].ndim == len(SAMPLE_DIMS) + 1:
        return summarise(posterior, name, ci_prob)
    return describe(draws.to_numpy(), draws.columns, ci_prob)


def settings(posterior: Any) -> dict[str, Any]:
    """Return the model's settings, or nothing for a posterior from elsewhere."""
    if "judgebudget_format" not in posterior.attrs:
        return {}
    return json.loads(posterior.attrs["model"])


def criteria(posterior: Any) -> dict[str, xr.DataTree]:
    """Return the whole fit to each criterion; nothing for a fit to one."""
    names = json.loads(getattr(posterior, "attrs", {}).get("criteria", "[]"))
    return {name: posterior[f"criterion_{n}"] for n, name in enumerate(names)}


def one_criterion(posterior: Any, criterion: str | None) -> xr.DataTree:
    """Return the fit to the named criterion, which must be named if there are several."""
    fits = criteria(posterior)
    if not fits:
        fitted = group(posterior, "constant_data").attrs.get("criterion")
        if criterion is not None and criterion != fitted:
            raise JudgeBudgetError(
                f"Unknown criterion {criterion!r}: this fit has only one, "
                + (f"{fitted!r}." if fitted else "which has no name.")
            )
        return posterior
    if criterion is None:
        raise JudgeBudgetError(f"Say which criterion= (--criterion) you mean: {listing(fits)}.")
    return fits[one_of(criterion, "criterion", fits)]


def assumptions(posterior: xr.DataTree) -> list[str]:
    """List the assumptions of a fit that change its answer.

    Parameters
    ----------
    posterior : DataTree
        The result of `fit`.

    Returns
    -------
    list of str
        One sentence or two for each; empty for a posterior from the user's own model.

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> jb.assumptions(posterior)[0][:31]
    "Quality is the view of 'human'."
    """
    return json.loads(posterior.attrs.get("assumptions", "[]"))


def load_posterior(path: str | os.PathLike[str]) -> xr.DataTree:
    """Load a posterior that was saved with ``posterior.to_netcdf(path)``.

    Parameters
    ----------
    path : path
        The netCDF file.

    Returns
    -------
    DataTree
        The posterior, wholly in memory.

    Examples
    --------
    >>> posterior = jb.SystemModel().fit("eval.csv", random_seed=1)
    >>> posterior.to_netcdf("fit.nc")
    >>> jb.leaderboard(jb.load_posterior("fit.nc")).equals(jb.leaderboard(posterior))
    True
    """
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        reason = "it is no saved posterior" if os.path.exists(path) else "there is no such file"
        raise JudgeBudgetError(f"Cannot read {path}: {reason}.") from error
    if tree.attrs.get("judgebudget_format", 0) > FORMAT_VERSION:
        raise JudgeBudgetError(f"{path} was saved by a newer judgebudget: upgrade to open it.")
    return tree


def job_of(posterior: Any) -> str:
    """Name the job that a posterior is about, by the variable that holds its answer."""
    variables = group(posterior, "posterior").data_vars
    for job, answer in ANSWERS.items():
        if answer in variables:
            return job
    names = " or ".join(map(repr, ANSWERS.values()))
    raise JudgeBudgetError(
        f"The posterior has no variable {names}, only {listing(variables, 12)}. Name yours with "
        "var_name=."
    )


def answer_name(posterior: Any) -> str:
    """Name the variable that holds a posterior's answer."""
    return ANSWERS[job_of(posterior)]
