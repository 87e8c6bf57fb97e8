"""Other tools' files, rewritten as rows of a tidy table. Each tool has one converter."""

from pathlib import Path

import pandas as pd

from judgebudget.data.formats import (
    alpaca_eval,
    arena_hard,
    inspect_ai,
    label_studio,
    lm_eval,
    mt_bench,
    promptfoo,
)
from judgebudget.data.formats.record import Record
from judgebudget.errors import JudgeBudgetError

_TOOLS = (alpaca_eval, arena_hard, inspect_ai, label_studio, lm_eval, mt_bench, promptfoo)
FORMATS = [own for tool in _TOOLS for own in tool.FORMATS]


def convert_records(records: list[Record], kind: str, path: Path) -> pd.DataFrame:
    """Return JSON records as a table, converted if they are in another tool's format."""
    for title, gives, keys, convert, join in FORMATS:
        if not keys <= records[0].keys():
            continue
        if gives != {"systems": "scores"}.get(kind, kind):
            raise JudgeBudgetError(f"{path.name} holds {title}, which are {gives}, not {kind}.")
        rows: list[Record] = []
        for number, record in enumerate([join(records)] if join else records, 1):
            try:
                rows.extend(convert(record, path))
            except JudgeBudgetError:
                raise
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise JudgeBudgetError(
                    f"{path.name} looks like {title}, but record {number} does not fit: {error!r}."
                ) from error
        frame = pd.DataFrame(rows)
        return _finished(frame, kind) if gives == "scores" and rows else frame
    if len(records) == 1 and all(isinstance(v, list | dict) for v in records[0].values()):
        columns = records[0]
        if len(columns) == 1 and isinstance(wrapped := next(iter(columns.values())), list):
            return pd.DataFrame(wrapped)
        return pd.DataFrame(columns).reset_index(drop=True)
    return pd.DataFrame(records, dtype=object)


def _finished(frame: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Drop the optional columns that say nothing, and for scores of items name the items."""
    optional = [name for name in ("criterion", "category", "task") if name in frame]
    frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
    if kind == "systems":
        if "criterion" in frame:
            # A failure may name no criterion, and a scorer that has none is one by itself.
            known = frame.groupby("judge")["criterion"].transform("first")
            frame["criterion"] = frame["criterion"].fillna(known).fillna(frame["judge"])
        return frame.drop(columns=["item", "model"], errors="ignore")
    if "criterion" in frame:
        frame["judge"] += ("/" + frame.pop("criterion")).fillna("")
    if "item" not in frame:
        frame.insert(0, "item", answer_ids(frame))
        frame.attrs["items_are_answers"] = True
    return frame


def answer_ids(frame: pd.DataFrame) -> pd.Series:
    """Name each row's answer by its prompt, and by its system too if there are several."""
    prompts = frame["prompt"].astype(str)
    return frame["system"].astype(str) + "/" + prompts if frame["system"].nunique() > 1 else prompts
