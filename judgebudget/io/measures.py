"""Cost, tokens and latency as criteria beside the scores."""

import re
from collections.abc import Collection

import pandas as pd

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import one_of
from judgebudget.io.table import Table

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
    """Give each of these columns a criterion, with the mean of each answer's rows."""
    parts = []
    for name in dict.fromkeys([measures] if isinstance(measures, str) else measures):
        if name in MEASURES and name not in frame:
            raise JudgeBudgetError(f"The files record no {name}.")
        value = Table(frame).numbers(one_of(name, "column to measure", frame))
        rows = frame.filter(
            [*_OF_THE_ANSWER, "category", "cluster", "weight", "prompt_text"]
        ).assign(score=value)
        answer = rows.groupby([*rows.filter(_OF_THE_ANSWER)], dropna=False).ngroup()
        rows = rows.assign(score=rows["score"].groupby(answer).transform("mean"))
        rows = rows[~answer.duplicated()].dropna(subset="score")
        parts.append(rows.assign(judge=MEASURED, criterion=name, lower_is_better=1.0))
    if not parts:
        return frame
    named = frame if "criterion" in frame else frame.assign(criterion=_SCORE)
    joined = pd.concat([named, *parts], ignore_index=True)
    joined.attrs = frame.attrs
    return joined
