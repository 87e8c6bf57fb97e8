"""Items that share evidence through features, and the best answer to each prompt."""

import resource
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd
from common import DRAWS, FRESH, TIDY, main, mean_and_se, over
from feature_worlds import grouped_scores, texts_of, votes_on
from panels import real_scores, rmse, with_labels
from provenance import ran_the_whole_package
from scipy.special import expit

import judgebudget as jb


@cache
def llmfao():
    """Return each prompt's verdicts, and the answers that gpt-4 judged."""
    votes = pd.read_csv(TIDY / "llmfao" / "comparisons.csv.gz")
    folder = TIDY.parent / "upstream" / "llmfao"
    prompts, results = (
        pd.read_json(folder / f"{name}.jsonl", lines=True) for name in ("prompts", "results")
    )
    slug = results["prompt"].map(prompts.set_index("id")["slug"])
    answers = pd.DataFrame({"item": results["name"], "text": results["result"].fillna("")})
    by_prompt = {}
    for prompt, rows in votes.groupby("prompt"):
        judged = rows.query("judge == 'gpt-4'")[["first", "second"]].stack()
        items = answers[answers["item"].isin(judged) & (slug == prompt)].drop_duplicates("item")
        rows = rows[rows["first"].isin(judged) & rows["second"].isin(judged)]
        by_prompt[prompt] = rows[["first", "second", "judge", "winner"]], items
    return by_prompt


def recall_of(table, truth):
    return table.index[:10].isin(truth[:10]).mean()


def _texts_seed(prompt, seed):
    (every, items), rng = llmfao()[prompt], np.random.default_rng([FRESH, seed])
    truths = {
        judge: jb.top_k(jb.BradleyTerry(deterministic=False).fit(rows, items, random_seed=0), 10)
        for judge, rows in every.query("judge in ('gpt-4', 'human')").groupby("judge")
    }
    shuffled = items.assign(text=rng.permutation(items["text"].to_numpy()))
    arms = {"none": ([], items), "texts": (["text"], items), "shuffled": (["text"], shuffled)}
    votes, rows = every.query("judge == 'gpt-4'").sample(frac=1, random_state=rng), []
    for share in (0.25, 0.5, 1, 2):
        some, tables = votes[: round(share * len(items))], {}
        for name, (features, known) in arms.items():
            fit = jb.BradleyTerry(features=features).fit(some, known, random_seed=seed)
            tables[name] = jb.top_k(fit, 10)
        for judge, truth in truths.items():
            row = {name: recall_of(table, truth.index) for name, table in tables.items()}
            row["gain"], row["shuffled gain"] = (
                row[n] - row["none"] for n in ("texts", "shuffled")
            )
            rows.append({"truth": judge, "verdicts for an item": share} | row)
    return rows


def text_features(seeds=10):
    """The top 10 of a prompt's answers from random verdicts. Standard errors are over prompts."""
    runs = over(_texts_seed, [{"prompt": p, "seed": s} for p in llmfao() for s in range(seeds)])
    keys = ["truth", "verdicts for an item"]
    by_prompt = runs.groupby([*keys, "prompt"]).mean().reset_index()
    table = mean_and_se(by_prompt, keys, ["none", "texts", "shuffled", "gain", "shuffled gain"])
    return table.drop(columns=["none_se", "texts_se", "shuffled_se"])


def _cheap_seed(seed):
    rng = np.random.default_rng([FRESH, seed])
    cheap, own, useless, length = rng.normal(size=(4, 60))
    quality = pd.Series(1.25 * (cheap + own) / np.sqrt(2), [f"i{i:02}" for i in range(60)])
    quality -= quality.mean()
    items = pd.DataFrame({"item": quality.index, "cheap": cheap, "useless": useless})
    items = items.assign(family=rng.integers(6, size=60), text=texts_of(rng, length))
    characters = items["text"].str.len().to_numpy()
    fair = votes_on(rng, quality, 120)
    biased = votes_on(rng, quality + (characters - characters.mean()) / characters.std(), 120)
    arms = {
        ("no features", 60): (fair, [], []),
        ("no features", 120): (fair, [], []),
        ("a cheap score", 60): (fair, [], ["cheap"]),
        ("three useless features", 60): (fair, [], ["useless", "family", "text"]),
        ("three useless features", 120): (fair, [], ["useless", "family", "text"]),
        ("a judge who likes length", 120): (biased, ["length"], []),
        ("that judge, with the text", 120): (biased, ["length"], ["text"]),
    }
    rows = []
    for (name, count), (votes, covariates, features) in arms.items():
        model = jb.BradleyTerry(covariates, features=features)
        table = jb.top_k(model.fit(votes[:count], items, draws=DRAWS, random_seed=seed), 10)
        covered = quality[table.index].between(table["lower"], table["upper"]).mean()
        figures = {"recall": recall_of(table, quality.nlargest(10).index), "coverage": covered}
        rows.append({"fit": name, "verdicts": count} | figures)
    return rows


def cheap_scores(seeds=200):
    """The top 10 of 60 simulated items. The cheap score explains half of the variance."""
    runs = over(_cheap_seed, [{"seed": seed} for seed in range(seeds)])
    return mean_and_se(runs, ["fit", "verdicts"], ["recall", "coverage"])


@cache
def systems_and_prompts(data):
    """Return each item's system and prompt."""
    if data == "hanna":
        return pd.read_csv(TIDY / data / "items.csv", dtype=str)[["item", "system", "prompt"]]
    cells = pd.read_csv(TIDY / "d2t" / "scores.csv.gz")[["system", "prompt"]].drop_duplicates()
    return cells.assign(item=cells["system"] + " " + cells["prompt"])


def _groups_seed(data, seed):
    table, rng = real_scores(data), np.random.default_rng([FRESH, seed])
    truth = table[table["judge"] == "human"].groupby("item")["score"].mean()
    items = systems_and_prompts(data).query("item in @truth.index")
    system, known = items.set_index("item")["system"], truth.sample(60, random_state=rng).index
    table, means = (
        with_labels(table[table["item"].isin(truth.index)], known),
        truth.groupby(system).mean(),
    )
    plain, told = (
        jb.ScoreModel(features=features).fit(table, items, draws=DRAWS, random_seed=seed)
        for features in ([], ["system", "prompt"])
    )
    ours = jb.group_means(plain, system).sort_index()
    strangers = jb.group_means(plain["posterior"].to_dataset(), system).sort_index()
    by_labels = truth[known].groupby(system).mean().reindex(means.index).fillna(truth[known].mean())
    others = truth.drop(known)
    return [
        {
            "coverage": means.between(ours["lower"], ours["upper"]).mean(),
            "coverage, no groups": means.between(strangers["lower"], strangers["upper"]).mean(),
            "rmse": rmse(ours["mean"], means),
            "rmse, labels' means": rmse(by_labels, means),
            "items": rmse(jb.estimates(told)["mean"], others),
            "items, no features": rmse(jb.estimates(plain)["mean"], others),
            "items' gain": rmse(jb.estimates(plain)["mean"], others)
            - rmse(jb.estimates(told)["mean"], others),
        }
    ]


def real_groups(seeds=80):
    """People's mean for each system, and for each unlabelled item, from 60 labelled items."""
    sets = ("hanna", "d2t clean", "d2t errors")
    runs = over(_groups_seed, [{"data": data, "seed": s} for data in sets for s in range(seeds)])
    columns = [*runs.columns[2:]]
    return mean_and_se(runs, ["data"], columns)[["data", *columns, "coverage_se", "items' gain_se"]]


def _best_seed(rule, budget, seed):
    rng = np.random.default_rng([FRESH, seed])
    items = pd.DataFrame(
        {"item": [f"a{i:04}" for i in range(2000)], "prompt": np.arange(2000) // 4}
    )
    quality = pd.Series(rng.normal(0, 1.25, 2000), items["item"])
    campaign = jb.Campaign.create(
        None,
        items=items,
        model=jb.BradleyTerry(),
        policy=jb.TopK(1, rule, by="prompt"),
        costs={"judge": 1},
        budget=budget,
        random_seed=seed,
    )
    while len(asked := campaign.ask(250)):
        gap = quality[asked["first"]].to_numpy() - quality[asked["second"]].to_numpy()
        won = rng.random(len(gap)) < expit(gap)
        campaign.tell(asked.assign(winner=np.where(won, "first", "second")))
    best = campaign.answer().groupby("prompt").head(1)
    true = quality.groupby(items["prompt"].to_numpy()).idxmax()
    is_right = best.index.get_level_values("item").isin(true)
    return [{"best found": is_right.mean(), "claimed": best["p_top_k"].mean()}]


def best_of_four(seeds=8):
    """500 simulated prompts with four answers each, in batches of 250 verdicts."""
    arms = [("value", 1500), ("round_robin", 1500), ("round_robin", 2000)]
    cases = [{"rule": r, "budget": b, "seed": s} for r, b in arms for s in range(seeds)]
    table = mean_and_se(over(_best_seed, cases), ["rule", "budget"], ["best found", "claimed"])
    return table.drop(columns="claimed_se")


def _seconds(model, table, items):
    start = time.process_time()
    model.fit(table, items, random_seed=0)
    return time.process_time() - start


def large_fit(grades, features):
    """Print the seconds and the peak GB of a fit to 100,000 items, in a process of its own."""
    labels, judges = (500, 2) if grades else (0, 1)
    table, items, _ = grouped_scores(np.random.default_rng(FRESH), 100_000, labels, grades, judges)
    items["prompt"] = np.arange(len(items)) // 6
    seconds = _seconds(jb.ScoreModel(features=features), table, items)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def feature_speed(seeds=3):
    """Processor seconds with features and without, with scikit-learn imported already."""
    import sklearn.feature_extraction.text  # noqa: F401

    ran_the_whole_package()
    rng, rows = np.random.default_rng(FRESH), []
    scores, items, truth = grouped_scores(rng, 2000)
    grades = grouped_scores(rng, 2000, 100, grades=True)[0]
    items["text"] = texts_of(rng, rng.normal(size=2000))
    small = {
        "2,000 ranked items, texts": (jb.BradleyTerry, votes_on(rng, truth, 6000)),
        "2,000 scored items, texts": (jb.ScoreModel, scores),
        "2,000 graded items, labels, texts": (jb.ScoreModel, grades),
    }
    for name, (kind, table) in small.items():
        without, seconds = (
            np.median([_seconds(kind(features=features), table, items) for _ in range(seeds)])
            for features in ([], ["text"])
        )
        rows.append({"fit": name, "seconds": seconds, "without": without})
    for name, are_grades in (("scored items", False), ("graded items, labels", True)):
        call = f"import features; features.large_fit({are_grades}, ['system', 'prompt'])"
        printed = subprocess.check_output([sys.executable, "-c", call], cwd=sys.path[0])
        seconds, peak = map(float, printed.split())
        rows.append({"fit": f"100,000 {name}, groups", "seconds": seconds, "GB": peak})
    return pd.DataFrame(rows).assign(ratio=lambda table: table["seconds"] / table["without"])


if __name__ == "__main__":
    main(text_features, cheap_scores, real_groups, best_of_four, feature_speed)
