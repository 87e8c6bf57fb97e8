"""Scores on the grades that judges really give."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import worlds
from scipy import optimize, stats
from scipy.special import expit, logsumexp, softmax
from simulate import marginal_of, names, score_table, scoring

import judgebudget as jb
from judgebudget.decisions.scores import judge_summary
from judgebudget.judges import SimulatedJudge
from judgebudget.models.scores.ordinal.levels import placed_levels

MEANINGS = [{}, {"judges_agree": True}, {"reference": "a"}]


def grades(n=20, **options):
    table = score_table(1, n, whole=True, **options)[0]
    length = table["item"].str[1:].astype(int) % 5
    return table.assign(score=(table["score"] - 2).clip(1, 5), length=length)


@pytest.mark.parametrize("likelihood", ["ordinal", "normal"])
@pytest.mark.parametrize("meaning", MEANINGS)
def test_derivatives_with_covariates_match_finite_differences(meaning, likelihood):
    model = jb.ScoreModel(likelihood=likelihood, covariates=["length"], **meaning)
    marginal = marginal_of(model, grades().sample(frac=0.7, random_state=0))
    x = marginal.mode().x + 0.05
    _, gradient, hessian = marginal(x)
    up, down = ([marginal(x + sign * step) for step in 1e-4 * np.eye(len(x))] for sign in (1, -1))
    slope, bend = (np.array([(a[i] - b[i]) / 2e-4 for a, b in zip(up, down)]) for i in (0, 1))
    scale, tolerance = np.sqrt(np.abs(np.diag(hessian))), 0.06 if likelihood == "normal" else 2e-3
    assert np.abs((gradient - slope) / scale).max() < tolerance
    if "reference" in meaning:  # The labels' Hessian is an expected one, which NUTS checks.
        hessian = marginal.judges(x)[2]
        steps = 1e-4 * np.eye(len(x))
        bend = (
            np.array([marginal.judges(x + s)[1] - marginal.judges(x - s)[1] for s in steps]) / 2e-4
        )
    assert np.abs((hessian - bend) / np.outer(scale, scale)).max() < tolerance


def test_the_graph_and_the_quadrature_match_scipy():
    table = grades(2)
    model = jb.ScoreModel((1, 5), covariates=["length"])
    graph, marginal = model.build(table), marginal_of(model, table)
    counts = pd.crosstab([table["item"], table["judge"]], table["score"])
    counts = counts.reindex(columns=range(1, 6), fill_value=0).to_numpy().reshape(2, 3, 5)

    def by_scipy(v, z):
        """Each item's log likelihood, as docs/models.md states it."""
        slope, odds = v["discrimination"][:, None], softmax(v["level_logit"], axis=1).cumsum(1)
        cuts = np.sqrt(1 + np.pi / 8 * slope**2) * np.log(odds / (1 - odds + 1e-300))[:, :-1]
        result = []
        for of_item, latent, x in zip(counts, z, (-1, 1)):
            below = expit(cuts - slope * (latent + x * v["bias_coef"]))
            prior = v["concentration"][:, None] * (np.diff(below, prepend=0, append=1) + 1e-9)
            ways = stats.multinomial.logpmf(of_item, 3, [0.2] * 5) + 3 * np.log(5)
            result.append((stats.dirichlet_multinomial.logpmf(of_item, prior, 3) - ways).sum())
        return np.array(result)

    with np.errstate(all="ignore"):
        logp = pm.logp(graph["cell_counts"], pt.as_tensor(counts.reshape(6, 5)))
        wanted = {name: graph[name] for name in [*marginal.index, "latent"]} | {"logp": logp}
        v = dict(zip(wanted, pm.draw(list(wanted.values()), random_seed=1, mode="FAST_COMPILE")))
        assert v["logp"].sum() == pytest.approx(by_scipy(v, v["latent"]).sum(), rel=1e-5)
        logs = v | {name: np.log(v[name]) for name in ("discrimination", "concentration")}
        x = np.concatenate([logs[name].ravel() for name in marginal.index])
        marginal.z = z = np.linspace(-5, 5, 201)
        grid = [by_scipy(v, [node, node]) - node**2 / 2 + np.log(0.05) for node in z]
    likelihood = marginal.value(x) - marginal.prior(x)[0]
    assert likelihood == pytest.approx(logsumexp(grid, axis=0).sum(), rel=1e-5)


@pytest.mark.parametrize(
    "world", ["fives", "agree", "passes", "skewed", "near_certain", "stray_zeros"]
)
def test_lopsided_scores_beat_the_plain_mean_and_are_covered(world):
    errors, covered = [], []
    # Where all are near certain, a few items hold most of the error, so it takes more seeds.
    for seed in range(12 if world == "near_certain" else 4):
        rng = np.random.default_rng(seed)
        table, truth, scale = worlds.fives(rng, 0) if world == "agree" else vars(worlds)[world](rng)
        model = jb.ScoreModel(scale, judges_agree=world == "agree")
        result = jb.estimates(model.fit(table, range(len(truth)), draws=400, random_seed=seed))
        errors.append([result["mean"] - truth, table.groupby("item")["score"].mean() - truth])
        covered.append((result["lower"] <= truth) & (truth <= result["upper"]))
        assert scale[0] <= result["lower"].min() <= result["upper"].max() <= scale[1]
    ours, plain = np.sqrt(np.square(errors).mean(axis=(0, 2)))
    assert ours < 1.03 * plain
    assert abs(np.mean(errors, axis=(0, 2))[0]) < 0.01 * np.ptp(scale)
    assert np.mean(covered) > 0.86


@pytest.mark.parametrize("world", [worlds.fives, worlds.passes])
def test_diagnose_fails_when_estimates_contradict_the_data(world):
    table, _, scale = world(np.random.default_rng(0))
    for likelihood, status in (("normal", "fail"), ("auto", "ok")):
        fit = jb.ScoreModel(scale, likelihood=likelihood).fit(table, draws=400, random_seed=0)
        assert jb.diagnose(fit).set_index("check").loc["plain_means", "status"] == status


def test_placed_levels_lose_as_little_as_a_general_search():
    scores = np.random.default_rng(0).lognormal(size=2000)
    scores /= scores.max()
    placed = placed_levels(np.sort(scores), 10)

    def loss(inner):
        levels = np.r_[placed[0], np.sort(inner).clip(placed[0], placed[-1]), placed[-1]]
        return (np.interp(scores, levels, levels**2) - scores**2).mean()

    even = np.linspace(0, 1, len(placed))[1:-1]
    best = optimize.differential_evolution(loss, [(0, 1)] * len(even), rng=0, maxiter=100)
    assert loss(placed[1:-1]) < min(1.1 * best.fun, loss(even) / 2)


@pytest.mark.parametrize("piles", ["one near 1", "near 0 and 1"])
def test_probabilities_in_tight_piles_are_covered(piles):
    errors, covered = [], []
    for seed in range(4):
        rng, shape = np.random.default_rng(seed), (100, 2004)
        quality = rng.normal(size=(100, 1))
        if piles == "one near 1":
            logit = rng.normal(7 + 0.6 * quality, 0.4, shape)
        else:  # Where a score falls within its pile says nothing of the item.
            logit = rng.normal(np.where(rng.random(shape) < expit(1 + 2 * quality), 5, -5), 0.5)
        scores, truth = expit(logit[:, :4]), expit(logit[:, 4:]).mean(axis=1)
        table = pd.DataFrame({"item": np.arange(100).repeat(4), "score": scores.ravel()})
        found = jb.estimates(jb.ScoreModel((0, 1)).fit(table, range(100), random_seed=seed))
        errors.append([found["mean"] - truth, scores.mean(axis=1) - truth])
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
    ours, plain = np.square(errors).mean(axis=(0, 2))
    assert ours < plain
    assert np.mean(covered) > 0.85


def test_a_stray_score_is_named_unless_the_scale_holds_it():
    table = grades()
    table.loc[0, "score"] = 999
    with pytest.warns(jb.JudgeBudgetWarning, match="such as 999 .* taken as real"):
        jb.ScoreModel().fit(table)
    with warnings.catch_warnings(action="error", category=jb.JudgeBudgetWarning):
        jb.ScoreModel((0, 1000)).fit(table)


def test_diagnose_warns_of_the_normal_likelihood_at_a_ceiling():
    piled, spread = worlds.fives(np.random.default_rng(0))[0], grades()
    for table, likelihood, status in (
        (piled, "normal", "warn"),
        (piled, "auto", "ok"),
        (spread, "normal", "ok"),
    ):
        fit = jb.ScoreModel((1, 5), likelihood=likelihood).fit(table, draws=100, random_seed=0)
        assert jb.diagnose(fit).set_index("check").loc["likelihood", "status"] == status


def test_the_choice_of_likelihood_is_stated_and_keeps_the_released_variables():
    prior = {"noise_level": jb.Prior("HalfNormal")}
    fits = {
        "ordinal, because the scores are on 5": jb.ScoreModel((1, 5)).fit(grades()),
        "normal, because that was asked": jb.ScoreModel((1, 5), likelihood="normal").fit(grades()),
        "normal, because the scores are continuous": jb.ScoreModel().fit(score_table(0)[0]),
    }
    for reason, fit in fits.items():
        assert reason in " ".join(jb.assumptions(fit))
    ordinal, normal, _ = (fit["posterior"].dataset for fit in fits.values())
    assert all(ordinal[name].dims == normal[name].dims for name in normal if name in ordinal)
    assert {name for name in normal if name not in ordinal and name[-2:] != "_z"} <= {
        "judge_noise_free",
        "judge_offset_free",
    }
    for name in ("score_center", "score_spread", "judge_offset"):
        means = (draws[name].mean(("chain", "draw")) for draws in (ordinal, normal))
        np.testing.assert_allclose(*means, atol=0.15)
    with pytest.raises(jb.JudgeBudgetError, match="no prior 'noise_level'"):
        jb.ScoreModel(likelihood="ordinal", priors=prior)


def test_items_that_are_all_alike():
    score = np.random.default_rng(0).choice([6, 5, 4, 3], 900, p=[0.87, 0.07, 0.035, 0.025])
    table = pd.DataFrame({"item": names(300).repeat(3), "score": score})
    result = jb.estimates(jb.ScoreModel((1, 6)).fit(table, random_seed=0))
    assert result["mean"].mean() == pytest.approx(score.mean(), abs=0.02)
    sixes = result[table.groupby("item")["score"].min() == 6]
    assert len(sixes.drop_duplicates()) == 1


def test_pass_and_fail_against_people():
    people = ["Pass"] * 36 + ["FAIL"] * 4
    judge = ["no"] + ["yes"] * 36 + ["incorrect"] * 3 + ["True"] * 144 + ["false"] * 16
    table = pd.concat(
        pd.DataFrame({"item": names(len(scores)), "judge": name, "score": scores})
        for name, scores in (("human", people), ("mini", judge))
    )
    fit = jb.ScoreModel(reference="human").fit(table, random_seed=0)
    rate = jb.group_means(fit, dict.fromkeys(names(200), "all")).iloc[0]
    assert 0.8 < rate["lower"] < 0.9 < rate["upper"] < 1
    assert rate["mean"] == pytest.approx(0.9, abs=0.015)
    assert jb.estimates(fit).loc["i038", "mean"] < 0.15
    mini = judge_summary(fit).loc["mini"]
    assert (mini["sensitivity"], mini["specificity"]) == (
        pytest.approx(35 / 36, abs=0.03),
        pytest.approx(3 / 4, abs=0.2),
    )
    plan = jb.allocate(fit, {"human": 1}, 60)
    assert (set(plan["judge"]), plan["calls"].sum()) == ({"human"}, 60)
    now, then = jb.error_for_budget(fit, {"human": 1}, 60)["error"]
    assert then < now


@pytest.mark.parametrize("likelihood", ["ordinal", "normal"])
def test_a_length_bias_is_removed_unless_the_reference_shares_it(likelihood):
    rng = np.random.default_rng(0)
    quality, length = rng.normal(size=(2, 150))
    view = 3 + 0.6 * quality + 0.5 * length
    table = worlds._grid(np.round(rng.normal(view[:, None, None], 0.5, (150, 2, 3))).clip(1, 5))
    items = pd.DataFrame({"item": range(150), "length": length})
    for reference, truth, status in ((None, 3 + 0.6 * quality, "warn"), ("0", view, "ok")):
        model = jb.ScoreModel((1, 5), False, reference, None, likelihood, ["length"])
        fit = model.fit(table, items, draws=200, random_seed=0)
        assert np.std(jb.estimates(fit)["mean"] - truth) < 0.3
        assert jb.diagnose(fit).set_index("check").loc["bias_identification", "status"] == status
        assert ("unrelated to true quality" in " ".join(jb.assumptions(fit))) == (status == "warn")


def test_a_campaign_spends_on_the_items_whose_grades_vary(tmp_path):
    truth = pd.Series([9.0] * 10 + [3.0] * 10, names(20))
    campaign, _ = scoring(n=20, budget=3)
    judge = SimulatedJudge(truth, noise_sd=1.2, scale=(1, 5), whole=True)
    campaign.run({"cheap": judge}, progressbar=False)
    calls = campaign.answer()["calls"]
    assert calls[10:].sum() > 2 * calls[:10].sum()
    fit = campaign.fit(log_likelihood=True, posterior_predictive=True, random_seed=0)
    fit.to_netcdf(tmp_path / "fit.nc")
    page = jb.write_report(jb.load_posterior(tmp_path / "fit.nc"), tmp_path / "report.html")
    assert "ordinal" in page.read_text()
