"""Checks on a fit to comparisons."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.rankings import default_k, top_k
from judgebudget.diagnostics.audits.bias import audit_bias
from judgebudget.diagnostics.findings import Evidence, Finding, graded, odd_judges
from judgebudget.diagnostics.reference import (
    FEWEST_CALLS,
    NO_REFERENCE,
    WEIGHED,
    ReferenceCalls,
    predicted_or_not,
)
from judgebudget.errors import listing
from judgebudget.models.comparisons import identification
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.fitted import MOST_ROWS, FitContext, evenly
from judgebudget.posterior.read import flat
from judgebudget.wording import printable

# Tenths of probability, as in a usual reliability diagram.
_BINS = 10
CALIBRATION_AXES = "predicted P(first wins)", "share that the first won"


def _verdict_probabilities(context: FitContext) -> tuple[Rows, np.ndarray]:
    """Return rows, and P(first wins) as [draw, row]."""
    counted = np.flatnonzero(context.data.rows.weight > 0)
    some = counted[evenly(len(counted), MOST_ROWS)]
    return context.data.rows.take(some), expit(
        context.data.logits(context.thinned(), some)
    ).reshape(-1, len(some))


def _bins(p: np.ndarray) -> np.ndarray:
    """Bin each draw's own probabilities. Bins of the posterior mean would be fitted to the data."""
    return np.minimum(p * _BINS, _BINS - 1).astype(int)


def calibration(context: FitContext) -> pd.DataFrame:
    """Return predicted and observed frequencies, with the count behind each."""
    rows, p = _verdict_probabilities(context)
    predicted, observed, count = (
        np.bincount(_bins(p).ravel(), np.broadcast_to(values, p.shape).ravel()) / len(p)
        for values in (rows.weight * p, rows.wins, rows.weight)
    )
    table = pd.DataFrame({"predicted": predicted, "observed": observed, "count": count})
    table = table[count >= min(1, count.max())]
    return table[["predicted", "observed"]].div(table["count"], axis=0).join(table["count"])


def predictive_tests(context: FitContext) -> dict[str, float]:
    """Return the advice for each kind of misfit, with its posterior predictive p-value."""
    rows, p = _verdict_probabilities(context)
    calls = np.maximum(np.rint(rows.weight), 1).astype(int)
    replicate = (np.random.default_rng(0).binomial(calls, p) - calls * p) * np.sqrt(
        rows.weight / calls
    )
    observed = rows.wins - rows.weight * p
    variance = rows.weight * p * (1 - p)

    def p_value(groups: np.ndarray, sign: np.ndarray | int) -> float:
        worse = 0
        for group, real, fake, cell_variance in zip(
            np.broadcast_to(groups, p.shape), observed, replicate, variance
        ):
            # Half a verdict of variance keeps one upset in a small group from deciding the matter.
            scale = np.bincount(group, cell_variance) + 0.5
            misfit = [(np.bincount(group, sign * r) ** 2 / scale).sum() for r in (real, fake)]
            worse += misfit[1] >= misfit[0]
        return worse / len(p)

    low = np.minimum(rows.first, rows.second)
    high = np.maximum(rows.first, rows.second)
    size = len(context.data.design.forms)
    pair = np.unique((rows.judge * size + low) * size + high, return_inverse=True)[1]
    return {
        "Some pairs do not follow one ranking: preferences are circular, or repeats are not "
        "independent. See deterministic=, or add a column prompt.": p_value(
            pair, np.where(rows.first == low, 1, -1)
        ),
        "Predicted and observed win rates differ: allow a position bias, or try another form of a "
        "covariate, such as log_length.": p_value(_bins(p), 1),
    }


def evidence(context: FitContext) -> Evidence:
    """Count the verdicts by item and by judge."""
    design = context.data.design
    rows = context.data.rows
    shown = design.item_index[np.concatenate([rows.first, rows.second])]
    by_judge = np.bincount(rows.judge, rows.count, len(design.judges))
    return Evidence(design.items.delete(shown), by_judge, identification.never_met(context.data))


def bias_identification(context: FitContext) -> Finding:
    """Check that the data, not only the prior, tell bias from quality."""
    data = context.data
    if not (data.position or data.design.covariates):
        return Finding("n/a", "The model has no bias terms.")
    problems = [identification.unidentified(data)]
    if data.position:
        by_prior = np.array(identification.position_sources(data)) == identification.PRIOR
        by_prior = by_prior & np.isin(np.arange(len(by_prior)), data.rows.judge)
        if by_prior.any():
            problems.append(
                f"The orders shown to {listing(data.design.judges[by_prior])} cannot tell "
                "position from quality. Show pairs in both orders."
            )
    text = " ".join(filter(None, problems))
    return Finding("warn", text) if text else Finding("ok", "The data identify the bias terms.")


def judge_agreement(context: FitContext) -> Finding:
    """Check whether judges differ on items by more than their noise explains."""
    if context.data.regressed:
        return WEIGHED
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


def biases(posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Return the judges' biases to plot, and their unit."""
    table = audit_bias(posterior, ci_prob=ci_prob).effects
    names = [f"{printable(judge, 16)}: {printable(term, 10)}" for judge, term in table.index]
    return table.set_axis(names), "logits (for one sd of a covariate)"


def decision_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, purpose: Purpose
) -> tuple[str, bool]:
    """Say whether two fits give the same top k."""
    k = default_k(laplace) if purpose.k is None else purpose.k
    name = purpose.answer_of(laplace)
    fast = top_k(laplace, k, var_name=name)["p_top_k"]
    slow = top_k(nuts, k, var_name=name)["p_top_k"]
    # A probability's Monte Carlo error is at most half of `mc_error`; three times that is allowed.
    gap = float((fast - slow).abs().max())
    allowed = 0.03 + 1.5 * mc_error
    regret = slow.iloc[:k].sum() - slow[fast.index[:k]].sum()
    same = set(fast.index[:k]) == set(slow.index[:k])
    if same:
        top = "is the same"
    else:
        top = "differs only by a near tie" if regret <= allowed else "differs"
    text = f"The top {k} {top}; probabilities differ by up to {gap:.2f} (allowed: {allowed:.2f})."
    return text, bool(gap > allowed or regret > allowed)


def _reference_calls(context: FitContext) -> ReferenceCalls | None:
    """Predict the reference's verdicts from the other judges' views; None if it has too few."""
    data = context.data
    rng = np.random.default_rng(0)
    chosen = np.flatnonzero(data.trusted[data.rows.judge] & (data.rows.weight > 0))
    if not data.regressed or data.rows.count[chosen].sum() < FEWEST_CALLS:
        return None
    chosen = chosen[evenly(len(chosen), MOST_ROWS)]
    draws = {name: a.reshape(-1, *a.shape[2:]) for name, a in context.thinned().items()}
    views = {}
    for j in np.flatnonzero(~data.trusted):
        as_judge = replace(data, rows=replace(data.rows, judge=np.full_like(data.rows.judge, j)))
        views[data.design.judges[j]] = expit(as_judge.logits(draws, chosen)).mean(axis=0)
    if "residual_spread" in draws:  # The draws of the residual have seen the verdicts.
        draws["quality"] = rng.normal(data.regression(draws), draws["residual_spread"][:, None])
    rows = data.rows.take(chosen)
    p = expit(data.logits(draws, chosen))
    count = rows.count.astype(int)
    replicates = rng.binomial(count, p) / count
    return ReferenceCalls(rows.share, p.mean(axis=0), replicates, pd.DataFrame(views))


def reference_fit(context: FitContext) -> Finding:
    """Check the reference's own verdicts against what the fit predicts of them."""
    calls = _reference_calls(context)
    return NO_REFERENCE if calls is None else predicted_or_not(calls)


def judge_signal(context: FitContext) -> Finding:
    """Check each judge's share of wins for each item against the other judges'."""
    design = context.data.design
    rows = context.data.rows
    wins, games = np.zeros((2, len(design.items), len(design.judges)))
    for side, won in ((rows.first, rows.wins), (rows.second, rows.weight - rows.wins)):
        np.add.at(wins, (design.item_index[side], rows.judge), won)
        np.add.at(games, (design.item_index[side], rows.judge), rows.weight)
    calls = _reference_calls(context)
    spared = [*context.model.references, *(calls.allies() if calls else ())]
    # A share of fewer games is mostly chance.
    return odd_judges(wins / np.where(games >= 10, games, np.nan), design.judges, spared)


CHECKS = (bias_identification, judge_agreement, judge_signal, reference_fit)
