import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from simulate import marginal_of, names, score_table

import judgebudget as jb

MEANINGS = [{}, {"judges_agree": True}, {"reference": "a"}]


@pytest.mark.parametrize("meaning", MEANINGS)
def test_derivatives_match_finite_differences(meaning):
    marginal = marginal_of(
        jb.ScoreModel(**meaning), score_table(1, 20)[0].sample(frac=0.7, random_state=0)
    )
    x = marginal.mode().x + 0.05
    _, gradient, hessian = marginal(x)
    pairs = [(marginal(x + step), marginal(x - step)) for step in 1e-4 * np.eye(len(x))]
    scale = np.sqrt(np.abs(np.diag(hessian)))
    assert (
        np.abs((gradient - [(up[0] - down[0]) / 2e-4 for up, down in pairs]) / scale).max() < 0.05
    )
    if "reference" in meaning:  # The labels' Hessian is an expected one, which NUTS checks.
        judges, steps = marginal.judges, 1e-4 * np.eye(len(x))
        hessian, pairs = judges(x)[2], [(judges(x + step), judges(x - step)) for step in steps]
    numeric = np.array([(up[1] - down[1]) / 2e-4 for up, down in pairs])
    assert np.abs((hessian - numeric) / np.outer(scale, scale)).max() < 0.05


@pytest.mark.parametrize("meaning", MEANINGS[:2])
def test_the_quadrature_integrates_the_pymc_density(meaning):
    """One item's latent variables are integrated out of PyMC's own density by Monte Carlo."""
    import pytensor
    from pytensor.graph import vectorize_graph

    table = pd.DataFrame({"item": "x", "judge": list("aaabb"), "score": [3, 4, 4, 5, 4]})
    priors = {
        "noise_level": jb.Prior("Gamma", alpha=3, beta=4),
        "score_spread": jb.Prior("HalfNormal", sigma=2),
    }
    model = jb.ScoreModel((1, 7), priors=priors, likelihood="normal", **meaning)
    graph, marginal, rng = model.build(table), marginal_of(model, table), np.random.default_rng(0)
    normal = rng.normal(size=(200_000, 4))
    latent = {
        "shared_score": 4 + 1.5 * normal[:, :1],
        "item_noise_z": normal[:, 1:2],
        "cell_noise_z": normal[:, None, 2:],
    }
    inputs = {
        v.name: v.type.clone(shape=(None, *v.type.shape))() if v.name in latent else v
        for v in graph.value_vars
    }
    batched = vectorize_graph(
        graph.logp(), {v: inputs[v.name] for v in graph.value_vars if v.name in latent}
    )
    logp = pytensor.function(
        list(inputs.values()), batched, mode="FAST_COMPILE", on_unused_input="ignore"
    )

    gaps = []
    for x in marginal.mode().x + rng.normal(0, 0.25, (4, marginal.linear.shape[1])):
        point = graph.initial_point() | latent
        for name, at in marginal.index.items():
            key = next(key for key in point if key.startswith(name))
            if key.endswith("zerosum__"):
                x[at] -= x[at].mean()
                point[key] = (
                    graph.rvs_to_transforms[graph[name]]
                    .forward(pytensor.tensor.as_tensor(x[at]))
                    .eval(mode="FAST_COMPILE")
                )
            else:
                point[key] = x[at]
        integral = logsumexp(
            logp(*(point[name] for name in inputs)) + 0.5 * (normal**2).sum(axis=1)
        )
        gaps.append(integral - marginal.value(x))
    assert np.ptp(gaps) < 0.03


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("meaning", MEANINGS)
def test_intervals_cover(meaning, whole):
    covered, spread = [], {"disagreement": 0, "offset": 0} if "judges_agree" in meaning else {}
    for seed in range(6):
        table, means = score_table(seed, 200, whole=whole, **spread)
        result = jb.estimates(jb.ScoreModel(**meaning).fit(table, random_seed=seed, draws=200))
        truth = means["a"] if "reference" in meaning else means.mean(axis=1)
        covered.append(truth.between(result["lower"], result["upper"]).mean())
    assert 0.87 <= np.mean(covered) <= 0.94


def test_noise_that_follows_the_item_alone_is_recovered():
    rng, (item, judge) = np.random.default_rng(0), np.divmod(np.arange(3000).repeat(2), 10)
    means = rng.normal(5, 1, (300, 1)) + rng.normal(0, 0.3, (300, 10))
    scores = rng.normal(means[item, judge], rng.lognormal(-0.7, 0.8, 300)[item])
    table = pd.DataFrame({"item": item, "judge": judge, "score": scores})
    posterior = jb.ScoreModel().fit(table, draws=200, random_seed=0)
    assert posterior["laplace"].attrs["converged"]
    assert posterior["posterior"]["item_noise_spread"].mean() == pytest.approx(0.8, abs=0.08)
    assert 0.05 < posterior["posterior"]["cell_noise_spread"].mean() < 0.2


def test_a_prior_too_narrow_for_the_quadrature_is_refused():
    priors = {"cell_noise_spread": jb.Prior("LogNormal", mu=np.log(1e-4), sigma=0.1)}
    with pytest.raises(jb.JudgeBudgetError, match="too close to zero"):
        jb.ScoreModel(priors=priors).fit(score_table(0, 20)[0])


def test_the_score_scale_changes_nothing():
    table = score_table(2, 20)[0]
    small, large = (
        jb.estimates(
            jb.ScoreModel((0, 12 * f)).fit(table.assign(score=table["score"] * f), random_seed=0)
        )
        / f
        for f in (1e-3, 1e4)
    )
    np.testing.assert_allclose(small[["mean", "sd"]], large[["mean", "sd"]], rtol=1e-3)


@pytest.mark.parametrize("meaning", MEANINGS)
@pytest.mark.parametrize("calls", [1, 5, 200])
def test_identical_scores_leave_a_finite_interval(meaning, calls):
    table = pd.DataFrame(
        [(item, judge, 4) for item in names(30) for judge in "ab"] * calls,
        columns=["item", "judge", "score"],
    )
    result = jb.estimates(jb.ScoreModel((1, 5), **meaning).fit(table, random_seed=0))
    assert result["mean"].between(3.9, 4.1).all()
    assert (result["upper"] - result["lower"]).between(1e-4, 1.5).all()


def test_a_judge_who_always_says_4_does_not_take_over():
    ratios = []
    for seed in range(8):
        table, means = score_table(seed)
        table.loc[table["judge"] == "c", "score"] = 4
        ours = jb.estimates(jb.ScoreModel().fit(table, random_seed=0))["mean"]
        truth, raw = means.assign(c=4).mean(axis=1), table.groupby("item")["score"].mean()
        ratios.append((ours - truth).std() / (raw - truth).std())
    assert np.mean(ratios) < 1.05


def test_empty_cells_single_scores_and_unseen_items():
    table = score_table(4, 30, calls=1)[0].sample(frac=0.6, random_state=0)
    result = jb.estimates(jb.ScoreModel().fit(table, items=names(33), random_seed=0))
    assert result["calls"].sum() == len(table)
    assert result["sd"][result["calls"] == 0].min() > result["sd"][result["calls"] > 0].max()
    assert jb.estimates(jb.ScoreModel().fit(table.head(1), random_seed=0))["sd"].iloc[0] > 0


def test_a_reference_calibrates_offsets_and_slopes():
    table, means = score_table(5, 200, disagreement=0.1, offset=0)
    cheap = table["judge"] != "a"
    table.loc[cheap, "score"] = 7 + 0.5 * (table["score"][cheap] - 5)
    posterior = jb.ScoreModel(reference="a").fit(
        table[cheap | (table["item"] < "i040")], random_seed=0
    )
    np.testing.assert_allclose(
        posterior["posterior"]["judge_slope"].mean(("chain", "draw")), [1, 0.5, 0.5], atol=0.06
    )
    assert np.sqrt(((jb.estimates(posterior)["mean"] - means["a"]) ** 2).mean()) < 0.3


def test_priors_are_used_or_refused():
    table = score_table(6, 10)[0]
    tight = jb.ScoreModel(priors={"judge_offset": jb.Prior("Normal", sigma=1e-3)}).fit(
        table, random_seed=0
    )
    assert abs(tight["posterior"]["judge_offset"]).max() < 0.01
    with pytest.raises(jb.JudgeBudgetError, match="method='nuts'"):
        jb.ScoreModel(priors={"judge_offset": jb.Prior("StudentT", nu=3)}).fit(table)
    with pytest.raises(jb.JudgeBudgetError, match=r"'offset'.*Known.*judge_offset"):
        jb.ScoreModel(priors={"offset": jb.Prior("Normal")})


@pytest.mark.parametrize(
    "arguments",
    [
        {"scale": (5, 1)},
        {"scale": 5},
        {"judges_agree": True, "reference": "a"},
        {"priors": {"noise_level": 1}},
    ],
)
def test_bad_settings(arguments):
    with pytest.raises(jb.JudgeBudgetError):
        jb.ScoreModel(**arguments)
