"""Run-to-run noise: the part of a difference's variance that more runs would remove."""

from typing import NamedTuple

import numpy as np

from judgebudget.decisions.standings.pair import Pair

# So many draws of the labels average out their own noise in a variance over all prompts.
_DRAWS = 8


class RunToRun(NamedTuple):
    """Its variance on a prompt: `now`, and with `of_one_run` a side. `runs` is the most so far."""

    now: float
    of_one_run: float
    runs: int


def run_to_run(pair: Pair) -> RunToRun | None:
    """Measure it between the runs of one system. A system with one run is taken to be as noisy.

    Return None if no system has two, or if the estimand is no mean over the runs.
    """
    fit = pair.fit
    estimand = pair.fit.data.estimand
    if estimand.repeats.kind != "mean":
        return None
    count, within = _between_tries(pair) if fit.grid.trials else _between_calls(pair)
    known = np.ma.masked_array(within, count < 2)
    if not known.count():
        return None
    typical = known.mean(axis=0).filled(known.mean())
    within = np.where(count > 1, within, typical)[pair.rows] * ~pair.same
    weight = fit.grid.weight * pair.used.any(axis=0)
    share = np.count_nonzero(weight) * (weight / weight.sum()) ** 2
    now = (within / count[pair.rows].clip(1)).sum(axis=0)
    runs = max(int(np.median(count, axis=1).max()), 2)
    return RunToRun(float(now @ share), float(within.sum(axis=0) @ share), runs)


def _between_tries(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of tries, and the variance of their labels, [system, prompt]."""
    estimand = pair.fit.data.estimand
    predictions = pair.fit.predictions
    draws = np.arange(min(_DRAWS, predictions.n_draws))
    answers = estimand.answer
    labels = predictions.labels(draws, answers.ravel(), np.random.default_rng(0))
    labels = labels.reshape(len(draws), *answers.shape)
    uncounted = np.broadcast_to(~estimand.counted, labels.shape)
    within = np.ma.masked_array(labels, uncounted).var(axis=-1, ddof=1).mean(axis=0)
    return estimand.counted.sum(axis=-1), within.filled(0)


def _between_calls(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Return the same where rows were repeated without a trial. Labels' repeats are no runs."""
    grid = pair.fit.grid
    model = pair.fit.data.model
    count = grid.calls[model.counted].max(axis=0)
    if model.has_reference:
        count = np.zeros_like(count)
    within = model.repeat_variance[grid.identity] * count
    return count.reshape(len(grid.systems), -1), within.reshape(len(grid.systems), -1)
