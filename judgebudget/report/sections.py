"""What each job's report says: the answer, what to ask next, and the judges."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget import plots
from judgebudget.acquisition import expected_recall, next_pairs, top_k
from judgebudget.allocation import allocate, error_for_budget, estimates
from judgebudget.allocation.summary import judge_summary
from judgebudget.data.export import printable
from judgebudget.diagnostics import audit_bias
from judgebudget.diagnostics.context import FitContext
from judgebudget.posterior.read import group
from judgebudget.report.blocks import Section

type Costs = Mapping[str, float] | None


def comparisons(posterior: xr.DataTree, k: int, costs: Costs) -> list[Section]:
    """Return the first sections for a ranking."""
    answer, following, judges = map(Section, ("The answer", "What to ask next", "The judges"))
    table, recall = top_k(posterior, k), expected_recall(posterior, k)
    names = ", ".join(printable(name) for name in table.index[: min(k, 10)]) + ", …" * (k > 10)
    answer.text(f"The top {k}: {names}.", "lead")
    answer.text(
        f"About {recall * k:.1f} of these {k} are expected to be in the true top {k} "
        f"(expected recall {recall:.2f})."
    )
    audit = audit_bias(posterior, k) if FitContext(posterior).model else None
    if audit and audit.warning:
        answer.text(audit.warning, "warning")
    answer.table(table, most=k + 5)
    answer.figure(
        "Qualities in logits",
        plots.plot_estimates,
        posterior,
        k,
        rows=min(len(table), max(40, 2 * k)),
    )
    answer.figure(
        "Rank probabilities",
        plots.plot_rank_probabilities,
        posterior,
        k,
        rows=min(len(table), max(25, k + 5)),
    )

    pairs = next_pairs(posterior, k, 10, costs=costs, random_seed=0)
    following.text(
        "These pairs would tell most about the top for their price. Show them in this order."
        + " No prices were given, so all judges are taken to cost the same." * (costs is None)
    )
    following.table(pairs, index=False)
    if not audit or audit.effects.empty:
        judges.text("No bias terms are recorded for this model.")
        return [answer, following, judges]
    judges.text(
        "Biases are in logits: for being shown first, or for one standard deviation of a "
        "covariate. "
        "“Per unit” is for one of the covariate's own units."
    )
    judges.table(audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format)))
    judges.figure("Each judge's biases", plots.plot_biases, posterior, rows=len(audit.effects))
    if audit.ranking is not None:
        judges.text(f"The top {k} with and without the correction for covariates:")
        judges.table(audit.ranking)
    if "sharpness" in (draws := group(posterior, "posterior")):
        judges.text(
            "Sharpness scales a judge's view of quality; its quirks are its own "
            "opinions, in logits."
        )
        own = draws[[name for name in ("sharpness", "quirk_spread") if name in draws]]
        judges.table(own.median(("chain", "draw")).to_dataframe())
    return [answer, following, judges]


def scores(posterior: xr.DataTree, costs: Costs, budget: float | None) -> list[Section]:
    """Return the first sections for scores."""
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
    return [answer, following, judges]
