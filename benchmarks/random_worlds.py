"""The gate in worlds that nobody chose: each seed draws a level of every factor."""

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, main, over
from scipy.optimize import brentq
from scipy.special import ndtr

import judgebudget as jb

FACTORS = {
    "scale": ["pass/fail", "1 to 5", "0 to 100"],
    "prompts": [100, 300, 1000],
    "labels": [60, 200],
    "ceiling": [False, True],
    "tries": ["one", "mean of 3", "max of 3"],
    "weights": [False, True],
    "clusters": [False, True],
    "shared answers": [False, True],
    "raters": [1, 3],
    "holes": [False, True],
    "flattered": [False, True],
}
# Each scale's ends, and its number of steps.
SCALES = {"pass/fail": (0, 1, 1), "1 to 5": (1, 5, 4), "0 to 100": (0, 100, 100)}
POPULATION, CLUSTER, MARGIN = 20_000, 5, 0.05


class World:
    """A population of prompts with latent qualities, [system, prompt, try]; system 0 is new."""

    def __init__(self, levels, rng):
        self.levels, self.scale = levels, SCALES[levels["scale"]]
        shape = (2, POPULATION, 1 if levels["tries"] == "one" else 3)
        cluster = rng.normal(size=POPULATION // CLUSTER).repeat(CLUSTER) * levels["clusters"]
        prompt = 0.6 * rng.normal(size=POPULATION) + 0.4 * cluster
        self.quality = (2.0 if levels["ceiling"] else 0.4) + prompt[:, None]
        self.quality = (
            self.quality + 0.4 * rng.normal(size=(*shape[:2], 1)) + 0.5 * rng.normal(size=shape)
        )
        self.changed = rng.random(POPULATION) < (0.3 if levels["shared answers"] else 1)
        self.quality[0, ~self.changed] = self.quality[1, ~self.changed]
        self.weight = rng.lognormal(0, 0.6 * levels["weights"], POPULATION)
        self.harshness = np.array([0.0] if levels["raters"] == 1 else [-0.4, 0, 0.4])

    def grade(self, quality):
        low, high, steps = self.scale
        return low + (high - low) * np.round(ndtr(quality) * steps) / steps

    def labels(self, quality):
        """Return the raters' mean grade of each answer."""
        return np.mean([self.grade(quality - harsh) for harsh in self.harshness], axis=0)

    def moved(self, shift):
        return self.quality + np.array([shift, 0])[:, None, None] * self.changed[:, None]

    def difference(self, shift):
        quality = self.moved(shift)
        best = quality.max(axis=-1, keepdims=True) if "max" in self.levels["tries"] else quality
        new, old = np.average(self.labels(best).mean(axis=-1), axis=1, weights=self.weight)
        return new - old

    def run(self, shift, rng):
        """Return a judged sample of the prompts, and the quality of each text."""
        levels, quality = self.levels, self.moved(shift)[:, : self.levels["prompts"]]
        system, prompt, trial = np.indices(quality.shape).reshape(3, -1)
        is_new = (system == 0) & self.changed[prompt]
        text = pd.Series([f"answer {n} {p} {t}" for n, p, t in zip(is_new, prompt, trial)])
        noise = rng.normal(0, 0.5, len(text))[pd.factorize(text)[0]]
        # A flattered judge sees none of the loss, and a gain besides.
        seen = quality.ravel() + noise + levels["flattered"] * is_new * (0.3 - shift)
        table = pd.DataFrame({"system": np.where(system, "old", "new"), "prompt": prompt})
        table = table.assign(trial=trial, text=text, judge="mini", score=self.grade(seen))
        table = table.assign(weight=self.weight[prompt], cluster=prompt // CLUSTER)
        table.loc[rng.random(len(table)) < 0.015 * levels["holes"], "score"] = np.nan
        unused = {"trial": trial.max() == 0, "cluster": not levels["clusters"]}
        return table.drop(columns=[n for n in unused if unused[n]]), dict(
            zip(text, quality.ravel())
        )


def _seed(loss, seed):
    rng = np.random.default_rng([FRESH, seed])
    levels = {name: options[rng.integers(len(options))] for name, options in FACTORS.items()}
    world = World(levels, rng)
    margin = MARGIN * (world.scale[1] - world.scale[0])
    shift = brentq(lambda s: world.difference(s) + loss * margin, -6, 1, xtol=1e-3)
    run, quality = world.run(shift, rng)
    settings = {"scale": world.scale[:2], "repeats": "max" if "max" in levels["tries"] else None}
    first = jb.SystemModel(**settings).fit(run, draws=DRAWS, random_seed=seed)
    sheet = jb.next_labels(
        first, levels["labels"], between=("new", "old"), random_seed=seed, sheet=True
    )
    # One person labels all the answers to a prompt.
    rater = rng.integers(len(world.harshness), size=POPULATION)[sheet["prompt"].astype(int)]
    score = world.grade(sheet["text"].map(quality) - world.harshness[rater])
    table = jb.read_systems([run, sheet.assign(score=score, rater=rater)])
    posterior = jb.SystemModel("human", **settings).fit(table, draws=DRAWS, random_seed=seed)
    result = jb.gate(posterior, "new", "old", margin)
    row = result.checks.iloc[0]
    outcome = {
        "passes": result.verdict == "pass",
        "covered": row["lower"] <= -loss * margin <= row["upper"],
    }
    return [levels | outcome | {"fails": result.verdict == "fail"}]


def _by_level(runs, columns):
    overall = runs.assign(factor="all", level="")
    parts = [runs.assign(factor=name, level=runs[name].astype(str)) for name in FACTORS]
    return pd.concat([overall, *parts]).groupby(["factor", "level"], sort=False)[columns].mean()


def random_worlds(seeds=1000):
    """The new system is worse by the margin; for power, it is equal or three margins worse."""
    at_margin, equal, worse = (
        over(_seed, [{"loss": loss, "seed": s} for s in range(count)])
        for loss, count in ((1, seeds), (0, seeds // 10), (3, seeds // 10))
    )
    table = _by_level(at_margin, ["passes", "covered"])
    table["equal passes"], table["three margins fail"] = (
        _by_level(equal, "passes"),
        _by_level(worse, "fails"),
    )
    return table.reset_index().sort_values(
        "factor", key=lambda f: f.map(["all", *FACTORS].index), kind="stable"
    )


if __name__ == "__main__":
    main(random_worlds)
