"""Scores: what to believe, and which judge to ask about which item, how many times."""

from judgebudget.allocation.plan import allocate
from judgebudget.allocation.planner import budget_for_error, error_for_budget
from judgebudget.allocation.summary import compare_groups, estimates, group_means

__all__ = [
    "allocate",
    "budget_for_error",
    "compare_groups",
    "error_for_budget",
    "estimates",
    "group_means",
]
