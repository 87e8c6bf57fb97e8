"""The page about the judges and the prompts."""

import os
from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.diagnostics.audit import audit_prompts
from judgebudget.display.blocks import Section
from judgebudget.jobs import audit_section
from judgebudget.jobs.audit_words import prompt_sentence
from judgebudget.jobs.audits import JudgeAudit
from judgebudget.report.page import write_page


def write_audit(
    audits: Mapping[str, JudgeAudit], fits: Mapping[str, xr.DataTree], path: str | os.PathLike[str]
) -> Path:
    """Write the audits of the criteria that have labels, and of the prompts of all."""
    parts = []
    for name, fit in fits.items():
        ending = f": {name}" if name else ""
        if name in audits:
            parts.append(Section(f"The judges{ending}"))
            audit_section.describe(parts[-1], audits[name])
        if SystemFit.of(fit) is not None:
            parts.append(Section(f"The prompts{ending}"))
            parts[-1].text(prompt_sentence(table := audit_prompts(fit)))
            if len(suspect := table[table["flag"] == "suspect"]):
                parts[-1].table(suspect.drop(columns="flag"), most=10)
    return write_page("Can the judges and the prompts be trusted?", parts, path)
