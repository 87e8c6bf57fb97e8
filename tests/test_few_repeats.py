"""Continuous scores with too few repeats to measure their noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulate import names, score_table

import judgebudget as jb
from judgebudget.models.scores.normal.even_noise import EvenNoiseMarginal
from judgebudget.models.scores.normal.laplace import NormalMarginal


def single_scores(seed, n=1000, judges=3, noise=0.6, repeated=0):
    """Return a score from each judge for each item, a second for some, and the consensus."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n, 1)) + rng.normal(0, 0.3, (n, judges))
    scored = np.r_[:n, :repeated]
    item, judge = np.repeat(scored, judges), np.tile(np.arange(judges), len(scored))
    score = rng.normal(means[item, judge], noise)
    table = pd.DataFrame({"item": names(n)[item], "judge": judge, "score": score})
    return table, pd.Series(means.mean(axis=1), names(n))


def gappy_marginal(judges, **settings):
    table = single_scores(1, 60, judges, repeated=4)[0].sample(frac=0.8, random_state=0)
    table["length"] = table["item"].str[1:].astype(int) % 7
    model = jb.ScoreModel(covariates=["length"], likelihood="normal", **settings)
    data = model.prepare(model.tidy(table), None, ())
    return model.marginal(data), NormalMarginal(data, model.all_priors(data))


def derivative(function, x):
    return np.array([(function(x + h) - function(x - h)) / 2e-5 for h in 1e-5 * np.eye(len(x))])


@pytest.mark.parametrize("judges", [1, 3])
def test_the_closed_form_is_the_quadratures_limit(judges):
    closed, by_quadrature = gappy_marginal(judges)
    assert isinstance(closed, EvenNoiseMarginal)
    x = closed.mode().x
    moved = x + 0.1 * np.random.default_rng(0).normal(size=len(x))
    assert closed(moved)[1] == pytest.approx(derivative(closed.value, moved), abs=1e-4)
    fall = by_quadrature.value(closed.parameters(x)) - by_quadrature.value(closed.parameters(moved))
    assert closed.value(x) - closed.value(moved) == pytest.approx(fall, abs=0.01)
    assert np.linalg.det(derivative(closed.parameters, moved)) == pytest.approx(1)


@pytest.mark.parametrize("judges", [1, 3])
def test_the_expected_curvature_is_the_observed_one_on_the_models_own_data(judges):
    model = jb.ScoreModel()
    table = single_scores(0, 2000, judges, repeated=20)[0]
    marginal = model.marginal(model.prepare(model.tidy(table), None, ()))
    mode = marginal.mode()
    observed = np.linalg.inv(-derivative(lambda x: marginal(x)[1], mode.x))
    assert np.sqrt(np.diag(mode.cov)) == pytest.approx(np.sqrt(np.diag(observed)), rel=0.1)


def test_draws_for_one_judge_keep_the_variance_that_the_scores_show():
    table = single_scores(0, judges=1)[0]
    fit = jb.ScoreModel().fit(table, random_seed=0)
    total = np.hypot(fit.posterior["score_spread"], fit.posterior["noise_level"])
    assert total.mean() == pytest.approx(table["score"].std(), rel=0.01)
    assert total.std() == pytest.approx(table["score"].std() / np.sqrt(2000), rel=0.15)
    assert jb.diagnose(fit).set_index("check")["status"]["laplace_importance"] == "ok"


def test_draws_for_a_panel_keep_each_judges_error_and_leave_its_parts_open():
    fit = jb.ScoreModel().fit(single_scores(0, 3000)[0], draws=400, random_seed=0)
    noise = fit.posterior["noise_level"] * np.exp(fit.posterior["judge_noise"])
    error = np.hypot(noise, fit.posterior["disagreement"])
    assert abs(error / np.hypot(0.6, 0.3) - 1).max() < 0.1
    assert (noise / error).std() > 0.1
    assert jb.diagnose(fit).set_index("check")["status"]["laplace_importance"] == "ok"


@pytest.mark.parametrize("repeated", [0, 2])
def test_a_normal_shape_does_not_prove_a_panel_free_of_noise(repeated):
    covered = []
    for seed in range(4):
        table, truth = single_scores(seed, repeated=repeated)
        result = jb.estimates(jb.ScoreModel().fit(table, draws=300, random_seed=0)).loc[truth.index]
        covered.append(truth.between(result["lower"], result["upper"]))
        plain = table.groupby("item")["score"].mean()
        assert (result["mean"] - truth).std() < (plain - truth).std()
    assert np.mean(covered) > 0.82
    assert any("Too few scores were repeated" in text for text in result.attrs["assumptions"])


def test_a_few_repeats_overrule_the_prior():
    table = single_scores(0, noise=0.05, repeated=5)[0]
    fit = jb.ScoreModel().fit(table, draws=300, random_seed=0)
    assert fit.posterior["noise_level"].mean() < 0.1
    assert fit.posterior["disagreement"].mean() == pytest.approx(0.3, abs=0.03)


def test_judges_who_agree_repeat_each_other():
    fit = jb.ScoreModel(judges_agree=True).fit(single_scores(0, 60)[0], random_seed=0)
    assert fit.posterior["item_noise_spread"].median() > 0.05
    assert not any("Too few scores" in text for text in jb.estimates(fit).attrs["assumptions"])


def test_a_prior_on_uneven_noise_counts_without_repeats_too():
    table = score_table(1, 60)[0].groupby("item").sample(1, random_state=0)
    priors = {"item_noise_spread": jb.Prior("LogNormal", mu=-1, sigma=0.3)}
    fit = jb.ScoreModel(priors=priors, likelihood="normal").fit(table, random_seed=0)
    assert fit.posterior["item_noise_spread"].median() > 0.2


def test_with_groups_the_noise_is_as_doubtful_as_brute_force_finds_it():
    rng, per_group = np.random.default_rng(0), 300
    score = np.linspace(-1.2, 1.2, 6)[:, None] + rng.normal(0, 0.85, (6, per_group))
    items = pd.DataFrame({"item": names(score.size), "system": np.repeat([*"abcdef"], per_group)})
    table = items[["item"]].assign(score=score.ravel())
    fit = jb.ScoreModel(features=["system"]).fit(table, items, random_seed=0)

    # Draws from the priors, weighted by the likelihood of a one-way analysis of variance.
    priors, count = jb.priors(fit), 1_000_000
    log_spread, log_noise, logit = (
        rng.normal(priors[name].parameters["mu"], priors[name].parameters["sigma"], count)
        for name in ("score_spread", "noise_level", "feature_logit")
    )
    within = np.exp(2 * log_spread) * expit(-logit) + np.exp(2 * log_noise)
    between = np.exp(2 * log_spread) * expit(logit) + within / per_group
    log_weight = -3 * (per_group - 1) * (np.log(within) + score.var(axis=1, ddof=1).mean() / within)
    log_weight -= 2.5 * (np.log(between) + score.mean(axis=1).var(ddof=1) / between)
    weight, levels = np.exp(log_weight - log_weight.max()), [0.05, 0.5, 0.95]
    exact = np.quantile(np.exp(log_noise), levels, weights=weight, method="inverted_cdf")
    assert np.quantile(fit.posterior["noise_level"], levels) == pytest.approx(exact, abs=0.08)

    # An item far from its group is the more doubtful, since it is unclear how far to shrink it.
    shrinkage = np.exp(2 * log_noise) / within
    variance = np.average(shrinkage * (1 - shrinkage) * within, weights=weight)
    residual = (score - score.mean(axis=1, keepdims=True)).ravel()
    exact_sd = np.sqrt(variance + np.cov(shrinkage, aweights=weight) * residual**2)
    assert jb.estimates(fit)["sd"][items["item"]].to_numpy() == pytest.approx(exact_sd, rel=0.15)


def test_an_earlier_releases_fit_is_not_held_against_todays_priors():
    fit = jb.ScoreModel().fit(single_scores(0, 60)[0], random_seed=0)
    del fit["laplace"].attrs["straight"]
    assert jb.diagnose(fit).set_index("check")["status"]["laplace_importance"] == "n/a"
