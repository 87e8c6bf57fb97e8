"""The report's section for the analyst, and reports on a model of the user's own."""

import base64
import html
import re

import matplotlib.pyplot as plt
import nbclient
import nbformat
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from simulate import eval_table, score_table, vote_table

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.diagnostics import prior_draws


def charts(path):
    """Return the first word of each caption of an ArviZ plot, having checked that it is a PNG."""
    found = re.findall(r'class="chart" alt="(\w+)[^"]*" src="[^,]*,([^"]*)', path.read_text())
    assert all(base64.b64decode(image).startswith(b"\x89PNG") for _, image in found)
    return [word for word, _ in found]


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("score", score_table(0, 20)),
        ("rank", vote_table(0, 8, 150)),
        ("leaderboard", eval_table(0, 3)),
    ],
)
def test_each_command_reports_what_its_fit_holds_and_never_starts_nuts(
    command, table, here, monkeypatch
):
    monkeypatch.setattr("judgebudget.inference.nuts.sample", None)
    table[0].to_csv("table.csv", index=False)
    path = here / "report.html"
    assert main([command, "table.csv", "--report", "report.html"]) == 0
    page = path.read_text()
    assert page.index("The answer") < page.index("Diagnostics")
    assert charts(path) == ["Prior"]
    assert all(flag in page for flag in ("--method nuts", "--pointwise", "--compare"))
    assert main([command, "table.csv", "--report", "report.html", "--pointwise"]) == 0
    assert (charts(path), "--pointwise" in path.read_text()) == (["Prior", "The", "Pareto"], False)


@pytest.fixture(scope="module")
def own_fits():
    players = ["$a_{", "b/c", "<d>"]
    with pm.Model(coords={"player": players}):
        skill = pm.Normal("skill", dims="player")
        noise = pm.LogNormal("noise", 0, 0.3)
        y = np.random.default_rng(0).normal([0, 2, 1], 1, (30, 3))
        pm.Normal("y", skill, noise, observed=y)
        nuts = pm.sample(500, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
        nuts.update(pm.sample_prior_predictive(300, random_seed=0))
        pm.sample_posterior_predictive(
            nuts, extend_inferencedata=True, progressbar=False, random_seed=0
        )
        pm.compute_log_likelihood(nuts, progressbar=False)
        return jb.fit_laplace(random_seed=0), nuts


def test_a_report_on_a_model_of_ones_own_has_every_plot(own_fits, tmp_path):
    laplace, nuts = own_fits
    open_figures = plt.get_fignums()
    path = jb.write_report(nuts, tmp_path / "r.html", var_name="skill", k=1, compare_with=laplace)
    page = html.unescape(path.read_text())
    assert "b/c has the highest estimate of skill" in page and "Laplace against NUTS" in page
    assert charts(path) == ["Traces", "Ranks", "Energy", "Prior", "The", "Pareto"]
    assert plt.get_fignums() == open_figures

    page = jb.write_report(laplace, tmp_path / "r.html", var_name="noise").read_text()
    assert "noise is about" in page and "pm.compute_log_likelihood" in page
    with pytest.raises(jb.JudgeBudgetError, match="var_name="):
        jb.write_report(nuts, tmp_path / "r.html")
    with pytest.raises(jb.JudgeBudgetError, match="do not go with"):
        jb.write_report(nuts, tmp_path / "r.html", var_name="skill", budget=3)


def test_compare_fits_on_a_model_of_ones_own(own_fits):
    laplace, nuts = own_fits
    result = jb.compare_fits(laplace, nuts, var_name="skill", k=1)
    assert (result.agree, result.decision.startswith("The top 1 is the same")) == (True, True)
    shifted = laplace.copy()
    shifted["posterior"] = laplace["posterior"].to_dataset() + 0.3
    assert "shifted" in jb.compare_fits(shifted, nuts, var_name="noise").verdict


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        ("Normal", {"mu": 1, "sigma": 2}),
        ("LogNormal", {"mu": 1, "sigma": 0.5}),
        ("HalfNormal", {"sigma": 2}),
        ("HalfStudentT", {"nu": 3, "sigma": 2}),
        ("Exponential", {"lam": 3}),
        ("Gamma", {"alpha": 2, "beta": 5}),
        ("InverseGamma", {"alpha": 2, "beta": 5}),
    ],
)
def test_priors_are_drawn_as_pymc_draws_them(family, parameters):
    ours = prior_draws._SAMPLERS[family](np.random.default_rng(0), **parameters)
    theirs = pm.draw(
        getattr(pm, family).dist(**parameters, size=1000), random_seed=1, mode="FAST_COMPILE"
    )
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01


def test_a_notebook_shows_its_plots_after_a_report_and_none_of_the_reports(rank_fit, tmp_path):
    rank_fit.to_netcdf(tmp_path / "fit.nc")
    write = "import judgebudget as jb; fit = jb.load_posterior('fit.nc'); jb.write_report(fit, 'r')"
    cells = [nbformat.v4.new_code_cell(code) for code in (write, "jb.plots.plot_estimates(fit)")]
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=str(tmp_path))
    assert ["image/png" in str(cell.outputs) for cell in notebook.cells] == [False, True]
