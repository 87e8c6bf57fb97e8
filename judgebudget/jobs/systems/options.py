"""The flags of `SystemModel`, and of reading its tables."""

from argparse import ArgumentParser, ArgumentTypeError


def named_number(text: str) -> tuple[str | None, float]:
    """Read NUMBER or CRITERION=NUMBER."""
    name, named, value = text.rpartition("=")
    try:
        return name.strip() if named else None, float(value)
    except ValueError:
        raise ArgumentTypeError(f"expected NUMBER or CRITERION=NUMBER, not {text!r}") from None


def add_options(command: ArgumentParser) -> None:
    """Add the model's flags to a command."""
    add = command.add_argument
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale")
    add("--criterion", help="keep only this one; rows that name none are taken to be about it")
    add("--prompts", choices=["new", "these"], help="what the scores hold for (default: new)")
    for way in ("lower", "higher"):
        said = f"{way} scores are better, whatever a log declares: on these criteria, or on all"
        add(f"--{way}-is-better", nargs="*", action="extend", metavar="CRITERION", help=said)
    add("--repeats", help="what tries at a prompt count as: mean, pass@3, pass^5, max, median")
    passes = "a score at or beyond this is a pass, and the pass rate is estimated"
    by_criterion = "[CRITERION=]NUMBER"
    add(
        "--threshold",
        type=named_number,
        nargs="+",
        action="extend",
        metavar=by_criterion,
        help=passes,
    )
    add("--failed-as", type=float, metavar="SCORE", help="a score for failed calls, such as 0")
    add("--likelihood", choices=["auto", "normal", "bernoulli"], help="default: auto")
    assumed = "assume that the judges err alike on all systems, given the true label"
    add("--same-calibration", action="store_true", default=None, help=assumed)
    words = "numbers for labels that are words, such as Good=1 Bad=0"
    add("--map", nargs="+", action="extend", metavar="WORD=NUMBER", help=words)
    measured = "add cost, tokens, latency or another column as a criterion; lower is better"
    add("--measure", nargs="+", action="extend", metavar="NAME", help=measured)
