"""`History`: a folder that keeps a product's runs and people's labels."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.history import commits, content, files, rejudging, timeline
from judgebudget.history.catalogue import BASELINE, LATEST, LATEST_WHOLE, Catalogue, sameness
from judgebudget.history.files import Record
from judgebudget.io import checklists, sources, unread
from judgebudget.io.answers import CODE, PEOPLE
from judgebudget.io.checks import names, one_of
from judgebudget.io.columns import Schema, key
from judgebudget.io.files import Source
from judgebudget.io.systems import tidy_systems
from judgebudget.io.table import Table, filled
from judgebudget.io.tidy import plain
from judgebudget.masking import masked


class History:
    """A product's versions and people's labels, in a folder of plain files.

    No file is ever rewritten, so the folder is at home in git or a bucket, and branches merge
    without conflict. It is a source for `read_systems` and `fit`, in which "latest" and "baseline"
    stand for versions, and what `trend` watches.

    Parameters
    ----------
    folder : path
        New or empty at first.

    Examples
    --------
    >>> history = jb.History("history")
    >>> history.record("pr.jsonl", name="v12")
    'v12'
    >>> history.add_labels("labels.csv")
    60
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        files.check_folder(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"History({str(self.folder)!r})"

    def record(
        self,
        run: Source,
        name: str | None = None,
        *,
        commit: str | None = None,
        texts: bool = True,
        keep: Collection[str] = (),
        system: str | None = None,
        judged_again: bool = False,
        **reading: Any,
    ) -> str:
        """Keep a run. Recording the same one again changes nothing.

        Parameters
        ----------
        run : path, DataFrame, or a list of them
            A table or a log of one system, as for `read_systems`. Several files that repeat one
            another's prompts are several runs.
        name : str, optional
            The version. A new name is a new one, and a known name gains a run. The default is a
            code for the run.
        commit : str, optional
            The default is that of the CI job, or of the git checkout that you are in. Its date
            gives a new version its place.
        texts : bool
            Without them the record has only ids, scores, and codes by which labels still join.
        keep : collection of str
            Further columns to keep among the texts. Any other that holds words is left out.
        system : str, optional
            The one to record, where the run has several.
        judged_again : bool
            The run is the named version's `answers`, scored anew, and so no further try. A run
            with texts shows that by itself.
        **reading
            `failed`, `columns`, `encoding`, `decimal`, `judges`, `criteria` and `values`, as in
            `read_systems`.

        Returns
        -------
        str
            The version.
        """
        if judged_again:
            if name is None:
                raise JudgeBudgetError("Say which version was judged again, with name= (--name).")
            name = Catalogue(self.folder).version(name)
        elif name is not None and str(name).strip() in (LATEST, LATEST_WHOLE, BASELINE, ""):
            raise JudgeBudgetError(
                f"A version cannot be named {name!r}: give it its own name, or say that it was "
                "judged again (--judged-again)."
            )
        parts = _of_one_system(_read(run, _as_it_is, **reading), system)
        kept = _kept(keep, parts, texts)
        runs = list(content.runs_of(parts))
        if judged_again:
            catalogue = Catalogue(self.folder)
            runs = [
                (rejudging.with_their_answers(r, catalogue, str(name)), notes) for r, notes in runs
            ]
        records = [content.of_run(rows, texts, kept, notes) for rows, notes in runs]
        code = files.checksum(records[0].lines[0])[:8]
        version = f"run-{code}" if name is None else masked(str(name))
        for (rows, _), record in zip(runs, records):
            original = rejudging.original_of(rows, Catalogue(self.folder), version, judged_again)
            record.about["again_of"] = original
            is_new = self._add("run", version, commit, record).sums[0] != original
            if original and is_new and not judged_again:
                warn(
                    f"These are the answers of {listing([version])}, so they count as that version "
                    "judged again, and as no further try."
                )
        _warn_if_crashed(Catalogue(self.folder), version)
        return version

    def answers(self, name: str = BASELINE) -> pd.DataFrame:
        """Return a version's answers, to be judged again.

        Parameters
        ----------
        name : str

        Returns
        -------
        DataFrame
            A row for each answer, with its prompt, its texts if they were kept, and its code.
        """
        catalogue = Catalogue(self.folder)
        table = rejudging.answers_of(catalogue, catalogue.version(name))
        return table.drop(columns=["content", "positional"], errors="ignore")

    def add_labels(
        self,
        labels: Source,
        *,
        commit: str | None = None,
        texts: bool = True,
        keep: Collection[str] = (),
        **reading: Any,
    ) -> int:
        """Keep people's labels. They join their answers by content, whenever those are recorded.

        Parameters
        ----------
        labels : path, DataFrame, or a list of them
            A filled sheet, a page's download, or any table with the columns prompt, text and score.
        commit, texts, keep, **reading
            As in `record`.

        Returns
        -------
        int
            The number of labels.
        """
        parts = _read(labels, _by_people, **reading)
        rows = pd.concat([rows for _, rows in parts], ignore_index=True)
        runs = list(timeline.runs(Catalogue(self.folder)))
        record = content.of_labels(rows, runs, texts, _kept(keep, parts, texts))
        self._add("labels", "", commit, record)
        waiting = record.about["labels"] - record.about["placed"]
        if waiting > 0:
            warn(
                f"{waiting:,} labels are of answers that no recorded run has. They are kept, and "
                "will count once one has."
            )
        return int(record.about["labels"])

    def pin(self, name: str) -> None:
        """Make a version the baseline. Until then it is the first.

        Parameters
        ----------
        name : str
        """
        catalogue = Catalogue(self.folder)
        version = catalogue.version(name)
        newest = catalogue.records[-1]
        if (newest.kind, newest.name) != ("pin", version):
            files.write(self.folder, "pin", version, commits.current(), {})

    def withdraw(self, name: str) -> int:
        """Take back a mistake. Its files stay, and no longer count.

        Parameters
        ----------
        name : str
            The name that runs were recorded under, or the id of any one of the `records`.

        Returns
        -------
        int
            The number of records that are withdrawn.
        """
        catalogue = Catalogue(self.folder)
        name = catalogue.version(name) if name in (LATEST, BASELINE) else str(name)
        named = [
            record
            for record in catalogue.on_disk
            if record.id not in catalogue.withdrawn
            and (record.id == name or (record.kind, record.name) == ("run", name))
            and record.kind != "withdrawal"
        ]
        if not named:
            raise JudgeBudgetError(f"The history has no version or record {listing([name])}.")
        alike = set(map(sameness, named))
        if len(catalogue.runs) > 1:
            baseline = catalogue.version(BASELINE)
            if all(sameness(run) in alike for run in catalogue.runs[baseline]):
                raise JudgeBudgetError(
                    f"{listing([baseline])} is the baseline. Pin another version first (--pin)."
                )
        ids = [record.id for record in catalogue.on_disk if sameness(record) in alike]
        files.write(self.folder, "withdrawal", name, commits.current(), {"records": ids})
        return len(named)

    def versions(self) -> pd.DataFrame:
        """List the versions, oldest first.

        Returns
        -------
        DataFrame
            Columns name, time, commit, runs, judged_again, prompts, judges and baseline.
        """
        catalogue = Catalogue(self.folder)
        rows = []
        for name, runs in catalogue.runs.items():
            again = sum(run.id in catalogue.first_judged for run in runs)
            judges = dict.fromkeys(judge for run in runs for judge in run.about["judges"])
            prompts = max(run.about["prompts"] for run in runs)
            first = runs[0]
            is_baseline = name == catalogue.aliases[BASELINE]
            counts = len(runs) - again, again, prompts
            rows.append((name, first.time, first.commit, *counts, ", ".join(judges), is_baseline))
        columns = [
            "name",
            "time",
            "commit",
            "runs",
            "judged_again",
            "prompts",
            "judges",
            "baseline",
        ]
        return _with_times(pd.DataFrame(rows, columns=columns))

    def records(self) -> pd.DataFrame:
        """List every record, oldest first.

        Returns
        -------
        DataFrame
            Columns id, kind ("run", "labels", "pin" or "withdrawal"), name, time, commit and
            withdrawn.
        """
        catalogue = Catalogue(self.folder)
        rows = [
            (
                record.id,
                record.kind,
                record.name,
                record.time,
                record.commit,
                record.id in catalogue.withdrawn,
            )
            for record in catalogue.on_disk
        ]
        columns = ["id", "kind", "name", "time", "commit", "withdrawn"]
        return _with_times(pd.DataFrame(rows, columns=columns))

    def _add(self, kind: str, name: str, commit: str | None, new: content.Content) -> Record:
        """Write a record, unless the same one counts already."""
        same = kind, name, files.checksum(new.lines[0])
        known = (stored for stored in Catalogue(self.folder).records if sameness(stored) == same)
        record = next(known, None)
        if record:
            return record
        commit = commit or commits.current()
        date = commits.date_of(commit)
        return files.write(self.folder, kind, name, commit, new.about, new.lines, date)


def _warn_if_crashed(catalogue: Catalogue, version: str) -> None:
    whole = catalogue.version(LATEST_WHOLE)
    if version == catalogue.version(LATEST) != whole:
        warn(
            f"{listing([version])} has scores for {catalogue.scored(version):,} prompts, and "
            f"{listing([whole])} for {catalogue.scored(whole):,}, so its run seems to have "
            f"crashed. Candidates are held against {listing([whole])} until you record a whole "
            "run, or pin this one."
        )


def _read(
    source: Source,
    prepare: Any,
    *,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    judges: Collection[str] = (),
    criteria: Collection[str] = (),
    values: Mapping[str, float] | None = None,
) -> list[tuple[Table, pd.DataFrame]]:
    """Return each file's table, and its tidy rows."""
    schema = Schema("systems", columns or {}, names(judges), names(criteria))
    tables: list[Table] = []
    for name, part in sources.named_parts(source):
        tables += sources.open_part(part, name, schema, encoding, decimal)[0]
    parts = []
    for table in tables:
        rows = plain(tidy_systems(prepare(table), failed=failed, values=values))
        if "prompt" not in rows:
            raise JudgeBudgetError(
                "A history needs a column prompt: name it with columns= (--column)."
            )
        rows, notes = checklists.as_shares(sources.of_named(rows, schema, tables))
        if "cluster" not in schema.mapping:
            rows, of_clusters = unread.with_clusters(rows)
            notes += of_clusters
        for note in notes:
            warn(note)
        parts.append((replace(table, notes=(*table.notes, *notes)), rows))
    return parts


def _of_one_system(
    parts: list[tuple[Table, pd.DataFrame]], system: str | None
) -> list[tuple[Table, pd.DataFrame]]:
    """Keep the rows of the system that is named. Without a name, each file must have only one."""
    if system is not None:
        one_of(system, "system", {name: None for _, rows in parts for name in rows["system"]})
        parts = [(table, rows[rows["system"] == system]) for table, rows in parts]
    for table, rows in parts:
        systems = rows["system"].unique()
        if len(systems) > 1:
            raise JudgeBudgetError(
                f"A run is of one system, and {table.name} has {listing(systems)}. Pick one with "
                "system= (--system).",
                ["--system", systems[0]],
            )
    return [(table, rows) for table, rows in parts if len(rows)]


def _kept(keep: Collection[str], parts: list[tuple[Table, pd.DataFrame]], texts: bool) -> list[str]:
    """Check the further columns that are to be kept."""
    if keep and not texts:
        raise JudgeBudgetError("keep= (--keep) names texts, and no texts are to be kept.")
    columns = dict.fromkeys(name for _, rows in parts for name in rows)
    return [one_of(name, "column", columns) for name in ([keep] if isinstance(keep, str) else keep)]


def _as_it_is(table: Table) -> Table:
    return table


def _by_people(table: Table) -> Table:
    """Take every row for a label, and any other judge than `human` for a rater's name.

    Only a table that is no sheet, and has both, holds judges' scores too.
    """
    judge = filled(table.frame, "judge")
    is_human = judge.map(key) == PEOPLE
    named = judge.where(~is_human & (judge != ""))
    frame = table.frame.assign(judge=PEOPLE, rater=table.frame.get("rater", named))
    if CODE not in table and is_human.any() and named.notna().any():
        warn(f"In {table.name}, the rows of {listing(named.dropna().unique())} are no labels.")
        frame = frame[named.isna()]
    return table.with_frame(frame)


def _with_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=pd.to_datetime(table["time"], format="ISO8601", utc=True))
