"""Which answers are the same, whoever gave them, and whether their labels bear that out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from judgebudget.models.systems.grid import Grid

# Wrongly sharing answers hides a regression, and wrongly parting them only widens an interval. So
# a test at this level is enough to part them.
_LEVEL = 0.01
# Repeats of one call understate how far two runs of a judge differ, so twice as much is allowed.
_OVER_REPEATS = 2
# Without repeats: answers are not the same if their labels have this share of the variance that
# different answers to one prompt have. A judge who flips one verdict in twenty stays well below.
_OF_DIFFERENT = 0.6
# The variance between different answers is measured from this many; else it is half of all
# variance.
_ENOUGH = 20


def identities(
    tables: Sequence[pd.DataFrame], slots: list[np.ndarray], prompt: np.ndarray
) -> np.ndarray:
    """Give one number to the slots of a prompt with one `same_answer`, or else one `text`."""
    code, offset = np.full(len(prompt), -1, np.int64), 0
    for column in ("text", "same_answer"):
        parts = [(t, s) for t, s in zip(tables, slots) if column in t]
        if not parts:
            continue
        values = pd.concat([table[column].astype("str") for table, _ in parts])
        own, names = pd.factorize(values.where(values.str.strip() != ""))
        source = np.concatenate([_sources(table) for table, _ in parts])
        found = _one_for_each_slot(np.concatenate([s for _, s in parts]), own, source, len(prompt))
        code, offset = np.where(found >= 0, found + offset, code), offset + len(names)
    if not offset:
        return np.arange(len(prompt), dtype=np.int32)
    key = np.where(code >= 0, code * (prompt.max() + 1) + prompt, -1 - np.arange(len(prompt)))
    return pd.factorize(key)[0].astype(np.int32)


def _sources(table: pd.DataFrame) -> np.ndarray:
    """Rank each row's judge by its number of rows. A table of answers outranks them all."""
    if "judge" not in table:
        return np.full(len(table), np.iinfo(np.int32).max)
    judge = pd.factorize(table["judge"])[0]
    return np.bincount(judge).argsort(kind="stable").argsort()[judge]


def _one_for_each_slot(
    slot: np.ndarray, code: np.ndarray, source: np.ndarray, size: int
) -> np.ndarray:
    """Take each slot's code from its busiest judge, since a spreadsheet may have changed a text.

    A slot whose rows differ even there holds several tries, and gets none.
    """
    slot, code, source = slot[code >= 0], code[code >= 0], source[code >= 0]
    best = np.full(size, -1)
    np.maximum.at(best, slot, source)
    slot, code = slot[source == best[slot]], code[source == best[slot]]
    result = np.full(size, -1)
    result[slot] = code
    result[slot[result[slot] != code]] = -1
    return result


def _spread(values: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the residuals from each group's mean, and their degrees of freedom."""
    count = np.bincount(group)
    mean = np.bincount(group, values) / count.clip(1)
    return values - mean[group], len(values) - int(np.count_nonzero(count))


def checked(grid: Grid, counted: np.ndarray) -> tuple[Grid, list[str]]:
    """Part the shared answers if their labels contradict it, and say what is assumed."""
    if not grid.shares_answers:
        return grid, []
    shared = np.bincount(grid.identity) > 1
    stated = (
        f"{shared.sum():,} answers were given more than once. Each is taken as one answer, with "
        "one label, and adds nothing to a difference."
    )
    for judge in np.flatnonzero(counted).tolist():
        if reason := _contradiction(grid, judge):
            apart = replace(grid, identity=np.arange(len(grid.identity), dtype=np.int32))
            return apart, [
                f"Answers that look identical {reason}, so the text is not the whole answer. "
                "They are not shared."
            ]
    return grid, [stated]


def _contradiction(grid: Grid, judge: int) -> str | None:
    """Say how a judge's scores of identical answers differ by more than its own noise, if so."""
    slots = np.flatnonzero(grid.calls[judge])
    score, answer, system = grid.means[judge, slots], grid.identity[slots], grid.system[slots]
    residual, dof = _spread(score, answer)
    if not dof or not (squares := residual.round(9) ** 2).any():
        return None
    z = np.bincount(system, residual) / np.sqrt(np.bincount(system, squares) + 1e-300)
    if 2 * stats.norm.sf(np.abs(z).max()) * max(len(z) - 1, 1) < _LEVEL:
        return "are scored higher for one system than for another"
    if grid.calls[judge].sum() - len(slots) >= _ENOUGH:
        usual, name = _OVER_REPEATS * grid.repeat_variance[judge], "one answer's repeats"
        if stats.chi2.sf(squares.sum() / (usual + 1e-300), dof) < _LEVEL:
            return f"get labels that differ more than {name} do"
        return None
    once = np.unique(answer, return_index=True)[1]
    between, between_dof = _spread(score[once], grid.prompt[slots][once])
    usual = between @ between / between_dof if between_dof >= _ENOUGH else score.var() / 2
    if dof >= _ENOUGH and squares.sum() / dof > _OF_DIFFERENT * usual:
        return "get labels that differ nearly as much as different answers' do"
    return None
