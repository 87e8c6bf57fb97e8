"""What a criterion's scores mean: their scale, which way is better, a pass, and several tries."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import OTHERS
from judgebudget.io.columns import key
from judgebudget.io.instruments import asked_ends
from judgebudget.io.measures import MEASURED, is_spent
from judgebudget.io.repeats import Repeats

type Direction = bool | tuple[str, ...] | Mapping[str, bool] | None

# Things of which one wants less. A score under such a name may count them, or their absence.
_BAD_WORD = re.compile(
    r"\w*(?<!non)(?<!de)(toxic|hallucinat|latenc|perplexit)\w*|error\w*|harm(s|ful\w*)?|bias(ed|es)?"
    r"|(violat|refus|fail|leak|jailbr|offens|profan|contradict|defect|mistake|penalt|abus)\w*"
    r"|(misinform|fabricat|inaccura|irrelevan|incorrect|unsafe|wrong|risk|hate|cost|duration)\w*"
    r"|loss|distance|pii|nsfw|wer|cer|mae|r?mse"
)
_DENIAL = re.compile(r"no|non|not|anti|free|without|(avoid|resist|robust|handl|recover|effic)\w*")


def _words(name: str) -> list[str]:
    """Split a name such as ToxicityScore or is-toxic into its words."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return key(apart).split("_")


def is_spending(name: str) -> bool:
    """Tell whether a name, in any spelling, is plainly that of a cost, a time or the like."""
    return is_spent("_".join(_words(name)))


def may_be_bad(name: str) -> bool:
    """Tell whether a name usually means that less is better."""
    words = _words(name)
    is_bad = is_spending(name) or any(map(_BAD_WORD.fullmatch, words))
    return is_bad and not any(map(_DENIAL.fullmatch, words))


def unknown_direction(name: str) -> str:
    """Ask which way is better."""
    return (
        f"Less of {listing([name])} is usually better, but some tools score its absence. Say which "
        "with --lower-is-better or --higher-is-better (lower_is_better=True or False)."
    )


class Meaning(NamedTuple):
    """A criterion as settled. The direction is a guess if it has a name that is `undirected`.

    The `scale` is that of the labels, and None if nothing declares one.
    """

    lower_is_better: bool
    undirected: str
    threshold: float | None
    repeats: Repeats
    scale: tuple[float, float] | None


def settled(rows: pd.DataFrame, criterion: str, known: Iterable[str], model: Any) -> Meaning:
    """Take what the model says, or else what the rows declare, or else what the name plainly means.

    Rows that name no criterion go by their judges' names, as a log's scorers do.
    """
    lower = direction(model.lower_is_better, criterion, known)
    undirected = ""
    if lower is None:
        lower = _declared(rows, "lower_is_better", "lower_is_better")
    if lower is None:
        lower, undirected = by_name([criterion] if criterion else rows["judge"].unique())
    threshold = _threshold(model.threshold, rows, criterion, known)
    if undirected and threshold is not None:
        raise JudgeBudgetError(unknown_direction(undirected))
    repeats = Repeats.parse(model.repeats or _declared(rows, "reducer", "repeats") or "mean")
    on_sheets = asked_ends(rows[rows["judge"].isin(model.references)])
    scale = declared_scale(model.scale or on_sheets, threshold)
    return Meaning(bool(lower), undirected, threshold, repeats, scale)


def declared_scale(
    given: tuple[float, float] | None, threshold: float | None
) -> tuple[float, float] | None:
    """Return the scale of what is estimated, which under a threshold is a pass rate."""
    return given if threshold is None else (0.0, 1.0)


def by_name(names: Iterable[str]) -> tuple[bool, str]:
    """Tell whether lower is plainly better under these names, and name any that is in doubt."""
    names = list(map(str, names))
    if names and all(map(is_spending, names)):
        return True, ""
    return False, next(filter(may_be_bad, names), "")


def direction(setting: Direction, criterion: str, known: Iterable[str]) -> bool | None:
    """Tell whether a setting makes lower better for this criterion; None if it does not say."""
    if setting is None or isinstance(setting, bool):
        return setting
    named = setting if isinstance(setting, Mapping) else dict.fromkeys(setting, True)
    _refuse_unknown("direction", named, known)
    return named.get(criterion)


def _declared(table: pd.DataFrame, column: str, setting: str) -> Any:
    """Return the one value that the rows declare, or None."""
    values: Any = table[column].dropna().unique() if column in table else ()
    if len(values) > 1:
        raise JudgeBudgetError(
            f"The rows disagree on {column}: {listing(values)}. Say which holds with {setting}= "
            f"(--{setting.replace('_', '-')})."
        )
    return values[0] if len(values) else None


def _threshold(
    setting: Any, table: pd.DataFrame, criterion: str, known: Iterable[str]
) -> float | None:
    """Return this criterion's threshold, if it has one. A measure has one only by its name."""
    if setting is None:
        return None
    named = setting if isinstance(setting, Mapping) else {OTHERS: setting}
    _refuse_unknown("threshold", [name for name in named if name != OTHERS], known)
    is_measure = (table["judge"] == MEASURED).all()
    return named.get(criterion, None if is_measure else named.get(OTHERS))


def _refuse_unknown(what: str, named: Iterable[str], known: Iterable[str]) -> None:
    unknown = [name for name in named if name not in known]
    if unknown:
        raise JudgeBudgetError(
            f"The {what} is set for {listing(unknown)}, which is no criterion here. "
            + (f"Known: {listing(known, 20)}." if known else "With only one, give no name.")
        )
