"""The command `gate`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from typing import Any

import judgebudget as jb
from judgebudget.cli import labelling, outputs, sources
from judgebudget.decisions.gate.result import GateResult
from judgebudget.display import terminal
from judgebudget.jobs import flags
from judgebudget.posterior.read import one_criterion

EXIT = {"pass": 0, "fail": 3, "undecided": 4}
_QUESTION = ("new", "old", "by", "confidence", "max_missing", "accept")


def gate(options: Namespace) -> int:
    """Print the verdict, write the files that are asked for, and return the exit status."""
    texts = {"markdown": options.markdown, "json": options.json, "junit": options.junit}
    files = [*texts.values(), options.report, options.save, *labelling.files(options)]
    outputs.check(options, *files)
    limits: dict[str, Any] = {
        n: flags.by_criterion(getattr(options, n)) for n in ("margin", "at_least", "at_most")
    }
    if options.no_texts and (options.contexts or labelling.count(options)):
        raise jb.JudgeBudgetError("--no-texts leaves no context, and no answer to label.")
    source = sources.source(options, ["comparisons", "systems"])
    posterior = (
        one_criterion(source.posterior, options.criterion)
        if options.criterion
        else source.posterior
    )
    question = {
        name: getattr(options, name)
        for name in (*_QUESTION, "allow_undecided", "advisory", "candidates")
    }
    result = jb.gate(posterior, **question, **limits, texts=not options.no_texts)
    posterior = result.posterior

    if options.save:
        posterior.to_netcdf(options.save)
    between = None if result.old is None else (result.new, result.old)
    open_ = set(result.checks.query("slice == '' and status != 'pass'")["criterion"])
    rows = labelling.to_label(options, posterior, labelling.A_WEEK, between, open_)
    if options.report:
        from judgebudget.report.change import write_change

        write_change(result, posterior, options.report)
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        outputs.write_texts(result, texts, contexts=options.contexts)
        if rows is not None and options.plan_csv:
            terminal.export(rows, options.plan_csv)
        with redirect_stdout(sys.stderr if "-" in map(str, files) else sys.stdout):
            _print(result)
            labelling.print_sheet(options, rows)
    return EXIT[result.verdict] if result.blocks else 0


def _print(result: GateResult) -> None:
    terminal.paragraph(f"{result.verdict}: {result.reason}")
    terminal.paragraph(" ".join([result.decision, *result.findings]))
    for position, (title, table) in enumerate(result.tables().items()):
        terminal.table(title, table, 5 if position else 100, index=False)
    terminal.paragraph(" ".join(result.assumptions))
