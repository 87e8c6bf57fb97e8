"""Each system's score in each category of prompts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.gaussian import cluster_covariance
from judgebudget.posterior.read import arrays, flat, group, settings

# The spreads of the calibration's errors are integrated over these multiples of a label's sd,
# under a half-Cauchy prior. Real judges often fail on a whole category, so its scale is generous.
_SPREADS, _PRIOR_SCALE = np.geomspace(0.03, 3, 15), 0.5


def _category_errors(
    count: np.ndarray, mean: np.ndarray, n_draws: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield, for each category, draws of how far the calibration is off there, [draw, system].

    `count` and `mean` are those of the residuals, [category, system], in sds of one label. An error
    is the sum of two normals: one that the systems share, and one of each system's own.
    """
    shared, own = (a.ravel()[:, None] ** 2 for a in np.meshgrid(_SPREADS, _SPREADS))
    precision = count / (1 + count * own[..., None])
    variance = 1 / (1 / shared + precision.sum(axis=-1))
    pull = (precision * mean).sum(axis=-1)
    misfit = (np.log1p(count * own[..., None]) + precision * mean**2).sum(axis=-1)
    evidence = (np.log(variance / shared) + pull**2 * variance - misfit).sum(axis=1) / 2
    evidence += sum(np.log(np.sqrt(v) / (_PRIOR_SCALE**2 + v))[:, 0] for v in (shared, own))
    at = np.argmax(evidence + rng.gumbel(size=(n_draws, len(evidence))), axis=1)
    for c in range(len(count)):
        common = rng.normal((pull * variance)[at, c], np.sqrt(variance[at, c]))[:, None]
        given = own[at] / (1 + count[c] * own[at])
        yield common + rng.normal(given * count[c] * (mean[c] - common), np.sqrt(given))


def _room(means: np.ndarray, fit: Any) -> np.ndarray:
    """Return each cell's relative variance: near an end of the scale there is less room to err."""
    low, high = fit.attrs.get("scale", (-np.inf, np.inf))
    rate = np.clip((means - low) / (high - low), 0.02, 0.98) if high < np.inf else 0 * means + 0.5
    return rate * (1 - rate) / (rate * (1 - rate)).mean()


def _prompt_covariance(values: np.ndarray, cluster: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return the covariance of the means of `values`, [system, prompt], over new prompts.

    Two imagined prompts of the `usual` variance serve a category in which all scores are alike.
    """
    centred = pd.DataFrame((values - values.mean(axis=1, keepdims=True)).T)
    cov = cluster_covariance(centred.groupby(cluster).sum().to_numpy().T, len(cluster))
    return cov + np.diag(2 * usual / len(np.unique(cluster)) ** 2)


def by_category(posterior: Any, overall: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return draws like `overall` for each category.

    To the overall score each adds what its own answers show, an error of the calibration that is
    pooled over all systems and categories, and the luck of its fewer prompts.
    """
    data = group(posterior, "constant_data")
    fit = group(posterior, "fitted")
    if "category" not in data or not (category := data["category"].to_numpy()).astype(bool).any():
        raise JudgeBudgetError(
            "Slicing needs a fit of SystemModel to a table with a column 'category'."
        )
    values = arrays(fit.sel(system=overall.columns.to_numpy()))
    # Prompt effects are put back into the residuals, since a category's error is made of them.
    effect = flat(group(posterior, "posterior")["prompt_effect"])
    residual = values["residual"] + effect.mean(axis=0)
    seen = ~np.isnan(values["residual"])
    completed = values["completed"] - ~seen * effect.mean(axis=0)
    names, rng = np.unique(category), np.random.default_rng(0)
    member = 1.0 * (category == names[:, None])
    count, size = member @ seen.T, member.sum(axis=1)
    sds = np.sqrt(
        (values["noise"] + (effect**2).mean()) * _room(member @ completed.T / size[:, None], fit)
    )
    mean = member @ np.nan_to_num(residual).T / np.maximum(count, 1) / sds
    new = settings(posterior)["prompts"] == "new"
    cluster = data["cluster"].to_numpy()
    result = {}
    for c, error in enumerate(_category_errors(count, mean, len(overall), rng)):
        own = completed[:, member[c] > 0]
        unseen = 1 - count[c] / size[c]
        sd = sds[c]
        draws = own.mean(axis=1) - values["completed"].mean(axis=1) + unseen * sd * error
        variance = unseen * sd**2 * (1 + new) / size[c]
        # The overall score holds the rest of these errors already.
        outside = 1 - size[c] / size.sum()
        if new:
            cov = _prompt_covariance(own, cluster[member[c] > 0], completed.var(axis=1) + sd**2)
            draws += rng.multivariate_normal(
                np.zeros(len(sd)), cov * outside, len(draws), method="eigh", check_valid="ignore"
            )
        draws += np.sqrt(variance * outside) * rng.standard_normal(draws.shape)
        result[names[c] or "(none)"] = (overall + draws).clip(*fit.attrs.get("scale", (None, None)))
    return result
