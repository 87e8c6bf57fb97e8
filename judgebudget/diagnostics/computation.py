"""Checks that the draws represent the posterior."""

import numpy as np
import xarray as xr

from judgebudget.diagnostics.context import Finding, FitContext, graded
from judgebudget.inference.nuts import MAX_RHAT, MIN_ESS, convergence
from judgebudget.posterior.read import group

_NO_CHAINS = Finding("n/a", "Laplace draws are independent, so there are no chains to check.")
_NOT_LAPLACE = Finding("n/a", "This is not a Laplace fit.")


def chains(context: FitContext) -> dict[str, Finding]:
    """Check R-hat, bulk ESS, divergences and energy."""
    names = ("r_hat", "ess", "divergences", "energy")
    if context.laplace:
        return dict.fromkeys(names, _NO_CHAINS)
    import arviz as az

    found = dict.fromkeys(names, Finding("n/a", "The sampler's statistics do not record it."))
    rhat, ess = convergence(context.draws)
    longer = "Raise draws= and tune=."
    found["r_hat"] = (
        graded(f"The largest R-hat is {rhat:.3f}.", longer, rhat > MAX_RHAT, rhat > 1.05)
        if not np.isnan(rhat)
        else Finding("n/a", "R-hat needs several chains. Sample with chains=4.")
    )
    found["ess"] = graded(
        f"The smallest bulk ESS is {ess:.0f}.", longer, not ess >= MIN_ESS, ess < 100
    )
    stats = group(context.posterior, "sample_stats")
    if "diverging" in stats:
        count = int(stats["diverging"].sum())
        advice = "Raise target_accept=, or tighten the spreads' priors."
        found["divergences"] = graded(
            f"{count} divergences.", advice, count, stats["diverging"].mean() > 0.01
        )
    if "energy" in stats:
        bfmi = float(np.min(az.bfmi(stats["energy"])))
        advice = "The sampler is slow to cross the tails: tighten the spreads' priors."
        found["energy"] = graded(
            f"The smallest E-BFMI is {bfmi:.2f}.", advice, bfmi < 0.3, bfmi < 0.1
        )
    return found


def laplace_convergence(context: FitContext) -> Finding:
    """Check that the search ended at a mode."""
    if not context.laplace:
        return _NOT_LAPLACE
    attrs = group(context.posterior, "laplace").attrs
    ended = "found the mode" if attrs["converged"] else "found no clear mode"
    found = f"Newton's method {ended} in {attrs['iterations']} steps."
    return graded(found, "Use method='nuts'.", False, not attrs["converged"])


def laplace_importance(context: FitContext) -> Finding:
    """Check by Pareto-smoothed importance sampling that the normal is near the posterior."""
    if not context.laplace:
        return _NOT_LAPLACE
    import arviz  # noqa: F401  (registers the accessor)

    ratios, points = context.model.log_importance(context.data, np.random.default_rng(0))
    ratios = xr.DataArray(np.nan_to_num(ratios - np.nanmax(ratios), nan=-700), dims="draw")
    try:
        smoothed, shape = (-ratios).azstats.psislw(dim="draw")
    except ValueError:  # One draw holds all the weight, so there is no tail to fit.
        smoothed, shape = ratios, np.inf
    weights = np.exp(smoothed - smoothed.max()).to_numpy()
    effective = weights.sum() ** 2 / (weights**2).sum()
    efficiency = effective / len(weights)
    moved = np.average(points, axis=0, weights=weights) - points.mean(axis=0)
    shift = np.median(np.abs(moved) / points.std(axis=0))
    return graded(
        f"Importance sampling has a Pareto k of {float(shape):.2f} and an efficiency of "
        f"{efficiency:.0%}, and moves the median mean by {shift:.2f} sd.",
        "The normal misses part of the joint posterior. With many items each one's interval may "
        "still be right: fit with method='nuts' and see compare_fits.",
        # Weights that are nearly equal cannot have a tail that matters, whatever its shape.
        efficiency < 0.05 or (shape > 0.7 and efficiency < 0.5) or shift > 0.2 + effective**-0.5,
    )
