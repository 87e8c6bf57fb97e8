"""A difference between two systems, and the one rule that turns it into a verdict.

`gate`, `compare_systems` and `Decide` all use `Check.status`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

# Enough draws to give a tail probability of 0.05 to within 0.004.
DRAWS = 4000
# A tail with more draws than this in it is known to within a seventh.
_COUNTED = 50
# A run that lacks a larger share of its prompts is broken, whatever they would have scored.
_MOST_MISSING = 0.05
ON_THE_JUDGES = "That rests more on the judges than on the labels, which are too few to show it."


class Allowances(NamedTuple):
    """The share of prompts whose lack of a score is harmless, if any, and what else is accepted."""

    max_missing: float | None = None
    accept: Collection[str] = ()

    def too_many(self, missing: int, prompts: int, what: str) -> str | None:
        """Say why there can be no pass, if more prompts are missing than may be."""
        most = _MOST_MISSING if self.max_missing is None else self.max_missing
        if missing <= most * prompts:
            return None
        return (
            f"{missing:,} of {prompts:,} prompts {what}, and at most {most:.0%} may. "
            "Finish the run, or raise max_missing (--max-missing)."
        )


@dataclass(frozen=True)
class Difference:
    """Draws of new less old, and the point estimates of the two. For one score, `old` is NaN.

    `sign` is -1 where lower is better. `worst` are the draws with the new system's failed calls
    and missing prompts scored at their worst, which a pass must survive; it `fails_more` if it has
    clearly more than the old. `missing` of the `prompts` have a score for only one system, or
    failed. An `obstacle` is a reason why there can be no verdict, and a `hold` one why there can be
    no pass. `dof` are the degrees of freedom of the sampling error, and `labels_sd` is the sd
    without it. `on_judges` says that labels alone would show far less.
    `has_failed_calls` is about the new system, and not about prompts that it lacks.
    """

    draws: np.ndarray
    new: float
    old: float
    sign: int = 1
    notes: tuple[str, ...] = ()
    worst: np.ndarray | None = None
    fails_more: bool = False
    missing: int = 0
    prompts: int = 0
    obstacle: str | None = None
    hold: str | None = None
    dof: float = np.inf
    labels_sd: float = 0.0
    on_judges: bool = False
    has_failed_calls: bool = False

    @property
    def gain(self) -> np.ndarray:
        """Draws of how much better the new system is."""
        return (self.sign * self.draws).round(12)

    @property
    def broken(self) -> str | None:
        """Why the run allows no pass, whatever its scores."""
        return self.obstacle or self.hold

    def resolution(self, confidence: float, power: float) -> float:
        """Return how far from a limit the truth must lie, for a run like this to show its side.

        That is the interval's reach, and the estimate's own luck at this power.
        """
        reach = np.ptp(np.quantile(self.draws, [1 - confidence, confidence])) / 2
        return float(reach + ndtri(power) * self.draws.std())

    def verdict(self, margin: float, confidence: float) -> str:
        """Return "better", "no_worse", "worse" or "undecided"."""
        status = Check("margin", margin, self).status(confidence)
        if status == "pass":
            return "better" if Check("margin", 0, self).status(confidence) == "pass" else "no_worse"
        return "worse" if status == "fail" else status


@dataclass(frozen=True)
class Check:
    """A `limit`, whose `kind` is "margin" on a difference, or else "at_least" or "at_most".

    It is on a `criterion` and a `slice`, which is "" for all prompts. Where labels have corrected
    it, `by_judges` is the same check without them, in the judges' own units.
    """

    kind: str
    limit: float
    difference: Difference
    criterion: str = ""
    slice: str = ""
    by_judges: "Check | None" = None

    @property
    def broken(self) -> str | None:
        """Why the run is broken. A few labels do not mend what the judges alone would show."""
        return self.difference.broken or (self.by_judges.broken if self.by_judges else None)

    def status(self, confidence: float, n_checks: int = 1, candidates: int = 1) -> str:
        """Return "pass", "fail" or "undecided".

        So many checks share the error rate of a fail, and so many candidates that of a pass.
        """
        if self.difference.obstacle:
            return "undecided"
        if self.p_not_beyond <= (1 - confidence) / n_checks:
            return "fail"
        needed = 1 - (1 - confidence) / candidates
        passes = self.p_within(cautious=True) >= round(needed, 12) and not self.difference.hold
        return "pass" if passes else "undecided"

    @property
    def at_worst(self) -> "Check":
        """The same check, with the new system's holes scored at their worst."""
        worst = self.difference.worst
        if worst is None:
            return self
        return replace(self, difference=replace(self.difference, draws=worst))

    def fails_at_worst(self, confidence: float, n_checks: int) -> bool:
        """Tell whether the new system's own holes may hide a loss that fails, in either view."""
        if self.by_judges and self.by_judges.fails_at_worst(confidence, n_checks):
            return True
        return self.difference.fails_more and self.at_worst.status(confidence, n_checks) == "fail"

    def _room(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "margin":
            return (self.difference.sign * values + self.limit).round(12)
        return (values - self.limit if self.kind == "at_least" else self.limit - values).round(12)

    @property
    def estimate(self) -> float:
        """The difference, or the score."""
        if self.kind == "margin":
            return self.difference.new - self.difference.old
        return self.difference.new

    @property
    def room(self) -> float:
        """How far the estimate is within the limit."""
        return float(self._room(np.array(self.estimate)))

    def p_within(self, cautious: bool = False) -> float:
        """Return the share of draws within the limit; if `cautious`, with failures at worst."""
        room = self._room((self.at_worst if cautious else self).difference.draws)
        # A bound may be met exactly, while a margin of 0 asks for a gain.
        return float((room > 0 if self.kind == "margin" else room >= 0).mean())

    @property
    def p_not_beyond(self) -> float:
        """The chance that it is not beyond the limit, in a tail that the draws may be too few for.

        That tail is Student's t with the draws' mean and variance, unless the draws show more.
        """
        room = self._room(self.difference.draws)
        dof = min(self.difference.dof, 1e6)
        counted = float((room >= 0).mean())
        if np.ptp(room) == 0 or counted * len(room) > _COUNTED:
            return counted
        scale = room.std() * np.sqrt(max(dof - 2, 0.5) / dof)
        return max(counted, stdtr(dof, room.mean() / scale))
