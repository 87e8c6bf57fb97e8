"""`audit_judges`: whether the judges can be trusted, and which is cheapest."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
import xarray as xr

from judgebudget.diagnostics.audits import comparisons, judge_ranking, scores, systems
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import names, not_negative, one_of
from judgebudget.posterior.read import job_of, one_criterion, settings

_AUDITS = {"comparisons": comparisons.audit, "systems": systems.audit, "scores": scores.audit}


def audit_judges(
    posterior: xr.DataTree,
    *,
    criterion: str | None = None,
    costs: Mapping[str, float] | None = None,
) -> JudgeAudit:
    """Set the judges, and the pooled scores, beside the reference's own labels.

    Parameters
    ----------
    posterior : DataTree
        A fit of any of the three models, with a reference. For `BradleyTerry`, the figures on
        single verdicts need a column prompt, which says which of them are on the same battle.
    criterion : str, optional
        Needed if the fit has several.
    costs : mapping, optional
        The price of a call to each judge, and under the reference's name that of a label.

    Returns
    -------
    JudgeAudit

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> kappa = jb.audit_judges(posterior).judges["kappa"]
    """
    posterior = one_criterion(posterior, criterion)
    audit = _AUDITS[job_of(posterior)](posterior)
    if costs is None:
        return audit
    if audit.ranking.empty:
        raise JudgeBudgetError("costs needs a column prompt, to set verdicts beside the labels.")
    references = names(settings(posterior)["reference"])
    table = audit.ranking
    known = [*references, *audit.judges.index]
    price = pd.Series(
        {
            one_of(n, "judge", known): not_negative(c, f"The price of {n!r}")
            for n, c in costs.items()
        }
    )
    label_price = price.filter(references).mean()
    if not label_price > 0:
        raise JudgeBudgetError(
            f"costs needs the price of a label too, such as {references[0]}=0.5."
        )
    table = judge_ranking.with_costs(table, price.reindex(table.index), label_price)
    return replace(audit, ranking=table.assign(run_cost=table["price"] * table["calls"]))
