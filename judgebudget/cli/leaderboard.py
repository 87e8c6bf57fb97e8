"""The commands `leaderboard` and `compare`."""

from argparse import Namespace
from contextlib import suppress

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.cli import outputs, sources
from judgebudget.data.export import printable
from judgebudget.display import plain, terminal
from judgebudget.jobs import flags, job_of
from judgebudget.posterior.read import one_criterion
from judgebudget.summaries.comparison import checked
from judgebudget.summaries.system_draws import qualities

_EXIT = {"better": 0, "no_worse": 0, "worse": 3, "undecided": 4}


def leaderboard(options: Namespace) -> None:
    """Print the leaderboard, and what to ask next."""
    outputs.check(options, options.save, options.csv, options.plan_csv, options.report)
    outputs.refuse_filled_sheet(options.plan_csv)
    source = sources.source(options, ["comparisons", "systems"])
    posterior, plan = source.posterior, None
    posterior = one_criterion(posterior, options.criterion) if options.criterion else posterior
    answer = jb.leaderboard(posterior, by=options.by, elo=options.elo)
    if options.next is not None or options.plan_csv:
        count = 50 if options.next is None else options.next
        plan = _next_questions(posterior, count, options)
    outputs.write(options, posterior, answer, plan)
    with outputs.readable(options):
        job_of(posterior).terminal.print_answer(posterior, answer, None)
        if plan is not None:
            terminal.table("What to ask next", plan, index=False)
        if options.report:
            print(
                f"Wrote {jb.write_report(posterior, options.report, k=1, campaign=source.campaign)}"
            )


def _next_questions(posterior: xr.DataTree, count: int, options: Namespace) -> pd.DataFrame:
    """Return the answers to label next or, for verdicts, the pairs that tell most of the best."""
    if qualities(posterior) is None:
        return jb.next_labels(posterior, count, random_seed=options.seed).assign(score="")
    return jb.next_pairs(posterior, 1, count, costs=flags.costs(options), random_seed=options.seed)


def compare(options: Namespace) -> int:
    """Print whether the new system is worse, and return the gate's exit status."""
    checked(options.new, options.old, options.margin, options.confidence)
    posterior = sources.source(options, ["comparisons", "systems"]).posterior
    result = jb.compare_systems(
        posterior,
        options.new,
        options.old,
        options.margin,
        options.confidence,
        criterion=options.criterion,
    )
    new, old = printable(options.new), printable(options.old)
    margin = options.margin
    open_question = f"within {margin:g} of" if margin else "better or worse than"
    claim = {
        "better": f"{new} is better than {old}",
        "no_worse": f"{new} is no worse than {old}, within a margin of {margin:g}",
        "worse": f"{new} is worse than {old}, by more than the margin of {margin:g}",
        "undecided": f"the data do not yet say whether {new} is {open_question} {old}",
    }[result.verdict]
    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        terminal.paragraph(f"{result.verdict}: {claim}.")
        terminal.paragraph(
            f"The difference is {result.difference:+.3g}, "
            f"between {result.lower:+.3g} and {result.upper:+.3g}. "
            f"The chance that {new} is better is {plain.chance(result.p_better)}."
        )
        terminal.paragraph(" ".join(result.assumptions))
    return _EXIT[result.verdict]
