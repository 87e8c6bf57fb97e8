"""`gate`, and its result."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field

import pandas as pd
import xarray as xr

from judgebudget.decisions.differences import ON_THE_JUDGES
from judgebudget.decisions.gate.assessment import allowances, assess
from judgebudget.decisions.margins import ByCriterion
from judgebudget.decisions.standings.draws import Standings
from judgebudget.decisions.standings.power import SampleSize
from judgebudget.io.export import json_records
from judgebudget.masking import masked
from judgebudget.posterior.write import without_texts
from judgebudget.render.document import Example
from judgebudget.render.formats import write_as
from judgebudget.render.gate import document, findings, junit, reasons

# The version of the JSON's layout. Keys may be added within a version, and never change.
LAYOUT = 1
_MOST_PROMPTS = 100


@dataclass(frozen=True)
class GateResult:
    """The result of `gate`.

    Attributes
    ----------
    verdict : {"pass", "fail", "undecided"}
    reason : str
        One sentence. For "undecided" it says what would decide.
    checks : DataFrame
        A row for each criterion, slice ("" for all prompts) and check ("margin", "at_least" or
        "at_most"), with its limit and status. `lower` and `upper` each hold at the confidence, for
        the difference, new less old, or under a bound for the new score. `largest_loss` is the
        largest that cannot be ruled out. With a run like this, four times in five an equal system
        passes `smallest_margin`, and a loss of `caught_loss` is blocked. Where there are labels,
        the columns that start with `judges_` hold the judges' own view, in their units. `blocks`
        marks the checks that stop the merge.
    needs : SampleSize or None
        For "undecided", the run that would likely decide the check that is furthest from passing.
    worse_prompts, better_prompts : DataFrame
        The prompts on which the new system did worse, and better: both scores as they were given,
        the `judge` who gave them, and any texts and reasons.
    assumptions : tuple of str
    new, old : str
    confidence : float
    posterior : DataTree
        The fit that the verdict rests on. Of a history, it has only what bears on the candidate.
    candidates : int
    decision : str
        Whether the change may be merged, in one plain sentence.
    findings : tuple of str
        What the run rules out, and what it could not have seen.
    blocks : bool
        Whether the command exits with 3 or 4.
    """

    verdict: str
    reason: str
    checks: pd.DataFrame
    needs: SampleSize | None
    worse_prompts: pd.DataFrame
    assumptions: tuple[str, ...]
    new: str
    old: str | None
    confidence: float
    posterior: xr.DataTree
    better_prompts: pd.DataFrame = field(default_factory=pd.DataFrame)
    candidates: int = 1
    decision: str = ""
    findings: tuple[str, ...] = ()

    @property
    def blocks(self) -> bool:
        """Whether any check stops the merge."""
        return bool(self.checks["blocks"].any())

    @property
    def coverage(self) -> float:
        """The chance that an interval holds the truth."""
        return 1 - (1 - self.confidence) * (1 + 1 / self.candidates)

    @property
    def headline(self) -> str:
        """The verdict, and whether an undecided one lets the change through."""
        if self.verdict == "undecided" and not self.blocks:
            return "undecided, not blocking"
        return self.verdict

    def __repr__(self) -> str:
        return f"<GateResult {self.verdict}: {self.reason}>"

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def to_markdown(self) -> str:
        """Write a comment for a pull request.

        Returns
        -------
        str
        """
        return write_as("markdown", document.describe(self))

    def examples(self) -> dict[str, list[Example]]:
        """Lay out the prompts that got worse, and better, each with its two answers.

        Returns
        -------
        dict
            Each list under its title.
        """
        return document.changed_examples(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Write out the criteria, the categories and the prompts that changed, as text.

        Returns
        -------
        dict
            Each table under its title.
        """
        return document.written_tables(self)

    def to_json(self, contexts: bool = False) -> str:
        """Write the result in the layout of docs/gate.md.

        Parameters
        ----------
        contexts : bool
            Include the prompts' contexts, which often are private documents.

        Returns
        -------
        str
        """
        worse = self.worse_prompts[:_MOST_PROMPTS]
        better = self.better_prompts[:_MOST_PROMPTS]
        if not contexts:
            worse = _without_contexts(worse)
            better = _without_contexts(better)
        content = {
            "version": LAYOUT,
            **{n: getattr(self, n) for n in ("verdict", "reason", "new", "old", "confidence")},
            "checks": json_records(self.checks),
            "needs": self.needs and asdict(self.needs),
            "worse_prompts": json_records(worse),
            "assumptions": self.assumptions,
            **{n: getattr(self, n) for n in ("blocks", "decision", "findings", "candidates")},
            "better_prompts": json_records(better),
        }
        return masked(json.dumps(content, indent=2, allow_nan=False)) + "\n"

    def to_junit(self) -> str:
        """Write JUnit XML, with a test case for each check.

        Of the checks that block, a failed one is a failure, and an undecided one an error. Any
        other that has not passed is skipped.

        Returns
        -------
        str
        """
        return junit.write(self.checks, [self.reason, *self.assumptions])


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
    verdict = assessed.verdict
    settings = assessed.settings
    fits = assessed.fits
    reason, needs = reasons.explain(assessed)
    remarks = list(dict.fromkeys(remark for fit in fits.values() for remark in fit.remarks))
    overall = [assessed.checks[at] for at in assessed.overall.index]
    if verdict != "undecided" and any(check.difference.on_judges for check in overall):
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
        decision=findings.decision(assessed),
        findings=tuple(findings.findings(assessed)),
    )


def _without_contexts(prompts: pd.DataFrame) -> pd.DataFrame:
    return prompts.assign(**dict.fromkeys(prompts.filter(["context", "old_context"])))


def _changed_prompts(
    fits: Mapping[str, Standings], new: str, old: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the prompts that got worse, and those that got better."""
    parts = [
        fit.changes(new, old).assign(criterion=name)
        for name, fit in fits.items()
        if old and old in fit.systems and new in fit.systems
    ]
    parts = [part for part in parts if len(part)]
    if not parts:
        return pd.DataFrame(), pd.DataFrame()
    table = pd.concat(parts, ignore_index=True)
    better = table.pop("better")
    return table[~better].reset_index(drop=True), table[better].reset_index(drop=True)
