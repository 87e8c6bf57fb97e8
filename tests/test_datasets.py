from http.server import SimpleHTTPRequestHandler

import pandas as pd
import pytest
from mock_server import serving
from pandas.testing import assert_frame_equal

import judgebudget as jb
from judgebudget import datasets


@pytest.fixture
def tidy(data, monkeypatch):
    monkeypatch.setenv("JUDGEBUDGET_DATA", str(data / "upstream"))
    return data / "tidy"


def assert_same_rows(loaded, expected):
    columns = expected.columns.tolist()
    loaded, expected = (
        t[columns].sort_values(columns, ignore_index=True) for t in (loaded, expected)
    )
    assert_frame_equal(loaded, expected, check_dtype=False)


@pytest.mark.parametrize("name", ["llmfao", "arena33k"])
def test_comparisons(tidy, name):
    assert_same_rows(
        getattr(datasets, f"load_{name}")().data,
        jb.read_comparisons(tidy / name / "comparisons.csv.gz"),
    )


def test_frontier(tidy):
    frontier = datasets.load_frontier()
    assert_same_rows(frontier.data, jb.read_scores(tidy / "frontier" / "scores.csv"))
    assert_same_rows(frontier.items, jb.read_items(tidy / "frontier" / "items.csv"))


def test_hanna(tidy):
    hanna = datasets.load_hanna("empathy")
    scores, people = (
        jb.read_scores(tidy / "hanna" / f"{name}.csv.gz") for name in ("scores", "human_scores")
    )
    expected = pd.concat([scores, people.assign(judge="human")]).query("criterion == 'empathy'")
    assert_same_rows(hanna.data, expected[["item", "judge", "score"]])
    assert_same_rows(hanna.items, jb.read_items(tidy / "hanna" / "items.csv").iloc[:, :4])


def test_downloads_are_checked_and_cached(data, tmp_path, monkeypatch):
    bodies = [
        b"tampered",
        (data / "upstream" / "frontier" / "frontier_api_scores.json").read_bytes(),
    ]

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    monkeypatch.delenv("JUDGEBUDGET_DATA", raising=False)
    monkeypatch.setattr(datasets.pooch, "os_cache", lambda _: tmp_path)
    with serving(Handler) as url:
        monkeypatch.setattr(datasets, "BASE_URL", url)
        with pytest.raises(jb.JudgeBudgetError, match="hash"):
            datasets.load_frontier()
        assert len(datasets.load_frontier().data) == 900
    assert len(datasets.load_frontier().data) == 900
