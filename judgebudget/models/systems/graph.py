"""The system model in PyMC. The fast fit is tested against it."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import sparse

from judgebudget.estimand.bootstrap import PSEUDO_COUNT, Resampling
from judgebudget.models.priors import create
from judgebudget.models.systems import label_units
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.design import LinearTerm, Terms
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.predictions import drawn_labels
from judgebudget.models.systems.same_calibration import JudgeIndex

_PYTENSOR = SimpleNamespace(ndtr=lambda x: pt.erfc(-x / np.sqrt(2)) / 2, exp=pt.exp, where=pt.where)
# An effect with this many labels is sampled half way between centred and non-centred.
_HALF_CENTRED = 60


class NonCentred(Transform):
    """Have the sampler move effect / spread^power (Papaspiliopoulos et al., 2007).

    The variable itself stays the effect, so a posterior holds no second copy of it.
    """

    name = "scaled"
    ndim_supp = 0

    def __init__(self, power: np.ndarray) -> None:
        self.power = power

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Go from the effect to what is sampled. The last of the inputs is the spread."""
        return value / inputs[-1] ** self.power

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Undo `forward`."""
        return value * inputs[-1] ** self.power

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return the log Jacobian of `backward`."""
        return self.power * pt.log(inputs[-1])


def observed_model(data: SystemData, priors: Mapping[str, Any]) -> tuple[pm.Model, dict[str, Any]]:
    """Return the model of the labels alone, and its parameters without their suffix."""
    model = data.model
    likelihood = data.model.likelihood
    labelled = data.model.labels.answer
    coords = {dim: list(names) for dim, names in data.coords.items()}
    with pm.Model(coords=coords | {"answer": np.arange(len(model.y))}) as graph:
        variables = _parameters(model, priors)
        eta = _predict(model.label_terms | model.label_levels, variables)
        if data.term:
            eta += variables.setdefault("term", data.term.create())
        eta = pm.Deterministic("linear_predictor", eta, dims="answer")
        noise = likelihood.variances(variables)[0]
        mixture = model.mixture(variables, labelled)
        mean = likelihood.mean(eta, noise, mixture, _PYTENSOR)
        if likelihood.linear:
            pm.Normal("label", mean, pt.sqrt(noise / model.weight), observed=model.y, dims="answer")
        else:
            _custom_label(model, mean, noise)
        contrasts = model.contrasts
        if contrasts is not None:
            names = [name for name in ("rater_effect", "rater_taste") if name in variables]
            effects = pt.concatenate([variables[name].ravel() for name in names])
            slope = likelihood.slope(eta, noise, mixture, _PYTENSOR).mean()
            expected = slope * (contrasts.design @ effects)
            pm.Normal("rater_contrasts", expected, contrasts.sd, observed=contrasts.value)
    return graph, variables


def build(data: SystemData, priors: Mapping[str, Any]) -> pm.Model:
    """Return that model with a draw of every answer's label, and the estimand."""
    graph, variables = observed_model(data, priors)
    model = data.model
    estimand = data.estimand
    with graph:
        dims = label_units.dims(model)
        for name, value in label_units.convert(model, variables, _PYTENSOR).items():
            pm.Deterministic(name, value, dims=dims[name] or None)
        z = 0.0
        if data.is_random.any():
            z = pm.Normal("label_z", dims="random_answer")[data.is_random.cumsum() - 1]
        answers = np.arange(model.grid.n_answers)
        labels = drawn_labels(model, variables, answers, z, _predict, _PYTENSOR)
        labels += np.sqrt(data.repeat_variance) * z
        if data.corrects_judges:
            judges = JudgeIndex(model)
            level, gain = judges.correction(labels[judges.answers], pt)
            labels = level + gain * judges.index
        values = estimand.values(labels[estimand.answer], pt)
        bootstrap = data.bootstrap
        score = pm.Deterministic("grid_score", bootstrap.mean(values), dims="system")
        if estimand.new_prompts:
            half_dof = bootstrap.dof / 2
            drawn = Resampling(
                pm.Exponential("cluster_weight", 1, dims="weighted_cluster")[None],
                pm.Gamma("pseudo_weight", PSEUDO_COUNT, 1, dims=("side", "system"))[None],
                pm.Gamma("variance_ratio", half_dof, half_dof)[None],
            )
            pseudo = bootstrap.pseudo_prompts(values, estimand.increment, estimand.scale, pt)
            score += bootstrap.error(values, pseudo, drawn, pt)[0]
        pm.Deterministic("system_score", estimand.bounded(score, pt), dims="system")
    return graph


def _parameters(model: LabelModel, priors: Mapping[str, Any]) -> dict[str, Any]:
    variables = {}
    for name in model.default_priors:
        stored = model.stored_name(name)
        variables[name] = create(stored, priors[stored], model.parameters[name])
    for name, term in model.label_terms.items():
        if term.spread:
            variables[name] = _random_effect(model, name, term, variables[term.spread])
    variances = model.likelihood.variances(variables)[1:]
    for (name, term), variance in zip(model.label_levels.items(), variances):
        variables[name] = _random_effect(model, name, term, variance**0.5)
    if model.missing is not None:
        variables["missing_level"] = pm.Normal("missing_level", dims="system")
    return variables


def _random_effect(model: LabelModel, name: str, term: LinearTerm, spread: Any) -> Any:
    """Add effects that are sampled the less centred, the fewer labels they have."""
    count = np.asarray(term.matrix.sum(axis=0)).reshape(model.shape(term.dims))
    transform = NonCentred(_HALF_CENTRED / (count + _HALF_CENTRED))
    options = {"sigma": spread, "dims": term.dims, "default_transform": transform}
    if name == "taste":
        return pm.StudentT(model.stored_name(name), nu=model.likelihood.taste_dof, **options)
    if term.shares is None:
        return pm.Normal(model.stored_name(name), **options)
    raw = pm.Normal(model.stored_name(f"{name}_raw"), **options)
    centred = raw - (raw * term.shares).sum(axis=-1, keepdims=True)
    return pm.Deterministic(model.stored_name(name), centred, dims=term.dims)


def _times(matrix: Any, vector: Any) -> Any:
    """Multiply a dense or a sparse matrix by a PyTensor vector."""
    if not sparse.issparse(matrix):
        return pt.dot(np.ascontiguousarray(matrix), vector)
    entries = matrix.tocoo()
    return pt.zeros(matrix.shape[0])[entries.row].inc(entries.data * vector[entries.col])


def _predict(terms: Terms, variables: Mapping[str, Any]) -> Any:
    return sum(_times(term.matrix, term.columns(variables[name])) for name, term in terms.items())


def _custom_label(model: LabelModel, mean: Any, noise: Any) -> None:
    """Observe the labels through the likelihood's own density and draws."""

    def logp(label: Any, mean: Any, noise: Any) -> Any:
        return model.log_likelihood(mean, label, pt)

    def draw(mean: Any, noise: Any, size: Any) -> Any:
        z = pm.Normal.dist(size=size)
        return pt.cast(model.likelihood.draw(mean, noise, None, z, _PYTENSOR), "float64")

    options = {"logp": logp, "dist": draw, "observed": model.y, "dims": "answer"}
    pm.CustomDist("label", mean, noise, **options)
