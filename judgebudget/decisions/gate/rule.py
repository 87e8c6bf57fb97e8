"""`gate`: an assessment, with its reasons in words."""

from collections.abc import Collection, Mapping

import pandas as pd
import xarray as xr

from judgebudget.decisions.differences import ON_THE_JUDGES
from judgebudget.decisions.gate import findings, reasons
from judgebudget.decisions.gate.assessment import allowances, assess
from judgebudget.decisions.gate.result import GateResult
from judgebudget.decisions.margins import ByCriterion
from judgebudget.decisions.standings.draws import Standings
from judgebudget.posterior.write import without_texts


def gate(
    posterior: xr.DataTree,
    new: str | None = None,
    old: str | None = None,
    margin: ByCriterion = None,
    *,
    at_least: ByCriterion = None,
    at_most: ByCriterion = None,
    by: str | None = None,
    confidence: float = 0.95,
    max_missing: float | None = None,
    accept: Collection[str] = (),
    allow_undecided: bool = False,
    advisory: Collection[str] = (),
    candidates: int = 1,
    texts: bool = True,
) -> GateResult:
    """Say whether a change may be merged: "pass", "fail" or "undecided".

    It passes if every criterion is shown to be within its margin and its bounds, each at the
    confidence (an intersection-union test of non-inferiority). It fails if any criterion or slice
    is shown to be beyond one, with Bonferroni's correction for the number of checks. So a slice can
    veto, but need not pass.

    Parameters
    ----------
    posterior : DataTree
        As for `leaderboard`.
    new : str, optional
        The system in question. It may be left out if the fit has only one.
    old : str, optional
        The system to hold it against. Without it, only the bounds are checked.
    margin : float, str or mapping, optional
        A loss that you can accept, for all criteria or by criterion; the key "*" stands for those
        not named. It is in each criterion's own units, so a bare number serves no measure. "10%" is
        a share of the old value. The default is 0, which asks for a gain.
    at_least, at_most : float or mapping, optional
        A floor and a ceiling for the new system's score.
    by : {"category"}, optional
        Check each category too.
    confidence : float
    max_missing : float, optional
        The share of the prompts whose lack of a score is harmless. By default a pass must survive
        the new system's holes scored at their worst, and there is none with more than 5%.
    accept : collection of str
        Metrics that may pass although a log disagrees with its tool's own figure for them, or has
        no score for them.
    allow_undecided : bool
        Block on evidence of harm, not for want of proof. The verdict is the same, but "undecided"
        blocks only if the run is broken, or if the judges alone would fail it.
    advisory : collection of str
        Criteria that are shown, and decide nothing.
    candidates : int
        The new system is the best of this many that were tried on these prompts. They share the
        error rate of a pass (Bonferroni).
    texts : bool
        Without them, the result holds no question, answer, context or reason.

    Returns
    -------
    GateResult

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> result = jb.gate(posterior, "new", "old", margin=0.02)
    >>> comment = result.to_markdown()
    """
    assessed = assess(
        posterior if texts else without_texts(posterior),
        new,
        old,
        margin,
        at_least=at_least,
        at_most=at_most,
        by=by,
        confidence=confidence,
        allowed=allowances(max_missing, accept),
        allow_undecided=allow_undecided,
        advisory=advisory,
        candidates=candidates,
    )
    verdict, settings, fits = assessed.verdict, assessed.settings, assessed.fits
    deciding = assessed.table[~assessed.table["advisory"]]
    reason, needs = reasons.explain(verdict, deciding, assessed.checks, fits, settings)
    overall = deciding.index[deciding["slice"] == ""]
    remarks = list(dict.fromkeys(remark for fit in fits.values() for remark in fit.remarks))
    if verdict != "undecided" and any(assessed.checks[at].check.found.on_judges for at in overall):
        remarks.insert(0, ON_THE_JUDGES)
    worse, better = _changed_prompts(fits, settings.new, settings.old)
    return GateResult(
        verdict=verdict,
        reason=" ".join([reason, *remarks]),
        checks=assessed.table,
        needs=needs,
        worse_prompts=worse,
        assumptions=assessed.assumptions,
        new=settings.new,
        old=settings.old,
        confidence=settings.confidence,
        posterior=assessed.posterior,
        better_prompts=better,
        candidates=settings.candidates,
        decision=findings.decision(verdict, deciding, assessed.checks, settings),
        findings=tuple(findings.shown(verdict, deciding, assessed.checks, fits, settings)),
    )


def _changed_prompts(
    fits: Mapping[str, Standings], new: str, old: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the prompts that got worse, and those that got better."""
    parts = [
        fit.changes(new, old).assign(criterion=name)
        for name, fit in fits.items()
        if old and old in fit.systems and new in fit.systems
    ]
    if not (parts := [part for part in parts if len(part)]):
        return pd.DataFrame(), pd.DataFrame()
    table = pd.concat(parts, ignore_index=True)
    better = table.pop("better")
    return table[~better].reset_index(drop=True), table[better].reset_index(drop=True)
