"""The commands `record` and `trend`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from pathlib import Path

from judgebudget.acquisition import weekly
from judgebudget.cli import labelling, outputs
from judgebudget.cli.messages import say
from judgebudget.decisions.gate.assessment import allowances
from judgebudget.decisions.trend import watch
from judgebudget.display import terminal
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import generator
from judgebudget.io.export import printable
from judgebudget.io.history import History
from judgebudget.jobs import flags
from judgebudget.jobs.systems import label_files
from judgebudget.models.systems.model import SystemModel

_ALARM = 3


def record(options: Namespace) -> None:
    """Add a run or labels to a history, pin a version or withdraw one; or else list the records."""
    history = History(options.file)
    how = {
        "commit": options.commit,
        "texts": not options.no_texts,
        "keep": options.keep,
        "criteria": options.criteria or (),
        **flags.reading(options),
    }
    if options.system and not options.runs:
        raise JudgeBudgetError("--system is for a run, and no file of one is given.")
    if options.pin is True and not (options.runs or options.name):
        raise JudgeBudgetError("Say which version to pin, as in --pin v12 or --pin latest.")
    if options.name and not options.runs and options.pin is not True:
        raise JudgeBudgetError("--name is for a run, and no file of one is given.")
    if options.judged_again and not options.runs:
        raise JudgeBudgetError("--judged-again is for a run, and no file of one is given.")
    if options.answers:
        _write_answers(history, options)
    # A baseline can be withdrawn only once another is pinned.
    pins_first = options.withdraw and options.pin and options.pin is not True and not options.runs
    if pins_first:
        history.pin(options.pin)
    for name in options.withdraw:
        print(f"Withdrew {history.withdraw(name):,} records of {printable(name)}.")
    version = options.name
    if options.runs:
        version = history.record(
            options.runs,
            options.name,
            system=options.system,
            judged_again=options.judged_again,
            judges=options.judge,
            **how,
        )
        print(f"Recorded {printable(version)}.")
    for path in options.labels:
        print(f"Recorded {history.add_labels(path, **how):,} labels from {printable(path)}.")
    if options.pin:
        history.pin(version := version if options.pin is True else options.pin)
        print(f"The baseline is {printable(version)}.")
    if not (options.withdraw or options.runs or options.labels or options.pin or options.answers):
        table = history.records()[::-1].drop(columns="time")
        terminal.table("Records, newest first", table.fillna(""), index=False)


def _write_answers(history: History, options: Namespace) -> None:
    version, path = options.answers[0], Path(options.answers[1])
    outputs.check(options, path)
    answers = history.answers(version)
    terminal.export(answers, path)
    say("wrote", f"{len(answers):,} answers to {path}")


def trend(options: Namespace) -> int:
    """Print the alarms and the versions, write the files, and return the exit status."""
    texts = {"markdown": options.markdown, "json": options.json}
    files = [*texts.values(), options.report, *labelling.files(options)]
    outputs.check(options, *files)
    model = SystemModel(
        lower_is_better=flags.direction(options),
        threshold=flags.by_criterion(options.threshold),
        repeats=options.repeats,
        failed_as=options.failed_as,
        # On a page it is what people are asked for, which may be another scale than the judges'.
        scale=None if labelling.count(options) else options.scale,
    )
    past, rng = watch.read(options.file, options.measure or ()), generator(options.seed)
    criteria = watch.criteria_of(past, model, options.criterion)
    margin = flags.by_criterion(options.margin) or 0.0
    allowed = allowances(options.max_missing, options.accept)
    result = watch.of_series(past, criteria, margin, options.criterion, options.by, allowed, rng)
    sheet = None
    if count := labelling.count(options):
        # Each week's sheet is another, though the seed is the same.
        rng = generator(options.seed + len(past.versions) + len(past.labels))
        asked = weekly.choose(options.file, criteria, count, options.raters, rng)
        sheet = label_files.write(options, asked)
    if options.report:
        from judgebudget.report.trend import write_trend

        write_trend(result, options.report)
    # A reader who closes the pipe early must not silence an alarm.
    with suppress(BrokenPipeError):
        outputs.write_texts(result, texts)
        if sheet is not None and options.plan_csv:
            terminal.export(sheet, options.plan_csv)
        with redirect_stdout(sys.stderr if "-" in map(str, files) else sys.stdout):
            for text in (*result.paragraphs(), " ".join(result.findings)):
                terminal.paragraph(text)
            for title, table in result.tables().items():
                terminal.table(title, table, 10, index=False)
            terminal.paragraph(" ".join(result.assumptions))
            labelling.print_sheet(options, sheet)
    return _ALARM if result.alarms else 0
