"""Standings from draws of the scores alone, as a user's own model gives them."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from frozendict import frozendict

from judgebudget.decisions.differences import Allowances, Difference
from judgebudget.decisions.standings.power import Goal, SampleSize
from judgebudget.decisions.system_fit import NO_CATEGORIES
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import one_of
from judgebudget.posterior.read import assumptions, flat, group, ids, variable


def by_system(posterior: Any, name: str) -> pd.DataFrame:
    """Return a variable's draws, a column to a system."""
    array = variable(posterior, name, "system")
    return pd.DataFrame(flat(array), columns=ids(array, "system"))


class Standings:
    """What leaderboards, comparisons, gates and sample sizes ask of a fit.

    `sign` is -1 where lower is better, and `scale` may be None. `remarks` stand beside a verdict,
    and `doubted` names what has a discrepancy. An `advisory` criterion decides nothing in its tool.
    """

    advisory: bool = False
    # A cost or the like, whose units are not the scores'.
    is_measure: bool = False
    # Why it is not known which way is better.
    undirected: str | None = None
    aliases: Mapping[str, str] = frozendict()
    # Whether each system was run only once, so that run-to-run noise is unknown.
    run_once: bool = False
    remarks: tuple[str, ...] = ()
    doubted: tuple[str, ...] = ()

    def __init__(self, posterior: Any) -> None:
        self.posterior = posterior
        fitted = group(posterior, "fitted").attrs
        self.sign = -1 if fitted.get("lower_is_better") else 1
        self.scale = fitted.get("scale")
        self.assumptions = assumptions(posterior) if hasattr(posterior, "attrs") else []

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The scores, a column to a system."""
        return by_system(self.posterior, "system_score")

    @cached_property
    def estimate(self) -> pd.Series:
        """Each system's point estimate."""
        return self.draws.mean()

    @cached_property
    def systems(self) -> pd.Index:
        """The systems that have a score."""
        return self.draws.columns

    def named(self, *systems: object) -> list[str]:
        """Return these systems' names, having checked them."""
        names = [resolved(system, self.systems, self.aliases) for system in systems]
        if len(set(names)) < len(names):
            raise JudgeBudgetError(f"Name two different systems: both stand for {names[0]!r}.")
        return names

    def check_limits(self, margin: float, at_most: float | None = None) -> None:
        """Refuse limits that make no sense on the scale."""
        check_margin(margin, self.scale)

    def difference(self, new: str, old: str, allowed: Allowances) -> Difference | None:
        """Return new less old; None for a slice on which they cannot be compared."""
        draws = (self.draws[new] - self.draws[old]).to_numpy()
        return Difference(draws, self.estimate[new], self.estimate[old], self.sign)

    def score(self, new: str, old: str | None, allowed: Allowances) -> Difference | None:
        """Return the new system's own score. It is expected to answer what the old one does."""
        return Difference(self.draws[new].to_numpy(), self.estimate[new], np.nan, self.sign)

    def sensitivity(self, difference: Difference, margin: float, confidence: float) -> list[str]:
        """Say how far an assumption may be wrong before the verdict on a difference is another."""
        return []

    def size(
        self, new: str, old: str | None, difference: Difference, goal: Goal
    ) -> SampleSize | None:
        """Return the run that would reach a goal for a difference, or without `old` for a score."""
        raise JudgeBudgetError("A sample size needs a whole fit of SystemModel or BradleyTerry.")

    def flaw(self, new: str) -> str | None:
        """Say what in the design keeps a verdict out of reach, whatever the size of the run."""
        return None

    def changes(self, new: str, old: str) -> pd.DataFrame:
        """Return the prompts on which the two differ, with the column `better`."""
        return pd.DataFrame()

    def unchanged(self, new: str, old: str) -> str | None:
        """Say so if the two runs are the same."""
        return None

    def without_labels(self) -> "Standings | None":
        """Return the standings as the judges alone see them, if labels have corrected these."""
        return None

    def limit_for_judges(self, kind: str, limit: float) -> tuple[str, float]:
        """Put a check's kind and limit on the scale of `without_labels`."""
        return kind, limit

    def slices(self) -> Mapping[str, "Standings"]:
        """Return the standings in each category."""
        raise JudgeBudgetError(NO_CATEGORIES)

    def logits(self) -> pd.DataFrame:
        """Return draws of the systems' qualities."""
        raise JudgeBudgetError("Elo ratings and opponents need a fit of BradleyTerry to verdicts.")


def resolved(name: object, systems: Collection[str], aliases: Mapping[str, str]) -> str:
    """Return the system that a name is, or else stands for."""
    name = str(name)
    return one_of(name if name in systems else aliases.get(name, name), "system", systems)


def check_margin(margin: float, scale: Any) -> None:
    """Refuse a margin under which nothing could be worse, as when points are given for a rate."""
    if scale is not None and float(margin) >= scale[1] - scale[0]:
        raise JudgeBudgetError(
            f"With scores from {scale[0]:g} to {scale[1]:g}, a margin of {float(margin):g} would "
            "pass anything. It is in the scores' units: 0.02 is two points of a rate."
        )
