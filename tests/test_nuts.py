"""Everything that compiles a PyMC model."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from simulate import eval_table, score_table, vote_table

import judgebudget as jb

# The default run is longer than this test needs.
SHORTER = {"systems": {"draws": 1500, "tune": 600}}


@pytest.mark.parametrize(
    "name",
    [
        "systems",
        "llmfao",
        "frontier",
        "continuous",
        "unrepeated",
    ],
)
def test_nuts_converges_and_laplace_agrees(data, name, tmp_path):
    if name == "llmfao":
        table = jb.read_comparisons(data / "tidy" / "llmfao" / "comparisons.csv.gz").query(
            "judge == 'gpt-4'"
        )
        model = jb.BradleyTerry(["length"])
    elif name == "systems":
        model = jb.SystemModel("human", likelihood="normal")
        table = eval_table(0, prompts=60, kind="gaps")[0]
    elif name == "continuous":
        table = score_table(0, 30)[0]
        table = table.assign(length=table["item"].str[1:].astype(int) % 7)
        model = jb.ScoreModel(reference="a", covariates=["length"])
    elif name == "unrepeated":
        model, table = jb.ScoreModel(), score_table(0, 40, calls=1)[0]
    else:
        # The levels mix slowly, and the more so the more items there are.
        table = jb.read_scores(data / "tidy" / "frontier" / "scores.csv")
        table = table[table["item"].isin(table["item"].unique()[::2])]
        model = jb.ScoreModel((1, 5))
    laplace = model.fit(table, random_seed=1)
    nuts = model.fit(table, method="nuts", random_seed=1, **SHORTER.get(name, {}))
    assert jb.diagnose(nuts)["status"][:4].tolist() == ["ok"] * 4
    for variable, array in laplace["posterior"].items():
        assert array.isel(chain=0, draw=0).coords.equals(
            nuts["posterior"][variable].isel(chain=0, draw=0).coords
        )
    assert set(laplace["posterior"]) == set(nuts["posterior"])
    comparison = jb.compare_fits(laplace, nuts)
    assert comparison.variables["median_shift"].iloc[0] < 0.1
    assert 0.9 < comparison.variables["median_sd_ratio"].iloc[0] < 1.1
    assert comparison.agree
    answer = (lambda fit: jb.top_k(fit, 5)) if name == "llmfao" else jb.estimates
    answer = jb.leaderboard if name == "systems" else answer
    ratio = answer(laplace)["sd"] / answer(nuts)["sd"]
    assert comparison.variables["max_sd_ratio"].iloc[0] == pytest.approx(ratio.max(), rel=1e-4)
    nuts.to_netcdf(tmp_path / "nuts.nc")
    assert jb.load_posterior(tmp_path / "nuts.nc").identical(nuts)
    page = jb.write_report(laplace, tmp_path / "report.html", compare_with=nuts).read_text()
    assert comparison.verdict.replace("'", "&#39;") in page


def test_a_short_run_warns_and_the_horseshoe_shrinks():
    votes, _, _ = vote_table(0, 8, 400, sway=0)
    rng, won = np.random.default_rng(0), (votes["winner"] == "first").to_numpy()
    for name in "abcdef":
        votes[f"first_{name}"], votes[f"second_{name}"] = (
            rng.normal(1.5 * won * (name == "a")),
            rng.normal(size=400),
        )
    model = jb.BradleyTerry(list("abcdef"), priors={"bias_coef": jb.Prior("Horseshoe")})
    with pytest.warns(jb.JudgeBudgetWarning, match="did not converge"):
        posterior = model.fit(votes, method="nuts", draws=100, chains=2, random_seed=0)
    shrunk = posterior["posterior"]["bias_coef"].mean(("chain", "draw")).to_numpy()[0]
    normal = jb.audit_bias(jb.BradleyTerry(list("abcdef")).fit(votes, random_seed=0)).effects[
        "mean"
    ][2:]
    assert shrunk[0] > 0.5
    assert np.abs(shrunk[1:]).sum() < 0.8 * normal.abs().sum()


class OtherLibrarysPrior:
    dims = ()

    def create_variable(self, name):
        return pm.Uniform(name, 2, 3, dims=self.dims)


def test_comparisons_sample_from_the_prior_and_the_posterior():
    votes, items, _ = vote_table(0, 6, 300)
    model = jb.BradleyTerry(["length"], priors={"position_bias": OtherLibrarysPrior()})
    with model.build(votes, items):
        prior = pm.sample_prior_predictive(200, random_seed=0)
    assert prior["prior"]["position_bias"].dims == ("chain", "draw", "judge")
    assert prior["prior_predictive"]["p_first"].mean() > 0.7
    model = jb.BradleyTerry(["length"])
    with model.build(votes, items):
        replicated = pm.sample_posterior_predictive(
            model.fit(votes, items, random_seed=0), random_seed=0, progressbar=False
        )
    predicted = replicated["posterior_predictive"]["p_first"].mean(("chain", "draw"))
    assert np.corrcoef(predicted, replicated["observed_data"]["p_first"])[0, 1] > 0.8


def test_scores_sample_from_the_prior_and_the_posterior():
    table, model = score_table(0, 12)[0], jb.ScoreModel((0, 10))
    with model.build(table):
        prior = pm.sample_prior_predictive(500, random_seed=0)
        replicated = pm.sample_posterior_predictive(
            model.fit(table, random_seed=0), random_seed=0, progressbar=False
        )
    assert float(prior["prior"]["score"].mean()) == pytest.approx(5, abs=0.7)
    predicted = replicated["posterior_predictive"]["cell_mean"].mean(("chain", "draw"))
    assert np.corrcoef(predicted, replicated["observed_data"]["cell_mean"])[0, 1] > 0.9


def test_a_seed_gives_the_same_chains_from_code_just_compiled_and_from_the_cache(tmp_path):
    program = """
import numpy as np, pymc as pm
from judgebudget.inference import nuts
rng = np.random.default_rng(0)
with pm.Model() as model:
    z = pm.Normal("z", shape=(40, 3))
    mean = (z - z.mean(axis=0)).sum(axis=1)[rng.integers(40, size=90)] / 3
    pm.Normal("y", mean, pm.math.exp(z[:, 0].mean()), observed=rng.normal(size=90))
options = {"draws": 20, "tune": 50, "chains": 1, "progress_bar": False}
print(nuts.sample(model, ["z"], rng, **options)[0]["z"].sum())
"""
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2)
    )
    assert first == second
