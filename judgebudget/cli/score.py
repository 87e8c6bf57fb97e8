"""The command `score`."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.cli import outputs, sources
from judgebudget.display import terminal
from judgebudget.jobs import JOBS, flags
from judgebudget.posterior.read import group, ids


def score(options: Namespace) -> None:
    """Print the estimates and a plan."""
    outputs.check(options, options.save, options.csv, options.plan_csv)
    if options.plan_csv and options.budget is None:
        raise jb.JudgeBudgetError("--plan-csv needs a --budget.")
    posterior = sources.source(options, ["scores"]).posterior
    costs = flags.costs(options) or dict.fromkeys(ids(group(posterior, "posterior"), "judge"), 1.0)
    unit = "" if options.costs else " (no --costs were given, so a call costs 1)"
    answer = jb.estimates(posterior)
    plan = (
        None if options.budget is None else jb.allocate(posterior, costs, options.budget, options.p)
    )
    outputs.write(options, posterior, answer, plan)
    with outputs.readable(options):
        JOBS["scores"].terminal.print_answer(posterior, answer, None)
        if plan is not None:
            terminal.table(
                f"Plan for a budget of {options.budget:g}{unit}",
                plan.sort_values("cost", ascending=False),
                30,
                False,
            )
            terminal.table("The plan by judge", plan.groupby("judge")[["calls", "cost"]].sum())
            now, then = jb.error_for_budget(posterior, costs, options.budget, options.p)["error"]
            print(
                f"It costs {plan['cost'].sum():g}, and should take the error from "
                f"{now:.3g} to {then:.3g}."
            )
        if options.target_error is not None:
            needed = jb.budget_for_error(posterior, costs, options.target_error, options.p)
            needed = float(f"{needed:.3g}")
            print(f"The target error needs a further budget of {needed:,g}{unit}.")
