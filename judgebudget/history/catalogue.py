"""What the records amount to: the versions in order, their runs, the baseline and the labels."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.history import files
from judgebudget.history.files import Record
from judgebudget.io.table import filled

LATEST, BASELINE = "latest", "baseline"
# What "latest" stands for where a candidate is held against it.
LATEST_WHOLE = "latest whole"
# A version with fewer scores than this share of the last whole one's has crashed, as in the gate.
_WHOLE = 0.95


class Catalogue:
    """The `records` that count: none that is withdrawn, and of equal ones the first.

    `runs` holds each version's, oldest version first. `first_judged` leads from the id of a run
    that was judged again to the earlier one.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.on_disk = files.scan(folder)
        withdrawals = (stored for stored in self.on_disk if stored.kind == "withdrawal")
        self.withdrawn = {id_ for stored in withdrawals for id_ in stored.about["records"]}
        distinct: dict[tuple[str, ...], Record] = {}
        for record in self.on_disk:
            if record.id not in self.withdrawn:
                distinct.setdefault(sameness(record), record)
        self.records = list(distinct.values())
        self.first_judged = _inferred_again([r for r in self.of_kind("run") if r.format == 1])
        runs: dict[str, list[Record]] = {}
        for run in self.of_kind("run"):
            original = distinct.get(("run", run.name, run.about.get("again_of", "")))
            if original:
                self.first_judged[run.id] = original
            runs.setdefault(self.first_judged.get(run.id, run).name, []).append(run)
        self.runs = {name: runs[name] for name in self._in_order_of_commits(runs)}

    def _in_order_of_commits(self, runs: Mapping[str, list[Record]]) -> list[str]:
        """Order versions by the date of their commit, and then by when they were first recorded.

        One without a date comes after all that were recorded before it. A withdrawn record keeps
        its version's place, except in format 1.
        """
        first: dict[str, Record] = {}
        for run in self.on_disk:
            if run.kind == "run" and run.name in runs and (run.format > 1 or run in runs[run.name]):
                first.setdefault(run.name, run)
        dates = {}
        newest = -math.inf
        for name, run in first.items():
            dates[name] = (
                datetime.fromisoformat(run.committed).timestamp() if run.committed else newest
            )
            newest = max(newest, dates[name])
        return sorted(dates, key=dates.__getitem__)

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
        if not self.runs:
            return {}
        names = list(self.runs)
        baseline = self.pin.name if self.pin else names[0]
        whole = baseline
        for name in names[names.index(baseline) + 1 :]:
            if self.scored(name) >= _WHOLE * self.scored(whole):
                whole = name
        others = {run.name: name for name in names for run in self.runs[name] if run.name != name}
        others = {other: name for other, name in others.items() if other not in self.runs}
        return others | {LATEST: names[-1], LATEST_WHOLE: whole, BASELINE: baseline}

    def scored(self, version: str) -> int:
        """Return the number of prompts that have a score, in the version's fullest run."""
        return max(run.about.get("scored", run.about["prompts"]) for run in self.runs[version])

    def version(self, name: object) -> str:
        """Return the version that a name stands for."""
        if not self.runs:
            raise JudgeBudgetError(f"The history {self.folder} has no version yet: record a run.")
        version = self.aliases.get(str(name), str(name))
        if version not in self.runs:
            raise JudgeBudgetError(
                f"The history has no version {listing([name])}. The newest: "
                f"{listing(list(self.runs)[::-1])}."
            )
        return version

    def tries(self, version: str) -> list[tuple[Record, pd.DataFrame]]:
        """Return a table for each of a version's runs, with the scores that are the most current.

        Where a judge scored some runs again, its earlier scores of the version are left out, since
        it may have changed.
        """
        runs = self.runs[version]
        roots = [self.first_judged.get(run.id, run) for run in runs]
        tables = []
        later = dict[str, set[str]]()
        for run, root in reversed(list(zip(runs, roots))):
            table = run.table()
            is_again = run is not root
            judge = instruments(table)
            is_stale = judge.map(
                {
                    name: root.id in later.get(name, ()) or (name in later and not is_again)
                    for name in judge.unique()
                }
            )
            tables.append((root, table[~is_stale.astype(bool)]))
            if is_again:
                for name in judge.unique():
                    later.setdefault(name, set()).add(root.id)
        by_root = {root.id: root for root in roots}
        joined = {
            id_: pd.concat([table for root, table in tables if root.id == id_], ignore_index=True)
            for id_ in by_root
        }
        return [(by_root[id_], table) for id_, table in joined.items() if len(table)]

    def labels(self, notes: bool = False) -> pd.DataFrame | None:
        """Return all labels with the position of their `record`, and no texts but any `notes`."""
        parts = []
        for position, record in enumerate(self.of_kind("labels")):
            rows = record.table(texts=False).assign(record=position)
            parts.append(rows.join(record.table().filter(["reason"])) if notes else rows)
        return pd.concat(parts, ignore_index=True) if parts else None

    def labelled(self, other_than: Collection[str]) -> list[str]:
        """Return the versions that had labels when those were added, newest first."""
        named = {name for record in self.of_kind("labels") for name in record.about["versions"]}
        return [name for name in reversed(self.runs) if name in named and name not in other_than]

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Return the versions that these names stand for, oldest first."""
        names = list(names)
        versions = set(map(self.version, [*names, LATEST_WHOLE] if LATEST in names else names))
        return [name for name in self.runs if name in versions]


def _inferred_again(runs: list[Record]) -> dict[str, Record]:
    """Tell which runs of format 1 were judged again, which its records do not say.

    That was any run with all the answers of an earlier one and other scores, under whatever name.
    """
    first_judged: dict[str, Record] = {}
    with_answers: dict[str, list[Record]] = {}
    for run in runs:
        alike = with_answers.setdefault(run.about["answers"] or run.id, [])
        originals = [earlier for earlier in alike if earlier.id not in first_judged]
        of_its_name = [earlier for earlier in originals if earlier.name == run.name]
        is_copy = any(earlier.about["scores"] == run.about["scores"] for earlier in alike)
        if alike and (of_its_name or not is_copy):
            first_judged[run.id] = (of_its_name or originals)[-1]
        alike.append(run)
    return first_judged


def as_old(name: str, aliases: Mapping[str, str]) -> str:
    """Return the name to hold a candidate against: for "latest", never that of a crashed run."""
    return LATEST_WHOLE if name == LATEST and LATEST_WHOLE in aliases else name


def sameness(record: Record) -> tuple[str, ...]:
    """Return what is equal for two records of the same thing."""
    if record.kind in ("run", "labels"):
        return record.kind, record.name, record.sums[0]
    return (record.id,)


def instruments(table: pd.DataFrame) -> pd.Series:
    """Name each row's judge and criterion."""
    return filled(table, "judge") + "\0" + filled(table, "criterion")
