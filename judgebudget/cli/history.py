"""The commands `record` and `trend`."""

from argparse import Namespace
from pathlib import Path

import judgebudget as jb
from judgebudget.acquisition import weekly
from judgebudget.cli import flags, label_files, labelling, outputs
from judgebudget.cli.delivery import deliver
from judgebudget.cli.messages import say
from judgebudget.errors import JudgeBudgetError
from judgebudget.history.history import History
from judgebudget.io.checks import generator
from judgebudget.io.export import export
from judgebudget.models.systems.model import SystemModel
from judgebudget.render.document import Table
from judgebudget.render.formats.text import show
from judgebudget.render.trend import describe
from judgebudget.wording import printable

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
        if options.pin is not True:
            version = options.pin
        history.pin(version)
        print(f"The baseline is {printable(version)}.")
    if not (options.withdraw or options.runs or options.labels or options.pin or options.answers):
        table = history.records()[::-1].drop(columns="time")
        show(Table(table.fillna(""), "Records, newest first", most=100, index=False))


def _write_answers(history: History, options: Namespace) -> None:
    version = options.answers[0]
    path = Path(options.answers[1])
    outputs.check(options, path)
    answers = history.answers(version)
    export(answers, path)
    say("wrote", f"{len(answers):,} answers to {path}")


def trend(options: Namespace) -> int:
    """Print the alarms and the versions, write the files, and return the exit status."""
    files = [options.json, options.report]
    files += [*outputs.document_files(options).values(), *labelling.files(options)]
    outputs.check(options, *files)
    model = SystemModel(
        lower_is_better=flags.direction(options),
        threshold=flags.by_criterion(options.threshold),
        repeats=options.repeats,
        failed_as=options.failed_as,
        # On a page it is what people are asked for, which may be another scale than the judges'.
        scale=None if labelling.count(options) else options.scale,
    )
    result = jb.trend(
        options.file,
        flags.by_criterion(options.margin) or 0.0,
        model=model,
        criterion=options.criterion,
        measures=options.measure or (),
        by=options.by,
        max_missing=options.max_missing,
        accept=options.accept,
        random_seed=options.seed,
    )
    sheet = None
    count = labelling.count(options)
    if count:
        criteria = [fit.series for fit in result.by_criterion.values()]
        # Each week's sheet is another, though the seed is the same.
        n_labels = sum(len(series.labels) for series in criteria)
        rng = generator(options.seed + len(criteria[0].versions) + n_labels)
        task = weekly.choose(options.file, criteria, count, options.raters, rng)
        sheet = label_files.write(options, task, result.criteria)
    if options.report:
        from judgebudget.render.formats import html
        from judgebudget.render.report import pages

        html.save(pages.of_trend(result), options.report)
    for_programs = {options.json: result.to_json()} if options.json else {}
    deliver(options, describe(result), for_programs, sheet, files)
    return _ALARM if result.alarms else 0
