"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from judgebudget import __version__

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def _assignments(text: str) -> list[tuple[str, str]]:
    parts = text.split(",") if text.count("=") > 1 else [text]
    if not all("=" in part for part in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return [(name.strip(), value.strip()) for name, _, value in (p.rpartition("=") for p in parts)]


def _text_options(add: Any) -> None:
    add("--encoding", default="utf-8", help="the file's encoding (default: utf-8)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, where it is ambiguous",
    )


def _table_options(command: argparse.ArgumentParser) -> None:
    add, many = command.add_argument, _MANY
    add("--items", type=Path, metavar="FILE", help="all items, with covariates or text")
    add(
        "--column",
        type=_assignments,
        metavar="NAME=YOURS",
        help="say which column is which",
        **many,
    )
    add("--failed", metavar="VALUE", help="values that mark a failed call", **many)
    _text_options(add)
    add("--judge", metavar="NAME", help="use only these judges", **many)
    add("--reference", metavar="JUDGE", help="the trusted judge whose view is to be estimated")
    add("--costs", type=_assignments, metavar="JUDGE=PRICE", help="the price of a call", **many)
    add("--method", choices=["laplace", "nuts"], default="laplace")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")


def _rank_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--k", type=int, help="the size of the top (default: 5, or half of fewer than ten items)")
    add(
        "--covariates",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="correct for these, such as length",
    )
    add("--no-position", action="store_true", help="the columns are not the order shown")


def _score_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the lowest and highest score"
    )
    add(
        "--judges-agree",
        action="store_true",
        help="assume that all judges have the same long-run mean",
    )
    add(
        "--budget",
        type=float,
        help="plan further calls for this much; without --costs, a call costs 1",
    )


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    main = _Parser(
        prog="judgebudget", description="What to believe from LLM judges, and what to ask next."
    )
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, file: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        own.add_argument("file", type=Path, metavar="FILE", help=file)
        return own

    rank = command("rank", "find the top k from verdicts on pairs", "a table of comparisons")
    _rank_options(rank)
    rank.add_argument("--next", type=int, metavar="N", help="suggest this many pairs")
    rank.add_argument(
        "--rule", default="value", help="value (default), boundary, global or round_robin"
    )
    score = command("score", "estimate scores, and plan further calls", "a table of scores")
    _score_options(score)
    score.add_argument(
        "--p", type=float, default=2, help="the norm of the error, from 1 to inf (default: 2)"
    )
    score.add_argument(
        "--target-error", type=float, metavar="ERROR", help="say what budget this error needs"
    )
    for own, plan in ((rank, "--next-csv"), (score, "--plan-csv")):
        _table_options(own)
        own.add_argument("--save", type=Path, metavar="FILE.nc", help="save the posterior")
        own.add_argument(
            "--csv", type=Path, metavar="FILE", help="write the whole answer; - for standard output"
        )
        own.add_argument(
            plan, type=Path, metavar="FILE", dest="plan_csv", help="write what to ask next"
        )

    report = command(
        "report",
        "write an HTML report",
        "a table, a saved posterior (.nc), a ledger or a campaign.toml",
    )
    report.add_argument(
        "-o", "--out", type=Path, default=Path("report.html"), help="default: report.html"
    )
    report.add_argument(
        "--compare",
        nargs="?",
        const=True,
        metavar="FILE.nc",
        help="add Laplace against NUTS, from a saved posterior or a new fit",
    )
    for options in (_rank_options, _score_options, _table_options):
        options(report)

    either = "a campaign.toml or its ledger"
    run = command("run", "start or resume a campaign", "a campaign.toml")
    run.add_argument(
        "--dry-run",
        action="store_true",
        help="show the first requests and their cost; call nothing",
    )
    command("status", "show a campaign's spend, failures and current answer", either)
    ask = command("ask", "export requests, for people or a batch API to answer", either)
    ask.add_argument("-n", "--n", type=int, default=20, help="the most requests (default: 20)")
    ask.add_argument(
        "-o", "--out", type=Path, help="a new .csv or .jsonl file (default: CSV on standard output)"
    )
    ask.add_argument(
        "--pending",
        action="store_true",
        help="export the open requests again, and make no new ones",
    )
    tell = command("tell", "record answers; a row left empty stays open", either)
    tell.add_argument("answers", type=Path, metavar="ANSWERS", help="the exported file, filled in")
    _text_options(tell.add_argument)
    cancel = command("cancel", "cancel open requests and release their money", either)
    cancel.add_argument("ids", nargs="*", type=int, metavar="ID", help="default: all")
    return main
