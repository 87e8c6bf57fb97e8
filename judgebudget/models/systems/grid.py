"""Scores and covariates laid out by system and prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.checks import within_limit
from judgebudget.data.columns import find_column
from judgebudget.data.table import Table
from judgebudget.data.text import covariate
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models import indexing
from judgebudget.posterior.read import arrays, ids
from judgebudget.posterior.write import labels

_DIMS = {
    "calls": ("judge", "system", "prompt"),
    "means": ("judge", "system", "prompt"),
    "repeat_variance": ("judge",),
    "failed": ("judge",),
    "x": ("covariate", "system", "prompt"),
    "answered": ("system", "prompt"),
    "cluster": ("prompt",),
    "category": ("prompt",),
}


@dataclass(frozen=True)
class Grid:
    """Each judge's calls and mean score for each answer, with NaN where there is none.

    `repeat_variance` is the variance of a judge's scores for one answer, and 0 without repeats.
    `answered` marks the answers that exist. `cluster` is a number, and `category` a name or "".
    """

    systems: pd.Index
    prompts: pd.Index
    judges: pd.Index
    covariates: pd.Index
    calls: np.ndarray
    means: np.ndarray
    repeat_variance: np.ndarray
    failed: np.ndarray
    x: np.ndarray
    answered: np.ndarray
    cluster: np.ndarray
    category: np.ndarray

    @classmethod
    def of_answers(
        cls, tables: Sequence[pd.DataFrame], judges: pd.Index, covariates: Iterable[str]
    ) -> "Grid":
        """Lay out, with no score yet, all the answers that these tables name."""
        keys = [
            {name: table[name].astype("category") for name in ("system", "prompt")}
            for table in tables
        ]
        systems, prompts = (
            pd.Index(sorted(set().union(*(indexing.used(own[name]) for own in keys))), dtype="str")
            for name in ("system", "prompt")
        )
        names = pd.Index(list(covariates), dtype="str")
        shape = (len(systems), len(prompts))
        within_limit("systems", len(systems))
        within_limit("system-prompt-judge cells", shape[0] * shape[1] * (len(judges) + len(names)))
        where = [
            (indexing.positions(own["system"], systems), indexing.positions(own["prompt"], prompts))
            for own in keys
        ]
        answered = np.zeros(shape, bool)
        x = np.full((len(names), *shape), np.nan)
        for table, at in zip(tables, where):
            answered[at] = True
            for name, column in zip(names, x):
                if (values := _covariate(table, name)) is not None:
                    known = ~np.isnan(values)
                    column[at[0][known], at[1][known]] = values[known]
        if lacking := names[np.isnan(x).all(axis=(1, 2))].tolist():
            raise JudgeBudgetError(
                f"No covariate {listing(lacking)}: it needs a column of that name, "
                "or the answers' text."
            )
        cluster, category = (
            _of_prompts(name, prompts, tables, [prompt for _, prompt in where])
            for name in ("cluster", "category")
        )
        # A prompt with no cluster is one by itself.
        cluster = pd.factorize(
            np.where(cluster == "", np.arange(len(prompts)).astype(object), cluster)
        )[0]
        cells = (len(judges), *shape)
        return cls(
            systems=systems,
            prompts=prompts,
            judges=judges,
            covariates=names,
            calls=np.zeros(cells, np.int32),
            means=np.full(cells, np.nan),
            repeat_variance=np.zeros(len(judges)),
            failed=np.zeros(len(judges), int),
            x=x,
            answered=answered,
            cluster=cluster,
            category=category,
        )

    def locate(self, scores: pd.DataFrame) -> list[np.ndarray]:
        """Return tidy scores as the arguments of `scored`."""
        indexes = {"judge": self.judges, "system": self.systems, "prompt": self.prompts}
        where = [indexing.positions(scores[name], index) for name, index in indexes.items()]
        return [*where, scores["score"].to_numpy()]

    def scored(
        self, judge: np.ndarray, system: np.ndarray, prompt: np.ndarray, score: np.ndarray
    ) -> "Grid":
        """Return the grid with these scores, given by position."""
        shape = self.calls.shape
        cell = np.ravel_multi_index((judge, system, prompt), shape)
        calls: Any = np.bincount(cell, minlength=self.calls.size)
        means = np.bincount(cell, score, len(calls)) / np.where(calls, calls, np.nan)
        squares = np.bincount(judge, (score - means[cell]) ** 2, shape[0])
        calls = calls.astype(np.int32).reshape(shape)
        repeats = calls.sum(axis=(1, 2)) - np.count_nonzero(calls, axis=(1, 2))
        return replace(
            self,
            calls=calls,
            means=means.reshape(shape),
            repeat_variance=squares / np.maximum(repeats, 1),
        )

    def to_dataset(self) -> xr.Dataset:
        """Store the arrays under the posterior's coordinates."""
        coords = {
            "system": labels(self.systems),
            "prompt": labels(self.prompts),
            "judge": labels(self.judges),
        }
        stored = {name: (dims, getattr(self, name)) for name, dims in _DIMS.items()}
        return xr.Dataset(stored, coords | {"covariate": self.covariates.to_numpy(str)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Grid":
        """Undo `to_dataset`."""
        names = [ids(dataset, dim) for dim in ("system", "prompt", "judge", "covariate")]
        return cls(*names, *map(arrays(dataset).get, _DIMS))  # type: ignore[call-arg]


def _covariate(table: pd.DataFrame, name: str) -> np.ndarray | None:
    """Read a covariate, which may be empty in some rows, such as those of people's labels."""
    column = find_column(table.columns, name)
    return Table(table).numbers(column) if column else covariate(table, name)


def _of_prompts(
    name: str, prompts: pd.Index, tables: Sequence[pd.DataFrame], where: list[np.ndarray]
) -> np.ndarray:
    """Return a column that describes prompts, with "" where no row gives it."""
    result = np.full(len(prompts), "", object)
    for table, prompt in zip(tables, where):
        if name in table:
            column = pd.Categorical(table[name])
            pairs = pd.DataFrame({"prompt": prompt, "code": column.codes})
            pairs = pairs[column.codes >= 0].drop_duplicates()
            if len(twice := prompts[pairs["prompt"][pairs["prompt"].duplicated()].unique()]):
                raise JudgeBudgetError(f"The prompt {listing(twice)} has more than one {name}.")
            result[pairs["prompt"]] = column.categories.astype(str)[pairs["code"]]
    return result
