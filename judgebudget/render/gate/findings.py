"""For a reviewer and a manager: the decision, and what the run did and did not show."""

import pandas as pd

from judgebudget.decisions.gate.assessment import Assessment
from judgebudget.decisions.gate.checks import GateSettings
from judgebudget.render.gate.reasons import estimate, judges_estimate, where
from judgebudget.wording import number

# Of more criteria than this, only those that are furthest from passing are put in words.
_MOST_CRITERIA = 3


def decision(assessment: Assessment) -> str:
    """Say in one plain sentence whether the change may be merged."""
    blocking = assessment.deciding[assessment.deciding["blocks"]]
    if assessment.verdict == "pass":
        return "This change may be merged: it is shown to be within its limits."
    loss = _shown_loss(assessment)
    if blocking.empty and loss:
        return f"This change may be merged, though {loss}."
    if blocking.empty:
        return "This change may be merged: no harm was shown, though this run cannot rule it out."
    checks = [assessment.checks[at] for at in blocking.index]
    failed = blocking[blocking["status"] == "fail"]
    disliked = blocking[blocking["judges_status"] == "fail"]
    if len(failed):
        row = failed.iloc[0]
        how = "makes the results worse" if row["check"] == "margin" else "misses its limit"
        why = f"it {how}{where(row)}"
    elif any(check.difference.broken for check in checks):
        why = "the run is incomplete or in doubt, and cannot show that it is safe"
    elif len(disliked):
        why = f"the judges see harm{where(disliked.iloc[0])}, and the labels have not ruled it out"
    elif loss and not assessment.settings.allow_undecided:
        why = loss
    elif not assessment.settings.allow_undecided:
        why = "this run cannot show that it is safe, though it shows no harm either"
    elif any(check.broken for check in checks):
        broken = next(check.broken for check in checks if check.broken)
        return f"This change is blocked, since the judges' runs cannot be compared. {broken}"
    else:
        why = "its failed calls or missing prompts could hide a clear loss"
    return f"This change is blocked: {why}."


def _shown_loss(assessment: Assessment) -> str | None:
    """Name the first open check whose interval lies wholly on the bad side of zero."""
    rows = assessment.overall.query("check == 'margin' and status == 'undecided'")
    is_loss = (rows["lower"] > 0).where(rows["lower_is_better"], rows["upper"] < 0)
    if not is_loss.any():
        return None
    row = rows[is_loss].iloc[0]
    if row["limit"]:
        return f"a loss{where(row)} is shown, which may be within the margin"
    return f"a loss{where(row)} is likely, though among so many checks it may be chance"


def findings(assessment: Assessment) -> list[str]:
    """Say what is ruled out and what could have gone unseen, and what limits the estimate."""
    verdict = assessment.verdict
    settings = assessment.settings
    overall = assessment.overall
    is_broken = any(assessment.checks[at].difference.broken for at in assessment.deciding.index)
    margins = overall[overall["check"] == "margin"].dropna(subset="new")
    sentences: list[str] = []
    if settings.old:
        fits = [assessment.fits[name] for name in margins["criterion"]]
        unchanged = {fit.unchanged(settings.new, settings.old) for fit in fits}
        if len(unchanged) == 1:
            sentences += filter(None, unchanged)
    for _, row in margins.sort_values("p_within", kind="stable")[:_MOST_CRITERIA].iterrows():
        if row["judges_status"]:
            sentences.append(_two_views(row))
        if verdict != "fail" and not is_broken:
            sentences.append(_ruled_out(row, settings))
    if verdict == "undecided" and not assessment.deciding["blocks"].any():
        sentences.append("Small losses add up over many changes, which no single run can show.")
    elif verdict == "undecided" and not assessment.blocks_with(allow_undecided=True):
        sentences.append("To block only on evidence of harm, give --allow-undecided.")
    if settings.candidates > 1:
        sentences.append(
            f"As the best of {settings.candidates} candidates, it is held to a stricter test. Its "
            "estimate is still likely too good, and fresh prompts would give a fair one."
        )
    return sentences


def _two_views(row: pd.Series) -> str:
    return (
        f"With labels, the difference{where(row)} is as people would see it: {estimate(row)}. Its "
        "interval allows for the judges being wrong, so it can be wider than theirs. The judges "
        f"alone see {judges_estimate(row)}."
    )


def _ruled_out(row: pd.Series, settings: GateSettings) -> str:
    if not row["largest_loss"]:
        return f"A loss on average{where(row)} is ruled out."
    largest = number(row["largest_loss"], row["largest_loss"])
    sentence = f"A loss of more than {largest}{where(row)} is ruled out."
    if row["status"] == "pass" or not settings.allow_undecided:
        return sentence
    caught = number(row["caught_loss"], row["caught_loss"])
    by_judges = " that the judges see" if row["judges_status"] else ""
    return (
        f"{sentence} A run like this catches a loss of {caught}{by_judges} four times in five, and "
        "a smaller one could have gone unseen."
    )
