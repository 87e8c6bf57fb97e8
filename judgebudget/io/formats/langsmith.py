"""The table of LangSmith's ``results.to_pandas()``."""

import re

from judgebudget.io.formats import cells
from judgebudget.io.formats.record import Declared, Log, Record, nested, passages

_CONTEXT = re.compile(r"(in|out)puts\.(contexts?|documents|retrieved_\w+)")


def _side(record: Record, start: str) -> str | None:
    """Return the inputs or the outputs: the one field's text, or else all as JSON."""
    fields = {n: v for n, v in record.items() if n.startswith(start) and cells.given(v) is not None}
    return cells.text(next(iter(fields.values())) if len(fields) == 1 else fields or None)


def read(records: list[Record], name: str) -> Log:
    """Take the example for the prompt, and each key of feedback for a criterion."""
    metrics = [n for n in records[0] if n.startswith("feedback.")]
    rows = []
    contexts = [column for column in records[0] if _CONTEXT.fullmatch(column)]
    for record in records:
        row = cells.added(record) | {
            "prompt": str(record["example_id"]),
            "judge": "langsmith",
            "repeat": cells.text(record.get("id")),
            "prompt_text": _side(record, "inputs."),
            "text": _side(record, "outputs."),
            "context": passages([passages(nested(cells.given(record[n]))) for n in contexts]),
            "latency": cells.given(record.get("execution_time")),
        }
        for metric in metrics:
            score = None if cells.given(record.get("error")) else cells.given(record[metric])
            rows.append(row | {"criterion": metric.removeprefix("feedback."), "score": score})
    crashed = sum(bool(cells.given(record.get("error"))) for record in records)
    notes = []
    if crashed:
        notes.append(
            f"{crashed:,} runs in {name} ended in an error. Our figure differs from the tool's, "
            "which scores them anyway: here they are failed calls. See failed_as (--failed-as)."
        )
    return Log(rows, Declared(notes=notes))
