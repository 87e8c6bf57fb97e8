"""Other tools' JSON records, rewritten as rows of a tidy table."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError

type Record = dict[str, Any]
type Rows = Iterator[Record]

_ARENA_HARD = {"A>>B": "first", "A>B": "first", "A=B": "tie", "B=A": "tie"}
_ARENA_HARD |= {"B>A": "second", "B>>A": "second", "A<B": "second", "A<<B": "second"}
_ARENA_HARD |= {"B<A": "first", "B<<A": "first"}
_INSPECT = {"C": 1, "P": 0.5, "I": 0, "N": 0, "true": 1, "false": 0, "yes": 1, "no": 0}


def _judge(record: Record) -> str:
    """MT-Bench stores the judge as [model, prompt template]."""
    judge = record.get("judge", "judge")
    return judge[0] if isinstance(judge, list) else judge


def _arena_hard(record: Record) -> Rows:
    """Game 1 shows the baseline first, and game 2 shows it second."""
    pair = (record.get("baseline", "baseline"), record["model"])
    for game, (first, second) in zip(record["games"], (pair, pair[::-1])):
        label = (game or {}).get("score")
        yield {
            "first": first,
            "second": second,
            "judge": _judge(record),
            "winner": _ARENA_HARD.get(label or "", label),
            "prompt": record.get("question_id", record.get("uid")),
        }


def _mt_bench_pair(record: Record) -> Rows:
    """Game 2 shows `model_2` first, and both winners name the model, not the slot."""
    for game, first, second in (("g1", "model_1", "model_2"), ("g2", "model_2", "model_1")):
        winner = record[f"{game}_winner"]
        yield {
            "first": record[first],
            "second": record[second],
            "judge": _judge(record),
            "winner": {first: "first", second: "second", "error": None}.get(winner, winner),
            "prompt": record["question_id"],
            "turn": record.get("turn"),
        }


def _mt_bench_single(record: Record) -> Rows:
    """Take a model's answer to one turn as an item, and -1 as a failed parse."""
    turn = record.get("turn", "1")
    yield {
        "item": f"{record['model']}/{record['question_id']}/{turn}",
        "judge": _judge(record),
        "score": None if record["score"] is None or float(record["score"]) < 0 else record["score"],
        "model": record["model"],
        "prompt": record["question_id"],
        "turn": turn,
    }


def _alpaca_eval(record: Record) -> Rows:
    """Read a preference as 1 + P(output 2 wins), or 0 for a tie. No order is stored."""
    given = record["preference"]
    preference = None if given is None else float(given) or 1.5
    row = {
        "first": record["generator_1"],
        "second": record["generator_2"],
        "judge": record.get("annotator", "judge"),
        "p_first": None if preference is None else 2 - preference,
        "prompt": record.get("instruction"),
        "order_known": False,
    }
    if "output_1" in record and "output_2" in record:
        row["first_length"] = len(record["output_1"] or "")
        row["second_length"] = len(record["output_2"] or "")
    yield row


def _inspect(log: Record) -> Rows:
    """Each scorer is a judge and each epoch a repeat; a sample with no score failed."""
    samples = log["samples"] or []
    scorers = dict.fromkeys(name for sample in samples for name in sample.get("scores") or {})
    for sample in samples:
        for scorer in scorers:
            value = ((sample.get("scores") or {}).get(scorer) or {}).get("value")
            parts = value.items() if isinstance(value, dict) else [(None, value)]
            for part, score in parts:
                yield {
                    "item": sample["id"],
                    "judge": f"{scorer}/{part}" if part else scorer,
                    "score": _INSPECT.get(str(score), _INSPECT.get(str(score).lower(), score)),
                    "repeat": sample.get("epoch"),
                }


# Name, the kind of table that it gives, the keys that mark it, and its converter.
_FORMATS: list[tuple[str, str, set[str], Callable[[Record], Rows]]] = [
    ("Arena-Hard judgments", "comparisons", {"games", "model"}, _arena_hard),
    ("MT-Bench pair judgments", "comparisons", {"g1_winner", "model_1"}, _mt_bench_pair),
    ("AlpacaEval annotations", "comparisons", {"generator_1", "preference"}, _alpaca_eval),
    ("MT-Bench scores", "scores", {"question_id", "model", "judgment", "score"}, _mt_bench_single),
    ("an Inspect log", "scores", {"eval", "samples"}, _inspect),
]


def convert_records(records: list[Record], kind: str, name: str) -> pd.DataFrame:
    """Return JSON records as a table, converted if they are in another tool's format."""
    for title, gives, keys, convert in _FORMATS:
        if not keys <= records[0].keys():
            continue
        if gives != kind:
            raise JudgeBudgetError(f"{name} holds {title}, which are {gives}, not {kind}.")
        rows: list[Record] = []
        for number, record in enumerate(records, 1):
            try:
                rows.extend(convert(record))
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise JudgeBudgetError(
                    f"{name} looks like {title}, but record {number} does not fit: {error!r}."
                ) from error
        return pd.DataFrame(rows)
    if len(records) == 1 and all(isinstance(v, list | dict) for v in records[0].values()):
        columns = records[0]
        if len(columns) == 1 and isinstance(wrapped := next(iter(columns.values())), list):
            return pd.DataFrame(wrapped)
        return pd.DataFrame(columns).reset_index(drop=True)
    return pd.DataFrame(records, dtype=object)
