"""Runs against mock servers on the loopback address: slow calls, rate limits and outages."""

import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import FRESH, ROOT, main, mean_and_se, over
from scipy.special import expit

import judgebudget as jb
from judgebudget.judges import OpenAIJudge, SimulatedJudge

sys.path.append(str(ROOT / "tests"))
from mock_server import Bucket, chat_server, completion

JOBS = ("systems", "scores", "comparisons")


def world(job, calls, seed, path=None):
    """Return a campaign and the truth. Each text states its own true value, for the server."""
    rng, shared = (
        np.random.default_rng([FRESH, seed]),
        {"costs": {"j": 1}, "budget": calls, "random_seed": seed},
    )
    size = {"systems": 20, "scores": 100, "comparisons": 60}[job]
    truth = pd.Series(rng.normal(0, 0.2 if job == "systems" else 1, size)).rename(str)
    items = pd.DataFrame({"item": truth.index, "text": truth.map("value {:.3f}".format)})
    if job == "systems":
        answers = items.rename(columns={"item": "system"}).merge(
            pd.Series(range(1000), name="prompt"), how="cross"
        )
        settings = {
            "answers": answers,
            "model": jb.SystemModel(scale=(-9, 9)),
            "policy": jb.MinError(),
        }
    elif job == "scores":
        settings = {"items": items, "model": jb.ScoreModel((-9, 9)), "policy": jb.MinError()}
    else:
        settings = {"items": items, "model": jb.BradleyTerry(), "policy": jb.TopK(5)}
    return jb.Campaign.create(path, **settings, **shared), truth


def judge_text(body, rng):
    values = [float(v) for v in re.findall(r"value (\S+)", body["messages"][1]["content"])]
    if len(values) == 1:
        return completion(f"Score: {rng.normal(values[0], 1):.2f}")
    return completion(f"Verdict: {'A' if rng.random() < expit(values[0] - values[1]) else 'B'}")


def run(campaign, respond, **options):
    with chat_server(respond) as (url, _):
        judge = OpenAIJudge("m", base_url=url, scale=(-9, 9), price_per_call=1)
        return campaign.run({"j": judge}, progressbar=False, **options)


def _busy(job, workers):
    rng, spans = np.random.default_rng(0), []

    def respond(body):
        start = time.monotonic()
        time.sleep(6 if rng.random() < 0.05 else 0.3)
        spans.append((start, time.monotonic()))
        return judge_text(body, rng)

    with tempfile.TemporaryDirectory() as folder:
        run(
            world(job, workers * 50, 0, Path(folder) / "run.db")[0],
            respond,
            workers=workers,
        )
    start, end = np.transpose(spans)
    whole = (end - start).sum() / (end.max() - start.min())
    steady = (np.minimum(end, start.max()) - start).sum() / (start.max() - start.min())
    return [
        {
            "seconds": round(end.max() - start.min()),
            "busy": whole / workers,
            "until the last call leaves": steady / workers,
        }
    ]


def busy_workers():
    """The share of a run in which a worker is in a call, of 0.3 s or, one time in twenty, 6 s."""
    return over(_busy, [{"job": job, "workers": n} for n in (32, 128) for job in JOBS])


def _quality_seed(job, planning, seed):
    (campaign, truth), rng = world(job, 640, seed), np.random.default_rng(seed)
    simulated = SimulatedJudge(truth, noise_sd=1, random_seed=seed)

    def judge(request):
        time.sleep((planning == "in flight") * (0.6 if rng.random() < 0.05 else 0.03))
        return simulated(request)

    campaign.run(
        {"j": judge},
        workers=32,
        batch_size=None if planning == "in flight" else 32,
        progressbar=False,
    )
    answer = campaign.answer()
    if job == "comparisons":
        return [
            {"measure": "recall", "value": answer.index[:5].isin(truth.nlargest(5).index).mean()}
        ]
    return [{"measure": "RMSE", "value": np.sqrt(((answer["mean"] - truth) ** 2).mean())}]


def in_flight(seeds=10):
    """640 calls on 32 workers, at a tenth of those times, against whole batches of 32."""
    cases = [
        {"job": j, "planning": p, "seed": s}
        for j in JOBS
        for p in ("in flight", "whole batches")
        for s in range(seeds)
    ]
    return mean_and_se(over(_quality_seed, cases), ["job", "measure", "planning"], ["value"])


class Window:
    """At most `limit` requests in any minute."""

    def __init__(self, limit, stated):
        self.limit, self.stated, self.times = limit, stated, []

    def refusal(self):
        now = time.monotonic()
        if len(self.times) < self.limit or self.times[-self.limit] <= now - 60:
            return self.times.append(now)
        wait = {"Retry-After": int(np.ceil(self.times[-self.limit] + 60 - now))}
        return 429, {"error": {"message": "slow down"}}, wait if self.stated else {}


def _limited(limit, kind, stated):
    limiter = Bucket(limit / 60, limit / 30, stated) if kind == "bucket" else Window(limit, stated)
    rng, times = np.random.default_rng(0), []

    def respond(body):
        if refusal := limiter.refusal():
            return refusal
        times.append(time.monotonic())
        time.sleep(0.3)
        return judge_text(body, rng)

    campaign = world("systems", 3 * limit, 0)[0]
    result = run(campaign, respond, workers=16)
    # The first minute's worth may go in a burst, so the rate is that of the calls after it.
    rate = 2 * 60 / (times[-1] - times[limit - 1])
    refused = (campaign.calls()["status"] == "deferred").mean()
    return {
        "limit": limit,
        "limiter": kind,
        "wait": "stated" if stated else "not stated",
        "share of the rate": rate,
        "429s": refused,
        "failed": result.failed,
    }


def _outage(status):
    rng, start = np.random.default_rng(0), time.monotonic()

    def respond(body):
        time.sleep(0.3)
        return (status, "down") if 15 < time.monotonic() - start < 135 else judge_text(body, rng)

    campaign = world("systems", 2000, 0)[0]
    result, calls = run(campaign, respond, workers=16), campaign.calls()
    lost = calls["cost"][calls["status"] != "answered"].sum() / campaign.budget
    return {
        "outage": f"HTTP {status}",
        "completed": str(result.completed),
        "budget lost": lost,
        "failed": result.failed,
    }


def rate_limits():
    """Three minutes' worth of calls from 16 workers, with no limit given to the judge."""
    cases = [
        (n, kind, stated)
        for n in (120, 500)
        for kind in ("bucket", "window")
        for stated in (True, False)
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        return pd.DataFrame(pool.map(_limited, *zip(*cases)))


def outages():
    """Two minutes of errors in a run of 2,000 calls: free ones, and ones that are charged."""
    with ThreadPoolExecutor(2) as pool:
        return pd.DataFrame(pool.map(_outage, (503, 504)))


if __name__ == "__main__":
    main(busy_workers, in_flight, rate_limits, outages)
