"""People's view: windows of the latest versions against the baseline, each with its own labels."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.data.answers import PEOPLE
from judgebudget.errors import JudgeBudgetWarning
from judgebudget.estimand.estimator import Estimator
from judgebudget.models.systems import laplace
from judgebudget.models.systems.model import SystemModel
from judgebudget.summaries.differences import Check, Difference
from judgebudget.summaries.pair import Pair
from judgebudget.summaries.system_fit import SystemFit
from judgebudget.summaries.trend.decay import JudgesView

# Windows are the fewest latest versions with so many labels: about 1, 2, 3 and 6 weeks' worth.
_LABELS = (45, 90, 170, 340)
# A side with fewer labels than this is not compared.
FEWEST_LABELS = 15
# Each look must be this sure of a loss beyond the margin. And equal versions may raise the alarm in
# 2% of histories: fifty versions bring labels some ten times.
_BEYOND_THE_MARGIN, _ANY_LOSS = 0.01, 0.02 / 10
# A side's mean is over so many random answers to each prompt. More would add little.
_TRIES = 2
# The model's draws. The tail of a difference comes from their moments.
_DRAWS = 500


class LabelledWindow(NamedTuple):
    """The versions from `first` on, against those from the baseline to `against`.

    `labels` are the counts of the two sides. Labels on another scale than the judges' are
    `rescaled` to that.
    """

    first: int
    against: int
    labels: tuple[int, int]
    found: Difference
    rescaled: bool

    def p_within(self, margin: float) -> float:
        """Return the chance that the loss is no more than a margin."""
        return Check("margin", margin, self.found).p_not_beyond


def label_counts(view: JudgesView) -> np.ndarray:
    """Return the number of labelled answers that each version is the newest to hold, [version].

    Those that the baseline holds are its own.
    """
    series, rows = view.series, view.current
    rows = rows[rows["answer"].isin(series.labels["answer"])]
    is_baselines = rows["answer"].isin(rows["answer"][rows["version"] == series.baseline])
    holder = rows["version"].mask(is_baselines, series.baseline).groupby(rows["answer"]).max()
    return np.bincount(holder, minlength=len(series.versions))


def windows(
    view: JudgesView, margin: float, likelihood: str, rng: np.random.Generator
) -> list[LabelledWindow]:
    """Compare each window with the baseline, the shortest first."""
    series, counts, found = view.series, label_counts(view), []
    start, last = series.baseline, len(series.versions) - 1
    from_here = counts[::-1].cumsum()[::-1]
    firsts = {
        max((at for at in range(start + 1, last + 1) if from_here[at] >= wanted), default=start + 1)
        for wanted in _LABELS
    }
    for first in sorted(firsts, reverse=True) if last > start else ():
        against = _stand_ins(view, counts, first, margin)
        labels = int(from_here[first]), int(counts[start : against + 1].sum())
        if min(labels) >= FEWEST_LABELS:
            sides = {"recent": (first, last), "baseline": (start, against)}
            table = pd.concat(_side(view, name, *ends, rng) for name, ends in sides.items())
            fit = _fit(table, series.lower_is_better, likelihood, rng)
            difference = Pair(fit, *sides).on_slice(np.ones(len(fit.grid.prompts), bool), rng)
            ends, judges = fit.data.model.ends, fit.data.judges_scale
            stretch = np.ptp(judges) / np.ptp(ends) if ends and judges else 1
            scaled = {name: stretch * getattr(difference, name) for name in ("draws", "new", "old")}
            found.append(
                LabelledWindow(first, against, labels, replace(difference, **scaled), stretch != 1)
            )
    return found


def _stand_ins(view: JudgesView, counts: np.ndarray, first: int, margin: float) -> int:
    """Return the last version that stands with the baseline, while that has fewer labels.

    They must be no better than the baseline as the judges see them, or a return to it would look
    like a loss.
    """
    start = view.series.baseline
    enough = counts[start:first].cumsum() >= min(counts[first:].sum(), counts[start:first].sum())
    against = start + int(enough.argmax())
    if against == start:
        return start
    gain = view.series.sign * view.gap(start + 1, against, view.era[against]).difference
    return against if gain <= margin else start


def _side(
    view: JudgesView, name: str, first: int, last: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return some versions as one system, whose tries are a few answers and the labelled ones."""
    series, rows = view.series, view.current
    rows = rows[rows["version"].between(first, last)].dropna(subset="score")
    is_labelled = rows["answer"].isin(series.labels["answer"])
    is_labelled &= ~rows["answer"].duplicated()
    rows = rows.assign(labelled=is_labelled).iloc[rng.permutation(len(rows))]
    rows = rows[rows["labelled"] | (rows.groupby("prompt").cumcount() < _TRIES)]
    rows = rows.assign(trial=rows.groupby("prompt").cumcount())
    about = {"weight": series.weight[rows["prompt"]], "cluster": series.cluster[rows["prompt"]]}
    judged = rows[["prompt", "trial", "answer", "score"]].assign(judge="judges", **about)
    slots = rows.loc[rows["labelled"], ["answer", "trial"]]
    table = pd.concat([judged, series.labels.merge(slots).drop(columns="version")])
    return table.assign(system=name).rename(columns={"answer": "same_answer"})


def _fit(
    table: pd.DataFrame, lower_is_better: bool, likelihood: str, rng: np.random.Generator
) -> SystemFit:
    """Fit the system model to the two sides. A shared answer's label is given once."""
    table = table.reset_index(drop=True)
    is_label = table["judge"] == PEOPLE
    owner = table["system"].where(is_label).groupby(table["same_answer"]).transform("first")
    table = table[~is_label | (table["system"] == owner)].reset_index(drop=True)
    table = table.astype(dict.fromkeys(("prompt", "trial", "same_answer"), "str"))
    model = SystemModel(PEOPLE, lower_is_better=lower_is_better, likelihood=likelihood)
    with warnings.catch_warnings():  # They would be about these made-up systems.
        warnings.simplefilter("ignore", JudgeBudgetWarning)
        data = model.prepare(model.tidy(table), None, ())
    draws = laplace.approximate(data.model, model.all_priors(data), _DRAWS, rng)[0]
    fit, grid = SystemFit(data, lambda: draws), data.grid
    # The further tries are there for their labels. In the mean they would overweight their
    # versions.
    is_drawn = np.array(grid.trials or [0], int)[grid.trial[grid.tries]] < _TRIES
    estimand = replace(data.estimand, counted=data.estimand.counted & is_drawn)
    fit.estimator = Estimator(estimand, fit.predictions, shortcut=True)
    return fit


def loss(found: list[LabelledWindow], margin: float, n_criteria: int) -> LabelledWindow | None:
    """Return the window that most surely shows a loss, if all shorter ones show it too."""
    shown = []
    for window in found:
        if window.found.sign * (window.found.new - window.found.old) >= -margin:
            break
        within = window.p_within(margin)
        if within <= _BEYOND_THE_MARGIN and window.p_within(0) <= _ANY_LOSS / n_criteria:
            shown.append((within, window.first, window))
    return min(shown)[-1] if shown else None
