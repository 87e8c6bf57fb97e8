"""The likelihood of each cell under posterior draws, and replicates of it."""

import numpy as np
import xarray as xr
from scipy import stats

from judgebudget.data.checks import within_limit
from judgebudget.models.scores.data import ScoreData
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import sampled


def pointwise(
    data: ScoreData, draws: xr.Dataset, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Return the observed cell means, their replicates, and each cell's whole log likelihood."""
    cells = data.cells
    item, judge = np.nonzero(cells.calls)
    size = 2 * len(item) * draws.sizes["chain"] * draws.sizes["draw"]
    within_limit("stored draws", size, "Lower draws= to get pointwise groups.")
    mean, sd, noise = data.cell_distribution(arrays(draws), item, judge)
    observed, repeats = cells.means[item, judge], cells.calls[item, judge] - 1
    log_likelihood = stats.norm.logpdf(observed, mean, sd)
    log_likelihood[..., repeats > 0] += stats.gamma.logpdf(
        cells.spread[item, judge][repeats > 0],
        repeats[repeats > 0] / 2,
        scale=2 * noise[..., repeats > 0] ** 2,
    )
    seen = xr.Dataset({"cell_mean": ("cell", observed)}, {"cell": np.arange(len(item))})
    dims = {"cell_mean": ("cell",)}
    return {
        "observed_data": seen,
        "log_likelihood": sampled({"cell_mean": log_likelihood}, dims, seen),
        "posterior_predictive": sampled({"cell_mean": rng.normal(mean, sd)}, dims, seen),
    }
