"""What a report on systems says: the answer, what to label next, and the judges."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition import next_labels
from judgebudget.decisions.leaderboard import leaderboard
from judgebudget.decisions.standings import standings
from judgebudget.display import plain
from judgebudget.display.blocks import Section
from judgebudget.display.judge_plots import draw_biases
from judgebudget.display.leaderboard_plots import plot_leaderboard
from judgebudget.io.export import printable
from judgebudget.io.measures import MEASURES
from judgebudget.jobs import audit_section
from judgebudget.jobs.protocol import Plan
from judgebudget.jobs.systems.audit import audit as audit_judges
from judgebudget.jobs.systems.checks import biases
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import assumptions, criteria, flat, group


def sections(posterior: xr.DataTree, plan: Plan) -> tuple[str, list[Section]]:
    """Return the title and the first sections for a leaderboard."""
    parts = answer, following, judges = [
        *map(Section, ("The answer", "What to ask next", "The judges"))
    ]
    if fits := criteria(posterior):
        answer.text(
            f"Each system's score on {len(fits)} criteria, which were judged apart.", "lead"
        )
        table = leaderboard(posterior)
        columns = [_side_by_side(table.loc[[name]], _rates(fit)) for name, fit in fits.items()]
        answer.table(pd.concat(columns, axis=1).fillna(""), figures=True)
    for name, fit in (fits or {"": posterior}).items():
        for section in parts if name else ():
            section.text(name, "heading")
        _next(following, fit, _answer(answer, fit))
        _judges(judges, fit)
    return "The score" if group(posterior, "posterior").sizes[
        "system"
    ] == 1 else "The leaderboard", parts


def _rates(posterior: xr.DataTree) -> bool:
    measured = group(posterior, "constant_data").attrs.get("criterion") in MEASURES
    return list(group(posterior, "fitted").attrs.get("scale", ())) == [0, 1] and not measured


def _side_by_side(table: pd.DataFrame, rates: bool) -> pd.DataFrame:
    write = plain.unit(table, rates and table["upper"].max() <= 1)
    return table["mean"].map(write).unstack(0).reindex(table.index.unique("system")).fillna("")


def _answer(answer: Section, posterior: xr.DataTree) -> pd.DataFrame:
    table, rates = leaderboard(posterior), _rates(posterior)
    write, best = plain.unit(table, rates), table.iloc[0]
    name, score = printable(table.index[0]), write(best["mean"])
    if len(table) == 1:
        answer.text(f"{name} scores {score}.", "lead")
    elif best["p_best"] >= plain.SURE:
        answer.text(f"{name} is the best system, with a score of {score}.", "lead")
    else:
        rival = table["p_best"].iloc[1:].idxmax()
        answer.text(
            f"The best system is too close to call. {name} leads with a score of {score}.", "lead"
        )
        answer.text(
            f"Its chance of being the best is {plain.chance(best['p_best'])}; "
            f"that of {printable(rival)} is {plain.chance(table['p_best'][rival])}."
        )
    if len(table) > 1:
        fit = standings(posterior)
        plain.places(answer, fit.sign * fit.draws[table.index].to_numpy(), table.index)
    for text in assumptions(posterior):
        answer.text(text, "note")
    answer.table(
        plain.table(
            table,
            "score",
            write,
            {"chance that it is best": table["p_best"]} if len(table) > 1 else {},
        ),
        figures=True,
    )
    plot = partial(plot_leaderboard, measure="score, with its likely range", rates=rates)
    answer.figure("Each system's score", plot, table, rows=len(table))
    if 1 < len(np.unique(group(posterior, "constant_data").get("category", []))) <= 50:
        sliced = leaderboard(posterior, by="category")
        margin = write(float((sliced["upper"] - sliced["lower"]).median() / 2))
        answer.text(
            f"By category. These are much less certain: a typical one may be off by {margin}."
        )
        answer.table(_side_by_side(sliced, rates).reindex(table.index).T, figures=True)
    return table


def _next(following: Section, posterior: xr.DataTree, table: pd.DataFrame) -> None:
    context = FitContext(posterior)
    if len(table) == 1:
        following.text("More prompts, or more labels, would sharpen the score.")
    elif table["p_best"].max() >= plain.SURE:
        following.text("The best system is settled, so more judging would only sharpen the scores.")
    if context.model is None or not context.data.model.anchored:
        following.text(
            "People's labels on a few random answers of each system would show whether the judges "
            "can be trusted."
        )
    elif table["p_best"].max() < plain.SURE:
        first, second = table["p_best"].nlargest(2).index
        labels, total = (
            flat(context.draws[n].sel(system=first) - context.draws[n].sel(system=second)).var()
            for n in ("grid_score", "system_score")
        )
        if (
            labels < total / 3
            or (sheet := next_labels(posterior, 10 * len(table), random_seed=0)).empty
        ):
            following.text(
                "More labels would hardly help. What is still unknown comes from the choice of "
                "prompts, so add prompts."
            )
            return
        following.text(
            "More labels could change who leads. These ten answers of each system are a fair "
            "sample to label next."
        )
        following.table(sheet, most=5, index=False)


def _judges(judges: Section, posterior: xr.DataTree) -> None:
    context = FitContext(posterior)
    if context.model is None or not context.data.model.anchored:
        judges.text("Without labels from a reference, the judges cannot be checked.")
        return
    audit = audit_judges(posterior)
    if len(audit.judges):
        audit_section.describe(judges, audit)
        if len(clear := audit.gaps[audit.gaps["clear"]]):
            judges.text(
                "Here a judge clearly overrates (+) or underrates (−) a system. "
                "The scores allow for it."
            )
            judges.table(clear.drop(columns="clear"), most=10)
        judges.figure(
            "Where the judges, taken together, disagree with the labels",
            draw_biases,
            *biases(posterior, 0.9),
            rows=len(audit.systems),
        )
    judges.text(
        "The leaderboard pools what all labels say about the judges. "
        "“Unpooled” uses a system's own labels alone."
    )
    judges.table(audit.systems)
    if audit.warning:
        judges.text(audit.warning, "warning")
