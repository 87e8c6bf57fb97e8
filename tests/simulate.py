"""Simulated tables and hand-made posteriors."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

import judgebudget as jb
from judgebudget.judges import SimulatedJudge


def names(n):
    return np.array([f"i{i:03}" for i in range(n)])


def score_table(seed, n=60, calls=3, disagreement=0.3, offset=0.4, whole=False):
    """Return scores by the judges a, b and c, and their long-run means."""
    rng = np.random.default_rng(seed)
    means = (
        rng.normal(5, 1.2, (n, 1))
        + offset * np.array([-1, 0, 1])
        + rng.normal(0, disagreement, (n, 3))
    )
    sds = 0.5 * np.exp(
        [0.3, 0, -0.3] + 0.3 * rng.normal(size=(n, 1)) + 0.35 * rng.normal(size=(n, 3))
    )
    item, judge = np.divmod(np.repeat(np.arange(3 * n), calls), 3)
    score = rng.normal(means[item, judge], sds[item, judge])
    table = {
        "item": names(n)[item],
        "judge": np.array(list("abc"))[judge],
        "score": score.round() if whole else score,
    }
    return pd.DataFrame(table), pd.DataFrame(means, names(n), list("abc"))


def vote_table(seed, n=15, size=600, sway=1.0, position=0.5, link=0.0, judge="cheap", world=None):
    """Return verdicts, items and true qualities. `link` correlates length with quality."""
    quality, other = np.random.default_rng(seed if world is None else world).normal(size=(2, n))
    length, quality = link * quality + np.sqrt(1 - link**2) * other, 1.3 * quality
    view, rng = (
        quality + sway * (length - length.mean()) / length.std(),
        np.random.default_rng([seed, 1]),
    )
    first = rng.integers(n, size=size)
    second = (first + rng.integers(1, n, size)) % n
    winner = np.where(
        rng.random(size) < expit(view[first] - view[second] + position), "first", "second"
    )
    votes = pd.DataFrame(
        {"first": names(n)[first], "second": names(n)[second], "judge": judge, "winner": winner}
    )
    items = pd.DataFrame({"item": names(n), "length": 1000 + 200 * length})
    return votes, items, pd.Series(quality - quality.mean(), names(n))


def eval_table(seed, systems=6, prompts=200, labels=15, kind="passes"):
    """Return scores by two judges on different scales and by people, and the true means."""
    rng, ids = np.random.default_rng(seed), np.array([f"s{s}" for s in range(systems)])
    level = 0.4 * rng.normal(size=(systems, 1)) + (2.2 if kind == "ceiling" else 0.5)
    quality = level + 0.7 * (rng.normal(size=20_000) + rng.normal(size=(systems, 20_000)))
    people = {
        "likert": np.round(2.5 + quality + 0.3 * rng.normal(size=quality.shape)).clip(1, 5),
        "heavy tails": -np.exp(-0.8 * quality),
    }.get(kind, 1.0 * (quality > 0))
    views = quality[:, :prompts] + 0.15 * rng.normal(size=(2, systems, 1))
    views += 0.4 * rng.normal(size=views.shape)
    scores = {
        "mini": np.round(2.5 + views[0]).clip(1, 5) if kind == "likert" else 1.0 * (views[0] > 0),
        "large": np.round(5 + 2 * views[1]).clip(1, 10),
        "human": people[:, :prompts],
    }
    system, prompt = np.indices((systems, prompts)).reshape(2, -1)
    columns = {"system": ids[system], "prompt": names(prompts)[prompt]}
    parts = [pd.DataFrame(columns | {"judge": j, "score": s.ravel()}) for j, s in scores.items()]
    parts[2] = parts[2].groupby("system").sample(labels, random_state=rng)
    if kind == "gaps":
        parts[:2] = (part.sample(frac=f, random_state=rng) for part, f in zip(parts, (0.8, 0.4)))
    return pd.concat(parts, ignore_index=True), pd.Series(people.mean(axis=1), ids)


def answer_table(rates, prompts):
    """Return answers whose text says whether they are right, which each system is at its rate."""
    rng = np.random.default_rng(0)
    rows = [
        (system, p, f"{system} on {p} is {'right' if rng.random() < rate else 'wrong'}")
        for system, rate in rates.items()
        for p in names(prompts)
    ]
    return pd.DataFrame(rows, columns=["system", "prompt", "text"])


def votes_of(*rows):
    return pd.DataFrame(rows, columns=["first", "second", "winner"])


def known_noise(score_sd, noise_sd):
    """Return a posterior of a user's own, with exactly these sds."""
    n, judges = np.shape(noise_sd)
    variables = {
        "score": (("chain", "draw", "item_id"), np.outer([1, -1], score_sd)[None]),
        "noise_sd": (("chain", "draw", "item_id", "judge"), np.tile(noise_sd, (1, 2, 1, 1))),
    }
    coords = {"item_id": names(n), "judge": list("abcdefghij")[:judges]}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def independent_qualities(mean, sd, name="quality", dim="item_id", draws=4000):
    values = np.random.default_rng(0).normal(mean, sd, (2, draws // 2, len(mean)))
    dataset = xr.Dataset({name: (("chain", "draw", dim), values)}, {dim: names(len(mean))})
    return xr.DataTree.from_dict({"posterior": dataset})


def ranking(path=None, n=10, **changes):
    """Return a comparison campaign and a judge for it."""
    _, items, truth = vote_table(0, n)
    arguments = {
        "items": items,
        "model": jb.BradleyTerry(),
        "policy": jb.TopK(3),
        "costs": {"cheap": 0.01},
    }
    campaign = jb.Campaign.create(path, **arguments | {"budget": 0.5, "random_seed": 1} | changes)
    return campaign, SimulatedJudge(truth)


def scoring(path=None, n=12, **changes):
    """Return a score campaign and a judge for it."""
    arguments = {
        "items": names(n),
        "model": jb.ScoreModel((1, 5)),
        "policy": jb.MinError(),
        "costs": {"cheap": 0.01},
    }
    campaign = jb.Campaign.create(path, **arguments | {"budget": 1, "random_seed": 1} | changes)
    return campaign, SimulatedJudge(pd.Series(np.linspace(2, 4, n), names(n)), scale=(1, 5))


def marginal_of(model, table):
    data = model.prepare(model.tidy(table), None, ())
    return model.marginal(data)
