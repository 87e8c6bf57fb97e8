import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from simulate import names, score_table, vote_table, votes_of

import judgebudget as jb
from judgebudget import plots

AWKWARD = ["<script>alert(1)</script>", r"$\frac{$", "x" * 500, "名前 שלום", "_a\x01b"]


def new_axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("job", ["scores", "comparisons"])
def test_a_report_is_self_contained_and_keeps_text_as_text(tmp_path, job):
    renamed = dict(zip(names(5), AWKWARD)) | {"a": AWKWARD[0], "b": AWKWARD[1], "cheap": AWKWARD[1]}
    if job == "scores":
        posterior = jb.ScoreModel().fit(score_table(0, 5)[0].replace(renamed), random_seed=0)
    else:
        posterior = jb.BradleyTerry(["length"]).fit(
            *(t.replace(renamed) for t in vote_table(0, 5)[:2]), random_seed=0
        )
    costs = dict.fromkeys(posterior["posterior"]["judge"].to_numpy(), 0.5)
    page = jb.write_report(posterior, tmp_path / "report.html", costs=costs).read_text()
    assert re.findall("<h2>(.*)</h2>", page) == [
        "The answer",
        "What to ask next",
        "The judges",
        "Assumptions",
        "Diagnostics",
    ]
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="([^"]*)"', page))
    drawings = re.findall(r'svg\+xml;base64,([^"]*)', page)
    figures = [ElementTree.fromstring(base64.b64decode(svg)) for svg in drawings]
    assert {*AWKWARD[:2], AWKWARD[3]} <= set(figures[0].itertext())


def test_plots_draw_the_numbers_of_the_tables(rank_fit, score_fit):
    ax, table = new_axes(), jb.top_k(rank_fit, 3)
    assert plots.plot_estimates(rank_fit, 3, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_xdata(), sorted(table["mean"][:3], reverse=True))
    shares = plots.plot_rank_probabilities(rank_fit, 3, ax=new_axes()).collections[0].get_array()
    by_mean = table.sort_values("mean", ascending=False)
    np.testing.assert_allclose(shares[:, :3].sum(axis=1), by_mean["p_top_k"])
    plan = jb.allocate(score_fit, {"a": 1, "b": 2, "c": 3}, 500)
    bars = plots.plot_allocation(plan, ax=new_axes()).patches
    assert sum(bar.get_width() * bar.get_height() for bar in bars) == pytest.approx(
        plan["cost"].sum()
    )
    for posterior in (rank_fit, score_fit):
        points = plots.plot_calibration(posterior, ax=new_axes()).lines[1].get_xydata()
        assert np.abs(points[:, 0] - points[:, 1]).mean() < 0.05


def answer_of(posterior, tmp_path, **options):
    page = jb.write_report(posterior, tmp_path / "report.html", **options).read_text()
    return re.sub("<figure>.*", "", page[page.index("The answer") : page.index("The judges</h2>")])


def test_a_head_to_head_rate_reads_as_itself(tmp_path):
    votes = votes_of(*[("x", "y", "first")] * 600, *[("x", "y", "second")] * 400)
    answer = answer_of(jb.BradleyTerry(position=False).fit(votes, random_seed=0), tmp_path)
    assert "x is the best, with a win rate of 60%" in answer
    assert "more verdicts would not change it" in answer
    assert "logit" not in answer


def test_only_settled_places_are_named_in_the_lead(tmp_path):
    fit = jb.BradleyTerry().fit(vote_table(0, 30, 150)[0], random_seed=0)
    answer, chances = answer_of(fit, tmp_path, k=5), jb.top_k(fit, 5)["p_top_k"]
    lead = re.search('class="lead">(.*)</p>', answer)[1]
    assert set(re.findall(r"i\d+", lead)) == set(chances.index[chances >= 0.95])
    assert ("too close to call" in lead, "could settle" in answer) == (True, True)
    rows = re.findall(r"<tr><td><bdi>(i\d+)</bdi></td><td class", answer)
    assert rows[5:] == [name for name in jb.leaderboard(fit).index if name not in rows[:5]]
