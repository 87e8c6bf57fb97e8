"""A gate that a team of ordinary size can act on."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from commands import gate, run, save
from flattery import WORLDS
from markdown_it import MarkdownIt
from scipy import stats

import judgebudget as jb

RNG = np.random.default_rng(0)
OLD = RNG.random(300) < 0.7
SIX = np.random.default_rng(1).random((6, 300))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed(worse, better):
    """Return OLD with so many passes lost and gained."""
    new = OLD.copy()
    new[np.flatnonzero(OLD)[:worse]] = False
    new[np.flatnonzero(~OLD)[:better]] = True
    return new


def both(new, old=OLD, **more):
    return pd.concat([run("v2", new, system="new", **more), run("v1", old, system="old", **more)])


def gated(table, margin=0.02, reference=None, model=None, **options):
    posterior = jb.SystemModel(reference, **model or {}).fit(table, draws=1000, random_seed=0)
    return jb.gate(posterior, "new", "old", margin, **options)


def with_pairs(table, prompts, **more):
    labels = table[table["prompt"].astype(int).isin(prompts)].assign(judge="human", **more)
    return pd.concat([table, labels])


def test_an_undecided_change_goes_through_and_says_what_was_not_shown():
    files = save(old=run("v1", OLD), new=run("v2", changed(26, 24)))
    assert gate(*files, "--margin", 0.02)["status"] == 4
    outputs = ("--markdown", "gate.md", "--junit", "gate.xml")
    found = gate(*files, "--margin", 0.02, "--allow-undecided", *outputs)
    assert (found["status"], found["verdict"], found["blocks"]) == (0, "undecided", False)
    assert ElementTree.parse("gate.xml").find("*/*/skipped") is not None
    comment = Path("gate.md").read_text()
    for words in ("may be merged", "is ruled out", "could have gone unseen", "losses add up"):
        assert words in comment
    sd = np.sqrt(50) / 300
    (check,) = found["checks"]
    assert check["smallest_margin"] == pytest.approx(
        stats.norm.ppf([0.95, 0.8]).sum() * sd, rel=0.08
    )
    assert check["caught_loss"] == pytest.approx(0.02 + check["smallest_margin"])


@pytest.mark.parametrize(
    "new",
    [run("v2", changed(26, 24))[:250], run("v2", changed(26, 24), judge="other")],
    ids=["holes", "another judge"],
)
def test_a_broken_run_still_blocks(new):
    found = gate(*save(old=run("v1", OLD), new=new), "--margin", 0.02, "--allow-undecided")
    assert (found["status"], found["blocks"]) == (4, True)
    assert "ruled out" not in " ".join(found["findings"])


def test_five_labelled_pairs_let_neither_a_drop_nor_another_judge_through():
    table = both(changed(55, 20))
    assert gated(table).verdict == "fail"
    result = gated(with_pairs(table, range(200, 205)), reference="human", allow_undecided=True)
    assert (result.verdict, result.blocks, bool(result)) == ("undecided", True, False)
    assert "the judges see harm" in result.decision
    alone, check = gated(table).checks.iloc[0], result.checks.iloc[0]
    for name in ("difference", "lower", "upper"):
        assert check[f"judges_{name}"] == pytest.approx(alone[name], abs=0.003)
    assert "as people would see it" in result.to_markdown()

    swapped = both(changed(26, 24)).assign(judge=lambda rows: rows["system"])
    assert gated(with_pairs(swapped, range(5)), reference="human", allow_undecided=True).blocks


def test_labels_can_clear_a_change_that_the_judge_dislikes():
    people = both(OLD).assign(judge="human")
    result = gated(pd.concat([both(changed(55, 20)), people]), 0.05, "human", allow_undecided=True)
    assert (result.verdict, result.blocks) == ("pass", False)
    assert result.checks["judges_status"].item() == "fail"


def test_the_judges_margin_is_the_same_share_of_their_own_scale():
    grades = both(1 + 4 * changed(9, 0), 1 + 4 * OLD)
    labels = both(changed(9, 0)).query("prompt >= '295'").assign(judge="human")
    check = gated(pd.concat([grades, labels]), 0.04, "human").checks.iloc[0]
    assert check["judges_difference"] == pytest.approx(-0.12)
    assert check["judges_status"] == "undecided"


def test_votes_have_a_judges_view_too():
    votes, model, _ = WORLDS["battles"](np.random.default_rng(0))
    check = jb.gate(model.fit(votes, random_seed=0), "new", "old", 0.1).checks.iloc[0]
    alone = jb.BradleyTerry().fit(votes[votes["judge"] != "human"], random_seed=0)
    expected = jb.compare_systems(alone, "new", "old").difference
    assert check["judges_difference"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("worse", "better", "margin"), [(41, 32, 0.02), (27, 24, 0.02), (26, 24, 0.005)]
)
def test_advice_is_within_reach(worse, better, margin):
    reason = gated(both(changed(worse, better)), margin).reason
    asked = [int(n.replace(",", "")) for n in re.findall(r"([\d,]+) more prompts", reason)]
    assert max(asked) <= 2700 if asked else "out of reach" in reason
    assert "can show a margin of about 0.0" in reason
    assert "one rerun of old" in reason


def test_out_of_reach_says_what_it_supposes():
    reason = gated(both(changed(41, 32)), 0.02).reason
    assert "if the estimate holds, a verdict is out of reach" in reason


def test_reruns_are_asked_for_only_where_they_help():
    chance = np.where(SIX[0] < 0.7, 0.91, 0.09)
    noisy = [run(f"v{k}", SIX[k] < chance) for k in (1, 2, 3)]
    steady = [run("v1", OLD), run("v2", OLD), run("v3", changed(25, 25))]
    sizes = []
    for first, second, new in (noisy, steady):
        scores = jb.read_systems([{"old": first}, {"old": second}, {"new": new}])
        assert not scores.attrs["notes"]
        posterior = jb.SystemModel().fit(scores, random_seed=0)
        sizes.append(jb.sample_size(posterior, "new", "old", 0.04).runs)
        assert ("runs of each" in jb.gate(posterior, "new", "old", 0.04).reason) <= bool(sizes[-1])
    # By hand: 2 x 0.082 / (300 r) = (0.04 / 2.49)^2 gives r = 2.1.
    assert 2 <= sizes[0] <= 5
    assert sizes[1] is None
    once = jb.SystemModel().fit(both(changed(25, 25)), random_seed=0)
    assert jb.sample_size(once, "new", "old", 0.04).runs is None


def test_an_advisory_criterion_is_shown_and_decides_nothing():
    table = pd.concat([both(OLD, criterion="facts"), both(changed(90, 0), criterion="tone")])
    assert gated(table, 0.05).verdict == "fail"
    result = gated(table, 0.05, advisory="tone")
    assert (result.verdict, result.blocks) == ("pass", False)
    assert "tone (advisory) | fail" in result.to_markdown()
    for wrong, said in ((["tones"], "unknown criterion"), (["tone", "facts"], "nothing left")):
        with pytest.raises(jb.JudgeBudgetError, match=said):
            gated(table, advisory=wrong)


def test_candidates_share_the_error_rate_of_a_pass_but_excuse_no_loss():
    table = both(changed(20, 27))
    assert gated(table).verdict == "pass"
    result = gated(table, candidates=8)
    assert result.verdict == "undecided"
    assert (
        result.checks["lower"].item()
        == gated(table, confidence=1 - 0.05 / 8).checks["lower"].item()
    )
    assert "likely too good" in result.to_markdown()
    assert gated(both(changed(40, 20)), candidates=8).verdict == "fail"
    with pytest.raises(jb.JudgeBudgetError, match="candidates"):
        gated(table, candidates=0)


@pytest.mark.parametrize("lower", [False, True])
def test_a_threshold_gives_pass_rates(lower):
    table = both(SIX[0].round(1), SIX[1].round(1))
    model = jb.SystemModel(threshold=0.7, lower_is_better=lower)
    model.fit(table, draws=200, random_seed=0).to_netcdf("fit.nc")
    board = jb.leaderboard(posterior := jb.load_posterior("fit.nc"))
    passed = table["score"] <= 0.7 if lower else table["score"] >= 0.7
    np.testing.assert_allclose(board["mean"].sort_index(), passed.groupby(table["system"]).mean())
    assert not board.attrs["lower_is_better"]
    assert jb.gate(posterior, "new", "old").worse_prompts["reason"].str.match("Scored [01]").all()


def test_a_threshold_goes_by_criterion_and_leaves_passes_and_costs_alone():
    grades = both((1 + 4 * SIX[0]).round(), (1 + 4 * SIX[1]).round(), criterion="facts", cost=0.01)
    labels = grades.assign(judge="human", score=1 * (grades["score"] >= 4)).drop(columns="cost")
    grades.to_csv("runs.csv", index=False), labels.to_csv("labels.csv", index=False)
    found = gate("runs.csv", "labels.csv", "--measure", "cost", "--threshold", 4)
    new = {check["criterion"]: check["new"] for check in found["checks"]}
    assert new == pytest.approx({"facts": (SIX[0] > 0.625).mean(), "cost": 0.01})
    for wrong, said in ((0.7, "cannot tell passes"), (70, "cannot tell"), ({"tone": 4}, "tone")):
        with pytest.raises(jb.JudgeBudgetError, match=said):
            jb.SystemModel(threshold=wrong).fit(grades)


def test_a_run_against_itself_says_so():
    same = save(old=run("v1", OLD), new=run("v1", OLD))
    assert "No answer changed" in gate(*same, "--margin", 0.02)["findings"][0]
    assert "changed" not in " ".join(gated(both(OLD)).findings)


def test_a_harmless_change_puts_no_category_at_risk():
    result = gated(both(changed(26, 24), category=np.arange(300) % 5), by="category")
    assert "at risk" not in result.to_markdown()
    assert "Categories with no clear loss (5 of 5)" in result.tables()


def test_what_got_worse_and_better_is_shown_whole_with_the_scores_as_given():
    long = "<b>First</b> | line\n\n" + "word " * 400 + "the end"
    table = both(changed(41, 32)).assign(reason=lambda t: "Why " + t["text"])
    table["text"] += long
    labelled = with_pairs(table, range(250, 280), reason="")
    labelled.to_json("runs.jsonl", orient="records", lines=True)
    found = gate("runs.jsonl", "--markdown", "gate.md", "--report", "gate.html")
    assert (len(found["worse_prompts"]), len(found["better_prompts"])) == (41, 32)
    assert {(row["old"], row["new"]) for row in found["worse_prompts"]} == {(1, 0)}
    comment = MarkdownIt().enable("table").render(Path("gate.md").read_text())
    for page in (comment, Path("gate.html").read_text()):
        for words in ("worse (41)", "better (32)", "Why Answer 1 of v1", "Why Answer 1 of v2"):
            assert words in page
        assert "word " * 400 + "the end" in page
        assert "<b>First" not in page


def test_a_comment_fits_on_github_whatever_the_answers():
    table = both(changed(41, 32), reason="&" * 50_000)
    comment = gated(table.assign(text=table["text"] + "<" * 100_000)).to_markdown()
    assert len(comment) < 65_536
    assert "the report has all of it" in comment


def test_a_campaign_says_that_no_judge_sees_the_context():
    answers = both(OLD, context="A passage.").drop(columns=["judge", "score"])
    options = {"model": jb.SystemModel(), "policy": jb.TopK(1), "costs": {"mini": 1}, "budget": 30}
    campaign = jb.Campaign.create(None, answers=answers, **options)
    campaign.run({"mini": lambda request: len(request.text) % 2})
    assert "context, which no judge is shown" in " ".join(jb.assumptions(campaign.fit()))
