"""The estimand inside a PyMC model, written out answer by answer."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.estimand.bootstrap import Clusters
from judgebudget.estimand.estimand import Estimand


def add_scores(estimand: Estimand, mean: Any, variance: Any, error_variance: Any) -> None:
    """Add grid_score and system_score. The three arguments are those of `Predictions`, per draw.

    Every further variable is a standard normal, which NUTS samples best, and is then transformed.
    """
    weight = np.broadcast_to(estimand.weight / estimand.weight.sum(), estimand.shape)
    pm.Deterministic("grid_score", (estimand.values(mean) * weight).sum(axis=1), dims="system")
    labels, spread = mean, variance if estimand.new_prompts else variance + error_variance
    if not (isinstance(spread, np.ndarray) and not spread.any()):
        labels = mean + pt.sqrt(spread) * pm.Normal("label_z", shape=int(estimand.answer.max()) + 1)
    values = estimand.values(labels)
    score = (values * weight).sum(axis=1)
    if estimand.new_prompts:
        clusters = Clusters(weight, estimand.cluster)
        bootstrap = clusters.bootstrap(values, estimand.step, estimand.scale, pt)
        z = pm.Normal("cluster_weight_z", shape=len(clusters.share))
        weights = -pt.log(pt.erfc(z / np.sqrt(2)) / 2)  # Exponential(1).
        pseudo = pm.Normal("pseudo_weight_z", shape=(2, estimand.shape[0])) ** 2 / 2  # Gamma(1/2).
        # A chi-squared over its degrees of freedom, by Wilson and Hilferty's cube.
        ninth = 2 / (9 * clusters.dof)
        ratio = pt.maximum(1 - ninth + np.sqrt(ninth) * pm.Normal("variance_ratio_z"), 0.1) ** 3
        score += bootstrap.error(weights @ bootstrap.influence, weights.sum(), pseudo, ratio)
    score = score if estimand.scale is None else pt.clip(score, *estimand.scale)
    pm.Deterministic("system_score", score, dims="system")
