"""Coverage of 90% intervals for weights, functions of tries, categories and clusters."""

from functools import cache

import numpy as np
import pandas as pd
from common import FRESH, TIDY, main, over
from scipy.special import comb, expit

import judgebudget as jb

SYSTEMS = 12


@cache
def scores(data):
    return pd.read_csv(TIDY / data / "scores.csv.gz")


def _covered(board, truth):
    truth = truth.reindex(board.index)
    return [{"coverage": ((board["lower"] <= truth) & (truth <= board["upper"])).mean()}]


def _real_seed(data, question, seed):
    """Draw some systems, and as many prompts as the set has, with replacement."""
    rng, table = np.random.default_rng([FRESH, seed]), scores(data)
    tries = table.groupby(["system", "prompt"])["score"].agg(["sum", "size"]).unstack()
    enough = tries.index[(tries["size"] >= (3 if "pass" in question else 1)).all(axis=1)]
    tries = tries.loc[rng.choice(enough, SYSTEMS, replace=False)]
    c, n = tries["sum"], tries["size"]
    value = c / n
    if "pass" in question:
        value[:] = 1 - comb(n - c, 3) / comb(n, 3) if "@" in question else comb(c, 3) / comb(n, 3)
    about = table.drop_duplicates("prompt").set_index("prompt").loc[value.columns, ["category"]]
    about["weight"] = rng.lognormal(0, 0.7, len(about)) if question == "weighted mean" else 1.0
    drawn = about.sample(frac=1, replace=True, random_state=rng).reset_index()
    rows = table[table["system"].isin(value.index)].drop(columns="category")
    rows = rows.merge(drawn.assign(draw=drawn.index)).assign(prompt=lambda part: part.pop("draw"))
    model = jb.SystemModel(repeats=question if "pass" in question else None)
    posterior = model.fit(rows, draws=1000, random_seed=seed)
    if question != "categories of 20 or more":
        return _covered(jb.leaderboard(posterior), value @ about["weight"] / about["weight"].sum())
    board, size = jb.leaderboard(posterior, by="category"), drawn["category"].value_counts()
    large = board[board.index.get_level_values(0).isin(size.index[size >= 20])]
    return _covered(large, value.T.groupby(about["category"]).mean().stack()) if len(large) else []


def _cluster_seed(data, question, seed):
    """The truth is the mean over new clusters of these sizes, which is one half."""
    rng = np.random.default_rng([FRESH, seed])
    sizes = (
        [200, *[5] * 40]
        if "half" in question
        else np.ceil(3 * rng.lognormal(0, 1.5, 40)).astype(int)
    )
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    chance = expit(rng.normal(size=(4, len(sizes))))[:, cluster]
    system, prompt = np.indices(chance.shape).reshape(2, -1)
    score = 1.0 * (rng.random(chance.shape) < chance).ravel()
    table = pd.DataFrame(
        {"system": system, "prompt": prompt, "cluster": cluster[prompt], "score": score}
    )
    board = jb.leaderboard(jb.SystemModel().fit(table, draws=1000, random_seed=seed))
    return _covered(board, pd.Series(0.5, board.index))


def estimand_coverage(seeds=30):
    """Real sets resampled, and simulated clusters of very uneven size."""
    real = [
        (d, q)
        for d in ("swebench_verified", "terminalbench")
        for q in ("weighted mean", "categories of 20 or more")
    ]
    real += [("terminalbench", "pass@3"), ("terminalbench", "pass^3")]
    made = [("simulated", "one cluster holds half"), ("simulated", "log-normal cluster sizes")]
    runs = [
        over(run, [{"data": d, "question": q, "seed": s} for d, q in cases for s in range(seeds)])
        for run, cases in ((_real_seed, real), (_cluster_seed, made))
    ]
    return (
        pd.concat(runs).groupby(["data", "question"], sort=False)["coverage"].mean().reset_index()
    )


if __name__ == "__main__":
    main(estimand_coverage)
