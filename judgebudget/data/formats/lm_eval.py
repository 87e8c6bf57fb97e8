"""The samples that lm-evaluation-harness writes with ``--log_samples``."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from judgebudget.data.formats.record import Declared, Format, Log, Record, text_of
from judgebudget.errors import listing

_NAME = re.compile(r"samples_(?P<task>.+?)(?:_(?P<date>\d{4}-\d\d-\d\dT[\d.-]*\d))?\.jsonl")
_NOT_METRICS = {
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"),
    *("doc_hash", "prompt_hash", "target_hash"),
}
# Metrics of a log likelihood, with our name for the mean that they are made from, and its unit.
_OF_LIKELIHOODS = {
    "perplexity": ("log perplexity", 1.0),
    "word_perplexity": ("log word_perplexity", 1.0),
    "byte_perplexity": ("log byte_perplexity", 1.0),
    "bits_per_byte": ("bits_per_byte", math.log(2)),
}


def _results(path: Path) -> tuple[Record, str]:
    """Return the results file of the same moment, whatever its name, and the task."""
    name = _NAME.match(path.name)
    beside = sorted(path.parent.glob(f"*_{name['date']}.json")) if name and name["date"] else []
    return json.loads(beside[0].read_bytes()) if beside else {}, name["task"] if name else path.stem


def _read(samples: list[Record], path: Path) -> Log:
    """Each metric, under each filter, is a criterion. Those of a whole corpus are left out."""
    results, task = _results(path)
    notes, system = [], results.get("model_name") or path.resolve().parent.name
    if not results.get("model_name"):
        notes.append(
            f"{path.name} has no results file beside it, so its system is named for its folder, "
            f"{system!r}, and higher is taken to be better, except in perplexity."
        )
    higher = (results.get("higher_is_better") or {}).get(task) or {}
    by_task = _weighs_tasks_alike(results, task)
    rows, lower, left_out = [], set(), set()
    for sample in samples:
        replies = sample.get("filtered_resps") or [None]
        asked = next(iter(own.values())) if isinstance(own := sample.get("arguments"), dict) else {}
        generated = len(replies) == 1 and isinstance(asked.get("arg_1"), dict)
        row = {
            "system": system,
            "prompt": sample["doc_id"],
            "judge": "lm-eval",
            "task": task,
            "content": sample.get("doc_hash"),
            "prompt_text": text_of(asked.get("arg_0")),
            "text": text_of(replies[0]) if generated else None,
            "weight": 1 / len(samples) if by_task else None,
        }
        for metric in sample.get("metrics") or sorted(sample.keys() - _NOT_METRICS):
            name, scored = _scored(metric, sample[metric])
            if scored is None:
                left_out.add(metric)
                continue
            name += "" if sample.get("filter", "none") == "none" else f", {sample['filter']}"
            rows.append(row | scored | {"criterion": name})
            if higher.get(metric, metric not in _OF_LIKELIHOODS) is False:
                lower.add(name)
    if left_out:
        notes.append(
            f"{listing(sorted(left_out))} in {path.name} is no mean over prompts, and is left out."
        )
    if any(name.startswith("log ") for name in lower):
        notes.append(
            "A perplexity is given as its logarithm, which is a mean: exp of it is the "
            "tool's figure."
        )
    if by_task:
        notes.append(
            "Each task counts alike, whatever its size, as in the tool's figure for the group."
        )
    config = (results.get("configs") or {}).get(task) or {}
    for metric in config.get("metric_list") or ():
        if metric.get("aggregation") not in (None, "mean", "nanmean") and metric["metric"] not in {
            *_OF_LIKELIHOODS,
            *left_out,
        }:
            notes.append(
                f"The tool's aggregation of {str(metric['metric'])[:40]!r} is not "
                "honoured: our figure is the mean."
            )
    settings = {
        name: config.get(name) for name in ("num_fewshot", "generation_kwargs", "doc_to_text")
    }
    settings |= {name: results.get(name) for name in ("system_instruction", "chat_template_sha")}
    settings["model_args"] = (results.get("config") or {}).get("model_args")
    return Log(rows, Declared(lower, None, settings, notes))


def _scored(metric: str, value: Any) -> tuple[str, Record | None]:
    """Return a metric's criterion, and the columns of its score."""
    if metric not in _OF_LIKELIHOODS:
        return metric, None if isinstance(value, list | dict) else {"score": value}
    name, unit = _OF_LIKELIHOODS[metric]
    likelihood, size = map(float, value if isinstance(value, list) else (value, 1))
    return name, {"score": -likelihood / max(size, 1) / unit, "weight": size}


def _weighs_tasks_alike(results: Record, task: str) -> bool:
    """Tell from a group's figure whether it was taken without `weight_by_size`."""
    for group, tasks in (results.get("group_subtasks") or {}).items():
        for key, figure in (
            (results.get("groups") or {}).get(group, {}).items() if task in tasks else ()
        ):
            own = [results["results"].get(name, {}).get(key) for name in tasks]
            sizes = [(results.get("n-samples") or {}).get(n, {}).get("effective") for n in tasks]
            if "," in key and "stderr" not in key and None not in own + sizes:
                by_size = np.average(own, weights=sizes)
                return math.isclose(figure, np.mean(own)) and not math.isclose(figure, by_size)
    return False


_TITLE = "lm-evaluation-harness samples"
FORMATS = [
    Format(_TITLE, "scores", {"doc_id", "metrics"}, _read),
    Format(_TITLE, "scores", {"doc_id", "filtered_resps"}, _read),
]
