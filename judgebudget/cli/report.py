"""The command `report`."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.cli import flags, outputs, sources
from judgebudget.cli.models import JOBS


def report(options: Namespace) -> None:
    """Write a report from a table, a saved posterior or a ledger."""
    outputs.check(options, options.out)
    posterior, fit, campaign = sources.source(options, list(JOBS))
    other = None
    if isinstance(options.compare, str):
        other = jb.load_posterior(options.compare)
    elif options.compare:
        if fit is None:
            raise jb.JudgeBudgetError(
                "With a saved posterior, --compare needs the other one's file."
            )
        other = fit("nuts" if options.method == "laplace" else "laplace")
    planning = {"k": options.k, "costs": flags.costs(options), "budget": options.budget}
    jb.write_report(posterior, options.out, compare_with=other, campaign=campaign, **planning)
    print(f"Wrote {options.out}")
