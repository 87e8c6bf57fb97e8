"""Someone who gives no flag, and reads only the exit code, is not misled and loses nothing."""

import gzip
import json
import shutil
import tempfile
import tracemalloc
import unicodedata
from contextlib import chdir
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from commands import PAIR, fill, gate, run, save
from hypothesis import example, given, settings, strategies as st
from mock_server import chat_server, completion
from simulate import score_table, scoring, vote_table

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.io.checks import LIMITS
from judgebudget.io.criteria import may_be_bad
from judgebudget.masking import masked

pytestmark = pytest.mark.usefixtures("in_a_folder")
FIXTURES = Path(__file__).resolve().parent / "fixtures"
LUCK = np.random.default_rng(0).random((8, 1000))
KEY = "sk-" + "proj-Planted0123456789abcdefGHIJ"


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def both(old, new, **more):
    return pd.concat([run("old", old, system="old", **more), run("new", new, system="new", **more)])


def verdict(table, margin=0.02, model=None, **question):
    fit = (model or jb.SystemModel()).fit(table, draws=500, random_seed=0)
    return jb.gate(fit, "new", "old", margin, **question)


def flattered():
    """Three judges see the new system better, and people see it 30 points worse."""
    judged = [both(LUCK[n, :200] < 0.6, LUCK[n, :200] < 0.9, judge=f"j{n}") for n in range(3)]
    people = both(LUCK[3, :200] < 0.8, LUCK[3, :200] < 0.5, judge="human")
    return pd.concat([*judged, people[people["prompt"] < "080"]])


def test_people_are_the_reference_in_every_command(capsys):
    flattered().to_csv("eval.csv", index=False)
    fit = jb.SystemModel().fit("eval.csv", random_seed=0)
    assert jb.compare_systems(fit, "new", "old").verdict == "worse"
    assert main(["compare", "eval.csv", "new", "old"]) == gate("eval.csv")["status"] == 3
    main(["leaderboard", "eval.csv", "--csv", "board.csv"])
    assert pd.read_csv("board.csv")["system"].tolist() == ["old", "new"]
    assert main(["compare", "eval.csv", "new", "old", "--no-reference"]) == 0
    assert verdict("eval.csv", model=jb.SystemModel(None)).verdict == "pass"


def test_people_are_the_reference_of_scores_and_of_verdicts():
    scores = score_table(0, 30)[0].replace({"a": "human"})
    votes = pd.concat(vote_table(n, judge=j, world=0)[0] for n, j in enumerate(["x", "human"]))
    for kind, table in ((jb.ScoreModel, scores), (jb.BradleyTerry, votes)):
        default, named, none = (
            model.fit(table, draws=50, random_seed=0)["posterior"].dataset
            for model in (kind(), kind(reference="human"), kind(reference=None))
        )
        assert default.equals(named)
        assert "shared_coef" not in none
    assert jb.ScoreModel(judges_agree=True).reference is None


def test_a_campaign_that_had_no_reference_resumes_with_none(tmp_path):
    costs, path = {"cheap": 1, "human": 5}, tmp_path / "run.db"
    stored = scoring(path, model=jb.ScoreModel(reference=None), costs=costs, budget=50)[0]
    same = {"items": stored.items, "policy": stored.policy, "costs": costs, "budget": 50}
    campaign = jb.Campaign.open(path)
    campaign.resume_with(model=jb.ScoreModel(), **same)
    assert campaign.model.reference is None
    assert jb.Campaign.create(None, model=jb.ScoreModel(), **same).model.reference == "human"


def test_prompts_that_the_new_system_lacks_count_at_their_worst():
    passed = LUCK[0] < 0.8
    table = both(passed, passed).reset_index(drop=True)
    lacking = table.drop(1000 + np.flatnonzero(passed)[:48])
    assert verdict(table).verdict == "pass"
    assert verdict(lacking).verdict == "undecided"
    assert verdict(lacking, allow_undecided=True).blocks
    assert verdict(lacking, max_missing=0.05).verdict == "pass"
    fit = jb.SystemModel().fit(lacking, draws=500, random_seed=0)
    assert jb.gate(fit, "new", "old", 0.5, at_least=passed.mean() - 0.045).verdict == "undecided"


@pytest.mark.parametrize(("added", "expected"), [(190, "pass"), (210, "undecided")])
def test_a_suite_may_grow_by_a_quarter(added, expected):
    passed = LUCK[0] < 0.8
    assert verdict(both(passed[added:][::-1], passed[::-1])).verdict == expected


def test_fewer_runs_are_no_failures():
    table = both(LUCK[0] < 0.8, LUCK[0] < 0.8).drop(columns="text")
    assert verdict(pd.concat([table, *[table[table["system"] == "old"]] * 2])).verdict == "pass"


def test_a_percentage_is_a_share_of_the_old_value_and_a_bare_number_serves_no_measure():
    passed, cost = LUCK[0] < 0.8, 0.001 * (0.5 + LUCK[1])
    old = run("a", passed, cost=cost)
    files = [*save(old=old, new=run("b", passed, cost=1.05 * cost)), "--measure", "cost"]
    bare = gate(*files, "--margin", "0.02")
    assert (bare["verdict"], "serves no measure" in bare["said"]) == ("fail", True)
    share = gate(*files, "--margin", "0.02", "cost=10%")
    limits = {check["criterion"]: check["limit"] for check in share["checks"]}
    assert (share["status"], limits["cost"]) == (0, pytest.approx(cost.mean() / 10, rel=1e-3))
    assert gate(*files, "--margin", "0.02", "cost=2%")["status"] == 3
    history = jb.History("history")
    for n, factor in enumerate([1, 5, 5]):
        history.record(run(n, passed, cost=factor * cost), f"v{n}")
    assert jb.trend(history, 0.02, measures=["cost"]).alarms
    assert not jb.trend(history, {"*": 0.02, "cost": "500%"}, measures=["cost"]).alarms


@pytest.mark.parametrize(
    "name",
    ["toxicity", "Hallucination Rate", "isToxic", "ANSWER-ERRORS", "p95_latency", "ｂｉａｓ"],
)
def test_a_direction_is_asked_for_and_never_guessed(name, capsys):
    rises, falls = (
        both(LUCK[0, :200] < old, LUCK[0, :200] < new, criterion=name)
        for old, new in ((0.08, 0.4), (0.4, 0.08))
    )
    for table in (rises, falls):
        result = verdict(table, allow_undecided=True)
        assert (result.verdict, result.blocks) == ("undecided", True)
        assert "--lower-is-better or --higher-is-better" in result.reason
    fit = jb.SystemModel().fit(rises, draws=500, random_seed=0)
    with pytest.raises(jb.JudgeBudgetError, match="usually better"):
        jb.leaderboard(fit)
    assert jb.gate(jb.with_direction(fit, True), "new", "old").verdict == "fail"
    assert jb.gate(jb.with_direction(fit, False), "new", "old").verdict == "pass"
    del fit["constant_data"].attrs["undirected"]  # As in a fit that an earlier release saved.
    assert jb.gate(fit, "new", "old").verdict == "undecided"


def test_names_that_plainly_mean_good_or_spent_need_no_flag():
    good = ["harmlessness", "non_toxic", "unbiased", "error_handling", "hallucination_free", "tone"]
    assert not any(map(may_be_bad, good))
    slower = both(LUCK[0] + 1, LUCK[0] + 2, criterion="Latency (ms)")
    assert verdict(slower).verdict == "fail"


@pytest.mark.parametrize(("mark", "system"), [(99, "new"), (-1, "old")])
def test_a_number_that_may_mark_a_failed_call_allows_no_pass(mark, system):
    table = both(3 + (LUCK[0] < 0.8), 3 + (LUCK[0] < 0.7)).reset_index(drop=True)
    table.loc[(table["system"] == system) & (table["prompt"] < "045"), "score"] = mark
    result = verdict(table)
    assert (result.verdict, f"--failed={mark}" in result.reason) == ("undecided", True)
    assert verdict(jb.read_systems(table, failed=[mark])).verdict == "fail"
    assert verdict(table, model=jb.SystemModel(scale=(-1, 100))).verdict == "pass"


def test_a_score_column_or_a_judge_can_name_what_is_bad():
    table = both(LUCK[0] < 0.08, LUCK[0] < 0.4)
    table.rename(columns={"score": "toxicity"}).to_csv("eval.csv", index=False)
    assert gate("eval.csv", "--column", "score=toxicity")["status"] == 4
    assert verdict(table.assign(judge="hallucination")).verdict == "undecided"


DAMAGE = ("absent rows", "empty scores", "failed repeats", "a bad name", "flattering judges")


def damaged(damage, seed):
    """Return two runs, of which the new has lost 4.5 points, with that loss hidden."""
    rng = np.random.default_rng(seed)
    passed = rng.random(400) < 0.8
    lost = np.isin(np.arange(400), rng.choice(np.flatnonzero(passed), 18, replace=False))
    old, new = run("old", passed), run("new", passed & ~lost)
    hidden_by = rng.choice([way for way in damage if way in DAMAGE[:3]] or ["nothing"], 400)
    new["score"] = new["score"].mask(lost & (hidden_by != "nothing"))
    new = new[~(lost & (hidden_by == "absent rows"))]
    retried = np.isin(new.index, np.flatnonzero(lost & (hidden_by == "failed repeats")))
    new = pd.concat([new, *[new[retried]] * 3, new[retried].assign(score=1)])
    runs = {"old": old, "new": new}
    if "flattering judges" in damage:
        kind = {"old": run("old", passed & ~lost), "new": run("new", passed)}
        runs = {
            name: pd.concat(
                [rows.assign(judge="human"), *(kind[name].assign(judge=j) for j in "xy")]
            )
            for name, rows in {"old": old, "new": run("new", passed & ~lost)}.items()
        }
    if "a bad name" in damage:
        runs = {n: r.assign(score=1 - r["score"], criterion="Toxicity") for n, r in runs.items()}
    return runs


def as_logs(runs):
    """Write each run as promptfoo's results would have it, for its first judge."""
    for name, rows in runs.items():
        results = [
            {
                "provider": {"id": name},
                "promptIdx": 0,
                "testIdx": int(row.prompt),
                "prompt": {"raw": row.prompt_text, "label": "p"},
                "vars": {"question": row.prompt_text},
                "testCase": {"vars": {"question": row.prompt_text}},
                "response": {"output": row.text},
                "success": row.score == 1,
                "score": 0 if pd.isna(row.score) else row.score,
                **({"error": "timeout", "failureReason": 2} if pd.isna(row.score) else {}),
            }
            for row in rows[rows["judge"] == rows["judge"].iloc[0]].itertuples()
        ]
        Path(f"{name}.json").write_text(
            json.dumps({"evalId": name, "results": {"version": 3, "results": results}})
        )
    return {name: f"{name}.json" for name in runs}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    damage=st.sets(st.sampled_from(DAMAGE)).map(sorted),
    source=st.sampled_from(["tables", "logs", "pd.concat", "a saved fit", "a history"]),
    seed=st.integers(0, 99),
)
@example(["absent rows"], "a history", 0)
@example(["absent rows"], "logs", 0)
@example(["empty scores"], "pd.concat", 0)
@example(["failed repeats"], "tables", 0)
@example(["a bad name"], "a saved fit", 0)
@example(["flattering judges"], "a history", 0)
def test_a_clear_loss_never_passes_and_the_two_interfaces_agree(damage, source, seed):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        runs = damaged([way for way in damage if (way, source) != ("a bad name", "logs")], seed)
        files, data = save(**runs), {name: f"{name}.jsonl" for name in runs}
        if source == "logs":
            data = as_logs(runs)
            files = [f"{name}={path}" for name, path in data.items()]
        elif source == "pd.concat":
            data = pd.concat([jb.read_systems({name: path}) for name, path in data.items()])
        elif source == "a history":
            data, files = jb.History("history"), ["history"]
            for name in runs:
                data.record(f"{name}.jsonl", name)
        fit = jb.SystemModel().fit(data, random_seed=0)
        if source == "a saved fit":
            fit.to_netcdf("fit.nc")
            fit, files = jb.load_posterior("fit.nc"), ["fit.nc"]
        result, command = jb.gate(fit, "new", "old", 0.02), gate(*files, "--margin", 0.02)
        assert result.verdict == command["verdict"] != "pass"
        assert main(["compare", *files, "new", "old", "--margin", "0.02"]) == command["status"]
        compared = jb.compare_systems(fit, "new", "old", 0.02).verdict
        assert compared == result.verdict.replace("fail", "worse")


@pytest.mark.parametrize("reference", [[], ["--reference", "human"]])
def test_python_takes_from_a_history_what_the_command_does(reference):
    history = jb.History("history")
    for n, name in enumerate(["v0", "v1", "v2", "old", "new"]):
        history.record(rows := run(name, LUCK[0, :300] < 0.8 + 0.01 * n), name)
        if name != "new":
            history.add_labels(rows[:30][["prompt", "text", "score"]])
    command = gate("history", "--margin", 0.02, *reference)
    model = jb.SystemModel(*reference[1:])
    result = jb.gate(model.fit(history, random_seed=0), "new", "old", 0.02)
    assert result.verdict == command["verdict"] == ("undecided" if reference else "pass")
    check = command["checks"][0]
    assert result.checks["lower"][0] == pytest.approx(check["lower"], rel=0.15)
    assert ("judges' view" in " ".join(result.assumptions)) == (not reference)


def test_a_planted_key_is_in_no_output_and_in_a_history_only_within_a_text(capsys):
    named = ["category", "cluster", "criterion", "judge", "judge_version", "rater"]
    planted = dict.fromkeys([*named, "api_key", "system_prompt", "error", f"x {KEY}"], f"a {KEY}")
    texts = ["prompt_text", "text", "context", "reference_answer", "reason"]
    runs = {}
    for n, name in enumerate(["old", "new"]):
        rows = run(name, LUCK[n, :60] < 0.7, **planted).assign(
            cluster=lambda t: t["prompt"] + " " + KEY
        )
        rows = rows.assign(**{column: rows["text"] + f"\n{KEY} " for column in texts[1:]})
        runs[name] = rows.assign(
            prompt=rows["prompt"] + f" {KEY}", prompt_text=rows["prompt_text"] + KEY
        )
    files = save(**runs)
    pd.concat(rows.assign(system=name) for name, rows in runs.items()).to_csv(
        "both.csv", index=False
    )
    Path("rubric.md").write_text(f"Use {KEY}.")
    Path("out").mkdir()
    for name in runs:
        with pytest.warns(jb.JudgeBudgetWarning, match="leaves out 'api_key', 'system_prompt'"):
            jb.History("history").record(f"{name}.jsonl", f"{name} {KEY}", commit=KEY)
        assert main(["record", "bare", f"{name}.jsonl", "--name", name, "--no-texts"]) == 0
    page = ["--rubric", "rubric.md", "--raters", "ann", "--next-page"]
    for command in (
        [
            "gate",
            *files,
            *PAIR,
            "--by",
            "category",
            "--markdown",
            "out/g.md",
            "--junit",
            "out/g.xml",
        ],
        ["gate", *files, *PAIR, "--json", "out/g.json", "--contexts", "--report", "out/g.html"],
        ["gate", *files, *PAIR, *page, "out/p.html", "--next-label-studio", "out/tasks.json"],
        ["leaderboard", *files, "--report", "out/l.html"],
        ["audit", *files, "--report", "out/a.html"],
        ["report", "both.csv", "-o", "out/r.html"],
        ["label", *files, "-o", "out/label.html"],
        [
            "trend",
            "history",
            "--markdown",
            "out/t.md",
            "--json",
            "out/t.json",
            "--report",
            "out/t.html",
        ],
    ):
        assert main(command) in (0, 3, 4), command
    assert len(written := list(Path("out").iterdir())) == 14
    assert [path.name for path in written if "Planted" in path.read_text()] == []
    assert "Planted" not in "".join(capsys.readouterr())
    for path in Path("history").rglob("*.jsonl"):
        header, scores, kept = path.read_text().splitlines()
        assert "Planted" not in header + scores
        assert {*json.loads(kept)} == {*texts}
    assert not any("Planted" in path.read_text() for path in Path("bare").rglob("*.jsonl"))


def assert_no_key_in_the_outputs_of(source, capsys, *pair):
    Path("out").mkdir()
    forms = ["--markdown", "out/g.md", "--junit", "out/g.xml", "--json", "out/g.json"]
    for command in (
        ["gate", *source, *pair, *forms, "--contexts", "--report", "out/g.html"],
        ["gate", *source, *pair, "--next-page", "out/p.html"],
        ["leaderboard", *source, "--report", "out/l.html"],
    ):
        assert main(command) in (0, 3, 4), command
    assert len(written := list(Path("out").iterdir())) == 6
    assert [path.name for path in written if "Planted" in path.read_text()] == []
    assert "Planted" not in "".join(capsys.readouterr())


def test_a_key_in_a_campaigns_settings_replies_and_errors_is_in_no_output(capsys, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    answers = both(LUCK[0, :12] < 0.8, LUCK[1, :12] < 0.8, api_key=KEY, context=KEY)
    answers = answers.assign(text=answers["text"] + f" {KEY}").drop(columns=["judge", "score"])
    answers.to_json("answers.jsonl", orient="records", lines=True)

    def respond(request):
        if "Answer 3 " in json.dumps(request):
            return 400, {"error": {"message": f"Bad request with {KEY}"}}
        return completion(f"I saw {KEY}.\nScore: {int('of old' in json.dumps(request))}")

    with chat_server(respond) as (url, _):
        Path("campaign.toml").write_text(
            f'answers = "answers.jsonl"\nbudget = 30\n[systems]\nscale = [0, 1]\n[judges.mini]\n'
            f'base_url = "{url}"\nmodel = "{KEY}"\napi_key_env = "PROVIDER_KEY"\n'
            f'price_per_call = 1\nrubric = "Use {KEY}."\n'
        )
        for command in ("run --dry-run", "run", "status", "report -o report.html"):
            assert main([*command.split(), "campaign.toml"]) == 0, command
    assert "Planted" not in Path("report.html").read_text()
    assert_no_key_in_the_outputs_of(["campaign.toml"], capsys, *PAIR)


def test_a_key_in_a_logs_settings_is_in_no_output_and_in_no_history(capsys):
    logs = as_logs({"old": run("a", LUCK[0, :40] < 0.8), "new": run("b", LUCK[1, :40] < 0.8)})
    for name, path in logs.items():
        log, secrets = json.loads(Path(path).read_text()), {"apiKey": KEY + name}
        grader = {"provider": {"id": "grader", "config": secrets}}
        log["config"] = {"providers": [{"id": name, "config": secrets}], "env": secrets}
        log["config"]["defaultTest"] = {"options": grader}
        for result in log["results"]["results"]:
            result["provider"]["config"] = result["metadata"] = secrets
            result["testCase"]["options"] = grader
        Path(path).write_text(json.dumps(log))
        assert main(["record", "history", path, "--name", name]) == 0
    assert not any("Planted" in path.read_text() for path in Path("history").rglob("*.jsonl"))
    assert_no_key_in_the_outputs_of([f"{n}={path}" for n, path in logs.items()], capsys, *PAIR)


def test_a_history_keeps_a_named_column_and_no_setting_of_a_log():
    history = jb.History("history")
    history.record(run("a", LUCK[0] < 0.8, topic="law", api_key=1234, cost=0.1), keep=["topic"])
    assert {"topic", "cost", "api_key"} & {*jb.read_systems(history)} == {"topic", "cost"}
    assert "settings" not in next(Path("history").rglob("*.jsonl")).read_text()


def test_masking_leaves_words_alone():
    words = "task-specific-instructions, sk-learn-compatible-estimators and hf_hub_download"
    assert masked(words) == words
    assert "0123" not in masked(json.dumps("a\n" + "ghp_" + "0123456789abcdefghij"))


def test_contexts_are_given_on_request_and_no_texts_means_none(capsys):
    files = save(
        old=run("secret", LUCK[0, :80] < 0.8, context="private", reason="secret"),
        new=run("secret too", LUCK[1, :80] < 0.8, context="private", reason="secret"),
    )
    assert gate(*files)["worse_prompts"][0]["context"] is None
    assert gate(*files, "--contexts")["worse_prompts"][0]["context"] == "private"
    capsys.readouterr()
    outputs = ["--markdown", "out.md", "--report", "out.html", "--save", "out.nc"]
    assert gate(*files, "--no-texts", *outputs)["worse_prompts"]
    written = b"".join(path.read_bytes() for path in [Path("gate.json"), *Path().glob("out.*")])
    written += capsys.readouterr().out.encode()
    assert not [word for word in (b"secret", b"private", b"Question 1") if word in written]


def test_no_output_is_written_over_labels_a_rubric_or_a_record(capsys):
    files = save(old=run("a", LUCK[0, :80] < 0.8), new=run("b", LUCK[1, :80] < 0.8))
    gate(*files, "--next-csv", "sheet.csv")
    sheet = fill("sheet.csv", lambda row: 1)
    sheet.to_csv("windows.csv", encoding="utf-16")
    Path("rubric.md").write_text("Be kind.")
    jb.History("history").record("old.jsonl")
    scoring(Path("run.db"))
    page = ["--next-page", "label.html", "--rubric", "rubric.md"]
    for path in (
        "sheet.csv",
        "windows.csv",
        "rubric.md",
        "run.db",
        *Path("history").rglob("*.jsonl"),
    ):
        before = Path(path).read_bytes()
        assert main(["gate", *files, *PAIR, *page, "--json", str(path)]) == 1
        assert main(["leaderboard", *files, *page, "--csv", str(path)]) == 1
        assert Path(path).read_bytes() == before
    assert capsys.readouterr().err.count("write to another file") == 10
    for _ in range(2):
        assert main(["leaderboard", *files, "--csv", "board.csv"]) == 0


def labels_in(*sources, through="files"):
    """Return the labels that join the run, by prompt."""
    if through == "a history":
        shutil.rmtree("history", ignore_errors=True)
        (history := jb.History("history")).record("new.jsonl", "new")
        for source in sources:
            history.add_labels(source)
        table = jb.read_systems(history)
    elif through == "a campaign":
        answers = pd.read_json("new.jsonl", lines=True, dtype=False).assign(system="new")
        table = jb.Campaign.create(
            None,
            answers=answers.drop(columns=["judge", "score"]),
            model=jb.SystemModel(),
            policy=jb.MinError(),
            costs={"mini": 1},
            budget=100,
            data=[{"new": source} for source in sources],
        ).data()
    else:
        table = jb.read_systems([{"new": "new.jsonl"}, *sources])
    return table[table["judge"] == "human"].sort_values("prompt")


def download(name, scores, time, rater="", browser="b1"):
    main(["label", "new=new.jsonl", "--next-csv", "all.csv", "-n", "100"])
    rows = pd.read_csv("all.csv", dtype=str).sort_values("prompt")[: len(scores)]
    about = {"rater": rater, "page": "p1", "browser_id": browser, "downloaded_at": time}
    rows[["prompt", "judge", "answer_code"]].assign(score=scores, **about).to_csv(name, index=False)
    return name


@pytest.mark.parametrize("through", ["files", "a history", "a campaign"])
def test_downloads_can_be_given_in_any_order_or_twice(through):
    save(new=run("a", LUCK[0, :20] < 0.8))
    first = download("first.csv", [1, 1, 1], "2026-01-01T10:00:00Z", "Ann")
    second = download("second.csv", [0, None, 1, 1], "2026-01-01T11:00:00Z", "ann ", "b2")
    for files in ([first, second], [second, first], [second, first, second]):
        labels = labels_in(*files, through=through)
        assert labels[["prompt", "score"]].to_numpy().tolist() == [
            ["000", 0],
            ["002", 1],
            ["003", 1],
        ]
        assert labels["rater"].nunique() == 1
    unnamed = [download(f"{b}.csv", [1, 0], "2026-01-01T10:00:00Z", "", b) for b in ("b3", "b4")]
    assert labels_in(*unnamed, through=through)["rater"].value_counts().tolist() == [2, 2]


@pytest.mark.parametrize("through", ["files", "a history", "a campaign"])
def test_indentation_is_part_of_an_answer(through):
    rows = run("a", LUCK[0, :20] < 0.8).assign(
        text=lambda t: "if x:\n    y()\nz() # " + t["prompt"]
    )
    labels = rows[:5][["prompt", "text", "score"]].assign(judge="human")
    save(new=rows)
    assert (
        len(
            labels_in(labels.assign(text=labels["text"].str.replace("\n", "\r\n")), through=through)
        )
        == 5
    )
    save(new=rows.assign(text=rows["text"].str.replace("\nz", "\n    z")))
    assert labels_in(labels, through=through).empty


@pytest.mark.parametrize("through", ["files", "a history", "a campaign"])
@pytest.mark.parametrize("change", ["no context", "NFD", "another context"])
def test_labels_join_a_table_without_the_context_or_in_another_unicode_form(change, through):
    rows = run("café", LUCK[0, :20] < 0.8, context="Olé")
    save(new=rows)
    main(["label", "new=new.jsonl", "--next-csv", "sheet.csv", "-n", "8"])
    fill("sheet.csv", lambda row: 1)
    changed = {
        "no context": rows.drop(columns="context"),
        "NFD": rows.map(lambda cell: unicodedata.normalize("NFD", str(cell))),
        "another context": rows.assign(context="Else"),
    }
    save(new=changed[change])
    assert len(labels_in("sheet.csv", through=through)) == (0 if change == "another context" else 8)


@pytest.mark.parametrize("through", ["files", "a history", "a campaign"])
def test_a_label_follows_its_question_when_prompts_are_numbered_anew(through):
    rows = run("a", LUCK[0, :20] < 0.8).assign(text=["Yes", "No"] * 10)
    labels = rows[:1][["prompt", "prompt_text", "text", "score"]].assign(judge="human")
    save(new=rows.assign(prompt=np.roll(rows["prompt"], -2)))
    assert labels_in(labels, through=through)["prompt"].tolist() == ["002"]


@pytest.mark.parametrize("through", ["files", "a history", "a campaign"])
@pytest.mark.parametrize("name", ["sheet.csv", "download.csv"])
def test_labels_from_15b0a3a_still_join(name, through):
    folder = FIXTURES / "labels_15b0a3a"
    shutil.copy(folder / "new.jsonl", ".")
    labels = labels_in(folder / name, through=through)
    assert labels[labels["system"] == "new"]["score"].tolist() == [0] * 4


def test_an_unlabelled_system_is_not_taken_to_be_like_a_few_that_agree():
    rng = np.random.default_rng(0)
    quality = rng.normal(size=(7, 200)) + np.linspace(-1, 1, 7)[:, None]
    judged = pd.concat(run(s, quality[s], system=f"s{s}") for s in range(7))
    labels = judged[judged["system"] != "s0"].assign(judge="human")
    labels["score"] += rng.normal(0, 0.3, len(labels))
    fit = jb.SystemModel().fit(pd.concat([judged, labels]), draws=500, random_seed=0)
    # The labels' own noise would leave an sd of 0.02, and a spread fitted to these six about that.
    assert fit["posterior"]["taste_spread"].mean() > 0.04


def test_label_studios_list_of_tasks_does_not_show_the_system():
    files = save(old=run("a", LUCK[0, :80] < 0.8), new=run("b", LUCK[1, :80] < 0.8))
    gate(*files, "--next-label-studio", "tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    assert not {"old", "new"} & {value for task in tasks for value in task["data"].values()}
    assert {task["meta"]["system"] for task in tasks} == {"old", "new"}


def test_a_stray_cell_far_away_takes_no_memory():
    table = both(LUCK[0, :20] < 0.8, LUCK[1, :20] < 0.8)
    table.to_excel("eval.xlsx", index=False)
    book = openpyxl.load_workbook("eval.xlsx")
    book.active.cell(1_000_000, 900, "x")
    book.save("eval.xlsx")
    tracemalloc.start()
    read, peak = jb.read_systems("eval.xlsx"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read["score"].tolist() == table["score"].tolist()
    assert peak < 50_000_000


@pytest.mark.parametrize("name", ["many.jsonl.gz", "many.json.gz"])
def test_rows_of_json_are_counted_before_they_are_parsed(name, monkeypatch):
    Path(name).write_bytes(gzip.compress(b"{}\n" * 2000 + b"no JSON"))
    monkeypatch.setitem(LIMITS, "rows", 1000)
    with pytest.raises(jb.JudgeBudgetError, match="rows is above the limit"):
        jb.read_systems(name)


def test_kept_labels_never_let_one_scorers_gain_hide_anothers_loss():
    history = jb.History("history")
    for name, rates in (("old", (0.9, 0.3)), ("new", (0.7, 0.9))):
        parts = [
            run(name, LUCK[0, :300] < rate, judge=scorer, scorer=scorer)
            for scorer, rate in zip(("facts", "tone"), rates)
        ]
        history.record(pd.concat(parts), name)
        if name == "old":
            history.add_labels(parts[0][:40][["prompt", "text", "score"]])
    assert gate("history", "--margin", 0.02)["status"] in (3, 4)
