"""Scores as passes and fails, at a threshold."""

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.instruments import ASKED, TOPS, asked
from judgebudget.io.table import filled

# The column that keeps a score as it was given, for people to read.
GIVEN = "given_score"


def as_passes(
    table: pd.DataFrame, threshold: float, lower_is_better: bool, is_label: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """Give 1 to each score at the threshold or on its good side, and 0 to the others.

    Labels that are passes and fails already stay so. Also return a note on the threshold.
    """
    score = table["score"]
    are_passes = score[is_label].dropna().isin([0, 1]).all()
    graded = ~(is_label & are_passes)
    for judge, scores in score[graded].dropna().groupby(table["judge"].astype(str)):
        _refuse_off_the_scale(threshold, str(judge), scores)
    passed = score <= threshold if lower_is_better else score >= threshold
    # A sheet says which end of its scale is good. Without one, the criterion's direction does.
    sheet = filled(table, ASKED)
    zero_is_good = (sheet == asked((0, 1), True)) | ((sheet == "") & lower_is_better)
    passed = passed.where(graded, (score == 1) != zero_is_good)
    note = (
        f"A score of {threshold:g} or {'less' if lower_is_better else 'more'} is a pass, so scores "
        "and margins are pass rates."
    )
    if are_passes and is_label.any():
        note += " The labels are taken as passes and fails."
    columns = {
        "score": passed.astype(float).where(score.notna()),
        GIVEN: score.map("{:g}".format).where(graded & score.notna()).astype("str"),
    }
    return table.assign(**columns).drop(columns=ASKED, errors="ignore"), [note]


def _refuse_off_the_scale(threshold: float, judge: str, scores: pd.Series) -> None:
    """Refuse a threshold that was meant for another scale, as 0.7 beside grades of 1 to 5."""
    top = next((top for top in TOPS if scores.max() <= top), np.inf)
    if threshold > top or (0 < threshold < 1 <= scores.min() and top > 1):
        raise JudgeBudgetError(
            f"The scores of {listing([judge])} run from {scores.min():g} to {scores.max():g}, so a "
            f"threshold of {threshold:g} cannot tell passes from fails. Give one on their scale, "
            "by criterion if those differ; or have people label pass and fail."
        )
