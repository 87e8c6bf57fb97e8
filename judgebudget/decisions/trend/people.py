"""People's view: the judges' level, plus the gap that the labels show."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from judgebudget.decisions.trend.judges import JudgesView
from judgebudget.decisions.trend.series import Series
from judgebudget.io.instruments import as_asked, asked_ends
from judgebudget.io.table import filled
from judgebudget.models.scales import usual_scale
from judgebudget.models.systems.grid import one_hot
from judgebudget.models.trend.changes import draw_levels, filtered
from judgebudget.models.trend.gap import Labels, estimate_gaps
from judgebudget.models.trend.model import LevelData


class PeoplesView(NamedTuple):
    """Draws of people's `difference` from the baseline, and of the `gap` in it, [draw, version].

    `data` are the gap's estimates, and `changes` the means of its own changes, [version]. Labels on
    another scale than the judges' are `stretched` onto that.
    """

    difference: np.ndarray
    gap: np.ndarray
    changes: np.ndarray
    data: LevelData
    stretched: bool


def labelled(view: JudgesView) -> pd.DataFrame:
    """Return the labels, each with its answer's `judged` score and the version that holds that.

    That is the baseline if it has the answer, and else the newest version that does.
    """
    series = view.series
    rows = view.current
    rows = rows[rows["answer"].isin(series.labels["answer"])]
    rows = rows.iloc[np.lexsort((rows["version"], rows["version"] == series.baseline))]
    holders = rows.drop_duplicates("answer", keep="last")[["answer", "version", "score"]]
    return series.labels.drop(columns="version").merge(holders.rename(columns={"score": "judged"}))


def strangers(labels: pd.DataFrame, baseline: int) -> list[str]:
    """Name the newest labels' raters, if nothing links them to those nearest the baseline.

    Two raters are linked if they labelled the same version, or are both linked to a third.
    """
    labels = labels[labels["version"] >= baseline]
    rater, names = pd.factorize(filled(labels, "rater"))
    if len(names) < 2:
        return []
    version = labels["version"].to_numpy()
    work = one_hot(rater, len(names)).T @ one_hot(version, version.max() + 1)
    group = csgraph.connected_components(work @ work.T, directed=False)[1][rater]
    first = group[version.argmin()]
    last = group[version.argmax()]
    return [] if first == last else names[np.unique(rater[group == last])].tolist()


def peoples_view(
    view: JudgesView,
    labels: pd.DataFrame,
    level: np.ndarray,
    effects: np.ndarray,
    rng: np.random.Generator,
) -> PeoplesView | None:
    """Add the gap to draws of the judges' `level`; None until two versions have labels."""
    series = view.series
    if labels["version"].nunique() < 2:
        return None
    score, stretched = _on_the_judges_scale(labels, series)
    version = labels["version"].to_numpy()
    mean = level.mean(axis=0)
    above_level = (labels["judged"] - mean[version]).fillna(0)
    observed = Labels(
        score=score,
        version=version,
        answer=labels["answer"].to_numpy(),
        rater=pd.factorize(filled(labels, "rater"))[0],
        controls=np.column_stack([above_level, effects[labels["prompt"]]]),
    )
    data = estimate_gaps(observed, mean, series.sd)
    for sets in filtered(data):  # noqa: B007
        pass
    gap, changes = draw_levels(data, sets, len(level), rng)
    # A later version's labels are of the answers that the baseline does not have.
    rows = view.current
    is_changed = ~rows["answer"].isin(rows["answer"][rows["version"] == series.baseline])
    share = is_changed.groupby(rows["version"]).mean().reindex(range(len(mean)), fill_value=0)
    gap = share.to_numpy() * (gap - gap[:, [series.baseline]])
    difference = level - level[:, [series.baseline]] + gap
    return PeoplesView(difference, gap, changes.mean(axis=0), data, stretched)


def plain_gap(data: LevelData) -> tuple[float, float]:
    """Return how far the later labelled versions' gap lies from the first's, and its sd.

    That is generalised least squares, which does not take changes to be rare.
    """
    is_later = np.arange(len(data.estimate)) > data.is_observed.argmax()
    design = np.column_stack([np.ones(len(is_later)), is_later])
    weighted = np.linalg.solve(data.covariance, design)
    covariance = np.linalg.inv(design.T @ weighted)
    return float((covariance @ weighted.T @ data.estimate)[1]), float(np.sqrt(covariance[1, 1]))


def _on_the_judges_scale(labels: pd.DataFrame, series: Series) -> tuple[np.ndarray, bool]:
    """Return the labels' scores, and whether they were stretched."""
    score = as_asked(labels, series.lower_is_better)[0]["score"].to_numpy()
    of_people = asked_ends(labels) or usual_scale(score)
    of_judges = series.scale
    # Scores from 0 up may be counts, which have no top to go by.
    are_grades = all(low == 1 or high == 1 for low, high in (of_people, of_judges))
    if of_people[1] == of_judges[1] or not (are_grades or asked_ends(labels)):
        return score, False
    return of_judges[0] + (score - of_people[0]) * np.ptp(of_judges) / np.ptp(of_people), True
