"""No false verdicts, and each term of the model of labels earns its place."""

import gate_worlds
import numpy as np
import pandas as pd
import pytest
from gate_worlds import judged, passes, rows, with_labels
from scipy import stats

import judgebudget as jb


def fit(table, reference="human", **settings):
    return jb.SystemModel(reference, **settings).fit(table, draws=1000, random_seed=0)


def compare(table, margin=0.0, reference="human", **settings):
    return jb.compare_systems(fit(table, reference, **settings), "new", "old", margin)


def verdicts(world, loss, seeds=4):
    settings, margin = gate_worlds.settings(world)
    tables = (world(np.random.default_rng(seed), loss) for seed in range(seeds))
    return [
        jb.gate(fit(t, **{"reference": None} | settings), "new", "old", margin).verdict
        for t in tables
    ]


def width(result):
    return result.upper - result.lower


def said(result):
    return " ".join(result.assumptions)


@pytest.mark.parametrize(("world", "loss"), gate_worlds.WORLDS.items())
def test_a_worse_system_does_not_pass(world, loss):
    assert "pass" not in verdicts(world, loss, 3)


@pytest.mark.parametrize(
    ("world", "loss", "verdict"),
    [
        (gate_worlds.near_the_ceiling, 0, "pass"),
        (gate_worlds.only_old_has_labels, 0.5, "fail"),
        (gate_worlds.same_calibration, 0, "pass"),
        (gate_worlds.same_calibration, 0.1, "fail"),
    ],
)
def test_the_gate_decides(world, loss, verdict):
    assert verdicts(world, loss).count(verdict) >= 3


def test_top_grades_alone_do_not_silence_a_judges_low_ones():
    table = gate_worlds.new_has_no_labels(np.random.default_rng(0), 0.19)
    table = table[(table["judge"] == "mini") | (table["score"] == 1)]
    result = compare(table.assign(score=1 + 4 * table["score"]), scale=(1, 5))
    assert result.lower < -4 * 0.19 < -0.3 > result.difference


def test_holes_and_one_sided_failures_are_named_and_are_not_better():
    rng = np.random.default_rng(0)
    holes = compare(gate_worlds.only_easy_prompts(rng, 0.1), reference=None)
    assert (holes.verdict, "'new' has a score for 800 of 2,000" in said(holes)) == ("worse", True)
    posterior = fit(gate_worlds.judge_refuses_the_worst(rng, 0.05), None)
    refused = jb.compare_systems(posterior, "new", "old", max_missing=1)
    assert (refused.verdict, refused.lower > 0) == ("undecided", True)
    assert "and on 0 for 'old'" in said(refused)


def test_systems_with_no_prompt_in_common_are_compared_unpaired():
    score = np.random.default_rng(0).random(2000) < 0.8
    table = pd.concat(
        [rows("new", "j", score, np.arange(1000)), rows("old", "j", score, np.arange(1000, 2000))]
    )
    posterior = fit(table, None)
    result = jb.compare_systems(posterior, "new", "old")
    low, high = stats.ttest_ind(1.0 * score[:1000], 1.0 * score[1000:]).confidence_interval(0.9)
    assert (width(result), "unpaired" in said(result)) == (
        pytest.approx(high - low, rel=0.07),
        True,
    )
    assert [
        jb.gate(posterior, "new", "old", 0.1, max_missing=share).verdict for share in (0.05, 1)
    ] == ["undecided", "pass"]


@pytest.mark.parametrize("as_list", [False, True])
def test_a_harsh_rater_is_not_a_worse_system(as_list):
    table = gate_worlds.harsh_rater(np.random.default_rng(0), 0)
    table = table.assign(judge=table.pop("rater")) if as_list else table
    result = compare(table, reference=["harsh", "mild"] if as_list else "human")
    assert (result.verdict, width(result) < 0.25) == ("undecided", True)


def test_raters_who_share_no_answer_are_named():
    table = gate_worlds.harsh_rater(np.random.default_rng(0), 0).drop_duplicates(
        ["system", "prompt"]
    )
    assert "harshness cannot be told from quality" in said(result := compare(table))
    assert result.verdict == "undecided"


def test_a_rater_who_did_three_rows_has_three_rows_say():
    table = pd.concat(
        [rows("a", "", np.arange(300) % 10 < 2), rows("b", "", np.arange(300) % 10 < 3)],
        ignore_index=True,
    )
    table["annotator"] = np.array(list("xyz"))[table.pop("judge").index % 3]
    table.loc[[0, 10, 300], "annotator"] = "w"
    board = jb.leaderboard(fit(table, None))
    np.testing.assert_allclose(board["mean"], [0.3, 0.2], atol=0.01)
    np.testing.assert_allclose(board["sd"], np.sqrt([0.21 / 300, 0.16 / 300]), rtol=0.08)


def test_a_panel_member_with_a_taste_is_imputed_by_system():
    rng = np.random.default_rng(0)
    quality = rng.normal(50, 3, 400)
    parts = [rows(name, "x", quality + rng.normal(size=400)) for name in ("new", "old")]
    parts += [
        rows(name, "y", quality + gap + rng.normal(size=400), np.arange(100))
        for name, gap in (("new", 6), ("old", 0))
    ]
    assert compare(pd.concat(parts), reference=None).difference == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("versioned", [False, True])
def test_a_changed_judge_is_bridged_or_the_cause_is_given(versioned):
    rng = np.random.default_rng(0)
    passed = passes(rng, {"new": 0.7, "old": 0.7}, 1500)[0]
    lenient = {name: judged(rng, outcomes, 1, 0.5) for name, outcomes in passed.items()}
    parts = [rows("new", "v2", lenient["new"]), rows("old", "v1", passed["old"])]
    tables = (
        pd.concat(parts),
        pd.concat([*parts, rows("old", "v2", lenient["old"], np.arange(700))]),
    )
    if versioned:
        tables = (table.assign(judge_version=table["judge"], judge="mini") for table in tables)
    alone, bridged = (compare(table, 0.06, None) for table in tables)
    assert (alone.verdict, "No answer was graded by both" in said(alone)) == ("undecided", True)
    assert (bridged.verdict, "linked by the answers" in said(bridged)) == ("no_worse", True)


def test_labels_chosen_by_the_judge_are_used_and_one_sided_ones_are_named():
    table = gate_worlds.flagged_answers_labelled(np.random.default_rng(0), 0)
    posterior = fit(table)
    np.testing.assert_allclose(jb.leaderboard(posterior)["mean"], 0.9, atol=0.025)
    assert "No label is of" not in " ".join(jb.assumptions(posterior))
    judge = table.query("judge == 'mini'")
    flagged = table.query("judge == 'human'").merge(judge.query("score == 0")[["system", "prompt"]])
    one_sided = fit(pd.concat([judge, flagged]))
    assert "No label is of an answer that 'mini' scored high" in said(
        jb.compare_systems(one_sided, "new", "old")
    )
    assert (jb.leaderboard(one_sided)["sd"] > 3 * jb.leaderboard(posterior)["sd"].max()).all()


def test_known_chances_undo_a_choice_that_the_judges_did_not_see():
    rng = np.random.default_rng(0)
    hard = rng.random(4000) < 0.2
    passed, chance = rng.random(4000) < np.where(hard, 0.3, 0.9), np.where(hard, 0.5, 0.05)
    chosen = np.flatnonzero(rng.random(4000) < chance)
    table = pd.concat(
        [
            rows("a", "mini", rng.random(4000) < 0.7),
            rows("a", "human", passed, chosen, chance=chance[chosen]),
        ]
    )
    assert jb.leaderboard(fit(table))["mean"].item() == pytest.approx(passed.mean(), abs=0.04)


@pytest.mark.parametrize("grouping", ["category", "cluster"])
def test_a_judge_who_fails_on_some_groups_is_corrected_there(grouping):
    """People fail all of group 0, and for the new system all of group 1. The judge sees neither."""
    rng, group, parts = np.random.default_rng(0), np.arange(600) // 100, []
    for name in ("new", "old", "b", "c"):
        said_, lost = rng.random(600) < 0.9, (group == 0) | ((group == 1) & (name == "new"))
        some = np.r_[: 10 * (name != "c"), 100:130, 200:600:10]
        parts += [rows(name, "mini", said_), rows(name, "human", said_ & ~lost, some)]
    table = pd.concat(parts)
    means = jb.leaderboard(
        fit(table.assign(**{grouping: group[table["prompt"]]}), prompts="these")
    )["mean"]
    np.testing.assert_allclose(means[["new", "old", "c"]], [0.6, 0.75, 0.75], atol=0.055)


def sibling(rng, changed=100):
    passed = passes(rng, {"new": 0.7, "old": 0.7, "b": 0.6, "c": 0.8})[0]
    seen = {name: judged(rng, outcomes, 0.9, 0.8) for name, outcomes in passed.items()}
    for by_system in (passed, seen):
        by_system["new"][changed:] = by_system["old"][changed:]
    text = {
        name: np.where((np.arange(1000) >= changed) & (name == "new"), "old", name) for name in seen
    }
    parts = [rows(name, "mini", seen[name], text=text[name]) for name in seen]
    parts += [
        rows(name, "human", passed[name], rng.permutation(1000)[:20]) for name in ("old", "b", "c")
    ]
    return pd.concat(parts, ignore_index=True), passed


def test_shared_answers_add_nothing_to_a_difference_and_are_not_labelled():
    table, passed = sibling(np.random.default_rng(0))
    table = table.query("judge == 'mini' or system != 'old' or prompt >= 100")
    shared, strangers = compare(table), compare(table.drop(columns="text"))
    assert width(shared) < width(strangers) / 5
    sheet = jb.next_labels(fit(table), 60, between=("new", "old"), random_seed=0)
    assert sheet.columns.tolist() == ["system", "prompt", "judge", "chance"]
    assert (len(sheet), sheet["prompt"].astype(int).max() < 100) == (60, True)
    assert (sheet["prompt"][::2].to_numpy() == sheet["prompt"][1::2].to_numpy()).all()
    sheet["score"] = [1.0 * passed[s][int(p)] for s, p in zip(sheet["system"], sheet["prompt"])]
    assert width(compare(pd.concat([table, sheet]))) < 0.8 * width(shared)


def test_the_chances_of_pairs_are_those_stated():
    posterior = fit(sibling(np.random.default_rng(0), 12)[0])
    sheets = pd.concat(
        jb.next_labels(posterior, 8, between=("new", "old"), random_seed=s) for s in range(60)
    )
    counts = sheets.query("system == 'new'").groupby("prompt")["chance"].agg(["size", "first"])
    assert (len(counts), counts["first"].sum()) == (12, pytest.approx(4))
    assert stats.chisquare(counts["size"], 60 * counts["first"]).pvalue > 0.01


def test_what_a_change_left_alone_says_nothing_of_what_it_touched():
    """The old system fails the 200 prompts that are changed, and the new the 30 scored."""
    prompt = np.arange(2000)
    answers = pd.concat(
        pd.DataFrame({"system": n, "prompt": prompt, "text": np.where(prompt < 200, n, "same")})
        for n in ("new", "old")
    )
    table = pd.concat([rows("old", "j", prompt >= 200), rows("new", "j", np.zeros(30))])
    board = jb.leaderboard(jb.SystemModel().fit(table, answers, random_seed=0))
    assert board["mean"]["new"] == pytest.approx(0.9, abs=0.003)


def test_identical_texts_with_different_labels_are_not_shared():
    passed = passes(np.random.default_rng(0), {"new": 0.6, "old": 0.8})[0]
    table = pd.concat(
        rows(name, "tests", outcomes, text="Done.") for name, outcomes in passed.items()
    )
    with pytest.warns(jb.JudgeBudgetWarning, match="the text is not the whole answer"):
        assert compare(table, reference=None).verdict == "worse"


@pytest.mark.parametrize("name", ["system_calibration_probit", "system_calibration"])
def test_a_noisy_judges_gaps_between_systems_count_for_more(name):
    rates, judge = (
        dict(enumerate(np.linspace(0.2, 0.8, 8))),
        {"sensitivity": 0.75, "specificity": 0.75},
    )
    tables = [
        with_labels(np.random.default_rng(s), rates, {"others": 8}, 600, **judge) for s in range(4)
    ]

    def kept(**settings):
        means = [jb.leaderboard(fit(table, **settings))["mean"].sort_index() for table in tables]
        return np.polyfit([*rates.values()], np.mean(means, axis=0), 1)[0]

    likelihood = "bernoulli" if "probit" in name else "normal"
    without = kept(likelihood=likelihood, priors={name: jb.Prior("Normal", mu=0, sigma=1e-6)})
    assert kept(likelihood=likelihood) > without + 0.05


def test_missing_judges_scores_widen_the_interval():
    """One system's level rests on twenty judged answers, so it is as uncertain as their mean."""
    table = with_labels(
        np.random.default_rng(0),
        {"a": 0.5, "b": 0.5, "c": 0.5},
        {"others": 300, "a": 0},
        sensitivity=1,
        specificity=1,
    )
    answers = table[["system", "prompt"]].drop_duplicates()
    table = table[(table["system"] != "a") | (table["prompt"] < 20)]
    alike = {"taste_spread_probit": jb.Prior("HalfNormal", sigma=0.01)}
    posterior = jb.SystemModel("human", priors=alike).fit(table, answers, random_seed=0)
    assert jb.leaderboard(posterior).loc["a", "sd"] == pytest.approx(0.5 / np.sqrt(20), rel=0.35)


def test_unseen_labels_and_repeats_leave_their_noise_on_these_prompts():
    rng = np.random.default_rng(0)
    score = rng.normal(50, 10, 400)
    answers = pd.DataFrame({"system": "a", "prompt": range(400)})
    half = jb.SystemModel(prompts="these").fit(rows("a", "j", score[:200]), answers, random_seed=0)
    assert jb.leaderboard(half)["sd"].item() == pytest.approx(score[:200].std() / 20, rel=0.08)
    new = jb.SystemModel().fit(rows("a", "j", score[:200]), answers, random_seed=0)
    assert jb.leaderboard(new)["sd"].item() == pytest.approx(score[:200].std() / 200**0.5, rel=0.05)
    twice = pd.concat(rows("a", "j", score + rng.normal(0, 4, 400)) for _ in range(2))
    assert jb.leaderboard(fit(twice, None, prompts="these"))["sd"].item() == pytest.approx(
        4 / 800**0.5, rel=0.1
    )


def test_same_calibration_is_rogan_and_gladens_with_its_tipping_point():
    table = gate_worlds.same_calibration(np.random.default_rng(0), 0.1)
    result = compare(table, 0.04, same_calibration=True)
    wide = table.pivot_table("score", "prompt", ["system", "judge"])
    youden = wide["old"].groupby("human")["mini"].mean().diff().iloc[1]
    gap = wide["new", "mini"].mean() - wide["old", "mini"].mean()
    assert result.difference == pytest.approx(gap / youden, rel=0.07)
    assert f"penalise the new system by {-result.upper - 0.04:.2g}" in said(result)
    gamed = pd.concat([table, rows("new", "human", np.zeros(40))])
    with pytest.warns(jb.JudgeBudgetWarning, match="contradict same_calibration"):
        fit(gamed, same_calibration=True)


@pytest.mark.parametrize("judged_as, verdict", [(0, "fail"), (1, "undecided")])
def test_a_corrected_score_off_the_scale_refutes_same_calibration(judged_as, verdict):
    rng = np.random.default_rng(0)
    passed = rng.random(600) < 0.7
    parts = [rows("old", "mini", judged(rng, passed, 0.8, 0.7)), rows("old", "human", passed)]
    parts += [rows("new", "mini", np.full(600, judged_as))]
    with pytest.warns(jb.JudgeBudgetWarning, match="same_calibration does not hold: it puts 'new'"):
        posterior = fit(pd.concat(parts), same_calibration=True)
    result = jb.compare_systems(posterior, "new", "old")
    assert result.lower < result.difference < result.upper
    for gated in (jb.gate(posterior, "new", "old", 0.05), jb.gate(posterior, "new", at_least=0.5)):
        assert gated.verdict == verdict
        assert "does not hold" in gated.to_markdown()


def test_a_small_category_that_passes_by_luck_does_not_refute_same_calibration():
    rng, category = np.random.default_rng(0), np.arange(1000) < 12
    passed = rng.random(1000) < 0.9
    said = {name: judged(rng, passed, 0.9, 0.8) | category for name in ("new", "old")}
    parts = [rows(name, "mini", scores, category=category) for name, scores in said.items()]
    table = pd.concat([*parts, rows("old", "human", passed, category=category)])
    gated = jb.gate(fit(table, same_calibration=True), "new", "old", 0.1, by="category")
    assert gated.verdict == "pass"
    assert not any("does not hold" in sentence for sentence in gated.assumptions)
    assert not gated.checks["blocks"].any()


def test_a_siblings_changed_answers_carry_its_whole_gap_in_the_judges_eyes():
    """The slope between systems must not be diluted by the answers that two of them share."""
    rng, size = np.random.default_rng(0), 1000
    parts, swapped = [], np.arange(size) < size // 5

    def answers(quality):
        return quality + rng.normal(0, 1, size), quality + rng.normal(0, 0.3, size)

    systems = {f"s{i}": answers(q) for i, q in enumerate(np.linspace(-1, 1, 10))}
    systems["old"] = answers(-0.5)
    systems["new"] = np.where(swapped, answers(0.5), systems["old"])
    for name, (cheap, people) in systems.items():
        same = np.where(swapped, name, "old") if name == "new" else name
        parts.append(rows(name, "mini", cheap).assign(same_answer=same))
        if name != "new":
            parts.append(rows(name, "human", people, rng.permutation(size)[:30]))
    # This judge is so noisy that the slope between systems lies outside its default prior.
    wide = {"system_calibration": jb.Prior("Normal", mu=0, sigma=2)}
    assert compare(pd.concat(parts), priors=wide).difference == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize("grouping", ["category", "cluster"])
def test_labels_crowded_into_a_systems_one_bad_group_do_not_speak_for_the_rest(grouping):
    group, parts = np.arange(600) // 100, []
    for name in ("new", "old", "b", "c"):
        passed = ~((group == 1) & (name == "new"))
        parts += [
            rows(name, "mini", np.ones(600)),
            rows(name, "human", passed, np.r_[100:180, 0:600:30]),
        ]
    table = pd.concat(parts).drop_duplicates()
    posterior = fit(table.assign(**{grouping: group[table["prompt"]]}), prompts="these")
    assert jb.leaderboard(posterior)["mean"]["new"] == pytest.approx(5 / 6, abs=0.07)
