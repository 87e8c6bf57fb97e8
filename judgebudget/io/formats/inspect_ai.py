"""Inspect's logs, as JSON or as `.eval` archives."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import IO, Any

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import as_float, within_limit
from judgebudget.io.formats.record import (
    Declared,
    Figure,
    Format,
    Log,
    Record,
    digest,
    passages,
    text_of,
    total,
)
from judgebudget.io.repeats import Repeats, reduce_tries
from judgebudget.io.table import grade

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:  # Recent logs are compressed with Zstandard, which zipfile reads from Python 3.14 on.
    from backports.zstd import ZstdError, zipfile

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_COUNTING = {"pass_at": "pass@", "pass_k": "pass^", "at_least": "at least "}
_NO_GRADER = {"exact", "f1", "match", "includes", "pattern", "answer", "choice", "math"}
_SETTINGS = ("model_generate_config", "model_args", "solver_args", "task_args")
# Settings that change how a run is made, and not what answers.
_OF_THE_CONNECTION = (
    "max_connections",
    "max_retries",
    "timeout",
    "attempt_timeout",
    "seed",
    "cache",
    "batch",
)
# What a damaged archive can raise.
DAMAGE = (zipfile.BadZipFile, ZstdError, NotImplementedError, TypeError, AttributeError)


def open_archive(binary: IO[bytes], parse: Callable[[str], Any]) -> Record:
    """Return an archive as the log in JSON would be, without the samples' transcripts."""
    with zipfile.ZipFile(binary) as archive:
        within_limit("bytes in a file", sum(entry.file_size for entry in archive.infolist()))
        names = dict.fromkeys(archive.namelist())
        # A run that did not finish has no header yet.
        header = parse(
            archive.read(
                "header.json" if "header.json" in names else "_journal/start.json"
            ).decode()
        )
        samples = (
            parse(archive.read(name).decode()) for name in names if name.startswith("samples/")
        )
        return header | {"samples": [_brief(sample) for sample in samples]}


def _brief(sample: Record) -> Record:
    """Keep what a row needs, with long texts fetched from the attachments."""
    if "completion" in sample:
        return sample
    attached = sample.get("attachments") or {}
    output = sample.get("output") or {}

    def text(content: Any) -> str:
        if isinstance(content, list):
            return "\n".join(text(part.get("content", part.get("text"))) for part in content)
        return attached.get(str(content).removeprefix("attachment://"), content or "")

    first_choice = [choice["message"] for choice in (output.get("choices") or ())[:1]]
    results = [text(m.get("content")) for m in sample.get("messages") or () if m["role"] == "tool"]
    choices = [
        f"{chr(ord('A') + n)}) {choice}" for n, choice in enumerate(sample.get("choices") or ())
    ]
    given = (sample.get("metadata") or {}).get("context")
    kept = ("id", "epoch", "scores", "metadata", "invalidation", "total_time", "target", "choices")
    reasons = {
        n: text((s or {}).get("explanation")) for n, s in (sample.get("scores") or {}).items()
    }
    return {key: sample.get(key) for key in kept} | {
        "input": text_of(text(sample.get("input"))),
        "completion": text_of(text(output.get("completion") or first_choice)),
        # An agent's last message is not its whole answer, so it is shared with no other.
        "same_answer": (sample.get("uuid") or digest(sample["messages"])) if results else None,
        "context": passages([passages(given), "\n".join(choices), *results]),
        "reasons": reasons,
        "tokens": _used(sample, "total_tokens"),
        "cost": _used(sample, "total_cost"),
    }


def _used(sample: Record, what: str) -> float | None:
    """Return the tokens or the cost of answering, which is all but that of the graders' calls."""
    whole = total(usage.get(what) for usage in (sample.get("model_usage") or {}).values())
    grading = 0.0
    scoring = False
    for event in sample.get("events") or ():
        # Scorers run last, in a span or, in older logs, a step of their own.
        scoring |= event.get("type") == "scorer"
        if scoring and event.get("event") == "model":
            grading += float(((event.get("output") or {}).get("usage") or {}).get(what) or 0)
    return None if whole is None else whole - grading


def _content(sample: Record) -> str:
    """Return a code for the question, which shuffling its choices does not change."""
    choices = sample.get("choices")
    if not choices:
        return digest(sample["input"], sample["target"])
    by_letter = {chr(ord("A") + n): choice for n, choice in enumerate(choices)}
    targets = sample["target"] if isinstance(sample["target"], list) else [sample["target"]]
    return digest(sample["input"], sorted(by_letter.get(t, t) for t in targets), sorted(choices))


def _read(records: list[Record], path: Path) -> Log:
    """Each scorer is a judge, each key of a dict a criterion, and each epoch a try."""
    (log,) = records
    run = log["eval"]
    samples = [_brief(sample) for sample in log.get("samples") or ()]
    parts: dict[str, dict[str | None, None]] = {}
    for sample in samples:
        for scorer, score in (sample["scores"] or {}).items():
            value = (score or {}).get("value")
            parts.setdefault(scorer, {}).update(
                dict.fromkeys(value if isinstance(value, dict) else ())
            )
    if not parts:
        raise JudgeBudgetError(
            f"{path.name} is not scored: none of its {len(samples):,} samples has a score, and its "
            f"status is {log.get('status')!r}. Use `inspect score`, or run it again with "
            "its samples logged."
        )
    reducer, notes = _reducer(run, path)
    absent = _absent(log, samples)
    notes += _notes(log, samples, len(absent), path)
    cluster = _metric_option(log, "cluster")
    group = _metric_option(log, "group_key")
    graders = _graders(run, parts)
    epochs = int((run.get("config") or {}).get("epochs") or 1)
    rows = []
    positional = _numbered(run, samples)
    for sample in (*samples, *absent):
        metadata = sample.get("metadata") or {}
        scores = sample.get("scores") or {}
        row = {
            "system": run.get("model", "model"),
            "prompt": sample["id"],
            "repeat": sample.get("epoch"),
            "trial": sample.get("epoch") if epochs > 1 else None,
            "category": text_of(metadata.get(group or "category")),
            "cluster": text_of(metadata.get(cluster)),
            "task": run.get("task"),
            "content": _content(sample) if "input" in sample else None,
            "positional": positional,
            "prompt_text": sample.get("input"),
            "text": sample.get("completion"),
            "latency": sample.get("total_time"),
            **{name: sample.get(name) for name in ("same_answer", "context", "tokens", "cost")},
        }
        for scorer, names in parts.items():
            value = None if sample.get("invalidation") else (scores.get(scorer) or {}).get("value")
            for part in names or [None]:
                score = value.get(part) if isinstance(value, dict) else None if part else value
                score = _GRADES.get(str(score), score)
                if reducer and reducer.startswith(("pass", "at least")) and as_float(score) >= 0:
                    score = int(as_float(score) >= 1)  # Those reducers count only whole passes.
                judge = {"judge": scorer, "scorer": scorer, "judge_version": graders.get(scorer)}
                reason = text_of(sample.get("reasons", {}).get(scorer)) or None
                rows.append(row | judge | {"score": score, "criterion": part, "reason": reason})
    lower = {name: True for name in parts if "perplexity" in name}
    # The tool's figures still count the samples that were invalidated afterwards.
    comparable = not any(sample["invalidation"] for sample in samples)
    figures = list(_figures(log, pd.DataFrame(rows), reducer)) if comparable else []
    return Log(rows, Declared(lower, reducer, _settings(log), notes), figures)


def _numbered(run: Record, samples: list[Record]) -> bool:
    """Tell whether the ids are those that Inspect gives where there are none: 1, 2, 3 and so on."""
    size = int((run.get("dataset") or {}).get("samples") or len(samples))
    return all(1 <= as_float(sample["id"]) <= size for sample in samples)


def _figures(log: Record, rows: pd.DataFrame, reducer: str | None) -> Iterator[Figure]:
    """Yield each scorer's mean under the first reducer, if that is one that we honour."""
    run = log["eval"]
    repeats = Repeats.parse(reducer or "mean")
    first = ((run.get("config") or {}).get("epochs_reducer") or ["mean"])[0]
    reported = (log.get("results") or {}).get("scores") or ()
    if reducer or first == "mean":
        for summary in reported:
            name = summary["name"]
            metrics = summary.get("metrics") or {}
            figure = metrics.get("accuracy") or metrics.get("mean")
            if not figure or summary.get("reducer") not in (None, first):
                continue
            scored = rows[rows["scorer"] == summary.get("scorer", name)]
            scored = scored[scored["criterion"].fillna(name) == name].dropna(subset="score")
            score = scored["score"].map(as_float).fillna(scored["score"].map(grade)).astype(float)
            too_few = scored.groupby("prompt").size().lt(repeats.k).any()
            if scored.empty:
                yield Figure(name, figure["value"], None)
            # Words and failed tries have notes of their own.
            elif score.notna().all() and not too_few:
                reduced = reduce_tries(scored.assign(score=score), repeats)
                yield Figure(
                    name, figure["value"], reduced.groupby("prompt")["score"].first().mean()
                )
    for scorer in run.get("scorers") or ():
        name = scorer["name"].rpartition("/")[2]
        if not (rows["scorer"] == name).any():
            yield Figure(name, None, None)


def _reducer(run: Record, path: Path) -> tuple[str | None, list[str]]:
    """Translate the epochs' first reducer."""
    first, *others = (run.get("config") or {}).get("epochs_reducer") or ["mean"]
    notes = []
    if others:
        notes.append(
            f"{path.name} reduces its epochs in several ways, of which {first} is used. Choose "
            "another with repeats= (--repeats)."
        )
    if first in ("mean", "max", "min", "median", "mode"):
        return None if first == "mean" else first, notes
    match = re.fullmatch(r"(pass_at|pass_k|at_least)_(\d+)", first)
    if match is not None:
        return _COUNTING[match[1]] + match[2], notes
    return None, [
        *notes,
        f"The reducer {first!r} of {path.name} is not honoured: epochs are averaged.",
    ]


def _was_drained(log: Record) -> bool:
    """Tell whether a run gave up its queued samples, after which it still ends as a success."""
    results = log.get("results") or {}
    return as_float(results.get("logged_samples")) < as_float(results.get("total_samples"))


def _absent(log: Record, samples: list[Record]) -> list[Record]:
    """Return the samples that a run which did not finish never reached."""
    run = log["eval"]
    if log.get("status", "success") == "success" and not _was_drained(log):
        return []
    seen = {(sample["id"], sample["epoch"]) for sample in samples}
    epochs = map(str, range(1, 1 + int((run.get("config") or {}).get("epochs") or 1)))
    planned = product((run.get("dataset") or {}).get("sample_ids") or (), epochs)
    return [{"id": name, "epoch": epoch} for name, epoch in planned if (name, epoch) not in seen]


def _notes(log: Record, samples: list[Record], absent: int, path: Path) -> list[str]:
    notes = []
    results = log.get("results") or {}
    status = "drained" if _was_drained(log) else log.get("status", "success")
    if status != "success":
        scored = sum(bool(sample["scores"]) for sample in samples)
        ended = "ended in an error" if status == "error" else "is unfinished"
        notes.append(
            f"The run in {path.name} {ended} (status {status!r}): {scored:,} of "
            f"{len(samples) + absent:,} samples have a score, and the others count as failed calls."
        )
    invalid = sum(bool(sample["invalidation"]) for sample in samples)
    if invalid:
        notes.append(f"{invalid:,} samples in {path.name} were invalidated, and are left out.")
    if results.get("early_stopping"):
        notes.append(f"{path.name} stopped early on some samples, which may bias its mean.")
    for score in results.get("scores") or ():
        metrics = score.get("metrics") or {}
        if metrics and not {"accuracy", "mean", "all"} & metrics.keys():
            notes.append(
                f"Inspect sums up {score['name']!r} in {path.name} by {listing(metrics, 4)}, which "
                "is not honoured: our figure is the mean."
            )
    return notes


def _metric_option(log: Record, name: str) -> str | None:
    """Return an option of the log's metrics, such as the key by which stderr clusters."""
    run = log["eval"]
    lists = [run.get("metrics"), *(scorer.get("metrics") for scorer in run.get("scorers") or ())]
    options = [m.get("options") for metrics in lists if isinstance(metrics, list) for m in metrics]
    for score in (log.get("results") or {}).get("scores") or ():
        options += [metric.get("params") for metric in (score.get("metrics") or {}).values()]
    return next((option[name] for option in options if option and option.get(name)), None)


def _graders(run: Record, scorers: Iterable[str]) -> dict[str, str | None]:
    """Return the model that graded for each scorer. Unless one is named, it is the run's own."""
    roles = {
        n: role["model"] if isinstance(role, dict) else role
        for n, role in (run.get("model_roles") or {}).items()
    }
    options = {scorer["name"]: scorer.get("options") or {} for scorer in run.get("scorers") or ()}
    graders = {}
    for scorer in {*scorers} - _NO_GRADER:
        scorer_options = options.get(scorer, {})
        by_default = run.get("model") if scorer.startswith("model_graded") else None
        graders[scorer] = text_of(
            scorer_options.get("model")
            or roles.get(scorer_options.get("model_role") or "grader")
            or by_default
        )
    return graders


def _settings(log: Record) -> Record:
    """Return all that makes two runs of one model different systems."""
    run = log["eval"]
    plan = log.get("plan") or {}
    steps = plan.get("steps") or ()
    roles = {n: role for n, role in (run.get("model_roles") or {}).items() if n != "grader"}
    settings = {"solver": run.get("solver") or "+".join(step["solver"] for step in steps)}
    settings |= {name: run.get(name) for name in ("task_version", "model_base_url")} | roles
    settings |= {n: limit for n, limit in (run.get("config") or {}).items() if n.endswith("_limit")}
    for step in steps:
        settings |= step.get("params") or {}
    for config in (plan.get("config"), *map(run.get, _SETTINGS)):
        settings |= config or {}
    return {name: value for name, value in settings.items() if name not in _OF_THE_CONNECTION}


FORMATS = [
    Format("an Inspect log", "scores", {"eval", "samples"}, _read),
    Format("an Inspect log", "scores", {"eval", "plan", "status"}, _read),
]
