"""The verdict's reason in one sentence. A `row` is one of `GateResult.checks`."""

import pandas as pd

from judgebudget.decisions.gate.assessment import Assessment
from judgebudget.decisions.standings.power import SampleSize
from judgebudget.render.gate.advice import what_would_decide
from judgebudget.wording import number, printable, with_interval

_LIMIT_NAMES = {"margin": "margin", "at_least": "floor", "at_most": "ceiling"}


def estimate(row: pd.Series) -> str:
    """Write a check's difference or score, with its interval."""
    if row["check"] == "margin":
        text = with_interval(row["difference"], row["lower"], row["upper"], "+")
    else:
        text = with_interval(row["new"], row["lower"], row["upper"])
    return text or "no score"


def judges_estimate(row: pd.Series) -> str:
    """Write the same as the judges alone see it; nothing if there are no labels."""
    if not row["judges_status"]:
        return ""
    sign = "+" if row["check"] == "margin" else ""
    text = with_interval(row["judges_difference"], row["judges_lower"], row["judges_upper"], sign)
    return text or "no score"


def limit(row: pd.Series) -> str:
    """Write a check's limit."""
    return f"{_LIMIT_NAMES[row['check']]} of {row['limit']:g}"


def where(row: pd.Series) -> str:
    """Name a check's criterion and category, with a space before them."""
    text = ""
    if row["criterion"]:
        text += f" on {printable(row['criterion'])}"
    if row["slice"]:
        text += f" in the category {printable(row['slice'])}"
    return text


def explain(assessment: Assessment) -> tuple[str, SampleSize | None]:
    """Return the reason, and the size of a run that would decide, if that is what is lacking."""
    if assessment.verdict == "pass":
        return _why_it_passes(assessment), None
    if assessment.verdict == "fail":
        return _why_it_fails(assessment), None
    return _why_it_is_open(assessment)


def _why_it_passes(assessment: Assessment) -> str:
    new = printable(assessment.settings.new)
    old = printable(assessment.settings.old)
    overall = assessment.overall
    row = overall.iloc[0]
    if len(overall) > 1:
        reason = f"{new} is within its limit in all {len(overall)} checks"
    elif row["check"] == "margin":
        reason = (
            f"{new} is no worse than {old}{where(row)}, within the {limit(row)}: the "
            f"difference is {estimate(row)}"
        )
    else:
        reason = f"{new} is within the {limit(row)}{where(row)}: its score is {estimate(row)}"
    if len(assessment.deciding) > len(overall):
        reason += ", and no category is clearly beyond one"
    return f"{reason}."


def _why_it_fails(assessment: Assessment) -> str:
    """Name the clearest failure, and one on all prompts before one on a slice."""
    new = printable(assessment.settings.new)
    old = printable(assessment.settings.old)
    checks = assessment.checks
    failed = assessment.deciding[assessment.deciding["status"] == "fail"]
    clearest = min(failed.index, key=lambda at: (bool(checks[at].slice), checks[at].p_not_beyond))
    row = failed.loc[clearest]
    if row["check"] == "margin":
        subject = f"{new} is worse than {old}{where(row)}, beyond the {limit(row)}: the difference"
    else:
        subject = f"{new} is beyond the {limit(row)}{where(row)}: its score"
    others = f"; {len(failed) - 1} more failed too" if len(failed) > 1 else ""
    return f"{subject} is {estimate(row)}{others}."


def _why_it_is_open(assessment: Assessment) -> tuple[str, SampleSize | None]:
    """Name what is broken, or else the check that is furthest from passing."""
    settings = assessment.settings
    checks = assessment.checks
    overall = assessment.overall
    new = printable(settings.new)
    old = printable(settings.old)
    undecided = overall.index[overall["status"] != "pass"]
    for at in sorted(undecided, key=lambda at: not checks[at].difference.obstacle):
        broken = checks[at].difference.broken
        if broken:
            return f"There can be no pass{where(overall.loc[at])}: {broken}", None

    furthest = min(undecided, key=lambda at: checks[at].p_within(cautious=True))
    row = overall.loc[furthest]
    check = checks[furthest]
    if check.p_within() >= settings.to_pass:
        # Only a flag that would change the result is named.
        ways = ["make them again"]
        if check.difference.has_failed_calls:
            ways.append("say what they count as with failed_as (--failed-as)")
        if settings.allowed.max_missing is None and not check.difference.fails_more:
            ways.append("allow missing prompts with max_missing (--max-missing)")
        return (
            f"{new} would pass{where(row)}, but not with its failed calls scored at their worst, "
            f"and its missing prompts too: {', or '.join(ways)}."
        ), None

    question = f"It is not yet known whether {new} is within the {limit(row)}"
    if check.kind == "margin":
        smallest = number(row["smallest_margin"], row["smallest_margin"])
        clauses = [
            f"{question} from {old}{where(row)}: the difference is {estimate(row)}",
            f"a run like this can show a margin of about {smallest}",
        ]
    else:
        clauses = [f"{question}{where(row)}: the score is {estimate(row)}"]
    advice, size = what_would_decide(check, assessment.fits[check.criterion], settings)
    return "; ".join([*clauses, *advice]) + ".", size
