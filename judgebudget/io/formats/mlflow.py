"""The tables of MLflow: an evaluation's ``result_df``, or that of ``search_traces()``."""

import re
from collections import Counter
from typing import Any

from judgebudget.errors import listing
from judgebudget.io.formats import cells
from judgebudget.io.formats.record import Declared, Figure, Log, Record, digest, nested, passages

# MLflow writes what was expected of an answer in the same form as its scores.
_EXPECTED = ("expected_response", "expected_facts", "expected_retrieved_context")
# This finds them even in a cell that a spreadsheet has cut short.
_EXPECTATION = re.compile(
    r"""assessment_name['"]: ?['"]([^'"]+)['"](?:(?!assessment_name).)*?['"]expectation['"]: ?\{""",
    re.DOTALL,
)


def _listed(cell: Any) -> list[Record]:
    value = nested(cell)
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def _retrieved(record: Record) -> str | None:
    """Return the passages that the trace's retrievers found."""
    spans = _listed(record["spans"]) if "RETRIEVER" in str(record.get("spans")) else []
    texts = []
    for attributes in (span.get("attributes") or {} for span in spans):
        if "RETRIEVER" in str(attributes.get("mlflow.spanType")):
            documents = _listed(attributes.get("mlflow.spanOutputs"))
            texts += [doc.get("page_content", doc.get("content")) for doc in documents]
    return passages(texts)


def _feedback(record: Record) -> dict[str, list[Record]]:
    """Return the scores in a trace's assessments, by their name."""
    by_name: dict[str, list[Record]] = {}
    for assessment in _listed(record.get("assessments")):
        feedback = assessment.get("feedback")
        if feedback and assessment.get("valid") is not False:
            source = assessment.get("source") or {}
            row = {
                "score": None if feedback.get("error") else feedback.get("value"),
                "reason": assessment.get("rationale"),
                "run": (assessment.get("metadata") or {}).get("mlflow.assessment.sourceRunId"),
            }
            if source.get("source_type") == "HUMAN":
                row |= {"judge": "human", "rater": source.get("source_id")}
            by_name.setdefault(assessment["assessment_name"], []).append(row)
    return by_name


def _results(record: Record, metric: str, feedback: list[Record]) -> list[Record]:
    """Return a metric's scores of one trace. Its column holds only the last of several."""
    if f"{metric}/value" in record:
        # A trace keeps the assessments of earlier evaluations too.
        feedback = [
            assessment for assessment in feedback if assessment["run"] == feedback[-1]["run"]
        ]
        if len(feedback) < 2:
            score = cells.given(record[f"{metric}/value"])
            broken = cells.given(record.get(f"{metric}/error_message"))
            applies = broken or feedback or score is not None or "assessments" not in record
            if not applies:
                return []
            reason = cells.text(record.get(f"{metric}/rationale"))
            return [{"reason": reason, "score": None if broken else score}]
    return [
        {name: assessment[name] for name in assessment.keys() - {"run"}} for assessment in feedback
    ]


def read(records: list[Record], name: str) -> Log:
    """Take the request for the prompt, and each scorer for a criterion."""
    expected = {*_EXPECTED}
    for record in records:
        expected.update(_EXPECTATION.findall(str(record.get("assessments"))))
    assessed = [_feedback(record) for record in records]
    named = dict.fromkeys(metric for feedback in assessed for metric in feedback)
    columns = [column.removesuffix("/value") for column in records[0] if column.endswith("/value")]
    metrics = [metric for metric in columns or named if metric in named or metric not in expected]
    requests = [record.get("request", record.get("inputs")) for record in records]
    rows = []
    counts = {metric: Counter[int]() for metric in metrics}
    for record, feedback, question, prompt in zip(
        records, assessed, requests, cells.prompts(requests)
    ):
        duration = cells.given(record.get("execution_duration"))
        row = cells.added(record) | prompt | {"judge": "mlflow", "context": _retrieved(record)}
        row["content"] = digest(nested(question))
        row["text"] = cells.text(record.get("response", record.get("outputs")))
        row["latency"] = duration and float(duration) / 1000
        for metric in metrics:
            results = _results(record, metric, feedback.get(metric, []))
            if record.get("state") == "ERROR":
                results = [{"score": None}]
            rows += [row | {"criterion": metric} | result for result in results]
            counts[metric][sum("judge" not in result for result in results)] += 1
    notes = []
    several = [metric for metric in metrics if max(counts[metric]) > 1]
    if several:
        notes.append(
            f"{listing(several)} has several assessments of one answer in {name}, as for each "
            "document. Our figure differs from MLflow's: each answer counts once, with their mean."
        )
    partial = [metric for metric in metrics if 0 < counts[metric][0] < len(records)]
    if partial:
        notes.append(f"{listing(partial)} applies to only some traces in {name}, and is for those.")
    scored = {row["criterion"] for row in rows}
    return Log(
        rows, Declared(notes=notes), [Figure(n, None, None) for n in metrics if n not in scored]
    )
