"""The system model in PyMC. The fast fit is tested against it."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from judgebudget.estimand.graph import add_scores
from judgebudget.models.priors import create
from judgebudget.models.systems import label_units
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.design import Term, Terms
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.likelihoods import log_bernoulli
from judgebudget.models.systems.same_calibration import JudgeIndex

_PYTENSOR = SimpleNamespace(ndtr=lambda x: pt.erfc(-x / np.sqrt(2)) / 2, exp=pt.exp, sqrt=pt.sqrt)
# An effect with this many labels is sampled half way between centred and non-centred.
_HALF_CENTRED = 60


def observed_model(data: SystemData, priors: Mapping[str, Any]) -> tuple[pm.Model, dict[str, Any]]:
    """Return the model of the labels alone, and its parameters without their suffix."""
    model, likelihood = data.model, data.model.likelihood
    coords = {dim: list(own) for dim, own in model.coords.items()}
    with pm.Model(coords=coords | {"answer": np.arange(len(model.y))}) as graph:
        variables = _parameters(model, priors)
        labelled = model.labels.answer
        eta = (
            _sum(model.label_terms, variables) + variables["prompt_effect"][model.prompt[labelled]]
        )
        if data.term:
            eta += variables.setdefault("term", data.term.create())
        eta = pm.Deterministic("linear_predictor", eta, dims="answer")
        noise, mixture = likelihood.variances(variables)[0], model.mixture(variables, labelled)
        if likelihood.linear:
            pm.Normal("label", eta, pt.sqrt(noise / model.weight), observed=model.y, dims="answer")
        else:
            chance = likelihood.mean(eta, noise, mixture, _PYTENSOR)
            options = {"logp": _log_fraction, "random": _random_pass, "dims": "answer"}
            pm.CustomDist("label", chance, model.weight, observed=model.y, **options)
        if (contrasts := model.contrasts) is not None:
            names = [name for name in ("rater_effect", "rater_taste") if name in variables]
            effects = pt.concatenate([variables[name].ravel() for name in names])
            slope = likelihood.slope(eta, noise, mixture, _PYTENSOR).mean()
            normal = pm.Normal.dist(slope * (contrasts.design @ effects), contrasts.sd)
            pm.Potential("rater_contrasts", pm.logp(normal, contrasts.value).sum())
    return graph, variables


def build(data: SystemData, priors: Mapping[str, Any]) -> pm.Model:
    """Return that model with each answer's predicted label, and the estimand."""
    graph, variables = observed_model(data, priors)
    model, likelihood = data.model, data.model.likelihood
    with graph:
        dims = label_units.dims(model)
        for name, value in label_units.convert(model, variables, _PYTENSOR).items():
            pm.Deterministic(name, value, dims=dims[name] or None)
        noise, mixture = likelihood.variances(variables)[0], model.mixture(variables)
        eta = _sum(model.terms, variables) + variables["prompt_effect"][model.prompt]
        expected = likelihood.mean(eta, noise, mixture, _PYTENSOR)
        unseen, labelled = likelihood.width**2 * ~model.seen, model.labels.answer
        variance = unseen * likelihood.variance(expected, noise, mixture) + 1e-18
        as_labelled = likelihood.mean(
            graph["linear_predictor"], noise, model.mixture(variables, labelled), _PYTENSOR
        )
        seen = model.y - (as_labelled - expected[labelled])
        if model.missing is not None and mixture is not None:
            level = _times(model.grid.owners, variables["missing_level"])
            jump = likelihood.jump(eta, noise, mixture, _PYTENSOR)
            expected += jump * model.missing.chance_se * level
        mean = likelihood.low + likelihood.width * expected[labelled].set(seen)
        if data.corrects_judges:
            add_scores(data.estimand, *_corrected_judges(model, mean, variance))
        else:
            unseen_variance = variance if unseen.any() else unseen
            add_scores(data.estimand, mean, unseen_variance, model.repeat_variance)
    return graph


def _parameters(model: LabelModel, priors: Mapping[str, Any]) -> dict[str, Any]:
    variables = {}
    for name in model.default_priors:
        stored = model.stored_name(name)
        variables[name] = create(stored, priors[stored], model.parameters[name])
    for name, term in model.label_terms.items():
        if term.spread:
            variables[name] = _random_effect(model, name, term, variables[term.spread])
    counts = np.bincount(model.prompt[model.labels.answer], minlength=len(model.grid.prompts))
    spread = model.likelihood.variances(variables)[1] ** 0.5
    by_prompt = Term(counts[None], ("prompt",))
    variables["prompt_effect"] = _random_effect(model, "prompt_effect", by_prompt, spread)
    if model.missing is not None:
        variables["missing_level"] = pm.Normal("missing_level", dims="system")
    return variables


def _random_effect(model: LabelModel, name: str, term: Term, spread: Any) -> Any:
    """Add effects, partially non-centred by their labels (Papaspiliopoulos et al., 2007)."""
    stored, unit = model.stored_name(name), model.likelihood.sd
    count = np.asarray(term.matrix.sum(axis=0)).reshape([len(model.coords[d]) for d in term.dims])
    sigma = (spread / unit) ** (count / (count + _HALF_CENTRED))
    if name == "taste":
        z = pm.StudentT(f"{stored}_z", nu=model.likelihood.taste_dof, sigma=sigma, dims=term.dims)
    else:
        z = pm.Normal(f"{stored}_z", sigma=sigma, dims=term.dims)
    effect = spread * z / sigma
    if term.shares is not None:
        effect -= (effect * term.shares).sum(axis=-1, keepdims=True)
    return pm.Deterministic(stored, effect, dims=term.dims)


def _times(matrix: Any, vector: Any) -> Any:
    """Multiply a dense or a sparse matrix by a PyTensor vector."""
    if not sparse.issparse(matrix):
        return pt.dot(np.ascontiguousarray(matrix), vector)
    entries = matrix.tocoo()
    return pt.zeros(matrix.shape[0])[entries.row].inc(entries.data * vector[entries.col])


def _sum(terms: Terms, variables: Mapping[str, Any]) -> Any:
    return sum(_times(term.matrix, term.columns(variables[name])) for name, term in terms.items())


def _log_fraction(label: Any, chance: Any, weight: Any) -> Any:
    return weight * log_bernoulli(label, chance, pt)


def _random_pass(chance: Any, weight: Any, rng: Any = None, size: Any = None) -> np.ndarray:
    return 1.0 * rng.binomial(1, chance, size)


def _corrected_judges(model: LabelModel, mean: Any, variance: Any) -> tuple[Any, Any, Any]:
    """Return the three arrays of `same_calibration.CorrectedJudges`, for one draw."""
    judges = JudgeIndex(model)
    level = mean @ judges.share
    spread = ((mean - level) ** 2 + variance) @ judges.share
    gain = judges.gain(mean @ (judges.share * judges.index), spread, pt)
    error_variance = pt.maximum(gain**2 - spread, 1e-18)
    return level + gain * judges.index, np.zeros(len(judges.index)), error_variance
