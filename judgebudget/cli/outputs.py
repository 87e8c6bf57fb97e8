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

from judgebudget.cli import flags
from judgebudget.errors import JudgeBudgetError, NotATableError, listing
from judgebudget.io.columns import Schema
from judgebudget.io.export import export
from judgebudget.io.files import open_table
from judgebudget.io.kinds import is_in_a_history, kind_of
from judgebudget.io.sources import files_of
from judgebudget.render.document import Document
from judgebudget.render.formats import FILE_FORMATS, write_as

# The kinds of table that can hold what someone gave, and the column that does.
_OF_LABELS = (
    ("systems", "score"),
    ("scores", "score"),
    ("comparisons", "winner"),
    ("requests", "winner"),
    ("requests", "score"),
)


def check(options: Namespace, *outputs: Any) -> None:
    """Refuse, before a long fit, to write over an input or labels, or where no folder is."""
    inputs = _inputs(options)
    targets = [path.resolve() for path in outputs if path and str(path) != "-"]
    twice = {path.name for path in targets if targets.count(path) > 1}
    if twice:
        raise JudgeBudgetError(f"{listing(twice)} is named for two outputs.")
    for path in filter(None, outputs):
        if path.exists() and any(map(path.samefile, inputs)):
            raise JudgeBudgetError(f"{path} is an input; write to another file.")
        if is_in_a_history(path):
            raise JudgeBudgetError(f"{path} is among a history's records; write to another file.")
        if path.is_file() and _holds_labels(path):
            raise JudgeBudgetError(f"{path} exists, and may hold labels; write to another file.")
        if not path.parent.is_dir():
            raise JudgeBudgetError(f"Cannot write {path}: there is no folder {path.parent}.")


def _inputs(options: Namespace) -> list[Path]:
    """Return the files that a command reads: its own, its rubrics, and a campaign.toml's."""
    paths: list[Any] = [*files_of(flags.files(options)), getattr(options, "items", None)]
    for given in getattr(options, "rubric", ()):
        paths += [Path(given), Path(given.partition("=")[2])]
    paths = [path for path in paths if path and path.is_file()]
    for config in [path for path in paths if path.suffix == ".toml"]:
        from judgebudget.cli.config import files

        paths += filter(Path.is_file, files(config))
    return paths


def _holds_labels(path: Path) -> bool:
    """Tell whether a file is a ledger, or has scores or verdicts that someone gave."""
    if kind_of(path) == "ledger":
        return True
    for kind, column in _OF_LABELS:
        try:
            table = open_table(path, Schema(kind))
        except NotATableError:
            continue
        except JudgeBudgetError:  # A table that cannot be read is none that a command wrote.
            return path.suffix.lower() in (".csv", ".tsv", ".xlsx")
        if column in table and table.labels(column).notna().any():
            return True
    return False


def is_sheet(path: Path) -> bool:
    """Tell whether a file is a sheet, or tasks for Label Studio."""
    with contextlib.suppress(ValueError, TypeError, LookupError):
        tasks = json.loads(path.read_bytes())
        if all("data" in task and task.keys() <= {"data", "meta"} for task in tasks):
            return True
    for kind in ("systems", "requests"):
        with contextlib.suppress(JudgeBudgetError):
            open_table(path, Schema(kind))
            return True
    return False


def readable(*files: Path | None) -> Any:
    """Move the readable output to standard error when one of the files is standard output."""
    return contextlib.redirect_stdout(sys.stderr if "-" in map(str, files) else sys.stdout)


def document_files(options: Namespace) -> dict[str, Path]:
    """Return the file of each format that a flag asks for."""
    return {name: getattr(options, name) for name in FILE_FORMATS if getattr(options, name)}


def write_document(options: Namespace, document: Document, others: Mapping[Path, str]) -> None:
    """Write a document in the formats asked for, and `others` too. Standard output comes last."""
    texts = {path: write_as(name, document) for name, path in document_files(options).items()}
    texts |= others
    for path in sorted(texts, key=lambda path: str(path) == "-"):
        if str(path) == "-":
            print(texts[path], end="")
        else:
            path.write_text(texts[path], encoding="utf-8")


def write(
    options: Namespace, posterior: xr.DataTree, answer: pd.DataFrame, plan: pd.DataFrame | None
) -> None:
    """Write the files that the options ask for."""
    if options.save:
        posterior.to_netcdf(options.save)
    if options.csv:
        export(answer.reset_index(), options.csv)
    if options.plan_csv and plan is not None:
        export(plan, options.plan_csv)
