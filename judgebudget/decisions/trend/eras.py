"""When the judge changed. Answers that were judged before, and now score otherwise, show that.

An era is a stretch of runs with one judge who scores alike. See "Who Drifted", arXiv 2606.15474.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from judgebudget.decisions.trend.series import Series

# The chance of a false alarm in a whole history, for runs that were judged again on purpose, and
# for runs that merely share some answers with earlier ones.
_ERROR_RATE = {True: 0.02, False: 0.005}
# Fewer answers than this, judged both ways, neither link two eras nor vouch for a judge.
FEWEST_SHARED = 30


class JudgeChange(NamedTuple):
    """From this `run` on the judge is another, or scores otherwise if that was not `declared`.

    On so many shared `answers` the scores moved by `shift`, with this `variance`; both are NaN if
    there are too few. The runs from `unsure_from` up to the version `latest` may be of either era.
    """

    run: int
    latest: int
    unsure_from: int
    declared: bool
    answers: int
    shift: float
    variance: float


def changes(series: Series, n_criteria: int) -> list[JudgeChange]:
    """Go through the runs in their order, and hold each against its era's first scores."""
    scores = series.scores.dropna(subset="score")
    first_score = np.full(series.scores["answer"].max() + 1, np.nan)
    changes: list[JudgeChange] = []
    tests = dict.fromkeys(_ERROR_RATE, 0)
    panel = None
    vouched = 0
    latest = 0
    for run, rows in scores.groupby("run"):
        answer = rows["answer"].to_numpy()
        score = rows["score"].to_numpy()
        gaps = score - first_score[answer]
        gaps = gaps[~np.isnan(gaps)]
        attempt = rows["attempt"].iloc[0]
        is_whole = bool(attempt != run)
        latest = max(latest, rows["version"].iloc[0])
        declared = panel not in (None, series.panel[run])
        moved = False
        # The k-th test takes 1 / (k (k + 1)) of the error rate, so any number of them keep it.
        k = tests[is_whole] + 1
        level = _ERROR_RATE[is_whole] / (k * (k + 1)) / n_criteria
        # Where not even gaps that all went one way would show a change, no test is used up.
        if not declared and gaps.round(9).any() and _p_unchanged(np.abs(gaps)) < level:
            tests[is_whole] = k
            moved = _p_unchanged(gaps) < level
        if declared or moved:
            # The judge was still the old one when a run that is judged again was first judged.
            unsure_from = run if declared else max(vouched, attempt if is_whole else 0) + 1
            changes.append(JudgeChange(run, latest, unsure_from, declared, 0, np.nan, np.nan))
            first_score = np.full_like(first_score, np.nan)
        if declared or moved or len(gaps) >= FEWEST_SHARED or panel is None:
            vouched = run
        is_new = np.isnan(first_score[answer])
        panel = series.panel[run]
        first_score[answer[is_new]] = score[is_new]
    return [_measured(scores, changes, n) for n in range(len(changes))]


def _p_unchanged(gaps: np.ndarray) -> float:
    """Return the two-sided p-value of a sign-flip test of paired scores, in its normal form."""
    return float(2 * ndtr(-abs(gaps.sum()) / np.sqrt(gaps @ gaps)))


def _measured(scores: pd.DataFrame, all_changes: list[JudgeChange], n: int) -> JudgeChange:
    """Give a change its shift, from all answers that were judged in the eras on both its sides."""
    change = all_changes[n]
    era = np.searchsorted([other.run for other in all_changes], scores["run"], "right")
    before, after = (scores[era == side].groupby("answer")["score"] for side in (n, n + 1))
    gaps = (after.mean() - before.first()).dropna()
    if len(gaps) < (FEWEST_SHARED if change.declared else 2):
        return change._replace(answers=len(gaps))
    return change._replace(answers=len(gaps), shift=gaps.mean(), variance=gaps.var() / len(gaps))


def era_of(
    scores: pd.DataFrame, all_changes: list[JudgeChange], baseline: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the earliest and the latest era in which each row may have been judged.

    A run that shows a change is held against earlier scores, which are thereby of the old era. The
    version that is then the latest is taken to be of the new one.
    """
    run = scores["run"].to_numpy()
    earliest = np.searchsorted([change.run for change in all_changes], run, "right")
    last = earliest.copy()
    for n, change in enumerate(all_changes):
        shows_it = scores["answer"].isin(scores["answer"][run == change.run])
        is_witness = shows_it.groupby(run).transform("mean").to_numpy() > 0.5
        between = (change.unsure_from <= run) & (run < change.run) & ~is_witness
        between &= (scores["version"] != baseline).to_numpy()
        last[between] = n + 1
        earliest[between & (scores["version"] == change.latest).to_numpy()] = n + 1
    return earliest, last
