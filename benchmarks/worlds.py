"""The simulated worlds. Each seed draws a new one, and no policy sees its truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


@dataclass
class BetaWorld:
    """Judges who agree, with Beta scores on 0 to 1."""

    truth: np.ndarray
    variances: np.ndarray
    costs: np.ndarray
    scale = (0.0, 1.0)

    def draw(self, item, judge, rng):
        mean = self.truth[item]
        size = mean * (1 - mean) / self.variances[item, judge] - 1
        return rng.beta(mean * size, (1 - mean) * size)


def paper_world(rng, n_items=300, pattern="random"):
    truth, costs = rng.uniform(0.1, 0.9, n_items), rng.uniform(0.5, 1.5, 10)
    variances = rng.uniform(1e-4, 0.9 * truth * (1 - truth), (10, n_items)).T
    if pattern == "equal":
        costs = np.ones(10)
    elif pattern != "random":
        # Every item's judges are ordered by noise, and the prices run with or against that order.
        variances = np.sort(variances, axis=1)
        costs = np.sort(costs)[:: 1 if pattern == "noisy dear" else -1]
    return BetaWorld(truth, variances, costs)


def tiered_world(rng, n_items=300):
    truth, costs = rng.uniform(0.1, 0.9, n_items), np.array([1, 3.16, 10])
    log = np.log(0.02) - np.arange(3) + 0.8 * rng.normal(size=(n_items, 1))
    variances = np.exp(log + 0.7 * rng.normal(size=(n_items, 3)))
    cap = (0.9 * truth * (1 - truth))[:, None]
    return BetaWorld(truth, np.minimum(variances, cap), costs / costs.mean())


class QuarrellingWorld:
    """Three judges who disagree, with whole scores from 1 to 5. The truth is their consensus."""

    scale = (1.0, 5.0)
    costs = np.array([1.0, 3.0, 4.0])

    def __init__(self, rng, n_items=300):
        shape = (n_items, 3)
        self.means = (
            rng.uniform(1.5, 4.5, (n_items, 1))
            + np.array([-0.4, 0, 0.4])
            + rng.normal(0, 0.3, shape)
        )
        self.sds = 0.5 * np.exp(0.5 * rng.normal(size=(n_items, 1)) + 0.4 * rng.normal(size=shape))
        above = [ndtr((self.means - edge) / self.sds) for edge in (1.5, 2.5, 3.5, 4.5)]
        self.truth = (1 + sum(above)).mean(axis=1)

    def draw(self, item, judge, rng):
        return np.round(rng.normal(self.means[item, judge], self.sds[item, judge])).clip(1, 5)


def _grid(values):
    """Return the table of an array of [item, judge, repeat]."""
    item, judge, _ = np.indices(values.shape).reshape(3, -1)
    return pd.DataFrame({"item": item, "judge": judge, "score": values.ravel()})


def fives(rng, disagreement=0.3, n_items=100, repeats=10, center=6.1):
    """Return whole scores, nine in ten of them 5, with the truth and the scale."""
    means = center + rng.normal(size=(n_items, 1)) + disagreement * rng.normal(size=(n_items, 3))
    scores = np.round(rng.normal(means[..., None], 0.7, (n_items, 3, repeats))).clip(1, 5)
    truth = 1 + sum(ndtr((means - edge) / 0.7) for edge in (1.5, 2.5, 3.5, 4.5)).mean(axis=1)
    return _grid(scores), truth, (1, 5)


def passes(rng, n_items=200):
    rate = rng.beta(4, 0.5, n_items)
    return _grid(1.0 * (rng.random((n_items, 2, 4)) < rate[:, None, None])), rate, (0, 1)


def skewed(rng, n_items=200):
    mean = rng.beta(1, 8, (n_items, 1, 1))
    return _grid(rng.beta(mean, 1 - mean, (n_items, 2, 4))), mean.ravel(), (0, 1)


def _repeated(values, repeats, scale):
    """Show the first few of [item, judge, repeat], and take the truth from the many others."""
    return _grid(values[..., :repeats]), values[..., repeats:].mean(axis=(1, 2)), scale


def near_certain(rng, n_items=150):
    """Probabilities of which most are above 0.99."""
    logit = rng.normal(rng.normal(5, 1.5, (n_items, 1, 1)), 1, (n_items, 2, 2004))
    return _repeated(expit(logit), 4, (0, 1))


def long_tail(rng, n_items=150):
    """Log-normal scores, of which the largest is some thirty times the median."""
    values = rng.lognormal(rng.normal(size=(n_items, 1, 1)), 0.5, (n_items, 2, 2004))
    return _repeated(values, 4, (0, values.max()))


def stray_zeros(rng, n_items=150):
    """Scores around 70 of 100, of which 3% are 0."""
    values = rng.normal(rng.normal(70, 8, (n_items, 1, 1)), 5, (n_items, 2, 2005)).clip(0, 100)
    return _repeated(values * (rng.random(values.shape) > 0.03), 5, (0, 100))


def graded(rng, low, high, step, n_items=150):
    """Three judges who differ, with three repeats, on any grid; a step of 0 is a probability."""
    views = (
        1
        + 1.2 * rng.normal(size=(n_items, 1))
        + [-0.3, 0, 0.3]
        + 0.3 * rng.normal(size=(n_items, 3))
    )
    values = (high - low) * expit(
        (1 if step else 3) * rng.normal(views[..., None], 0.4, (n_items, 3, 2003))
    )
    values = low + (np.round(values / step) * step if step else values)
    return _repeated(values, 3, (low, high))


def error_counts(rng):
    """Return three metrics' scores, [judge, system, prompt], and people's penalties for errors.

    Most answers have none, a major error costs 5, and a rare disaster 25.
    """
    shape = (14, 1500)
    flaws = rng.normal(0, 0.35, (14, 1)) + rng.normal(0, 0.9, 1500) + rng.normal(0, 0.7, shape)
    penalty = rng.poisson(np.exp(flaws - 0.6)) + 5 * rng.poisson(np.exp(1.2 * flaws - 2.2))
    penalty = np.minimum(penalty + 25 * (rng.random(shape) < 0.004), 25.0)
    views = [
        flaws + rng.normal(0, sd, shape) + rng.normal(0, taste, (14, 1)) + rng.normal(0, 0.4, 1500)
        for sd, taste in ((0.6, 0.1), (0.9, 0.2), (1.5, 0.3))
    ]
    return -np.tanh(np.array(views) / 2), -penalty


def ceiling(rng):
    """Return two judges' grades, [judge, system, prompt], and people's, which are mostly 5."""
    shape = (16, 100)
    bad = (
        rng.random(shape)
        < np.r_[[0.015] * 8, 0.04, 0.05, 0.06, 0.08, 0.1, 0.12, 0.35, 0.6][:, None]
    )
    people = np.where(bad, rng.integers(3, 10, shape), 15 - (rng.random(shape) < 0.08)) / 3
    views = [
        4.8 - slope * (5 - people) + rng.normal(0, sd, shape) + rng.normal(0, 0.12, (16, 1))
        for slope, sd in ((0.6, 0.5), (0.35, 0.8))
    ]
    return np.round(views).clip(1, 5), people


GRIDS = {"error counts": error_counts, "ceiling": ceiling}
SCORE_WORLDS = {"paper": paper_world, "tiered": tiered_world, "quarrelling": QuarrellingWorld}


class PairWorld:
    """A cheap judge (0), biased as `kind` says, and a fair judge (1)."""

    def __init__(self, rng, kind="biased", n_items=30):
        quality, other = rng.normal(size=(2, n_items))
        length = 0.7 * quality + 0.51**0.5 * other if kind == "length is quality" else other
        self.truth, self.length = 1.5 * quality, (length - length.mean()) / length.std()
        self.sway = np.array([1.5 * (kind == "biased"), 0])
        self.position = np.array([0.5 * (kind != "fair"), 0])
        self.luck = rng.random((n_items, n_items))

    def probability(self, first, second, judge):
        gap = self.truth[first] - self.truth[second]
        return expit(
            gap
            + self.sway[judge] * (self.length[first] - self.length[second])
            + self.position[judge]
        )

    def draw(self, first, second, judge, rng, verdicts="random"):
        p = self.probability(first, second, judge)
        if verdicts == "probability":
            return p
        return 1.0 * ((self.luck[first, second] if verdicts == "fixed" else rng.random(len(p))) < p)

    def recall(self, chosen):
        return len(set(chosen) & set(np.argsort(-self.truth)[: len(chosen)])) / len(chosen)


# What three cheap judges add to quality: the sd of an error that they share, that of an error of
# their own, and whether a good judge is there too.
PANEL_WORLDS = {
    "a shared error": (1.25, 0, True),
    "a shared error, no good judge": (1.25, 0, False),
    "errors of their own": (0, 0.6, True),
    "no error": (0, 0, True),
}


def panel_views(rng, world, n=30):
    """Return each judge's lasting view of n items; that of `human` is the true quality."""
    shared_sd, own_sd, has_good_judge = PANEL_WORLDS[world]
    quality, shared = rng.normal(0, 1.25, n), rng.normal(0, shared_sd, n)
    views = {f"cheap {j}": quality + shared + rng.normal(0, own_sd, n) for j in range(3)}
    if has_good_judge:
        views["good"] = quality
    return pd.DataFrame(views | {"human": quality}, [f"i{k:03}" for k in range(n)])


def panel_votes(rng, views, by_judge=600, by_people=100):
    """Return verdicts on random pairs."""
    tables = []
    for judge, view in views.items():
        count = by_people if judge == "human" else by_judge
        first = rng.integers(len(view), size=count)
        second = (first + rng.integers(1, len(view), size=count)) % len(view)
        won = rng.logistic(size=count) < view.to_numpy()[first] - view.to_numpy()[second]
        shown = {"first": view.index[first], "second": view.index[second]}
        tables.append(pd.DataFrame(shown | {"judge": judge, "p_first": 1.0 * won}))
    return pd.concat(tables, ignore_index=True)


def panel_scores(rng, views, calls=2, labelled=60, labels=2, grades=False):
    """Return noisy scores around 5, or as grades of 1 to 5, and the people's long-run means."""
    tables = []
    for judge, view in views.items():
        view = view[:labelled].repeat(labels) if judge == "human" else view.repeat(calls)
        score = rng.normal(view, 0.7)
        score = np.round(3 + 0.7 * score).clip(1, 5) if grades else 5 + score
        tables.append(pd.DataFrame({"item": view.index, "judge": judge, "score": score}))
    truth = 5 + views["human"]
    if grades:
        cuts = (np.arange(1.5, 5) - 3) / 0.7
        truth = 1 + sum(ndtr((views["human"] - cut) / 0.7) for cut in cuts)
    return pd.concat(tables, ignore_index=True), truth
