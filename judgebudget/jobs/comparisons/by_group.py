"""The best of each group of items, in a report and in the terminal."""

import pandas as pd
import xarray as xr

from judgebudget.acquisition.pairs import next_pairs
from judgebudget.decisions.rankings import top_k
from judgebudget.display import plain, terminal
from judgebudget.display.blocks import Section
from judgebudget.io.export import printable
from judgebudget.jobs.protocol import Plan
from judgebudget.posterior.read import assumptions


def _best(answer: pd.DataFrame, k: int) -> pd.DataFrame:
    return answer.groupby(level=0, sort=False).head(k)


def _title(answer: pd.DataFrame, k: int) -> str:
    return f"The {'best' if k == 1 else f'top {k}'} by {printable(answer.index.names[0])}"


def print_best(answer: pd.DataFrame, k: int) -> None:
    """Print the first groups' top k."""
    best = _best(answer, k)
    recall = f"expected recall {best['p_top_k'].mean():.2f}; 90% intervals, from the group's mean"
    terminal.table(f"{_title(answer, k)} ({recall})", best, 30)


def sections(posterior: xr.DataTree, k: int, plan: Plan) -> tuple[str, list[Section]]:
    """Return the title, the answer, and what to ask next."""
    table = top_k(posterior, k, by=plan.by)
    chance = _best(table, k)["p_top_k"]
    answer, following = Section("The answer"), Section("What to ask next")
    answer.text(
        f"About {chance.mean():.0%} of these {len(chance):,} choices are expected to be right.",
        "lead",
    )
    for text in assumptions(posterior)[:1]:
        answer.text(text, "note")
    answer.table(chance.map(plain.chance).to_frame("chance that it is right"), 10, figures=True)
    if chance.min() >= plain.SURE:
        following.text("The answer is settled, so more verdicts would not change it.")
    else:
        pairs = next_pairs(posterior, k, 10, by=plan.by, costs=plan.costs, random_seed=0)
        following.text("These pairs would tell most for their price.")
        following.table(pairs.drop(columns="value"), index=False)
    return _title(table, k), [answer, following]
