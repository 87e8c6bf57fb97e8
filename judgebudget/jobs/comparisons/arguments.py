"""The options of `rank`."""

from typing import Any

from judgebudget.cli.arguments import output_options


def model_options(command: Any) -> None:
    """Add the options that `report` takes too."""
    add = command.add_argument
    add("--k", type=int, help="the size of the top (default: 5, or half of fewer than ten items)")
    add("--no-position", action="store_true", help="the columns are not the order shown")


def commands(command: Any) -> None:
    """Add the job's commands."""
    summary = "find the top k from verdicts on pairs"
    rank = command("rank", summary, "a table of comparisons", "jobs.comparisons.command")
    model_options(rank)
    add = rank.add_argument
    add("--next", type=int, metavar="N", help="suggest this many pairs")
    add("--rule", default="value", help="value (default), boundary, global or round_robin")
    output_options(rank, "--next-csv")
