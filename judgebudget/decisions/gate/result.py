"""`GateResult`, and its forms for programs: JSON and JUnit XML."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import xarray as xr

from judgebudget.decisions.gate import markdown, reasons, views
from judgebudget.decisions.power import SampleSize
from judgebudget.io.export import printable
from judgebudget.masking import masked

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
        return self.verdict + ", not blocking" * (self.verdict == "undecided" and not self.blocks)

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
        lead = [self.reason, *self.findings]
        return markdown.comment(
            self.headline, self.decision, lead, self.tables(), self.examples(), self.assumptions
        )

    def examples(self) -> dict[str, list[views.Example]]:
        """Lay out the prompts that got worse, and better, each with its two answers.

        Returns
        -------
        dict
            Each list under its title.
        """
        return views.examples(self.worse_prompts, self.better_prompts)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Write out the criteria, the categories and the prompts that changed, as text.

        Returns
        -------
        dict
            Each table under its title.
        """
        return views.tables(
            self.checks, self.worse_prompts, self.better_prompts, self.old, self.coverage
        )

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
        worse, better = (
            prompts.assign(context=None) if "context" in prompts and not contexts else prompts
            for prompts in (self.worse_prompts[:_MOST_PROMPTS], self.better_prompts[:_MOST_PROMPTS])
        )
        content = {
            "version": LAYOUT,
            **{n: getattr(self, n) for n in ("verdict", "reason", "new", "old", "confidence")},
            "checks": records(self.checks),
            "needs": self.needs and asdict(self.needs),
            "worse_prompts": records(worse),
            "assumptions": self.assumptions,
            **{n: getattr(self, n) for n in ("blocks", "decision", "findings", "candidates")},
            "better_prompts": records(better),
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
        suite = ElementTree.Element("testsuite", name="judgebudget gate")
        for _, row in self.checks.iterrows():
            name = f"{row['slice'] or 'all prompts'}: {reasons.limit(row)}"
            group = printable(row["criterion"] or "score", 200)
            case = ElementTree.SubElement(
                suite, "testcase", classname=group, name=printable(name, 200)
            )
            if row["status"] != "pass":
                kind = "failure" if row["status"] == "fail" else "error"
                kind = kind if row["blocks"] else "skipped"
                said = f"{row['status']}: {reasons.estimate(row)}"
                ElementTree.SubElement(case, kind, message=said)
        counts = {
            "tests": "testcase",
            "failures": "*/failure",
            "errors": "*/error",
            "skipped": "*/skipped",
        }
        suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
        lines = (printable(text, 2000) for text in (self.reason, *self.assumptions))
        ElementTree.SubElement(suite, "system-out").text = "\n".join(lines)
        suites = ElementTree.Element("testsuites")
        suites.append(suite)
        ElementTree.indent(suites)
        return ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True).decode() + "\n"


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows as JSON values."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
