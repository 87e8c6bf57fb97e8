"""Each judge's biases, and what correcting for them does to the top k."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.features import feature_shares
from judgebudget.decisions.rankings import top_k
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import probability
from judgebudget.models.comparisons import identification
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import flat, group

_COLUMNS = ["judge", "term", "mean", "lower", "upper", "per_unit", "identified_by"]


@dataclass(frozen=True)
class BiasAudit:
    """The result of `audit_bias`.

    Attributes
    ----------
    effects : DataFrame
        For each judge and term: mean, lower and upper in logits (for one sd of a covariate),
        per_unit in the covariate's own units, and identified_by: data, reference or prior.
    ranking : DataFrame or None
        The items that are in either top k: rank and p_top_k, with and without the correction for
        covariates. None without k or without covariates.
    warning : str or None
        Set when the correction changes the winner or the top k, and no reference supports it.
    features : DataFrame
        The `share` of the variance of quality that each feature explains, with lower and upper, and
        with a reference its `gap_spread` in logits. It is empty without features.
    """

    effects: pd.DataFrame
    ranking: pd.DataFrame | None = None
    warning: str | None = None
    features: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        shown = (self.effects, self.ranking, self.features if len(self.features) else None)
        tables = [table.round(4).to_string() for table in shown if table is not None]
        return "\n\n".join(filter(None, [*tables, self.warning]))


def audit_bias(posterior: xr.DataTree, k: int | None = None, ci_prob: float = 0.9) -> BiasAudit:
    """Audit each judge's position and covariate effects, and what each feature explains.

    Parameters
    ----------
    posterior : DataTree
        A fit of `BradleyTerry`.
    k : int, optional
        Also compare the top k with and without the correction.
    ci_prob : float
        The probability of the equal-tailed intervals.

    Returns
    -------
    BiasAudit

    Examples
    --------
    >>> posterior = jb.BradleyTerry(["length"]).fit("votes.csv", "answers.csv", random_seed=1)
    >>> effects = jb.audit_bias(posterior, k=3).effects
    """
    context = FitContext(posterior)
    data = context.data
    if not isinstance(data, ComparisonData):
        raise JudgeBudgetError("A bias audit needs a fit of BradleyTerry.")
    effects = _effects(data, context.draws, probability(ci_prob, "ci_prob"))
    features = feature_shares(posterior, ci_prob)
    if not data.design.covariates:
        return BiasAudit(effects, features=features)
    has_k = k is not None
    if k is None:
        k = 1
    tables = {
        "": top_k(posterior, k),
        "_uncorrected": top_k(
            _uncorrected(data, context.draws).assign_attrs(group(posterior, "posterior").attrs), k
        ),
    }
    columns = {}
    for suffix, table in tables.items():
        columns[f"rank{suffix}"] = pd.Series(np.arange(1, len(table) + 1), table.index)
        columns[f"p_top_k{suffix}"] = table["p_top_k"]
    ranking = (
        pd.DataFrame(columns).sort_values("rank").query("rank <= @k or rank_uncorrected <= @k")
    )
    gained = listing(ranking.index[ranking["rank_uncorrected"] > k])
    lost = listing(ranking.index[ranking["rank"] > k])
    now, before = (listing([table["mean"].idxmax()]) for table in tables.values())
    changes = []
    if len(ranking) > k > 1:
        changes.append(f"The correction puts {gained} into the top {k} in place of {lost}.")
    if now != before:
        changes.append(f"The correction puts {now} first in place of {before}.")
    if changes and not data.has_quality_coef:
        warning = " ".join([*changes, identification.unsupported(data)])
    else:
        warning = None
    return BiasAudit(effects, ranking if has_k else None, warning, features)


def _effects(data: ComparisonData, draws: xr.Dataset, ci_prob: float) -> pd.DataFrame:
    design = data.design
    terms = []
    if data.position:
        sources = identification.position_sources(data)
        terms += [
            (j, "position", v, 1.0, sources[j])
            for j, v in enumerate(flat(draws["position_bias"]).T)
        ]
    if design.covariates:
        by = identification.covariate_sources(data)
        values = flat(draws["bias_coef"])
        for j, m in np.argwhere(np.broadcast_to(~data.trusted[:, None], by.shape)):
            terms.append((j, design.covariates[m], values[:, j, m], design.unit[m], by[j, m]))
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    rows = [
        (design.judges[j], term, v.mean(), *np.quantile(v, tails), v.mean() / unit, source)
        for j, term, v, unit, source in terms
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).set_index(["judge", "term"])
    return table.sort_index(level=0, sort_remaining=False)


def _uncorrected(data: ComparisonData, draws: xr.Dataset) -> Any:
    """Return qualities as the judges see them, each judge weighed by its verdicts."""
    share = np.bincount(data.rows.judge, data.rows.weight, len(data.trusted))
    weight = xr.DataArray(share / share.sum(), dims="judge")
    sway = (draws["bias_coef"] / draws.get("sharpness", 1.0) * weight).sum("judge")
    x = xr.DataArray(data.design.item_x, dims=("item_id", "covariate"))
    return (draws["quality"] + xr.dot(sway, x, dim="covariate")).to_dataset(name="quality")
