"""What a report says of a variable of the user's own, whose meaning the package does not know."""

from functools import partial

import xarray as xr

from judgebudget.decisions.purpose import Purpose
from judgebudget.decisions.rankings import top_k
from judgebudget.plots.answers import plot_leaderboard
from judgebudget.posterior.ranks import tiers
from judgebudget.posterior.read import elements, summarise_any
from judgebudget.render import plain
from judgebudget.render.document import Document, Figure, Heading, Paragraph, Table, Title
from judgebudget.wording import chance, printable


def describe(posterior: xr.DataTree, purpose: Purpose) -> Document:
    """Return the title and the answer: the estimates, the highest first, and any top k."""
    name = purpose.answer_of(posterior)
    table = summarise_any(posterior, name, 0.9).sort_values("mean", ascending=False)
    write = plain.unit(table, rates=False)
    written = plain.with_ranges(table, name, write)
    estimate, likely_range = written.iloc[0]
    document: Document = [Title(name), Heading("The answer")]
    if len(table) == 1:
        lead = f"{printable(name)} is about {estimate}, and likely from {likely_range}."
        return [*document, Paragraph(lead, "lead")]

    lead = (
        f"{printable(table.index[0])} has the highest estimate of {printable(name)}: {estimate}, "
        f"and likely from {likely_range}."
    )
    groups = tiers(elements(posterior, name)[table.index].to_numpy(), plain.SURE)
    if purpose.k is not None:
        p_top_k = top_k(posterior, purpose.k, var_name=name)["p_top_k"]
        written[f"chance of the top {purpose.k}"] = p_top_k.map(chance)
    plotted = plain.rows_to_plot(table)
    draw = partial(plot_leaderboard, plotted, measure=f"{name}, with its likely range")
    return [
        *document,
        Paragraph(lead, "lead"),
        plain.places(groups, table.index, most=3),
        Table(written, most=10, as_written=True),
        Figure("The estimates", draw, rows=len(plotted)),
    ]
