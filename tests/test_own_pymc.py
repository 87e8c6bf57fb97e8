"""An analyst's own terms, graphs and draws."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit
from simulate import eval_table, score_table, vote_table

import judgebudget as jb
from judgebudget.inference.flat import FlatModel


def moments(fit, name):
    draws = fit["posterior"][name]
    return draws.mean(("chain", "draw")).to_numpy(), draws.std(("chain", "draw")).to_numpy()


def test_fit_laplace_matches_closed_forms():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)) * [1, 100, 0.01], rng.normal(size=30)
    with pm.Model(coords={"column": list("abc")}) as model:
        pm.Normal("y", x @ pm.Normal("coef", 0, 50, dims="column"), 0.7, observed=y)
        pm.Poisson("count", pm.Gamma("rate", 3, 2), observed=[4, 9, 6])
    fit = jb.fit_laplace(model, random_seed=0)
    cov = np.linalg.inv(x.T @ x / 0.49 + np.eye(3) / 2500)
    np.testing.assert_allclose(
        moments(fit, "coef"), [cov @ x.T @ y / 0.49, np.diag(cov) ** 0.5], 1e-5
    )
    log_rate = np.log(fit["posterior"]["rate"])
    assert (log_rate.mean(), log_rate.std()) == pytest.approx((np.log(22 / 5), 22**-0.5), 1e-5)
    assert fit["posterior"]["column"].to_numpy().tolist() == list("abc")
    assert jb.diagnose(fit).set_index("check").loc["laplace_importance", "status"] == "ok"


def test_fit_laplace_warns_or_refuses():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, 3) ** 2, 0.5, observed=[4.0])
        pm.Bernoulli("won", logit_p=pm.Normal("skill", 0, 20), observed=[1, 1, 1])
    with pytest.warns(jb.JudgeBudgetWarning, match="not to be trusted"):
        jb.fit_laplace(model, random_seed=0)
    with pm.Model(), pytest.raises(jb.JudgeBudgetError, match="'coin' is discrete"):
        pm.Bernoulli("coin", 0.5)
        jb.fit_laplace()


def eight_schools(make_scale):
    with pm.Model() as model:
        effect = make_scale() * pm.Normal("z", shape=8)
        observed = 1.5 * np.array([28, 8, -3, 7, -1, 1, 18, 12])
        pm.Normal("y", effect, [15, 10, 16, 11, 9, 11, 10, 18], observed=observed)
    return model


def test_a_scale_is_found_by_its_role_whatever_its_distribution():
    truncated = eight_schools(lambda: pm.TruncatedNormal("tau", 0, 10, lower=0))
    tau = jb.fit_laplace(truncated, random_seed=0)["posterior"]["tau"]
    assert (tau.mean(), tau.std()) == pytest.approx((10.3, 5.2), rel=0.1)
    for make in (lambda: pm.Uniform("tau", 0, 50), lambda: pm.math.exp(pm.Normal("tau"))):
        flat = FlatModel(eight_schools(make))
        assert flat.names[flat.scales].tolist() == ["tau"]


def test_named_dims_are_refused_clearly():
    import pymc.dims

    with pm.Model(coords={"k": range(3)}) as model:
        pymc.dims.Normal("x", dims="k")
    with pytest.raises(jb.JudgeBudgetError, match=r"pymc\.dims"):
        jb.fit_laplace(model)
    with pytest.raises(jb.JudgeBudgetError, match=r"pymc\.dims"):
        jb.BradleyTerry().build(vote_table(0, 4, 30)[0], term=lambda _: pymc.dims.Normal("x"))


def test_a_term_by_laplace_and_by_ones_own_sampling(tmp_path):
    rng, (votes, _, truth) = np.random.default_rng(0), vote_table(0, 8, 500)
    votes = votes.assign(tired=rng.random(500) < 0.4, day=rng.integers(6, size=500))
    logit = truth[votes["first"]].to_numpy() - truth[votes["second"]].to_numpy()
    won = rng.random(500) < expit(logit + 1.2 * votes["tired"] + 0.5 * np.sin(votes["day"]))
    votes["winner"] = np.where(won, "first", "second")

    def term(rows):
        by_day = pm.HalfNormal("day_spread") * pm.Normal("day_z", shape=6)
        return (
            pm.Normal("fatigue", 0, 2) * rows["tired"].to_numpy() + by_day[rows["day"].to_numpy()]
        )

    model = jb.BradleyTerry()
    laplace = model.fit(votes, term=term, log_likelihood=True, draws=4000, random_seed=0)
    with model.build(votes, term=term):
        draws = pm.sample(
            2000, chains=4, target_accept=0.97, random_seed=0, progressbar=False, quiet=True
        )
    nuts = model.from_draws(draws, votes, log_likelihood=True, random_seed=0)
    for name in ("quality", "fatigue"):
        (mean, sd), (exact, exact_sd) = moments(laplace, name), moments(nuts, name)
        assert np.abs((mean - exact) / exact_sd).max() < 0.1
        np.testing.assert_allclose(sd, exact_sd, rtol=0.1)
    assert abs(mean - 1.2) < 2 * sd
    assert jb.compare_fits(laplace, nuts, k=2).agree
    plain = model.fit(votes, log_likelihood=True, random_seed=0)
    assert az.loo(nuts).elpd > az.loo(plain).elpd + 5
    assert az.loo(laplace).elpd == pytest.approx(az.loo(nuts).elpd, abs=1)
    for fit in (laplace, nuts):
        fit.to_netcdf(tmp_path / "fit.nc")
        fit = jb.load_posterior(tmp_path / "fit.nc")
        assert jb.diagnose(fit).set_index("check").loc["predictive", "status"] == "ok"
        assert "term of the analyst" in jb.write_report(fit, tmp_path / "report.html").read_text()
    with pytest.raises(jb.JudgeBudgetError, match="other data"):
        model.from_draws(draws, votes.replace("i000", "x"))


def late(rows):
    return pm.Normal("lateness", 0, 2) * rows["late"].to_numpy()


@pytest.mark.parametrize("kind", ["systems", "normal", "ordinal"])
def test_a_term_on_scores_is_recovered_and_left_out_of_the_answer(kind):
    rng = np.random.default_rng(0)
    if kind == "systems":
        table, truth = eval_table(0, 3, 60, 60, "likert")
        model, name, answer = jb.SystemModel("human"), "system_score", jb.leaderboard
        flag = (rng.random(len(table)) < 0.5) & (table["judge"] == "human")
    else:
        table, means = score_table(0, 25, calls=2)
        model, name, answer = jb.ScoreModel(likelihood=kind), "score", jb.estimates
        truth, flag = means.mean(axis=1), rng.random(150) < 0.5
        flag = flag if kind == "normal" else flag[::2].repeat(2)
    table = table.assign(late=flag, score=table["score"] + 2.0 * flag)
    with pytest.raises(jb.JudgeBudgetError, match=r"method='nuts'.*would be wrong"):
        model.fit(table, term=late)
    options = {"draws": 300, "tune": 300, "chains": 2, "log_likelihood": True, "random_seed": 0}
    fit = model.fit(table, term=late, method="nuts", **options)
    mean, sd = moments(fit, "lateness")
    assert mean > 4 * sd if kind == "ordinal" else abs(mean - 2) < 3 * sd < 0.6
    assert abs((answer(fit)["mean"] - truth).mean()) < 0.35
    assert name in fit["posterior"]
    assert jb.diagnose(fit).set_index("check").loc["predictive", "status"] == "ok"


def test_bad_terms():
    votes, grades = vote_table(0, 4, 30)[0], score_table(0, 5, whole=True)[0]
    with pytest.raises(jb.JudgeBudgetError, match=r"each of the 30 rows, not the shape \(4,\)"):
        jb.BradleyTerry().build(votes, term=lambda _: pm.Normal("x", shape=4))
    with pytest.raises(jb.JudgeBudgetError, match="likelihood='normal'"):
        jb.ScoreModel().build(grades.assign(late=grades.index % 2), term=late)


def test_the_audit_warns_when_length_changes_the_winner_of_vicuna80(data):
    votes = jb.read_comparisons(data / "tidy" / "vicuna80" / "comparisons.csv.gz")
    fit = jb.BradleyTerry(["length"]).fit(votes[votes["judge"] != "human"], random_seed=0)
    for k in (None, 2):
        assert "'claude' first in place of 'gpt4'" in jb.audit_bias(fit, k).warning
    anchored = jb.BradleyTerry(["length"], reference="human").fit(votes, random_seed=0)
    assert jb.audit_bias(anchored, 2).warning is None


@pytest.mark.parametrize("change", ["reversed", "random"])
def test_an_odd_judge_is_named(change):
    table = score_table(0)[0]
    odd = (
        10 - table["score"]
        if change == "reversed"
        else pd.Series(np.random.default_rng(0).normal(5, 1, len(table)))
    )
    fit = jb.ScoreModel().fit(
        table.assign(score=table["score"].mask(table["judge"] == "b", odd)), random_seed=0
    )
    detail = jb.diagnose(fit).set_index("check").loc["judge_signal", "detail"]
    assert (f"'b' looks {change}" in detail, detail.count("looks")) == (True, 1)
