"""From labels to a verdict: no jumps, no outvoted labels, and one rule."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tries
from flattery import WORLDS
from gate_worlds import judged, passes, rows, with_labels
from scipy import stats
from simulate import answer_table

import judgebudget as jb
from judgebudget.decisions.system_fit import SystemFit


def fit(table, reference="human", **settings):
    return jb.SystemModel(reference, **settings).fit(table, draws=2000, random_seed=0)


def width(result):
    return result.upper - result.lower


@pytest.mark.parametrize("judge_piles", [False, True])
def test_one_more_low_grade_hardly_moves_the_interval(judge_piles):
    rng = np.random.default_rng(0)
    grade = np.where(rng.random(600) < 0.85, 5, rng.integers(2, 5, 600))
    seen = np.round(grade - 0.8 * (not judge_piles) + rng.normal(0, 0.5, 600)).clip(1, 5)
    high, low = np.flatnonzero(grade == 5)[:55], np.flatnonzero(grade < 5)
    sds = []
    for count in range(6, 14):
        labels = rows("a", "human", grade, np.r_[high, low[:count]])
        sds.append(jb.leaderboard(fit(pd.concat([rows("a", "mini", seen), labels])))["sd"].item())
    assert np.abs(np.diff(np.log(sds))).max() < 0.15


def test_a_floor_does_not_pass_on_shared_answers_that_no_label_has_seen():
    verdicts = []
    for seed in range(12):
        rng, changed = np.random.default_rng(seed), np.arange(500) < 100
        old = rng.random(500) < np.where(changed, 0.85, 0.7)
        new = np.where(changed, rng.random(500) < 0.85, old)
        lenient = old | (rng.random(500) < 0.7)
        parts = []
        for name, passed in (("new", new), ("old", old)):
            text = [f"{name * bool(changed[p])} {p}" for p in range(500)]
            parts.append(
                rows(name, "mini", np.where(changed, judged(rng, passed), lenient), text=text)
            )
            parts.append(rows(name, "human", passed, np.arange(60)))
        verdicts.append(jb.gate(fit(pd.concat(parts)), "new", at_least=0.75).verdict)
    assert verdicts.count("pass") <= 1


@pytest.mark.parametrize("usual", [[4, 5], [5, 5, 5, 5, 4]])
def test_low_scores_that_no_label_reaches_still_count(usual):
    rng, parts = np.random.default_rng(0), []
    for name in ("new", "old"):
        grade = rng.choice(usual, 500)
        seen = np.where(rng.random(500) < 0.2, rng.choice(usual, 500), grade)
        seen[-50:] = 1 if name == "new" else seen[-50:]
        parts += [rows(name, "mini", seen), rows(name, "human", grade, np.arange(10))]
    result = jb.compare_systems(fit(pd.concat(parts)), "new", "old")
    assert result.lower < -0.35 < result.upper
    assert result.difference < -0.15
    assert "No label reaches the 50 answers of 'new'" in " ".join(result.assumptions)


def test_costs_that_differ_little_between_systems_get_the_paired_t_interval():
    rng = np.random.default_rng(0)
    old = rng.lognormal(0, 1, 50)
    new = old * rng.normal(1.02, 0.02, 50)
    table = pd.concat([rows("new", "bill", new), rows("old", "bill", old)])
    result = jb.compare_systems(fit(table, None), "new", "old")
    assert width(result) == pytest.approx(
        np.ptp(stats.ttest_rel(new, old).confidence_interval(0.9)), rel=0.2
    )


def test_a_slice_of_a_pass_rate_loses_at_most_all():
    category = np.minimum(np.arange(40) // 2, 1)
    table = pd.concat(
        [
            rows("new", "j", category, category=category),
            rows("old", "j", np.ones(40), category=category),
        ]
    )
    checks = jb.gate(fit(table, None), "new", "old", 0.05, by="category").checks
    assert checks["largest_loss"].max() == 1


@pytest.mark.parametrize("world", WORLDS)
def test_labels_outvote_a_flattered_judge(world):
    differences = []
    for seed in range(30):
        table, model, margin = WORLDS[world](np.random.default_rng(seed))
        result = jb.compare_systems(model.fit(table, draws=1000, random_seed=0), "new", "old")
        differences.append((result.difference + margin) / (width(result) / 3.29))
    assert abs(np.mean(differences)) < 0.4


def test_a_pass_says_when_it_rests_on_the_judges():
    rng, said = np.random.default_rng(0), "rests more on the judges"
    rates = dict.fromkeys(("new", "old", "b", "c"), 0.99)
    few = with_labels(rng, rates, {"others": 10}, sensitivity=0.99, specificity=0.95)
    many = with_labels(rng, {"new": 0.8, "old": 0.8}, {"others": 300})
    for table, expected in ((few, True), (many, False)):
        result = jb.gate(posterior := fit(table), "new", "old", 0.1)
        assert (result.verdict, said in result.reason) == ("pass", expected)
        assert (
            said in " ".join(jb.compare_systems(posterior, "new", "old").assumptions)
        ) == expected


@pytest.mark.parametrize("holes", [0, 60])
@pytest.mark.parametrize("rate", [0.6, 0.76, 0.9])
def test_gate_and_compare_have_one_rule(holes, rate):
    passed = passes(np.random.default_rng(0), {"new": rate, "old": 0.8}, 600)[0]
    new = rows("new", "mini", passed["new"], np.arange(holes, 600))
    posterior = fit(pd.concat([new, rows("old", "mini", passed["old"])]), None)
    compared = jb.compare_systems(posterior, "new", "old", 0.04)
    gated = jb.gate(posterior, "new", "old", 0.04)
    as_gate = {"better": "pass", "no_worse": "pass", "worse": "fail", "undecided": "undecided"}
    assert gated.verdict == as_gate[compared.verdict]
    assert gated.checks["lower"].item() == pytest.approx(compared.lower)
    assert (gated.verdict == "pass") == (rate == 0.9 and not holes)


@pytest.mark.parametrize(
    ("max_missing", "said"), [(0.05, "there can be no pass"), (0.5, "goal is met")]
)
def test_decide_has_that_rule_too_and_stops_at_a_hold(max_missing, said):
    answers = answer_table({"new": 0.95, "old": 0.5}, 300)[60:]
    policy = jb.Decide("new", "old", max_missing=max_missing)
    campaign = jb.Campaign.create(
        None,
        answers=answers,
        model=jb.SystemModel(),
        policy=policy,
        costs={"j": 1},
        budget=500,
        random_seed=0,
    )
    reason = campaign.run({"j": lambda request: "right" in request.text}, progressbar=False)
    assert said in str(reason)
    assert campaign.spent < 250


def test_a_failed_call_keeps_its_prompts_weight_to_the_last_digit():
    weight = np.random.default_rng(0).lognormal(size=50)
    table = pd.concat(rows(name, "j", np.ones(50), weight=weight) for name in ("new", "old"))
    table.iloc[3, table.columns.get_loc("score")] = np.nan
    assert jb.leaderboard(fit(jb.read_systems(table), None)).equals(
        jb.leaderboard(fit(table, None))
    )


@pytest.fixture(scope="module")
def twins_with_tries():
    table, truth = tries.world("pass@5", np.random.default_rng(0), prompts=600, labelled=200)
    return jb.SystemModel("human", repeats="pass@5").fit(table, draws=400, random_seed=0), truth


def test_a_systems_tries_at_a_prompt_share_their_luck(twins_with_tries):
    posterior, truth = twins_with_tries
    assert posterior["posterior"]["tries_sd_ratio"].quantile(0.05) > 0.6
    np.testing.assert_allclose(jb.leaderboard(posterior)["mean"].sort_index(), truth, atol=0.035)


def test_with_tries_a_prompts_mean_score_tells_as_much_as_a_cells(twins_with_tries):
    assert twins_with_tries[0]["posterior"]["prompt_calibration_probit"].mean() > 1


def test_a_saved_fit_of_format_3_gives_its_verdict_without_a_refit(monkeypatch):
    monkeypatch.setattr(jb.SystemModel, "approximate", None)
    posterior = jb.load_posterior(Path(__file__).parent / "fixtures" / "systems_v3.nc")
    assert posterior.attrs["judgebudget_format"] == 3
    means = jb.leaderboard(posterior)["mean"]
    checks = jb.gate(posterior, "s0", "s1", 0.1, by="category").checks
    assert checks["difference"][0] == pytest.approx(means["s0"] - means["s1"])
    assert checks["difference"][1:].mean() == pytest.approx(checks["difference"][0])


@pytest.mark.parametrize("version", [3, 4, 5])
def test_a_saved_fit_predicts_what_it_stored(version):
    posterior = jb.load_posterior(Path(__file__).parent / "fixtures" / f"systems_v{version}.nc")
    assert posterior.attrs["judgebudget_format"] == version
    fit = SystemFit.of(posterior)
    draws = posterior["posterior"]
    parameters = fit.parameters | {"label_z": draws["label_z"].to_numpy()[0]}
    estimator = fit.data.estimator(fit.data.predictions(parameters), None)
    again = estimator.estimate(np.random.default_rng(0)).on_grid
    np.testing.assert_allclose(again, draws["grid_score"][0], atol=1e-5)
