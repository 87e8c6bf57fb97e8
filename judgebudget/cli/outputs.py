"""The files that commands write."""

import contextlib
import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from judgebudget.data.columns import Schema
from judgebudget.data.files import open_table
from judgebudget.data.sources import files_of
from judgebudget.display import terminal
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.jobs import flags


def check(options: Namespace, *outputs: Any) -> None:
    """Refuse, before a long fit, to write over the input or into a folder that is not there."""
    inputs = {
        path.resolve()
        for path in (*files_of(flags.files(options)), getattr(options, "items", None))
        if path
    }
    wanted = [path.resolve() for path in outputs if path and str(path) != "-"]
    if twice := {path.name for path in wanted if wanted.count(path) > 1}:
        raise JudgeBudgetError(f"{listing(twice)} is named for two outputs.")
    for path in filter(None, outputs):
        if path.resolve() in inputs:
            raise JudgeBudgetError(f"{path} is an input; write to another file.")
        if not path.parent.is_dir():
            raise JudgeBudgetError(f"Cannot write {path}: there is no folder {path.parent}.")


def refuse_filled_sheet(path: Path | None) -> None:
    """Refuse to write over a file, unless it is a sheet in which nobody has filled in anything."""
    if path is None or not path.is_file():
        return
    with contextlib.suppress(ValueError, TypeError, LookupError):
        if all(task.keys() == {"data"} for task in json.loads(path.read_bytes())):
            return  # Tasks for Label Studio, whose export has their annotations too.
    for kind, column in (("systems", "score"), ("requests", "winner")):
        with contextlib.suppress(JudgeBudgetError):
            table = open_table(path, Schema(kind))
            if column not in table or table.labels(column).isna().all():
                return
            break
    raise JudgeBudgetError(f"{path} exists, and may hold labels; write to another file.")


def readable(options: Namespace) -> Any:
    """Move the readable output to standard error when a CSV goes to standard output."""
    piped = "-" in (str(options.csv), str(options.plan_csv))
    return contextlib.redirect_stdout(sys.stderr if piped else sys.stdout)


def write(
    options: Namespace, posterior: xr.DataTree, answer: pd.DataFrame, plan: pd.DataFrame | None
) -> None:
    """Write the files that the options ask for."""
    if options.save:
        posterior.to_netcdf(options.save)
    if options.csv:
        terminal.export(answer.reset_index(), options.csv)
    if options.plan_csv and plan is not None:
        terminal.export(plan, options.plan_csv)


def write_texts(result: Any, paths: Mapping[str, Path | None]) -> None:
    """Write a result in each form, such as "json", that has a path. Standard output comes last."""
    texts = {path: getattr(result, f"to_{form}")() for form, path in paths.items() if path}
    for path in sorted(texts, key=lambda path: str(path) == "-"):
        if str(path) == "-":
            print(texts[path], end="")
        else:
            path.write_text(texts[path], encoding="utf-8")
