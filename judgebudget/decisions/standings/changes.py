"""The prompts on which two systems scored differently, with their answers and the reasons."""

import numpy as np
import pandas as pd

from judgebudget.decisions.standings.pair import Pair
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.models.systems.labels import describe_labels


def changes(pair: Pair) -> pd.DataFrame:
    """List those that differ by half an increment or more, the largest change first.

    The scores are as they were given: people's where they labelled both answers, and else the
    judges'. The column `better` says which way the new system went.
    """
    parts = []
    left = pair.common & ~pair.same
    for fit in filter(None, (pair.fit, pair.fit.judges_view)):
        by_try, by_prompt = _as_given(fit, pair.rows)
        known = left & ~np.isnan(by_prompt).any(axis=0)
        if not known.any():
            continue
        left = left & ~known
        sign = -1 if fit.data.lower_is_better else 1
        gain = np.where(known, sign * np.subtract(*by_prompt), 0)
        sizes = describe_labels(by_prompt[:, known].ravel(), fit.data.model.scale)
        at = np.flatnonzero(np.abs(gain) >= sizes.increment / 2)
        # Of several tries, show the two that are furthest apart in the way that the prompt went.
        toward = np.array([1, -1])[:, None, None] * sign * np.sign(gain[at])[:, None]
        shown = np.nan_to_num(toward * by_try[:, at], nan=-np.inf).argmax(axis=-1)
        new, old = fit.grid.tries[np.array(pair.rows)[:, None], at, shown]
        columns = {"prompt": fit.grid.prompts[at], "new": by_prompt[0, at], "old": by_prompt[1, at]}
        columns |= fit.texts(new)
        old_texts = fit.texts(old)
        if "text" in columns:
            columns["old_text"] = old_texts["text"]
        if "context" in columns:
            has_changed = old_texts["context"] != columns["context"]
            columns["old_context"] = np.where(has_changed, old_texts["context"], "")
        scoring = fit.data.model.scoring
        columns |= {"reason": fit.remarks(new, scoring), "old_reason": fit.remarks(old, scoring)}
        columns["judge"] = ", ".join(fit.grid.judges[fit.data.model.counted])
        size = np.abs(gain[at]) * fit.grid.weight[at]
        table = pd.DataFrame(columns).assign(better=gain[at] > 0)
        parts.append(table.iloc[np.argsort(-size, kind="stable")])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _as_given(fit: SystemFit, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels, [2, prompt, try], and their function, [2, prompt]; NaN if unknown."""
    labels = fit.data.model.labels
    estimand = fit.data.estimand
    by_answer = np.full(fit.grid.n_answers, np.nan)
    by_answer[labels.answer] = labels.value
    by_try = np.where(np.isnan(estimand.fixed), by_answer[estimand.answer], estimand.fixed)
    unknown = (np.isnan(by_try) & estimand.counted).any(axis=-1)
    by_prompt = np.where(unknown, np.nan, estimand.values(np.nan_to_num(by_try)))
    return np.where(estimand.counted, by_try, np.nan)[rows], by_prompt[rows]


def unchanged(pair: Pair) -> str | None:
    """Say so if the two systems gave the same answers, or without texts got the same scores."""
    fit = pair.fit.judges_view or pair.fit
    answered = pair.answered
    if pair.same[answered].all():
        return "No answer changed: the two runs are the same."
    by_prompt = _as_given(fit, pair.rows)[1][:, answered]
    if "text" in fit.texts(np.zeros(1, int)) or not np.array_equal(*by_prompt):
        return None
    return "No score changed, and the runs have no texts to show whether any answer did."
