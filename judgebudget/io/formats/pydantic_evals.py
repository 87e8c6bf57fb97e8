"""A report of pydantic-evals, as ``EvaluationReportAdapter.dump_json`` writes it."""

import re
from pathlib import Path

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


def _read(records: list[Record], path: Path) -> Log:
    """Each score, assertion and label is a criterion. A failed case fails on them all."""
    (report,) = records
    cases = [*report["cases"], *(report.get("failures") or ())]
    kinds = ("scores", "assertions", "labels")
    results = [
        {n: result for kind in kinds for n, result in (case.get(kind) or {}).items()}
        for case in cases
    ]
    # What each evaluator gives elsewhere is what it failed to give.
    sources = {
        name: result.get("source") or {} for of_case in results for name, result in of_case.items()
    }
    rows = []
    for case, of_case in zip(cases, results):
        metrics = case.get("metrics") or {}
        metadata = case.get("metadata")
        prompt = case.get("source_case_name") or case["name"]
        inputs = case.get("inputs")
        row = {
            "prompt": prompt,
            "positional": bool(re.fullmatch(r"Case \d+", prompt)),
            "context": passages(inputs.get("context")) if isinstance(inputs, dict) else None,
            "judge": "pydantic-evals",
            "repeat": case["name"] if case.get("source_case_name") else None,
            "category": text_of(metadata.get("category")) if isinstance(metadata, dict) else None,
            "content": digest(case.get("inputs"), case.get("expected_output")),
            "prompt_text": text_of(case.get("inputs")),
            "text": text_of(case.get("output")),
            "cost": metrics.get("cost"),
            "tokens": total(map(metrics.get, ("input_tokens", "output_tokens"))),
            "latency": case.get("task_duration"),
        }
        broken = {failure["name"] for failure in case.get("evaluator_failures") or ()}
        for name, source in sources.items():
            if name in of_case or "error_message" in case or {name, source.get("name")} & broken:
                arguments = source.get("arguments")
                model = arguments.get("model") if isinstance(arguments, dict) else None
                result = of_case.get(name, {})
                judgment = {"score": result.get("value"), "reason": text_of(result.get("reason"))}
                version = {"judge_version": text_of(result.get("evaluator_version") or model)}
                rows.append(row | version | judgment | {"criterion": name})
    notes = []
    if len({name for case in cases for name in case.get("assertions") or ()}) > 1:
        notes.append(
            f"The tool's report pools the assertions of {path.name}; here each is a criterion."
        )
    working = {*sources, *(source.get("name") for source in sources.values())}
    raised = {error["name"] for case in cases for error in case.get("evaluator_failures") or ()}
    if raised and not sources:
        notes.append(f"{listing(sorted(raised))} raised on every case.")
    return Log(
        rows, Declared(notes=notes), [Figure(n, None, None) for n in sorted(raised - working)]
    )


FORMATS = [Format("a pydantic-evals report", "scores", {"name", "cases"}, _read)]
