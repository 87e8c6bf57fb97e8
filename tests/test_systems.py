"""The everyday job: several systems, cheap judges and a few labels."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from simulate import eval_table, vote_table, votes_of

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.diagnostics.computation import laplace_importance
from judgebudget.models.fitted import FitContext
from judgebudget.models.priors import Density
from judgebudget.models.systems import random_effects as tastes
from judgebudget.models.systems.mixed_model import Design, normal_marginal

PEOPLE = jb.SystemModel(reference="human")


def board(table, model=PEOPLE, **options):
    return jb.leaderboard(model.fit(table, draws=1000, random_seed=0), **options)


def covers(table, truth):
    truth = truth[table.index]
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def test_the_marginal_is_that_of_the_full_normal():
    table = eval_table(0, 3, 8, 5, "likert")[0].assign(category=lambda t: t["prompt"] < "i003")
    model = jb.SystemModel("human", likelihood="normal")
    data = model.prepare(model.tidy(table), None, ())
    labels, priors = data.model, model.all_priors(data)
    marginal = normal_marginal(Design(labels, priors))
    prompt, gaps = labels.prompt[labels.labels.answer], []
    for point in np.random.default_rng(0).normal(-1, 1, (4, len(marginal.names))):
        scales = marginal.scales(point)
        cov = scales["noise_variance"] * np.eye(len(prompt))
        cov += scales["prompt_spread"] ** 2 * (prompt[:, None] == prompt)
        mean = 0
        for name, term in labels.label_terms.items():
            x = term.matrix @ (np.eye(term.matrix.shape[1]) if term.basis is None else term.basis)
            if term.shares is not None:
                centre = np.eye(len(term.shares)) - term.shares
                x = x @ np.kron(np.eye(x.shape[1] // len(centre)), centre)
            prior = (
                {"mu": 0, "sigma": scales[term.spread]} if term.spread else priors[name].parameters
            )
            mean = mean + (x * prior["mu"]).sum(axis=1)
            cov += x * np.square(prior["sigma"]) @ x.T
        log = stats.multivariate_normal.logpdf(labels.y, mean, cov)
        log += sum(
            Density(name, priors[name], ())(np.log(value))[0] for name, value in scales.items()
        )
        gaps.append(marginal.log_density(point[None]) - log)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize(
    ("precision", "pull"),
    [
        ([[4, -1], [-1, 3.0]], [9, -2.0]),
        # Only the difference is known, so either system may be the odd one.
        ([[20.1, -20], [-20, 20.1]], [60, -60.0]),
    ],
)
def test_the_tastes_variances_match_brute_force(precision, pull):
    precision, pull, logs = np.array(precision), np.array(pull), np.linspace(-3, 2, 40)
    grid = np.stack(np.meshgrid(*[np.linspace(-12, 12, 601)] * 2), axis=-1)
    likelihood = grid @ pull - np.einsum("xyi,ij,xyj->xy", grid, precision, grid) / 2
    tails = stats.t.pdf(grid[0, :, 0], 2, 0, np.exp(logs)[:, None])
    weight = np.einsum(
        "l,lx,ly,xy->lxy", stats.norm.pdf(logs, -0.5, 0.7), tails, tails, np.exp(likelihood)
    )
    weight /= weight.sum()
    mean, square = (np.einsum("lxy,xyi->i", weight, grid**power) for power in (1, 2))

    drawn = tastes.sample(
        tastes.TasteLikelihood(precision, pull),
        lambda logs: stats.norm.logpdf(logs, -0.5, 0.7),
        dof=2,
        start=1,
        count=4000,
        rng=np.random.default_rng(0),
    )
    cov = np.linalg.inv(precision + np.eye(2) / drawn.variance[:, None])
    assert np.log(drawn.spread).mean() == pytest.approx(weight.sum(axis=(1, 2)) @ logs, abs=0.05)
    np.testing.assert_allclose((cov @ pull).mean(axis=0), mean, atol=0.06)
    second = (cov @ pull) ** 2 + np.diagonal(cov, axis1=1, axis2=2)
    np.testing.assert_allclose(second.mean(axis=0), square, rtol=0.07)


def test_an_unscored_system_lies_between_two_that_differ():
    answers = pd.DataFrame({"system": np.repeat(list("abz"), 200), "prompt": [*range(200)] * 3})
    for seed in range(10):
        rng = np.random.default_rng(seed)
        score = 1.0 * np.r_[rng.permutation(200) < 160, rng.permutation(200) < 60]
        with pytest.warns(jb.JudgeBudgetWarning, match="No scores for 'z'"):
            fit = jb.SystemModel().fit(answers[:400].assign(score=score), answers, random_seed=seed)
        mean, lower, upper = jb.leaderboard(fit).loc["z", ["mean", "lower", "upper"]]
        assert (mean, lower < 0.2, upper > 0.9) == (pytest.approx(0.55, abs=0.05), True, True)


@pytest.mark.parametrize("world", ["passes", "likert", "heavy tails", "gaps", "ceiling"])
def test_a_few_labels_beat_their_plain_mean_and_are_covered(world):
    ours, plain, covered = [], [], []
    for seed in range(25):
        table, truth = eval_table(seed, kind=world)
        result = board(table)
        ours.append(result["mean"] - truth)
        plain.append(table.query("judge == 'human'").groupby("system")["score"].mean() - truth)
        covered.append(covers(result, truth))
        assert (
            world not in ("passes", "ceiling")
            or 0 <= result["lower"].min() < result["upper"].max() <= 1
        )
    assert np.square(ours).mean() < np.square(plain).mean() / 1.4
    assert 0.85 < np.mean(covered) < 0.985


def test_one_judge_alone_gives_the_paired_t_interval():
    table = eval_table(0, kind="likert")[0].query("judge == 'mini'")
    fit = jb.SystemModel().fit(table, random_seed=0)
    wide = table.pivot(index="prompt", columns="system", values="score")
    np.testing.assert_allclose(jb.leaderboard(fit)["mean"].sort_index(), wide.mean(), atol=1e-9)
    result, paired = jb.compare_systems(fit, "s0", "s1"), stats.ttest_rel(wide["s0"], wide["s1"])
    low, high = paired.confidence_interval(0.9)
    assert result.upper - result.lower == pytest.approx(high - low, rel=0.07)
    exact = board(table, jb.SystemModel(prompts="these"))
    assert (exact["sd"].max(), exact["p_best"].iloc[0]) == (pytest.approx(0, abs=1e-9), 1)


def test_prompts_in_clusters_count_as_fewer():
    table = eval_table(0, prompts=40)[0].query("judge == 'mini'")
    copies = pd.concat(
        table.assign(cluster=table["prompt"], prompt=table["prompt"] + n) for n in "abcde"
    )
    once, clustered = (board(scores, jb.SystemModel())["sd"].mean() for scores in (table, copies))
    assert clustered == pytest.approx(once, rel=0.05)
    assert board(copies.drop(columns="cluster"), jb.SystemModel())["sd"].mean() < once / 2


def test_a_system_that_games_the_judges_is_not_called_best():
    for seed in range(10):
        table, rng = eval_table(seed, labels=20)[0], np.random.default_rng(seed)
        of_system, people = table["system"] == "s0", table["judge"] == "human"
        table.loc[of_system & ~people, "score"] = table.groupby("judge")["score"].transform("max")
        table.loc[of_system & people, "score"] = 1.0 * (rng.permutation(20) < 6)
        assert board(table).loc["s0", "p_best"] < 0.15


def test_a_system_without_labels_is_wide_and_noted():
    table = eval_table(0, labels=40)[0].query("judge != 'human' or system != 's0'")
    with pytest.warns(jb.JudgeBudgetWarning, match="No labels for 's0'"):
        result = board(table)
    assert result["sd"].idxmax() == "s0"
    assert "No labels for 's0'" in " ".join(result.attrs["assumptions"])


def test_a_judges_stray_score_is_named_and_does_not_undo_its_help():
    table, _ = eval_table(0, kind="passes")
    judges = table.query("judge != 'human'").groupby("judge").head(1).index
    with pytest.warns(jb.JudgeBudgetWarning, match="such as 999 .* its next most extreme"):
        stray = board(table.assign(score=table["score"].mask(table.index.isin(judges), 999)))
    clean = board(table).loc[stray.index]
    assert ((stray["mean"] - clean["mean"]).abs() < 0.3 * clean["sd"]).all()
    assert (stray["sd"] / clean["sd"]).mean() < 1.05


def test_a_judge_who_nearly_always_gives_one_score_has_no_strays():
    table, _ = eval_table(0, kind="passes")
    rare = 100.0 * (np.random.default_rng(0).random(len(table)) < 0.02)
    table["score"] = table["score"].where(table["judge"] == "human", rare)
    assert not any("far off" in line for line in jb.assumptions(PEOPLE.fit(table, random_seed=0)))


def test_labels_whose_ids_match_no_judges_are_named():
    table = eval_table(0)[0]
    table["prompt"] = table["prompt"].mask(table["judge"] == "human", table["prompt"].str.upper())
    with pytest.warns(jb.JudgeBudgetWarning, match="90 of the 90 labels .* no other judge scored"):
        board(table)


@pytest.mark.parametrize("scale", [(0, 1), (1, 5), (0, 100)])
def test_labels_that_are_all_at_the_top_leave_as_much_doubt_as_half_a_miss(scale):
    table = pd.DataFrame({"system": "a", "prompt": range(400), "judge": "mini", "score": 1})
    labels = table[:40].assign(judge="human", score=scale[1])
    lower = board(pd.concat([table, labels]), jb.SystemModel("human", scale))["lower"].item()
    jeffreys = stats.beta.ppf(0.95, 0.5, 40.5) * (scale[1] - scale[0])
    assert scale[1] - lower == pytest.approx(jeffreys, rel=0.4)


def test_a_wide_table_is_read_once_its_judges_are_named(tmp_path, capsys):
    table = eval_table(0)[0]
    wide = table.pivot_table("score", ["system", "prompt"], "judge").assign(tokens=7)
    wide.to_csv(path := tmp_path / "wide.csv")
    assert_frame_equal(
        board(jb.read_systems(path, judges=["mini", "large", "human"])), board(table)
    )
    assert main(["leaderboard", str(path)]) == 1
    assert "--judge" in capsys.readouterr().err
    assert main(["leaderboard", str(path), "--judge", "mini", "human", "--reference", "human"]) == 0


def test_laplace_is_not_doubted_when_few_prompts_have_two_labels():
    for seed in range(10):
        fit = PEOPLE.fit(eval_table(seed, 3, 5000, 100, "heavy tails")[0], draws=100, random_seed=0)
        assert laplace_importance(FitContext(fit)).status == "ok"


def test_without_a_reference_scales_and_corrections_are_stated():
    table = eval_table(0)[0].query("judge != 'human'")
    result = board(table, jb.SystemModel())
    assert "different scales" in " ".join(result.attrs["assumptions"])
    assert result["upper"].max() <= 1
    rng = np.random.default_rng(0)
    length = rng.normal(np.repeat([0, 2], 300))
    wordy = pd.DataFrame(
        {"system": np.repeat(["terse", "wordy"], 300), "prompt": np.tile(range(300), 2)}
    )
    wordy = wordy.assign(length=length, score=length + rng.normal(0, 0.5, 600))
    fit = jb.SystemModel(covariates=["length"]).fit(wordy, random_seed=0)
    assert abs(jb.compare_systems(fit, "wordy", "terse").difference) < 0.15
    assert "is a bias" in " ".join(jb.assumptions(fit))


def test_categories_cover_their_own_truth(data):
    table = jb.read_systems(data / "tidy" / "xstest" / "scores.csv.gz")
    people, covered = table[table["judge"] == "human"], []
    truth = people.groupby(["category", "system"])["score"].mean()
    for seed in range(4):
        kept = (
            people[["system", "prompt"]]
            .drop_duplicates()
            .groupby("system")
            .sample(60, random_state=seed)
        )
        seen = pd.concat([table[table["judge"] != "human"], people.merge(kept)])
        covered.append(
            covers(board(seen, jb.SystemModel("human", prompts="these"), by="category"), truth)
        )
    assert 0.87 < np.mean(covered) < 0.98


def test_criteria_are_fitted_apart(tmp_path):
    first, second = eval_table(0)[0], eval_table(1)[0]
    table = pd.concat([first.assign(criterion="clear"), second.assign(criterion="a/b")])
    PEOPLE.fit(table, random_seed=0).to_netcdf(tmp_path / "fit.nc")
    fit = jb.load_posterior(tmp_path / "fit.nc")
    apart = jb.leaderboard(fit).loc["clear", "mean"].sort_index()
    np.testing.assert_allclose(apart, board(first)["mean"].sort_index(), atol=0.01)
    with pytest.raises(jb.JudgeBudgetError, match="which criterion"):
        jb.compare_systems(fit, "s0", "s1")
    assert set(jb.diagnose(fit)["criterion"]) == {"clear", "a/b"}
    assert "<h3>a/b</h3>" in jb.write_report(fit, tmp_path / "report.html").read_text()


def test_next_labels_give_every_open_answer_the_same_chance():
    table = eval_table(0, prompts=30, labels=5)[0]
    fit = PEOPLE.fit(table, random_seed=0)
    sheets = pd.concat(jb.next_labels(fit, 30, random_seed=seed) for seed in range(200))
    assert sheets.columns.tolist() == ["system", "prompt", "judge"]
    assert sheets.merge(table).empty
    counts = sheets.value_counts()
    assert (len(counts), stats.chisquare(counts).pvalue > 0.01) == (6 * 25, True)
    assert len(jb.next_labels(fit, 1000)) == 150
    assert_frame_equal(*(jb.next_labels(fit, 9, random_seed=1) for _ in range(2)))


def test_checks_name_a_biased_sample_a_random_judge_and_an_odd_system():
    def found(table):
        return jb.diagnose(PEOPLE.fit(table, random_seed=0)).set_index("check")

    table = eval_table(0, labels=200)[0]
    cheap, people = table.query("judge != 'human'"), table.query("judge == 'human'")
    fair = pd.concat([cheap, people.groupby("system").sample(30, random_state=0)])
    assert set(found(fair)["status"]) == {"ok", "n/a"}
    failures = people.merge(cheap.query("judge == 'mini' and score == 0")[["system", "prompt"]])
    assert found(pd.concat([cheap, failures])).loc["label_sample", "status"] == "fail"
    dice = cheap.query("judge == 'mini'").assign(
        judge="dice", score=np.random.default_rng(0).random(1200)
    )
    assert "'dice' looks random" in found(pd.concat([fair, dice])).loc["judge_agreement", "detail"]
    fair.loc[(fair["system"] == "s0") & (fair["judge"] == "human"), "score"] = 0
    gaps = jb.audit_judges(PEOPLE.fit(fair, random_seed=0)).gaps
    assert gaps.loc["mini", "gap"].idxmax() == "s0"
    assert gaps.loc[("mini", "s0"), "clear"]


def test_verdicts_give_win_rates_elo_and_who_beats_whom():
    votes = votes_of(*[("x", "y", "first")] * 600, *[("x", "y", "second")] * 400)
    fit = jb.BradleyTerry(position=False, deterministic=False).fit(votes, random_seed=0)
    np.testing.assert_allclose(jb.leaderboard(fit)["mean"], [0.6, 0.4], atol=0.003)
    assert -np.diff(jb.leaderboard(fit, elo=True)["mean"]) == pytest.approx(70.4, abs=1)
    assert jb.leaderboard(fit, by="opponent").loc[("y", "x"), "mean"] == pytest.approx(
        0.6, abs=0.003
    )
    assert jb.compare_systems(fit, "y", "x", margin=0.02).verdict == "worse"


def test_the_commands_and_the_gates_exit_codes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    luck = np.random.default_rng(0).random(400)
    rates = {"old": 0.7, "same": 0.7, "good": 0.8, "bad": 0.6, "near": 0.68}
    table = pd.concat(
        pd.DataFrame(
            {"system": name, "prompt": range(400), "score": np.where(luck < p, "pass", "fail")}
        )
        for name, p in rates.items()
    )
    table.to_csv("eval.csv", index=False)
    for new, status in (("good", 0), ("same", 0), ("bad", 3), ("near", 4), ("nobody", 1)):
        assert main(["compare", "eval.csv", new, "old", "--margin", "0.02"]) == status
    capsys.readouterr()
    assert main(["leaderboard", "eval.csv", "--next-csv", "next.csv", "--report", "page.html"]) == 0
    assert capsys.readouterr().out.splitlines()[2].startswith("good")
    assert "good is the best system" in (tmp_path / "page.html").read_text()
    assert len(pd.read_csv("next.csv")) == 50
    assert main(["compare", "eval.csv", "bad", "old", "--margin", "2"]) == 1
    assert "would pass anything" in capsys.readouterr().err
    assert main(["leaderboard", "eval.csv", "--next-csv", "next.csv"]) == 0
    pd.read_csv("next.csv").assign(score=1).to_csv("next.csv", index=False)
    assert main(["leaderboard", "eval.csv", "--next-csv", "next.csv"]) == 1
    assert pd.read_csv("next.csv")["score"].sum() == 50
    vote_table(0)[0].to_csv("votes.csv", index=False)
    assert main(["leaderboard", "votes.csv", "--elo", "--next", "3"]) == 0
    assert main(["score", "eval.csv"]) == 0
    assert "judgebudget leaderboard" in capsys.readouterr().err


@pytest.mark.parametrize(("column", "named"), [("metric", True), ("epoch", False)])
def test_a_column_that_tells_repeats_apart_is_named(column, named):
    table = eval_table(0)[0]
    both = pd.concat(table.assign(**{column: name}, note="same") for name in ("a", "b"))
    notes = jb.read_systems(both).attrs.get("notes", [])
    assert [f"differ in {column!r}" in note for note in notes] == [True] * named


def test_verdicts_on_several_criteria_are_not_pooled_in_silence(tmp_path, capsys):
    votes = votes_of(*[("x", "y", "first"), ("y", "x", "second")] * 20)
    flipped = votes.assign(first=votes["second"], second=votes["first"], criterion="short")
    pd.concat([votes.assign(criterion="right"), flipped]).to_csv(path := tmp_path / "votes.csv")
    assert main(["compare", str(path), "x", "y"]) == 1
    assert "Say which criterion" in capsys.readouterr().err
    assert main(["compare", str(path), "x", "y", "--criterion", "short"]) == 3


def test_too_many_systems_are_refused():
    table = pd.DataFrame({"system": range(301), "prompt": 0, "score": 1})
    with pytest.raises(jb.JudgeBudgetError, match="301 systems is above the limit"):
        jb.SystemModel().fit(table)
