"""Audits of judges and prompts, and votes at their full worth."""

import numpy as np
import pandas as pd
import pytest
from gate_worlds import judged, rows
from sklearn import metrics
from votes import table as votes

import judgebudget as jb
from judgebudget.cli import main


def audit(table):
    return jb.audit_judges(jb.SystemModel("human").fit(table, draws=500, random_seed=0))


def textbook(true, said):
    recall = metrics.recall_score(true, said, average=None)
    return [np.mean(1.0 * said - true), metrics.cohen_kappa_score(true, said), recall[1], recall[0]]


FIGURES = ["bias", "kappa", "sensitivity", "specificity"]


def test_on_random_labels_the_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    true = rng.random(2000) < 0.5
    said, texts = judged(rng, true, 0.98, 0.58), [f"answer {n}" for n in range(2000)]
    found = audit(pd.concat([rows("a", "mini", said, text=texts), rows("a", "human", true[:400])]))
    row = found.judges.loc["mini"]
    np.testing.assert_allclose(row[FIGURES], textbook(true[:400], said[:400]))
    assert row["bias_lower"] < 0.2 < row["bias_upper"]
    se = np.sqrt(0.58 * 0.42 / (~true[:400]).sum())
    assert row["specificity_upper"] - row["specificity_lower"] == pytest.approx(3.29 * se, rel=0.12)
    np.testing.assert_array_equal(
        found.confusion.loc["mini"], metrics.confusion_matrix(true[:400], said[:400])
    )
    worst = found.disagreements
    assert (worst["label"] != worst["score"]).all()
    assert (worst["text"] == "answer " + worst["prompt"]).all()


def test_labels_chosen_by_the_judges_score_still_stand_for_all_answers():
    rng = np.random.default_rng(0)
    true = rng.random(8000) < 0.8
    said = judged(rng, true, 0.9, 0.7)
    chosen = np.flatnonzero(rng.random(8000) < np.where(said, 0.1, 0.8))
    found = audit(pd.concat([rows("a", "mini", said), rows("a", "human", true, chosen)]))
    np.testing.assert_allclose(found.judges.loc["mini", FIGURES], textbook(true, said), atol=0.05)
    assert "weighted" in found.notes[0]


@pytest.mark.parametrize("named", [False, True])
def test_grades_and_raters(named):
    rng = np.random.default_rng(0)
    quality = rng.normal(3, 1, 300)
    x, y, said = (np.round(quality + rng.normal(0, 0.5, 300)).clip(1, 5) for _ in range(3))
    one = audit(pd.concat([rows("a", "mini", said), rows("a", "human", x)])).judges.loc["mini"]
    assert (one["kappa"], np.isnan(one["sensitivity"])) == (
        pytest.approx(metrics.cohen_kappa_score(x, said)),
        True,
    )
    table = pd.concat(
        [
            rows("a", "mini", said),
            rows("a", "human", x, rater="x"),
            rows("a", "human", y, rater="y"),
        ]
    )
    raters = audit(table if named else table.drop(columns="rater")).raters
    assert raters["kappa"].item() == pytest.approx(
        metrics.cohen_kappa_score(x, y), abs=1e-9 if named else 0.01
    )


def test_flipped_keys_are_the_least_discriminating(data):
    table = pd.read_csv(data / "tidy" / "swebench_verified" / "scores.csv.gz")
    solved = table.groupby("prompt")["score"].mean()
    flipped = solved[solved.between(0.1, 0.9)].sample(10, random_state=0).index
    table["score"] = table["score"].mask(table["prompt"].isin(flipped), 1 - table["score"])
    found = jb.audit_prompts(jb.SystemModel().fit(table, draws=100, random_seed=0))
    assert found.index[:20].isin(flipped).sum() >= 9
    assert (found["flag"] == "all fail").sum() == 32
    assert (found.loc[flipped, "flag"] == "suspect").sum() >= 9
    with pytest.warns(jb.JudgeBudgetWarning, match=r"Too few systems \(3\)"):
        few = jb.audit_prompts(
            jb.SystemModel().fit(
                table[table["system"].isin(table["system"].unique()[:3])], draws=100
            )
        )
    assert "suspect" not in set(few["flag"])


def sd(table, **settings):
    return 2 * jb.leaderboard(jb.BradleyTerry(**settings).fit(table, random_seed=0))["sd"].iloc[0]


def test_ties_count_for_what_they_show_and_lead_the_report(tmp_path):
    rng = np.random.default_rng(0)
    table = votes(rng.permutation(np.repeat([1, 0.5, 0], [64, 280, 56])), "human", rng)
    assert sd(table) == pytest.approx(0.027, abs=0.002)
    posterior = jb.BradleyTerry().fit(table.assign(category=table["prompt"] % 2), random_seed=0)
    page = jb.write_report(posterior, tmp_path / "r.html").read_text()
    assert (
        page.index("64 wins, 280 ties and 56 losses")
        < page.index("<th>category")
        < page.index("win rate")
    )
    assert "The best" not in page
    assert jb.leaderboard(posterior, by="category").index.names == ["category", "system"]


def test_a_judge_who_agrees_battle_by_battle_helps_and_is_audited(tmp_path, capsys):
    rng = np.random.default_rng(0)
    people = 1.0 * (rng.random(2000) < 0.55)
    said = np.where(rng.random(2000) < 0.93, people, 1 - people)
    table = pd.concat([votes(people[:100], "human", rng), votes(said, "mini", rng)])
    assert 0.04 < sd(table, reference="human") < 0.065
    useless = pd.concat([table[:100], votes(rng.permutation(said), "mini", rng)])
    assert sd(useless, reference="human") > 0.08
    jb.BradleyTerry(reference="human").fit(table, random_seed=0).to_netcdf(tmp_path / "fit.nc")
    found = jb.audit_judges(jb.load_posterior(tmp_path / "fit.nc"))
    np.testing.assert_allclose(
        found.judges.loc["mini", FIGURES], textbook(people[:100], said[:100])
    )
    table.to_csv(path := tmp_path / "votes.csv", index=False)
    assert (
        main(["audit", str(path), "--reference", "human", "--report", str(tmp_path / "r.html")])
        == 0
    )
    assert "mini shares 100 battles" in capsys.readouterr().out


def test_the_command_speaks_plainly(data, tmp_path, capsys):
    source = str(data / "tidy" / "xstest" / "scores.csv.gz")
    assert (
        main(["audit", source, "--reference", "human", "--report", str(tmp_path / "r.html")]) == 0
    )
    words = " ".join(capsys.readouterr().out.split())
    assert all(
        part in words
        for part in ("scores higher than the reference", "the mark for a judge", "Too few systems")
    )
    assert "<img" in (tmp_path / "r.html").read_text()
