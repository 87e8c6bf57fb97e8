"""From a tidy table and a model's settings to `SystemData`, honouring what the table declares."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.estimand.repeats import Repeats, reduce_tries
from judgebudget.models import indexing
from judgebudget.models.systems import tables
from judgebudget.models.systems.grid import Grid

type Direction = bool | tuple[str, ...] | Mapping[str, bool] | None


def declared(table: pd.DataFrame, column: str, setting: str) -> Any:
    """Return the one value that the rows declare, or None."""
    values: Any = table[column].dropna().unique() if column in table else ()
    if len(values) > 1:
        raise JudgeBudgetError(
            f"The rows disagree on {column}: {listing(values)}. Say which holds with {setting}= "
            f"(--{setting.replace('_', '-')})."
        )
    return values[0] if len(values) else None


def direction(setting: Direction, criterion: str, known: Iterable[str]) -> bool | None:
    """Tell whether a setting makes lower better for this criterion; None if it does not say."""
    if setting is None or isinstance(setting, bool):
        return setting
    named = setting if isinstance(setting, Mapping) else dict.fromkeys(setting, True)
    if unknown := [name for name in named if name not in known]:
        raise JudgeBudgetError(
            f"The direction is set for {listing(unknown)}, which is no criterion here. "
            + (f"Known: {listing(known, 20)}." if known else "With only one, give no name.")
        )
    return named.get(criterion)


def lay_out(
    table: pd.DataFrame,
    items: pd.DataFrame | None,
    judges: pd.Index,
    covariates: Iterable[str],
    reference: tuple[str, ...],
    repeats: Repeats,
    failed_as: float | None,
) -> tuple[Grid, dict[str, np.ndarray]]:
    """Return the grid with its scores, and the texts.

    Each try has a slot where its label is predicted from the judges' scores of that very try.
    Anywhere else a judge's tries are reduced first, and the model sees one value for them all.
    """
    is_label = table["judge"].isin(reference).to_numpy()
    labelled = (is_label & table["score"].notna().to_numpy()).any()
    if failed_as is not None and (not labelled or is_label.all()):
        # Beside other judges, a reference's empty cell is only a label that is still to come.
        kept = table["score"].notna() | (is_label & (not is_label.all()))
        table = table.assign(score=table["score"].where(kept, failed_as))
    by_try = labelled and not is_label.all() and "trial" in table and table["trial"].nunique() > 1
    by_try = by_try and (repeats.counts_passes or repeats.kind == "mean")
    if by_try and table["trial"].isna().any():
        if repeats.counts_passes:
            raise JudgeBudgetError(f"{repeats} needs a trial in every row, labels included.")
        by_try = False
    if not by_try and repeats.kind != "mean":
        if labelled and not is_label.all() and repeats.counts_passes:
            # Judges only predict, so their mean will do, whatever their scale.
            table = pd.concat([reduce_tries(table[is_label], repeats), table[~is_label]])
        else:
            table = reduce_tries(table, repeats)
    parts = [table] if items is None else [table, items]
    grid, slots = tables.lay_out(parts, judges, covariates, repeats.k if by_try else None)
    if by_try and repeats.counts_passes:
        repeats.refuse_grades(table["score"].to_numpy()[is_label])
        system, prompt = np.indices((len(grid.systems), len(grid.prompts))).reshape(2, -1)
        tries = np.bincount(grid.system.astype(int) * len(grid.prompts) + grid.prompt)
        repeats.refuse_too_few(tries, grid.systems[system], grid.prompts[prompt])
    grid = replace(
        tables.with_scores(grid, table, slots[0], reference), sampled="sampled" in table.attrs
    )
    indexing.warn_if_alike("systems", grid.systems)
    indexing.warn_if_look_alike("prompts", grid.prompts)
    indexing.warn_if_look_alike("categories", pd.Index(pd.unique(grid.category), dtype="str"))
    texts = {
        "text": _texts("text", parts, slots, len(grid.system)),
        "prompt_text": _texts(
            "prompt_text", parts, [grid.prompt[own] for own in slots], len(grid.prompts)
        ),
    }
    return grid, {name: own for name, own in texts.items() if own is not None}


def _texts(
    name: str, parts: list[pd.DataFrame], where: list[np.ndarray], size: int
) -> np.ndarray | None:
    """Return the first text that is given for each position, in a form that netCDF can store."""
    if not any(name in table for table in parts):
        return None
    result = np.full(size, "", object)
    for table, at in zip(parts, where):
        if name in table:
            text = table[name].astype("str").fillna("").str.replace("\0", "\ufffd")
            given = (text != "").to_numpy()
            result[at[given][::-1]] = text.to_numpy()[given][::-1]
    return result
