"""A criterion has one scale and one direction, in all runs, sheets and labels."""

import re

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.discrepancies import Discrepancy, marked
from judgebudget.io.measures import MEASURED
from judgebudget.io.table import Table, filled

# The column in which a sheet tells people the ends of the scale, and which of them is good.
ASKED = "score_scale"
_ASKED = re.compile(r"(\S+) \((worst|best)\) to (\S+) \((?:best|worst)\)")
# Words that say whether an answer is good. Yes and no say whether something is so.
_GOOD, _BAD = ("pass", "passed", "correct"), ("fail", "failed", "incorrect")
# The tops of the scales that judges use.
TOPS = (1, 5, 10, 100)
# A run is on a longer scale than one that ends at a top, if this share of its scores is above that.
_ABOVE = 0.25
# Fewer scores than this may well stay low on a long scale by chance.
_FEWEST = 10
# What scripts write in place of a score when a call fails.
_FAILURE_MARKS = (-1, -9, -99, -999, 99, 999, 9999)


def asked(ends: tuple[float, float] | None, lower_is_better: bool) -> str:
    """Write a scale in words that cannot be read the wrong way round."""
    if ends is None:
        return f"{'lower' if lower_is_better else 'higher'} is better"
    low, high = ("best", "worst") if lower_is_better else ("worst", "best")
    return f"{ends[0]:g} ({low}) to {ends[1]:g} ({high})"


def _parsed(texts: pd.Series) -> pd.DataFrame:
    """Undo `asked`. The ends are NaN where the text is no scale."""
    parts = texts.str.extract(_ASKED)
    low = pd.to_numeric(parts[0], errors="coerce")
    high = pd.to_numeric(parts[2], errors="coerce")
    return pd.DataFrame({"low": low, "high": high, "lower_is_better": parts[1] == "best"})


def asked_ends(labels: pd.DataFrame) -> tuple[float, float] | None:
    """Return the scale that the sheets of these labels named, if people kept to it."""
    scale = _parsed(filled(labels, ASKED).drop_duplicates())[["low", "high"]].drop_duplicates()
    if len(scale) != 1:
        return None
    low, high = scale.iloc[0]
    score = labels["score"]
    # Nothing but zeros and ones are passes and fails, whatever was asked for.
    kept = low <= score.min() and score.max() <= high and (score.max() > 1 or high == 1)
    return (float(low), float(high)) if kept else None


def passes_and_fails(table: Table, score: np.ndarray, is_label: np.ndarray) -> dict[str, object]:
    """Return the columns score and score_scale, where people wrote pass or fail.

    A pass is the good end, which is 0 where the sheet said that lower is better.
    """
    if not is_label.any() or pd.api.types.is_numeric_dtype(table.frame["score"]):
        return {}
    words = table.labels("score")
    is_word = np.append(words.categories.str.casefold().isin([*_GOOD, *_BAD]), False)[words.codes]
    # Where the judges use the same words, a direction is about those, and turns nothing round.
    if not is_word[is_label].any() or is_word[~is_label].any():
        return {}
    given = filled(table.frame, ASKED)
    lower = given.str.contains(r"\(best\) to|lower is better").to_numpy()
    scale = np.where(lower, asked((0, 1), True), asked((0, 1), False))
    return {
        "score": np.where(is_word & lower, 1 - score, score),
        ASKED: given.mask(is_word, scale).where(lambda text: text != ""),
    }


def refuse_opposite_directions(table: pd.DataFrame) -> None:
    """Refuse runs that disagree on which way is up. No setting could make their scores alike."""
    if "lower_is_better" not in table:
        return
    declared = table.assign(criterion=filled(table, "criterion")).dropna(subset="lower_is_better")
    for name, rows in declared.groupby("criterion"):
        if rows["lower_is_better"].nunique() > 1:
            lower = rows["system"][rows["lower_is_better"] == 1]
            higher = rows["system"][rows["lower_is_better"] == 0]
            if set(lower) != set(higher):
                raise JudgeBudgetError(
                    f"The runs disagree on the direction of {listing([name or 'the score'])}: "
                    f"lower is better for {listing(lower.unique())}, and higher for "
                    f"{listing(higher.unique())}. An upgrade of the tool can turn a metric round. "
                    "Make both runs with one version, or choose another with --criterion."
                )


def as_asked(table: pd.DataFrame, lower_is_better: bool) -> tuple[pd.DataFrame, list[str]]:
    """Turn round the labels that people gave the other way up, and refuse a mix of scales."""
    if ASKED not in table:
        return table, []
    scale = _parsed(filled(table, ASKED))
    score = table["score"]
    on_it = (scale["low"] <= score) & (score <= scale["high"])
    for judge, rows in scale[on_it].groupby(table["judge"].astype(str)):
        tops = sorted(rows["high"].unique())
        highest = score[table["judge"] == judge].max()
        if len(tops) > 1 or (tops == [1] and highest > 1):
            raise JudgeBudgetError(
                f"The labels of {listing([judge])} are on two scales: some were given out of "
                f"{tops[0]:g}, and others go up to {max(tops[-1], highest):g}. Keep those of one."
            )
    turned = on_it & (scale["lower_is_better"] != lower_is_better)
    if not turned.any():
        return table, []
    note = (
        f"{turned.sum():,} labels were given with the good end at the "
        f"{'top' if lower_is_better else 'bottom'}, as a pass is, and are turned round, since "
        f"{'lower' if lower_is_better else 'higher'} is better here."
    )
    return table.assign(score=score.mask(turned, scale["low"] + scale["high"] - score)), [note]


def with_unlike_scales(table: pd.DataFrame, part: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Mark a judge's scores where they are out of 5 in one `part`, say, and out of 10 in another.

    The parts are systems for a judge, and files for people. Rows whose part is NaN are left alone.
    """
    if not table["score"].max() > 1:
        return table, []
    instrument = [table[name] for name in ("judge", "criterion") if name in table]
    parts = table["score"].groupby([*instrument, part], observed=True).agg(["max", "count"])
    parts = parts[parts["count"] >= _FEWEST]["max"]
    notes = []
    for names, tops in parts.groupby(level=list(parts.index.names[:-1])):
        if names[0] == MEASURED or tops.min() not in TOPS or tops.min() == tops.max():
            continue
        rows = np.all([column == name for column, name in zip(instrument, names)], axis=0)
        short = tops.idxmin()[-1]
        long = tops.idxmax()[-1]
        scores = table["score"][rows & (part == long)].dropna()
        # Counts and costs end anywhere, and a scale at its top.
        if (scores > tops.min()).mean() >= _ABOVE and _ends_near_a_top(tops.max()):
            notes.append(
                f"The scores of {listing(names[:1])} go up to {tops.min():g} for "
                f"{listing([short])}, but to {tops.max():g} for {listing([long])}, as if on "
                "another scale. If it is one scale, give it with scale= (--scale)."
            )
            table = marked(table, [Discrepancy(str(names[-1]), notes[-1], "scale")], rows)
    return table, notes


def with_failure_marks(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Mark the scores, such as -1 or 99, that alone lie off a judge's usual scale of grades."""
    is_mark = table["score"].isin(_FAILURE_MARKS) & (table["judge"] != MEASURED)
    notes = []
    for judge in table["judge"][is_mark].unique():
        of_judge = table["judge"] == judge
        grades = table["score"][of_judge & ~is_mark].dropna()
        top = next((top for top in TOPS if grades.max() <= top), None)
        is_off = of_judge & is_mark & ~table["score"].between(0, top or np.inf)
        if top is None or grades.min() < 0 or not is_off.any():
            continue
        value = table["score"][is_off].iloc[0]
        notes.append(
            f"{listing([judge])} gave {value:g}, where all its other scores are from 0 to {top}. "
            f"If that marks a failed call, say --failed={value:g}; if it is a score, give --scale."
        )
        name = filled(table, "criterion")[is_off].iloc[0] or str(judge)
        table = marked(table, [Discrepancy(name, notes[-1], "scale")], is_off)
    return table, notes


def _ends_near_a_top(highest: float) -> bool:
    """Tell whether a score is within a fifth of the top of a usual scale, as 4 is of 5."""
    return any(0.8 * top <= highest <= top for top in TOPS)
