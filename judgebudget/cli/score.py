"""The command `score`."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.cli import flags, outputs, sources
from judgebudget.posterior.read import group, ids
from judgebudget.render import summary
from judgebudget.render.document import Table
from judgebudget.render.formats.text import show


def score(options: Namespace) -> None:
    """Print the estimates and a plan."""
    outputs.check(options, options.save, options.csv, options.plan_csv, options.report)
    if options.plan_csv and options.budget is None:
        raise jb.JudgeBudgetError("--plan-csv needs a --budget.")
    posterior = sources.source(options, ["scores"]).posterior
    costs = flags.costs(options) or dict.fromkeys(ids(group(posterior, "posterior"), "judge"), 1.0)
    unit = "" if options.costs else " (no --costs were given, so a call costs 1)"
    answer = jb.estimates(posterior)
    if options.budget is None:
        plan = None
    else:
        plan = jb.allocate(posterior, costs, options.budget, options.p)
    outputs.write(options, posterior, answer, plan)
    with outputs.readable(options.csv, options.plan_csv):
        show(*summary.of_fit(posterior, answer))
        if plan is not None:
            title = f"Plan for a budget of {options.budget:g}{unit}"
            by_judge = plan.groupby("judge")[["calls", "cost"]].sum()
            show(
                Table(plan.sort_values("cost", ascending=False), title, most=30, index=False),
                Table(by_judge, "The plan by judge", most=len(by_judge)),
            )
            now, then = jb.error_for_budget(posterior, costs, options.budget, options.p)["error"]
            print(
                f"It costs {plan['cost'].sum():g}, and should take the error from "
                f"{now:.3g} to {then:.3g}."
            )
        if options.target_error is not None:
            needed = jb.budget_for_error(posterior, costs, options.target_error, options.p)
            needed = float(f"{needed:.3g}")
            print(f"The target error needs a further budget of {needed:,g}{unit}.")
        if options.report:
            prices = flags.costs(options)
            jb.write_report(posterior, options.report, costs=prices, budget=options.budget)
            print(f"Wrote {options.report}")
