"""From checks to a verdict."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.checks import finite, not_negative, one_of
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.posterior.read import criteria, group
from judgebudget.summaries.comparison import allowances, checked
from judgebudget.summaries.differences import ON_THE_JUDGES, Check
from judgebudget.summaries.gate import reasons
from judgebudget.summaries.gate.checks import CriterionLimits, GateSettings, of_criterion
from judgebudget.summaries.gate.result import GateResult
from judgebudget.summaries.standings import standings

type ByCriterion = float | Mapping[str, float] | None

# In a mapping of limits, this key stands for the criteria that it does not name.
OTHERS = "*"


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
    max_missing: float = 0.05,
    accept: Collection[str] = (),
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
    margin : float or mapping, optional
        A loss that you can accept, in the scores' units, for all criteria or by criterion. The key
        "*" stands for those not named. The default is 0, which asks for a gain.
    at_least, at_most : float or mapping, optional
        A floor and a ceiling for the new system's score.
    by : {"category"}, optional
        Check each category too.
    confidence : float
    max_missing : float
        There is no pass if a larger share of the prompts has a score for only one system, or
        failed.
    accept : collection of str
        Metrics that may pass although a log disagrees with its tool's own figure for them, or has
        no score for them.

    Returns
    -------
    GateResult

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> result = jb.gate(posterior, "new", "old", margin=0.02)
    >>> comment = result.to_markdown()
    """
    name = group(posterior, "constant_data").attrs.get("criterion", "")
    fits = {n: standings(fit) for n, fit in (criteria(posterior) or {str(name): posterior}).items()}
    new, old = _systems([system for fit in fits.values() for system in fit.systems], new, old)
    checked(new, f"not {new}" if old is None else old, 0, confidence)
    sliced = by is not None and bool(one_of(by, "by", ["category"]))
    allowed, stale = (
        allowances(max_missing, accept),
        group(posterior, "posterior").attrs.get("stale"),
    )
    settings = GateSettings(new, old, sliced, float(confidence), allowed, stale)
    doubted = {name for fit in fits.values() for name in fit.doubted}
    limits = _limits([*fits, *doubted - {*fits}], settings, margin, at_least, at_most)
    unchecked = [name for name in fits if limits[name] == CriterionLimits()]
    # An accepted metric that one of the runs lacks cannot be checked.
    lacking = [n for n in allowed.accept if n in fits and {new, old} - {None, *fits[n].systems}]
    idle = [n for n in allowed.accept if n not in {*doubted, *fits} and any(fits)]
    if not (fits := {n: fit for n, fit in fits.items() if n not in (*unchecked, *lacking)}):
        raise JudgeBudgetError("There is nothing left to check.")
    advisory = {name for name, fit in fits.items() if fit.advisory}
    advisory = advisory if fits.keys() - advisory else set()

    found = [(n, *named) for n in fits for named in of_criterion(fits[n], limits[n], settings)]
    n_checks = sum(name not in advisory for name, _, _ in found)
    table = pd.DataFrame([_row(*named, settings.confidence, n_checks) for named in found])
    table["advisory"], checks = table["criterion"].isin(advisory), [check for *_, check in found]
    deciding = table[~table["advisory"]]
    overall = deciding[deciding["slice"] == ""]
    verdict = "pass" if (overall["status"] == "pass").all() else "undecided"
    verdict = "fail" if (deciding["status"] == "fail").any() else verdict
    reason, needs = reasons.explain(verdict, deciding, checks, fits, settings)
    on_judges = verdict != "undecided" and any(checks[at].found.on_judges for at in overall.index)
    remarks = dict.fromkeys(remark for fit in fits.values() for remark in fit.remarks)

    notes: dict[str, list[str]] = {name: [] for name in fits}
    for name, part, check in found:
        notes[name] += check.found.notes
        if check.kind == "margin" and not part and not check.found.obstacle:
            notes[name] += fits[name].sensitivity(check.found, check.limit, settings.confidence)
    worse = [
        fit.changes(new, old).assign(criterion=name)
        for name, fit in fits.items()
        if old and old in fit.systems and new in fit.systems
    ]
    return GateResult(
        verdict,
        " ".join([reason, *[ON_THE_JUDGES] * on_judges, *remarks]),
        table,
        needs,
        pd.concat([part for part in worse if len(part)] or [pd.DataFrame()], ignore_index=True),
        (
            *[f"{listing(unchecked)} has no limit, and is not checked."] * bool(unchecked),
            *[f"{listing(lacking)} is accepted without scores, unchecked."] * bool(lacking),
            *[f"There is nothing to accept about {listing(idle)}."] * bool(idle),
            *_by_criterion({name: said + fits[name].assumptions for name, said in notes.items()}),
        ),
        new,
        old,
        settings.confidence,
    )


def _systems(known: list[str], new: object, old: object) -> tuple[str, str | None]:
    known = list(dict.fromkeys(known))
    if new is None and (len(known) > 1 or old is not None):
        raise JudgeBudgetError(f"Say which system is new (--new): {listing(known)}.")
    new = one_of(str(known[0] if new is None else new), "system", known)
    return new, None if old is None else one_of(str(old), "system", known)


def _limits(
    names: Iterable[str],
    settings: GateSettings,
    margin: ByCriterion,
    at_least: ByCriterion,
    at_most: ByCriterion,
) -> dict[str, CriterionLimits]:
    """Give each criterion its own limits."""
    names = list(names)
    if settings.old is None and margin is not None and (isinstance(margin, Mapping) or margin):
        raise JudgeBudgetError("A margin needs an old system to be measured from (--old).")
    if settings.old is None and not any(bound not in (None, {}) for bound in (at_least, at_most)):
        raise JudgeBudgetError(
            "There is nothing to check: name the old system (--old), or give at_least or at_most."
        )

    def each(given: ByCriterion, what: str, check: Any, default: Any = None) -> list[float | None]:
        given = given if isinstance(given, Mapping) else {} if given is None else {OTHERS: given}
        if unknown := [name for name in given if name != OTHERS and name not in names]:
            known = f"Known: {listing(names, 20)}." if any(names) else "This fit names none."
            raise JudgeBudgetError(
                f"{what} names the unknown criterion {listing(unknown)}. {known}"
            )
        values = {name: check(value, what) for name, value in given.items()}
        return [values.get(name, values.get(OTHERS, default)) for name in names]

    margins = each(margin, "margin", not_negative, 0.0) if settings.old else [None] * len(names)
    bounds = each(at_least, "at_least", finite), each(at_most, "at_most", finite)
    return dict(zip(names, map(CriterionLimits, margins, *bounds)))


def _row(name: str, part: str, check: Check, confidence: float, n_checks: int) -> dict[str, Any]:
    found = check.found
    lower, upper = np.quantile(found.draws, [1 - confidence, confidence])
    is_margin = check.kind == "margin"
    return {
        "criterion": name,
        "slice": part,
        "check": check.kind,
        "limit": check.limit,
        "status": check.status(confidence, n_checks),
        "new": found.new,
        "old": found.old,
        "difference": check.estimate if is_margin else np.nan,
        "lower": lower,
        "upper": upper,
        "largest_loss": max(-lower if found.sign > 0 else upper, 0) if is_margin else np.nan,
        "p_within": check.p_within(),
        "lower_is_better": found.sign < 0,
        "prompts": found.prompts,
        "missing": found.missing,
    }


def _by_criterion(notes: dict[str, list[str]]) -> list[str]:
    """Say each thing once, and name the criteria unless it holds for all."""
    said: dict[str, list[str]] = {}
    for name, texts in notes.items():
        for text in dict.fromkeys(texts):
            said.setdefault(text, []).append(name)
    return [
        text if len(names) == len(notes) else f"{', '.join(names)}: {text}"
        for text, names in said.items()
    ]
