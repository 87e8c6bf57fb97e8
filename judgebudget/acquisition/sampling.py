"""The one way in which answers are drawn for people to label."""

import math

import numpy as np
import pandas as pd


def systematic_sample(chance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the positions of a sample in which each unit has its `chance`, [unit].

    The chances are laid end to end, and points one apart are put on them from a random start (Madow
    and Madow, 1944). So the sample is spread evenly over the units' order.
    """
    points_passed = np.floor(np.r_[0, chance.cumsum()] + rng.random())
    return np.flatnonzero(np.diff(points_passed) > 0)


def fair_sample(
    group: np.ndarray,
    n: int,
    rng: np.random.Generator,
    *,
    per_group: int = 1,
    spread_over: np.ndarray | None = None,
) -> np.ndarray:
    """Draw rows so that every group, such as a prompt, has the same chance.

    Each group gives `per_group` random rows before any gives more. Where that is too many, groups
    are chosen by `systematic_sample`.

    Parameters
    ----------
    group : ndarray, [row]
    n : int
        The number of rows. There are fewer if they run out.
    rng : Generator
    per_group : int
    spread_over : ndarray, [row], optional
        The sample covers the range of these values evenly, which lowers the variance of its mean.

    Returns
    -------
    ndarray
        The rows' positions. Groups come in random order, each one's rows of a round together.
    """
    rows = pd.DataFrame({"group": group, "value": 0 if spread_over is None else spread_over})
    rows = rows.iloc[rng.permutation(len(rows))]
    chosen: list[int] = []
    for _, of_round in rows.groupby(rows.groupby("group").cumcount() // per_group):
        n_left = n - len(chosen)
        if n_left <= 0:
            break
        of_round = of_round.sort_values("value", kind="stable")
        unit, units = pd.factorize(of_round["group"])
        # Some groups may have fewer rows than they are asked for.
        count = min(math.ceil(n_left * len(units) / len(of_round)), len(units))
        picked = systematic_sample(np.full(len(units), count / len(units)), rng)
        turn = np.full(len(units), len(units))
        turn[picked] = rng.permutation(len(picked))
        chosen += of_round.index[np.argsort(turn[unit], kind="stable")][:n_left].tolist()
    return np.array(chosen, int)
