"""A fit of systems is a whole posterior of the model that `build` gives."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from gate_worlds import rows, with_labels
from scipy import stats
from simulate import eval_table

import judgebudget as jb
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.models.systems import expectation_propagation, likelihoods

QUICK = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
NUTS = {"method": "nuts", "draws": 300, "tune": 300, "chains": 2}


@pytest.mark.parametrize(
    ("kind", "options"), [("passes", {}), ("likert", {}), ("passes", NUTS)], ids=str
)
def test_the_predictive_the_log_prior_and_psense_work(kind, options):
    table = eval_table(0, 4, 60, 20, kind)[0].assign(category=lambda t: t["prompt"] < "i030")
    model = jb.SystemModel("human")
    fit = model.fit(table, random_seed=0, log_likelihood=True, **{"draws": 500} | options)
    graph = model.build(table)
    assert {variable.name for variable in graph.free_RVs} <= set(fit["posterior"].data_vars)

    names = ["label", "system_score"]
    again = pm.sample_posterior_predictive(fit, graph, var_names=names, random_seed=0, **QUICK)
    again = again["posterior_predictive"]
    np.testing.assert_allclose(again["system_score"], fit["posterior"]["system_score"], atol=2e-3)
    observed = fit["observed_data"]["label"]
    assert np.corrcoef(again["label"].mean(("chain", "draw")), observed)[0, 1] > 0.7

    pm.stats.compute_log_prior(fit, model=graph, **QUICK)
    assert all(np.isfinite(values).all() for values in fit["log_prior"].data_vars.values())
    chosen = [name for name in jb.priors(fit) if "calibration" in name]
    found = az.psense_summary(fit, var_names=["system_score"], prior_var_names=chosen)
    assert len(found) == 4
    assert found["likelihood"].mean() > found["prior"].mean() > 0


def test_the_prior_predictive_spans_the_scale():
    graph = jb.SystemModel("human").build(eval_table(0, 4, 60, 20, "passes")[0])
    options = {"compile_kwargs": QUICK["compile_kwargs"], "random_seed": 0}
    labels = pm.sample_prior_predictive(200, graph, ["label"], **options)["prior_predictive"][
        "label"
    ]
    assert set(np.unique(labels)) == {0, 1}
    assert np.ptp(labels.mean("answer").quantile([0.05, 0.95]).to_numpy()) > 0.4


def test_loo_is_reliable_on_xstest_and_prefers_the_judges(data):
    table = pd.read_csv(data / "tidy" / "xstest" / "scores.csv.gz").drop(columns="category")
    is_label = table["judge"] == "human"
    labels = table[is_label].drop_duplicates(["system", "prompt"])
    labels = labels.groupby("system").sample(30, random_state=0)
    tables = {"judges": pd.concat([table[~is_label], labels]), "labels alone": labels}
    model = jb.SystemModel("human")
    fits = {n: model.fit(t, log_likelihood=True, random_seed=0) for n, t in tables.items()}
    pareto_k = az.loo(fits["judges"], pointwise=True).pareto_k
    assert len(pareto_k) == 150
    assert (pareto_k > 0.7).sum() <= 1
    assert az.compare(fits).index[0] == "judges"


@pytest.mark.parametrize("kind", ["passes", "likert"])
def test_loo_matches_refits_without_each_label(kind):
    table = eval_table(1, 2, 12, 12, kind)[0]
    model, labels = jb.SystemModel("human"), table.index[table["judge"] == "human"]
    fit = model.fit(table, log_likelihood=True, posterior_predictive=True, random_seed=0)
    loo = az.loo(fit, pointwise=True).elpd_i.to_numpy()
    order = table.loc[labels].sort_values(["system", "prompt"]).index
    exact = []
    for at in order:
        refit = SystemFit.of(model.fit(table.drop(at), draws=2000, random_seed=0))
        answer = refit.grid.identity[refit.grid.tries_of(table.loc[[at]])]
        drawn = refit.predictions.labels(np.arange(2000), answer, np.random.default_rng(0))
        label = table["score"][at]
        density = stats.norm.pdf(label, drawn.mean(), drawn.std())
        exact.append(np.log(np.mean(drawn == label) if kind == "passes" else density))
    assert np.mean(loo) == pytest.approx(np.mean(exact), abs=0.06)


def test_the_priors_in_use_can_be_read_and_given_back():
    table, wide = eval_table(0, 4, 60, 20, "likert")[0], jb.Prior("HalfNormal", sigma=3)
    fit = jb.SystemModel("human", priors={"taste_spread": wide}).fit(table, random_seed=0)
    in_use = jb.priors(fit)
    assert in_use["taste_spread"] == wide
    again = jb.SystemModel("human", priors=in_use).fit(table, random_seed=0)
    assert jb.leaderboard(again).equals(jb.leaderboard(fit))


def test_scores_that_the_analyst_widened_are_honoured_though_their_mean_is_the_same():
    fit = jb.SystemModel().fit(rows("new", "mini", np.arange(2000) % 10 > 0), random_seed=0)
    assert jb.gate(fit, at_least=0.87).verdict == "pass"
    scores = fit["posterior"]["system_score"]
    fit["posterior"]["system_score"] = scores.mean() + 6 * (scores - scores.mean())
    assert jb.gate(fit, at_least=0.87).verdict == "undecided"


def test_sample_size_honours_a_prior():
    table = with_labels(np.random.default_rng(0), {"new": 0.8, "old": 0.8}, {"others": 30}, 3000)
    sure = {"taste_spread_probit": jb.Prior("HalfNormal", sigma=0.01)}
    usual, trusting = (
        jb.sample_size(
            jb.SystemModel("human", priors=p).fit(table, random_seed=0), "new", "old", 0.04
        )
        for p in (None, sure)
    )
    assert trusting.labels < usual.labels / 2


def test_expectation_propagation_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(expectation_propagation, "_MOST_ROUNDS", 1)
    with pytest.warns(jb.JudgeBudgetWarning, match="Expectation propagation did not converge"):
        fit = jb.SystemModel("human").fit(eval_table(0, 4, 60, 20, "passes")[0], random_seed=0)
    assert "fail" in set(jb.diagnose(fit)["status"])


def test_a_new_likelihood_is_one_class_and_one_row(monkeypatch):
    class Slips(likelihoods.Bernoulli):
        """A fifth of the labels are coin flips."""

        def log_density(self, label, mean, xp=np):
            return super().log_density(label, 0.1 + 0.8 * mean, xp)

    monkeypatch.setitem(likelihoods.LIKELIHOODS, "slips", Slips)
    table = with_labels(np.random.default_rng(0), {"a": 0.8}, {"a": 300}, 3000, specificity=0.1)
    plain, slips = (
        jb.leaderboard(jb.SystemModel("human", likelihood=name).fit(table, random_seed=0))[
            "mean"
        ].item()
        for name in ("bernoulli", "slips")
    )
    assert slips == pytest.approx(0.1 * plain + 0.9 * (plain - 0.1) / 0.8, abs=0.015)
