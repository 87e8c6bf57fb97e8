"""All checks in one table."""

import pandas as pd
import xarray as xr

from judgebudget.diagnostics import computation, evidence
from judgebudget.diagnostics.by_job import checks_of
from judgebudget.diagnostics.findings import Finding
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import criteria, group

_SHARED = (
    computation.laplace_convergence,
    computation.laplace_importance,
    evidence.predictive,
    evidence.prior_sensitivity,
    evidence.connectivity,
    evidence.failure_rate,
)
# These rows are in every table, in this order; a job may add others below them.
_ROWS = [
    *(check.__name__ for check in _SHARED[:-1]),
    "bias_identification",
    "judge_agreement",
    "failure_rate",
]


def diagnose(posterior: xr.DataTree) -> pd.DataFrame:
    """Check whether a fit deserves belief.

    Parameters
    ----------
    posterior : DataTree
        The result of `fit`. A posterior from another model gets the checks on its chains only.

    Returns
    -------
    DataFrame
        Columns check, status (ok, warn, fail or n/a) and detail, which says what to do. With
        several criteria there is a column criterion too.

    Examples
    --------
    >>> posterior = jb.SystemModel().fit("eval.csv", random_seed=1)
    >>> checks = jb.diagnose(posterior)
    >>> to_look_at = checks[checks["status"] != "ok"]
    """
    fits = criteria(posterior)
    if fits:
        return pd.concat(
            [diagnose(fit).assign(criterion=name) for name, fit in fits.items()], ignore_index=True
        )
    context = FitContext(posterior)
    if context.model:
        reason = "It does not apply to this model."
    else:
        reason = "This needs a whole posterior from `fit`."
    findings = computation.chains(context) | dict.fromkeys(_ROWS, Finding("n/a", reason))
    checks = []
    if context.model:
        checks = [*_SHARED, *checks_of(context.posterior).CHECKS]
    elif "finding" in group(posterior, "laplace").attrs:  # It is from `fit_laplace`.
        checks = [computation.laplace_convergence, computation.laplace_importance]
    for check in checks:
        findings[check.__name__] = check(context)
    return pd.DataFrame(
        [(name, *finding) for name, finding in findings.items()],
        columns=["check", "status", "detail"],
    )
