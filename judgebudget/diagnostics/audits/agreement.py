"""How a judge agrees with a reference: bias, Cohen's kappa, sensitivity and specificity.

Each figure is a function of weighted means over the labelled answers, and its interval comes from
the same bootstrap over clusters as a system's score.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from judgebudget.estimand.bootstrap import Bootstrap
from judgebudget.models.scales import MOST_GRADES, Grades

FIGURES = ("bias", "kappa", "sensitivity", "specificity")
_DRAWS, _CI_PROB = 1000, 0.9
# Labels are taken as chosen by a judge's score if a chi-squared test says so at this level.
_CHOSEN = 0.002
# Two raters who share fewer answers than this are not compared.
_FEWEST_SHARED, _MOST_RATERS = 5, 12


def pass_and_fail_rates(lower_is_better: bool) -> tuple[str, str]:
    """Name the figure that is about the true passes, and the one about the true fails."""
    return ("specificity", "sensitivity") if lower_is_better else ("sensitivity", "specificity")


def raking_weights(scores: list[np.ndarray], labelled: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Weight the labelled answers so that the judges' scores are spread as among all answers.

    `scores` are each judge's, [answer], and `start` is [label]. Only the judges by whose score the
    labels were clearly chosen count, so a random sample stays as it is (Deming and Stephan, 1940).
    """
    margins = []
    for of_judge in scores:
        edges = np.unique(np.nanquantile(of_judge, np.linspace(0, 1, 21)[:-1], method="nearest"))
        edges = np.union1d(edges, [np.nanmax(of_judge)])
        edges = edges if len(edges) <= MOST_GRADES else edges[::4]
        stratum = np.searchsorted(edges, of_judge, side="right")
        stratum = np.unique(np.where(np.isnan(of_judge), -1, stratum), return_inverse=True)[1]
        share = np.bincount(stratum) / len(stratum)
        seen = np.bincount(stratum[labelled], start / start.mean(), len(share))
        chi_squared = ((seen - share * seen.sum()) ** 2 / (share * seen.sum())).sum()
        if len(share) > 1 and chdtrc(len(share) - 1, chi_squared) < _CHOSEN:
            margins.append((stratum[labelled], share))
    weight = start / start.sum()
    for stratum, share in margins * 20:
        weight = weight * share[stratum] / np.bincount(stratum, weight)[stratum]
    return weight / weight.sum()


def figures(
    score: np.ndarray, label: np.ndarray, classes: Grades, weight: np.ndarray, cluster: np.ndarray
) -> dict[str, float]:
    """Return the figures with their 90% intervals. All arrays are [label], on the labels' scale."""
    if not len(label):
        return {}
    judged = classes.shares(score, split=False)
    true = classes.shares(label)
    cells = (true[:, None] * judged).reshape(-1, len(label))
    values = np.vstack([score - label, cells])
    weight = weight / weight.sum()
    bootstrap = Bootstrap(np.tile(weight, (len(values), 1)), cluster)
    # Pseudo-counts keep a cell that is empty so far from being known as empty.
    pseudo = bootstrap.pseudo_prompts(values, 1.0, (0, 1)) / max(len(cells) / 4, 1)
    pseudo[:, 0] = np.array([-1, 1]) * (1 if classes.passes else np.std(label) / 2)
    errors = bootstrap.draw(values, pseudo, _DRAWS, np.random.default_rng(0))
    means = values @ weight + np.vstack([0 * values[:, 0], errors])
    table = means[:, 1:].clip(0).reshape(len(means), len(true), len(true))
    by_figure = {"bias": means[:, 0]}
    with np.errstate(invalid="ignore", divide="ignore"):
        if len(true):
            by_figure["kappa"] = _kappa(table)
        if classes.passes:
            by_figure["sensitivity"] = table[:, 1, 1] / table[:, 1].sum(axis=1)
            by_figure["specificity"] = table[:, 0, 0] / table[:, 0].sum(axis=1)
    result: dict[str, float] = {}
    for name, (point, *draws) in by_figure.items():
        if not np.isnan(point):
            lower, upper = np.nanquantile(draws, [(1 - _CI_PROB) / 2, (1 + _CI_PROB) / 2])
            result |= {
                name: point,
                f"{name}_lower": min(lower, point),
                f"{name}_upper": max(upper, point),
            }
    return result


def _kappa(table: np.ndarray) -> np.ndarray:
    """Return Cohen's (1960) kappa of tables, [..., grade, grade]."""
    table = table / table.sum(axis=(-2, -1), keepdims=True)
    by_chance = (table.sum(axis=-1) * table.sum(axis=-2)).sum(axis=-1)
    return (np.trace(table, axis1=-2, axis2=-1) - by_chance) / (1 - by_chance)


def confusion(score: np.ndarray, label: np.ndarray, classes: Grades) -> pd.DataFrame:
    """Count the labelled answers by the reference's grade, in rows, and the judge's."""
    counts = classes.shares(label) @ classes.shares(score, split=False).T
    grades = [f"{grade:g}" for grade in classes.grades]
    return pd.DataFrame(counts, pd.Index(grades, name="label"), pd.Index(grades, name="score"))


def between_raters(ratings: pd.DataFrame, classes: Grades) -> list[dict[str, object]]:
    """Compare each two of the busiest raters, from the columns answer, rater and score."""
    busiest = ratings["rater"].value_counts().index[:_MOST_RATERS]
    wide = ratings[ratings["rater"].isin(busiest)].pivot_table("score", "answer", "rater")
    rows = []
    for first, second in combinations(wide.columns, 2):
        x, y = wide[[first, second]].dropna().to_numpy().T
        if len(x) >= _FEWEST_SHARED:
            table = classes.shares(x) @ classes.shares(y).T
            rows.append({"rater": first, "other": second} | _rater_figures(table, x, y))
    return rows


def between_repeats(
    answer: np.ndarray, score: np.ndarray, classes: Grades
) -> list[dict[str, object]]:
    """Compare each rating of an answer with the next, where the raters have no names."""
    order = np.argsort(answer, kind="stable")
    answer = answer[order]
    score = score[order]
    again = answer[1:] == answer[:-1]
    if again.sum() < _FEWEST_SHARED:
        return []
    x = score[:-1][again]
    y = score[1:][again]
    table = classes.shares(x) @ classes.shares(y).T
    return [{"rater": "(any)", "other": "(another)"} | _rater_figures(table + table.T, x, y)]


def _rater_figures(table: np.ndarray, x: np.ndarray, y: np.ndarray) -> dict[str, object]:
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "answers": len(x),
            "agreement": np.trace(table) / table.sum() if table.size else np.nan,
            "kappa": _kappa(table) if table.size else np.nan,
            "correlation": np.corrcoef(x, y)[0, 1],
        }
