"""What each judge is worth in labels, and where it disagrees with people."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.diagnostics.audits import agreement, judge_ranking
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.diagnostics.audits.tables import (
    judges_table,
    largest_gaps,
    no_gaps,
    raters_table,
    relative_efficiency,
)
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models.scales import Grades, usual_scale
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.posterior.read import group

# With many systems and judges, a smaller gap would be named by chance.
_CLEAR = 3
# Standard errors between a pooled and an unpooled score that chance gives for 1 system in 50.
_CONFLICT = 2.3
# The agreement figures use at most this many labels, evenly spaced, which gives them to 0.005.
_MOST_LABELS = 10_000


def audit(posterior: xr.DataTree) -> JudgeAudit:
    """Audit the judges of a fit to one criterion."""
    fit = SystemFit.of(posterior)
    if fit is None or not fit.data.model.has_reference:
        raise JudgeBudgetError(
            "An audit of judges needs a fit of SystemModel with labels from its reference."
        )
    model = fit.data.model
    labels = fit.data.model.labels
    grades = Grades.of(labels.value, model.ends)
    weight, notes = _weights(model)
    rows = {}
    gaps = {}
    confusion = {}
    disagreements = []
    for judge, given in zip(model.judges, model.judge_scores):
        both = np.flatnonzero(~np.isnan(given[labels.answer]))
        answer = labels.answer[both]
        label = labels.value[both]
        rows[judge], gaps[judge] = _against_reference(model, answer, given[answer], label)
        score, matched = _on_the_labels_scale(judge, given, model)
        score = score[answer]
        notes = notes + matched
        some = slice(None, None, 1 + len(both) // _MOST_LABELS)
        cluster = model.grid.cluster[model.prompt[answer]]
        rows[judge] |= agreement.figures(
            score[some], label[some], grades, weight[both][some], cluster[some]
        )
        confusion[judge] = agreement.confusion(score, label, grades)
        at = largest_gaps(score - label, 0.5 if grades.passes else model.sizes.increment)
        try_indices = model.grid.first_try[answer[at]]
        listed = {"label": label[at], "score": given[answer[at]], **fit.texts(try_indices)}
        listed |= _reasons(fit, judge, try_indices)
        disagreements.append(fit.describe(try_indices).assign(judge=judge, **listed))
    systems = _unpooled(fit)
    warning = None
    if systems["conflict"].any():
        warning = (
            f"The labels of {listing(systems.index[systems['conflict']])} disagree with the pooled "
            "score, which assumes that the judges err there much as elsewhere. Label more of them."
        )
    return JudgeAudit(
        judges_table(rows),
        gaps=pd.concat(gaps, names=["judge"]) if gaps else no_gaps(),
        systems=systems,
        warning=warning,
        confusion=pd.concat(confusion, names=["judge"]) if confusion else pd.DataFrame(),
        disagreements=pd.concat(disagreements or [pd.DataFrame()], ignore_index=True),
        raters=raters_table(_raters(model, grades)),
        notes=notes,
        ranking=_ranking(model, weight),
        remarks=_remarks(fit),
        lower_is_better=fit.data.lower_is_better,
    )


def _remarks(fit: SystemFit) -> pd.DataFrame:
    """Return people's notes: first on answers that they gave no score, and then on their labels."""
    model = fit.data.model
    try_indices = model.grid.first_try[model.labels.answer]
    on_labels = fit.describe(try_indices).assign(
        label=model.labels.value, note=fit.remarks(try_indices, model.counted)
    )
    on_labels = on_labels[fit.has_reason(try_indices, model.counted)]
    stored = group(fit.posterior, "texts").attrs.get("unscored_notes", "[]")
    remarks = pd.concat([pd.DataFrame(json.loads(stored)), on_labels], ignore_index=True)
    return remarks[on_labels.columns]


def _reasons(fit: SystemFit, judge: str, try_indices: np.ndarray) -> dict[str, list[str]]:
    """Return the judge's reasons and people's notes, where there are any."""
    whose = {"reason": fit.grid.judges == judge, "note": fit.data.model.counted}
    remarks = {name: fit.remarks(try_indices, judges) for name, judges in whose.items()}
    return {name: texts for name, texts in remarks.items() if any(texts)}


def _ranking(model: LabelModel, weight: np.ndarray) -> pd.DataFrame:
    grid = model.grid
    answer = model.labels.answer
    system = grid.system[grid.first_try[answer]]
    cluster = grid.cluster[model.prompt[answer]]
    scores = {judge: given[answer] for judge, given in zip(model.judges, model.judge_scores)}
    table = judge_ranking.ranking(
        scores, judge_ranking.Labelled(model.labels.value, system, weight, cluster)
    )
    return table.assign(calls=pd.Series(grid.calls.sum(axis=1), grid.judges))


def _on_the_labels_scale(
    judge: str, scores: np.ndarray, model: LabelModel
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Stretch a judge's scale onto the labels', where the two differ, and say so."""
    low, high = usual_scale(scores)
    ends = model.ends
    if ends is None or (high == ends[1]) or (high > 1 and ends[0] <= low and high <= ends[1]):
        return scores, ()
    if ends[1] > 1 and low == ends[0] and np.nanmax(scores) <= ends[1]:
        return scores, ()
    # Grades of 1 to 4 look like grades of 1 to 5 that never reach the top.
    top = ends[1] if model.given_scale or ends[1] == 1 else model.labels.value.max()
    note = (
        f"{listing([judge])} scores from {low:g} to {high:g}, and the labels run from {ends[0]:g} "
        f"to {top:g}. For bias and kappa its scale is matched to theirs by a straight line, end to "
        "end. Its correlation and its worth need no such match."
    )
    return ends[0] + (top - ends[0]) * (scores - low) / (high - low), (note,)


def _weights(model: LabelModel) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the labels' weights, with which they stand for all answers of the labelled systems."""
    grid = model.grid
    answer = model.labels.answer
    labelled_systems = model.labels_by_system > 0
    among = (grid.owners @ labelled_systems > 0) & grid.any_copy(grid.answered)[grid.first_try]
    chance = grid.by_answer(grid.chance)[answer].astype(float)
    start = 1 / np.where(np.isnan(chance), max(np.isnan(chance).sum(), 1) / among.sum(), chance)
    scores = [scores[among] for scores in model.judge_scores if not np.isnan(scores[among]).all()]
    weight = agreement.raking_weights(scores, model.is_labelled[among], start)
    note = (
        "The labels are no plain random sample, so bias, kappa, sensitivity and specificity are "
        "weighted to stand for all answers. A kind of answer with no label cannot be stood for."
    )
    return weight, (note,) if np.ptp(weight) > 1e-9 * weight.max() else ()


def _raters(model: LabelModel, grades: Grades) -> list[dict[str, object]]:
    grid = model.grid
    ratings = model.labels.ratings
    if ratings is not None:
        rater = ratings.names[ratings.rater]
        named = pd.DataFrame({"answer": ratings.answer, "rater": rater, "score": ratings.score})
    else:
        alone, rated = np.nonzero(grid.calls[model.counted] * (model.counted.sum() > 1))
        named = pd.DataFrame(
            {
                "answer": grid.identity[rated],
                "rater": grid.judges[model.counted][alone],
                "score": grid.means[model.counted][alone, rated],
            }
        )
    rows = agreement.between_raters(named, grades) if len(named) else []
    if rows:
        return rows
    _, try_index, _, score = grid.ratings[model.counted[grid.ratings[:, 0].astype(int)]].T
    return agreement.between_repeats(try_index, score, grades)


def _against_reference(
    model: LabelModel, answer: np.ndarray, score: np.ndarray, label: np.ndarray
) -> tuple[dict[str, float], pd.DataFrame]:
    """Return a judge's relative efficiency, and its gap for each system once it is calibrated."""
    grid = model.grid
    pairs = pd.DataFrame({"x": score, "y": label})
    system = grid.systems[grid.system[grid.first_try[answer]]].rename("system")
    x, y = (pairs - pairs.groupby(system).transform("mean")).to_numpy().T
    freedom = max(len(x) - system.nunique() - 1, 1)
    efficiency = relative_efficiency(x, y, freedom)
    error = x @ y / (x @ x + 1e-300) * pairs["x"] - pairs["y"]
    by_system = (error - error.mean()).groupby(system).agg(gap="mean", sd="std", n="size")
    usual = np.sqrt((y @ y + 1e-12) / freedom / efficiency["worth"])
    gaps = by_system[["gap"]].assign(se=np.fmax(by_system["sd"], usual) / np.sqrt(by_system["n"]))
    return efficiency, gaps.assign(clear=gaps["gap"].abs() > _CLEAR * gaps["se"])


def _unpooled(fit: SystemFit) -> pd.DataFrame:
    """Return `JudgeAudit.systems`.

    The unpooled score is the pooled one, plus the system's unlabelled share times the mean
    residual of its own labels: the difference estimator of survey sampling.
    """
    model = fit.data.model
    grid = fit.grid
    predictions = fit.predictions
    draws = group(fit.posterior, "posterior")
    effect = draws["prompt_effect"].mean(("chain", "draw")).to_numpy()
    # Undo the prompt effects too, which were fitted to these very labels.
    residual = predictions.mean - predictions.predicted + (effect - effect.mean())[model.prompt]
    label = np.zeros(grid.n_answers)
    label[model.labels.answer] = model.labels.value
    seen = model.is_labelled[grid.identity]
    of_tries = {"residual": residual[grid.identity], "label": label[grid.identity]}
    means = pd.DataFrame(of_tries)[seen].groupby(grid.system[seen]).mean()
    means = means.reindex(range(len(grid.systems)))
    try_indices = np.bincount(grid.system)
    labels = np.bincount(grid.system, seen).astype(int)
    noise = np.bincount(grid.system, predictions.label_variance[grid.identity]) / try_indices
    noise += float((draws["prompt_spread"] ** 2).mean())
    unseen = 1 - labels / try_indices
    shift = unseen * means["residual"]
    se = unseen * np.sqrt(noise / np.where(labels, labels, np.nan))
    pooled = draws["grid_score"].mean(("chain", "draw")).to_numpy()
    columns = {
        "labels": labels,
        "plain_mean": means["label"],
        "unpooled": (pooled + shift).clip(*(model.scale or (None, None))),
        "se": se,
        "pooled": pooled,
        "conflict": shift.abs() > _CONFLICT * se + 1e-9,
    }
    table = pd.DataFrame(columns).set_axis(grid.systems.rename("system"))
    return table.sort_values("pooled", ascending=fit.data.lower_is_better)
