"""The options of `leaderboard` and `compare`."""

from pathlib import Path
from typing import Any

from judgebudget.cli.arguments import output_options, table_options


def model_options(command: Any) -> None:
    """Add the options that `report` takes too."""
    add = command.add_argument
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale")
    add("--criterion", help="keep only this one; rows that name none are taken to be about it")
    add(
        "--prompts", choices=["new", "these"], default="new", help="what the scores are to hold for"
    )


def commands(command: Any) -> None:
    """Add the job's commands."""
    sources = "tables, logs or folders; a saved posterior; or a campaign"
    module = "jobs.systems.command"
    board = command(
        "leaderboard", "say how good each system is, and which is best", sources, module, nargs="+"
    )
    add = board.add_argument
    add("--by", choices=["category", "criterion", "opponent"], help="slice the leaderboard")
    add("--elo", action="store_true", help="for verdicts, Elo ratings in place of win rates")
    add("--next", type=int, metavar="N", help="suggest this many answers to label, or pairs")
    add("--report", type=Path, metavar="FILE.html", help="write a report")
    output_options(board, "--next-csv")

    summary = "say whether a new system is worse; exits with 3 if so, and with 4 if undecided"
    gate = command("compare", summary, sources, module, nargs="+")
    add = gate.add_argument
    add("new", metavar="NEW")
    add("old", metavar="OLD")
    add("--margin", type=float, default=0.0, help="a loss that is acceptable, such as 0.02")
    add("--confidence", type=float, default=0.95, help="default: 0.95")
    table_options(gate)
    for own in (board, gate):
        model_options(own)
        own.add_argument(
            "--no-position", action="store_true", help="the columns are not the order shown"
        )
        own.set_defaults(k=None)
