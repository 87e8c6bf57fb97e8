"""Which items and judges a fit is about."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import names, one_of, within_limit
from judgebudget.io.columns import Schema
from judgebudget.io.facts import facts_of, set_facts
from judgebudget.io.files import Source, open_table
from judgebudget.io.tidy import tidy_items

# This many judges with fewer rows than this each are a crowd: little can be learned of any one.
_CROWD, _LITTLE = 20, 30
# Among more judges than this, only one with a hundredth of all rows keeps a name.
_MANY_JUDGES = 50


def items_table(items: Source | Iterable[str] | None) -> pd.DataFrame | None:
    """Return the items as a tidy table; a plain list of ids will do."""
    if items is None:
        return None
    if isinstance(items, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        items = pd.DataFrame({"item": list(items)})
    return tidy_items(open_table(items, Schema("items")))  # type: ignore[arg-type]


def used(column: pd.Series) -> set[str]:
    """Return the ids that occur in a categorical column."""
    known = column.cat.categories
    return set(known[np.bincount(column.array.codes, minlength=len(known)) > 0])


def item_ids(items: pd.DataFrame | None, *columns: pd.Series) -> pd.Index:
    """Return the items table's ids in its order, or else the data's ids, sorted."""
    seen = set().union(*map(used, columns))
    if items is None:
        return pd.Index(sorted(seen), dtype="str")
    lacking = seen - set(items["item"])
    if lacking:
        raise JudgeBudgetError(f"The items table lacks {listing(sorted(lacking))}.")
    return pd.Index(items["item"])


def warn_if_look_alike(what: str, ids: pd.Index) -> None:
    """Warn of names that differ only in their Unicode form, or by a no-break space."""
    if ids.str.isascii().all():
        return
    alike = ids[ids.str.normalize("NFKC").duplicated(keep=False)]
    if len(alike):
        warn(
            f"The {what} {', '.join(ascii(name[:80]) for name in alike[:6])} differ only in their "
            f"Unicode form or kind of space, and are taken as different {what}."
        )


def warn_if_alike(what: str, ids: pd.Index) -> None:
    """Warn of names that differ only in case, spaces or marks, which may be typing errors."""
    warn_if_look_alike(what, ids)
    # Marks between digits tell versions apart, as in 3.5 and 35.
    bare = ids.str.casefold().str.replace(r"(?<!\d)[\s._-]+|[\s._-]+(?!\d)", "", regex=True)
    alike = ids[bare.duplicated(keep=False)]
    if len(alike):
        warn(
            f"The {what} {listing(alike)} differ only in case or punctuation, "
            f"and are taken as different {what}."
        )


def as_one_judge(table: pd.DataFrame, raters: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Give several raters' rows to one judge, and return its name too."""
    for rater in raters:
        one_of(rater, "reference", used(table["judge"]))
    name = " + ".join(raters)
    judge = table["judge"].astype("str")
    merged = table.assign(judge=judge.mask(judge.isin(raters), name).astype("category"))
    failed = pd.Series(facts_of(table).failed, dtype=int)
    by_judge = failed.groupby(failed.index.where(~failed.index.isin(raters), name)).sum()
    set_facts(merged, failed=by_judge.to_dict())
    return merged, name


def pool_crowd(table: pd.DataFrame, kept: Iterable[Any]) -> pd.DataFrame:
    """Take many judges who each judged little as the one judge "crowd", and say so."""
    known = table["judge"].cat.categories
    count = np.bincount(table["judge"].array.codes, minlength=len(table["judge"].cat.categories))
    least = _LITTLE if np.count_nonzero(count) <= _MANY_JUDGES else max(_LITTLE, len(table) / 100)
    light = (count > 0) & (count < least) & ~known.isin([str(name) for name in kept])
    if light.sum() < _CROWD:
        return table
    codes, merged = pd.factorize(known.where(~light, "crowd"))
    pooled = table.assign(
        judge=pd.Categorical.from_codes(codes[table["judge"].array.codes], merged)
    )
    failed = pd.Series(facts_of(table).failed, dtype=int)
    named = failed.index.isin(known[~light & (count > 0)])
    note = (
        f"{light.sum():,} judges with under {least:,.0f} rows each are taken as one judge, 'crowd'."
    )
    by_judge = failed.groupby(failed.index.where(named, "crowd")).sum()
    set_facts(pooled, failed=by_judge.to_dict(), notes=[*facts_of(table).notes, note])
    return pooled


def judge_ids(seen: Iterable[str], more: Iterable[str], reference: Any) -> pd.Index:
    """Return the judges, sorted, having checked that the reference is one of them."""
    judges = pd.Index(sorted({*seen, *map(str, more)}), dtype="str")
    within_limit("judges", len(judges), "Merge some of them.")
    warn_if_alike("judges", judges)
    lacking = [name for name in names(reference or ()) if name not in judges]
    if lacking:
        raise JudgeBudgetError(
            f"The reference {listing(lacking)} is not among the judges: {listing(judges)}. "
            "Several raters who are the reference together must all have its name, or for "
            "systems be listed."
        )
    return judges


def positions(column: pd.Series, index: pd.Index) -> np.ndarray:
    """Return where each id of a categorical column stands in `index`."""
    return index.get_indexer(column.cat.categories)[column.array.codes]


def failures(table: pd.DataFrame, judges: pd.Index) -> np.ndarray:
    """Return each judge's count of failed calls."""
    return np.array([facts_of(table).failed.get(judge, 0) for judge in judges])


def unit(name: str, values: np.ndarray) -> float:
    """Return the sd by which a covariate is standardised."""
    if np.ptp(values) > 0:
        return float(values.std())
    warn(f"The covariate {name!r} has one value throughout, so it can explain nothing.")
    return 1.0


def criterion_of(table: pd.DataFrame) -> str:
    """Return the name of the table's one criterion, or ""."""
    named: Any = table["criterion"].dropna() if "criterion" in table else ()
    return str(named.iloc[0]) if len(named) else facts_of(table).criterion
