"""Each check fires once and stays quiet once."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from simulate import independent_qualities, names, score_table, vote_table, votes_of

import judgebudget as jb


def statuses(posterior):
    return jb.diagnose(posterior).set_index("check")["status"]


def ranked(votes, items=None, **settings):
    return jb.BradleyTerry(**settings).fit(votes, items, random_seed=0)


def scored(table, **settings):
    return jb.ScoreModel(**settings).fit(table, random_seed=0)


def test_sound_fits_are_quiet():
    votes = pd.concat([vote_table(s, size=2000, judge=j, world=0)[0] for s, j in enumerate("ab")])
    chains = dict.fromkeys(["r_hat", "ess", "divergences", "energy", "reference_fit"], "n/a")
    for posterior, other in (
        (ranked(votes), {}),
        (
            scored(score_table(0, 100, disagreement=0, offset=0)[0], judges_agree=True),
            {"bias_identification": "n/a"},
        ),
    ):
        found = statuses(posterior)
        assert found[found != "ok"].to_dict() == chains | other


def sampled(stuck):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 500)).cumsum(axis=1) if stuck else rng.normal(size=(4, 500))
    dims = ("chain", "draw")
    stats = xr.Dataset(
        {"diverging": (dims, rng.random((4, 500)) < 0.05 * stuck), "energy": (dims, values)}
    )
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset({"x": (dims, values)}), "sample_stats": stats}
    )


def test_checks_on_chains():
    assert statuses(sampled(False)).tolist() == ["ok"] * 4 + ["n/a"] * 8
    assert statuses(sampled(True))[:4].tolist() == ["fail"] * 4
    assert statuses(sampled(False).isel(chain=[0]))["r_hat"] == "n/a"


def circular():
    return votes_of(
        *[(a, b, "first") for a, b in ("xy", "yz", "zx")] * 30,
        *[(b, a, "second") for a, b in ("xy", "yz", "zx")] * 30,
    )


def unbeaten():
    votes = votes_of(*[(a, b, "first") for a, b in ("wx", "wy", "wz", "xy", "yz", "zx")] * 2)
    return ranked(votes, position=False, priors={"quality": jb.Prior("Normal", sigma=20)})


def quirky():
    return pd.concat([vote_table(s, size=2000, judge=j)[0] for s, j in enumerate("abc")])


def failing():
    table = score_table(0, 20)[0]
    return table.assign(score=table["score"].mask(table.index % 9 == 0))


def unconverged():
    posterior = ranked(vote_table(0)[0])
    posterior["laplace"].attrs["converged"] = 0
    return posterior


@pytest.mark.parametrize(
    ("check", "status", "fit"),
    [
        ("laplace_convergence", "fail", unconverged),
        (
            "laplace_importance",
            "warn",
            lambda: ranked(
                vote_table(0, 30, 60)[0], priors={"quality": jb.Prior("Normal", sigma=10)}
            ),
        ),
        ("laplace_importance", "warn", unbeaten),
        ("predictive", "warn", lambda: ranked(circular(), deterministic=False)),
        (
            "predictive",
            "warn",
            lambda: ranked(vote_table(0, position=2)[0].assign(order_known=False).iloc[::1]),
        ),
        ("predictive", "warn", lambda: scored(score_table(0)[0], judges_agree=True)),
        (
            "prior_sensitivity",
            "warn",
            lambda: ranked(
                vote_table(0, 8, 40)[0], priors={"quality": jb.Prior("Normal", sigma=0.2)}
            ),
        ),
        (
            "connectivity",
            "fail",
            lambda: ranked(votes_of(("w", "x", "first"), ("y", "z", "second"))),
        ),
        ("connectivity", "warn", lambda: ranked(vote_table(0)[0], names(16))),
        ("bias_identification", "warn", lambda: ranked(*vote_table(0)[:2], covariates=["length"])),
        (
            "bias_identification",
            "warn",
            lambda: ranked(votes_of(*[("base", x, w) for x in "xyz" for w in ("first", "second")])),
        ),
        ("judge_agreement", "warn", lambda: ranked(quirky())),
        ("judge_agreement", "warn", lambda: scored(score_table(0, disagreement=0.6)[0])),
        ("judge_agreement", "fail", lambda: scored(score_table(0)[0], judges_agree=True)),
        ("failure_rate", "fail", lambda: scored(failing())),
    ],
)
def test_a_check_fires(check, status, fit):
    assert statuses(fit())[check] == status


def test_the_audit_shows_the_uncorrected_top_k():
    votes, items, _ = vote_table(0, size=3000, sway=2)
    audit = jb.audit_bias(ranked(votes, items, covariates=["length"]), 4)
    assert audit.effects["identified_by"].tolist() == ["data", "prior"]
    position = audit.effects.loc["cheap", "position"]
    assert position["lower"] < 0.5 < position["upper"]
    assert set(audit.ranking.query("rank_uncorrected <= 4").index) == set(
        jb.top_k(ranked(votes), 4).index[:4]
    )
    assert "in place of" in audit.warning
    anchored = pd.concat([votes, vote_table(1, size=50, sway=0, judge="human", world=0)[0]])
    audit = jb.audit_bias(ranked(anchored, items, covariates=["length"], reference="human"), 4)
    assert (audit.effects.loc[("cheap", "length"), "identified_by"], audit.warning) == (
        "reference",
        None,
    )


def test_compare_fits_gives_a_plain_verdict(rank_fit, score_fit):
    means = np.linspace(0, 3, 10)
    truth = independent_qualities(means, 1)
    assert jb.compare_fits(independent_qualities(means, 1, draws=500), truth).agree
    narrow = jb.compare_fits(independent_qualities(means, 0.4), truth)
    assert narrow.variables.loc["quality", "median_sd_ratio"] == pytest.approx(0.4)
    assert "too narrow; the decision changes" in narrow.verdict
    with pytest.raises(jb.JudgeBudgetError, match="different data"):
        jb.compare_fits(rank_fit, score_fit)
