"""A user's own addition to the linear predictor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError

type TermFunction = Callable[[pd.DataFrame], Any]

STATED = (
    "The model has a term of the analyst's own. The answer is that for a term of zero, and so are "
    "plans for further calls, which cannot know what the term will be there."
)


class Term(NamedTuple):
    """The function, the rows that it gets, and for each row its observation along `dim`."""

    function: TermFunction | None
    rows: pd.DataFrame
    observation: np.ndarray
    dim: str

    def by_row(self) -> Any:
        """Call the function inside the current PyMC model, and check what it returns."""
        import pymc as pm
        import pytensor.tensor as pt

        from judgebudget.inference.flat import refuse_named_dims

        if not callable(self.function):
            raise JudgeBudgetError("term must be a function of the table of observations.")
        value = self.function(self.rows.copy())
        if value is None:
            raise JudgeBudgetError(
                "term must return what to add to each row, and returned nothing."
            )
        refuse_named_dims([value, *pm.modelcontext(None).basic_RVs])
        value = pt.as_tensor(value.to_numpy() if isinstance(value, pd.Series) else value)
        shape = tuple(value.shape.eval().tolist()) if None in value.type.shape else value.type.shape
        if shape not in ((), (len(self.rows),)):
            raise JudgeBudgetError(
                f"term must return one value for each of the {len(self.rows):,} rows, "
                f"not the shape {shape}."
            )
        return value + np.zeros(len(self.rows))

    def total(self, by_row: Any) -> Any:
        """Sum over each observation's rows."""
        import pytensor.tensor as pt

        return pt.zeros(self.observation.max() + 1)[self.observation].inc(by_row)

    def create(self, by_row: Any = None) -> Any:
        """Add the variable `term`: the mean over each observation's rows."""
        import pymc as pm

        total = self.total(self.by_row() if by_row is None else by_row)
        return pm.Deterministic("term", total / np.bincount(self.observation), dims=self.dim)
