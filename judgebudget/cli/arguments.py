"""The commands and their options."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from judgebudget import __version__
from judgebudget.registry import JOBS

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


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
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if ambiguous")


def table_options(command: argparse.ArgumentParser) -> None:
    """Add the options for reading a table and fitting it."""
    add = command.add_argument
    pairs = partial(add, type=_assignments, **MANY)
    add("--items", type=Path, metavar="FILE", help="all items, with covariates or text")
    pairs("--column", metavar="NAME=YOURS", help="say which column is which")
    add("--failed", metavar="VALUE", help="values that mark a failed call", **MANY)
    _text_options(add)
    add(
        "--judge",
        metavar="NAME",
        help="use only these judges; in a wide table, their columns",
        **MANY,
    )
    add("--covariates", metavar="NAME", help="what judges may favour, such as length", **MANY)
    add("--reference", metavar="JUDGE", help="the trusted judge whose view is to be estimated")
    pairs("--costs", metavar="JUDGE=PRICE", help="the price of a call")
    add("--method", choices=["laplace", "nuts"], default="laplace")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")


def output_options(command: argparse.ArgumentParser, plan: str) -> None:
    """Add the options of a command that fits a table; `plan` is its flag for what to ask next."""
    table_options(command)
    add = partial(command.add_argument, type=Path, metavar="FILE")
    add("--save", metavar="FILE.nc", help="save the posterior")
    add("--csv", help="write the whole answer; - for standard output")
    add(plan, dest="plan_csv", help="write what to ask next")


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    main = _Parser(
        prog="judgebudget", description="What to believe from LLM judges, and what to ask next."
    )
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, file: str, module: str = "cli.campaigns", **options: Any
    ) -> Any:
        own = commands.add_parser(
            name, help=summary, description=summary, conflict_handler="resolve"
        )
        own.add_argument("file", type=Path, metavar="FILE", help=file, **options)
        own.set_defaults(module=f"judgebudget.{module}")
        return own

    jobs = [job.part("arguments") for job in JOBS.values()]
    for job in jobs:
        job.commands(command)

    sources = "a table, a saved posterior (.nc), a ledger or a campaign.toml"
    report = command("report", "write an HTML report", sources, "cli.tables")
    add = report.add_argument
    add("-o", "--out", type=Path, default=Path("report.html"), help="default: report.html")
    compare = "add Laplace against NUTS, from a saved posterior or a new fit"
    add("--compare", nargs="?", const=True, metavar="FILE.nc", help=compare)
    for options in (*(job.model_options for job in jobs), table_options):
        options(report)

    either = "a campaign.toml or its ledger"
    add = command("run", "start or resume a campaign", "a campaign.toml").add_argument
    add("--dry-run", action="store_true", help="say what it would cost; call nothing")
    command("status", "show a campaign's spend, failures and current answer", either)
    add = command("ask", "export requests, for people or a batch API", either).add_argument
    add("-n", "--n", type=int, default=20, help="the most requests (default: 20)")
    add("-o", "--out", type=Path, help="a new .csv or .jsonl file (default: standard output)")
    add("--pending", action="store_true", help="export the open requests, and make no new ones")
    add("--judge", metavar="NAME", help="ask only this judge")
    add("--batch", action="store_true", help="write an OpenAI Batch input file")
    tell = command("tell", "record answers; a row left empty stays open", either)
    tell.add_argument(
        "answers",
        type=Path,
        nargs="+",
        metavar="ANSWERS",
        help="filled-in exports, or Batch results",
    )
    _text_options(tell.add_argument)
    cancel = command("cancel", "cancel open requests and release their money", either)
    cancel.add_argument("ids", nargs="*", type=int, metavar="ID", help="default: all")
    withdraw = command("withdraw", "take back mistaken answers; their cost stays", either)
    withdraw.add_argument("ids", nargs="+", type=int, metavar="ID")
    return main
