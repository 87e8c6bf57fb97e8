"""The command `gate`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.acquisition import sheets
from judgebudget.cli import outputs, sources
from judgebudget.data.measures import MEASURED, MEASURES
from judgebudget.display import terminal
from judgebudget.jobs import flags
from judgebudget.posterior.read import criteria, group, ids, one_criterion
from judgebudget.summaries.gate.result import GateResult
from judgebudget.summaries.gate.rule import OTHERS
from judgebudget.summaries.system_draws import qualities

_EXIT = {"pass": 0, "fail": 3, "undecided": 4}
_NEXT = 60


def _by_criterion(pairs: list[tuple[str | None, float]]) -> dict[str, float] | None:
    limits = {OTHERS if name is None else name: value for name, value in pairs}
    if len(limits) < len(pairs):
        raise jb.JudgeBudgetError("A limit is given twice for the same criterion.")
    return limits or None


def gate(options: Namespace) -> int:
    """Print the verdict, write the files that are asked for, and return the exit status."""
    tasks = options.next_label_studio
    config = tasks and tasks.with_suffix(".xml")
    texts = {"markdown": options.markdown, "json": options.json, "junit": options.junit}
    files = [*texts.values(), options.report, options.save, options.plan_csv, tasks, config]
    outputs.check(options, *files)
    outputs.refuse_filled_sheet(options.plan_csv)
    outputs.refuse_filled_sheet(tasks)
    limits: dict[str, Any] = {
        n: _by_criterion(getattr(options, n)) for n in ("margin", "at_least", "at_most")
    }
    source = sources.source(options, ["comparisons", "systems"], for_gate=True)
    posterior = (
        one_criterion(source.posterior, options.criterion)
        if options.criterion
        else source.posterior
    )
    question = {
        name: getattr(options, name) for name in ("new", "old", "by", "confidence", "max_missing")
    }
    result = jb.gate(posterior, **question, **limits)

    if options.save:
        posterior.to_netcdf(options.save)
    wanted = options.next is not None or options.plan_csv or tasks
    rows = _to_label(result, posterior, options) if wanted else None
    if options.report:
        from judgebudget.report.change import write_change

        write_change(result, posterior, options.report)
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        written = {path: getattr(result, f"to_{form}")() for form, path in texts.items() if path}
        for path in sorted(written, key=lambda path: str(path) == "-"):
            _write(path, written[path])
        if rows is not None and options.plan_csv:
            terminal.export(rows, options.plan_csv)
        with redirect_stdout(sys.stderr if "-" in map(str, files) else sys.stdout):
            _print(result, rows, options.plan_csv or tasks)
    return _EXIT[result.verdict]


def _write(path: Path, text: str) -> None:
    if str(path) == "-":
        print(text, end="")
    else:
        path.write_text(text, encoding="utf-8")


def _to_label(result: GateResult, posterior: xr.DataTree, options: Namespace) -> pd.DataFrame:
    """Return the answers to label, for the open criteria that people label; or the next pairs."""
    count = _NEXT if options.next is None else options.next
    name = group(posterior, "constant_data").attrs.get("criterion", "")
    fits = criteria(posterior) or {name: posterior}
    open_ = set(result.checks.query("slice == '' and status != 'pass'")["criterion"])
    if qualities(first := next(iter(fits.values()))) is not None:
        if options.next_label_studio:
            raise jb.JudgeBudgetError("Label Studio's tasks are for scores, not for verdicts.")
        return jb.next_pairs(first, 1, count, costs=flags.costs(options), random_seed=options.seed)
    judged = {n for n, fit in fits.items() if n not in MEASURES and not _scored_by(fit, MEASURED)}
    labelled = {n for n, fit in fits.items() if "calibration" in group(fit, "posterior")}
    for kept in (judged, labelled, open_):  # Each narrows the criteria, unless it would leave none.
        fits = {name: fit for name, fit in fits.items() if name in kept} or fits
    first = next(iter(fits.values()))
    between = None if result.old is None else (result.new, result.old)
    rows = sheets.sheet(
        jb.next_labels(first, count, between=between, random_seed=options.seed), fits
    )
    if tasks := options.next_label_studio:
        _write(tasks, sheets.label_studio_tasks(rows))
        _write(tasks.with_suffix(".xml"), sheets.label_studio_config(first))
    return rows


def _scored_by(fit: xr.DataTree, judge: str) -> bool:
    data = group(fit, "constant_data")
    return bool(data["calls"].to_numpy()[ids(data, "judge") == judge].any())


def _print(result: GateResult, rows: pd.DataFrame | None, written: Path | None) -> None:
    terminal.paragraph(f"{result.verdict}: {result.reason}")
    for position, (title, table) in enumerate(result.tables().items()):
        terminal.table(title, table, 5 if position else 100, index=False)
    terminal.paragraph(" ".join(result.assumptions))
    if rows is not None and written:
        print(f"Wrote {len(rows):,} rows to label to {written}.")
    elif rows is not None:
        terminal.table("What to label next", rows, index=False)
