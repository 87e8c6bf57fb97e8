"""What the flags that all jobs share mean."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import OTHERS, prices
from judgebudget.readers.read import read_items


def mapping(assignments: list[list[tuple[str, str]]]) -> dict[str, Any] | None:
    """Return the pairs of a flag that takes NAME=VALUE, or None."""
    return _once([pair for group in assignments for pair in group]) or None


def _once(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Refuse two values for one name, of which one would be ignored."""
    given = dict(pairs)
    for name, value in pairs:
        if given[name] != value:
            advice = " For a column to each criterion, give --criteria." if name == "score" else ""
            raise JudgeBudgetError(
                f"{name} is given twice, as {value!r} and as {given[name]!r}.{advice}"
            )
    return given


def files(options: Namespace) -> Any:
    """Return the command's files as a source, in which NAME=PATH names a file's system."""
    given = options.file if isinstance(options.file, list) else [options.file]
    parts = [(path, *str(path).partition("=")) for path in given]
    return [
        {name: Path(rest)} if named and not path.exists() else path
        for path, name, named, rest in parts
    ]


def reading(options: Namespace) -> dict[str, Any]:
    """Return the arguments that all readers take."""
    return {
        "failed": options.failed,
        "columns": mapping(options.column),
        "encoding": options.encoding,
        "decimal": options.decimal,
        "values": values(options),
    }


def table(options: Namespace, reader: Callable[..., pd.DataFrame], **more: Any) -> pd.DataFrame:
    """Read the table that the flags name."""
    data = reader(files(options), judges=options.judge, **reading(options), **more)
    # An audit checks its own prices, among which a judge may be free.
    given = mapping(options.costs)
    if given and options.command != "audit":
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


def model_settings(options: Namespace, **of_job: Any) -> dict[str, Any]:
    """Return the reference, the covariates and a job's own settings, where they are given."""
    references = options.reference
    shared = {
        "reference": references[0] if len(references) == 1 else references or None,
        "covariates": [name for given in options.covariates for name in given.split(",")] or None,
    }
    given = {name: value for name, value in (shared | of_job).items() if value is not None}
    if options.no_reference and references:
        raise JudgeBudgetError("--reference and --no-reference contradict each other.")
    return given | {"reference": None} if options.no_reference else given


def direction(options: Namespace) -> bool | dict[str, bool] | None:
    """Return whether lower is better, for all criteria or by criterion, where the flags say."""
    lower = options.lower_is_better
    higher = options.higher_is_better
    if (
        lower is not None
        and higher is not None
        and (not lower or not higher or {*lower} & {*higher})
    ):
        raise JudgeBudgetError("--lower-is-better and --higher-is-better contradict each other.")
    if lower == [] or higher == []:
        return lower == []
    return dict.fromkeys(lower or (), True) | dict.fromkeys(higher or (), False) or None


def by_criterion(pairs: list[tuple[str | None, Any]] | None) -> dict[str, Any] | None:
    """Return the numbers of a flag that takes [CRITERION=]NUMBER, or None."""
    numbers = {OTHERS if name is None else name: value for name, value in pairs or ()}
    if len(numbers) < len(pairs or ()):
        raise JudgeBudgetError("A limit is given twice for the same criterion.")
    return numbers or None


def values(options: Namespace) -> dict[str, Any]:
    """Return what --map says that cells mean."""
    parts = [word.rpartition("=") for word in options.map or ()]
    if not all(sign for _, sign, _ in parts):
        raise JudgeBudgetError("--map takes CELL=MEANING, such as Good=1 Bad=0, or 1=first 3=tie.")
    return _once([(cell, meaning) for cell, _, meaning in parts])
