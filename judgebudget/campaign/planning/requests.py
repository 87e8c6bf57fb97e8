"""A request, as positions, and the states that it passes through."""

from enum import IntEnum
from typing import NamedTuple


class State(IntEnum):
    """Where a request stands. A lost one was sent, but its outcome was never recorded."""

    OPEN = 0
    ANSWERED = 1
    FAILED = 2
    CANCELLED = 3
    LOST = 4
    WITHDRAWN = 5


class Call(NamedTuple):
    """A call to make, as positions. It gets its id, repeat and cost when it is issued."""

    judge: int
    first: int
    second: int
    phase: int
    id: int = 0
    repeat: int = 0
    cost: int = 0
    source: int | None = None
