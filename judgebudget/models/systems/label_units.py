"""The Bernoulli model's parameters in the labels' own units, as the normal model has them.

They are marginal effects on some answers of each system, spread over the judges' range.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.likelihoods import NUMPY

# Answers in all, and the fewest of each system: enough to average a slope.
_ANSWERS, _OF_EACH = 96, 8
_CALIBRATIONS = ("system_calibration", "prompt_calibration")
_CONVERTED = (
    *_CALIBRATIONS,
    *("intercept", "calibration", "bias_coef", "taste", "taste_spread"),
    *("prompt_effect", "rater_effect"),
)


def dims(model: LabelModel) -> dict[str, tuple[str, ...]]:
    """Return the variables that stand beside the model's own parameters, and their dims."""
    if model.likelihood.linear:
        return {}
    converted = {name: model.parameters[name] for name in _CONVERTED if name in model.parameters}
    return converted | {"prompt_spread": (), "noise_variance": ()}


def convert(model: LabelModel, variables: Mapping[str, Any], xp: Any = NUMPY) -> dict[str, Any]:
    """Return those variables, from PyTensor's or from draws."""
    if model.likelihood.linear:
        return {}
    likelihood = model.likelihood
    grid = model.grid
    answers = _spread_answers(model)
    eta = _without_random_effects(model, variables, answers)
    of_system = np.repeat(np.eye(len(grid.systems)), len(answers) // len(grid.systems), axis=0)
    without_taste = xp.ndtr(eta)
    chance = xp.ndtr(eta + variables["taste"] @ of_system.T)
    slope = likelihood.width * likelihood.slope(eta, 1.0, None, xp).mean(axis=-1)
    noise, prompt_variance, *_ = likelihood.variances(variables)
    converted = {
        "intercept": likelihood.low + likelihood.width * without_taste.mean(axis=-1),
        "taste": likelihood.width * (chance - without_taste) @ (of_system / of_system.sum(axis=0)),
        "taste_spread": slope * variables["taste_spread"],
        "prompt_spread": slope * prompt_variance**0.5,
        "noise_variance": likelihood.width**2 * likelihood.variance(chance, noise, None).mean(-1),
    }
    for name in {"prompt_effect", "rater_effect", "bias_coef"} & variables.keys():
        converted[name] = slope[..., None].astype(variables[name].dtype) * variables[name]
    if "calibration" in variables:
        x = np.array([predictor.values[answers] for predictor in model.predictors]).T
        converted["calibration"] = (
            likelihood.width * without_taste @ np.linalg.pinv(x - x.mean(axis=0)).T
        )
        unit = [likelihood.column(judge)[1] for judge in model.predictors[: len(model.judges)]]
        unit += [1.0] * len(grid.covariates)
        for name in {*_CALIBRATIONS} & variables.keys():
            converted[name] = slope[..., None] * variables[name] / np.array(unit)
    return converted


def _without_random_effects(
    model: LabelModel, variables: Mapping[str, Any], answers: np.ndarray
) -> Any:
    """Return the linear predictor of these answers, [..., answer], less tastes and groups."""
    eta: Any = 0
    for name, term in model.terms.items():
        if name == "taste" or term.shares is not None:
            continue
        matrix = term.matrix[answers]
        if term.basis is not None:
            matrix = matrix @ term.basis
        if sparse.issparse(matrix):
            matrix = matrix.toarray()
        eta = eta + term._replace(basis=None).columns(variables[name]) @ matrix.T
    return eta


def _spread_answers(model: LabelModel) -> np.ndarray:
    """Return equally many answers of each system, at evenly spaced ranks by the judges."""
    grid = model.grid
    count = max(_OF_EACH, _ANSWERS // len(grid.systems))
    index = sum(
        (sign * predictor.values for sign, predictor in zip(model.direction, model.predictors)), 0.0
    )
    index = np.broadcast_to(index, grid.n_answers)
    starts = np.searchsorted(grid.system, np.arange(1, len(grid.systems)))
    chosen = []
    for answers in np.split(grid.identity, starts):
        answers = answers[:: 1 + len(answers) // 1000]
        ranks = ((np.arange(count) + 0.5) * len(answers) / count).astype(int)
        chosen.append(answers[np.argsort(index[answers], kind="stable")][ranks])
    return np.concatenate(chosen)
