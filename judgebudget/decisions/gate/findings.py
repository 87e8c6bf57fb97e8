"""For a reviewer and a manager: the decision, and what the run did and did not show."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from judgebudget.decisions.gate.checks import GateCheck, GateSettings
from judgebudget.decisions.gate.reasons import estimate, judges_estimate, number, where
from judgebudget.decisions.standings.draws import Standings

# Of more criteria than this, only those that are furthest from passing are put in words.
_MOST_CRITERIA = 3


def decision(
    verdict: str, table: pd.DataFrame, checks: list[GateCheck], settings: GateSettings
) -> str:
    """Say in one plain sentence whether the change may be merged."""
    blocking = table[table["blocks"]]
    if verdict == "pass":
        return "This change may be merged: it is shown to be within its limits."
    if blocking.empty:
        return "This change may be merged: no harm was shown, though this run cannot rule it out."
    failed = blocking[blocking["status"] == "fail"]
    disliked = blocking[blocking["judges_status"] == "fail"]
    if len(failed):
        row = failed.iloc[0]
        how = "makes the results worse" if row["check"] == "margin" else "misses its limit"
        why = f"it {how}{where(row)}"
    elif any(checks[at].check.found.broken for at in blocking.index):
        why = "the run is incomplete or in doubt, and cannot show that it is safe"
    elif len(disliked):
        why = f"the judges see harm{where(disliked.iloc[0])}, and the labels have not ruled it out"
    elif settings.allow_undecided:
        if broken := next(filter(None, (checks[at].broken for at in blocking.index)), None):
            return f"This change is blocked, since the judges' runs cannot be compared. {broken}"
        why = "its failed calls or missing prompts could hide a clear loss"
    else:
        why = "this run cannot show that it is safe, though it shows no harm either"
    return f"This change is blocked: {why}."


def shown(
    verdict: str,
    table: pd.DataFrame,
    checks: list[GateCheck],
    fits: Mapping[str, Standings],
    settings: GateSettings,
) -> list[str]:
    """Say what is ruled out and what could have gone unseen, and what limits the estimate."""
    new, old = settings.new, settings.old
    is_broken = any(checks[at].check.found.broken for at in table.index)
    margins = table[(table["slice"] == "") & (table["check"] == "margin")].dropna(subset="new")
    same = {fits[name].unchanged(new, old) for name in margins["criterion"] if old}
    said = list(filter(None, same)) if len(same) == 1 else []
    for _, row in margins.sort_values("p_within", kind="stable")[:_MOST_CRITERIA].iterrows():
        said += [_two_views(row)] if row["judges_status"] else []
        said += [_ruled_out(row, settings)] if verdict != "fail" and not is_broken else []
    if verdict == "undecided" and not table["blocks"].any():
        said.append("Small losses add up over many changes, which no single run can show.")
    elif verdict == "undecided" and not (settings.allow_undecided or is_broken):
        said.append("To block only on evidence of harm, give --allow-undecided.")
    if settings.candidates > 1:
        said.append(
            f"As the best of {settings.candidates} candidates, it is held to a stricter test. Its "
            "estimate is still likely too good, and fresh prompts would give a fair one."
        )
    return said


def _two_views(row: Any) -> str:
    return (
        f"With labels, the difference{where(row)} is as people would see it: {estimate(row)}. Its "
        "interval allows for the judges being wrong, so it can be wider than theirs. The judges "
        f"alone see {judges_estimate(row)}."
    )


def _ruled_out(row: Any, settings: GateSettings) -> str:
    largest, caught = (number(row[name], row[name]) for name in ("largest_loss", "caught_loss"))
    if not row["largest_loss"]:
        return f"A loss on average{where(row)} is ruled out."
    said = f"A loss of more than {largest}{where(row)} is ruled out."
    if row["status"] == "pass" or not settings.allow_undecided:
        return said
    seen = " that the judges see" * bool(row["judges_status"])
    return (
        f"{said} A run like this catches a loss of {caught}{seen} four times in five, and a "
        "smaller one could have gone unseen."
    )
