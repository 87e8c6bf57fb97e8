"""Campaigns over systems and prompts, and campaigns that change."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from simulate import answer_table, names, ranking, scoring

import judgebudget as jb
from judgebudget.campaign import ledger_file as storage
from judgebudget.cli import main
from judgebudget.judges import ReplayJudge, SimulatedJudge

FIXTURES = Path(__file__).parent / "fixtures"
RATES = {"a": 0.8, "b": 0.55, "c": 0.5, "d": 0.3}
MODELS = [jb.SystemModel(scale=(0, 1)), jb.BradleyTerry()]


def start(path=None, answers=None, **changes):
    arguments = {"model": MODELS[0], "policy": jb.MinError(), "costs": {"j": 1}, "budget": 1e4}
    answers = answer_table(RATES, 100) if answers is None else answers
    return jb.Campaign.create(path, answers=answers, random_seed=1, **arguments | changes)


def by_text(request):
    """Pass an answer that says so, or prefer it."""
    if request.item is not None:
        return "pass" if "right" in request.text else "fail"
    return 0.5 + (("right" in request.first_text) - ("right" in request.second_text)) / 2


def run(campaign, batch_size=20, **judges):
    return campaign.run(judges or {"j": by_text}, batch_size=batch_size, progressbar=False)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("policy", "reason"),
    [(jb.TopK(1, target_recall=0.95), "recall"), (jb.Decide("d", "a", 0.02), "is worse")],
)
def test_a_campaign_stops_when_its_question_is_settled(model, policy, reason):
    campaign = start(model=model, policy=policy)
    assert reason in run(campaign).reason
    assert campaign.answer().index[0] == "a"
    assert campaign.spent < 250
    assert not campaign.data().drop(columns="request_id").duplicated().any()
    assert len(campaign.progress(2)) == 2


def test_requests_name_the_system_and_the_prompt():
    assert start().ask(2).columns.tolist() == ["request_id", "judge", "prompt", "system"]
    answers = answer_table(RATES, 6).assign(prompt_text=lambda t: "Why " + t["prompt"])
    answers["text"] += answers.index.map("!".__mul__)
    campaign, seen = start(answers=answers, model=jb.BradleyTerry(["length"])), []
    assert "no question left" in run(campaign, j=lambda r: seen.append(r) or "first").reason
    assert len(seen) == 6 * 6
    assert all(r.prompt_id in r.first_text and r.prompt_id in r.second_text for r in seen)
    assert {r.prompt for r in seen} == {*answers["prompt_text"]}
    assert campaign.data()["first_length"].tolist() == [
        len(r.first_text) for r in sorted(seen, key=lambda r: r.request_id)
    ]


def test_fresh_prompts_come_before_repeats():
    campaign = start(
        answers=answer_table({"a": 0.5, "b": 0.5}, 10), policy=jb.MinError(max_repeats=2)
    )
    run(campaign, 5)
    for _, of_system in campaign.data().groupby("system"):
        assert (of_system["prompt"][:10].nunique(), len(of_system)) == (10, 20)


def test_identical_answers_are_judged_once_and_tie_for_free():
    answers = answer_table({"a": 0.5, "b": 0.5}, 30)
    answers = pd.concat([answers, answers.query("system == 'a'").assign(system="copy")])
    campaign = start(answers=answers)
    run(campaign)
    wide = campaign.data().pivot(index="prompt", columns="system", values="score")
    assert (campaign.spent, wide["a"].equals(wide["copy"]), wide.count().sum()) == (60, True, 90)
    campaign = start(answers=answers, model=jb.BradleyTerry(), policy=jb.Decide("copy", "a"))
    run(campaign)
    assert (campaign.spent, campaign.data()["winner"].tolist()) == (0, ["tie"] * 30)


def test_ucb_e_and_uniform():
    spent = {}
    for rule in ("uniform", "ucb_e", "value"):
        campaign = start(policy=jb.TopK(1, rule), budget=160)
        run(campaign, 4)
        spent[rule] = campaign.data()["system"].value_counts()
    assert set(spent["uniform"]) == {40}
    assert all(spent[rule]["a"] > 1.5 * spent[rule]["d"] for rule in ("ucb_e", "value"))


@pytest.mark.parametrize("useful", [True, False])
def test_money_follows_what_a_judge_is_worth(useful):
    answers, rng = answer_table(RATES, 1000), np.random.default_rng(0)
    right = 1.0 * answers["text"].str.contains("right")
    cheap = np.where(rng.random(4000) < (0.9 if useful else 0), right, rng.random(4000) < 0.5)
    table = answers.drop(columns="text").assign(score=10 * cheap)
    model = jb.SystemModel("human", (0, 1))
    campaign = start(answers=answers, model=model, costs={"mini": 1, "human": 50}, budget=6000)
    run(campaign, 200, mini=ReplayJudge(table), human=by_text)
    share = campaign.status().loc["mini", "spent"] / campaign.spent
    assert share > 0.15 if useful else share < 0.1


@pytest.mark.parametrize("model", MODELS)
def test_next_week(tmp_path, model):
    everything, path = answer_table(RATES, 12), tmp_path / "run.db"
    first = start(path, everything.query("system != 'a' and prompt < 'i008'"), model=model)
    run(first)
    before, other = first.data(), jb.Campaign.open(path)
    other.add(answers=everything, costs={"k": 2})
    other.retire("d")
    other.retire("j")
    run(first, k=by_text)
    assert_frame_equal(first.data()[: len(before)], before)
    new = first.data()[len(before) :]
    assert set(new["judge"]) == {"k"}
    assert not new.isin(["d"]).any(axis=None)
    assert sorted(first.answer().index) == ["a", "b", "c"]
    assert "'d' is retired" in " ".join(first.answer().attrs["assumptions"])
    assert jb.write_report(first.fit(), tmp_path / "report.html", campaign=first).exists()
    changed = everything.assign(text=everything["text"].mask(everything.index == 12, "new words"))
    with pytest.raises(jb.JudgeBudgetError, match=r"text of .*'b', 'i000'.* has changed"):
        other.add(answers=changed)
    with pytest.raises(jb.JudgeBudgetError, match="names no system, prompt or judge"):
        other.retire("nobody")


@pytest.mark.parametrize("make", [ranking, scoring])
def test_items_can_be_added_and_retired(make):
    campaign, judge = make(items=names(8), budget=0.3)
    run(campaign, cheap=judge)
    campaign.add(items=names(10))
    campaign.retire("i000")
    campaign.raise_budget(0.8)
    run(campaign, cheap=judge)
    later = campaign.data()[30:]
    assert (later.isin(["i009"]).any(axis=None), later.isin(["i000"]).any(axis=None)) == (
        True,
        False,
    )
    assert sorted(campaign.answer().index) == list(names(10)[1:])


def test_an_edit_that_leaves_no_question_is_undone():
    campaign = start(policy=jb.Decide("a", "b"))
    with pytest.raises(jb.JudgeBudgetError, match="decides on 'b'"):
        campaign.retire("b")
    assert set(campaign.ask(10)["system"]) == {"a", "b"}


def test_editing_the_files_adds_and_retires(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    everything = answer_table(RATES, 5)
    Path("run.toml").write_text(
        'answers = "answers.csv"\nbudget = 99\nsystems = {}\njudges.j.price_per_call = 1'
    )
    for number, systems in enumerate(("bc", "abc", "abd")):
        everything[everything["system"].isin([*systems])].to_csv("answers.csv", index=False)
        assert main(["ask", "run.toml", "-n", "99", "-o", f"{number}.csv"]) == 0
        pd.read_csv(f"{number}.csv").assign(score="pass").to_csv(f"{number}.csv", index=False)
        assert main(["tell", "run.toml", f"{number}.csv"]) == 0
    campaign = jb.Campaign.open("run.db")
    assert (campaign.spent, sorted(campaign.answer().index)) == (20, ["a", "b", "d"])
    assert main(["status", "run.toml"]) == 0
    assert "Leaderboard of 3 systems" in capsys.readouterr().out


def test_a_forecast_is_near_what_a_goal_then_costs():
    campaign = start(answers=answer_table(RATES, 400), policy=jb.TopK(1, target_recall=0.95))
    forecast = campaign.forecast()
    assert (forecast.everything, campaign.spent + campaign.reserved) == (1600, 0)
    assert 20 < forecast.low <= forecast.likely < forecast.everything
    assert start(budget=150).forecast() == (150, 150, 150, 400)


def test_items_that_answer_different_prompts_never_meet():
    items = pd.DataFrame({"item": names(10), "prompt": ["2 + 2?", "Capital?"] * 5})
    with pytest.warns(jb.JudgeBudgetWarning, match="answers="):
        pairs = ranking(items=items)[0].ask(50)
    assert (
        len(pairs),
        {int(a[1:]) % 2 - int(b[1:]) % 2 for a, b in pairs[["first", "second"]].values},
    ) == (20, {0})


def test_tell_refuses_other_campaigns_and_shifted_rows_and_can_be_taken_back():
    campaign, twin = start(), start()
    sheet, theirs = (asker.sheet(asker.ask(8)).assign(score=1) for asker in (campaign, twin))
    shifted = sheet.assign(request_id=np.roll(sheet["request_id"], 1))
    for bad in (
        theirs,
        shifted,
        shifted.drop(columns="check"),
        sheet.assign(system="x").drop(columns="check"),
    ):
        with pytest.raises(jb.JudgeBudgetError, match="another campaign, or the rows are shifted"):
            campaign.tell(bad)
    assert (campaign.spent, campaign.tell(sheet), campaign.withdraw(sheet[:2])) == (0, 8, 2)
    assert (len(campaign.data()), campaign.spent) == (6, 8)
    assert campaign.tell(sheet[:2].assign(score=0)) == 2
    assert (campaign.data()["score"].sum(), campaign.spent) == (6, 8)


def test_a_ledger_seeds_another_campaign(tmp_path):
    answers = answer_table(RATES, 10)
    run(start(tmp_path / "old.db", answers, budget=25))
    campaign = start(answers=answers, data=tmp_path / "old.db")
    run(campaign)
    assert (campaign.spent, len(campaign.data())) == (15, 40)
    with pytest.raises(jb.JudgeBudgetError, match="has changed"):
        start(answers=answers.assign(text=answers["text"] + "."), data=tmp_path / "old.db")


def test_a_free_judge_needs_a_limit_on_calls():
    with pytest.raises(jb.JudgeBudgetError, match="max_calls"):
        scoring(costs={"cheap": 0})
    for make in (ranking, scoring):
        campaign, judge = make(costs={"cheap": 0}, budget=0, max_calls=37)
        result = run(campaign, cheap=judge)
        assert (result.answered, result.spent, result.reason) == (
            37,
            0,
            "the limit on calls is reached",
        )


def test_a_migration_that_is_cut_short_changes_nothing(tmp_path, monkeypatch):
    path = shutil.copy(FIXTURES / "comparisons_v1.db", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(storage.LedgerFile, "put_items", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            jb.Campaign.open(path)
    assert Path(path).read_bytes() == (FIXTURES / "comparisons_v1.db").read_bytes()
    campaign = jb.Campaign.open(path)
    assert sqlite3.connect(path).execute("PRAGMA user_version").fetchone() == (2,)
    settings = {"model": campaign.model, "policy": campaign.policy, "costs": campaign.costs}
    campaign.add(items=campaign.items.assign(item=campaign.items["item"] + "b"))
    assert len(campaign.answer()) == len(campaign.items)
    with pytest.raises(jb.JudgeBudgetError, match="earlier data"):
        campaign.resume_with(items=campaign.items, budget=campaign.budget, **settings)


def test_a_ledger_of_format_2_opens_whole_and_goes_on(tmp_path):
    campaign = jb.Campaign.open(shutil.copy(FIXTURES / "systems_v2.db", tmp_path))
    assert (campaign.spent, campaign.reserved, len(campaign.pending())) == (16, 2, 2)
    assert campaign.calls()["status"].value_counts().to_dict() == {"answered": 15, "withdrawn": 1}
    assert sorted(campaign.answer().index) == ["a", "b", "copy"]
    assert run(campaign, j=SimulatedJudge(RATES | {"copy": 0.8}, scale=(0, 1))).answered > 0


def test_a_prompt_has_one_text():
    answers = answer_table({"new": 0.5, "old": 0.5}, 5)
    settings = {"model": jb.SystemModel(), "policy": jb.Decide("new", "old")}
    settings |= {"costs": {"mini": 1}, "budget": 9}
    with pytest.raises(jb.JudgeBudgetError, match=r"'i000'.* more than one prompt_text"):
        jb.Campaign.create(None, answers=answers.assign(prompt_text=answers["text"]), **settings)


def test_a_campaign_with_people_plans_for_one_system():
    answers = answer_table({"a": 0.7}, 100)
    model = jb.SystemModel("human", (0, 1))
    campaign = start(answers=answers, model=model, costs={"mini": 1, "human": 20}, budget=600)
    run(campaign, mini=by_text, human=by_text)
    assert (campaign.status()["spent"] > 0).all()
