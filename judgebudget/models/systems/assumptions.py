"""What a fit to systems assumes, and what in its data calls for caution, in plain words."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from judgebudget.errors import listing
from judgebudget.estimand.bootstrap import Bootstrap
from judgebudget.models.scales import stray_caution
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.same_calibration import JudgeIndex

# With fewer independent prompts than this, their spread is too uncertain to build an interval on.
_FEW_CLUSTERS = 10
# If a larger share of the labels meets no judge's score, their ids probably differ.
_MOST_LONE = 0.8
# The level of the tests behind cautions: few false alarms among the many fits that people run.
_LEVEL = 0.002
# So large a share of a system's answers could move its score by a usual margin.
_MANY = 0.03
# This many answers give the share of a kind among them well enough.
_ENOUGH_ANSWERS = 50_000


def stated(data: SystemData) -> list[str]:
    """State what `system_score` means, and then the cautions."""
    model = data.model
    grid = data.grid
    where = "new prompts like these" if data.new_prompts else "these very prompts"
    meaning = (
        f"A score is the mean that {listing(grid.judges[model.counted])} would give on {where}."
    )
    if model.has_reference:
        meaning += (
            f" The {model.is_labelled.sum():,} labelled answers are assumed to be a random sample "
            "of each system's, or chosen only by what the judges said."
        )
    else:
        meaning += (
            " Any taste of theirs for a system stays in it: only people's labels (reference=) can "
            "remove that."
        )
    value = model.labels.value
    unscored = not model.has_reference and not (data.scored | ~grid.answered | data.failed).all()
    sentences = [meaning]
    if data.lower_is_better:
        sentences.append("Lower is better.")
    if data.repeats.kind != "mean":
        sentences.append(f"The tries at a prompt count as their {data.repeats}.")
    if np.ptp(grid.weight) > 0:
        sentences.append("Prompts count by their weights.")
    if model.scale is None:
        sentences.append(
            f"No scale was given. The scores that count run from {value.min():.4g} to "
            f"{value.max():.4g}, and all are taken as real."
        )
    if model.labels.rescaled:
        sentences.append(
            "The judges seem to use different scales, so each is put on 0 to 1 before averaging. "
            "If they share one, give it as scale=."
        )
    if "bias_coef" in model.nuisance:
        sentences.append(
            f"The scores are corrected to the average {listing(grid.covariates)}, assuming that "
            "its effect on the judges is a bias. If it signals real quality, the correction is "
            "wrong."
        )
    if unscored:
        sentences.append("Answers without a score are assumed to be like those with one.")
    if "rater_effect" in model.nuisance:
        sentences.append("Raters differ in harshness, and the scores are for their usual mix.")
    if data.corrects_judges:
        sentences.append(
            "The judges are assumed to err alike on every system, given the true label "
            "(same_calibration). A system that games them would go unseen."
        )
    return [
        *sentences,
        *change_of_scale(data),
        *data.notes,
        *_failures(data),
        *data.cautions,
    ]


def change_of_scale(data: SystemData) -> list[str]:
    """Say so if the labels put the scores on another scale than the judges'."""
    if data.judges_scale is None or data.model.ends is None:
        return []
    return [
        "Scores, margins and limits are on the labels' scale of {:g} to {:g}, not on the judges' "
        "of {:g} to {:g}.".format(*data.model.ends, *data.judges_scale)
    ]


def _failures(data: SystemData) -> list[str]:
    grid = data.grid
    if not grid.failed.any():
        return []
    counts = np.bincount(grid.system, grid.failed.sum(axis=0)).astype(int)
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 8)]
    each = ", ".join(f"{counts[s]:,} of {listing([grid.systems[s]])}" for s in order)
    if data.failed_as is not None:
        return [f"Answers with only failed calls count as {data.failed_as:g} (failed: {each})."]
    return [
        f"{counts.sum():,} failed calls are left out ({each}), "
        "assuming that good and bad answers fail alike."
    ]


def cautions(data: SystemData) -> list[str]:
    """Say what the data lack, and what in them looks wrong."""
    model = data.model
    grid = data.grid
    sentences = []
    if model.reference and not model.has_reference:
        sentences.append(
            f"{listing(model.reference)} has given no label yet, "
            "so the scores are the other judges' own view, uncorrected."
        )
    if data.same_calibration and not data.corrects_judges:
        sentences.append("same_calibration has no effect without judges, and a reference's labels.")
    unlabelled = grid.systems[model.labels_by_system == 0]
    if len(unlabelled) and not data.corrects_judges:
        sentences.append(
            f"No labels for {listing(unlabelled)}: that score assumes that the judges err there "
            "about as they do on the other systems, and its interval is wide."
            if model.has_reference and model.predictors
            else f"No scores for {listing(unlabelled)}: it is only assumed to be like the other "
            "systems."
        )
    if model.has_reference:
        sentences += _lone_labels(model) + (one_sided_labels(model) or _out_of_reach(model))
    if data.corrects_judges:
        sentences += _other_calibration(model)
    for judge, scores, counted in zip(grid.judges, grid.means, model.counted):
        if not counted:
            sentences += stray_caution(listing([judge]), scores, "count as its next most extreme")
        elif model.given_scale is None:
            sentences += stray_caution(listing([judge]), scores, slips=True)
    return sentences + _confounded_raters(model) + _few_clusters(data)


def _few_clusters(data: SystemData) -> list[str]:
    grid = data.grid
    clusters = Bootstrap(grid.weight[None] / grid.weight.sum(), grid.cluster)
    if not data.new_prompts or clusters.effective >= _FEW_CLUSTERS - 1e-9:
        return []
    if clusters.n_clusters < _FEW_CLUSTERS:
        return [
            f"With so few independent prompts ({clusters.n_clusters}), the intervals are rough."
        ]
    return [
        f"One cluster or prompt holds {clusters.share.max():.0%} of the weight, so they count as "
        f"only {clusters.effective:.0f} independent prompts, and the intervals are wide and rough."
    ]


def _lone_labels(model: LabelModel) -> list[str]:
    grid = model.grid
    judged = grid.any_copy(grid.calls[~model.counted].any(axis=0))[grid.first_try]
    labels = model.is_labelled.sum()
    lone = (model.is_labelled & ~judged).sum()
    if judged.sum() < labels or lone <= _MOST_LONE * labels:
        return []
    return [
        f"{lone:,} of the {labels:,} labels are of answers that no other judge scored, so "
        "they cannot calibrate the judges. If that is not meant, check the prompts' ids."
    ]


def one_sided_labels(model: LabelModel) -> list[str]:
    """Name a kind of answer that a random sample of this size would have met, and this has not."""
    labelled = model.labels.answer
    kinds = {}
    # Labels that settle a difference are only of answers that are not shared, and stand for those.
    unshared = np.diff(model.grid.owners.indptr) == 1
    some = np.flatnonzero(unshared | ~unshared[labelled].all())
    some = np.r_[labelled, some[:: 1 + len(some) // _ENOUGH_ANSWERS]]
    for name, judge in zip(model.judges, model.predictors):
        high = judge.values[some] > (judge.low + judge.high) / 2
        known = ~judge.missing[some]
        kinds[f"that {listing([name])} scored high"] = high & known
        kinds[f"that {listing([name])} scored low"] = ~high & known
    names = model.categories[0]
    category = model.categories[1][model.prompt[some]]
    has_label = np.bincount(category[: len(labelled)], minlength=len(names)) > 0
    # Some categories go without a label by chance, so only the absence of most is a sign.
    outside = ~has_label[category]
    if outside.mean() > 0.3 and has_label.sum() < len(labelled) / 5:
        kinds[f"outside the category {listing(names[has_label])}"] = outside
    for kind, marked in kinds.items():
        met = marked[: len(labelled)].any()
        share = marked[len(labelled) :].mean()
        if not met and (1 - share) ** len(labelled) < _LEVEL:
            return [
                f"No label is of an answer {kind}, so the scores lean on the prior there, and the "
                "intervals are wider. Label a random sample too: see next_labels."
            ]
    return []


def _out_of_reach(model: LabelModel) -> list[str]:
    """Name a system many of whose answers a judge scored far from all that have a label."""
    grid = model.grid
    for name, judge in zip(model.judges, model.predictors):
        labelled = judge.values[model.labels.answer]
        # The scores are standardised, so this is one sd beyond the labelled ones.
        beyond = (judge.values < labelled.min() - 1) | (judge.values > labelled.max() + 1)
        if not beyond.any():
            continue
        count = np.bincount(grid.system, beyond[grid.identity])
        share = count / np.bincount(grid.system)
        if share.max() >= _MANY:
            return [
                f"No label reaches the {count[share.argmax()]:,.0f} answers of "
                f"{listing([grid.systems[share.argmax()]])} that {listing([name])} scored far from "
                "the labelled ones. Those scores count, but rest on the prior: label some."
            ]
    return []


def _confounded_raters(model: LabelModel) -> list[str]:
    """Say when different raters saw different systems, and no answer had two of them."""
    if model.labels.mix is None or model.contrasts is not None:
        return []
    work = (model.grid.owners[model.labels.answer].T @ model.labels.mix).toarray()
    work = work[work.any(axis=1)]
    if np.ptp(work / work.sum(axis=1, keepdims=True), axis=0).max() < 0.5:
        return []
    return [
        "Different raters or judges scored different systems, and share no answer, so harshness "
        "cannot be told from quality, and the intervals are wide. Let them score some of the same."
    ]


def _other_calibration(model: LabelModel) -> list[str]:
    """Test whether the judges' index, given the label, differs between the systems."""
    answer = model.labels.answer
    y = model.labels.value
    index = JudgeIndex(model).index[answer]
    design = np.column_stack([np.ones(len(y)), y])
    residual = pd.Series(index - design @ np.linalg.lstsq(design, index)[0])
    by_system = residual.groupby(model.grid.system[model.grid.first_try[answer]])
    count = by_system.size()
    se = (residual.std() + 1e-9) * np.sqrt(1 / count - 1 / len(y) + 1e-12)
    z = (by_system.mean() / se).abs()
    if len(z) < 2 or 2 * (len(z) - 1) * ndtr(-z.max()) > 10 * _LEVEL:
        return []
    return [
        "The labels contradict same_calibration: the judges err differently on "
        f"{listing([model.grid.systems[z.idxmax()]])}. Fit without it."
    ]
