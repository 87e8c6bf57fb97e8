"""The verdict's reason in one sentence, and what would decide an open one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.data.export import printable
from judgebudget.errors import JudgeBudgetError
from judgebudget.summaries.differences import Check
from judgebudget.summaries.gate.checks import GateSettings
from judgebudget.summaries.power import Goal, SampleSize
from judgebudget.summaries.standings.draws import Standings

# An estimate within this share of the margin from it would ask for a run of any size at all.
_NEAR_THE_MARGIN = 0.25
# What would decide an open check is worked out for this chance of a verdict.
POWER = 0.8


def number(value: float, beside: float = 0.0, sign: str = "") -> str:
    """Write a figure with the decimals that its uncertainty, `beside`, deserves."""
    if np.isnan(value):
        return ""
    size = beside if beside > 1e-9 * abs(value) and beside > 0 else abs(value) / 10 or 1
    return f"{value:{sign}z,.{int(np.clip(1 - np.floor(np.log10(size)), 0, 9))}f}"


def estimate(row: Any) -> str:
    """Write a check's difference or score, with its interval."""
    half, sign = (row["upper"] - row["lower"]) / 2, "+" * (row["check"] == "margin")
    point = row["difference"] if sign else row["new"]
    point, lower, upper = (
        number(value, half, sign) for value in (point, row["lower"], row["upper"])
    )
    return f"{point} ({lower} to {upper})" if point else "no score"


def limit(row: Any) -> str:
    """Write a check's limit."""
    name = {"margin": "margin", "at_least": "floor", "at_most": "ceiling"}[row["check"]]
    return f"{name} of {row['limit']:g}"


def _where(row: Any) -> str:
    on = f" on {printable(row['criterion'])}" if row["criterion"] else ""
    return on + (f" in the category {printable(row['slice'])}" if row["slice"] else "")


def explain(
    verdict: str,
    table: pd.DataFrame,
    checks: list[Check],
    fits: Mapping[str, Standings],
    settings: GateSettings,
) -> tuple[str, SampleSize | None]:
    """Return the reason, and the size of a run that would decide, if that is what is lacking."""
    new, old = printable(settings.new), printable(settings.old)
    overall = table[table["slice"] == ""]
    if verdict == "pass":
        if len(overall) > 1:
            said = f"{new} is within its limit in all {len(overall)} checks"
        elif (row := overall.iloc[0])["check"] == "margin":
            said = (
                f"{new} is no worse than {old}{_where(row)}, within the {limit(row)}: the "
                f"difference is {estimate(row)}"
            )
        else:
            said = f"{new} is within the {limit(row)}{_where(row)}: its score is {estimate(row)}"
        return said + (
            ", and no category is clearly beyond one." if len(table) > len(overall) else "."
        ), None
    if verdict == "fail":
        failed = table[table["status"] == "fail"]
        row = failed.loc[
            min(failed.index, key=lambda at: (bool(table["slice"][at]), checks[at].p_not_beyond))
        ]
        more = f"; {len(failed) - 1} more failed too" if len(failed) > 1 else ""
        if row["check"] == "margin":
            said = (
                f"{new} is worse than {old}{_where(row)}, beyond the {limit(row)}: the difference"
            )
        else:
            said = f"{new} is beyond the {limit(row)}{_where(row)}: its score"
        return f"{said} is {estimate(row)}{more}.", None

    open_ = overall.index[overall["status"] != "pass"]
    for at in sorted(open_, key=lambda at: not checks[at].found.obstacle):
        if held := checks[at].found.obstacle or checks[at].found.hold:
            return f"There can be no pass{_where(table.loc[at])}: {held}", None
    at = min(open_, key=lambda at: checks[at].p_within(True))
    row, check = table.loc[at], checks[at]
    if check.p_within() >= settings.confidence:
        return (
            f"{new} would pass{_where(row)}, but not with its failed calls scored at their worst: "
            "make them again, or say what they count as with failed_as (--failed-as)."
        ), None
    against = f" from {old}" if check.kind == "margin" else ""
    said = (
        f"It is not yet known whether {new} is within the {limit(row)}{against}{_where(row)}: the "
        f"{'difference' if against else 'score'} is {estimate(row)}"
    )
    sizing = partial(fits[row["criterion"]].size, settings.new, settings.old if against else None)
    advice, size = _what_would_decide(check, sizing, settings.confidence)
    return f"{said}; {advice}.", size


def _what_would_decide(
    check: Check, sizing: Callable[..., SampleSize | None], confidence: float
) -> tuple[str, SampleSize | None]:
    """Size a run for the estimate or, where that is all but at the margin, for equal systems."""
    room, supposed = check.room, "if the estimate holds"
    if check.kind == "margin" and abs(room) < _NEAR_THE_MARGIN * check.limit:
        room, supposed = check.limit, "if the two are really equal"
    try:
        size = sizing(check.found, Goal(abs(room), POWER, confidence))
    except JudgeBudgetError:  # The draws are a user's own.
        return "more data would tell", None
    if size is None:
        advice = "give a margin" if check.kind == "margin" and not check.limit else "reconsider it"
        return f"that is so near the limit that no size of run would do, so {advice}", None
    counts = {"prompts": size.more_prompts, "labels": size.more_labels}
    if not any(counts.values()):  # The run is large enough for that, and its luck was bad.
        counts[size.limit] = max(size.prompts if size.limit == "prompts" else size.labels, 10)
    more = " and ".join(f"{_rounded(n):,} more {name}" for name, n in counts.items() if n)
    outcome = "a pass" if room > 0 else "a fail"
    return (
        f"{size.limit} are the limit, and {supposed}, about {more} would likely give {outcome}",
        size,
    )


def _rounded(count: int) -> int:
    unit = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // unit) * unit
