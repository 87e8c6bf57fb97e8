import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from simulate import score_table, vote_table

import judgebudget as jb

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        reason = "needs the real data sets in ../shared/data"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def score_fit():
    return jb.ScoreModel().fit(score_table(0)[0], random_seed=0)


@pytest.fixture(scope="session")
def rank_fit():
    votes, items, _ = vote_table(0)
    return jb.BradleyTerry(["length"]).fit(votes, items, random_seed=0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
