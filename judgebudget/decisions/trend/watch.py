"""From a history to each criterion's trend and the alarms.

They say whether small losses have added up, and the judge still sees what people see.
"""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.gate.assessment import merged_notes
from judgebudget.decisions.margins import ByCriterion, Margin, for_each_criterion
from judgebudget.decisions.standings.draws import check_margin
from judgebudget.decisions.trend import series, unwatched
from judgebudget.decisions.trend.criterion import Alarm, CriterionTrend
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.history import timeline
from judgebudget.history.catalogue import Catalogue
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import one_of
from judgebudget.io.criteria import is_spending
from judgebudget.io.measures import with_measures
from judgebudget.io.systems import by_scorer
from judgebudget.models.systems.model import SystemModel

_HONOURED = ("lower_is_better", "threshold", "repeats", "failed_as", "scale")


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
    model = model or SystemModel()
    plain = SystemModel().settings()
    others = [
        n for n, value in model.settings().items() if value != plain.get(n) and n not in _HONOURED
    ]
    if model.reference in (None, PEOPLE):  # A trend shows the judges' view and people's.
        others = [name for name in others if name != "reference"]
    if others:
        raise JudgeBudgetError(f"A trend cannot honour the model's {listing(others)}.")
    names = series.criteria(past.scores[past.scores["system"] == past.versions[-1]])
    if criterion is not None:
        names = [one_of(criterion, "criterion", names)]
    return [series.of_criterion(past, name, model, len(names) == 1) for name in names]


def fit_each(
    past: timeline.Timeline,
    criteria: list[series.Series],
    margin: ByCriterion,
    by: str | None,
    allowed: Allowances,
    rng: np.random.Generator,
) -> tuple[list[CriterionTrend], list[str]]:
    """Return the trend of each criterion against its own margin, and what they all assume."""
    sliced = by is not None and bool(one_of(by, "by", ["category"]))
    measures = [
        criterion.criterion
        for criterion in criteria
        if criterion.is_measure or is_spending(criterion.criterion)
    ]
    known = series.criteria(past.scores)
    margins, unserved = for_each_criterion(
        margin, known, measures if len(criteria) > 1 else (), "margin", Margin.parse
    )
    trends = []
    for criterion in criteria:
        version = criterion.scores["version"]
        first = criterion.scores["score"][version == version[version >= criterion.baseline].min()]
        size = margins.get(criterion.criterion, Margin(0.0)).beside(np.nan_to_num(first.mean()))
        if criterion.scale == (0, 1):
            check_margin(size, criterion.scale)
        trends.append(CriterionTrend(criterion, size, len(criteria), sliced, allowed, rng))
    stated = merged_notes({fit.series.criterion: fit.assumptions() for fit in trends})
    if len(criteria) > 1 and "" in series.criteria(past.labels):
        stated.append("Labels that name no criterion are not used.")
    return trends, [*unserved, *stated]


def alarms(
    past: timeline.Timeline, trends: list[CriterionTrend], allowed: Allowances, all_criteria: bool
) -> list[Alarm]:
    """Return the alarms that hold. If `all_criteria` are watched, one that is gone is missed."""
    raised = [alarm for fit in trends for alarm in fit.alarms(past.pinned_at)]
    if all_criteria:
        for name, (since, reason, to_do) in unwatched.of_criteria(past, allowed).items():
            message = f"The latest version cannot be compared: {reason}"
            raised.append(Alarm("unwatched", name, past.versions[since], message, to_do))
    return raised
