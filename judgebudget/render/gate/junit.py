"""A gate's checks as JUnit XML, with a test case for each."""

from collections.abc import Sequence
from xml.etree import ElementTree

import pandas as pd

from judgebudget.render.gate.reasons import estimate, limit
from judgebudget.wording import printable

# The attributes of a suite, and the elements that each counts.
_COUNTS = {
    "tests": "testcase",
    "failures": "*/failure",
    "errors": "*/error",
    "skipped": "*/skipped",
}


def write(checks: pd.DataFrame, output: Sequence[str]) -> str:
    """Write `GateResult.checks`, with these lines as the suite's output."""
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="judgebudget gate")
    for _, row in checks.iterrows():
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=printable(row["criterion"] or "score", 200),
            name=printable(f"{row['slice'] or 'all prompts'}: {limit(row)}", 200),
        )
        if row["status"] != "pass":
            ElementTree.SubElement(case, _outcome(row), message=f"{row['status']}: {estimate(row)}")
    for name, path in _COUNTS.items():
        suite.set(name, str(len(suite.findall(path))))
    lines = (printable(text, 2000) for text in output)
    ElementTree.SubElement(suite, "system-out").text = "\n".join(lines)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True).decode() + "\n"


def _outcome(row: pd.Series) -> str:
    if not row["blocks"]:
        return "skipped"
    return "failure" if row["status"] == "fail" else "error"
