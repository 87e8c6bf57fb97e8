"""From checks to a verdict."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.answers import set_aside_note
from judgebudget.data.checks import as_float, finite, not_negative, one_of
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models import indexing
from judgebudget.models.systems.assumptions import change_of_scale
from judgebudget.posterior.read import criteria, group
from judgebudget.summaries.comparison import checked
from judgebudget.summaries.gate import reasons
from judgebudget.summaries.gate.checks import Check, Limits, Question, of_criterion
from judgebudget.summaries.gate.result import GateResult
from judgebudget.summaries.system_draws import system_draws
from judgebudget.summaries.system_fit import SystemFit

type ByCriterion = float | Mapping[str, float] | None

# In a mapping of limits, this key stands for the criteria that it does not name.
OTHERS = "*"
_NONE = Limits(None, None, None)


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
    fits = criteria(posterior) or {str(name): posterior}
    scores = {name: system_draws(fit) for name, fit in fits.items()}
    question = _question(scores.values(), new, old, by, confidence, max_missing, accept)
    systems = [fit for fit in map(SystemFit.of, fits.values()) if fit is not None]
    doubted = {one.name for fit in systems for _, one in fit.data.discrepancies}
    limits = _limits([*fits, *doubted - {*fits}], question, margin, at_least, at_most)
    # An accepted metric that one of the runs lacks cannot be checked.
    lacking = [n for n in question.accept if n in fits and {*question[:2]} - {None, *scores[n]}]
    found = {
        name: of_criterion(fit, limits[name], question)
        for name, fit in fits.items()
        if limits[name] != _NONE and name not in lacking
    }
    if not found:
        raise JudgeBudgetError("There is nothing left to check.")
    advisory = {fit.data.criterion for fit in systems if fit.data.advisory}
    advisory = advisory if found.keys() - advisory else set()
    checks = [(name, check) for name, own in found.items() for check in own.checks]
    stale = group(posterior, "posterior").attrs.get("stale")
    level = (1 - question.confidence) / sum(name not in advisory for name, _ in checks)
    table = pd.DataFrame([_row(name, check, question, level, stale) for name, check in checks])
    table["advisory"] = table["criterion"].isin(advisory)
    deciding = table[~table["advisory"]]
    if (deciding["status"] == "fail").any():
        verdict = "fail"
    else:
        passed = deciding["status"][deciding["slice"] == ""] == "pass"
        verdict = "pass" if passed.all() else "undecided"
    reason, needs = reasons.explain(verdict, deciding, [c for _, c in checks], question, stale)
    beside = [
        said for fit in systems if fit.data.criterion in found for said in change_of_scale(fit.data)
    ]
    if set_aside := max((fit.data.set_aside for fit in systems), default=0):
        beside.append(set_aside_note(set_aside))
    reason = " ".join([reason, *dict.fromkeys(beside)])
    known = {*doubted, *fits, *(judge for fit in systems for judge in fit.grid.judges)}
    idle = [name for name in question.accept if name not in known]
    notes = {name: [*own.notes, *scores[name].attrs["assumptions"]] for name, own in found.items()}
    unchecked = [name for name in fits if name not in (*found, *lacking)]
    worse = [own.worse.assign(criterion=name) for name, own in found.items() if len(own.worse)]
    return GateResult(
        verdict,
        reason,
        table,
        needs,
        pd.concat(worse, ignore_index=True) if worse else pd.DataFrame(),
        (
            *[f"{listing(unchecked)} has no limit, and is not checked."] * bool(unchecked),
            *[f"{listing(lacking)} is accepted without scores, unchecked."] * bool(lacking),
            *[f"There is nothing to accept about {listing(idle)}."] * bool(idle),
            *_by_criterion(notes),
        ),
        *question[:2],
        question.confidence,
    )


def _question(
    scores: Iterable[pd.DataFrame],
    new: Any,
    old: Any,
    by: str | None,
    confidence: float,
    max_missing: float,
    accept: Collection[str],
) -> Question:
    systems = list(dict.fromkeys(name for own in scores for name in own.columns))
    if new is None and (len(systems) > 1 or old is not None):
        raise JudgeBudgetError(f"Say which system is new (--new): {listing(systems)}.")
    new = one_of(str(systems[0] if new is None else new), "system", systems)
    old = None if old is None else one_of(str(old), "system", systems)
    checked(new, f"not {new}" if old is None else old, 0, confidence)
    if by is not None:
        one_of(by, "by", ["category"])
    if not 0 <= as_float(max_missing) <= 1:
        raise JudgeBudgetError(f"max_missing must be a share from 0 to 1, not {max_missing!r}.")
    accepted = indexing.names(accept)
    return Question(new, old, by is not None, float(confidence), float(max_missing), accepted)


def _limits(
    names: Iterable[str],
    question: Question,
    margin: ByCriterion,
    at_least: ByCriterion,
    at_most: ByCriterion,
) -> dict[str, Limits]:
    """Give each criterion its own limits."""
    names = list(names)
    if question.old is None and margin is not None and (isinstance(margin, Mapping) or margin):
        raise JudgeBudgetError("A margin needs an old system to be measured from (--old).")
    if question.old is None and not any(own not in (None, {}) for own in (at_least, at_most)):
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

    margins = each(margin, "margin", not_negative, 0.0) if question.old else [None] * len(names)
    bounds = each(at_least, "at_least", finite), each(at_most, "at_most", finite)
    return dict(zip(names, map(Limits, margins, *bounds)))


def _row(
    name: str, check: Check, question: Question, level: float, stale: str | None
) -> dict[str, Any]:
    found, confidence = check.found, question.confidence
    lower, upper = np.quantile(found.draws, [1 - confidence, confidence])
    status = "undecided"
    if not found.obstacle and check.p_not_beyond <= level:
        status = "fail"
    elif not (found.obstacle or check.hold or stale) and check.p_within(True) >= confidence:
        status = "pass"
    is_margin = check.kind == "margin"
    return {
        "criterion": name,
        "slice": check.slice,
        "check": check.kind,
        "limit": check.limit,
        "status": status,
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
    for name, own in notes.items():
        for text in dict.fromkeys(own):
            said.setdefault(text, []).append(name)
    return [
        text if len(own) == len(notes) else f"{', '.join(own)}: {text}"
        for text, own in said.items()
    ]
