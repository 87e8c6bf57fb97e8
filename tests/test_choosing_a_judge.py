"""Which judge to keep, and what it is shown."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import fill, run
from judge_choice import world
from mock_server import chat_server, completion
from scipy import optimize, stats

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.judges import OpenAIJudge, Request


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(errors, labels=100, **options):
    table = world(np.random.default_rng(0), errors, labels)
    return jb.audit_judges(jb.SystemModel("human").fit(table, draws=50, random_seed=0), **options)


def test_a_best_judge_is_named_only_when_it_is_shown():
    assert audit([0.2, 0.03, 0.2]).best == "judge 1"
    assert audit([0.15] * 8).best is None
    assert audit([0.03, 0.03, 0.3]).ranking["behind"].tolist() == [False, False, True]
    assert audit([0, 0.2], labels=12).best is None


def test_the_gap_between_judges_has_the_paired_bootstraps_interval():
    table = world(np.random.default_rng(0), [0.1, 0.2], 300)
    wide = table.pivot_table("score", "prompt", "judge").dropna().to_numpy().T
    expected = stats.bootstrap(
        wide,
        lambda y, a, b: np.corrcoef(y, b)[0, 1] - np.corrcoef(y, a)[0, 1],
        paired=True,
        confidence_level=0.9,
        n_resamples=2000,
        rng=0,
    ).confidence_interval
    found = audit([0.1, 0.2], 300).ranking.loc["judge 1", ["gap_lower", "gap_upper"]]
    assert found.tolist() == pytest.approx(list(expected), abs=0.012)


def test_the_cost_of_a_precision_is_that_of_the_best_split():
    found = audit([0.05, 0.1], 300, costs={"judge 0": 0.2, "judge 1": 0.001, "human": 0.5})
    row = found.ranking.loc["judge 1"]
    explained = row["correlation"] ** 2

    def cost(labelled):
        """The price of an answer, times the variance that it leaves."""
        return (0.001 + 0.5 * labelled) * (explained + (1 - explained) / labelled) / 0.5

    least = optimize.minimize_scalar(cost, bounds=(1e-4, 1)).fun
    assert row["relative_cost"] == pytest.approx(least, abs=0.01)
    assert (found.cheapest, row["run_cost"]) == ("judge 1", pytest.approx(0.3))
    assert audit([0.05, 0.5], costs={"judge 0": 0.5, "judge 1": 0, "human": 0.5}).cheapest is None
    with pytest.raises(jb.JudgeBudgetError, match="price of a label"):
        audit([0.1], costs={"judge 0": 0.1})


@pytest.mark.parametrize(
    ("floors", "status"),
    [
        (["kappa=0.6"], 0),
        (["kappa=0.6", "specificity=0.99"], 3),
        (["kappa=0.8"], 4),
        (["bias=0.1"], 1),
        (["0.6"], 1),
    ],
)
def test_a_gate_on_one_judge(floors, status):
    world(np.random.default_rng(0), [0.1, 0.4], 200).to_csv("eval.csv", index=False)
    assert main(["audit", "eval.csv", "--judge", "judge 0", "--at-least", *floors]) == status
    assert main(["audit", "eval.csv", "--at-least", *floors]) == 1


def test_disagreements_show_the_ledgers_reason_beside_the_persons_note(capsys):
    traces = run("v1", np.ones(30), context="A passage.").drop(columns=["judge", "score"])
    traces.to_json("traces.jsonl", orient="records", lines=True)
    assert main(["label", "traces.jsonl", "-n", "20", "--next-csv", "labels.csv"]) == 0
    sheet = fill("labels.csv", lambda row: "pass" if int(row.prompt) % 3 else "fail")
    sheet.assign(reason="Not in the passage.").to_csv("labels.csv", index=False)
    with chat_server(lambda body: completion("It reads well.\nVerdict: pass")) as (url, _):
        judge = f'base_url = "{url}"\nmodel = "m"\nprice_per_call = 0.01\npass_fail = true'
        Path("campaign.toml").write_text(
            f'answers = "traces.jsonl"\nbudget = 1\n[systems]\n'
            f'[judges.mini]\n{judge}\nshow = ["context"]'
        )
        assert main(["run", "campaign.toml"]) == 0
    assert main(["audit", "campaign.toml", "labels.csv", "--report", "audit.html"]) == 0
    for shown in (capsys.readouterr().out, Path("audit.html").read_text()):
        assert "It reads well." in shown and "Not in the passage." in shown


def test_shown_columns_are_in_the_prompt_and_its_price():
    plain, shown = (
        OpenAIJudge(
            "m",
            base_url="http://localhost",
            pass_fail=True,
            input_price=1e6,
            output_price=0,
            show=show,
        )
        for show in ((), ["context"])
    )
    request = Request(
        1, "m", "a", "An answer.", columns={"context": "x" * 5000, "secret": "Hidden."}
    )
    said = shown.body(request)["messages"][1]["content"]
    assert "x" * 5000 in said and "Hidden." not in said
    assert shown.worst_cost(request) > plain.worst_cost(request) + 5000
    assert ("show" in shown.settings, "show" in plain.settings) == (True, False)


def test_shown_columns_are_part_of_the_question():
    answers = pd.DataFrame({"system": ["a", "b"] * 4, "prompt": np.arange(8) // 2, "text": "Done."})
    answers["trace"] = answers["system"] + " did it"
    options = {
        "model": jb.SystemModel(),
        "policy": jb.MinError(),
        "costs": {"mini": 1},
        "budget": 99,
    }
    campaign = jb.Campaign.create(None, answers=answers, **options)

    def judge(request):
        return request.columns["trace"].startswith("a")

    judge.show = ["traces"]
    with pytest.raises(jb.JudgeBudgetError, match="column to show"):
        campaign.run({"mini": judge})
    judge.show = ["trace"]
    campaign.run({"mini": judge})
    assert campaign.spent == 8
    assert campaign.answer()["mean"].to_dict() == {"a": 1, "b": 0}
    with pytest.raises(jb.JudgeBudgetError, match=r"The trace of .* has changed"):
        campaign.add(answers=answers.assign(trace="Another."))
    judge.show = []
    with pytest.raises(jb.JudgeBudgetError, match="changed: show"):
        campaign.run({"mini": judge})


def test_two_peoples_files_are_no_two_systems():
    run("v1", np.ones(30)).to_csv("run.csv", index=False)
    main(["label", "run.csv", "--next-csv", "sheet.csv"])
    labels = fill("sheet.csv", lambda row: 1).drop(columns="system")
    assert jb.read_systems([labels[:9], labels[9:]])["system"].nunique() == 1
