"""Checks of a fit against the reference's own calls."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.diagnostics.findings import Finding, graded
from judgebudget.errors import listing

NO_REFERENCE = Finding("n/a", "This needs five calls of a reference, and another judge.")
WEIGHED = Finding("ok", "The reference decides what each judge's own opinions count for.")
FEWEST_CALLS = 5
# As in every predictive check, a misfit counts below this p-value.
_LEVEL = 0.01


class ReferenceCalls(NamedTuple):
    """The reference's calls, [call], beside what the fit predicts of them from the other judges.

    `replicates` are [draw, call]. `views` has a column for each other judge: what it makes of the
    same question, or NaN.
    """

    observed: np.ndarray
    expected: np.ndarray
    replicates: np.ndarray
    views: pd.DataFrame

    def allies(self) -> list[str]:
        """Name the judges who side with the reference: clearly, or more than most judges do."""
        varied = self.views.loc[:, self.views.nunique() > 1]
        with np.errstate(invalid="ignore", divide="ignore"):
            r = varied.corrwith(pd.Series(self.observed))
        # Fisher's z, at a one-sided 5%.
        is_clear = np.arctanh(r.clip(-0.99, 0.99)) * np.sqrt((varied.count() - 3).clip(0)) > 1.65
        return r.index[is_clear | (r > max(r.median(), 0))].tolist()


def predicted_or_not(calls: ReferenceCalls) -> Finding:
    """Check that the errors of the predictions are as large as claimed, and follow no judge."""
    errors = np.vstack([calls.observed, calls.replicates]) - calls.expected
    size = np.sqrt((errors**2).mean(axis=1))
    views = (calls.views - calls.views.mean()).fillna(0)
    views = (views / (np.sqrt((views**2).sum()) + 1e-300)).to_numpy()
    following = np.abs(errors @ views)
    is_missed = (following[1:].max(axis=1) >= following[0].max()).mean() < _LEVEL
    is_too_sure = (size[1:] >= size[0]).mean() < _LEVEL
    figures = (
        f"From the other judges, the fit predicts the reference on {len(calls.observed):,} "
        f"questions to within {size[0]:.3g} (RMSE). It expects {size[1:].mean():.3g}, and its "
        f"plain mean would give {calls.observed.std():.3g}."
    )
    advice = "It is too sure of them."
    if is_missed:
        judge = listing([calls.views.columns[following[0].argmax()]])
        advice = f"Its errors follow what {judge} says, so it gives that judge the wrong weight."
    return graded(figures, f"{advice} Fit again, and see priors=.", is_too_sure, is_missed)
