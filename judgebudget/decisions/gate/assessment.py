"""From a fit and a question to checks and a verdict, which `gate` and `compare_systems` show."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd
import xarray as xr

from judgebudget.decisions.differences import Allowances, Check
from judgebudget.decisions.gate import checks
from judgebudget.decisions.gate.checks import CriterionLimits, GateSettings
from judgebudget.decisions.margins import ByCriterion, Margin, for_each_criterion
from judgebudget.decisions.standings import standings
from judgebudget.decisions.standings.draws import Standings, resolved
from judgebudget.decisions.versions import for_a_verdict
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.history.catalogue import as_old
from judgebudget.io.checks import as_float, finite, names, one_of, probability, whole
from judgebudget.posterior.read import criteria, group

# The draws of a difference resolve a pass's error rate, shared among up to this many.
_MOST_CANDIDATES = 100


class Assessment(NamedTuple):
    """A `verdict`, with its `checks`, which are the rows of the `table`.

    `fits` has each criterion that was checked. Of a history, the `posterior` has only what bears
    on the candidate.
    """

    verdict: str
    checks: list[Check]
    table: pd.DataFrame
    assumptions: tuple[str, ...]
    settings: GateSettings
    fits: dict[str, Standings]
    posterior: xr.DataTree

    @property
    def deciding(self) -> pd.DataFrame:
        """The rows that are not advisory. Their index is their position in `checks`."""
        return self.table[~self.table["advisory"]]

    @property
    def overall(self) -> pd.DataFrame:
        """Those of them that are on all prompts."""
        return self.deciding[self.deciding["slice"] == ""]

    def blocks_with(self, allow_undecided: bool) -> bool:
        """Tell whether the same checks would block a change under this setting."""
        advisory = set(self.table["criterion"][self.table["advisory"]])
        settings = self.settings._replace(allow_undecided=allow_undecided)
        return bool(checks.table(self.checks, advisory, settings)["blocks"].any())


def check_question(new: object, old: object, margin: float | str, confidence: float) -> None:
    """Refuse a comparison that has no meaning."""
    Margin.parse(margin)
    if probability(confidence, "confidence") <= 0.5:
        raise JudgeBudgetError(f"confidence must be above 0.5, such as 0.95, not {confidence}.")
    if old is not None and str(new) == str(old):
        raise JudgeBudgetError(f"Name two different systems, not {str(new)!r} twice.")


def allowances(max_missing: float | None, accept: Collection[str] = ()) -> Allowances:
    """Check what a user allows."""
    if max_missing is None:
        return Allowances(None, names(accept))
    if not 0 <= as_float(max_missing) <= 1:
        raise JudgeBudgetError(f"max_missing must be a share from 0 to 1, not {max_missing!r}.")
    return Allowances(float(max_missing), names(accept))


def assess(
    posterior: xr.DataTree,
    new: str | None,
    old: str | None,
    margin: ByCriterion,
    *,
    confidence: float,
    allowed: Allowances,
    at_least: ByCriterion = None,
    at_most: ByCriterion = None,
    by: str | None = None,
    allow_undecided: bool = False,
    advisory: Collection[str] = (),
    candidates: int = 1,
) -> Assessment:
    """Check every criterion and slice. The arguments are those of `gate`."""
    posterior = for_a_verdict(posterior, new, old)
    name = group(posterior, "constant_data").attrs.get("criterion", "")
    fits = {n: standings(fit) for n, fit in (criteria(posterior) or {str(name): posterior}).items()}
    new, old = _systems(fits.values(), new, old)
    check_question(new, old, 0, confidence)
    sliced = by is not None and bool(one_of(by, "by", ["category"]))
    stale = group(posterior, "posterior").attrs.get("stale")
    if allow_undecided not in (True, False):
        raise JudgeBudgetError(f"allow_undecided must be True or False, not {allow_undecided!r}.")
    candidates = whole(candidates, "candidates")
    if candidates > _MOST_CANDIDATES:
        raise JudgeBudgetError(
            f"candidates is at most {_MOST_CANDIDATES}. Gate the best of more on fresh prompts."
        )
    settings = GateSettings(
        new, old, sliced, float(confidence), allowed, stale, candidates, bool(allow_undecided)
    )
    doubted = {name for fit in fits.values() for name in fit.doubted}
    limits, of_limits = _limits(fits, doubted - {*fits}, settings, margin, at_least, at_most)
    fits, of_left_out = _checkable(fits, limits, doubted, settings)

    all_checks = [
        check for n in fits for check in checks.of_criterion(n, fits[n], limits[n], settings)
    ]
    table = checks.table(all_checks, _advisory(fits, names(advisory)), settings)
    stated = (*of_limits, *of_left_out, *_assumptions(all_checks, fits, settings))
    return Assessment(_verdict(table), all_checks, table, stated, settings, fits, posterior)


def _verdict(table: pd.DataFrame) -> str:
    """Fail on any check that decides, and pass if all on the whole of the prompts do."""
    deciding = table[~table["advisory"]]
    if (deciding["status"] == "fail").any():
        return "fail"
    overall = deciding[deciding["slice"] == ""]
    return "pass" if (overall["status"] == "pass").all() else "undecided"


def _checkable(
    fits: Mapping[str, Standings],
    limits: Mapping[str, CriterionLimits],
    doubted: Collection[str],
    settings: GateSettings,
) -> tuple[dict[str, Standings], list[str]]:
    """Leave out the criteria that have no limit, or are accepted without scores, and say so."""
    accepted = settings.allowed.accept
    pair = {settings.new, settings.old} - {None}
    unlimited = [name for name in fits if limits[name] == CriterionLimits()]
    lacking = [name for name in accepted if name in fits and pair - {*fits[name].systems}]
    idle = [name for name in accepted if name not in {*doubted, *fits} and any(fits)]
    kept = {name: fit for name, fit in fits.items() if name not in (*unlimited, *lacking)}
    if not kept:
        raise JudgeBudgetError("There is nothing left to check.")
    notes = []
    if unlimited:
        notes.append(f"{listing(unlimited)} has no limit, and is not checked.")
    if lacking:
        notes.append(f"{listing(lacking)} is accepted without scores, unchecked.")
    if idle:
        notes.append(f"There is nothing to accept about {listing(idle)}.")
    return kept, notes


def _assumptions(
    all_checks: list[Check], fits: Mapping[str, Standings], settings: GateSettings
) -> list[str]:
    notes: dict[str, list[str]] = {name: [] for name in fits}
    for check in all_checks:
        name = check.criterion
        difference = check.difference
        notes[name] += difference.notes
        if check.kind == "margin" and not check.slice and not difference.obstacle:
            notes[name] += fits[name].sensitivity(difference, check.limit, settings.to_pass)
    return merged_notes({name: notes[name] + fits[name].assumptions for name in fits})


def _systems(fits: Collection[Standings], new: object, old: object) -> tuple[str, str | None]:
    known = list(dict.fromkeys(system for fit in fits for system in fit.systems))
    aliases = next(iter(fits)).aliases
    if new is None and (len(known) > 1 or old is not None):
        raise JudgeBudgetError(f"Say which system is new (--new): {listing(known)}.")
    new = resolved(known[0] if new is None else new, known, aliases)
    return new, None if old is None else resolved(as_old(str(old), aliases), known, aliases)


def _limits(
    fits: Mapping[str, Standings],
    unfitted: Collection[str],
    settings: GateSettings,
    margin: ByCriterion,
    at_least: ByCriterion,
    at_most: ByCriterion,
) -> tuple[dict[str, CriterionLimits], list[str]]:
    """Give each criterion its own limits, and say where a number does not serve."""
    known = [*fits, *unfitted]
    measures = [name for name in fits if fits[name].is_measure]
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
    unknown = [name for name in named if name not in fits]
    if unknown:
        known = f"Checked: {listing(fits, 20)}." if any(fits) else "This fit names none."
        raise JudgeBudgetError(f"advisory names the unknown criterion {listing(unknown)}. {known}")
    if not fits.keys() - {*named}:
        raise JudgeBudgetError("Every criterion is advisory, so there is nothing left to decide.")
    advisory = {*named, *(name for name, fit in fits.items() if fit.advisory)}
    return advisory if fits.keys() - advisory else {*named}


def merged_notes(notes: dict[str, list[str]]) -> list[str]:
    """Say each thing once, and name the criteria unless it holds for all."""
    criteria_of_text: dict[str, list[str]] = {}
    for name, texts in notes.items():
        for text in dict.fromkeys(texts):
            criteria_of_text.setdefault(text, []).append(name)
    return [
        text if len(about) == len(notes) else f"{', '.join(about)}: {text}"
        for text, about in criteria_of_text.items()
    ]
