"""From flags to the files that show people the chosen answers."""

import re
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from judgebudget.acquisition import sheets
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import OTHERS, generator, score_scale


def write(options: Namespace, task: sheets.LabellingTask) -> pd.DataFrame:
    """Write any pages and any tasks for Label Studio, and return the sheet."""
    # Under a threshold the scale is the judges', and people still pass and fail.
    if options.scale and not options.threshold:
        ends = score_scale(options.scale)
        # A page asks for passes where a judge's score from 0 to 1 would take a typed number.
        passes = ends == (0, 1) and bool(options.next_page)
        criteria = [
            criterion._replace(
                ends=ends, passes=passes or (criterion.passes and criterion.ends == ends)
            )
            for criterion in task.criteria
        ]
        task = task._replace(criteria=criteria)
    if options.next_page:
        _write_pages(options, task)
    tasks = getattr(options, "next_label_studio", None)
    if tasks:
        tasks.write_text(sheets.label_studio_tasks(*task), encoding="utf-8")
        tasks.with_suffix(".xml").write_text(sheets.label_studio_config(*task), encoding="utf-8")
    return sheets.sheet(*task)


def pages(options: Namespace) -> dict[str, Path]:
    """Return the page for each rater; without any, the one page under an empty name."""
    path = options.next_page
    if not path:
        if options.rubric or options.raters:
            raise JudgeBudgetError("--rubric and --raters are for a page: give --next-page.")
        return {}
    endings = {name: re.sub(r"\W+", "-", name) for name in options.raters}
    return {n: path.with_stem(f"{path.stem}-{ending}") for n, ending in endings.items()} or {
        "": path
    }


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


def _by_criterion(given: dict[str, str], known: Collection[str]) -> dict[str, str]:
    unknown = given.keys() - {OTHERS, *known}
    if unknown:
        hint = f"People are asked about {listing(known)}." if any(known) else "Give it no name."
        raise JudgeBudgetError(f"--rubric names the criterion {listing(sorted(unknown))}. {hint}")
    return {name: given.get(name, given.get(OTHERS, "")) for name in known}


def _write_pages(options: Namespace, task: sheets.LabellingTask) -> None:
    from judgebudget.render import label_page

    texts = _by_criterion(rubrics(options), [criterion.name for criterion in task.criteria])
    if task.rows.empty or "text" not in task.rows:  # That is no reason to lose a verdict.
        warn("There is no page: no answer is left to label, or the runs have no column text.")
        return
    rng = generator(options.seed)
    paths = pages(options)
    shares = label_page.shared_out(label_page.screens(task.rows, rng), len(paths), rng)
    for (rater, path), share in zip(paths.items(), shares):
        path.write_text(label_page.page(task, share, texts, rater), encoding="utf-8")
