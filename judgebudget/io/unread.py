"""Columns that nobody named, and that would change the answer: each is used, or pointed out."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from judgebudget.errors import listing
from judgebudget.io.answers import CODE
from judgebudget.io.columns import ALIASES, find_column, key
from judgebudget.io.discrepancies import Discrepancy, marked
from judgebudget.io.table import Table, filled, grade

_LIKE_AN_ID = re.compile(r"(^|_)(id|uid|uuid|guid)$")
# Ids of who judged, or of when, say nothing of what was asked.
_OF_THE_JUDGING = re.compile(
    r"rater|annotat|worker|judge|labell?er|reviewer|grader|evaluator|user|voter|browser|assignment"
    r"|request|(^|_)(run|batch|job|experiment)_"
)
_OF_A_SIDE = re.compile(r"(^|_)(first|second|left|right|a|b|1|2)(_|$)")
# With fewer groups than this, their spread says too little to build an interval on.
_FEWEST_GROUPS = 5
_LIKE_A_SCORE = re.compile("value|score|verdict|grade|rating|result")
_PLAIN_VERDICTS = ("pass", "passed", "fail", "failed", "correct", "incorrect")
# What a system says. An "answer" may also be the right one.
_RESPONSES = ("response", "output", "completion")


def _words(name: str) -> str:
    return key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _groupings(rows: pd.DataFrame, kind: str) -> dict[str, int]:
    """Return the count of groups for each unread column that puts these rows in groups."""
    counts = {}
    for name in rows:
        if name in ALIASES[kind] or _OF_THE_JUDGING.search(_words(name)):
            continue
        is_id = bool(_LIKE_AN_ID.search(_words(name)))
        if is_id or not pd.api.types.is_float_dtype(rows[name]):
            counts[name] = rows[name].astype("str").nunique()
    return {name: count for name, count in counts.items() if 1 < count < len(rows)}


def _widest_id(counts: dict[str, int]) -> str | None:
    """Return the id with the fewest groups, if it has enough: the cautious one."""
    ids = [n for n in counts if _LIKE_AN_ID.search(_words(n)) and counts[n] >= _FEWEST_GROUPS]
    return min(ids, key=counts.__getitem__, default=None)


def with_prompts(verdicts: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Take an id that groups verdicts for their prompt, and name any other column that does."""
    of_pairs = [name for name in verdicts if not _OF_A_SIDE.search(_words(name))]
    counts = _groupings(verdicts[of_pairs], "comparisons")
    if "prompt" in verdicts or "request_id" in verdicts or not counts:
        return verdicts, []
    name = _widest_id(counts)
    if name is None:
        return verdicts, [
            f"Verdicts are taken as independent, though {listing(counts)} groups them. If that is "
            f"their prompt, say so with columns= (--column prompt={next(iter(counts))})."
        ]
    note = (
        f"{listing([name])} is taken for the prompt, so the {len(verdicts):,} verdicts are on "
        f"{counts[name]:,} prompts. If it is none, give columns={{'prompt': ''}} "
        "(--column prompt=)."
    )
    return verdicts.assign(prompt=verdicts[name].astype("str").astype("category")), [note]


def with_clusters(scores: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Take an id that groups prompts, such as a conversation's, for their cluster."""
    ids = [name for name in scores if _LIKE_AN_ID.search(_words(name))]
    if "cluster" in scores or not ids:
        return scores, []
    by_prompt = scores[ids].astype("str").groupby(scores["prompt"], observed=True)
    of_prompts = by_prompt.first().loc[:, by_prompt.nunique().max() == 1].dropna(axis=1)
    counts = _groupings(of_prompts, "systems")
    name = _widest_id(counts)
    if name is None:
        return scores, []
    note = (
        f"{listing([name])} is taken for the cluster, so the {len(of_prompts):,} prompts count as "
        f"{counts[name]:,} independent ones. If they are unrelated, give columns={{'cluster': ''}} "
        "(--column cluster=)."
    )
    cluster = of_prompts[name].reindex(scores["prompt"]).astype("category").array
    return scores.assign(cluster=cluster), [note]


def with_question_and_answer(table: Table, named: Collection[str]) -> Table:
    """Read `text` as the question, where it stands beside the systems' responses."""
    if "text" not in table or "prompt" not in table or {"prompt_text", CODE} & {*table.frame}:
        return table
    if "text" in named:
        return table
    frame = table.frame
    text = filled(table.frame, "text")
    by_prompt = [filled(frame, "prompt")]
    is_compared = filled(frame, "system").groupby(by_prompt).nunique().max() > 1
    for name in filter(None, (find_column(frame, n) for n in (*_RESPONSES, "answer"))):
        response = filled(frame, name)
        if is_compared:
            texts = text.groupby(by_prompt).nunique().max()
            responses = response.groupby(by_prompt).nunique().max()
            is_question = texts == 1 and responses > 1
        else:  # An answer may have been cut out of a raw response.
            is_cut_out = np.mean([part in whole for part, whole in zip(text, response)]) > 0.5
            is_question = key(name) in _RESPONSES and not is_cut_out
        if is_question:
            note = (
                f"In {table.name}, 'text' is taken for the question and {name!r} for the answer. "
                "If 'text' is the answer, say so with columns= (--column text=text)."
            )
            renamed = frame.rename(columns={"text": "prompt_text", name: "text"})
            return replace(table, frame=renamed, notes=(*table.notes, note))
    return table


def with_real_scores_named(scores: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Allow no pass where every score is the same, and another column holds what was really said.

    Langfuse, for one, exports a category as a `value` of 0 beside its word in `stringValue`.
    """
    names = [name for name in scores if name not in ALIASES["systems"]]
    names = [name for name in names if pd.api.types.is_string_dtype(scores[name].dropna())]
    if not names:
        return scores, []
    instrument = filled(scores, "criterion" if "criterion" in scores else "judge")
    ends = scores["score"].groupby(instrument).agg(["min", "max"])
    notes = []
    for criterion, value in ends.loc[ends["min"] == ends["max"], "min"].items():
        rows = (instrument == criterion) & scores["score"].notna()
        for name in names:
            if _contradicts(name, scores[name][rows].dropna().unique(), value):
                notes.append(
                    f"Every score for {listing([criterion])} is {value:g}, but {listing([name])} "
                    f"says otherwise. If that holds the scores, give --column score={name}."
                )
                scores = marked(scores, [Discrepancy(str(criterion), notes[-1])], rows)
    return scores, notes


def _contradicts(name: str, cells: Collection[str], value: float) -> bool:
    """Tell whether a column's words deny that every score is this value."""
    words = {cell.strip().casefold() for cell in cells} - {""}
    is_like_a_score = bool(_LIKE_A_SCORE.search(key(name)))
    if value == 0 and is_like_a_score:
        return len(words) > 1 or any(grade(word) == 1 for word in words)
    if value == 0 or (value == 1 and is_like_a_score):
        return any(grade(word) != value for word in words & {*_PLAIN_VERDICTS})
    return False
