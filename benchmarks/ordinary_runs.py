"""The gate for a team of ordinary size: 300 prompts, whose results flip from run to run."""

from functools import cache

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, TIDY, main, over
from gate_worlds import judged, rows

import judgebudget as jb

PROMPTS, MARGIN = 300, 0.02


@cache
def real_chances():
    """Return the share of passed tries for each task of terminalbench's ten best systems.

    They are shrunk towards a half just so far that simulated reruns flip as often as the real ones.
    """
    table = pd.read_csv(TIDY / "terminalbench" / "scores.csv.gz")
    best = table.groupby("system")["score"].mean().nlargest(10).index
    cells = table[table["system"].isin(best)].groupby(["system", "prompt"])["score"]
    cells = cells.agg(["mean", "var"]).dropna()
    away = cells["mean"].to_numpy() - 0.5
    return 0.5 + away * np.sqrt((0.25 - cells["var"].mean()) / np.mean(away**2))


def chances(rng, loss=0.0, swapped=0.0, pool=None):
    """Return each system's chance of a pass, [prompt]. On a share of them, new's is another."""
    pool = real_chances() if pool is None else pool
    old = rng.choice(pool, PROMPTS)
    new = np.where(rng.random(PROMPTS) < swapped, rng.choice(pool, PROMPTS), old)
    return {"new": new * (1 - loss / pool.mean()), "old": old}


def runs(rng, chance, new=1, old=1):
    parts = [
        rows(name, "mini", rng.random(PROMPTS) < chance[name], trial=trial)
        for name, count in (("new", new), ("old", old))
        for trial in range(count)
    ]
    return pd.concat(parts, ignore_index=True)


def fit(table, seed, reference=None):
    return jb.SystemModel(reference).fit(table, draws=DRAWS, random_seed=seed)


def _blocked_seed(loss, labels, seed):
    rng = np.random.default_rng([FRESH, seed])
    table = runs(rng, chances(rng, loss))
    people = table[table["prompt"] < labels].assign(judge="human")
    if labels:  # People now and then see an answer otherwise.
        people["score"] = 1.0 * judged(rng, people["score"].to_numpy() > 0, 0.9, 0.9)
    posterior = fit(pd.concat([table, people]), seed, "human" if labels else None)
    result = jb.gate(posterior, "new", "old", MARGIN, allow_undecided=True)
    return [{"blocked": result.blocks, "blocked by default": result.verdict != "pass"}]


def blocking(seeds=100):
    """How often a change is blocked at a margin of 0.02, with allow_undecided and without."""
    cases = [
        {"loss": loss, "labels": labels, "seed": seed}
        for loss, labels in ((0, 0), (0.02, 0), (0.05, 0), (0.1, 0), (0, 5), (0.1, 5))
        for seed in range(seeds)
    ]
    shares = over(_blocked_seed, cases).drop(columns="seed").groupby(["loss", "labels"], sort=False)
    return shares.mean().reset_index().rename(columns={"labels": "labelled pairs"})


def _smallest_seed(world, seed):
    """The margin is that of one run, and another pair of equal systems is gated at it."""
    rng = np.random.default_rng([FRESH, seed])

    def fitted():
        count = 3 if world == "three runs each" else 1
        table = runs(rng, chances(rng), count, count)
        if world != "30 labelled pairs":
            return fit(table, seed)
        judge = table.assign(score=1.0 * judged(rng, table["score"].to_numpy() > 0, 0.92, 0.75))
        people = table[table["prompt"] < 30].assign(judge="human")
        return fit(pd.concat([judge, people]), seed, "human")

    margin = jb.gate(fitted(), "new", "old", MARGIN).checks["smallest_margin"].item()
    return [{"margin": margin, "passes": bool(jb.gate(fitted(), "new", "old", margin))}]


def smallest_margins(seeds=100):
    """How often equal systems pass `smallest_margin`."""
    worlds = ("one run each", "three runs each", "30 labelled pairs")
    found = over(_smallest_seed, [{"world": w, "seed": s} for w in worlds for s in range(seeds)])
    return found.drop(columns="seed").groupby("world", sort=False).mean().reset_index()


def _rerun_seed(world, margin, seed):
    """The pilot has two runs of old, and the runs that it asks for are on fresh prompts."""
    rng = np.random.default_rng([FRESH, seed])
    settings = {
        "only noise": {},
        "noise, and a tenth really differ": {"swapped": 0.1},
        "no noise": {"swapped": 0.35, "pool": real_chances().round()},
    }[world]
    pilot = fit(runs(rng, chances(rng, **settings), old=2), seed)
    if (count := jb.sample_size(pilot, "new", "old", margin).runs) is None:
        return [{"asks": False}]
    posterior = fit(runs(rng, chances(rng, **settings), count, count), seed)
    return [
        {
            "asks": True,
            "runs": count,
            "passes": 1.0 * bool(jb.gate(posterior, "new", "old", margin)),
        }
    ]


def reruns(seeds=60):
    """How often `sample_size` asks for runs, and how often equal systems then pass."""
    designs = [
        ("only noise", 0.03),
        ("only noise", 0.04),
        ("noise, and a tenth really differ", 0.04),
    ]
    cases = [
        {"world": world, "margin": margin, "seed": seed}
        for world, margin in (*designs, ("no noise", 0.04))
        for seed in range(seeds)
    ]
    found = over(_rerun_seed, cases).drop(columns="seed")
    return found.groupby(["world", "margin"], sort=False).mean().reset_index()


def _candidates_seed(seed):
    rng = np.random.default_rng([FRESH, seed])
    chance = chances(rng, MARGIN)
    table = runs(rng, chance, new=8)
    best = table[table["system"] == "new"].groupby("trial")["score"].mean().idxmax()
    table = table[(table["system"] == "old") | (table["trial"] == best)].drop(columns="trial")
    posterior = fit(table, seed)
    return [
        {"candidates": n, "passes": bool(jb.gate(posterior, "new", "old", MARGIN, candidates=n))}
        for n in (1, 8)
    ]


def best_of_eight(seeds=200):
    """Eight candidates are all worse by the margin, and the best of them is gated."""
    found = over(_candidates_seed, [{"seed": seed} for seed in range(seeds)])
    return found.groupby("candidates")["passes"].mean().reset_index()


if __name__ == "__main__":
    main(blocking, smallest_margins, reruns, best_of_eight)
