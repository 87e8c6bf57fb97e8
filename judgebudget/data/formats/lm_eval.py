"""The samples that lm-evaluation-harness writes with ``--log_samples``."""

import json
import re
from functools import lru_cache
from pathlib import Path

from judgebudget.data.formats.record import Format, Record, Rows
from judgebudget.errors import warn

_NAME = re.compile(r"samples_(?P<task>.+?)(?:_(?P<date>\d{4}-\d\d-\d\dT[\d.-]*\d))?\.jsonl")


@lru_cache(maxsize=1)
def _run(path: Path) -> tuple[str, str]:
    """Return the model and the task. The samples name neither, but their file and folder do."""
    name = _NAME.match(path.name)
    results = path.with_name(f"results_{name and name['date']}.json")
    model = json.loads(results.read_bytes()).get("model_name") if results.is_file() else None
    if not model:
        model = path.resolve().parent.name
        warn(
            f"{path.name} has no results file beside it, so its system is named for its folder, "
            f"{model!r}."
        )
    return model, name["task"] if name else path.stem


def _rows(sample: Record, path: Path) -> Rows:
    """Each metric, under each filter, is a criterion. Those of a whole corpus are left out."""
    system, task = _run(path)
    for metric in sample["metrics"]:
        if not isinstance(score := sample[metric], list | dict):
            criterion = (
                metric
                if sample.get("filter", "none") == "none"
                else f"{metric}, {sample['filter']}"
            )
            row = {"system": system, "prompt": sample["doc_id"], "judge": "lm-eval"}
            yield row | {"score": score, "criterion": criterion, "task": task}


FORMATS = [Format("lm-evaluation-harness samples", "scores", {"doc_id", "metrics"}, _rows)]
