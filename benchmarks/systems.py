"""Systems: what a label is worth on real grids, the next labels, and the gate."""

import logging
import warnings
from functools import cache

import numpy as np
import pandas as pd
import worlds
from common import FRESH, TIDY, main, over
from scipy import stats
from scipy.special import expit

import judgebudget as jb

SETS = ("nq301", "xstest", "hanna")


@cache
def population(name):
    """Return the judges' mean scores, and people's, each as [system, prompt]."""
    if name in worlds.GRIDS:
        return worlds.GRIDS[name](np.random.default_rng(FRESH))
    if name.startswith("hanna"):
        folder, criterion = TIDY / "hanna", name.partition(" ")[2] or "coherence"
        people = pd.read_csv(folder / "human_scores.csv.gz").assign(judge="human")
        table = pd.concat([pd.read_csv(folder / "scores.csv.gz"), people])
        table = table[table["criterion"] == criterion].merge(pd.read_csv(folder / "items.csv"))
    else:
        table = pd.read_csv(TIDY / name / "scores.csv.gz")
    means = table.groupby(["judge", "system", "prompt"])["score"].mean().to_xarray()
    return means.drop_sel(judge="human").to_numpy(), means.sel(judge="human").to_numpy()


def long(values, judge):
    system, prompt = np.nonzero(~np.isnan(values))
    return pd.DataFrame(
        {"system": system, "prompt": prompt, "judge": judge, "score": values[system, prompt]}
    )


def sample(name, n, rng):
    """Draw prompts with replacement, and show people n random answers of each system."""
    cheap, people = population(name)
    drawn = rng.integers(people.shape[1], size=200 if "hanna" in name else 400)
    shown = rng.permuted(np.tile(np.arange(len(drawn)) < n, (len(people), 1)), axis=1)
    return cheap[..., drawn], people[:, drawn], shown


def fit(cheap, labels, seed, draws=1000, **settings):
    table = pd.concat(
        [long(labels, "human"), *(long(x, f"judge {j}") for j, x in enumerate(cheap))]
    )
    answers = long(np.zeros(labels.shape), "")[["system", "prompt"]]
    return jb.SystemModel("human", **settings).fit(table, answers, draws=draws, random_seed=seed)


def ours(cheap, labels, seed, **settings):
    table = jb.leaderboard(fit(cheap, labels, seed, **settings))
    return table.loc[np.arange(len(labels)).astype(str), ["mean", "lower", "upper"]].to_numpy().T


def straight_line(cheap, labels, seed):
    return ours(cheap, labels, seed, priors={"curvature": jb.Prior("Normal", mu=0, sigma=1e-6)})


def without_judges(cheap, labels, seed):
    return ours([], labels, seed)


def noise_as_judge(cheap, labels, seed):
    return ours(np.random.default_rng(seed).normal(size=(1, *labels.shape)), labels, seed)


def plain_mean(cheap, labels, seed):
    mean, n = np.nanmean(labels, axis=1), (~np.isnan(labels)).sum(axis=1)
    half = stats.t.ppf(0.95, n - 1) * np.nanstd(labels, axis=1, ddof=1) / np.sqrt(n)
    return mean, mean - half, mean + half


def ppi_python(cheap, labels, seed):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows = []
    for y, x in zip(labels, np.nanmean(cheap, axis=0)):
        data = y[~np.isnan(y)], x[~np.isnan(y)], x[np.isnan(y)]
        rows.append(np.ravel([ppi_mean_pointestimate(*data), *ppi_mean_ci(*data, alpha=0.1)]))
    return np.transpose(rows)


def cje_eval(cheap, labels, seed):
    from cje import analyze_dataset

    logging.disable(logging.CRITICAL)
    records = {
        f"{s:02}": [
            {"prompt_id": str(p), "judge_score": x, "oracle_label": None if np.isnan(y) else y}
            for p, (x, y) in enumerate(zip(xs.tolist(), ys.tolist()))
        ]
        for s, (xs, ys) in enumerate(zip(np.nanmean(cheap, axis=0), labels))
    }
    result = analyze_dataset(fresh_draws_data=records)
    return result.estimates, *result.confidence_interval(alpha=0.1)


def _rows(name, n, method, mean, lower, upper):
    people = population(name)[1]
    truth, plain = np.nanmean(people, axis=1), np.nanvar(people, axis=1) / n
    covered = (lower <= truth) & (truth <= upper)
    values = zip((mean - truth) ** 2, plain, covered)
    return [
        {"method": method, "system": s, "error": e, "plain": v, "covered": c}
        for s, (e, v, c) in enumerate(values)
    ]


def _worth_seed(data, labels, methods, seed):
    warnings.simplefilter("ignore")
    cheap, people, shown = sample(data, labels, np.random.default_rng([FRESH, seed, labels]))
    seen = np.where(shown, people, np.nan)
    return [row for m in methods for row in _rows(data, labels, m.__name__, *m(cheap, seen, seed))]


def _summary(runs):
    keys = ["data", "labels", "method"]
    by_seed = runs.groupby([*keys, "seed"], sort=False)[["error", "plain", "covered"]].mean()
    means, se = (getattr(by_seed.groupby(keys, sort=False), f)() for f in ("mean", "sem"))
    worth = means["plain"] / means["error"]
    worst = (
        runs.groupby([*keys, "system"], sort=False)["covered"]
        .mean()
        .groupby(keys, sort=False)
        .min()
    )
    columns = {"worth": worth, "worth_se": worth * se["error"] / means["error"]}
    return pd.DataFrame(
        columns | {"coverage": means["covered"], "worst system": worst}
    ).reset_index()


def _worth(sets, methods, seeds):
    cases = [
        {"data": d, "labels": n, "methods": methods, "seed": s}
        for d in sets
        for n in (10, 30)
        for s in range(seeds)
    ]
    return _summary(over(_worth_seed, cases))


def label_worth(seeds=120):
    """The variance of the plain mean of n labels, over each method's mean squared error."""
    return _worth(
        SETS, (ours, without_judges, noise_as_judge, plain_mean, ppi_python, cje_eval), seeds
    )


def other_criteria(seeds=30):
    """HANNA's five other criteria, on which nothing was tuned."""
    names = ("relevance", "empathy", "surprise", "engagement", "complexity")
    return _worth([f"hanna {name}" for name in names], (ours, ppi_python), seeds)


def lopsided_labels(seeds=60):
    """Simulated labels with a heavy tail or a ceiling, with and without the calibration's bend."""
    return _worth(worlds.GRIDS, (ours, straight_line, ppi_python), seeds)


def _next_seed(data, seed):
    rng = np.random.default_rng([FRESH, seed])
    cheap, people, shown = sample(data, 10, rng)
    chosen = jb.next_labels(
        fit(cheap, np.where(shown, people, np.nan), seed), 20 * len(people), random_seed=seed
    )
    picked = shown.copy()
    picked[chosen["system"].astype(int), chosen["prompt"].astype(int)] = True
    order = np.argsort(np.argsort(rng.random(shown.shape) - shown, axis=1), axis=1)
    masks = {"next_labels": picked, "random": order < 30}
    return [
        row | {"labels": 30}
        for name, mask in masks.items()
        for row in _rows(data, 30, name, *ours(cheap, np.where(mask, people, np.nan), seed))
    ]


def next_labels(seeds=120):
    """Ten random labels a system, and then twenty chosen or random ones."""
    return _summary(over(_next_seed, [{"data": d, "seed": s} for d in SETS for s in range(seeds)]))


def _gate_seed(design, seed):
    """The new system passes exactly two points less often than the old."""
    rng, size = np.random.default_rng([FRESH, seed]), 200 if "200" in design else 1000
    luck = rng.random(size)
    if "nested" in design:  # The new system fails on all the old one's failures, and a few more.
        passed = luck < np.array([[0.88], [0.9]])
    else:
        passed = np.where(rng.random((2, size)) < 0.7, luck, rng.random((2, size))) < [
            [0.68],
            [0.7],
        ]
    cheap, labels = [], 1.0 * passed
    if "labels" in design:
        taste = np.array([[0.5], [0]]) * ("taste" in design)
        cheap = 1.0 * (rng.random((1, 2, size)) < expit(5 * passed - 2 + taste))
        labels = np.where(
            rng.permuted(np.tile(np.arange(size) < 100, (2, 1)), axis=1), labels, np.nan
        )
    verdict = jb.compare_systems(fit(cheap, labels, seed, None), "0", "1", margin=0.02).verdict
    return [{"worse": verdict == "worse", "passes": verdict in ("better", "no_worse")}]


def gate(seeds=1200):
    """How often the gate says worse, and passes, when the systems differ by exactly the margin."""
    designs = ("200 prompts", "200 prompts, nested", "1,000 prompts", "1,000 prompts, nested")
    designs += (
        "1,000 prompts, 100 labels each",
        "1,000 prompts, 100 labels each, a taste for the new",
    )
    runs = over(_gate_seed, [{"design": d, "seed": s} for d in designs for s in range(seeds)])
    return runs.groupby("design", sort=False)[["worse", "passes"]].mean().reset_index()


if __name__ == "__main__":
    main(label_worth, other_criteria, lopsided_labels, next_labels, gate)
