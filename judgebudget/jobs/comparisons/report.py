"""What a report on comparisons says: the answer, what to ask next, and the judges."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.acquisition import next_pairs
from judgebudget.acquisition.quality import read_quality
from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.rankings import default_k, top_k
from judgebudget.decisions.standings import standings
from judgebudget.decisions.standings.verdicts import tally
from judgebudget.display import plain
from judgebudget.display.blocks import Section
from judgebudget.display.judge_plots import draw_biases
from judgebudget.display.leaderboard_plots import plot_leaderboard
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.export import printable
from judgebudget.jobs import audit_section, feature_section
from judgebudget.jobs.comparisons import by_group, judge_audit
from judgebudget.jobs.comparisons.audit import BiasAudit, audit_bias
from judgebudget.jobs.comparisons.checks import biases
from judgebudget.jobs.protocol import Plan
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import assumptions, group

# Further verdicts are recommended if endless ones would add this much to the expected recall.
_WORTH_ASKING = 0.03


def sections(posterior: xr.DataTree, plan: Plan) -> tuple[str, list[Section]]:
    """Return the title and the first sections for a ranking."""
    k = default_k(posterior, plan.by) if plan.k is None else plan.k
    judges = Section("The judges")
    audit = None
    if FitContext(posterior).model:
        audit = audit_bias(posterior, k) if plan.by is None else audit_bias(posterior)
    with suppress(JudgeBudgetError):  # There may be no reference.
        audit_section.describe(judges, judge_audit.audit(posterior))
    _judges(judges, posterior, k, audit)
    if plan.by is None:
        title, first = _one_top(posterior, k, plan.costs, audit, judges)
    else:
        title, first = by_group.sections(posterior, k, plan)
    return title, [*first, judges, *feature_section.sections(posterior)]


def _one_top(
    posterior: xr.DataTree, k: int, costs: Any, audit: BiasAudit | None, judges: Section
) -> tuple[str, list[Section]]:
    answer, following = Section("The answer"), Section("What to ask next")
    table, rates = top_k(posterior, k), leaderboard(posterior)
    # One order throughout: the top k first, and by win rate within and below it.
    rates = rates.iloc[np.argsort(~rates.index.isin(table.index[:k]), kind="stable")].rename_axis(
        "item"
    )
    table = table.loc[rates.index]
    head_to_head = _tally(answer, posterior, rates.index)
    _answer(answer, posterior, rates, table["p_top_k"], k, audit)
    _next(following, posterior, k, costs, table["p_top_k"])
    judges.text("For the analyst: each item's quality, in logits.", "note")
    judges.table(table, most=min(k + 5, 10))
    title = "The best" if table["p_top_k"].iloc[0] >= plain.SURE else "Who leads"
    title = "Head to head" if head_to_head else title if k == 1 else f"The top {k}"
    return title, [answer, following]


def _tally(answer: Section, posterior: xr.DataTree, systems: pd.Index) -> bool:
    """Lead with wins, ties and losses if there are two systems, and return whether there are."""
    if (counts := tally(posterior, systems[0])) is None:
        return False
    reference = FitContext(posterior).model.reference
    wins, ties, losses = counts.loc[reference] if reference in counts.index else counts.sum()
    answer.text(
        f"Against {printable(systems[1])}, {printable(systems[0])} has {plain.count(wins, 'win')}, "
        f"{plain.count(ties, 'tie')} and {losses:,} loss{'' if losses == 1 else 'es'}"
        + (f", by {printable(reference)}." if reference in counts.index else "."),
        "lead",
    )
    if len(counts) > 1:
        answer.table(counts)
    if (sliced := tally(posterior, systems[0], by_category=True)) is not None:
        answer.table(sliced if len(counts) > 1 else sliced.droplevel("judge"))
    return True


def _answer(
    answer: Section,
    posterior: xr.DataTree,
    rates: pd.DataFrame,
    chance: pd.Series,
    k: int,
    audit: BiasAudit | None,
) -> None:
    write, top = plain.unit(rates, rates=True), chance.iloc[:k]
    sure = top.index[top >= plain.SURE]
    open_ = top[top < plain.SURE]
    if k == 1:
        leader = printable(top.index[0])
        rate = write(rates["mean"].iloc[0])
        lead = f"{leader} is the best" if len(sure) else f"It is too close to call. {leader} leads"
        answer.text(f"{lead}, with a win rate of {rate}.", "lead")
    elif open_.empty:
        answer.text(f"The top {k} are {plain.names(sure)}.", "lead")
    else:
        settled = (
            f"{plain.names(sure)} {'is' if len(sure) == 1 else 'are'} in the top {k}. "
            if len(sure)
            else ""
        )
        rest = (
            f"The other {'place is' if len(open_) == 1 else f'{len(open_)} places are'}"
            if settled
            else f"The top {k} is"
        )
        answer.text(f"{settled}{rest} too close to call.", "lead")
    if len(open_):
        rivals = chance[chance < plain.SURE].nlargest(min(len(open_) + 2, 7))
        listed = ", ".join(
            f"{printable(name)} ({plain.chance(p)})" for name, p in rivals[rivals >= 0.05].items()
        )
        answer.text(
            f"The highest chances of {'being first' if k == 1 else 'a place'}: "
            f"{listed or 'none is above 5%'}."
        )
    if audit and audit.warning:
        answer.text(audit.warning, "warning")
    plain.places(answer, standings(posterior).draws[rates.index].to_numpy(), rates.index, most=4)
    answer.text(
        " ".join(
            [
                "A win rate is the chance of beating another of these, picked at random.",
                *assumptions(posterior)[:1],
            ]
        ),
        "note",
    )
    column = "chance that it is best" if k == 1 else f"chance of the top {k}"
    answer.table(plain.table(rates, "win rate", write, {column: chance}), most=k + 5, figures=True)
    shown = rates[: max(40, 2 * k)]
    plot = partial(plot_leaderboard, measure="win rate, with its likely range", rates=True, cut=k)
    answer.figure("Win rates", plot, shown, rows=len(shown))


def _next(
    following: Section, posterior: xr.DataTree, k: int, costs: Any, chance: pd.Series
) -> None:
    if chance.iloc[:k].min() >= plain.SURE:
        following.text("The answer is settled, so more verdicts would not change it.")
        return
    normal = read_quality(posterior, "quality")[0]
    rng = np.random.default_rng(0)
    if (
        normal.reachable_recall(k, np.arange(normal.n_judges), rng)
        < chance.iloc[:k].mean() + _WORTH_ASKING
        and chance.iloc[:k].mean() < 1 - _WORTH_ASKING
    ):
        following.text(
            "More verdicts from these judges would hardly change the answer. Another judge, "
            "or a trusted one, could."
        )
        return
    advice = (
        "More verdicts could settle the open places. These pairs would tell most for their price."
    )
    if costs is None:
        advice += " No prices were given, so all judges are taken to cost the same."
    following.text(advice)
    following.table(
        next_pairs(posterior, k, 10, costs=costs, random_seed=0).drop(columns="value"), index=False
    )


def _judges(judges: Section, posterior: xr.DataTree, k: int, audit: BiasAudit | None) -> None:
    if not audit or audit.effects.empty:
        judges.text("No bias terms are recorded for this model.")
        return
    judges.text(
        "How often each judge would pick one of two equally good answers, if it came first "
        "(position) or was one standard deviation higher in a covariate. A fair judge has 50%."
    )
    shares = expit(audit.effects[["mean", "lower", "upper"]])
    judges.table(plain.table(shares, "picks it", "{:.0%}".format, {}), figures=True)
    if audit.ranking is not None and audit.warning:
        judges.text(f"The top {k} with and without the correction for covariates:")
        judges.table(audit.ranking[["rank", "rank_uncorrected"]])
    judges.figure(
        "Each judge's biases, for the analyst",
        draw_biases,
        *biases(posterior, 0.9),
        rows=len(audit.effects),
    )
    if "sharpness" in (draws := group(posterior, "posterior")):
        judges.text(
            "Sharpness scales a judge's view of what all judges share; its quirks are its own "
            "opinions, in logits.",
            "note",
        )
        if "judge_coef" in draws:
            judges.text("Its coefficient is how much of those the reference shares.", "note")
        names = ("sharpness", "quirk_spread", "judge_coef")
        by_judge = draws[[name for name in names if name in draws]]
        judges.table(by_judge.median(("chain", "draw")).to_dataframe())
