"""Money as whole billionths, so that sums never drift."""

from typing import Any

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import positive

UNITS = 10**9
LARGEST = 1e9


def to_units(amount: float) -> int:
    """Round an amount to billionths."""
    return round(amount * UNITS)


def checked(amount: Any, name: str) -> int:
    """Convert a price or a budget, refusing one that the ledger cannot hold."""
    if not 1 / UNITS <= positive(amount, name) <= LARGEST:
        raise JudgeBudgetError(
            f"{name} must lie between 1e-9 and 1e9, not {amount}: change the unit."
        )
    return to_units(float(amount))
