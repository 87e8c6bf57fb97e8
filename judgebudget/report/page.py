"""Put the sections together, and write the page."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import xarray as xr
from jinja2 import Environment, PackageLoader

from judgebudget import plots
from judgebudget.campaign import Campaign
from judgebudget.decisions.groups import Groups
from judgebudget.diagnostics import compare_fits, diagnose
from judgebudget.display.blocks import Section
from judgebudget.errors import JudgeBudgetError
from judgebudget.jobs import job_of
from judgebudget.jobs.protocol import Plan
from judgebudget.masking import masked
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import assumptions, criteria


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
) -> Path:
    """Write one self-contained HTML report.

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

    Returns
    -------
    Path
    """
    context = FitContext(posterior)
    if campaign is not None:
        # A plan needs prices, which a free judge does not have.
        costs = campaign.costs if costs is None and all(campaign.costs.values()) else costs
        k = campaign.policy.top if k is None else k
        if by is None and (column := getattr(campaign.policy, "by", None)):
            by = campaign.answer().reset_index(column)[column]
    if by is not None and job_of(posterior).answer != "quality":
        raise JudgeBudgetError("by= is for a ranking of items from comparisons.")
    heading, parts = job_of(posterior).report.sections(posterior, Plan(k, costs, budget, by))

    stated, checks, table = Section("Assumptions"), Section("Diagnostics"), diagnose(posterior)
    if by is not None:  # Groups need not meet one another.
        table = table[table["check"] != "connectivity"]
    for text in assumptions(posterior) or ["This posterior records no assumptions."]:
        stated.text(text)
    if len(bad := table[table["status"] == "fail"]):
        text = f"Do not rely on this answer: a check failed. {' '.join(bad['detail'])}"
        parts[0].blocks.insert(0, {"kind": "warning", "text": text})
    checks.text(
        "For the analyst. The model was fitted by "
        f"{'Laplace' if posterior.attrs.get('method') == 'laplace' else 'sampling'}.",
        "note",
    )
    applied = table[table["status"] != "n/a"]
    checks.blocks.append({"kind": "checks", "rows": applied.to_dict("records")})
    if context.model:
        checks.figure("Predictive calibration", plots.plot_calibration, posterior)
    parts += [stated, checks]
    if compare_with is not None and criteria(posterior):
        raise JudgeBudgetError("Compare the methods on one criterion at a time, with compare_fits.")
    if compare_with is not None:
        fits = (posterior, compare_with) if context.laplace else (compare_with, posterior)
        result = compare_fits(*fits, k=k, costs=costs, budget=budget)
        methods = Section("Laplace against NUTS")
        methods.text(result.verdict, "text" if result.agree else "warning")
        times = ", ".join(f"{name} {seconds:.2g} s" for name, seconds in result.seconds.items())
        methods.text(f"{result.decision} Time: {times}.")
        methods.table(result.variables)
        methods.figure("Each item under the two methods", plots.plot_fit_comparison, *fits)
        parts.append(methods)
    if campaign is not None:
        parts.append(_spend(campaign))

    return write_page(title or heading, parts, path)


def write_page(
    title: str, sections: list[Section], path: str | os.PathLike[str], ci_prob: float = 0.9
) -> Path:
    """Write sections as one HTML file, in which users' text stays text."""
    environment = Environment(
        loader=PackageLoader("judgebudget.report", "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("report.html.jinja").render(
        title=title, sections=sections, coverage=f"{100 * ci_prob:.3g}"
    )
    try:
        Path(path).write_text(_without_keys(page), encoding="utf-8")
    except OSError as error:
        raise JudgeBudgetError(f"Cannot write {path}: {error.strerror}.") from error
    return Path(path)


def _without_keys(page: str) -> str:
    """Mask all but the embedded images, whose letters could look like a key by chance."""
    parts = re.split(r'(src="data:image/[^"]*")', page)
    parts[::2] = map(masked, parts[::2])
    return "".join(parts)


def _spend(campaign: Campaign) -> Section:
    spend = Section("Spend")
    spend.text(
        f"{campaign.spent:g} of a budget of {campaign.budget:g} is spent, and "
        f"{campaign.reserved:g} is reserved."
    )
    spend.table(campaign.status())
    if len(progress := campaign.progress(8)):
        spend.figure("How the answer firmed up", plots.plot_progress, progress)
    return spend
