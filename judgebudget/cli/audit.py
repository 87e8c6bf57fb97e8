"""The command `audit`."""

import warnings
from argparse import Namespace
from contextlib import suppress

import xarray as xr

import judgebudget as jb
from judgebudget.cli import outputs, sources
from judgebudget.cli.gate import EXIT
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.display import terminal
from judgebudget.io.answers import PEOPLE
from judgebudget.jobs import flags
from judgebudget.jobs.audit_words import prompt_sentence, ranking_table, sentences
from judgebudget.jobs.audits import JudgeAudit
from judgebudget.posterior.read import criteria, one_criterion


def audit(options: Namespace) -> int:
    """Say in plain words how far the judges and the prompts can be trusted."""
    # The command says this in its own words.
    warnings.filterwarnings("ignore", "Too few systems")
    outputs.check(options, options.report)
    floors, costs = flags.by_criterion(options.at_least), flags.mapping(options.costs)
    if floors and options.judge:  # The one judge is chosen, and the labels stay.
        options.judge = list(dict.fromkeys([*options.judge, *(options.reference or [PEOPLE])]))
    posterior = sources.source(options, ["comparisons", "systems"]).posterior
    posterior = one_criterion(posterior, options.criterion) if options.criterion else posterior
    fits, audits = criteria(posterior) or {"": posterior}, {}
    for name, fit in fits.items():
        if (systems := SystemFit.of(fit)) is None or systems.data.model.anchored:
            audits[name] = jb.audit_judges(fit, costs=costs)
    if (floors or costs) and not audits:
        raise jb.JudgeBudgetError(
            "--at-least and --costs need people's labels, and there are none."
        )
    verdicts = {name: found.meets(floors) for name, found in audits.items()} if floors else {}
    if options.report:
        from judgebudget.report.audit import write_audit

        write_audit(audits, fits, options.report)
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        for name, fit in fits.items():
            if name:
                terminal.paragraph(f"Criterion {name}")
            if name in verdicts:
                terminal.paragraph(f"{verdicts[name][0]}: {' '.join(verdicts[name][1])}")
            _judges(audits.get(name))
            if SystemFit.of(fit) is not None:
                _prompts(fit)
        if options.report:
            print(f"Wrote {options.report}")
    return min((EXIT[verdict] for verdict, _ in verdicts.values() if verdict != "pass"), default=0)


def _judges(found: JudgeAudit | None) -> None:
    if found is None:
        terminal.paragraph("Without people's labels (--reference), the judges cannot be checked.")
        return
    for text in sentences(found):
        terminal.paragraph(text)
    tables = {
        "The judges, closest to people first": ranking_table(found),
        "Labels, and the judges' word": found.confusion,
        "Raters": found.raters,
    }
    for title, table in tables.items():
        if table is not None and table.size:
            terminal.table(title, table, 22)
    if len(worst := found.disagreements):
        worst = worst.drop(columns=["context", "reference_answer"], errors="ignore").fillna("")
        terminal.table("The worst disagreements", worst.groupby("judge").head(3), 24, index=False)


def _prompts(fit: xr.DataTree) -> None:
    table = jb.audit_prompts(fit)
    terminal.paragraph(prompt_sentence(table))
    if len(suspect := table[table["flag"] == "suspect"]):
        terminal.table("Check the key of these prompts", suspect.drop(columns="flag"), 10)
