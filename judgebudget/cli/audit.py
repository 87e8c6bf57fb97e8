"""The command `audit`."""

import warnings
from argparse import Namespace
from contextlib import suppress

import judgebudget as jb
from judgebudget.cli import flags, outputs, sources
from judgebudget.cli.gate import EXIT
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.io.answers import PEOPLE
from judgebudget.posterior.read import criteria
from judgebudget.render.audit import (
    prompt_summary,
    summary,
)
from judgebudget.render.document import Paragraph, Verdict
from judgebudget.render.formats.text import show

_MEANINGS = {
    "pass": "The judge passes: it is shown to reach its floors.",
    "fail": "The judge fails: it is shown to be below a floor.",
    "undecided": "It is undecided whether the judge reaches its floors.",
}


def audit(options: Namespace) -> int:
    """Say in plain words how far the judges and the prompts can be trusted."""
    # The command says this in its own words.
    warnings.filterwarnings("ignore", "Too few systems")
    outputs.check(options, options.report)
    floors = flags.by_criterion(options.at_least)
    costs = flags.mapping(options.costs)
    if floors and options.judge:  # The one judge is chosen, and the labels stay.
        options.judge = list(dict.fromkeys([*options.judge, *(options.reference or [PEOPLE])]))
    posterior = sources.source(options, ["comparisons", "systems"]).posterior
    fits = criteria(posterior) or {"": posterior}
    audits = {}
    for name, fit in fits.items():
        systems = SystemFit.of(fit)
        if systems is None or systems.data.model.has_reference:
            audits[name] = jb.audit_judges(fit, costs=costs)
    if (floors or costs) and not audits:
        raise jb.JudgeBudgetError(
            "--at-least and --costs need people's labels, and there are none."
        )
    verdicts = {}
    if floors:
        for name, judge_audit in audits.items():
            status, reasons = judge_audit.meets(floors)
            verdicts[name] = Verdict(status, " ".join(reasons), _MEANINGS[status])
    if options.report:
        from judgebudget.render.formats import html
        from judgebudget.render.report import pages

        html.save(pages.of_audits(audits, fits, verdicts), options.report)
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        for name, fit in fits.items():
            if name:
                show(Paragraph(f"Criterion {name}"))
            if name in verdicts:
                show(verdicts[name])
            show(*summary(audits.get(name)))
            if SystemFit.of(fit) is not None:
                show(*prompt_summary(jb.audit_prompts(fit)))
        if options.report:
            print(f"Wrote {options.report}")
    statuses = {verdict.status for verdict in verdicts.values()} - {"pass"}
    return min((EXIT[status] for status in statuses), default=0)
