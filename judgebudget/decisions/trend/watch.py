"""`trend`: whether small losses have added up, and the judge still sees what people see."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.gate.assessment import allowances, said_once
from judgebudget.decisions.margins import ByCriterion, Margin, for_each_criterion
from judgebudget.decisions.standings.draws import check_margin
from judgebudget.decisions.trend import series, unwatched
from judgebudget.decisions.trend.criterion import Alarm, CriterionTrend
from judgebudget.decisions.trend.result import Trend
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import generator, one_of
from judgebudget.io.criteria import is_spending
from judgebudget.io.measures import with_measures
from judgebudget.io.records import timeline
from judgebudget.io.records.catalogue import Catalogue
from judgebudget.io.systems import by_scorer
from judgebudget.models.systems.model import SystemModel
from judgebudget.posterior.write import labels, sampled

_HONOURED = ("lower_is_better", "threshold", "repeats", "failed_as", "scale")


def trend(
    history: str | os.PathLike[str],
    margin: ByCriterion = 0.0,
    *,
    model: SystemModel | None = None,
    criterion: str | None = None,
    measures: Collection[str] = (),
    by: str | None = None,
    max_missing: float | None = None,
    accept: Collection[str] = (),
    random_seed: int | np.random.Generator | None = None,
) -> Trend:
    """Fit the level over a history's versions, and raise any of four alarms.

    - "decay": the judges see a loss beyond the margin, against some version since the baseline.
    - "people_disagree": people's labels show a loss against the baseline, and the judges do not.
    - "judge_changed": answers that were judged before now score otherwise, or another judge has
      too few answers in common with the last.
    - "unwatched": the latest version cannot be compared with those before it.

    Their error rates are for a whole history that is looked at after every version.

    Parameters
    ----------
    history : History or path
    margin : float or mapping
        A loss that you can accept, in the judges' units, as for `gate`.
    model : SystemModel, optional
        Says what is asked, by `lower_is_better`, `threshold`, `repeats`, `failed_as` and `scale`.
    criterion : str, optional
        Watch only this one.
    measures : collection of str, optional
        As in `read_systems`.
    by : {"category"}, optional
        Watch each category for decay too, within the same error rate.
    max_missing, accept
        As in `gate`. A criterion that is accepted may be gone.
    random_seed : int or Generator, optional
        Seeds the draws. The alarm "decay" does not rest on any.

    Returns
    -------
    Trend

    Examples
    --------
    >>> watch = jb.trend(jb.History("history"), margin=0.02, random_seed=1)
    >>> summary = watch.to_markdown()
    """
    past = read(history, measures)
    criteria = criteria_of(past, model, criterion)
    allowed = allowances(max_missing, accept)
    return of_series(past, criteria, margin, criterion, by, allowed, generator(random_seed))


def read(history: str | os.PathLike[str], measures: Collection[str] = ()) -> timeline.Timeline:
    """Return a history's tables, with a criterion for each scorer and measure."""
    past = timeline.read(Catalogue(Path(history).expanduser()))
    scores = by_scorer(past.scores) if past.labels.empty or measures else past.scores
    if measures:
        runs = [
            with_measures(run, measures).assign(
                **{name: run[name].iloc[0] for name in ("run", "attempt")}
            )
            for _, run in scores.groupby("run")
        ]
        scores = pd.concat(runs, ignore_index=True)
    return past._replace(scores=scores)


def criteria_of(
    past: timeline.Timeline, model: SystemModel | None, criterion: str | None
) -> list[series.Series]:
    """Return each criterion that the latest version has, or the one that is named."""
    model, plain = model or SystemModel(), SystemModel().settings()
    others = [
        n for n, value in model.settings().items() if value != plain.get(n) and n not in _HONOURED
    ]
    if model.reference in (None, PEOPLE):  # A trend shows the judges' view and people's.
        others = [name for name in others if name != "reference"]
    if others:
        raise JudgeBudgetError(f"A trend cannot honour the model's {listing(others)}.")
    names = series.criteria(past.scores[past.scores["system"] == past.versions[-1]])
    names = names if criterion is None else [one_of(criterion, "criterion", names)]
    return [series.of_criterion(past, name, model, len(names) == 1) for name in names]


def of_series(
    past: timeline.Timeline,
    criteria: list[series.Series],
    margin: ByCriterion,
    only: str | None,
    by: str | None,
    allowed: Allowances,
    rng: np.random.Generator,
) -> Trend:
    """Return the trend of these criteria. With `only` one asked for, no other is missed."""
    sliced = by is not None and bool(one_of(by, "by", ["category"]))
    measures = [one.criterion for one in criteria if one.is_measure or is_spending(one.criterion)]
    known = series.criteria(past.scores)
    margins, unserved = for_each_criterion(
        margin, known, measures if len(criteria) > 1 else (), "margin", Margin.parse
    )
    trends = []
    for one in criteria:
        version = one.scores["version"]
        first = one.scores["score"][version == version[version >= one.baseline].min()]
        size = margins.get(one.criterion, Margin(0.0)).beside(np.nan_to_num(first.mean()))
        if one.scale == (0, 1):
            check_margin(size, one.scale)
        trends.append(CriterionTrend(one, size, len(criteria), sliced, rng))
    alarms = [alarm for one in trends for alarm in one.alarms(past.pinned_at, allowed)]
    gone = {} if only else unwatched.of_criteria(past, allowed)
    for name, (since, message, to_do) in gone.items():
        message = f"The latest version cannot be compared: {message}"
        alarms.append(Alarm("unwatched", name, past.versions[since], message, to_do))
    stated = said_once({one.series.criterion: one.assumptions() for one in trends})
    if len(criteria) > 1 and series.criteria(past.labels)[:1] == [""]:
        stated.append("Labels that name no criterion are not used.")
    return Trend(
        details=pd.DataFrame(alarms, columns=Alarm._fields),
        versions=pd.concat([one.versions() for one in trends], ignore_index=True),
        changes=pd.concat([one.changes() for one in trends], ignore_index=True),
        posterior=_posterior(trends, past.versions),
        findings=tuple(dict.fromkeys(text for one in trends for text in one.findings())),
        assumptions=(*unserved, *stated, *past.notes),
        baseline=past.baseline,
        latest=past.versions[-1],
        observed={
            (one.series.criterion, view): data
            for one in trends
            for view, data in (("level", one.data), ("gap", one.people and one.people.data))
            if data
        },
    )


def _posterior(trends: list[CriterionTrend], versions: list[str]) -> xr.DataTree:
    draws = {"level": [one.level for one in trends], "change": [one.change for one in trends]}
    if any(one.people for one in trends):
        draws["people_difference"] = [
            one.people.difference if one.people else one.level * np.nan for one in trends
        ]
    values = {name: np.stack(parts, axis=-1)[None] for name, parts in draws.items()}
    names = [one.series.criterion for one in trends]
    coords = xr.Dataset(coords={"version": labels(versions), "criterion": labels(names)})
    dims = dict.fromkeys(values, ("version", "criterion"))
    return xr.DataTree.from_dict({"posterior": sampled(values, dims, coords)})
