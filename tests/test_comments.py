"""What comments, reports and the terminal say, in the cases where they could mislead."""

import argparse
import base64
import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import PAIR, gate, run, save
from simulate import eval_table

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.cli.arguments import parser

pytestmark = pytest.mark.usefixtures("here")
LUCK = np.random.default_rng(0).random((2, 400))
GOOD = np.arange(400) % 5 > 0


def losing(count):
    return GOOD & (np.cumsum(GOOD) > count)


def text_of(path):
    return html.unescape(re.sub(r"<[^>]*>", " ", Path(path).read_text()))


def plots_of(path):
    images = re.findall('svg.xml;base64,([^"]*)', Path(path).read_text())
    return "".join(base64.b64decode(image).decode() for image in images)


@pytest.mark.parametrize("flags", [[], ["--allow-undecided"]])
def test_an_undecided_loss_is_called_a_loss(flags):
    files = save(old=run("old", GOOD), new=run("new", losing(24)))
    result = gate(*files, "--margin", 0.06, *flags)
    assert (result["verdict"], result["checks"][0]["upper"] < 0) == ("undecided", True)
    assert "a loss is shown, which may be within the margin" in result["decision"]
    assert "no harm" not in result["decision"]


def test_a_gates_page_where_only_people_scored_some_criteria(data):
    scores = pd.read_csv(data / "tidy" / "mtrag" / "scores.csv.gz")
    scores[scores["criterion"].isin(["faithfulness", "naturalness"])].to_csv("mtrag.csv")
    pair = ["--new", "gpt-4o", "--old", "reference"]
    assert main(["gate", "mtrag.csv", *pair, "--report", "gate.html"]) in (3, 4)
    assert "naturalness" in text_of("gate.html")


def test_allowing_undecided_is_advised_only_where_it_would_unblock():
    old = run("old", GOOD)
    advised = []
    for new in (run("new", losing(8)), run("new", losing(60))):
        labels = [run_[100:104].assign(judge="human") for run_ in (old, new)]
        files = save(old=pd.concat([old, labels[0]]), new=pd.concat([new, labels[1]]))
        result = gate(*files, "--margin", 0.02)
        assert result["verdict"] == "undecided"
        advised.append("--allow-undecided" in " ".join(result["findings"]))
        assert advised[-1] == (not gate(*files, "--margin", 0.02, "--allow-undecided")["blocks"])
    assert advised == [True, False]


def test_a_score_for_failed_calls_is_not_advised_where_none_failed():
    files = save(old=run("old", GOOD), new=run("new", GOOD)[4:])
    reason = gate(*files, "--margin", 0.012)["reason"]
    assert ("--max-missing" in reason, "--failed-as" in reason) == (True, False)
    assert gate(*files, "--margin", 0.012, "--max-missing", 0.05)["verdict"] == "pass"


def test_a_cost_that_differs_everywhere_leaves_room_for_what_got_worse():
    costs = 0.01 + LUCK / 1000
    files = save(old=run("old", GOOD, cost=costs[0]), new=run("new", losing(6), cost=costs[1]))
    gate(*files, "--measure", "cost", "--margin", "cost=10%", "--markdown", "gate.md")
    worse = Path("gate.md").read_text().partition("Prompts that got worse")[2]
    assert worse.startswith(" (6)") and "on cost" not in worse


def test_a_context_that_changed_is_shown_twice_but_stays_out_of_the_json():
    files = save(
        old=run("old", GOOD, context="Old file"), new=run("new", losing(6), context="New file")
    )
    result = gate(*files, "--report", "gate.html")
    assert re.search(r"New context\s+New file\s+Old context\s+Old file", text_of("gate.html"))
    assert "file" not in str(result["worse_prompts"])


def test_an_audits_page_has_its_verdict_and_names_each_disagreement():
    table = eval_table(0, 2)[0].query("judge != 'large'").assign(text=lambda t: t.system + t.prompt)
    table.to_csv("eval.csv", index=False)
    assert main(["audit", "eval.csv", "--at-least", "kappa=0.99", "--report", "a.html"]) in (3, 4)
    page = text_of("a.html")
    assert re.search(r"(judge fails|undecided).*Its kappa is", page, re.S)
    assert re.search(r"s\d on i\d+: people gave", page)
    assert "on 30 labelled answers" in page


def test_an_audit_that_warns_says_so_on_its_page(capsys):
    table = eval_table(0, 8, labels=30)[0]
    is_odd = (table["judge"] == "human") & (table["system"] == "s0")
    table.assign(score=table["score"].mask(is_odd, 0)).to_csv("eval.csv", index=False)
    priors = {"taste_spread_probit": jb.Prior("HalfNormal", sigma=0.01)}
    posterior = jb.SystemModel(priors=priors).fit("eval.csv", random_seed=0)
    posterior.to_netcdf("fit.nc")
    warning = jb.audit_judges(posterior).warning
    assert main(["audit", "fit.nc", "--report", "audit.html"]) == 0
    assert warning in text_of("audit.html")
    assert warning in " ".join(capsys.readouterr().out.split())


def test_where_lower_is_better_a_judge_catches_the_ones():
    toxic = np.arange(100) < 40
    flagged = np.arange(100) < 20
    rows = [run("v", flagged), run("v", toxic, judge="human")]
    pd.concat(rows).assign(criterion="toxicity").to_csv("eval.csv", index=False)
    assert main(["audit", "eval.csv", "--lower-is-better", "--report", "audit.html"]) == 0
    assert re.search(r"It passes 100% .* It catches 50% ", text_of("audit.html"))


def test_judges_with_like_names_have_a_row_each():
    names = {"mini": "llama-3.1-8b-instruct", "large": "llama-3.1-70b-instruct"}
    eval_table(0, 2)[0].replace({"judge": names}).to_csv("eval.csv", index=False)
    assert main(["audit", "eval.csv", "--report", "audit.html"]) == 0
    assert all(f"{name}: kappa" in plots_of("audit.html") for name in names.values())


def test_a_trends_page_says_when_and_what_to_run_next():
    history = jb.History("my history")
    for n, lost in enumerate((0, 0, 60, 60)):
        history.record(run(f"v{n}", losing(lost)), f"v{n}", commit=f"{n}abcdef123")
    assert main(["trend", "my history", "--margin", "0.02", "--report", "trend.html"]) == 3
    page = text_of("trend.html")
    assert re.search(r"level may have moved.*?v2\s+\d{4}-\d\d-\d\d\s+2abcdef\s", page, re.S)
    command = re.search("judgebudget (gate .*gate.html)", page)[1]
    assert ("--old v1" in command, main(shlex.split(command))) == (True, 3)


def test_a_version_that_was_not_compared_has_no_bound():
    history = jb.History("history")
    history.record(run("v1", GOOD), "v1")
    history.record(run("v2", GOOD)[:200], "v2")
    watch = jb.trend(history, 0.02)
    assert watch.alarms == {"unwatched"}
    assert watch.versions.iloc[-1][["lower", "upper", "level_lower"]].isna().all()
    assert "not compared" in watch.to_markdown() and "lost up to" not in watch.to_markdown()


@pytest.mark.parametrize("command", ["gate", "leaderboard", "audit"])
def test_tables_fit_a_terminal_of_80_columns(command, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    table = eval_table(0, 2)[0].replace({"system": {"s0": "old", "s1": "new"}})
    texts = {
        "text": "long " * 40 + table["system"] + table["prompt"],
        "prompt_text": table["prompt"] * 30,
    }
    table.assign(**texts).to_csv("eval.csv", index=False)
    main([command, "eval.csv", *(PAIR if command == "gate" else ())])
    lines = capsys.readouterr().out.splitlines()
    assert 60 < max(map(len, lines)) <= 80


def commands():
    (action,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    return action.choices


@pytest.mark.parametrize("name", commands())
def test_help_opens_with_an_example_and_groups_every_flag(name):
    text = commands()[name].format_help()
    example = re.match(r"usage: .*\n\nExample:\n  judgebudget (.*)\n", text)[1]
    assert parser().parse_args(shlex.split(example)).command == name
    ungrouped = text.partition("\noptions:\n")[2].partition("\n\n")[0]
    assert re.findall(r"--[\w-]+", ungrouped) == ["--help"]
