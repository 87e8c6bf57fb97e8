"""The models and their priors."""

from judgebudget.models.comparisons.model import BradleyTerry
from judgebudget.models.priors import Prior
from judgebudget.models.restoring import restore
from judgebudget.models.scores.model import ScoreModel
from judgebudget.models.systems.model import SystemModel

__all__ = ["BradleyTerry", "Prior", "ScoreModel", "SystemModel", "restore"]
