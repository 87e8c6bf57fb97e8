"""The texts that a fit keeps, for sheets, audits and comments. The model never sees them."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from judgebudget.io.table import filled
from judgebudget.io.thresholds import GIVEN
from judgebudget.models import indexing
from judgebudget.models.systems.grid import Grid

# `wording` is each answer's own prompt_text, which is kept only if the runs' wordings differ.
DIMS = {
    "prompt_text": ("prompt",),
    **dict.fromkeys(("wording", "context", "reference_answer", "text"), ("slot",)),
    **dict.fromkeys(("reason", GIVEN), ("judge", "slot")),
}


def of_tries(
    grid: Grid,
    tables: Sequence[pd.DataFrame],
    try_indices: list[np.ndarray],
    reference: Collection[str],
) -> dict[str, np.ndarray]:
    """Return the texts that the tables have. The first table holds the scores."""
    by_name = {}
    size = len(grid.system)
    # A run's own rows come last, and so overwrite what a label says.
    is_label = tables[0]["judge"].isin(reference).to_numpy()
    for name in ("prompt_text", "context", "reference_answer", "text"):
        if any(name in table for table in tables):
            parts = [(filled(table, name), at) for table, at in zip(tables, try_indices)]
            parts[:1] = [
                (parts[0][0][rows], try_indices[0][rows]) for rows in (is_label, ~is_label)
            ]
            by_name[name] = _placed(parts, size)
    if "prompt_text" in by_name:
        wording = by_name["prompt_text"]
        by_name["prompt_text"] = _placed([(pd.Series(wording), grid.prompt)], len(grid.prompts))
        if (wording != by_name["prompt_text"][grid.prompt])[grid.answered].any():
            by_name["wording"] = wording
    for name in tables[0].columns.intersection(["reason", GIVEN]):
        at = (
            indexing.positions(tables[0]["judge"], grid.judges).astype(np.int64) * size
            + try_indices[0]
        )
        by_judge = _placed([(filled(tables[0], name), at)], len(grid.judges) * size)
        by_name[name] = by_judge.reshape(-1, size)
    return by_name


def _placed(parts: Sequence[tuple[pd.Series, np.ndarray]], size: int) -> np.ndarray:
    """Put each part's first text for a position there, in a form that netCDF can store."""
    result = np.full(size, "", object)
    for texts, at in parts:
        given = (texts != "").to_numpy()
        result[at[given][::-1]] = texts[given].str.replace("\0", "\ufffd").to_numpy()[::-1]
    return result


def at(
    grid: Grid, texts: Mapping[str, np.ndarray], try_indices: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the question, the context, any reference answer and the answer at these tries."""
    question = {}
    if "prompt_text" in texts:
        by_prompt = texts["prompt_text"][grid.prompt[try_indices]]
        question["prompt_text"] = texts["wording"][try_indices] if "wording" in texts else by_prompt
    return question | {
        n: texts[n][try_indices] for n in ("text", "context", "reference_answer") if n in texts
    }
