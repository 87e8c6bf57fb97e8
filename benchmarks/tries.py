"""Functions of correlated tries, with labels on some prompts: three routes to one estimand."""

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, main, over

import judgebudget as jb

KINDS = ("mean", "pass@5", "pass^5", "at least 3", "max", "median", "mode")
TRIES = 5


def world(repeats, rng, prompts=400, labelled=60):
    """Two systems, whose tries share their prompt's and their system's luck. Also the truth."""
    latent = rng.normal(size=(100_000, 1)) + 0.7 * rng.normal(size=(2, 100_000, 1))
    latent = (
        latent + np.array([0.5, 0.8])[:, None, None] + 0.6 * rng.normal(size=(2, 100_000, TRIES))
    )
    is_graded = repeats in ("max", "median", "mode")
    labels = np.round(2.5 + latent).clip(1, 5) if is_graded else 1.0 * (latent > 0)
    votes = (labels[..., None] == labels[..., None, :]).sum(axis=-1)
    value = {
        "mean": labels.mean(axis=-1),
        "pass^5": labels.min(axis=-1),
        "at least 3": labels.sum(axis=-1) >= 3,
        "median": np.median(labels, axis=-1),
        "mode": np.take_along_axis(labels, votes.argmax(axis=-1)[..., None], -1)[..., 0],
    }.get(repeats, labels.max(axis=-1))
    labels = labels[:, :prompts].ravel()
    wrong = rng.integers(1, 6, len(labels)) if is_graded else 1 - labels
    system, prompt, trial = np.indices((2, prompts, TRIES)).reshape(3, -1)
    table = pd.DataFrame({"system": system, "prompt": prompt, "trial": trial})
    judge = table.assign(judge="mini", score=np.where(rng.random(len(labels)) < 0.7, labels, wrong))
    people = table.assign(judge="human", score=labels)[prompt < labelled]
    return pd.concat([judge, people], ignore_index=True), value.mean(axis=1)


def by_each_route(model, table, **options):
    """Return the scores' draws, [draw, system], by Laplace, by NUTS and from the graph."""
    import pymc as pm

    options = {"chains": 2, "random_seed": 0, "progressbar": False} | options
    fits = {
        "Laplace": model.fit(table, random_seed=0),
        "NUTS": model.fit(table, method="nuts", **options),
        "pm.sample": pm.sample(model=model.build(table), var_names=["system_score"], **options),
    }
    return {
        n: fit["posterior"]["system_score"].to_numpy().reshape(-1, 2) for n, fit in fits.items()
    }


def _routes(repeats):
    table, _ = world(repeats, np.random.default_rng(FRESH), prompts=150, labelled=30)
    model = jb.SystemModel("human", repeats=repeats)
    draws = by_each_route(model, table, draws=1000, tune=500, cores=1, target_accept=0.9)
    means, sds = (np.array([f(d, axis=0) for d in draws.values()]) for f in (np.mean, np.std))
    return [
        {
            "largest gap, in sds": (np.ptp(means, axis=0) / sds[1]).max(),
            "largest ratio of sds": (sds.max(axis=0) / sds.min(axis=0)).max(),
        }
    ]


def _covered(repeats, seed):
    table, truth = world(repeats, np.random.default_rng([FRESH, seed]))
    posterior = jb.SystemModel("human", repeats=repeats).fit(table, draws=DRAWS, random_seed=seed)
    board = jb.leaderboard(posterior).sort_index()
    covered = (board["lower"] <= truth) & (truth <= board["upper"])
    return [
        {"coverage": covered.mean(), "bias, in sds": ((board["mean"] - truth) / board["sd"]).mean()}
    ]


def functions_of_tries(seeds=50):
    """Coverage with 60 of 400 prompts labelled, and the routes' agreement on one smaller table."""
    runs = over(_covered, [{"repeats": kind, "seed": s} for kind in KINDS for s in range(seeds)])
    table = runs.drop(columns="seed").groupby("repeats", sort=False).mean().reset_index()
    return table.merge(over(_routes, [{"repeats": kind} for kind in KINDS]))


if __name__ == "__main__":
    main(functions_of_tries)
