"""Other tools' files, several files at once, crowds, and what the readers will not guess."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulate import eval_table, names, vote_table, votes_of

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.io import checks, formats

TOOLS = Path(__file__).parent / "fixtures" / "tools"


def label_studio(path, rows, control="correct"):
    """Write an export by its documented layout, with one more annotation that was skipped."""
    tasks = [
        {
            "id": n,
            "data": {"system": system, "prompt_id": prompt, "prompt": "the words"},
            "annotations": [
                {
                    "completed_by": 1,
                    "was_cancelled": False,
                    "result": [
                        {"from_name": control, "type": "choices", "value": {"choices": [choice]}}
                    ],
                },
                *[{"completed_by": {"id": 2}, "was_cancelled": True, "result": []}] * (n == 0),
            ],
        }
        for n, (system, prompt, choice) in enumerate(rows)
    ]
    path.write_text(json.dumps(tasks))
    return path


SAMPLES = {
    # The source; then its systems, prompts, judges, criteria and failures.
    "an Inspect log": (lambda *_: TOOLS / "inspect", 2, 4, 1, 2, 4),
    "promptfoo's results": (lambda *_: TOOLS / "promptfoo.json", 2, 3, 1, 2, 2),
    "lm-evaluation-harness samples": (lambda *_: TOOLS / "lm_eval", 2, 3, 1, 2, 0),
    "a Label Studio export": (lambda *_: TOOLS / "label_studio.json", 2, 3, 1, 2, 1),
    "a DeepEval test run": (
        lambda *_: TOOLS.parent / "runs" / "deepeval" / "old.json.gz",
        1,
        60,
        2,
        2,
        1,
    ),
    "a pydantic-evals report": (
        lambda *_: TOOLS.parent / "runs" / "pydantic_evals" / "old.json.gz",
        1,
        59,
        1,
        2,
        3,
    ),
    "MT-Bench scores": (lambda data, _: data / "formats" / "mtbench_single.jsonl", 1, 3, 1, 0, 0),
}


@pytest.mark.parametrize(
    "title", {format_.title: 0 for format_ in formats.FORMATS if format_.gives == "scores"}
)
def test_conformance(title, data, tmp_path):
    """Nothing that a file names is lost, and it goes all the way to a leaderboard."""
    make, *expected = SAMPLES[title]
    whole = jb.read_systems(source := make(data, tmp_path))
    table = whole.dropna(subset="score")
    assert len(whole) - len(table) == expected[-1]
    counts = [
        table[name].nunique() if name in table else 0
        for name in ("system", "prompt", "judge", "criterion")
    ]
    assert [*counts, sum(table.attrs["failed"].values())] == expected
    assert table.columns[:4].tolist() == ["system", "prompt", "judge", "score"]
    assert len(jb.read_scores(source)) == len(table)
    assert jb.read_scores(source).groupby("item")["system"].nunique().max() == 1
    assert main(["leaderboard", str(source)]) == 0
    with pytest.raises(jb.JudgeBudgetError, match="not comparisons"):
        jb.read_comparisons(source)


@pytest.mark.filterwarnings("ignore:.*counted as failed")
def test_promptfoos_repeats_are_not_new_prompts():
    table = jb.read_systems(TOOLS / "promptfoo_repeat.jsonl", criterion="overall")
    assert table.dropna(subset="score").groupby(
        ["system", "prompt"]
    ).size().to_dict() == dict.fromkeys(
        [("new", "0"), ("new", "2"), ("new", "4"), ("old", "0"), ("old", "2")], 2
    )


def test_blank_rows_and_spaces_in_a_file_of_systems_change_nothing(tmp_path):
    (tmp_path / "clean.csv").write_text("system,prompt,judge,score\na,01,x,1\nb,1,x,0\n")
    (tmp_path / "typed.csv").write_text(
        "system,prompt,judge,score\n\na ,01,x,1,\n , ,,\nb, 1,x ,0\n\n"
    )
    clean, typed = (jb.read_systems(tmp_path / name) for name in ("clean.csv", "typed.csv"))
    assert typed.equals(clean)
    assert clean["prompt"].tolist() == ["01", "1"]


def test_one_judges_words_do_not_bind_anothers_scale():
    table = pd.DataFrame({"system": "a", "prompt": [1, 2, 1, 2], "judge": list("xxyy")})
    assert jb.read_systems(table.assign(score=["pass", "fail", 7, 2]))["score"].sum() == 10
    with pytest.raises(jb.JudgeBudgetError, match="among words for pass and fail"):
        jb.read_systems(table.assign(score=["pass", 7, "fail", 2]))


def test_an_inspect_archive_has_its_own_accuracy(data):
    table = jb.read_systems(data / "formats" / "inspect_log.eval")
    assert (len(table), table["score"].mean()) == (10, 0.8)


def test_logs_and_labels_join_with_a_count_of_what_did_not(tmp_path, capsys):
    table = eval_table(0, systems=2)[0]
    table.query("judge != 'human'").to_csv(tmp_path / "judges.csv", index=False)
    people = table.query("judge == 'human'")
    rows = [
        (s, p, "Yes" if y else "No") for s, p, y in people[["system", "prompt", "score"]].values
    ]
    label_studio(tmp_path / "people.json", [*rows, ("s0", "typo", "Yes")])
    with pytest.warns(jb.JudgeBudgetWarning, match="1 of 31 scores by 'human' match no other"):
        joined = jb.read_systems(tmp_path)
    assert (joined["score"].count(), joined.attrs["unmatched"]) == (len(table) + 1, {"human": 1})
    files = [str(tmp_path / name) for name in ("judges.csv", "people.json")]
    assert main(["compare", *files, "s0", "s1", "--reference", "human"]) in (0, 3, 4)
    assert "prompt 'typo'" in " ".join(capsys.readouterr().out.split())


def test_one_systems_logs_twice_do_not_merge_in_silence():
    log = next((TOOLS / "inspect").iterdir())
    with pytest.warns(jb.JudgeBudgetWarning, match="repeats of one system"):
        jb.read_systems([log, log])


def test_the_arena_releases(tmp_path):
    (tmp_path / "55k.csv").write_text(
        "id,model_a,model_b,prompt,response_a,response_b,winner_model_a,winner_model_b,winner_tie\n"
        '1,x,y,Hi,"| first | second | winner | judge | weight |\n| first | second | winner | '
        'judge | weight | p_first |",ok,1,0,0\n'
        "2,y,x,Hi,a,b,0,1,0\n3,y,x,Ho,a,b,0,0,1\n"
    )
    votes = jb.read_comparisons(tmp_path / "55k.csv")
    assert votes["winner"].tolist() == ["first", "second", "tie"]
    assert votes["first_text"][0].endswith("p_first |")
    counts = {"sum_assistant_a_tokens": 30, "sum_assistant_b_tokens": 7}
    counts |= {"header_count_a": {"h1": 1, "h2": 2}, "header_count_b": {"h1": 0, "h2": 0}}
    battle = {"model_a": "x", "model_b": "y", "winner": "tie (bothbad)", "conv_metadata": counts}
    pd.DataFrame([battle]).to_parquet(tmp_path / "battles.parquet")
    (tmp_path / "battles.json").write_text(json.dumps([battle]))
    for name in ("battles.parquet", "battles.json"):
        row = jb.read_comparisons(tmp_path / name).iloc[0]
        assert row[["first_length", "second_length", "first_headers"]].tolist() == [30, 7, 3]


def test_a_crowd_is_one_judge_and_its_intervals_cover():
    covered = []
    for seed in range(20):
        votes, _, truth = vote_table(seed, 15, 950, sway=0)
        fit = jb.BradleyTerry().fit(votes.assign(judge=names(190).repeat(5)), random_seed=0)
        table = jb.top_k(fit, 1).sort_index()
        covered.append(truth.between(table["lower"], table["upper"]))
    assert 0.86 < np.mean(covered) < 0.95
    assert "190 judges with under 30 rows each" in " ".join(jb.assumptions(fit))
    table = eval_table(0, labels=200)[0]
    table["judge"] = table["judge"].mask(table["judge"] == "human", table.index.astype(str))
    fit = jb.SystemModel("crowd").fit(table, draws=100)
    assert fit["constant_data"]["judge"].to_numpy().tolist() == ["crowd", "large", "mini"]


def test_a_lopsided_judge_is_not_a_deterministic_one():
    rows = []
    for name, lost in zip("abcdef", (2, 16, 18, 20, 22, 25)):
        rows += [(name, "weak", "first"), ("weak", name, "second")] * (400 - lost // 2)
        rows += [(name, "weak", "second"), ("weak", name, "first")] * (lost // 2)
    assert (
        jb.leaderboard(jb.BradleyTerry().fit(votes_of(*rows), random_seed=0)).loc["a", "p_best"]
        > 0.9
    )


def test_no_number_becomes_a_judge_or_a_score_unsaid():
    wide = pd.DataFrame({"item": ["a", "b"], "mini": [1, 4], "large": [2, 5], "tokens": [310, 95]})
    with pytest.raises(jb.JudgeBudgetError, match=r"'tokens' is on another scale.*judges="):
        jb.read_scores(wide)
    assert set(jb.read_scores(wide, judges=["mini", "large"])["judge"]) == {"mini", "large"}
    fit = jb.ScoreModel().fit(wide.assign(tokens=[3, 9]), draws=10)
    assert "Read 'mini', 'large', 'tokens' in the table as judges" in " ".join(jb.assumptions(fit))
    long = pd.DataFrame(
        {"id": [1, 2], "trace_id": 7, "name": ["tone", "latency"], "value": [1, 930]}
    )
    with pytest.warns(jb.JudgeBudgetWarning, match="'id' as item, 'value' as score"):
        jb.read_scores(long)


@pytest.mark.parametrize("other", ["mi-ni", "mini_"])
def test_judges_whose_names_nearly_match(other):
    table = pd.DataFrame({"item": "a", "judge": ["mini", other], "score": [1, 2]})
    with pytest.warns(jb.JudgeBudgetWarning, match=f"'{other}'.*'mini'|'mini'.*'{other}'"):
        jb.ScoreModel().fit(table, draws=10)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"item:judge:score\na:j:1\n", "must be separated by"),
        ("a.csv", b"item," + b",".join(b"c%d" % n for n in range(20_000)), "20,001 columns"),
        ("a.jsonl.gz", gzip.compress(b'{"item": "' + b"a" * 2_000_000, mtime=0), "bytes in a file"),
        ("a.eval", b"not an archive", "Cannot read"),
    ],
    ids=["separator", "columns", "inflation", "archive"],
)
def test_an_error_names_the_real_cause(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setitem(checks.LIMITS, "bytes in a file", 1_000_000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(jb.JudgeBudgetError, match=cause):
        jb.read_scores(tmp_path / name)


def test_two_raters_of_the_same_answers_are_no_repeated_run(tmp_path):
    files = [tmp_path / f"labels-{rater}.csv" for rater in ("ann", "bo")]
    for file, rater in zip(files, ("ann", "bo")):
        file.write_text(f"prompt,judge,score,rater,answer_code\nq1,human,1,{rater},{'a' * 16}\n")
    labels = jb.read_systems(files)
    assert (list(labels["rater"]), labels.attrs["notes"]) == (["ann", "bo"], [])
    with pytest.warns(jb.JudgeBudgetWarning, match="repeats of one system"):
        jb.read_systems([files[0], files[0]])
