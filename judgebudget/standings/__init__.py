"""Systems: how good each is, whether the new one is worse, and what to label next."""

from judgebudget.standings.gate import SystemComparison, compare_systems
from judgebudget.standings.labels import next_labels
from judgebudget.standings.table import leaderboard

__all__ = ["SystemComparison", "compare_systems", "leaderboard", "next_labels"]
