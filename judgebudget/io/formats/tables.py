"""Recognise the wide tables of Ragas, MLflow and LangSmith, which have a column for each metric."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from judgebudget.io.formats import langsmith, mlflow, ragas
from judgebudget.io.formats.record import Log, Record

_FIXED = re.compile(
    rf"^(?:{'|'.join(sorted(ragas.FIELDS - {''}))}|score|example_id|error|request|inputs|outputs"
    r"|state|assessments|execution_\w+)$|^(?:inputs|outputs|feedback)\.|/(?:value|error_message)$",
    re.IGNORECASE,
)


class WideFormat(NamedTuple):
    """A tool's table: patterns that some of its columns match, and its reader."""

    title: str
    columns: tuple[str, ...]
    read: Callable[[list[Record], str], Log]


WIDE_FORMATS = [
    WideFormat(
        "a Ragas result", ("user_input", r"response|retrieved_contexts|reference\w*"), ragas.read
    ),
    # A dialogue may have no other field, and is then known by Ragas' metrics for agents.
    WideFormat("a Ragas result", ("user_input", "agent_goal_accuracy.*"), ragas.read),
    WideFormat("an MLflow evaluation", (".+/value|assessments", "request|inputs"), mlflow.read),
    WideFormat("a LangSmith experiment", ("example_id", r"feedback\..+"), langsmith.read),
]


def tools_name(name: object) -> str:
    """Return a column's name, with the parts that the tools fix in their own lower case."""
    return _FIXED.sub(lambda match: match[0].lower(), str(name).strip())


def wide_format(header: Iterable[object]) -> WideFormat | None:
    """Return the format that a header is in, unless it is a table of one score to a row."""
    names = [tools_name(name) for name in header]
    if "score" not in names:
        for candidate in WIDE_FORMATS:
            if all(
                any(re.fullmatch(pattern, name) for name in names) for pattern in candidate.columns
            ):
                return candidate
    return None
