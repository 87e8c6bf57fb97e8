"""The comparison model in PyMC. This is the definition that the Laplace fit is tested against."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.features import graph as features
from judgebudget.models.priors import create, create_centred, create_except


def build(
    data: ComparisonData, priors: Mapping[str, Any], informed: Mapping[str, np.ndarray]
) -> pm.Model:
    """Return the model, which observes the first form's share of the wins in each row.

    `informed` changes only the parametrisation. An effect that the data pin down samples well as it
    is, and one that its prior dominates as a multiple of its spread.
    """
    design = data.design
    rows = data.rows
    trusted = data.trusted
    coords = {
        "item_id": list(design.items),
        "judge": list(design.judges),
        "covariate": list(design.covariates),
        "row": np.arange(len(rows.first)),
    }
    with pm.Model(coords=coords | features.coords(design.features)) as model:
        dense = {name: share > 0.5 for name, share in informed.items()}
        _views(data, priors, dense)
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


def _views(
    data: ComparisonData, priors: Mapping[str, Any], dense: Mapping[str, np.ndarray]
) -> None:
    """Add what the judges share, their quirks, and with a reference the regression of quality."""
    name = "shared_view" if data.regressed else "quality"
    base_name = f"{name}_base" if data.has_quality_coef else name
    shared = _shared(base_name, data, priors, all(dense["quality_spread"]))
    sharpness = _sharpness(data, priors)
    if data.has_quality_coef:
        coef = create("quality_coef", priors["quality_coef"], ("covariate",))
        real = (data.design.item_x - data.design.item_x.mean(axis=0)) @ coef
        shared = pm.Deterministic(name, shared + real, dims="item_id")
    if data.quirks:
        _quirks(data, priors, sharpness[:, None] * shared, dense["quirk_spread"])
    if not data.regressed:
        return
    create("shared_coef", priors["shared_coef"])
    if data.quirks:
        create_except("judge_coef", priors["judge_coef"], ("judge",), data.trusted, 0.0)
    features.add_gaps(data.design.features, priors)
    expected = data.regression(pm.modelcontext(None).named_vars)
    spread = create("residual_spread", priors["residual_spread"])
    residual = _deviation(
        "reference_view", "residual_z", expected, spread, all(dense["residual_spread"])
    )
    pm.Deterministic("quality", expected + residual, dims="item_id")


def _logp(share: Any, logit: Any, weight: Any) -> Any:
    """Return the binomial log likelihood, for wins that need not be whole."""
    return weight * (share * logit - pt.softplus(logit))


def _random(logit: Any, weight: Any, rng: Any = None, size: Any = None) -> Any:
    calls = np.maximum(np.rint(weight), 1).astype(int)
    return rng.binomial(calls, 0.5 + 0.5 * np.tanh(logit / 2), size) / calls


def _shared(name: str, data: ComparisonData, priors: Mapping[str, Any], dense: bool) -> Any:
    if "quality" in priors:
        return create_centred(name, priors["quality"], "item_id")
    spread = create("quality_spread", priors["quality_spread"])
    if data.design.features:
        effect, own_spread = features.item_prior(data.design.features, priors, spread)
        deviation = _deviation(f"{name}_uncentred", "quality_z", effect, own_spread, dense)
        return pm.Deterministic(name, effect + deviation, dims="item_id")
    if dense:
        return pm.ZeroSumNormal(name, spread, dims="item_id")
    return pm.Deterministic(
        name, spread * pm.ZeroSumNormal("quality_z", dims="item_id"), dims="item_id"
    )


def _sharpness(data: ComparisonData, priors: Mapping[str, Any]) -> Any:
    """Add sharpnesses, whose geometric mean is 1. The reference's is 1 too."""
    if "sharpness" not in data.terms:
        return pt.ones(1)
    if "sharpness" not in priors:
        return pm.Deterministic("sharpness", pt.ones(len(data.trusted)), dims="judge")
    log = pt.log(create("sharpness_free", priors["sharpness"], ("judge",)))
    panel = ~data.trusted
    centred = panel * (log - log[np.flatnonzero(panel)].mean())
    return pm.Deterministic("sharpness", pt.exp(centred), dims="judge")


def _deviation(view_name: str, z_name: str, expected: Any, spread: Any, dense: bool) -> Any:
    """Return normal deviations from `expected` that sum to zero, [item]."""
    if not dense:
        return spread * pm.ZeroSumNormal(z_name, dims="item_id")
    view = pm.Normal(view_name, expected, spread, dims="item_id")
    return view - view.mean() - expected


def _quirks(
    data: ComparisonData, priors: Mapping[str, Any], expected: Any, dense: np.ndarray
) -> Any:
    spread = create_except("quirk_spread", priors["quirk_spread"], ("judge",), data.trusted, 0.0)
    quirks = []
    for j, trusted in enumerate(data.trusted):
        if trusted:
            quirks.append(pt.zeros(len(data.design.items)))
        else:
            quirks.append(_deviation(f"view_{j}", f"quirk_z_{j}", expected[j], spread[j], dense[j]))
    return pm.Deterministic("quirk", pt.stack(quirks), dims=("judge", "item_id"))
