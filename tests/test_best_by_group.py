"""The best of each prompt's answers, on one budget."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from simulate import independent_qualities, names

import judgebudget as jb
from judgebudget.cli import main

pytestmark = pytest.mark.filterwarnings("error::judgebudget.JudgeBudgetWarning")


def samples(seed, n_prompts=30):
    """Return four answers to each prompt, and a judge of pairs of them."""
    rng = np.random.default_rng(seed)
    prompt = [f"q{n // 4}" for n in range(4 * n_prompts)]
    items = pd.DataFrame({"item": names(4 * n_prompts), "prompt": prompt})
    quality = pd.Series(rng.normal(0, 2, len(items)), items["item"])

    def judged(pairs):
        gap = quality[pairs["first"]].to_numpy() - quality[pairs["second"]].to_numpy()
        return pairs.assign(winner=np.where(rng.random(len(gap)) < expit(gap), "first", "second"))

    return items, quality, judged


def all_pairs(items):
    pairs = items.merge(items, on="prompt").query("item_x != item_y")
    return pairs.rename(columns={"item_x": "first", "item_y": "second"}).reset_index(drop=True)


def test_the_best_of_each_group_matches_the_closed_form():
    posterior = independent_qualities([9, 8, 0, 2, 5], 1, draws=40_000)
    group = pd.Series(list("xxyyz"), names(5), name="topic")
    table = jb.top_k(posterior, 1, by=group)
    chances = norm.cdf(np.array([1, -1, 2, -2]) / np.sqrt(2))
    assert table.index.tolist() == list(zip("xxyyz", np.array(names(5))[[0, 1, 3, 2, 4]]))
    np.testing.assert_allclose(table["p_top_k"], [*chances, 1], atol=0.01)
    np.testing.assert_allclose(table["mean"], [0.5, -0.5, 1, -1, 0], atol=0.02)
    assert jb.expected_recall(posterior, 1, by=group) == pytest.approx(
        (chances[0] + chances[2] + 1) / 3, abs=0.01
    )


def test_pairs_stay_within_groups_and_go_to_the_one_that_is_open():
    posterior = independent_qualities([9, 0, 0, 0.2, 0.1, 0], 0.7)
    group = pd.Series(list("xxxyyy"), names(6))
    pairs = jb.next_pairs(posterior, 1, 3, by=group, random_seed=0)
    assert len(pairs) == 3
    assert {*group[pairs["first"]], *group[pairs["second"]]} == {"y"}


def test_a_fit_keeps_each_items_prompt_from_the_verdicts_or_the_items(tmp_path):
    items, quality, judged = samples(0)
    votes = judged(all_pairs(items))
    best = quality.groupby(items["prompt"].to_numpy()).idxmax()
    for fit in (
        jb.BradleyTerry().fit(votes),
        jb.BradleyTerry().fit(votes.drop(columns="prompt"), items),
    ):
        fit.to_netcdf(tmp_path / "fit.nc")
        table = jb.top_k(jb.load_posterior(tmp_path / "fit.nc"), 1, by="prompt")
        assert table.groupby("prompt").head(1).reset_index()["item"].isin(best).mean() > 0.6
        assert "fail" not in {*jb.diagnose(fit)["status"]}


def test_groups_that_cannot_serve_name_the_cause():
    items, _, judged = samples(0, 3)
    fit = jb.BradleyTerry().fit(judged(all_pairs(items)))
    with pytest.raises(jb.JudgeBudgetError, match="does not know each item's 'topic'"):
        jb.top_k(fit, 1, by="topic")
    with pytest.raises(jb.JudgeBudgetError, match="no group for"):
        jb.next_pairs(fit, 1, by=items.set_index("item")["prompt"][1:])
    with pytest.raises(jb.JudgeBudgetError, match="k = 4 must be smaller"):
        jb.top_k(fit, 4, by="prompt")


def campaign_of(items, policy, budget, path=None):
    return jb.Campaign.create(
        path,
        items=items,
        model=jb.BradleyTerry(),
        policy=policy,
        costs={"j": 1},
        budget=budget,
        random_seed=0,
    )


def test_a_campaign_spends_one_budget_over_all_groups(tmp_path):
    items, quality, judged = samples(1)
    items = items.rename(columns={"prompt": "topic"})
    topic = items.set_index("item")["topic"]
    campaign_of(items, jb.TopK(1, by="topic"), 130, tmp_path / "c.db").close()
    with jb.Campaign.open(tmp_path / "c.db") as campaign:
        while len(asked := campaign.ask(20)):
            campaign.tell(judged(asked))
        votes, best = campaign.data(), campaign.answer().groupby("topic").head(1).reset_index()
        page = jb.write_report(campaign.fit(), tmp_path / "r.html", campaign=campaign).read_text()
    assert len(votes) == 130
    assert (topic[votes["first"]].to_numpy() == topic[votes["second"]].to_numpy()).all()
    assert topic[votes["first"]].nunique() == 30
    assert best["item"].isin(quality.groupby(topic).idxmax()).mean() > 0.5
    assert "The best by topic" in page


def test_a_campaign_stops_at_the_mean_recall_over_groups():
    items, _, judged = samples(2, 10)
    campaign = campaign_of(items, jb.TopK(1, by="prompt", target_recall=0.6), 1000)
    while len(asked := campaign.ask(10)):
        campaign.tell(judged(asked))
    assert campaign.spent < 200
    assert jb.expected_recall(campaign.fit(), 1, by="prompt") == pytest.approx(0.63, abs=0.07)


def test_a_campaign_refuses_groups_that_it_does_not_have():
    items = samples(0, 3)[0]
    with pytest.raises(jb.JudgeBudgetError, match="no column 'topic'"):
        campaign_of(items, jb.TopK(1, by="topic"), 10)
    answers = items.assign(system=[*"abcd"] * 3, text=items["item"]).drop(columns="item")
    for model, policy, cause in (
        (jb.BradleyTerry(), jb.TopK(1, by="prompt"), "by= groups items"),
        (jb.BradleyTerry(features=["text"]), jb.TopK(1), "Features describe items"),
    ):
        with pytest.raises(jb.JudgeBudgetError, match=cause):
            jb.Campaign.create(
                None, answers=answers, model=model, policy=policy, costs={"j": 1}, budget=9
            )


@pytest.mark.usefixtures("here")
def test_the_command_gives_pythons_answer(capsys):
    items, quality, judged = samples(3, 6)
    items["text"] = np.where(quality > 0, "a sound answer ", "no idea ") + items["item"]
    items.to_csv("answers.csv", index=False)
    judged(all_pairs(items)[::2]).to_csv("votes.csv", index=False)
    command = "rank votes.csv --items answers.csv --features text --by prompt --k 1 --next 3"
    assert main([*command.split(), "--csv", "best.csv", "--report", "rank.html"]) == 0
    fit = jb.BradleyTerry(features=["text"]).fit("votes.csv", "answers.csv", random_seed=0)
    expected = jb.top_k(fit, 1, by="prompt").reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("best.csv"), expected, check_dtype=False, atol=1e-4)
    assert "that each feature explains" in capsys.readouterr().out
