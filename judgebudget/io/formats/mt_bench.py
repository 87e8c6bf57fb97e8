"""MT-Bench's judgments, of pairs and of single answers."""

from pathlib import Path

from judgebudget.io.formats.record import Format, Record, Rows, judge_of, row_by_row


def _mt_bench_pair(record: Record, _: Path) -> Rows:
    """Game 2 shows `model_2` first, and both winners name the model, not the slot."""
    for game, first, second in (("g1", "model_1", "model_2"), ("g2", "model_2", "model_1")):
        winner = record[f"{game}_winner"]
        yield {
            "first": record[first],
            "second": record[second],
            "judge": judge_of(record),
            "winner": {first: "first", second: "second", "error": None}.get(winner, winner),
            "prompt": record["question_id"],
            "turn": record.get("turn"),
        }


def _mt_bench_single(record: Record, _: Path) -> Rows:
    """Take an answer to one turn as an item, and -1 as a failed parse.

    For systems, the turns of a question are averaged, since they are one dialogue.
    """
    turn = record.get("turn", "1")
    yield {
        "item": f"{record['model']}/{record['question_id']}/{turn}",
        "judge": judge_of(record),
        "score": None if record["score"] is None or float(record["score"]) < 0 else record["score"],
        "model": record["model"],
        "system": record["model"],
        "prompt": record["question_id"],
        "turn": turn,
        "reason": record["judgment"],
    }


FORMATS = [
    Format(
        "MT-Bench pair judgments",
        "comparisons",
        {"g1_winner", "model_1"},
        row_by_row(_mt_bench_pair),
    ),
    Format(
        "MT-Bench scores",
        "scores",
        {"question_id", "model", "judgment", "score"},
        row_by_row(_mt_bench_single),
    ),
]
