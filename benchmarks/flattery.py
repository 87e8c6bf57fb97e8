"""Verdicts from 30 labelled pairs, beside paired PPI++: flattered judges, and real long answers."""

from functools import cache

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, TIDY, main, over
from gate_worlds import judged, passes, rows
from scipy import stats
from votes import table as vote_table

import judgebudget as jb

PAIRS = 30


def _with_pairs(rng, labels, scores):
    some = rng.permutation(len(labels["new"]))[:PAIRS]
    parts = [rows(name, "mini", values) for name, values in scores.items()]
    parts += [rows(name, "human", values, some) for name, values in labels.items()]
    return pd.concat(parts, ignore_index=True)


def grades(rng):
    """Grades of 1 to 5, and the judge gives the new system 0.6 too much."""
    margin, prompt = 0.15, rng.normal(3.3, 0.6, 500)
    quality = {name: prompt + rng.normal(0, 0.7, 500) for name in ("new", "old")}
    labels = {name: np.round(q + rng.normal(0, 0.5, 500)).clip(1, 5) for name, q in quality.items()}
    # A grade above 1 drops by one with the chance that makes the mean fall by the margin.
    above_one = stats.norm.sf(1.5, 3.3, np.sqrt(0.6**2 + 0.7**2 + 0.5**2))
    drop = (rng.random(500) < margin / above_one) & (labels["new"] > 1)
    labels["new"], quality["new"] = labels["new"] - drop, quality["new"] - drop + 0.6
    scores = {name: np.round(q + rng.normal(0, 0.5, 500)).clip(1, 5) for name, q in quality.items()}
    return _with_pairs(rng, labels, scores), jb.SystemModel("human"), margin


def pass_rates(rng):
    """The judge passes 70% of the new system's failures, and 15% of the old one's."""
    labels = passes(rng, {"new": 0.65, "old": 0.7}, 500)[0]
    specificity = {"new": 0.3, "old": 0.85}
    scores = {name: judged(rng, labels[name], 0.95, specificity[name]) for name in labels}
    return _with_pairs(rng, labels, scores), jb.SystemModel("human"), 0.05


def battles(rng):
    """400 battles with 30% ties, of which the judge hands the new system 30% outright."""
    people = rng.choice([1, 0.5, 0], 400, p=[0.325, 0.3, 0.375])
    judge = np.where(rng.random(400) < 0.8, people, rng.choice([1, 0.5, 0], 400))
    judge = np.where(rng.random(400) < 0.3, 1, judge)
    votes = pd.concat([vote_table(judge, "mini", rng), vote_table(people[:PAIRS], "human", rng)])
    return votes.replace({"a": "new", "b": "old"}), jb.BradleyTerry(reference="human"), 0.05


WORLDS = {world.__name__: world for world in (grades, pass_rates, battles)}


def paired_ppi(table):
    """Regress the labels' difference on the judge's, by prompt. Return a 90% t interval."""
    if "p_first" in table:
        gap = (2 * table["p_first"] - 1) * np.where(table["first"] == "new", 1, -1)
    else:
        gap = table["score"] * np.where(table["system"] == "new", 1, -1)
    gaps = gap.groupby([table["prompt"], table["judge"]]).sum().unstack()
    everywhere = gaps.drop(columns="human").iloc[:, 0]
    y = gaps["human"].dropna()
    x, n = everywhere[y.index], len(y)
    slope = np.cov(x, y)[0, 1] / x.var() if x.var() else 0
    variance = (y - slope * x).var(ddof=2) / n + slope**2 * everywhere.var() / len(everywhere)
    estimate = y.mean() + slope * (everywhere.mean() - x.mean())
    return estimate + np.array([-1, 1]) * stats.t.ppf(0.95, n - 2) * np.sqrt(variance)


def _intervals(table, model, seed):
    result = jb.compare_systems(model.fit(table, draws=DRAWS, random_seed=seed), "new", "old")
    return {"ours": (result.lower, result.upper), "paired PPI++": paired_ppi(table)}


def _flattered_seed(world, seed):
    table, model, margin = WORLDS[world](np.random.default_rng([FRESH, seed]))
    return [
        {"method": method, "passes": lower > -margin, "width": upper - lower}
        for method, (lower, upper) in _intervals(table, model, seed).items()
    ]


def flattered(seeds=1000):
    """The new system is worse by just the margin."""
    runs = over(_flattered_seed, [{"world": w, "seed": s} for w in WORLDS for s in range(seeds)])
    return runs.drop(columns="seed").groupby(["world", "method"], sort=False).mean().reset_index()


@cache
def long_answers(data):
    """Return one set's and criterion's scores."""
    name, criterion = data.split()
    table = pd.read_csv(TIDY / name / "scores.csv.gz")
    table = table[table["criterion"] == criterion].dropna(subset="score")
    return table[["system", "prompt", "judge", "score"]]


def _real_seed(data, seed):
    """Two systems and one judge at random, prompts with replacement, and one person a label."""
    rng, table = np.random.default_rng([FRESH, seed]), long_answers(data)
    names = dict(zip(rng.permutation(table["system"].unique()), ("new", "old")))
    judge = rng.choice(table["judge"][table["judge"] != "human"].unique())
    table = table[table["system"].isin(names) & table["judge"].isin([judge, "human"])]
    table = table.assign(system=table["system"].map(names))
    means = table.pivot_table("score", "prompt", ["judge", "system"]).dropna()
    truth = (means["human", "new"] - means["human", "old"]).mean()
    drawn = pd.DataFrame({"prompt": rng.choice(means.index, len(means))}).reset_index()
    table = drawn.merge(table).sample(frac=1, random_state=rng)
    table = table.assign(prompt=table["index"])[["system", "prompt", "judge", "score"]]
    table = table.drop_duplicates(["system", "prompt", "judge"], ignore_index=True)
    table = table[(table["judge"] != "human") | (table["prompt"] < PAIRS)]
    return [
        {"method": method, "coverage": lower <= truth <= upper, "width": upper - lower}
        for method, (lower, upper) in _intervals(table, jb.SystemModel("human"), seed).items()
    ]


def real_pairs(seeds=150):
    """The 90% interval of a difference between two real systems."""
    sets = ("d2t errors", "d2t clean", "d2t contradictory", "mtrag faithfulness")
    runs = over(_real_seed, [{"data": d, "seed": s} for d in sets for s in range(seeds)])
    return runs.drop(columns="seed").groupby(["data", "method"], sort=False).mean().reset_index()


if __name__ == "__main__":
    main(flattered, real_pairs)
