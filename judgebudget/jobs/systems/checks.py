"""Checks on a fit to systems."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from judgebudget.errors import listing
from judgebudget.jobs.findings import Evidence, Finding, graded
from judgebudget.jobs.protocol import Plan
from judgebudget.jobs.systems.audit import audit_judges
from judgebudget.models.fitted import MOST_ROWS, FitContext
from judgebudget.posterior.read import describe, flat, group, ids, variable
from judgebudget.summaries.leaderboard import leaderboard

CALIBRATION_AXES = "probability of the interval", "share of labels inside it"
_NO_REFERENCE = Finding("n/a", "There are no labels from a reference.")


def calibration(context: FitContext) -> pd.DataFrame:
    """Return how many labels are within the regression's intervals."""
    data, draws = context.data, context.thinned()
    some = data.seen & (
        np.random.default_rng(0).random(data.seen.shape) < MOST_ROWS / data.seen.sum()
    )
    residual = (data.target[some] - data.expected(draws, some)) / np.sqrt(draws["noise_variance"])[
        ..., None
    ]
    levels = np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
    inside = [(np.abs(residual) < bound).mean() for bound in stats.norm.isf((1 - levels) / 2)]
    return pd.DataFrame({"predicted": levels, "observed": inside, "count": some.sum()})


def predictive_tests(context: FitContext) -> dict[str, float]:
    """Return the advice for each kind of misfit, with its p-value.

    The scores rest on means of residuals, not on their being normal. What breaks a mean is a few
    residuals that hold most of the variance.
    """
    residual = group(context.posterior, "fitted")["residual"].to_numpy()
    squares = np.sort(residual[~np.isnan(residual)] ** 2)
    grades = len(np.unique(context.data.target[context.data.seen])) < 6
    p = 1.0
    if len(squares) > 30 and not grades and squares[-1] > squares.sum() / 2:
        ratio = squares[-1] / (squares[:-1].mean() + 1e-300)
        p = min(1, len(squares) * stats.f.sf(ratio, 1, len(squares)))
    return {"One label holds most of the variance: look for a failed parse or a typing error.": p}


def evidence(context: FitContext) -> Evidence:
    """Count the scores by system and by judge."""
    grid = context.data.grid
    return Evidence(grid.systems[~grid.calls.any(axis=(0, 2))], grid.calls.sum(axis=(1, 2)))


def bias_identification(context: FitContext) -> Finding:
    """Check that labels, not only the prior, tell each system's score from the judges' taste."""
    data = context.data
    if "bias_coef" in data.columns:
        return Finding(
            "warn",
            "Without a reference, nothing shows that the covariates' effect is a bias and not "
            "quality.",
        )
    if not data.anchored:
        return _NO_REFERENCE
    bare = data.grid.systems[~data.seen.any(axis=1)]
    return graded(
        f"{len(data.seen) - len(bare)} of {len(data.seen)} systems have labels.",
        f"Label some answers of {listing(bare)}: see next_labels.",
        len(bare),
    )


def judge_agreement(context: FitContext) -> Finding:
    """Check for judges who tell nothing, who are reversed, or who overrate a system."""
    if not context.data.anchored or (audit := audit_judges(context.posterior)).judges.empty:
        return Finding("n/a", "This needs judges, and labels from a reference.")
    judges, clear = audit.judges, audit.gaps[audit.gaps["clear"]]
    z = judges["correlation"] * np.sqrt(judges["labels"])
    # A judge who cannot rank one system's answers may still tell good systems from bad ones.
    data = context.data
    scores = pd.DataFrame(
        {n: own.values[data.seen] for n, own in zip(data.predictors, data.filled)}
    )
    overall = scores.loc[:, scores.nunique() > 1].corrwith(pd.Series(data.target[data.seen]))
    telling = overall.reindex(judges.index).abs() * np.sqrt(data.seen.sum()) > 3
    named = {
        "looks random, and is not worth its price": (z.abs() < 2)
        & (judges["labels"] >= 50)
        & ~telling,
        "looks reversed; the model allows for that": z < -3,
    }
    notes = [
        f"{'Each of ' if which.sum() > 1 else ''}{listing(judges.index[which])} {text}."
        for text, which in named.items()
        if which.any()
    ]
    notes += [
        f"{listing([judge])} {'over' if gap > 0 else 'under'}rates {listing([system])} by "
        f"{abs(gap):.2g}; the scores allow for that."
        for (judge, system), gap in clear["gap"].sort_values(key=abs, ascending=False)[:3].items()
    ]
    best = (
        f"With {listing(judges.index[:1])}, the best judge, "
        f"a label is worth {judges['worth'].iloc[0]:.1f} plain ones."
    )
    return graded(best, " ".join(notes), notes)


def label_sample(context: FitContext) -> Finding:
    """Check that the labelled answers look like the others, as far as the judges can tell."""
    data = context.data
    if not (data.anchored and data.predictors) or data.seen.all():
        return Finding(
            "n/a", "This needs labels on some answers, and judges or covariates on more."
        )
    found = []
    for name, column in zip(data.predictors, data.filled):
        known = np.ma.array(column.values, mask=column.missing)
        centred = known - known.mean(axis=1, keepdims=True)
        # Choosing the doubtful answers, or the clear ones, shows in the spread.
        for values in (centred, abs(centred) - abs(centred).mean(axis=1, keepdims=True)):
            share = (data.seen & ~column.missing).sum(axis=1) / np.maximum(known.count(axis=1), 1)
            excess = values.filled(0) * (data.seen - share[:, None])
            # Answers to one prompt, or in one cluster, may be labelled together.
            sums = np.bincount(data.grid.cluster, excess.sum(axis=0))
            independent = (share * (1 - share)) @ (values**2).filled(0).sum(axis=1)
            variance = max(independent, sums.var() * len(sums))
            found.append((abs(sums.sum()) / np.sqrt(variance + 1e-300), name))
    z, name = max(found)
    # Two-sided, and corrected for the number of tests.
    p = min(1, 2 * len(found) * stats.norm.sf(z))
    return graded(
        f"Labelled and unlabelled answers differ most in {listing([name])} (p = {p:.2g}).",
        "The labels do not look like a random sample, so the scores may be biased. "
        "Use next_labels.",
        p < 0.01,
        p < 1e-5,
    )


def pooling(context: FitContext) -> Finding:
    """Check each system's pooled score against the one from its own labels."""
    if not context.data.anchored:
        return _NO_REFERENCE
    warning = audit_judges(context.posterior).warning
    return (
        Finding("warn", warning)
        if warning
        else Finding("ok", "Each system's own labels agree with its pooled score.")
    )


def biases(posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Return the judges' taste for each system to plot, and its unit."""
    taste = variable(posterior, "taste", "system")
    table = describe(-flat(taste), ids(taste, "system"), ci_prob)
    order = np.argsort(-flat(variable(posterior, "system_score", "system")).mean(axis=0))
    return table.iloc[order], "how far the judges overrate it"


def decision_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, plan: Plan
) -> tuple[str, bool]:
    """Say whether two fits give the same chances of being best."""
    fast, slow = (leaderboard(fit)["p_best"] for fit in (laplace, nuts))
    gap = float((fast - slow).abs().max())
    allowed = 0.03 + 1.5 * mc_error
    return (
        f"The chances of being best differ by up to {gap:.2f} (allowed: {allowed:.2f}).",
        gap > allowed,
    )


CHECKS = (bias_identification, judge_agreement, label_sample, pooling)
