"""What a posterior holds beside the model's own parameters."""

import json

import numpy as np
import xarray as xr

from judgebudget.errors import warn
from judgebudget.estimand.bootstrap import Resampling
from judgebudget.models.base import Draws
from judgebudget.models.systems import label_units, texts
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.laplace import mirrored
from judgebudget.posterior.read import arrays

SCORES = ("system_score", "grid_score")


def derived(
    data: SystemData, draws: Draws, rng: np.random.Generator, shortcut: bool | None = None
) -> Draws:
    """Return the scores, the parameters in the labels' units, and the estimand's random numbers.

    Those that the draws lack are made now, since no label depends on them. All keep the draws' own
    first axes.
    """
    lead = draws[data.model.stored_name("intercept")].shape
    count = int(np.prod(lead))
    numbers = {}
    if "label_z" in data.random_numbers:
        numbers["label_z"] = mirrored(count, data.is_random.sum(), rng)
    if data.new_prompts:
        numbers |= data.bootstrap.resampling((count,), rng)._asdict()
    numbers |= {n: draws[n].reshape(numbers[n].shape) for n in numbers if n in draws}
    resampling = Resampling(*map(numbers.get, Resampling._fields)) if data.new_prompts else None
    parameters = data.parameters(draws) | {n: numbers[n] for n in {"label_z"} & {*numbers}}
    estimate = data.estimator(data.predictions(parameters), shortcut).estimate(
        rng, resampling=resampling
    )
    misfit = data.misfit(estimate, data.grid.systems.tolist())
    if misfit:
        warn(misfit)
    scores = data.estimand.bounded(estimate.draws)
    variables = {"system_score": scores, "grid_score": estimate.on_grid} | numbers
    variables |= label_units.convert(data.model, parameters)
    return {name: values.reshape(*lead, *values.shape[1:]) for name, values in variables.items()}


def fitted(data: SystemData, draws: xr.Dataset, stock: bool) -> dict[str, xr.Dataset]:
    """Return the groups `fitted` and `texts`.

    `fitted` keeps a copy of `system_score` if that is what the model's parameters give, so that any
    edit shows. `estimate` is the plain figure, which the pseudo-counts in the draws move a little.
    """
    scores = draws["system_score"]
    scale = data.estimand.scale
    if not stock:
        again = derived(data, arrays(draws), np.random.default_rng(0), shortcut=False)
        # A pass that is drawn at its very edge may fall the other way in single precision.
        same = np.isclose(scores, again["system_score"], atol=1e-4 * data.model.sizes.sd)
        stock = bool(same.mean() > 0.99)
    estimate = draws["grid_score" if stock else "system_score"].mean(("chain", "draw"))
    values = {"estimate": estimate.clip(*scale) if scale else estimate}
    if stock:
        values["recorded_score"] = scores.copy()
    attrs: dict[str, object] = {
        "lower_is_better": int(data.lower_is_better),
        "source": "model" if stock else "analyst",
    }
    if scale:
        attrs["scale"] = list(scale)
    groups = {"fitted": xr.Dataset(values, attrs=attrs)}
    if data.texts:
        groups["texts"] = xr.Dataset({n: (texts.DIMS[n], text) for n, text in data.texts.items()})
        if data.unscored_notes:
            groups["texts"].attrs["unscored_notes"] = json.dumps(data.unscored_notes)
    return groups
