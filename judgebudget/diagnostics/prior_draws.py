"""Draws from a fit's priors, beside the posterior's, without compiling its graph."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.errors import JudgeBudgetError
from judgebudget.models.fitted import FitContext, priors
from judgebudget.posterior.read import group

# Two rows of panels.
_MOST_VARIABLES = 6
_DRAWS = 1000
# The families that the Laplace fit covers, with PyMC's names for their parameters.
_SAMPLERS: dict[str, Callable[..., Any]] = {
    "Normal": lambda rng, mu=0, sigma=1: rng.normal(mu, sigma, _DRAWS),
    "LogNormal": lambda rng, mu=0, sigma=1: rng.lognormal(mu, sigma, _DRAWS),
    "HalfNormal": lambda rng, sigma=1: abs(rng.normal(0, sigma, _DRAWS)),
    "HalfStudentT": lambda rng, nu, sigma=1: sigma * abs(rng.standard_t(nu, _DRAWS)),
    "Exponential": lambda rng, lam=1: rng.exponential(1 / lam, _DRAWS),
    "Gamma": lambda rng, alpha, beta: rng.gamma(alpha, 1 / beta, _DRAWS),
    "InverseGamma": lambda rng, alpha, beta: beta / rng.gamma(alpha, size=_DRAWS),
}


def prior_and_posterior(fit: xr.DataTree) -> xr.DataTree | None:
    """Return both groups for some variables that are one number; None if no prior is known.

    A group `prior` in the fit comes first. Otherwise the priors that it records are drawn from.
    """
    posterior = group(fit, "posterior")
    scalars = [name for name, draws in posterior.items() if draws.ndim == 2 and np.ptp(draws.data)]
    prior = group(fit, "prior") or _from_recorded_priors(fit, scalars)
    names = [name for name in scalars if name in prior][:_MOST_VARIABLES]
    if not names:
        return None
    return xr.DataTree.from_dict({"prior": prior[names], "posterior": posterior[names]})


def _from_recorded_priors(fit: xr.DataTree, names: list[Any]) -> xr.Dataset:
    if FitContext(fit).model is None:
        return xr.Dataset()
    try:
        recorded = priors(fit)
    except JudgeBudgetError:  # An earlier release made the fit, with other defaults.
        return xr.Dataset()
    rng = np.random.default_rng(0)
    draws = {}
    for name in names:
        prior = recorded.get(name)
        if prior is not None and prior.distribution in _SAMPLERS:
            with suppress(TypeError):  # PyMC has other ways to state these, such as tau.
                values = _SAMPLERS[prior.distribution](rng, **prior.parameters)
                draws[name] = ("chain", "draw"), values[None]
    return xr.Dataset(draws, {"chain": [0], "draw": np.arange(_DRAWS)})
