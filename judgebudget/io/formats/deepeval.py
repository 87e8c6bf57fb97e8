"""A test run that DeepEval saved to its results folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from judgebudget.errors import listing
from judgebudget.io.formats.record import (
    Declared,
    Figure,
    Format,
    Log,
    Record,
    digest,
    mean,
    numbered,
    passages,
    text_of,
    total,
)

_POSITIONAL = re.compile(r"(conversational_)?test_case_\d+")
_SPANS = ("agentSpans", "toolSpans", "retrieverSpans", "llmSpans", "baseSpans")


def _spans(case: Record) -> list[Record]:
    return [span for kind in _SPANS for span in (case.get("trace") or {}).get(kind) or ()]


def _metrics(case: Record) -> Iterator[Record]:
    """Yield the results of a case, and those on its trace's spans."""
    for part in (case, *_spans(case)):
        yield from part.get("metricsData") or ()


def _checks(case: Record) -> Iterator[Record]:
    """Yield a case's expectations, and each classifier whose label was expected, as metrics.

    A classifier that gives several labels has an entry for each, and passes if all do.
    """
    if case.get("expectationsData"):
        yield case["expectationsData"] | {"name": "Expectations"}
    by_name = defaultdict(list)
    for entry in case.get("classifications") or ():
        if entry.get("success") is not None or entry.get("expectedLabel") is not None:
            by_name[entry["name"]].append(entry)
    for entries in by_name.values():
        worst = max(entries, key=lambda entry: (bool(entry.get("error")), not entry.get("success")))
        yield worst | {"score": None if worst.get("success") is None else int(worst["success"])}


def _answer(case: Record) -> Record:
    """Return the columns that describe a case's question and its answer."""
    turns = case.get("turns") or ()
    users_turns = passages([turn.get("content") for turn in turns if turn.get("role") == "user"])
    question = case.get("input") or case.get("scenario") or users_turns
    retrieved = [
        passage for part in (case, *turns) for passage in part.get("retrievalContext") or ()
    ] or [passage for span in _spans(case) for passage in span.get("retrievalContext") or ()]
    return {
        "content": digest(question, case.get("expectedOutput")) if question else None,
        "prompt_text": text_of(question),
        "text": text_of(case.get("actualOutput") or case.get("turns")),
        "context": passages(retrieved or case.get("context")),
        # A score may be about what was retrieved or called, and not about the text alone.
        "same_answer": digest(
            *map(case.get, ("actualOutput", "turns", "context", "toolsCalled")), retrieved
        ),
        "cost": case.get("tokenCost"),
        "tokens": total(map(case.get, ("inputTokenCount", "outputTokenCount"))),
        "latency": case.get("completionTime"),
    }


def _read(records: list[Record], path: Path) -> Log:
    """Each metric is a criterion, and the model that evaluated it the judge."""
    run = records[0].get("testRunData", records[0])
    cases = [*(run.get("testCases") or ()), *(run.get("conversationalTestCases") or ())]
    # pytest gives all the cases of one test function its name.
    uses = Counter(case["name"] for case in cases)
    seen = Counter[str]()
    rows = []
    results = defaultdict(list)
    notes = []
    checked = set()
    for case in cases:
        name = case["name"]
        seen[name] += 1
        row = _answer(case) | {
            "prompt": numbered(name, seen[name]),
            "positional": uses[name] > 1 or bool(_POSITIONAL.fullmatch(name)),
        }
        for metric in _metrics(case):
            rows.append(row | _result(metric))
            results[metric["name"]].append(metric | {"score": rows[-1]["score"]})
        for check in _checks(case):
            rows.append(row | _result(check))
            checked.add(check["name"])
    classifiers = {entry["name"] for case in cases for entry in case.get("classifications") or ()}
    if classifiers - checked:
        notes.append(
            f"No label is expected of {listing(sorted(classifiers - checked))} in {path.name}, so "
            "that has no score."
        )
    flaky = [name for name, of_metric in results.items() if all(m.get("flaky") for m in of_metric)]
    if flaky:
        notes.append(f"{listing(flaky)} is marked flaky in {path.name}, and so is advisory.")
    if any(
        count > 1 for case in cases for count in Counter(m["name"] for m in _metrics(case)).values()
    ):
        notes.append(
            f"Some metrics in {path.name} scored several spans of one case. Our figure differs "
            "from the tool's: each case counts once, with the mean of its spans."
        )
    directions = {name: _lower_is_better(of_metric) for name, of_metric in results.items()}
    known = {name: lower for name, lower in directions.items() if lower is not None}
    known |= dict.fromkeys(checked, False)
    return Log(rows, Declared(known, notes=notes, advisory=flaky), list(_figures(run, results)))


def _result(metric: Record) -> Record:
    return {
        "criterion": metric["name"],
        "reason": text_of(metric.get("reason")),
        "judge": metric.get("evaluationModel") or "deepeval",
        "score": None if metric.get("error") else metric.get("score"),
    }


def _lower_is_better(results: list[Record]) -> bool | None:
    """Tell the direction, which has changed between versions, from what counted as a success."""
    votes = 0
    for result in results:
        score, threshold, success = map(result.get, ("score", "threshold", "success"))
        if score is not None and threshold is not None and success is not None:
            above = float(score) - float(threshold)
            if above != 0:
                votes += 1 if (above > 0) != success else -1
    return votes > 0 if votes else None


def _figures(run: Record, results: dict[str, list[Record]]) -> Iterator[Figure]:
    for summary in run.get("metricsScores") or ():
        name = summary["metric"]
        of_metric = results.get(summary["metric"], [])
        # The tool counts a score without a verdict as an error.
        judged = [r for r in of_metric if r["score"] is not None and r.get("success") is not None]
        if judged or not any(result["score"] is not None for result in of_metric):
            yield Figure(name, mean(summary["scores"]), mean(r["score"] for r in judged))
        passes = sum(bool(result["success"]) for result in judged)
        counts = {
            "passes": passes,
            "fails": len(judged) - passes,
            "errors": len(of_metric) - len(judged),
        }
        yield from (Figure(name, summary.get(n), c, f"count of {n}") for n, c in counts.items())


_TITLE = "a DeepEval test run"
_KEYS = ("testCases", "conversationalTestCases", "testRunData")
FORMATS = [Format(_TITLE, "scores", {key}, _read) for key in _KEYS]
