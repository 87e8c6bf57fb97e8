"""Each verdict's likelihood and replicates."""

import numpy as np
import xarray as xr
from scipy.special import expit

from judgebudget.io.checks import within_limit
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import sampled


def pointwise(
    data: ComparisonData, draws: xr.Dataset, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Return the pointwise groups, with a row as the observation."""
    rows = data.rows
    size = 2 * len(rows.first) * draws.sizes["chain"] * draws.sizes["draw"]
    within_limit("stored draws", size, "Lower draws= to get pointwise groups.")
    logit = data.logits(arrays(draws))
    seen = xr.Dataset({"p_first": ("verdict", rows.share)}, {"verdict": np.arange(len(rows.first))})
    values = {
        "log_likelihood": rows.wins * logit - rows.weight * np.logaddexp(0, logit),
        "posterior_predictive": (rng.random(logit.shape) < expit(logit)).astype(np.int8),
    }
    groups = {
        n: sampled({"p_first": v}, {"p_first": ("verdict",)}, seen) for n, v in values.items()
    }
    return groups | {"observed_data": seen}
