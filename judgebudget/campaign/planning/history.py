"""The ledger's requests as arrays, kept current by reading only what changed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from judgebudget.campaign.planning.requests import State

_COLUMNS = (
    "id",
    "judge",
    "first",
    "second",
    "phase",
    "state",
    "cost",
    "value",
    "revision",
    "source",
)
_ROW = np.dtype([(name, float if name == "value" else np.int64) for name in _COLUMNS])


class History:
    """Every request so far; the one with id i is row i - 1. For scores, `second` is -1."""

    def __init__(self, n_judges: int) -> None:
        self._rows = np.zeros(64, _ROW)
        self._size = 0
        self.revision = 0
        self.any_failed = False
        self.dearest = np.zeros(n_judges, np.int64)
        # How often each (judge, first, second) has been asked.
        self.asked: Counter[tuple[int, ...]] = Counter()

    def __len__(self) -> int:
        return self._size

    @property
    def rows(self) -> np.ndarray:
        """All requests, as a structured array."""
        return self._rows[: self._size]

    def where(self, *states: State) -> np.ndarray:
        """Return the requests that are in one of these states."""
        is_selected = np.zeros(len(State), bool)
        is_selected[list(states)] = True
        return self.rows[is_selected[self.rows["state"]]]

    def own(self, *states: State) -> np.ndarray:
        """Return those of `where` that are for a judge, and not settled by another request."""
        rows = self.where(*states)
        return rows[rows["source"] < 0]

    def update(self, changes: Sequence[tuple[Any, ...]]) -> None:
        """Take in new and changed requests."""
        if not changes:
            return
        rows = np.array(changes, _ROW)
        self.asked.update(rows[rows["id"] > self._size][["judge", "first", "second"]].tolist())
        self._size = max(self._size, int(rows["id"].max()))
        if self._size > len(self._rows):
            self._rows = np.resize(self._rows, 2 * self._size)
        self._rows[rows["id"] - 1] = rows
        self.any_failed |= bool((rows["state"] == State.FAILED).any())
        answered = rows[rows["state"] == State.ANSWERED]
        np.maximum.at(self.dearest, answered["judge"], answered["cost"])
        self.revision = int(rows["revision"].max())
