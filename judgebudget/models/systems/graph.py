"""The system model in PyMC. The Laplace fit is tested against it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.base import Draws
from judgebudget.models.priors import create
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.errors import errors
from judgebudget.models.systems.regression import SCALES
from judgebudget.models.systems.tastes import DEGREES_OF_FREEDOM


def build(data: SystemData, priors: Mapping[str, Any], pilot: Draws) -> pm.Model:
    """Return the model, which observes the target of each answer that has one.

    The `pilot` draws give the constants of `errors`, and choose the parametrisation: an effect that
    the data pin down samples well as it is, and any other as a multiple of its spread.
    """
    coords = {
        "system": list(data.grid.systems),
        "prompt": list(data.grid.prompts),
        "predictor": data.predictors,
        "answer": np.arange(data.seen.sum()),
    }
    with pm.Model(coords=coords) as model:
        for name in (*SCALES, *data.columns):
            create(name, priors[name], data.terms.get(name, ()))
        for name, spread, family, shape in (
            ("taste", "taste_spread", pm.StudentT, {"nu": DEGREES_OF_FREEDOM}),
            ("prompt_effect", "prompt_spread", pm.Normal, {}),
        ):
            dims = data.terms[name]
            relative = pilot[name] - np.median(pilot[name], axis=1, keepdims=True)
            if np.median(relative.std(axis=0)) < 0.6 * np.quantile(pilot[spread], 0.1):
                family(name, sigma=model[spread], dims=dims, **shape)
            else:
                pm.Deterministic(
                    name, model[spread] * family(f"{name}_z", dims=dims, **shape), dims=dims
                )
        if data.term:
            data.term.create()
        expected = pm.Deterministic(
            "linear_predictor", data.expected(model.named_vars, data.seen), dims="answer"
        )
        sd = pt.sqrt(model["noise_variance"])
        pm.Normal("label", expected, sd, observed=data.target[data.seen], dims="answer")
        grid_score = pm.Deterministic(
            "grid_score", data.grid_score(model.named_vars), dims="system"
        )
        score = errors(data, pilot).system_score(
            grid_score, pm.Normal("sampling_z", dims="system"), pt
        )
        pm.Deterministic("system_score", score, dims="system")
    return model
