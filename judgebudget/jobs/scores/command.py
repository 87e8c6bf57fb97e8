"""The command `score`."""

from argparse import Namespace
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.allocation.summary import judge_summary
from judgebudget.cli import show, tables
from judgebudget.posterior.read import group, ids

# The column by which this job's answer is known.
ANSWER_COLUMN = "calls"


def fit(options: Namespace, method: str) -> xr.DataTree:
    """Read the table that the options name, and fit the model that they describe."""
    model = jb.ScoreModel(
        options.scale,
        options.judges_agree,
        options.reference,
        likelihood=options.likelihood,
        covariates=tables.covariates(options),
    )
    return tables.fit(
        options,
        model,
        tables.read(options, jb.read_scores, scale=options.scale, judges=options.judge),
        method,
        tables.items(options),
    )


def describe_answer(posterior: xr.DataTree, answer: pd.DataFrame, **_: Any) -> None:
    """Print the estimates, the judges and the assumptions."""
    show.table(
        f"Estimates for {len(answer):,} items (90% intervals)",
        answer.sort_values("mean", ascending=False),
    )
    show.table("Judges", judge_summary(posterior))
    show.paragraph(" ".join(jb.assumptions(posterior)))


def score(options: Namespace) -> None:
    """Print the estimates and a plan."""
    tables.check_outputs(options, options.save, options.csv, options.plan_csv)
    if options.plan_csv and options.budget is None:
        raise jb.JudgeBudgetError("--plan-csv needs a --budget.")
    posterior = fit(options, options.method)
    costs = tables.costs(options) or dict.fromkeys(ids(group(posterior, "posterior"), "judge"), 1.0)
    unit = "" if options.costs else " (no --costs were given, so a call costs 1)"
    answer = jb.estimates(posterior)
    plan = (
        None if options.budget is None else jb.allocate(posterior, costs, options.budget, options.p)
    )
    tables.write(options, posterior, answer, plan)
    with tables.readable(options):
        describe_answer(posterior, answer)
        if plan is not None:
            show.table(
                f"Plan for a budget of {options.budget:g}{unit}",
                plan.sort_values("cost", ascending=False),
                30,
                False,
            )
            show.table("The plan by judge", plan.groupby("judge")[["calls", "cost"]].sum())
            now, then = jb.error_for_budget(posterior, costs, options.budget, options.p)["error"]
            print(
                f"It costs {plan['cost'].sum():g}, and should take the error from "
                f"{now:.3g} to {then:.3g}."
            )
        if options.target_error is not None:
            needed = jb.budget_for_error(posterior, costs, options.target_error, options.p)
            needed = float(f"{needed:.3g}")
            print(f"The target error needs a further budget of {needed:,g}{unit}.")
