"""The ordinal score model in PyMC. The Laplace fit is tested against it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from judgebudget.errors import JudgeBudgetError
from judgebudget.models.features import graph as features
from judgebudget.models.priors import create, create_coefficients, create_except
from judgebudget.models.scores.ordinal import formulas
from judgebudget.models.scores.ordinal.data import (
    PRIORS,
    REFERENCE_DISCRIMINATION,
    OrdinalScores,
    replicate_counts,
)
from judgebudget.models.term import Term


class _FromCommonest(Transform):
    """Sample each level's logit as its distance from that of the judge's commonest level.

    The data settle those distances, and only the prior settles what all logits share. Sampled as
    they are, the logits lie on a narrow diagonal ridge, along which NUTS crawls. It serves fits
    with a reference: on a small table without one, it halves the effective sample size.
    """

    name = "contrasts"

    def __init__(self, counts: np.ndarray) -> None:
        """Take the number of scores at each level, [column, level]."""
        self.is_commonest = np.eye(counts.shape[1])[counts.argmax(axis=1)]

    def _shift(self, value: Any) -> Any:
        return (1 - self.is_commonest) * (value * self.is_commonest).sum(axis=-1, keepdims=True)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value - self._shift(value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value + self._shift(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value)


def build(data: OrdinalScores, priors: Mapping[str, Any]) -> pm.Model:
    """Return the model, which observes each cell's counts of the levels."""
    cells = data.cells
    seen = data.observed
    coords = {
        "item_id": list(cells.items),
        "judge": list(cells.judges),
        "panel": ["all judges"],
        "covariate": list(cells.covariates),
        "level": data.on_scale(data.levels),
        "cell": np.arange(len(seen.item)),
    }
    with pm.Model(coords=coords | features.coords(data.features)) as model:
        for name in PRIORS:
            if name == "level_logit" and data.regressed:
                transform = _FromCommonest(data.column_counts.sum(axis=0))
                create(name, priors[name], data.shared[name], transform=transform)
            elif name == "discrimination" and data.regressed:
                fixed = data.trusted, REFERENCE_DISCRIMINATION
                create_except(name, priors[name], data.shared[name], *fixed)
            else:
                create(name, priors[name], data.shared[name])
        create_coefficients(data.shared, priors, data.column_unbiased)
        pm.Normal("latent", *features.item_prior(data.features, priors, 1.0), dims="item_id")
        term = _term(data.term) if data.term else 0
        if data.regressed:
            _regression(data, priors, model.named_vars)
        z = data.latent(model.named_vars, seen.item, seen.column) + term
        pm.Deterministic("linear_predictor", z, dims="cell")
        counts = pm.CustomDist(
            "cell_counts",
            data.dirichlet(model.named_vars, z, seen.item, seen.column, pt),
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


def _regression(
    data: OrdinalScores, priors: Mapping[str, Any], variables: Mapping[str, Any]
) -> None:
    """Add the reference's view. Its residual, and what the calls leave unknown, are one normal."""
    for name in ("shared_coef", "residual_spread"):
        create(name, priors[name])
    create_except("judge_coef", priors["judge_coef"], ("judge",), data.trusted, 0.0)
    features.add_gaps(data.features, priors)
    mean, variance = data.reference_view(variables, np.arange(len(data.cells.items)), pt)
    z = pm.Normal("reference_z", dims="item_id")
    pm.Deterministic("reference_view", mean + pt.sqrt(variance) * z, dims="item_id")


def _term(term: Term) -> Any:
    """Add the user's term, which must be the same for all the scores that are counted together."""
    by_row = term.by_row()
    first = np.unique(term.observation, return_index=True)[1]
    model = pm.modelcontext(None)
    jittered = {
        name: value + np.random.default_rng(0).normal(size=value.shape)
        for name, value in model.initial_point().items()
    }
    example = model.compile_fn(
        model.replace_rvs_by_values([by_row])[0],
        inputs=model.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )(jittered)
    if not np.allclose(example, example[first][term.observation]):
        raise JudgeBudgetError(
            "The ordinal likelihood counts a judge's scores for an item together, and with "
            "judges_agree all judges', so a term cannot differ among them. Use likelihood='normal'."
        )
    return term.create(by_row)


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
    counts = data.column_counts
    weights = data.column_weights
    item, column = (a.ravel() for a in np.indices(counts.shape[:2]))

    def prior_at(covariates_of: np.ndarray | None, shift: Any = 0) -> Any:
        z = data.latent(variables, item, column) + shift
        return data.dirichlet(variables, z, covariates_of, column, pt).reshape(counts.shape)

    seen = data.observed
    term = 0
    if data.term:
        term = pt.zeros(len(item))[seen.item * counts.shape[1] + seen.column].set(variables["term"])
    prior = prior_at(item, term)
    cell = formulas.moments(prior + counts, data.levels)
    mean = cell.mean @ weights
    expected = formulas.moments(prior, data.levels).mean @ weights
    if data.term or (data.cells.covariates and not data.has_quality_coef):
        corrected = (
            formulas.moments(prior_at(item if data.has_quality_coef else None), data.levels).mean
            @ weights
        )
        mean = mean + corrected - expected
        expected = corrected
    beta = formulas.beta_parameters(mean, cell.variance @ weights**2, pt)
    quantile = pm.math.invprobit(pm.Normal("score_z", dims="item_id"))
    pm.Deterministic("score", data.on_scale(pt.betaincinv(*beta, quantile)), dims="item_id")
    pm.Deterministic("shared_score", data.on_scale(expected), dims="item_id")
    noise = pt.specify_shape(cell.noise, counts.shape[:2]) * data.noise_share
    pm.Deterministic("noise_sd", data.width * pt.sqrt(noise), dims=("item_id", "judge"))
