"""The tables of an audit of judges, and a label's relative efficiency."""

import numpy as np
import pandas as pd

from judgebudget.diagnostics.audits.agreement import FIGURES

# The disagreements that are listed for each judge.
MOST_DISAGREEMENTS = 20


def judges_table(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    """Return the table `judges`, best first, with every column whether it applies or not."""
    intervals = [f"{name}_{end}" for name in FIGURES for end in ("lower", "upper")]
    columns = ["labels", "correlation", "worth", *FIGURES, *intervals]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="judge"), columns)
    return table.astype(float).astype({"labels": int}).sort_values("worth", ascending=False)


def raters_table(rows: list[dict[str, object]]) -> pd.DataFrame:
    """Return the table `raters`."""
    columns = ["rater", "other", "answers", "agreement", "kappa", "correlation"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def no_gaps() -> pd.DataFrame:
    """Return an empty table `gaps`."""
    return pd.DataFrame({"gap": [], "se": [], "clear": np.array([], bool)})


def relative_efficiency(x: np.ndarray, y: np.ndarray, freedom: int) -> dict[str, float]:
    """Return the correlation r of centred scores x and labels y, and under "worth" 1 / (1 - r^2).

    That is the relative efficiency of the regression estimator against the plain mean (Cochran,
    1977, chapter 7). `freedom` are the residuals' degrees of freedom.
    """
    correlation = x @ y / np.sqrt((x @ x) * (y @ y) + 1e-300)
    # One pseudo-error keeps a run of perfect agreement from being worth endless labels.
    unexplained = min(1, ((1 - correlation**2) * (freedom + 1) + 1) / freedom)
    return {"labels": len(x), "correlation": correlation, "worth": 1 / unexplained}


def largest_gaps(gap: np.ndarray, least: float) -> np.ndarray:
    """Return the positions of the largest gaps, of those that are at least so large."""
    order = np.argsort(-np.abs(gap), kind="stable")[:MOST_DISAGREEMENTS]
    return order[np.abs(gap[order]) >= least]
