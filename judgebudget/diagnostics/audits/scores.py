"""How the judges' scores agree with the reference's, and with each other's errors."""

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.diagnostics.audits import agreement, judge_ranking
from judgebudget.diagnostics.audits.panel import (
    PANEL_DRAWS,
    PANEL_ITEMS,
    PanelSummary,
    summarise_panel,
)
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.diagnostics.audits.tables import judges_table, largest_gaps, relative_efficiency
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.fitted import FitContext, evenly
from judgebudget.models.scales import Grades
from judgebudget.posterior.read import flat

_NOTE = (
    "A judge's score for an item is the mean of its calls. For kappa and the counts, that goes to "
    "the nearest grade."
)


def audit(posterior: xr.DataTree) -> JudgeAudit:
    """Audit the judges on the items that they share with the reference."""
    context = FitContext(posterior)
    if context.model is None or not len(context.data.labelled):
        raise JudgeBudgetError("An audit of judges needs a fit with scores from its reference.")
    data = context.data
    cells = context.data.cells
    means = pd.DataFrame(np.where(cells.calls > 0, cells.means, np.nan), cells.items, cells.judges)
    labels = means.pop(data.reference).dropna()
    grades = Grades.of(labels.to_numpy(), cells.scale)
    rows: dict[str, dict[str, float]] = {}
    confusion = {}
    disagreements = []
    for judge, scores in means.loc[labels.index].items():
        scores = scores.dropna()
        x = scores.to_numpy()
        y = labels[scores.index].to_numpy()
        rows[judge] = {"labels": len(x)}
        if not len(x):
            continue
        rows[judge] |= relative_efficiency(x - x.mean(), y - y.mean(), max(len(x) - 2, 1))
        rows[judge] |= agreement.figures(x, y, grades, np.ones(len(x)), np.arange(len(x)))
        confusion[judge] = agreement.confusion(x, y, grades)
        at = largest_gaps(x - y, data.width / 4)
        disagreements.append(
            pd.DataFrame({"item": scores.index[at], "judge": judge, "label": y[at], "score": x[at]})
        )
    each = np.arange(len(labels))
    ranking = judge_ranking.ranking(
        {judge: means.loc[labels.index, judge].to_numpy() for judge in means},
        judge_ranking.Labelled(labels.to_numpy(), 0 * each, np.ones(len(each)), each),
    )
    return JudgeAudit(
        judges_table(rows),
        confusion=pd.concat(confusion, names=["judge"]) if confusion else pd.DataFrame(),
        disagreements=pd.concat(disagreements or [pd.DataFrame()], ignore_index=True),
        notes=(_NOTE,),
        ranking=ranking.assign(calls=pd.Series(cells.calls.sum(axis=0), cells.judges)),
        **_panel(means, flat(context.draws["score"]))._asdict(),
    )


def _panel(means: pd.DataFrame, score: np.ndarray) -> PanelSummary:
    """Set the judges' means, [item, judge], beside draws of the reference's, [draw, item]."""
    items = evenly(len(means), PANEL_ITEMS)
    score = score[evenly(len(score), PANEL_DRAWS)][:, items]
    views = np.broadcast_to(means.to_numpy()[items], (*score.shape, means.shape[1]))
    return summarise_panel(views, score, np.zeros(means.shape[1]), means.columns)
