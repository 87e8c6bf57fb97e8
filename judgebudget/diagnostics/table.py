"""All checks in one table."""

import pandas as pd
import xarray as xr

from judgebudget.diagnostics import computation, evidence, predictive
from judgebudget.diagnostics.context import Finding, FitContext

_MODEL_CHECKS = (
    computation.laplace_convergence,
    computation.laplace_importance,
    predictive.predictive,
    evidence.prior_sensitivity,
    evidence.connectivity,
    evidence.bias_identification,
    evidence.judge_agreement,
    evidence.failure_rate,
)


def diagnose(posterior: xr.DataTree) -> pd.DataFrame:
    """Check whether a fit deserves belief.

    Parameters
    ----------
    posterior : DataTree
        The result of `fit`. A posterior from another model gets the checks on its chains only.

    Returns
    -------
    DataFrame
        Columns check, status (ok, warn, fail or n/a) and detail, which says what to do.
    """
    context = FitContext(posterior)
    findings = computation.chains(context)
    for check in _MODEL_CHECKS:
        unknown = Finding("n/a", "This needs a whole posterior from ScoreModel or BradleyTerry.")
        findings[check.__name__] = check(context) if context.model else unknown
    return pd.DataFrame(
        [(name, *found) for name, found in findings.items()], columns=["check", "status", "detail"]
    )
