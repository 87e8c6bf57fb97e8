"""Which versions of a history a command need read. `gate` would leave the others out."""

from argparse import Namespace
from pathlib import Path

from judgebudget.cli import flags
from judgebudget.decisions.versions import calibrating
from judgebudget.history.catalogue import LATEST, Catalogue
from judgebudget.io.kinds import is_history


def needed(options: Namespace) -> list[str] | None:
    """Return the versions that a verdict needs; None if all are wanted, or there is no history."""
    parts = flags.files(options)
    folder = next((part for part in parts if isinstance(part, Path) and is_history(part)), None)
    if folder is None or not hasattr(options, "new"):
        return None
    catalogue = Catalogue(folder)
    of_files = {name for part in parts if isinstance(part, dict) for name in part}
    names = [name for name in (options.new, options.old) if name and name not in of_files]
    if len(parts) > len(of_files) + 1:  # A table may name its own systems.
        names = [name for name in names if name in catalogue.runs or name in catalogue.aliases]
    versions = catalogue.in_order(names or [LATEST] * (len(parts) == 1))
    more = calibrating(bool(options.reference), bool(options.same_calibration))
    return versions + catalogue.labelled(versions)[:more]
