"""What a planner needs from a fit: the scores' draws, and the variances that calls can reduce."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.models.systems import label_units, laplace
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.model import SystemModel


class Uncertainty(NamedTuple):
    """Draws of the scores, [draw, system], and the fit's fields of `SystemCandidates`."""

    draws: np.ndarray
    fields: dict[str, Any]


def quick_fit(
    model: SystemModel, data: SystemData, count: int, rng: np.random.Generator, rough: bool = False
) -> SystemFit:
    """Fit the model without making a posterior of it."""
    priors = model.all_priors(data)
    draw = partial(laplace.approximate, data.model, priors, count, rng, rough)
    return SystemFit(data, lambda: draw()[0], shortcut=True)


def variances(
    fit: SystemFit, rows: np.ndarray, prompts: np.ndarray, rng: np.random.Generator
) -> Uncertainty:
    """Estimate the systems at the positions `rows`, on the marked prompts."""
    model = fit.data.model
    grid = fit.grid
    estimate = fit.estimator.estimate(rng, prompts=prompts)
    answers = grid.identity.reshape(len(grid.systems), -1)[:, prompts]
    fields = {
        "cov": estimate.covariance[np.ix_(rows, rows)],
        "unseen": (~model.is_labelled[answers]).sum(axis=1)[rows],
        "noise": fit.predictions.label_variance[answers].mean(axis=1)[rows] + 1e-12,
        "gaps": _missing_scores(fit, answers)[:, rows],
        "n_prompts": answers.shape[1],
    }
    return Uncertainty(fit.data.estimand.bounded(estimate.draws[:, rows]), fields)


def _slopes(fit: SystemFit) -> np.ndarray:
    """Return how far a score moves with a predictor's mean, [draw, predictor, system].

    A system's own labels measure its taste and its `system_calibration` together. So that slope
    counts only as far as the system is pooled: by noise / (noise + labels * taste_spread^2).
    """
    model = fit.data.model
    draws = fit.parameters | label_units.convert(model, fit.parameters)
    within_systems = draws["calibration"][..., None]
    if "system_calibration" not in draws:
        return within_systems
    noise = draws["noise_variance"][:, None]
    pooling = noise / (noise + model.labels_by_system * draws["taste_spread"][:, None] ** 2)
    return within_systems + draws["system_calibration"][..., None] * pooling[:, None]


def _missing_scores(fit: SystemFit, answers: np.ndarray) -> np.ndarray:
    """Return the variance that comes from each judge's missing scores, [judge, system].

    A share q of a system's P answers is imputed, from n scores, with a residual variance v in the
    labels' units. That adds v (q^2 / (n + 2) + q / P).
    """
    model = fit.data.model
    grid = fit.grid
    by_answer = np.array([grid.any_copy(calls > 0)[grid.first_try] for calls in grid.calls])
    scored = by_answer[:, answers]
    residual = np.zeros((len(grid.judges), len(grid.systems)))
    if model.has_reference and len(model.judges):
        left = np.array([judge.residual_sd**2 for judge in model.predictors])
        effect = left[:, None] * (_slopes(fit) ** 2).mean(axis=0)
        residual[model.scoring & ~model.counted] = effect[: len(model.judges)]
    elif not model.has_reference and model.counted.sum() > 1:
        apart = model.contrasts.sd**2 if model.contrasts else model.sizes.sd**2 / 2
        residual[model.counted] = apart / model.counted.sum() ** 2
    # Without a reference, an answer that nobody has scored counts among the unseen.
    share = (~scored & (model.is_labelled[answers] != model.has_reference)).mean(axis=2)
    return residual * (share**2 / (scored.sum(axis=2) + 2) + share / answers.shape[1])
