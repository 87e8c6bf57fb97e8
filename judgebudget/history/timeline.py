"""A whole history as tables, without its texts: what a trend is made from."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.history import keys
from judgebudget.history.catalogue import BASELINE, Catalogue
from judgebudget.history.files import Record
from judgebudget.io import questions
from judgebudget.io.answers import CODE, KEY, PEOPLE
from judgebudget.io.matching import CONTEXT_KEY, TEXT_KEYS

_OF_A_RUN = ("system", "run", "attempt")


class Timeline(NamedTuple):
    """The judges' `scores` and people's `labels`, in which the column system names the version.

    A score's `run` counts the runs in the order in which they were recorded. Its `attempt` is the
    run in which its answer was made, which is an earlier one if it was judged again. `pinned_at` is
    the number of runs before the baseline was pinned. `origins` has each version's date and commit.
    """

    scores: pd.DataFrame
    labels: pd.DataFrame
    versions: list[str]
    baseline: str
    pinned_at: int
    notes: list[str]
    origins: pd.DataFrame


def runs(
    catalogue: Catalogue, versions: Collection[str] | None = None, texts: bool = False
) -> Iterator[pd.DataFrame]:
    """Yield each run of some versions, or of all, in the order in which they were recorded."""
    position = {run.id: n for n, run in enumerate(catalogue.of_kind("run"))}
    for run in catalogue.of_kind("run"):
        first: Record = catalogue.first_judged.get(run.id, run)
        if versions is None or first.name in versions:
            table = run.table(texts)
            for name, value in zip(_OF_A_RUN, (first.name, position[run.id], position[first.id])):
                table[name] = value
            yield table


def read(catalogue: Catalogue) -> Timeline:
    """Read all scores and labels, with one id for each question."""
    baseline = catalogue.version(BASELINE)
    tables = list(runs(catalogue))
    labels = catalogue.labels()
    labels = pd.DataFrame() if labels is None else keys.placed(labels, tables)
    unused = [name for name in TEXT_KEYS if name != CONTEXT_KEY]
    frame = pd.concat([table.drop(columns=unused, errors="ignore") for table in tables])
    is_label = (frame["judge"] == PEOPLE).to_numpy()
    # Labels may also have come in a run's own table.
    labels = pd.concat([labels, frame[is_label].rename(columns={KEY: CODE})], ignore_index=True)
    labels = labels.drop(columns=["run", "attempt"])
    frame = frame[~is_label].reset_index(drop=True)
    names, notes = _questions(frame)
    # A label names its prompt as its answer's run did.
    ids = frame[["system", "prompt"]].assign(name=names)[frame["system"].isin(labels["system"])]
    ids = ids.drop_duplicates(["system", "prompt"])
    labels = labels.merge(ids, on=["system", "prompt"])
    labels["prompt"] = labels.pop("name")
    pin = catalogue.pin
    pinned_at = sum(run.id < pin.id for run in catalogue.of_kind("run")) if pin else 0
    frame = frame.assign(prompt=names, recorded_prompt=frame["prompt"])
    first_runs = [of_version[0] for of_version in catalogue.runs.values()]
    origins = pd.DataFrame(
        {
            "version": list(catalogue.runs),
            "date": [(run.committed or run.time).partition("T")[0] for run in first_runs],
            "commit": [run.commit or "" for run in first_runs],
        }
    )
    return Timeline(frame, labels, list(catalogue.runs), baseline, pinned_at, notes, origins)


def _questions(frame: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Return each row's question. Runs that ask the very same ones are paired only once."""
    prompt = frame["prompt"]
    if "task" in frame and frame["task"].nunique() > 1:  # Each task numbers its prompts anew.
        prompt = (frame["task"] + "/" + prompt).fillna(prompt)
    if "content" not in frame:
        return prompt, []
    wordings = frame.filter(["content", "positional"]).assign(prompt=prompt)
    question = wordings.groupby(["prompt", "content"], dropna=False).ngroup()
    kinds = question.groupby(frame["run"]).agg(lambda of_run: np.unique(of_run).tobytes())
    kind = frame["run"].map(pd.Series(pd.factorize(kinds)[0], kinds.index))
    distinct = pd.factorize(kind * (question.max() + 1) + question)[0]
    once = wordings.assign(system=kind).iloc[np.unique(distinct, return_index=True)[1]]
    named, notes = questions.paired(once.reset_index(drop=True), np.ones(len(once), bool))
    return named["prompt"].astype("str").iloc[distinct].set_axis(frame.index), notes
