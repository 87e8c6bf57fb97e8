"""Items share evidence through their groups, numbers, embeddings and texts."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from feature_worlds import grouped_scores, texts_of, votes_on
from scipy.special import expit
from scipy.stats import multivariate_normal

import judgebudget as jb
from judgebudget.allocation import shared_evidence
from judgebudget.models.comparisons.regression import Regression
from judgebudget.models.features.design import Features
from judgebudget.models.features.reading import read_features
from judgebudget.models.features.regression import FeatureRegression


def ranked_items(seed, n=40, share=0.8):
    """Return items with a family, a cheap score and noise, and qualities that follow the first."""
    rng = np.random.default_rng(seed)
    family = np.arange(n) % 8
    quality = np.sqrt(share) * np.linspace(-1.5, 1.5, 8)[family]
    quality = 1.25 * (quality + np.sqrt(1 - share) * rng.normal(size=n))
    items = pd.DataFrame(
        {
            "item": [f"i{i:03}" for i in range(n)],
            "family": [f"f{f}" for f in family],
            "cheap": quality + rng.normal(size=n),
            "noise": rng.normal(size=n),
        }
    )
    return items, pd.Series(quality - quality.mean(), items["item"]), rng


def features_of(items, names, x=None):
    each = read_features(names, items, [], len(items))
    return Features(each, np.empty((len(items), 0)) if x is None else x)


def test_a_features_similarity_is_centred_with_a_mean_diagonal_of_one():
    items, _, rng = ranked_items(0)
    vectors = rng.normal(size=(40, 6))
    items = items.assign(vector=list(vectors), text=texts_of(rng, items["cheap"]))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    plain = {
        "family": 1.0 * (items[["family"]].to_numpy() == items["family"].to_numpy()),
        "cheap": np.outer(items["cheap"], items["cheap"]),
        "vector": unit @ unit.T,
    }
    centring = np.eye(40) - 1 / 40
    for name, similarity in plain.items():
        expected, matrix = centring @ similarity @ centring, features_of(items, [name]).matrix
        np.testing.assert_allclose(matrix @ matrix.T, expected / np.trace(expected) * 40, atol=1e-8)
    assert (features_of(items, ["text"]).matrix ** 2).sum() == pytest.approx(40)


@pytest.mark.parametrize(
    "names", [["family"], ["cheap"], ["family", "half"], ["half", "cheap", "family"]]
)
def test_the_regression_matches_a_dense_normal(names):
    items, _, rng = ranked_items(1)
    features = features_of(items.assign(half=["a", "b", "b", "b"] * 10), names)
    some, fixed = np.arange(3, 30), np.ones((27, 1))
    design = np.hstack([fixed, features.raw_effects(np.eye(len(features.owner))).T[some]])
    y, variance = rng.normal(size=27), rng.uniform(0.5, 2, 27)
    regression, gaps = FeatureRegression(features, some, fixed, np.array([0.1])), []
    for spreads in rng.uniform(0.2, 1, (2, len(names))):
        prior = np.r_[10, spreads[features.owner] ** 2]
        normal = regression.given(spreads, variance)
        marginal = multivariate_normal(cov=(design * prior) @ design.T + np.diag(variance))
        gaps.append(normal.log_evidence(y) - marginal.logpdf(y))
    cov = np.linalg.inv(np.diag(1 / prior) + (design.T / variance) @ design)
    assert gaps[0] == pytest.approx(gaps[1])
    np.testing.assert_allclose(normal.mean(y), cov @ design.T @ (y / variance), atol=1e-9)
    np.testing.assert_allclose(np.cov(normal.deviations(40_000, rng).T), cov, atol=0.02)


def with_people(seed):
    """Return verdicts by two judges who overrate one family, and a few by people."""
    items, quality, rng = ranked_items(seed, 24)
    flattered = quality + 2.5 * (items["family"] == "f0").to_numpy()
    parts = [votes_on(rng, flattered, 300, judge) for judge in "ab"]
    return pd.concat([*parts, votes_on(rng, quality, 80, "human")]), items, quality


@pytest.mark.parametrize("reference", [None, "human"])
def test_the_gradient_in_the_spreads_is_that_of_the_marginal(reference):
    votes, items, _ = with_people(0)
    model = jb.BradleyTerry(reference=reference, features=["family", "cheap"])
    data = model.prepare(model.tidy(votes), items, ())
    regression = Regression(data, model.all_priors(data))

    def marginal(scales):
        regression.set_scales(scales)
        z, factor, _ = regression.newton(np.zeros(regression.size), 1e-14)
        mapped = regression.hyperparameters(scales)
        prior = sum(density(mapped[at])[0].sum() for at, density in regression.scales.values())
        determinant = np.log(regression.prior.precision).sum() / 2
        value = regression.value(z) + determinant - np.log(np.diag(factor.lower)).sum() + prior
        return value, z, factor.covariance()

    scales = np.random.default_rng(0).normal(-0.3, 0.3, regression.n_scales)
    steps = 1e-4 * np.eye(len(scales))
    numerical = [(marginal(scales + h)[0] - marginal(scales - h)[0]) / 2e-4 for h in steps]
    gradient = regression.scale_step(*marginal(scales)[1:], scales).gradient
    np.testing.assert_allclose(gradient, numerical, atol=2e-3)


def agrees_with_nuts(model, table, items, name, widths=(0.85, 1.2)):
    laplace = model.fit(table, items, random_seed=0)
    nuts = model.fit(table, items, method="nuts", draws=600, tune=500, chains=2, random_seed=0)
    row = jb.compare_fits(laplace, nuts).variables.loc[name]
    assert row["median_shift"] < 0.2
    assert widths[0] < row["median_sd_ratio"] < widths[1]
    fast, slow = (
        fit["posterior"]["feature_share"].mean(("chain", "draw")) for fit in (laplace, nuts)
    )
    np.testing.assert_allclose(fast, slow, atol=0.15)


@pytest.mark.filterwarnings("ignore::judgebudget.JudgeBudgetWarning")
def test_a_ranking_with_features_and_a_reference_agrees_with_nuts():
    votes, items, _ = with_people(1)
    agrees_with_nuts(jb.BradleyTerry(features=["family", "noise"]), votes, items, "quality")


@pytest.mark.filterwarnings("ignore::judgebudget.JudgeBudgetWarning")
@pytest.mark.parametrize(("grades", "labels"), [(False, 0), (True, 40)])
def test_scores_with_features_agree_with_nuts(grades, labels):
    table, items, _ = grouped_scores(np.random.default_rng(0), 90, labels, grades, scored=0.6)
    agrees_with_nuts(jb.ScoreModel(features=["system"]), table, items, "score", (0.85, 1.3))


def test_an_item_without_a_verdict_is_ranked_by_its_features():
    items, quality, rng = ranked_items(2)
    votes, unseen = votes_on(rng, quality[:30], 300), quality.index[30:]
    fit = jb.BradleyTerry(features=["family", "noise"]).fit(votes, items, random_seed=0)
    assert jb.top_k(fit, 5)["mean"][unseen].corr(quality[unseen]) > 0.75
    share = jb.audit_bias(fit).features["share"]
    assert share["family"] > 0.55 and share["noise"] < 0.12
    assert "'family' (8 groups), 'noise' (a number)" in " ".join(jb.assumptions(fit))


@pytest.mark.parametrize("grades", [False, True])
@pytest.mark.parametrize("judges", [1, 2])
def test_scores_without_a_call_come_from_features_and_are_covered(grades, judges):
    ratios, covered = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table, items, truth = grouped_scores(rng, 150, 0, grades, judges, scored=0.5)
        unseen = truth.index.difference(table["item"])
        errors = []
        for features in ([], ["system"]):
            fit = jb.ScoreModel(features=features).fit(table, items, draws=300, random_seed=0)
            result = jb.estimates(fit).loc[unseen]
            errors.append((result["mean"] - truth[unseen]).std())
        ratios.append(errors[1] / errors[0])
        covered.append(truth[unseen].between(result["lower"], result["upper"]).mean())
    assert np.mean(ratios) < 0.75
    assert 0.82 < np.mean(covered) < 0.99


def test_a_verdict_for_each_item_leaves_intervals_that_cover():
    """At its mode, a fit to so few verdicts takes the spread for smaller than it is."""
    covered = []
    for seed in range(40):
        items, quality, rng = ranked_items(seed, 60, share=0)
        model = jb.BradleyTerry(features=["family", "noise"])
        table = jb.top_k(model.fit(votes_on(rng, quality, 60), items, draws=20), 10)
        covered.append(quality[table.index].between(table["lower"], table["upper"]).mean())
    assert np.mean(covered) > 0.85


def test_features_bound_the_noise_of_single_scores():
    rng, group = np.random.default_rng(0), np.arange(200) % 10
    score = np.linspace(-1.5, 1.5, 10)[group] + rng.normal(0, 0.1, 200)
    table = pd.DataFrame({"item": range(200), "group": group, "score": score})
    model = jb.ScoreModel((-3, 3), features=["group"], likelihood="normal")
    assert model.fit(table, draws=200, random_seed=0)["posterior"]["noise_level"].median() < 0.13


def test_groups_that_nearly_always_pass_are_covered():
    covered, group = [], np.arange(300) % 6
    items = pd.DataFrame({"item": [f"i{n}" for n in range(300)], "system": group})
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rate = pd.Series(expit(3.5 + rng.normal(size=6)[group] + rng.normal(size=300)))
        table = items.assign(score=1 * (rng.random(300) < rate))[:150]
        fit = jb.ScoreModel((0, 1), features=["system"]).fit(table, items, draws=300, random_seed=0)
        means = jb.group_means(fit, items.set_index("item")["system"]).sort_index()
        covered.append(rate.groupby(group).mean().between(means["lower"], means["upper"]))
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_scores_that_are_all_the_same_leave_some_doubt(likelihood):
    table, items, _ = grouped_scores(np.random.default_rng(0), 60, judges=1)
    model = jb.ScoreModel((0, 1), features=["system"], likelihood=likelihood)
    result = jb.estimates(model.fit(table.assign(score=1), items, draws=200, random_seed=0))
    assert result["mean"].min() > 0.9 and result["sd"].min() > 0


@pytest.mark.parametrize("features", [[], ["system"]])
def test_a_flat_histogram_of_lone_scores_does_not_prove_them_free_of_noise(features):
    table, items, truth = grouped_scores(np.random.default_rng(1), 2000, judges=1)
    fit = jb.ScoreModel(features=features).fit(table, items, draws=300, random_seed=0)
    result = jb.estimates(fit).loc[truth.index]
    assert truth.between(result["lower"], result["upper"]).mean() > 0.8
    assert any("Too few scores were repeated" in text for text in result.attrs["assumptions"])


def test_groups_tell_the_spread_of_lone_scores_from_their_noise():
    table, items, truth = grouped_scores(np.random.default_rng(0), 1000, judges=1)
    fit = jb.ScoreModel(features=["system"]).fit(table, items, draws=300, random_seed=0)
    error = jb.estimates(fit)["mean"] - truth
    plain_error = table.set_index("item")["score"] - truth
    assert error.std() < 0.9 * plain_error.std()
    assert jb.estimates(fit)["sd"].mean() < plain_error.std()


def test_a_text_does_not_bring_back_a_liking_for_length():
    rng = np.random.default_rng(0)
    is_long = np.arange(40) % 2
    quality = pd.Series(rng.normal(size=40), [f"i{i:03}" for i in range(40)])
    quality -= quality.groupby(is_long).transform("mean")
    text = [
        f"answer {i} " + "furthermore indeed moreover " * 9 * long for i, long in enumerate(is_long)
    ]
    items = pd.DataFrame({"item": quality.index, "text": text})
    votes = votes_on(rng, quality + 3 * is_long, 1500)
    fit = jb.BradleyTerry(["length"], features=["text"]).fit(votes, items, random_seed=0)
    draws = fit["posterior"]["quality"][0].to_numpy()
    gap = draws[:, is_long == 1].mean(axis=1) - draws[:, is_long == 0].mean(axis=1)
    effect = fit["posterior"]["feature_effect"][0].to_numpy()
    assert abs(gap.mean()) < 0.4
    np.testing.assert_allclose(effect @ items["text"].str.len(), 0, atol=1e-6)


@pytest.mark.parametrize("grades", [False, True])
def test_group_means_are_right_where_judges_misjudge_groups_and_the_fit_was_not_told(grades):
    covered, as_strangers = [], []
    for seed in range(5):
        table, items, truth = grouped_scores(np.random.default_rng(seed), 300, 60, grades)
        system = items.set_index("item")["system"]
        fit = jb.ScoreModel().fit(table, draws=300, random_seed=0)
        draws = xr_only(fit)
        for result, posterior in ((covered, fit), (as_strangers, draws)):
            means = jb.group_means(posterior, system).sort_index()
            result += list(truth.groupby(system).mean().between(means["lower"], means["upper"]))
    assert np.mean(covered) >= 0.8 > 0.65 > np.mean(as_strangers)
    assert "taken as they are" in " ".join(means.attrs["assumptions"])
    assert "fitted again" in " ".join(jb.compare_groups(fit, system).attrs["assumptions"])


def xr_only(fit):
    """Return the draws alone, which cannot be fitted again."""
    return fit["posterior"].to_dataset()


def test_a_fit_that_knows_the_groups_or_was_edited_is_not_made_again(tmp_path):
    table, items, _ = grouped_scores(np.random.default_rng(0), 90, 30)
    system = items.set_index("item")["system"]
    fit = jb.ScoreModel(features=["system"]).fit(table.merge(items), draws=200, random_seed=0)
    fit.to_netcdf(tmp_path / "fit.nc")
    means = jb.group_means(jb.load_posterior(tmp_path / "fit.nc"), system.str.upper())["mean"]
    expected = fit["posterior"]["score"][0].to_pandas().mean().groupby(system.str.upper()).mean()
    np.testing.assert_allclose(means.sort_index(), expected)
    plain = jb.ScoreModel().fit(table, draws=200, random_seed=0)
    plain["posterior"]["score"] = plain["posterior"]["score"] + 100
    assert jb.group_means(plain, system)["mean"].min() > 90


def test_edits_to_nuts_draws_are_kept_but_thinning_is_no_edit():
    table, items, _ = grouped_scores(np.random.default_rng(0), 30)
    system = items.set_index("item")["system"]
    fit = jb.ScoreModel().fit(table, method="nuts", draws=60, tune=100, chains=2, random_seed=0)
    fit["posterior"] = fit["posterior"].isel(chain=[1], draw=slice(None, None, 2))
    assert "fitted again" in " ".join(jb.group_means(fit, system).attrs["assumptions"])
    fit["posterior"]["score"][..., 0] += 500
    assert jb.group_means(fit, system).loc["s0", "mean"] > 90


def test_extrapolating_the_sites_saves_passes_and_keeps_the_answer(monkeypatch):
    rng = np.random.default_rng(0)
    _, items, truth = grouped_scores(rng, 300)
    votes, model = votes_on(rng, truth, 900), jb.BradleyTerry(features=["useless"])
    items["useless"] = rng.normal(size=300)
    quick = model.fit(votes, items, random_seed=0)["laplace"]
    monkeypatch.setattr("judgebudget.models.comparisons.laplace._NEAR", 0)
    slow = model.fit(votes, items, random_seed=0)["laplace"]
    assert quick.attrs["iterations"] < slow.attrs["iterations"]
    assert (abs(quick["quality_mean"] - slow["quality_mean"]) < 0.1 * slow["quality_sd"]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("grades", "labels"), [(False, 30), (True, 0)])
def test_a_fit_with_features_serves_pymc_arviz_and_the_report(grades, labels, tmp_path):
    table, items, _ = grouped_scores(np.random.default_rng(0), 60, labels, grades)
    model = jb.ScoreModel(features=["system"])
    fit = model.fit(table, items, draws=200, log_likelihood=True, random_seed=0)
    assert {rv.name for rv in model.build(table, items).free_RVs} <= {*fit["posterior"].data_vars}
    assert np.isfinite(az.loo(fit).elpd)
    assert "fail" not in {*jb.diagnose(fit)["status"]}
    page = jb.write_report(fit, tmp_path / "report.html").read_text()
    assert "that each feature explains" in page
    assert jb.priors(fit)["feature_logit"].distribution == "Normal"


def test_the_prior_of_the_graph_has_the_stated_covariance():
    items, quality, rng = ranked_items(0, 16)
    priors = {
        "feature_logit": jb.Prior("Normal", mu=np.log(3), sigma=1e-3),
        "quality_spread": jb.Prior("LogNormal", mu=np.log(2), sigma=1e-3),
    }
    graph = jb.BradleyTerry(features=["family"], priors=priors).build(
        votes_on(rng, quality, 9), items
    )
    draws = pm.draw(graph["quality"], 8000, random_seed=0, mode="FAST_COMPILE")
    matrix = features_of(items, ["family"]).matrix
    expected = 4 * (0.75 * matrix @ matrix.T + 0.25 * (np.eye(16) - 1 / 16))
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.25)


def test_what_a_call_tells_of_other_items_matches_the_closed_form():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(1500, 2))[:, [0] * 10 + [1] * 3]
    shared = shared_evidence.SharedEffects(effects, np.ones(2, bool))
    costs = np.tile([3.0, 1.0], (13, 1))
    bonus = shared_evidence.bonus(shared, np.ones((13, 2)), costs, np.ones((13, 2), bool))
    # After n calls of variance 1, a group's variance is 1 / (n + 1), for each of its other items.
    calls = np.arange(1, 4)
    for group in (bonus[:10, 1], bonus[10:, 1]):
        expected = (len(group) - 1) / (calls * (calls + 1))
        np.testing.assert_allclose(-np.sort(-group)[:3], expected, rtol=0.12)
    assert not bonus[:, 0].any()


def test_a_plan_spreads_its_calls_over_the_groups_that_nothing_is_known_of():
    table, items, _ = grouped_scores(np.random.default_rng(0), 120, judges=1, repeats=2)
    system = items.set_index("item")["system"]
    pilot = table[table["item"].map(system) < "s3"]
    fit = jb.ScoreModel(features=["system"]).fit(pilot, items, random_seed=0)
    plan = jb.allocate(fit, {"j0": 1}, 6)
    assert plan["item"].map(system).value_counts().reindex(["s3", "s4", "s5"]).min() >= 1
    assert plan["calls"].sum() == 6


def test_one_call_goes_where_it_tells_of_most_items():
    table, items, _ = grouped_scores(np.random.default_rng(0), 120, judges=1, repeats=2)
    pairs = [f"pair {n // 2}" for n in range(60)]
    new = pd.DataFrame({"item": [f"n{n}" for n in range(100)], "system": [*pairs, *["many"] * 40]})
    model = jb.ScoreModel(features=["system"])
    fit = model.fit(table, pd.concat([items, new]), random_seed=0)
    plan = jb.allocate(fit, {"j0": 1}, 1).merge(new)
    assert plan["system"].tolist() == ["many"]


def test_a_campaign_of_scores_uses_features_and_resumes_with_an_embedding(tmp_path):
    _, items, truth = grouped_scores(rng := np.random.default_rng(0), 120)
    vectors = np.eye(6)[pd.factorize(items["system"])[0]] + rng.normal(0, 0.05, (120, 6))
    errors = []
    for features in ([], ["vector"]):
        jb.Campaign.create(
            path := tmp_path / f"{len(features)}.db",
            items=items.assign(vector=list(vectors)),
            model=jb.ScoreModel((-5, 5), features=features),
            policy=jb.MinError(),
            costs={"j": 1},
            budget=60,
            random_seed=0,
        ).close()
        with jb.Campaign.open(path) as campaign:
            judge = {"j": lambda request: truth[request.item] + rng.normal(0, 0.4)}
            campaign.run(judge, workers=1, progressbar=False)
            errors.append((campaign.answer()["mean"] - truth).std())
    assert errors[1] < 0.8 * errors[0]


def test_an_embedding_is_the_same_from_a_csv_file_and_from_json(tmp_path):
    items, quality, rng = ranked_items(0)
    items["vector"], votes = rng.normal(size=(40, 5)).tolist(), votes_on(rng, quality, 80)
    items.to_csv(tmp_path / "items.csv", index=False)
    items.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    items.to_parquet(tmp_path / "items.parquet")
    means = [
        jb.top_k(jb.BradleyTerry(features=["vector"]).fit(votes, source, random_seed=0), 3)["mean"]
        for source in (items, *tmp_path.iterdir())
    ]
    for other in means[1:]:
        np.testing.assert_allclose(other[means[0].index], means[0], atol=1e-6)


def test_numbered_prompts_are_groups_and_a_missing_number_is_the_mean():
    items = pd.DataFrame({"prompt": [1, 1, 2, 7], "cheap": [0, 2, np.nan, 4]})
    prompt, cheap = read_features(["prompt", "cheap"], items, [], 4)
    assert (prompt.kind, prompt.size, cheap.values[2, 0]) == ("groups", 3, 0)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (None, "No feature 'x'"),
        ([[1, 2]] * 39 + [[1]], "all equally long"),
        ([[1, 2]] * 39 + [None], "all equally long"),
        ([*range(39), "high"], "row 40.*not a number"),
    ],
)
def test_a_feature_that_cannot_be_read_names_the_cause(column, cause):
    items, quality, rng = ranked_items(0)
    items = items if column is None else items.assign(x=column)
    with pytest.raises(jb.JudgeBudgetError, match=cause):
        jb.BradleyTerry(features=["x"]).fit(votes_on(rng, quality, 40), items)


def test_no_feature_is_ignored_in_silence():
    items, quality, rng = ranked_items(0)
    with pytest.raises(jb.JudgeBudgetError, match="both a covariate"):
        jb.ScoreModel(covariates=["length"], features=["Length"])
    for column in (1.5, "same", items["item"]):
        with pytest.warns(jb.JudgeBudgetWarning, match="'x' is the same for all items or for no"):
            jb.BradleyTerry(features=["x"]).fit(votes_on(rng, quality, 300), items.assign(x=column))


def test_too_many_groups_are_refused_before_any_fit(monkeypatch):
    n = np.arange(12_000)
    table = pd.DataFrame({"item": n, "score": n % 5, "group": n % 3000, "family": n // 4})
    monkeypatch.setattr(jb.ScoreModel, "approximate", None)
    with pytest.raises(jb.JudgeBudgetError, match="3,000 components of features"):
        jb.ScoreModel(features=["group", "family"]).fit(table)


def test_scikit_learn_is_imported_only_for_texts_and_embeddings():
    code = """
import sys, pandas as pd, judgebudget as jb
table = pd.DataFrame({"item": range(8), "score": [1, 2, 3, 4] * 2, "group": [*"aabb"] * 2})
jb.ScoreModel(features=["group"]).fit(table, draws=20)
assert "sklearn" not in sys.modules and "pymc" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
