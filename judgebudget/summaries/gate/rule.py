"""From checks to a verdict."""

from collections.abc import Collection, Mapping

import pandas as pd
import xarray as xr

from judgebudget.data.checks import finite, one_of, whole
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models.indexing import names
from judgebudget.posterior.read import criteria, group
from judgebudget.posterior.write import without_texts
from judgebudget.summaries.comparison import allowances, checked
from judgebudget.summaries.differences import ON_THE_JUDGES
from judgebudget.summaries.gate import checks, findings, reasons
from judgebudget.summaries.gate.checks import CriterionLimits, GateSettings
from judgebudget.summaries.gate.result import GateResult
from judgebudget.summaries.margins import ByCriterion, Margin, for_each_criterion
from judgebudget.summaries.standings import standings
from judgebudget.summaries.standings.draws import Standings, resolved
from judgebudget.summaries.versions import for_a_verdict

# The draws of a difference resolve a pass's error rate, shared among up to this many.
_MOST_CANDIDATES = 100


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
    posterior = for_a_verdict(posterior if texts else without_texts(posterior), new, old)
    name = group(posterior, "constant_data").attrs.get("criterion", "")
    fits = {n: standings(fit) for n, fit in (criteria(posterior) or {str(name): posterior}).items()}
    new, old = _systems(fits.values(), new, old)
    checked(new, f"not {new}" if old is None else old, 0, confidence)
    sliced = by is not None and bool(one_of(by, "by", ["category"]))
    allowed = allowances(max_missing, accept)
    stale = group(posterior, "posterior").attrs.get("stale")
    if allow_undecided not in (True, False):
        raise JudgeBudgetError(f"allow_undecided must be True or False, not {allow_undecided!r}.")
    if (candidates := whole(candidates, "candidates")) > _MOST_CANDIDATES:
        raise JudgeBudgetError(
            f"candidates is at most {_MOST_CANDIDATES}. Gate the best of more on fresh prompts."
        )
    settings = GateSettings(
        new, old, sliced, float(confidence), allowed, stale, candidates, bool(allow_undecided)
    )
    doubted = {name for fit in fits.values() for name in fit.doubted}
    limits, of_limits = _limits(fits, doubted - {*fits}, settings, margin, at_least, at_most)
    unchecked = [name for name in fits if limits[name] == CriterionLimits()]
    # An accepted metric that one of the runs lacks cannot be checked.
    lacking = [n for n in allowed.accept if n in fits and {new, old} - {None, *fits[n].systems}]
    idle = [n for n in allowed.accept if n not in {*doubted, *fits} and any(fits)]
    if not (fits := {n: fit for n, fit in fits.items() if n not in (*unchecked, *lacking)}):
        raise JudgeBudgetError("There is nothing left to check.")
    shown_only = _advisory(fits, names(advisory))

    found = [one for n in fits for one in checks.of_criterion(n, fits[n], limits[n], settings)]
    table = checks.table(found, shown_only, settings)
    deciding = table[~table["advisory"]]
    overall = deciding[deciding["slice"] == ""]
    verdict = "pass" if (overall["status"] == "pass").all() else "undecided"
    verdict = "fail" if (deciding["status"] == "fail").any() else verdict
    reason, needs = reasons.explain(verdict, deciding, found, fits, settings)
    on_judges = any(found[at].check.found.on_judges for at in overall.index)
    remarks = [ON_THE_JUDGES] * (on_judges and verdict != "undecided")
    remarks += dict.fromkeys(remark for fit in fits.values() for remark in fit.remarks)

    notes: dict[str, list[str]] = {name: [] for name in fits}
    for name, part, check, _ in found:
        notes[name] += check.found.notes
        if check.kind == "margin" and not part and not check.found.obstacle:
            notes[name] += fits[name].sensitivity(check.found, check.limit, settings.to_pass)
    stated = (
        *of_limits,
        *[f"{listing(unchecked)} has no limit, and is not checked."] * bool(unchecked),
        *[f"{listing(lacking)} is accepted without scores, unchecked."] * bool(lacking),
        *[f"There is nothing to accept about {listing(idle)}."] * bool(idle),
        *said_once({name: said + fits[name].assumptions for name, said in notes.items()}),
    )
    worse, better = _changed_prompts(fits, new, old)
    return GateResult(
        *(verdict, " ".join([reason, *remarks]), table, needs, worse, stated),
        *(new, old, settings.confidence),
        better_prompts=better,
        candidates=settings.candidates,
        decision=findings.decision(verdict, deciding, found, settings),
        findings=tuple(findings.shown(verdict, deciding, found, fits, settings)),
    )


def _systems(fits: Collection[Standings], new: object, old: object) -> tuple[str, str | None]:
    known = list(dict.fromkeys(system for fit in fits for system in fit.systems))
    aliases = next(iter(fits)).aliases
    if new is None and (len(known) > 1 or old is not None):
        raise JudgeBudgetError(f"Say which system is new (--new): {listing(known)}.")
    new = resolved(known[0] if new is None else new, known, aliases)
    return new, None if old is None else resolved(old, known, aliases)


def _limits(
    fits: Mapping[str, Standings],
    unfitted: Collection[str],
    settings: GateSettings,
    margin: ByCriterion,
    at_least: ByCriterion,
    at_most: ByCriterion,
) -> tuple[dict[str, CriterionLimits], list[str]]:
    """Give each criterion its own limits, and say where a number does not serve."""
    known, measures = [*fits, *unfitted], [name for name in fits if fits[name].is_measure]
    if settings.old is None and margin is not None and (isinstance(margin, Mapping) or margin):
        raise JudgeBudgetError("A margin needs an old system to be measured from (--old).")
    if settings.old is None and not any(bound not in (None, {}) for bound in (at_least, at_most)):
        raise JudgeBudgetError(
            "There is nothing to check: name the old system (--old), or give at_least or at_most."
        )

    margins, notes = for_each_criterion(margin, known, measures, "margin", Margin.parse)
    floors, of_floors = for_each_criterion(at_least, known, measures, "at_least", finite)
    ceilings, of_ceilings = for_each_criterion(at_most, known, measures, "at_most", finite)
    limits = {}
    for name, fit in fits.items():
        size = None
        if settings.old:
            size = margins.get(name, Margin(0.0)).beside(fit.estimate.get(settings.old, 0.0))
        limits[name] = CriterionLimits(size, floors.get(name), ceilings.get(name))
    return limits, [*notes, *of_floors, *of_ceilings]


def _advisory(fits: Mapping[str, Standings], named: Collection[str]) -> set[str]:
    """Return the criteria that decide nothing: those named, and a log's own unless none is left."""
    if unknown := [name for name in named if name not in fits]:
        known = f"Checked: {listing(fits, 20)}." if any(fits) else "This fit names none."
        raise JudgeBudgetError(f"advisory names the unknown criterion {listing(unknown)}. {known}")
    if not fits.keys() - {*named}:
        raise JudgeBudgetError("Every criterion is advisory, so there is nothing left to decide.")
    advisory = {*named, *(name for name, fit in fits.items() if fit.advisory)}
    return advisory if fits.keys() - advisory else {*named}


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


def said_once(notes: dict[str, list[str]]) -> list[str]:
    """Say each thing once, and name the criteria unless it holds for all."""
    said: dict[str, list[str]] = {}
    for name, texts in notes.items():
        for text in dict.fromkeys(texts):
            said.setdefault(text, []).append(name)
    return [
        text if len(about) == len(notes) else f"{', '.join(about)}: {text}"
        for text, about in said.items()
    ]
