"""What a user means to do with a fit."""

from collections.abc import Mapping
from typing import NamedTuple

import xarray as xr

from judgebudget.decisions.groups import Groups
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import answer_name, settings


class Purpose(NamedTuple):
    """The size of the top, the judges' prices, a further budget, and groups as in `top_k`.

    `var_name` is the variable that holds the answer, where the user names one.
    """

    k: int | None = None
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    by: str | Groups | None = None
    var_name: str | None = None

    def answer_of(self, posterior: xr.DataTree) -> str:
        """Name the variable that holds the answer, and refuse what it has no use for."""
        if self.is_users_variable(posterior) and (self.costs or self.budget or self.by is not None):
            raise JudgeBudgetError("costs, budget and by do not go with a var_name of your own.")
        return self.var_name or answer_name(posterior)

    def is_users_variable(self, posterior: xr.DataTree) -> bool:
        """Tell whether the answer is the user's own variable, of which no job knows anything."""
        if self.var_name is None:
            return False
        return not settings(posterior) or self.var_name != answer_name(posterior)
