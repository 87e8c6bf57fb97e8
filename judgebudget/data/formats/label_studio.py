"""People's labels, in Label Studio's JSON export."""

from pathlib import Path

from judgebudget.data.columns import Schema
from judgebudget.data.formats.record import Format, Record, Rows
from judgebudget.errors import JudgeBudgetError, listing

_GRADED = ("rating", "number", "choices")


def _rows(task: Record, _: Path) -> Rows:
    """Every annotator is the judge "human", a control is a criterion, and a skip is a failure."""
    data = task["data"]
    found = Schema("system answers").find(data)
    if not {"system", "prompt"} <= found.keys():
        raise JudgeBudgetError(
            "Label Studio's tasks need system and prompt among their data, "
            f"and have {listing(data)}."
        )
    values = list(data.values())
    # Where the annotators were shown the prompt's text, its id is what other files know it by.
    row = {
        "system": values[found["system"]],
        "prompt": data.get("prompt_id", values[found["prompt"]]),
        "judge": "human",
    }
    for annotation in task["annotations"]:
        rater = annotation.get("completed_by")
        own = row | {"rater_id": rater.get("id") if isinstance(rater, dict) else rater}
        results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
        if not (graded := [result for result in results if result.get("type") in _GRADED]):
            yield own | {"score": None}
        for result in graded:
            score = result["value"][result["type"]]
            if isinstance(score, list):
                score = ", ".join(score) or None
            yield own | {"score": score, "criterion": result["from_name"]}


FORMATS = [Format("a Label Studio export", "scores", {"data", "annotations"}, _rows)]
