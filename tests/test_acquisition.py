import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from simulate import independent_qualities, vote_table, votes_of

import judgebudget as jb
from judgebudget.acquisition.rules import RULES, Candidates
from judgebudget.acquisition.sampling import fair_sample


def unordered(pairs):
    return [frozenset(pair) for pair in zip(pairs["first"], pairs["second"])]


def test_top_k_matches_the_closed_form():
    table = jb.top_k(
        independent_qualities([0, 1, -50], 1, "skill", "player", 40_000), 1, var_name="skill"
    )
    assert table.index.tolist() == ["i001", "i000", "i002"]
    assert table.columns.tolist() == [
        "p_top_k",
        "mean",
        "sd",
        "lower",
        "upper",
        "rank_lower",
        "rank_upper",
    ]
    assert table["p_top_k"].iloc[0] == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.01)
    assert table["upper"].iloc[0] == pytest.approx(2.645, abs=0.04)
    assert table[["rank_lower", "rank_upper"]].to_numpy().tolist() == [[1, 2], [1, 2], [3, 3]]


@pytest.mark.parametrize("k", [0, 15, 16, 2.5])
def test_a_bad_k(rank_fit, k):
    for decide in (jb.top_k, jb.next_pairs):
        with pytest.raises(jb.JudgeBudgetError, match="k "):
            decide(rank_fit, k)


def test_the_boundary_rule_is_the_published_formula(rank_fit):
    pair = jb.next_pairs(rank_fit, 3, rule="boundary", random_seed=0).iloc[0]
    mean, cov = (rank_fit["laplace"][name].to_numpy() for name in ("mean", "cov"))
    view = mean[:15] + mean[15] * rank_fit["constant_data"]["form_x"].to_numpy()[:, 0]
    p = expit(view[:, None] - view + mean[16])
    variance = np.diag(cov)[:15, None] + np.diag(cov)[:15] - 2 * cov[:15, :15]
    entropy = stats.bernoulli.entropy(jb.top_k(rank_fit, 3)["p_top_k"].sort_index())
    value = p * (1 - p) * variance * (entropy[:, None] + entropy)
    value, (a, b) = (value + value.T) / 2, (int(pair[side][1:]) for side in ("first", "second"))
    assert pair["value"] == pytest.approx(value[a, b], rel=0.15)
    assert value[a, b] > 0.85 * value.max()


@pytest.mark.parametrize("rule", ["value", "boundary"])
def test_rules_ask_at_the_cut(rule):
    posterior = independent_qualities([9, 1.1, 0.9, -6, -6.1], [0.5, 0.5, 0.5, 1, 1])
    assert unordered(jb.next_pairs(posterior, 2, rule=rule, random_seed=0)) == [{"i001", "i002"}]
    assert unordered(jb.next_pairs(posterior, 2, rule="global", random_seed=0)) == [
        {"i003", "i004"}
    ]


@pytest.mark.parametrize("rule", RULES)
def test_batches_repeat_no_pair_and_shuffle_the_order(rank_fit, rule):
    pairs = jb.next_pairs(rank_fit, 3, 500, rule=rule, random_seed=0)
    assert len(set(unordered(pairs))) == len(pairs) == 105
    assert 0.35 < (pairs["first"] < pairs["second"]).mean() < 0.65
    assert pairs.equals(jb.next_pairs(rank_fit, 3, 500, rule=rule, random_seed=0))


def test_round_robin_shows_every_item_before_any_twice():
    pairs = jb.next_pairs(
        independent_qualities(np.zeros(10), 1), 2, 5, rule="round_robin", random_seed=0
    )
    assert pairs[["first", "second"]].stack().nunique() == 10


def test_pending_pairs_and_repeat_limits(rank_fit):
    out = jb.next_pairs(rank_fit, 3, 8, random_seed=0)
    assert not set(unordered(out)) & set(
        unordered(jb.next_pairs(rank_fit, 3, 8, pending=out, random_seed=0))
    )
    fresh = jb.next_pairs(rank_fit, 3, 100, max_repeats=1, random_seed=0)
    assert len(fresh)
    assert fresh.merge(vote_table(0)[0], on=["first", "second"]).empty


def test_a_block_update_equals_single_ones():
    root = np.random.default_rng(0).normal(size=(7, 7))
    one, block = (
        Candidates(np.arange(7) / 5, root @ root.T, np.arange(3), *[None] * 3, np.zeros(3))
        for _ in range(2)
    )
    pairs = np.array([[0, 1, 0], [2, 1, 0], [0, 1, 0]])
    for pair in pairs:
        one.expect(*pair[:, None])
    block.expect(*pairs.T)
    np.testing.assert_allclose(one.cov, block.cov, atol=1e-10)


def test_value_buys_the_reference_only_when_it_is_worth_its_price():
    cheap, items, _ = vote_table(1, size=3000)
    votes = pd.concat([cheap, vote_table(2, size=3, sway=0, judge="human", world=1)[0]])
    posterior = jb.BradleyTerry(["length"], reference="human").fit(votes, items, random_seed=0)
    for price, judge in ((5, "human"), (1e5, "cheap")):
        assert set(
            jb.next_pairs(posterior, 3, 3, costs={"cheap": 1, "human": price}, random_seed=0)[
                "judge"
            ]
        ) == {judge}


def test_many_items_are_shortlisted_near_the_cut():
    posterior = independent_qualities(np.linspace(0, 60, 600), 0.5, draws=1000)
    pairs = jb.next_pairs(posterior, 300, 10, random_seed=0)
    assert pairs[["first", "second"]].stack().between("i280", "i320").all()


def test_win_rates():
    rates = jb.win_rates(votes_of(("x", "y", "first"), ("y", "x", "tie"), ("y", "z", "first")))
    assert rates["win_rate"].to_dict() == {"x": 0.75, "y": 0.5, "z": 0}


@pytest.mark.parametrize("spread_over", [None, np.arange(14.0)])
def test_a_fair_sample_gives_every_group_the_same_chance(spread_over):
    group = np.repeat(np.arange(5), [1, 1, 2, 4, 6])
    rng = np.random.default_rng(0)
    samples = [group[fair_sample(group, 2, rng, spread_over=spread_over)] for _ in range(600)]
    assert all(len(set(sample)) == 2 for sample in samples)
    assert np.bincount(np.ravel(samples)) / 600 == pytest.approx([0.4] * 5, abs=0.06)
    assert sorted(fair_sample(group, 99, rng)) == list(range(14))
