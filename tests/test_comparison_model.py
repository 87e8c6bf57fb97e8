import arviz as az
import choix
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy.special import expit
from simulate import names, vote_table, votes_of

import judgebudget as jb
from judgebudget.models.comparisons.regression import Regression

FLAT = jb.Prior("Flat")


def mean_of(posterior, name):
    return posterior["posterior"][name].mean(("chain", "draw")).to_numpy()


def sd_of(model, votes, items=None):
    return jb.top_k(model.fit(votes, items, random_seed=0), 1)["sd"].mean()


@pytest.mark.parametrize("home", [False, True])
def test_baseball_matches_the_published_fit(data, home):
    model = jb.BradleyTerry(
        position=home, priors={"quality": FLAT} | ({"position_bias": FLAT} if home else {})
    )
    posterior = model.fit(data / "tidy" / "baseball" / "comparisons.csv")
    mean, cov = (posterior["laplace"][name].to_numpy() for name in ("mean", "cov"))
    terms = [*posterior["posterior"]["item_id"].to_numpy(), "at.home"]
    published = pd.read_csv(data / "tidy" / "baseball" / "published.csv")
    for row in published[published["model"] == "baseball" + "_home" * home].itertuples():
        contrast = np.eye(len(mean))[terms.index(row.term)]
        contrast[terms.index("Baltimore")] -= row.term != "at.home"
        assert contrast @ mean == pytest.approx(row.estimate, abs=1e-3)
        assert np.sqrt(contrast @ cov @ contrast) == pytest.approx(row.se, abs=1e-3)


def test_without_covariates_it_matches_choix():
    votes = vote_table(1)[0]
    pairs = np.column_stack([votes[side].str[1:].astype(int) for side in ("first", "second")])
    pairs = np.where((votes["winner"] == "first").to_numpy()[:, None], pairs, pairs[:, ::-1])
    posterior = jb.BradleyTerry(position=False, priors={"quality": FLAT}).fit(votes)
    np.testing.assert_allclose(
        jb.top_k(posterior, 1)["mean"].sort_index(),
        choix.ilsr_pairwise(15, pairs.tolist()),
        atol=1e-4,
    )


def test_density_and_derivatives_match_pymc():
    """With a reference, two other judges and ties, so that every term is present."""
    cheap, items, _ = vote_table(2, 5, 30)
    others = [
        vote_table(3 + s, 5, 15, judge=j, world=2)[0] for s, j in enumerate(["dear", "human"])
    ]
    votes = pd.concat([cheap, *others], ignore_index=True)
    votes = votes.assign(
        winner=votes["winner"].mask(votes.index % 7 == 0, "tie"), weight=1 + votes.index % 3 / 2
    )
    model = jb.BradleyTerry(
        ["length"], reference="human", priors={"quality": jb.Prior("Normal", mu=[0] * 5, sigma=2)}
    )
    graph, data = model.build(votes, items), model.prepare(model.tidy(votes), items, ())
    regression = Regression(data, model.all_priors(data))
    spread, at, logp = 0.3, regression.index, graph.compile_logp(mode="FAST_COMPILE")
    coefs, log_sharpness = np.array([0.6, 0.4, -0.8]), np.log([0.7, 1.2, 1])
    regression.set_scales(np.r_[np.log([spread] * 3), coefs, log_sharpness])

    def pymc_density(z):
        shared, quirks = z[at["shared_view"]], z[at["quirk"]]
        residual = z[at["quality"]] - coefs @ np.vstack([shared, quirks])
        deviations = dict(zip(["quirk_z_0", "quirk_z_1", "residual_z"], [*quirks, residual]))
        point = graph.initial_point() | {
            "shared_view_base_free": shared,
            "quality_coef": z[at["quality_coef"]],
            "bias_coef_free": z[at["bias_coef"]],
            "position_bias": z[at["position_bias"]],
            "sharpness_free_log__": log_sharpness,
            "quirk_spread_free_log__": np.log([spread, spread, 1]),
            "residual_spread_log__": np.log(spread),
            "shared_coef": coefs[0],
            "judge_coef_free": np.r_[coefs[1:], 0],
        }
        point |= {f"{name}_zerosum__": d @ to_free / spread for name, d in deviations.items()}
        # The graph's deviations sum to zero, and Laplace's have a mean that no verdict sees.
        return logp(point) - sum(d.sum() ** 2 for d in deviations.values()) / 10 / spread**2

    to_free = (
        graph.rvs_to_transforms[graph["quirk_z_0"]]
        .forward(pt.as_tensor(np.eye(5) - 0.2))
        .eval(mode="FAST_COMPILE")
    )
    z, *directions = np.random.default_rng(0).normal(0, 0.5, (4, regression.size))
    gradient, curvature = regression.derivatives(z)
    for d in directions:
        down, here, up, far = (pymc_density(z + step * d) for step in (-1e-3, 0, 1e-3, 1))
        assert far - here == pytest.approx(regression.value(z + d) - regression.value(z))
        assert (up - down) / 2e-3 == pytest.approx(gradient @ d, rel=1e-4)
        assert (2 * here - up - down) / 1e-6 == pytest.approx(d @ curvature @ d, rel=1e-4)


@pytest.mark.parametrize("reference", [None, "c"])
def test_the_scales_gradient_is_that_of_the_laplace_marginal(reference):
    votes = pd.concat([vote_table(s, 6, 80, judge=j, world=0)[0] for s, j in enumerate("abc")])
    model = jb.BradleyTerry(reference=reference)
    data = model.prepare(model.tidy(votes), None, ())
    regression = Regression(data, model.all_priors(data))

    def at(scales):
        regression.set_scales(scales)
        z, factor, _ = regression.newton(np.zeros(regression.size), 1e-20)
        prior = sum(density(scales[part])[0].sum() for part, density in regression.scales.values())
        volume = np.log(regression.prior.precision).sum() / 2 - np.log(np.diag(factor.lower)).sum()
        return regression.value(z) + volume + prior, z, factor.covariance()

    scales = np.random.default_rng(0).normal(-0.2, 0.4, regression.n_scales)
    steps = 1e-5 * np.eye(len(scales))
    numeric = [(at(scales + step)[0] - at(scales - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(
        regression.scale_step(*at(scales)[1:], scales)[0], numeric, atol=1e-5
    )


def test_intervals_cover():
    covered = []
    for seed in range(120):
        votes, items, truth = vote_table(seed, 20, 500)
        table = jb.top_k(
            jb.BradleyTerry(["length"]).fit(votes, items, draws=10, random_seed=0), 5
        ).sort_index()
        covered.append(truth.between(table["lower"], table["upper"]).mean())
    assert 0.87 <= np.mean(covered) <= 0.93


def test_covariate_units_change_nothing(rank_fit):
    votes, items, _ = vote_table(0)
    other = jb.BradleyTerry(["length"]).fit(
        votes, items.assign(length=items["length"] * 1e6 + 5), random_seed=0
    )
    np.testing.assert_allclose(mean_of(other, "bias_coef"), mean_of(rank_fit, "bias_coef"))


def test_weights_ties_and_probabilities_are_fractions_of_wins():
    base = [("x", "y", "first"), ("y", "z", "second")]
    tables = [
        votes_of(*base, *[("x", "z", "first")] * 2, *[("x", "z", "second")] * 2),
        votes_of(*base, *[("x", "z", "tie")] * 4),
        votes_of(*base, ("x", "z", "tie")).assign(weight=[1, 1, 4]),
        votes_of(*base, *[("x", "z", None)] * 4).assign(p_first=[1, 0, 0.2, 0.8, 0.4, 0.6]),
    ]
    split, ties, weighted, chances = (jb.BradleyTerry().fit(t)["laplace"]["cov"] for t in tables)
    np.testing.assert_allclose(weighted, ties, atol=1e-9)
    np.testing.assert_allclose(chances, split, atol=1e-9)
    assert ties[0, 0] < split[0, 0]


def test_groups_that_never_met():
    votes = votes_of(
        *[
            ("a", "b", "first"),
            ("b", "a", "second"),
            ("c", "d", "first"),
            ("d", "c", "second"),
            ("a", "b", "second"),
            ("c", "d", "second"),
        ]
        * 20
    )
    with pytest.warns(jb.JudgeBudgetWarning, match=r"\['a', 'b'\]; \['c', 'd'\]"):
        posterior = jb.BradleyTerry().fit(votes, random_seed=0)
    a, b, c, _ = posterior["posterior"]["quality"].to_numpy()[0].T
    assert (a - c).std() > 2 * (a - b).std()
    for rule in ("value", "boundary"):
        pair = jb.next_pairs(posterior, 1, rule=rule, random_seed=0).iloc[0]
        assert (pair["first"] in "ab") != (pair["second"] in "ab")


@pytest.mark.parametrize(
    "rows", [[("a", "b", "first")], [("a", "b", "first"), ("c", "a", "second")] * 3]
)
def test_an_unbeaten_item_is_first_with_a_finite_interval(rows):
    best = jb.top_k(jb.BradleyTerry().fit(votes_of(*rows), random_seed=0), 1).iloc[0]
    assert best.name == "a"
    assert -5 < best["lower"] < best["mean"] < best["upper"] < 6
    assert best["upper"] - best["lower"] > 1


def test_ten_ties():
    posterior = jb.BradleyTerry().fit(
        votes_of(*[("x", "y", "tie")] * 9, ("x", "y", "tie (bothbad)"))
    )
    np.testing.assert_allclose(jb.top_k(posterior, 1)["mean"], 0, atol=1e-9)
    assert posterior["constant_data"]["row_count"].sum() == 10


def test_an_item_against_itself_informs_position_alone():
    posterior = jb.BradleyTerry().fit(
        votes_of(*[("x", "x", "first")] * 20, ("x", "x", "second")), ["x", "y"], random_seed=0
    )
    assert mean_of(posterior, "position_bias")[0] > 1.5
    np.testing.assert_allclose(jb.top_k(posterior, 1)["mean"], 0, atol=1e-9)


def test_anchors_keep_length_that_is_quality():
    cheap, items, truth = vote_table(4, 30, 2000, sway=0, link=0.8)
    human = vote_table(5, 30, 150, sway=0, link=0.8, judge="human", world=4)[0]
    errors = [
        (
            jb.top_k(
                jb.BradleyTerry(["length"], reference=ref).fit(votes, items, random_seed=0), 5
            )["mean"]
            - truth
        ).std()
        for ref, votes in ((None, cheap), ("human", pd.concat([cheap, human])))
    ]
    assert errors[1] < errors[0] / 2


def test_forms_of_one_item_identify_the_bias():
    rng = np.random.default_rng(0)
    quality = np.tile(np.linspace(-1.5, 1.5, 8), 2)
    length = quality + np.repeat([0, 2], 8)
    items = pd.DataFrame(
        {"item": names(16), "form_of": np.tile(list("abcdefgh"), 2), "length": length}
    )
    a, b = rng.integers(16, size=(2, 4000))
    p = expit(quality[a] - quality[b] + 0.5 * (length[a] - length[b]))
    votes = pd.DataFrame(
        {"first": names(16)[a], "second": names(16)[b], "p_first": 1.0 * (rng.random(4000) < p)}
    )
    posterior = jb.BradleyTerry(["length"]).fit(votes, items, random_seed=0)
    effect = jb.audit_bias(posterior).effects.loc["judge", "length"]
    assert (effect["identified_by"], effect["per_unit"]) == ("data", pytest.approx(0.5, abs=0.06))
    assert jb.top_k(posterior, 2).index[:2].tolist() == ["h", "g"]
    assert jb.next_pairs(posterior, 2, 5, random_seed=0)["first"].isin(items["item"]).all()


def test_sharpness_is_recovered():
    rng, quality = np.random.default_rng(0), np.linspace(-1.5, 1.5, 12)
    a, b, judge = *rng.integers(12, size=(2, 8000)), rng.integers(2, size=8000)
    p = expit(np.array([1, 2])[judge] * (quality[a] - quality[b]))
    votes = pd.DataFrame(
        {"first": a, "second": b, "judge": judge, "p_first": 1.0 * (rng.random(8000) < p)}
    )
    soft, sharp = mean_of(jb.BradleyTerry().fit(votes, random_seed=0), "sharpness")
    assert sharp / soft == pytest.approx(2, abs=0.2)
    regressed = jb.BradleyTerry(reference="0").fit(votes, random_seed=0)
    assert mean_of(regressed, "shared_coef") == pytest.approx(0.5, abs=0.05)


def test_verdicts_that_never_change_count_once():
    votes = vote_table(6)[0].drop_duplicates(["first", "second"])
    repeated, once = pd.concat([votes] * 10), sd_of(jb.BradleyTerry(), votes)
    assert sd_of(jb.BradleyTerry(), repeated) == pytest.approx(once)
    assert sd_of(jb.BradleyTerry(deterministic=False), repeated) < once / 2


def test_verdicts_on_one_prompt_do_not_pass_for_independent():
    covered = {True: [], False: []}
    for seed in range(25):
        rng = np.random.default_rng(seed)
        answers, (a, b), prompt = (
            rng.normal(0, 0.8, (12, 10)),
            rng.integers(10, size=(2, 3000)),
            rng.integers(12, size=3000),
        )
        won = rng.random(3000) < expit(answers[prompt, a] - answers[prompt, b])
        votes = pd.DataFrame({"first": a, "second": b, "prompt": prompt, "p_first": 1.0 * won})[
            a != b
        ]
        for grouped, shares in covered.items():
            model = jb.BradleyTerry(group_prompts=grouped, priors={"quality": FLAT})
            table = jb.top_k(model.fit(votes, draws=10, random_seed=0), 1)
            shares.append((table["lower"] * table["upper"] < 0).mean())
    assert np.mean(covered[False]) < 0.6
    assert 0.84 < np.mean(covered[True]) < 0.96


def test_loo_says_whether_a_covariate_earns_its_place():
    votes, rng = vote_table(7, sway=0)[0], np.random.default_rng(0)
    won = (votes["winner"] == "first").to_numpy()
    votes = votes.assign(first_length=rng.normal(won, 1), second_length=rng.normal(~won, 1))
    options = {"log_likelihood": True, "posterior_predictive": True, "random_seed": 0}
    fits = {
        name: jb.BradleyTerry(covariates).fit(votes, **options)
        for name, covariates in (("plain", []), ("length", ["length"]))
    }
    assert az.compare(fits).index[0] == "length"
    assert fits["length"]["posterior_predictive"]["p_first"].mean() == pytest.approx(
        won.mean(), abs=0.02
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariates": ["charm"]}, "No covariate 'charm'"),
        ({"reference": "human"}, "not among the judges"),
        (
            {"covariates": ["length"], "priors": {"bias_coef": jb.Prior("Horseshoe")}},
            "method='nuts'",
        ),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(jb.JudgeBudgetError, match=message):
        jb.BradleyTerry(**arguments).fit(*vote_table(0)[:2])


def test_too_many_items_are_refused():
    with pytest.raises(jb.JudgeBudgetError, match="above the limit"):
        jb.BradleyTerry().fit(pd.DataFrame({"first": range(50_000), "second": 0, "winner": "tie"}))


@pytest.mark.parametrize("size", [900, 30_000])
def test_the_quick_start_of_a_large_fit_changes_no_answer(size, monkeypatch):
    votes, items, _ = vote_table(0, 600, size)
    model = jb.BradleyTerry(["length"])
    quick = model.fit(votes, items, draws=10)["laplace"]
    monkeypatch.setattr("judgebudget.models.comparisons.start.LARGE", np.inf)
    plain = model.fit(votes, items, draws=10)["laplace"]
    assert quick.attrs["converged"]
    assert abs((quick["quality_mean"] - plain["quality_mean"]) / plain["quality_sd"]).max() < 0.03
    np.testing.assert_allclose(quick["quality_sd"], plain["quality_sd"], rtol=0.03)
