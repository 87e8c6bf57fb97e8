"""The two models and their priors."""

from judgebudget.models.base import restore
from judgebudget.models.comparisons.model import BradleyTerry
from judgebudget.models.priors import Prior
from judgebudget.models.scores.model import ScoreModel

__all__ = ["BradleyTerry", "Prior", "ScoreModel", "restore"]
