"""The graph, the Laplace fit, predictions and decisions all describe one model."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit
from simulate import names, ranking, score_table, vote_table

import judgebudget as jb


def anchored_forms():
    """Two forms of each of four items, whose length a reference likes too."""
    votes, items, _ = vote_table(0, 8, 400, sway=1.5)
    people = vote_table(1, 8, 400, sway=1.5, judge="human", world=0)[0]
    second = vote_table(2, 8, 400, sway=0.5, judge="dear", world=0)[0]
    model = jb.BradleyTerry(["length"], reference="human")
    return model, pd.concat([votes, second, people]), items.assign(form_of=list("aabbccdd"))


def by_hand(fit, first, second, judge):
    """The logit of docs/models.md, for each draw."""
    draws, data = fit["posterior"].dataset.sel(judge=judge), fit["constant_data"].dataset
    x = data["form_x"].isel(covariate=0, drop=True)
    draws = draws.isel(covariate=0)

    def view(form):
        item = data["form_item"].sel(form=form).item()
        at_item, within = (
            draws.sel(item_id=item),
            x.sel(form=form) - x[data["form_item"] == item].mean(),
        )
        seen = at_item["quality" if judge == "human" else "shared_view"]
        real = seen + at_item["quality_coef"] * within
        return (
            at_item["sharpness"] * real + at_item["quirk"] + at_item["bias_coef"] * x.sel(form=form)
        ).values

    return view(first) - view(second) + draws["position_bias"].values


def test_acquisition_predicts_what_the_model_predicts():
    model, votes, items = anchored_forms()
    fit, seen = model.fit(votes, items, random_seed=0), {}

    def spy(candidates, judge):
        return seen.setdefault(judge, candidates.logits(judge))

    jb.next_pairs(fit, 1, rule=spy)
    for j, judge in enumerate(["cheap", "dear", "human"]):
        expected = [[by_hand(fit, a, b, judge).mean() for b in names(8)] for a in names(8)]
        np.testing.assert_allclose(expit(seen[j]), expit(expected), atol=0.02)


def test_the_comparison_graph_has_every_term():
    model, votes, items = anchored_forms()
    graph = model.build(votes, items, merge=False)
    wanted = ["quality", "quality_coef", "quirk", "bias_coef", "position_bias", "sharpness"]
    wanted.append("shared_view")
    logp = pm.logp(graph["p_first"], graph.rvs_to_values[graph["p_first"]])
    *values, logp = pm.draw(
        [*map(graph.__getitem__, wanted), logp], random_seed=0, mode="FAST_COMPILE"
    )
    fit = model.fit(votes, items, draws=2)
    for name, value in zip(wanted, values):
        fit["posterior"][name].values[:] = value
    for row, value in zip(votes[::40].itertuples(), logp[::40]):
        p = expit(by_hand(fit, row.first, row.second, row.judge)[0, 0])
        assert np.exp(value) == pytest.approx(p if row.winner == "first" else 1 - p)


@pytest.mark.parametrize("meaning", [{"judges_agree": True}, {"reference": "a"}])
def test_the_normal_score_graph_has_every_term(meaning):
    table = pd.DataFrame({"item": "x", "judge": list("aab"), "score": [3, 3, 5]})
    model = jb.ScoreModel((0, 100), **meaning)
    graph = model.build(table)
    logps = {rv.name: pm.logp(rv, graph.rvs_to_values[rv]) for rv in graph.observed_RVs}
    wanted = {rv.name: rv for rv in graph.unobserved_RVs} | logps
    v = dict(zip(wanted, pm.draw(list(wanted.values()), random_seed=0, mode="FAST_COMPILE")))
    log_noise = v["judge_noise"] + v["item_noise_spread"] * v["item_noise_z"]
    noise = v["noise_level"] * np.exp(log_noise + v["cell_noise_spread"] * v["cell_noise_z"][0])
    step = np.array([10, 10])
    rounding = step**2 / 12 if "judges_agree" in meaning else step**2 / 24 * [0, 1]
    mean = np.full(2, v["shared_score"][0])
    variance = v.get("disagreement", 0) ** 2 + rounding + noise**2 / [2, 1]
    if "reference" in meaning:
        # Judge b's deviation d is normal given its score, and the reference is regressed on it.
        quirk, unit = v["disagreement"][1] ** 2, model.prepare(model.tidy(table), None, ()).units
        d_mean, d_variance = quirk / variance[1] * (5 - mean[1]), quirk * (1 - quirk / variance[1])
        u, weight = (mean[1] - v["score_center"]) / v["score_spread"], v["judge_coef"][1] / unit[1]
        view = v["shared_coef"] * u + weight * d_mean
        mean[0] = v["score_center"] + v["shared_offset"][0] + unit[0] * view
        variance[0] += (unit[0] * weight) ** 2 * d_variance
    sd = np.sqrt(variance)
    np.testing.assert_allclose(v["cell_mean"], stats.norm.logpdf([3, 5], mean, sd))
    squares = stats.gamma.logpdf(step[0] ** 2 / 8, 0.5, scale=2 * noise[0] ** 2)
    np.testing.assert_allclose(v["cell_squares"], squares)


@dataclass(frozen=True)
class Tagged(jb.BradleyTerry):
    tag: str = ""


class Tied(jb.BradleyTerry):
    def graph(self, data):
        with super().graph(data) as model:
            pm.Potential("tie", -500 * model["position_bias"].sum() ** 2)
        return model


def test_a_subclass_works_in_checks_and_campaigns(tmp_path):
    fit = Tagged(tag="mine").fit(vote_table(0)[0], random_seed=0)
    assert jb.diagnose(fit).set_index("check").loc["predictive", "status"] == "ok"
    campaign, judge = ranking(tmp_path / "run.db", model=Tagged(tag="mine"), budget=0.1)
    campaign.run({"cheap": judge}, progressbar=False)
    assert jb.Campaign.open(tmp_path / "run.db").model == Tagged(reference=None, tag="mine")


def test_an_overridden_graph_is_never_ignored():
    fit = Tied().fit(vote_table(0)[0], random_seed=0)
    assert abs(fit["posterior"]["position_bias"].mean()) < 0.1
    with pytest.warns(jb.JudgeBudgetWarning, match="own graph"):
        ranking(model=Tied())


def test_loo_sees_copies_of_a_deterministic_verdict_once():
    votes = vote_table(0, 8, 200)[0].drop_duplicates(["first", "second"])
    copies, model = pd.concat([votes] * 10), jb.BradleyTerry()
    once, tenfold = (
        model.fit(table, log_likelihood=True, random_seed=0)["log_likelihood"]["p_first"]
        for table in (votes, copies)
    )
    np.testing.assert_allclose(tenfold.sum("verdict"), once.sum("verdict"))
    assert tenfold.sizes["verdict"] == len(votes) == len(model.build(copies).coords["row"])


def test_loo_counts_a_verdict_whole_although_its_prompt_is_shared():
    rng, votes = np.random.default_rng(0), vote_table(0, 6, 600, sway=0)[0]
    votes["prompt"] = rng.integers(8, size=600)
    luck = {(i, p): 2 * rng.normal() for i in sorted({*votes["first"]}) for p in range(8)}
    gap = [luck[a, p] - luck[b, p] for a, b, p in votes[["first", "second", "prompt"]].to_numpy()]
    votes["winner"] = np.where(rng.logistic(size=600) < gap, "first", "second")
    grouped, apart = (
        jb.BradleyTerry(group_prompts=on, deterministic=False).fit(
            votes, log_likelihood=True, random_seed=0
        )
        for on in (True, False)
    )
    assert "are correlated" in " ".join(jb.assumptions(grouped))
    means = [fit["log_likelihood"]["p_first"].mean() for fit in (grouped, apart)]
    np.testing.assert_allclose(*means, rtol=0.1)


def test_two_laplace_fits_make_no_claim_about_nuts(score_fit):
    other = jb.ScoreModel().fit(score_table(0)[0], random_seed=1)
    assert "nuts" not in repr(jb.compare_fits(score_fit, other)).lower()


def test_a_tripled_spread_triples_the_sd(rank_fit):
    wide, quality = rank_fit.copy(deep=True), rank_fit["posterior"]["quality"]
    wide["posterior"]["quality"] = 3 * quality - 2 * quality.mean(("chain", "draw"))
    np.testing.assert_allclose(jb.top_k(wide, 3)["sd"] / jb.top_k(rank_fit, 3)["sd"], 3, rtol=0.12)


def test_a_skewed_prior_and_decisions_on_prior_draws():
    model = jb.BradleyTerry(priors={"position_bias": jb.Prior("SkewNormal", alpha=-2)})
    with model.build(vote_table(0, 4, 20)[0]):
        prior = pm.sample_prior_predictive(
            400, var_names=["quality", "position_bias"], random_seed=0
        )
    assert prior["prior"]["position_bias"].mean() < -0.5
    np.testing.assert_allclose(jb.top_k(prior, 1)["p_top_k"], 0.25, atol=0.07)


def neighbours(candidates, judge):
    """A rule from outside the package, which only wants items next to each other."""
    return 1.0 * (abs(candidates.item_index[:, None] - candidates.item_index) == 1)


def test_a_rule_of_ones_own(rank_fit, tmp_path):
    campaign, _ = ranking(policy=jb.TopK(3, neighbours))
    for pairs in (jb.next_pairs(rank_fit, 3, 6, rule=neighbours), campaign.ask(6)):
        first, second = (pairs[side].str[1:].astype(int) for side in ("first", "second"))
        assert (first - second).abs().tolist() == [1] * 6
    with pytest.raises(jb.JudgeBudgetError, match="path=None"):
        ranking(tmp_path / "run.db", policy=jb.TopK(3, neighbours))


def test_a_ledger_opens_with_a_name_for_its_rule_that_is_gone(tmp_path):
    campaign, _ = ranking(tmp_path / "run.db", policy=jb.TopK(3, "round_robin"))
    with closing(sqlite3.connect(tmp_path / "run.db")) as ledger, ledger:
        edit = "UPDATE settings SET json = replace(json, 'round_robin', 'uniform')"
        ledger.execute(edit)
        assert "uniform" in str(ledger.execute("SELECT * FROM settings").fetchall())
    assert jb.Campaign.open(tmp_path / "run.db").policy == campaign.policy
