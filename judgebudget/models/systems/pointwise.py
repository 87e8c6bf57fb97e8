"""The groups for predictive checks and for leave-one-out, with a label as the observation."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from judgebudget.estimand.bootstrap import blocks
from judgebudget.io.checks import within_limit
from judgebudget.models.base import Draws
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.design import linear_predictor
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.posterior.read import arrays
from judgebudget.posterior.write import sampled

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(25)


def _eta(model: LabelModel, parameters: Draws) -> np.ndarray:
    terms = model.label_terms | model.label_levels
    return linear_predictor(terms, parameters) + parameters.get("term", 0)


def expected_labels(data: SystemData, parameters: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels' expected values, [draw, label], and the noise variance, [draw, 1]."""
    model = data.model
    noise = model.likelihood.variances(parameters)[0][:, None]
    mixture = model.mixture(parameters, model.labels.answer)
    return model.likelihood.mean(_eta(model, parameters), noise, mixture), noise


def _log_likelihood(model: LabelModel, parameters: Draws) -> np.ndarray:
    """Return log p(label | the parameters, its prompt's other labels), [draw, label].

    A prompt's effect often rests on one label, which importance sampling cannot leave out, so it is
    integrated out (Vehtari et al., 2016).
    """
    prompt = model.label_levels["prompt_effect"].matrix
    prompt = prompt[:, np.unique(prompt.indices)]
    noise, variance = (v[:, None] for v in model.likelihood.variances(parameters)[:2])
    eta = (
        _eta(model, parameters) - parameters["prompt_effect"][:, model.prompt[model.labels.answer]]
    )

    def of_prompt(values: np.ndarray) -> np.ndarray:
        return (values.reshape(-1, len(model.y)) @ prompt)[:, prompt.indices].reshape(values.shape)

    if model.likelihood.linear:
        precision = model.weight / noise
        residual = model.y - eta
        unknown = 1 / (1 / variance + of_prompt(precision) - precision)
        residual = residual - unknown * (of_prompt(precision * residual) - precision * residual)
        spread = unknown + 1 / precision
        return -(residual**2 / spread + np.log(2 * np.pi * spread)) / 2
    points = eta + np.sqrt(variance) * _NODES[:, None, None]
    chance = model.likelihood.mean(points, noise, model.mixture(parameters, model.labels.answer))
    log = model.log_likelihood(chance)
    joint = of_prompt(log) + np.log(_WEIGHTS)[:, None, None]
    return logsumexp(joint, axis=0) - logsumexp(joint - log, axis=0)


def groups(data: SystemData, draws: xr.Dataset, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """Return the groups log_likelihood, posterior_predictive and observed_data."""
    model = data.model
    likelihood = data.model.likelihood
    shape = (draws.sizes["chain"], draws.sizes["draw"], len(model.y))
    within_limit("stored draws", 2 * int(np.prod(shape)), "Lower draws= to get pointwise groups.")
    parameters = data.parameters(arrays(draws))
    log = [
        _log_likelihood(model, {name: values[block] for name, values in parameters.items()})
        for block in blocks(np.arange(shape[0] * shape[1]), len(_NODES) * len(model.y))
    ]
    mean, noise = expected_labels(data, parameters)
    again = likelihood.draw(mean, noise / model.weight, None, rng.standard_normal(mean.shape))
    seen = xr.Dataset({"label": ("answer", model.labels.value)}, {"answer": np.arange(shape[2])})
    by_group = {
        "log_likelihood": np.concatenate(log),
        "posterior_predictive": likelihood.low + likelihood.width * again,
    }
    dims = {"label": ("answer",)}
    stored = {
        n: sampled({"label": part.reshape(shape)}, dims, seen) for n, part in by_group.items()
    }
    return stored | {"observed_data": seen}
