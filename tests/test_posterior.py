import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from simulate import independent_qualities, vote_table

import judgebudget as jb

FIXTURES = Path(__file__).parent / "fixtures"


def test_the_contract(score_fit, rank_fit):
    contract = [
        (
            score_fit,
            {"score": ("item_id",), "noise_sd": ("item_id", "judge"), "judge_offset": ("judge",)},
        ),
        (
            rank_fit,
            {
                "quality": ("item_id",),
                "bias_coef": ("judge", "covariate"),
                "position_bias": ("judge",),
            },
        ),
    ]
    for posterior, variables in contract:
        for name, dims in variables.items():
            assert posterior["posterior"][name].dims == ("chain", "draw", *dims)
        assert az.summary(posterior, kind="stats")["mean"].notna().all()


@pytest.mark.parametrize("covariates", [[], ["length"]])
def test_saving_and_loading_changes_no_decision(tmp_path, covariates):
    posterior = jb.BradleyTerry(covariates).fit(*vote_table(0)[:2], random_seed=0)
    posterior.to_netcdf(tmp_path / "fit.nc")
    loaded = jb.load_posterior(tmp_path / "fit.nc")
    for decide in (
        jb.diagnose,
        lambda p: jb.top_k(p, 3),
        lambda p: jb.next_pairs(p, 3, 5, random_seed=0),
    ):
        assert_frame_equal(decide(loaded), decide(posterior))


def test_posteriors_of_format_1_open():
    ranks, scores = (
        jb.load_posterior(FIXTURES / f"{name}_v1.nc") for name in ("comparisons", "scores")
    )
    assert jb.top_k(ranks, 2).index[0] == "i000"
    assert len(jb.next_pairs(ranks, 2, 3, random_seed=0)) == 3
    assert jb.estimates(scores)["calls"].sum() == 30
    assert jb.allocate(scores, {"cheap": 1}, 7)["calls"].sum() == 7
    assert all("n/a" not in jb.diagnose(fit)["status"][4:7].tolist() for fit in (ranks, scores))
    # Its priors were not those of today, which the check would scale.
    assert jb.diagnose(scores).set_index("check")["status"]["prior_sensitivity"] == "n/a"


def test_decisions_need_only_the_draws(score_fit, rank_fit):
    bare = [fit["posterior"].to_dataset().drop_attrs() for fit in (score_fit, rank_fit)]
    np.testing.assert_allclose(
        jb.estimates(bare[0])["mean"], jb.estimates(score_fit)["mean"], atol=0.03
    )
    assert jb.allocate(bare[0], dict.fromkeys("abc", 1), 50)["calls"].sum() == 50
    assert len(jb.next_pairs(bare[1], 3, 4, random_seed=0)) == 4


def test_edited_draws_outrank_stale_moments(rank_fit):
    flipped = rank_fit.copy(deep=True)
    flipped["posterior"]["quality"] = -flipped["posterior"]["quality"]
    assert jb.top_k(flipped, 1)["mean"].iloc[0] > 0
    some = rank_fit.sel(item_id=["i001", "i004", "i007"])
    assert set(jb.next_pairs(some, 1, 9, random_seed=0)["first"]) <= {"i001", "i004", "i007"}


def test_unexpected_dims_and_names_are_errors():
    draws = independent_qualities([0, 1, 2], 1)["posterior"].to_dataset()
    with pytest.raises(jb.JudgeBudgetError, match="'season'"):
        jb.top_k(draws.expand_dims(season=2), 1)
    with pytest.raises(jb.JudgeBudgetError, match="var_name"):
        jb.estimates(draws)


def test_a_laplace_fit_imports_neither_pymc_nor_matplotlib():
    code = """
import sys, judgebudget as jb, judgebudget.cli
assert "numpy" not in sys.modules
from simulate import score_table, vote_table
jb.next_pairs(jb.BradleyTerry().fit(vote_table(0)[0]), 3)
jb.allocate(jb.ScoreModel().fit(score_table(0)[0]), dict.fromkeys("abc", 1), 9)
print({"pymc", "pytensor", "matplotlib", "arviz"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=FIXTURES.parent,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "set()\n"
