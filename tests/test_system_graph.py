"""The PyMC graph writes the model and the estimand out. The quick routes must agree with it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from gate_worlds import rows, with_labels
from pytensor.graph.replace import graph_replace
from simulate import eval_table
from tries import by_each_route, world

import judgebudget as jb
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.inference import nuts
from judgebudget.posterior.read import arrays


def everything(kind):
    """A table with categories, clusters, weights, raters, chances, gaps and shared answers."""
    table = eval_table(0, 3, 90, 30, kind)[0]
    prompt, people = table["prompt"].str[1:].astype(int), table["judge"] == "human"
    table = table[(table["system"] != "s0") | (prompt < 45)].assign(
        category=prompt % 3,
        cluster=prompt // 2,
        weight=1 + prompt % 2,
        rater=(prompt % 2).where(people),
        chance=(0.2 + 0.1 * (prompt % 3)).where(people),
        text=table["system"],
    )
    shared = table[(table["system"] == "s1") & (prompt[table.index] >= 45)].assign(system="s0")
    again = table[table["rater"] == 0][:8].assign(rater=1)
    return pd.concat([table, shared, again]).sample(frac=0.93, random_state=0)


def tries():
    table = with_labels(np.random.default_rng(0), {"a": 0.6, "b": 0.8}, {"others": 50}, 180)
    return table.assign(trial=table["prompt"] % 3, prompt=table["prompt"] // 3)


def graded_tries(kind):
    return world(kind, np.random.default_rng(0), prompts=30, labelled=10)[0]


def one_labelled():
    return with_labels(np.random.default_rng(0), {"new": 0.6, "old": 0.7}, {"old": 150}, 300)


CASES = {
    "passes": (lambda: everything("passes"), {}),
    "grades, on these prompts": (lambda: everything("likert"), {"prompts": "these"}),
    "mean of tries": (tries, {}),
    "pass^2": (tries, {"repeats": "pass^2"}),
    **{
        kind: (partial(graded_tries, kind), {"repeats": kind}) for kind in ("max", "median", "mode")
    },
    "same calibration": (one_labelled, {"same_calibration": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_graph_gives_the_same_scores_from_the_same_draws(case):
    make, settings = CASES[case]
    table, model = make(), jb.SystemModel("human", **settings)
    posterior, graph = model.fit(table, draws=200, random_seed=0), model.build(table)
    draws = arrays(posterior["posterior"].to_dataset())
    inputs = {variable: variable.type() for variable in graph.free_RVs}
    outputs = graph_replace([graph["system_score"], graph["grid_score"]], inputs, strict=False)
    run = pytensor.function([*inputs.values()], outputs, "FAST_COMPILE", on_unused_input="ignore")
    given = zip(*(draws[variable.name][0, :20].astype(float) for variable in inputs))
    for name, theirs in zip(("system_score", "grid_score"), zip(*(run(*draw) for draw in given))):
        np.testing.assert_allclose(draws[name][0, :20], theirs, atol=1e-4)


@pytest.mark.parametrize("case", ["passes", "grades, on these prompts", "mean of tries"])
def test_the_shortcut_agrees_with_drawing_every_label(case):
    make, settings = CASES[case]
    fit = SystemFit.of(jb.SystemModel("human", **settings).fit(make(), random_seed=0))
    quick, whole = (
        fit.data.estimator(fit.predictions, shortcut).estimate(np.random.default_rng(0))
        for shortcut in (True, False)
    )
    assert (abs(quick.mean - whole.mean) < 0.1 * whole.draws.std(axis=0)).all()
    np.testing.assert_allclose(quick.on_grid.std(axis=0), whole.on_grid.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(quick.draws.std(axis=0), whole.draws.std(axis=0), rtol=0.1)


def test_laplace_nuts_and_the_graph_agree_on_a_function_of_correlated_tries():
    table, truth = world("pass^5", np.random.default_rng(0), prompts=100, labelled=30)
    model = jb.SystemModel("human", repeats="pass^5")
    draws = by_each_route(model, table, draws=700, tune=400, target_accept=0.9)
    sd = draws["NUTS"].std(axis=0)
    assert (np.ptp([route.mean(axis=0) for route in draws.values()], axis=0) < 0.2 * sd).all()
    assert (abs(draws["Laplace"].mean(axis=0) - truth) < 2.5 * sd).all()


def test_near_the_ceiling_and_with_raters_the_fast_fit_agrees_with_nuts():
    rng = np.random.default_rng(0)
    table = with_labels(rng, {"new": 0.9, "old": 0.99, "b": 0.99}, {"others": 10}, 150).assign(
        rater=None
    )
    second = table.query("judge == 'human'")[:6].assign(rater="harsh", score=[1, 1, 0, 1, 1, 1])
    model, table = jb.SystemModel("human"), pd.concat([table, second])
    # These scores are so skewed that the sd of a thousand draws is off by a tenth.
    options = {"draws": 6000, "tune": 500, "chains": 2, "log_likelihood": True}
    fast, slow = (
        model.fit(table, random_seed=0, draws=16_000),
        model.fit(table, method="nuts", random_seed=0, **options),
    )
    fast, slow = (
        fit["posterior"]["system_score"].to_numpy().reshape(-1, 3) for fit in (fast, slow)
    )
    assert (abs(fast.mean(axis=0) - slow.mean(axis=0)) < 0.15 * slow.std(axis=0)).all()
    np.testing.assert_allclose(fast.std(axis=0), slow.std(axis=0), rtol=0.15)


def test_a_subclass_that_overrides_nothing_samples_its_parents_graph(monkeypatch):
    @dataclass(frozen=True)
    class Mine(jb.SystemModel):
        pass

    def from_the_prior(graph, names, rng, **options):
        draws = pm.draw([graph[name] for name in names], 50, random_seed=0, mode="FAST_COMPILE")
        stats = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((1, 50), bool))})
        return {name: values[None] for name, values in zip(names, draws)}, stats

    monkeypatch.setattr(nuts, "sample", from_the_prior)
    table = pd.concat(rows(name, "j", np.arange(20.0)) for name in "ab")
    options = {
        "term": lambda labelled: pm.Normal("late") * labelled.index.to_numpy(),
        "method": "nuts",
    }
    parent, child = (kind().fit(table, random_seed=0, **options) for kind in (jb.SystemModel, Mine))
    assert jb.leaderboard(child).equals(jb.leaderboard(parent))
