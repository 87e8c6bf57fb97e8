"""What a user means to do with a fit."""

from collections.abc import Mapping
from typing import NamedTuple

from judgebudget.decisions.groups import Groups


class Purpose(NamedTuple):
    """The size of the top, the judges' prices, a further budget, and groups as in `top_k`."""

    k: int | None = None
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    by: str | Groups | None = None
