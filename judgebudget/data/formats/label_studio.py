"""People's labels, in Label Studio's JSON export."""

from pathlib import Path

from judgebudget.data.columns import Schema
from judgebudget.data.formats.record import Format, Record, Rows, row_by_row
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
        **{name: data.get(name) for name in ("chance", "trial")},
    }
    for annotation in task["annotations"]:
        rater = annotation.get("completed_by")
        rater = rater.get("id") if isinstance(rater, dict) else rater
        own = row | {"rater_id": rater, "rater": rater}
        results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
        # What is said of a marked region is not about the whole answer.
        graded = [
            r
            for r in results
            if r.get("type") in _GRADED and not {"start", "x"} & r["value"].keys()
        ]
        if not graded:
            yield own | {"score": None, "criterion": data.get("criterion")}
        for result in graded:
            score = result["value"][result["type"]]
            if isinstance(score, list):
                score = ", ".join(score) or None
            yield own | {"score": score, "criterion": _criterion(result["from_name"], data)}


def _criterion(control: str, data: Record) -> str | None:
    """Return the control's name, or for the gate's own tasks the criterion that they are about."""
    return data.get("criterion") if control == "score" and "question" in data else control


FORMATS = [Format("a Label Studio export", "scores", {"data", "annotations"}, row_by_row(_rows))]
