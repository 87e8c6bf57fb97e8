import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from mock_server import chat_server, completion
from pandas.testing import assert_frame_equal
from simulate import names, ranking, scoring, vote_table

import judgebudget as jb
from judgebudget.judges import OpenAIJudge, ReplayJudge, Reply, SimulatedJudge

QUIET = {"progressbar": False, "backoff": 0.001}
TEXTS = pd.DataFrame({"item": names(10), "text": ["word " * (20 + 200 * i) for i in range(10)]})


def test_eight_workers_cannot_overspend():
    calls = []
    campaign, _ = ranking(costs={"cheap": 0.3}, budget=1)
    result = campaign.run(
        {"cheap": lambda request: calls.append(request) or "first"}, workers=8, **QUIET
    )
    assert (len(calls), campaign.spent, result.reason) == (3, 0.9, "the budget is spent")


def test_calls_overlap():
    together = threading.Barrier(4, timeout=20)
    campaign, _ = ranking(budget=0.08)
    assert campaign.run({"cheap": lambda _: together.wait() / 4}, workers=4, **QUIET).answered == 8


def test_garbage_then_a_valid_reply_costs_two_calls():
    campaign, _ = ranking(budget=0.02)
    campaign.run(
        {"cheap": lambda request: ["banana", "second"][request.attempt]}, workers=1, **QUIET
    )
    assert (campaign.spent, campaign.data()["winner"].tolist()) == (0.02, ["second"])
    assert campaign.calls()["raw"][0] == "banana"


def test_five_repeats_then_none(tmp_path):
    calls = []
    scoring(tmp_path / "run.db", n=1, budget=0.05)
    for _ in range(2):
        jb.Campaign.open(tmp_path / "run.db").run(
            {"cheap": lambda r: calls.append(r.repeat) or 3}, **QUIET
        )
        assert sorted(calls) == [0, 1, 2, 3, 4]


def test_a_judge_that_always_raises_stops_the_run():
    campaign, _ = ranking(budget=100)
    with pytest.warns(jb.JudgeBudgetWarning, match="in a row.*ZeroDivisionError"):
        assert not campaign.run({"cheap": lambda _: 1 / 0}, **QUIET).completed
    assert campaign.spent < 0.6


def test_a_question_that_always_fails_is_given_up():
    campaign, judge = scoring()
    campaign.run(
        {"cheap": lambda r: Reply(error="too long", retry=False) if r.item == "i003" else judge(r)},
        **QUIET,
    )
    assert 2 <= campaign.status()["failed"].item() < 15


def test_ctrl_c_keeps_the_calls_in_flight():
    campaign, _ = ranking(budget=100)
    calls = []

    def judge(request):
        calls.append(request)
        if request.request_id == 6:
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
        return "tie"

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = campaign.run({"cheap": judge}, batch_size=20, **QUIET)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (result.reason, len(campaign.data()), campaign.reserved) == (
        "interrupted",
        len(calls),
        0,
    )


def test_a_dask_cluster_gives_the_same_campaign_as_threads():
    from distributed import Client

    (threads, judge), (cluster, _) = ranking(budget=0.2), ranking(budget=0.2)
    threads.run({"cheap": judge}, batch_size=4, **QUIET)
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        cluster.run({"cheap": judge}, executor=client.get_executor(), batch_size=4, **QUIET)
    assert_frame_equal(cluster.data(), threads.data())


def test_a_deterministic_judge_is_asked_each_ordered_pair_once():
    campaign, judge = ranking(n=4, policy=jb.TopK(2))
    result = campaign.run({"cheap": SimulatedJudge(judge.truth, deterministic=True)}, **QUIET)
    assert (result.answered, len(campaign.data().drop_duplicates(["first", "second"]))) == (12, 12)
    assert "no question left" in result.reason


def test_a_replay_serves_exactly_its_table():
    columns = ["first", "second", "winner"]
    votes, (campaign, _) = vote_table(0, 10, 30)[0], ranking()
    assert campaign.run({"cheap": ReplayJudge(votes)}, **QUIET).failed == 0
    assert sorted(campaign.data()[columns].to_numpy().tolist()) == sorted(
        votes[columns].to_numpy().tolist()
    )
    scores, (campaign, _) = (
        pd.DataFrame({"item": names(3).repeat(2), "score": [1, 2, 3, 3, 4, 5]}),
        scoring(),
    )
    campaign.run({"cheap": ReplayJudge(scores)}, **QUIET)
    assert sorted(campaign.data()["score"]) == [1, 2, 3, 3, 4, 5]


def test_402_stops_at_once_and_gives_no_result():
    campaign, _ = ranking(items=TEXTS)
    with chat_server(lambda _: (402, {"error": {"message": "no credit"}})) as (url, seen):
        result = campaign.run({"cheap": OpenAIJudge("m", base_url=url)}, workers=1, **QUIET)
    assert (len(seen), campaign.spent, campaign.reserved) == (1, 0, 0)
    assert "402" in result.reason
    with pytest.raises(jb.JudgeBudgetError, match="only show the prior"):
        campaign.fit()


def test_token_prices_are_reserved_at_worst_settled_on_usage_and_learned():
    def respond(body):
        return completion("Score: 3", usage=(len(body["messages"][1]["content"]) // 4, 5))

    campaign, _ = scoring(items=TEXTS, budget=0.08)
    with chat_server(respond) as (url, _):
        judge = OpenAIJudge("m", base_url=url, scale=(1, 5), input_price=1, output_price=2)
        campaign.run({"cheap": judge}, **QUIET)
        calls = campaign.calls()
        np.testing.assert_allclose(calls["cost"], (calls["input_tokens"] + 10) / 1e6)
        assert 0.065 < campaign.spent <= 0.08
        count = calls["item"].value_counts()
        assert count["i000"] > 1.3 * count["i009"]
        with pytest.raises(jb.JudgeBudgetError, match=r"changed: model.*rubric"):
            campaign.run(
                {"cheap": OpenAIJudge("other", base_url=url, scale=(1, 5), rubric="Be kind.")}
            )


CONFIG = """
items = "items.csv"
budget = {budget}
workers = 8
backoff = 0.01
[comparisons]
k = 3
[judges.mini]
model = "m"
base_url = "{url}"
price_per_call = 0.01
timeout = 0.5
"""


def test_kills_and_a_faulty_server_lose_nothing(tmp_path):
    """Two processes share the ledger at the end. JUDGEBUDGET_KILLS sets the number of kills."""
    kills, rng = int(os.environ.get("JUDGEBUDGET_KILLS", 3)), random.Random(0)
    faults = [
        (429, {}, {"Retry-After": "0.01"}),
        (500, "oops"),
        (200, "<html>"),
        (200, {"error": {"code": 502}}),
        completion("Hmm."),
    ]

    def respond(_):
        luck = rng.random()
        time.sleep(0.7 if luck < 0.02 else 0.03)
        return rng.choice(faults) if luck < 0.3 else completion(f"Verdict: {rng.choice('AB')}")

    TEXTS.assign(text="about " + TEXTS["item"]).to_csv(tmp_path / "items.csv", index=False)
    command = [sys.executable, "-m", "judgebudget", "run", tmp_path / "run.toml"]
    output, kept = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}, set()
    with chat_server(respond) as (url, seen):
        budget = spent = 0
        for _ in range(kills):
            budget = round(max(budget, spent + 1), 2)
            (tmp_path / "run.toml").write_text(CONFIG.format(url=url, budget=budget))
            before, process, deadline = (
                len(seen),
                subprocess.Popen(command, **output),
                time.monotonic() + 60,
            )
            while len(seen) == before and time.monotonic() < deadline:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.6))
            process.kill()
            process.wait()
            with jb.Campaign.open(tmp_path / "run.db") as campaign:
                now = set(campaign.data().itertuples(index=False))
                assert kept <= now
                assert campaign.spent + campaign.reserved <= budget + 1e-9
                kept, spent = now, campaign.spent
        budget = round(max(budget, spent + 0.5), 2)
        (tmp_path / "run.toml").write_text(CONFIG.format(url=url, budget=budget))
        assert [
            process.wait(600) for process in [subprocess.Popen(command, **output) for _ in range(2)]
        ] == [0, 0]

    campaign = jb.Campaign.open(tmp_path / "run.db")
    calls = campaign.calls()
    assert kept <= set(campaign.data().itertuples(index=False))
    assert (campaign.reserved, campaign.spent) == (0, pytest.approx(calls["cost"].sum()))
    assert budget - 0.1 <= campaign.spent <= budget
    assert set(calls["cost"][calls["status"] == "sent"]) == {0.01}
    served = (
        pd.Series([body["messages"][1]["content"] for body in seen])
        .str.findall(r"i\d{3}")
        .str.join("")
    )
    assert (
        served.value_counts()
        .sub((calls["first"] + calls["second"]).value_counts(), fill_value=0)
        .max()
        <= 0
    )
    print(
        f"{kills} kills: the server saw {len(seen)} calls; the ledger has "
        f"{calls['status'].value_counts().to_dict()}"
    )


def test_a_simulation_is_the_same_on_a_busy_machine():
    class Stalled(SimulatedJudge):
        def __call__(self, request):
            time.sleep(0.4 if request.request_id % 9 == 0 else 0)
            return super().__call__(request)

    (idle, judge), (busy, _) = ranking(budget=0.3), ranking(budget=0.3)
    idle.run({"cheap": judge}, **QUIET)
    busy.run({"cheap": Stalled(judge.truth)}, **QUIET)
    assert busy.data().equals(idle.data())
