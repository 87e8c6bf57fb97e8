"""The flags of `SystemModel`."""

from argparse import ArgumentParser


def add_options(command: ArgumentParser) -> None:
    """Add the model's flags to a command."""
    add = command.add_argument
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scale")
    add("--criterion", help="keep only this one; rows that name none are taken to be about it")
    add("--prompts", choices=["new", "these"], help="what the scores hold for (default: new)")
