"""The score model in PyMC. This is the definition that the Laplace fit is tested against."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from judgebudget.models.features import graph as features
from judgebudget.models.priors import create, create_centred, create_coefficients, create_except
from judgebudget.models.scores.normal.data import NormalScores, shared_variables
from judgebudget.models.term import Term


def build(data: NormalScores, priors: Mapping[str, Any]) -> pm.Model:
    """Return the model, which observes each cell's mean and sum of squares."""
    cells = data.cells
    item, judge = np.nonzero(cells.calls)
    calls = cells.calls[item, judge]
    repeated = np.flatnonzero(calls > 1)
    coords = {
        "item_id": list(cells.items),
        "judge": list(cells.judges),
        "covariate": list(cells.covariates),
        "cell": np.arange(len(item)),
        "repeated_cell": repeated,
    }
    with pm.Model(coords=coords | features.coords(data.features)) as model:
        center, spread, level, item_spread, cell_spread = (
            create(name, priors[name])
            for name in shared_variables(True, False)
            if name != "judge_noise"
        )
        effect, own_spread = features.item_prior(data.features, priors, spread)
        latent = pm.Normal("shared_score", center + effect, own_spread, dims="item_id")
        log_noise = (
            _judge_noise(priors["judge_noise"], len(cells.judges))
            + item_spread * pm.Normal("item_noise_z", dims="item_id")[:, None]
            + cell_spread * pm.Normal("cell_noise_z", dims=("item_id", "judge"))
        )
        pm.Deterministic("noise_sd", level * pt.exp(log_noise), dims=("item_id", "judge"))
        _judges(data, priors)
        create_coefficients(data.covariate_dims(), priors, data.unbiased)
        within = None if data.term is None else _term(data.term, cells.means[item, judge])
        expected, sd, noise = data.cell_distribution(model.named_vars, data.observed)
        pm.Deterministic("linear_predictor", expected, dims="cell")
        if within is not None:
            pm.Potential("term_spread", -(within / (2 * noise**2)).sum())
        mean = pm.Normal("cell_mean", expected, sd, observed=cells.means[item, judge], dims="cell")
        if len(repeated):
            pm.Gamma(
                "cell_squares",
                alpha=(calls[repeated] - 1) / 2,
                beta=0.5 / noise[repeated] ** 2,
                observed=data.spread[item, judge][repeated],
                dims="repeated_cell",
            )

        if data.regressed:
            _reference_scores(data, model.named_vars)
            return model
        # Each cell's own disagreement is integrated out of the likelihood, where it would make a
        # funnel, and is drawn back here given the cell's mean.
        score = latent
        if data.disagree:
            disagreement = model["disagreement"]
            weight = data.weights[judge]
            bias_share = (disagreement[judge] / sd) ** 2
            zeros = pt.zeros(len(cells.items))
            seen = zeros[item].inc(weight * bias_share * (mean - expected))
            known = zeros[item].inc(weight**2 * bias_share * disagreement[judge] ** 2)
            unknown = ((data.weights * disagreement) ** 2).sum() - known
            score = latent + seen + pt.sqrt(unknown) * pm.Normal("disagreement_z", dims="item_id")
        if data.has_quality_coef:
            score = score + cells.x @ model["quality_coef"]
        pm.Deterministic("score", score, dims="item_id")
    return model


def _term(term: Term, means: np.ndarray) -> Any:
    """Add the user's term, and return what it adds to each cell's sum of squares."""
    by_row = term.by_row()
    centred = by_row - term.create(by_row)[term.observation]
    residual = term.rows["score"].to_numpy() - means[term.observation]
    return pm.Deterministic(
        "term_squares", term.total(centred * (centred - 2 * residual)), dims="cell"
    )


def _judge_noise(prior: Any, n_judges: int) -> Any:
    if n_judges == 1:
        return pm.Deterministic("judge_noise", pt.zeros(1), dims="judge")
    return create_centred("judge_noise", prior, "judge")


def _judges(data: NormalScores, priors: Mapping[str, Any]) -> None:
    """Add each judge's offset, slope and disagreement."""
    dims = ("judge",)
    if not data.disagree:
        pm.Deterministic("judge_offset", pt.zeros(len(data.cells.judges)), dims=dims)
        return
    create("disagreement", priors["disagreement"], dims)
    if not data.regressed:
        create_centred("judge_offset", priors["judge_offset"], "judge")
        return
    # Over the judges other than the reference, offsets sum to zero and slopes multiply to one.
    panel = np.flatnonzero(~data.trusted)
    offset = create("judge_offset_free", priors["judge_offset"], dims)
    pm.Deterministic("shared_offset", offset - ~data.trusted * offset[panel].mean(), dims=dims)
    slope = create("judge_slope_free", priors["judge_slope"], dims)
    slope = data.direction * slope / pt.exp(pt.log(abs(slope[panel])).mean())
    pm.Deterministic("shared_slope", pt.where(data.trusted, 1.0, slope), dims=dims)
    features.add_gaps(data.features, priors)
    create("shared_coef", priors["shared_coef"])
    create_except("judge_coef", priors["judge_coef"], dims, data.trusted, 0.0)


def _reference_scores(data: NormalScores, variables: Mapping[str, Any]) -> None:
    """Add the reference's long-run means, drawn back given its cells, and the judges against it."""
    mean, variance = data.reference_score(variables, np.arange(len(data.cells.items)))
    z = pm.Normal("disagreement_z", dims="item_id")
    pm.Deterministic("score", mean + pt.sqrt(variance) * z, dims="item_id")
    for name, value in data.summarise(variables, pt).items():
        pm.Deterministic(name, value, dims="judge")
