"""From tidy tables of scores and answers to a `Grid`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import within_limit
from judgebudget.io.columns import find_column
from judgebudget.io.table import Table
from judgebudget.io.text import covariate
from judgebudget.models import indexing
from judgebudget.models.systems.grid import Grid
from judgebudget.models.systems.shared_answers import copies


def lay_out(
    tables: Sequence[pd.DataFrame],
    judges: pd.Index,
    covariates: Iterable[str],
    tries: int | None = None,
) -> tuple[Grid, list[np.ndarray]]:
    """Return the grid, with no score yet, of all that the tables name, and each row's try.

    With `tries`, each value of the first table's column trial is a try, and a prompt that a
    system did not answer has that many. Rows of later tables are about the first try.
    """
    keys = [{n: table[n].astype("category") for n in ("system", "prompt")} for table in tables]
    systems, prompts = (
        pd.Index(sorted(set().union(*(indexing.used(key[name]) for key in keys))), dtype="str")
        for name in ("system", "prompt")
    )
    names = pd.Index(list(covariates), dtype="str")
    n_cells = len(systems) * len(prompts)
    width = len(judges) + len(names)
    within_limit("systems", len(systems))
    within_limit("system-prompt-judge cells", n_cells * width)
    row_prompts = [indexing.positions(key["prompt"], prompts) for key in keys]
    try_indices = [
        indexing.positions(key["system"], systems) * len(prompts) + prompt
        for key, prompt in zip(keys, row_prompts)
    ]
    cell = np.arange(n_cells)
    trial = np.zeros(n_cells, np.int32)
    trials = ()
    if tries is not None:
        cell, trial, of_table, trials = _named_tries(
            tables[0]["trial"], try_indices[0], n_cells, tries
        )
        try_indices = [of_table, *(np.searchsorted(cell, other) for other in try_indices[1:])]
        within_limit("system-prompt-judge cells", len(cell) * width)
    system, prompt = np.divmod(cell.astype(np.int32), np.int32(len(prompts)))
    answered = np.zeros(len(cell), bool)
    for of_table in try_indices:
        answered[of_table] = True

    x = np.array([_of_tries(name, tables, try_indices, len(cell)) for name in names])
    lacking = [name for name, column in zip(names, x) if np.isnan(column).all()]
    if lacking:
        raise JudgeBudgetError(
            f"No covariate {listing(lacking)}: it needs a column of that name, "
            "or the answers' text."
        )
    cluster, category, weight = (
        _of_prompts(name, prompts, tables, row_prompts)
        for name in ("cluster", "category", "weight")
    )
    # A prompt with no cluster is one by itself.
    cluster = pd.factorize(np.where(cluster == "", np.arange(len(prompts)), cluster))[0]
    weight = np.where(weight == "", 1, weight).astype(float)
    if not weight.any():
        raise JudgeBudgetError("Every prompt has the weight 0, so there is nothing to average.")
    shape = (len(judges), len(cell))
    identity, is_stock = copies(tables, try_indices, prompt)
    grid = Grid(
        systems=systems,
        prompts=prompts,
        judges=judges,
        covariates=names,
        raters=pd.Index([], dtype="str"),
        system=system,
        prompt=prompt,
        trial=trial,
        identity=identity,
        content=np.where(is_stock, -1 - np.arange(len(cell), dtype=np.int32), identity),
        answered=answered,
        chance=_of_tries("chance", tables, try_indices, len(cell)).astype(np.float32),
        x=x.reshape(len(names), len(cell)),
        calls=np.zeros(shape, np.int32),
        means=np.broadcast_to(np.nan, shape),
        failed=np.zeros(shape, np.int16),
        repeat_variance=np.zeros(len(judges)),
        weight=weight,
        cluster=cluster,
        category=category,
        ratings=np.empty((0, 4)),
        trials=trials,
    )
    return grid, try_indices


def with_scores(
    grid: Grid, table: pd.DataFrame, try_index: np.ndarray, reference: Sequence[str]
) -> Grid:
    """Add a table's scores, and the single ratings of a reference or a judge of several people."""
    judge = indexing.positions(table["judge"], grid.judges)
    score = table["score"].to_numpy()
    grid = grid.scored(judge, try_index, score)
    several = grid.judges.isin(reference) & (grid.calls.max(axis=1) > 1)
    if "rater" in table:
        several[judge[table["rater"].notna().to_numpy()]] = True
    if not several.any():
        return grid
    rows = several[judge] & ~np.isnan(score)
    rated = table[rows]
    names = rated["judge"].astype("str")
    rater, names = pd.factorize(
        rated["rater"].astype("str").fillna(names) if "rater" in rated else names
    )
    ratings = np.column_stack([judge[rows], try_index[rows], rater, score[rows]])
    return replace(grid, raters=pd.Index(names, dtype="str"), ratings=ratings)


def _named_tries(
    trial: pd.Series, row_cell: np.ndarray, n_cells: int, tries: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple]:
    """Return each try's cell and trial, each row's try, and the trials' names."""
    code, names = pd.factorize(trial.astype("str"), sort=True)
    width = max(len(names), tries)
    row_key = row_cell.astype(np.int64) * width + code
    empty = np.setdiff1d(np.arange(n_cells), row_cell)
    keys = np.union1d(row_key, (empty[:, None] * width + np.arange(tries)).ravel())
    cell, position = np.divmod(keys, width)
    return cell, position.clip(max=len(names) - 1), np.searchsorted(keys, row_key), tuple(names)


def _of_tries(
    name: str, tables: Sequence[pd.DataFrame], try_indices: list[np.ndarray], size: int
) -> np.ndarray:
    """Read a number that describes answers, and may be empty in rows such as people's labels."""
    result = np.full(size, np.nan)
    for table, try_index in zip(tables, try_indices):
        column = find_column(table.columns, name)
        if not column and "text" in table and "judge" in table and "length" not in table:
            has_text = (table["text"].fillna("") != "").to_numpy()
            table = table[has_text]
            try_index = try_index[has_text]
        values = Table(table).numbers(column) if column else covariate(table, name)
        if values is not None:
            known = ~np.isnan(values)
            result[try_index[known]] = values[known]
    return result


def _of_prompts(
    name: str, prompts: pd.Index, tables: Sequence[pd.DataFrame], where: list[np.ndarray]
) -> np.ndarray:
    """Return a column that describes prompts, as text, with "" where no row gives it."""
    result = np.full(len(prompts), "", object)
    for table, prompt in zip(tables, where):
        if name in table:
            column = pd.Categorical(table[name])
            known = column.codes >= 0
            prompt = prompt[known]
            code = column.codes[known]
            prompt_code = np.full(len(prompts), -1)
            prompt_code[prompt] = code
            twice = prompts[np.unique(prompt[prompt_code[prompt] != code])]
            if len(twice):
                raise JudgeBudgetError(f"The prompt {listing(twice)} has more than one {name}.")
            result[prompt_code >= 0] = column.categories.astype(str)[prompt_code[prompt_code >= 0]]
    return result
