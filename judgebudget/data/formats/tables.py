"""The wide tables that Ragas, MLflow and LangSmith give, with a column for each metric."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pandas as pd

from judgebudget.data.formats.record import Declared, Log, Record, digest, text_of
from judgebudget.errors import JudgeBudgetError

_RAGAS_FIELDS = {
    *("user_input", "response", "reference", "retrieved_contexts", "reference_contexts"),
    *("retrieved_context_ids", "reference_context_ids", "multi_responses", "rubrics"),
    *("reference_tool_calls", "reference_topics", "persona_name", "query_style", "query_length"),
    *("synthesizer_name", "category", "cluster", "weight", "system", "id", ""),
}
_RAGAS_LOWER = re.compile("noise_sensitivity|harmfulness|maliciousness")
# MLflow writes what was expected of an answer in the same form as its scores.
_EXPECTED = ("expected_response", "expected_facts", "expected_retrieved_context")
_EXPECTATION = re.compile(
    r"""assessment_name['"]: ?['"]([^'"]+)['"](?:(?!assessment_name).)*?['"]expectation['"]: ?\{""",
    re.DOTALL,
)
_FIXED = re.compile(
    rf"^(?:{
        '|'.join(sorted(_RAGAS_FIELDS - {''}))
    }|score|example_id|error|request|inputs|outputs|state"
    r"|assessments|execution_\w+)$|^(?:inputs|outputs|feedback)\.|/(?:value|error_message)$",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"total|sum|mean|average", re.IGNORECASE)


def _given(value: Any) -> Any:
    return (
        None
        if value is None or (pd.api.types.is_scalar(value) and (pd.isna(value) or value == ""))
        else value
    )


def _text(value: Any) -> str | None:
    return text_of(_given(value.tolist() if hasattr(value, "tolist") else value))


def _prompts(asked: Iterable[Any]) -> list[str]:
    """Name prompts by their text, and a text that comes again by its turn too."""
    seen, names = Counter[str](), []
    for text in (_text(own) or "" for own in asked):
        seen[text] += 1
        names.append(text + f" #{seen[text]}" * (seen[text] > 1))
    return names


def _own(record: Record) -> Record:
    """Return the columns of ours that a user has added to the tool's table."""
    return {
        name: record[name] for name in ("system", "category", "cluster", "weight") if name in record
    }


def _ragas(records: list[Record], name: str) -> Log:
    metrics = [n for n in records[0] if n not in _RAGAS_FIELDS and not n.startswith("Unnamed: ")]
    rows = []
    for record, prompt in zip(records, _prompts(record["user_input"] for record in records)):
        text = _text(record.get("response"))
        if text is None and _SUMMARY.fullmatch(prompt.strip()):
            raise JudgeBudgetError(f"{name} has a row {prompt!r}, which is no answer. Remove it.")
        # Most metrics are about what was retrieved too.
        same = digest(text, _text(record.get("retrieved_contexts"))) if text else None
        row = _own(record) | {"prompt": prompt, "judge": "ragas", "text": text, "same_answer": same}
        rows += [row | {"criterion": metric, "score": _given(record[metric])} for metric in metrics]
    return Log(rows, Declared([metric for metric in metrics if _RAGAS_LOWER.match(metric)]))


def _mlflow(records: list[Record], name: str) -> Log:
    expected = {*_EXPECTED}
    for record in records:
        expected.update(_EXPECTATION.findall(str(record.get("assessments"))))
    metrics = [n.removesuffix("/value") for n in records[0] if n.endswith("/value")]
    asked = (record.get("request", record.get("inputs")) for record in records)
    rows = []
    for record, prompt in zip(records, _prompts(asked)):
        duration = _given(record.get("execution_duration"))
        row = _own(record) | {
            "prompt": prompt,
            "judge": "mlflow",
            "text": _text(record.get("response", record.get("outputs"))),
            "latency": duration and float(duration) / 1000,
        }
        for metric in (metric for metric in metrics if metric not in expected):
            broken = record.get("state") == "ERROR" or _given(record.get(f"{metric}/error_message"))
            score = None if broken else _given(record[f"{metric}/value"])
            rows.append(row | {"criterion": metric, "score": score})
    return Log(rows)


def _langsmith(records: list[Record], name: str) -> Log:
    def side(record: Record, start: str) -> str | None:
        own = {n: v for n, v in record.items() if n.startswith(start) and _given(v) is not None}
        return _text(next(iter(own.values())) if len(own) == 1 else own or None)

    metrics, rows = [n for n in records[0] if n.startswith("feedback.")], []
    for record in records:
        row = _own(record) | {
            "prompt": str(record["example_id"]),
            "judge": "langsmith",
            "repeat": _text(record.get("id")),
            "prompt_text": side(record, "inputs."),
            "text": side(record, "outputs."),
            "latency": _given(record.get("execution_time")),
        }
        for metric in metrics:
            score = None if _given(record.get("error")) else _given(record[metric])
            rows.append(row | {"criterion": metric.removeprefix("feedback."), "score": score})
    crashed = sum(bool(_given(record.get("error"))) for record in records)
    said = (
        f"{crashed:,} runs in {name} ended in an error. Our figure differs from the tool's, which "
        "scores them anyway: here they are failed calls. See failed_as (--failed-as)."
    )
    return Log(rows, Declared(notes=[said] * bool(crashed)))


class WideFormat(NamedTuple):
    """A tool's table: patterns that some of its columns match, and its reader."""

    title: str
    columns: tuple[str, ...]
    read: Callable[[list[Record], str], Log]


WIDE_FORMATS = [
    WideFormat("a Ragas result", ("user_input", "response|retrieved_contexts|reference"), _ragas),
    WideFormat("an MLflow evaluation", (".+/value", "request|inputs"), _mlflow),
    WideFormat("a LangSmith experiment", ("example_id", r"feedback\..+"), _langsmith),
]


def tools_name(name: object) -> str:
    """Return a column's name, with the parts that the tools fix in their own lower case."""
    return _FIXED.sub(lambda found: found[0].lower(), str(name).strip())


def wide_format(header: Iterable[object]) -> WideFormat | None:
    """Return the format that a header is in, unless it is a table of one score to a row."""
    names = [tools_name(name) for name in header]
    for own in WIDE_FORMATS if "score" not in names else ():
        if all(any(re.fullmatch(pattern, name) for name in names) for pattern in own.columns):
            return own
    return None
