"""What the records amount to: the versions in order, their runs, the baseline and the labels."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

import pandas as pd

from judgebudget.data.questions import filled
from judgebudget.data.records import files
from judgebudget.data.records.files import Record
from judgebudget.errors import JudgeBudgetError, listing

LATEST, BASELINE = "latest", "baseline"


class Catalogue:
    """The `records` that count: none that is withdrawn, and of equal ones the first.

    `runs` holds each version's, oldest version first. A run whose answers are all those of an
    earlier one, with other scores, is that run judged again, under whatever name: `first_judged`
    leads from its id to the earlier one.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.on_disk = folder, files.scan(folder)
        withdrawals = (one for one in self.on_disk if one.kind == "withdrawal")
        self.withdrawn = {id_ for one in withdrawals for id_ in one.about["records"]}
        distinct: dict[tuple[str, ...], Record] = {}
        for record in self.on_disk:
            if record.id not in self.withdrawn:
                distinct.setdefault(sameness(record), record)
        self.records = list(distinct.values())
        self.runs: dict[str, list[Record]] = {}
        self.first_judged: dict[str, Record] = {}
        self._other_names: dict[str, str] = {}
        with_answers: dict[str, list[Record]] = {}
        for run in self.of_kind("run"):
            alike = with_answers.setdefault(run.about["answers"] or run.id, [])
            self._place(run, alike)
            alike.append(run)

    def _place(self, run: Record, alike: list[Record]) -> None:
        """Put a run with its version, given the earlier runs of the same answers."""
        originals = [one for one in alike if one.id not in self.first_judged]
        of_its_name = [one for one in originals if one.name == run.name]
        is_copy = any(one.about["scores"] == run.about["scores"] for one in alike)
        if not alike or (is_copy and not of_its_name):
            self.runs.setdefault(run.name, []).append(run)
            return
        original = self.first_judged[run.id] = (of_its_name or originals)[-1]
        self.runs[original.name].append(run)
        self._other_names[run.name] = original.name

    def of_kind(self, kind: str) -> list[Record]:
        """Return the records of one kind, oldest first."""
        return [record for record in self.records if record.kind == kind]

    @cached_property
    def pin(self) -> Record | None:
        """The newest pin of a version that is still there."""
        return next((pin for pin in self.of_kind("pin")[::-1] if pin.name in self.runs), None)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The names that stand for another version."""
        names = list(self.runs)
        ends = (
            {LATEST: names[-1], BASELINE: self.pin.name if self.pin else names[0]} if names else {}
        )
        return {n: version for n, version in self._other_names.items() if n not in self.runs} | ends

    def version(self, name: object) -> str:
        """Return the version that a name stands for."""
        if not self.runs:
            raise JudgeBudgetError(f"The history {self.folder} has no version yet: record a run.")
        if (found := self.aliases.get(str(name), str(name))) not in self.runs:
            raise JudgeBudgetError(
                f"The history has no version {listing([name])}. The newest: "
                f"{listing(list(self.runs)[::-1])}."
            )
        return found

    def tries(self, version: str) -> list[tuple[Record, pd.DataFrame]]:
        """Return a table for each of a version's runs, with the scores that are the most current.

        Where a judge scored some runs again, its earlier scores of the version are left out, since
        it may have changed.
        """
        runs = self.runs[version]
        roots = [self.first_judged.get(run.id, run) for run in runs]
        tables, later = [], dict[str, set[str]]()
        for run, root in reversed(list(zip(runs, roots))):
            table, is_again = run.table(), run is not root
            judge = instruments(table)
            is_stale = judge.map(
                {
                    name: root.id in later.get(name, ()) or (name in later and not is_again)
                    for name in judge.unique()
                }
            )
            tables.append((root, table[~is_stale.astype(bool)]))
            for name in judge.unique() if is_again else ():
                later.setdefault(name, set()).add(root.id)
        by_root = {root.id: root for root in roots}
        joined = {
            id_: pd.concat([table for root, table in tables if root.id == id_], ignore_index=True)
            for id_ in by_root
        }
        return [(by_root[id_], table) for id_, table in joined.items() if len(table)]

    def labels(self) -> pd.DataFrame | None:
        """Return all labels without their texts, with the position of their `record`."""
        parts = [one.table(False).assign(record=n) for n, one in enumerate(self.of_kind("labels"))]
        return pd.concat(parts, ignore_index=True) if parts else None

    def labelled(self, other_than: Collection[str]) -> list[str]:
        """Return the versions that had labels when those were added, newest first."""
        named = {name for one in self.of_kind("labels") for name in one.about["versions"]}
        return [name for name in reversed(self.runs) if name in named and name not in other_than]

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Return the versions that these names stand for, oldest first."""
        wanted = set(map(self.version, names))
        return [name for name in self.runs if name in wanted]


def sameness(record: Record) -> tuple[str, ...]:
    """Return what is equal for two records of the same thing."""
    if record.kind in ("run", "labels"):
        return record.kind, record.name, record.sums[0]
    return (record.id,)


def instruments(table: pd.DataFrame) -> pd.Series:
    """Name each row's judge and criterion."""
    return filled(table, "judge") + "\0" + filled(table, "criterion")
