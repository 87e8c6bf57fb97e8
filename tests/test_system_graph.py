"""The PyMC graph writes the model and the estimand out. The quick routes must agree with it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from gate_worlds import rows, with_labels
from pytensor.graph.replace import graph_replace
from simulate import eval_table

import judgebudget as jb
from judgebudget.inference import nuts
from judgebudget.models.fitted import FitContext
from judgebudget.models.systems.groups import expected_labels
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


def one_labelled():
    return with_labels(np.random.default_rng(0), {"new": 0.6, "old": 0.7}, {"old": 150}, 300)


CASES = {
    "passes": (lambda: everything("passes"), {}),
    "grades, on these prompts": (lambda: everything("likert"), {"prompts": "these"}),
    "pass^2": (tries, {"repeats": "pass^2"}),
    "same calibration": (one_labelled, {"same_calibration": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_graph_gives_the_same_scores_from_the_same_parameters(case):
    make, settings = CASES[case]
    table, model = make(), jb.SystemModel("human", **settings)
    posterior, graph = model.fit(table, draws=1000, random_seed=0), model.build(table)
    data = FitContext(posterior).data
    parameters = data.parameters(arrays(posterior["posterior"].to_dataset()))
    given = {
        graph[data.model.stored_name(name)]: own.astype(float) for name, own in parameters.items()
    }
    rng, point = np.random.default_rng(0), graph.initial_point()
    for name in ("label_z", "cluster_weight_z", "pseudo_weight_z", "variance_ratio_z"):
        if name in point:
            given[graph[name]] = rng.standard_normal((1000, *point[name].shape))
    inputs = {variable: variable.type() for variable in given}
    outputs = [graph["system_score"], graph["grid_score"], graph["label"].owner.inputs[2]]
    outputs = graph_replace(outputs, inputs, strict=False)
    run = pytensor.function([*inputs.values()], outputs, "FAST_COMPILE", on_unused_input="ignore")
    score, grid, expected = map(np.array, zip(*(run(*draw) for draw in zip(*given.values()))))
    np.testing.assert_allclose(expected, expected_labels(data, parameters)[0], atol=1e-5)
    for name, theirs in (("system_score", score), ("grid_score", grid)):
        ours = posterior["posterior"][name][0].to_numpy()
        assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.15 * score.std(axis=0)).all()
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.12)


def test_near_the_ceiling_and_with_raters_the_fast_fit_agrees_with_nuts():
    rng = np.random.default_rng(0)
    table = with_labels(rng, {"new": 0.9, "old": 0.99, "b": 0.99}, {"others": 10}, 150).assign(
        rater=None
    )
    second = table.query("judge == 'human'")[:6].assign(rater="harsh", score=[1, 1, 0, 1, 1, 1])
    model, table = jb.SystemModel("human"), pd.concat([table, second])
    options = {"draws": 1500, "tune": 500, "chains": 2, "log_likelihood": True}
    fast, slow = (
        model.fit(table, random_seed=0),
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
        return {name: own[None] for name, own in zip(names, draws)}, stats

    monkeypatch.setattr(nuts, "sample", from_the_prior)
    table = pd.concat(rows(name, "j", np.arange(20.0)) for name in "ab")
    options = {"term": lambda own: pm.Normal("late") * own.index.to_numpy(), "method": "nuts"}
    parent, child = (kind().fit(table, random_seed=0, **options) for kind in (jb.SystemModel, Mine))
    assert jb.leaderboard(child).equals(jb.leaderboard(parent))
