"""The single verdicts behind a fit, as the posterior's group `verdicts`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.io.table import Table
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.design import Verdicts
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import labels

_COLUMNS = ("prompt", "category", "rater", "first_text", "second_text")
_FIELDS = ("first", "second", "judge", "p_first", "weight", "order_known", "difference")


def described(table: pd.DataFrame) -> dict[str, Any]:
    """Return the columns that say what each verdict was about, as categoricals."""
    return {name: Table(table).labels(name) for name in _COLUMNS if name in table}


def stored(data: ComparisonData) -> dict[str, xr.Dataset]:
    """Return the group, unless the verdicts are bare ones on many items."""
    if data.verdicts is None or not (data.described or len(data.design.items) == 2):
        return {}
    fields = {name: getattr(data.verdicts, name) for name in _FIELDS}
    variables: dict[str, Any] = {
        f"verdict_{name}": (("verdict", "covariate")[: values.ndim], values)
        for name, values in fields.items()
        if values is not None
    }
    for name, column in data.described.items():
        names = labels(["", *column.categories.str.replace("\0", "\ufffd")])
        variables[f"{name}_code"] = "verdict", column.codes.astype(np.int32) + 1
        variables[f"{name}_name"] = f"{name}_id", names
    return {"verdicts": xr.Dataset(variables)}


def restored(dataset: xr.Dataset) -> tuple[Verdicts, dict[str, np.ndarray]]:
    """Return the verdicts, and the columns that describe them, as text; "" stands for none."""
    stored = arrays(dataset)
    fields = {name: stored.get(f"verdict_{name}") for name in _FIELDS}
    prompt = stored["prompt_code"].astype(np.int64) - 1 if "prompt_code" in stored else None
    columns = {
        n: stored[f"{n}_name"].astype(object)[stored[f"{n}_code"]]
        for n in _COLUMNS
        if f"{n}_code" in stored
    }
    return Verdicts(**fields, prompt=prompt), columns  # type: ignore[arg-type]
