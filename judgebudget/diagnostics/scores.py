"""Checks on a fit to scores."""

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.allocation.plan import best_plan, cost_matrix
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.scores import estimates
from judgebudget.diagnostics.findings import Evidence, Finding, graded, odd_judges
from judgebudget.diagnostics.reference import (
    FEWEST_CALLS,
    NO_REFERENCE,
    WEIGHED,
    ReferenceCalls,
    predicted_or_not,
)
from judgebudget.errors import listing
from judgebudget.io.checks import positive
from judgebudget.models.fitted import FitContext, evenly
from judgebudget.models.scores.assumptions import correction
from judgebudget.models.scores.cells import Cells
from judgebudget.models.scores.normal.data import NormalScores
from judgebudget.models.scores.ordinal.levels import why_not_normal
from judgebudget.posterior.read import describe, flat, ids, variable

# Enough cells to see a misfit of a twentieth of an sd.
_MOST_CELLS = 3000
CALIBRATION_AXES = "probability of the interval", "share of judges' means inside it"


def _residuals(context: FitContext) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return standardised residuals as [data or replicate, draw, cell], predictions and judges."""
    cells = context.data.observed
    cells = cells.take(evenly(len(cells.item), _MOST_CELLS))
    predicted = context.data.predict(context.thinned(), cells, np.random.default_rng(0))
    mean, sd, replicate = (values.reshape(-1, len(cells.item)) for values in predicted)
    return np.array([cells.mean - mean, replicate - mean]) / sd, mean, cells.column


def calibration(context: FitContext) -> pd.DataFrame:
    """Return how many cells are within bounds, in replicates and in the data."""
    residual = np.abs(_residuals(context)[0])
    bounds = np.quantile(residual[1], [*np.arange(1, 10) / 10, 0.95, 0.99])
    observed, predicted = np.array([(residual <= bound).mean(axis=(1, 2)) for bound in bounds]).T
    return pd.DataFrame({"predicted": predicted, "observed": observed, "count": residual.shape[2]})


def predictive_tests(context: FitContext) -> dict[str, float]:
    """Return the advice for each kind of misfit, with its posterior predictive p-value."""
    residual, mean, judge = _residuals(context)
    trend = np.zeros(residual.shape[:2])
    for of_judge in (judge == j for j in np.unique(judge)):
        level = mean[:, of_judge] - mean[:, of_judge].mean(axis=1, keepdims=True)
        level /= level.std(axis=1, keepdims=True) + 1e-300
        # Near an end of the scale a rare grade is dozens of sds out, and would decide the test.
        bounded = residual[..., of_judge].clip(-4, 4)
        trend += (bounded.sum(axis=-1) ** 2 + (bounded * level).sum(axis=-1) ** 2) / of_judge.sum()
    tests = {
        "Some judge is more lenient, or uses more of the scale, than the model allows: drop "
        "judges_agree, or name a reference= to give the judges slopes.": trend,
        "There are too many outliers: look for failed parses among the scores.": (
            np.abs(residual) > 3
        ).sum(axis=-1),
    }
    return {advice: (replicate >= real).mean() for advice, (real, replicate) in tests.items()}


def plain_means(context: FitContext) -> Finding:
    """Check the estimates against the plain means of the scores that they came from."""
    data = context.data
    cells = context.data.cells
    table = estimates(context.posterior)
    if "term" in context.draws:
        return Finding("n/a", "Your term is meant to move the estimates from the plain means.")
    calls = np.maximum(cells.calls, 1)
    if data.agree:
        weight = cells.calls / calls.sum(axis=1, keepdims=True)
    else:
        weight = data.weights * (cells.calls > 0)
    if data.agree:
        weight /= np.maximum(weight.sum(axis=1, keepdims=True), 1e-9)
    usable = np.isclose(weight.sum(axis=1), 1)
    if not usable.any():
        return Finding("n/a", "No item has scores from every judge who counts towards it.")
    raw = (weight * cells.means).sum(axis=1)
    # A cell's own spread is taken to be at least its judge's usual one, so the check errs quiet.
    unrepeated = np.ma.array(cells.means, mask=cells.calls == 0).var(axis=0).filled(0)
    usual = np.where(cells.repeats >= 10, cells.repeat_variance, unrepeated)
    noise = np.maximum(cells.squares / np.maximum(calls - 1, 1), usual)
    variance = ((weight**2 * noise / calls).sum(axis=1) + table["sd"].to_numpy() ** 2)[usable]
    gap = (table["mean"].to_numpy() - raw)[usable]
    x = cells.x[usable]
    if (
        cells.covariates and not data.has_quality_coef
    ):  # The correction is meant to move the estimates.
        gap = gap - x @ np.linalg.lstsq(x, gap)[0]
    # The bounds are far beyond chance, even for the worst of 250,000 items.
    distance = np.abs(gap) / np.sqrt(variance)
    worst = np.flatnonzero(usable)[distance.argmax()]
    overall = abs(gap.mean()) > max(3.3 * np.sqrt(variance.mean() / len(gap)), data.width / 100)
    return graded(
        f"The estimates average {table['mean'][usable].mean():.3g}, and the plain means "
        f"{raw[usable].mean():.3g}. They are furthest apart for {listing([table.index[worst]])}: "
        f"{table['mean'].iloc[worst]:.3g} against {raw[worst]:.3g}.",
        "The model contradicts its data, so do not use it: see likelihood= and priors=.",
        False,
        overall or distance.max() > 5.5,
    )


def likelihood(context: FitContext) -> Finding:
    """Check that the normal likelihood is not used where noise depends on the score."""
    if not isinstance(context.data, NormalScores):
        return Finding("ok", "The ordinal likelihood lets the noise depend on the score.")
    reason = why_not_normal(context.data.cells)
    if not reason:
        return Finding("ok", "The noise does not seem to depend on the score.")
    return Finding(
        "warn",
        f"Here {reason}. The normal likelihood then pulls the noisy items towards the precise "
        "ones: use likelihood='ordinal'.",
    )


def bias_identification(context: FitContext) -> Finding:
    """Check that a reference, not only the prior, tells a covariate's bias from quality."""
    data = context.data
    if not data.cells.covariates:
        return Finding("n/a", "The model has no covariates.")
    if data.has_quality_coef and data.cells.calls[:, data.unbiased].any():
        return Finding("ok", "The reference tells each covariate's bias from quality.")
    return Finding("warn", correction(data.cells.covariates))


def _reference_calls(context: FitContext) -> ReferenceCalls | None:
    """Predict the reference's cells from the other judges' calls; None if it has too few."""
    data = context.data
    draws = context.thinned()
    rng = np.random.default_rng(0)
    if len(data.labelled) < FEWEST_CALLS:
        return None
    is_label = np.flatnonzero(data.trusted[data.observed.column])
    labels = data.observed.take(is_label[evenly(len(is_label), _MOST_CELLS)])
    if "reference_view" in draws:  # Its draws have seen the labels.
        mean, variance = data.reference_view(draws, labels.item)
        draws["reference_view"] = draws["reference_view"].copy()
        draws["reference_view"][..., labels.item] = rng.normal(mean, np.sqrt(variance))
    mean, _, replicates = (
        a.reshape(-1, len(labels.item)) for a in data.predict(draws, labels, rng)
    )
    views = pd.DataFrame(_means(data.cells)[labels.item], columns=data.cells.judges)
    return ReferenceCalls(labels.mean, mean.mean(axis=0), replicates, views.loc[:, ~data.trusted])


def _means(cells: Cells) -> np.ndarray:
    return np.where(cells.calls > 0, cells.means, np.nan)


def reference_fit(context: FitContext) -> Finding:
    """Check the reference's own scores against what the fit predicts of them."""
    calls = _reference_calls(context)
    return NO_REFERENCE if calls is None else predicted_or_not(calls)


def evidence(context: FitContext) -> Evidence:
    """Count the scores by item and by judge."""
    cells = context.data.cells
    return Evidence(cells.items[~cells.calls.any(axis=1)], cells.calls.sum(axis=0))


def judge_agreement(context: FitContext) -> Finding:
    """Check whether judges differ on items by more than their noise explains."""
    cells = context.data.cells
    if len(cells.judges) == 1:
        return Finding("n/a", "There is one judge.")
    if context.data.regressed:
        return WEIGHED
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
    if context.model.judges_agree:
        advice = "They do not agree, so the intervals are too narrow: drop judges_agree=True."
    else:
        advice = (
            "The model allows for it, but repeats of one judge soon stop paying, and the scores "
            "depend on who is on the panel."
        )
    return graded(
        f"Judges' means for an item spread by {np.sqrt(between.mean()):.3g}, where noise alone "
        f"would give {np.sqrt(within.mean()):.3g}.",
        advice,
        beyond,
        beyond and context.model.judges_agree,
    )


def biases(posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Return the judges' leniency to plot, and its unit."""
    offset = variable(posterior, "judge_offset", "judge")
    return describe(flat(offset), ids(offset, "judge"), ci_prob), "leniency, in score points"


def decision_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, purpose: Purpose
) -> tuple[str, bool]:
    """Say whether two fits give equally good plans."""
    costs = purpose.costs
    budget = purpose.budget
    fast = ScorePosterior.read(laplace, "score", "noise_sd")
    slow = ScorePosterior.read(nuts, "score", "noise_sd")
    prices = cost_matrix(dict.fromkeys(slow.judges, 1.0) if costs is None else costs, slow)
    if budget is None:
        total = max(np.nansum(slow.calls * prices), np.nansum(prices))
    else:
        total = positive(budget, "The budget")
    errors = [
        slow.at_noise().variance(best_plan(s.at_noise(), prices, total, 2)).mean()
        for s in (fast, slow)
    ]
    loss = np.sqrt(errors[0] / errors[1]) - 1
    return (
        f"The first fit's plan leaves {max(loss, 0):.1%} more error, by the second's account.",
        bool(loss > 0.02),
    )


def judge_signal(context: FitContext) -> Finding:
    """Check each judge's mean scores against the other judges'."""
    cells = context.data.cells
    calls = _reference_calls(context)
    spared = [*context.model.references, *(calls.allies() if calls else ())]
    return odd_judges(_means(cells), cells.judges, spared)


CHECKS = (
    bias_identification,
    judge_agreement,
    judge_signal,
    reference_fit,
    plain_means,
    likelihood,
)
