"""How the judges' errors correlate, what the panel is worth, and what each judge adds to it.

A judge's error is what is left of its view of the items once that is regressed on the reference's.
The errors' correlation is thus the judges' partial correlation, given the reference.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.posterior.read import describe

# The draws and items over which a panel is described, which give a correlation to about 0.02.
PANEL_DRAWS, PANEL_ITEMS = 100, 5_000

# With fewer items in common, a correlation is mostly chance. It is then taken as zero.
_FEWEST_ITEMS = 10
# Correlations over different items may contradict each other. No judge is taken to be closer than
# this share of its error variance to a mix of the others.
_LEAST_EIGENVALUE = 0.02


class PanelSummary(NamedTuple):
    """See `JudgeAudit`, which has these under the same names."""

    error_correlation: pd.DataFrame
    independent_judges: float
    contributions: pd.DataFrame


def _correlations(columns: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Correlate each two columns of [item, column] on the items that both have."""
    frame = pd.DataFrame(columns)
    variance = frame.var().to_numpy()
    reliability = np.sqrt(variance / (variance + noise + 1e-300))
    return frame.corr(min_periods=_FEWEST_ITEMS).to_numpy() * np.outer(reliability, reliability)


def _explained(with_reference: np.ndarray, errors: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the R^2 of the reference on all judges, and on all but each one, [judge].

    With s = r / sqrt(1 - r^2) and the errors' correlation C, R^2 = t / (1 + t) for t = s' C^-1 s.
    """
    signal = with_reference / np.sqrt(1 - with_reference**2)
    values, axes = np.linalg.eigh(errors)
    inverse = (axes / np.maximum(values, _LEAST_EIGENVALUE)) @ axes.T
    of_all = signal @ inverse @ signal
    without = of_all - (inverse @ signal) ** 2 / np.diag(inverse)
    return of_all / (1 + of_all), without / (1 + without)


def summarise_panel(
    views: np.ndarray, reference: np.ndarray, noise: np.ndarray, judges: pd.Index
) -> PanelSummary:
    """Describe a panel of judges against the reference.

    Parameters
    ----------
    views : ndarray
        Each judge's view of each item, [draw, item, judge], with NaN where it has none.
    reference : ndarray
        The reference's view, [draw, item].
    noise : ndarray
        The variance that its calls add to each judge's view, if `views` lack that, [judge].
    judges : Index

    Returns
    -------
    PanelSummary
        The number of independent judges is J / (the largest eigenvalue of the correlation). For
        J judges whose errors all correlate by r, that is Kish's (1965) J / (1 + (J - 1) r).
    """
    identity = np.eye(len(judges), dtype=bool)
    partials = []
    alone = []
    added = []
    for of_judges, of_reference in zip(views, reference):
        matrix = _correlations(np.column_stack([of_judges, of_reference]), np.r_[noise, 0])
        r = matrix[-1, :-1].clip(-0.999, 0.999)
        partial = (matrix[:-1, :-1] - np.outer(r, r)) / np.sqrt(np.outer(1 - r**2, 1 - r**2))
        partial = np.where(identity, 1, partial.clip(-1, 1))
        of_all, without = _explained(np.nan_to_num(r), np.nan_to_num(partial))
        partials.append(partial)
        alone.append(r**2)
        added.append(np.where(np.isnan(r), np.nan, of_all - without))
    judges = judges.rename("judge")
    correlation = np.mean(partials, axis=0)
    adds = describe(np.array(added), judges, 0.9)
    contributions = pd.DataFrame(
        {
            "alone": np.mean(alone, axis=0),
            "adds": adds["mean"],
            "adds_lower": adds["lower"],
            "adds_upper": adds["upper"],
        }
    ).sort_values("adds", ascending=False)
    order = contributions.index
    known = contributions["alone"].reindex(judges).notna().to_numpy()
    among_known = np.nan_to_num(correlation[np.ix_(known, known)])
    independent = known.sum() / np.linalg.eigvalsh(among_known)[-1] if known.any() else np.nan
    table = pd.DataFrame(correlation, judges, judges.rename("other"))
    return PanelSummary(table.loc[order, order.rename("other")], float(independent), contributions)
