"""What a command takes from a history: which versions, which judges, and whose view."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from judgebudget.data import answers
from judgebudget.data.answers import KEY, PEOPLE
from judgebudget.data.questions import filled
from judgebudget.data.records.catalogue import LATEST, Catalogue
from judgebudget.data.records.files import is_history
from judgebudget.data.records.source import ALIASES
from judgebudget.errors import listing
from judgebudget.jobs import flags

# Further labelled versions that calibrate the judges. Without same_calibration there is one, since
# four systems would be pooled, and a change that flatters the judge could then outvote its labels.
_CALIBRATING = {True: 8, False: 1}


def _asks_for_people(options: Namespace) -> bool:
    return bool(options.reference or options.same_calibration)


def wanted(options: Namespace) -> list[str] | None:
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
    more = _CALIBRATING[bool(options.same_calibration)] * _asks_for_people(options)
    return versions + catalogue.labelled(versions)[:more]


def for_a_verdict(table: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    """Keep the judges who scored the candidate, and labels only where some are of its changes."""
    if ALIASES not in table.attrs or not getattr(options, "new", None):
        return table
    new, old = (table.attrs[ALIASES].get(name, name) for name in (options.new, options.old))
    is_label, criterion = table["judge"] == PEOPLE, filled(table, "criterion")
    of_new, of_old = ((table["system"] == name) & ~is_label for name in (new, old))
    # The old version may have been scored by a judge who has been replaced since.
    is_former = of_old & ~table["judge"].isin(table["judge"][of_new])
    left_out, notes = is_former & (of_old & ~is_former).any(), []
    if is_label.any() and not _asks_for_people(options):
        is_changed = of_new
        if "text" in table or KEY in table:
            code = answers.codes(table)
            is_changed = of_new & ~code.isin(code[of_old])
        is_telling = (
            is_label & (table["system"] == new) & table["prompt"].isin(table["prompt"][is_changed])
        )
        unused = is_label & ~criterion.isin(criterion[is_telling])
        if unused.any():
            names = criterion[unused].unique()
            notes.append(
                f"No label is of an answer that {listing([new])} changed, so this is the judges' "
                f"view{f' of {listing(names)}' * any(names)}. To have the history's labels "
                f"correct it, give --reference {PEOPLE} or --same-calibration."
            )
        left_out |= unused
    kept = table[~left_out]
    kept.attrs = table.attrs | {"notes": [*table.attrs.get("notes", ()), *notes]}
    return kept
