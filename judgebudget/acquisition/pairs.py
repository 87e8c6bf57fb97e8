"""The next pairs to ask about, from a posterior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition.batch import PairConstraints, Pairs, choose
from judgebudget.acquisition.quality import read_quality
from judgebudget.acquisition.rules import Rule, as_rule
from judgebudget.decisions.groups import Groups, groups_of
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import generator, prices, top_size, whole
from judgebudget.io.columns import Schema
from judgebudget.io.files import open_table
from judgebudget.posterior.read import group, ids, variable


def next_pairs(
    posterior: xr.DataTree,
    k: int,
    n: int = 1,
    *,
    by: str | Groups | None = None,
    rule: str | Rule = "value",
    costs: Mapping[str, float] | None = None,
    pending: pd.DataFrame | None = None,
    max_repeats: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    var_name: str = "quality",
) -> pd.DataFrame:
    """Choose the pairs that will tell most about the top k.

    Parameters
    ----------
    posterior : DataTree
        Any ArviZ posterior with one quality for each item, in logits.
    k : int
        The size of the top.
    n : int
        How many pairs. Each allows for those before it, and no judge gets a pair twice, so there
        are fewer if the pairs run out.
    by : str, mapping or Series, optional
        As in `top_k`. Items then meet only within their group, and the n pairs go to the groups
        where they tell most.
    rule : {"value", "boundary", "global", "round_robin"} or callable
        "value" weighs what a verdict tells about the items near the cut. "boundary" is the rule of
        Xu et al. (arXiv 2607.02104), and the other two are their baselines. Your own rule is
        called with `acquisition.rules.Candidates` and a judge's position, and returns the utility
        of each ordered pair.
    costs : mapping, optional
        Each judge's price. The default takes all judges to cost the same; one that is left
        out is not asked.
    pending : DataFrame, optional
        Pairs that are out already, with columns first, second and judge.
    max_repeats : int, optional
        How often a judge may be asked one ordered pair in all. The default is 1 for a judge that
        the model takes to be deterministic, and no limit for others.
    random_seed : int or Generator, optional
        Seeds the order within each pair.
    var_name : str
        The name of the qualities in the posterior.

    Returns
    -------
    DataFrame
        Columns first, second, judge and value, the rule's score for each unit of cost.

    Examples
    --------
    >>> posterior = jb.BradleyTerry().fit("votes.csv", random_seed=1)
    >>> def closest(candidates, judge):
    ...     return 1 / (1 + abs(candidates.logits(judge)))
    >>> pairs = jb.next_pairs(posterior, k=3, n=10, rule=closest)
    """
    normal, forms, judges = read_quality(posterior, var_name)
    if by is not None:
        items = ids(variable(posterior, var_name, "item_id"), "item_id")
        normal = replace(normal, group=groups_of(posterior, by, items).to_numpy())
    k = top_size(k, max(map(len, normal.contests)))
    n = whole(n, "n")
    price = np.ones(len(judges)) if costs is None else prices(costs, judges)
    repeats = np.full(len(judges), np.inf)
    judged = Pairs()  # The pairs that have a verdict already.
    data = group(posterior, "constant_data")
    if "row_count" in data:
        stored = Pairs(
            *(data[f"row_{name}"].to_numpy() for name in ("first", "second", "judge", "count"))
        )
        judged = stored.among(forms.get_indexer(ids(data, "form")))
        judge = judges.get_indexer(ids(data, "judge"))[judged.judge]
        judged = Pairs(judged.first, judged.second, judge.clip(0), judged.value * (judge >= 0))
        if not data["by_prompt"]:
            repeats[data["deterministic"].sel(judge=judges.to_numpy()).to_numpy()] = 1
    if max_repeats is not None:
        repeats[:] = whole(max_repeats, "max_repeats")
    repeats[np.isnan(price)] = 0
    price = np.nan_to_num(price, nan=np.nanmax(price))
    in_flight = Pairs() if pending is None or pending.empty else _pending(pending, forms, judges)
    constraints = PairConstraints(
        np.tile(price[:, None], len(forms)), np.inf, repeats, judged, in_flight
    )
    chosen = choose(normal, constraints, as_rule(rule), k, n, generator(random_seed))
    shown = {"first": forms[chosen.first], "second": forms[chosen.second]}
    return pd.DataFrame(shown | {"judge": judges[chosen.judge], "value": chosen.value})


def _pending(pending: pd.DataFrame, forms: pd.Index, judges: pd.Index) -> Pairs:
    frame = open_table(pending.assign(winner="tie"), Schema("comparisons")).frame
    if "judge" not in frame and len(judges) > 1:
        raise JudgeBudgetError("pending needs a column 'judge', as there are several.")
    frame = frame.assign(judge=frame.get("judge", judges[0]))
    columns = []
    for name, known in (("first", forms), ("second", forms), ("judge", judges)):
        columns.append(known.get_indexer(frame[name].astype(str)))
        if (columns[-1] < 0).any():
            raise JudgeBudgetError(f"The posterior lacks {listing(frame[name][columns[-1] < 0])}.")
    return Pairs(columns[0], columns[1], columns[2], np.ones(len(frame)))
