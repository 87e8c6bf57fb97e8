"""Which tries hold the same answer: those with equal content, unless a judge told them apart."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from judgebudget.io.answers import KEY, stock_phrases
from judgebudget.models.systems.grid import Grid


def copies(
    tables: Sequence[pd.DataFrame], try_indices: list[np.ndarray], prompt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give one number to the tries of a prompt with one `same_answer`, or one text and context.

    Also mark the tries whose text is a stock phrase. Both results are [try].
    """
    size = len(prompt)
    if not any(name in table for table in tables for name in ("text", KEY, "same_answer")):
        return np.arange(size, dtype=np.int32), np.zeros(size, bool)
    text, context, key, declared = (
        _of_tries(name, tables, try_indices, size)
        for name in ("text", "context", KEY, "same_answer")
    )
    by_text = (declared < 0) & (key < 0)
    content = pd.DataFrame(
        {
            "prompt": prompt,
            "declared": declared,
            "key": np.where(declared < 0, key, -1),
            "text": np.where(by_text, np.where(text < 0, -1 - np.arange(size), text), -1),
            "context": np.where(by_text, context, -1),
        }
    )
    is_stock = stock_phrases(text, prompt)
    return content.groupby([*content], sort=False).ngroup().to_numpy(np.int32), is_stock


def _of_tries(
    column: str, tables: Sequence[pd.DataFrame], try_indices: list[np.ndarray], size: int
) -> np.ndarray:
    """Return a number for each try's value; -1 if it has none, or several tries' values."""
    result = np.full(size, -1)
    parts = [(table[column], at) for table, at in zip(tables, try_indices) if column in table]
    if parts:
        values = pd.concat([values.astype("str").str.strip() for values, _ in parts])
        code = pd.factorize(values.where(values != ""))[0]
        try_index = np.concatenate([at for _, at in parts])[code >= 0]
        code = code[code >= 0]
        result[try_index] = code
        result[try_index[result[try_index] != code]] = -1
    return result


def parted(grid: Grid, reference: Collection[str]) -> Grid:
    """Keep copies apart unless their scores are equal, so that equal texts never erase a loss.

    A judge who tells any two copies apart scores more than their text. Copies that it has not
    scored are then apart too, except in a campaign, which judges equal texts once.
    """
    identity = grid.identity
    try_indices = np.arange(len(grid.identity))
    for judge in np.argsort(grid.judges.isin(reference), kind="stable"):
        if not grid.shares_answers:
            break
        score = pd.Series(grid.means[judge].round(9))
        divided = score.groupby(identity).transform("nunique").to_numpy() > 1
        if not divided.any():
            continue
        code = pd.factorize(score)[0]
        if grid.sampled:
            code = code * divided
        elif grid.judges[judge] in reference:
            # Labels stand for the unlabelled only if their values did not decide who shares.
            code = try_indices
        else:
            code = np.where(code < 0, -1 - try_indices, code)
        identity = score.groupby([identity, code], sort=False).ngroup().to_numpy(np.int32)
    return grid if identity is grid.identity else replace(grid, identity=identity)


def stated(copied: Grid, grid: Grid) -> list[str]:
    """Say what is assumed of copies, given the grid before they were parted and after."""
    notes = []
    if grid.shares_answers:
        notes.append(
            f"{(np.bincount(grid.identity) > 1).sum():,} answers were given more than once. Each "
            "is taken as one answer, with one label, and adds nothing to a difference."
        )
    if grid.n_answers > copied.n_answers:
        texts = np.bincount(copied.identity[grid.first_try]) > 1
        notes.append(
            f"The copies of {texts.sum():,} equal texts stay apart, since some were scored "
            "differently: the text is not the whole answer, or the judge varies."
        )
    return notes
