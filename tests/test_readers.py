import gzip
import json

import pandas as pd
import pytest
from hypothesis import given, strategies as st
from pandas.testing import assert_frame_equal
from simulate import votes_of

import judgebudget as jb
from judgebudget.io import checks
from judgebudget.io.export import escape, unescape

CLEAN = "item,judge,score\n007,mini,3.5\nNA,mini,4\n1.10,größer,2\n"
EXPECTED = pd.DataFrame(
    {"item": ["007", "NA", "1.10"], "judge": ["mini", "mini", "größer"], "score": [3.5, 4, 2]}
)


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("3.5", "3,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Pilot scores, May\n\n" + CLEAN,
        "Item\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("item,judge,score", " Item ID ,ANNOTATOR,Rating"),
        CLEAN.replace("3.5", '"3,5"'),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert_frame_equal(jb.read_scores(saved(tmp_path, text)), EXPECTED)


WRITERS = {
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "columns.json": lambda frame, path: frame.to_json(path),
    "a.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.csv.gz": lambda frame, path: frame.to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](EXPECTED, tmp_path / name)
    assert_frame_equal(jb.read_scores(tmp_path / name), EXPECTED)


def test_json_numbers_are_ids_as_typed(tmp_path):
    path = saved(tmp_path, '{"item": 1.10, "score": 1}\n{"item": 1.1, "score": 2}', "a.jsonl")
    assert jb.read_scores(path)["item"].tolist() == ["1.10", "1.1"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_an_error_until_it_is_given(tmp_path, encoding):
    path = saved(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(jb.JudgeBudgetError, match="encoding"):
        jb.read_scores(path)
    assert_frame_equal(jb.read_scores(path, encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "item,score\n", "empty"),
        ("a.csv", "x,y\n1,2\n", "No column 'item'"),
        ("a.csv", "item,score,Score\na,1,2\n", "twice"),
        ("a.csv", "item,score\na,3,5\n", "row 1.*beyond the header"),
        ("a.csv", 'item,score\n"a,1\nb,2\n', "quote"),
        ("a.csv", "item,score\na,1\n\nb,good\n", r"row 3 \(line 4\).*'good' is not a number"),
        ("a.csv", "item,score\n,1\n", "row 1.*empty"),
        ("a.csv", "item,score\na,inf\n", "not finite"),
        ("a.csv", 'item,score\na,"1,234"\n', "decimal"),
        ("a.csv", "item;score\na;1.234\n", "decimal"),
        ("a.csv", "item;score;length\na;1;1.200\nb;2;340\n", "length '1.200'.*decimal"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:30], "Cannot read"),
        ("a.jsonl", '{"item": "a", "score": 1}\n{"item"', "line 2"),
        ("a.json", "[1, 2]", "objects"),
        ("a.xlsx", "not a workbook", "Cannot read"),
        ("a.parquet", "not parquet", "Cannot read"),
    ],
)
def test_bad_files_name_their_fault(tmp_path, name, content, message):
    with pytest.raises(jb.JudgeBudgetError, match=message):
        jb.read_scores(saved(tmp_path, content, name))


def test_the_decimal_mark_settles_an_ambiguous_number(tmp_path):
    path = saved(tmp_path, "item;score\na;1.234\n")
    assert [jb.read_scores(path, decimal=mark)["score"][0] for mark in ".,"] == [1.234, 1234]


def test_a_score_off_the_scale_is_an_error_or_a_counted_failure():
    table = pd.DataFrame({"item": "a", "score": [8, 9, -1]})
    with pytest.raises(jb.JudgeBudgetError, match="row 3"):
        jb.ScoreModel((1, 10)).fit(table)
    with pytest.warns(jb.JudgeBudgetWarning, match="1 of 3"):
        scores = jb.read_scores(table, scale=(1, 10), failed=[-1])
    assert (scores["score"].tolist(), scores.attrs["failed"]) == ([8, 9], {"judge": 1})


def test_wide_scores_and_explicit_columns(tmp_path):
    path = saved(tmp_path, "Essay,mini,large,notes\na,1,2,fine\nb,,3,\n")
    with pytest.warns(jb.JudgeBudgetWarning, match="not 'notes'"):
        scores = jb.read_scores(path, columns={"item": "essay"})
    assert scores.to_numpy().tolist() == [["a", "mini", 1], ["a", "large", 2], ["b", "large", 3]]


def test_an_unknown_winner_names_its_row_and_the_spellings():
    with pytest.raises(jb.JudgeBudgetError, match=r"row 7.*banana.*first.*second.*tie"):
        jb.read_comparisons(votes_of(*[("x", "y", "first")] * 6, ("x", "y", "banana")))


def test_winners_by_id_or_by_slot():
    by_id = votes_of(("b", "a", "a"), ("a", "c", "c"), ("a", "b", "Tie"))
    assert jb.read_comparisons(by_id)["winner"].tolist() == ["second", "second", "tie"]
    by_slot = votes_of(("b", "a", "a"), ("x", "y", "B"))
    assert jb.read_comparisons(by_slot)["winner"].tolist() == ["first", "second"]
    with pytest.raises(jb.JudgeBudgetError, match="id or a slot"):
        jb.read_comparisons(votes_of(("b", "a", "a")))


def test_winners_all_in_one_column_draw_a_warning():
    with pytest.warns(jb.JudgeBudgetWarning, match="order_known=False"):
        jb.read_comparisons(votes_of(*[(f"x{i}", "y", "first") for i in range(6)]))


def test_a_winner_loser_table_invents_no_position_bias():
    votes = jb.read_comparisons(pd.DataFrame({"Winner": list("xxxyx"), "Loser": list("yzyzz")}))
    posterior = jb.BradleyTerry().fit(votes, random_seed=0)
    assert "position_bias" not in posterior["posterior"]
    assert jb.top_k(posterior, 1).index.tolist() == list("xyz")


def test_items():
    with pytest.raises(jb.JudgeBudgetError, match="'b' appears twice"):
        jb.read_items(pd.DataFrame({"item": list("abb")}))
    with pytest.raises(jb.JudgeBudgetError, match="lacks 'y'"):
        jb.BradleyTerry().fit(votes_of(("x", "y", "tie")), pd.DataFrame({"item": ["x", "z"]}))
    text = "# Title\n- one **bold**\n2. two"
    items = jb.read_items(
        pd.DataFrame({"id": [1], "answer": [text]}),
        covariates=["length", "headers", "list_items", "bold"],
    )
    assert items.iloc[0].tolist() == ["1", text, len(text), 1, 2, 1]


def test_too_many_rows_are_refused_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setitem(checks.LIMITS, "rows", 100)
    with pytest.raises(jb.JudgeBudgetError, match="above the limit"):
        jb.read_scores(saved(tmp_path, "item,score\n" + "a,1,2,3,4\n" * 500))


def test_arena_battles(data):
    votes = jb.read_comparisons(data / "formats" / "arena_battles.jsonl")
    tidy = pd.read_csv(data / "tidy" / "arena33k" / "comparisons.csv.gz", nrows=25)
    assert_frame_equal(votes[["first", "second", "winner"]], tidy[["first", "second", "winner"]])


def test_arena_hard_shows_the_baseline_first_then_second(data):
    votes = jb.read_comparisons(data / "formats" / "arena_hard_v01_judgment.jsonl")
    assert (votes["first"] == "baseline").tolist() == [True, False] * 3
    assert votes["winner"].tolist() == ["second", "second", "first", "second", "first", "second"]


def test_mt_bench(data):
    votes = jb.read_comparisons(data / "formats" / "mtbench_pair.jsonl")
    assert votes["first"].tolist() == ["phi-3", "phi-3-dpo"] * 3
    assert votes["winner"].tolist() == ["second", "first", "tie", "tie", "first", "tie"]
    scores = jb.read_scores(data / "formats" / "mtbench_single.jsonl")
    assert (scores["score"].tolist(), set(scores["judge"]), scores["item"].nunique()) == (
        [7, 10, 7],
        {"gpt-4"},
        3,
    )
    with pytest.raises(jb.JudgeBudgetError, match="which are comparisons"):
        jb.read_scores(data / "formats" / "mtbench_pair.jsonl")


def test_inspect_epochs_are_repeats(data, tmp_path):
    log = json.loads((data / "formats" / "inspect_log.json").read_bytes())
    log["samples"].append({"id": 1, "epoch": 2, "scores": {"model_graded_fact": {"value": "I"}}})
    scores = jb.read_scores(saved(tmp_path, json.dumps(log), "log.json"))
    assert scores[["item", "score"]].to_numpy().tolist() == [["1", 1], ["2", 1], ["3", 1], ["1", 0]]


def test_alpaca_eval(tmp_path):
    preferences = (1, 2, 0, 1.5, float("nan"), 1.75)
    records = [{"generator_1": "base", "generator_2": "new", "preference": p} for p in preferences]
    votes = jb.read_comparisons(saved(tmp_path, json.dumps(records), "annotations.json"))
    assert votes["p_first"].tolist() == [1, 0, 0.5, 0.5, 0.25]
    assert votes.attrs["failed"] == {"judge": 1}
    assert not votes["order_known"].any()


IDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).filter(
    lambda s: s == s.strip()
)


@given(
    st.lists(st.tuples(IDS, st.integers(-4000, 4000)), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_ids_and_scores_survive_a_file(tmp_path_factory, rows, separator):
    table = pd.DataFrame(
        [(item, "j", n / 4) for item, n in rows], columns=["item", "judge", "score"]
    )
    path = tmp_path_factory.getbasetemp() / "any.csv"
    table.to_csv(path, index=False, sep=separator, decimal="," if separator == ";" else ".")
    assert_frame_equal(jb.read_scores(path), table)


@given(
    st.text('item,score;first\tsecond"winner\n\r1.a{}[]:', max_size=60),
    st.sampled_from(["a.csv", "a.json"]),
)
def test_any_text_gives_a_table_or_our_error(tmp_path_factory, text, name):
    for start, read in (
        ("item,score\n", jb.read_scores),
        ("first,second,winner\n", jb.read_comparisons),
        ("", jb.read_items),
    ):
        try:
            assert len(read(saved(tmp_path_factory.getbasetemp(), start + text, name)))
        except jb.JudgeBudgetError as error:
            assert "\n" not in str(error)


@given(st.text("=+-@'\t a1"))
def test_escaped_cells_are_no_formulas_and_come_back(cell):
    assert not escape(cell).startswith(tuple("=+-@\t"))
    assert unescape(escape(cell)) == cell
