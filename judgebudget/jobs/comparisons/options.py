"""The flags of `BradleyTerry`."""

from argparse import ArgumentParser


def add_options(command: ArgumentParser) -> None:
    """Add the model's flags to a command."""
    add = command.add_argument
    add("--no-position", action="store_true", help="the columns are not the order shown")
