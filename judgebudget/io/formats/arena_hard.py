"""Arena-Hard's judgments."""

from pathlib import Path

from judgebudget.io.formats.record import Format, Record, Rows, judge_of, row_by_row

_ARENA_HARD = {"A>>B": "first", "A>B": "first", "A=B": "tie", "B=A": "tie"}
_ARENA_HARD |= {"B>A": "second", "B>>A": "second", "A<B": "second", "A<<B": "second"}
_ARENA_HARD |= {"B<A": "first", "B<<A": "first"}


def _arena_hard(record: Record, _: Path) -> Rows:
    """Game 1 shows the baseline first, and game 2 shows it second."""
    pair = (record.get("baseline", "baseline"), record["model"])
    for game, (first, second) in zip(record["games"], (pair, pair[::-1])):
        label = (game or {}).get("score")
        yield {
            "first": first,
            "second": second,
            "judge": judge_of(record),
            "winner": _ARENA_HARD.get(label or "", label),
            "prompt": record.get("question_id", record.get("uid")),
        }


FORMATS = [
    Format("Arena-Hard judgments", "comparisons", {"games", "model"}, row_by_row(_arena_hard))
]
