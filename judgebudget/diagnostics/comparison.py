"""Laplace beside NUTS: whether they differ, and whether the decision does."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition import top_k
from judgebudget.allocation.plan import best_plan, cost_matrix
from judgebudget.allocation.variance import ScorePosterior
from judgebudget.data.checks import positive
from judgebudget.diagnostics.computation import chains
from judgebudget.diagnostics.context import FitContext
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import answer_name, flat, summarise


@dataclass(frozen=True)
class FitComparison:
    """The result of `compare_fits`.

    Attributes
    ----------
    verdict : str
        In plain words, whether Laplace is good enough here.
    agree : bool
        The same, as a flag.
    variables : DataFrame
        For each variable, the shift of its means in NUTS sds, Laplace's sd over NUTS's, and
        mc_error, the shift that Monte Carlo error alone would give.
    decision : str
        Whether the top k, or the allocation, changes.
    decision_changes : bool
    seconds : dict
        The time that each fit took, compilation included.
    """

    verdict: str
    agree: bool
    variables: pd.DataFrame
    decision: str
    decision_changes: bool
    seconds: dict[str, float]

    def __repr__(self) -> str:
        times = ", ".join(f"{name} {seconds:.2g} s" for name, seconds in self.seconds.items())
        table = self.variables.round(2).to_string()
        return f"{table}\n\nTime: {times}.\n{self.decision}\n{self.verdict}"


def compare_fits(
    laplace: xr.DataTree,
    nuts: xr.DataTree,
    *,
    k: int | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
) -> FitComparison:
    """Set a Laplace fit beside a NUTS fit of the same model and data.

    Parameters
    ----------
    laplace, nuts : DataTree
    k : int, optional
        For comparisons, the size of the top. The default is 5, or half of fewer than ten items.
    costs : mapping, optional
        For scores, the prices to plan with. The default is equal prices.
    budget : float, optional
        For scores, the budget to plan. The default is the price of the calls so far.

    Returns
    -------
    FitComparison
    """
    if FitContext(nuts).laplace and not FitContext(laplace).laplace:
        laplace, nuts = nuts, laplace
    fast, slow = FitContext(laplace), FitContext(nuts)
    for name, what in (("data_hash", "data"), ("model", "models")):
        if name in laplace.attrs and laplace.attrs[name] != nuts.attrs.get(
            name, laplace.attrs[name]
        ):
            raise JudgeBudgetError(
                f"The two fits are of different {what}, so they cannot be compared."
            )
    main = answer_name(laplace)
    summary = summarise(laplace, main, 0.9)
    if not summary.index.equals(summarise(nuts, main, 0.9).index):
        raise JudgeBudgetError("The two fits are of different items, so they cannot be compared.")
    names = [main, *(str(n) for n in fast.draws.data_vars if n != main and n in slow.draws)]
    rows = {n: _shifts(fast.draws[n], slow.draws[n], summary if n == main else None) for n in names}
    variables = pd.DataFrame({n: row for n, row in rows.items() if row}).T
    own = variables.loc[main]
    if main == "quality":
        decision, changes = _top_changes(laplace, nuts, k, own["mc_error"])
    else:
        decision, changes = _plan_changes(laplace, nuts, costs, budget)

    faults = {
        "its means are shifted": own["median_shift"] > 0.1 + own["mc_error"]
        or own["max_shift"] > 0.4 + 3 * own["mc_error"],
        "its intervals are too narrow": own["median_sd_ratio"] < 0.9 - own["mc_error"],
        "its intervals are too wide": own["median_sd_ratio"] > 1.1 + own["mc_error"],
        "the decision changes": changes,
    }
    found = [fault for fault, present in faults.items() if present]
    if stuck := [name for name, finding in chains(slow).items() if finding.status == "fail"]:
        verdict = (
            f"No verdict: the NUTS fit fails its own checks ({', '.join(stuck)}). Sample longer."
        )
    elif found:
        verdict = f"Laplace is not good enough here: {'; '.join(found)}. Use NUTS."
    else:
        verdict = f"Laplace is good enough here: NUTS gives the same {main} and decision."
    seconds = {
        name: float(fit.attrs.get("seconds", np.nan))
        for name, fit in (("laplace", laplace), ("nuts", nuts))
    }
    return FitComparison(
        verdict, not (found or stuck), variables.rename_axis("variable"), decision, changes, seconds
    )


def _shifts(
    fast: xr.DataArray, slow: xr.DataArray, summary: pd.DataFrame | None
) -> dict[str, float] | None:
    import arviz as az

    a, b = (
        values.reshape(len(values), -1) for values in (flat(fast), flat(slow.transpose(*fast.dims)))
    )
    free = np.ptp(b, axis=0) > 0
    if not free.any():
        return None
    if summary is None:
        mean, sd = a.mean(axis=0), a.std(axis=0)
    else:
        mean, sd = summary["mean"].to_numpy(), summary["sd"].to_numpy()
    b = b[:, free]
    shift, ratio = np.abs(mean[free] - b.mean(axis=0)) / b.std(axis=0), sd[free] / b.std(axis=0)
    some = b[:, :: max(1, b.shape[1] // 50)].reshape(slow.sizes["chain"], slow.sizes["draw"], -1)
    ess = float(az.ess(xr.DataArray(some, dims=("chain", "draw", "column"))).median())
    return {
        "median_shift": np.median(shift),
        "max_shift": shift.max(),
        "median_sd_ratio": np.median(ratio),
        "min_sd_ratio": ratio.min(),
        "max_sd_ratio": ratio.max(),
        "mc_error": np.sqrt(1 / len(a) + 1 / ess),
    }


def _top_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, k: int | None, mc_error: float
) -> tuple[str, bool]:
    k = default_k(laplace) if k is None else k
    fast, slow = (top_k(fit, k)["p_top_k"] for fit in (laplace, nuts))
    # A probability's Monte Carlo error is at most half of `mc_error`; three times that is allowed.
    gap, allowed = float((fast - slow).abs().max()), 0.03 + 1.5 * mc_error
    regret = slow.iloc[:k].sum() - slow[fast.index[:k]].sum()
    same = set(fast.index[:k]) == set(slow.index[:k])
    top = (
        "is the same" if same else "differs only by a near tie" if regret <= allowed else "differs"
    )
    text = f"The top {k} {top}; probabilities differ by up to {gap:.2f} (allowed: {allowed:.2f})."
    return text, bool(gap > allowed or regret > allowed)


def _plan_changes(
    laplace: xr.DataTree, nuts: xr.DataTree, costs: Mapping[str, float] | None, budget: float | None
) -> tuple[str, bool]:
    fast, slow = (ScorePosterior.read(fit, "score", "noise_sd") for fit in (laplace, nuts))
    prices = cost_matrix(dict.fromkeys(slow.judges, 1.0) if costs is None else costs, slow)
    total = (
        max((slow.calls * prices).sum(), prices.sum())
        if budget is None
        else positive(budget, "The budget")
    )
    errors = [
        slow.at_noise().variance(best_plan(s.at_noise(), prices, total, 2)).mean()
        for s in (fast, slow)
    ]
    loss = np.sqrt(errors[0] / errors[1]) - 1
    return (
        f"Judged by NUTS, the plan from Laplace leaves {max(loss, 0):.1%} more error than its own.",
        bool(loss > 0.02),
    )


def default_k(posterior: xr.DataTree) -> int:
    """Return the size of the top to show when the user gave none."""
    return min(5, len(summarise(posterior, "quality", 0.9)) // 2)
