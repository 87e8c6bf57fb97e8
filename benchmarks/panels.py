"""Judges who err together, beside a reference: scores, comparisons and campaigns.

The column 15b0a3a is that commit, where judges erred independently, on the same seeds.
"""

import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
import worlds
from common import FRESH, TIDY, main, mean_and_se, over
from earlier_commit import on_commit
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.preprocessing import StandardScaler

import judgebudget as jb
from judgebudget.judges import ReplayJudge

warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")

SCORE_SETS = ("llmbar", "nq301", "hanna", "d2t clean", "d2t errors")


@cache
def real_scores(name):
    """Return a public set as scores of items, with people as the judge human."""
    folder, _, criterion = name.partition(" ")
    table = pd.read_csv(TIDY / folder / "scores.csv.gz")
    if folder == "hanna":
        people = pd.read_csv(TIDY / folder / "human_scores.csv.gz").assign(judge="human")
        table, criterion = pd.concat([table, people]), "coherence"
    if criterion:
        table = table[table["criterion"] == criterion]
    if folder == "nq301":  # Equal answers share their labels, so each is one item.
        table = table.rename(columns={"same_answer": "item"}).drop_duplicates(["item", "judge"])
    if folder == "d2t":
        table = table.assign(item=table["system"] + " " + table["prompt"])
    return table[["item", "judge", "score"]].astype({"item": str}).reset_index(drop=True)


def with_labels(table, labelled):
    return table[(table["judge"] != "human") | table["item"].isin(labelled)]


def rmse(estimate, truth):
    return float(np.sqrt(((estimate[truth.index] - truth) ** 2).mean()))


def regressions(means, truth, labelled):
    """Predict people's mean from the judges' means, with each penalty by cross-validation."""
    x = StandardScaler().fit_transform(means.fillna(means.mean()))
    known, y = x[means.index.get_indexer(labelled)], truth[labelled].to_numpy()
    ridge = RidgeCV(np.logspace(-1, 3, 17)).fit(known, y).predict(x)
    predictions = {"ridge": ridge.clip(truth.min(), truth.max())}
    if set(truth) == {0, 1} and min(y.sum(), (1 - y).sum()) >= 3:
        logistic = LogisticRegressionCV(
            Cs=np.logspace(-2, 1, 7),
            l1_ratios=(0,),
            cv=3,
            scoring="neg_log_loss",
        )
        predictions["logistic"] = logistic.fit(known, y).predict_proba(x)[:, 1]
    return {name: pd.Series(values, means.index) for name, values in predictions.items()}


def _real_seed(data, labelled, seed):
    table = real_scores(data)
    means = table.pivot_table("score", "item", "judge")
    truth = means.pop("human")
    known = truth.sample(labelled, random_state=np.random.default_rng([FRESH, seed])).index
    fit = jb.ScoreModel(reference="human").fit(with_labels(table, known), random_seed=seed)
    estimates = {"ours": jb.estimates(fit)["mean"], "plain mean": means.mean(axis=1)}
    estimates |= regressions(means, truth, known)
    errors = {name: rmse(values, truth.drop(known)) for name, values in estimates.items()}
    return [{"logistic": np.nan} | errors]


def _with_baseline(function, seeds, column):
    """Return a study's table, with one of its columns as it is on 15b0a3a."""
    before = on_commit("15b0a3a", "panels", function.__name__, seeds)
    return function(seeds).assign(**{"15b0a3a": before[column]})


def panel_scores(seeds=10):
    """RMSE against people's mean on the items that they were not shown."""
    return _with_baseline(real_errors, seeds, "ours")


def real_errors(seeds):
    cases = [
        {"data": data, "labelled": labelled, "seed": seed}
        for data in SCORE_SETS
        for labelled in (20, 60, 200)
        for seed in range(seeds)
    ]
    columns = ["ours", "ridge", "logistic", "plain mean"]
    table = mean_and_se(over(_real_seed, cases), ["data", "labelled"], columns)
    return table[["data", "labelled", *columns, "ours_se"]]


def _coverage_seed(world, grades, labels, seed):
    rng = np.random.default_rng([FRESH, seed])
    views = worlds.panel_views(rng, world, 200)
    table, truth = worlds.panel_scores(rng, views, labels=labels, grades=grades)
    fit = jb.ScoreModel(reference="human").fit(table, draws=400, random_seed=seed)
    result = jb.estimates(fit)
    covered = truth.between(result["lower"], result["upper"]).mean()
    return [{"coverage": covered, "rmse": rmse(result["mean"], truth)}]


def panel_coverage(seeds=20):
    """200 simulated items, with two calls from each judge, and people's labels on 60."""
    cases = [
        {"world": world, "grades": grades, "labels": labels, "seed": seed}
        for world in worlds.PANEL_WORLDS
        for grades in (False, True)
        for labels in (1, 2)
        for seed in range(seeds)
    ]
    runs = over(_coverage_seed, cases)
    return mean_and_se(runs, ["world", "grades", "labels"], ["coverage", "rmse"])


PRICES = {
    "llmbar": {
        **dict.fromkeys(["chatgpt", "chatgpt-0301", "falcon", "llama2"], 1),
        **{"palm2": 3, "gpt-4": 10, "human": 200},
    },
    "hanna": {
        **dict.fromkeys(["Beluga-13B", "Llama-13B", "Mistral-7B", "OrcaPlatypus"], 1),
        **{"ChatGPT": 3, "human": 200},
    },
}
BEST_JUDGE = {"llmbar": "gpt-4", "hanna": "Beluga-13B"}


def _replayed(table, model, policy, prices, budget, seed, **options):
    judges = {name: ReplayJudge(table, name, random_seed=seed) for name in prices}
    items = sorted({*table.get("item", ()), *table.get("first", ()), *table.get("second", ())})
    campaign = jb.Campaign.create(
        None, items=items, model=model, policy=policy, costs=prices, budget=budget, random_seed=seed
    )
    campaign.run(judges, workers=1, progressbar=False, **options)
    return campaign


def _informed_plan(table, prices, judge, budget, rng):
    """Return one call of the best judge for every item, and a label for as many as is paid for."""
    calls = table.sample(frac=1, random_state=rng).drop_duplicates(["item", "judge"])
    of_judge = calls[calls["judge"] == judge]
    labels = (budget - len(of_judge) * prices[judge]) // prices["human"]
    return pd.concat([of_judge, calls[calls["judge"] == "human"][:labels]])


def _campaign_seed(data, budget, plan, seed):
    table, prices = real_scores(data), PRICES[data]
    truth = table[table["judge"] == "human"].groupby("item")["score"].mean()
    model = jb.ScoreModel((0, 1) if data == "llmbar" else (1, 5), reference="human")
    if plan == "informed":
        rng = np.random.default_rng([FRESH, seed])
        calls = _informed_plan(table, prices, BEST_JUDGE[data], budget, rng)
        answer = jb.estimates(model.fit(calls, truth.index, random_seed=seed))
    else:
        policy = jb.MinError(rule=plan)
        campaign = _replayed(table, model, policy, prices, budget, FRESH + seed)
        calls, answer = campaign.data(), campaign.answer()
    count = calls["judge"].value_counts()
    bought = {"labels": count.get("human", 0), "best judge": count.get(BEST_JUDGE[data], 0)}
    return [{"rmse": rmse(answer["mean"], truth)} | bought]


def panel_campaigns(seeds=10):
    """Replayed scores: RMSE against people's mean, over all items."""
    cases = [
        {"data": data, "budget": budget, "plan": plan, "seed": seed}
        for data in PRICES
        for budget in (10_000, 20_000)
        for plan in ("posterior", "uniform", "informed")
        for seed in range(seeds)
    ]
    table = mean_and_se(
        over(_campaign_seed, cases), ["data", "budget", "plan"], ["rmse", "labels", "best judge"]
    )
    return table.drop(columns=["labels_se", "best judge_se"])


def _ranking_seed(world, seed):
    rng = np.random.default_rng([FRESH, seed])
    views = worlds.panel_views(rng, world)
    votes, truth = worlds.panel_votes(rng, views), views["human"] - views["human"].mean()
    table = jb.top_k(jb.BradleyTerry(reference="human").fit(votes, random_seed=seed), 5)
    return [
        {
            "recall": table.index[:5].isin(truth.nlargest(5).index).mean(),
            "claimed": table["p_top_k"][:5].mean(),
            "coverage": truth[table.index].between(table["lower"], table["upper"]).mean(),
        }
    ]


def panel_rankings(seeds=100):
    """The top 5 of 30 simulated items, from 600 verdicts of each judge and 100 of people."""
    return _with_baseline(simulated_recalls, seeds, "recall")


def simulated_recalls(seeds):
    cases = [{"world": w, "seed": s} for w in worlds.PANEL_WORLDS for s in range(seeds)]
    columns = ["recall", "claimed", "coverage"]
    table = mean_and_se(over(_ranking_seed, cases), ["world"], columns)
    return table[["world", *columns, "recall_se", "coverage_se"]]


def _pairs_seed(category, seed):
    votes = pd.read_csv(TIDY / "llmbar" / "comparisons.csv.gz")
    votes = votes if category == "all" else votes[votes["category"] == category]
    rng = np.random.default_rng([FRESH, seed])
    hidden = votes[votes["judge"] == "human"].sample(frac=0.5, random_state=rng)
    fit = jb.BradleyTerry(reference="human").fit(votes.drop(hidden.index), random_seed=seed)
    quality = fit["posterior"]["quality"][0].to_pandas()
    p = (quality[hidden["first"]].to_numpy() > quality[hidden["second"]].to_numpy()).mean(axis=0)
    right = ((p > 0.5) == (hidden["winner"] == "first")).mean()
    return [{"right": right, "claimed": np.maximum(p, 1 - p).mean()}]


def panel_pairs(seeds=20):
    """llmbar's comparisons, with people's verdicts on a random half: the others that are right."""
    return _with_baseline(right_pairs, seeds, "right")


def right_pairs(seeds):
    cases = [{"category": "gptinst", "seed": s} for s in range(seeds)]
    cases += [{"category": "all", "seed": s} for s in range(1 + seeds // 7)]
    table = mean_and_se(over(_pairs_seed, cases), ["category"], ["right", "claimed"])
    return table.drop(columns="claimed_se")


def _top_seed(data, budget, plan, seed):
    rng, model = np.random.default_rng([FRESH, seed]), jb.BradleyTerry(reference="human")
    if data == "llmfao":
        votes = pd.read_csv(TIDY / data / "comparisons.csv.gz")
        votes = votes[["first", "second", "judge", "winner"]]
        prices, k, good = {"gpt-3.5-turbo-instruct": 1, "gpt-4": 10, "human": 200}, 10, "gpt-4"
        model = jb.BradleyTerry(reference="human", deterministic=False)
        truth = jb.top_k(model.fit(votes[votes["judge"] == "human"], random_seed=0), k).index
        votes = votes[votes["first"].isin(truth) & votes["second"].isin(truth)]
    else:
        views = worlds.panel_views(rng, "a shared error")
        votes = worlds.panel_votes(rng, views, 8000, 8000)
        prices, k, good = dict.fromkeys(views, 1) | {"good": 10, "human": 200}, 5, "good"
        truth = views["human"].sort_values(ascending=False).index
    if plan == "uniform":
        each = budget // sum(prices.values())
        calls = votes.groupby("judge").sample(each, random_state=rng)
        answer = jb.top_k(model.fit(calls, list(truth), random_seed=seed), k)
    else:
        campaign = _replayed(votes, model, jb.TopK(k), prices, budget, seed, batch_size=50)
        calls, answer = campaign.data(), campaign.answer()
    count = calls["judge"].value_counts()
    return [
        {
            "recall": answer.index[:k].isin(truth[:k]).mean(),
            "claimed": answer["p_top_k"][:k].mean(),
            "labels": count.get("human", 0),
            "best judge": count.get(good, 0),
        }
    ]


def panel_top_campaigns(seeds=20):
    """Replayed verdicts: llmfao's top 10 for people, and the top 5 where one judge in four sees."""
    cases = [
        {"data": data, "budget": budget, "plan": plan, "seed": seed}
        for data in ("a shared error", "llmfao")
        for budget in (10_000, 20_000)
        for plan in ("value", "uniform")
        for seed in range(seeds)
    ]
    columns = ["recall", "claimed", "labels", "best judge"]
    table = mean_and_se(over(_top_seed, cases), ["data", "budget", "plan"], columns)
    return table[["data", "budget", "plan", *columns, "recall_se"]]


def _example(data, seed):
    """Return a table with people's labels on a part, and the model for it."""
    rng = np.random.default_rng([FRESH, seed])
    if data in SCORE_SETS:
        table = real_scores(data)
        labelled = rng.choice(table["item"].unique(), 200, replace=False)
        return with_labels(table, labelled), jb.ScoreModel(reference="human")
    if data in worlds.PANEL_WORLDS:
        votes = worlds.panel_votes(rng, worlds.panel_views(rng, data))
    else:
        votes = pd.read_csv(TIDY / "llmbar" / "comparisons.csv.gz")
        if data == "gptinst pairs":
            votes = votes[votes["category"] == "gptinst"]
        hidden = votes[votes["judge"] == "human"].sample(frac=0.5, random_state=rng)
        votes = votes.drop(hidden.index)
    return votes, jb.BradleyTerry(reference="human")


def _methods_seed(data, seed):
    table, model = _example(data, seed)
    laplace = model.fit(table, random_seed=seed)
    nuts = model.fit(table, method="nuts", draws=1000, tune=500, cores=1, random_seed=seed)
    answers = [jb.estimates(f) if data in SCORE_SETS else jb.top_k(f, 5) for f in (laplace, nuts)]
    fast, slow = ((answer["upper"] - answer["lower"]).mean() for answer in answers)
    result = jb.compare_fits(laplace, nuts)
    return [
        {
            "width ratio": fast / slow,
            "median shift": result.variables["median_shift"].iloc[0],
            "same decision": not result.decision_changes,
            "nuts r-hat": nuts["sample_stats"].attrs["max_rhat"],
        }
    ]


def panel_methods(seeds=6):
    """Laplace against NUTS: llmbar's scores with 200 labels, simulated verdicts, and lone pairs."""
    counts = {"gptinst pairs": 1, "llmbar": (seeds + 2) // 3, "a shared error": seeds}
    cases = [{"data": data, "seed": seed} for data in counts for seed in range(counts[data])]
    runs = over(_methods_seed, cases).groupby("data", sort=False)
    return runs.mean().assign(seed=runs.size()).rename(columns={"seed": "seeds"}).reset_index()


def fit_times(seeds):
    """Return the median processor time of a Laplace fit, for each example."""
    rows = []
    for data in (*worlds.PANEL_WORLDS, *SCORE_SETS, "gptinst pairs", "llmbar pairs"):
        for seed in range(1 if data == "llmbar pairs" else seeds):
            table, model = _example(data, seed)
            start = time.process_time()
            model.fit(table, random_seed=seed)
            rows.append({"data": data, "seconds": time.process_time() - start})
    return pd.DataFrame(rows).groupby("data", sort=False).median().reset_index()


def panel_times(seeds=5):
    """The time of a fit with a reference, beside that of the model with one common factor."""
    table = fit_times(seeds)
    table["one factor"] = on_commit("15b0a3a", "panels", "fit_times", seeds)["seconds"]
    return table.assign(ratio=table["seconds"] / table["one factor"])


if __name__ == "__main__":
    main(
        panel_scores,
        panel_coverage,
        panel_campaigns,
        panel_rankings,
        panel_pairs,
        panel_top_campaigns,
        panel_methods,
        panel_times,
    )
