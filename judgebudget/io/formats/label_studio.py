"""People's labels, in Label Studio's JSON export."""

from pathlib import Path

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.columns import Schema
from judgebudget.io.formats.record import Format, Record, Rows, row_by_row

_GRADED = ("rating", "number", "choices")
_KEPT = ("chance", "trial", "answer_code", "prompt_text", "text", "context")


def _rows(task: Record, _: Path) -> Rows:
    """Every annotator is the judge "human", a control is a criterion, and a skip is a failure."""
    meta = task.get("meta") or {}
    data = task["data"] | ({"system": meta["system"]} if "system" in meta else {})
    positions = Schema("system answers").find(data)
    if not {"system", "prompt"} <= positions.keys():
        raise JudgeBudgetError(
            "Label Studio's tasks need system and prompt among their data, "
            f"and have {listing(data)}."
        )
    values = list(data.values())
    # Where the annotators were shown the prompt's text, its id is what other files know it by.
    row = {
        "system": values[positions["system"]],
        "prompt": data.get("prompt_id", values[positions["prompt"]]),
        "judge": "human",
        **{name: data.get(name) for name in _KEPT},
    }
    for annotation in task["annotations"]:
        rater = annotation.get("completed_by")
        if isinstance(rater, dict):
            rater = rater.get("id")
        rated = row | {"rater": rater}
        results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
        # What is said of a marked region is not about the whole answer.
        graded = [
            r
            for r in results
            if r.get("type") in _GRADED and not {"start", "x"} & r["value"].keys()
        ]
        if not graded:
            yield rated | {"score": None, "criterion": data.get("criterion")}
        for result in graded:
            score = result["value"][result["type"]]
            if isinstance(score, list):
                score = ", ".join(score) or None
            yield rated | {"score": score} | _asked(result["from_name"], data)


def _asked(control: str, data: Record) -> Record:
    """Return a control's criterion: its name, unless the gate's own tasks say what it asks."""
    ending = control.removeprefix("score")
    if not control.startswith("score") or f"question{ending}" not in data:
        return {"criterion": control}
    return {name: data.get(name + ending) for name in ("criterion", "score_scale")}


FORMATS = [Format("a Label Studio export", "scores", {"data", "annotations"}, row_by_row(_rows))]
