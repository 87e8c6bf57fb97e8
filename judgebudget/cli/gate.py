"""The command `gate`."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.cli import flags, labelling, outputs, sources
from judgebudget.cli.delivery import deliver
from judgebudget.render.gate.document import describe

EXIT = {"pass": 0, "fail": 3, "undecided": 4}


def gate(options: Namespace) -> int:
    """Print the verdict, write the files that are asked for, and return the exit status."""
    files = [options.json, options.junit, options.report, options.save]
    files += [*outputs.document_files(options).values(), *labelling.files(options)]
    outputs.check(options, *files)
    margin = flags.by_criterion(options.margin)
    at_least = flags.by_criterion(options.at_least)
    at_most = flags.by_criterion(options.at_most)
    if options.no_texts and (options.contexts or labelling.count(options)):
        raise jb.JudgeBudgetError("--no-texts leaves no context, and no answer to label.")
    result = jb.gate(
        sources.source(options, ["comparisons", "systems"]).posterior,
        options.new,
        options.old,
        margin,
        at_least=at_least,
        at_most=at_most,
        by=options.by,
        confidence=options.confidence,
        max_missing=options.max_missing,
        accept=options.accept,
        allow_undecided=options.allow_undecided,
        advisory=options.advisory,
        candidates=options.candidates,
        texts=not options.no_texts,
    )

    if options.save:
        result.posterior.to_netcdf(options.save)
    between = None if result.old is None else (result.new, result.old)
    not_passed = set(result.checks.query("slice == '' and status != 'pass'")["criterion"])
    sheet = labelling.to_label(options, result.posterior, labelling.A_WEEK, between, not_passed)
    if options.report:
        from judgebudget.render.formats import html
        from judgebudget.render.report import pages

        html.save(pages.of_gate(result), options.report)
    for_programs = {}
    if options.json:
        for_programs[options.json] = result.to_json(options.contexts)
    if options.junit:
        for_programs[options.junit] = result.to_junit()
    deliver(options, describe(result), for_programs, sheet, files)
    return EXIT[result.verdict] if result.blocks else 0
