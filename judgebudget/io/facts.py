"""What is known of a tidy table as a whole, and so has no column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Facts:
    """The facts of a table. They travel in its ``attrs``, as JSON values that Parquet can store.

    Attributes
    ----------
    failed, unmatched, set_aside : mapping from a judge to a count
        Calls that failed, scores that met no other judge's, and labels of answers that are in
        none of the runs.
    notes : sequence of str
        What was assumed in reading the table.
    unscored_notes : sequence of mapping
        What people wrote on answers that they gave no score: system, prompt, criterion and note.
    criterion : str
        The one criterion that the user picked, if any.
    criteria, fitted_criteria : sequence of str
        Of a table that is one criterion's part: all that there were, and those that are fitted.
    aliases : mapping
        Of a history: the version that each name such as "latest" stands for.
    labelled_versions : list of str, or None
        Of a history: the versions that have labels, newest first. None without a history.
    sampled : bool
        A campaign chose the calls, so an answer that it did not ask about is not missing.
    items_are_answers : bool
        The ids of the items were made from a log's systems and prompts.
    """

    failed: Mapping[str, int] = field(default_factory=dict)
    unmatched: Mapping[str, int] = field(default_factory=dict)
    set_aside: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    unscored_notes: Sequence[Mapping[str, str]] = ()
    criterion: str = ""
    criteria: Sequence[str] = ()
    fitted_criteria: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    labelled_versions: list[str] | None = None
    sampled: bool = False
    items_are_answers: bool = False


_NAMES = frozenset(fact.name for fact in fields(Facts))


def facts_of(table: pd.DataFrame) -> Facts:
    """Return a table's facts, with the default for each that it does not state."""
    return Facts(**{str(name): value for name, value in table.attrs.items() if name in _NAMES})


def set_facts(table: pd.DataFrame, **changes: Any) -> None:
    """Change some of a table's facts, in place."""
    facts = replace(facts_of(table), **changes)
    table.attrs = table.attrs | {name: getattr(facts, name) for name in changes}


def was_read_before(table: pd.DataFrame) -> bool:
    """Tell whether a table came from a reader, which has then made its guesses and warnings."""
    return "failed" in table.attrs


def added_counts(*counts: Mapping[str, int]) -> dict[str, int]:
    """Add up several counts by judge. A judge with a count of zero stays."""
    judges = dict.fromkeys(judge for count in counts for judge in count)
    return {judge: sum(count.get(judge, 0) for count in counts) for judge in judges}
