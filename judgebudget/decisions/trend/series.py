"""One criterion of a history, as the question asks for it: its direction, threshold and tries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from judgebudget.decisions.system_fit import NO_CATEGORIES
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.history.keys import STOCK
from judgebudget.history.timeline import Timeline
from judgebudget.io import discrepancies, instruments, thresholds
from judgebudget.io.answers import CODE, KEY, PEOPLE
from judgebudget.io.checks import within_limit
from judgebudget.io.criteria import settled, unknown_direction
from judgebudget.io.discrepancies import Discrepancy
from judgebudget.io.matching import CONTEXT_KEY, matches
from judgebudget.io.measures import MEASURED, is_spent
from judgebudget.io.questions import with_copies
from judgebudget.io.repeats import Repeats, reduce_tries
from judgebudget.io.table import filled
from judgebudget.models.scales import usual_scale
from judgebudget.models.systems.labels import describe_labels
from judgebudget.models.systems.model import SystemModel


@dataclass(frozen=True)
class Series:
    """The judges' `scores` and people's `labels` on one criterion, whose name may be empty.

    `scores` has a row for each answer and run, with the judges' mean. Its columns version and
    prompt are positions, and `answer` is equal for the same answer in any run. `panel` names the
    judges of each run. `weight`, `cluster` and `category` are [prompt], and `failed` is the share
    of calls that did, [version, prompt]. `doubts` are the latest version's.
    """

    criterion: str
    scores: pd.DataFrame
    labels: pd.DataFrame
    panel: pd.Series
    versions: list[str]
    baseline: int
    weight: np.ndarray
    cluster: np.ndarray
    category: np.ndarray
    failed: np.ndarray
    doubts: list[Discrepancy]
    given_scale: tuple[float, float] | None
    lower_is_better: bool
    repeats: Repeats
    notes: list[str]

    @property
    def sign(self) -> int:
        """-1 where lower is better, and else 1."""
        return -1 if self.lower_is_better else 1

    @property
    def is_measure(self) -> bool:
        """Whether it is a cost or the like, which people do not label."""
        return bool((self.panel == MEASURED).all())

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The judges' scale: as given, or else the usual one that holds their scores."""
        return self.given_scale or usual_scale(self.scores["score"].to_numpy())

    @cached_property
    def increment(self) -> float:
        """The size of a small but real difference between two scores."""
        return describe_labels(self.scores["score"].dropna().to_numpy(), self.scale).increment

    @cached_property
    def sd(self) -> float:
        """The sd of single scores, with one pair an increment apart in case all are alike."""
        return float(
            np.sqrt(self.scores["score"].var(ddof=0) + self.increment**2 / len(self.weight))
        )

    def slices(self) -> dict[str, np.ndarray]:
        """Mark each category's prompts."""
        names = np.unique(self.category)
        if not any(names):
            raise JudgeBudgetError(NO_CATEGORIES)
        within_limit("categories in a leaderboard or a gate", len(names), "Merge some of them.")
        return {name or "(none)": self.category == name for name in names.tolist()}

    def by_prompt(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the function of these rows' tries, and their number, both [version, prompt].

        The first is NaN without a score. An answer that is given again is no further try.
        """
        if self.repeats.kind != "mean":
            names = {
                "system": np.array(self.versions)[rows["version"]],
                "prompt": rows["recorded_prompt"],
            }
            tries = rows[["score"]].assign(judge="", **names)
            rows = rows.assign(score=reduce_tries(tries, self.repeats)["score"])
        rows = rows.dropna(subset="score")
        shape = (len(self.versions), len(self.weight))
        cell = np.ravel_multi_index((rows["version"], rows["prompt"]), shape)
        is_new = ~rows.duplicated(["version", "answer"]).to_numpy()
        tries = np.bincount(cell[is_new], minlength=np.prod(shape)).reshape(shape)
        return _means(cell, rows["score"], shape), tries


def _means(cell: np.ndarray, values: pd.Series, shape: tuple[int, int]) -> np.ndarray:
    """Average values by their flat positions in an array, which is NaN elsewhere."""
    count = np.bincount(cell, minlength=np.prod(shape))
    return (np.bincount(cell, values, len(count)) / np.where(count, count, np.nan)).reshape(shape)


def criteria(scores: pd.DataFrame) -> list[str]:
    """Return the names of the criteria; one that is empty, if no row names any."""
    return sorted(filled(scores, "criterion").unique())


def of_criterion(timeline: Timeline, name: str, model: SystemModel, is_only: bool) -> Series:
    """Put one criterion's rows in the terms of the model's question.

    If it `is_only` one that is watched, labels that name no criterion are about it.
    """
    known = list(filter(None, criteria(timeline.scores)))
    rows = timeline.scores
    labels = timeline.labels
    rows = rows[filled(rows, "criterion") == name]
    labels = labels[filled(labels, "criterion").isin([name, ""] if is_only else [name])]
    instruments.refuse_opposite_directions(rows)
    lower, undirected, threshold, repeats, scale = settled(rows, name, known, model)
    if undirected:
        raise JudgeBudgetError(unknown_direction(undirected))
    latest = rows[rows["system"] == timeline.versions[-1]]
    notes = list[str]()
    if model.scale is None:
        latest = instruments.with_failure_marks(latest)[0]
    doubts = [doubt for _, doubt in discrepancies.by_system(latest)]
    doubts = [doubt for doubt in doubts if doubt.name == name or doubt.name not in known]
    if threshold is not None:
        labels = thresholds.as_passes(labels, threshold, lower, np.ones(len(labels), bool))[0]
        rows, of_threshold = thresholds.as_passes(rows, threshold, lower, np.zeros(len(rows), bool))
        notes = notes + of_threshold
        lower = False
    if model.failed_as is not None:
        rows = rows.assign(score=rows["score"].fillna(model.failed_as))
    elif rows["score"].isna().any():
        failed = rows["score"].isna().sum()
        notes.append(
            f"{failed:,} failed calls are left out, as if good and bad answers fail alike."
        )
    if rows["score"].isna().all():
        raise JudgeBudgetError(f"Every call for {listing([name or 'the score'])} failed.")

    prompt, prompts = pd.factorize(rows["prompt"])
    version = pd.Index(timeline.versions).get_indexer(rows["system"])
    scores, panel, of_scores = _by_answer(rows.assign(prompt=prompt, version=version), name)
    # What describes a prompt is as the newest run has it.
    about = rows.filter(["weight", "cluster", "category", "content", CONTEXT_KEY])
    newest = about.groupby(prompt).last().reindex(range(len(prompts)))
    cluster, of_copies = _clusters(newest)
    shape = len(timeline.versions), len(prompts)
    failed = _means(np.ravel_multi_index((version, prompt), shape), rows["score"].isna(), shape)
    if lower:
        of_scores.append("Lower is better.")
    labels = labels.assign(
        prompt=prompts.get_indexer(labels["prompt"]),
        version=pd.Index(timeline.versions).get_indexer(labels["system"]),
    )
    return Series(
        criterion=name,
        scores=scores,
        labels=_with_answers(labels, scores),
        panel=panel,
        versions=timeline.versions,
        baseline=timeline.versions.index(timeline.baseline),
        weight=newest.reindex(columns=["weight"])["weight"].fillna(1).to_numpy(float),
        cluster=cluster,
        category=filled(newest, "category").to_numpy(str),
        failed=np.nan_to_num(failed),
        doubts=doubts,
        given_scale=scale,
        lower_is_better=lower,
        repeats=repeats,
        notes=[*notes, *of_scores, *of_copies, *(doubt.message for doubt in doubts)],
    )


def _clusters(prompts: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Return each prompt's cluster, in which copies of one question are together, and any note."""
    named = filled(prompts, "cluster")
    cluster = pd.factorize(np.where(named == "", np.arange(len(prompts)), named))[0]
    keys = {"prompt_text": filled(prompts, "content"), "context": filled(prompts, CONTEXT_KEY)}
    return with_copies(cluster, pd.DataFrame(keys).assign(prompt=range(len(prompts))))


def _by_answer(rows: pd.DataFrame, criterion: str) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Average each run's judges for each answer. Also return the runs' judges, and any note."""
    judge = filled(rows, "judge")
    notes = []
    if "judge_version" in rows:
        judge = judge + ("@" + rows["judge_version"].astype("str")).fillna("")
    judges = pd.DataFrame({"run": rows["run"], "judge": judge}).drop_duplicates()
    panel = judges.sort_values("judge").groupby("run")["judge"].agg(", ".join)
    score = rows["score"]
    if judges["judge"].nunique() > 1:
        ends = score.dropna().groupby(judge).agg(lambda given: usual_scale(given.to_numpy()))
        if len({top for _, top in ends}) > 1:
            low = judge.map(ends.str[0])
            high = judge.map(ends.str[1])
            score = (score - low) / (high - low)
            notes.append("The judges have different scales, so each, and the margin, is on 0 to 1.")

    key = filled(rows, KEY)
    trial = pd.factorize(filled(rows, "trial"))[0]
    # An answer without a text of its own, or a measure of one, is that of one run alone.
    is_known = (key != "") & (judge != MEASURED) & (not is_spent(criterion))
    is_known &= ~rows[STOCK].eq(True) if STOCK in rows else True
    table = rows[["run", "attempt", "version", "prompt"]].assign(
        trial=trial,
        key=pd.factorize(key)[0],
        score=score,
        origin=rows["attempt"].mask(is_known, -1),
    )
    # Rows of one judge that nothing tells apart are tries, in their turn.
    table["trial"] += (trial.max() + 1) * table.groupby(
        ["run", "prompt", "trial", "key", judge]
    ).cumcount()
    table["row"] = np.arange(len(table))
    slot = ["run", "attempt", "version", "prompt", "trial", "key", "origin"]
    table = table.groupby(slot, as_index=False).agg(score=("score", "mean"), row=("row", "first"))
    turn = table["trial"].where(table["origin"] >= 0, 0)
    table["answer"] = table.groupby(["prompt", "key", "origin", turn]).ngroup()
    first = rows.iloc[table.pop("row")]
    table[CODE] = filled(first, KEY).array
    table["recorded_trial"] = filled(first, "trial").array
    table["recorded_prompt"] = first["recorded_prompt"].array
    return table.drop(columns=["key", "origin"]), panel, notes


def _with_answers(labels: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Give each label the column `answer`."""
    labels = labels.dropna(subset="score").assign(judge=PEOPLE, system=lambda t: t["version"])
    offered = scores[scores["version"].isin(labels["version"])]
    names = {"version": "system", "recorded_trial": "trial", CODE: KEY}
    at = matches(labels, offered.drop(columns="trial").rename(columns=names))
    matched = offered.loc[at, ["answer", "version", "prompt"]].set_axis(at.index)
    kept = labels.loc[at.index].filter(["judge", "score", "rater", instruments.ASKED])
    return matched.join(kept).reset_index(drop=True)
