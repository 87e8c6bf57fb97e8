"""The page about a history. It leads with the plot."""

import os
from pathlib import Path

from judgebudget.decisions.trend.result import Trend
from judgebudget.display.blocks import Section
from judgebudget.display.trend_plot import draw_trend
from judgebudget.report.page import write_page

_MOST_PLOTS = 8


def write_trend(watch: Trend, path: str | os.PathLike[str]) -> Path:
    """Write the plots, the alarms, what could be hidden, and the versions."""
    answer, stated = Section(f"Trend: {watch.headline}"), Section("Assumptions")
    for name in watch.criteria[:_MOST_PLOTS]:
        answer.figure(
            f"{name or 'The score'}: each version against the baseline", draw_trend, watch, name
        )
    for text in watch.paragraphs():
        answer.text(text, "warning" if watch.alarms else "lead")
    for text in watch.findings:
        answer.text(text)
    parts = [answer]
    for title, table in watch.tables().items():
        parts.append(Section(title))
        parts[-1].table(table, most=12, index=False)
    for text in watch.assumptions:
        stated.text(text)
    title = f"{watch.latest} against the baseline {watch.baseline}"
    return write_page(title, [*parts, *[stated] * bool(stated.blocks)], path)
