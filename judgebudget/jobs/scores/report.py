"""What a report on scores says: the answer, what to ask next, and the judges."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget import plots
from judgebudget.allocation import allocate, error_for_budget, estimates
from judgebudget.allocation.summary import judge_summary
from judgebudget.posterior.read import group
from judgebudget.report.blocks import Section


def sections(
    posterior: xr.DataTree, costs: Any, budget: float | None, **_: Any
) -> tuple[str, list[Section]]:
    """Return the title and the first sections for scores."""
    answer, following, judges = map(Section, ("The answer", "What to ask next", "The judges"))
    table = estimates(posterior).sort_values("mean", ascending=False).dropna(axis=1)
    error = np.sqrt((table["sd"] ** 2).mean())
    answer.text(f"Scores for {len(table):,} items, with a typical error of {error:.2g}.", "lead")
    answer.table(table, most=10)
    shown = (
        posterior
        if len(table) <= 2000
        else group(posterior, "posterior").thin(item_id=len(table) // 1000)
    )
    answer.figure("Scores with their intervals", plots.plot_estimates, shown, rows=len(table))

    summary = judge_summary(posterior)
    prices = dict.fromkeys(summary.index, 1.0) if costs is None else costs
    total = len(table) * sum(prices.values()) if budget is None else budget
    plan = allocate(posterior, prices, total)
    outlook = error_for_budget(posterior, prices, total * np.array([0.5, 1, 2, 4]))
    following.text(
        f"A further budget of {total:g} buys {plan['calls'].sum():,} calls, and should bring the "
        f"typical error to {outlook['error'].iloc[2]:.2g}."
        + " No prices were given, so every call is taken to cost 1."
        * (costs is None)
    )
    if len(plan):
        following.table(plan.sort_values("cost", ascending=False), most=10, index=False)
        following.figure(
            "The planned spend", plots.plot_allocation, plan, rows=plan["item"].nunique()
        )
    following.figure("The error that further budgets would leave", plots.plot_progress, outlook)

    judges.text(
        "Noise is the spread of one call. Disagreement is a judge's lasting opinion of "
        "an item, which repeats do not remove."
    )
    judges.table(summary if costs is None else summary.assign(price=pd.Series(costs)))
    if summary.get("offset", pd.Series()).any():
        judges.figure("Each judge's leniency", plots.plot_biases, posterior, rows=len(summary))
    if costs is not None:
        judges.figure("Noise against price", plots.plot_noise, posterior, costs)
    return "Scores", [answer, following, judges]
