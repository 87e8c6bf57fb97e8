"""Checks that every job shares, on how well the data support the answer."""

import warnings

import numpy as np
import xarray as xr

from judgebudget.diagnostics.by_job import checks_of
from judgebudget.diagnostics.findings import Finding, graded
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models.fitted import FitContext, evenly
from judgebudget.models.priors import POSITIVE, Density
from judgebudget.posterior.read import answer_name, group, ids


def _log_prior(context: FitContext) -> xr.DataArray:
    """Return the log density of the top-level priors at each draw."""
    total = xr.zeros_like(context.draws["chain"] * context.draws["draw"], float)
    for name, prior in context.model.all_priors(context.data).items():
        if name not in context.draws:  # The user may have dropped it.
            continue
        values = context.draws.get(f"{name}_free", context.draws[name]).to_numpy()
        density = Density(name, prior, values.shape[2:])
        values = values.reshape(*values.shape[:2], -1)
        if name in POSITIVE:  # Zero stands where the reference has no such term.
            values = np.log(np.where(values > 0, values, 1))
        total += density(values)[0].sum(axis=-1)
    return total


def prior_sensitivity(context: FitContext) -> Finding:
    """Power-scale the priors (Kallioinen et al., 2023), and see how far the answer moves."""
    import arviz as az

    not_stored = Finding(
        "n/a", "This check does not cover these priors. Refit with others and compare."
    )
    if context.foreign_priors or context.has_earlier_defaults:
        return not_stored
    try:
        log_prior = _log_prior(context)
    except JudgeBudgetError:
        return not_stored
    answer = context.draws[answer_name(context.posterior)]
    answer = answer[..., evenly(answer.shape[-1], 40)]
    tree = xr.DataTree.from_dict(
        {"posterior": answer.to_dataset(), "log_prior": log_prior.to_dataset(name="all")}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        distance = float(az.psense(tree, group="prior")[answer.name].median())
    # Scaling a prior on the spread barely moves an item that is known only through that spread.
    spread = context.draws.get(f"{answer.name}_spread", xr.DataArray(np.inf)).median()
    unlearned = float(answer.std(("chain", "draw")).median() / spread) > 0.7
    detail = f"The answer's median sensitivity to the priors is {distance:.3f} (threshold 0.05)"
    if "term" in context.draws:
        detail += " (the priors of your own term are not scaled)"
    if unlearned:
        detail += ", and the median item is nearly as uncertain as before the data"
    return graded(
        f"{detail}.",
        "The answer leans on the priors: get more data, or set priors= that you can defend.",
        distance > 0.05 or unlearned,
    )


def predictive(context: FitContext) -> Finding:
    """Compare discrepancies of the data with those of replicates."""
    tests = checks_of(context.posterior).predictive_tests(context)
    advice = " ".join(text for text, p in tests.items() if p < 0.01)
    detail = f"The smallest posterior predictive p-value is {min(tests.values()):.3f}."
    return graded(detail, advice, advice)


def connectivity(context: FitContext) -> Finding:
    """Check that every item has data, and that all are connected through it."""
    unseen, _, split = checks_of(context.posterior).evidence(context)
    if split:
        return Finding("fail", f"{split} Ask the pairs that next_pairs gives.")
    if len(unseen):
        return Finding(
            "warn",
            f"No data on {listing(unseen, 5)}, so they show the prior. Ask about them.",
        )
    return Finding("ok", "Every item has data, and no group of items is cut off.")


def failure_rate(context: FitContext) -> Finding:
    """Check the share of each judge's calls that gave no answer."""
    data = group(context.posterior, "constant_data")
    failed = data["failed"].to_numpy()
    answered = checks_of(context.posterior).evidence(context).answered
    if not failed.any():
        return Finding("ok", "The data record no failed call.")
    rate = failed / np.maximum(failed + answered, 1)
    return graded(
        f"{rate.max():.1%} of the calls to {listing([ids(data, 'judge')[rate.argmax()]])} failed.",
        "Failures are taken to be unrelated to quality. Read their replies; if long or poor "
        "answers fail more, the result is biased.",
        rate.max() > 0.05,
        rate.max() > 0.3,
    )
