"""Assemble the DataTree that `fit` returns."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

FORMAT_VERSION = 5

type Dims = Mapping[str, tuple[str, ...]]


def labels(names: Any) -> np.ndarray:
    """Return ids in the form that netCDF can store as a coordinate."""
    return np.array(list(names), dtype=object)


def sampled(draws: Mapping[str, np.ndarray], dims: Dims, data: xr.Dataset) -> xr.Dataset:
    """Label arrays whose first two axes are chain and draw with the coordinates of the data."""
    dataset = xr.Dataset(
        {name: (("chain", "draw", *dims[name]), values) for name, values in draws.items()},
        attrs={"sample_dims": ["chain", "draw"]},
    )
    return dataset.assign_coords(
        {dim: data[dim] if dim in data.coords else np.arange(n) for dim, n in dataset.sizes.items()}
    )


def checksum(draws: xr.DataArray) -> xr.DataArray:
    """Reduce [chain, draw, item] to [chain, draw], in a way that any edit is likely to change."""
    return (draws * np.sqrt(1 + np.arange(draws.shape[-1]))).sum(draws.dims[2:])


def graph_dims(model: Any, draws: Mapping[str, np.ndarray]) -> tuple[Dims, xr.Dataset]:
    """Return the dims of a PyMC model's variables, and their coordinates, for `sampled`."""
    dims = {}
    for name, values in draws.items():
        given = dict(enumerate(model.named_vars_to_dims.get(name, ())))
        dims[name] = tuple(
            given.get(axis) or f"{name}_dim_{axis}" for axis in range(values.ndim - 2)
        )
    coords = {dim: np.array(names) for dim, names in model.coords.items() if names is not None}
    return dims, xr.Dataset(
        coords={
            dim: labels(names.tolist()) if names.dtype.kind == "U" else names
            for dim, names in coords.items()
        }
    )


def assemble(
    groups: Mapping[str, xr.Dataset],
    *,
    method: str,
    settings: Mapping[str, Any],
    assumptions: list[str],
    random_seed: Any,
    seconds: float,
) -> xr.DataTree:
    """Join the groups under root attrs that say how the posterior was made."""
    digest = hashlib.sha256()
    for values in groups["constant_data"].variables.values():
        array = values.to_numpy()
        digest.update(
            repr(array.tolist()).encode()
            if array.dtype == object
            else np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        )
    tree = xr.DataTree.from_dict(dict(groups))
    tree.attrs = {
        "judgebudget_format": FORMAT_VERSION,
        "method": method,
        "model": json.dumps(settings),
        "assumptions": json.dumps(assumptions),
        "data_hash": digest.hexdigest()[:16],
        "random_seed": str(random_seed) if isinstance(random_seed, int | np.integer) else "none",
        "seconds": seconds,
    }
    return tree


def side_by_side(fits: Mapping[str, xr.DataTree]) -> xr.DataTree:
    """Join fits to several criteria. Each stays whole; `posterior` has their main variable."""
    first = next(iter(fits.values()))
    names = xr.DataArray(labels(fits), dims="criterion")
    main = next(iter(first["posterior"].data_vars))
    count = min(fit["posterior"].sizes["draw"] for fit in fits.values())
    parts = [fit["posterior"].to_dataset()[main][:, :count] for fit in fits.values()]
    draws = xr.concat(parts, names, join="outer")
    tree = xr.DataTree.from_dict(
        {"posterior": draws.transpose("chain", "draw", ...).to_dataset()}
        | {f"criterion_{n}": fit for n, fit in enumerate(fits.values())}
    )
    stated = dict.fromkeys(
        text for fit in fits.values() for text in json.loads(fit.attrs["assumptions"])
    )
    tree.attrs = first.attrs | {
        "criteria": json.dumps(list(fits)),
        "assumptions": json.dumps(list(stated)),
    }
    return tree


def leave_out(posterior: xr.DataTree, ids: list[str], stated: list[str]) -> None:
    """Keep some items or systems out of every answer, and add to the assumptions."""
    if ids:
        posterior["posterior"].attrs["left_out"] = json.dumps(ids)
    posterior.attrs["assumptions"] = json.dumps(json.loads(posterior.attrs["assumptions"]) + stated)


def without_texts(posterior: xr.DataTree) -> xr.DataTree:
    """Return a fit without its questions, answers, contexts and reasons."""
    return xr.DataTree.from_dict(
        {path: node for path, node in posterior.to_dict().items() if not path.endswith("/texts")}
    )
