"""What a posterior holds beside the model's own parameters."""

import numpy as np
import xarray as xr

from judgebudget.data.checks import within_limit
from judgebudget.models.base import Draws
from judgebudget.models.systems import label_units, texts
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.design import linear_predictor
from judgebudget.models.systems.likelihoods import log_bernoulli
from judgebudget.models.systems.predictions import LabelPredictions
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import sampled

SCORES = ("system_score", "grid_score", "sampling_z")


def derived(data: SystemData, draws: Draws, rng: np.random.Generator) -> Draws:
    """Return the scores and the parameters in the labels' units, with the draws' own first axes."""
    parameters = data.parameters(draws)
    estimate = data.estimator(LabelPredictions(data.model, parameters)).estimate(rng)
    error = estimate.draws - estimate.expected
    z = (error - error.mean(axis=0)) / (error.std(axis=0) + 1e-300)
    found = dict(zip(SCORES, (estimate.draws, estimate.expected, z)))
    found |= label_units.convert(data.model, parameters)
    lead = draws[data.model.stored_name("intercept")].shape
    return {name: own.reshape(*lead, *own.shape[1:]) for name, own in found.items()}


def fitted(data: SystemData, draws: xr.Dataset, stock: bool) -> dict[str, xr.Dataset]:
    """Return the groups `fitted` and `texts`.

    `estimate` is the plain figure, which the pseudo-counts in the draws would move a little. It
    stands for the draws as long as their mean is still `score_mean`.
    """
    means = {name: draws[name].mean(("chain", "draw")) for name in SCORES[:2]}
    scale = data.estimand.scale
    estimate = means["grid_score" if stock else "system_score"]
    values = {"estimate": estimate.clip(*scale) if scale else estimate}
    attrs = {"lower_is_better": int(data.lower_is_better)} | (
        {"scale": list(scale)} if scale else {}
    )
    groups = {"fitted": xr.Dataset(values | {"score_mean": means["system_score"]}, attrs=attrs)}
    if data.texts:
        groups["texts"] = xr.Dataset({n: (texts.DIMS[n], text) for n, text in data.texts.items()})
    return groups


def expected_labels(data: SystemData, parameters: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels' expected values, [draw, label], and the noise variance, [draw, 1]."""
    model, labelled = data.model, data.model.labels.answer
    eta = linear_predictor(model.label_terms, parameters) + parameters.get("term", 0)
    eta += parameters["prompt_effect"][:, model.prompt[labelled]]
    noise = model.likelihood.variances(parameters)[0][:, None]
    return model.likelihood.mean(eta, noise, model.mixture(parameters, labelled)), noise


def pointwise(
    data: SystemData, draws: xr.Dataset, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Return the groups log_likelihood, posterior_predictive and observed_data."""
    model, likelihood = data.model, data.model.likelihood
    shape = (draws.sizes["chain"], draws.sizes["draw"], len(model.y))
    within_limit("stored draws", 2 * int(np.prod(shape)), "Lower draws= to get pointwise groups.")
    mean, noise = expected_labels(data, data.parameters(arrays(draws)))
    if likelihood.linear:
        variance = noise / model.weight
        log = -((model.y - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
        again = rng.normal(mean, np.sqrt(variance))
    else:
        log = model.weight * log_bernoulli(model.y, mean)
        again = likelihood.low + likelihood.width * rng.binomial(1, mean)
    seen = xr.Dataset({"label": ("answer", model.labels.value)}, {"answer": np.arange(shape[2])})
    found = {"log_likelihood": log, "posterior_predictive": again}
    dims = {"label": ("answer",)}
    stored = {n: sampled({"label": own.reshape(shape)}, dims, seen) for n, own in found.items()}
    return stored | {"observed_data": seen}
