"""Whole histories, looked at after every version: false alarms, and what is caught how soon."""

import tempfile
from functools import cache

import numpy as np
import pandas as pd
from common import FRESH, TIDY, main, over
from history_worlds import EXACT, HIDING, MARGIN, NOISY, RATE, Product
from scipy import stats

import judgebudget as jb

JUDGES = {"exact": EXACT, "noisy": NOISY}
# The noisy judge passes 80% of the answers, and this one 90%.
LENIENT = (0.98, 0.465)


def in_a_history(study):
    """Give a seed's function an empty history, and its generator."""

    def seeded(seed, **case):
        with tempfile.TemporaryDirectory() as folder:
            return study(jb.History(folder), np.random.default_rng([FRESH, seed]), **case)

    seeded.__name__ = seeded.__qualname__ = study.__name__
    return seeded


def record(history, runs, start=1):
    for n, run in enumerate(runs, start):
        history.record(run, f"v{n}", commit="none")


def shares(found, keys):
    return found.drop(columns="seed").groupby(keys, sort=False).mean().reset_index()


@in_a_history
def _calm_seed(history, rng, judge, criteria, labels, margin):
    """The column decay holds every look. Labels come after every fifth version."""
    product = Product(rng, criteria=["a", "b", "c"] if criteria == 3 else [""])
    baseline, alarms = product.start(history, JUDGES[judge]), set()
    for week in range(10):
        runs = [product.run(judge=JUDGES[judge]) for _ in range(5)]
        record(history, runs, 1 + 5 * week)
        if labels:
            parts = [product.labels(pd.concat(runs), 30 if week < 6 else 60)]
            parts += [product.labels(baseline[0][baseline[0]["prompt"] // 30 == week])] * (week < 6)
            history.add_labels(pd.concat(parts), commit="none")
        if labels and week % 4 == 3:
            history.record(product.judged(baseline[0], JUDGES[judge]), "v0", commit="none")
        if labels or week == 9:
            watch = jb.trend(history, margin, random_seed=0)
            alarms |= watch.alarms | ({"decay"} if watch.versions["decay"].any() else set())
    names = ("decay", "people_disagree", "judge_changed")
    return [{"any alarm": bool(alarms)} | {name: name in alarms for name in names}]


def calm_histories(seeds=50):
    """Fifty equal versions. With labels there are 60 a week, and the judge is checked monthly."""
    designs = [("exact", 1, False, MARGIN), ("exact", 1, False, 0), ("noisy", 3, False, MARGIN)]
    designs += [("noisy", 1, True, MARGIN), ("noisy", 3, True, MARGIN)]
    keys = ["judge", "criteria", "labels", "margin"]
    cases = [
        dict(zip(keys, design), seed=seed)
        for design in designs
        for seed in range(seeds // (1 + design[1]) if design[2] else seeds)
    ]
    return shares(over(_calm_seed, cases), keys)


def _first_alarms(history, baseline, runs, lost):
    """Return when each method first objects, and the points that were lost by then."""
    record(history, runs)
    scores = [run["score"].to_numpy(float) for run in runs]
    old = np.mean([run["score"].to_numpy(float) for run in baseline], axis=0)

    def is_worse(new, before, level):
        return stats.ttest_1samp(new - before, -MARGIN, alternative="less").pvalue < level

    objects = {
        "trend": jb.trend(history, MARGIN).versions["decay"].to_numpy()[1:],
        "latest against baseline": [is_worse(new, old, 0.005) for new in scores],
        "gate alone": [is_worse(new, before, 0.05) for new, before in zip(scores, [old, *scores])],
    }
    firsts = {method: np.argmax([*found, True]) for method, found in objects.items()}
    return [
        {
            "method": method,
            "by the eighth": first < 8,
            "ever": first < len(runs),
            "points lost": 100 * lost[min(first, len(runs) - 1)],
        }
        for method, first in firsts.items()
    ]


@cache
def terminalbench():
    """Return the tries, [try, task], of the best system and of one about 20 points weaker."""
    table = pd.read_csv(TIDY / "terminalbench" / "scores.csv.gz")
    tries = table.groupby(["system", "prompt"])["score"].agg(list).unstack().dropna()
    tries = tries[tries.map(len).min(axis=1) >= 4]
    means = tries.map(np.mean).mean(axis=1)
    return tries.loc[means.idxmax()], tries.loc[(means - means.max() + 0.2).abs().idxmin()]


@in_a_history
def _decay_seed(history, rng, world):
    if world in JUDGES:
        product, lost = Product(rng), 0.015 * np.arange(1, 15)
        baseline = product.start(history, JUDGES[world])
        runs = [product.run(RATE - loss, JUDGES[world]) for loss in lost]
        return _first_alarms(history, baseline, runs, lost)
    strong, weak = terminalbench()
    task, turn = rng.integers(len(strong), size=300), rng.random(300)

    def run(share):
        """Each prompt gets a real try at its task; on a share of them, the weaker system's."""
        tries = np.where(turn < share, weak.to_numpy()[task], strong.to_numpy()[task])
        return pd.DataFrame({"prompt": range(300), "score": [rng.choice(given) for given in tries]})

    gap = strong.map(np.mean).mean() - weak.map(np.mean).mean()
    lost = (0.015 * np.arange(1, 15)).clip(max=gap) if "weaker" in world else np.zeros(50)
    history.record(baseline := [run(0) for _ in range(3)], "v0", commit="none")
    return _first_alarms(history, baseline, [run(loss / gap) for loss in lost], lost)


def slow_decay(seeds=30):
    """1.5 points are lost in each of 14 versions. The two other methods are paired t tests."""
    worlds = (*JUDGES, "terminalbench, to a weaker system", "terminalbench, 50 equal versions")
    found = over(_decay_seed, [{"world": w, "seed": s} for w in worlds for s in range(seeds)])
    return shares(found, ["world", "method"])


@in_a_history
def _hidden_seed(history, rng, world):
    product = Product(rng)
    baseline = product.start(history, NOISY)
    if world == "a lenient judge":
        record(history, [product.run(judge=judge) for judge in (NOISY, NOISY, LENIENT, LENIENT)])
        history.record(product.judged(baseline[0], LENIENT), "v0", commit="none")
    else:
        record(history, runs := [product.run(RATE - 0.15, HIDING) for _ in range(15)])
        for weeks in (baseline, runs):
            history.add_labels(product.labels(pd.concat(weeks), 180), commit="none")
    watch = jb.trend(history, MARGIN, random_seed=0)
    wanted = "judge_changed" if world == "a lenient judge" else "people_disagree"
    return [{"named": wanted in watch.alarms, **_credit(watch)}]


def _credit(watch):
    return {"a gain is credited": watch.versions["lower"].iloc[-1] > 0}


@cache
def d2t():
    table = pd.read_csv(TIDY / "d2t" / "scores.csv.gz").query(
        "criterion == 'clean' and judge != 'human'"
    )
    return table.pivot_table("score", "prompt", ["judge", "system"])


@in_a_history
def _swapped_seed(history, rng, world):
    """Versions are equal mixtures of d2t's systems, and another of its judges takes over unsaid."""
    scores = d2t()
    means = scores.mean().groupby("judge").mean()
    pairs = [(a, b) for a in means.index for b in means.index if means[b] - means[a] >= 0.1]
    before, after = pairs[rng.integers(len(pairs))]

    def run(version, judge, systems):
        score = scores[judge].to_numpy()[np.arange(len(scores)), systems]
        return pd.DataFrame(
            {"prompt": scores.index, "text": version + scores.index, "score": score}
        )

    systems = rng.integers(4, size=(7, len(scores)))
    record(history, [run(f"v{n}", before if n < 4 else after, systems[n]) for n in range(7)], 0)
    if world.endswith("judged again"):
        history.record(run("v0", after, systems[0]), "v0", commit="none")
    watch = jb.trend(history, MARGIN)
    return [{"named": "judge_changed" in watch.alarms, **_credit(watch)}]


def hidden_changes(seeds=40):
    """A judge who hides a fall of 15 points, one 10 points milder, and real ones swapped."""
    worlds = {
        _hidden_seed: ("a hidden fall", "a lenient judge"),
        _swapped_seed: ("d2t's judges swapped", "d2t's judges swapped, baseline judged again"),
    }
    parts = [
        over(function, [{"world": world, "seed": seed} for world in named for seed in range(seeds)])
        for function, named in worlds.items()
    ]
    return shares(pd.concat(parts), ["world"])


if __name__ == "__main__":
    main(calm_histories, slow_decay, hidden_changes)
