"""The pages about a change, a history, and an audit."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.diagnostics.audits.prompts import audit_prompts
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.plots.gate import draw_checks
from judgebudget.plots.history import draw_trend
from judgebudget.plots.style import MOST_LABELS
from judgebudget.posterior.read import criteria
from judgebudget.render import trend
from judgebudget.render.audit import prompt_sentence
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table, Title, Verdict
from judgebudget.render.gate import document as gate
from judgebudget.render.report.judges import audit_if_labelled, describe_audit

if TYPE_CHECKING:
    from judgebudget.results.gate import GateResult
    from judgebudget.results.trend import Trend

# More plots than this would bury the verdict.
_MOST_PLOTS = 8


def of_gate(result: "GateResult") -> Document:
    """Return the gate's document, with a plot for each limit and a section on the judges."""
    figures = []
    by_limit = result.checks.dropna(subset="new").groupby(["criterion", "check"], sort=False)
    for (name, kind), rows in list(by_limit)[:_MOST_PLOTS]:
        worst_first = np.lexsort((rows["p_within"], rows["slice"] != ""))
        rows = rows.iloc[worst_first[:MOST_LABELS]]
        subject = "the change" if kind == "margin" else "the new score"
        caption = f"{name or 'The score'}: {subject}, against its limit"
        figures.append(Figure(caption, partial(draw_checks, rows), rows=len(rows)))

    judges: Document = []
    for name, fit in (criteria(result.posterior) or {"": result.posterior}).items():
        audit = audit_if_labelled(fit)
        if audit and name:
            judges.append(Heading(name, level=2))
        judges += audit
    if judges:
        judges.insert(0, Heading("The judges"))
    return gate.describe(result, figures, judges)


def of_trend(watch: "Trend") -> Document:
    """Return the trend's document, with a plot for each criterion."""
    figures = []
    for name in watch.criteria[:_MOST_PLOTS]:
        caption = f"{name or 'The score'}: each version against the baseline"
        figures.append(Figure(caption, partial(draw_trend, watch, name)))
    return trend.describe(watch, figures)


def of_audits(
    audits: Mapping[str, JudgeAudit],
    fits: Mapping[str, xr.DataTree],
    verdicts: Mapping[str, Verdict],
) -> Document:
    """Describe the judges of the criteria that have labels, and the prompts of all."""
    document: Document = [Title("Can the judges and the prompts be trusted?")]
    for name, fit in fits.items():
        ending = f": {name}" if name else ""
        if name in audits:
            document.append(Heading(f"The judges{ending}"))
            if name in verdicts:
                document.append(verdicts[name])
            document += describe_audit(audits[name])
        if SystemFit.of(fit) is None:
            continue
        prompts = audit_prompts(fit)
        document += [Heading(f"The prompts{ending}"), Paragraph(prompt_sentence(prompts))]
        suspects = prompts[prompts["flag"] == "suspect"]
        if len(suspects):
            document.append(Table(suspects.drop(columns="flag"), most=10))
    return document
