"""The gate on simulated pull requests: its errors, its power, its slices and its sample sizes."""

import warnings

import gate_worlds
import numpy as np
import pandas as pd
from common import DRAWS, FRESH, main, over
from gate_worlds import WORLDS, passes, rows, with_labels
from scipy import stats

import judgebudget as jb


def _verdict(lower, upper, margin):
    return "pass" if lower > -margin else "fail" if upper < -margin else "undecided"


def _by_t_test(table, margin):
    """Pair the systems where they have prompts in common, as people do."""
    wide = table.pivot_table("score", "prompt", "system").reindex(columns=["new", "old"])
    new, old = (wide[name].dropna() for name in wide)
    if min(len(new), len(old)) < 2:
        return "undecided"
    paired = len(both := wide.dropna()) >= min(len(new), len(old)) / 2
    test = (
        stats.ttest_rel(both["new"], both["old"])
        if paired
        else stats.ttest_ind(new, old, equal_var=False)
    )
    interval = np.nan_to_num(test.confidence_interval(0.9), nan=new.mean() - old.mean())
    return _verdict(*interval, margin)


def _by_ppi(table, margin):
    from ppi_py import ppi_mean_ci

    wide = table.assign(people=table["judge"] == "human").pivot_table(
        "score", ["system", "prompt"], "people"
    )
    ends = []
    for system in ("new", "old"):
        of_system = wide.loc[system].reindex(columns=[False, True])
        seen, rest = of_system.dropna(), of_system[of_system[True].isna()]
        if len(seen) < 2 or len(rest) < 2:
            return "undecided"
        data = (part.to_numpy() for part in (seen[True], seen[False], rest[False]))
        ends.append(np.ravel(ppi_mean_ci(*data, alpha=0.1)))
    gap, half = ends[0].mean() - ends[1].mean(), np.hypot(*map(np.ptp, ends)) / 2
    return _verdict(gap - half, gap + half, margin)


def _world_seed(world, loss, seed):
    warnings.simplefilter("ignore")
    make = getattr(gate_worlds, world)
    table, (settings, margin) = (
        make(np.random.default_rng([FRESH, seed]), loss),
        gate_worlds.settings(make),
    )
    posterior = jb.SystemModel(**settings).fit(table, draws=DRAWS, random_seed=seed)
    people = table["judge"] == "human"
    verdicts = {
        "gate": jb.gate(posterior, "new", "old", margin).verdict,
        "judge alone": _by_t_test(table[~people], margin),
        "labels alone": _by_t_test(table[people], margin),
        "ppi-python": _by_ppi(table, margin),
    }
    return [
        {"method": name, "pass": verdict == "pass", "fail": verdict == "fail"}
        for name, verdict in verdicts.items()
    ]


def false_verdicts(seeds=60):
    """How often each method passes and fails an equal, a marginal and a worse system."""
    cases = [
        {"world": world.__name__, "loss": loss, "seed": seed}
        for world, beyond in WORLDS.items()
        for loss, count in (
            (0, seeds // 6),
            (gate_worlds.settings(world)[1], seeds),
            (beyond, seeds // 6),
        )
        for seed in range(count)
    ]
    shares = (
        over(_world_seed, cases)
        .groupby(["world", "loss", "method"], sort=False)[["pass", "fail"]]
        .mean()
    )
    text = shares["pass"].map("{:.0%}".format) + " / " + shares["fail"].map("{:.0%}".format)
    return text.unstack(sort=False).reset_index()


def _slice_seed(design, seed):
    rng, size = np.random.default_rng([FRESH, seed]), 1200
    category, parts = np.arange(size) // 40, []
    for criterion in range(5 if design.startswith("equal") else 1):
        passed = passes(rng, {"new": 0.8, "old": 0.8}, size)[0]
        if not design.startswith("equal"):  # The other categories make up for the one that drops.
            passed["new"] = rng.random(size) < np.where(category == 0, 0.3, 0.8 + 0.5 / 29)
        parts += [
            rows(n, "mini", outcomes, category=category, criterion=criterion)
            for n, outcomes in passed.items()
        ]
    posterior = jb.SystemModel().fit(pd.concat(parts), draws=DRAWS, random_seed=seed)
    margin = 0 if design.startswith("equal") else 0.02
    return [{"fails": jb.gate(posterior, "new", "old", margin, by="category").verdict == "fail"}]


def slices(seeds=60):
    """How often the gate fails, with 30 categories of 40 prompts."""
    designs = (
        "equal systems, 5 criteria, margin 0",
        "one category drops from 80% to 30%, margin 0.02",
    )
    counts = zip(designs, (seeds // 2, seeds))
    runs = over(_slice_seed, [{"design": d, "seed": s} for d, n in counts for s in range(n)])
    return runs.groupby("design")["fails"].mean().reset_index()


def _size_seed(limit, seed):
    rng, twins = np.random.default_rng([FRESH, seed]), {"new": 0.8, "old": 0.8}

    def run(prompts, labels):
        if limit == "prompts":
            table = pd.concat(
                rows(n, "mini", outcomes) for n, outcomes in passes(rng, twins, prompts)[0].items()
            )
        else:
            table = with_labels(
                rng, twins, {"others": labels // 2}, prompts, sensitivity=0.9, specificity=0.8
            )
        model = jb.SystemModel(None if limit == "prompts" else "human")
        return model.fit(table, draws=DRAWS, random_seed=seed)

    size = jb.sample_size(run(300, 0) if limit == "prompts" else run(4000, 200), "new", "old", 0.05)
    verdict = jb.gate(run(size.prompts, size.labels), "new", "old", 0.05).verdict
    return [
        {
            "prompts": size.prompts,
            "labels": size.labels,
            "named": size.limit == limit,
            "passes": verdict == "pass",
        }
    ]


def sample_sizes(seeds=30):
    """A pilot of twins, and then a run of the size that it asks for at a power of 0.8."""
    runs = over(
        _size_seed,
        [{"limit": limit, "seed": s} for limit in ("prompts", "labels") for s in range(seeds)],
    )
    return runs.drop(columns="seed").groupby("limit").mean().reset_index()


if __name__ == "__main__":
    main(false_verdicts, slices, sample_sizes)
