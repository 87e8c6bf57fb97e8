"""From the columns that a user names to features."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import within_limit
from judgebudget.io.columns import find_column, key
from judgebudget.io.table import Table
from judgebudget.io.text import covariate
from judgebudget.models.features.design import GROUP, Feature

NO_GROUP = "(none)"
# These name groups even where they are numbered, as does any name that ends in _id.
_IDS = ("prompt", "system", "model", "category", "cluster", "group", "family", "task")
# Later components of a text each hold too few items to tell anything of others.
_MOST_COMPONENTS = 64
_FEWER = "Use fewer features, or merge some groups."

# Some rows' items, as positions, and the table and prefix under which their columns are.
type Described = tuple[np.ndarray, pd.DataFrame, str]


def check_names(features: Sequence[str], covariates: Sequence[str]) -> None:
    """Refuse a column that is both to be taken out and to be kept in."""
    both = [name for name in features if key(name) in map(key, covariates)]
    if both:
        raise JudgeBudgetError(
            f"{listing(both)} cannot be both a covariate, which sways judges and is taken out, "
            "and a feature, which may predict quality and is kept in."
        )


def read_features(
    names: Sequence[str], items: pd.DataFrame | None, rows: Sequence[Described], n_items: int
) -> tuple[Feature, ...]:
    """Read each feature from the items, or else from the rows of the data."""
    columns = {name: item_column(name, items, rows, n_items) for name in names}
    lacking = [name for name, column in columns.items() if column is None]
    if lacking:
        raise JudgeBudgetError(
            f"No feature {listing(lacking)}: it needs a column of that name in the items, or one "
            "in the data that has one value for each item."
        )
    features = []
    for name, column in columns.items():
        assert column is not None
        feature = _read(name, column)
        if tells_items_apart(feature):
            features.append(feature)
        else:
            warn(f"The feature {name!r} is the same for all items or for no two, so it is unused.")
    check_size(features, n_items)
    return tuple(features)


def tells_items_apart(feature: Feature) -> bool:
    """Tell whether some items are more alike in a feature than others."""
    if feature.kind == GROUP:
        return 1 < feature.size < len(feature.values)
    return feature.size > 0


def check_size(features: Sequence[Feature], n_items: int) -> None:
    """Refuse too many components. The feature with the most groups may have any number."""
    most_groups = max((feature.size for feature in features if feature.kind == GROUP), default=0)
    size = sum(feature.size for feature in features) - most_groups
    within_limit("components of features", size, _FEWER)
    within_limit("items times components of features", n_items * size, _FEWER)


def item_column(
    name: str, items: pd.DataFrame | None, rows: Sequence[Described], n_items: int
) -> pd.Series | None:
    """Return each item's cell; None if there is no such column, or an item has several values."""
    if items is not None:
        column = find_column(items.columns, name)
        if column:
            return items[column].reset_index(drop=True)
        computed = covariate(items, name)
        if computed is not None:
            return pd.Series(computed)
    parts = []
    for item, table, prefix in rows:
        column = find_column(table.columns, prefix + name) or find_column(table.columns, name)
        if column is None:
            return None
        code = Table(table).labels(column).codes
        given = np.flatnonzero(code >= 0)
        row = np.full(n_items, -1)
        row[item[given]] = given
        if (code[row[item[given]]] != code[given]).any():
            return None
        parts.append(table[column].iloc[row[row >= 0]].set_axis(np.flatnonzero(row >= 0)))
    if not parts:
        return None
    cells = pd.concat(parts)
    if cells.astype("str").groupby(level=0).nunique().max() > 1:
        return None
    return cells[~cells.index.duplicated()].reindex(range(n_items))


def as_groups(name: str, column: pd.Series) -> Feature:
    """Read a column as groups. Items with an empty cell are one group."""
    names = pd.Series(Table(column.to_frame(name)).names(name, are_ids=True)).astype("str")
    names = names.fillna(NO_GROUP).str.replace("\0", "\ufffd")
    return Feature(name, GROUP, names.to_numpy(object))


def _read(name: str, column: pd.Series) -> Feature:
    if key(name) == "text":
        return Feature(name, "text, by TF-IDF", _leading_components(_tf_idf(column)))
    given = column.dropna()
    if len(given) and _is_vector(given.iloc[0]):
        return Feature(name, "an embedding", _leading_components(_unit_vectors(name, column)))
    is_id = key(name) in _IDS or key(name).endswith("_id")
    is_worded = pd.to_numeric(given, errors="coerce").isna().mean() > 0.5
    if is_id or is_worded or column.dtype in ("category", "bool"):
        return as_groups(name, column)
    numbers = pd.Series(Table(column.to_frame(name)).numbers(name))
    return Feature(
        name, "a number", _standardised(numbers.fillna(numbers.mean()).to_numpy()[:, None])
    )


def _is_vector(cell: Any) -> bool:
    """Tell a list, also as a CSV file holds it."""
    if isinstance(cell, str):
        return cell.startswith("[") and cell[1:].lstrip()[:1] in tuple("-.0123456789")
    return isinstance(cell, list | tuple | np.ndarray)


def _unit_vectors(name: str, column: pd.Series) -> np.ndarray:
    """Return embeddings of length 1, whose products are cosines."""
    problem = JudgeBudgetError(
        f"The feature {name!r} needs a list of finite numbers for every item, all equally long."
    )
    try:
        vectors = np.array([json.loads(c) if isinstance(c, str) else c for c in column], float)
    except (TypeError, ValueError):
        raise problem from None
    if vectors.ndim != 2 or not np.isfinite(vectors).all():
        raise problem
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def _tf_idf(texts: pd.Series) -> Any:
    """Return a sparse row of length 1 for each text. A single letter or digit is a word too."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = texts.astype("str").fillna("")
    if not texts.str.contains(r"\w").any():
        return np.zeros((len(texts), 1))
    return TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True).fit_transform(texts)


def _leading_components(vectors: Any) -> np.ndarray:
    """Return the components that hold most of the vectors' products, [item, component]."""
    from sklearn.utils.extmath import randomized_svd

    count = min(_MOST_COMPONENTS, *vectors.shape)
    left, size, _ = randomized_svd(vectors, count, n_iter=2, random_state=0)
    return _standardised(left * size)


def _standardised(components: np.ndarray) -> np.ndarray:
    """Centre the components, drop the constant ones, and scale their summed variance to 1."""
    is_varying = np.ptp(components, axis=0) > 1e-9 * np.abs(components).max()
    centred = components[:, is_varying] - components[:, is_varying].mean(axis=0)
    return centred / np.sqrt(centred.var(axis=0).sum())
