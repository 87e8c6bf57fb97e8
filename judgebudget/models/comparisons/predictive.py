"""Logits of rows under posterior draws, and each verdict's likelihood and replicates."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import expit

from judgebudget.data.checks import within_limit
from judgebudget.models.comparisons.design import ItemDesign
from judgebudget.models.comparisons.rows import Rows
from judgebudget.posterior.write import sampled


def logits(design: ItemDesign, rows: Rows, terms: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each row's logit, keeping any leading axes of the terms."""
    a, b, judge = design.item_index[rows.first], design.item_index[rows.second], rows.judge
    result = terms["quality"][..., a] - terms["quality"][..., b]
    if "quality_coef" in terms:
        result += terms["quality_coef"] @ (rows.difference - design.item_x[a] + design.item_x[b]).T
    if "sharpness" in terms:
        result *= terms["sharpness"][..., judge]
    if "quirk" in terms:
        result += terms["quirk"][..., judge, a] - terms["quirk"][..., judge, b]
    for m, difference in enumerate(rows.difference.T):
        result += terms["bias_coef"][..., judge, m] * difference
    if "position_bias" in terms:
        result += terms["position_bias"][..., judge] * rows.order_known
    return result


def pointwise(
    design: ItemDesign, rows: Rows, draws: xr.Dataset, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Return the pointwise groups, one verdict to an observation, whatever the model's terms."""
    size = 2 * len(rows.first) * draws.sizes["chain"] * draws.sizes["draw"]
    within_limit("stored draws", size, "Lower draws= to get pointwise groups.")
    logit = logits(design, rows, {str(name): array.to_numpy() for name, array in draws.items()})
    share = rows.wins / np.where(rows.weight > 0, rows.weight, 1)
    data = xr.Dataset({"p_first": ("verdict", share)}, {"verdict": np.arange(len(share))})
    values = {
        "log_likelihood": rows.wins * logit - rows.weight * np.logaddexp(0, logit),
        "posterior_predictive": (rng.random(logit.shape) < expit(logit)).astype(np.int8),
    }
    groups = {
        n: sampled({"p_first": v}, {"p_first": ("verdict",)}, data) for n, v in values.items()
    }
    return groups | {"observed_data": data}
