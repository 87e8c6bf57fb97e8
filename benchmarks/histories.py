"""Whole histories, looked at after every version: false alarms, and steps.

Each look is a fit of its own, from arrays of scores in place of a history's files.
"""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
from common import FRESH, main, over
from history_worlds import MARGIN, NOISY, Product
from recorded_histories import record, shares
from score_histories import BASELINE_RUNS, simulate

import judgebudget as jb
from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.trend import watch
from judgebudget.decisions.trend.criterion import CriterionTrend
from judgebudget.decisions.trend.decay import decay
from judgebudget.models.trend.estimates import Panel, estimate_levels


def panel_of(runs, world=""):
    """Return the runs as the trend's model takes them."""
    scores = np.vstack([runs[:BASELINE_RUNS].mean(axis=0), runs[BASELINE_RUNS:]])
    tries, size = np.ones(scores.shape), scores.shape[1]
    tries[0] = BASELINE_RUNS
    cluster = np.arange(size) // (size // 30 if world == "30 conversations" else 1)
    return Panel(scores, tries, np.ones(size), cluster, np.nanstd(runs), 1.0)


def _looks(runs, world, margin, n_series=1, prompts=None):
    """Yield the decay at a look after each version, which knows nothing of later ones."""
    for count in range(4, len(runs) + 1):
        panel = panel_of(runs[:count], world)
        panel = panel if prompts is None else panel.of_prompts(prompts)
        yield decay(estimate_levels(panel)[0], 0, margin, 1, n_series)


def _calm_seed(world, margin, seed):
    rng = np.random.default_rng([FRESH, seed])
    n_criteria = 3 if world == "three criteria" else 1
    series = [(simulate(rng, world, np.zeros(50)), n_criteria, None) for _ in range(n_criteria)]
    if world == "three categories":
        runs = series[0][0]
        series = [(runs, 2, None), *((runs, 6, np.arange(300) % 3 == n) for n in range(3))]
    looks = (look for runs, *shared in series for look in _looks(runs, world, margin, *shared))
    return [{"any alarm": any(look.holds[-1] for look in looks)}]


def _labelled_seed(world, margin, seed):
    """Sixty labels come after every fifth version, and the baseline is judged again twice."""
    rng = np.random.default_rng([FRESH, seed])
    product = Product(rng)
    with tempfile.TemporaryDirectory() as folder:
        history, arrivals = jb.History(folder), []
        baseline = product.start(history, NOISY)
        for week in range(10):
            runs = [product.run(judge=NOISY) for _ in range(5)]
            record(history, runs, 1 + 5 * week)
            parts = [product.labels(pd.concat(runs), 30 if week < 6 else 60)]
            if week < 6:
                parts.append(product.labels(baseline[0][30 * week : 30 * week + 30]))
            arrivals.append(pd.concat(parts))
            if week % 4 == 3:
                history.record(product.judged(baseline[0], NOISY), "v0", commit="none")
        history.add_labels(pd.concat(arrivals), commit="none")
        (series,) = watch.criteria_of(watch.read(folder), None, None)
    scores, labels, alarms = series.scores, series.labels, set()
    week = np.where(labels["version"] == 0, labels["prompt"] // 30, (labels["version"] - 1) // 5)
    for version in range(1, 51):
        later_run = scores["run"][scores["version"] > version].min() if version < 50 else np.inf
        so_far = replace(
            series,
            scores=scores[scores["run"] < later_run],
            labels=labels[week < version // 5],
            versions=series.versions[: version + 1],
            failed=series.failed[: version + 1],
        )
        holding = CriterionTrend(so_far, margin, 1, False, Allowances(), rng).alarms(0)
        alarms |= {alarm.alarm for alarm in holding}
    return [{"any alarm": bool(alarms)}]


def calm_histories(seeds=60):
    """Fifty equal versions. Each world but the one with labels has a margin of 0, its hardest."""
    worlds = ["three criteria", "three categories", "answers stay", "prompts are added"]
    worlds += ["new models", "30 conversations", "terminalbench"]
    counts = {("plain", MARGIN): 200, ("plain", 0): 200} | {(world, 0): 60 for world in worlds}
    cases = [
        {"world": world, "margin": margin, "seed": seed}
        for (world, margin), count in counts.items()
        for seed in range(count * seeds // 60)
    ]
    labelled = [{"world": "noisy judge, labels", "margin": MARGIN, "seed": s} for s in range(seeds)]
    groups = pd.concat([over(_calm_seed, cases), over(_labelled_seed, labelled)]).groupby(
        ["world", "margin"], sort=False
    )
    return groups["any alarm"].agg(seeds="size", alarmed="mean").reset_index()


def _step_seed(world, seed):
    rng, version = np.random.default_rng([FRESH, seed]), np.arange(1, 21)
    step, given_back, mended = (
        list(_looks(simulate(rng, world, lost), world, MARGIN))
        for lost in (
            0.04 * (version >= 7),
            -0.08 * ((version >= 5) & (version < 12)),
            (0.1 * ((version >= 5) & (version < 10)))[:13],
        )
    )
    holds = np.array([look.holds[-1] for look in step])
    return [
        {
            "step alarmed": holds[-1],
            "dated": abs(step[-1].began - 7) <= 1,
            "went off": (holds[:-1] & ~holds[1:]).any(),
            "given back": given_back[-1].holds[-1],
            "on after a fix": mended[-1].holds[-1],
        }
    ]


def steps(seeds=100):
    """4 points are lost at the 7th of 20 versions; 8 are gained and given back; 10 are mended."""
    worlds = ("plain", "noisy judge", "terminalbench")
    cases = [{"world": world, "seed": seed} for world in worlds for seed in range(seeds)]
    return shares(over(_step_seed, cases), ["world"])


if __name__ == "__main__":
    main(calm_histories, steps)
