"""Why the latest version cannot be compared with those before it."""

from typing import NamedTuple

import numpy as np

from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.trend.series import Series, criteria
from judgebudget.errors import listing
from judgebudget.history.timeline import Timeline
from judgebudget.io.instruments import with_unlike_scales
from judgebudget.models.trend.estimates import FEWEST_PROMPTS
from judgebudget.wording import printable

PIN = "pin the latest version as the baseline (record --pin latest)"


class Obstacle(NamedTuple):
    """The `reason` why nothing can be seen `since` a version, and what is `to_do` about it."""

    since: int
    reason: str
    to_do: str


def rescaled(series: Series) -> list[int]:
    """Return the versions whose scores are on another scale than those before them."""
    scores = series.scores
    tops = scores.groupby("version")["score"].max().dropna()
    if series.is_measure or series.given_scale or not tops.max() > 1:
        return []
    versions = []
    for before, after in zip(tops.index, tops.index[1:]):
        if tops[before] != tops[after] and max(tops[before], tops[after]) > 1:
            both = scores[scores["version"].isin([before, after])].assign(judge="")
            is_one_panel = series.panel[both["run"].unique()].nunique() == 1
            if is_one_panel and with_unlike_scales(both, both["version"])[1]:
                versions.append(after)
    return versions


def of_series(
    series: Series, scores: np.ndarray, rescaled: list[int], allowed: Allowances
) -> list[Obstacle]:
    """Hold the latest version to the gate's rules. `scores` are [version, prompt]."""
    latest = len(series.versions) - 1
    reasons = []
    if latest == series.baseline:
        return []
    is_scored = ~np.isnan(scores) & (series.weight > 0)
    whole = series.baseline
    broken = None
    for version in range(series.baseline + 1, latest + 1):
        failed = series.failed[version] * (series.weight > 0)
        absent = is_scored[whole] & ~is_scored[version] & (failed == 0)
        expected = is_scored[whole] | is_scored[version] | (failed > 0)
        lacking = f"failed, or have a score in {printable(series.versions[whole])} and none now"
        broken = allowed.too_many(round(failed.sum() + absent.sum()), expected.sum(), lacking)
        if not broken:
            whole = version
    if broken:
        reasons.append(Obstacle(whole + 1, broken, f"If the suite is meant to be so, {PIN}."))
    earlier = is_scored[series.baseline : latest].any(axis=0)
    shared = np.count_nonzero(earlier & is_scored[latest])
    if earlier.any() and shared < FEWEST_PROMPTS and not broken:
        message = f"only {shared} prompts link it to the past, and {FEWEST_PROMPTS} are needed."
        reasons.append(Obstacle(latest, message, f"Run more of the earlier prompts, or {PIN}."))
    for version in rescaled:
        if version > series.baseline:
            to_do = f"If it is one scale, give it with --scale. If it is a new one, {PIN}."
            reasons.append(Obstacle(version, "its scores seem to be on another scale.", to_do))
    for doubt in series.doubts:
        if doubt.name not in allowed.accept:
            to_do = f"To allow that, give --accept {printable(doubt.name)}."
            reasons.append(Obstacle(latest, doubt.message, to_do))
    return reasons


def of_criteria(past: Timeline, allowed: Allowances) -> dict[str, Obstacle]:
    """Return the criteria that are gone since the baseline.

    One that goes as another comes may be renamed, and is missed only in that version.
    """
    if "criterion" not in past.scores:
        return {}
    rows = past.scores[["system", "criterion"]].drop_duplicates()
    names = {version: {*criteria(of_version)} for version, of_version in rows.groupby("system")}
    had = [names.get(version, set()) for version in past.versions]
    gone: dict[str, int] = {}
    for version in range(past.versions.index(past.baseline) + 1, len(had)):
        is_renamed = bool(had[version] - had[version - 1])
        gone = {name: since for name, since in gone.items() if name not in had[version]}
        if not is_renamed or version == len(had) - 1:
            gone |= dict.fromkeys(sorted(had[version - 1] - had[version]), version)
    return {
        name: Obstacle(
            since,
            f"it has no score for {listing([name or 'the unnamed criterion'])}.",
            f"If that is meant, give --accept {printable(name) or repr('')}, or {PIN}.",
        )
        for name, since in gone.items()
        if name not in allowed.accept
    }
