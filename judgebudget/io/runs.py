"""Which system each of several files is about."""

from collections.abc import Sequence
from pathlib import PurePath

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.answers import CODE, NO_SYSTEM, PEOPLE
from judgebudget.io.formats.record import digest, text_of
from judgebudget.io.table import Table

# A setting whose value is longer than this is named by a code.
_LONGEST_VALUE = 24


def name_systems(
    tables: list[Table], given: Sequence[str | None], folders: Sequence[str]
) -> list[str]:
    """Give the tables their systems, in place, and return what is to be said of that.

    A name is `given` by the user, or by the log with whatever tells its run from the others, or
    else it is the file's own; where files have one name, that of their `folders`.
    """
    for at, (table, name) in enumerate(zip(tables, given)):
        if name is not None:
            several = "system" in table and table.frame["system"].nunique() > 1
            _rename(
                tables, at, f"{name}/" + table.frame["system"].astype("str") if several else name
            )
    free = [at for at, name in enumerate(given) if name is None]
    notes = _tell_runs_apart(
        tables, [at for at in free if tables[at].settings and "system" in tables[at]]
    )
    bare = [at for at in free if "system" not in tables[at] and "item" not in tables[at]]
    labels = [at for at in bare if _known_by_content(tables[at])]
    if not all(map(_known_by_content, tables)) or all(CODE in table for table in tables):
        bare = [at for at in bare if at not in labels]
        for at in labels:
            _rename(tables, at, NO_SYSTEM)
    if not bare:
        return notes
    named = {
        name for table in tables if "system" in table for name in table.frame["system"].unique()
    }
    judges = [set(tables[at].frame["judge"]) if "judge" in tables[at] else {None} for at in bare]
    by_other_judges = len(set().union(*judges)) == sum(map(len, judges))
    logs = any(tables[at].settings is not None for at in bare)
    if by_other_judges and len(named) <= 1 and not (logs and named):
        # They are other judges' scores of the one system.
        if named:
            for at in bare:
                _rename(tables, at, next(iter(named)))
        return notes
    stems = [_stem(tables[at].name) for at in bare]
    if len(set(stems)) != len(stems):
        stems = [folders[at] for at in bare]
    if len(set(stems)) < len(stems):
        raise JudgeBudgetError("These files name no system. Name them, as in old=PATH new=PATH.")
    for at, stem in zip(bare, stems):
        _rename(tables, at, stem)
    return [*notes, f"Files that name no system are taken to be {listing(stems)}."]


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
    said = (
        f"Runs with other settings are other systems: {listing(dict.fromkeys(renamed))}. To name "
        "them yourself, give NAME=PATH."
    )
    return [said] * bool(renamed)


def _short(value: str | None) -> str:
    return str(value) if len(str(value)) <= _LONGEST_VALUE else f"#{digest(value)[:6]}"
