"""What each judge is worth in labels, and where it disagrees with people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models.fitted import FitContext
from judgebudget.models.systems.data import SystemData
from judgebudget.posterior.read import arrays, flat, group, one_criterion

# With many systems and judges, a smaller gap would be named by chance.
_CLEAR = 3
# Standard errors between a pooled and an unpooled score that chance gives for 1 system in 50.
_CONFLICT = 2.3


@dataclass(frozen=True)
class JudgeAudit:
    """The result of `audit_judges`.

    Attributes
    ----------
    judges : DataFrame
        For each judge: its correlation with the reference within systems, and `worth`, the number
        of plain labels that one label is worth with this judge's help alone.
    gaps : DataFrame
        For each judge and system: how far the judge, once calibrated on all systems, overrates this
        one, in the reference's units; its standard error; and whether that is `clear`.
    systems : DataFrame
        For each system: labels, their plain mean, the `unpooled` estimate (which corrects the
        judges by this system's labels alone) with its standard error, the `pooled` one of the
        leaderboard, and whether they `conflict`.
    warning : str or None
        Names the systems in conflict.
    """

    judges: pd.DataFrame
    gaps: pd.DataFrame
    systems: pd.DataFrame
    warning: str | None

    def __repr__(self) -> str:
        parts = [self.judges, self.gaps[self.gaps["clear"]], self.systems]
        return "\n\n".join(
            [*(t.round(3).to_string() for t in parts if len(t)), self.warning or ""]
        ).strip()


def audit_judges(posterior: xr.DataTree, *, criterion: str | None = None) -> JudgeAudit:
    """Set the judges, and the pooled scores, beside the reference's own labels.

    Parameters
    ----------
    posterior : DataTree
        A fit of `SystemModel` with a reference.
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    JudgeAudit

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> worth = jb.audit_judges(posterior).judges["worth"]
    """
    context = FitContext(one_criterion(posterior, criterion))
    if not (isinstance(data := context.data, SystemData) and data.anchored):
        raise JudgeBudgetError(
            "An audit of judges needs a fit of SystemModel with labels from its reference."
        )
    names = data.grid.judges[data.scoring & ~data.counted]
    found = [_against_reference(data, scores) for scores in data.predicting_scores]
    judges = pd.DataFrame(
        [row for row, _ in found], names.rename("judge"), ["labels", "correlation", "worth"]
    )
    empty = pd.DataFrame({"gap": [], "se": [], "clear": np.array([], bool)})
    gaps = (
        pd.concat({n: own for n, (_, own) in zip(names, found)}, names=["judge"])
        if found
        else empty
    )
    systems, warning = _unpooled(context), None
    if systems["conflict"].any():
        warning = (
            f"The labels of {listing(systems.index[systems['conflict']])} disagree with the pooled "
            "score, which assumes that the judges err there much as elsewhere. Label more of them."
        )
    return JudgeAudit(judges.sort_values("worth", ascending=False), gaps, systems, warning)


def _against_reference(data: SystemData, scores: np.ndarray) -> tuple[list[float], pd.DataFrame]:
    both = data.seen & ~np.isnan(scores)
    pairs = pd.DataFrame({"x": scores[both], "y": data.target[both]})
    system = data.grid.systems[np.nonzero(both)[0]].rename("system")
    x, y = (pairs - pairs.groupby(system).transform("mean")).to_numpy().T
    freedom = max(len(x) - system.nunique() - 1, 1)
    correlation = x @ y / np.sqrt((x @ x) * (y @ y) + 1e-300)
    # One imagined error keeps a run of perfect agreement from being worth endless labels.
    unexplained = min(1, ((1 - correlation**2) * (freedom + 1) + 1) / freedom)
    slope = x @ y / (x @ x + 1e-300)
    error = slope * pairs["x"] - pairs["y"]
    by_system = (error - error.mean()).groupby(system).agg(gap="mean", sd="std", n="size")
    usual = np.sqrt(unexplained * (y @ y + 1e-12) / freedom)
    gaps = by_system[["gap"]].assign(se=np.fmax(by_system["sd"], usual) / np.sqrt(by_system["n"]))
    gaps["clear"] = gaps["gap"].abs() > _CLEAR * gaps["se"]
    return [len(x), correlation, 1 / unexplained], gaps


def _unpooled(context: FitContext) -> pd.DataFrame:
    data = context.data
    fit = arrays(group(context.posterior, "fitted"))
    labels = data.seen.sum(axis=1)
    count = np.where(labels, labels, np.nan)
    unseen = 1 - data.seen.mean(axis=1)
    # Undo the prompt effects too, which were fitted to these very labels.
    effect = flat(context.draws["prompt_effect"]).mean(axis=0)
    shift = unseen * (np.nansum(fit["residual"] + effect, axis=1) / count - effect.mean())
    se = unseen * np.sqrt((fit["noise"] + flat(context.draws["prompt_spread"] ** 2).mean()) / count)
    pooled = flat(context.draws["system_score"]).mean(axis=0)
    columns = {"labels": labels, "plain_mean": np.nansum(data.target, axis=1) / count}
    unpooled = np.clip(pooled + shift, *(data.scale or (None, None)))
    columns |= {
        "unpooled": unpooled,
        "se": se,
        "pooled": pooled,
        "conflict": np.abs(shift) > _CONFLICT * se + 1e-9,
    }
    return pd.DataFrame(columns, data.grid.systems.rename("system")).sort_values(
        "pooled", ascending=False
    )
