"""Simulated pull requests on which a gate could go wrong. Each returns a table of scores."""

import numpy as np
import pandas as pd

MARGIN = 0.05


def rows(system, judge, score, prompts=None, **more):
    prompts = np.arange(len(score)) if prompts is None else prompts
    table = {"system": system, "prompt": prompts, "judge": judge, "score": 1.0 * score[prompts]}
    return pd.DataFrame(table | more)


def passes(rng, rates, size=1000):
    """Return each system's true passes, on prompts whose difficulty they partly share."""
    difficulty = rng.random(size)
    luck = {name: np.where(rng.random(size) < 0.5, difficulty, rng.random(size)) for name in rates}
    return {name: luck[name] < rate for name, rate in rates.items()}, difficulty


def judged(rng, passed, sensitivity=0.98, specificity=0.9):
    return rng.random(len(passed)) < np.where(passed, sensitivity, 1 - specificity)


def with_labels(rng, rates, labels, size=1000, **judge):
    """Every answer is judged, and a random few of each system are labelled."""
    parts = []
    for name, passed in passes(rng, rates, size)[0].items():
        some = rng.permutation(size)[: labels.get(name, labels.get("others", 0))]
        parts += [
            rows(name, "mini", judged(rng, passed, **judge)),
            rows(name, "human", passed, some),
        ]
    return pd.concat(parts, ignore_index=True)


def near_the_ceiling(rng, loss):
    rates = {"new": 0.99 - loss} | dict.fromkeys(("old", "b", "c"), 0.99)
    return with_labels(rng, rates, {"others": 10}, sensitivity=0.99, specificity=0.95)


def new_has_no_labels(rng, loss):
    rates = {"new": 0.99 - loss} | dict.fromkeys(("old", "b", "c", "d", "e"), 0.99)
    return with_labels(rng, rates, {"new": 0, "others": 20}, sensitivity=0.99, specificity=0.95)


def only_old_has_labels(rng, loss):
    return with_labels(rng, {"new": 0.85 - loss, "old": 0.85}, {"old": 100})


def only_easy_prompts(rng, loss):
    difficulty = rng.normal(size=2000)
    parts = []
    for name, rate in (("new", 0.7 - loss), ("old", 0.7)):
        hardness = difficulty + rng.normal(size=2000)
        easy = np.flatnonzero(
            difficulty < (np.quantile(difficulty, 0.4) if name == "new" else np.inf)
        )
        parts.append(rows(name, "mini", hardness < np.quantile(hardness, rate), easy))
    return pd.concat(parts, ignore_index=True)


def judge_refuses_the_worst(rng, loss):
    passed = passes(rng, {"new": 0.8 - loss, "old": 0.8})[0]
    refused = ~passed["new"] & (rng.random(1000) < 0.6)
    new = rows("new", "mini", np.where(refused, np.nan, passed["new"]))
    return pd.concat([new, rows("old", "mini", passed["old"])], ignore_index=True)


def harsh_rater(rng, loss):
    """A harsh rater labels the new system and a mild one the old. They share 40 answers."""
    parts = []
    quality = {name: rng.random(300) + gap for name, gap in (("new", -loss), ("old", 0))}
    for name, usual, other in (("new", "harsh", "mild"), ("old", "mild", "harsh")):
        for rater, prompts in ((usual, np.arange(300)), (other, np.arange(20))):
            passed = quality[name] > {"harsh": 0.45, "mild": 0.25}[rater]
            parts.append(rows(name, "human", passed, prompts, rater=rater))
    return pd.concat(parts, ignore_index=True)


def renamed_judge(rng, loss):
    passed = passes(rng, {"new": 0.8 - loss, "old": 0.8})[0]
    lenient = rows("new", "mini-2", judged(rng, passed["new"], 1.0, 0.5))
    return pd.concat([lenient, rows("old", "mini", judged(rng, passed["old"]))], ignore_index=True)


def flagged_answers_labelled(rng, loss):
    """People label every judged failure, and a tenth of the judged passes."""
    parts = []
    for name, passed in passes(rng, {"new": 0.9 - loss, "old": 0.9})[0].items():
        said = judged(rng, passed, 0.92, 0.9)
        chosen = np.flatnonzero(~said | (rng.random(1000) < 0.1))
        parts += [rows(name, "mini", said), rows(name, "human", passed, chosen)]
    return pd.concat(parts, ignore_index=True)


def same_calibration(rng, loss, specificity=0.85):
    rates = {"new": 0.8 - loss, "old": 0.8}
    return with_labels(rng, rates, {"old": 500}, 5000, sensitivity=0.95, specificity=specificity)


def same_calibration_weak_judge(rng, loss):
    return same_calibration(rng, loss, specificity=0.5)


def settings(world):
    """Return the model's settings and the margin for a world."""
    if world.__name__.startswith("same_calibration"):
        return {"reference": "human", "same_calibration": True}, 0.04
    judges_alone = world in (only_easy_prompts, judge_refuses_the_worst, renamed_judge)
    return {} if judges_alone else {"reference": "human"}, MARGIN


# Each world, with a loss beyond the margin.
WORLDS = {
    near_the_ceiling: 0.09,
    new_has_no_labels: 0.19,
    only_old_has_labels: 0.5,
    only_easy_prompts: 0.1,
    judge_refuses_the_worst: 0.1,
    harsh_rater: 0.2,
    renamed_judge: 0.1,
    flagged_answers_labelled: 0.1,
    same_calibration: 0.1,
    same_calibration_weak_judge: 0.1,
}
