"""The one shape of an audit of judges, for scores and for verdicts on pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from judgebudget.diagnostics.audits import judge_ranking
from judgebudget.diagnostics.audits.agreement import FIGURES
from judgebudget.diagnostics.audits.tables import no_gaps
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import one_of, probability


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
        leaderboard, and whether they `conflict`. This and `gaps` are empty for items and pairs.
    warning : str or None
        Names the systems in conflict.
    confusion : DataFrame
        Counts of labelled answers, with judge and label as the index and the score as columns.
    disagreements : DataFrame
        Each judge's worst, with any texts, the judge's `reason` and the person's `note`.
    remarks : DataFrame
        For systems, every `note` that a person wrote, with its answer and any `label`.
    raters : DataFrame
        How well each two of the reference's raters agree: the mark for a judge to reach.
    notes : tuple of str
        What the figures assume.
    ranking : DataFrame
        The judges by their `correlation` with the labels, each with its `gap` to the leader on the
        labels that both scored, 90% intervals, and whether it is shown to be `behind`. With costs:
        its `price`; the `run_cost` of its `calls` here; the `relative_cost` of a given precision,
        where labels alone cost 1; and whether it is shown that it `saves`.
    error_correlation : DataFrame
        For items and pairs, judge by judge: the correlation of what is left of their views once
        each is regressed on the reference's. Errors include the noise of the calls made so far.
    independent_judges : float
        How many judges with independent errors the panel is worth; NaN for systems.
    contributions : DataFrame
        For each judge, shares of the variance of the reference's view: what it explains `alone`,
        and what it `adds` to all the others, with a 90% interval.
    lower_is_better : bool
        If so, a 1 is a fail. `sensitivity` is always about the ones, and `specificity` the zeros.
    best : str or None
        The judge that is shown to be closest to people, of two or more.
    cheapest : str or None
        With costs, the judge that saves most; None if none is shown to beat labels alone.
    """

    judges: pd.DataFrame
    gaps: pd.DataFrame = field(default_factory=no_gaps)
    systems: pd.DataFrame = field(default_factory=pd.DataFrame)
    warning: str | None = None
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)
    disagreements: pd.DataFrame = field(default_factory=pd.DataFrame)
    raters: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()
    ranking: pd.DataFrame = field(default_factory=pd.DataFrame)
    error_correlation: pd.DataFrame = field(default_factory=pd.DataFrame)
    independent_judges: float = np.nan
    contributions: pd.DataFrame = field(default_factory=pd.DataFrame)
    remarks: pd.DataFrame = field(default_factory=pd.DataFrame)
    lower_is_better: bool = False

    @property
    def best(self) -> str | None:
        """The judge that is shown to be closest to people."""
        return judge_ranking.best(self.ranking)

    @property
    def cheapest(self) -> str | None:
        """The judge with whom a given precision costs least, if less than with labels alone."""
        if "saves" not in self.ranking or not self.ranking["saves"].any():
            return None
        return str(self.ranking.query("saves")["relative_cost"].idxmin())

    def meets(self, at_least: Mapping[str, float]) -> tuple[str, list[str]]:
        """Gate the one judge: "pass", "fail" or "undecided", with each bound at 95%.

        Parameters
        ----------
        at_least : mapping
            A floor for any of "kappa", "sensitivity" and "specificity".

        Returns
        -------
        verdict : str
        reasons : list of str
        """
        if len(self.judges) != 1:
            raise JudgeBudgetError(
                f"A floor is for one judge, and there are {len(self.judges)}: keep one (--judge)."
            )
        row = self.judges.iloc[0]
        statuses = set()
        reasons = []
        for name, floor in at_least.items():
            point, lower, upper = row[
                [one_of(name, "figure", FIGURES[1:]), f"{name}_lower", f"{name}_upper"]
            ]
            floor = probability(floor, name)
            if lower >= floor:
                status, relation = "pass", "which is above"
            elif upper < floor:
                status, relation = "fail", "which is below"
            else:
                status, relation = "undecided", "so more labels must tell if it is above"
            statuses.add(status)
            reasons.append(
                f"Its {name} is {point:.2f} ({lower:.2f} to {upper:.2f}), {relation} {floor:g}."
                if pd.notna(point)
                else f"Its {name} is unknown: that takes grades, or labels that pass and that fail."
            )
        return min(statuses, key=["fail", "undecided", "pass"].index), reasons

    @property
    def headline(self) -> pd.DataFrame:
        """The table `judges` without its intervals and empty columns."""
        return self.judges.filter(regex="^(?!.*_(lower|upper)$)").dropna(axis=1, how="all")

    def __repr__(self) -> str:
        parts = [self.headline, self.raters, self.gaps[self.gaps["clear"]], self.systems]
        tables = [table.round(3).to_string() for table in parts if len(table)]
        if len(self.contributions) > 1:
            tables += [
                self.contributions.round(3).to_string(),
                f"Their errors' correlation:\n{self.error_correlation.round(2).to_string()}",
                f"They are worth {self.independent_judges:.1f} independent judges.",
            ]
        return "\n\n".join([*tables, *self.notes, self.warning or ""]).strip()
