"""The command `rank`."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.cli import outputs, sources
from judgebudget.display import terminal
from judgebudget.jobs import JOBS, flags
from judgebudget.summaries.rankings import default_k


def rank(options: Namespace) -> None:
    """Print the top k and the judges' biases."""
    outputs.check(options, options.save, options.csv, options.plan_csv)
    posterior, pairs = sources.source(options, ["comparisons"]).posterior, None
    k = default_k(posterior) if options.k is None else options.k
    answer = jb.top_k(posterior, k)
    if options.next is not None or options.plan_csv:
        count = 20 if options.next is None else options.next
        pairs = jb.next_pairs(
            posterior,
            k,
            count,
            rule=options.rule,
            costs=flags.costs(options),
            random_seed=options.seed,
        )
    outputs.write(options, posterior, answer, pairs)
    with outputs.readable(options):
        JOBS["comparisons"].terminal.print_answer(posterior, answer, k)
        if pairs is not None:
            terminal.table("Next pairs, in the order to show them", pairs, index=False)
