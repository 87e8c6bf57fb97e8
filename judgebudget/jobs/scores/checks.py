"""Checks on a fit to scores."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from judgebudget.allocation.plan import best_plan, cost_matrix
from judgebudget.allocation.variance import ScorePosterior
from judgebudget.data.checks import positive
from judgebudget.diagnostics.context import MOST_ROWS, Evidence, Finding, FitContext, evenly, graded
from judgebudget.posterior.read import describe, flat, ids, variable

CALIBRATION_AXES = "probability of the interval", "share of judges' means inside it"


def _score_residuals(context: FitContext) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return standardised residuals as [draw, cell], with the cells' predictions and judges."""
    cells = context.data.cells
    item, judge = np.nonzero(cells.calls)
    item, judge = (a[evenly(len(a), MOST_ROWS)] for a in (item, judge))
    mean, sd, _ = (
        a.reshape(-1, len(item))
        for a in context.data.cell_distribution(context.thinned(), item, judge)
    )
    return (cells.means[item, judge] - mean) / sd, mean, judge


def calibration(context: FitContext) -> pd.DataFrame:
    """Return predicted and observed frequencies, with the count behind each."""
    residual = np.abs(_score_residuals(context)[0])
    levels = np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
    inside = [(residual < bound).mean() for bound in stats.norm.isf((1 - levels) / 2)]
    return pd.DataFrame({"predicted": levels, "observed": inside, "count": residual.shape[1]})


def predictive_tests(context: FitContext) -> dict[str, float]:
    """Return the advice for each kind of misfit, with its posterior predictive p-value."""
    residual, mean, judge = _score_residuals(context)
    trend, freedom = np.zeros(len(residual)), 0
    for own in (judge == j for j in np.unique(judge)):
        level = mean[:, own] - mean[:, own].mean(axis=1, keepdims=True)
        level /= level.std(axis=1, keepdims=True) + 1e-300
        for shape in (np.ones_like(level), level):
            trend += (residual[:, own] * shape).sum(axis=1) ** 2 / own.sum()
            freedom += 1
    extreme = stats.binom.sf(
        (np.abs(residual) > 3).sum(axis=1) - 1, len(judge), 2 * stats.norm.sf(3)
    )
    return {
        "Some judge is more lenient, or uses more of the scale, than the model allows: drop "
        "judges_agree, or name a reference= to give the judges slopes.": stats.chi2.sf(
            trend, freedom
        ).mean(),
        "There are too many outliers: look for failed parses among the scores.": extreme.mean(),
    }


def evidence(context: FitContext) -> Evidence:
    """Count the scores by item and by judge."""
    cells = context.data.cells
    return Evidence(cells.items[~cells.calls.any(axis=1)], cells.calls.sum(axis=0))


def judge_agreement(context: FitContext) -> Finding:
    """Check whether judges differ on items by more than their noise explains."""
    cells = context.data.cells
    if len(cells.judges) == 1:
        return Finding("n/a", "There is one judge.")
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


def biases(posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Return the judges' leniency to plot, and its unit."""
    offset = variable(posterior, "judge_offset", "judge")
    return describe(flat(offset), ids(offset, "judge"), ci_prob), "leniency, in score points"


def decision_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, costs: Any, budget: float | None, **_: Any
) -> tuple[str, bool]:
    """Say whether two fits give equally good plans."""
    fast, slow = (ScorePosterior.read(fit, "score", "noise_sd") for fit in (laplace, nuts))
    prices = cost_matrix(dict.fromkeys(slow.judges, 1.0) if costs is None else costs, slow)
    total = (
        max((slow.calls * prices).sum(), prices.sum())
        if budget is None
        else positive(budget, "The budget")
    )
    errors = [
        slow.at_noise().variance(best_plan(s.at_noise(), prices, total, 2)).mean()
        for s in (fast, slow)
    ]
    loss = np.sqrt(errors[0] / errors[1]) - 1
    return (
        f"The first fit's plan leaves {max(loss, 0):.1%} more error, by the second's account.",
        bool(loss > 0.02),
    )


CHECKS = (judge_agreement,)
