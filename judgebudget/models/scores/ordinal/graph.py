"""The ordinal score model in PyMC. The Laplace fit is tested against it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.priors import create, create_coefficients
from judgebudget.models.scores.ordinal import formulas
from judgebudget.models.scores.ordinal.data import PRIORS, OrdinalScores, replicate_counts


def build(data: OrdinalScores, priors: Mapping[str, Any]) -> pm.Model:
    """Return the model, which observes each cell's counts of the levels."""
    cells, seen = data.cells, data.observed
    coords = {
        "item_id": list(cells.items),
        "judge": list(cells.judges),
        "panel": ["all judges"],
        "covariate": list(cells.covariates),
        "level": data.on_scale(data.levels),
        "cell": np.arange(len(seen.item)),
    }
    with pm.Model(coords=coords) as model:
        for name in PRIORS:
            create(name, priors[name], data.shared[name])
        create_coefficients(data.shared, priors, data.column_unbiased)
        latent = pm.Normal("latent", dims="item_id")
        counts = pm.CustomDist(
            "cell_counts",
            data.dirichlet(model.named_vars, latent[seen.item], seen.item, seen.column, pt),
            seen.calls,
            logp=_logp,
            random=_random,
            signature="(l),()->(l)",
            observed=data.column_counts[seen.item, seen.column],
            dims=("cell", "level"),
        )
        pm.Deterministic("cell_mean", data.on_scale(counts @ data.levels / seen.calls), dims="cell")
        _scores(data, model.named_vars)
        for name, value in data.summarise(model.named_vars, pt).items():
            pm.Deterministic(name, value, dims=data.summaries[name] or None)
    return model


def _logp(counts: Any, prior: Any, calls: Any) -> Any:
    """Return the Dirichlet-multinomial log likelihood, for counts that need not be whole."""
    return formulas.log_likelihood(prior, counts, pt.gammaln, pt)


def _random(prior: Any, calls: Any, rng: Any = None, size: Any = None) -> Any:
    shape = prior.shape if size is None else (*size, prior.shape[-1])
    return replicate_counts(np.broadcast_to(prior, shape), calls.astype(int), rng).astype(float)


def _scores(data: OrdinalScores, variables: Mapping[str, Any]) -> None:
    """Add each item's score and noise.

    The cells' own shares are integrated out of the likelihood, where they would make a funnel. The
    score is drawn back here, from the Beta with its exact mean and variance given `latent`.
    """
    counts, weights = data.column_counts, data.column_weights
    item, column = (a.ravel() for a in np.indices(counts.shape[:2]))

    def prior_at(covariates_of: np.ndarray | None) -> Any:
        prior = data.dirichlet(variables, variables["latent"][item], covariates_of, column, pt)
        return prior.reshape(counts.shape)

    prior = prior_at(item)
    cell = formulas.moments(prior + counts, data.levels)
    mean, expected = cell.mean @ weights, formulas.moments(prior, data.levels).mean @ weights
    if data.cells.covariates and not data.anchored:
        corrected = formulas.moments(prior_at(None), data.levels).mean @ weights
        mean, expected = mean + corrected - expected, corrected
    beta = formulas.beta_parameters(mean, cell.variance @ weights**2, pt)
    quantile = pm.math.invprobit(pm.Normal("score_z", dims="item_id"))
    pm.Deterministic("score", data.on_scale(pt.betaincinv(*beta, quantile)), dims="item_id")
    pm.Deterministic("shared_score", data.on_scale(expected), dims="item_id")
    noise = pt.specify_shape(cell.noise, counts.shape[:2]) * data.noise_share
    pm.Deterministic("noise_sd", data.width * pt.sqrt(noise), dims=("item_id", "judge"))
