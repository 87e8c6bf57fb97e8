"""A test run that DeepEval saved to its results folder."""

from collections import Counter
from pathlib import Path
from typing import Any

from judgebudget.data.formats.record import Declared, Format, Log, Record, digest, text_of, total


def _read(records: list[Record], path: Path) -> Log:
    """Each metric is a criterion, and the model that evaluated it the judge."""
    run = records[0].get("testRunData", records[0])
    rows, inverted = [], Counter[str]()
    named = Counter[str]()
    for case in (*(run.get("testCases") or ()), *(run.get("conversationalTestCases") or ())):
        asked = case.get("input", case.get("scenario"))
        named[case["name"]] += 1
        row = {
            # pytest gives all the cases of one test function its name.
            "prompt": case["name"] + f" #{named[case['name']]}" * (named[case["name"]] > 1),
            "content": digest(asked, case.get("expectedOutput")) if asked else None,
            "prompt_text": text_of(asked),
            "text": text_of(case.get("actualOutput") or case.get("turns")),
            # A score may be about what was retrieved or called, and not about the text alone.
            "same_answer": digest(
                *map(case.get, ("actualOutput", "turns", "retrievalContext", "toolsCalled"))
            ),
            "cost": case.get("tokenCost"),
            "tokens": total(map(case.get, ("inputTokenCount", "outputTokenCount"))),
            "latency": case.get("completionTime"),
        }
        for metric in case.get("metricsData") or ():
            score: Any = None if metric.get("error") else metric.get("score")
            judge = {
                "judge": metric.get("evaluationModel") or "deepeval",
                "criterion": metric["name"],
            }
            rows.append(row | judge | {"score": score})
            # Which way is up has changed between versions, but shows in what counts as a success.
            if None not in (score, metric.get("threshold"), metric.get("success")):
                above = float(score) - float(metric["threshold"])
                inverted[metric["name"]] += (above != 0) * (
                    1 if (above > 0) != metric["success"] else -1
                )
    lower = [name for name, votes in inverted.items() if votes > 0]
    return Log(rows, Declared(lower))


_TITLE = "a DeepEval test run"
FORMATS = [Format(_TITLE, "scores", {key}, _read) for key in ("testCases", "testRunData")]
