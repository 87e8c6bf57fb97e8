"""The coverage of intervals for scores and for qualities, on simulated data."""

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, TIDY, main, mean_and_se, over
from scipy.special import expit, ndtr, ndtri

import judgebudget as jb


def _covered(table, truth):
    return float(((table["lower"] <= truth) & (truth <= table["upper"])).mean())


def _score_seed(meaning, scores, noise, calls, seed):
    rng, shape = np.random.default_rng([FRESH, seed]), (150, 3)
    means = rng.normal(5.5, 1.2, (150, 1)) + np.zeros(3)
    if meaning != "agree":
        means += np.array([-0.4, 0, 0.4]) + rng.normal(0, 0.3, shape)
    sds = noise * np.exp(
        [-0.3, 0, 0.3] + 0.3 * rng.normal(size=(150, 1)) + 0.35 * rng.normal(size=shape)
    )
    item, judge = np.divmod(np.repeat(np.arange(450), calls), 3)
    drawn = rng.normal(means[item, judge], sds[item, judge])
    table = pd.DataFrame(
        {"item": item, "judge": judge, "score": drawn.round() if scores == "whole" else drawn}
    )
    if meaning == "reference":
        table = table[(judge > 0) | (item < 50)]
    model = jb.ScoreModel(None, meaning == "agree", "0" if meaning == "reference" else None)
    result = jb.estimates(model.fit(table, range(150), random_seed=seed, draws=300))
    targets = {"before rounding": means}
    if scores == "whole" and meaning != "agree":
        targets["long-run mean"] = (
            sum(ndtr((means - edge) / sds) for edge in np.arange(-4.5, 16)) - 5
        )
    return [
        {
            "target": name,
            "coverage": _covered(result, m[:, 0] if meaning == "reference" else m.mean(axis=1)),
        }
        for name, m in targets.items()
    ]


def score_coverage(seeds=12):
    """How often 90% intervals hold the score: 150 items, three judges."""
    cases = [
        {"meaning": meaning, "scores": scores, "noise": noise, "calls": calls, "seed": seed}
        for meaning in ("consensus", "agree", "reference")
        for scores, noise in (("continuous", 0.5), ("whole", 0.5), ("whole", 0.25))
        for calls in (1, 3, 10)
        for seed in range(seeds)
    ]
    table = over(_score_seed, cases).pivot_table(
        "coverage", ["meaning", "scores", "noise", "target"], "calls", sort=False
    )
    return table.add_suffix(" calls").reset_index()


def _pair_seed(design, seed):
    rng, size = np.random.default_rng([FRESH, seed]), 150 if design == "sparse" else 3000
    quality, length = rng.normal(0, 1.2, 30), rng.normal(size=30)
    length = (length - length.mean()) / length.std()
    first = rng.integers(30, size=size)
    second = (first + rng.integers(1, 30, size)) % 30
    judge = rng.integers(3 if design == "three judges" else 1, size=size)
    view = quality + rng.normal(size=(3, 1)) * length
    if design == "three judges":
        log = rng.normal(0, 0.4, (3, 1))
        view += (np.exp(log - log.mean()) - 1) * quality + rng.normal(0, 0.25, (3, 30))
    p = expit(view[judge, first] - view[judge, second] + rng.normal(size=3)[judge])
    winner = np.where(rng.random(size) < p, "first", "second")
    votes = pd.DataFrame({"first": first, "second": second, "judge": judge, "winner": winner})
    posterior = jb.BradleyTerry(["length"]).fit(
        votes, pd.DataFrame({"item": range(30), "length": length}), random_seed=seed
    )
    table = jb.top_k(posterior, 5).loc[np.arange(30).astype(str)]
    return [{"coverage": _covered(table, quality - quality.mean())}]


def quality_coverage(seeds=150):
    """How often 90% intervals hold the quality: 30 items, 150 verdicts or 3,000."""
    cases = [
        {"design": d, "seed": s} for d in ("sparse", "dense", "three judges") for s in range(seeds)
    ]
    return mean_and_se(over(_pair_seed, cases), ["design"], ["coverage"])


def _unrepeated_seed(judges, noise, fit, seed, n=1000):
    """Six systems make a flat histogram, and each judge has opinions of its own, of sd 0.3."""
    rng = np.random.default_rng([FRESH, seed])
    items = pd.DataFrame({"item": [f"i{i:04}" for i in range(n)], "system": np.arange(n) % 6})
    items["system"] = "s" + items["system"].astype(str)
    quality = np.linspace(-1.2, 1.2, 6)[np.arange(n) % 6] + 0.55 * rng.normal(size=n)
    means = quality[:, None] + 0.3 * rng.normal(size=(n, judges))
    scored = np.r_[:n, : {"3 items scored twice": 3, "30 items scored twice": 30}.get(fit, 0)]
    item, judge = np.repeat(scored, judges), np.tile(np.arange(judges), len(scored))
    table = pd.DataFrame(
        {"item": items["item"].to_numpy()[item], "judge": judge, "score": means[item, judge]}
    )
    table["score"] += noise * rng.normal(size=len(table))
    model = jb.ScoreModel(features=["system"] if fit == "system as a feature" else [])
    found = jb.estimates(model.fit(table, items, draws=DRAWS, random_seed=seed)).sort_index()
    truth = means.mean(axis=1)
    plain = table.groupby("item")["score"].mean()
    ratio = np.sqrt(((found["mean"] - truth) ** 2).mean() / ((plain - truth) ** 2).mean())
    return [{"coverage": _covered(found, truth), "rmse over plain": ratio}]


def unrepeated(seeds=20):
    """One continuous score from each judge for each of 1,000 items."""
    fits = ("default", "system as a feature", "3 items scored twice", "30 items scored twice")
    cases = [
        {"judges": judges, "noise": noise, "fit": fit, "seed": seed}
        for judges in (1, 3)
        for noise in (0.25, 0.6)
        for fit in fits
        for seed in range(seeds)
    ]
    runs = over(_unrepeated_seed, cases)
    return mean_and_se(runs, ["judges", "noise", "fit"], ["coverage", "rmse over plain"])


def _single_labels_seed(label_noise, unseen, calls, twice, seed, n=500, labelled=100):
    """Three judges score all items, and a reference some. They miss an sd of `unseen` of it."""
    rng = np.random.default_rng([FRESH, seed])
    means = rng.normal(size=(n, 1)) + rng.normal(0, [unseen, 0.3, 0.3, 0.3], (n, 4))
    item = np.r_[:labelled, :twice, np.tile(np.arange(n), 3 * calls)]
    judge = np.r_[np.zeros(labelled + twice, int), np.repeat([1, 2, 3], n * calls)]
    score = rng.normal(means[item, judge], np.where(judge == 0, label_noise, 0.25))
    table = pd.DataFrame({"item": [f"i{i:03}" for i in item], "judge": judge, "score": score})
    fit = jb.ScoreModel(reference="0").fit(table, draws=DRAWS, random_seed=seed)
    found = jb.estimates(fit).sort_index()
    return [
        {
            "labelled": _covered(found[:labelled], means[:labelled, 0]),
            "unlabelled": _covered(found[labelled:], means[labelled:, 0]),
        }
    ]


def single_labels(seeds=12):
    """Coverage with a reference that scores 100 of 500 items once, and some of those twice."""
    cases = [
        {"label_noise": noise, "unseen": unseen, "calls": calls, "twice": twice, "seed": seed}
        for noise, unseen in ((0.8, 0.3), (0.1, 0.6))
        for calls, twice in ((1, 0), (2, 0), (1, 10))
        for seed in range(seeds)
    ]
    runs = over(_single_labels_seed, cases)
    return mean_and_se(
        runs, ["label_noise", "unseen", "calls", "twice"], ["labelled", "unlabelled"]
    )


def _unrepeated_hanna(criterion, prompt):
    """Fit the scores under one wording of the prompt, and predict the mean under the others."""
    table = pd.read_csv(TIDY / "hanna" / "scores.csv.gz", dtype={"item": str})
    table = table[(table["criterion"] == criterion) & (table["judge"] != "human")]
    is_seen = table["eval_prompt"] == prompt
    seen = table.loc[is_seen, ["item", "judge", "score"]]
    cells = table[~is_seen].groupby(["item", "judge"])["score"]
    held_out = cells.mean().groupby("item").mean()
    own_variance = (cells.var() / cells.size()).mean() / table["judge"].nunique()
    fit = jb.ScoreModel((1, 5)).fit(seen, draws=DRAWS, random_seed=prompt)
    found = jb.estimates(fit)
    error = (found["mean"] - held_out).dropna()
    plain_error = (seen.groupby("item")["score"].mean() - held_out).dropna()
    half_width = ndtri(0.95) * np.sqrt(found["sd"][error.index] ** 2 + own_variance)
    return [
        {
            "shift": abs(error.mean()),
            "coverage": (error.abs() < half_width).mean(),
            "without the shift": ((error - error.mean()).abs() < half_width).mean(),
            "rmse over plain": np.sqrt((error**2).mean() / (plain_error**2).mean()),
        }
    ]


def unrepeated_hanna():
    """One score from each of hanna's five judges for each story."""
    criteria = ("coherence", "complexity", "empathy", "engagement", "relevance", "surprise")
    cases = [{"criterion": name, "prompt": prompt} for name in criteria for prompt in (1, 2, 3, 4)]
    runs = over(_unrepeated_hanna, cases).rename(columns={"prompt": "wording"})
    columns = ["shift", "coverage", "without the shift", "rmse over plain"]
    return mean_and_se(runs, ["wording"], columns)


if __name__ == "__main__":
    main(score_coverage, unrepeated, single_labels, unrepeated_hanna, quality_coverage)
