"""What a report on systems says: the answer, what to label next, and the judges."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition.labels import next_labels
from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.standings import standings
from judgebudget.diagnostics.audits.judges import audit_judges
from judgebudget.diagnostics.systems import biases
from judgebudget.io.measures import MEASURES
from judgebudget.models.fitted import FitContext
from judgebudget.plots.answers import plot_leaderboard
from judgebudget.plots.judges import draw_biases
from judgebudget.posterior.ranks import tiers
from judgebudget.posterior.read import assumptions, criteria, flat, group
from judgebudget.render import plain
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table, Title
from judgebudget.render.report.judges import describe_audit
from judgebudget.wording import chance, printable

# With more categories than this, a table of them could not be read.
_MOST_CATEGORIES = 50


def describe(posterior: xr.DataTree, purpose: Purpose) -> Document:
    """Return the title and the first sections. Several criteria have a part in each section."""
    answer: Document = [Heading("The answer")]
    advice: Document = [Heading("What to ask next")]
    judges: Document = [Heading("The judges")]
    fits = criteria(posterior)
    if fits:
        answer += _all_criteria(posterior, fits)
    for name, fit in (fits or {"": posterior}).items():
        heading = [Heading(name, level=2)] if name else []
        table = leaderboard(fit)
        answer += [*heading, *_answer(fit, table)]
        advice += [*heading, *_next_labels(fit, table)]
        judges += [*heading, *_judges(fit)]
    is_alone = group(posterior, "posterior").sizes["system"] == 1
    return [Title("The score" if is_alone else "The leaderboard"), *answer, *advice, *judges]


def _are_rates(posterior: xr.DataTree) -> bool:
    is_measure = group(posterior, "constant_data").attrs.get("criterion") in MEASURES
    return list(group(posterior, "fitted").attrs.get("scale", ())) == [0, 1] and not is_measure


def _has_labels(posterior: xr.DataTree) -> bool:
    context = FitContext(posterior)
    return context.model is not None and context.data.model.has_reference


def _side_by_side(table: pd.DataFrame, rates: bool) -> pd.DataFrame:
    write = plain.unit(table, rates and table["upper"].max() <= 1)
    return table["mean"].map(write).unstack(0).reindex(table.index.unique("system")).fillna("")


def _all_criteria(posterior: xr.DataTree, fits: Mapping[str, xr.DataTree]) -> Document:
    table = leaderboard(posterior)
    columns = [_side_by_side(table.loc[[name]], _are_rates(fit)) for name, fit in fits.items()]
    return [
        Paragraph(f"Each system's score on {len(fits)} criteria, which were judged apart.", "lead"),
        Table(pd.concat(columns, axis=1).fillna(""), as_written=True),
    ]


def _lead(table: pd.DataFrame, write: plain.Unit) -> Document:
    name = printable(table.index[0])
    best = table.iloc[0]
    score = write(best["mean"])
    if len(table) == 1:
        return [Paragraph(f"{name} scores {score}.", "lead")]
    if best["p_best"] >= plain.SURE:
        return [Paragraph(f"{name} is the best system, with a score of {score}.", "lead")]
    rival = table["p_best"].iloc[1:].idxmax()
    return [
        Paragraph(
            f"The best system is too close to call. {name} leads with a score of {score}.", "lead"
        ),
        Paragraph(
            f"Its chance of being the best is {chance(best['p_best'])}; "
            f"that of {printable(rival)} is {chance(table['p_best'][rival])}."
        ),
    ]


def _answer(posterior: xr.DataTree, table: pd.DataFrame) -> Document:
    rates = _are_rates(posterior)
    write = plain.unit(table, rates)
    document = _lead(table, write)
    written = plain.with_ranges(table, "score", write)
    if len(table) > 1:
        fit = standings(posterior)
        groups = tiers(fit.sign * fit.draws[table.index].to_numpy(), plain.SURE)
        document.append(plain.places(groups, table.index))
        written["chance that it is best"] = table["p_best"].map(chance)
    draw = partial(plot_leaderboard, table, measure="score, with its likely range", rates=rates)
    document += [
        *(Paragraph(text, "note") for text in assumptions(posterior)),
        Table(written, as_written=True),
        Figure("Each system's score", draw, rows=len(table)),
    ]
    n_categories = len(np.unique(group(posterior, "constant_data").get("category", [])))
    if 1 < n_categories <= _MOST_CATEGORIES:
        sliced = leaderboard(posterior, by="category")
        half_width = write(float((sliced["upper"] - sliced["lower"]).median() / 2))
        caution = f"These are much less certain: a typical one may be off by {half_width}."
        document += [
            Paragraph(f"By category. {caution}"),
            Table(_side_by_side(sliced, rates).reindex(table.index).T, as_written=True),
        ]
    return document


def _next_labels(posterior: xr.DataTree, table: pd.DataFrame) -> Document:
    is_settled = table["p_best"].max() >= plain.SURE
    sentences = []
    if len(table) == 1:
        sentences.append("More prompts, or more labels, would sharpen the score.")
    elif is_settled:
        sentences.append(
            "The best system is settled, so more judging would only sharpen the scores."
        )
    if not _has_labels(posterior):
        sentences.append(
            "People's labels on a few random answers of each system would show whether the judges "
            "can be trusted."
        )
    if sentences:
        return [*map(Paragraph, sentences)]

    if _labels_limit_the_lead(posterior, table):
        sheet = next_labels(posterior, 10 * len(table), random_seed=0)
        if len(sheet):
            advice = (
                "More labels could change who leads. These ten answers of each system are a fair "
                "sample to label next."
            )
            return [Paragraph(advice), Table(sheet, most=5, index=False)]
    return [
        Paragraph(
            "More labels would hardly help. What is still unknown comes from the choice of "
            "prompts, so add prompts."
        )
    ]


def _labels_limit_the_lead(posterior: xr.DataTree, table: pd.DataFrame) -> bool:
    """Tell whether unseen labels make up a third of the variance of the two leaders' difference."""
    first, second = table["p_best"].nlargest(2).index
    scores = group(posterior, "posterior")[["grid_score", "system_score"]]
    lead = scores.sel(system=first) - scores.sel(system=second)
    return flat(lead["grid_score"]).var() >= flat(lead["system_score"]).var() / 3


def _judges(posterior: xr.DataTree) -> Document:
    if not _has_labels(posterior):
        return [Paragraph("Without labels from a reference, the judges cannot be checked.")]
    audit = audit_judges(posterior)
    document: Document = []
    if len(audit.judges):
        document += describe_audit(audit)
        clear_gaps = audit.gaps[audit.gaps["clear"]]
        if len(clear_gaps):
            document += [
                Paragraph(
                    "Here a judge clearly overrates (+) or underrates (−) a system. "
                    "The scores allow for it."
                ),
                Table(clear_gaps.drop(columns="clear"), most=10),
            ]
        caption = "Where the judges, taken together, disagree with the labels"
        draw = partial(draw_biases, *biases(posterior, 0.9))
        document.append(Figure(caption, draw, rows=len(audit.systems)))
    document += [
        Paragraph(
            "The leaderboard pools what all labels say about the judges. "
            "“Unpooled” uses a system's own labels alone."
        ),
        Table(audit.systems),
    ]
    if audit.warning and audit.judges.empty:  # Otherwise it has opened the section.
        document.append(Paragraph(audit.warning, "warning"))
    return document
