"""The labels that the model observes: whose they are, their scale, and their raters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from judgebudget.models.scales import usual_scale
from judgebudget.models.systems.grid import Grid, one_hot

# A judge is a full member of a panel if it did this share of the busiest judge's work, and if the
# busiest scored half of its answers too. Anyone else split the work, and counts by their share.
_MEMBER_WORK, _MEMBER_OVERLAP = 0.1, 0.5
# Of more raters than this, those who did least are taken together.
_MOST_RATERS = 100


class LabelSizes(NamedTuple):
    """The labels' mean, an sd that is never zero, and two sizes of an error.

    `increment` is a small but real difference: the larger of half an sd and the finest gap.
    `unseen_error` is an error that may be still to come: the more alike the labels, the larger.
    """

    mean: float
    sd: float
    increment: float
    unseen_error: float


def describe_labels(y: np.ndarray, scale: tuple[float, float] | None) -> LabelSizes:
    """Measure the observed values."""
    grades, counts = np.unique(y[:: 1 + len(y) // 20_000].round(12), return_counts=True)
    width = scale[1] - scale[0] if scale else float(np.ptp(y) or max(abs(y[0]), 1))
    sd = float(np.sqrt(y.var() + width**2 / 8 / len(y)))
    if len(grades) > 1:
        increment = max(y.std() / 2, np.diff(grades).min())
    else:
        # Labels that are all alike do not show how large an error would be. One that is no
        # whole grade, such as a fixed price, is its own measure.
        increment = max(min(width, 1.0), width / 2) if y[0] == round(y[0]) else abs(y[0]) / 2
    unseen_error = max(increment, counts.max() / counts.sum() * width / 2)
    return LabelSizes(float(y.mean()), sd, float(increment), float(unseen_error))


class Ratings(NamedTuple):
    """Each rater's mean score of each answer that they rated; the first three are [rating].

    `share` is each rater's weight in the score, [rater].
    """

    answer: np.ndarray
    rater: np.ndarray
    score: np.ndarray
    share: np.ndarray
    names: pd.Index


@dataclass(frozen=True)
class Labels:
    """The labelled answers and their values, [label].

    Where raters differ from one answer to the next, `mix` holds each one's part in each label,
    [label, rater]. `rescaled` says that judges on different scales were each put on 0 to 1.
    """

    answer: np.ndarray
    value: np.ndarray
    rescaled: bool = False
    ratings: Ratings | None = None
    mix: sparse.csr_array | None = None


def labels_of(grid: Grid, counted: np.ndarray, is_panel: bool, may_rescale: bool) -> Labels:
    """Return the counted judges' labels. Without a reference they are a panel."""
    means = [grid.by_answer(of_judge) for of_judge in grid.means[counted]]
    named = grid.ratings[counted[grid.ratings[:, 0].astype(int)]]
    if len(means) == 1 and len(np.unique(named[:, 2])) < 2:
        answer = np.flatnonzero(~np.isnan(means[0]))
        return Labels(answer, means[0][answer])
    ends = np.array([usual_scale(of_judge) for of_judge in means])
    rescaled = may_rescale and len(set(ends[:, 1])) > 1
    low, width = (ends[:, 0], ends[:, 1] - ends[:, 0]) if rescaled else ([0] * len(means), 1)
    scores = (np.array(means).T - low) / width
    known = ~np.isnan(scores)
    answer = np.flatnonzero(known.any(axis=1))
    if not len(named) and known[answer].all():
        return Labels(answer, scores[answer].mean(axis=1), rescaled)

    if len(named) and not rescaled:
        ratings = _by_rater(grid, counted, scores, named)
    else:
        rated, rater = np.nonzero(known)
        share = _panel_shares(known) if is_panel else known.sum(axis=0) / known.sum()
        ratings = Ratings(rated, rater, scores[known], share, grid.judges[counted])
    label = np.searchsorted(answer, ratings.answer)
    part = ratings.share[ratings.rater]
    part = part / np.bincount(label, part)[label]
    mix = sparse.csr_array((part, (label, ratings.rater)), (len(answer), len(ratings.share)))
    value = np.bincount(label, part * ratings.score).round(12)
    return Labels(answer, value, rescaled, ratings, mix)


def _panel_shares(known: np.ndarray) -> np.ndarray:
    """Return the weight of each judge of a panel, from what they scored, [answer, judge]."""
    work = known.sum(axis=0)
    overlap = known[known[:, work.argmax()]].sum(axis=0) / work
    member = (work >= _MEMBER_WORK * work.max()) & (overlap >= _MEMBER_OVERLAP)
    weight = np.where(member, 1, work / work.max())
    return weight / weight.sum()


def _by_rater(grid: Grid, counted: np.ndarray, scores: np.ndarray, named: np.ndarray) -> Ratings:
    """Join the ratings that name a rater with those of the judges who are one person."""
    judge, try_index, rater = named[:, :3].T.astype(int)
    table = pd.DataFrame(
        {"answer": grid.identity[try_index], "rater": grid.raters[rater], "score": named[:, 3]}
    )
    alone = ~np.isin(np.flatnonzero(counted), judge)
    rated, column = np.nonzero(~np.isnan(scores) & alone)
    others = {
        "answer": rated,
        "rater": grid.judges[counted][column],
        "score": scores[rated, column],
    }
    table = pd.concat([table, pd.DataFrame(others)])
    busiest = table["rater"].value_counts().index[:_MOST_RATERS]
    table["rater"] = table["rater"].where(table["rater"].isin(busiest), "(others)")
    table = table.groupby(["answer", "rater"], as_index=False).mean()
    rater, names = pd.factorize(table["rater"], sort=True)
    share = np.bincount(rater) / len(rater)
    return Ratings(table["answer"].to_numpy(), rater, table["score"].to_numpy(), share, names)


class Contrasts(NamedTuple):
    """What answers with several raters say of their effects: value ~ Normal(design @ effects, sd).

    The rows are sufficient statistics of the differences between ratings of one answer.
    """

    design: np.ndarray
    value: np.ndarray
    sd: float


def rater_contrasts(ratings: Ratings, design: sparse.csr_array, increment: float) -> Contrasts:
    """Reduce the ratings' departures from their answer's mean. `design` is [rating, effect]."""
    answer = np.unique(ratings.answer, return_inverse=True)[1]
    count = np.bincount(answer)
    both = sparse.hstack([design, ratings.score[:, None]], format="csr")
    sums = one_hot(answer, len(count)).T @ both
    gram = (both.T @ both - sums.T @ (sums / count[:, None])).toarray()
    values, axes = np.linalg.eigh(gram[:-1, :-1])
    kept = values > 1e-6
    value = axes[:, kept].T @ gram[:-1, -1] / np.sqrt(values[kept])
    # One pseudo-disagreement of an increment keeps raters who never differed from being known as
    # alike.
    variance = (gram[-1, -1] - value @ value + increment**2 / 2) / (
        (count - 1).sum() - kept.sum() + 1
    )
    return Contrasts((axes[:, kept] * np.sqrt(values[kept])).T, value, float(np.sqrt(variance)))


def selection_weights(chance: np.ndarray, design: np.ndarray, system: np.ndarray) -> np.ndarray:
    """Return the weights of labels that were drawn with known chances; all arrays are [label].

    A label stands for 1 / chance - 1 unlabelled answers. As far as that follows from the `design`,
    the model allows for it, so only the rest is a weight (Pfeffermann and Sverchkov, 1999). Each
    system's weights sum to their effective number (Kish, 1965).
    """
    weight = np.ones(len(chance))
    known = ~np.isnan(chance)
    if known.sum() < 2:
        return weight
    # An answer that was sure to be labelled stands for no other, but still calibrates the judges.
    log = np.log(np.maximum(1 / chance[known].astype(float) - 1, 0.01))
    of_system = np.unique(system[known], return_inverse=True)[1]
    columns = np.c_[design[known], np.eye(of_system.max() + 1)[of_system]]
    rest = np.exp(log - columns @ np.linalg.lstsq(columns, log)[0])
    weight[known] = (
        rest * (np.bincount(of_system, rest) / np.bincount(of_system, rest**2))[of_system]
    )
    return weight
