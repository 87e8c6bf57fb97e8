"""Processor seconds beside the last release, which is taken from git into a temporary folder."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from common import ROOT, main
from speed import rank, score_table, vote_table

import judgebudget as jb

RELEASE = "d431819"


def ranking(n_items, size):
    votes = vote_table(n_items, size)[0]
    return lambda: rank(votes)


def pairs():
    posterior = jb.BradleyTerry().fit(vote_table(2000, 200_000)[0])
    return lambda: jb.next_pairs(posterior, 10, 100)


def steps():
    votes, items = vote_table(30, 120)
    settings = {"model": jb.BradleyTerry(), "policy": jb.TopK(5), "costs": {"judge": 1}}

    def run():
        campaign = jb.Campaign.create(
            None, items=items, data=votes, budget=1e6, random_seed=0, **settings
        )
        for p in np.random.default_rng(0).random(100):
            campaign.tell(campaign.ask(1).assign(p_first=p))

    return run


def scores(n_items, grade, diagnose=False):
    table = score_table(n_items, 3)
    table["score"] = grade(table["score"])
    if diagnose:
        posterior = jb.ScoreModel().fit(table)
        return lambda: jb.diagnose(posterior)
    return lambda: jb.estimates(jb.ScoreModel().fit(table))


def whole(score):
    return (score - 2).round().clip(1, 5)


# Each task's number of repeats, and what sets it up.
TASKS = {
    "rank 200 items from 1,000,000 verdicts": (7, lambda: ranking(200, 1_000_000)),
    "rank 2,000 items from 200,000 verdicts": (4, lambda: ranking(2000, 200_000)),
    "choose 100 pairs of 2,000 items": (4, pairs),
    "100 campaign steps at 30 items": (7, steps),
    "continuous scores, 1,000 items": (3, lambda: scores(1000, lambda s: s)),
    "whole scores, 10,000 items": (1, lambda: scores(10_000, whole)),
    "passes, 2,000 items": (1, lambda: scores(2000, lambda s: 1.0 * (s > 4))),
    "diagnose whole scores, 1,000 items": (2, lambda: scores(1000, whole, diagnose=True)),
}


def least_seconds(task):
    repeats, prepare = TASKS[task]
    call, times = prepare(), []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def against_release():
    rows = []
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE, "judgebudget"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        for task in TASKS:
            code = f"import release; print(release.least_seconds({task!r}))"
            now, then = (
                float(
                    subprocess.check_output(
                        [sys.executable, "-c", code],
                        cwd=ROOT / "benchmarks",
                        env=os.environ | {"PYTHONPATH": str(home), "OMP_NUM_THREADS": "1"},
                    )
                )
                for home in (ROOT, old)
            )
            rows.append({"task": task, "now": now, RELEASE: then, "ratio": then / now})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main(against_release)
