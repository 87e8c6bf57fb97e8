"""The features' part of a PyMC graph. The model needs the coordinates from `coords`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.features.design import Features, own_share, shares
from judgebudget.models.priors import create


def coords(features: Features | None) -> dict[str, Any]:
    """Return the coordinates that features need."""
    if features is None:
        return {}
    return {"feature": features.names, "component": np.arange(len(features.owner))}


def item_prior(
    features: Features | None, priors: Mapping[str, Any], spread: Any
) -> tuple[Any, Any]:
    """Split a spread of qualities. Return what the features say of each item, and the sd left."""
    if features is None:
        return 0, spread
    logit = create("feature_logit", priors["feature_logit"], ("feature",))
    share = pm.Deterministic("feature_share", shares(logit, pt), dims="feature")
    coefs = spread * pt.sqrt(share)[features.owner] * pm.Normal("feature_z", dims="component")
    effect = pm.Deterministic("feature_effect", features.effects(coefs), dims="item_id")
    return effect, spread * pt.sqrt(own_share({"feature_share": share})[0])


def add_gaps(features: Features | None, priors: Mapping[str, Any]) -> None:
    """Add what the reference sees in like items, beyond what the judges lead one to expect."""
    if features is None:
        return
    spread = create("gap_spread", priors["gap_spread"], ("feature",))
    coefs = spread[features.owner] * pm.Normal("gap_z", dims="component")
    pm.Deterministic("gap_effect", features.effects(coefs), dims="item_id")
