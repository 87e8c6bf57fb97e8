"""`write_report`: a fit's answer, its assumptions and checks, and a campaign's spend."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import xarray as xr

from judgebudget import plots
from judgebudget.campaign import Campaign
from judgebudget.decisions.groups import Groups
from judgebudget.decisions.purpose import Purpose
from judgebudget.diagnostics.table import diagnose
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import assumptions, criteria, job_of
from judgebudget.render.document import (
    Assumptions,
    Document,
    Figure,
    Heading,
    Paragraph,
    Table,
    Title,
)
from judgebudget.render.formats import html
from judgebudget.render.report import analyst, leaderboard, own_model, ranking, scores

# For each job, the function that gives the title and the first sections.
_ANSWERS = {
    "comparisons": ranking.describe,
    "systems": leaderboard.describe,
    "scores": scores.describe,
}


def write_report(
    posterior: xr.DataTree,
    path: str | os.PathLike[str],
    *,
    k: int | None = None,
    by: str | Groups | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    compare_with: xr.DataTree | None = None,
    campaign: Campaign | None = None,
    title: str | None = None,
    var_name: str | None = None,
) -> Path:
    """Write one self-contained HTML report: the answer in plain words, and an analyst's checks.

    It plots what the fit holds, says how to get the rest, and never fits anything by NUTS.

    Parameters
    ----------
    posterior : DataTree
        The fit to report.
    path : path
        The file to write.
    k : int, optional
        For comparisons, the size of the top. The default is the campaign's, or 5.
    by : str, mapping or Series, optional
        For comparisons, as in `top_k`; k is then 1 by default. The default is the campaign's.
    costs : mapping, optional
        Each judge's price. The default is the campaign's, or equal prices.
    budget : float, optional
        For scores, a further budget to plan. The default buys one call to each judge for each item.
    compare_with : DataTree, optional
        The same fit by the other method, for a section on Laplace against NUTS.
    campaign : Campaign, optional
        For a section on spend.
    title : str, optional
    var_name : str, optional
        The variable that holds the answer, for a model of your own. With `k`, its top k is shown.

    Returns
    -------
    Path

    Examples
    --------
    >>> posterior = jb.SystemModel().fit("eval.csv", random_seed=1)
    >>> path = jb.write_report(posterior, "report.html")
    """
    purpose = Purpose(k, costs, budget, by, var_name)
    name = purpose.answer_of(posterior)
    describe = own_model.describe
    if not purpose.is_users_variable(posterior):
        describe = _ANSWERS[job_of(posterior)]
        if campaign is not None:
            purpose = _with_defaults(purpose, campaign)
    if purpose.by is not None and job_of(posterior) != "comparisons":
        raise JudgeBudgetError("by= is for a ranking of items from comparisons.")
    if compare_with is not None and criteria(posterior):
        raise JudgeBudgetError("Compare the methods on one criterion at a time, with compare_fits.")

    default_title, first_heading, *answer = describe(posterior, purpose)
    checks = diagnose(posterior)
    if purpose.by is not None:  # Groups need not meet one another.
        checks = checks[checks["check"] != "connectivity"]
    document: Document = [Title(title) if title else default_title, first_heading]
    failures = checks["detail"][checks["status"] == "fail"]
    if len(failures):
        caution = f"Do not rely on this answer: a check failed. {' '.join(failures)}"
        document.append(Paragraph(caution, "warning"))
    document += answer
    document.append(
        Assumptions(assumptions(posterior) or ["This posterior records no assumptions."])
    )
    document += analyst.describe(posterior, name, checks)
    document += analyst.methods(posterior, compare_with, purpose)
    if campaign is not None:
        document += _spend(campaign)
    return html.save(document, path)


def _with_defaults(purpose: Purpose, campaign: Campaign) -> Purpose:
    """Take from the campaign what the user left open."""
    # A plan needs prices, which a free judge does not have.
    if purpose.costs is None and all(campaign.costs.values()):
        purpose = purpose._replace(costs=campaign.costs)
    if purpose.k is None:
        purpose = purpose._replace(k=campaign.policy.top)
    if purpose.by is None:
        purpose = purpose._replace(by=campaign.groups)
    return purpose


def _spend(campaign: Campaign) -> Document:
    document: Document = [
        Heading("Spend"),
        Paragraph(
            f"{campaign.spent:g} of a budget of {campaign.budget:g} is spent, and "
            f"{campaign.reserved:g} is reserved."
        ),
        Table(campaign.status()),
    ]
    progress = campaign.progress(points=8)
    if len(progress):
        document.append(Figure("How the answer firmed up", partial(plots.plot_progress, progress)))
    return document
