"""Laplace beside NUTS: whether they differ, and whether the decision does."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.purpose import Purpose
from judgebudget.diagnostics import comparisons
from judgebudget.diagnostics.by_job import checks_of
from judgebudget.diagnostics.computation import chains
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import (
    flat,
    one_criterion,
    parameters,
    summarise_any,
)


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

    @property
    def times(self) -> str:
        """The seconds in words."""
        return ", ".join(
            f"{name} not recorded" if np.isnan(seconds) else f"{name} {seconds:.2g} s"
            for name, seconds in self.seconds.items()
        )

    def __repr__(self) -> str:
        table = self.variables.round(2).to_string()
        return f"{table}\n\nTime: {self.times}.\n{self.decision}\n{self.verdict}"


def compare_fits(
    laplace: xr.DataTree,
    nuts: xr.DataTree,
    *,
    k: int | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    criterion: str | None = None,
    var_name: str | None = None,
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
    criterion : str, optional
        For systems, needed if the fits have several.
    var_name : str, optional
        The variable that holds the answer, for a model of your own. With `k`, the decision is its
        top k; without, only its means and intervals are compared.

    Returns
    -------
    FitComparison

    Examples
    --------
    >>> model = jb.BradleyTerry()
    >>> laplace = model.fit("votes.csv", random_seed=1)
    >>> nuts = model.fit("votes.csv", method="nuts", random_seed=1)
    >>> verdict = jb.compare_fits(laplace, nuts, k=3).verdict
    """
    laplace = one_criterion(laplace, criterion)
    nuts = one_criterion(nuts, criterion)
    if FitContext(nuts).laplace and not FitContext(laplace).laplace:
        laplace, nuts = nuts, laplace
    fast = FitContext(laplace)
    slow = FitContext(nuts)
    for name, what in (("data_hash", "data"), ("model", "models")):
        if name in laplace.attrs and name in nuts.attrs and laplace.attrs[name] != nuts.attrs[name]:
            raise JudgeBudgetError(
                f"The two fits are of different {what}, so they cannot be compared."
            )
    purpose = Purpose(k, costs, budget, var_name=var_name)
    main = purpose.answer_of(laplace)
    summary = summarise_any(laplace, main, 0.9)
    if not summary.index.equals(summarise_any(nuts, main, 0.9).index):
        raise JudgeBudgetError("The two fits are of different items, so they cannot be compared.")
    names = [
        main,
        *(
            str(n)
            for n in (*parameters(fast.draws).data_vars, "term")
            if n != main and n in fast.draws and n in slow.draws
        ),
    ]
    rows = {n: _shifts(fast.draws[n], slow.draws[n], summary if n == main else None) for n in names}
    variables = pd.DataFrame({n: row for n, row in rows.items() if row}).T
    if main not in variables.index:
        raise JudgeBudgetError(
            f"{main!r} is the same in every draw, so there is nothing to compare."
        )
    of_answer = variables.loc[main]
    if not purpose.is_users_variable(laplace):
        decision, changes = checks_of(laplace).decision_changes(
            laplace, nuts, of_answer["mc_error"], purpose
        )
    elif k is not None:
        decision, changes = comparisons.decision_changes(
            laplace, nuts, of_answer["mc_error"], purpose
        )
    else:
        decision = "No decision is compared; k= would compare a top k."
        changes = False

    faults = {
        "its means are shifted": of_answer["median_shift"] > 0.1 + of_answer["mc_error"]
        or of_answer["max_shift"] > 0.4 + 3 * of_answer["mc_error"],
        "its intervals are too narrow": of_answer["median_sd_ratio"] < 0.9 - of_answer["mc_error"],
        "its intervals are too wide": of_answer["median_sd_ratio"] > 1.1 + of_answer["mc_error"],
        "the decision changes": changes,
    }
    shortcomings = [fault for fault, present in faults.items() if present]
    stuck = [name for name, finding in chains(slow).items() if finding.status == "fail"]
    if stuck:
        verdict = (
            f"No verdict: the NUTS fit fails its own checks ({', '.join(stuck)}). Sample longer."
        )
    elif slow.laplace:
        outcome = "differ" if shortcomings else "agree"
        verdict = f"No verdict on the method: these two Laplace fits {outcome}."
    elif shortcomings:
        verdict = f"Laplace is not good enough here: {'; '.join(shortcomings)}. Use NUTS."
    else:
        verdict = f"Laplace is good enough here: NUTS gives the same {main}"
        verdict += "." if purpose.is_users_variable(laplace) and k is None else " and decision."
    names = ["laplace", "second laplace" if slow.laplace else "nuts"]
    seconds = {n: float(fit.attrs.get("seconds", np.nan)) for n, fit in zip(names, (laplace, nuts))}
    return FitComparison(
        verdict,
        not (shortcomings or stuck),
        variables.rename_axis("variable"),
        decision,
        changes,
        seconds,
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
        mean = a.mean(axis=0)
        sd = a.std(axis=0)
    else:
        mean = summary["mean"].to_numpy()
        sd = summary["sd"].to_numpy()
    b = b[:, free]
    shift = np.abs(mean[free] - b.mean(axis=0)) / b.std(axis=0)
    ratio = sd[free] / b.std(axis=0)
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
