"""`GateResult`, and its forms for programs: JSON and JUnit XML."""

import json
from dataclasses import asdict, dataclass
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from judgebudget.data.export import printable
from judgebudget.summaries.gate import markdown, reasons
from judgebudget.summaries.power import SampleSize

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
        largest that cannot be ruled out.
    needs : SampleSize or None
        For "undecided", the run that would likely decide the check that is furthest from passing.
    worse_prompts : DataFrame
        The prompts on which the new system did worse, with both scores and any texts.
    assumptions : tuple of str
    new, old : str
    confidence : float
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
        return markdown.comment(self.verdict, self.reason, self.tables(), self.assumptions)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Write out the criteria, the slices at risk and the prompts that got worse, as text.

        Returns
        -------
        dict
            Each table under its title.
        """
        return markdown.tables(self.checks, self.worse_prompts, self.old, self.confidence)

    def to_json(self) -> str:
        """Write the result in the layout of docs/gate.md.

        Returns
        -------
        str
        """
        content = {
            "version": LAYOUT,
            **{n: getattr(self, n) for n in ("verdict", "reason", "new", "old", "confidence")},
            "checks": _records(self.checks),
            "needs": self.needs and asdict(self.needs),
            "worse_prompts": _records(self.worse_prompts[:_MOST_PROMPTS]),
            "assumptions": self.assumptions,
        }
        return json.dumps(content, indent=2, allow_nan=False) + "\n"

    def to_junit(self) -> str:
        """Write JUnit XML, with a test case for each check.

        A failed check is a failure. An undecided criterion is an error, since it blocks the gate,
        and an undecided slice is skipped.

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
                if row["advisory"] or (row["slice"] and kind == "error"):
                    kind = "skipped"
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


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
