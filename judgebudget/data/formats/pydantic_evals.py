"""A report of pydantic-evals, as ``EvaluationReportAdapter.dump_json`` writes it."""

from pathlib import Path

from judgebudget.data.formats.record import Declared, Format, Log, Record, digest, text_of, total


def _read(records: list[Record], path: Path) -> Log:
    """Each score, assertion and label is a criterion. A failed case fails on them all."""
    (report,) = records
    cases = [*report["cases"], *(report.get("failures") or ())]
    kinds = ("scores", "assertions", "labels")
    results = [
        {n: own for kind in kinds for n, own in (case.get(kind) or {}).items()} for case in cases
    ]
    # What each evaluator gives elsewhere is what it failed to give.
    sources = {name: own.get("source") or {} for found in results for name, own in found.items()}
    rows = []
    for case, found in zip(cases, results):
        metrics, metadata = case.get("metrics") or {}, case.get("metadata")
        row = {
            "prompt": case.get("source_case_name") or case["name"],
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
        broken = {own["name"] for own in case.get("evaluator_failures") or ()}
        for name, source in sources.items():
            if name in found or "error_message" in case or {name, source.get("name")} & broken:
                arguments = source.get("arguments")
                model = arguments.get("model") if isinstance(arguments, dict) else None
                own = found.get(name, {})
                version = {"judge_version": text_of(own.get("evaluator_version") or model)}
                rows.append(row | version | {"criterion": name, "score": own.get("value")})
    notes = []
    if len({name for case in cases for name in case.get("assertions") or ()}) > 1:
        notes.append(
            f"The tool's report pools the assertions of {path.name}; here each is a criterion."
        )
    return Log(rows, Declared(notes=notes))


FORMATS = [Format("a pydantic-evals report", "scores", {"name", "cases"}, _read)]
