"""What goes into a record: a run or some labels, as scores that are apart from their texts."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.history import keys
from judgebudget.history.files import as_line
from judgebudget.io import answers, discrepancies, raters
from judgebudget.io.answers import BARE_CODE, CODE, KEY, PEOPLE
from judgebudget.io.formats.record import digest
from judgebudget.io.instruments import ASKED
from judgebudget.io.matching import TEXT_KEY, TEXT_KEYS, bare_codes
from judgebudget.io.systems import TEXTS
from judgebudget.io.table import Table, filled
from judgebudget.masking import masked

# The columns of words that are no texts, and so are always kept. So are all columns of numbers.
_NAMES = (
    *("system", "prompt", "judge", "category", "cluster", "criterion", "trial", "task", "rater"),
    *("judge_version", "reducer", "content", "scorer", "same_answer", "repeat"),
    *(CODE, BARE_CODE, KEY, ASKED, *TEXT_KEYS, discrepancies.COLUMN),
    *(raters.PAGE, raters.BROWSER, raters.DOWNLOADED),
)
_TEXTS = (*TEXTS, "context", "reason")
_SECRET = re.compile(r"(?i)key$|secret|passw|credential|(?<![a-z])pin$|token$")


class Content(NamedTuple):
    """A record's two lines of rows, and what its header says of them."""

    lines: tuple[bytes, bytes]
    about: dict[str, Any]


def _lines(rows: pd.DataFrame, texts: bool, keep: Collection[str]) -> tuple[bytes, bytes]:
    """Write the names and numbers, and apart from them any texts. Name what is left out."""
    rows = rows.dropna(axis=1, how="all")
    is_text = rows.columns.isin([*_TEXTS, *keep]) & ~rows.columns.isin(_NAMES)
    is_number = [
        pd.to_numeric(cells.dropna(), errors="coerce").notna().all() and not _SECRET.search(name)
        for name, cells in rows.items()
    ]
    is_plain = (rows.columns.isin(_NAMES) | is_number) & ~rows.columns.isin(_TEXTS)
    unused = [name for name in rows.columns[~(is_text | is_plain)] if name != "item"]
    if unused:
        warn(
            f"The history leaves out {listing(unused, 30)}, which nothing uses. To keep a column, "
            "name it with keep= (--keep)."
        )
    words = rows.loc[:, is_text & ~is_plain] if texts else None
    return masked(as_line(rows.loc[:, is_plain]).decode()).encode(), as_line(words, each_once=True)


def runs_of(
    parts: Sequence[tuple[Table, pd.DataFrame]],
) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Yield each run's rows and notes. Files are one run until one repeats another's questions."""
    runs: list[list[tuple[Table, pd.DataFrame]]] = []
    questions_of_runs: list[set[tuple[str, ...]]] = []
    for table, rows in parts:
        questions = set(zip(*(filled(rows, n) for n in ("task", "prompt", "judge", "criterion"))))
        at = next(
            (n for n, known in enumerate(questions_of_runs) if not known & questions), len(runs)
        )
        if at == len(runs):
            runs = [*runs, []]
            questions_of_runs = [*questions_of_runs, set()]
        runs[at].append((table, rows))
        questions_of_runs[at] |= questions
    for run in runs:
        rows = pd.concat([rows for _, rows in run], ignore_index=True).drop(columns="system")
        notes = [note for table, _ in run for note in table.notes]
        yield rows, notes


def of_run(rows: pd.DataFrame, texts: bool, keep: Collection[str], notes: list[str]) -> Content:
    """Return the record of a run."""
    rows = keys.with_keys(rows.sort_values("prompt", kind="stable"))
    if "prompt_text" in rows and "content" not in rows:
        wording = filled(rows, "prompt_text").str.strip()
        rows["content"] = wording.map(digest).where(wording != "")
    if "same_answer" in rows:  # It may hold the very text.
        rows["same_answer"] = (
            rows["same_answer"] if texts else rows["same_answer"].map(digest, "ignore")
        )
    judged = rows[rows["judge"] != PEOPLE]
    if judged.empty:
        raise JudgeBudgetError(
            "This holds only people's labels: add them with add_labels (--labels)."
        )
    if KEY in rows:
        text = pd.factorize(rows[TEXT_KEY].where(rows[TEXT_KEY] != ""))[0]
        is_stock = answers.stock_phrases(text, pd.factorize(rows["prompt"])[0]) | (text < 0)
        if is_stock.any():
            rows = rows.assign(**{keys.STOCK: is_stock})
    share_scored = judged["score"].notna().groupby(judged["prompt"]).mean()
    about = {
        "prompts": rows["prompt"].nunique(),
        "scored": round(share_scored.sum()),
        "judges": sorted(judged["judge"].unique()),
    }
    return Content(_lines(rows, texts, keep), about | {"notes": notes})


def of_labels(
    rows: pd.DataFrame, runs: Sequence[pd.DataFrame], texts: bool, keep: Collection[str]
) -> Content:
    """Return a record of people's labels, having looked for their answers in these runs."""
    rows = rows[rows["score"].notna() | (filled(rows, raters.DOWNLOADED) != "")]
    rows = keys.with_text_keys(rows).assign(**{BARE_CODE: bare_codes})
    by_id = (filled(rows, CODE) == "") & (rows[TEXT_KEY] == "")
    versions = {run["system"].iloc[0] for run in runs}
    unknown = rows["system"][by_id & ~rows["system"].isin(versions)]
    if len(unknown):
        raise JudgeBudgetError(
            f"{len(unknown):,} labels have no answer_code and no text, so nothing says which "
            "answer they are about. Add one of those, or a version as their system, not "
            f"{listing(unknown[:1])}."
        )
    # Only a label that has no content to go by keeps its handles, which change from week to week.
    handles = {name: rows[name].where(by_id) for name in ("system", "trial") if name in rows}
    rows = rows.assign(**handles).drop(columns=["category", "cluster", "weight"], errors="ignore")
    placed = keys.placed(rows.assign(record=0), runs) if runs else rows[:0]
    placed = placed.dropna(subset="score")
    about = {
        "labels": int(rows["score"].count()),
        "placed": len(placed),
        "versions": sorted(set(placed["system"])),
    }
    return Content(_lines(rows, texts, keep), about)
