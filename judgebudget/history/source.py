"""A history as a source of tables, beside any files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.history import keys
from judgebudget.history.catalogue import BASELINE, Catalogue
from judgebudget.io import answers
from judgebudget.io.answers import CODE, KEY
from judgebudget.io.checks import LIMITS
from judgebudget.io.facts import set_facts
from judgebudget.io.matching import TEXT_KEYS
from judgebudget.io.table import Table
from judgebudget.io.tidy import plain


class HistorySource:
    """Some versions of a history, or else all that a fit can take: the baseline and the newest."""

    def __init__(self, folder: Any, versions: Collection[str] | None) -> None:
        self.catalogue = Catalogue(Path(folder).expanduser())
        self.notes: list[str] = []
        if versions is None:
            versions = list(self.catalogue.runs) or [BASELINE]
            n_newest = LIMITS["systems"] - 1
            if len(versions) > LIMITS["systems"]:
                self.notes.append(
                    f"Of {len(versions):,} versions, only the baseline and the newest {n_newest} "
                    "are read."
                )
                versions = [BASELINE, *versions[-n_newest:]]
        self.versions = self.catalogue.in_order(versions)

    def runs(self) -> list[Table]:
        """Return each run under its version's name, as the file that it came from would be read."""
        tables = []
        for version in self.versions:
            for record, rows in self.catalogue.tries(version):
                unused = [keys.STOCK, KEY] if "text" in rows else [keys.STOCK]
                table = Table(
                    rows.drop(columns=unused, errors="ignore"),
                    record.path.name,
                    notes=tuple(record.about["notes"]),
                    settings={},
                    given_name=version,
                )
                tables.append(table)
        return tables

    def completed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the joined rows with comparable answers, and the history's facts."""
        frame = _comparable(frame)
        aliases = self.catalogue.aliases
        set_facts(
            frame,
            aliases={name: aliases[name] for name in aliases if aliases[name] in self.versions},
            labelled_versions=self.catalogue.labelled(()),
        )
        return frame

    def labels(self, parts: Sequence[pd.DataFrame]) -> Table | None:
        """Return the labels of the answers in these tidy tables, if there are any."""
        stored = self.catalogue.labels(notes=True)
        if stored is None:
            return None
        runs = [plain(part[~answers.labelled(part, ())]) for part in parts]
        placed = keys.placed(stored, runs)
        placed[CODE] = placed[CODE].where(placed[CODE] != "")
        if len(placed):
            return Table(placed.dropna(axis=1, how="all"), "the history's labels")
        return None


def _comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """Where some runs have only codes for their answers, give the runs with texts theirs too."""
    frame = frame.drop(columns=[*TEXT_KEYS], errors="ignore")
    if KEY not in frame or "text" not in frame:
        return frame
    is_known = (frame["text"].notna() | frame[KEY].notna()) & ~answers.labelled(frame, ())
    return frame.assign(**{KEY: answers.codes(frame).where(is_known)})
