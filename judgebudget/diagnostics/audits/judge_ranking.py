"""Which judge is closest to people, and which is the cheapest way to a given precision."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from judgebudget.estimand.bootstrap import Bootstrap, discordant_variance

# The leader is picked for its luck too. A two-sided test against each other judge allows for that,
# however many there are (Hung and Fithian, 2019), so each bound holds at 97.5%.
_TO_LEAD = 0.975
# Intervals hold 90%, as everywhere in an audit.
_BOUND = 0.95
# One more error in n labels lowers a correlation by about this over n.
_ONE_ERROR = 2.0
_FEWEST_SHARED = 10
_COLUMNS = ["labels", "correlation", "lower", "upper", "gap", "gap_lower", "gap_upper", "behind"]


class Labelled(NamedTuple):
    """The labels, each with its `group` (a system, or a pair), its weight and its cluster."""

    value: np.ndarray
    group: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray


class _Correlation(NamedTuple):
    """A correlation with the labels within their groups, and each label's `influence` on it."""

    value: float
    influence: np.ndarray


def _correlation(score: np.ndarray, labels: Labelled) -> _Correlation:
    """With x and y standardised, a label's influence is x y - r (x^2 + y^2) / 2."""
    weight = labels.weight / labels.weight.sum()
    group = np.unique(labels.group, return_inverse=True)[1]

    def standardised(values: np.ndarray) -> np.ndarray:
        values = values - (np.bincount(group, weight * values) / np.bincount(group, weight))[group]
        return values / np.sqrt(weight @ values**2 + 1e-18)

    x = standardised(score)
    y = standardised(labels.value)
    r = float(weight @ (x * y))
    return _Correlation(r, x * y - r * (x**2 + y**2) / 2)


def _reach(influence: np.ndarray, labels: Labelled, level: float) -> float:
    """Return a bound's distance from the estimate, by the bootstrap's moments."""
    bootstrap = Bootstrap(labels.weight[None] / labels.weight.sum(), labels.cluster)
    variance = bootstrap.variance(bootstrap.influence(influence[None]))
    # Two judges who have not yet differed on a label may do so on the next.
    variance += discordant_variance(_ONE_ERROR, bootstrap.effective)
    return float(stdtrit(bootstrap.dof, level) * np.sqrt(variance))


def ranking(scores: Mapping[str, np.ndarray], labels: Labelled) -> pd.DataFrame:
    """Hold each judge against the leader, on the labels that both scored. `scores` are [label]."""

    def among(*judges: str) -> tuple[Labelled, list[_Correlation]]:
        rows = ~np.isnan([scores[judge] for judge in judges]).any(axis=0)
        part = Labelled(*(column[rows] for column in labels))
        enough = rows.sum() >= _FEWEST_SHARED
        return part, [_correlation(scores[judge][rows], part) for judge in judges if enough]

    table = pd.DataFrame(np.nan, pd.Index(list(scores), name="judge"), _COLUMNS).assign(
        behind=False
    )
    for judge in scores:
        part, correlations = among(judge)
        table.loc[judge, "labels"] = len(part.value)
        for r, influence in correlations:
            reach = _reach(influence, part, _BOUND)
            table.loc[judge, _COLUMNS[1:4]] = r, max(r - reach, -1), min(r + reach, 1)
    table = table.sort_values("correlation", ascending=False, kind="stable")
    for judge in table.index[1:]:
        part, correlations = among(judge, table.index[0])
        if correlations:
            gap, influence = (of_judge - of_leader for of_judge, of_leader in zip(*correlations))
            reach = _reach(influence, part, _BOUND)
            table.loc[judge, _COLUMNS[4:7]] = gap, gap - reach, gap + reach
            table.loc[judge, "behind"] = gap + _reach(influence, part, _TO_LEAD) < 0
    return table.astype({"labels": int})


def best(table: pd.DataFrame) -> str | None:
    """Return the leader, if every other judge is shown to be behind it."""
    return str(table.index[0]) if len(table) > 1 and table["behind"].iloc[1:].all() else None


def with_costs(table: pd.DataFrame, price: pd.Series, label_price: float) -> pd.DataFrame:
    """Add what a given precision costs with each judge, as a share of its cost by labels alone.

    With the prices c and h of a call and a label, the best split of the money between them costs
    (sqrt(c r^2) + sqrt(h (1 - r^2)))^2 / h (two-phase sampling; Cochran, 1977, chapter 12). A judge
    `saves` if that is below 1 even at the lower bound of r.
    """

    def share(r: pd.Series) -> pd.Series:
        return (np.sqrt(price / label_price) * r + np.sqrt(1 - r**2)) ** 2

    # A sample's r^2 is too high, and one pseudo-error keeps it from 1.
    explained = 1 - ((1 - table["correlation"] ** 2) * table["labels"] + 1) / (table["labels"] - 1)
    relative_cost = share(np.sqrt(explained.clip(0, 1)))
    saves = (share(table["lower"].clip(0, 1)) < 1) & (relative_cost < 1)
    return table.assign(price=price, relative_cost=relative_cost, saves=saves)
