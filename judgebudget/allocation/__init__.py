"""How many calls to make, and where: which judge for which item or system."""

from judgebudget.allocation.plan import allocate
from judgebudget.allocation.planner import budget_for_error, error_for_budget

__all__ = ["allocate", "budget_for_error", "error_for_budget"]
