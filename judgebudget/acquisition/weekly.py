"""The week's labels for a history: of the recent versions, and of the baseline while it has few."""

import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from judgebudget.acquisition import sheets
from judgebudget.acquisition.sampling import fair_sample
from judgebudget.decisions.trend.people import strangers
from judgebudget.decisions.trend.series import Series
from judgebudget.errors import JudgeBudgetError, JudgeBudgetWarning, warn
from judgebudget.history import timeline
from judgebudget.history.catalogue import Catalogue
from judgebudget.io.answers import CODE, KEY, PEOPLE
from judgebudget.io.checks import whole
from judgebudget.io.instruments import ASKED
from judgebudget.io.table import filled
from judgebudget.models.systems.model import SystemModel

# A week brings about this many versions.
_RECENT = 5
# The baseline is labelled until it has as many labels as a month of later versions gets.
_ENOUGH_FOR_THE_BASELINE = 180
# Twenty answers of a week's sixty put two raters within some ten points of each other.
_SHARED = 1 / 3


def choose(
    history: str | os.PathLike[str],
    criteria: Sequence[Series],
    n: int,
    raters: Collection[str],
    rng: np.random.Generator,
) -> sheets.LabellingTask:
    """Draw answers with equal chances, so that the labels of all weeks are one fair sample.

    While the baseline has few labels, they come in pairs: its answer to a prompt, and a recent one.
    Some labelled answers come again if any of the `raters` is new, or is not yet linked to others.
    """
    judged = [criterion for criterion in criteria if not criterion.is_measure]
    if not judged:
        raise JudgeBudgetError("People do not label measures, and there is no other criterion.")
    series = min(judged, key=lambda criterion: len(criterion.labels))
    n = whole(n, "n")
    again = _for_new_raters(series, raters, int(_SHARED * n), rng)
    n -= len(again)
    rows = series.scores
    last = len(series.versions) - 1
    rows = rows[series.weight[rows["prompt"]] > 0]
    is_baselines = rows["version"] == series.baseline
    is_recent = rows["version"] > max(series.baseline, last - _RECENT)
    is_open = ~rows["answer"].isin(series.labels["answer"])
    is_changed = ~rows["answer"].isin(rows["answer"][is_baselines])
    of_baseline = rows[is_baselines & is_open].drop_duplicates("answer")
    recent = rows[is_recent & is_open & is_changed].drop_duplicates("answer")
    n_labelled = rows["answer"][is_baselines & ~is_open].nunique()
    if len(recent) and n_labelled >= _ENOUGH_FOR_THE_BASELINE:
        of_baseline = of_baseline[:0]
    recent = _sample(recent, n - min(n // 2, len(of_baseline)), rng)
    # The baseline's answers to those same prompts come first.
    is_paired = of_baseline["prompt"].isin(recent["prompt"])
    paired = _sample(of_baseline[is_paired], min(n - len(recent), len(recent)), rng)
    others = _sample(of_baseline.drop(paired.index), n - len(recent) - len(paired), rng)
    chosen = pd.concat([recent, paired, others, again])
    turn = rng.random(len(series.weight))
    chosen = chosen.iloc[np.lexsort((rng.random(len(chosen)), turn[chosen["prompt"]]))]
    return sheets.LabellingTask(_with_texts(history, series, chosen), list(map(_criterion, judged)))


def _for_new_raters(
    series: Series, raters: Collection[str], count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return answers that earlier raters labelled, by which a new rater's eye is known."""
    rater = filled(series.labels, "rater")
    unlinked = strangers(series.labels, series.baseline)
    is_new = {name.casefold() for name in raters} - {*rater.str.casefold()}
    of_linked = series.labels[~rater.isin(unlinked) & (series.labels["version"] >= series.baseline)]
    rows = series.scores[series.scores["answer"].isin(of_linked["answer"])].drop_duplicates(
        "answer"
    )
    return _sample(rows, count if unlinked or is_new else 0, rng)


def _sample(rows: pd.DataFrame, n: int, rng: np.random.Generator) -> pd.DataFrame:
    return rows.iloc[fair_sample(rows["prompt"].to_numpy(), n, rng)]


def _with_texts(
    history: str | os.PathLike[str], series: Series, chosen: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows of a sheet, with the handles and the texts that were recorded."""
    versions = np.array(series.versions, object)[chosen["version"]]
    handles = {
        "system": versions,
        "prompt": chosen["recorded_prompt"].array,
        "trial": chosen["recorded_trial"].array,
    }
    rows = pd.DataFrame(handles).assign(judge=PEOPLE, **{CODE: chosen[CODE].array})
    rows = rows.loc[:, (rows != "").any() | rows.empty]
    if CODE not in rows or rows.empty:
        return rows
    catalogue = Catalogue(Path(history).expanduser())
    runs = pd.concat(timeline.runs(catalogue, {*versions}, texts=True), ignore_index=True)
    if "text" not in runs:
        runs = runs[:0].assign(text="")
    runs = runs[runs["text"].notna()].drop_duplicates(KEY)
    texts = {name: filled(runs, name) for name in sheets.TEXTS if name in runs}
    readable = rows.merge(pd.DataFrame(texts | {CODE: filled(runs, KEY)}))
    if len(readable) < len(rows):
        warn(
            f"{len(rows) - len(readable):,} of the chosen answers were recorded without their "
            "texts, and are left out. Choose from the runs' own files, with gate --next or label."
        )
    return readable


def _criterion(series: Series) -> sheets.Criterion:
    """Describe what is asked: on the scale of the labels so far, or else on the judges'."""
    latest = series.scores[series.scores["run"] == series.scores["run"].max()]
    scores = series.labels if len(series.labels) else latest.dropna(subset="score")
    table = scores.assign(prompt=scores["answer"].astype(str), judge=PEOPLE)
    model = SystemModel(PEOPLE, lower_is_better=series.lower_is_better)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JudgeBudgetWarning)
        data = model.prepare(
            model.tidy(table.filter(["prompt", "judge", "score", ASKED])), None, ()
        )
    return sheets.Criterion.of(data)._replace(name=series.criterion)
