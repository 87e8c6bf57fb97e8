"""The JSON that ``promptfoo eval --output`` writes."""

from pathlib import Path

from judgebudget.data.formats.record import Format, Record, Rows

# The failureReason of a call that gave an error, as against one that failed an assertion.
_ERROR = "2"


def _rows(output: Record, _: Path) -> Rows:
    """Take a provider with one prompt template as a system, and a test as a prompt."""
    results = output["results"]["results"]
    named = dict.fromkeys(name for result in results for name in result.get("namedScores") or {})
    templates = {(result.get("prompt") or {}).get("label") for result in results}
    providers = {(r["provider"].get("label") or r["provider"]["id"]) for r in results}
    columns = {result["promptIdx"] for result in results}
    for result in results:
        system = result["provider"].get("label") or result["provider"]["id"]
        if len(templates) > 1:
            system += f" / {result['prompt']['label']}"
        if len(columns) > len(providers) * len(templates):  # One model, under several settings.
            system += f" #{result['promptIdx']}"
        # promptfoo scores an error as 0, which is no judgment of the answer.
        failed = result.get("failureReason") == _ERROR or (result.get("response") or {}).get(
            "error"
        )
        scores = dict.fromkeys(named) if failed else result.get("namedScores") or {}
        metadata = (result.get("testCase") or {}).get("metadata") or {}
        for name, score in [
            ("overall" if named else None, None if failed else result["score"]),
            *scores.items(),
        ]:
            row = {"system": system, "prompt": result["testIdx"], "judge": "promptfoo"}
            yield row | {"score": score, "criterion": name, "category": metadata.get("category")}


FORMATS = [
    Format("promptfoo's results", "scores", {"evalId", "results"}, _rows),
    Format("promptfoo's results", "scores", {"config", "results"}, _rows),
]
