"""The table of Ragas' ``result.to_pandas()``."""

import math
import re

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import as_float
from judgebudget.io.discrepancies import Discrepancy
from judgebudget.io.formats import cells
from judgebudget.io.formats.record import Declared, Log, Record, digest, nested, passages
from judgebudget.io.measures import SPENDING, is_spent

FIELDS = {
    *("user_input", "response", "reference", "retrieved_contexts", "reference_contexts"),
    *("retrieved_context_ids", "reference_context_ids", "multi_responses", "rubrics"),
    *("reference_tool_calls", "reference_topics", "persona_name", "query_style", "query_length"),
    *("synthesizer_name", "category", "cluster", "weight", "system", "id", ""),
}
_LOWER = re.compile("noise_sensitivity|harmfulness|maliciousness")
# Nothing marks a column that the user added, so its name is all that there is to go by.
_MAY_BE_SPENT = re.compile(rf"(?i){SPENDING}|errors|count|length|^(n|num)_|_(m?s|usd)$")
_SUMMARY = re.compile(r"total|sum|mean|average", re.IGNORECASE)


def _answer(record: Record) -> Record:
    """Return the question, the text and the context. A dialogue is asked by the user's turns."""
    turns = nested(record["user_input"])
    if not (isinstance(turns, list) and turns and all(isinstance(t, dict) for t in turns)):
        context = passages(nested(cells.given(record.get("retrieved_contexts"))))
        text = cells.text(record.get("response"))
        return {"asked": record["user_input"], "text": text, "context": context}

    def said(who: str) -> str | None:
        spoken = [turn for turn in turns if turn.get("type") == who]
        return passages([turn.get(n) or None for turn in spoken for n in ("content", "tool_calls")])

    return {"asked": said("human"), "text": said("ai"), "context": said("tool")}


def read(records: list[Record], name: str) -> Log:
    """Take every column that is no field of a sample for a metric."""
    metrics = [n for n in records[0] if n not in FIELDS and not n.startswith("Unnamed: ")]
    answers = [_answer(record) for record in records]
    rows = []
    prompts = cells.prompts(answer.pop("asked") for answer in answers)
    for record, answer, prompt in zip(records, answers, prompts):
        if answer["text"] is None and _SUMMARY.fullmatch(prompt["prompt"].strip()):
            raise JudgeBudgetError(
                f"{name} has a row {prompt['prompt']!r}, which is no answer. Remove it."
            )
        same = digest(answer["text"], answer["context"]) if answer["text"] else None
        row = cells.added(record) | prompt | answer | {"judge": "ragas", "same_answer": same}
        rows += [row | {"criterion": n, "score": cells.given(record[n])} for n in metrics]

    spent = [metric for metric in metrics if is_spent(metric)]
    notes = []
    if spent:
        notes.append(
            f"{listing(spent)} in {name} is no metric of Ragas. Lower is taken to be better."
        )
    doubts = [
        Discrepancy(
            metric,
            f"{listing([metric])} in {name} does not look like a metric of Ragas, so it is not "
            "known which way is better. Say so with --lower-is-better or --higher-is-better.",
            "lower_is_better",
        )
        for metric in metrics
        if metric not in spent and not _is_a_score(metric, [record[metric] for record in records])
    ]
    lower = dict.fromkeys([*spent, *filter(_LOWER.match, metrics)], True)
    return Log(rows, Declared(lower, notes=notes, doubts=doubts))


def _is_a_score(metric: str, values: list[object]) -> bool:
    """Tell whether a column looks like a metric: a verdict, a share, a cosine, or grades to 10."""
    numbers = {as_float(str(value).replace(",", ".")) for value in values}
    numbers = {number for number in numbers if not math.isnan(number)}
    if numbers <= {0, 1}:
        return True
    on_a_scale = numbers <= {*range(11)} or all(abs(number) <= 1 + 1e-6 for number in numbers)
    return on_a_scale and not _MAY_BE_SPENT.search(metric)
