"""The flags of the three models, and of reading their tables."""

from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import Any


def named_number(text: str) -> tuple[str | None, float]:
    """Read NUMBER or CRITERION=NUMBER."""
    name, named, value = text.rpartition("=")
    try:
        return name.strip() if named else None, float(value)
    except ValueError:
        raise ArgumentTypeError(f"expected NUMBER or CRITERION=NUMBER, not {text!r}") from None


def number_or_share(text: str) -> float | str:
    """Read a number, and leave a percentage as it is."""
    return text if text.endswith("%") else float(text)


def named_margin(text: str) -> tuple[str | None, float | str]:
    """Read the same as `named_number`, or a percentage."""
    name, value = named_number(text.removesuffix("%"))
    return name, f"{value}%" if text.endswith("%") else value


class _AllOrSome(Action):
    """Collect names, where the flag without any stands for all."""

    def __call__(self, _: Any, options: Namespace, names: Any, flag: str | None = None) -> None:
        before = getattr(options, self.dest)
        if before is not None and bool(before) != bool(names):
            raise ArgumentError(self, "is given both for all criteria and for some")
        setattr(options, self.dest, [*(before or ()), *names])


def _add_for_systems(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_scale(command)
    add("--prompts", choices=["new", "these"], help="what the scores hold for (default: new)")
    add(
        "--same-calibration",
        action="store_true",
        default=None,
        help="assume that the judges err alike on all systems, given the true label",
    )
    add("--likelihood", metavar="NAME", help="auto (default), normal or bernoulli")
    add_question(command)
    add_criteria(command)


def add_question(command: ArgumentParser) -> None:
    """Add the flags that say what is asked of the scores."""
    add = command.add_argument
    many = partial(add, nargs="+", action="extend")
    _add_criterion(command)
    for way in ("lower", "higher"):
        meaning = f"{way} scores are better, whatever a log declares: on these criteria, or on all"
        add(f"--{way}-is-better", nargs="*", action=_AllOrSome, metavar="CRITERION", help=meaning)
    add("--repeats", help="what tries at a prompt count as: mean, pass@3, pass^5, max, median")
    passes = "a score at or beyond this is a pass, and the pass rate is estimated"
    many("--threshold", type=named_number, metavar="[CRITERION=]NUMBER", help=passes)
    add("--failed-as", type=float, metavar="SCORE", help="a score for failed calls, such as 0")
    measured = "add cost, tokens, latency or another column as a criterion; lower is better"
    many("--measure", metavar="NAME", help=measured)


def add_criteria(command: ArgumentParser) -> None:
    """Add the flag for a table with a column for each criterion."""
    named = "use only these criteria; in a wide table, their columns"
    command.add_argument("--criteria", nargs="+", action="extend", metavar="NAME", help=named)


def _add_scale(command: ArgumentParser) -> None:
    command.add_argument(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale"
    )


def _add_criterion(command: ArgumentParser) -> None:
    command.add_argument(
        "--criterion", help="keep only this one; rows that name none are taken to be about it"
    )


def _add_features(command: ArgumentParser) -> None:
    command.add_argument(
        "--features",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="columns of the items in which like items may be of like quality, such as text",
    )


def _add_for_scores(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_scale(command)
    add("--judges-agree", action="store_true", help="assume one long-run mean for all judges")
    add("--likelihood", metavar="NAME", help="auto (default), ordinal or normal")
    _add_features(command)


def _add_for_comparisons(command: ArgumentParser) -> None:
    command.add_argument(
        "--no-position", action="store_true", help="the columns are not the order shown"
    )
    _add_criterion(command)
    add_criteria(command)
    _add_features(command)


# For each job, the function that adds its model's flags to a command.
ADD_OPTIONS = {
    "comparisons": _add_for_comparisons,
    "systems": _add_for_systems,
    "scores": _add_for_scores,
}
