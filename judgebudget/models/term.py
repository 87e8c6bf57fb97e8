"""A user's own addition to the linear predictor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import splu

from judgebudget.errors import JudgeBudgetError

type TermFunction = Callable[[pd.DataFrame], Any]

STATED = (
    "The model has a term of the analyst's own. The answer is that for a term of zero, and so are "
    "plans for further calls, which cannot know what the term will be there."
)
# A term is about the items if an effect for each item explains this share of it.
_ABOUT_ITEMS = 0.9


def item_effects(term: xr.DataArray, items: np.ndarray, n_items: int) -> np.ndarray | None:
    """Return the effects of the items that a term comes to, [chain, draw, item], if it does.

    `items` holds each observation's item, [1, observation], or the first and the second one, whose
    effect is subtracted, [2, observation]. Effects are fitted by least squares in each draw.
    """
    count = items.shape[1]
    signs = np.repeat([1.0, -1.0][: len(items)], count)
    rows = np.tile(np.arange(count), len(items))
    design = sparse.csc_array((signs, (rows, items.ravel())), (count, n_items))
    values = term.to_numpy().reshape(-1, count).T
    # The small ridge centres each group of items that only met one another.
    effects = splu((design.T @ design + 1e-6 * sparse.eye_array(n_items)).tocsc()).solve(
        design.T @ values
    )
    unexplained = ((values - design @ effects) ** 2).sum()
    if unexplained >= (1 - _ABOUT_ITEMS) * ((values - values.mean(axis=0)) ** 2).sum():
        return None
    return effects.T.reshape(*term.shape[:2], n_items)


def caution(answer: str) -> str:
    """Say that the answer lacks what the term gives each item."""
    return (
        f"Your term gives each item an effect, which {answer!r} leaves out as a bias. If that "
        "effect is part of an item's merit, as its family's may be, use "
        f"var_name='{answer}_with_term'."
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
