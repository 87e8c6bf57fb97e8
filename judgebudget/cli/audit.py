"""The command `audit`."""

import warnings
from argparse import Namespace

import xarray as xr

import judgebudget as jb
from judgebudget.cli import outputs, sources
from judgebudget.display import terminal
from judgebudget.jobs.audit_words import prompt_sentence, sentences
from judgebudget.posterior.read import criteria, one_criterion
from judgebudget.summaries.system_fit import SystemFit


def audit(options: Namespace) -> None:
    """Say in plain words how far the judges and the prompts can be trusted."""
    # The command says this in its own words.
    warnings.filterwarnings("ignore", "Too few systems")
    outputs.check(options, options.report)
    posterior = sources.source(options, ["comparisons", "systems"]).posterior
    posterior = one_criterion(posterior, options.criterion) if options.criterion else posterior
    fits, audits = criteria(posterior) or {"": posterior}, {}
    for name, fit in fits.items():
        if name:
            terminal.paragraph(f"Criterion {name}")
        systems = SystemFit.of(fit)
        if systems is None or systems.data.model.anchored:
            audits[name] = found = jb.audit_judges(fit)
            for text in sentences(found):
                terminal.paragraph(text)
            for title, table in (
                ("Labels, and the judges' word", found.confusion),
                ("Raters", found.raters),
            ):
                if table.size:
                    terminal.table(title, table, 22)
            if len(worst := found.disagreements):
                terminal.table(
                    "The worst disagreements", worst.groupby("judge").head(3), index=False
                )
        else:
            terminal.paragraph(
                "Without people's labels (--reference), the judges cannot be checked."
            )
        if systems is not None:
            _prompts(fit)
    if options.report:
        from judgebudget.report.audit import write_audit

        print(f"Wrote {write_audit(audits, fits, options.report)}")


def _prompts(fit: xr.DataTree) -> None:
    table = jb.audit_prompts(fit)
    terminal.paragraph(prompt_sentence(table))
    if len(suspect := table[table["flag"] == "suspect"]):
        terminal.table("Check the key of these prompts", suspect.drop(columns="flag"), 10)
