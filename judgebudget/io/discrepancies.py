"""Reasons to doubt that a run's scores mean what they seem to. Each allows no pass.

They travel in the column `discrepancy`, so that they survive filtering and `pandas.concat`.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

COLUMN = "discrepancy"


class Discrepancy(NamedTuple):
    """A `message` about a criterion, metric or judge. A user accepts it by that `name`.

    `settled_by` is a setting of the model that removes the doubt, if there is one.
    """

    name: str
    message: str
    settled_by: str | None = None


def marked(
    frame: pd.DataFrame, discrepancies: Iterable[Discrepancy], rows: Any = True
) -> pd.DataFrame:
    """Add discrepancies to those that some rows, or all, have already."""
    discrepancies = list(discrepancies)
    if not discrepancies:
        return frame
    before = frame[COLUMN].astype("str") if COLUMN in frame else pd.Series(None, frame.index, "str")
    known = before.fillna("[]")
    after = {
        text: json.dumps(list(dict.fromkeys([*_parsed(text), *discrepancies])))
        for text in known.unique()
    }
    return frame.assign(**{COLUMN: before.mask(pd.Series(rows, frame.index), known.map(after))})


def by_system(frame: pd.DataFrame) -> list[tuple[str, Discrepancy]]:
    """Return each system's discrepancies."""
    if COLUMN not in frame:
        return []
    distinct = frame[["system", COLUMN]].dropna().drop_duplicates().astype(str).to_numpy()
    return list(
        dict.fromkeys(
            (system, discrepancy) for system, text in distinct for discrepancy in _parsed(text)
        )
    )


def _parsed(text: str) -> list[Discrepancy]:
    try:
        return [Discrepancy(*fields) for fields in json.loads(text)]
    except (TypeError, ValueError):  # The column is the user's own.
        return []
