"""The flags of `ScoreModel`."""

from argparse import ArgumentParser


def add_options(command: ArgumentParser) -> None:
    """Add the model's flags to a command."""
    add = command.add_argument
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale")
    add("--judges-agree", action="store_true", help="assume one long-run mean for all judges")
    add("--likelihood", metavar="NAME", help="auto (default), ordinal or normal")
    known = "columns of the items in which like items may be of like quality, such as text"
    add("--features", nargs="+", action="extend", metavar="NAME", help=known)
