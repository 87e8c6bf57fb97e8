"""The Chatbot Arena releases, which come as CSV, Parquet or JSON."""

from typing import Any

import numpy as np

from judgebudget.data.table import Table

ONE_HOT = {"winner_model_a": "first", "winner_model_b": "second", "winner_tie": "tie"}
_METADATA = {
    "length": "sum_assistant_{}_tokens",
    "headers": "header_count_{}",
    "list_items": "list_count_{}",
    "bold": "bold_count_{}",
}


def _count(value: Any) -> float:
    """Return a count, which some releases split by kind."""
    return (
        sum(map(_count, value.values()))
        if isinstance(value, dict)
        else float("nan" if value is None else value)
    )


def convert(table: Table) -> Table:
    """Give battles a column winner, and covariates from their metadata or their answers."""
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
        metadata = [own if isinstance(own, dict) else {} for own in frame["conv_metadata"]]
        for name, key in _METADATA.items():
            for side, letter in (("first", "a"), ("second", "b")):
                if any(key.format(letter) in own for own in metadata[:100]):
                    counts = [_count(own.get(key.format(letter))) for own in metadata]
                    frame = frame.assign(**{f"{side}_{name}": counts})
        frame = frame.drop(
            columns=["conv_metadata", "conversation_a", "conversation_b"], errors="ignore"
        )
    return table if frame is table.frame else table.with_frame(frame)
