"""The page about one change: a gate's result."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from judgebudget.decisions.gate.result import GateResult
from judgebudget.display import style
from judgebudget.display.blocks import Section
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs import audit_section, job_of
from judgebudget.posterior.read import criteria
from judgebudget.report.page import write_page

_MOST_ROWS, _MOST_PLOTS = 40, 8


def write_change(result: GateResult, posterior: xr.DataTree, path: str | os.PathLike[str]) -> Path:
    """Write the verdict, each criterion with its slices, what changed, and the judges."""
    answer, stated = Section(f"Gate: {result.headline}"), Section("Assumptions")
    answer.text(result.decision, "lead")
    for text in (result.reason, *result.findings):
        answer.text(text)
    parts, examples = [answer], result.examples()
    for position, (title, table) in enumerate(result.tables().items()):
        parts += [Section(title)] * bool(position)
        if title in examples:
            parts[-1].examples(examples[title], len(table))
        else:
            parts[-1].table(table, most=10 if position else 30, index=False)
    groups = list(result.checks.dropna(subset="new").groupby(["criterion", "check"], sort=False))
    for (name, kind), rows in groups[:_MOST_PLOTS]:
        rows = rows.iloc[np.lexsort((rows["p_within"], rows["slice"] != ""))][:_MOST_ROWS]
        caption = f"{name or 'The score'}: {'the change' if kind == 'margin' else 'the new score'}"
        answer.figure(f"{caption}, against its limit", _draw, rows, rows=len(rows))
    judges = Section("The judges")
    for name, fit in (criteria(posterior) or {"": posterior}).items():
        try:
            audit = job_of(fit).checks.audit(fit)
        except JudgeBudgetError:  # This criterion has no labels.
            continue
        if name:
            judges.text(name, "heading")
        audit_section.describe(judges, audit)
    for text in result.assumptions:
        stated.text(text)
    title = f"{result.new} against {result.old}" if result.old else result.new
    return write_page(
        title, [*parts, *[judges] * bool(judges.blocks), stated], path, result.coverage
    )


def _draw(rows: pd.DataFrame, *, ax: Axes) -> None:
    first = rows.iloc[0]
    is_margin, lower_wins = first["check"] == "margin", first["lower_is_better"]
    table = rows.assign(mean=rows["difference" if is_margin else "new"])
    at, failed = np.arange(1, len(rows) + 1), (rows["status"] == "fail").to_numpy()
    style.intervals(ax, at[~failed], table[~failed], style.BLUE)
    style.intervals(ax, at[failed], table[failed], style.ORANGE)
    edge = first["limit"] * (-1 if is_margin and not lower_wins else 1)
    ax.axvline(edge, color=style.ORANGE, ls="--", lw=1, label="the limit")
    if is_margin:
        ax.axvline(0, color=style.GREY, lw=0.8)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    style.label_rows(ax, [name or "all prompts" for name in rows["slice"]], "categories")
    what = "new less old" if is_margin else "score"
    ax.set_xlabel(f"{what}, with its likely range; {'lower' if lower_wins else 'higher'} is better")
