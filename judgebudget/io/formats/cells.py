"""The cells of tools' wide tables."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import pandas as pd

from judgebudget.io.formats.record import Record, numbered, text_of


def given(value: Any) -> Any:
    """Return None for an empty cell."""
    is_empty = value is None or (pd.api.types.is_scalar(value) and (pd.isna(value) or value == ""))
    return None if is_empty else value


def text(value: Any) -> str | None:
    """Write any cell as text."""
    return text_of(given(value.tolist() if hasattr(value, "tolist") else value))


def prompts(questions: Iterable[Any]) -> list[Record]:
    """Name prompts by their text, and a text that comes again by its turn too."""
    seen = Counter[str]()
    named = []
    for wording in (text(question) or "" for question in questions):
        seen[wording] += 1
        named.append({"prompt": numbered(wording, seen[wording]), "prompt_text": wording})
    return named


def added(record: Record) -> Record:
    """Return the columns of ours that a user has added to the tool's table."""
    return {
        name: record[name] for name in ("system", "category", "cluster", "weight") if name in record
    }
