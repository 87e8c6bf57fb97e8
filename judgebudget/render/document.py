"""A document is a list of blocks. It says what is shown, and a format says how."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from judgebudget.wording import decimals_for


@dataclass(frozen=True)
class Title:
    """The title of a page, whose intervals hold the truth with the probability `ci_prob`."""

    text: str
    ci_prob: float = 0.9


@dataclass(frozen=True)
class Heading:
    """The start of a section, or at `level` 2 of a part of one. A `mark` is an emoji."""

    text: str
    level: int = 1
    mark: str = ""


@dataclass(frozen=True)
class Verdict:
    """A `status` such as "pass", its `reason`, and any `decision` that follows in plain words."""

    status: str
    reason: str
    decision: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Running text. The "lead" is the answer, and a "note" is small print."""

    text: str
    style: Literal["text", "lead", "note", "warning"] = "text"


@dataclass(frozen=True)
class Bullets:
    """A list of sentences."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    """A line to type, and its `purpose`."""

    purpose: str
    text: str


@dataclass(frozen=True)
class Assumptions:
    """What an answer rests on. It shows nothing if there are no lines."""

    lines: Sequence[str]


class Side(NamedTuple):
    """One of the answers, or of the opinions, that an example sets next to each other."""

    heading: str
    answer: str
    reason: str


class Example(NamedTuple):
    """One prompt: a line about it, its `texts` under their headings, and its sides."""

    title: str
    texts: dict[str, str]
    sides: list[Side]


class Column(NamedTuple):
    """A table's column as text. Numbers are aligned to the right."""

    name: str
    cells: list[str]
    is_number: bool


@dataclass(frozen=True)
class Table:
    """A table, of which the first `most` rows are shown.

    With `as_written`, its columns hold numbers that are text already. A format that has the room
    shows any `examples` in place of the rows.
    """

    frame: pd.DataFrame
    title: str = ""
    _: KW_ONLY
    most: int = 25
    index: bool = True
    as_written: bool = False
    examples: Sequence[Example] = ()

    def columns(self, n_rows: int) -> list[Column]:
        """Write out the first rows."""
        columns = []
        for name, values in self.frame.head(n_rows).reset_index(drop=not self.index).items():
            is_number = self.as_written and name in self.frame.columns
            if values.dtype == bool:
                cells = ["yes" if flag else "no" for flag in values]
            elif pd.api.types.is_numeric_dtype(values):
                cells = written_numbers(values).tolist()
                is_number = True
            else:
                cells = [str(cell) for cell in values]
            columns.append(Column(str(name), cells, is_number))
        return columns


@dataclass(frozen=True)
class Figure:
    """A plot, drawn by ``draw(ax=...)`` and tall enough for so many labelled `rows`."""

    caption: str
    draw: Callable[..., Any]
    rows: int = 0


@dataclass(frozen=True)
class Chart:
    """A plot with panels of its own, such as ArviZ's. ``make()`` returns the matplotlib figure."""

    caption: str
    make: Callable[[], Any]


@dataclass(frozen=True)
class Checks:
    """Rows of `diagnose`."""

    rows: pd.DataFrame


type Block = (
    Title
    | Heading
    | Verdict
    | Paragraph
    | Bullets
    | Assumptions
    | Table
    | Code
    | Figure
    | Chart
    | Checks
)
type Document = list[Block]


def written_numbers(column: pd.Series) -> pd.Series:
    """Write a column with two decimals, or with enough for two digits of its largest number."""
    values = column.astype(float)
    largest = values.abs().max()
    is_probability = str(column.name).startswith("p_")
    if pd.api.types.is_integer_dtype(column):
        decimals = 0
    elif 0 < largest < 1 and not is_probability:
        decimals = decimals_for(largest)
    else:
        decimals = 2
    return values.map(lambda value: "" if pd.isna(value) else f"{value:z,.{decimals}f}")
