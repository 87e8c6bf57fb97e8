"""Tables as people keep them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import PAIR, gate, run, save
from real_tables import FORMS

import judgebudget as jb
from judgebudget.cli import main

LUCK = np.random.default_rng(0).random((4, 300))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_systems(old, new, **more):
    runs = [run("old", old, system="old", **more), run("new", new, system="new", **more)]
    return pd.concat(runs, ignore_index=True)


def written(table, name="eval.csv"):
    table.to_csv(name, index=False)
    return name


def as_suggested(capsys, *command):
    """Run a command that is refused, and then the one that its error gives."""
    assert main(command) == 1
    suggested = capsys.readouterr().err.splitlines()[-1]
    assert suggested.startswith("try: judgebudget ")
    return main(shlex.split(suggested)[2:])


def by_criterion():
    table = two_systems(LUCK[0] < 0.9, LUCK[0] < 0.5).rename(columns={"score": "grounded"})
    return table.drop(columns="judge").assign(fluent=np.tile(1 * (LUCK[1] < 0.8), 2))


def votes(winners, **more):
    """Verdicts on new against old, with new shown first in every second."""
    is_first = np.arange(len(winners)) % 2 == 0
    sides = {"first": np.where(is_first, "new", "old"), "second": np.where(is_first, "old", "new")}
    return pd.DataFrame(sides | {"winner": np.where(winners == is_first, "first", "second")} | more)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_a_real_table_gives_the_same_answer(name, data):
    answers = []
    for table, flags in FORMS[name](data / "tidy").values():
        assert main(["leaderboard", written(table), *flags, "--csv", "board.csv"]) == 0
        answers.append(pd.read_csv("board.csv"))
    assert len(answers) > 1
    for answer in answers[1:]:
        keys = list(answer.filter(["criterion", "system"]))
        ours, long = (one.set_index(keys).sort_index() for one in (answer, answers[0]))
        assert ours.index.equals(long.index)
        # The draws differ with the order of the judges' names.
        assert ((ours["mean"] - long["mean"]).abs() < 0.1 * long["sd"]).all()
        assert ours["sd"].to_numpy() == pytest.approx(long["sd"], rel=0.1)


def test_a_column_for_each_criterion(capsys):
    path = written(by_criterion())
    result = gate(path, "--criteria", "grounded", "fluent", "--margin", 0.05)
    assert {c["criterion"]: c["status"] for c in result["checks"]} == {
        "grounded": "fail",
        "fluent": "pass",
    }
    assert as_suggested(capsys, "gate", path, *PAIR) == 3
    assert gate(path, "--column", "score=grounded", "score=fluent")["status"] == 1
    assert "--criteria" in capsys.readouterr().err
    assert gate(path, "--criteria", "grounded", "fluet")["status"] == 1
    renamed = written(by_criterion().rename(columns={"prompt": "case_id"}))
    assert as_suggested(capsys, "gate", renamed, *PAIR) == 3


def test_an_empty_cell_under_a_criterion_is_a_failed_call_but_no_label():
    table = by_criterion().assign(judge="mini")
    table.loc[:9, "fluent"] = None
    labels = table[:20].assign(judge="human", grounded=[1, None] * 10)
    read = jb.read_systems(pd.concat([table, labels]), criteria=["grounded", "fluent"])
    assert read.attrs["failed"] == {"mini": 10}
    assert (read["judge"] == "human").sum() == 20


def test_names_pick_from_a_long_table_and_keep_the_measures():
    table = pd.concat(
        two_systems(LUCK[0] < 0.8, LUCK[1] < 0.8, judge=judge, criterion=criterion, cost=0.1)
        for judge in "xy"
        for criterion in ("tone", "facts")
    )
    read = jb.read_systems(table, judges=["x"], criteria=["tone"], measures=["cost"])
    assert {*zip(read["judge"], read["criterion"])} == {("x", "tone"), ("measured", "cost")}


@pytest.mark.parametrize(
    "twice",
    [
        "--criterion a --criterion b",
        "--scale 0 1 --scale 1 5",
        "--lower-is-better --lower-is-better a",
    ],
)
def test_a_flag_that_is_given_twice_is_refused(twice):
    with pytest.raises(SystemExit):
        main(["leaderboard", "eval.csv", *twice.split()])


@pytest.mark.parametrize("twice", ["--map a=1 a=0", "--map a=1 A=0", "--costs mini=1 mini=2"])
def test_a_name_with_two_values_is_refused(twice, capsys):
    path = written(two_systems(LUCK[0] < 0.8, LUCK[1] < 0.8))
    assert main(["leaderboard", path, *twice.split()]) == 1
    assert "twice" in capsys.readouterr().err


@pytest.mark.parametrize("words", [("correct", "incorrect"), ("good", "bad")])
def test_zeros_beside_the_real_scores_allow_no_pass(words):
    table = two_systems(LUCK[0] < 0.9, LUCK[0] < 0.5)
    table = table.assign(value=0, stringValue=np.where(table.pop("score"), *words))
    result = gate(written(table), "--margin", 0.05, "--allow-undecided")
    assert (result["status"], "score=stringValue" in result["reason"]) == (4, True)
    flags = ["--column", "score=stringValue", "--map", f"{words[0]}=1", f"{words[1]}=0"]
    assert gate("eval.csv", *flags)["status"] == 3
    perfect = table.assign(value=1, stringValue=words[0], is_hard=table["prompt"] < "100")
    assert gate(written(perfect), "--margin", 0.05)["status"] == 0


def test_an_id_that_groups_verdicts_is_their_prompt():
    brief = np.repeat(np.arange(20), 15)
    table = votes(LUCK[0] < np.where(LUCK[1, brief] < 0.5, 0.05, 0.95))

    def width(*flags, **columns):
        result = gate(written(table.assign(**columns)), *flags)
        return result["checks"][0]["upper"] - result["checks"][0]["lower"], result["said"]

    named, alone, by_id = width(prompt=brief)[0], width()[0], width(brief_id=brief)
    assert by_id[0] == pytest.approx(named, rel=0.05)
    assert named > 2 * alone
    assert "'brief_id' is taken for the prompt" in by_id[1]
    assert width(worker_id=brief)[0] == width("--column", "prompt=", briefId=brief)[0] == alone
    by_language = width(language=np.where(brief < 10, "de", "en"))
    assert (by_language[0], "'language' groups them" in by_language[1]) == (alone, True)


def test_an_id_that_groups_prompts_is_their_cluster():
    table = two_systems(LUCK[0] < 0.8, LUCK[1] < 0.8)
    table["conversation_id"] = table["prompt"].str[:2]
    table["trace_id"], table["run_id"] = table["text"], table["prompt"].str[:2]
    assert jb.read_systems(table)["cluster"].nunique() == 30
    assert "cluster" not in jb.read_systems(table, columns={"cluster": ""})
    assert "cluster" not in jb.read_systems(table.drop(columns="conversation_id"))


def test_numbered_winners_in_a_column_for_each_rater(capsys):
    codes = np.random.default_rng(0).choice([1, 2, 3], (2, 60))
    table = votes(np.ones(60, bool)).drop(columns="winner").assign(ann=codes[0], bo=codes[1])
    table.loc[0, "bo"] = None
    values = {"1": "first", "2": "second", "3": "tie"}
    read = jb.read_comparisons(written(table), judges=["ann", "bo"], values=values)
    assert read["judge"].value_counts().to_dict() == {"ann": 60, "bo": 59}
    assert read["winner"][read["judge"] == "ann"].tolist() == [values[str(c)] for c in codes[0]]
    assert read["prompt"].nunique() == 60
    assert as_suggested(capsys, "leaderboard", "eval.csv") == 0
    assert as_suggested(capsys, "rank", "eval.csv", "--k", "1", "--judge", "ann", "bo") == 0
    with pytest.raises(jb.JudgeBudgetError, match="winner"):
        jb.read_comparisons("eval.csv", judges=["ann"], values={"1": "won"})


def test_a_column_of_verdicts_for_each_criterion():
    table = votes(LUCK[0] < 0.1).rename(columns={"winner": "facts"})
    path = written(table.assign(tone=votes(LUCK[0] < 0.9)["winner"]))
    checks = gate(path, "--criteria", "facts", "tone")["checks"]
    assert [(c["criterion"], c["status"]) for c in checks] == [("facts", "fail"), ("tone", "pass")]


def test_new_always_first_asks_for_the_other_order():
    winners = np.where(LUCK[0] < 0.6, "first", "second")
    path = written(pd.DataFrame({"first": "new", "second": "old", "winner": winners}))
    assert "judge the other order too" in gate(path)["reason"]


def test_a_measure_is_the_mean_of_its_rows():
    raters = [run("a", LUCK[0] < 0.8, rater=r, mistakes=n) for r, n in (("ann", 0), ("bo", 6))]
    read = jb.read_systems(pd.concat(raters), measures=["mistakes"])
    assert read["score"][read["criterion"] == "mistakes"].tolist() == [3] * 300


def test_text_beside_a_response_is_the_question():
    table = two_systems(LUCK[0] < 0.8, LUCK[1] < 0.8)
    theirs = table.rename(columns={"prompt_text": "text", "text": "response"})
    for source in (theirs, {name: rows for name, rows in theirs.groupby("system", sort=False)}):
        assert jb.read_systems(source)[["prompt_text", "text"]].equals(
            table[["prompt_text", "text"]]
        )
    raw = table.drop(columns="prompt_text").assign(response=table["text"].map(json.dumps))
    for source in (raw, raw[:300]):
        assert jb.read_systems(source)["text"][0] == "Answer 0 of old."


def checklist(system, rate):
    points = [(p, f"Point {n} of {p}") for p in range(40) for n in range(2 + p % 4)]
    rows = pd.DataFrame(points, columns=["prompt", "criterion"])
    return rows.assign(system=system, score=1 * (LUCK[0, : len(rows)] < rate))


def test_a_checklist_gives_each_answer_its_share_of_points():
    old, new = checklist("old", 0.9), checklist("new", 0.5)
    shares = old.groupby("prompt")["score"].mean().tolist()
    read = jb.read_systems(pd.concat([old, new]))
    assert "criterion" not in read
    assert read["score"][:40].tolist() == pytest.approx(shares)
    assert gate(*save(old=old, new=new))["status"] == 3
    jb.History("history").record(old)
    assert sorted(jb.read_systems("history")["score"]) == pytest.approx(sorted(shares))
    # Without the points that it missed, the new system would look perfect.
    assert gate(*save(old=old, new=new[new["score"] == 1]), "--margin", 0.1)["status"] == 4


def test_record_picks_one_of_several_systems(capsys):
    path = written(by_criterion())
    command = ["record", "history", path, "--name", "v1", "--criteria", "grounded", "fluent"]
    assert as_suggested(capsys, *command) == 0
    assert main([*command[:4], "v2", *command[5:], "--system", "new"]) == 0
    read = jb.read_systems("history").query("criterion == 'grounded'")
    means = read.groupby("system")["score"].mean().tolist()
    assert means == pytest.approx([(LUCK[0] < rate).mean() for rate in (0.9, 0.5)])
    assert len(list(Path("history").rglob("*.jsonl"))) == 2


def test_a_name_that_is_typed_another_way_is_the_same():
    table = two_systems(LUCK[0] < 0.8, LUCK[1] < 0.8, criterion="tone", category="café")
    typed = table.copy()
    typed.loc[0, ["judge", "criterion", "category"]] = "MINI", "Tone.", "cafe\u0301"
    assert jb.read_systems(typed).equals(jb.read_systems(table))


def test_a_verdicts_prompt_is_the_same_in_another_unicode_form_but_not_in_another_case():
    table = pd.DataFrame({"first": "a", "second": "b", "winner": ["first", "second"] * 2})
    prompts = jb.read_comparisons(table.assign(prompt=["q1", "q\uff11", "q1", "Q1"]))["prompt"]
    assert prompts.tolist() == ["q1", "q1", "q1", "Q1"]


def test_a_few_labels_and_the_metrics_of_tasks_are_no_checklists():
    few = pd.DataFrame({"prompt": [1, 2, 3], "criterion": [*"abc"], "score": 1})
    tasks = checklist("old", 0.9).assign(task=lambda rows: rows["prompt"])
    assert all("criterion" in jb.read_systems(table) for table in (few, tasks))


def test_several_raters_are_one_reference_of_verdicts():
    parts = [votes(LUCK[n] < 0.7, judge=name) for n, name in enumerate(["ann", "bo", "mini"])]
    table = pd.concat(parts, ignore_index=True)
    table.loc[0, "winner"] = None
    several = jb.BradleyTerry(reference=["ann", "bo"]).fit(table, random_seed=0)
    one = jb.BradleyTerry().fit(table.replace({"ann": "human", "bo": "human"}), random_seed=0)
    assert jb.top_k(several, 1)["mean"].tolist() == pytest.approx(jb.top_k(one, 1)["mean"])
    assert several["constant_data"]["failed"].sum() == 1
