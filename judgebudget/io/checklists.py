"""A checklist for each prompt, with a row for each of its points."""

import pandas as pd

from judgebudget.io.answers import CODE
from judgebudget.io.table import filled

# Criteria are points of checklists if a usual one is of a single prompt; or if there are more than
# anyone would gate on, and a usual one is of so small a share of the prompts.
_MOST_CRITERIA, _RARE = 20, 0.1
_FEWEST_PROMPTS = 3
_OF_ONE_CHECKLIST = ("system", "prompt", "judge", "rater", "trial", "text")


def as_shares(scores: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Give each answer its share of points met, if the criteria differ from prompt to prompt.

    Points count by any `weight`. An answer with a failed point, or with fewer points than another
    system's, is a failed call. A sheet's labels are of whole answers already.
    """
    # A log's tasks each have metrics of their own.
    if "criterion" not in scores or filled(scores, "task").nunique() > 1:
        return scores, []
    is_point = scores["criterion"].notna() & (filled(scores, CODE) == "")
    points = scores[is_point]
    prompts = points["prompt"].groupby(points["criterion"], observed=True).nunique()
    n_prompts = points["prompt"].nunique()
    is_rare = len(prompts) > _MOST_CRITERIA and prompts.median() < _RARE * n_prompts
    if n_prompts < _FEWEST_PROMPTS or not (prompts.median() == 1 or is_rare):
        return scores, []

    answer = points.groupby([filled(points, name) for name in _OF_ONE_CHECKLIST]).ngroup()
    if answer.value_counts().median() < 2:  # A few labels, each on some criterion.
        return scores, []
    weight = points.get("weight", pd.Series(1.0, points.index)).fillna(1.0)
    met, total = (v.groupby(answer).transform("sum") for v in (weight * points["score"], weight))
    scored = points["criterion"].where(points["score"].notna()).groupby(answer).transform("nunique")
    listed = points["criterion"].groupby(answer).transform("nunique")
    is_whole = scored == listed.groupby(points["prompt"], observed=True).transform("max")
    shares = points.assign(score=(met / total).where(is_whole))[~answer.duplicated()]
    joined = pd.concat(
        [shares.drop(columns=["weight", "reason"], errors="ignore"), scores[~is_point]]
    )
    note = (
        f"The {len(prompts):,} criteria differ from prompt to prompt, so they are taken for the "
        "points of checklists, and an answer's score is its share of the points."
    )
    joined = joined.sort_index().drop(columns="criterion").dropna(axis=1, how="all")
    joined.attrs = scores.attrs
    return joined.assign(score=joined.get("score", float("nan"))), [note]
