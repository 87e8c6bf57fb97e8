"""Groups of items: which they are, their means, and a fit that knows of them."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.models.features import reading
from judgebudget.models.features.design import GROUP, Feature, stored_features
from judgebudget.models.fitted import FitContext
from judgebudget.models.fitting import ADOPTED, OVERRIDDEN, by_laplace
from judgebudget.posterior.read import (
    ANSWERS,
    assumptions,
    describe,
    flat,
    group,
    ids,
    is_edited,
    variable,
)

_USE_SYSTEMS = "If the groups answered the same prompts, use SystemModel and leaderboard."

type Groups = Mapping[Any, Any] | pd.Series


def _members(groups: Groups) -> pd.Series:
    """Check a user's groups, and return them by the items' ids."""
    if not isinstance(groups, Mapping | pd.Series):
        raise JudgeBudgetError(
            "groups must map each item to its group, such as items.set_index('item')['system']."
        )
    member = pd.Series(groups).dropna().rename(str)
    if member.index.has_duplicates:
        twice = member.index[member.index.duplicated()]
        raise JudgeBudgetError(f"The groups name the item {listing(twice.unique())} twice.")
    return member


def groups_of(posterior: xr.DataTree, by: str | Groups, items: pd.Index) -> pd.Series:
    """Return the group of each of these items, by a column that the fit has or by a mapping."""
    if not isinstance(by, str):
        member = _members(by)
        lacking = items.difference(member.index)
        if len(lacking):
            raise JudgeBudgetError(f"by gives no group for {listing(lacking)}.")
        return member[items].rename(member.name or "group")
    data = group(posterior, "constant_data")
    known = {
        feature.name: feature.values for feature in stored_features(data) if feature.kind == GROUP
    }
    if "item_prompt" in data:
        known["prompt"] = data["item_prompt"].to_numpy()
    if by not in known:
        raise JudgeBudgetError(
            f"The fit does not know each item's {by!r}. It keeps the items' prompt, if each has "
            f"one, and groups that are features. Give any other as items.set_index('item')[{by!r}]."
        )
    return pd.Series(known[by], ids(data, "item_id"), name=by)[items]


def _knowing_the_groups(
    posterior: xr.DataTree, member: pd.Series, var_name: str
) -> tuple[Any, list[str]]:
    """Return draws under which a group's items may be alike, and what is to be said of them."""
    context = FitContext(posterior)
    if not _is_as_fitted(context, var_name):
        return posterior, [
            "These draws are taken as they are. Unless their model lets a group's items be alike, "
            "differences between groups are understated."
        ]
    data = group(posterior, "constant_data")
    known = stored_features(data)
    feature = reading.as_groups("(groups)", member.reindex(ids(data, "item_id")))
    if not reading.tells_items_apart(feature) or any(_is_same(feature, other) for other in known):
        return posterior, []
    reading.check_size((*known, feature), len(feature.values))
    model = context.model
    try:
        if context.foreign_priors or "quality" in model.priors:
            raise JudgeBudgetError("Its priors do not allow that.")
        grouped = model.with_features(context.data, (*known, feature))
        draws = by_laplace(
            model, grouped, lambda: model.graph(grouped), None, np.random.default_rng(0)
        )
    except JudgeBudgetError as error:
        raise JudgeBudgetError(
            f"The fit was not told of the groups, and cannot be made again with them. {error} "
            "Fit with their column in features=."
        ) from None
    return draws["posterior"], [
        "The data were fitted again by Laplace, with the groups as a feature."
    ]


def _is_as_fitted(context: FitContext, var_name: str) -> bool:
    """Tell whether these are the package's own draws of its own model, unedited."""
    model = context.model
    if model is None or var_name != ANSWERS[model.job] or "term" in context.draws:
        return False
    if model.job == "systems" or {ADOPTED, OVERRIDDEN} & {*assumptions(context.posterior)}:
        return False
    return not is_edited(context.posterior, var_name)


def _is_same(feature: Feature, other: Feature) -> bool:
    return other.kind == GROUP and np.array_equal(feature.codes, other.codes)


def _group_draws(
    posterior: xr.DataTree, groups: Groups, var_name: str
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return draws of each group's mean, a column to a group, the groups' sizes, and any notes."""
    if var_name not in group(posterior, "posterior"):
        raise JudgeBudgetError(
            f"The posterior has no variable {var_name!r}: name yours with var_name=. {_USE_SYSTEMS}"
        )
    member = _members(groups)
    lacking = member.index.difference(ids(variable(posterior, var_name, "item_id"), "item_id"))
    if len(lacking) or member.empty:
        raise JudgeBudgetError(f"The posterior lacks the groups' items {listing(lacking)}.")
    fit, notes = _knowing_the_groups(posterior, member, var_name)
    array = variable(fit, var_name, "item_id")
    values = flat(array)
    where = ids(array, "item_id").get_indexer(member.index)
    rows = member.groupby(member.to_numpy()).indices
    draws = pd.DataFrame(
        {name: values[:, where[members]].mean(axis=1) for name, members in rows.items()}
    )
    notes = ["A group's mean is over these very items, not over new ones.", *notes, _USE_SYSTEMS]
    return draws, pd.Series({name: len(members) for name, members in rows.items()}), notes


def group_means(
    posterior: xr.DataTree, groups: Groups, ci_prob: float = 0.9, *, var_name: str = "score"
) -> pd.DataFrame:
    """Estimate the mean score of groups of items.

    The mean is over these very items. For systems on new prompts, use `SystemModel`. If the groups
    are not among the fit's features, its stored data are fitted again with them.

    Parameters
    ----------
    posterior, ci_prob, var_name
        As in `estimates`.
    groups : mapping or Series
        Each item's group. Items that it leaves out are in no group.

    Returns
    -------
    DataFrame
        Index group, best first; columns mean, sd, lower, upper, items and p_best.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> systems = jb.read_items("answers.csv").set_index("item")["system"]
    >>> sorted(jb.group_means(posterior, systems).index)
    ['new', 'old']
    """
    draws, sizes, notes = _group_draws(posterior, groups, var_name)
    table = describe(draws.to_numpy(), draws.columns, ci_prob).assign(
        items=sizes, p_best=draws.eq(draws.max(axis=1), axis=0).mean()
    )
    table.attrs["assumptions"] = notes
    return table.sort_values("mean", ascending=False).rename_axis("group")


def compare_groups(
    posterior: xr.DataTree, groups: Groups, ci_prob: float = 0.9, *, var_name: str = "score"
) -> pd.DataFrame:
    """Compare the mean scores of every two groups.

    Parameters
    ----------
    posterior, groups, ci_prob, var_name
        As in `group_means`.

    Returns
    -------
    DataFrame
        Index (group, other); mean, sd, lower and upper of the difference, and p_better, the
        probability that the group's mean is above the other's.

    Examples
    --------
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit("pilot.csv", random_seed=1)
    >>> systems = jb.read_items("answers.csv").set_index("item")["system"]
    >>> differences = jb.compare_groups(posterior, systems)
    """
    draws, _, notes = _group_draws(posterior, groups, var_name)
    if not 2 <= draws.shape[1] <= 200:
        raise JudgeBudgetError(f"Comparing needs 2 to 200 groups, not {draws.shape[1]}.")
    gaps = pd.DataFrame({(a, b): draws[a] - draws[b] for a, b in permutations(draws, 2)})
    table = describe(gaps.to_numpy(), gaps.columns, ci_prob).assign(p_better=(gaps > 0).mean())
    table.attrs["assumptions"] = notes
    return table.rename_axis(["group", "other"])
