"""The checks on one criterion: its margin and its bounds, overall and on each slice."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.decisions.differences import Allowances, Check, Difference
from judgebudget.decisions.standings.draws import Standings
from judgebudget.errors import JudgeBudgetError, listing

# What would decide a check, and what a run can show, are worked out for this chance of a verdict.
POWER = 0.8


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
    candidates: int
    allow_undecided: bool

    @property
    def to_pass(self) -> float:
        """The confidence that a pass needs: the candidates share its error rate."""
        return 1 - (1 - self.confidence) / self.candidates


def of_criterion(
    name: str, fit: Standings, limits: CriterionLimits, settings: GateSettings
) -> list[Check]:
    """Return one criterion's checks, those of its margin first."""
    _check_limits(fit, limits)
    limit_of = {kind: limit for kind, limit in limits._asdict().items() if limit is not None}
    systems = [system for system in (settings.new, settings.old) if system is not None]
    absent = [system for system in systems if system not in fit.systems]
    if absent:
        reason = f"There is no score at all for {listing(absent)}."
        unknown = Difference(np.full(1, np.nan), np.nan, np.nan, notes=(reason,), obstacle=reason)
        return [Check(kind, limit, unknown, name) for kind, limit in limit_of.items()]

    estimates = _estimates(fit, limit_of, settings)
    judges_fit = fit.without_labels()
    judges_estimates = {}
    if judges_fit is not None and {*systems} <= {*judges_fit.systems}:
        judges_estimates = _estimates(judges_fit, limit_of, settings)
    checks = []
    for (part, kind), estimate in estimates.items():
        by_judges = None
        if (part, kind) in judges_estimates:
            on_their_scale = fit.limit_for_judges(kind, limit_of[kind])
            by_judges = Check(*on_their_scale, judges_estimates[part, kind])
        checks.append(Check(kind, limit_of[kind], estimate, name, part, by_judges))
    return sorted(checks, key=lambda check: check.kind != "margin")


def _estimates(
    fit: Standings, kinds: Collection[str], settings: GateSettings
) -> dict[tuple[str, str], Difference]:
    """Return the difference or the score for each slice and kind of check."""
    new = settings.new
    old = settings.old
    allowed = settings.allowed
    parts = {"": fit, **fit.slices()} if settings.sliced else {"": fit}
    estimates = {}
    for name, part in parts.items():
        difference = part.difference(new, old, allowed) if old and "margin" in kinds else None
        score = part.score(new, old, allowed) if {*kinds} - {"margin"} else None
        for kind in kinds:
            estimate = difference if kind == "margin" else score
            if estimate:
                estimates[name, kind] = replace(estimate, hold=settings.stale or estimate.hold)
    return estimates


def table(
    checks: Sequence[Check], advisory: Collection[str], settings: GateSettings
) -> pd.DataFrame:
    """Return `GateResult.checks`, with a row for each check."""
    n_checks = sum(check.criterion not in advisory for check in checks)
    rows = pd.DataFrame([_row(check, settings, n_checks) for check in checks])
    rows["advisory"] = rows["criterion"].isin(advisory)
    is_open = rows["status"] == "undecided"
    is_harmful = (rows["judges_status"] == "fail") | np.array(
        [
            bool(check.broken) or check.fails_at_worst(settings.confidence, n_checks)
            for check in checks
        ]
    )
    lacks_proof = (rows["slice"] == "") & (not settings.allow_undecided)
    # A pass on all prompts stands, though the judges alone would fail a category.
    has_passed = not (is_open & ~rows["advisory"] & (rows["slice"] == "")).any()
    stops = is_open & lacks_proof
    if settings.allow_undecided and not has_passed:
        stops |= is_open & is_harmful
    return rows.assign(blocks=~rows["advisory"] & ((rows["status"] == "fail") | stops))


def _row(check: Check, settings: GateSettings, n_checks: int) -> dict[str, Any]:
    difference = check.difference
    judges = check.by_judges
    lower, upper = _interval(check, settings)
    judges_lower, judges_upper = _interval(judges, settings) if judges else (np.nan, np.nan)
    is_margin = check.kind == "margin"
    least, most = _interval(check.at_worst, settings)
    caught = _caught_loss(judges or check, settings.confidence, n_checks)
    levels = settings.confidence, n_checks, settings.candidates
    return {
        "criterion": check.criterion,
        "slice": check.slice,
        "check": check.kind,
        "limit": check.limit,
        "status": check.status(*levels),
        "new": difference.new,
        "old": difference.old,
        "difference": check.estimate if is_margin else np.nan,
        "lower": lower,
        "upper": upper,
        "largest_loss": max(-least if difference.sign > 0 else most, 0) if is_margin else np.nan,
        "p_within": check.p_within(),
        "lower_is_better": difference.sign < 0,
        "prompts": difference.prompts,
        "missing": difference.missing,
        "advisory": False,
        "smallest_margin": difference.resolution(settings.to_pass, POWER) if is_margin else np.nan,
        "caught_loss": caught if is_margin else np.nan,
        "judges_difference": judges.estimate if judges else np.nan,
        "judges_lower": judges_lower,
        "judges_upper": judges_upper,
        "judges_status": judges.status(*levels) if judges else "",
    }


def _interval(check: Check, settings: GateSettings) -> list[float]:
    """Return the bounds. The one that a pass rests on holds for all the candidates together."""
    levels = [settings.to_pass, settings.confidence]
    is_floor = check.difference.sign > 0 if check.kind == "margin" else check.kind == "at_least"
    below, above = levels if is_floor else reversed(levels)
    return np.quantile(check.difference.draws, [1 - below, above]).tolist()


def _caught_loss(check: Check, confidence: float, n_checks: int) -> float:
    """Return the loss that a run like this would fail, with the chance `POWER`."""
    return check.limit + check.difference.resolution(1 - (1 - confidence) / n_checks, POWER)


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
