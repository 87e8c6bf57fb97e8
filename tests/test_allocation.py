import itertools
import math

import numpy as np
import pandas as pd
import pytest
from simulate import known_noise, names, score_table

import judgebudget as jb
from judgebudget.allocation import published
from judgebudget.allocation.budgets import expected_error
from judgebudget.allocation.variance import ScoreVariance

COSTS = {"a": 1, "b": 2, "c": 5}


def as_matrix(plan, n, judges):
    return (
        plan.pivot_table("calls", "item", "judge", "sum")
        .reindex(index=names(n), columns=list(judges))
        .fillna(0)
        .to_numpy()
    )


@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("seed", range(6))
def test_allocate_matches_brute_force(p, seed):
    rng = np.random.default_rng(seed)
    sd, noise, price = rng.uniform(0.3, 2, 3), rng.uniform(0.2, 1.5, (3, 2)), rng.uniform(1, 3, 2)
    plan = jb.allocate(known_noise(sd, noise), dict(zip("ab", price)), 7, p)
    every = np.array(
        list(itertools.product(*[range(int(7 / c) + 1) for c in np.tile(price, 3)]))
    ).reshape(-1, 3, 2)

    def error(calls):
        return np.linalg.norm((sd**-2 + (calls / noise**2).sum(axis=-1)) ** -0.5, p, axis=-1)

    assert plan["cost"].sum() <= 7
    assert (
        error(as_matrix(plan, 3, "ab"))
        <= 1.001 * error(every[(every @ price).sum(axis=1) <= 7]).min()
    )


@pytest.mark.parametrize("p", [1, 2, 6, np.inf])
def test_known_noise_and_no_data_give_the_oracle_shares(p):
    noise, price = np.random.default_rng(0).uniform(0.2, 2, (25, 3)), np.array([1, 2, 5])
    spend = (
        as_matrix(jb.allocate(known_noise(np.full(25, 1e3), noise), COSTS, 1e6, p), 25, COSTS)
        * price
    )
    share = (price * noise**2).min(axis=1) ** (1 if p == np.inf else p / (p + 2))
    assert spend[np.arange(25), (price * noise**2).argmin(axis=1)].sum() > 0.999e6
    np.testing.assert_allclose(spend.sum(axis=1) / 1e6, share / share.sum(), rtol=0.02)
    oracle = published.oracle_allocation(noise**2, price, 1e6, p)
    np.testing.assert_allclose((oracle * price).sum(axis=1) / 1e6, share / share.sum(), rtol=0.005)
    errors = np.sqrt(1 / (oracle / noise**2).sum(axis=1))
    assert np.linalg.norm(errors, p) == pytest.approx(
        published.error_floor(noise**2, price, 1e6, p), rel=0.005
    )


def test_variances_match_a_dense_normal_model():
    rng = np.random.default_rng(0)
    noise, bias_variance, slope, weight = (
        rng.uniform(0.2, 1, 3),
        rng.uniform(0.1, 0.5, 3),
        np.array([1, 0.6, 1.4]),
        np.array([1.0, 0, 0]),
    )
    prior = 2 * np.outer(slope, slope) + np.diag(bias_variance)

    def dense(calls):
        return weight @ np.linalg.inv(np.linalg.inv(prior) + np.diag(calls / noise)) @ weight

    none, calls = np.zeros((1, 3)), np.array([[1, 0, 4]])
    theory = ScoreVariance(
        np.array([0.5]), none, noise[None], bias_variance[None], slope, weight
    ).after(calls)
    assert theory.variance()[0] == pytest.approx(dense(calls[0]))
    drops = [dense(calls[0]) - dense(calls[0] + step) for step in 3 * np.eye(3)]
    np.testing.assert_allclose(theory.drops(none, 3, slice(None))[1][0], drops)


def test_small_budgets_and_decimal_prices():
    posterior = known_noise([0.01, 1, 1, 1, 1], np.ones((5, 1)))
    plan = jb.allocate(posterior, {"a": 0.1}, 0.3)
    assert plan["calls"].tolist() == [1, 1, 1]
    assert "i000" not in set(plan["item"])
    with pytest.warns(jb.JudgeBudgetWarning, match="buys no call"):
        assert jb.allocate(posterior, {"a": 0.1}, 0.05).empty


def test_disagreeing_judges_are_all_asked(score_fit):
    plan = jb.allocate(score_fit, COSTS, 20_000)
    assert len(plan) == 180
    assert 19_995 < plan["cost"].sum() <= 20_000


@pytest.mark.parametrize(
    ("costs", "budget", "p", "message"),
    [({"z": 1}, 5, 2, "No price for judge 'a'"), (COSTS, 5, 0.5, "p must")]
    + [(COSTS | {"b": bad}, 5, 2, "judge 'b'") for bad in (0, -1, math.nan)]
    + [(COSTS, bad, 2, "budget") for bad in (0, -1, math.nan, math.inf)],
)
def test_bad_money_is_named(score_fit, costs, budget, p, message):
    with pytest.raises(jb.JudgeBudgetError, match=message):
        jb.allocate(score_fit, costs, budget, p)


def test_a_dear_judge_of_unknown_leniency_is_tried():
    pilot = score_table(0, 40)[0].query("judge == 'a'")
    plan = jb.allocate(
        jb.ScoreModel().fit(pilot, judges=["b"], random_seed=0), {"a": 1, "b": 60}, 200
    )
    assert "b" in set(plan["judge"])


def test_the_papers_pilot_sizes():
    log, costs = math.log(4 * 10_000 / 0.05), np.full(10, 0.02)
    sizes = [
        published.EstIvwe(*args).pilot_calls(1000, costs, 0.02 * 9e7)
        for args in ((2,), (1,), (2, "gaussian"))
    ]
    assert sizes == [
        math.ceil(1.8e8 ** (1 / 3) * log ** (2 / 3)),
        9e7 / 2 / 10_000,
        1 + math.ceil(16 * log),
    ]
    assert published.EstIvwe(1).pilot_calls(1000, costs, 0.02 * 1e9) == math.ceil(
        2**0.25 * log**0.625 * 1e9**0.375
    )
    with pytest.raises(jb.JudgeBudgetError, match="at least 420"):
        published.EstIvwe().pilot_calls(1000, costs, 400)


@pytest.mark.parametrize("pooled", [False, True])
def test_est_ivwe_nears_the_floor_with_a_large_budget(pooled):
    rng = np.random.default_rng(0)
    variances, costs = rng.uniform(0.005, 0.2, (600, 3)), np.array([1, 1.5, 0.7])

    def sample(calls):
        sums = rng.normal(0, np.sqrt(calls * variances))
        return sums, sums**2 / np.maximum(calls, 1) + variances * rng.chisquare(
            np.maximum(calls - 1, 1)
        )

    errors = published.EstIvwe(pooled=pooled).run(sample, 600, costs, 1e11)
    assert np.linalg.norm(errors) == pytest.approx(
        published.error_floor(variances, costs, 1e11), rel=0.1
    )


@pytest.mark.parametrize("p", [1, 2, 5, np.inf])
def test_expected_error_matches_simulation(p):
    rng = np.random.default_rng(0)
    sd = rng.uniform(0.5, 2, 20)
    errors = np.abs(rng.normal(0, sd, (20_000, 20)))
    simulated = errors.max(axis=1).mean() if p == np.inf else np.mean(errors**p) ** (1 / p)
    assert expected_error(sd**2, p) == pytest.approx(simulated, rel=0.01)


def test_the_planner_inverts_a_closed_form():
    posterior = known_noise(np.full(40, 0.5), np.ones((40, 1)))
    assert jb.error_for_budget(posterior, {"a": 2}, 2 * 40 * 96)["error"].tolist() == pytest.approx(
        [0.5, 0.1], rel=1e-3
    )
    assert jb.budget_for_error(posterior, {"a": 2}, 0.1) == pytest.approx(2 * 40 * 96, rel=0.02)
    assert jb.budget_for_error(posterior, {"a": 2}, 0.6) == 0


def test_the_planner_says_when_calls_cannot_reach_the_target():
    table = score_table(0, 10, disagreement=0, offset=0)[0].assign(score=4.0)
    posterior = jb.ScoreModel((1, 5), True, likelihood="normal").fit(table, random_seed=0)
    with pytest.warns(jb.JudgeBudgetWarning, match="cannot reach"):
        assert jb.budget_for_error(posterior, COSTS, 0.01) == math.inf


def test_group_means_match_the_closed_form():
    from scipy.stats import norm
    from simulate import independent_qualities

    posterior = independent_qualities([1, 2, 1, 1], 1, name="score", draws=40_000)
    groups = pd.Series(list("xxyy"), names(4))
    means = jb.group_means(posterior, groups)
    np.testing.assert_allclose(means[["mean", "sd"]], [[1.5, 0.5**0.5], [1, 0.5**0.5]], atol=0.02)
    assert jb.compare_groups(posterior, groups).loc[("x", "y"), "p_better"] == pytest.approx(
        norm.cdf(0.5), abs=0.01
    )
