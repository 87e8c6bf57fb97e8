"""The commands `leaderboard` and `compare`."""

from argparse import Namespace
from contextlib import suppress

import judgebudget as jb
from judgebudget.cli import labelling, outputs, sources
from judgebudget.decisions.gate.assessment import checked
from judgebudget.display import plain, terminal
from judgebudget.io.export import printable
from judgebudget.jobs import job_of
from judgebudget.posterior.read import one_criterion

_EXIT = {"better": 0, "no_worse": 0, "worse": 3, "undecided": 4}


def leaderboard(options: Namespace) -> None:
    """Print the leaderboard, and what to ask next."""
    outputs.check(options, options.save, options.csv, options.report, *labelling.files(options))
    source = sources.source(options, ["comparisons", "systems"])
    posterior = source.posterior
    posterior = one_criterion(posterior, options.criterion) if options.criterion else posterior
    answer = jb.leaderboard(posterior, by=options.by, elo=options.elo)
    plan = labelling.to_label(options, posterior, 50)
    outputs.write(options, posterior, answer, plan)
    with outputs.readable(options):
        job_of(posterior).terminal.print_answer(posterior, answer, None)
        if plan is not None:
            terminal.table("What to ask next", labelling.in_short(plan), index=False)
        if options.next_page:
            labelling.print_sheet(options, plan)
        if options.report:
            print(
                f"Wrote {jb.write_report(posterior, options.report, k=1, campaign=source.campaign)}"
            )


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
        max_missing=options.max_missing,
        accept=options.accept,
    )
    new, old = printable(options.new), printable(options.old)
    margin = options.margin
    written = margin if isinstance(margin, str) else f"{margin:g}"
    open_question = f"within {written} of" if margin else "better or worse than"
    claim = {
        "better": f"{new} is better than {old}",
        "no_worse": f"{new} is no worse than {old}, within a margin of {written}",
        "worse": f"{new} is worse than {old}, by more than the margin of {written}",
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
