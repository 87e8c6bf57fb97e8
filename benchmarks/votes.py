"""Two systems head to head: ties, and what a judge adds to people's votes."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import FRESH, TIDY, main, over

import judgebudget as jb


def table(outcome, judge, rng, prompt=None):
    """Write outcomes for the system a as verdicts, in random order."""
    swap = rng.random(len(outcome)) < 0.5
    sides = {"first": np.where(swap, "b", "a"), "second": np.where(swap, "a", "b")}
    prompt = np.arange(len(outcome)) if prompt is None else prompt
    return pd.DataFrame(
        sides | {"judge": judge, "prompt": prompt, "p_first": np.where(swap, 1 - outcome, outcome)}
    )


def _difference(votes, truth, seed, **settings):
    result = jb.compare_systems(jb.BradleyTerry(**settings).fit(votes, random_seed=seed), "a", "b")
    sd = (result.upper - result.lower) / 3.29
    return {
        "sd": sd,
        "error": (result.difference - truth) ** 2,
        "coverage": result.lower <= truth <= result.upper,
    }


def _tie_seed(ties, seed):
    rng = np.random.default_rng([FRESH, seed])
    outcome = rng.choice([1, 0.5, 0], 400, p=[0.6 * (1 - ties), ties, 0.4 * (1 - ties)])
    truth = 0.2 * (1 - ties)
    true_sd = np.sqrt((1 - ties - truth**2) / 400)
    return [_difference(table(outcome, "human", rng), truth, seed) | {"true sd": true_sd}]


def ties(seeds=150):
    """400 battles, of which a wins 60% of those that are no tie."""
    runs = over(
        _tie_seed, [{"ties": t, "seed": s} for t in (0, 0.3, 0.6, 0.7, 0.85) for s in range(seeds)]
    )
    means = runs.groupby("ties")[["sd", "true sd", "coverage"]].mean()
    return means.assign(ratio=means["sd"] / means["true sd"]).reset_index()


@cache
def battles(data):
    """Return, for the busiest pairs, one person's and each judge's outcome of each battle."""
    votes = jb.read_comparisons(TIDY / data / "comparisons.csv.gz")
    swap = votes["first"] > votes["second"]
    outcome = votes["winner"].map({"first": 1, "tie": 0.5, "second": 0})
    low, high = (
        votes["first"].mask(swap, votes["second"]),
        votes["second"].mask(swap, votes["first"]),
    )
    votes = votes.assign(outcome=outcome.mask(swap, 1 - outcome), sides=low + " " + high)
    key = "battle" if "battle" in votes else "pair"
    wide = votes.pivot_table("outcome", ["sides", key], "judge", "first").dropna()
    return [wide.loc[sides] for sides in wide.groupby("sides").size().nlargest(10).index]


def _worth_seed(data, seed):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    warnings.simplefilter("ignore")
    rng = np.random.default_rng([FRESH, seed])
    if data.startswith("simulated"):
        people = 1.0 * (rng.random(2000) < 0.55)
        drawn = pd.DataFrame(
            {"human": people, "judge": np.where(rng.random(2000) < 0.93, people, 1 - people)}
        )
        truth, variance = 0.1, 0.99
    else:
        whole = battles(data)[seed % 10]
        drawn = whole.sample(2000, replace=True, random_state=rng)
        truth, variance = 2 * whole["human"].mean() - 1, 4 * whole["human"].var(ddof=0)
    y, judges = drawn.pop("human").to_numpy()[:100], drawn
    people = table(y, "human", rng)
    votes = pd.concat(
        [people, *(table(verdicts.to_numpy(), name, rng) for name, verdicts in judges.items())]
    )
    x = judges.mean(axis=1).to_numpy()
    point, lower, upper = (
        2
        * np.ravel(
            [
                ppi_mean_pointestimate(y, x[:100], x[100:]),
                *ppi_mean_ci(y, x[:100], x[100:], alpha=0.1),
            ]
        )
        - 1
    )
    found = {
        "ours": _difference(votes, truth, seed, reference="human"),
        "people alone": _difference(people, truth, seed),
        "ppi-python": {
            "sd": (upper - lower) / 3.29,
            "error": (point - truth) ** 2,
            "coverage": lower <= truth <= upper,
        },
    }
    return [
        measured | {"method": name, "plain": variance / 100} for name, measured in found.items()
    ]


def vote_worth(seeds=150):
    """People judge 100 of 2,000 battles. Worth is the plain mean's variance over the error."""
    sets = ("simulated, 93% agreement", "arena33k", "pandalm")
    groups = over(
        _worth_seed, [{"data": d, "seed": s} for d in sets for s in range(seeds)]
    ).groupby(["data", "method"], sort=False)
    means = groups[["sd", "coverage", "plain", "error"]].mean()
    worth = means.pop("plain") / (error := means.pop("error"))
    return means.assign(worth=worth, worth_se=worth * groups["error"].sem() / error).reset_index()


if __name__ == "__main__":
    main(ties, vote_worth)
