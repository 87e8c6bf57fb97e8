"""What a fit of scores rests on, in words."""

from collections.abc import Sequence

from judgebudget.errors import listing
from judgebudget.models.scores.data import ScoreData
from judgebudget.models.scores.direction import clear_correlations
from judgebudget.models.scores.ordinal import levels
from judgebudget.models.scores.ordinal.data import OrdinalScores


def meaning_of_score(data: ScoreData) -> list[str]:
    """State whose long-run mean a score is."""
    judges = data.cells.judges
    if len(judges) == 1:
        return [f"A score is the long-run mean of the one judge, {listing(judges)}."]
    if data.agree:
        return [
            "All judges are assumed to have the same long-run mean for an item. "
            "If they do not, the intervals are too narrow."
        ]
    if data.reference is None:
        return [
            f"A score is the consensus of {listing(judges)}: the mean of their long-run means. "
            "A bias that they all share stays in it."
        ]
    count = int((data.cells.calls[:, data.trusted] > 0).sum())
    stated = [
        f"A score is the long-run mean of {data.reference!r}. The other judges are "
        f"calibrated on the {count:,} items that it scored, assumed to be like the rest."
    ]
    against = clear_correlations(data.cells)[data.trusted][0] < 0
    if against.any():
        stated.append(
            f"The scores of {listing(judges[against])} fall as those of "
            f"{data.reference!r} rise, and are read that way."
        )
    return stated


def choice_of_likelihood(data: ScoreData, was_asked_for: bool) -> str:
    """Say which likelihood was used, and why."""
    name = "ordinal" if isinstance(data, OrdinalScores) else "normal"
    against_normal = levels.why_not_normal(data.cells)
    if was_asked_for:
        reason = "that was asked for"
    elif not isinstance(data, OrdinalScores):
        reason = "the scores are continuous, and their noise does not follow them"
    elif data.split and against_normal:
        reason = against_normal
    elif data.split:
        reason = (
            f"nearly all scores are on {len(data.levels)} evenly spaced levels; "
            "each of the others is shared between the two nearest"
        )
    else:
        reason = f"the scores are on {len(data.levels)} evenly spaced levels"
    stated = f"The likelihood is {name}, because {reason}."
    if name == "normal" and against_normal:
        stated += f" But {against_normal}, so it pulls the noisy items towards the others."
    return stated


def correction(covariates: Sequence[str]) -> str:
    """State what a correction without a reference rests on."""
    return (
        f"The correction for {listing(covariates)} assumes that it is unrelated to true quality. "
        "It is fixed for each item, so no number of these scores can test that; if it does signal "
        "quality, the correction makes the scores worse. A reference= can settle it."
    )
