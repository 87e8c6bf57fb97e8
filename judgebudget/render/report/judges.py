"""The parts of a page that are about the judges and the features."""

from functools import partial

import xarray as xr

from judgebudget.decisions.features import feature_shares
from judgebudget.diagnostics.audits.judges import audit_judges
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.errors import JudgeBudgetError
from judgebudget.plots.judges import draw_agreement, draw_panel
from judgebudget.render import audit as words
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table
from judgebudget.render.summary import FEATURES


def audit_if_labelled(posterior: xr.DataTree) -> Document:
    """Describe the audit of a fit's judges; nothing if it has no labels to audit them by."""
    try:
        audit = audit_judges(posterior)
    except JudgeBudgetError:
        return []
    return describe_audit(audit)


def describe_audit(audit: JudgeAudit) -> Document:
    """Return the words, the plots, the confusion tables and the worst disagreements."""
    document: Document = [*map(Paragraph, words.sentences(audit))]
    if audit.warning:
        document.insert(0, Paragraph(audit.warning, "warning"))
    ranking = words.ranking_table(audit)
    if ranking is not None:
        document.append(Table(ranking))
    if len(audit.contributions.dropna()) > 1:
        panel = audit.error_correlation, audit.independent_judges, audit.contributions
        document.append(Figure("How the judges' errors correlate", partial(draw_panel, *panel)))
    if audit.judges["bias"].notna().any():
        raters_kappa = audit.raters["kappa"].mean() if len(audit.raters) else float("nan")
        draw = partial(draw_agreement, audit.judges, raters_kappa, audit.lower_is_better)
        caption = "How well each judge agrees with the reference"
        document.append(Figure(caption, draw, rows=3 * len(audit.judges)))
    if audit.confusion.size:
        document += [
            Paragraph("The labelled ones, by their label (rows) and the judge's word (columns):"),
            Table(audit.confusion.map("{:,.6g}".format), most=words.MOST_GRADES, as_written=True),
        ]
    if len(audit.disagreements):
        document += [
            Paragraph("Where the judges are furthest from the label:"),
            Table(audit.disagreements, examples=words.examples(audit)),
        ]
    return [*document, *words.remarks_table(audit)]


def describe_features(posterior: xr.DataTree) -> Document:
    """Return the section on what each feature explains, if the fit has any."""
    shares = feature_shares(posterior)
    if shares.empty:
        return []
    document: Document = [
        Heading("What is known of the items"),
        Paragraph(f"{FEATURES}, as the judges see them."),
    ]
    if "gap_spread" in shares:
        meaning = "gap_spread is how far the reference's view of like items is from theirs."
        document.append(Paragraph(meaning))
    percentages = shares[["share", "lower", "upper"]].map("{:.0%}".format)
    return [*document, Table(shares.assign(**percentages))]
