"""ArviZ's own plots of a fit, each as a matplotlib figure that fits a report."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from judgebudget.plots import style
from judgebudget.posterior.read import SAMPLE_DIMS, elements, group, parameters

# A report has room for a row of the answer's elements, and one of parameters.
_PANELS_IN_A_ROW = 3
# The size of a panel in inches.
_WIDTH, _HEIGHT = 3.3, 2.3
# The search for the lowest ESS looks at so many elements of the answer.
_MOST_ELEMENTS = 300
# So many replicates show their spread.
_REPLICATES = 40
# A heavy-tailed prior is shown up to so many ranges of the posterior beyond it.
_PRIOR_REACH = 4


def _figure(plot: Callable[..., Any], n_panels: int, *arguments: Any, **options: Any) -> Figure:
    """Call an ArviZ plot. Its figure is taken from pyplot, so that a notebook does not show it."""
    from matplotlib import pyplot

    n_rows = math.ceil(n_panels / _PANELS_IN_A_ROW)
    size = (_WIDTH * min(n_panels, _PANELS_IN_A_ROW), _HEIGHT * n_rows)
    if n_panels == 1:
        size = style.size(rows=10)
    with warnings.catch_warnings(action="ignore"):
        collection = plot(
            *arguments,
            backend="matplotlib",
            figure_kwargs={"figsize": size, "layout": "constrained"},
            **options,
        )
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    return figure


def slowest_to_mix(fit: xr.DataTree, name: str) -> xr.Dataset:
    """Return the answer's elements, and the scalar parameters, that have the lowest bulk ESS."""
    import arviz as az

    posterior = parameters(group(fit, "posterior"))
    shape = tuple(posterior.sizes[dim] for dim in SAMPLE_DIMS)
    answer = elements(fit, name)
    answer = answer.iloc[:, :: 1 + answer.shape[1] // _MOST_ELEMENTS]
    scalars = [str(n) for n, draws in posterior.items() if draws.ndim == 2 and n != name]
    others = pd.DataFrame({n: elements(fit, n)[n] for n in scalars})
    chosen = {}
    for table in (answer, others):
        table = table.loc[:, table.nunique() > 1]
        if table.empty:
            continue
        draws = xr.DataArray(table.to_numpy().reshape(*shape, -1), dims=(*SAMPLE_DIMS, "element"))
        slowest = np.argsort(az.ess(draws).to_numpy())[:_PANELS_IN_A_ROW]
        for at, title in zip(slowest, style.labels(table.columns[slowest])):
            # A group of a DataTree cannot hold a name with a slash.
            chosen[title.replace("/", "\u2215") + " "] = draws[..., at]
    return xr.Dataset(chosen, {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, shape)})


def trace(draws: xr.Dataset) -> Figure:
    """Plot each chain's draws."""
    import arviz as az

    tree = xr.DataTree.from_dict({"posterior": draws})
    return _figure(az.plot_trace, len(draws), tree, col_wrap=_PANELS_IN_A_ROW)


def rank(draws: xr.Dataset) -> Figure:
    """Plot how far each chain's ranks are from uniform."""
    import arviz as az

    tree = xr.DataTree.from_dict({"posterior": draws})
    return _figure(az.plot_rank, len(draws), tree, col_wrap=_PANELS_IN_A_ROW)


def energy(fit: xr.DataTree) -> Figure:
    """Plot the distributions of the energy and of its transitions."""
    import arviz as az

    return _figure(az.plot_energy, 2, fit)


def prior_against_posterior(draws: xr.DataTree) -> Figure:
    """Plot the distribution functions, which a heavy tail does not flatten as it does a density."""
    import arviz as az

    posterior = group(draws, "posterior")
    prior = group(draws, "prior")
    figure = _figure(
        az.plot_prior_posterior, len(posterior), draws, kind="ecdf", col_wrap=_PANELS_IN_A_ROW
    )
    for ax, name in zip(figure.axes, posterior):
        low, high = np.quantile(posterior[name], [0, 1])
        reach = _PRIOR_REACH * (high - low)
        prior_low, prior_high = np.quantile(prior[name], [0.01, 0.95])
        ax.set_xlim(np.clip(prior_low, low - reach, low), np.clip(prior_high, high, high + reach))
    return figure


def replicated_name(fit: xr.DataTree) -> str | None:
    """Name the first observed variable that has replicates, if any has."""
    replicates = group(fit, "posterior_predictive")
    return next((str(name) for name in group(fit, "observed_data") if name in replicates), None)


def predictive(fit: xr.DataTree, name: str) -> Figure:
    """Plot the data against their replicates, in the way that suits their values."""
    import arviz as az

    replicates = group(fit, "posterior_predictive")
    if (
        np.isin(group(fit, "observed_data")[name], (0, 1)).all()
        and replicates[name].isin((0, 1)).all()
    ):
        return _figure(az.plot_ppc_pava, 1, fit, var_names=[name])
    if len(np.unique(replicates[name].isel(draw=[0]))) <= 2:  # The data have ties or fractions.
        return _figure(az.plot_ppc_tstat, 1, fit, var_names=[name], t_stat="mean")
    count = min(_REPLICATES, replicates.sizes["chain"] * replicates.sizes["draw"])
    return _figure(az.plot_ppc_dist, 1, fit, var_names=[name], kind="ecdf", num_samples=count)


def pareto_k(fit: xr.DataTree, name: str) -> Figure:
    """Plot each observation's Pareto k, from leave-one-out cross-validation."""
    import arviz as az

    with warnings.catch_warnings(action="ignore"):
        loo = az.loo(fit, pointwise=True, var_name=name)
    return _figure(az.plot_khat, 1, loo, visuals={"hlines": True})
