"""An audit of judges as a part of a page."""

from judgebudget.display.blocks import Section
from judgebudget.display.judge_plots import draw_agreement, draw_panel
from judgebudget.jobs.audit_words import examples, ranking_table, sentences
from judgebudget.jobs.audits import JudgeAudit


def describe(section: Section, audit: JudgeAudit) -> None:
    """Add the words, the plot, the confusion tables and the worst disagreements."""
    for text in sentences(audit):
        section.text(text)
    if (ranking := ranking_table(audit)) is not None:
        section.table(ranking)
    if len(audit.contributions.dropna()) > 1:
        panel = audit.error_correlation, audit.independent_judges, audit.contributions
        section.figure("How the judges' errors correlate", draw_panel, *panel)
    if audit.judges["bias"].notna().any():
        mark = audit.raters["kappa"].mean() if len(audit.raters) else float("nan")
        caption = "How well each judge agrees with the reference"
        section.figure(caption, draw_agreement, audit.judges, mark, rows=3 * len(audit.judges))
    if audit.confusion.size:
        section.text("The labelled ones, by their label (rows) and the judge's word (columns):")
        section.table(audit.confusion.map("{:,.6g}".format), most=22, figures=True)
    if len(audit.disagreements):
        section.text("Where the judges are furthest from the label:")
        section.examples(examples(audit), len(audit.disagreements))
