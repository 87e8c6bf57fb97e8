"""From a tidy table and a model's settings to `SystemData`, honouring what the table declares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from frozendict import frozendict

from judgebudget.errors import JudgeBudgetError, warn
from judgebudget.io import discrepancies, questions
from judgebudget.io.checks import finite, names
from judgebudget.io.criteria import Direction
from judgebudget.io.discrepancies import Discrepancy
from judgebudget.io.facts import facts_of
from judgebudget.io.repeats import Repeats, reduce_tries
from judgebudget.models import indexing
from judgebudget.models.systems import shared_answers, tables, texts
from judgebudget.models.systems.grid import Grid


def checked_direction(setting: Any) -> Direction:
    """Return `lower_is_better` in a form that cannot change."""
    if isinstance(setting, Mapping):
        return frozendict({str(name): bool(value) for name, value in setting.items()})
    if isinstance(setting, str | Sequence | set):
        return names(setting)
    if setting not in (True, False, None):
        raise JudgeBudgetError(
            f"lower_is_better must be True, False or a list of criteria, not {setting!r}."
        )
    return None if setting is None else bool(setting)


def checked_threshold(setting: Any) -> float | Mapping[str, float] | None:
    """Return `threshold` in a form that cannot change."""
    if isinstance(setting, Mapping):
        return frozendict({str(n): finite(value, "threshold") for n, value in setting.items()})
    return None if setting is None else finite(setting, "threshold")


def lay_out(
    table: pd.DataFrame,
    items: pd.DataFrame | None,
    judges: pd.Index,
    covariates: Iterable[str],
    reference: tuple[str, ...],
    repeats: Repeats,
    failed_as: float | None,
    same_calibration: bool,
) -> tuple[Grid, dict[str, np.ndarray], list[str]]:
    """Return the grid with its scores, the texts, and what was assumed.

    Tries are kept apart if every row names its trial. Otherwise, and for a function of the tries
    from several judges with no reference, each judge's tries are reduced to one value first.
    """
    is_label = table["judge"].isin(reference).to_numpy()
    labelled = (is_label & table["score"].notna().to_numpy()).any()
    if failed_as is not None and (not labelled or is_label.all()):
        # Beside other judges, a reference's empty cell is only a label that is still to come.
        kept = table["score"].notna()
        if not is_label.all():
            kept |= is_label
        table = table.assign(score=table["score"].where(kept, failed_as))
    calibrated = labelled and not is_label.all()
    by_try = "trial" in table and table["trial"].nunique() > 1
    if by_try and table["trial"].isna().any():
        if calibrated and repeats.counts_passes:
            raise JudgeBudgetError(f"{repeats} needs a trial in every row, labels included.")
        by_try = False
    if repeats.kind != "mean":
        # A corrected judge's score is right on average, but an order statistic of such is not.
        drawn = repeats.counts_passes or not same_calibration
        by_try &= drawn if calibrated else table["judge"].nunique() == 1
        if not by_try and calibrated and repeats.counts_passes:
            # Judges only predict, so their mean will do, whatever their scale.
            table = pd.concat([reduce_tries(table[is_label], repeats), table[~is_label]])
        elif not by_try:
            table = reduce_tries(table, repeats)
    parts = [table] if items is None else [table, items]
    grid, try_indices = tables.lay_out(parts, judges, covariates, repeats.k if by_try else None)
    if by_try and repeats.counts_passes:
        scores = table["score"].to_numpy()
        repeats.refuse_grades(scores[is_label] if labelled else scores)
        system, prompt = np.indices((len(grid.systems), len(grid.prompts))).reshape(2, -1)
        repeats.refuse_too_few(np.bincount(grid.cell), grid.systems[system], grid.prompts[prompt])
    copied = replace(
        tables.with_scores(grid, table, try_indices[0], reference), sampled=facts_of(table).sampled
    )
    grid = shared_answers.parted(copied, reference if calibrated else ())
    notes = shared_answers.stated(copied, grid)
    if (grid.identity != copied.identity).any():
        warn(notes[-1])
    indexing.warn_if_alike("systems", grid.systems)
    indexing.warn_if_look_alike("prompts", grid.prompts)
    indexing.warn_if_look_alike("categories", pd.Index(pd.unique(grid.category), dtype="str"))
    kept_texts = texts.of_tries(grid, parts, try_indices, reference)
    if "prompt_text" in kept_texts:
        answered = np.flatnonzero(grid.answered)
        wordings = pd.DataFrame(texts.at(grid, kept_texts, answered)).assign(
            prompt=grid.prompt[answered]
        )
        cluster, of_copies = questions.with_copies(grid.cluster, wordings)
        grid = replace(grid, cluster=cluster)
        notes = notes + of_copies
    return grid, kept_texts, notes


def discrepancies_of(table: pd.DataFrame, settled: list[str]) -> list[tuple[str, Discrepancy]]:
    """Return those of this criterion, or of none that is fitted, less any that settings remove."""
    criterion = indexing.criterion_of(table)
    facts = facts_of(table)
    return [
        (system, discrepancy)
        for system, discrepancy in discrepancies.by_system(table)
        if discrepancy.settled_by not in settled
        and (
            discrepancy.name == criterion
            or not (discrepancy.name in facts.fitted_criteria or facts.criterion)
        )
    ]
