"""How many calls to make, and where: which judge for which item or system."""

from judgebudget.allocation.budgets import budget_for_error, error_for_budget
from judgebudget.allocation.plan import allocate

__all__ = ["allocate", "budget_for_error", "error_for_budget"]
