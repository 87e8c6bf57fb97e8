"""The JSON, or JSON Lines, that ``promptfoo eval --output`` writes."""

import json
from pathlib import Path

from judgebudget.data.formats.record import Format, Record, Rows

# The failureReason of a call that gave an error, as against one that failed an assertion.
_ERROR = "2"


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


def _rows(output: Record, _: Path) -> Rows:
    """Take a provider with one prompt template as a system, and a test as a prompt."""
    results = output["results"]["results"]
    metrics = dict.fromkeys(name for result in results for name in result.get("namedScores") or {})
    templates = {(result.get("prompt") or {}).get("label") for result in results}
    providers = set(map(_provider, results))
    columns = {result["promptIdx"] for result in results}
    prompts = _prompts(results)
    for result in results:
        system = _provider(result)
        if len(templates) > 1:
            system += f" / {result['prompt']['label']}"
        if len(columns) > len(providers) * len(templates):  # One model, under several settings.
            system += f" #{result['promptIdx']}"
        overall = "overall" if metrics else None
        # promptfoo scores an error as 0, which is no judgment of the answer.
        if result.get("failureReason") == _ERROR or (result.get("response") or {}).get("error"):
            scores = [(name, None) for name in (overall, *metrics)]
        else:
            scores = [(overall, result["score"]), *(result.get("namedScores") or {}).items()]
        metadata = (result.get("testCase") or {}).get("metadata") or {}
        row = {"system": system, "prompt": prompts[result["testIdx"]], "judge": "promptfoo"}
        for name, score in scores:
            yield row | {"score": score, "criterion": name, "category": metadata.get("category")}


def _as_output(lines: list[Record]) -> Record:
    return {"results": {"results": lines}}


_TITLE = "promptfoo's results"
FORMATS = [
    Format(_TITLE, "scores", {"evalId", "results"}, _rows),
    Format(_TITLE, "scores", {"config", "results"}, _rows),
    Format(_TITLE, "scores", {"provider", "promptIdx", "testIdx"}, _rows, _as_output),
]
