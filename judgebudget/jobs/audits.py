"""The one shape of an audit of judges, for scores of answers and for verdicts on pairs."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from judgebudget.summaries.agreement import FIGURES

# The disagreements that are listed for each judge.
MOST_DISAGREEMENTS = 20


@dataclass(frozen=True)
class JudgeAudit:
    """The result of `audit_judges`.

    Attributes
    ----------
    judges : DataFrame
        For each judge: its correlation with the reference within systems; `worth`, the number of
        plain labels that one label is worth with this judge's help alone; `bias`, its mean score
        less the reference's, on the reference's scale; Cohen's `kappa`, for grades; and for passes
        `sensitivity` and `specificity`. Those four have 90% intervals, as in `bias_lower` and
        `bias_upper`. For pairs, a pass is a win of the system whose name sorts first.
    gaps : DataFrame
        For each judge and system: how far the judge, once calibrated on all systems, overrates this
        one, in the reference's units; its standard error; and whether that is `clear`.
    systems : DataFrame
        For each system: labels, their plain mean, the `unpooled` estimate (which corrects the
        judges by this system's labels alone) with its standard error, the `pooled` one of the
        leaderboard, and whether they `conflict`. This and `gaps` are empty for pairs.
    warning : str or None
        Names the systems in conflict.
    confusion : DataFrame
        Counts of labelled answers, with judge and label as the index and the score as columns.
    disagreements : DataFrame
        Each judge's worst, with their texts where the fit has them.
    raters : DataFrame
        How well each two of the reference's raters agree: the mark for a judge to reach.
    notes : tuple of str
        What the figures assume.
    """

    judges: pd.DataFrame
    gaps: pd.DataFrame
    systems: pd.DataFrame
    warning: str | None
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)
    disagreements: pd.DataFrame = field(default_factory=pd.DataFrame)
    raters: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()

    @property
    def headline(self) -> pd.DataFrame:
        """The table `judges` without its intervals and empty columns."""
        return self.judges.filter(regex="^(?!.*_(lower|upper)$)").dropna(axis=1, how="all")

    def __repr__(self) -> str:
        parts = [self.headline, self.raters, self.gaps[self.gaps["clear"]], self.systems]
        tables = [table.round(3).to_string() for table in parts if len(table)]
        return "\n\n".join([*tables, *self.notes, self.warning or ""]).strip()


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


def worth(x: np.ndarray, y: np.ndarray, freedom: int) -> dict[str, float]:
    """Return the correlation r of centred scores and labels, and a label's worth, 1 / (1 - r^2)."""
    correlation = x @ y / np.sqrt((x @ x) * (y @ y) + 1e-300)
    # One pseudo-error keeps a run of perfect agreement from being worth endless labels.
    unexplained = min(1, ((1 - correlation**2) * (freedom + 1) + 1) / freedom)
    return {"labels": len(x), "correlation": correlation, "worth": 1 / unexplained}


def worst(gap: np.ndarray, least: float) -> np.ndarray:
    """Return the positions of the largest gaps, of those that are at least so large."""
    order = np.argsort(-np.abs(gap), kind="stable")[:MOST_DISAGREEMENTS]
    return order[np.abs(gap[order]) >= least]
