"""Which planner serves a model, a policy, and what judges are shown: "items" or "answers"."""

from typing import Any

from judgebudget.campaign.planning.answer_pairs import AnswerPairPlanner
from judgebudget.campaign.planning.pairs import PairPlanner
from judgebudget.campaign.planning.planner import Planner
from judgebudget.campaign.planning.policies import Decide, MinError, TopK
from judgebudget.campaign.planning.scores import ScorePlanner
from judgebudget.campaign.planning.systems import SystemPlanner
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.comparisons.model import BradleyTerry
from judgebudget.models.scores.model import ScoreModel
from judgebudget.models.systems.model import SystemModel

PLANNERS: dict[tuple[type, type, str], type[Planner]] = {
    (ScoreModel, MinError, "items"): ScorePlanner,
    (SystemModel, MinError, "answers"): SystemPlanner,
    (SystemModel, TopK, "answers"): SystemPlanner,
    (SystemModel, Decide, "answers"): SystemPlanner,
    (BradleyTerry, MinError, "answers"): AnswerPairPlanner,
    (BradleyTerry, TopK, "answers"): AnswerPairPlanner,
    (BradleyTerry, Decide, "answers"): AnswerPairPlanner,
    (BradleyTerry, TopK, "items"): PairPlanner,
}


def planner_class(model: Any, policy: Any, shown: str) -> type[Planner]:
    """Return the planner, or say what would go with this policy."""
    options = []
    for (model_class, policy_class, takes), planner in PLANNERS.items():
        if policy_class is not type(policy):
            continue
        if isinstance(model, model_class) and takes == shown:
            return planner
        options.append(f"a {model_class.__name__} with {takes}=")
    if not options:
        raise JudgeBudgetError("The policy must be a TopK, a MinError or a Decide.")
    raise JudgeBudgetError(f"{type(policy).__name__} needs {' or '.join(options)}.")
