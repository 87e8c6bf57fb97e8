"""The comparison model in PyMC. This is the definition that the Laplace fit is tested against."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.priors import create, create_centred, create_except


def build(data: ComparisonData, priors: Mapping[str, Any], informed: np.ndarray) -> pm.Model:
    """Return the model, which observes the first form's share of the wins in each row.

    `informed` changes only the parametrisation. An effect that the data pin down samples well as it
    is, and one that its prior dominates as a multiple of its spread.
    """
    design, rows, trusted = data.design, data.rows, data.trusted
    coords = {
        "item_id": list(design.items),
        "judge": list(design.judges),
        "covariate": list(design.covariates),
        "row": np.arange(len(rows.first)),
    }
    with pm.Model(coords=coords) as model:
        name = "quality_base" if data.anchored else "quality"
        quality = _quality(name, priors, informed[0] > 0.5)
        sharpness = _sharpness(data, priors)
        if data.anchored:
            coef = create("quality_coef", priors["quality_coef"], ("covariate",))
            real = (design.item_x - design.item_x.mean(axis=0)) @ coef
            quality = pm.Deterministic("quality", quality + real, dims="item_id")
        if data.quirks:
            _quirks(data, priors, sharpness[:, None] * quality, informed[1:] > 0.5)
        if design.covariates:
            create_except("bias_coef", priors["bias_coef"], ("judge", "covariate"), trusted, 0.0)
        if data.position:
            create("position_bias", priors["position_bias"], ("judge",))
        if data.term:
            data.term.create()
        logit = pm.Deterministic("linear_predictor", data.logits(model.named_vars), dims="row")
        pm.CustomDist(
            "p_first",
            logit,
            rows.weight,
            logp=_logp,
            random=_random,
            observed=rows.share,
            dims="row",
        )
    return model


def _logp(share: Any, logit: Any, weight: Any) -> Any:
    """Return the binomial log likelihood, for wins that need not be whole."""
    return weight * (share * logit - pt.softplus(logit))


def _random(logit: Any, weight: Any, rng: Any = None, size: Any = None) -> Any:
    calls = np.maximum(np.rint(weight), 1).astype(int)
    return rng.binomial(calls, 0.5 + 0.5 * np.tanh(logit / 2), size) / calls


def _quality(name: str, priors: Mapping[str, Any], dense: bool) -> Any:
    if "quality" in priors:
        return create_centred(name, priors["quality"], "item_id")
    spread = create("quality_spread", priors["quality_spread"])
    if dense:
        return pm.ZeroSumNormal(name, spread, dims="item_id")
    return pm.Deterministic(
        name, spread * pm.ZeroSumNormal("quality_z", dims="item_id"), dims="item_id"
    )


def _sharpness(data: ComparisonData, priors: Mapping[str, Any]) -> Any:
    """Add sharpnesses, relative to the reference's or else to their geometric mean."""
    if "sharpness" not in data.terms:
        return pt.ones(1)
    if data.trusted.any():
        return create_except("sharpness", priors["sharpness"], ("judge",), data.trusted, 1.0)
    log = pt.log(create("sharpness_free", priors["sharpness"], ("judge",)))
    return pm.Deterministic("sharpness", pt.exp(log - log.mean()), dims="judge")


def _quirks(
    data: ComparisonData, priors: Mapping[str, Any], expected: Any, dense: np.ndarray
) -> Any:
    spread = create_except("quirk_spread", priors["quirk_spread"], ("judge",), data.trusted, 0.0)
    quirks = []
    for j, trusted in enumerate(data.trusted):
        if trusted:
            quirks.append(pt.zeros(len(data.design.items)))
        elif dense[j]:
            view = pm.Normal(f"view_{j}", expected[j], spread[j], dims="item_id")
            quirks.append(view - view.mean() - expected[j])
        else:
            quirks.append(spread[j] * pm.ZeroSumNormal(f"quirk_z_{j}", dims="item_id"))
    return pm.Deterministic("quirk", pt.stack(quirks), dims=("judge", "item_id"))
