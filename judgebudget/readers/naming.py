"""Which system each of several files is about, and which judge it is by."""

from pathlib import PurePath

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.answers import CODE, NO_SYSTEM, PEOPLE
from judgebudget.io.formats.record import digest, text_of
from judgebudget.io.table import Table

# A setting whose value is longer than this is named by a code.
_LONGEST_VALUE = 24


def name_systems(tables: list[Table]) -> list[str]:
    """Give the tables their systems, in place, and return the notes.

    The name is the one that the user gave; or the log's, with whatever tells its run from the
    others; or else the file's own; or, where files have one name, that of their folders.
    """
    unnamed = []
    for at, table in enumerate(tables):
        if table.given_name is None:
            unnamed.append(at)
        elif "system" in table and table.frame["system"].nunique() > 1:
            _rename(tables, at, f"{table.given_name}/" + table.frame["system"].astype("str"))
        else:
            _rename(tables, at, table.given_name)
    logs = [at for at in unnamed if tables[at].settings and "system" in tables[at]]
    notes = _tell_runs_apart(tables, logs)

    bare = [at for at in unnamed if "system" not in tables[at] and "item" not in tables[at]]
    has_runs = not all(map(_known_by_content, tables))
    if has_runs or all(CODE in table for table in tables):
        labels = [at for at in bare if _known_by_content(tables[at])]
        for at in labels:
            _rename(tables, at, NO_SYSTEM)
        bare = [at for at in bare if at not in labels]
    if bare:
        notes += _name_by_file(tables, bare)
    return notes


def _name_by_file(tables: list[Table], bare: list[int]) -> list[str]:
    """Name the tables at the positions `bare`, which say nothing of their system."""
    systems = {
        name for table in tables if "system" in table for name in table.frame["system"].unique()
    }
    judges = [set(tables[at].frame["judge"]) if "judge" in tables[at] else {None} for at in bare]
    share_no_judge = len(set().union(*judges)) == sum(map(len, judges))
    has_logs = any(tables[at].is_log for at in bare)
    if share_no_judge and len(systems) <= 1 and not (has_logs and systems):
        # They are other judges' scores of the one system.
        if systems:
            for at in bare:
                _rename(tables, at, next(iter(systems)))
        return []

    names = [_stem(tables[at].name) for at in bare]
    if len(set(names)) < len(names):
        names = [tables[at].folder for at in bare]
    if len(set(names)) < len(names):
        raise JudgeBudgetError("These files name no system. Name them, as in old=PATH new=PATH.")
    for at, name in zip(bare, names):
        _rename(tables, at, name)
    return [f"Files that name no system are taken to be {listing(names)}."]


def _known_by_content(table: Table) -> bool:
    """Tell whether a table holds only labels that say themselves which answer they are about."""
    if CODE in table:
        return True
    return "text" in table and "judge" in table and set(table.frame["judge"]) == {PEOPLE}


def _stem(name: str) -> str:
    return PurePath(name.removesuffix(".gz")).stem


def _rename(tables: list[Table], at: int, system: object) -> None:
    tables[at] = tables[at].with_frame(tables[at].frame.assign(system=system))


def _tell_runs_apart(tables: list[Table], logs: list[int]) -> list[str]:
    """Add to a system's name the settings in which its runs of one task differ."""
    runs: dict[object, list[int]] = {}
    for at in logs:
        frame = tables[at].frame
        task = frame["task"].iloc[0] if "task" in frame else None
        runs.setdefault((frozenset(frame["system"]), task), []).append(at)
    renamed: list[str] = []
    for group in runs.values():
        settings = [
            {n: text_of(value) for n, value in (tables[at].settings or {}).items()} for at in group
        ]
        names = sorted({name for of_run in settings for name in of_run})
        differing = [name for name in names if len({of_run.get(name) for of_run in settings}) > 1]
        if differing:
            for at, of_run in zip(group, settings):
                ending = ", ".join(f"{name}={_short(of_run.get(name))}" for name in differing)
                _rename(tables, at, tables[at].frame["system"].astype("str") + f" ({ending})")
                renamed += list(tables[at].frame["system"].unique())
    if not renamed:
        return []
    return [
        f"Runs with other settings are other systems: {listing(dict.fromkeys(renamed))}. To name "
        "them yourself, give NAME=PATH."
    ]


def _short(value: str | None) -> str:
    return str(value) if len(str(value)) <= _LONGEST_VALUE else f"#{digest(value)[:6]}"


def name_judges(tables: list[Table]) -> list[str]:
    """Name a judge for its file, where files without that column score the same answers."""
    bare = [
        at
        for at, table in enumerate(tables)
        if "judge" not in table
        and {"system", "prompt"} <= {*table.frame}
        and (table.wide[0] == "criterion" if table.wide else "score" in table)
    ]
    cells = [tables[at].frame[["system", "prompt"]].astype(str).drop_duplicates() for at in bare]
    if all(tables[at].given_name for at in bare):  # They are tries, and so by one judge.
        return []
    if len(bare) > 1 and not pd.concat(cells).duplicated().any():
        return []
    names = [tables[at].name.partition(".")[0] for at in bare]
    for at, name in zip(bare, names):
        tables[at] = tables[at].with_frame(tables[at].frame.assign(judge=name))
    return [f"Files with no column judge are taken to be by the judges {listing(names)}."]
