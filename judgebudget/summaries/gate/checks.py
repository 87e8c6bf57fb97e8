"""The checks on one criterion: its margin and its bounds, overall and on each slice."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.summaries.differences import Allowances, Check, Difference
from judgebudget.summaries.standings.draws import Standings


class CriterionLimits(NamedTuple):
    """What one criterion is held to. A limit that is None is not checked."""

    margin: float | None = None
    at_least: float | None = None
    at_most: float | None = None


class GateSettings(NamedTuple):
    """What all criteria share. `stale` is a reason why nothing may pass."""

    new: str
    old: str | None
    sliced: bool
    confidence: float
    allowed: Allowances
    stale: str | None


def of_criterion(
    fit: Standings, limits: CriterionLimits, settings: GateSettings
) -> list[tuple[str, Check]]:
    """Return one criterion's checks, each with its slice, which is "" for all prompts."""
    _check_limits(fit, limits)
    new, old, allowed = settings.new, settings.old, settings.allowed
    wanted = {kind: limit for kind, limit in limits._asdict().items() if limit is not None}
    if absent := [name for name in (new, old) if name is not None and name not in fit.systems]:
        said = f"There is no score at all for {listing(absent)}."
        nothing = Difference(np.full(1, np.nan), np.nan, np.nan, notes=(said,), obstacle=said)
        return [("", Check(kind, limit, nothing)) for kind, limit in wanted.items()]
    checks = []
    for name, part in {"": fit, **(fit.slices() if settings.sliced else {})}.items():
        difference = part.difference(new, old, allowed) if old and "margin" in wanted else None
        score = part.score(new, old, allowed) if wanted.keys() - {"margin"} else None
        for kind, limit in wanted.items():
            if found := difference if kind == "margin" else score:
                found = replace(found, hold=settings.stale or found.hold)
                checks.append((name, Check(kind, limit, found)))
    return sorted(checks, key=lambda named: named[1].kind != "margin")


def _check_limits(fit: Standings, limits: CriterionLimits) -> None:
    fit.check_limits(limits.margin or 0, limits.at_most)
    if limits.at_least is None:
        return
    if fit.scale is not None and limits.at_least > fit.scale[1]:
        raise JudgeBudgetError(
            f"With scores from {fit.scale[0]:g} to {fit.scale[1]:g}, nothing could be at least "
            f"{limits.at_least:g}. It is in the scores' units: 0.8 is a rate of 80%."
        )
    if limits.at_most is not None and limits.at_least > limits.at_most:
        raise JudgeBudgetError("at_least is above at_most, so nothing could pass.")
