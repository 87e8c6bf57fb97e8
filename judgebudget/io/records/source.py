"""A history as a source of tables, beside any files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.io import answers
from judgebudget.io.answers import CODE, KEY
from judgebudget.io.checks import LIMITS
from judgebudget.io.matching import TEXT_KEYS
from judgebudget.io.records import keys
from judgebudget.io.records.catalogue import BASELINE, Catalogue
from judgebudget.io.table import Table
from judgebudget.io.tidy import plain

# In a table's attrs, the names that stand for versions. It is there if a history was read.
ALIASES = "aliases"
# And the versions that have labels, newest first.
LABELLED = "labelled_versions"


class HistorySource:
    """Some versions of a history, or else all that a fit can take: the baseline and the newest."""

    def __init__(self, folder: Any, wanted: Collection[str] | None) -> None:
        self.catalogue = catalogue = Catalogue(Path(folder).expanduser())
        every = list(catalogue.runs)
        most = LIMITS["systems"]
        is_cut = wanted is None and len(every) > most
        if wanted is None:
            wanted = [BASELINE, *every[1 - most :]] if is_cut else every or [BASELINE]
        self.versions = catalogue.in_order(wanted)
        self.aliases = {n: v for n, v in catalogue.aliases.items() if v in self.versions}
        self.notes = [
            f"Of {len(every):,} versions, only the baseline and the newest {most - 1} are read."
        ] * is_cut

    def runs(self) -> list[tuple[str, Table]]:
        """Return each run with its version, as the file that it came from would be read."""
        found = []
        for version in self.versions:
            for record, table in self.catalogue.tries(version):
                has_texts = "text" in table
                table = table.drop(columns=[keys.STOCK, *[KEY] * has_texts], errors="ignore")
                notes = tuple(record.about["notes"])
                found.append((version, Table(table, record.path.name, notes=notes, settings={})))
        return found

    def labels(self, parts: Sequence[pd.DataFrame]) -> Table | None:
        """Return the labels of the answers in these tidy tables, if there are any."""
        stored = self.catalogue.labels()
        if stored is None:
            return None
        runs = [plain(part[~answers.labelled(part, ())]) for part in parts]
        found = keys.placed(stored, runs)
        found[CODE] = found[CODE].where(found[CODE] != "")
        if len(found):
            return Table(found.dropna(axis=1, how="all"), "the history's labels")
        return None


def comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """Where some runs have only codes for their answers, give the runs with texts theirs too."""
    frame = frame.drop(columns=[*TEXT_KEYS], errors="ignore")
    if KEY not in frame or "text" not in frame:
        return frame
    is_known = (frame["text"].notna() | frame[KEY].notna()) & ~answers.labelled(frame, ())
    return frame.assign(**{KEY: answers.codes(frame).where(is_known)})
