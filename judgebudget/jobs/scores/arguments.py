"""The options of `score`."""

from typing import Any

from judgebudget.cli.arguments import output_options


def model_options(command: Any) -> None:
    """Add the options that `report` takes too."""
    add = command.add_argument
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale")
    add("--judges-agree", action="store_true", help="assume one long-run mean for all judges")
    add("--likelihood", choices=["auto", "ordinal", "normal"], default="auto")
    add("--budget", type=float, help="plan calls for this much; without --costs, a call costs 1")


def commands(command: Any) -> None:
    """Add the job's commands."""
    summary = "estimate scores, and plan further calls"
    score = command("score", summary, "a table of scores", "jobs.scores.command")
    model_options(score)
    add = score.add_argument
    add("--p", type=float, default=2, help="the norm of the error, from 1 to inf (default: 2)")
    add("--target-error", type=float, metavar="ERROR", help="say what budget this error needs")
    output_options(score, "--plan-csv")
