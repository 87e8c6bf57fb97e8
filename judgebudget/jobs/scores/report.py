"""What a report on scores says: the answer, what to ask next, and the judges."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.allocation import allocate, error_for_budget
from judgebudget.decisions.scores import estimates, judge_summary
from judgebudget.display import plain
from judgebudget.display.blocks import Section
from judgebudget.display.judge_plots import draw_biases, plot_noise
from judgebudget.display.leaderboard_plots import plot_leaderboard
from judgebudget.display.spending_plots import plot_allocation, plot_progress
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs import audit_section, feature_section
from judgebudget.jobs.protocol import Plan
from judgebudget.jobs.scores.checks import biases
from judgebudget.jobs.scores.judge_audit import audit
from judgebudget.posterior.read import assumptions, flat, group, ids, variable


def sections(posterior: xr.DataTree, plan: Plan) -> tuple[str, list[Section]]:
    """Return the title and the first sections for scores."""
    costs, budget = plan.costs, plan.budget
    answer, following, judges = map(Section, ("The answer", "What to ask next", "The judges"))
    table = estimates(posterior).sort_values("mean", ascending=False).dropna(axis=1)
    rates = list(group(posterior, "constant_data").get("scale", ())) == [0, 1]
    write = plain.unit(table, rates)
    margin = write(float((table["upper"] - table["lower"]).median() / 2))
    best, worst = write(table["mean"].iloc[0]), write(table["mean"].iloc[-1])
    if len(table) > 1:
        lead = f"The {len(table):,} scores run from {worst} to {best}. A typical one is"
    else:
        lead = f"The score is {best}. It is"
    answer.text(f"{lead} known to within {margin}.", "lead")
    draws = variable(posterior, "score", "item_id")
    settled = plain.places(
        answer, flat(draws)[:, ids(draws, "item_id").get_indexer(table.index)], table.index, most=3
    )
    for text in assumptions(posterior)[:1]:
        answer.text(text, "note")
    answer.table(
        plain.table(table, "score", write, {}).join(table.filter(["calls"])), most=10, figures=True
    )
    shown = table.iloc[:: 1 + len(table) // 2000]
    answer.figure(
        "Scores",
        partial(plot_leaderboard, measure="score, with its likely range"),
        shown,
        rows=len(table),
    )

    summary = judge_summary(posterior)
    prices = dict.fromkeys(summary.index, 1.0) if costs is None else costs
    total = len(table) * sum(prices.values()) if budget is None else budget
    calls = allocate(posterior, prices, total)
    outlook = error_for_budget(posterior, prices, total * np.array([0.5, 1, 2, 4]))
    now, then = outlook["error"].iloc[[0, 2]]
    # A budget that the user named is always planned. Otherwise calls must be worth their while.
    if budget is None and (then > 0.95 * now or (settled and len(table) > 1)):
        following.text("More calls to these judges would hardly change the answer.")
    else:
        advice = (
            f"A further budget of {total:g} buys {plain.count(calls['calls'].sum(), 'call')}, "
            f"and should narrow the ranges by {1 - then / now:.0%}."
        )
        if costs is None:
            advice += " No prices were given, so every call is taken to cost 1."
        following.text(advice)
        if len(calls):
            following.table(calls.sort_values("cost", ascending=False), most=5, index=False)
            following.figure(
                "The planned spend", plot_allocation, calls, rows=calls["item"].nunique()
            )
        following.figure("The error that further budgets would leave", plot_progress, outlook)

    with suppress(JudgeBudgetError):  # There may be no reference.
        audit_section.describe(judges, audit(posterior))
    judges.text(
        "Noise is the spread of one call. Disagreement is a judge's lasting opinion of "
        "an item, which repeats do not remove."
    )
    judges.table(summary if costs is None else summary.assign(price=pd.Series(costs)))
    if summary.get("offset", pd.Series()).any():
        judges.figure(
            "Each judge's leniency", draw_biases, *biases(posterior, 0.9), rows=len(summary)
        )
    if costs is not None:
        judges.figure("Noise against price", plot_noise, posterior, costs)
    return "Scores", [answer, following, judges, *feature_section.sections(posterior)]
