"""Draws of each system's score, from a fit to scores or to verdicts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import assumptions, flat, group, ids, variable

# Beyond this many, a win rate is taken against opponents spread evenly over the ranking.
_MOST_OPPONENTS = 200


def qualities(posterior: Any) -> pd.DataFrame | None:
    """Return the draws of a fit to verdicts, a column to a system; None for any other fit."""
    if "quality" not in group(posterior, "posterior"):
        return None
    return _frame(variable(posterior, "quality", "system"))


def _frame(array: Any) -> pd.DataFrame:
    return pd.DataFrame(flat(array), columns=ids(array, "system"))


def win_rates(quality: np.ndarray) -> np.ndarray:
    """Return the chance of beating another system that is picked at random, [draw, system]."""
    size, order = quality.shape[1], np.argsort(quality.mean(axis=0))
    count = min(size, _MOST_OPPONENTS)
    opponents = order[((np.arange(count) + 0.5) * size / count).astype(int)]
    mean = sum(expit(quality - quality[:, [other]]) for other in opponents) / count
    return (mean * size - 0.5) / max(size - 1, 1)


def system_draws(posterior: Any) -> pd.DataFrame:
    """Return scores, or for verdicts win rates, a column to a system.

    Its attrs hold the `assumptions`; the `scale` or None; the `sign`, which is -1 where lower is
    better; each system's point `estimate`; and whether a user has `edited` the draws.
    """
    stated = assumptions(posterior) if hasattr(posterior, "attrs") else []
    quality = qualities(posterior)
    if quality is not None:
        draws = pd.DataFrame(win_rates(quality.to_numpy()), columns=quality.columns)
        stated = [
            "A score is the chance of beating another of these systems, picked at random.",
            *stated,
        ]
    elif "system_score" in group(posterior, "posterior"):
        draws = _frame(variable(posterior, "system_score", "system"))
    else:
        raise JudgeBudgetError("This needs a fit of SystemModel or BradleyTerry.")
    fitted, estimate, edited = group(posterior, "fitted"), draws.mean(), False
    if "estimate" in fitted:
        stored = fitted.to_dataframe().reindex(draws.columns)
        # Thinned draws move a mean by its Monte Carlo error, and an edit by more.
        allowed = 5 * draws.std() / np.sqrt(len(draws)) + 1e-9 * estimate.abs() + 1e-12
        edited = not ((estimate - stored["score_mean"]).abs() <= allowed).all()
        estimate = estimate if edited else estimate - stored["score_mean"] + stored["estimate"]
    draws.attrs = {
        "assumptions": stated,
        "scale": fitted.attrs.get("scale") if quality is None else (0, 1),
        "sign": -1 if fitted.attrs.get("lower_is_better") else 1,
        "estimate": estimate.to_dict(),
        "edited": edited,
    }
    return draws
