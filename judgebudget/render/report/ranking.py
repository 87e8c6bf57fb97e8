"""What a report on comparisons says: the answer, what to ask next, and the judges."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.acquisition.pairs import next_pairs
from judgebudget.acquisition.quality import read_quality
from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.rankings import default_k, top_k
from judgebudget.decisions.standings import standings
from judgebudget.decisions.standings.verdicts import tally
from judgebudget.diagnostics.audits.bias import BiasAudit, audit_bias
from judgebudget.diagnostics.comparisons import biases
from judgebudget.models.fitted import FitContext
from judgebudget.plots.answers import plot_leaderboard
from judgebudget.plots.judges import draw_biases
from judgebudget.plots.style import MOST_LABELS
from judgebudget.posterior.ranks import tiers
from judgebudget.posterior.read import assumptions, group
from judgebudget.render import plain
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table, Title
from judgebudget.render.report.judges import audit_if_labelled, describe_features
from judgebudget.render.summary import title_by_group
from judgebudget.wording import chance, counted, in_a_sentence, printable

# Further verdicts are recommended if endless ones would add this much to the expected recall.
_WORTH_ASKING = 0.03
# A rival is named from this chance of a place on.
_RIVAL = 0.05
_SETTLED = Paragraph("The answer is settled, so more verdicts would not change it.")


def describe(posterior: xr.DataTree, purpose: Purpose) -> Document:
    """Return the title and the first sections."""
    k = default_k(posterior, purpose.by) if purpose.k is None else purpose.k
    audit = None
    if FitContext(posterior).model:
        audit = audit_bias(posterior, k if purpose.by is None else None)
    judges = [Heading("The judges"), *audit_if_labelled(posterior), *_biases(posterior, k, audit)]
    if purpose.by is not None:
        return [*_by_group(posterior, k, purpose), *judges, *describe_features(posterior)]

    table = top_k(posterior, k)
    rates = leaderboard(posterior).rename_axis("item")
    # One order throughout: the top k first, and by win rate within and below it.
    rates = rates.iloc[np.argsort(~rates.index.isin(table.index[:k]), kind="stable")]
    table = table.loc[rates.index]
    head_to_head = _head_to_head(posterior, rates.index)
    if head_to_head:
        title = "Head to head"
    elif k > 1:
        title = f"The top {k}"
    else:
        title = "The best" if table["p_top_k"].iloc[0] >= plain.SURE else "Who leads"
    return [
        Title(title),
        Heading("The answer"),
        *head_to_head,
        *_answer(posterior, rates, table["p_top_k"], k, audit),
        Heading("What to ask next"),
        *_next_pairs(posterior, k, purpose, table["p_top_k"]),
        *judges,
        Paragraph("For the analyst: each item's quality, in logits.", "note"),
        Table(table, most=min(k + 5, 10)),
        *describe_features(posterior),
    ]


def _by_group(posterior: xr.DataTree, k: int, purpose: Purpose) -> Document:
    table = top_k(posterior, k, by=purpose.by)
    p_right = table.groupby(level=0, sort=False).head(k)["p_top_k"]
    lead = f"About {p_right.mean():.0%} of these {len(p_right):,} choices are expected to be right."
    document: Document = [
        Title(title_by_group(table, k)),
        Heading("The answer"),
        Paragraph(lead, "lead"),
        *(Paragraph(text, "note") for text in assumptions(posterior)[:1]),
        Table(p_right.map(chance).to_frame("chance that it is right"), most=10, as_written=True),
        Heading("What to ask next"),
    ]
    if p_right.min() >= plain.SURE:
        return [*document, _SETTLED]
    advice = Paragraph("These pairs would tell most for their price.")
    return [*document, advice, _best_pairs(posterior, k, purpose)]


def _head_to_head(posterior: xr.DataTree, systems: pd.Index) -> Document:
    """Return the wins, ties and losses if there are two systems, and else nothing."""
    counts = tally(posterior, systems[0])
    if counts is None:
        return []
    reference = FitContext(posterior).model.reference
    if reference in counts.index:
        wins, ties, losses = counts.loc[reference]
        by_whom = f", by {printable(reference)}"
    else:
        wins, ties, losses = counts.sum()
        by_whom = ""
    lead = (
        f"Against {printable(systems[1])}, {printable(systems[0])} has {counted(wins, 'win')}, "
        f"{counted(ties, 'tie')} and {counted(losses, 'loss', 'losses')}{by_whom}."
    )
    document: Document = [Paragraph(lead, "lead")]
    if len(counts) > 1:
        document.append(Table(counts))
    by_category = tally(posterior, systems[0], by_category=True)
    if by_category is not None:
        document.append(Table(by_category if len(counts) > 1 else by_category.droplevel("judge")))
    return document


def _lead(top: pd.Series, best_rate: str) -> str:
    """Say which places are settled, from the top k items' probabilities of being there."""
    k = len(top)
    settled = top.index[top >= plain.SURE]
    n_open = k - len(settled)
    if k == 1:
        leader = printable(top.index[0])
        claim = f"It is too close to call. {leader} leads" if n_open else f"{leader} is the best"
        return f"{claim}, with a win rate of {best_rate}."
    if not n_open:
        return f"The top {k} are {in_a_sentence(settled)}."
    if settled.empty:
        return f"The top {k} is too close to call."
    verb = "is" if len(settled) == 1 else "are"
    others = "place is" if n_open == 1 else f"{n_open} places are"
    return f"{in_a_sentence(settled)} {verb} in the top {k}. The other {others} too close to call."


def _answer(
    posterior: xr.DataTree, rates: pd.DataFrame, p_top_k: pd.Series, k: int, audit: BiasAudit | None
) -> Document:
    write = plain.unit(rates, rates=True)
    top = p_top_k.iloc[:k]
    document: Document = [Paragraph(_lead(top, write(rates["mean"].iloc[0])), "lead")]
    n_open = int((top < plain.SURE).sum())
    if n_open:
        rivals = p_top_k[p_top_k < plain.SURE].nlargest(min(n_open + 2, 7))
        named = [f"{printable(name)} ({chance(p)})" for name, p in rivals.items() if p >= _RIVAL]
        goal = "being first" if k == 1 else "a place"
        listed = ", ".join(named) or f"none is above {_RIVAL:.0%}"
        document.append(Paragraph(f"The highest chances of {goal}: {listed}."))
    if audit and audit.warning:
        document.append(Paragraph(audit.warning, "warning"))

    groups = tiers(standings(posterior).draws[rates.index].to_numpy(), plain.SURE)
    meaning = "A win rate is the chance of beating another of these, picked at random."
    written = plain.with_ranges(rates, "win rate", write)
    written["chance that it is best" if k == 1 else f"chance of the top {k}"] = p_top_k.map(chance)
    plotted = rates[: max(MOST_LABELS, 2 * k)]
    measure = "win rate, with its likely range"
    draw = partial(plot_leaderboard, plotted, measure=measure, rates=True, cut=k)
    return [
        *document,
        plain.places(groups, rates.index, most=4),
        Paragraph(" ".join([meaning, *assumptions(posterior)[:1]]), "note"),
        Table(written, most=k + 5, as_written=True),
        Figure("Win rates", draw, rows=len(plotted)),
    ]


def _next_pairs(posterior: xr.DataTree, k: int, purpose: Purpose, p_top_k: pd.Series) -> Document:
    if p_top_k.iloc[:k].min() >= plain.SURE:
        return [_SETTLED]
    normal = read_quality(posterior, "quality")[0]
    reachable = normal.reachable_recall(k, np.arange(normal.n_judges), np.random.default_rng(0))
    if reachable < p_top_k.iloc[:k].mean() + _WORTH_ASKING < 1:
        return [
            Paragraph(
                "More verdicts from these judges would hardly change the answer. Another judge, "
                "or a trusted one, could."
            )
        ]
    advice = (
        "More verdicts could settle the open places. These pairs would tell most for their price."
    )
    if purpose.costs is None:
        advice += " No prices were given, so all judges are taken to cost the same."
    return [Paragraph(advice), _best_pairs(posterior, k, purpose)]


def _best_pairs(posterior: xr.DataTree, k: int, purpose: Purpose) -> Table:
    pairs = next_pairs(posterior, k, 10, by=purpose.by, costs=purpose.costs, random_seed=0)
    return Table(pairs.drop(columns="value"), index=False)


def _biases(posterior: xr.DataTree, k: int, audit: BiasAudit | None) -> Document:
    if not audit or audit.effects.empty:
        return [Paragraph("No bias terms are recorded for this model.")]
    shares = expit(audit.effects[["mean", "lower", "upper"]])
    document: Document = [
        Paragraph(
            "How often each judge would pick one of two equally good answers, if it came first "
            "(position) or was one standard deviation higher in a covariate. A fair judge has 50%."
        ),
        Table(plain.with_ranges(shares, "picks it", "{:.0%}".format), as_written=True),
    ]
    if audit.ranking is not None and audit.warning:
        document += [
            Paragraph(f"The top {k} with and without the correction for covariates:"),
            Table(audit.ranking[["rank", "rank_uncorrected"]]),
        ]
    draw = partial(draw_biases, *biases(posterior, 0.9))
    document.append(Figure("Each judge's biases, for the analyst", draw, rows=len(audit.effects)))
    return [*document, *_terms_by_judge(group(posterior, "posterior"))]


def _terms_by_judge(draws: xr.Dataset) -> Document:
    if "sharpness" not in draws:
        return []
    notes = [
        "Sharpness scales a judge's view of what all judges share; its quirks are its own "
        "opinions, in logits."
    ]
    if "judge_coef" in draws:
        notes.append("Its coefficient is how much of those the reference shares.")
    names = [name for name in ("sharpness", "quirk_spread", "judge_coef") if name in draws]
    medians = draws[names].median(("chain", "draw")).to_dataframe()
    return [*(Paragraph(text, "note") for text in notes), Table(medians)]
