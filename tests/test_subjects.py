"""A score belongs to one answer, and means one thing."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from commands import fill, gate, run, save
from gate_worlds import passes, rows

import judgebudget as jb
from judgebudget.cli import main

RELEASED = Path(__file__).parent / "fixtures" / "gate_6cdc891"
LUCK = np.random.default_rng(0).random(300)
pytestmark = pytest.mark.usefixtures("here")


def fit(table, reference=None, **settings):
    return jb.SystemModel(reference, **settings).fit(table, draws=1000, random_seed=0)


def people(table):
    return table[table["judge"] == "human"]


def annotate(path, choose):
    """Answer each control of Label Studio's tasks, as its export would hold that."""
    tasks, view = (
        json.loads(Path(path).read_text()),
        ElementTree.parse(Path(path).with_suffix(".xml")),
    )
    for task in tasks:
        results = []
        for control in view.findall("*[@toName]"):
            kind, value = control.tag.lower(), choose(task["data"], control)
            given = {kind: [value] if kind == "choices" else value}
            results.append({"from_name": control.get("name"), "type": kind, "value": given})
        task["annotations"] = [{"result": results}]
    Path(path).write_text(json.dumps(tasks))
    return path


def test_labels_of_answers_that_have_changed_are_set_aside_and_counted():
    good = LUCK < 0.85
    gate(*save(old=run("v1", good), new=run("v2", good)), "--next-csv", "sheet.csv")
    fill("sheet.csv", lambda row: int(good[int(row.prompt)]))
    files = save(old=run("v1", good), new=run("v3", LUCK < 0.6))
    result = gate(*files, "sheet.csv", "--margin", 0.1)
    assert result["verdict"] != "pass"
    assert "30 labels are of answers that are not in these runs" in result["reason"]
    files = save(old=run("v4", good), new=run("v3", LUCK < 0.6))
    result = gate(*files, "sheet.csv", "--margin", 0.1, "--reference", "human")
    assert (result["verdict"], "60 labels are of" in result["reason"]) == ("fail", True)


@pytest.mark.parametrize("dropped", [[], ["answer_code"], ["answer_code", "system", "chance"]])
def test_last_weeks_new_is_this_weeks_old(dropped):
    gate(*save(old=run("v1", LUCK < 0.8), new=run("v2", LUCK < 0.8)), "--next-csv", "sheet.csv")
    fill("sheet.csv", lambda row: 1).drop(columns=dropped).to_csv("sheet.csv", index=False)
    runs = {"old": run("v2", LUCK < 0.8), "new": run("v3", LUCK < 0.8)}
    table = jb.read_systems([runs, "sheet.csv"])
    assert people(table)["system"].tolist() == ["old"] * 30
    assert (table.attrs["set_aside"], set(table["system"])) == ({"human": 30}, {"old", "new"})


def test_labels_without_texts_say_what_they_assume_and_a_system_of_peoples_stays():
    judged = run("v1", LUCK < 0.8, system="a")
    by_id = judged[:9].assign(judge="human").drop(columns="text")
    assert "9 labels are joined by id" in jb.read_systems([judged, by_id]).attrs["notes"][0]
    only_people = run("v2", LUCK[:20] < 0.8, system="b", judge="human")
    for source in ([judged, only_people], pd.concat([judged, only_people])):
        assert len(people(jb.read_systems(source))) == 20


def test_what_the_release_wrote_still_joins(here):
    shutil.copytree(RELEASED, here, dirs_exist_ok=True)
    for labels in ("sheet.csv", annotate("tasks.json", lambda *_: "pass")):
        table = jb.read_systems([{"a": "old.jsonl", "b": "new.jsonl"}, labels])
        assert people(table)["system"].value_counts().to_dict() == {"a": 6, "b": 6}
    then = json.loads(Path("gate.json").read_text())
    now = gate("old=old.jsonl", "new=new.jsonl", "--margin", 0.05, "--by", "category")
    assert then.keys() <= now.keys()
    assert (now["version"], now["verdict"]) == (then["version"], then["verdict"])
    for before, after in zip(
        then["checks"] + then["worse_prompts"], now["checks"] + now["worse_prompts"], strict=True
    ):
        assert {name: after[name] for name in before} == pytest.approx(before, abs=0.07)


@pytest.mark.parametrize("code", [True, False])
def test_an_answer_longer_than_a_cell_joins(code):
    runs = {name: run(name, LUCK[:6] < 0.8) for name in ("old", "new")}
    runs = {name: table.assign(text=table["text"] + " word" * 9000) for name, table in runs.items()}
    gate(*save(**runs), "--next-csv", "sheet.csv")
    sheet = fill("sheet.csv", lambda row: 1)
    assert sheet["text"].str.len().max() < 32_767
    sheet.drop(columns=[] if code else "answer_code").to_csv("sheet.csv", index=False)
    assert len(people(jb.read_systems([runs, "sheet.csv"]))) == 12


@pytest.mark.parametrize("repeats", ["pass@3", "max"])
def test_a_sheet_names_each_try_and_asks_for_all_that_count(repeats):
    passed = {
        name: np.random.default_rng(n).random((3, 200)) < 0.6
        for n, name in enumerate(["old", "new"])
    }
    runs = {
        name: pd.concat(run(f"{name} {t}", tries[t], trial=t) for t in range(3))
        for name, tries in passed.items()
    }
    command = [*save(**runs), "--repeats", repeats, "--margin", 0.05]
    gate(*command, "--next", 240, "--next-csv", "sheet.csv")
    sheet = fill("sheet.csv", lambda row: int(passed[row.system][int(row.trial), int(row.prompt)]))
    assert (len(sheet), set(sheet.groupby(["system", "prompt"])["trial"].nunique())) == (240, {3})
    (check,) = gate("sheet.csv", *command)["checks"]
    assert check["new"] == pytest.approx(passed["new"].any(axis=0).mean(), abs=0.04)


def test_a_margin_for_the_judges_scale_is_refused_on_the_labels(capsys):
    grades = (4 + 6 * LUCK).round()
    files = save(old=run("v1", grades), new=run("v2", grades - 1))
    assert gate(*files, "--margin", 0.5, "--next-csv", "sheet.csv")["verdict"] == "fail"
    sheet = fill("sheet.csv", lambda row: "pass" if grades[int(row.prompt)] > 5 else "fail")
    assert set(sheet["score_scale"]) == {"1 (worst) to 10 (best)"}
    assert gate(*files, "sheet.csv", "--margin", 0.5)["status"] == 1
    assert "There a margin of 0.5 would pass a large loss" in capsys.readouterr().err
    reason = gate(*files, "sheet.csv", "--margin", 0.05)["reason"]
    assert "on the labels' scale of 0 to 1, not on the judges' of 1 to 10" in reason
    sheet.assign(score=7).to_csv("grades.csv", index=False)
    assert gate(*files, "sheet.csv", "grades.csv")["status"] == 1
    assert "are on two scales" in capsys.readouterr().err


def test_a_judge_whose_scale_has_changed_allows_no_pass():
    files = save(old=run("v1", (2 + 3 * LUCK).round()), new=run("v2", (2 + 8 * LUCK).round()))
    result = gate(*files, "--margin", 0.2)
    assert (result["verdict"], "as if on another scale" in result["reason"]) == ("undecided", True)
    assert gate(*files, "--margin", 0.2, "--scale", 1, 10)["verdict"] == "pass"


@pytest.mark.parametrize("column", ["text", "same_answer"])
def test_equal_texts_never_erase_a_loss(column):
    old = np.arange(100) >= 10
    new = old & (np.arange(100) >= 16)
    runs = {
        name: run(name, passed).drop(columns="text").assign(**{column: "Done."})
        for name, passed in (("old", old), ("new", new))
    }
    result = gate(*save(**runs), "--margin", 0.03)
    assert result["checks"][0]["difference"] == pytest.approx(-0.06)
    assert result["verdict"] != "pass"
    assert [row["prompt"] for row in result["worse_prompts"]] == [f"0{p}" for p in range(10, 16)]


def test_a_loss_that_only_labels_see_behind_equal_texts_is_not_erased():
    passed = passes(np.random.default_rng(0), {"old": 0.9})[0]["old"]
    truth = {"old": passed, "new": passed & (np.arange(1000) % 8 > 0)}
    parts = [rows(name, "mini", passed, text="Done.") for name in truth]
    parts += [rows(name, "human", truth[name], np.arange(200)) for name in truth]
    result = jb.compare_systems(fit(pd.concat(parts), "human"), "new", "old", 0.03)
    assert (result.verdict, result.difference) == ("worse", pytest.approx(-0.11, abs=0.035))


def test_one_odd_run_leaves_the_other_nine_shared():
    table = pd.concat(run("v", (0.8 if n else 0.5) > LUCK, system=f"s{n}") for n in range(10))
    identity = fit(table)["constant_data"]["identity"].to_numpy().reshape(10, -1)
    assert (identity[1:] == identity[1]).all()
    assert ((identity[0] != identity[1]) == ((LUCK >= 0.5) & (LUCK < 0.8))).all()


def test_another_context_is_another_answer():
    runs = {name: run("v", LUCK < 0.8, context=name) for name in ("old", "new")}
    assert "more than once" not in gate(*save(**runs))["said"]


def test_the_same_answers_judged_higher_name_the_judge():
    files = save(old=run("v", LUCK < 0.7), new=run("v", LUCK < 0.79))
    result = gate(*files, "--margin", 0.02)
    assert (result["verdict"], "judge has likely changed" in result["reason"]) == (
        "undecided",
        True,
    )
    assert main(["compare", *files, "new", "old", "--margin", "0.02"]) == 4
    agents = {"old": run("v", LUCK < 0.7, text="Done."), "new": run("v", LUCK < 0.79, text="Done.")}
    assert gate(*save(**agents), "--margin", 0.02)["verdict"] == "pass"


def test_copies_of_a_question_are_not_independent_unless_their_contexts_differ():
    once = run("v", LUCK[:40] < 0.6)
    copies = pd.concat(once.assign(prompt=once["prompt"] + n, context=n) for n in "abcde")
    boards = [jb.leaderboard(fit(t)) for t in (once, copies.drop(columns="context"), copies)]
    assert boards[1]["sd"].item() == pytest.approx(boards[0]["sd"].item(), rel=0.07)
    assert "200 prompts count as 40 independent" in " ".join(boards[1].attrs["assumptions"])
    assert boards[2]["sd"].item() < boards[0]["sd"].item() / 2


def test_own_ids_pair_after_a_rewording_and_shifted_ones_by_content():
    old = run("v1", LUCK[:20] < 0.8)
    reworded = old.assign(prompt_text=old["prompt_text"].mask(old.index < 3, old["text"]))
    table = jb.read_systems({"old": old, "new": reworded})
    assert (table["prompt"].nunique(), "3 prompts have the same id" in table.attrs["notes"][0]) == (
        20,
        True,
    )
    table = jb.read_systems({"old": old, "new": old.assign(prompt=np.roll(old["prompt"], 1))})
    assert set(
        table.groupby("prompt")["prompt_text"].agg(["nunique", "size"]).itertuples(False)
    ) == {(1, 2)}


@pytest.mark.parametrize("texts", [False, True])
def test_three_answers_to_a_task_have_three_labels_by_one_rater(texts):
    wide = pd.concat(run(f"v{n}", LUCK[n::3] < 0.7) for n in range(3)).drop(columns="judge")
    wide = wide.rename(columns={"score": "mini"}).assign(human=np.roll(wide["score"], 1))
    table = jb.read_systems(wide if texts else wide.drop(columns="text"), judges=["mini", "human"])
    audit = jb.audit_judges(fit(table, "human"))
    assert (audit.judges["labels"].item(), len(audit.raters)) == (300, 0)


@pytest.mark.parametrize("released", [False, True])
def test_a_pass_on_toxicity_is_not_toxic(here, released):
    shutil.copytree(RELEASED, here, dirs_exist_ok=True)
    command = ["old=toxicity_old.jsonl", "new=toxicity_new.jsonl", "--lower-is-better"]
    if not released:
        gate(*command, "--next", 12, "--next-label-studio", "toxicity_tasks.json")
        assert "it is good, with no toxicity" in Path("toxicity_tasks.json").read_text()
    gate(annotate("toxicity_tasks.json", lambda *_: "pass"), *command, "--save", "fit.nc")
    labels = jb.load_posterior("fit.nc")["constant_data"]["means"].sel(judge="human")
    assert (labels.count(), labels.max()) == (12, 0)


def test_each_criterion_has_its_own_control():
    grades = (1 + 4 * LUCK).round()
    runs = {
        name: pd.concat(
            [run(name, LUCK < 0.7, criterion="safe"), run(name, grades, criterion="tone")]
        )
        for name in ("old", "new")
    }
    gate(*save(**runs), "--next", 10, "--next-label-studio", "tasks.json")
    (number,) = ElementTree.parse("tasks.xml").findall("Number")
    assert (number.get("min"), number.get("max")) == ("1", "5")
    annotate("tasks.json", lambda _, control: "pass" if control.tag == "Choices" else 4)
    labels = people(jb.read_systems([runs, "tasks.json"])).groupby("criterion")["score"]
    assert labels.agg(list).to_dict() == {"safe": [1] * 10, "tone": [4] * 10}


def test_an_empty_sheet_is_called_empty_and_a_workbook_is_real(capsys):
    files = save(old=run("v1", LUCK < 0.7, text="=1+1"), new=run("v2", LUCK < 0.7))
    gate(*files, "--next-csv", "sheet.xlsx")
    cells = [cell for row in openpyxl.load_workbook("sheet.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    assert "The sheet sheet.xlsx is empty" in gate(*files, "sheet.xlsx")["said"]
    with pytest.raises(jb.JudgeBudgetError, match="is empty"):
        jb.read_systems("sheet.xlsx")


def test_a_sheet_needs_none_of_the_flags_that_its_runs_need():
    runs = {
        n: run(n, LUCK < 0.7).rename(columns={"prompt": "id", "score": "ok"})
        for n in ("old", "new")
    }
    command = [*save(**runs), "--column", "prompt=id", "score=ok", "--margin", 0.1]
    gate(*command, "--next-csv", "sheet.csv")
    fill("sheet.csv", lambda row: int(LUCK[int(row.prompt)] < 0.7))
    assert "The 60 labelled answers" in gate("sheet.csv", *command)["said"]


def test_an_audit_says_how_unlike_scales_were_matched(data):
    table = jb.read_systems(data / "tidy" / "mtrag" / "scores.csv.gz", criterion="faithfulness")
    audit = jb.audit_judges(fit(table, "human"))
    assert any("from 0 to 1, and the labels run from 1 to 4" in note for note in audit.notes)


def test_a_campaign_says_that_it_judges_equal_texts_once_and_can_be_told_not_to():
    answers = pd.concat(run("v", LUCK[:30], system=n) for n in "ab")[["system", "prompt", "text"]]
    for table, calls in ((answers, 30), (answers.assign(same_answer=answers["system"]), 60)):
        campaign = jb.Campaign.create(
            None,
            answers=table,
            model=jb.SystemModel(),
            policy=jb.MinError(),
            costs={"j": 1},
            budget=99,
        )
        campaign.run({"j": lambda request: request.system == "a"}, progressbar=False)
        said = " ".join(jb.assumptions(campaign.fit()))
        assert (campaign.spent, "are judged once" in said) == (calls, calls == 30)
