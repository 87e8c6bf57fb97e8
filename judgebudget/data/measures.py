"""Cost, tokens and latency as criteria beside the scores."""

import re
from collections.abc import Collection

import pandas as pd

from judgebudget.data.checks import one_of
from judgebudget.data.table import Table
from judgebudget.errors import JudgeBudgetError

MEASURES = ("cost", "tokens", "latency")
# The judge of a measure, and the criterion of scores that had none before a measure joined them.
MEASURED, _SCORE = "measured", "score"
_OF_THE_ANSWER = ("system", "prompt", "trial", "repeat")
SPENDING = "latency|duration|elapsed|cost|price|tokens|time|seconds|retries"
_SPENT = re.compile(
    rf"(?i)((total|input|output|response|n|num)_)?({SPENDING})([ _]\(?(m?s|sec|seconds|usd)\)?)?"
)


def is_spent(name: str) -> bool:
    """Tell whether a name, such as latency_s, is plainly that of what an answer took to make."""
    return bool(_SPENT.fullmatch(name))


def with_measures(frame: pd.DataFrame, measures: Collection[str]) -> pd.DataFrame:
    """Give each of these columns a criterion, with one row for each answer."""
    parts = []
    for name in dict.fromkeys([measures] if isinstance(measures, str) else measures):
        if name in MEASURES and name not in frame:
            raise JudgeBudgetError(f"The files record no {name}.")
        value = Table(frame).numbers(one_of(name, "column to measure", frame))
        rows = frame.filter(
            [*_OF_THE_ANSWER, "category", "cluster", "weight", "prompt_text"]
        ).assign(score=value)
        rows = rows.dropna(subset="score").drop_duplicates([n for n in _OF_THE_ANSWER if n in rows])
        parts.append(rows.assign(judge=MEASURED, criterion=name, lower_is_better=1.0))
    if not parts:
        return frame
    named = frame if "criterion" in frame else frame.assign(criterion=_SCORE)
    joined = pd.concat([named, *parts], ignore_index=True)
    joined.attrs = frame.attrs
    return joined
