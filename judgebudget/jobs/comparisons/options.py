"""The flags of `BradleyTerry`."""

from argparse import ArgumentParser


def add_options(command: ArgumentParser) -> None:
    """Add the model's flags to a command."""
    add = command.add_argument
    add("--no-position", action="store_true", help="the columns are not the order shown")
    add("--criterion", help="keep only this one; rows that name none are taken to be about it")
    named = "use only these criteria; in a wide table, their columns"
    add("--criteria", nargs="+", action="extend", metavar="NAME", help=named)
    known = "columns of the items in which like items may be of like quality, such as text"
    add("--features", nargs="+", action="extend", metavar="NAME", help=known)
