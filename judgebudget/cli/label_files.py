"""From flags to the files that show people the chosen answers."""

import re
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.acquisition import sheets
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import OTHERS, score_scale


def write(
    options: Namespace, task: sheets.LabellingTask, unasked: Collection[str] = ()
) -> pd.DataFrame:
    """Write any pages and any tasks for Label Studio, and return the sheet.

    Flags may also name the `unasked` criteria, such as those that have passed.
    """
    known = list(dict.fromkeys([*(criterion.name for criterion in task.criteria), *unasked]))
    task = task._replace(criteria=_on_the_scales_asked_for(options, task.criteria, known))
    if options.next_page:
        _write_pages(options, task, known)
    tasks = getattr(options, "next_label_studio", None)
    if tasks:
        tasks.write_text(sheets.label_studio_tasks(*task), encoding="utf-8")
        tasks.with_suffix(".xml").write_text(sheets.label_studio_config(*task), encoding="utf-8")
    return sheets.sheet(*task)


def _on_the_scales_asked_for(
    options: Namespace, criteria: Sequence[sheets.Criterion], known: Collection[str]
) -> list[sheets.Criterion]:
    """Apply --ask, and else --scale. Beside criteria with grades, that leaves passes alone."""
    scales = _by_criterion(dict(options.ask), known, "--ask")
    has_grades = not all(criterion.passes for criterion in criteria)
    rescaled = []
    for criterion in criteria:
        if scales[criterion.name]:
            ends = score_scale(scales[criterion.name])
            criterion = criterion._replace(ends=ends, passes=ends == (0, 1))
        # Under a threshold the scale is the judges', and people still pass and fail.
        elif options.scale and not options.threshold and not (criterion.passes and has_grades):
            ends = score_scale(options.scale)
            # A page asks for passes where a judge's score from 0 to 1 would take a typed number.
            passes = ends == (0, 1) and (bool(options.next_page) or criterion.passes)
            criterion = criterion._replace(ends=ends, passes=passes)
        rescaled.append(criterion)
    return rescaled


def pages(options: Namespace) -> dict[str, Path]:
    """Return the page for each rater; without any, the one page under an empty name."""
    path = options.next_page
    if not path:
        if options.ask and not (options.plan_csv or getattr(options, "next_label_studio", None)):
            raise JudgeBudgetError("--ask is for a page or a sheet: give --next-page.")
        if options.rubric or options.raters:
            raise JudgeBudgetError("--rubric and --raters are for a page: give --next-page.")
        return {}
    endings = {name: re.sub(r"\W+", "-", name) for name in options.raters}
    return {n: path.with_stem(f"{path.stem}-{ending}") for n, ending in endings.items()} or {
        "": path
    }


def can_be_shown(rows: pd.DataFrame) -> bool:
    """Tell whether there is any answer, with its text, for a page to show."""
    return not rows.empty and "text" in rows


def rubrics(options: Namespace) -> dict[str, str]:
    """Read the rubrics by criterion, with a bare file's under the key for all others."""
    texts = {}
    for given in options.rubric:
        name, is_named, path = given.partition("=")
        name, path = (name, path) if is_named and not Path(given).exists() else (OTHERS, given)
        if name in texts:
            raise JudgeBudgetError("A rubric is given twice for the same criterion.")
        try:
            texts[name] = Path(path).read_text(encoding="utf-8-sig").strip()
        except UnicodeError:
            raise JudgeBudgetError(f"The rubric {path} is not UTF-8 text: save it so.") from None
    return texts


def _by_criterion(given: Mapping[str, Any], known: Collection[str], flag: str) -> dict[str, Any]:
    """Return a flag's value for each criterion, or "" where it has none."""
    unknown = given.keys() - {OTHERS, *known}
    if unknown:
        hint = f"The criteria are {listing(known)}." if any(known) else "Give it no name."
        raise JudgeBudgetError(f"{flag} names the criterion {listing(sorted(unknown))}. {hint}")
    return {name: given.get(name, given.get(OTHERS, "")) for name in known}


def _write_pages(options: Namespace, task: sheets.LabellingTask, known: Collection[str]) -> None:
    from judgebudget.render import label_page

    given = _by_criterion(rubrics(options), known, "--rubric")
    texts = {criterion.name: given[criterion.name] for criterion in task.criteria}
    if not can_be_shown(task.rows):  # That is no reason to lose a verdict.
        warn("There is no page: no answer is left to label, or the runs have no column text.")
        return
    rng = label_page.order_of(task.rows, options.seed)
    paths = pages(options)
    shares = label_page.shared_out(label_page.screens(task.rows, rng), len(paths), rng)
    for (rater, path), share in zip(paths.items(), shares):
        path.write_text(label_page.page(task, share, texts, rater), encoding="utf-8")
