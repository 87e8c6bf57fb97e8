"""Continuous scores with too few repeats to measure their noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulate import marginal_of, names, score_table

import judgebudget as jb
from judgebudget.models.scores.normal.even_noise import EvenNoiseMarginal
from judgebudget.models.scores.normal.laplace import NormalMarginal

PANELS = [(1, None), (3, None), (4, "0")]


def single_scores(seed, n=1000, judges=3, noise=0.6, repeated=0):
    """Return a score from each judge for each item, a second for some, and the consensus."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n, 1)) + rng.normal(0, 0.3, (n, judges))
    scored = np.r_[:n, :repeated]
    item, judge = np.repeat(scored, judges), np.tile(np.arange(judges), len(scored))
    score = rng.normal(means[item, judge], noise)
    table = pd.DataFrame({"item": names(n)[item], "judge": judge, "score": score})
    return table, pd.Series(means.mean(axis=1), names(n))


def judges_marginal(model, table):
    marginal = marginal_of(model, table)
    return marginal.judges if marginal.data.regressed else marginal


def derivative(function, x):
    return np.array([(function(x + h) - function(x - h)) / 2e-5 for h in 1e-5 * np.eye(len(x))])


@pytest.mark.parametrize("judges, reference", PANELS)
def test_the_closed_form_is_the_quadratures_limit(judges, reference):
    table = single_scores(1, 60, judges, repeated=4)[0].sample(frac=0.8, random_state=0)
    table["length"] = table["item"].str[1:].astype(int) % 7
    model = jb.ScoreModel(reference=reference, covariates=["length"], likelihood="normal")
    closed = judges_marginal(model, table)
    by_quadrature = NormalMarginal(closed.data, model.all_priors(closed.data))
    assert isinstance(closed, EvenNoiseMarginal)
    x = closed.mode().x
    moved = x + 0.1 * np.random.default_rng(0).normal(size=len(x))
    assert closed(moved)[1] == pytest.approx(derivative(closed.value, moved), abs=1e-4)
    fall = by_quadrature.value(closed.parameters(x)) - by_quadrature.value(closed.parameters(moved))
    assert closed.value(x) - closed.value(moved) == pytest.approx(fall, abs=0.01)
    assert np.linalg.det(derivative(closed.parameters, moved)) == pytest.approx(1)


@pytest.mark.parametrize("judges, reference", PANELS)
def test_the_expected_curvature_is_the_mean_observed_one_on_the_models_own_data(judges, reference):
    def ratio_of_sds(seed):
        table = single_scores(seed, 2000, judges, repeated=20)[0]
        marginal = judges_marginal(jb.ScoreModel(reference=reference), table)
        mode = marginal.mode()
        observed = np.linalg.inv(-derivative(lambda x: marginal(x)[1], mode.x))
        return np.sqrt(np.diag(mode.cov) / np.diag(observed))

    assert np.mean([ratio_of_sds(seed) for seed in range(6)], axis=0) == pytest.approx(1, rel=0.1)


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


@pytest.mark.parametrize("calls", [1, 2])
def test_steady_judges_do_not_make_a_single_label_exact(calls):
    rng = np.random.default_rng(0)
    means = pd.DataFrame(rng.normal(size=(400, 1)) + rng.normal(0, 0.3, (400, 4)), names(400))
    of_judges = pd.concat([means[[1, 2, 3]].stack()] * calls)
    labels = means[[0]][:150].stack()
    scores = pd.concat(
        [part + rng.normal(0, sd, len(part)) for part, sd in ((of_judges, 0.15), (labels, 0.7))]
    )
    table = scores.rename_axis(["item", "judge"]).reset_index(name="score")
    fit = jb.ScoreModel(reference="0").fit(table, draws=300, random_seed=0)
    result = jb.estimates(fit).loc[means.index]
    covered = means[0].between(result["lower"], result["upper"])
    assert covered[:150].mean() > 0.8 and covered[150:].mean() > 0.8
    assert any("as noisy as a person's" in text for text in result.attrs["assumptions"])


def test_a_prior_of_ones_own_replaces_what_is_presumed_of_a_label():
    table = single_scores(0, 100, judges=4)[0]
    priors = {"judge_noise": jb.Prior("Normal", mu=0, sigma=0.1)}
    fit = jb.ScoreModel(reference="0", priors=priors).fit(table, draws=100, random_seed=0)
    stated = " ".join(jb.assumptions(fit))
    assert "Too few scores were repeated" in stated and "as a person's" not in stated


def test_on_hanna_one_raters_label_is_not_taken_for_the_truth(data):
    judges, people = (
        pd.read_csv(data / "tidy" / "hanna" / f"{name}.csv.gz").query("criterion == 'empathy'")
        for name in ("scores", "human_scores")
    )
    people = people[people["item"] % 5 == 0].assign(judge="human")
    is_first = people["rater_slot"] == people["rater_slot"].min()
    table = pd.concat([judges.query("eval_prompt == 1 and judge != 'human'"), people[is_first]])
    model = jb.ScoreModel((1, 5), reference="human")
    fit = model.fit(table[["item", "judge", "score"]], draws=200, random_seed=0)
    between_raters = np.sqrt(people.groupby("item")["score"].var().mean())
    noise = fit.posterior["noise_sd"].sel(judge="human").mean()
    assert noise == pytest.approx(between_raters, rel=0.35)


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
