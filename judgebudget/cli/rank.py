"""The command `rank`."""

from argparse import Namespace

import pandas as pd

import judgebudget as jb
from judgebudget.cli import flags, outputs, sources
from judgebudget.decisions.rankings import default_k
from judgebudget.render import summary
from judgebudget.render.document import Table
from judgebudget.render.formats.text import show


def rank(options: Namespace) -> None:
    """Print the top k and the judges' biases."""
    outputs.check(options, options.save, options.csv, options.plan_csv, options.report)
    posterior = sources.source(options, ["comparisons"]).posterior
    pairs = None
    k = options.k
    by = _groups(options)
    if k is None:
        k = default_k(posterior, by)
    answer = jb.top_k(posterior, k, by=by)
    if options.next is not None or options.plan_csv:
        count = 20 if options.next is None else options.next
        pairs = jb.next_pairs(
            posterior,
            k,
            count,
            by=by,
            rule=options.rule,
            costs=flags.costs(options),
            random_seed=options.seed,
        )
    outputs.write(options, posterior, answer, pairs)
    with outputs.readable(options.csv, options.plan_csv):
        show(*summary.of_fit(posterior, answer, k))
        if pairs is not None:
            show(Table(pairs, "Next pairs, in the order to show them", most=100, index=False))
        if options.report:
            jb.write_report(posterior, options.report, k=k, by=by, costs=flags.costs(options))
            print(f"Wrote {options.report}")


def _groups(options: Namespace) -> str | pd.Series | None:
    """Return each item's group from the items, or else the name for the fit to look up."""
    items = flags.items(options) if options.by else None
    if items is None or options.by not in items:
        return options.by
    return items.set_index("item")[options.by]
