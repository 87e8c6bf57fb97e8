"""Sample a PyMC model with nutpie, and say when the chains did not converge."""

import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from judgebudget.errors import JudgeBudgetError, warn

if TYPE_CHECKING:
    import pymc as pm

# The bounds that Vehtari et al. (2021) recommend for four chains.
MAX_RHAT = 1.01
MIN_ESS = 400


def sample(
    model: "pm.Model", names: list[str], rng: np.random.Generator, **options: Any
) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """Return the draws of the named variables, and the sampler's statistics."""
    import nutpie
    import pytensor

    # With fast maths, code from the cache rounds otherwise than code just compiled, and so the same
    # seed would give other chains the second time.
    with pytensor.config.change_flags(numba__fastmath=False):
        compiled = nutpie.compile_pymc_model(model, var_names=names)
    start = time.perf_counter()
    try:
        trace = nutpie.sample(compiled, seed=int(rng.integers(2**31)), save_warmup=False, **options)
    except (RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise JudgeBudgetError(
            f"NUTS could not run with these priors and options: {error}"
        ) from error
    # nutpie answers Ctrl-C with the draws so far, of which there may be none.
    drawn = trace["posterior"].to_dataset() if "posterior" in trace.children else xr.Dataset()
    if drawn.sizes.get("draw", 0) < options["draws"] or drawn[names[0]].isnull().any():
        raise KeyboardInterrupt
    stats = storable(trace["sample_stats"].to_dataset())
    stats.attrs["sampling_seconds"] = time.perf_counter() - start
    return {name: trace["posterior"][name].to_numpy() for name in names}, stats


def storable(stats: xr.Dataset) -> xr.Dataset:
    """Keep those of a sampler's statistics that are one number for each draw."""
    plain = (a.dims == ("chain", "draw") and a.dtype.kind in "fiub" for a in stats.values())
    return stats[[name for name, kept in zip(stats, plain) if kept]].drop_attrs()


def convergence(draws: xr.Dataset) -> tuple[float, float]:
    """Return the largest R-hat and the smallest bulk ESS, leaving out what is held constant."""
    import arviz as az

    columns = []
    for array in draws.data_vars.values():
        values = array.transpose("chain", "draw", ...).to_numpy()
        values = values.reshape(*values.shape[:2], -1)
        columns.append(values[..., np.ptp(values, axis=(0, 1)) > 0])
    joined = xr.DataArray(np.concatenate(columns, axis=-1), dims=("chain", "draw", "column"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rhat = float(az.rhat(joined).max()) if joined.sizes["chain"] > 1 else np.nan
        return rhat, float(az.ess(joined, method="bulk").min())


def check(draws: xr.Dataset, stats: xr.Dataset) -> None:
    """Record the convergence figures in `stats`, and warn if any falls short."""
    rhat, ess = convergence(draws)
    divergences = int(stats["diverging"].sum())
    stats.attrs |= {"max_rhat": rhat, "min_ess": ess}
    if not (rhat <= MAX_RHAT and ess >= MIN_ESS and divergences == 0):
        warn(
            f"NUTS did not converge: R-hat {rhat:.3f} (at most {MAX_RHAT}), bulk ESS {ess:.0f} "
            f"(at least {MIN_ESS}), {divergences} divergences (none). Raise draws= and tune=, or "
            "target_accept= against divergences."
        )
