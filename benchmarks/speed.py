"""Speed and memory beside the peers, from DataFrames with string ids. Run it on an idle machine."""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import provenance
from common import ROOT, main
from gate_worlds import with_labels
from scipy.special import expit

import judgebudget as jb


def seconds(call, repeats=5, clock=time.perf_counter):
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return float(np.median(times))


def peak_gb():
    """Return this process's own peak, on Linux. That of `getrusage` starts from its parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def peer(function, package, table):
    """Time a peer in an environment of its own, which is made on first use."""
    home = Path(os.environ.get("PEERS", ROOT)) / f".venv-{package}"
    if not home.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", package], check=True)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        command = [
            home / "bin" / "python",
            Path(__file__).with_name("peers.py"),
            function,
            file.name,
        ]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def vote_table(n_items, size):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"item": [f"model-{i}" for i in range(n_items)], "length": rng.normal(size=n_items)}
    )
    view, first = rng.normal(size=n_items), rng.integers(n_items, size=size)
    second = (first + rng.integers(1, n_items, size)) % n_items
    winner = np.where(rng.random(size) < expit(view[first] - view[second] + 0.3), "first", "second")
    ids = items["item"].to_numpy()
    return pd.DataFrame({"first": ids[first], "second": ids[second], "winner": winner}), items


def score_table(n_items, n_judges):
    rng = np.random.default_rng(0)
    item, judge = np.divmod(np.arange(n_items * n_judges).repeat(2), n_judges)
    means = rng.normal(5, 1, (n_items, 1)) + rng.normal(0, 0.3, (n_items, n_judges))
    score = rng.normal(means[item, judge], rng.lognormal(-0.7, 0.4, means.shape)[item, judge])
    return pd.DataFrame({"item": item.astype(str), "judge": judge.astype(str), "score": score})


def rows(task, ours, **others):
    return [
        {"task": task, "ours": ours, "beside": name, "theirs": v, "ratio": v / ours}
        for name, v in others.items()
    ]


def rank(votes):
    return jb.top_k(jb.BradleyTerry().fit(votes, random_seed=0), 10)


def ranking_speed():
    import choix
    import evalica

    votes, _ = vote_table(200, 1_000_000)
    winners = votes["winner"].map({"first": evalica.Winner.X, "second": evalica.Winner.Y})

    def with_evalica():
        """Lists are much faster for evalica than pandas' string columns."""
        columns = (column.tolist() for column in (votes["first"], votes["second"], winners))
        return evalica.bradley_terry(*columns)

    def with_choix():
        first, second = pd.factorize(pd.concat([votes["first"], votes["second"]]))[0].reshape(2, -1)
        won = (votes["winner"] == "first").to_numpy()
        wins = np.bincount(
            np.where(won, first * 200 + second, second * 200 + first), minlength=200**2
        )
        return choix.ilsr_pairwise_dense(wins.reshape(200, 200).astype(float))

    result = rows(
        "200 items, 1,000,000 verdicts",
        seconds(lambda: rank(votes), 9),
        evalica=seconds(with_evalica),
        choix=seconds(with_choix),
        arena_rank=peer("arena_rank", "arena-rank", votes),
    )
    votes, _ = vote_table(2000, 200_000)
    fit, posterior = seconds(lambda: rank(votes), 9), jb.BradleyTerry().fit(votes)
    result += rows(
        "2,000 items, 200,000 verdicts", fit, arena_rank=peer("arena_rank", "arena-rank", votes)
    )
    result += rows(
        "2,000 items, a batch of 100 pairs",
        seconds(lambda: jb.next_pairs(posterior, 10, 100), 3),
        our_fit=fit,
    )
    return pd.DataFrame(result)


def step_seconds(campaign):
    """Return the median time of a tell and the next ask, without the judge's own time."""
    rng, times, request = np.random.default_rng(0), [], campaign.ask(1)
    for _ in range(200):
        answer = request.assign(p_first=rng.random())
        start = time.perf_counter()
        campaign.tell(answer)
        request = campaign.ask(1)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def campaign_speed():
    votes, items = vote_table(30, 120)
    result = []
    slow = {
        f"fit_laplace, {name}": peer(name, "pymc-extras", votes)
        for name in ("same_data", "one_more_verdict")
    }
    with tempfile.TemporaryDirectory() as folder:
        shared = {"costs": {"judge": 1}, "budget": 1e6, "random_seed": 0}
        for where, path in (("memory", None), ("a file", Path(folder) / "step.db")):
            campaign = jb.Campaign.create(
                path, items=items, model=jb.BradleyTerry(), policy=jb.TopK(5), data=votes, **shared
            )
            step = step_seconds(campaign)
            result += rows(f"one step at 30 items, ledger in {where}", step, **slow)

        policy = jb.MinError(rule="uniform")
        campaign = jb.Campaign.create(
            Path(folder) / "many.db",
            items=range(1000),
            model=jb.ScoreModel(),
            policy=policy,
            **shared,
        )
        early = seconds(lambda: campaign.tell(campaign.ask(20).assign(score=3)), 30)
        bulk = seconds(lambda: campaign.tell(campaign.ask(100_000).assign(score=3)), 3)
        late = seconds(lambda: campaign.tell(campaign.ask(20).assign(score=3)), 30)
        result += [{"task": "ask and tell 100,000 requests", "ours": bulk}]
        result += rows("a step of 20 after 300,000 requests", late, the_first_steps=early)
    command = [sys.executable, "-m", "judgebudget", "--help"]
    result += [
        {
            "task": "--help",
            "ours": seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL)),
        }
    ]
    return pd.DataFrame(result)


def _fit_grades(n_items):
    table = score_table(n_items, 3)
    table["score"] = (table["score"] - 2).round().clip(1, 5)
    took = seconds(lambda: jb.estimates(jb.ScoreModel().fit(table)), 1, time.process_time)
    return took, peak_gb()


def grade_speed():
    """Processor seconds and memory for whole scores, at two sizes."""
    sizes = (10_000, 100_000)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(_fit_grades, sizes), columns=["seconds", "peak GB"])
    return table.assign(items=sizes)[["items", "seconds", "peak GB"]]


def _leaderboard(path):
    read = seconds(lambda: pd.read_csv(path), 5, time.process_time)
    took = seconds(lambda: jb.leaderboard(jb.SystemModel("human").fit(path)), 5, time.process_time)
    return took, read, peak_gb()


def system_speed():
    """Processor seconds for a leaderboard from a file, and for a campaign's plan."""
    provenance.ran_the_whole_package()
    rng, (system, prompt) = np.random.default_rng(0), np.indices((100, 10_000)).reshape(2, -1)
    quality = rng.normal(size=100)[system] / 2 + rng.normal(size=10_000)[prompt]
    answers = pd.DataFrame({"system": system, "prompt": prompt})
    parts = [
        answers.assign(judge=judge, score=1 * (quality > rng.normal(size=len(quality))))
        for judge in ("a", "b", "c", "human")
    ]
    parts[3] = parts[3].groupby("system").sample(30, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(parts).to_csv(path := Path(folder) / "eval.csv", index=False)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            took, read, memory = pool.submit(_leaderboard, path).result()
    result = rows("100 systems, 10,000 prompts, 3 judges", took, pandas_read_csv=read)
    result += [{"task": "its peak GB", "ours": memory}]

    answers = answers.query("system < 50 and prompt < 5000")
    campaign = jb.Campaign.create(
        None,
        answers=answers.assign(text=[f"{i} {'word ' * 400}" for i in answers.index]),
        model=jb.SystemModel(scale=(0, 1)),
        policy=jb.TopK(1),
        costs={"judge": 1},
        budget=1e6,
        random_seed=0,
    )
    for calls in (1000, 50_000):
        while campaign.spent < calls:
            asked = campaign.ask(calls - int(campaign.spent))
            campaign.tell(asked.assign(score=rng.integers(2, size=len(asked))))
        # One ask plans a round, a twentieth of the calls so far, and the next only hand that out.
        asks = range(calls // 20 // 100 + 2)
        took = [seconds(lambda: campaign.ask(100), 1, time.process_time) for _ in asks]
        campaign.cancel()
        result += [
            {"task": f"{step} at 50 x 5,000, after {calls:,}", "ours": pick(took)}
            for step, pick in (("plan a round", max), ("hand out 100 calls", min))
        ]
    return pd.DataFrame(result)


def _processor_seconds(folder, *arguments):
    """Return the least of five runs of a Python command."""
    times = []
    for _ in range(5):
        call = [sys.executable, *arguments]
        _, status, usage = os.wait4(
            subprocess.Popen(call, cwd=folder, stdout=subprocess.DEVNULL).pid, 0
        )
        assert os.waitstatus_to_exitcode(status) in (0, 3, 4)
        times.append(usage.ru_utime + usage.ru_stime)
    return min(times)


def gate_speed():
    """Processor seconds for the whole command, on two runs of 1,000 prompts in 10 categories."""
    provenance.ran_the_whole_package()
    table = with_labels(np.random.default_rng(0), {"new": 0.8, "old": 0.8}, {})
    command = "-m judgebudget gate eval.csv --new new --old old --margin 0.02 --by category"
    with tempfile.TemporaryDirectory() as folder:
        table.assign(category=table["prompt"] % 10).to_csv(Path(folder) / "eval.csv", index=False)
        gate = _processor_seconds(folder, *command.split())
        read = _processor_seconds(folder, "-c", "import pandas; pandas.read_csv('eval.csv')")
    return pd.DataFrame([{"gate": gate, "pandas reads the file": read, "ratio": gate / read}])


if __name__ == "__main__":
    main(ranking_speed, campaign_speed, grade_speed, system_speed, gate_speed)
