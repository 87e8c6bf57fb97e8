"""The Chatbot Arena releases, which come as CSV, Parquet or JSON."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from judgebudget.io.table import Table, grade

ONE_HOT = {"winner_model_a": "first", "winner_model_b": "second", "winner_tie": "tie"}
# The tag is a dict in JSON and Parquet, and that dict's text in CSV.
_NOT_SAMPLED = re.compile(r"sampled\W+false", re.IGNORECASE)
_METADATA = {
    "length": "sum_assistant_{}_tokens",
    "headers": "header_count_{}",
    "list_items": "list_count_{}",
    "bold": "bold_count_{}",
}


def _count(value: Any) -> float:
    """Return a count, which some releases split by kind."""
    if isinstance(value, dict):
        return sum(map(_count, value.values()))
    return float("nan" if value is None else value)


def _as_the_arena_counts(table: Table) -> Table:
    """Leave out the battles that the Arena does: with names shown, or of a common prompt."""
    frame = table.frame
    flags = {}
    if "anony" in frame:
        flags["were not anonymous"] = frame["anony"]
    if "dedup_tag" in frame:
        flags["were not sampled (dedup_tag)"] = frame["dedup_tag"].map(
            lambda tag: not _NOT_SAMPLED.search(str(tag))
        )
    elif "dedup_tag.sampled" in frame:
        flags["were not sampled (dedup_tag)"] = frame["dedup_tag.sampled"]
    left_out = {why: (flag.map(grade) == 0) | flag.isin([0, "0"]) for why, flag in flags.items()}
    notes = [
        f"{dropped.sum():,} battles in {table.name} {why}, and are left out as the Arena does."
        for why, dropped in left_out.items()
        if dropped.any()
    ]
    if not notes:
        return table
    kept = frame[~np.any(list(left_out.values()), axis=0)]
    return replace(table, frame=kept, notes=(*table.notes, *notes))


def convert(table: Table) -> Table:
    """Give battles a column winner, and covariates from their metadata or their answers."""
    table = _as_the_arena_counts(table)
    frame = table.frame
    if ONE_HOT.keys() <= {*frame} and "winner" not in frame:
        flags = np.column_stack([table.grades(name) for name in ONE_HOT]) == 1
        table.refuse(flags.sum(axis=1) > 1, "winner_model_a", "is one of several winners")
        winner = np.where(
            flags.any(axis=1), np.array([*ONE_HOT.values()])[flags.argmax(axis=1)], ""
        )
        frame = frame.drop(columns=[*ONE_HOT]).assign(winner=winner)
        frame = frame.rename(columns={"response_a": "first_text", "response_b": "second_text"})
    if "conv_metadata" in frame:
        metadata = [entry if isinstance(entry, dict) else {} for entry in frame["conv_metadata"]]
        for name, key in _METADATA.items():
            for side, letter in (("first", "a"), ("second", "b")):
                if any(key.format(letter) in entry for entry in metadata[:100]):
                    counts = [_count(entry.get(key.format(letter))) for entry in metadata]
                    frame = frame.assign(**{f"{side}_{name}": counts})
        frame = frame.drop(
            columns=["conv_metadata", "conversation_a", "conversation_b"], errors="ignore"
        )
    return table if frame is table.frame else table.with_frame(frame)
