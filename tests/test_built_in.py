"""The tools' built-in metrics, and our reading held to each tool's own figures."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import gate

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.io import discrepancies
from judgebudget.judges.http_errors import describe

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = [
    pytest.param(
        path.parent / case["file"],
        case,
        id=f"{path.parent.name} {case['file']} {case['criterion']}",
    )
    for path in sorted(FIXTURES.glob("built_in/*/expected.json"))
    for case in json.loads(path.read_text())
]
LOGS = [
    path
    for pattern in (
        "built_in/*/*.gz",
        "newest/*/*.gz",
        "newest/*/*.csv",
        "newest/lm_eval/*/",
        "runs/*/*.gz",
        "runs/*/*.csv",
        "runs/lm_eval/*/",
        "tools/*/*",
        "tools/promptfoo*",
    )
    for path in sorted(FIXTURES.glob(pattern))
    if path.name != "unscored.json.gz"
]
# Each of these has a real discrepancy.
DOUBTED = {"raised.json.gz", "empty.csv.gz", "at_least_half.json.gz"}
pytestmark = pytest.mark.usefixtures("here")


def log(tool, name):
    return next((FIXTURES / "built_in" / tool).glob(f"{name}.*"))


def pair(tool, old, new):
    return f"old={log(tool, old)}", f"new={log(tool, new)}"


def parsed(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def doubts(source):
    return [found for _, found in discrepancies.by_system(jb.read_systems(source))]


def said(table):
    return " ".join(table.attrs.get("notes", ()))


@pytest.mark.parametrize(("path", "case"), EXPECTED)
def test_our_figure_is_the_tools_own_or_is_said_not_to_be(path, case):
    table = jb.read_systems(path, criterion=case["criterion"])
    mean = jb.leaderboard(jb.SystemModel().fit(table, draws=100))["mean"].item()
    if path.name == "at_least_half.json.gz":
        assert "is 1, but its rows give 0.5" in said(table)
    elif case["criterion"] == "retrieval_relevance":
        assert table["score"].mean() == case["figure"]
        assert "Our figure differs from MLflow's" in said(table)
    else:
        assert mean == pytest.approx(case["figure"])


@pytest.mark.parametrize("path", LOGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_false_alarm(path):
    assert bool(doubts(path)) == (path.name in DOUBTED)


def test_no_false_alarm_on_public_logs(data):
    assert [doubts(path) for path in (data / "formats").glob("inspect_log.*")] == [[], []]


def figures(summary):
    """Yield each figure that a log's summary holds, as its container and its key."""
    results = summary.get("results") or {}
    for metric in summary.get("metricsScores", ()):
        yield from [(metric["scores"], 0)] * bool(metric["scores"])
        yield metric, "passes"
    for score in results.get("scores", ()):
        yield score["metrics"].get("accuracy") or score["metrics"]["mean"], "value"
    for column in results.get("prompts", ()):
        yield from ((column["metrics"], key) for key in ("score", "testPassCount"))
        named = column["metrics"]["namedScores"]
        yield from ((named, key) for key in named if key != "both")
        yield results["stats"], "successes"
    for task in results.values() if "eval" not in summary and "stats" not in results else ():
        yield from ((task, key) for key in task if "," in key and "stderr" not in key)


SUMMARIES = [
    file
    for path in LOGS
    for file in (path.glob("*.json") if path.is_dir() else [path])
    if file.name.endswith((".json", ".json.gz")) and file.name not in (*DOUBTED, "traces.json.gz")
    if any(figures(parsed(file)))
]


@pytest.mark.parametrize("path", SUMMARIES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_edited_figure_is_noticed(path):
    source = Path(path.name.removesuffix(".gz"))
    if "lm_eval" in path.parts:
        shutil.copytree(path.parent, ".", dirs_exist_ok=True)
    for position in range(len(list(figures(parsed(path))))):
        summary = parsed(path)
        container, key = list(figures(summary))[position]
        container[key] += 1 if isinstance(container[key], int) else 0.01
        source.write_text(json.dumps(summary))
        assert doubts("." if "lm_eval" in path.parts else source), key


def test_a_figure_that_differs_is_printed_and_allows_no_pass_until_it_is_accepted(capsys):
    summary = parsed(log("deepeval", "old"))
    summary["metricsScores"][0]["scores"][0] = 0
    summary["metricsScores"].append({"metric": "Tool Use", "scores": [0.25]})
    Path("new.json").write_text(json.dumps(summary))
    files = [f"old={log('deepeval', 'old')}", "new=new.json"]
    for command in (["leaderboard"], ["audit"], ["score"], ["compare", "--criterion", "Toxicity"]):
        names = ["new", "old", "--margin", "0.19"] * (command[0] == "compare")
        sources = ["new.json"] if command == ["score"] else files
        assert main([*command, *sources, *names]) == (4 if names else 0)
        assert "is 0.95, but its rows give 1" in capsys.readouterr().err
    command = [*files, "--margin", 0.19]
    assert "--accept Toxicity" in gate(*command, "--accept", "Tool Use")["reason"]
    assert "--accept 'Tool Use'" in gate(*command, "--accept", "Toxicity")["reason"]
    assert gate(*command, "--accept", "Toxicity", "Tool Use")["verdict"] == "pass"
    gate(*command, "--save", "fit.nc")
    assert gate("fit.nc", "--margin", 0.19)["verdict"] == "undecided"
    table = pd.concat([jb.read_systems(dict([file.split("=")])) for file in files])
    assert not jb.gate(jb.SystemModel().fit(table), "new", "old", 0.19)


@pytest.mark.parametrize("flags", [[], ["--lower-is-better", "Toxicity"]])
def test_opposite_directions_are_refused(flags, capsys):
    files = f"old={log('deepeval_3', 'old')}", f"new={log('deepeval', 'toxic')}"
    assert gate(*files, "--margin", 0.1, *flags)["status"] == 1
    assert "disagree on the direction of 'Toxicity'" in capsys.readouterr().err


def test_deepeval_has_spans_contexts_reasons_and_flaky_metrics():
    assert set(jb.read_systems(log("deepeval", "spans"))["criterion"]) == {
        "Toxicity",
        "Answer Relevancy",
    }
    first = jb.read_systems(log("deepeval", "new")).iloc[0]
    assert (first["context"], first["reason"]) == (
        "After 0 comes 1.\n\nSums are easy.",
        "It is rude.",
    )
    summary = parsed(log("deepeval", "flaky"))
    for case in summary["testCases"]:
        case["metricsData"][0] |= {"score": 1, "success": True}
        case["actualOutput"] += " Once."
    Path("old.json").write_text(json.dumps(summary | {"metricsScores": []}))
    result = gate("old=old.json", f"new={log('deepeval', 'flaky')}", "--margin", 0.19)
    assert (result["verdict"], "marked flaky" in result["said"]) == ("pass", True)
    assert [(c["status"], c["advisory"]) for c in result["checks"]] == [
        ("fail", True),
        ("pass", False),
    ]


def test_positional_ids_never_pair_different_questions():
    result = gate(*pair("deepeval", "old", "other_questions"), "--margin", 0.19)
    assert (result["verdict"], "of which 0 are the same" in result["said"]) == ("undecided", True)
    table = jb.read_systems({name: log("deepeval", name) for name in ("chats", "one_more_chat")})
    assert table.groupby("prompt")["prompt_text"].nunique().tolist() == [1] * 9


@pytest.mark.parametrize("old", ["old", "raised"])
def test_an_evaluator_that_always_raised_is_named_and_allows_no_pass(old):
    command = [*pair("deepeval", old, "raised"), "--margin", 0.19]
    result = gate(*command)
    assert (result["verdict"], "Answer Relevancy" in result["reason"]) == ("undecided", True)
    assert gate(*command, "--accept", "Answer Relevancy")["verdict"] == "pass"


def test_an_evaluator_that_pydantic_evals_forgets_is_named():
    report = parsed(FIXTURES / "runs" / "pydantic_evals" / "old.json.gz")
    for case in report["cases"]:
        case |= {"scores": {}, "evaluator_failures": [{"name": "Brevity"}]}
    Path("run.json").write_text(json.dumps(report))
    assert (
        "'Brevity' has no score" in gate("old=run.json", "new=run.json", "--margin", 0.19)["reason"]
    )


def test_an_empty_metric_has_no_score_and_not_the_other_runs():
    runs = {"old": log("ragas", "old"), "new": log("ragas", "empty")}
    board = jb.leaderboard(jb.SystemModel().fit(runs, draws=100))
    assert board.loc["id_based_context_recall"].index.tolist() == ["old"]
    assert gate(*pair("ragas", "old", "empty"), "--margin", 0.1)["verdict"] == "undecided"


def test_an_added_column_is_never_a_gain_because_it_rose():
    assert gate(*pair("ragas", "old", "slow"), "--margin", 0.1)["verdict"] == "fail"
    for name in ("old", "slow"):
        pd.read_csv(log("ragas", name)).rename(columns={"latency_s": "waited"}).to_csv(
            f"{name}.csv"
        )
    command = ["old=old.csv", "new=slow.csv", "--margin", 0.1]
    assert "not known which way is better" in gate(*command)["reason"]
    assert gate(*command, "--higher-is-better", "waited", "--accept", "waited")["verdict"] == "pass"


def test_dialogues_are_paired_by_the_users_turns():
    (check,) = gate(*pair("ragas", "chats_old", "chats_new"))["checks"]
    assert (check["prompts"], check["missing"], check["difference"]) == (
        12,
        0,
        pytest.approx(-0.25),
    )


@pytest.mark.parametrize("name", ["result.csv", "traces.csv", "traces.json"])
def test_mlflow_has_its_documents_and_a_scorer_for_first_turns(name):
    table = jb.read_systems(log("mlflow", name))
    assert (table.attrs["failed"], (table["criterion"] == "civil_throughout").sum()) == ({}, 4)
    assert table["context"].str.startswith("After ").all()


@pytest.mark.parametrize("name", ["graded", "self_graded"])
def test_inspect_counts_the_models_tokens_alone(name):
    table = jb.read_systems(log("inspect", name))
    assert (set(table["tokens"]), table["reason"][0]) == ({10}, "It is rude. GRADE: P")


def test_shuffled_choices_are_the_same_questions():
    table = jb.read_systems({seed: log("inspect", f"shuffled_{seed}") for seed in (1, 2)})
    assert table.groupby("prompt").size().tolist() == [2] * 12


def test_promptfoos_weightless_and_derived_metrics_decide_nothing():
    result = gate(*pair("promptfoo", "old", "new"), "--margin", 0.1)
    assert (result["verdict"], "'both' in new.json.gz is not honoured" in result["said"]) == (
        "pass",
        True,
    )


def test_promptfoos_pass_rate_can_be_gated():
    old, new = (parsed(log("promptfoo", name)) for name in ("all_pass", "none_pass"))
    for before, after in zip(
        *(sorted(run["results"]["results"], key=lambda r: r["testIdx"]) for run in (old, new))
    ):
        before["testCase"] = after["testCase"]
    Path("old.json").write_text(json.dumps(old))
    command = ["old=old.json", f"new={log('promptfoo', 'none_pass')}", "--margin", 0.15]
    assert gate(*command)["verdict"] == "pass"
    result = gate(*command, "--column", "score=success")
    assert (result["verdict"], result["checks"][0]["new"]) == ("fail", pytest.approx(0))


def test_records_under_one_key_are_read():
    records = [{"prompt": n, "score": n % 2, "sources": [{"id": 1}]} for n in range(6)]
    Path("run.json").write_text(json.dumps({"model": "a", "meta": {"seed": 1}, "rows": records}))
    Path("one.json").write_text(json.dumps(records[0]))
    assert [len(jb.read_systems(name)) for name in ("run.json", "one.json")] == [6, 1]


@pytest.mark.parametrize(
    ("status", "words", "stops"),
    [
        (400, "`temperature` is deprecated for this model.", True),
        (400, "Logprobs is not enabled for models/gemini-2.5-pro", True),
        (400, "google/gemini-2.0-pro-exp-02-05:free is not a valid model ID", True),
        (429, "You have exhausted your daily quota on this model.", True),
        (429, "Rate limit reached on requests per day (RPD). Please try again in 8.64s", True),
        (429, "Rate limit reached on requests per min (RPM). Please try again in 8.64s", False),
    ],
)
def test_errors_that_every_call_would_meet_stop_the_run(status, words, stops):
    reply = describe(status, json.dumps({"error": {"message": words}}), {})
    assert (reply.fatal, words in reply.error) == (stops, True)


@pytest.mark.parametrize(
    ("name", "criterion"), [("classified", "tone"), ("expected", "Expectations")]
)
def test_deepevals_classifiers_and_expectations_are_criteria(name, criterion):
    result = gate(*pair("deepeval_labels", f"{name}_old", f"{name}_new"), "--margin", 0.1)
    failed = [check["criterion"] for check in result["checks"] if check["status"] == "fail"]
    assert failed == [criterion]
    assert ("No label is expected of 'unchecked'" in result["said"]) == (name == "classified")


def test_the_samples_that_a_drained_run_gave_up_are_failed_calls():
    table = jb.read_systems(log("inspect_drained", "drained"))
    assert (len(table), table.attrs["failed"]) == (20, {"includes": 12})


def test_promptfoos_named_scores_are_on_one_footing_in_all_versions():
    # It is 1, 10, 11 or 12 in four answers of twelve, and that assertion weighs three times.
    for version in (120, 121, 126):
        table = jb.read_systems(log(f"promptfoo_{version}", "named"), criterion="right")
        assert sorted(table["score"]) == [0.25] * 8 + [1] * 4


@pytest.mark.parametrize("version", [120, 121, 126])
@pytest.mark.parametrize("way", ["text", "set", "default"])
def test_another_grader_in_promptfoo_is_another_judge(version, way):
    runs = {name: log(f"promptfoo_{version}", f"{way}_{name}") for name in ("first", "second")}
    assert jb.read_systems(runs)["judge"].nunique() == 2
    assert jb.read_systems(dict.fromkeys("ab", runs["first"]))["judge"].nunique() == 1


def test_promptfoos_own_default_grader_is_another_judge_in_another_version():
    for version in (120, 121):
        content = parsed(log(f"promptfoo_{version}", "default_first"))
        for result in content["results"]["results"]:
            result["testCase"]["options"] = {}
        Path(f"{version}.json").write_text(json.dumps(content))
    assert jb.read_systems({"old": "120.json", "new": "121.json"})["judge"].nunique() == 2


@pytest.mark.parametrize(
    "words",
    [
        "This request would exceed your account's monthly spend limit. Please try again later.",
        "Your project has exceeded its spending cap.",
    ],
)
def test_a_spending_limit_is_no_wait(words):
    reply = describe(429, json.dumps({"error": {"message": words}}), {"retry-after": "60"})
    assert (reply.fatal, reply.trouble, words in reply.error) == (True, None, True)
