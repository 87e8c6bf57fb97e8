"""Campaigns over systems: finding the best, stopping, deciding, and mixing people with a judge."""

import time

import numpy as np
import pandas as pd
from common import FRESH, main, mean_and_se, over
from scipy import stats
from scipy.special import expit
from systems import population

import judgebudget as jb


def grid(world, rng):
    """Return one judge's scores from 0 to 1, [system, prompt]."""
    if world == "league":
        logit = 0.5 * rng.normal(size=(40, 1)) + 1.5 * rng.normal(size=800)
        return 1.0 * (rng.random(logit.shape) < expit(logit))
    people = population(world)[1]
    # HANNA's human-written stories win at once, so the best of the ten generators is sought.
    return (
        np.delete(people - 1, people.mean(axis=1).argmax(), 0) / 4 if world == "hanna" else people
    )


def start(shape, model, policy, costs, budget, seed):
    system, prompt = np.indices(shape).reshape(2, -1)
    answers = pd.DataFrame({"system": system, "prompt": prompt})
    return jb.Campaign.create(
        None,
        answers=answers,
        model=model,
        policy=policy,
        costs=costs,
        budget=budget,
        random_seed=seed,
    )


def play(campaign, scores, batch):
    """Answer requests until there are none. `scores` maps each judge to its grid."""
    while len(requests := campaign.ask(batch)):
        system, prompt = (requests[name].astype(int) for name in ("system", "prompt"))
        values = [scores[j][s, p] for j, s, p in zip(requests["judge"], system, prompt)]
        campaign.tell(pd.DataFrame({"request_id": requests["request_id"], "score": values}))
    return campaign


def is_best(scores, system):
    means = scores.mean(axis=1)
    return means[int(system)] >= means.max() - 1e-12


def ucb_e(scores, marks, rng):
    """As published: one call at a time, and the answer is the highest plain mean."""
    totals, calls = rng.permuted(scores, axis=1).cumsum(axis=1), np.ones(len(scores), int)
    order, found = rng.permutation(len(scores)), []
    for mark in marks:
        while True:
            mean = totals[np.arange(len(scores)), calls - 1] / calls
            if calls.sum() >= mark:
                break
            bound = np.where(calls < scores.shape[1], mean + calls**-0.5, -np.inf)
            calls[order[bound[order].argmax()]] += 1
        found.append(is_best(scores, order[mean[order].argmax()]))
    return found


def uniform(scores, calls, rng):
    """Shared prompts. On a full block of them, our estimator has the plain means' order."""
    mean = scores[:, rng.permutation(scores.shape[1])[: calls // len(scores)]].mean(axis=1)
    return is_best(scores, (mean + 1e-9 * rng.random(len(mean))).argmax())


MARKS = {"league": (1000, 2000, 4000), "nq301": (250, 500, 1000), "hanna": (100, 200, 400)}
THESE = jb.SystemModel(scale=(0, 1), prompts="these")


def _best_seed(world, seed):
    rng, marks = np.random.default_rng([FRESH, seed]), MARKS[world]
    scores, rows = grid(world, rng), []
    campaign = start(scores.shape, THESE, jb.TopK(1), {"j": 1}, marks[0], seed)
    for calls, theirs in zip(marks, ucb_e(scores, marks, rng)):
        campaign.raise_budget(calls)
        play(campaign, {"j": scores}, calls // 20)
        ours = is_best(scores, campaign.answer().index[0])
        even = {
            name: uniform(scores, n * calls, rng)
            for name, n in (("uniform", 1), ("uniform, twice the calls", 2))
        }
        rows.append(
            {"calls": calls, "ours": ours, "UCB-E": theirs, "lead": 1 * ours - theirs} | even
        )
    return rows


def best_system(seeds=20):
    """The share of seeds in which the best system is found."""
    cases = [{"world": w, "seed": s} for w in MARKS for s in range(seeds)]
    runs = over(_best_seed, cases)
    table = mean_and_se(
        runs,
        ["world", "calls"],
        ["ours", "UCB-E", "lead", "uniform", "uniform, twice the calls"],
    )
    return table.drop(columns=[c for c in table if c.endswith("_se") and c != "lead_se"])


def _stop_seed(world, seed):
    scores = grid(world, np.random.default_rng([FRESH, seed, 1]))
    campaign = start(
        scores.shape, THESE, jb.TopK(1, target_recall=0.95), {"j": 1}, scores.size, seed
    )
    play(campaign, {"j": scores}, MARKS[world][0] // 5)
    best = campaign.answer()["p_best"].idxmax()
    return [{"right": is_best(scores, best), "calls": campaign.spent, "all calls": scores.size}]


def stopping(seeds=15):
    """How often TopK is right when it stops at 0.95."""
    runs = over(_stop_seed, [{"world": w, "seed": s} for w in MARKS for s in range(seeds)])
    return mean_and_se(runs, ["world"], ["right", "calls", "all calls"]).drop(
        columns=["calls_se", "all calls_se"]
    )


MARGIN, PROMPTS = 0.02, 1000


def _decide_seed(difference, seed):
    rng = np.random.default_rng([FRESH, seed])
    luck = np.where(rng.random((2, PROMPTS)) < 0.85, rng.random(PROMPTS), rng.random((2, PROMPTS)))
    scores = 1.0 * (luck < [[0.7 + difference], [0.7]])
    campaign = start(
        scores.shape,
        jb.SystemModel(scale=(0, 1)),
        jb.Decide(0, 1, MARGIN),
        {"j": 1},
        scores.size,
        seed,
    )
    reason = play(campaign, {"j": scores}, 200).stop_reason
    verdict = (
        reason.split()[-1]
        if "goal" in reason
        else jb.compare_systems(campaign.fit(random_seed=0), 0, 1, MARGIN).verdict
    )
    return [
        {
            "passes": verdict in ("better", "no_worse"),
            "worse": verdict == "worse",
            "calls": campaign.spent,
            "variance": np.diff(scores, axis=0).var(),
        }
    ]


def deciding(seeds=16):
    """Decide's verdicts, and the calls of one test at 95% that would be right as often."""
    differences = (-0.1, -0.05, -0.02, 0, 0.05)
    runs = over(
        _decide_seed,
        [
            {"difference": d, "seed": s}
            for d in differences
            for s in range(seeds * (3 if d == -MARGIN else 1))
        ],
    )
    table = runs.groupby("difference").mean().drop(columns="seed")
    gap = table.index.get_level_values("difference").to_numpy() + MARGIN
    power = np.clip(np.where(gap > 0, table["passes"], table["worse"]), 0.051, 1 - 0.5 / seeds)
    needed = (
        2
        * table.pop("variance")
        * (stats.norm.ppf(0.95) + stats.norm.ppf(power)) ** 2
        / np.where(gap, gap, np.nan) ** 2
    )
    return (
        table.assign(**{"calls of a fixed sample": needed.round()})
        .round({"calls": 0})
        .reset_index()
    )


def _mixed_seed(judge, seed):
    rng, (cheap, people) = np.random.default_rng([FRESH, seed]), population("nq301")
    # The judges are in alphabetical order, and GPT-4 is the third.
    scores = {
        "human": people,
        "cheap": np.nan_to_num(cheap[2])
        if judge == "GPT-4"
        else 1.0 * (rng.random(people.shape) < 0.7),
    }
    model = jb.SystemModel("human", (0, 1), prompts="these")
    campaign = play(
        start(people.shape, model, jb.MinError(), {"human": 100, "cheap": 1}, 20_000, seed),
        scores,
        300,
    )
    table = campaign.answer().loc[np.arange(len(people)).astype(str)]
    truth, n = people.mean(axis=1), 200 / len(people)
    plain = people.var(axis=1, ddof=1) / n * (1 - n / people.shape[1])
    covered = (table["lower"] <= truth) & (truth <= table["upper"])
    share = campaign.status().loc["cheap", "spent"] / campaign.spent
    return [
        {
            "squared error over plain": ((table["mean"] - truth) ** 2).mean() / plain.mean(),
            "coverage": covered.mean(),
            "share to the judge": share,
        }
    ]


def people_and_a_judge(seeds=8):
    """nq301, with a person at 100 times the judge's price and the money for 200 labels."""
    runs = over(
        _mixed_seed, [{"judge": j, "seed": s} for j in ("GPT-4", "useless") for s in range(seeds)]
    )
    return mean_and_se(
        runs, ["judge"], ["squared error over plain", "coverage", "share to the judge"]
    )


def _changed_seed(difference, seed):
    """A tenth of 5,000 answers are changed, and those alone make the difference."""
    rng = np.random.default_rng([FRESH, seed])
    changed, scores = rng.random(5000) < 0.1, np.tile(1.0 * (rng.random(5000) < 0.7), (2, 1))
    scores[0, changed] = rng.random(changed.sum()) < 0.7 + 10 * difference
    system, prompt = np.indices(scores.shape).reshape(2, -1)
    text = np.where((system == 0) & changed[prompt], "new", "old")
    campaign = jb.Campaign.create(
        None,
        answers=pd.DataFrame({"system": system, "prompt": prompt, "text": text}),
        model=jb.SystemModel(scale=(0, 1)),
        policy=jb.Decide(0, 1, 0.01),
        costs={"j": 1},
        budget=scores.size,
        random_seed=seed,
    )
    reason = play(campaign, {"j": scores}, 50 if difference != -0.01 else 200).stop_reason
    found = reason.split()[-1]
    if "goal" not in reason:
        found = jb.compare_systems(campaign.fit(random_seed=0), 0, 1, 0.01).verdict
    return [
        {
            "passes": found in ("better", "no_worse"),
            "worse": found == "worse",
            "calls": campaign.spent,
        }
    ]


def deciding_a_change(seeds=50):
    """Decide at a margin of 0.01, where nine in ten answers are shared."""
    cases = [{"difference": d, "seed": s} for d in (-0.04, 0) for s in range(seeds // 10)]
    at_the_margin = [{"difference": -0.01, "seed": s} for s in range(seeds)]
    runs = over(_changed_seed, cases + at_the_margin)
    return runs.drop(columns="seed").groupby("difference").mean().reset_index()


def _cpu_seed(prompts):
    scores = 1.0 * (np.random.default_rng(FRESH).random((10, prompts)) < 0.7)
    campaign = start(
        scores.shape, jb.SystemModel(scale=(0, 1)), jb.MinError(), {"j": 1}, scores.size / 2, 0
    )
    began = time.process_time()
    play(campaign, {"j": scores}, 32)
    return [{"calls": campaign.spent, "processor seconds": time.process_time() - began}]


def campaign_growth():
    """Ten systems, half of whose answers are judged, 32 at a time."""
    return over(_cpu_seed, [{"prompts": 300}, {"prompts": 3000}])


if __name__ == "__main__":
    main(
        best_system,
        stopping,
        deciding,
        deciding_a_change,
        people_and_a_judge,
        campaign_growth,
    )
