"""A fit's answer as the commands print it: its tables, the judges, and the assumptions."""

import pandas as pd
import xarray as xr

from judgebudget.decisions.comparison import SystemComparison
from judgebudget.decisions.features import feature_shares
from judgebudget.decisions.rankings import expected_recall
from judgebudget.decisions.scores import judge_summary
from judgebudget.decisions.standings.verdicts import tally
from judgebudget.diagnostics.audits import systems as systems_audit
from judgebudget.diagnostics.audits.bias import audit_bias
from judgebudget.errors import warn
from judgebudget.posterior.read import assumptions, criteria, group, job_of
from judgebudget.render.document import (
    Assumptions,
    Document,
    Paragraph,
    Table,
    Verdict,
    written_numbers,
)
from judgebudget.wording import chance, printable

FEATURES = "The share of the differences between items that each feature explains"
# Rows that are printed of items, and of systems. --csv has all.
_MOST_ITEMS, _MOST_SYSTEMS = 100, 300


def of_fit(posterior: xr.DataTree, answer: pd.DataFrame, k: int | None = None) -> Document:
    """Describe an answer from `estimates`, `top_k` or `leaderboard`. Its cautions are warned of."""
    job = job_of(posterior)
    if job == "scores":
        return _of_scores(posterior, answer)
    if job == "systems":
        return _of_systems(posterior, answer)
    if k is None or "p_top_k" not in answer:
        return _of_win_rates(posterior, answer)
    return _of_top_k(posterior, answer, k)


def _of_scores(posterior: xr.DataTree, answer: pd.DataFrame) -> Document:
    title = f"Estimates for {len(answer):,} items (90% intervals)"
    return [
        Table(answer.sort_values("mean", ascending=False), title, most=_MOST_ITEMS),
        Table(judge_summary(posterior), "Judges", most=_MOST_ITEMS),
        *_features(posterior),
        Assumptions(assumptions(posterior)),
    ]


def _of_systems(posterior: xr.DataTree, answer: pd.DataFrame) -> Document:
    document: Document = [_leaderboard(answer)]
    for name, fit in (criteria(posterior) or {"": posterior}).items():
        if "calibration" not in group(fit, "posterior"):
            continue
        audit = systems_audit.audit(fit)
        if len(audit.judges) and not name:
            title = "Judges: with one's help, a label is worth this many plain ones"
            document.append(Table(audit.headline, title, most=_MOST_ITEMS))
        if audit.warning:
            warn(f"{name}: {audit.warning}" if name else audit.warning)
    return [*document, Assumptions(answer.attrs["assumptions"])]


def _of_win_rates(posterior: xr.DataTree, answer: pd.DataFrame) -> Document:
    document: Document = []
    leader = answer.index.get_level_values("system")[0]
    counts = tally(posterior, leader, by_category="category" in answer.index.names)
    if counts is not None:
        title = f"The wins, ties and losses of {printable(leader)}"
        document.append(Table(counts, title, most=_MOST_ITEMS))
    return [*document, _leaderboard(answer), Assumptions(answer.attrs["assumptions"])]


def _leaderboard(answer: pd.DataFrame) -> Table:
    """Return a leaderboard, with any slices or criteria side by side."""
    if answer.index.nlevels == 1 and len(answer) == 1:
        return Table(answer[["mean", "sd", "lower", "upper"]], "Score (90% interval)")
    if answer.index.nlevels == 1:
        title = f"Leaderboard of {len(answer):,} systems (90% intervals)"
        return Table(answer, title, most=_MOST_SYSTEMS)
    mean_rank = (answer["rank_lower"] + answer["rank_upper"]).groupby("system", sort=False).mean()
    systems = mean_rank.sort_values(kind="stable").index
    half_width = (answer["upper"] - answer["lower"]) / 2
    cells = written_numbers(answer["mean"]) + " ± " + written_numbers(half_width)
    wide = cells.unstack("system")[systems].fillna("")
    title = f"Leaderboard by {' and '.join(wide.index.names)} (90% intervals)"
    if wide.index.nlevels == 1 and len(wide) < len(systems):
        wide = wide.T
    return Table(wide, title, most=_MOST_SYSTEMS)


def _of_top_k(posterior: xr.DataTree, answer: pd.DataFrame, k: int) -> Document:
    document: Document
    if answer.index.nlevels > 1:
        best = answer.groupby(level=0, sort=False).head(k)
        recall = f"expected recall {best['p_top_k'].mean():.2f}"
        title = f"{title_by_group(answer, k)} ({recall}; 90% intervals, from the group's mean)"
        document = [Table(best, title, most=30)]
        audit = audit_bias(posterior)
    else:
        recall = f"expected recall {expected_recall(posterior, k):.2f}"
        document = [
            Table(answer[:k], f"Top {k} of {len(answer):,} ({recall}; 90% intervals)", most=k),
            Table(answer[k : k + 3], "Nearest rivals"),
        ]
        audit = audit_bias(posterior, k)
    if len(audit.effects):
        if audit.ranking is None:
            effects = audit.effects.drop(columns="per_unit")
        else:
            effects = audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format))
        title = "Judges' biases, in logits: for the first position, or for one sd of a covariate"
        document.append(Table(effects, title, most=_MOST_ITEMS))
    if audit.ranking is not None and len(audit.ranking) > k:
        title = f"The top {k} with and without the correction"
        document.append(Table(audit.ranking, title, most=_MOST_ITEMS))
    if audit.warning:
        warn(audit.warning)
    return [*document, *_features(posterior), Assumptions(assumptions(posterior))]


def title_by_group(answer: pd.DataFrame, k: int) -> str:
    """Name an answer of ``top_k(by=...)``."""
    return f"The {'best' if k == 1 else f'top {k}'} by {printable(answer.index.names[0])}"


def _features(posterior: xr.DataTree) -> Document:
    shares = feature_shares(posterior)
    return [] if shares.empty else [Table(shares, FEATURES)]


def of_comparison(result: SystemComparison, new: str, old: str, margin: float | str) -> Document:
    """Describe the result of `compare_systems`."""
    new = printable(new)
    old = printable(old)
    size = margin if isinstance(margin, str) else f"{margin:g}"
    open_question = f"within {size} of" if margin else "better or worse than"
    claims = {
        "better": f"{new} is better than {old}.",
        "no_worse": f"{new} is no worse than {old}, within a margin of {size}.",
        "worse": f"{new} is worse than {old}, by more than the margin of {size}.",
        "undecided": f"the data do not yet say whether {new} is {open_question} {old}.",
    }
    figures = (
        f"The difference is {result.difference:+.3g}, "
        f"between {result.lower:+.3g} and {result.upper:+.3g}. "
        f"The chance that {new} is better is {chance(result.p_better)}."
    )
    verdict = Verdict(result.verdict, claims[result.verdict])
    return [verdict, Paragraph(figures), Assumptions(result.assumptions)]
