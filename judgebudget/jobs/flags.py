"""What the flags that all jobs share mean."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import pandas as pd

from judgebudget.data import read_items
from judgebudget.data.checks import one_of, prices


def mapping(assignments: list[list[tuple[str, str]]]) -> dict[str, Any] | None:
    """Return the pairs of a flag that takes NAME=VALUE, or None."""
    return dict(pair for group in assignments for pair in group) or None


def table(options: Namespace, reader: Callable[..., pd.DataFrame], **more: Any) -> pd.DataFrame:
    """Read the table that the flags name, and keep the judges that they name."""
    more |= {"encoding": options.encoding, "decimal": options.decimal}
    data = reader(options.file, failed=options.failed, columns=mapping(options.column), **more)
    for judge in options.judge:
        one_of(judge, "judge", data["judge"].unique())
    data = data[data["judge"].isin(options.judge)] if options.judge else data
    if given := mapping(options.costs):
        prices(given, data["judge"].unique())
    return data


def items(options: Namespace) -> pd.DataFrame | None:
    """Read the items that the flags name."""
    return options.items and read_items(
        options.items, encoding=options.encoding, decimal=options.decimal
    )


def costs(options: Namespace) -> dict[str, float] | None:
    """Return the prices that the flags give."""
    given = mapping(options.costs)
    return given and dict(zip(given, prices(given, given).tolist()))


def model_settings(options: Namespace, **own: Any) -> dict[str, Any]:
    """Return the reference, the covariates and a job's own settings, where they are given."""
    references = options.reference
    shared = {
        "reference": references[0] if len(references) == 1 else references or None,
        "covariates": [name for given in options.covariates for name in given.split(",")] or None,
    }
    return {name: value for name, value in (shared | own).items() if value is not None}
