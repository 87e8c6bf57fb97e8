"""Top k on real verdicts: anchors, replayed campaigns, and length that people like too."""

from functools import cache

import numpy as np
import pandas as pd
from common import TIDY, main, mean_and_se, over
from scipy.stats import kendalltau

import judgebudget as jb
from judgebudget.judges import ReplayJudge

JUDGES = {"arena33k": "gpt-4-0125-preview", "llmfao": "gpt-4"}


@cache
def votes(name):
    return jb.read_comparisons(TIDY / name / "comparisons.csv.gz")


def ranked(table, k=5, **settings):
    return jb.top_k(jb.BradleyTerry(**settings).fit(table, random_seed=0), k)


def _anchor_seed(seed):
    people, judge = (
        votes("arena33k").query("judge == @name") for name in ("human", "gpt-3.5-turbo")
    )
    truth, few = ranked(people)["mean"], people.sample(500, random_state=seed)
    fits = {
        "GPT-3.5 and 500 votes": ranked(pd.concat([judge, few]), reference="human"),
        "500 votes": ranked(few),
        "GPT-3.5": ranked(judge),
    }
    fits = {name: fit.loc[truth.index] for name, fit in fits.items()}
    return [
        {"data": name, "tau": kendalltau(fit["mean"], truth).statistic}
        | {"coverage": truth.between(fit["lower"], fit["upper"]).mean()}
        for name, fit in fits.items()
    ]


def arena_anchors(seeds=30):
    """Against the fit to all people's votes."""
    return mean_and_se(
        over(_anchor_seed, [{"seed": s} for s in range(seeds)]), ["data"], ["tau", "coverage"]
    )


@cache
def _target(data):
    table = votes(data)[votes(data)["judge"] == JUDGES[data]]
    return table, ranked(table, group_prompts=False).index


def _replay_seed(data, rule, seed):
    table, order = _target(data)
    judge, step = ReplayJudge(table, random_seed=seed), 100
    campaign = jb.Campaign.create(
        None,
        items=sorted(order),
        model=jb.BradleyTerry(deterministic=False),
        policy=jb.TopK(5, rule),
        costs={"judge": 1},
        budget=step,
        random_seed=seed,
    )
    found = {}
    while len(found) < 2 and campaign.budget <= 3000:
        campaign.run({"judge": judge}, workers=1, batch_size=25, progressbar=False)
        hits = len(set(campaign.answer().index[:5]) & set(order[:5]))
        found = {n: campaign.spent for n in (4, 5) if hits >= n} | found
        campaign.raise_budget(campaign.budget + step)
    return [{f"calls for {n} of 5": found.get(n, np.inf) for n in (4, 5)}]


def replayed(seeds=5):
    """Median calls until the answer first holds the judge's own full-data top 5; at most 3,000."""
    rules = ("value", "boundary", "global", "round_robin")
    cases = [{"data": d, "rule": r, "seed": s} for d in JUDGES for r in rules for s in range(seeds)]
    return (
        over(_replay_seed, cases)
        .groupby(["data", "rule"], sort=False)
        .median()
        .drop(columns="seed")
        .reset_index()
    )


def vicuna():
    """Mean qualities on vicuna80, correcting for log length with and without a reference."""
    table = votes("vicuna80")
    judges, length = table[table["judge"] != "human"], {"covariates": ["log_length"], "k": 2}
    fits = {
        "people": ranked(table[table["judge"] == "human"], 2),
        "judges, uncorrected": ranked(judges, 2),
        "judges, corrected": ranked(judges, **length),
        "judges, people as reference": ranked(table, reference="human", **length),
    }
    return (
        pd.DataFrame({name: fit["mean"] for name, fit in fits.items()})
        .loc[fits["people"].index]
        .reset_index()
    )


if __name__ == "__main__":
    main(arena_anchors, replayed, vicuna)
