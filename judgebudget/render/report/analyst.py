"""The sections for the analyst: the checks and plots that a fit allows, and how to get the rest."""

from functools import partial

import pandas as pd
import xarray as xr

from judgebudget.decisions.purpose import Purpose
from judgebudget.diagnostics.laplace_against_nuts import compare_fits
from judgebudget.diagnostics.prior_draws import prior_and_posterior
from judgebudget.models.fitted import FitContext
from judgebudget.plots import with_arviz
from judgebudget.plots.checks import plot_calibration, plot_fit_comparison
from judgebudget.posterior.read import criteria, group, settings
from judgebudget.render.document import (
    Chart,
    Checks,
    Code,
    Document,
    Figure,
    Heading,
    Paragraph,
    Table,
)

# Each criterion has half a dozen plots, which take a second or two.
_MOST_CRITERIA = 4


def describe(posterior: xr.DataTree, name: str, checks: pd.DataFrame) -> Document:
    """Return the section on a fit whose answer is the variable `name`."""
    fits = criteria(posterior) or {"": posterior}
    method = "Laplace" if FitContext(next(iter(fits.values()))).laplace else "sampling"
    document: Document = [
        Heading("Diagnostics"),
        Paragraph(f"For the analyst. The model was fitted by {method}.", "note"),
        Checks(checks[checks["status"] != "n/a"]),
    ]
    hints: Document = []
    for criterion, fit in list(fits.items())[:_MOST_CRITERIA]:
        blocks = [*_chains(fit, name), *_priors(fit), *_predictive(fit), *_pareto_k(fit)]
        if criterion:
            document.append(Heading(criterion, level=2))
        document += [block for block in blocks if not isinstance(block, Code)]
        hints += [block for block in blocks if isinstance(block, Code) and block not in hints]
    if len(fits) > _MOST_CRITERIA:
        rest = f"These are {_MOST_CRITERIA} of {len(fits)} criteria. --criterion picks another."
        document.append(Paragraph(rest, "note"))
    if hints:
        document += [Heading("What this fit does not hold", level=2), *hints]
    return document


def _how_to(fit: xr.DataTree, plots: str, argument: str, flag: str, pymc_call: str) -> Code:
    """Say how to get some plots: by an `argument` or a `flag`, or else by a `pymc_call`."""
    if settings(fit):
        return Code(f"For {plots}, give {flag}, or:", f"model.fit(..., {argument})")
    return Code(f"For {plots}:", pymc_call)


def _chains(fit: xr.DataTree, name: str) -> Document:
    if FitContext(fit).laplace:
        plots = "trace, rank and energy plots"
        return [_how_to(fit, plots, 'method="nuts"', "--method nuts", "idata = pm.sample()")]
    watched = with_arviz.slowest_to_mix(fit, name)
    document: Document = [
        Chart(
            "Traces of the answer and of the parameters, those with the lowest ESS first",
            partial(with_arviz.trace, watched),
        )
    ]
    if watched.sizes["chain"] > 1:
        caption = "Ranks: each chain should stay near zero"
        document.append(Chart(caption, partial(with_arviz.rank, watched)))
    if "energy" in group(fit, "sample_stats"):
        caption = "Energy: the two curves should be about equally wide"
        document.append(Chart(caption, partial(with_arviz.energy, fit)))
    return document


def _priors(fit: xr.DataTree) -> Document:
    draws = prior_and_posterior(fit)
    if draws is None:
        pymc_call = "idata.update(pm.sample_prior_predictive())"
        if settings(fit):
            pymc_call = (
                'fit["prior"] = pm.sample_prior_predictive(model=model.build(data))["prior"]'
            )
        return [Code("For prior against posterior, add draws from the prior:", pymc_call)]
    caption = "Prior against posterior, for the parameters that are one number"
    return [Chart(caption, partial(with_arviz.prior_against_posterior, draws))]


def _predictive(fit: xr.DataTree) -> Document:
    document: Document = []
    if FitContext(fit).model:
        document.append(Figure("Predictive calibration", partial(plot_calibration, fit)))
    name = with_arviz.replicated_name(fit)
    if name is None:
        pymc_call = "pm.sample_posterior_predictive(idata, extend_inferencedata=True)"
        plots = "the data against their replicates"
        return [
            *document,
            _how_to(fit, plots, "posterior_predictive=True", "--pointwise", pymc_call),
        ]
    caption = "The posterior predictive check: the data should lie among their replicates"
    return [*document, Chart(caption, partial(with_arviz.predictive, fit, name))]


def _pareto_k(fit: xr.DataTree) -> Document:
    names = list(group(fit, "log_likelihood").data_vars)
    if not names:
        pymc_call = "pm.compute_log_likelihood(idata)"
        return [_how_to(fit, "Pareto k", "log_likelihood=True", "--pointwise", pymc_call)]
    caption = "Pareto k: above 0.7, an observation has too much say to be left out by reweighting"
    return [Chart(caption, partial(with_arviz.pareto_k, fit, str(names[0])))]


def methods(posterior: xr.DataTree, other: xr.DataTree | None, purpose: Purpose) -> Document:
    """Return the section on Laplace against NUTS, or else say how to get it."""
    if other is None:
        hint = "To set Laplace beside NUTS, run judgebudget report with --compare, or:"
        return [Code(hint, "jb.write_report(laplace, path, compare_with=nuts)")]
    fits = (posterior, other) if FitContext(posterior).laplace else (other, posterior)
    result = compare_fits(
        *fits, k=purpose.k, costs=purpose.costs, budget=purpose.budget, var_name=purpose.var_name
    )
    draw = partial(plot_fit_comparison, *fits, var_name=purpose.var_name)
    document: Document = [
        Heading("Laplace against NUTS"),
        Paragraph(result.verdict, "text" if result.agree else "warning"),
        Paragraph(f"{result.decision} Time: {result.times}."),
        Table(result.variables),
        Figure("Each item under the two methods", draw),
    ]
    if fits[1] is other and not FitContext(other).laplace:
        document += _chains(other, purpose.answer_of(other))
    return document
