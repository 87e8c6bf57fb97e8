"""Simulated items that are alike in a group or a text, for the studies and the tests."""

import numpy as np
import pandas as pd
from scipy.special import expit

_GRADES = np.array([-1.5, -0.5, 0.5, 1.5])


def votes_on(rng, view, count, judge="judge"):
    """Return verdicts on random pairs, from a Series of the logits that the judge sees."""
    first = rng.integers(len(view), size=count)
    second = (first + rng.integers(1, len(view), size=count)) % len(view)
    won = rng.random(count) < expit(view.to_numpy()[first] - view.to_numpy()[second])
    sides = {"first": view.index[first], "second": view.index[second]}
    return pd.DataFrame(sides | {"judge": judge, "winner": np.where(won, "first", "second")})


def texts_of(rng, lengths, vocabulary=2000):
    """Return random words by Zipf's law, with more of them where `lengths`, in sds, is higher."""
    chance = 1 / np.arange(1, vocabulary + 1)
    counts = np.ceil(120 * np.exp(0.4 * np.asarray(lengths))).astype(int)
    words = rng.choice(vocabulary, counts.sum(), p=chance / chance.sum())
    return [" ".join(f"w{word}" for word in text) for text in np.split(words, counts.cumsum()[:-1])]


def grouped_scores(rng, n_items, labels=0, grades=False, judges=2, repeats=1, scored=1.0):
    """Return scores of six systems' items, the items, and the long-run means that are wanted.

    Systems explain 70% of the variance. With labels, the judges misjudge each by an sd of 0.5.
    """
    system = np.arange(n_items) % 6
    quality = np.sqrt(0.7) * rng.permutation(np.linspace(-1.45, 1.45, 6))[system]
    quality = quality + np.sqrt(0.3) * rng.normal(size=n_items)
    items = pd.DataFrame({"item": [f"i{i:06}" for i in range(n_items)]})
    items["system"] = [f"s{s}" for s in system]
    seen = quality + (0.5 * rng.normal(size=6)[system] if labels else 0)
    views = {f"j{j}": seen + 0.3 * rng.normal(size=n_items) for j in range(judges)}
    asked = dict.fromkeys(
        views, np.repeat(rng.permutation(n_items)[: int(scored * n_items)], repeats)
    )
    if labels:
        views["human"], asked["human"] = quality, rng.permutation(n_items)[:labels]

    parts, long_run = [], {}
    for judge, view in views.items():
        score = view[asked[judge]] + rng.logistic(0, 0.25, len(asked[judge]))
        long_run[judge] = view
        if grades:
            score = 1 + np.searchsorted(_GRADES, score)
            long_run[judge] = 1 + expit((view[:, None] - _GRADES) / 0.25).sum(axis=1)
        ids = items["item"].to_numpy()[asked[judge]]
        parts.append(pd.DataFrame({"item": ids, "judge": judge, "score": score}))
    truth = long_run["human"] if labels else np.mean([*long_run.values()], axis=0)
    return pd.concat(parts, ignore_index=True), items, pd.Series(truth, items["item"])
