"""Checks that the draws represent the posterior."""

import numpy as np

from judgebudget.diagnostics.findings import Finding, graded
from judgebudget.inference.nuts import MAX_RHAT, MIN_ESS, convergence
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import group, parameters

_NO_CHAINS = Finding("n/a", "Laplace draws are independent, so there are no chains to check.")
_NOT_LAPLACE = Finding("n/a", "This is not a Laplace fit.")


def chains(context: FitContext) -> dict[str, Finding]:
    """Check R-hat, bulk ESS, divergences and energy."""
    names = ("r_hat", "ess", "divergences", "energy")
    if context.laplace:
        return dict.fromkeys(names, _NO_CHAINS)
    import arviz as az

    findings = dict.fromkeys(names, Finding("n/a", "The sampler's statistics do not record it."))
    rhat, ess = convergence(parameters(context.draws))
    longer = "Raise draws= and tune=."
    findings["r_hat"] = (
        graded(f"The largest R-hat is {rhat:.3f}.", longer, rhat > MAX_RHAT, rhat > 1.05)
        if not np.isnan(rhat)
        else Finding("n/a", "R-hat needs several chains. Sample with chains=4.")
    )
    findings["ess"] = graded(
        f"The smallest bulk ESS is {ess:.0f}.", longer, not ess >= MIN_ESS, ess < 100
    )
    stats = group(context.posterior, "sample_stats")
    if "diverging" in stats:
        count = int(stats["diverging"].sum())
        advice = "Raise target_accept=, or tighten the spreads' priors."
        findings["divergences"] = graded(
            f"{count} divergences.", advice, count, stats["diverging"].mean() > 0.01
        )
    if "energy" in stats:
        bfmi = float(np.min(az.bfmi(stats["energy"])))
        advice = "The sampler is slow to cross the tails: tighten the spreads' priors."
        findings["energy"] = graded(
            f"The smallest E-BFMI is {bfmi:.2f}.", advice, bfmi < 0.3, bfmi < 0.1
        )
    return findings


def laplace_convergence(context: FitContext) -> Finding:
    """Check that the search ended at a mode."""
    if not context.laplace:
        return _NOT_LAPLACE
    attrs = group(context.posterior, "laplace").attrs
    ended = "found the mode" if attrs["converged"] else "found no clear mode"
    detail = attrs.get("trouble", f"Newton's method {ended}.")
    return graded(detail, "Use method='nuts'.", False, not attrs["converged"])


def laplace_importance(context: FitContext) -> Finding:
    """Check that the normal is near the posterior, in the directions that matter."""
    if not context.laplace:
        return _NOT_LAPLACE
    moments = group(context.posterior, "laplace")
    if "finding" in moments.attrs:
        detail = moments.attrs["finding"]
        poor = not moments.attrs["trusted"]
    else:
        profile = context.model.profile(context.data, moments)
        if profile is None:
            return Finding("n/a", "This model has no such check. See compare_fits.")
        detail, poor = profile.verdict()
    return graded(
        detail, "The normal is a poor fit: use method='nuts', and see compare_fits.", poor
    )
