"""What a report on scores says: the answer, what to ask next, and the judges."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.allocation.budgets import error_for_budget
from judgebudget.allocation.plan import allocate
from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.scores import estimates, judge_summary
from judgebudget.diagnostics.scores import biases
from judgebudget.plots.answers import plot_leaderboard
from judgebudget.plots.judges import draw_biases, plot_noise
from judgebudget.plots.spending import plot_allocation, plot_progress
from judgebudget.posterior.ranks import tiers
from judgebudget.posterior.read import assumptions, flat, group, ids, variable
from judgebudget.render import plain
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table, Title
from judgebudget.render.report.judges import audit_if_labelled, describe_features
from judgebudget.wording import counted

# Calls are worth their while if they leave at most this share of the error.
_WORTH_CALLING = 0.95


def describe(posterior: xr.DataTree, purpose: Purpose) -> Document:
    """Return the title and the first sections."""
    table = estimates(posterior).sort_values("mean", ascending=False).dropna(axis=1)
    score = variable(posterior, "score", "item_id")
    groups = tiers(flat(score)[:, ids(score, "item_id").get_indexer(table.index)], plain.SURE)
    is_settled = len(groups) == len(table) > 1
    judges = judge_summary(posterior)
    return [
        Title("Scores"),
        Heading("The answer"),
        *_answer(posterior, table, groups),
        Heading("What to ask next"),
        *_next_calls(posterior, purpose, len(table), judges.index, is_settled),
        Heading("The judges"),
        *audit_if_labelled(posterior),
        *_judges(posterior, judges, purpose.costs),
        *describe_features(posterior),
    ]


def _answer(posterior: xr.DataTree, table: pd.DataFrame, groups: Sequence[range]) -> Document:
    are_rates = list(group(posterior, "constant_data").get("scale", ())) == [0, 1]
    write = plain.unit(table, are_rates)
    half_width = write(float((table["upper"] - table["lower"]).median() / 2))
    best = write(table["mean"].iloc[0])
    worst = write(table["mean"].iloc[-1])
    if len(table) > 1:
        lead = f"The {len(table):,} scores run from {worst} to {best}. A typical one is"
    else:
        lead = f"The score is {best}. It is"
    written = plain.with_ranges(table, "score", write).join(table.filter(["calls"]))
    plotted = plain.rows_to_plot(table)
    draw = partial(plot_leaderboard, plotted, measure="score, with its likely range")
    return [
        Paragraph(f"{lead} known to within {half_width}.", "lead"),
        plain.places(groups, table.index, most=3),
        *(Paragraph(text, "note") for text in assumptions(posterior)[:1]),
        Table(written, most=10, as_written=True),
        Figure("Scores", draw, rows=len(table)),
    ]


def _next_calls(
    posterior: xr.DataTree, purpose: Purpose, n_items: int, judges: pd.Index, is_settled: bool
) -> Document:
    prices = dict.fromkeys(judges, 1.0) if purpose.costs is None else purpose.costs
    budget = n_items * sum(prices.values()) if purpose.budget is None else purpose.budget
    calls = allocate(posterior, prices, budget)
    outlook = error_for_budget(posterior, prices, budget * np.array([0.5, 1, 2, 4]))
    error_now, error_after = outlook["error"].iloc[[0, 2]]
    # A budget that the user named is always planned.
    if purpose.budget is None and (is_settled or error_after > _WORTH_CALLING * error_now):
        return [Paragraph("More calls to these judges would hardly change the answer.")]
    advice = (
        f"A further budget of {budget:g} buys {counted(calls['calls'].sum(), 'call')}, "
        f"and should narrow the ranges by {1 - error_after / error_now:.0%}."
    )
    if purpose.costs is None:
        advice += " No prices were given, so every call is taken to cost 1."
    document: Document = [Paragraph(advice)]
    if len(calls):
        document += [
            Table(calls.sort_values("cost", ascending=False), most=5, index=False),
            Figure("The planned spend", partial(plot_allocation, calls), calls["item"].nunique()),
        ]
    caption = "The error that further budgets would leave"
    return [*document, Figure(caption, partial(plot_progress, outlook))]


def _judges(
    posterior: xr.DataTree, judges: pd.DataFrame, costs: Mapping[str, float] | None
) -> Document:
    document: Document = [
        Paragraph(
            "Noise is the spread of one call. Disagreement is a judge's lasting opinion of "
            "an item, which repeats do not remove."
        ),
        Table(judges if costs is None else judges.assign(price=pd.Series(costs))),
    ]
    if "offset" in judges and judges["offset"].any():
        draw = partial(draw_biases, *biases(posterior, 0.9))
        document.append(Figure("Each judge's leniency", draw, rows=len(judges)))
    if costs is not None:
        document.append(Figure("Noise against price", partial(plot_noise, posterior, costs)))
    return document
