"""How the judges' verdicts agree with the reference's, battle by battle."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.diagnostics.audits import agreement, judge_ranking
from judgebudget.diagnostics.audits.panel import PANEL_DRAWS, PanelSummary, summarise_panel
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.diagnostics.audits.tables import (
    judges_table,
    largest_gaps,
    raters_table,
    relative_efficiency,
)
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.comparisons import battles, record
from judgebudget.models.comparisons.design import ItemDesign, Verdicts
from judgebudget.models.fitted import FitContext, evenly
from judgebudget.models.scales import Grades
from judgebudget.posterior.read import flat, group

_OUTCOMES = Grades(np.array([0, 0.5, 1]), passes=False)
_DECISIVE = Grades(np.array([0.0, 1.0]), passes=True)
_WORDS = {"0": "loss", "0.5": "tie", "1": "win"}
_NOTE = (
    "A win is one of the system whose name sorts first. Sensitivity and specificity leave out the "
    "battles that either side called a tie."
)
_NO_BATTLES = (
    "To see each judge's verdicts beside the reference's, add a column prompt that says which of "
    "them are on the same battle."
)


def audit(posterior: xr.DataTree) -> JudgeAudit:
    """Audit the judges as a panel, and battle by battle where the verdicts allow it."""
    context = FitContext(posterior)
    stored = group(posterior, "verdicts")
    if context.model is None or not context.data.regressed:
        raise JudgeBudgetError("An audit of judges on pairs needs a reference, and another judge.")
    if "prompt_code" in stored:
        by_battle = _by_battle(context, stored)
    else:
        by_battle = JudgeAudit(judges_table({}), notes=(_NO_BATTLES,))
    return replace(by_battle, **_panel(context)._asdict())


def _panel(context: FitContext) -> PanelSummary:
    """Set each judge's view of the items, less its biases, beside their quality."""
    data = context.data
    draws = context.draws
    some = evenly(draws.sizes["chain"] * draws.sizes["draw"], PANEL_DRAWS)
    # Up to format 3 of the posterior, every judge saw quality itself.
    view = draws.get("shared_view", draws["quality"]) * draws["sharpness"] + draws.get("quirk", 0)
    views = flat(view.transpose("chain", "draw", "item_id", "judge"))[some]
    # A verdict tells p (1 - p) about each of its two items.
    p = expit(data.logits({name: a.mean(axis=(0, 1)) for name, a in context.thinned().items()}))
    information = np.bincount(
        data.rows.judge, 2 * data.rows.weight * p * (1 - p), len(data.trusted)
    )
    views[..., information == 0] = np.nan
    noise = views.shape[1] / np.maximum(information, 1e-9)
    others = ~data.trusted
    quality = flat(draws["quality"])[some]
    return summarise_panel(views[..., others], quality, noise[others], data.design.judges[others])


def _by_battle(context: FitContext, stored: xr.Dataset) -> JudgeAudit:
    """Audit the judges on the battles that they share with the reference."""
    verdicts, columns = record.restored(stored)
    table = _oriented(context.data.design, verdicts, columns)
    is_reference = context.data.trusted[verdicts.judge]
    people = table[is_reference]
    about = table.drop(columns=["judge", "score"]).groupby("battle").first()
    labels = people.groupby("battle")["score"].mean()
    rows: dict[str, dict[str, float]] = {}
    confusion = {}
    disagreements = []
    for judge, of_judge in table[~is_reference].groupby("judge"):
        scores = of_judge.groupby("battle")["score"].mean()
        shared = scores.index.isin(labels.index)
        if not shared.any():
            rows[judge] = {"labels": 0}
            continue
        x = scores[shared].to_numpy()
        y = labels[scores.index[shared]].to_numpy()
        battle = about.loc[scores.index[shared]]
        weight = agreement.raking_weights([scores.to_numpy()], shared, np.ones(len(x)))
        rows[judge] = _figures(x, y, weight, battle)
        counts = agreement.confusion(x, y, _OUTCOMES)
        confusion[judge] = counts.rename(index=_WORDS, columns=_WORDS)
        at = largest_gaps(x - y, 0.5)
        disagreements.append(battle.iloc[at].assign(judge=judge, label=y[at], score=x[at]))
    raters = []
    if "rater" in columns:
        named = people.assign(rater=columns["rater"][is_reference], answer=people["battle"])
        raters = agreement.between_raters(named, _OUTCOMES)
    raters = raters or agreement.between_repeats(
        people["battle"].to_numpy(), people["score"].to_numpy(), _OUTCOMES
    )
    judges = judges_table(rows)
    judges["agreement"] = pd.Series(
        {name: row.get("agreement") for name, row in rows.items()}, dtype=float
    )
    return JudgeAudit(
        judges,
        confusion=pd.concat(confusion, names=["judge"]) if confusion else pd.DataFrame(),
        disagreements=pd.concat(disagreements or [pd.DataFrame()], ignore_index=True),
        raters=raters_table(raters),
        notes=(_NOTE,),
        ranking=_ranking(table[~is_reference], labels, about.loc[labels.index]),
    )


def _oriented(design: ItemDesign, verdicts: Verdicts, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return a row for each verdict, as a score of the system whose name sorts first."""
    first = design.items[design.item_index[verdicts.first]]
    second = design.items[design.item_index[verdicts.second]]
    swap = np.asarray(first > second)
    table = pd.DataFrame(
        {
            "battle": battles.battles(verdicts, design),
            "judge": design.judges[verdicts.judge],
            "score": np.where(swap, 1 - verdicts.p_first, verdicts.p_first),
            "system": np.where(swap, second, first),
            "opponent": np.where(swap, first, second),
            "prompt": columns["prompt"],
        }
    )
    if "first_text" in columns and "second_text" in columns:
        table["text"] = np.where(swap, columns["second_text"], columns["first_text"])
        table["opponent_text"] = np.where(swap, columns["first_text"], columns["second_text"])
    return table


def _ranking(verdicts: pd.DataFrame, labels: pd.Series, about: pd.DataFrame) -> pd.DataFrame:
    scores = verdicts.pivot_table("score", "battle", "judge").reindex(labels.index)
    pair = about.groupby(["system", "opponent"]).ngroup()
    prompt = pd.factorize(about["prompt"])[0]
    labelled = judge_ranking.Labelled(
        labels.to_numpy(), pair.to_numpy(), np.ones(len(labels)), prompt
    )
    table = judge_ranking.ranking({judge: scores[judge].to_numpy() for judge in scores}, labelled)
    return table.assign(calls=verdicts["judge"].value_counts())


def _figures(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, battle: pd.DataFrame
) -> dict[str, float]:
    """Return a judge's row, from its verdicts x and the reference's y, [battle]."""
    pair = battle.groupby(["system", "opponent"]).ngroup().to_numpy()
    centred = [values - (np.bincount(pair, values) / np.bincount(pair))[pair] for values in (x, y)]
    prompt = pd.factorize(battle["prompt"])[0]
    decisive = (x != 0.5) & (y != 0.5)
    same = (_OUTCOMES.shares(x) * _OUTCOMES.shares(y)).sum(axis=0)
    return (
        agreement.figures(
            x[decisive], 1.0 * (y[decisive] > 0.5), _DECISIVE, weight[decisive], prompt[decisive]
        )
        | agreement.figures(x, y, _OUTCOMES, weight, prompt)
        | relative_efficiency(centred[0], centred[1], max(len(x) - pair.max() - 2, 1))
        | {"agreement": float(same @ weight)}
    )
