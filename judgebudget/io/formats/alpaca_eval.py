"""AlpacaEval's annotations."""

from pathlib import Path

from judgebudget.io.formats.record import Format, Record, Rows, row_by_row


def _alpaca_eval(record: Record, _: Path) -> Rows:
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


FORMATS = [
    Format(
        "AlpacaEval annotations",
        "comparisons",
        {"generator_1", "preference"},
        row_by_row(_alpaca_eval),
    )
]
