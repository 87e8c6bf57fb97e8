"""The one shape that every check's result has, and a check that several jobs share."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.errors import listing


class Evidence(NamedTuple):
    """The ids with no data, each judge's answers, and a sentence on groups that never met."""

    unseen: Any
    answered: np.ndarray
    split: str | None = None


class Finding(NamedTuple):
    """A status (ok, warn, fail or n/a), and what was found and what to do."""

    status: str
    detail: str


def graded(detail: str, advice: str, warn: Any, fail: Any = False) -> Finding:
    """Report a figure, with the advice if it calls for any."""
    if not (warn or fail):
        return Finding("ok", detail)
    return Finding("fail" if fail else "warn", f"{detail} {advice}")


def odd_judges(views: np.ndarray, judges: pd.Index, spared: Collection[str] = ()) -> Finding:
    """Name judges who look random or reversed, from views: [item, judge], NaN for none.

    Those who are `spared`, as for siding with a reference, are never named.
    """
    frame = pd.DataFrame(views, columns=judges)
    known = frame.notna().astype(float)
    shared = known.T @ known
    # Fisher's z of each pair of judges, whose standard error is 1 / sqrt(items - 3).
    fisher = np.arctanh(frame.corr(min_periods=6).clip(-0.99, 0.99)).mask(
        np.eye(len(judges), dtype=bool)
    )
    if fisher.isna().all(axis=None):
        return Finding("n/a", "This needs two judges with enough data on six items.")
    notes = []
    median = fisher.median()
    root = np.sqrt(shared.where(fisher.notna()).median() - 3)
    for judge in median.dropna().index.difference(list(spared), sort=False):
        rest = fisher.drop(index=judge, columns=judge).stack().dropna()
        # With three judges or more, the odd one is the one whose removal leaves agreement.
        usual = rest.median() if len(rest) else np.nan
        if median[judge] * root[judge] < -3 and not usual < 0:
            notes.append(f"{listing([judge])} looks reversed.")
        elif abs(median[judge]) * root[judge] < 2.5 and (
            (usual - median[judge]) * root[judge] > 3 or (np.isnan(usual) and root[judge] > 7)
        ):
            notes.append(f"{listing([judge])} looks random.")
    detail = f"The lowest correlation of a judge with the others is {np.tanh(median.min()):.2f}."
    return graded(
        detail, f"{' '.join(notes)} Check its prompt and parsing, or leave it out.", notes
    )
