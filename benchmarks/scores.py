"""Scores: the paper's experiment, and the posterior policy beside its baselines."""

import numpy as np
import pandas as pd
import worlds
from common import FRESH, TIDY, main, mean_and_se, over, ratio
from worlds import SCORE_WORLDS, paper_world

import judgebudget as jb
from judgebudget.allocation import published

BUDGETS = {"paper": (30, 100, 300), "tiered": (10, 30, 100), "quarrelling": (4, 10, 30)}
VARIANTS = [(variant, pooled) for variant in ("bounded", "gaussian") for pooled in (False, True)]


def sampler(world, rng, exact_up_to=np.inf):
    """Return sums of scores and squares. Past `exact_up_to` calls they are drawn as normal."""

    def sample(calls):
        few = np.where(calls <= exact_up_to, calls, 0)
        cell = np.repeat(np.arange(calls.size), few.ravel())
        scores = world.draw(*np.divmod(cell, calls.shape[1]), rng)
        sums, squares = (
            np.bincount(cell, v, calls.size).reshape(calls.shape) for v in (scores, scores**2)
        )
        if (many := calls - few).any():
            mean, variance = world.truth[:, None], world.variances
            more = rng.normal(many * mean, np.sqrt(many * variance))
            size = mean * (1 - mean) / variance - 1
            kurtosis = 3 + 6 * (
                (1 - 2 * mean) ** 2 * (size + 1) / (mean * (1 - mean)) - size - 2
            ) / ((size + 2) * (size + 3))
            deviations = variance * rng.normal(many, np.sqrt(many * (kurtosis - 1)))
            sums, squares = sums + more, squares + deviations + more**2 / np.maximum(many, 1)
        return sums, squares

    return sample


def loss(estimates, truth, p):
    """Return the square of the error's p-norm, for one item."""
    errors = np.abs(estimates - truth)
    return errors.max() ** 2 if np.isinf(p) else np.mean(errors**p) ** (2 / p)


def baselines(world, budget, p, rng, exact_up_to=np.inf):
    sample, size = sampler(world, rng, exact_up_to), len(world.truth)
    calls = published.uniform_allocation(size, world.costs, budget)
    results = {"uniform": sample(calls)[0].sum(axis=1) / calls.sum(axis=1)}
    if hasattr(world, "variances"):
        calls = published.oracle_allocation(world.variances, world.costs, budget, p)
        results["oracle"] = published.ivwe(calls, sample(calls)[0], world.variances)
    for variant, pooled in VARIANTS:
        name = f"EST-IVWE {variant} {'pooled' if pooled else 'split'}"
        method = published.EstIvwe(p, variant, pooled)
        results[name] = method.run(
            sample, size, world.costs, budget, world.scale[1] - world.scale[0]
        )
    return {name: loss(estimates, world.truth, p) for name, estimates in results.items()}


def spend(world, budget, model, policy, rng):
    """Run a whole campaign through ask and tell, and return its estimates."""
    campaign = jb.Campaign.create(
        None,
        items=range(len(world.truth)),
        model=model,
        policy=policy,
        costs=dict(enumerate(world.costs)),
        budget=budget,
        random_seed=int(rng.integers(2**31)),
    )
    while len(requests := campaign.ask(10**6)):
        scores = world.draw(*(requests[c].astype(int).to_numpy() for c in ("item", "judge")), rng)
        campaign.tell(pd.DataFrame({"request_id": requests["request_id"], "score": scores}))
    return campaign.answer()


def _paper_seed(pattern, p, budget, seed):
    rng = np.random.default_rng([FRESH, seed])
    world = paper_world(rng, 1000, pattern)
    losses = baselines(world, budget, p, rng, exact_up_to=300)
    floor = published.error_floor(world.variances, world.costs, budget, 2) ** 2 / 1000
    return [losses | {"floor": floor}]


def paper_experiment(seeds=4):
    """K = 1000, J = 10: each method's error over the oracle's, and the oracle's over the floor."""
    cases = [
        {"pattern": pattern, "p": p, "budget": budget, "seed": seed}
        for pattern in ("noisy dear", "noisy cheap", "equal")
        for p in (1, 2, np.inf)
        for budget in (1e7, 3e7, 9e7)
        for seed in range(seeds)
    ]
    means = over(_paper_seed, cases).groupby(["pattern", "p", "budget"], sort=False).mean()
    table = np.sqrt(means.drop(columns=["seed", "floor", "oracle"]).div(means["oracle"], axis=0))
    table["oracle error"] = np.sqrt(means["oracle"])
    table["oracle over floor"] = np.sqrt(means["oracle"] / means["floor"]).where(
        table.index.get_level_values("p") == 2
    )
    return table.reset_index()


def _policy_seed(world, budget, agree, seed):
    rng, p = np.random.default_rng([FRESH, seed, budget]), 2
    drawn = SCORE_WORLDS[world](rng)
    total = budget * 300 * (drawn.costs.sum() if world == "quarrelling" else 1)
    model = jb.ScoreModel(drawn.scale, agree)
    result = spend(drawn, total, model, jb.MinError(p), rng)
    covered = (result["lower"] <= drawn.truth) & (drawn.truth <= result["upper"])
    ours = {"ours": loss(result["mean"].to_numpy(), drawn.truth, p), "coverage": covered.mean()}
    others = baselines(drawn, total, p, rng)
    # The same estimator on uniform calls, so that the allocation's own gain shows.
    calls = published.uniform_allocation(300, drawn.costs, total)
    item, judge = np.divmod(np.repeat(np.arange(calls.size), calls.ravel()), calls.shape[1])
    table = pd.DataFrame({"item": item, "judge": judge, "score": drawn.draw(item, judge, rng)})
    even = jb.estimates(model.fit(table, range(300), draws=200, random_seed=seed))["mean"]
    return [ours | {"uniform, our estimator": loss(even.to_numpy(), drawn.truth, p)} | others]


def _policy_study(settings, agree, seeds):
    cases = [
        {"world": world, "budget": budget, "agree": agree, "seed": seed}
        for world, budget in settings
        for seed in range(seeds)
    ]
    rows = []
    for key, runs in over(_policy_seed, cases).groupby(["world", "budget"], sort=False):
        base = runs["uniform" if key[0] == "quarrelling" else "oracle"]
        row = dict(zip(("world", "budget"), key))
        row["ours"], row["ours_se"] = ratio(runs["ours"], base)
        row |= {
            name: ratio(runs[name], base)[0] for name in runs if name.startswith(("EST", "uniform"))
        }
        rows.append(row | {"coverage": runs["coverage"].mean()})
    return pd.DataFrame(rows)


def agreeing(seeds=6):
    """RMSE over the oracle's, with judges_agree=True."""
    return _policy_study([(w, b) for w in ("paper", "tiered") for b in BUDGETS[w]], True, seeds)


def default_model(seeds=4):
    """What it costs not to assume that the judges agree, where they do."""
    return _policy_study([("paper", 30), ("tiered", 10), ("tiered", 100)], False, seeds)


def quarrelling(seeds=8):
    """RMSE over uniform's, with the default model."""
    return _policy_study([("quarrelling", b) for b in BUDGETS["quarrelling"]], False, seeds)


def _planner_seed(world, seed):
    rng = np.random.default_rng([FRESH, seed])
    drawn = SCORE_WORLDS[world](rng)
    model, costs = jb.ScoreModel(drawn.scale, world != "quarrelling"), dict(enumerate(drawn.costs))

    def ask(item, judge):
        return pd.DataFrame({"item": item, "judge": judge, "score": drawn.draw(item, judge, rng)})

    pilot = ask(*np.divmod(np.repeat(np.arange(300 * len(costs)), 3), len(costs)))
    posterior, rows = model.fit(pilot, range(300), random_seed=seed), []
    for multiple in (1, 5):
        budget = multiple * 900 * drawn.costs.sum()
        plan = jb.allocate(posterior, costs, budget)
        more = ask(
            *(plan[c].astype(int).repeat(plan["calls"]).to_numpy() for c in ("item", "judge"))
        )
        after = jb.estimates(model.fit(pd.concat([pilot, more]), range(300), random_seed=seed))
        predicted = jb.error_for_budget(posterior, costs, budget)["error"].iloc[-1]
        obtained = loss(after["mean"].to_numpy(), drawn.truth, 2) ** 0.5
        rows.append({"pilots": multiple, "predicted": predicted, "obtained": obtained})
    return rows


def planner(seeds=6):
    """The RMSE predicted from a pilot of three calls a cell, and that obtained with the plan."""
    runs = over(
        _planner_seed, [{"world": w, "seed": s} for w in SCORE_WORLDS for s in range(seeds)]
    )
    table = mean_and_se(runs, ["world", "pilots"], ["predicted", "obtained"])
    return table.assign(ratio=table["predicted"] / table["obtained"])


def _hanna_seed(seed):
    scores, people = (
        jb.read_scores(TIDY / "hanna" / f"{n}.csv.gz") for n in ("scores", "human_scores")
    )
    scores, people = (table[table["criterion"] == "coherence"] for table in (scores, people))
    truth, raw = (table.groupby("item")["score"].mean() for table in (people, scores))
    known = truth.sample(100, random_state=seed).index
    others = truth.index.difference(known)
    trusted = people[people["item"].isin(known)].assign(judge="human")
    model = jb.ScoreModel((1, 5), reference="human")
    ours = jb.estimates(model.fit(pd.concat([scores, trusted]), random_seed=seed))["mean"]
    line = np.polyval(np.polyfit(raw[known], truth[known], 1), raw)
    estimates = {"ours": ours, "raw mean": raw, "regression": pd.Series(line, raw.index)}
    return [
        {"method": m, "rmse": loss(e[others], truth[others], 2) ** 0.5}
        for m, e in estimates.items()
    ]


def hanna(seeds=10):
    """Coherence, with people's scores for 100 stories: RMSE against their mean on the others."""
    return mean_and_se(over(_hanna_seed, [{"seed": s} for s in range(seeds)]), ["method"], ["rmse"])


LOPSIDED = {
    "fives": worlds.fives,
    "fives, judges agree": lambda rng: worlds.fives(rng, 0),
    "passes": worlds.passes,
    "skewed": worlds.skewed,
    "1 to 10": lambda rng: worlds.graded(rng, 1, 10, 1),
    "half points": lambda rng: worlds.graded(rng, 1, 5, 0.5),
    "0 to 100 in fives": lambda rng: worlds.graded(rng, 0, 100, 5),
    "probabilities": lambda rng: worlds.graded(rng, 0, 1, 0),
    "near certain": worlds.near_certain,
    "long tail": worlds.long_tail,
    "stray zeros": worlds.stray_zeros,
}


def _lopsided_seed(world, seed):
    table, truth, scale = LOPSIDED[world](np.random.default_rng([FRESH, seed]))
    rows, plain = [], loss(table.groupby("item")["score"].mean().to_numpy(), truth, 2)
    for likelihood in ("auto", "normal"):
        model = jb.ScoreModel(scale, "agree" in world, likelihood=likelihood)
        result = jb.estimates(model.fit(table, range(len(truth)), random_seed=seed))
        covered = ((result["lower"] <= truth) & (truth <= result["upper"])).to_numpy()
        # The worst items are those furthest from the pile.
        worst = np.argsort(-truth if world in ("skewed", "long tail") else truth)[:10]
        rows.append(
            {
                "likelihood": likelihood,
                "error": loss(result["mean"].to_numpy(), truth, 2),
                "plain": plain,
            }
            | {
                "bias": (result["mean"] - truth).mean() / np.ptp(scale),
                "coverage": covered.mean(),
                "worst ten": covered[worst].mean(),
            }
        )
    return rows


def lopsided(seeds=6):
    """RMSE over the plain mean's, bias as a share of the scale, and coverage."""
    runs = over(_lopsided_seed, [{"world": w, "seed": s} for w in LOPSIDED for s in range(seeds)])
    table = runs.groupby(["world", "likelihood"], sort=False).mean().drop(columns="seed")
    table.insert(0, "rmse over plain", np.sqrt(table.pop("error") / table.pop("plain")))
    return table.reset_index()


if __name__ == "__main__":
    main(
        lopsided,
        paper_experiment,
        agreeing,
        default_model,
        quarrelling,
        planner,
        hanna,
    )
