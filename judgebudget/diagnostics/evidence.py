"""Checks on how much of the answer comes from the data."""

import warnings

import numpy as np
import xarray as xr

from judgebudget.diagnostics.context import Finding, FitContext, evenly, graded
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models import ScoreModel
from judgebudget.models.comparisons import identification
from judgebudget.models.priors import POSITIVE, Density
from judgebudget.posterior.read import answer_name, flat, group, ids

_ONLY_COMPARISONS = Finding("n/a", "This applies to comparisons.")
_ONE_JUDGE = Finding("n/a", "There is one judge.")


def _log_prior(context: FitContext) -> xr.DataArray:
    """Return the log density of the top-level priors at each draw."""
    total = xr.zeros_like(context.draws["draw"] * context.draws["chain"], float).transpose(
        "chain", "draw"
    )
    for name, prior in context.model.all_priors(context.data).items():
        values = context.draws[name].to_numpy()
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
    if context.foreign_priors:
        return not_stored
    try:
        log_prior = _log_prior(context)
    except JudgeBudgetError:
        return not_stored
    answer = context.draws[answer_name(context.posterior)]
    answer = answer.isel(item_id=evenly(answer.sizes["item_id"], 40))
    tree = xr.DataTree.from_dict(
        {"posterior": answer.to_dataset(), "log_prior": log_prior.to_dataset(name="all")}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        distance = float(az.psense(tree, group="prior")[answer.name].median())
    # Scaling a prior on the spread barely moves an item that is known only through that spread.
    spread = context.draws.get(f"{answer.name}_spread", xr.DataArray(np.inf)).median()
    unlearned = float(answer.std(("chain", "draw")).median() / spread) > 0.7
    return graded(
        f"The median item's sensitivity to the priors is {distance:.3f} (threshold 0.05)"
        + (", and it is nearly as uncertain as before the data." if unlearned else "."),
        "The answer leans on the priors: get more data, or set priors= that you can defend.",
        distance > 0.05 or unlearned,
    )


def connectivity(context: FitContext) -> Finding:
    """Check that every item has data, and that all are connected through it."""
    if isinstance(context.model, ScoreModel):
        items, seen, split = context.data.cells.items, context.data.cells.calls.any(axis=1), None
    else:
        design, rows = context.data.design, context.data.rows
        items, split = design.items, identification.never_met(context.data)
        seen = np.isin(
            np.arange(len(items)), design.item_index[np.concatenate([rows.first, rows.second])]
        )
    if split:
        return Finding("fail", f"{split} Ask the pairs that next_pairs gives.")
    if not seen.all():
        return Finding(
            "warn",
            f"No data on {listing(items[~seen], 5)}, so they show the prior. Ask about them.",
        )
    return Finding("ok", "Every item has data, and no group of items is cut off.")


def bias_identification(context: FitContext) -> Finding:
    """Check that the data, not only the prior, tell bias from quality."""
    if isinstance(context.model, ScoreModel):
        return _ONLY_COMPARISONS
    data = context.data
    if not (data.position or data.design.covariates):
        return Finding("n/a", "The model has no bias terms.")
    problems = [identification.unidentified(data)]
    if data.position:
        by_prior = np.array(identification.position_sources(data)) == identification.PRIOR
        if (by_prior := by_prior & np.isin(np.arange(len(by_prior)), data.rows.judge)).any():
            problems.append(
                f"The orders shown to {listing(data.design.judges[by_prior])} cannot "
                "tell position "
                "from quality. Show pairs in both orders."
            )
    text = " ".join(filter(None, problems))
    return Finding("warn", text) if text else Finding("ok", "The data identify the bias terms.")


def judge_agreement(context: FitContext) -> Finding:
    """Check whether judges differ on items by more than their noise explains."""
    if isinstance(context.model, ScoreModel):
        return _score_agreement(context)
    if "quirk_spread" not in context.draws:
        return Finding("n/a", "The model has one judge, or no quirks.")
    spread = flat(context.draws["quirk_spread"])
    quirky = context.data.design.judges[np.quantile(spread, 0.05, axis=0) > 0.2]
    return graded(
        "Judges' own opinions of an item spread by up to "
        f"{np.median(spread, axis=0).max():.2f} logits.",
        f"More verdicts from {listing(quirky)} will not remove that: add judges, or "
        "trusted verdicts.",
        len(quirky),
    )


def _score_agreement(context: FitContext) -> Finding:
    cells = context.data.cells
    if len(cells.judges) == 1:
        return _ONE_JUDGE
    repeated = cells.calls > 1
    usable = repeated.sum(axis=1) > 1
    if usable.sum() < 5:
        return Finding(
            "n/a", "Telling disagreement from noise needs repeats by two judges on five items."
        )
    means = cells.means - flat(context.draws["judge_offset"]).mean(axis=0)
    between = np.ma.array(means, mask=~repeated)[usable].var(axis=1, ddof=1)
    sampling = cells.squares / np.maximum(cells.calls * (cells.calls - 1), 1)
    within = np.ma.array(sampling, mask=~repeated)[usable].mean(axis=1)
    excess = between - within
    beyond = excess.mean() > max(3 * excess.std() / np.sqrt(len(excess)), 0.25 * within.mean())
    advice = (
        "They do not agree, so the intervals are too narrow: drop judges_agree=True."
        if context.model.judges_agree
        else "The model allows for it, but repeats of one judge soon stop paying, and the scores "
        "depend on who is on the panel."
    )
    return graded(
        f"Judges' means for an item spread by {np.sqrt(between.mean()):.3g}, where noise alone "
        f"would give {np.sqrt(within.mean()):.3g}.",
        advice,
        beyond,
        beyond and context.model.judges_agree,
    )


def failure_rate(context: FitContext) -> Finding:
    """Check the share of each judge's calls that gave no answer."""
    data = group(context.posterior, "constant_data")
    failed = data["failed"].to_numpy()
    if "calls" in data:
        answered = data["calls"].sum("item_id").to_numpy()
    else:
        answered = np.bincount(data["row_judge"], data["row_count"], len(failed))
    if not failed.any():
        return Finding("ok", "The data record no failed call.")
    rate = failed / np.maximum(failed + answered, 1)
    return graded(
        f"{rate.max():.1%} of the calls to {listing([ids(data, 'judge')[rate.argmax()]])} failed.",
        "Failures are taken to be unrelated to quality. Read their replies; if long or "
        "poor answers "
        "fail more, the result is biased.",
        rate.max() > 0.05,
        rate.max() > 0.3,
    )
