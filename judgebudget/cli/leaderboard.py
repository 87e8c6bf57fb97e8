"""The commands `leaderboard` and `compare`."""

from argparse import Namespace
from contextlib import suppress

import judgebudget as jb
from judgebudget.cli import labelling, outputs, sources
from judgebudget.decisions.gate.assessment import check_question
from judgebudget.render import summary
from judgebudget.render.formats.text import show

_EXIT = {"better": 0, "no_worse": 0, "worse": 3, "undecided": 4}


def leaderboard(options: Namespace) -> None:
    """Print the leaderboard, and what to ask next."""
    outputs.check(options, options.save, options.csv, options.report, *labelling.files(options))
    source = sources.source(options, ["comparisons", "systems"])
    posterior = source.posterior
    answer = jb.leaderboard(posterior, by=options.by, elo=options.elo)
    plan = labelling.to_label(options, posterior, 50)
    outputs.write(options, posterior, answer, plan)
    with outputs.readable(options.csv, options.plan_csv):
        show(*summary.of_fit(posterior, answer))
        if plan is not None:
            show(labelling.in_short(plan, "What to ask next"))
        if options.next_page:
            labelling.print_sheet(options, plan)
        if options.report:
            jb.write_report(posterior, options.report, k=1, campaign=source.campaign)
            print(f"Wrote {options.report}")


def compare(options: Namespace) -> int:
    """Print whether the new system is worse, and return the gate's exit status."""
    check_question(options.new, options.old, options.margin, options.confidence)
    posterior = sources.source(options, ["comparisons", "systems"]).posterior
    result = jb.compare_systems(
        posterior,
        options.new,
        options.old,
        options.margin,
        options.confidence,
        max_missing=options.max_missing,
        accept=options.accept,
    )

    # A reader who closes the pipe early must not turn a failed gate into a pass.
    with suppress(BrokenPipeError):
        show(*summary.of_comparison(result, options.new, options.old, options.margin))
    return _EXIT[result.verdict]
