"""Scores and covariates laid out by system, prompt and try."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from judgebudget.io.answers import PEOPLE
from judgebudget.posterior.read import arrays, ids
from judgebudget.posterior.write import labels

# A set of shared answers gets a level of its own from this size on, up to so many sets.
_LARGE_SET, _MOST_SETS = 30, 30
_INDEXES = ("system", "prompt", "judge", "covariate", "rater")
# Each field's name in a saved fit, and its dims.
_STORED = {
    "system": ("slot_system", "slot"),
    "prompt": ("slot_prompt", "slot"),
    "trial": ("slot_trial", "slot"),
    "identity": ("identity", "slot"),
    "content": ("content", "slot"),
    "answered": ("answered", "slot"),
    "chance": ("chance", "slot"),
    "x": ("x", "covariate", "slot"),
    "calls": ("calls", "judge", "slot"),
    "means": ("means", "judge", "slot"),
    "failed": ("failed_calls", "judge", "slot"),
    "repeat_variance": ("repeat_variance", "judge"),
    "weight": ("weight", "prompt"),
    "cluster": ("cluster", "prompt"),
    "category": ("category", "prompt"),
    "ratings": ("ratings", "rating", "rating_field"),
}


@dataclass(frozen=True)
class Grid:
    """All that is known of each try of each system at each prompt.

    The tries are sorted by system and prompt, and every system has at least one for every prompt.

    Attributes
    ----------
    system, prompt, trial : ndarray, [try]
        Positions in `systems`, `prompts` and `trials`.
    identity : ndarray, [try]
        A number that is equal for tries that hold the same answer.
    content : ndarray, [try]
        Equal for tries that look the same, and not just by a stock phrase, even if their scores
        differ.
    answered : ndarray, [try]
        Marks those that hold an answer.
    chance : ndarray, [try]
        The probability of being labelled, or NaN.
    x : ndarray, [covariate, try]
    calls, means, failed : ndarray, [judge, try]
        The number of scores, their mean or NaN, and the number of failed calls.
    repeat_variance : ndarray, [judge]
        The variance of a judge's scores of one system and prompt.
    weight, cluster, category : ndarray, [prompt]
        A cluster is a number, and a category a name or "".
    ratings : ndarray, [rating, 4]
        Rows of (judge, try, rater, score), for the judges who are several people.
    sampled : bool
        A campaign chose at random what to score, so the rest is not missing.
    """

    systems: pd.Index
    prompts: pd.Index
    judges: pd.Index
    covariates: pd.Index
    raters: pd.Index
    system: np.ndarray
    prompt: np.ndarray
    trial: np.ndarray
    identity: np.ndarray
    content: np.ndarray
    answered: np.ndarray
    chance: np.ndarray
    x: np.ndarray
    calls: np.ndarray
    means: np.ndarray
    failed: np.ndarray
    repeat_variance: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray
    category: np.ndarray
    ratings: np.ndarray
    trials: tuple[str, ...] = ()
    sampled: bool = False

    def scored(self, judge: np.ndarray, try_index: np.ndarray, score: np.ndarray) -> "Grid":
        """Return the grid with these scores, given by position. NaN is a failed call."""
        shape = (len(self.judges), len(self.system))
        cell = judge.astype(np.int64) * shape[1] + try_index
        failed = np.zeros(shape, np.int16)
        bad = np.isnan(score)
        if bad.any():
            np.add.at(failed.reshape(-1), cell[bad], 1)
            judge = judge[~bad]
            cell = cell[~bad]
            score = score[~bad]
        calls: Any = np.bincount(cell, minlength=failed.size)
        with np.errstate(invalid="ignore"):
            means = np.bincount(cell, score, failed.size) / calls
        calls = calls.astype(np.int32).reshape(shape)
        variance = np.zeros(shape[0])
        if self.trials or calls.max() > 1:
            # Tries at one prompt are repeats too, where their trials are named.
            group = judge.astype(np.int64) * shape[1] + self.cell[cell % shape[1]]
            count = np.bincount(group)
            residual = score - (np.bincount(group, score) / count.clip(1))[group]
            repeats = np.bincount(judge, 1 - 1 / count[group], shape[0])
            variance = np.bincount(judge, residual**2, shape[0]) / repeats.clip(1)
        return replace(
            self, calls=calls, means=means.reshape(shape), failed=failed, repeat_variance=variance
        )

    def without_scores(self, marked: np.ndarray) -> "Grid":
        """Return the grid without some of its calls, [judge, try]."""
        judge, try_index = self.ratings[:, :2].astype(int).T
        return replace(
            self,
            calls=self.calls * ~marked,
            means=np.where(marked, np.nan, self.means),
            failed=self.failed * ~marked,
            ratings=self.ratings[~marked[judge, try_index]],
        )

    def of_systems(self, kept: np.ndarray) -> "Grid":
        """Return the grid of the marked systems. A label of a shared answer moves to a copy."""
        try_indices = kept[self.system]
        of_tries = {
            field: getattr(self, field)[..., try_indices]
            for field, (_, *dims) in _STORED.items()
            if "slot" in dims
        }
        of_tries["system"] = (kept.cumsum() - 1).astype(np.int32)[of_tries["system"]]
        copy = np.full(self.n_answers, -1)
        copy[of_tries["identity"][::-1]] = np.arange(try_indices.sum())[::-1]
        place = np.where(try_indices, try_indices.cumsum() - 1, copy[self.identity])
        people = np.flatnonzero(self.judges == PEOPLE)
        for judge in people:
            moved = (place >= 0) & (self.calls[judge] > 0)
            calls = np.bincount(place[moved], self.calls[judge, moved], try_indices.sum())
            sums = np.bincount(
                place[moved], (self.calls * self.means)[judge, moved], try_indices.sum()
            )
            of_tries["calls"][judge] = calls
            of_tries["means"][judge] = sums / np.where(calls, calls, np.nan)
        ratings = self.ratings.copy()
        try_index = self.ratings[:, 1].astype(int)
        ratings[:, 1] = place[try_index]
        ratings = ratings[
            try_indices[try_index] | ((place[try_index] >= 0) & np.isin(ratings[:, 0], people))
        ]
        of_tries["identity"] = pd.factorize(of_tries["identity"])[0]
        return replace(self, systems=self.systems[kept], ratings=ratings, **of_tries)

    @cached_property
    def cell(self) -> np.ndarray:
        """Each try's position in an array of [system, prompt], flattened."""
        return self.system.astype(np.int64) * len(self.prompts) + self.prompt

    @cached_property
    def tries(self) -> np.ndarray:
        """The tries of each system and prompt, [system, prompt, try]; -1 where there are fewer."""
        try_indices = np.arange(len(self.system))
        if self.trials:
            position = try_indices - np.searchsorted(self.cell, self.cell)
            padded = np.full((self.cell[-1] + 1, position.max() + 1), -1)
            padded[self.cell, position] = try_indices
            try_indices = padded
        return try_indices.reshape(len(self.systems), len(self.prompts), -1)

    @cached_property
    def n_answers(self) -> int:
        """The number of different answers."""
        return int(self.identity.max()) + 1

    @property
    def shares_answers(self) -> bool:
        """Whether any answer fills several tries."""
        return self.n_answers < len(self.identity)

    @cached_property
    def first_try(self) -> np.ndarray:
        """A try of each answer, [answer]."""
        first = np.empty(self.n_answers, int)
        first[self.identity[::-1]] = np.arange(len(self.identity))[::-1]
        return first

    @cached_property
    def owners(self) -> sparse.csr_array:
        """Each system's share in each answer, [answer, system]. Rows sum to 1."""
        share = 1 / np.bincount(self.identity)[self.identity]
        shape = (self.n_answers, len(self.systems))
        if not self.shares_answers:
            return one_hot(self.system, shape[1])
        return sparse.csr_array((share, (self.identity, self.system)), shape)

    @cached_property
    def shared_sets(self) -> sparse.csr_array:
        """Marks each large set of answers that the very same systems share, [answer, set]."""
        if not self.shares_answers:
            return sparse.csr_array((self.n_answers, 0))
        # Sums of unrelated irrational numbers give each set of owners a code of its own.
        owners = (self.owners > 0) @ np.sqrt(np.arange(2, len(self.systems) + 2) + np.pi)
        which = pd.factorize(owners.round(9))[0]
        count = np.bincount(which, np.diff(self.owners.indptr) > 1)
        largest = np.argsort(-count, kind="stable")[:_MOST_SETS]
        return one_hot(which, len(count))[:, largest[count[largest] >= _LARGE_SET]]

    @cached_property
    def strata(self) -> sparse.csr_array:
        """Like `owners`, but each of the `shared_sets` has a column of its own."""
        if not self.shared_sets.shape[1]:
            return self.owners
        unshared = sparse.diags_array(1 - self.shared_sets.sum(axis=1)) @ self.owners
        return sparse.hstack([unshared, self.shared_sets], format="csr")

    def by_answer(self, values: np.ndarray) -> np.ndarray:
        """Average values, [try], over each answer's tries, leaving out NaN."""
        if not self.shares_answers:
            return values
        known = ~np.isnan(values)
        count = np.bincount(self.identity[known], minlength=self.n_answers)
        total = np.bincount(self.identity[known], values[known], self.n_answers)
        return total / np.where(count, count, np.nan)

    def tries_of(self, table: pd.DataFrame) -> np.ndarray:
        """Return the try of each row of a table of these systems and prompts."""
        width = max(len(self.trials), 1)
        system = self.systems.get_indexer(table["system"].astype(str))
        cell = system * len(self.prompts) + self.prompts.get_indexer(table["prompt"].astype(str))
        trial = pd.Index(self.trials).get_indexer(table["trial"].astype(str)) if self.trials else 0
        return np.searchsorted(self.cell * width + self.trial, cell * width + trial)

    def any_copy(self, flags: np.ndarray) -> np.ndarray:
        """Mark the tries that hold the same answer as a marked one, [try]."""
        if not self.shares_answers:
            return flags
        return (np.bincount(self.identity, flags) > 0)[self.identity]

    def by_cell(self, flags: np.ndarray) -> np.ndarray:
        """Mark each system and prompt that has a marked try, [system, prompt]."""
        marked = np.zeros((len(self.systems), len(self.prompts)), bool)
        marked[self.system[flags], self.prompt[flags]] = True
        return marked

    def to_dataset(self) -> xr.Dataset:
        """Store the arrays under the posterior's coordinates."""
        indexes = (self.systems, self.prompts, self.judges, self.covariates, self.raters)
        coords = {
            dim: labels(names) if len(names) else np.array([], str)
            for dim, names in zip((*_INDEXES, "trial"), (*indexes, self.trials))
        }
        stored = {name: (dims, getattr(self, field)) for field, (name, *dims) in _STORED.items()}
        more = {"failed": ("judge", self.failed.sum(axis=1)), "sampled": int(self.sampled)}
        return xr.Dataset(stored | more, coords)

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Grid":
        """Undo `to_dataset`."""
        if "slot" not in dataset.dims:
            dataset = _from_format_1(dataset)
        stored = arrays(dataset)
        stored.setdefault("content", stored["identity"])
        return cls(
            **{f"{dim}s": ids(dataset, dim) for dim in _INDEXES},
            **{field: stored[name] for field, (name, *_) in _STORED.items()},
            trials=tuple(ids(dataset, "trial")),
            sampled=bool(stored["sampled"]),
        )


def one_hot(level: np.ndarray, n_levels: int) -> sparse.csr_array:
    """Return the indicator matrix of each row's level, [row, level]."""
    size = len(level)
    starts = np.arange(size + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(size), level.astype(np.int32), starts), (size, n_levels))


def _from_format_1(old: xr.Dataset) -> xr.Dataset:
    """Flatten a fit that was saved with arrays of [system, prompt]."""
    system, prompt = np.indices(old["answered"].shape).reshape(2, -1)
    size = len(system)
    values = {
        "system": system,
        "prompt": prompt,
        "trial": np.zeros(size, int),
        **dict.fromkeys(("identity", "content"), np.arange(size)),
        "answered": old["answered"].to_numpy().ravel(),
        "chance": np.full(size, np.nan),
        **{n: old[n].to_numpy().reshape(len(old[n]), size) for n in ("x", "calls", "means")},
        "failed": np.zeros((old.sizes["judge"], size), int),
        **{n: old[n].to_numpy() for n in ("repeat_variance", "cluster", "category")},
        "weight": np.ones(old.sizes["prompt"]),
        "ratings": np.empty((0, 4)),
    }
    stored = {name: (dims, values[field]) for field, (name, *dims) in _STORED.items()}
    coords: dict[str, Any] = {dim: old[dim] for dim in _INDEXES[:-1]} | {"rater": [], "trial": []}
    return xr.Dataset(stored | {"sampled": 0}, coords)
