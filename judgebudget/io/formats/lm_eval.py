"""The samples that lm-evaluation-harness writes with ``--log_samples``."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from judgebudget.errors import listing
from judgebudget.io.formats.record import Declared, Figure, Format, Log, Record, passages, text_of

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
    notes = []
    system = results.get("model_name") or path.resolve().parent.name
    if not results.get("model_name"):
        notes.append(
            f"{path.name} has no results file beside it, so its system is named for its folder, "
            f"{system!r}, and higher is taken to be better, except in perplexity."
        )
    higher = (results.get("higher_is_better") or {}).get(task) or {}
    by_task = _weighs_tasks_alike(results, task)
    rows = []
    lower = {}
    left_out = set()
    for sample in samples:
        replies = sample.get("filtered_resps") or [None]
        arguments = sample.get("arguments")
        request = next(iter(arguments.values())) if isinstance(arguments, dict) else {}
        generated = len(replies) == 1 and isinstance(request.get("arg_1"), dict)
        row = {
            "system": system,
            "prompt": sample["doc_id"],
            "judge": "lm-eval",
            "task": task,
            "content": sample.get("doc_hash"),
            "positional": True,
            "context": passages((sample.get("doc") or {}).get("context")),
            "prompt_text": text_of(request.get("arg_0")),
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
            if metric in higher or metric in _OF_LIKELIHOODS:
                lower[name] = not higher.get(metric)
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
            left_out.add(metric["metric"])
            notes.append(
                f"The tool's aggregation of {str(metric['metric'])[:40]!r} is not "
                "honoured: our figure is the mean."
            )
    settings = {
        name: config.get(name) for name in ("num_fewshot", "generation_kwargs", "doc_to_text")
    }
    settings |= {name: results.get(name) for name in ("system_instruction", "chat_template_sha")}
    settings["model_args"] = (results.get("config") or {}).get("model_args")
    figures = [*_figures(results, task, rows, left_out), *_of_groups(results, task)]
    return Log(rows, Declared(lower, None, settings, notes), figures)


def _reported(figures: Record) -> Iterator[tuple[str, str, str]]:
    """Yield the key, the metric and our criterion for each of a task's figures."""
    for key, value in figures.items():
        metric, _, how = key.partition(",")
        if how and not metric.endswith("_stderr") and isinstance(value, int | float):
            name = _OF_LIKELIHOODS.get(metric, [metric])[0]
            yield key, metric, name + ("" if how == "none" else f", {how}")


def _figures(results: Record, task: str, rows: list[Record], known: set[str]) -> Iterator[Figure]:
    """Yield the task's means, but for those that are `known` not to be ours."""
    figures = (results.get("results") or {}).get(task) or {}
    for key, metric, name in _reported(figures):
        if metric in known:
            continue
        scored = [row for row in rows if row["criterion"] == name and row["score"] is not None]
        scores = [float(row["score"]) for row in scored]
        weights = [row["weight"] or 0 for row in scored] if metric in _OF_LIKELIHOODS else None
        recomputed = float(np.average(scores, weights=weights)) if scored else None
        logged = recomputed is not None and name.startswith("log ")
        yield Figure(name, math.log(figures[key]) if logged else figures[key], recomputed)


def _of_groups(results: Record, task: str) -> Iterator[Figure]:
    """Yield the figures of the task's groups, beside the nearer of the two means of their tasks."""
    for name, figure, alike, by_size in _group_means(results, task):
        recomputed = min(alike, by_size, key=lambda mean: abs(mean - figure))
        yield Figure(name, figure, recomputed, "mean over the group")


def _scored(metric: str, value: Any) -> tuple[str, Record | None]:
    """Return a metric's criterion, and the columns of its score."""
    if metric not in _OF_LIKELIHOODS:
        return metric, None if isinstance(value, list | dict) else {"score": value}
    name, unit = _OF_LIKELIHOODS[metric]
    likelihood, size = map(float, value if isinstance(value, list) else (value, 1))
    return name, {"score": -likelihood / max(size, 1) / unit, "weight": size}


def _group_means(results: Record, task: str) -> Iterator[tuple[str, float, float, float]]:
    """Yield a group's criterion, its figure, and its tasks' mean, plain and weighted by size."""
    for group, tasks in (results.get("group_subtasks") or {}).items():
        figures = (results.get("results") or {}).get(group, {}) if task in tasks else {}
        for key, _, name in _reported(figures):
            means = [results["results"].get(member, {}).get(key) for member in tasks]
            sizes = [(results.get("n-samples") or {}).get(n, {}).get("effective") for n in tasks]
            if None not in means + sizes:
                yield name, figures[key], np.mean(means), np.average(means, weights=sizes)


def _weighs_tasks_alike(results: Record, task: str) -> bool:
    """Tell from a group's figure whether it was taken without `weight_by_size`."""
    for _, figure, alike, by_size in _group_means(results, task):
        return math.isclose(figure, alike) and not math.isclose(figure, by_size)
    return False


_TITLE = "lm-evaluation-harness samples"
FORMATS = [
    Format(_TITLE, "scores", {"doc_id", "metrics"}, _read),
    Format(_TITLE, "scores", {"doc_id", "filtered_resps"}, _read),
]
