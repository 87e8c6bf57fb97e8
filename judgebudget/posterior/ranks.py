"""Ranks, from draws as [draw, item]."""

from itertools import pairwise

import numpy as np
import pandas as pd


def membership(draws: np.ndarray, k: int) -> np.ndarray:
    """Return the share of draws in which each item is in the top k. Equal draws share a place."""
    cut = np.partition(draws, -k, axis=1)[:, [-k]]
    above = draws > cut
    level = draws == cut
    return (above.sum(axis=0) + ((k - above.sum(axis=1)) / level.sum(axis=1)) @ level) / len(draws)


def contests(group: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each group's items, with the groups in the order that they appear."""
    codes = pd.factorize(group)[0]
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def recall(draws: np.ndarray, k: int) -> float:
    """Return the share of the true top k that the k likeliest items are expected to hold."""
    k = min(k, draws.shape[1])
    return float(np.sort(membership(draws, k))[-k:].mean())


def ranks(draws: np.ndarray) -> np.ndarray:
    """Return each item's rank in each draw, with 1 the best."""
    result = np.empty(draws.shape, np.int32)
    order = np.argsort(np.negative(draws, order="C"))
    np.put_along_axis(result, order, np.arange(1, draws.shape[1] + 1), axis=1)
    return result


def rank_interval(draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """Return the ends of each item's equal-tailed interval of ranks, [end, item]."""
    tail = int((1 - ci_prob) / 2 * len(draws))
    return np.sort(ranks(draws), axis=0)[[tail, -1 - tail]]


def tiers(draws: np.ndarray, certainty: float) -> list[range]:
    """Split items, given best first, wherever all above surely beat all below."""
    worst_above = np.minimum.accumulate(draws, axis=1)[:, :-1]
    best_below = np.maximum.accumulate(draws[:, ::-1], axis=1)[:, -2::-1]
    cuts = [
        0,
        *(1 + np.flatnonzero((worst_above > best_below).mean(axis=0) >= certainty)),
        draws.shape[1],
    ]
    return [range(start, stop) for start, stop in pairwise(cuts)]
