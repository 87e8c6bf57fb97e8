"""The command `label`."""

from argparse import Namespace
from contextlib import suppress

import pandas as pd

from judgebudget.acquisition import sheets
from judgebudget.acquisition.sampling import fair_sample
from judgebudget.cli import flags, label_files, labelling, outputs, sources
from judgebudget.errors import JudgeBudgetError, NotATableError
from judgebudget.io import answers, sources as data_sources
from judgebudget.io.answers import CODE, PEOPLE
from judgebudget.io.checks import OTHERS, generator, whole
from judgebudget.io.columns import Schema
from judgebudget.io.criteria import by_name, direction, unknown_direction
from judgebudget.io.export import export
from judgebudget.io.files import open_table
from judgebudget.io.kinds import is_history, kind_of
from judgebudget.io.systems import ONE_SYSTEM
from judgebudget.io.table import Table, filled


def label(options: Namespace) -> None:
    """Write a page of answers to label, whether a judge has scored them or not."""
    outputs.check(options, *labelling.files(options))
    tables = _unscored(options)
    if tables:
        sheet = label_files.write(options, _at_random(tables, options))
    else:
        # The scale is what people are asked for, which the judges need not share.
        source = sources.source(Namespace(**vars(options) | {"scale": None}), ["systems"])
        sheet = labelling.to_label(options, source.posterior, labelling.A_WEEK)
    if sheet is not None and options.plan_csv:
        export(sheet, options.plan_csv)
    labelling.print_sheet(options, sheet)


def _unscored(options: Namespace) -> list[Table]:
    """Open the files as answers and earlier labels; none if any holds a judge's scores."""
    paths = data_sources.files_of(flags.files(options))
    columns = flags.mapping(options.column) or {}
    is_stored = any(is_history(path) or kind_of(path) != "table" for path in paths)
    if options.judge or options.criteria or "score" in columns or is_stored:
        return []
    tables = []
    for path in paths:
        with suppress(NotATableError):
            table = open_table(path, Schema("systems"), options.encoding)
            if CODE in table:
                tables.append(table)
                continue
            if "score" in table:
                return []
        tables.append(open_table(path, Schema("system answers", columns), options.encoding))
    return tables


def _at_random(tables: list[Table], options: Namespace) -> sheets.LabellingTask:
    """Draw unlabelled answers: of several systems, two to a prompt."""
    sheets_so_far = [table.frame for table in tables if CODE in table]
    done = {code for rows in sheets_so_far for code in rows[CODE][filled(rows, "score") != ""]}
    traces = [table for table in tables if CODE not in table]
    if not traces or not all("text" in table for table in traces):
        raise JudgeBudgetError(
            "People need the answers, in a column text: name it with --column text=YOURS."
        )
    parts = []
    for table in traces:
        handles = {
            "system": filled(table.frame, "system").replace("", ONE_SYSTEM),
            "prompt": table.ids("prompt").astype(str),
        }
        texts = {name: filled(table.frame, name) for name in sheets.TEXTS if name in table}
        parts.append(pd.DataFrame(handles | {"judge": PEOPLE} | texts))
    rows = pd.concat(parts, ignore_index=True).fillna("")
    rng = generator(options.seed)
    rows[CODE] = answers.codes(rows)
    rows = rows[~rows[CODE].isin(done)].drop_duplicates(CODE)
    sample = fair_sample(rows["prompt"].to_numpy(), whole(options.next, "-n"), rng, per_group=2)
    named = dict.fromkeys([*label_files.rubrics(options), *dict(options.ask)])
    names = [name for name in named if name != OTHERS]
    names = names or [options.criterion or ""]
    criteria = [sheets.Criterion(n, (0, 1), True, _is_lower(options, n, names)) for n in names]
    chosen = rows.iloc[sample].reset_index(drop=True)
    return sheets.LabellingTask(chosen, criteria)


def _is_lower(options: Namespace, name: str, names: list[str]) -> bool:
    """Tell whether lower is better. Where people give grades, that cannot be left open."""
    lower = direction(flags.direction(options), name, list(filter(None, names)))
    if lower is None:
        lower, undirected = by_name([name])
        if undirected and (options.scale or dict(options.ask).get(name, (0, 1)) != (0, 1)):
            raise JudgeBudgetError(unknown_direction(undirected))
    return lower
