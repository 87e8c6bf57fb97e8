"""The JSON, or JSON Lines, that ``promptfoo eval --output`` writes."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from judgebudget.errors import listing
from judgebudget.io.formats.record import (
    Declared,
    Figure,
    Format,
    Log,
    Record,
    digest,
    passages,
    text_of,
    total,
)

# The failureReason of a call that gave an error, as against one that failed an assertion.
_ERROR = "2"
# The types of assertion that a model grades.
_BY_A_MODEL = re.compile(
    "rubric|model-graded|g-eval|factuality|relevance|context-|select-best|similar|goal-success"
)
# A test's system, its result, and our scores for it by criterion.
type _Test = tuple[str, Record, dict[str | None, Any]]


def _provider(result: Record) -> str:
    return result["provider"].get("label") or result["provider"]["id"]


def _prompts(results: list[Record]) -> dict[str, str]:
    """Map each testIdx to the first of its test, since ``--repeat`` numbers every repeat anew."""
    prompts: dict[str, str] = {}
    first: dict[str, str] = {}
    for result in sorted(results, key=lambda result: int(result["testIdx"])):
        number = result["testIdx"]
        test = [result["vars"], result.get("testCase")] if result.get("vars") else number
        prompts.setdefault(number, first.setdefault(json.dumps(test, sort_keys=True), number))
    return prompts


def _components(result: Record) -> list[Record] | None:
    """Return the assertions' results; None where the file does not record them."""
    grading = result.get("gradingResult") or {}
    if grading.get("reason") == "No assertions" and not grading.get("componentResults"):
        return []
    return grading.get("componentResults") or ([grading] if grading else None)


def _grader_failed(component: Record) -> bool:
    """Tell a grader's own failure. Before it was marked, it was a fail that named no assertion."""
    marked = component.get("graderError") or (component.get("metadata") or {}).get("graderError")
    unmarked = (
        "tokensUsed" in component and not {"assertion", "componentResults"} & component.keys()
    )
    return bool(marked or (unmarked and not component.get("pass")))


def _named_scores(result: Record) -> dict[str | None, Any]:
    """Return each name's weighted mean over its assertions, as from promptfoo 0.121 on.

    Earlier versions give the sum. Assertions that all have the weight 0 count alike.
    """
    scores = dict(result.get("namedScores") or {})
    weights = (result.get("gradingResult") or {}).get("namedScoreWeights") or {}
    for name in scores:
        parts = [
            part for part in _components(result) or () if _assertion(part).get("metric") == name
        ]
        if parts and not float(weights.get(name, 0)):
            each = [float(_assertion(part).get("weight", 1)) for part in parts]
            scores[name] = fmean(
                [float(part["score"]) for part in parts], each if any(each) else None
            )
    return scores


def _assertion(component: Record) -> Record:
    """Return what a result is of: an assertion, or a set of them."""
    of_set = (component.get("metadata") or {}).get("assertionSet")
    return component.get("assertion") or of_set or {}


def _scores(result: Record, metrics: list[str | None]) -> dict[str | None, Any]:
    """Return the score under each criterion, of which the first is the test's own."""
    # promptfoo scores an error as 0, and no assertion as 1, and neither judges the answer.
    if result.get("failureReason") == _ERROR or (result.get("response") or {}).get("error"):
        return dict.fromkeys(metrics)
    components = _components(result)
    if components == []:
        return {}
    scores = {metrics[0]: result["score"]} | _named_scores(result)
    for component in components or ():
        if _grader_failed(component):
            named = (component.get("assertion") or {}).get("metric")
            scores |= dict.fromkeys({metrics[0], named} & scores.keys() if named else scores)
    return scores


def _assertions(test: Record) -> Iterator[Record]:
    """Yield a test's assertions, and those within its sets."""
    for assertion in test.get("assert") or ():
        yield assertion
        yield from _assertions(assertion)


def _provider_ids(provider: Any) -> set[str]:
    """Return the ids in a grader's setting, which may name one for each kind of grading."""
    if not isinstance(provider, dict):
        return set() if provider is None else {str(provider)}
    named = provider.get("id") or provider.get("modelName")
    kinds = ("text", "embedding", "classification", "moderation")
    return {str(named)} if named else set().union(*(_provider_ids(provider.get(k)) for k in kinds))


def _grader(result: Record, log: Record) -> str | None:
    """Name the models that graded a test. The default is not logged, and changes with versions."""
    test = result.get("testCase") or {}
    default = (log.get("config") or {}).get("defaultTest")
    of_test = _provider_ids((test.get("options") or {}).get("provider"))
    ids = set(of_test)
    for assertion in _assertions(test):
        ids |= _provider_ids(assertion.get("provider"))
        if _BY_A_MODEL.search(assertion.get("type", "")) and not (
            assertion.get("provider") or of_test
        ):
            version = (log.get("metadata") or {}).get("promptfooVersion")
            fallback = _provider_ids(default.get("provider") if isinstance(default, dict) else None)
            ids |= fallback or ({f"default of {version}"} if version else set())
    return ", ".join(sorted(ids)) or None


def _read(records: list[Record], path: Path) -> Log:
    """Take a provider with one prompt template as a system, and a test as a prompt."""
    results = records if "testIdx" in records[0] else records[0]["results"]["results"]
    named = dict.fromkeys(name for result in results for name in result.get("namedScores") or {})
    metrics: list[str | None] = ["overall", *named] if named else [None]
    templates = {(result.get("prompt") or {}).get("label") for result in results}
    providers = set(map(_provider, results))
    columns = {result["promptIdx"] for result in results}
    grader = (
        "; ".join(sorted({_grader(result, records[0]) or "" for result in results} - {""})) or None
    )
    prompts = _prompts(results)
    rows = []
    unjudged = 0
    by_column: dict[str, list[_Test]] = {}
    for result in results:
        system = _provider(result)
        if len(templates) > 1:
            system += f" / {result['prompt']['label']}"
        if len(columns) > len(providers) * len(templates):  # One model, under several settings.
            system += f" #{result['promptIdx']}"
        test = result.get("testCase") or {}
        response = result.get("response") or {}
        assertions = [(a.get("type"), a.get("value")) for a in test.get("assert") or ()]
        row = {
            "system": system,
            "prompt": prompts[result["testIdx"]],
            "judge": "promptfoo",
            "judge_version": grader,
            "category": text_of((test.get("metadata") or {}).get("category")),
            "content": digest(result.get("vars"), assertions),
            "positional": True,
            "context": passages((result.get("vars") or {}).get("context")),
            "prompt_text": text_of((result.get("prompt") or {}).get("raw")),
            "text": text_of(response.get("output")),
            "cost": None if response.get("cached") else result.get("cost"),
            "tokens": (response.get("tokenUsage") or {}).get("total"),
            "latency": None
            if response.get("cached") or "latencyMs" not in result
            else float(result["latencyMs"]) / 1000,
        }
        scores = _scores(result, metrics)
        unjudged += not scores
        rows += [
            row | {"score": score, "criterion": name} | _verdict(result, name, score, metrics[0])
            for name, score in scores.items()
        ]
        by_column.setdefault(result["promptIdx"], []).append((system, result, scores))
    notes = []
    if unjudged:
        notes.append(f"{unjudged:,} results in {path.name} have no assertion, and so no score.")
    notes += _against_pass_rate(
        results, [r["score"] for r in rows if r["criterion"] == metrics[0]], path
    )
    advisory = _weightless(results)
    if advisory:
        notes.append(f"{listing(advisory)} has the weight 0 in {path.name}, and so is advisory.")
    config = records[0].get("config") or {}
    derived = [metric["name"] for metric in config.get("derivedMetrics") or ()]
    if derived:
        notes.append(
            f"The derived metric {listing(derived)} in {path.name} is not honoured: it is no mean "
            "over tests."
        )
    summary = {} if "testIdx" in records[0] else records[0]["results"]
    figures = list(_figures(summary, by_column, metrics[0], derived))
    settings = {
        "provider": sorted({result["provider"]["id"] for result in results}),
        "template": sorted(map(str, templates)),
        "config": [p.get("config") for p in config.get("providers") or () if isinstance(p, dict)],
    }
    return Log(rows, Declared(settings=settings, notes=notes, advisory=advisory), figures)


def _verdict(result: Record, metric: str | None, score: Any, overall: str | None) -> Record:
    """Return whether the test passed, or a named metric's assertions did, and why."""
    parts = [result.get("gradingResult") or {}]
    success = bool(result.get("success"))
    if metric != overall:
        named = _components(result) or ()
        parts = [part for part in named if (part.get("assertion") or {}).get("metric") == metric]
        if parts:
            success = all(part.get("pass") for part in parts)
    reason = passages([part.get("reason") for part in parts])
    return {"success": None if score is None else int(success), "reason": reason}


def _weightless(results: list[Record]) -> list[str]:
    """Return the named metrics of which no assertion counts towards a test's result."""
    counts: dict[str, bool] = {}
    for part in (part for result in results for part in _components(result) or ()):
        assertion = part.get("assertion") or {}
        name = assertion.get("metric")
        if name:
            counts[name] = counts.get(name, False) or float(assertion.get("weight", 1)) != 0
    return [name for name, counted in counts.items() if not counted]


def _figures(
    summary: Record,
    by_column: dict[str, list[_Test]],
    overall: str | None,
    derived: list[str],
) -> Iterator[Figure]:
    """Yield the tool's sums and counts. It adds in the scores that we take for no judgment."""
    name = overall or "score"
    for position, column in enumerate(summary.get("prompts") or ()):
        reported = column.get("metrics") or {}
        tests = by_column.get(str(position), [])
        system = tests[0][0] if tests else None
        kept = [scores.get(overall) for _, _, scores in tests]
        scores = [result["score"] if s is None else s for s, (_, result, _) in zip(kept, tests)]
        yield Figure(name, reported.get("score"), total(scores) or 0, "sum of scores", system)
        for what, count in _counts([result for _, result, _ in tests]).items():
            yield Figure(name, reported.get(f"test{what}Count"), count, f"test{what}Count", system)
        for metric, figure in (reported.get("namedScores") or {}).items():
            recomputed = total(_weighted(result, metric) for _, result, _ in tests)
            if metric not in derived:
                yield Figure(metric, figure, recomputed, "sum of scores", system)
    counts = _counts([result for tests in by_column.values() for _, result, _ in tests])
    for key, count in zip(("successes", "failures", "errors"), counts.values()):
        yield Figure(name, (summary.get("stats") or {}).get(key), count, f"count of {key}")


def _weighted(result: Record, metric: str) -> float | None:
    """Return what a test adds to the tool's sum for a name."""
    score = (result.get("namedScores") or {}).get(metric)
    weights = (result.get("gradingResult") or {}).get("namedScoreWeights") or {}
    return None if score is None else float(score) * float(weights.get(metric, 1))


def _counts(results: list[Record]) -> dict[str, int]:
    passes = sum(bool(result.get("success")) for result in results)
    errors = sum(result.get("failureReason") == _ERROR for result in results)
    return {"Pass": passes, "Fail": len(results) - passes - errors, "Error": errors}


def _against_pass_rate(results: list[Record], scores: list[Any], path: Path) -> list[str]:
    given = [float(score) for score in scores if score is not None]
    rate = fmean(bool(result.get("success")) for result in results) if results else 0
    if not given or math.isclose(fmean(given), rate):
        return []
    return [
        f"promptfoo's pass rate for {path.name} is {rate:.1%}. Our figure differs: it is the mean "
        "of the tests' scores, with partial credit, and without errors or tests that assert "
        "nothing. For the pass rate, give --column score=success."
    ]


_TITLE = "promptfoo's results"
FORMATS = [
    Format(_TITLE, "scores", {"evalId", "results"}, _read),
    Format(_TITLE, "scores", {"config", "results"}, _read),
    Format(_TITLE, "scores", {"provider", "promptIdx", "testIdx"}, _read),
]
