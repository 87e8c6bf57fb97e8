"""The verdict's reason in one sentence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.decisions.gate.advice import what_would_decide
from judgebudget.decisions.gate.checks import GateCheck, GateSettings
from judgebudget.decisions.power import SampleSize
from judgebudget.decisions.standings.draws import Standings
from judgebudget.io.export import printable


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


def judges_estimate(row: Any) -> str:
    """Write the same as the judges alone see it; nothing if there are no labels."""
    bounds = {name: row[f"judges_{name}"] for name in ("difference", "lower", "upper")}
    theirs = bounds | {"new": bounds["difference"], "check": row["check"]}
    return estimate(theirs) if row["judges_status"] else ""


def limit(row: Any) -> str:
    """Write a check's limit."""
    name = {"margin": "margin", "at_least": "floor", "at_most": "ceiling"}[row["check"]]
    return f"{name} of {row['limit']:g}"


def where(row: Any) -> str:
    """Name a check's criterion and category."""
    on = f" on {printable(row['criterion'])}" if row["criterion"] else ""
    return on + (f" in the category {printable(row['slice'])}" if row["slice"] else "")


def explain(
    verdict: str,
    table: pd.DataFrame,
    found: list[GateCheck],
    fits: Mapping[str, Standings],
    settings: GateSettings,
) -> tuple[str, SampleSize | None]:
    """Return the reason, and the size of a run that would decide, if that is what is lacking."""
    new, old = printable(settings.new), printable(settings.old)
    overall, checks = table[table["slice"] == ""], [one.check for one in found]
    if verdict == "pass":
        if len(overall) > 1:
            said = f"{new} is within its limit in all {len(overall)} checks"
        elif (row := overall.iloc[0])["check"] == "margin":
            said = (
                f"{new} is no worse than {old}{where(row)}, within the {limit(row)}: the "
                f"difference is {estimate(row)}"
            )
        else:
            said = f"{new} is within the {limit(row)}{where(row)}: its score is {estimate(row)}"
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
            said = f"{new} is worse than {old}{where(row)}, beyond the {limit(row)}: the difference"
        else:
            said = f"{new} is beyond the {limit(row)}{where(row)}: its score"
        return f"{said} is {estimate(row)}{more}.", None

    open_ = overall.index[overall["status"] != "pass"]
    for at in sorted(open_, key=lambda at: not checks[at].found.obstacle):
        if held := checks[at].found.broken:
            return f"There can be no pass{where(table.loc[at])}: {held}", None
    at = min(open_, key=lambda at: checks[at].p_within(True))
    row, check = table.loc[at], checks[at]
    if check.p_within() >= settings.to_pass:
        return (
            f"{new} would pass{where(row)}, but not with its failed calls scored at their worst, "
            "and its missing prompts too: make them again, say what they count as with failed_as "
            "(--failed-as), or allow missing prompts with max_missing (--max-missing)."
        ), None
    against = f" from {old}" if check.kind == "margin" else ""
    said = (
        f"It is not yet known whether {new} is within the {limit(row)}{against}{where(row)}: the "
        f"{'difference' if against else 'score'} is {estimate(row)}"
    )
    steps, size = what_would_decide(check, fits[row["criterion"]], settings)
    if against:
        smallest = number(row["smallest_margin"], row["smallest_margin"])
        steps.insert(0, f"a run like this can show a margin of about {smallest}")
    return "; ".join([said, *steps]) + ".", size
