"""Which system each of several files is about, and which of their prompts are the same."""

from collections.abc import Sequence
from pathlib import PurePath

import pandas as pd

from judgebudget.data.formats.record import digest, text_of
from judgebudget.data.table import Table
from judgebudget.errors import JudgeBudgetError, listing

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
    named = {
        name for table in tables if "system" in table for name in table.frame["system"].unique()
    }
    judges = [set(tables[at].frame["judge"]) if "judge" in tables[at] else {None} for at in bare]
    by_other_judges = len(set().union(*judges)) == sum(map(len, judges))
    logs = any(tables[at].settings is not None for at in bare)
    if by_other_judges and len(named) <= 1 and not (logs and named):
        # They are other judges' scores of the one system.
        for at in bare if named else ():
            _rename(tables, at, next(iter(named)))
        return notes
    stems = [_stem(tables[at].name) for at in bare]
    stems = stems if len(set(stems)) == len(stems) else [folders[at] for at in bare]
    if len(set(stems)) < len(stems):
        raise JudgeBudgetError("These files name no system. Name them, as in old=PATH new=PATH.")
    for at, stem in zip(bare, stems):
        _rename(tables, at, stem)
    return notes + [f"Files that name no system are taken to be {listing(stems)}."] * bool(bare)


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
            {n: text_of(own) for n, own in (tables[at].settings or {}).items()} for at in group
        ]
        names = sorted({name for own in settings for name in own})
        differing = [name for name in names if len({own.get(name) for own in settings}) > 1]
        for at, own in zip(group, settings) if differing else ():
            ending = ", ".join(f"{name}={_short(own.get(name))}" for name in differing)
            _rename(tables, at, tables[at].frame["system"].astype("str") + f" ({ending})")
            renamed += list(tables[at].frame["system"].unique())
    said = (
        f"Runs with other settings are other systems: {listing(dict.fromkeys(renamed))}. To name "
        "them yourself, give NAME=PATH."
    )
    return [said] * bool(renamed)


def _short(value: str | None) -> str:
    return str(value) if len(str(value)) <= _LONGEST_VALUE else f"#{digest(value)[:6]}"


def pair_by_content(frame: pd.DataFrame) -> list[str]:
    """Give the same prompt the same id in all logs, in place, where their own ids have shifted.

    Other rows, such as labels, may name a prompt by its id in their own system's log, or by ours.
    """
    if "content" not in frame:
        return []
    known = frame.loc[frame["content"].notna(), ["system", "prompt", "content"]].astype(str)
    known = known.drop_duplicates()
    # The same input may be in a run twice.
    turn = known.groupby(["system", "content"]).cumcount()
    known["code"] = (
        "#" + known["content"].str[:12] + ("-" + (turn + 1).astype(str)).where(turn > 0, "")
    )
    clash = known.groupby("prompt")["code"].nunique() > 1
    prompt = frame["prompt"].astype(str)
    if not clash.any():
        frame["prompt"] = prompt.map(dict(zip(known["code"], known["prompt"]))).fillna(prompt)
        return []
    if not known.duplicated("code").any():
        return [
            f"{clash.sum():,} prompts have the same id in two logs, but another text. No "
            "text is in "
            "both, so they are paired by id."
        ]
    keys = pd.DataFrame(
        {
            "system": frame["system"].astype(str),
            "prompt": prompt,
            "content": frame["content"].astype("str"),
        }
    )
    own = keys.merge(known, how="left")["code"]
    by_id = known.groupby(["system", "prompt"], as_index=False)["code"].agg(["first", "size"])
    by_id = keys.merge(by_id, how="left")
    if len(unclear := keys["prompt"][own.isna().to_numpy() & (by_id["size"] > 1).to_numpy()]):
        raise JudgeBudgetError(
            f"The prompt {listing(unclear.unique())} is a different test in two logs of "
            "one system, "
            "so it is not clear which is meant. Name the runs, as in old=PATH new=PATH."
        )
    frame["prompt"] = own.fillna(by_id["first"]).set_axis(frame.index).fillna(prompt)
    return [
        f"{clash.sum():,} ids stand for different prompts in different logs, so prompts are paired "
        "by their content, and named by a code for it."
    ]
