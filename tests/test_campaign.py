import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from simulate import names, ranking, score_table, scoring, vote_table

import judgebudget as jb
from judgebudget.judges import Request, SimulatedJudge


def answered(requests, judge):
    """Answer as a judge, with the request's id standing in for its repeat."""
    values = [
        judge(Request(**row, repeat=row["request_id"])) for row in requests.to_dict("records")
    ]
    return requests.assign(**{"score" if "item" in requests else "winner": values})


def finish(campaign, judge, n=20):
    while len(requests := campaign.ask(n)):
        campaign.tell(answered(requests, judge))
    return campaign


@pytest.mark.parametrize("make", [ranking, scoring])
def test_the_same_seed_gives_the_same_requests_across_reopening(tmp_path, make):
    whole = finish(*make(), n=7)
    _, judge = make(tmp_path / "run.db")
    while len(requests := jb.Campaign.open(tmp_path / "run.db").ask(7)):
        jb.Campaign.open(tmp_path / "run.db").tell(answered(requests, judge)[::-1])
    assert_frame_equal(jb.Campaign.open(tmp_path / "run.db").data(), whole.data())
    assert (whole.spent, whole.reserved, whole.stop_reason) == (
        whole.budget,
        0,
        "the budget is spent",
    )
    assert [path.name for path in tmp_path.iterdir()] == ["run.db"]


def test_ask_reserves_and_cancel_releases():
    campaign, _ = ranking(costs={"cheap": 0.1}, budget=0.3)
    requests = campaign.ask(10)
    assert (len(requests), campaign.reserved, len(campaign.ask(1))) == (3, 0.3, 0)
    assert "waiting" in campaign.stop_reason
    assert campaign.cancel(requests[:1]) == 1
    assert_frame_equal(campaign.pending(), requests[1:].reset_index(drop=True))
    assert len(campaign.ask(10)) == 1
    with pytest.warns(jb.JudgeBudgetWarning, match="above the budget"):
        campaign.tell(requests[:1].assign(winner="tie"))
    assert len(campaign.data()) == 1


def test_tell_is_idempotent_and_atomic():
    campaign, _ = scoring()
    first, second = (campaign.ask(1).assign(score=3, cost=0.004) for _ in range(2))
    assert (campaign.tell(pd.concat([first, first])), campaign.tell(first)) == (1, 0)
    for bad, message in [
        (first.assign(score=4), "different answer"),
        (first.assign(cost=1), "different answer"),
        (second.assign(score=2), "different answer"),
        (first.assign(score=85), "outside the scale"),
        (first.assign(request_id=99), "no request"),
        (first.assign(cost=-1), "zero or more"),
        (
            first.assign(item=next(i for i in names(2) if i != first["item"][0])),
            "not what this request asked",
        ),
    ]:
        with pytest.raises(jb.JudgeBudgetError, match=f"row 2.*{message}"):
            campaign.tell(pd.concat([second, bad]))
    assert (campaign.spent, len(campaign.pending())) == (0.004, 1)


def test_a_failed_call_is_charged_and_kept():
    campaign, _ = ranking()
    campaign.tell(campaign.ask(2).assign(winner=[None, "first"], raw=["I cannot decide", "A"]))
    assert campaign.calls()[["status", "raw"]].to_numpy().tolist() == [
        ["failed", "I cannot decide"],
        ["answered", "A"],
    ]
    assert (campaign.spent, len(campaign.data()), campaign.status()["failed"].item()) == (
        0.02,
        1,
        1,
    )


def test_the_budget_can_be_raised_but_not_lowered():
    campaign, judge = ranking(budget=0.1)
    finish(campaign, judge).raise_budget(0.25)
    assert len(finish(campaign, judge).data()) == 25
    with pytest.raises(jb.JudgeBudgetError, match="only be raised"):
        campaign.raise_budget(0.2)


def test_earlier_data_seeds_a_campaign():
    votes = vote_table(0, 10, 300, judge="old")[0].assign(prompt=np.arange(300) % 40)
    campaign = finish(*ranking(data=votes, budget=0.05))
    assert campaign.data()["judge"].value_counts().to_dict() == {"old": 300, "cheap": 5}
    assert len(campaign.answer()) == 10
    pilot = score_table(0, 12)[0].query("item < 'i006'")
    campaign, _ = scoring(data=pilot, model=jb.ScoreModel(), costs={"a": 1}, budget=6)
    assert (campaign.ask(6)["item"] >= "i006").all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": float("nan")}, "budget"),
        ({"costs": {"cheap": 0}}, "'cheap'"),
        ({"policy": jb.TopK(10)}, "smaller than"),
        ({"policy": jb.MinError()}, "needs a ScoreModel"),
        ({"model": jb.BradleyTerry(["charm"])}, "charm"),
        (
            {"model": jb.ScoreModel(), "policy": jb.MinError(rule="est_ivwe"), "budget": 0.1},
            "at least 0.3",
        ),
    ],
)
def test_a_campaign_that_cannot_start_leaves_no_file(tmp_path, changes, message):
    with pytest.raises(jb.JudgeBudgetError, match=message):
        ranking(tmp_path / "run.db", **changes)
    assert not list(tmp_path.iterdir())


def test_files_are_never_replaced_or_misread(tmp_path):
    path = tmp_path / "run.db"
    ranking(path)[0].close()
    with pytest.raises(jb.JudgeBudgetError, match="exists"):
        ranking(path)
    with sqlite3.connect(path) as db:
        db.execute("PRAGMA user_version = 99")
    (tmp_path / "notes.db").write_text("not a database, " * 20)
    for name, message in (
        ("run.db", "upgrade"),
        ("notes.db", "as a ledger"),
        ("none.db", "no ledger"),
    ):
        with pytest.raises(jb.JudgeBudgetError, match=message):
            jb.Campaign.open(tmp_path / name)


def test_ledgers_of_format_1_open_whole_and_go_on(tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures", tmp_path, dirs_exist_ok=True)
    campaign = jb.Campaign.open(tmp_path / "comparisons_v1.db")
    assert (campaign.spent, campaign.reserved, len(campaign.data())) == (0.035, 0.02, 12)
    assert campaign.calls()["raw"].tolist() == ["Verdict: A", "Verdict: tie", "?"]
    assert (campaign.policy, campaign.model) == (
        jb.TopK(2),
        jb.BradleyTerry(["length"], reference=None),
    )
    assert (campaign.tell(campaign.pending().assign(winner="tie")), len(campaign.ask(3))) == (2, 3)
    campaign = jb.Campaign.open(tmp_path / "scores_v1.db")
    assert campaign.answer()["calls"].sum() == 30


def test_uniform_and_est_ivwe_through_a_campaign():
    truth, costs = pd.Series(np.linspace(2, 4, 12), names(12)), {"loud": 1, "quiet": 1}
    judges = {
        "loud": SimulatedJudge(truth, noise_sd=1),
        "quiet": SimulatedJudge(truth, noise_sd=0.1),
    }
    data = {}
    for rule in ("uniform", "est_ivwe"):
        campaign, _ = scoring(
            model=jb.ScoreModel(),
            policy=jb.MinError(rule=rule, variant="gaussian"),
            costs=costs,
            budget=480,
        )
        campaign.run(judges, progressbar=False)
        data[rule] = campaign.data()
    assert set(data["uniform"].value_counts(["item", "judge"])) == {20}
    pilot, main = data["est_ivwe"][:240], data["est_ivwe"][240:]
    assert (set(pilot.value_counts(["item", "judge"])), set(main["judge"]), len(main)) == (
        {10},
        {"quiet"},
        240,
    )
    np.testing.assert_allclose(campaign.answer()["ivwe"], main.groupby("item")["score"].mean())


def test_the_posterior_policy_finds_each_items_precise_judge():
    truth, even = pd.Series(np.linspace(2, 4, 40), names(40)), np.arange(40) % 2 == 0
    judges = {
        n: SimulatedJudge(truth, noise_sd=pd.Series(np.where(good, 0.1, 0.8), truth.index))
        for n, good in (("a", even), ("b", ~even))
    }
    campaign, _ = scoring(
        n=40, model=jb.ScoreModel((0, 6), judges_agree=True), costs={"a": 1, "b": 1}, budget=1200
    )
    campaign.run(judges, progressbar=False)
    data = campaign.data()
    assert ((data["item"].str[1:].astype(int) % 2 == 0) == (data["judge"] == "a")).mean() > 0.75


def test_a_budget_too_small_for_every_item_and_a_target_error():
    assert len(finish(*scoring(budget=0.05)).data()) == 5
    campaign = finish(*scoring(policy=jb.MinError(target_error=0.15), budget=100))
    assert "goal is met" in campaign.stop_reason
    assert 0.11 < np.sqrt((campaign.answer()["sd"] ** 2).mean()) < 0.155


def test_min_error_says_when_the_target_is_out_of_reach():
    table, means = score_table(0, 30)
    trusted = table.query("judge == 'a' and item < 'i015'")
    model, policy = jb.ScoreModel(reference="a"), jb.MinError(target_error=0.02)
    campaign, _ = scoring(
        n=30, model=model, policy=policy, data=trusted, costs={"b": 1}, budget=1e5
    )
    with pytest.warns(jb.JudgeBudgetWarning, match="cannot reach"):
        result = campaign.run({"b": SimulatedJudge(means["b"])}, progressbar=False)
    assert "cannot reach" in result.reason
    assert campaign.spent < 5000


def test_a_dear_reference_is_bought_for_some_items_only():
    truth = pd.Series(np.random.default_rng(0).uniform(2, 4, 150), names(150))
    judges = {
        "cheap": SimulatedJudge(truth, offset=0.7),
        "human": SimulatedJudge(truth, noise_sd=0.3),
    }
    campaign, _ = scoring(
        n=150,
        model=jb.ScoreModel((0, 6), reference="human"),
        costs={"cheap": 1, "human": 30},
        budget=1500,
    )
    campaign.run(judges, progressbar=False)
    assert 8 <= campaign.status().loc["human", "answered"] <= 40
    # The same money on people alone leaves an error of 0.5, and on the judge alone of 0.7.
    answer = campaign.answer()
    assert np.sqrt(((answer["mean"] - truth) ** 2).mean()) < 0.35
    assert answer["sd"].mean() < 0.5


def test_top_k_stops_at_its_target():
    campaign = finish(*ranking(policy=jb.TopK(3, target_recall=0.85), budget=100), n=5)
    assert "goal is met" in campaign.stop_reason
    assert jb.expected_recall(campaign.fit(random_seed=0), 3) == pytest.approx(0.86, abs=0.04)


def test_top_k_says_when_the_target_is_out_of_reach():
    items = pd.DataFrame({"item": names(10), "length": np.arange(10)})
    model = jb.BradleyTerry(["length"], priors={"bias_coef": jb.Prior("Normal", sigma=3)})
    with pytest.warns(jb.JudgeBudgetWarning, match="cannot reach"):
        campaign = finish(
            *ranking(items=items, model=model, policy=jb.TopK(3, target_recall=0.99), budget=100)
        )
    assert "cannot reach" in campaign.stop_reason
    assert campaign.spent < 50


def test_large_batches():
    campaign, _ = scoring(n=1000, policy=jb.MinError(rule="uniform"), budget=1000)
    assert campaign.tell(campaign.ask(100_000).assign(score=3)) == 100_000
    assert campaign.spent == 1000
    campaign, _ = ranking(n=200, budget=1000)
    assert len(campaign.ask(5000).drop_duplicates(["first", "second"])) == 5000
