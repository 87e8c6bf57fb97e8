"""A log means what its tool says that it means."""

import gzip
import json
import math
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import judgebudget as jb
from judgebudget.cli import main

RUNS = Path(__file__).parent / "fixtures" / "runs"
TOOLS = sorted(path.parent.name for path in RUNS.glob("*/expected.json"))
EXPECTED = [
    pytest.param(
        path.parent, case, id=f"{folder} {path.parent.name} {case['file']} {case['criterion']}"
    )
    for folder in ("runs", "newest")
    for path in sorted(RUNS.with_name(folder).glob("*/expected.json"))
    for case in json.loads(path.read_text())
]


def run(tool, name):
    return next((RUNS / tool).glob(f"{name}*"))


def edited(tmp_path, tool, name, edit, as_name=None):
    log = json.loads(gzip.decompress(run(tool, f"{name}.").read_bytes()))
    edit(log)
    (path := tmp_path / f"{as_name or name}.json").write_text(json.dumps(log))
    return path


def board(source, criterion=None, **settings):
    table = jb.read_systems(source, criterion=criterion)
    return jb.leaderboard(jb.SystemModel(**settings).fit(table, draws=1000, random_seed=0))


def said(table):
    return " ".join(table.attrs.get("assumptions", table.attrs.get("notes", ())))


def counted_as_the_tool_does(path):
    """Return our pass rate with errors as fails, and a test that asserts nothing as a pass."""
    columns = {"score": "success"} if path.parent.name == "promptfoo" else None
    table = jb.read_systems(path, columns=columns)
    rate = jb.leaderboard(jb.SystemModel(failed_as=0).fit(table, draws=100))["mean"].item()
    unasserted = re.search(r"(\d+) results in \S+ have no assertion", said(table))
    free_passes = int(unasserted[1]) if unasserted else 0
    return (rate * len(table) + free_passes) / (len(table) + free_passes)


@pytest.mark.parametrize(("folder", "case"), EXPECTED)
def test_our_figure_is_the_tools_own_but_for_what_it_did_not_judge(folder, case):
    table = board(folder / case["file"], case["criterion"])
    mean = table["mean"].item()
    mean = math.exp(mean) if str(case["criterion"]).startswith("log ") else mean
    if case.get("differs"):
        assert "Our figure differs" in said(table)
        mean = counted_as_the_tool_does(folder / case["file"])
    assert mean == pytest.approx(case["figure"], rel=1e-9)
    assert table.attrs["lower_is_better"] == case.get("lower_is_better", False)
    if case["se"] and case["file"].startswith(("old", "new", "clusters")):
        assert table["sd"].item() == pytest.approx(case["se"], rel=0.2)


@pytest.mark.parametrize("folder", ["runs", "newest"])
def test_with_every_answer_judged_langsmiths_and_promptfoos_means_are_ours(folder, tmp_path):
    runs = pd.read_csv(RUNS.with_name(folder) / "langsmith" / "old.csv").query("error.isna()")
    runs.to_csv(tmp_path / "whole.csv", index=False)
    assert board(tmp_path / "whole.csv")["mean"].item() == pytest.approx(
        runs["feedback.right"].mean()
    )
    log = RUNS.with_name(folder) / "promptfoo" / "weighted.json.gz"
    results = json.loads(gzip.decompress(log.read_bytes()))["results"]
    mean_score = results["prompts"][0]["metrics"]["score"] / len(results["results"])
    assert board(log)["mean"].item() == pytest.approx(mean_score)


def test_crashes_that_langsmith_scores_as_passes_do_not_pass(tmp_path):
    """An evaluator such as "is not rude" passes an answer that never came."""
    old = pd.read_csv(run("langsmith", "old")).query("error.isna()")
    new = old.assign(error=old["error"].mask(old.index % 2 == 0, "RuntimeError()"))
    new.loc[new["error"].notna(), ["outputs.answer", "feedback.right"]] = [None, True]
    assert new["feedback.right"].mean() > old["feedback.right"].mean()
    files = {name: tmp_path / f"{name}.csv" for name in ("old", "new")}
    old.to_csv(files["old"], index=False)
    new.to_csv(files["new"], index=False)
    assert not jb.gate(jb.SystemModel().fit(jb.read_systems(files)), "new", "old", 0.1)


@pytest.mark.parametrize("tool", TOOLS)
def test_two_runs_go_to_a_verdict_in_one_command(tool, tmp_path):
    files = [f"{name}={run(tool, name)}" for name in ("old", "new")]
    out = tmp_path / "gate.json"
    assert (
        main(
            ["gate", *files, "--new", "new", "--old", "old", "--margin", "0.05", "--json", str(out)]
        )
        == 3
    )
    result = json.loads(out.read_text())
    assert "were given more than once" in " ".join(result["assumptions"])
    assert result["worse_prompts"][0]["text"].startswith("-1")


def test_a_users_own_setting_wins():
    assert board(run("inspect", "max"), repeats="mean")["mean"].item() == pytest.approx(29 / 36)
    table = board(run("deepeval", "old"), "Rudeness", lower_is_better=False)
    assert not table.attrs["lower_is_better"]


def test_inspect_says_how_a_run_ended():
    assert "ended in an error (status 'error'): 5 of 8 samples" in said(
        board(run("inspect", "crashed"))
    )
    with pytest.raises(jb.JudgeBudgetError, match="not scored"):
        jb.read_systems(run("inspect", "unscored"))


def test_inspect_runs_with_other_settings_are_two_systems():
    table = jb.read_systems([run("inspect", "old"), run("inspect", "new")])
    assert set(table["system"]) == {f"mockllm/model (system={name})" for name in ("old", "new")}


def test_inspect_scorers_are_criteria_unless_they_predict_labels():
    log = run("inspect", "two_scorers")
    assert set(board(log).index.unique("criterion")) == {"includes", "length"}
    labels = pd.DataFrame(
        {"system": "mockllm/model", "prompt": [1, 2, 3], "judge": "human", "score": [1, 1, 0]}
    )
    assert len(board([log, labels], reference="human")) == 1


def test_another_grader_is_another_judge(tmp_path):
    def graded(name, grader):
        def edit(log):
            log["eval"]["model_roles"] = {"grader": {"model": grader}}
            for sample in log["samples"]:
                sample["scores"] = {"model_graded_qa": sample["scores"]["exact"]}
                sample["output"] = {}

        return edited(tmp_path, "inspect", name, edit)

    table = jb.read_systems({"old": graded("old", "a"), "new": graded("new", "b")})
    assert set(table["judge"]) == {"model_graded_qa@a", "model_graded_qa@b"}
    result = jb.gate(jb.SystemModel().fit(table, random_seed=0), "old", "new", 0.05)
    assert (result.verdict, "change of judge" in result.reason) == ("undecided", True)


def test_promptfoo_neither_blames_nor_credits_what_it_did_not_judge():
    table = jb.read_systems(run("promptfoo", "unjudged"))
    assert (table["score"].count(), table.attrs["failed"]) == (4, {"promptfoo": 1})
    assert "1 results in unjudged.json.gz have no assertion" in said(table)


def test_promptfoo_may_mark_a_graders_error(tmp_path):
    def edit(log):
        log["results"]["results"][0]["gradingResult"]["componentResults"][0]["metadata"] = {
            "graderError": True
        }

    assert jb.read_systems(edited(tmp_path, "promptfoo", "old", edit)).attrs["failed"] == {
        "promptfoo": 1
    }


def test_promptfoo_runs_are_paired_by_content_and_labels_by_their_own_run():
    labels = pd.DataFrame(
        {"system": ["old", "new"], "prompt": [3, 4], "judge": "human", "score": 1}
    )
    table = jb.read_systems(
        [{"old": run("promptfoo", "old"), "new": run("promptfoo", "new")}, labels]
    )
    assert table.groupby("prompt")["prompt_text"].nunique().max() == 1
    assert table.query("judge == 'human'")["prompt"].nunique() == 1
    assert table["prompt"].nunique() == 61


def test_lm_eval_tasks_are_categories_and_old_samples_are_read(tmp_path):
    table = jb.read_systems(RUNS / "lm_eval" / "by_size")
    assert (set(table["category"]), "a larger task weighs more" in said(table)) == (
        {"sums", "more_sums"},
        True,
    )
    samples = next((RUNS / "lm_eval" / "old").glob("samples*"))
    lines = [json.loads(line) for line in gzip.decompress(samples.read_bytes()).splitlines()]
    old = (
        json.dumps({k: v for k, v in line.items() if k not in ("metrics", "filter")})
        for line in lines
    )
    (tmp_path / "samples_sums.jsonl").write_text("\n".join(old))
    assert jb.read_systems(tmp_path)["score"].mean() == 0.8


def test_what_a_log_measured_can_be_a_criterion():
    table = jb.read_systems(run("promptfoo", "old"), measures=["cost", "tokens"])
    means = board(table, scale=(0, 1))["mean"].droplevel("system")
    assert means.to_dict() == pytest.approx({"cost": 0.001, "score": 0.8, "tokens": 9})
    with pytest.raises(jb.JudgeBudgetError, match="record no cost"):
        jb.read_systems(run("ragas", "old"), measures=["cost"])


def test_a_folder_is_read_with_its_other_files(tmp_path):
    shutil.copy(run("inspect", "old"), tmp_path)
    (tmp_path / "config.json").write_text('{"temperature": 0, "stop": ["a"]}')
    (tmp_path / "dataset.csv").write_text("question,target\n1 + 1?,2\n")
    table = jb.read_systems(tmp_path)
    assert (len(table), "'config.json', 'dataset.csv' holds no scores" in said(table)) == (
        100,
        True,
    )
    archive = (RUNS.parent / "tools" / "inspect" / "old.eval").read_bytes()
    (tmp_path / "bad.eval").write_bytes(archive[:3000] + bytes(4000) + archive[7000:])
    with pytest.raises(jb.JudgeBudgetError, match="Cannot read"):
        jb.read_systems(tmp_path)


def test_home_made_files_need_no_script(tmp_path, capsys):
    for name, good in (("main", 45), ("pr", 20)):
        rows = ({"id": n, "scores": {"overall": "Good" if n < good else "bad"}} for n in range(50))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [
        "gate",
        f"old={tmp_path / 'main.jsonl'}",
        f"new={tmp_path / 'pr.jsonl'}",
        "--new",
        "new",
        "--old",
        "old",
    ]
    columns = ["--column", "prompt=id", "score=scores.overall"]
    assert main(command) == 1
    assert " ".join(columns) in capsys.readouterr().err
    assert main([*command, *columns]) == 1
    assert "--map Good=NUMBER bad=NUMBER" in capsys.readouterr().err
    assert main([*command, *columns, "--map", "Good=1", "Bad=0"]) == 3


def test_label_studio_may_ask_for_more_than_a_score(tmp_path):
    def result(name, kind, value, **more):
        return {"from_name": name, "type": kind, "value": {kind: value, **more}}

    results = [
        result("good", "choices", ["Yes"]),
        result("why", "choices", ["Too long", "Rude"]),
        result("note", "textarea", ["hm"]),
        result("span", "rating", 2, start=0, end=4),
    ]
    task = {
        "data": {"system": "a", "prompt": "p"},
        "annotations": [{"completed_by": 1, "result": results}],
    }
    (path := tmp_path / "export.json").write_text(json.dumps([task]))
    table = jb.read_systems(path)
    assert (table["criterion"].tolist(), "'why'" in said(table)) == (["good"], True)


def test_pairs_are_read_as_their_tools_count_them(tmp_path):
    battle = {
        "model_a": "x",
        "model_b": "y",
        "winner": "model_a",
        "anony": True,
        "dedup_tag": {"sampled": True},
    }
    battles = pd.DataFrame(
        [battle, battle | {"anony": False}, battle | {"dedup_tag": {"sampled": False}}]
    )
    battles.to_csv(tmp_path / "a.csv", index=False)
    battles.to_json(tmp_path / "a.json", orient="records")
    for name in ("a.csv", "a.json"):
        votes = jb.read_comparisons(tmp_path / name)
        assert (len(votes), said(votes).count("1 battles")) == (1, 2)
    pair = {
        "question_id": 1,
        "model_1": "x",
        "model_2": "y",
        "g1_winner": "model_1",
        "g2_winner": "tie",
    }
    (tmp_path / "b.json").write_text(json.dumps([pair | {"judge_model": name} for name in "ab"]))
    assert set(jb.read_comparisons(tmp_path / "b.json")["judge"]) == {"a", "b"}


@pytest.mark.parametrize("other", ["cafe\u0301 1", "caf\u00e9\u00a01"])
@pytest.mark.parametrize("column", ["system", "prompt"])
def test_names_that_differ_only_in_their_unicode_form_are_named(column, other):
    table = pd.DataFrame(
        {"system": "a", "prompt": "p", "score": [0, 1]} | {column: ["caf\u00e9 1", other]}
    )
    with pytest.warns(jb.JudgeBudgetWarning, match="differ only in their Unicode form"):
        jb.SystemModel().fit(table, draws=10)


def test_a_tools_table_as_a_spreadsheet_left_it():
    table = pd.read_csv(run("ragas", "old"), dtype=str)
    assert jb.read_systems(table.rename(columns={"user_input": "USER_INPUT"})).equals(
        jb.read_systems(table)
    )
    with pytest.raises(jb.JudgeBudgetError, match="a row 'Total'"):
        jb.read_systems(
            pd.concat([table, pd.DataFrame([{"user_input": "Total", "exact_match": 48}])])
        )
    table.loc[3, "exact_match"] = "#DIV/0!"
    with pytest.raises(jb.JudgeBudgetError, match="is not a number"):
        jb.read_systems(table)
