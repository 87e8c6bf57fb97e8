"""The commands and their options."""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from judgebudget import __version__
from judgebudget.cli.help import POSITIONALS, SECTIONS, opening
from judgebudget.cli.model_options import (
    ADD_OPTIONS,
    add_criteria,
    add_question,
    named_margin,
    named_number,
    number_or_share,
)
from judgebudget.render.formats import FILE_FORMATS

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


class _Once(argparse.Action):
    """Store a value, and refuse a second one that differs."""

    def __call__(self, _: Any, options: Any, value: Any, flag: str | None = None) -> None:
        given = vars(options).setdefault("_given", {})
        if flag and given.setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, "is given twice")
        setattr(options, self.dest, value)


class _Parser(argparse.ArgumentParser):
    """Its help lists each flag under the heading that `SECTIONS` gives it."""

    def __init__(self, **settings: Any) -> None:
        self._sections: dict[str, Any] = {}
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self.register("action", None, _Once)
        self._sections = {title: self.add_argument_group(title) for title in SECTIONS}

    def add_argument(self, *names: str, **settings: Any) -> Any:
        for title, section in self._sections.items():
            if names[-1] in SECTIONS[title].split():
                return section.add_argument(*names, **settings)
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def _assignments(text: str) -> list[tuple[str, str]]:
    parts = text.split(",") if text.count("=") > 1 else [text]
    if not all("=" in part for part in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return [(name.strip(), value.strip()) for name, _, value in (p.rpartition("=") for p in parts)]


def _asked_scale(text: str) -> tuple[str, tuple[float, float]]:
    """Read pass or LOW-HIGH, with any criterion before it. "*" stands for all others."""
    name, _, scale = text.rpartition("=")
    if scale == "pass":
        return name or "*", (0.0, 1.0)
    ends = re.fullmatch(r"(-?\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)", scale)
    if not ends:
        raise argparse.ArgumentTypeError(f"expected pass or LOW-HIGH, such as 1-5, not {scale!r}")
    return name or "*", (float(ends[1]), float(ends[2]))


def _text_options(add: Any) -> None:
    add("--encoding", default="utf-8-sig", help="the file's encoding (default: UTF-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if ambiguous")


def _reading_options(command: argparse.ArgumentParser) -> None:
    add = partial(command.add_argument, **MANY)
    add("--column", type=_assignments, metavar="NAME=YOURS", help="say which column is which")
    add("--failed", metavar="VALUE", help="values that mark a failed call")
    add("--map", metavar="CELL=MEANING", help="what cells mean: Good=1 Bad=0, or 1=first 3=tie")
    _text_options(command.add_argument)


def table_options(command: argparse.ArgumentParser) -> None:
    """Add the options for reading a table and fitting it."""
    add = command.add_argument
    pairs = partial(add, type=_assignments, **MANY)
    add("--items", type=Path, metavar="FILE", help="all items, with covariates or text")
    _reading_options(command)
    add(
        "--judge",
        metavar="NAME",
        help="use only these judges; in a wide table, their columns",
        **MANY,
    )
    add("--covariates", metavar="NAME", help="what judges may favour, such as length", **MANY)
    trusted = "the judge whose view is wanted (default: human); repeat it for several raters"
    add("--reference", action="append", default=[], metavar="JUDGE", help=trusted)
    add("--no-reference", action="store_true", help="take the mean of all judges, human too")
    pairs("--costs", metavar="JUDGE=PRICE", help="the price of a call")
    add("--method", choices=["laplace", "nuts"], default="laplace", help="default: laplace")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")


def output_options(command: argparse.ArgumentParser, plan: str) -> None:
    """Add the options of a command that fits a table; `plan` is its flag for what to ask next."""
    table_options(command)
    add = partial(command.add_argument, type=Path, metavar="FILE")
    add("--save", metavar="FILE.nc", help="save the posterior")
    add("--csv", help="write the whole answer; - for standard output")
    add(plan, dest="plan_csv", help="write what to ask next")
    add("--report", metavar="FILE.html", help="write a report")
    _pointwise_option(command)


def _pointwise_option(command: argparse.ArgumentParser) -> None:
    stored = "keep log likelihoods and replicates, for a report's predictive check and Pareto k"
    command.add_argument("--pointwise", action="store_true", help=stored)


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    description = opening("What to believe from LLM judges, and what to ask next", "")
    main = _Parser(prog="judgebudget", description=description)
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(
        title="Commands", dest="command", required=True, metavar="COMMAND"
    )

    def command(
        name: str, summary: str, file: str, module: str = "cli.campaigns", **options: Any
    ) -> Any:
        subparser = commands.add_parser(
            name,
            help=summary,
            description=opening(summary, name),
            usage=f"%(prog)s {POSITIONALS.get(name, 'FILE')} [options]",
            conflict_handler="resolve",
        )
        subparser.add_argument("file", type=Path, metavar="FILE", help=file, **options)
        subparser.set_defaults(module=f"judgebudget.{module}")
        return subparser

    _system_commands(command)
    _history_commands(command)
    _item_commands(command)
    _campaign_commands(command)
    return main


def _system_commands(command: Callable[..., Any]) -> None:
    sources = "tables, logs or folders, as PATH or NAME=PATH; a history, a saved fit or a campaign"
    summary = "say whether a change may be merged; exits with 0 (pass), 3 (fail) or 4 (undecided)"
    gate = command("gate", summary, sources, "cli.gate", nargs="+")
    _gate_options(gate)

    summary = "say how good each system is, and which is best"
    board = command("leaderboard", summary, sources, "cli.leaderboard", nargs="+")
    add = board.add_argument
    add("--by", choices=["category", "criterion", "opponent"], help="slice the leaderboard")
    add("--elo", action="store_true", help="for verdicts, Elo ratings in place of win rates")
    add("--next", type=int, metavar="N", help="suggest this many answers to label, or pairs")
    output_options(board, "--next-csv")
    _page_options(board)

    summary = "write a page on which people label answers, scored or not"
    label = command(
        "label", summary, f"answers with their texts; or {sources}", "cli.label", nargs="+"
    )
    add = label.add_argument
    add("-n", "--next", type=int, default=60, metavar="N", help="how many answers (default: 60)")
    _page_options(label, "-o", "--out", default=Path("label.html"))
    add("--next-csv", dest="plan_csv", type=Path, metavar="FILE", help="write them as a sheet too")
    table_options(label)
    ADD_OPTIONS["systems"](label)

    summary = "say whether a new system is worse; exits with 3 if so, and with 4 if undecided"
    compare = command("compare", summary, sources, "cli.leaderboard", nargs="+")
    add = compare.add_argument
    add("new", metavar="NEW", help="the system in question")
    add("old", metavar="OLD", help="the system to hold it against")
    add("--margin", type=number_or_share, default=0.0, help="an acceptable loss: 0.02, or 10%%")
    add("--confidence", type=float, default=0.95, help="default: 0.95")
    table_options(compare)

    summary = "say how far the judges and the prompts can be trusted"
    audit = command("audit", summary, sources, "cli.audit", nargs="+")
    audit.add_argument("--report", type=Path, metavar="FILE.html", help="write a page, with a plot")
    floors = "exit as gate does, on a judge's kappa, sensitivity or specificity"
    audit.add_argument(
        "--at-least", type=named_number, metavar="FIGURE=NUMBER", help=floors, **MANY
    )
    table_options(audit)
    for deciding in (gate, compare):
        holes = "the share of prompts that may lack a score, and not count at their worst"
        deciding.add_argument("--max-missing", type=float, metavar="SHARE", help=holes)
        doubted = "allow a pass although a log's own figure for this metric differs, or is lacking"
        deciding.add_argument("--accept", metavar="NAME", help=doubted, **MANY)
    for subparser in (gate, board, compare, audit):
        ADD_OPTIONS["systems"](subparser)
        ADD_OPTIONS["comparisons"](subparser)


def _gate_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--new", metavar="SYSTEM", help="the system in question")
    add("--old", metavar="SYSTEM", help="the system to hold it against")
    limits = partial(add, type=named_number, metavar="[CRITERION=]NUMBER", **MANY)
    margin = "a loss that is acceptable, such as 0.02 cost=10%% (default: 0)"
    limits("--margin", type=named_margin, help=margin)
    limits("--at-least", help="a floor for the new system's score")
    limits("--at-most", help="a ceiling for it")
    add("--by", choices=["category"], help="let a category that is clearly worse fail the gate")
    add("--confidence", type=float, default=0.95, help="default: 0.95")
    on_harm = "exit with 0 if undecided, unless the run is broken or the judges alone would fail it"
    add("--allow-undecided", action="store_true", help=on_harm)
    add("--advisory", metavar="CRITERION", help="show these, and let them decide nothing", **MANY)
    tried = "the new system is the best of this many that were tried on these prompts"
    add("--candidates", type=int, default=1, metavar="N", help=tried)
    file = partial(add, type=Path, metavar="FILE")
    _format_options(command)
    add("--contexts", action="store_true", help="include the prompts' contexts in the JSON")
    add("--no-texts", action="store_true", help="put no question, answer or reason in any output")
    file("--junit", help="write JUnit XML")
    file("--report", metavar="FILE.html", help="write a page about the change")
    file("--save", metavar="FILE.nc", help="save the posterior")
    _next_options(command)
    table_options(command)


def _format_options(command: argparse.ArgumentParser) -> None:
    for name, content in (FILE_FORMATS | {"json": "the result as JSON"}).items():
        command.add_argument(
            f"--{name}", type=Path, metavar="FILE", help=f"write {content}; - for standard output"
        )


def _next_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    file = partial(add, type=Path, metavar="FILE")
    add("--next", type=int, metavar="N", help="choose this many answers to label (default: 60)")
    file("--next-csv", dest="plan_csv", help="write them as a sheet: CSV, or FILE.xlsx")
    tasks = "write them as Label Studio tasks, with the labelling configuration in FILE.xml"
    file("--next-label-studio", metavar="FILE.json", help=tasks)
    _page_options(command)


def _page_options(command: argparse.ArgumentParser, *names: str, **default: Any) -> None:
    add = command.add_argument
    page = "write a blind page on which people label them"
    add(
        *names,
        "--next-page",
        dest="next_page",
        type=Path,
        metavar="FILE.html",
        help=page,
        **default,
    )
    add("--rubric", metavar="[CRITERION=]FILE", help="what the page says to judge by", **MANY)
    scale = "what people are asked for, such as facts=pass tone=1-5 (default: the scores' scale)"
    add("--ask", type=_asked_scale, metavar="[CRITERION=]SCALE", help=scale, **MANY)
    add("--raters", metavar="NAME", help="write a page for each; they overlap a little", **MANY)


def _history_commands(command: Callable[..., Any]) -> None:
    folder = "the history's folder"
    summary = "keep a run or labels in a history; with neither, list its records"
    record = command("record", summary, folder, "cli.history")
    add = record.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="tables or logs of one system")
    add("--name", help="the version; a known name gains a run (default: a code for the run)")
    add("--system", help="the one to record, where the run has several")
    again = "the run is the named version's answers, scored anew"
    add("--judged-again", action="store_true", help=again)
    add("--answers", nargs=2, metavar=("VERSION", "FILE"), help="write a version's answers out")
    add("--labels", type=Path, metavar="FILE", help="filled sheets, or a page's downloads", **MANY)
    add("--pin", nargs="?", const=True, metavar="VERSION", help="make this the baseline")
    add("--withdraw", metavar="NAME", help="take back a version, or a record by its id", **MANY)
    add("--commit", help="default: that of the CI job, or of the checkout")
    add("--no-texts", action="store_true", help="keep only ids, scores and codes")
    add("--keep", metavar="COLUMN", help="keep these further columns among the texts", **MANY)
    add("--judge", metavar="NAME", help="in a wide table, the judges' columns", **MANY)
    _reading_options(record)
    add_criteria(record)

    summary = (
        "say whether a history's level has fallen since its baseline; exits with 3 on an alarm"
    )
    trend = command("trend", summary, folder, "cli.history")
    add = trend.add_argument
    margin = "a loss that is acceptable, such as 0.02 (default: 0)"
    add("--margin", type=named_margin, metavar="[CRITERION=]NUMBER", help=margin, **MANY)
    file = partial(add, type=Path, metavar="FILE")
    _format_options(trend)
    file("--report", metavar="FILE.html", help="write a page, with the plot")
    _next_options(trend)
    scale = "the judges' scale; with answers to label, what people are asked for"
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help=scale)
    add("--by", choices=["category"], help="watch each category for decay too")
    holes = "the share of prompts that may lack a score (default: 0.05)"
    add("--max-missing", type=float, metavar="SHARE", help=holes)
    add("--accept", metavar="NAME", help="let this criterion be gone, or in doubt", **MANY)
    add_question(trend)
    add("--seed", type=int, default=0, help="the random seed (default: 0)")


def _item_commands(command: Callable[..., Any]) -> None:
    summary = "find the top k from verdicts on pairs"
    rank = command("rank", summary, "a table of comparisons", "cli.rank")
    ADD_OPTIONS["comparisons"](rank)
    add = rank.add_argument
    add("--next", type=int, metavar="N", help="suggest this many pairs")
    add("--rule", default="value", help="value (default), boundary, global or round_robin")
    add("--by", metavar="COLUMN", help="find the top k in each group of items, such as prompt")
    output_options(rank, "--next-csv")

    summary = "estimate scores, and plan further calls"
    score = command("score", summary, "a table of scores", "cli.score")
    ADD_OPTIONS["scores"](score)
    add = score.add_argument
    add("--p", type=float, default=2, help="the norm of the error, from 1 to inf (default: 2)")
    add("--target-error", type=float, metavar="ERROR", help="say what budget this error needs")
    output_options(score, "--plan-csv")

    sources = "a table, a saved posterior (.nc), a ledger or a campaign.toml"
    report = command("report", "write an HTML report", sources, "cli.report")
    add = report.add_argument
    add("-o", "--out", type=Path, default=Path("report.html"), help="default: report.html")
    compare = "add Laplace against NUTS, from a saved posterior or a new fit"
    add("--compare", nargs="?", const=True, metavar="FILE.nc", help=compare)
    for add_options in ADD_OPTIONS.values():
        add_options(report)
    table_options(report)
    _pointwise_option(report)

    top = "the size of the top (default: 5, or half of fewer than ten items)"
    budget = "plan calls for this much; without --costs, a call costs 1"
    for subparser in (rank, report):
        subparser.add_argument("--k", type=int, help=top)
    for subparser in (score, report):
        subparser.add_argument("--budget", type=float, help=budget)


def _campaign_commands(command: Callable[..., Any]) -> None:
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
    withdraw.add_argument("ids", nargs="+", type=int, metavar="ID", help="the requests' ids")
