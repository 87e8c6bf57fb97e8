"""Judges err together, and the reference decides."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import worlds
from scipy import stats
from scipy.special import expit, logsumexp
from simulate import score_table, vote_table

import judgebudget as jb
from judgebudget.allocation.score_posterior import ScorePosterior
from judgebudget.decisions.scores import judge_summary
from judgebudget.diagnostics.audits.panel import summarise_panel
from judgebudget.inference.cholesky import BlockCholesky
from judgebudget.judges import SimulatedJudge
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.comparisons.sites import Sites

FIXTURES = Path(__file__).parent / "fixtures"
SCORES, RANKS = jb.ScoreModel(reference="human"), jb.BradleyTerry(reference="human")
WEAK = ["chatgpt", "chatgpt-0301", "falcon", "llama2"]


def scores_world(seed, world="a shared error", n=200, **options):
    rng = np.random.default_rng(seed)
    return worlds.panel_scores(rng, worlds.panel_views(rng, world, n), **options)


def votes_world(seed, world="a shared error", **options):
    rng = np.random.default_rng(seed)
    views = worlds.panel_views(rng, world)
    return worlds.panel_votes(rng, views, **options), views["human"] - views["human"].mean()


def rmse(fit, truth):
    return np.sqrt(((jb.estimates(fit)["mean"][truth.index] - truth) ** 2).mean())


def checks(fit):
    return jb.diagnose(fit).set_index("check")


def llmbar_scores(data, seed, labelled=200):
    """Return the table with some of people's labels, and the labels that were left out."""
    table = pd.read_csv(data / "tidy" / "llmbar" / "scores.csv.gz")
    hidden = table[table["judge"] == "human"].sample(419 - labelled, random_state=seed)
    return table.drop(hidden.index), hidden.set_index("item")["score"]


@pytest.fixture(scope="module")
def llmbar(data):
    table, hidden = llmbar_scores(data, 0)
    return SCORES.fit(table, random_seed=0), table, hidden


def test_on_llmbar_the_weak_judges_do_not_outvote_people(llmbar):
    fit, table, hidden = llmbar
    means = table.pivot_table("score", "item", "judge")
    labels = means.pop("human").dropna()
    x = np.column_stack([np.ones(len(means)), means.fillna(0.5)])
    line = x @ np.linalg.lstsq(x[means.index.isin(labels.index)], labels)[0]
    by_regression = np.sqrt(((pd.Series(line, means.index)[hidden.index] - hidden) ** 2).mean())
    assert rmse(fit, hidden) < 1.05 * by_regression
    best = judge_summary(fit).loc["gpt-4"]
    assert best[["sensitivity", "specificity"]].tolist() == pytest.approx([0.86, 0.82], abs=0.04)


def test_on_llmbar_nobody_is_odd_for_being_right(llmbar):
    table = checks(llmbar[0])
    assert "fail" not in table["status"].tolist()
    assert table.loc["reference_fit", "status"] == "ok"
    assert not table["detail"].str.contains("'human'|'gpt-4'").any()


def test_on_llmbar_the_audit_the_plot_and_the_report_show_the_panel(llmbar, tmp_path):
    fit = llmbar[0]
    audit = jb.audit_judges(fit)
    assert audit.best == audit.contributions.index[0] == "gpt-4"
    assert audit.error_correlation.loc["chatgpt", "chatgpt-0301"] > 0.6
    assert 1.5 < audit.independent_judges < 2.7
    worth = f"worth {audit.independent_judges:.1f} independent"
    assert worth in jb.plots.plot_panel(fit).get_title()
    assert worth in jb.write_report(fit, tmp_path / "report.html").read_text()


@pytest.mark.parametrize("seed", range(6))
def test_on_llmbar_the_plan_buys_the_good_judge(data, seed):
    table, hidden = llmbar_scores(data, seed)
    pilot = table[~table["item"].isin(hidden.index)]
    fit = SCORES.fit(pilot, sorted({*table["item"]}), draws=200, random_seed=seed)
    plan = jb.allocate(fit, dict.fromkeys([*WEAK, "palm2", "gpt-4"], 1), 219)
    assert plan.query("judge == 'gpt-4'")["calls"].sum() > 0.75 * 219


@pytest.mark.parametrize("grades", [False, True])
@pytest.mark.parametrize("world", ["a shared error", "a shared error, no good judge", "no error"])
def test_scores_cover(world, grades):
    """Without a good judge, grades cover only thanks to the residual in the reference's logit."""
    covered = []
    for seed in range(4):
        table, truth = scores_world(seed, world, grades=grades)
        result = jb.estimates(SCORES.fit(table, draws=200, random_seed=seed))
        covered.append(truth.between(result["lower"], result["upper"]).mean())
    assert np.mean(covered) > 0.8  # Four seeds leave a standard error of 0.02.


@pytest.mark.parametrize("grades", [False, True])
@pytest.mark.parametrize("flipped", [["good"], ["cheap 0", "cheap 1", "cheap 2", "good"]])
def test_a_reversed_scale_is_put_right(flipped, grades):
    table, truth = scores_world(0, "errors of their own", labelled=20, grades=grades)
    upside_down = (6 if grades else 10) - table["score"]
    turned = table.assign(score=table["score"].mask(table["judge"].isin(flipped), upside_down))
    plain, fit = (SCORES.fit(t, draws=400, random_seed=0) for t in (table, turned))
    assert rmse(fit, truth) < 1.05 * rmse(plain, truth)
    assert judge_summary(fit).loc["good", "slope"] < -0.5
    assert "'good' fall as those of 'human' rise" in " ".join(jb.assumptions(fit))


def test_a_few_labels_do_not_fill_the_far_levels_of_a_long_tail():
    rng = np.random.default_rng(0)
    rate = pd.Series(rng.lognormal(0, 0.6, 300))
    table = pd.concat(
        pd.DataFrame({"item": rate.index[:n], "judge": judge, "score": rng.poisson(rate[:n])})
        for judge, n in (("a", 300), ("b", 300), ("human", 15))
    )
    fit = jb.ScoreModel((0, 20), reference="human").fit(table, draws=400, random_seed=0)
    assert jb.estimates(fit)["mean"].mean() < rate.mean() + 0.6


def test_the_coefficients_follow_each_draws_views():
    """One call an item leaves a judge's noise unknown, yet 300 labels fix the slope."""
    table, _ = scores_world(0, "no error", n=400, calls=1, labelled=300, labels=1)
    table = table[table["judge"].isin(["good", "human"])]
    score = SCORES.fit(table, random_seed=0)["posterior"]["score"][0, :, 300:].to_numpy()
    seen = table.query("judge == 'good'")["score"].to_numpy()[300:]
    slopes = np.polyfit(seen, score.T, 1)[0]
    assert slopes.std() < 0.12


@pytest.mark.parametrize("grades", [False, True])
def test_the_labels_gradient_matches_finite_differences(grades):
    table, _ = scores_world(1, n=40, labelled=25, grades=grades)
    table["length"] = table["item"].str[1:].astype(int) % 5
    model = jb.ScoreModel(reference="human", covariates=["length"])
    marginal = model.marginal(model.prepare(model.tidy(table), None, ()))
    x = marginal.mode().x + 0.05
    labels = marginal._of_labels
    numeric = [(labels(x + h)[0] - labels(x - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(x))]
    np.testing.assert_allclose(labels(x)[1], numeric, atol=1e-3)


def test_the_normal_graph_is_the_joint_normal_of_the_manual():
    table = pd.DataFrame({"item": "x", "judge": ["a", "b", "human"], "score": [3.0, 5, 6]})
    model = jb.ScoreModel((0, 10), reference="human", likelihood="normal")
    graph, data = model.build(table), model.prepare(model.tidy(table), None, ())
    rv = graph["cell_mean"]
    nodes = {v.name: v for v in graph.unobserved_RVs} | {"logp": pm.logp(rv, [3.0, 5, 6])}
    v = dict(zip(nodes, pm.draw(list(nodes.values()), random_seed=3, mode="FAST_COMPILE")))
    u = (v["shared_score"][0] - v["score_center"]) / v["score_spread"]
    loading = np.r_[v["shared_slope"][:2] * v["score_spread"], data.units[2] * v["shared_coef"]]
    mixing = np.eye(3)
    mixing[2, :2] = data.units[2] * v["judge_coef"][:2] / data.units[:2]
    cov = mixing * v["disagreement"] ** 2 @ mixing.T
    cov += np.diag(v["noise_sd"][0] ** 2 + data.rounding[0])
    mean = v["score_center"] + v["shared_offset"] + loading * u
    assert v["logp"].sum() == pytest.approx(stats.multivariate_normal.logpdf([3, 5, 6], mean, cov))


@pytest.mark.parametrize("grades", [False, True])
@pytest.mark.parametrize("reference", [None, "human"])
def test_a_fit_of_scores_is_a_full_posterior_of_build(reference, grades):
    table, _ = scores_world(2, n=25, labelled=15, grades=grades)
    table["length"] = table["item"].str[1:].astype(int) % 5
    model = jb.ScoreModel(reference=reference, covariates=["length"])
    fit, graph = model.fit(table, draws=200, random_seed=0), model.build(table)
    free = fit["posterior"].to_dataset()[[rv.name for rv in graph.free_RVs]]
    seen = {rv: graph.rvs_to_values[rv].eval() for rv in graph.observed_RVs}
    again = pm.compute_deterministics(
        free.astype(float),
        var_names=["score", "judge_offset" if reference else "noise_sd"],
        model=pm.do(graph, seen),
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    for name, values in again.items():
        np.testing.assert_allclose(values, fit["posterior"][name], atol=0.01, err_msg=name)


def test_arviz_works_on_a_fit_to_frontier(data):
    table, model = data / "tidy" / "frontier" / "scores.csv", jb.ScoreModel((1, 5))
    fit = model.fit(table, log_likelihood=True, random_seed=0)
    with model.build(table):
        pm.stats.compute_log_prior(fit, progressbar=False)
        pm.sample_posterior_predictive(fit, extend_inferencedata=True, progressbar=False)
    assert np.isfinite(fit["log_prior"].to_dataset().to_dataarray().sum(skipna=False))
    assert az.psense_summary(fit, var_names=["score_center"])["prior"].notna().all()
    assert (az.loo(fit, pointwise=True).pareto_k > 0.7).mean() <= 0.05
    normal = jb.ScoreModel((1, 5), likelihood="normal").fit(table, log_likelihood=True, draws=10)
    assert not {*normal["log_likelihood"]} & {*fit["log_likelihood"]}


@pytest.mark.parametrize("grades", [False, True])
def test_a_cells_log_likelihood_is_given_the_items_other_cells(grades):
    table, _ = scores_world(3, n=6, labelled=0, grades=grades)
    model = jb.ScoreModel((1, 5) if grades else None, likelihood="ordinal" if grades else "normal")
    fit = model.fit(table, draws=2, log_likelihood=True, random_seed=0)
    data = model.prepare(model.tidy(table), None, ())
    z = np.linspace(-6, 6, 601)
    draws = {name: a.values[0, :1].repeat(len(z), 0) for name, a in fit["posterior"].items()}
    if grades:
        by_node = data.log_likelihood_given_latent(draws | {"latent": z[:, None].repeat(6, 1)})
        rest = 0
    else:
        shared = draws["score_center"] + draws["score_spread"] * z
        mean, sd, _ = data.cell_distribution(
            draws | {"shared_score": shared[:, None].repeat(6, 1)}, data.observed
        )
        by_node = stats.norm.logpdf(data.observed.mean, mean, sd)
        rest = data.log_likelihood_of_squares(draws)[0, :4]
    joint = by_node[:, :4].sum(axis=1, keepdims=True) - z[:, None] ** 2 / 2
    expected = logsumexp(joint) - logsumexp(joint - by_node[:, :4], axis=0) + rest
    (stored,) = fit["log_likelihood"].values()
    np.testing.assert_allclose(stored[0, 0, :4], expected, atol=2e-3)


def test_a_plans_variances_are_those_of_the_joint_normal():
    table, _ = scores_world(4, n=30, labelled=20)
    fit = SCORES.fit(table.sample(frac=0.6, random_state=0), draws=200, random_seed=0)
    theory = ScorePosterior.read(fit, "score", "noise_sd").at_noise()
    model, item = fit["linearised"].to_dataset(), 3
    model = {name: values[item].to_numpy() for name, values in model.items()}
    # Each judge's long-run mean, from u and the five deviations. The last is the score.
    mixing = np.column_stack([model["slope"], np.eye(5)])
    mixing[4] = np.r_[model["shared_weight"], model["weight"]]
    cov = mixing * np.r_[1, model["own_variance"]] @ mixing.T

    def variance(extra):
        precision = (theory.calls[item] + extra) / theory.noise[item]
        return np.linalg.inv(np.linalg.inv(cov) + np.diag(precision))[4, 4]

    now, drops = theory.drops(np.zeros((1, 5)), 2, [item])
    assert now.item() == pytest.approx(variance(0))
    np.testing.assert_allclose(drops[0], [variance(0) - variance(2 * e) for e in np.eye(5)])


def test_a_campaign_of_scores_finds_one_good_judge_against_three():
    views = 5 + worlds.panel_views(np.random.default_rng(0), "a shared error", 150)
    judges = {name: SimulatedJudge(views[name], noise_sd=0.4) for name in views}
    campaign = jb.Campaign.create(
        None,
        items=list(views.index),
        model=jb.ScoreModel((-3, 13), reference="human"),
        policy=jb.MinError(),
        costs=dict.fromkeys(views, 1) | {"good": 10, "human": 200},
        budget=6000,
        random_seed=0,
    )
    campaign.run(judges, workers=1, progressbar=False)
    assert campaign.data().query("judge == 'good'")["item"].nunique() > 130
    assert np.sqrt(((campaign.answer()["mean"] - views["human"]) ** 2).mean()) < 0.5


@pytest.mark.parametrize(
    ("world", "least_recall"), [("a shared error", 0.68), ("a shared error, no good judge", 0.5)]
)
def test_rankings_cover_and_claim_no_more_than_they_find(world, least_recall):
    rows = []
    for seed in range(30):
        votes, truth = votes_world(seed, world)
        table = jb.top_k(RANKS.fit(votes, draws=400, random_seed=0), 5)
        recall = table.index[:5].isin(truth.nlargest(5).index).mean()
        covered = truth[table.index].between(table["lower"], table["upper"]).mean()
        rows.append((recall, table["p_top_k"][:5].mean(), covered))
    recall, claimed, coverage = np.mean(rows, axis=0)
    assert recall > least_recall
    assert abs(claimed - recall) < 0.13
    assert coverage > 0.83


@pytest.mark.parametrize("covariates", [[], ["log_length"]])
def test_llmbars_unlabelled_pairs_are_right_as_often_as_claimed(data, covariates):
    votes = pd.read_csv(data / "tidy" / "llmbar" / "comparisons.csv.gz")
    votes, rows = votes[votes["category"] == "gptinst"], []
    for seed in range(3):
        hidden = votes[votes["judge"] == "human"].sample(46, random_state=seed)
        model = jb.BradleyTerry(covariates, reference="human")
        fit = model.fit(votes.drop(hidden.index), draws=400, random_seed=0)
        assert fit["laplace"].attrs["converged"]
        quality = fit["posterior"]["quality"][0].to_pandas()
        p = (quality[hidden["first"]].to_numpy() > quality[hidden["second"]].to_numpy()).mean(0)
        rows.append(
            (((p > 0.5) == (hidden["winner"] == "first")).mean(), np.maximum(p, 1 - p).mean())
        )
    right, claimed = np.mean(rows, axis=0)
    assert right > 0.8
    assert claimed < right + 0.07


def test_size_never_takes_the_quirks_from_a_fit_with_a_reference():
    def prepared(n_items):
        ids = np.arange(n_items)
        votes = pd.concat(
            pd.DataFrame({"first": ids, "second": ids[::-1], "judge": judge, "winner": "first"})
            for judge in ("a", "b", "c", "human")
        )
        return RANKS.prepare(RANKS.tidy(votes), None, ())

    assert prepared(1000).quirks
    with pytest.raises(jb.JudgeBudgetError, match="comparison parameters is above the limit"):
        prepared(2000)


def test_an_item_without_verdicts_has_the_variance_of_the_regression():
    """The coefficients' own uncertainty times that of the views is part of it."""
    votes, truth = votes_world(0, "errors of their own", by_people=3)
    fit = RANKS.fit(votes, [*truth.index, "unseen"], draws=4000, random_seed=0)
    draws = fit["posterior"].to_dataset()
    typical = draws.median(("chain", "draw"))
    squares = (draws[["shared_coef", "judge_coef"]] ** 2).mean(("chain", "draw"))
    expected = (
        squares["shared_coef"] * typical["quality_spread"] ** 2
        + (squares["judge_coef"] * typical["quirk_spread"] ** 2).sum()
        + typical["residual_spread"] ** 2
    )
    sd = jb.top_k(fit, 1).loc["unseen", "sd"]
    assert sd**2 == pytest.approx(float(expected), rel=0.08)
    assert draws["quality"].sel(item_id="unseen").std() == pytest.approx(sd, rel=0.05)


def test_a_judge_who_has_not_been_tried_seems_worth_a_verdict():
    votes, _ = votes_world(0, by_judge=6000, by_people=30)
    fit = RANKS.fit(votes[votes["judge"] != "good"], judges=["good"], random_seed=0)
    pairs = jb.next_pairs(fit, 5, 10, costs={"cheap 0": 1, "good": 3}, random_seed=0)
    assert set(pairs["judge"]) == {"good"}


def test_an_audit_of_a_ranking_finds_who_errs_together():
    fit = RANKS.fit(votes_world(1, by_judge=2000, by_people=300)[0], random_seed=0)
    audit = jb.audit_judges(fit)
    assert audit.contributions.index[0] == "good"
    assert audit.error_correlation.loc["cheap 0", "cheap 1"] > 0.8
    assert audit.independent_judges < 1.6
    table = checks(fit)
    assert table.loc[["judge_signal", "reference_fit"], "status"].tolist() == ["ok", "ok"]
    apart = RANKS.fit(votes_world(1, "errors of their own", by_people=300)[0], random_seed=0)
    assert jb.audit_judges(apart).independent_judges > 2.2


def test_the_panels_figures_match_closed_forms():
    rng = np.random.default_rng(0)
    truth, shared = rng.normal(size=(2, 20_000))
    views = (truth + shared)[:, None] + rng.normal(size=(20_000, 4))
    panel = summarise_panel(views[None], truth[None], np.zeros(4), pd.Index(list("abcd")))
    assert panel.error_correlation.loc["a", "b"] == pytest.approx(0.5, abs=0.02)
    assert panel.independent_judges == pytest.approx(4 / (1 + 3 * 0.5), abs=0.03)
    adds = 1 / (2 + 1 / 4) - 1 / (2 + 1 / 3)
    np.testing.assert_allclose(panel.contributions["adds"], adds, atol=0.004)
    np.testing.assert_allclose(panel.contributions["alone"], 1 / 3, atol=0.015)


@pytest.mark.parametrize("job", ["scores", "comparisons"])
def test_diagnose_sees_a_fit_that_ignores_the_good_judge(job):
    priors = {"judge_coef": jb.Prior("Normal", sigma=1e-3)}
    if job == "scores":
        model, table = jb.ScoreModel(reference="human", priors=priors), scores_world(0)[0]
    else:
        priors["residual_spread"] = jb.Prior("LogNormal", mu=-5, sigma=0.1)
        priors["quirk_spread"] = jb.Prior("LogNormal", mu=np.log([0.1, 0.1, 0.1, 1, 1]), sigma=0.1)
        model = jb.BradleyTerry(reference="human", priors=priors)
        table = votes_world(0, by_judge=3000, by_people=400)[0]
    status, detail = checks(model.fit(table, random_seed=0)).loc["reference_fit"]
    assert status == "fail"
    assert "follow what 'good' says" in detail


def test_a_site_gives_a_lone_verdict_its_exact_moments():
    one, prior_variance = np.ones(1), 25.0
    rows = Rows(*[np.zeros(1, int)] * 3, one, np.empty((1, 0)), one, one, one)
    sites = Sites.tangent(rows, np.zeros(1))
    for _ in range(30):
        variance = 1 / (1 / prior_variance + sites.precision)
        sites, _ = sites.matched(rows, mean := variance * sites.shift, variance)
    logit = np.linspace(-40, 40, 8001)
    weight = expit(logit) * np.exp(-(logit**2) / (2 * prior_variance))
    assert mean.item() == pytest.approx(np.average(logit, weights=weight), rel=0.01)
    assert variance.item() == pytest.approx(np.cov(logit, aweights=weight, ddof=0), rel=0.03)


def test_the_factor_by_blocks_is_the_dense_one():
    rng, blocks = np.random.default_rng(0), [np.array([0, 4]), np.array([1, 5, 6])]
    precision = np.eye(8)
    for block in blocks:
        rows = np.zeros((9, 8))
        rows[:, [*block, 2, 3, 7]] = rng.normal(size=(9, len(block) + 3))
        precision += rows.T @ rows
    factor, cov = BlockCholesky(precision.copy(), blocks), np.linalg.inv(precision)
    np.testing.assert_allclose(factor.covariance(), cov, atol=1e-12)
    np.testing.assert_allclose(factor.solve(np.arange(8.0)), cov @ np.arange(8), atol=1e-12)
    root = factor.deviations(np.eye(8))
    np.testing.assert_allclose(root.T @ root, cov, atol=1e-12)


@pytest.mark.parametrize("stray", [2.2, 2.37])
@pytest.mark.parametrize(("step", "levels"), [(1, 5), (0.5, 9)])
def test_one_stray_grade_adds_no_levels(step, levels, stray):
    table = score_table(0, 20)[0]
    table["score"] = (((table["score"] - 2) / step).round() * step).clip(1, 5)
    table.loc[table.index[0], "score"] = stray
    fit = jb.ScoreModel((1, 5)).fit(table, draws=10, random_seed=0)
    counts = fit["constant_data"]["counts"]
    assert counts.sizes["level"] == levels
    assert float((counts * counts["level"]).sum()) == pytest.approx(table["score"].sum())


def test_a_column_of_weights_in_scores_is_refused():
    table = score_table(0, 5)[0]
    with pytest.raises(jb.JudgeBudgetError, match="cannot use the column 'weight'"):
        jb.ScoreModel().fit(table.assign(weight=np.arange(len(table)) % 3))


def test_a_term_for_each_family_is_not_left_out_in_silence():
    votes, _, truth = vote_table(0, 12, 1500, sway=0)
    family = (truth > truth.median()).astype(float)

    def of_family(rows):
        gap = rows["first"].map(family) - rows["second"].map(family)
        return pm.Normal("family_effect", 0, 3) * gap.to_numpy(float)

    fit = jb.BradleyTerry().fit(votes, term=of_family, draws=400, random_seed=0)
    with pytest.warns(jb.JudgeBudgetWarning, match="var_name='quality_with_term'"):
        jb.top_k(fit, 6)
    whole = jb.top_k(fit, 6, var_name="quality_with_term")["mean"]
    assert (whole - truth).std() < 0.25


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("name", ["comparisons", "scores", "grades"])
def test_stored_fits_with_a_reference_open_whole(name, version, tmp_path):
    fit = jb.load_posterior(FIXTURES / f"{name}_reference_v{version}.nc")
    assert fit.attrs["judgebudget_format"] == version
    if name == "comparisons":
        assert len(jb.next_pairs(fit, 3, 4, random_seed=0)) == 4
    else:
        assert jb.allocate(fit, {"good": 1, "human": 5}, 20)["cost"].sum() == 20
    assert "n/a" not in checks(fit).loc[["predictive", "reference_fit"], "status"].tolist()
    assert len(jb.audit_judges(fit).contributions) == 3
    assert "independent" in jb.write_report(fit, tmp_path / "report.html").read_text()


def test_several_judges_never_widen_a_gap_between_two_systems():
    rng = np.random.default_rng(0)
    votes = pd.concat(
        pd.DataFrame(
            {"first": "a", "second": "b", "judge": j, "p_first": 1.0 * (rng.random(n) < p)}
        )
        for j, n, p in (("x", 2000, 0.6), ("y", 2000, 0.5), ("z", 2000, 0.55), ("human", 300, 0.55))
    )
    model = jb.BradleyTerry(reference="human", position=False)
    helped, alone = (
        jb.top_k(model.fit(table, random_seed=0), 1)["sd"].mean()
        for table in (votes, votes.query("judge == 'human'"))
    )
    assert helped < 1.05 * alone


def test_a_spread_that_may_be_zero_has_no_long_tail():
    # Near zero the posterior is half normal, whose logarithm has a curvature of 2 at its mode.
    posterior = RANKS.fit(votes_world(0)[0], random_seed=0)["posterior"]
    spreads = posterior["quirk_spread"].drop_sel(judge="human")
    assert np.log(spreads).std(("chain", "draw")).max() < 1.1 / np.sqrt(2)


def test_nuts_does_not_see_the_ridge_of_the_levels_logits():
    graph = SCORES.build(scores_world(0, n=30, labels=1, grades=True)[0])
    point, name = graph.initial_point(), "level_logit_contrasts__"
    likelihood = graph.compile_logp(graph.observed_RVs, mode="FAST_COMPILE")
    before, is_free = likelihood(point), []
    for step in np.eye(point[name].shape[1]):
        moved = point[name].copy()
        moved[0] += step
        is_free.append(np.isclose(likelihood(point | {name: moved}), before))
    # What the data leave open is one coordinate by itself, which a diagonal mass matrix can scale.
    assert sum(is_free) == 1


def test_levels_that_no_label_reached_are_as_rare_as_the_posterior_has_them():
    """The log posterior's slope averages zero: labels * share = (prior mean - logit) / variance."""
    rng = np.random.default_rng(0)
    counts = {"mini": rng.integers(0, 16, 300), "human": rng.integers(0, 4, 40)}
    table = pd.DataFrame({name: pd.Series(values) for name, values in counts.items()})
    scores = table.melt(var_name="judge", value_name="score", ignore_index=False).dropna()
    fit = jb.ScoreModel((0, 15)).fit(scores.reset_index(names="item"), random_seed=0)
    logit = fit["posterior"]["level_logit"].sel(judge="human")[0].to_numpy()
    share = np.exp(logit) / np.exp(logit).sum(axis=1, keepdims=True)
    pull = (np.array(jb.priors(fit)["level_logit"].parameters["mu"])[0] - logit) / 2**2
    assert 40 * share[:, 4:].mean() == pytest.approx(pull[:, 4:].mean(), rel=0.6)
