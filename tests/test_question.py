"""The estimand: direction, weights, tries, failures, slices, clusters and saved fits."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gate_worlds import rows
from scipy import stats
from simulate import eval_table

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.estimand.estimand import of_tries
from judgebudget.io.repeats import Repeats
from judgebudget.models.restoring import restore

FIXTURES = Path(__file__).parent / "fixtures"


def fit(table, reference=None, **settings):
    return jb.SystemModel(reference, **settings).fit(table, draws=2000, random_seed=0)


def board(table, reference=None, **settings):
    return jb.leaderboard(fit(table, reference, **settings))


def test_lower_is_better_reaches_the_verdict_the_board_the_report_and_the_file(tmp_path):
    cost = np.random.default_rng(0).lognormal(size=100)
    table = pd.concat([rows("old", "meter", cost), rows("new", "meter", 4 * cost)])
    fit(table, lower_is_better=True).to_netcdf(tmp_path / "fit.nc")
    saved = jb.load_posterior(tmp_path / "fit.nc")
    result = jb.compare_systems(saved, "new", "old")
    assert (result.verdict, result.difference) == ("worse", pytest.approx(3 * cost.mean()))
    assert jb.leaderboard(saved)["p_best"].idxmax() == jb.leaderboard(saved).index[0] == "old"
    assert "old is the best" in jb.write_report(saved, tmp_path / "r.html").read_text()
    assert main(["compare", str(tmp_path / "fit.nc"), "new", "old", "--higher-is-better"]) == 0
    assert main(["compare", str(tmp_path / "fit.nc"), "new", "old", "--prompts", "these"]) == 1
    assert main(["leaderboard", str(tmp_path / "fit.nc"), "--criterion", "tone"]) == 1
    with pytest.raises(jb.JudgeBudgetError, match="'cots', which is no criterion"):
        fit(table.assign(criterion="cost"), lower_is_better=["cots"])


def test_weights_and_one_system_without_a_name(tmp_path, capsys):
    heavy = np.arange(100) < 10
    table = pd.DataFrame({"prompt": range(100), "score": 1 - heavy, "weight": 1 + 9 * heavy})
    assert board(table)["mean"].item() == pytest.approx(90 / 190)
    table.to_csv(path := tmp_path / "one.csv", index=False)
    page = tmp_path / "r.html"
    assert main(["leaderboard", str(path), "--report", str(page)]) == 0
    words = capsys.readouterr().out + page.read_text()
    assert not any(word in words for word in ("Place", "rank_", "is best"))
    with pytest.raises(jb.JudgeBudgetError, match="--column system=variant"):
        jb.read_systems(pd.concat(table.assign(variant=name) for name in "ab"))


@pytest.mark.parametrize("trial", [False, True])
def test_one_pass_in_three_tries(trial):
    table = pd.DataFrame({"prompt": np.arange(40).repeat(3), "score": [0, 1, 0] * 40})
    table = table.assign(trial=[1, 2, 3] * 40) if trial else table
    means = [
        board(table, repeats=repeats)["mean"].item() for repeats in ("mean", "pass@3", "pass^3")
    ]
    assert means == pytest.approx([1 / 3, 1, 0])
    with pytest.raises(jb.JudgeBudgetError, match="pass@4 needs 4 tries"):
        fit(table, repeats="pass@4")


@pytest.mark.parametrize("name", ["pass@2", "pass^2", "at least 3"])
def test_a_function_of_uncertain_tries_matches_brute_force(name):
    chance, repeats, total = np.array([0.9, 0.2, 0.5, 0.7]), Repeats.parse(name), 0
    for passed in map(np.array, itertools.product([0, 1], repeat=4)):
        pairs = np.array([*itertools.combinations(passed, 2)])
        value = {"pass@2": pairs.any(1).mean(), "pass^2": pairs.all(1).mean()}.get(
            name, sum(passed) >= 3
        )
        total += value * np.where(passed, chance, 1 - chance).prod()
    assert of_tries(repeats, chance[None], np.ones((1, 4), bool)) == pytest.approx(total)


def test_tries_are_corrected_one_by_one_and_lean_on_each_other():
    rng = np.random.default_rng(0)
    passed = rng.random((300, 4)) < rng.beta(0.2, 0.2, (300, 1))
    said = np.where(rng.random(passed.shape) < 0.8, passed, ~passed)
    ids = {"prompt": np.arange(300).repeat(4), "trial": np.tile(range(4), 300)}
    people = pd.DataFrame(ids | {"judge": "human", "score": passed.ravel()}).sample(
        250, random_state=0
    )
    table = pd.concat([pd.DataFrame(ids | {"judge": "mini", "score": said.ravel()}), people])
    posterior = fit(table, "human", repeats="pass^4")
    assert jb.leaderboard(posterior)["mean"].item() == pytest.approx(
        passed.all(axis=1).mean(), abs=0.08
    )
    assert posterior["posterior"]["tries_calibration_probit"].mean() > 1


def test_failed_calls_can_count_as_a_score():
    table = rows("a", "mini", np.r_[np.ones(80), np.full(20, np.nan)])
    assert board(table)["mean"].item() > 0.97
    assert board(jb.read_systems(table), failed_as=0)["mean"].item() == pytest.approx(0.8)
    labelled = pd.concat([table, rows("a", "human", np.ones(60))])
    assert board(labelled, "human", failed_as=0)["mean"].item() == pytest.approx(0.8, abs=0.01)


def test_equal_categories_average_to_the_overall_score():
    table = eval_table(0, prompts=210)[0]
    posterior = fit(table.assign(category=table["prompt"].str[1:].astype(int) % 3), "human")
    sliced = jb.leaderboard(posterior, by="category")["mean"].groupby("system").mean()
    np.testing.assert_allclose(sliced, jb.leaderboard(posterior)["mean"].sort_index(), atol=1e-9)


def test_one_large_cluster_gives_a_wide_interval_and_a_note():
    rng, cluster, covered = (
        np.random.default_rng(0),
        np.r_[[0] * 200, np.arange(1, 41).repeat(5)],
        [],
    )
    for _ in range(12):
        chances = rng.beta(2, 2, (5, 41))[:, cluster]
        table = pd.concat(
            rows(s, "j", rng.random(400) < p, cluster=cluster) for s, p in enumerate(chances)
        )
        result = board(table)
        covered.append((result["lower"] < 0.5) & (result["upper"] > 0.5))
    assert np.mean(covered) > 0.87
    assert "holds 50% of the weight" in " ".join(result.attrs["assumptions"])


def test_few_prompts_give_students_interval():
    score = np.random.default_rng(0).normal(50, 10, 5)
    posterior = jb.SystemModel().fit(rows("a", "j", score), draws=20_000, random_seed=0)
    result = jb.leaderboard(posterior).iloc[0]
    low, high = stats.ttest_1samp(score, 0).confidence_interval(0.9)
    # The two pseudo-prompts lie nearer the mean than five real ones do, and take about a tenth off.
    assert 0.85 < (result["upper"] - result["lower"]) / (high - low) < 1


def test_fifty_passes_of_fifty_leave_jeffreys_doubt_and_no_draw_folds_back():
    posterior = fit(rows("a", "j", np.ones(50)))
    assert jb.leaderboard(posterior)["lower"].item() == pytest.approx(
        stats.beta.ppf(0.05, 50.5, 0.5), abs=0.007
    )
    draws = fit(rows("a", "j", np.ones(3)))["posterior"]["system_score"]
    assert (draws.max() <= 1, draws.median() > 0.9) == (True, True)


def test_a_few_losses_and_no_gain_do_not_pass_too_soon():
    """Four losses in 400 prompts: the exact one-sided bound is 2.3 points."""
    old = np.ones(400)
    posterior = fit(pd.concat([rows("old", "j", old), rows("new", "j", np.r_[old[4:], [0] * 4])]))
    assert jb.compare_systems(posterior, "new", "old").lower == pytest.approx(-0.023, abs=0.0015)


def test_a_six_among_grades_to_five_is_named_and_rescales_nothing():
    rng = np.random.default_rng(0)
    table = pd.concat(rows("a", judge, rng.integers(1, 6, 100)) for judge in "xy").reset_index(
        drop=True
    )
    table.loc[0, "score"] = 6
    with pytest.warns(jb.JudgeBudgetWarning, match="such as 6 "):
        assert board(table)["mean"].item() == pytest.approx(table["score"].mean())


def test_a_prior_of_the_other_likelihood_is_named_and_chooses_nothing():
    priors = {"taste_spread": jb.Prior("HalfNormal", sigma=1)}
    with pytest.warns(jb.JudgeBudgetWarning, match="prior of 'taste_spread'.*likelihood="):
        assert "taste_probit" in fit(eval_table(0)[0], "human", priors=priors)["posterior"]


def test_stored_settings_keep_the_likelihood_that_a_priors_name_chose():
    def restored(model):
        return restore({n: v for n, v in model.settings().items() if n != "version"})

    spread = jb.Prior("HalfNormal", sigma=1)
    model = jb.SystemModel(priors={"taste_spread": spread})
    assert restore(model.settings()).likelihood == "auto"
    assert restored(model).likelihood == "normal"
    assert (
        restored(jb.SystemModel(priors={"taste_spread_probit": spread})).likelihood == "bernoulli"
    )
    assert restored(jb.ScoreModel(priors={"discrimination": spread})).likelihood == "ordinal"
    assert restored(jb.ScoreModel(priors={"score_spread": spread})).likelihood == "normal"


def test_released_variables_keep_their_units():
    table = eval_table(0, prompts=400, labels=300)[0]
    unfair = (table["system"] == "s0") & (table["judge"] == "human")
    table.loc[unfair, "score"] *= np.random.default_rng(0).random(unfair.sum()) < 0.6
    probit, normal = (
        fit(table, "human", likelihood=likelihood)["posterior"].mean(("chain", "draw"))
        for likelihood in ("bernoulli", "normal")
    )
    assert probit["taste"][0].item() == pytest.approx(normal["taste"][0].item(), abs=0.06)
    np.testing.assert_allclose(probit["calibration"], normal["calibration"], atol=0.06)
    assert {*normal.data_vars} <= {*probit.data_vars}


def test_edited_scores_are_kept_and_not_sliced():
    table = eval_table(0)[0].assign(category=lambda part: part["prompt"] < "i100")
    draws = fit(table, "human")
    draws["posterior"]["system_score"] = draws["posterior"]["system_score"] / 2
    adopted = jb.SystemModel("human").from_draws(draws, table)
    for posterior in (draws, adopted):
        assert jb.leaderboard(posterior)["mean"].max() < 0.5
        with pytest.raises(jb.JudgeBudgetError, match="no longer what the model"):
            jb.leaderboard(posterior, by="category")


def test_many_prompts_keep_their_draws_and_many_categories_are_refused():
    rng, prompt = np.random.default_rng(0), np.arange(60_000)
    table = pd.concat(
        rows(name, "j", rng.random(60_000) < 0.5, category=prompt // 3) for name in "ab"
    )
    posterior = jb.SystemModel().fit(table, random_seed=0)
    assert posterior["posterior"].sizes["draw"] >= 500
    with pytest.raises(jb.JudgeBudgetError, match="20,000 categories"):
        jb.leaderboard(posterior, by="category")


@pytest.mark.parametrize(
    "name", ["systems_categories_v1.nc", "systems_criteria_v1.nc", "systems_v2.nc"]
)
def test_saved_fits_give_their_boards_and_slices(name, tmp_path):
    posterior = jb.load_posterior(FIXTURES / name)
    boards = json.loads((FIXTURES / "released_b8aa24f.json").read_text())["boards"].get(name, {})
    for by, records in boards.items():
        now = jb.leaderboard(posterior, by=None if by == "None" else by)
        before = pd.DataFrame(records).set_index(now.index.names).loc[now.index]
        assert (
            (now["mean"] - before["mean"]).abs() <= (1e-6 if by == "None" else before["sd"])
        ).all()
    assert (
        jb.gate(posterior, *jb.leaderboard(posterior).index.unique("system")[:2], 0.3).verdict
        != "fail"
    )
    assert "Assumptions" in jb.write_report(posterior, tmp_path / "r.html").read_text()


def test_a_length_comes_from_the_rows_that_have_the_text():
    table = eval_table(0)[0]
    text = table["system"] + table["prompt"].map(lambda prompt: "x" * int(prompt[1:]))
    posterior = fit(
        table.assign(text=text.mask(table["judge"] == "human")), "human", covariates=["length"]
    )
    assert posterior["constant_data"]["x"].min() == 2


def test_a_judge_who_flags_is_reversed_though_every_label_is_a_pass():
    rng, parts = np.random.default_rng(0), []
    for name, share in (("new", 0.25), ("old", 0.03)):
        flagged = rng.random(400) < share
        some = np.flatnonzero(~flagged)[:20]
        parts += [rows(name, "flags", flagged), rows(name, "human", ~flagged, some)]
    assert jb.compare_systems(fit(pd.concat(parts), "human"), "new", "old").difference < -0.1


def test_a_pile_of_top_labels_leaves_room_for_a_rare_disaster():
    # Thirty labels miss a zero on 1% of the answers three times in four, and that costs a point.
    rng, labels = np.random.default_rng(0), np.r_[99, np.full(399, 100)]
    parts = [rows(name, "mini", rng.random(400)) for name in ("new", "old")]
    parts += [rows(name, "human", labels, np.arange(30)) for name in ("new", "old")]
    posterior = fit(pd.concat(parts), "human", scale=(0, 100))
    assert jb.compare_systems(posterior, "new", "old").lower < -1
