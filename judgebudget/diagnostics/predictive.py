"""Whether the model reproduces the data that it was fitted to."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from judgebudget.diagnostics.context import Finding, FitContext, evenly, graded
from judgebudget.models import ScoreModel
from judgebudget.models.comparisons.predictive import logits
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.scores.predictive import cell_distribution

_DRAWS, _ROWS, _BINS = 200, 30_000, 10


def _score_residuals(context: FitContext) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return standardised residuals as [draw, cell], with the cells' predictions and judges."""
    cells = context.data.cells
    item, judge = np.nonzero(cells.calls)
    item, judge = (a[evenly(len(a), _ROWS)] for a in (item, judge))
    mean, sd, _ = (
        a.reshape(-1, len(item))
        for a in cell_distribution(context.data, context.thinned(_DRAWS), item, judge)
    )
    return (cells.means[item, judge] - mean) / sd, mean, judge


def _verdict_probabilities(context: FitContext) -> tuple[Rows, np.ndarray]:
    """Return rows, and P(first wins) as [draw, row]."""
    rows = context.data.rows.take(context.data.rows.weight > 0)
    rows = rows.take(evenly(len(rows.first), _ROWS))
    terms = {str(name): array.to_numpy() for name, array in context.thinned(_DRAWS).items()}
    return rows, expit(logits(context.data.design, rows, terms)).reshape(-1, len(rows.first))


def _bins(p: np.ndarray) -> np.ndarray:
    """Bin each draw's own probabilities. Bins of the posterior mean would be fitted to the data."""
    return np.minimum(p * _BINS, _BINS - 1).astype(int)


def calibration(context: FitContext) -> pd.DataFrame:
    """Return predicted and observed frequencies, with the count behind each."""
    if isinstance(context.model, ScoreModel):
        residual, levels = (
            np.abs(_score_residuals(context)[0]),
            np.array([*np.arange(1, 10) / 10, 0.95, 0.99]),
        )
        inside = [(residual < bound).mean() for bound in stats.norm.isf((1 - levels) / 2)]
        return pd.DataFrame({"predicted": levels, "observed": inside, "count": residual.shape[1]})
    rows, p = _verdict_probabilities(context)
    predicted, observed, count = (
        np.bincount(_bins(p).ravel(), np.broadcast_to(values, p.shape).ravel()) / len(p)
        for values in (rows.weight * p, rows.wins, rows.weight)
    )
    table = pd.DataFrame({"predicted": predicted, "observed": observed, "count": count})
    table = table[count >= min(1, count.max())]
    return table[["predicted", "observed"]].div(table["count"], axis=0).join(table["count"])


def _score_tests(context: FitContext) -> dict[str, float]:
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


def _verdict_tests(context: FitContext) -> dict[str, float]:
    rows, p = _verdict_probabilities(context)
    calls = np.maximum(np.rint(rows.weight), 1).astype(int)
    replicate = (np.random.default_rng(0).binomial(calls, p) - calls * p) * np.sqrt(
        rows.weight / calls
    )
    observed, variance = rows.wins - rows.weight * p, rows.weight * p * (1 - p)

    def p_value(groups: np.ndarray, sign: np.ndarray | int) -> float:
        worse = 0
        for group, real, fake, own in zip(
            np.broadcast_to(groups, p.shape), observed, replicate, variance
        ):
            # Half a verdict of variance keeps one upset in a small group from deciding the matter.
            scale = np.bincount(group, own) + 0.5
            misfit = [(np.bincount(group, sign * r) ** 2 / scale).sum() for r in (real, fake)]
            worse += misfit[1] >= misfit[0]
        return worse / len(p)

    low, high = np.minimum(rows.first, rows.second), np.maximum(rows.first, rows.second)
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


def predictive(context: FitContext) -> Finding:
    """Compare discrepancies of the data with those of replicates."""
    tests = (
        _score_tests(context) if isinstance(context.model, ScoreModel) else _verdict_tests(context)
    )
    advice = " ".join(text for text, p in tests.items() if p < 0.01)
    return graded(
        f"The smallest posterior predictive p-value is {min(tests.values()):.3f}.", advice, advice
    )
