"""Systems: what a label is worth on real grids, and the next labels."""

import logging
import warnings
from functools import cache

import numpy as np
import pandas as pd
import worlds
from common import DRAWS, FRESH, TIDY, main, over
from scipy import stats

import judgebudget as jb

SETS = ("nq301", "xstest", "hanna")
SHARED = "nq301 with same_answer"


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
        table = pd.read_csv(TIDY / name.split()[0] / "scores.csv.gz")
    means = table.groupby(["judge", "system", "prompt"])["score"].mean().to_xarray()
    return means.drop_sel(judge="human").to_numpy(), means.sel(judge="human").to_numpy()


@cache
def identities(name):
    """Return a number for each answer that is equal for identical ones, [system, prompt]."""
    if name.startswith("nq301"):
        table = pd.read_csv(TIDY / "nq301" / "scores.csv.gz")
        same = table.groupby(["system", "prompt"])["same_answer"].first().unstack()
        return pd.factorize(same.to_numpy().ravel())[0].reshape(same.shape)
    return np.indices(population(name)[1].shape)[0]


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
    return cheap[..., drawn], people[:, drawn], shown, identities(name)[:, drawn]


def fit(cheap, labels, seed, draws=DRAWS, same=None, chance=None, by="same_answer", **settings):
    people = long(labels, "human")
    if chance is not None:
        people["chance"] = chance[people["system"], people["prompt"]]
    table = pd.concat([people, *(long(x, f"judge {j}") for j, x in enumerate(cheap))])
    answers = long(np.zeros(labels.shape), "")[["system", "prompt"]]
    if same is not None:
        answers[by] = answers["prompt"].astype(str) + " is answered by " + same.ravel().astype(str)
    return jb.SystemModel("human", **settings).fit(
        table, answers, draws=draws, random_seed=seed, judges=["human"]
    )


def ours(cheap, labels, seed, **settings):
    table = jb.leaderboard(fit(cheap, labels, seed, **settings))
    return table.loc[np.arange(len(labels)).astype(str), ["mean", "lower", "upper"]].to_numpy().T


def normal_likelihood(cheap, labels, seed):
    return ours(cheap, labels, seed, likelihood="normal")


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
    kept = np.polyfit(truth, np.nan_to_num(mean), 1)[0]
    values = zip((mean - truth) ** 2, plain, covered, upper - lower)
    return [
        {
            "method": method,
            "system": s,
            "error": e,
            "plain": v,
            "covered": c,
            "width": w,
            "kept": kept,
        }
        for s, (e, v, c, w) in enumerate(values)
    ]


def _worth_seed(data, labels, methods, seed):
    warnings.simplefilter("ignore")
    cheap, people, shown, same = sample(data, labels, np.random.default_rng([FRESH, seed, labels]))
    seen, more = np.where(shown, people, np.nan), {"same": same} if data == SHARED else {}
    return [
        row
        for method in methods
        for row in _rows(data, labels, method.__name__, *method(cheap, seen, seed, **more))
    ]


def _summary(runs):
    keys, figures = ["data", "labels", "method"], ["error", "plain", "covered", "width", "kept"]
    by_seed = runs.groupby([*keys, "seed"], sort=False)[figures].mean()
    means, se = (getattr(by_seed.groupby(keys, sort=False), f)() for f in ("mean", "sem"))
    worth = means["plain"] / means["error"]
    by_system = runs.groupby([*keys, "system"], sort=False)["covered"].mean()
    columns = {
        "worth": worth,
        "worth_se": worth * se["error"] / means["error"],
        "coverage": means["covered"],
        "worst system": by_system.groupby(keys, sort=False).min(),
        "width": means["width"],
        "gaps kept": means["kept"],
    }
    return pd.DataFrame(columns).reset_index().sort_values(keys[:2], kind="stable")


def _worth(sets, methods, seeds):
    cases = [
        {"data": d, "labels": n, "seed": s} for d in sets for n in (10, 30) for s in range(seeds)
    ]
    now = [case | {"methods": (ours,) if case["data"] == SHARED else methods} for case in cases]
    return _summary(over(_worth_seed, now))


def label_worth(seeds=24):
    """The variance of the plain mean of n labels, over each method's mean squared error."""
    methods = (ours, without_judges, noise_as_judge, plain_mean, ppi_python, cje_eval)
    return _worth((*SETS, SHARED), methods, seeds)


def other_criteria(seeds=10):
    """HANNA's five other criteria, on which nothing was tuned."""
    names = ("relevance", "empathy", "surprise", "engagement", "complexity")
    return _worth([f"hanna {name}" for name in names], (ours, ppi_python), seeds)


def lopsided_labels(seeds=10):
    """Simulated labels with a heavy tail or a ceiling."""
    return _worth(worlds.GRIDS, (ours, normal_likelihood, ppi_python), seeds)


def _next_seed(data, seed):
    rng = np.random.default_rng([FRESH, seed])
    cheap, people, shown, _ = sample(data, 10, rng)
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


def next_labels(seeds=10):
    """Ten random labels a system, and then twenty chosen or random ones."""
    return _summary(over(_next_seed, [{"data": d, "seed": s} for d in SETS for s in range(seeds)]))


if __name__ == "__main__":
    main(label_worth, other_criteria, lopsided_labels, next_labels)
