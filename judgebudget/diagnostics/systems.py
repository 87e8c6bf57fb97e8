"""Checks on a fit to systems."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import fdtrc, ndtri

from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.diagnostics.audits.systems import audit
from judgebudget.diagnostics.findings import Evidence, Finding, graded
from judgebudget.errors import listing
from judgebudget.models.fitted import FitContext, evenly
from judgebudget.models.systems.assumptions import one_sided_labels
from judgebudget.models.systems.pointwise import expected_labels
from judgebudget.posterior.read import describe, flat, ids, variable

CALIBRATION_AXES = "predicted share of labels (passes, or inside an interval)", "observed share"
# Draws times labels in a predictive check.
_MOST_VALUES = 6_000_000
_NO_REFERENCE = Finding("n/a", "There are no labels from a reference.")


def _expected(context: FitContext) -> tuple[np.ndarray, np.ndarray]:
    """Return some draws of the labels' expected values, and of the noise variance."""
    fit = SystemFit.required(context.posterior, "This check")
    parameters = fit.parameters
    count = max(10, min(200, _MOST_VALUES // len(fit.data.model.y)))
    some = evenly(len(parameters["intercept"]), count)
    return expected_labels(fit.data, {name: draws[some] for name, draws in parameters.items()})


def calibration(context: FitContext) -> pd.DataFrame:
    """Return predicted and observed shares: of passes, or of labels within the intervals."""
    model = context.data.model
    mean, noise = _expected(context)
    if not model.likelihood.linear:
        table = pd.DataFrame({"predicted": mean.mean(axis=0), "observed": model.y})
        groups = table.groupby((table["predicted"] * 8).astype(int))
        return groups.mean().assign(count=groups.size()).reset_index(drop=True)
    residual = np.abs(model.y - mean) / np.sqrt(noise / model.weight)
    levels = np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
    inside = [(residual < bound).mean() for bound in ndtri((1 + levels) / 2)]
    return pd.DataFrame({"predicted": levels, "observed": inside, "count": len(model.y)})


def predictive_tests(context: FitContext) -> dict[str, float]:
    """Return the advice for each kind of misfit, with its p-value.

    The scores rest on means of residuals, not on their being normal. What breaks a mean is a few
    residuals that hold most of the variance.
    """
    label = context.data.model.y
    squares = np.sort((label - _expected(context)[0].mean(axis=0)) ** 2)
    grades = len(np.unique(label)) < 6
    p = 1.0
    if len(squares) > 30 and not grades and squares[-1] > squares.sum() / 2:
        ratio = squares[-1] / (squares[:-1].mean() + 1e-300)
        p = min(1, len(squares) * fdtrc(1, len(squares), ratio))
    return {"One label holds most of the variance: look for a failed parse or a typing error.": p}


def evidence(context: FitContext) -> Evidence:
    """Count the scores by system and by judge."""
    grid = context.data.grid
    return Evidence(
        grid.systems[~grid.by_cell(context.data.scored).any(axis=1)], grid.calls.sum(axis=1)
    )


def bias_identification(context: FitContext) -> Finding:
    """Check that labels, not only the prior, tell each system's score from the judges' taste."""
    data = context.data.model
    if "bias_coef" in data.nuisance:
        return Finding(
            "warn",
            "Without a reference, nothing shows that the covariates' effect is a bias and not "
            "quality.",
        )
    if not data.has_reference:
        return _NO_REFERENCE
    bare = data.grid.systems[data.labels_by_system == 0]
    return graded(
        f"{len(data.grid.systems) - len(bare)} of {len(data.grid.systems)} systems have labels.",
        f"Label some answers of {listing(bare)}: see next_labels.",
        len(bare),
    )


def judge_agreement(context: FitContext) -> Finding:
    """Check for judges who tell nothing, who are reversed, or who overrate a system."""
    judge_audit = audit(context.posterior) if context.data.model.has_reference else None
    if judge_audit is None or judge_audit.judges.empty:
        return Finding("n/a", "This needs judges, and labels from a reference.")
    judges = judge_audit.judges
    clear = judge_audit.gaps[judge_audit.gaps["clear"]]
    z = judges["correlation"] * np.sqrt(judges["labels"])
    # A judge who cannot rank one system's answers may still tell good systems from bad ones.
    data = context.data.model
    scores = pd.DataFrame(
        {
            n: predictor.values[data.is_labelled]
            for n, predictor in zip(data.predictor_names, data.predictors)
        }
    )
    overall = scores.loc[:, scores.nunique() > 1].corrwith(pd.Series(data.labels.value))
    telling = overall.reindex(judges.index).abs() * np.sqrt(data.is_labelled.sum()) > 3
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
    """Check that there are labels on every kind of answer that the judges tell apart.

    The model conditions on the judges' scores, so labels may be chosen by them, as long as no kind
    is left out.
    """
    model = context.data.model
    if not (model.has_reference and model.predictors) or model.is_labelled.all():
        return Finding(
            "n/a", "This needs labels on some answers, and judges or covariates on more."
        )
    caution = one_sided_labels(model)
    if caution:
        return Finding("fail", caution[0])
    return Finding("ok", "The labels cover the judges' high and low scores, and the categories.")


def pooling(context: FitContext) -> Finding:
    """Check each system's pooled score against the one from its own labels."""
    if not context.data.model.has_reference:
        return _NO_REFERENCE
    warning = audit(context.posterior).warning
    if warning:
        return Finding("warn", warning)
    return Finding("ok", "Each system's own labels agree with its pooled score.")


def biases(posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Return the judges' taste for each system to plot, and its unit."""
    taste = variable(posterior, "taste", "system")
    table = describe(-flat(taste), ids(taste, "system"), ci_prob)
    order = np.argsort(-flat(variable(posterior, "system_score", "system")).mean(axis=0))
    return table.iloc[order], "how far the judges overrate it"


def decision_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, purpose: Purpose
) -> tuple[str, bool]:
    """Say whether two fits give the same chances of being best."""
    fast = leaderboard(laplace)["p_best"]
    slow = leaderboard(nuts)["p_best"]
    gap = float((fast - slow).abs().max())
    allowed = 0.03 + 1.5 * mc_error
    return (
        f"The chances of being best differ by up to {gap:.2f} (allowed: {allowed:.2f}).",
        gap > allowed,
    )


CHECKS = (bias_identification, judge_agreement, label_sample, pooling)
