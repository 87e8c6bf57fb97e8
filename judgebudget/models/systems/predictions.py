"""Each answer's label, seen or drawn, given draws of the model's parameters."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from judgebudget.estimand.estimator import scale_columns
from judgebudget.models.base import Draws
from judgebudget.models.systems.design import LinearTerm, Terms, linear_predictor
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.likelihoods import NUMPY, Mixture

# The shortcut takes answers together whose linear predictors are within this many probits. That
# moves a chance by under 0.001.
_BIN = 0.25
# Random effects that average out over many answers, so that the shortcut needs only their variance.
_AVERAGED = ("prompt_effect", "tries_effect", "cluster_effect", "cluster_taste")


def nuisance_terms(model: LabelModel, variables: Mapping[str, Any]) -> Terms:
    """Return what is in a label but not in the score: raters, biases and a user's term."""
    of_user = {"term": LinearTerm(sparse.eye_array(len(model.y), format="csr"), ("answer",))}
    return model.nuisance | (of_user if "term" in variables else {})


def drawn_labels(
    model: LabelModel,
    variables: Mapping[str, Any],
    answers: np.ndarray,
    z: Any,
    predict: Callable[[Terms, Mapping[str, Any]], Any] = linear_predictor,
    xp: Any = NUMPY,
) -> Any:
    """Return these answers' labels, [..., answer], from one standard normal `z` for each.

    An unseen label is drawn from the likelihood. A seen one is itself, less the nuisance terms. The
    `variables` are draws, or PyTensor's, with the `predict` and the module `xp` that suit them.
    """
    likelihood = model.likelihood
    position = model.label_position[answers]
    eta = predict({n: term.rows(answers) for n, term in model.answer_terms.items()}, variables)
    noise = likelihood.variances(variables)[0][..., None]
    mixture = model.mixture(variables, answers)
    expected = likelihood.mean(eta, noise, mixture, xp)
    seen = model.y[position]
    nuisance = nuisance_terms(model, variables)
    if nuisance:
        shift = predict({n: term.rows(position) for n, term in nuisance.items()}, variables)
        seen = seen - (likelihood.mean(eta + shift, noise, mixture, xp) - expected)
    if model.missing is not None and mixture is not None:
        level = predict({"missing_level": model.missing.level.rows(answers)}, variables)
        expected = expected + likelihood.jump(eta, noise, mixture, xp) * level
    unseen = likelihood.draw(expected, noise, mixture, z, xp)
    return likelihood.low + likelihood.width * xp.where(model.is_labelled[answers], seen, unseen)


class LabelPredictions:
    """The `estimator.Predictions` of a `LabelModel`. `draws` are [draw, ...], without suffixes.

    `repeat_variance` is that of judging a labelled answer again, [answer], where that counts.
    """

    def __init__(self, model: LabelModel, draws: Draws, repeat_variance: np.ndarray) -> None:
        self.model = model
        self.draws = draws
        self._repeat_variance = repeat_variance
        self.n_draws: int = len(draws["intercept"])
        self._is_random = ~model.is_labelled | (repeat_variance > 0)
        self.certain = not (self._is_random.any() or nuisance_terms(model, draws))

    def labels(
        self, draws: np.ndarray, answers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return these draws of these answers' labels, with the posterior's `label_z` if any."""
        if self.certain:
            return np.tile(self.model.labels.value[answers], (len(draws), 1))
        block = slice(draws[0], draws[-1] + 1)
        variables = {name: values[block] for name, values in self.draws.items()}
        if "label_z" in variables:
            z = variables["label_z"][:, self._is_random.cumsum()[answers] - 1]
        else:
            position, distinct = pd.factorize(answers)
            z = rng.standard_normal((len(draws), len(distinct)), np.float32)[:, position]
        labels = drawn_labels(self.model, variables, answers, z)
        again = self._repeat_variance[answers]
        return labels + np.sqrt(again) * z if again.any() else labels

    @cached_property
    def _means(self) -> Draws:
        return {n: v.mean(axis=0, dtype=float) for n, v in self.draws.items() if n != "label_z"}

    @cached_property
    def _eta(self) -> np.ndarray:
        """The posterior mean of each answer's linear predictor."""
        return linear_predictor(self.model.answer_terms, self._means)

    @cached_property
    def _blur(self) -> np.ndarray:
        """The noise variance, plus what is unknown of each answer's prompt and cluster."""
        blur = np.full(len(self._eta), np.mean(self.model.likelihood.variances(self.draws)[0]))
        for name, term in self.model.answer_terms.items():
            if name in _AVERAGED:  # A few hundred draws give a variance that is to be averaged.
                blur += term.matrix @ term.columns(self.draws[name][:400:2]).var(axis=0)
        return blur

    @cached_property
    def predicted(self) -> np.ndarray:
        """About what the model expects of every answer, labelled or not, [answer]."""
        likelihood = self.model.likelihood
        expected = likelihood.mean(self._eta, self._blur, self.model.mixture(self._means))
        return likelihood.low + likelihood.width * expected

    @cached_property
    def mean(self) -> np.ndarray:
        """The label, less its nuisance terms, or else `predicted`, [answer]."""
        labelled = self.model.labels.answer
        mean = self.predicted.copy()
        mean[labelled] = drawn_labels(self.model, self._means, labelled, 0.0)
        return mean

    @cached_property
    def label_variance(self) -> np.ndarray:
        """The variance of any answer's label, given its prompt's effect, [answer]."""
        likelihood = self.model.likelihood
        mixture = self.model.mixture(self._means)
        noise = np.mean(likelihood.variances(self.draws)[0])
        expected = (self.predicted - likelihood.low) / likelihood.width
        variance = likelihood.variance(expected, noise, mixture)
        if not likelihood.linear:  # A part of a pass's variance is that of its unknown chance.
            variance -= likelihood.slope(self._eta, self._blur, mixture) ** 2 * (self._blur - noise)
        return likelihood.width**2 * variance.clip(0)

    @cached_property
    def variance(self) -> np.ndarray:
        """The variance of a drawn label, given the parameters, [answer]."""
        return self.label_variance * ~self.model.is_labelled + self._repeat_variance

    def expected_sums(self, weights: sparse.csr_array) -> np.ndarray:
        """Return weighted sums of each draw's expected labels, [draw, sum], for [sum, answer]."""
        model = self.model
        likelihood = self.model.likelihood
        labelled = self.model.labels.answer
        unseen = scale_columns(weights, ~model.is_labelled)
        on_labels = weights[:, labelled]
        total = on_labels @ model.y + self._sums(unseen, model.answer_terms, slice(None))
        nuisance = nuisance_terms(model, self.draws)
        if nuisance:
            terms = {name: term.rows(labelled) for name, term in model.answer_terms.items()}
            total += self._sums(on_labels, terms, labelled)
            total -= self._sums(on_labels, terms | nuisance, labelled)
        mixture = model.mixture(self._means)
        if mixture and model.missing is not None:
            jump = likelihood.jump(self._eta, self._blur, mixture)
            level = model.missing.level.averaged(scale_columns(unseen, jump))
            total += linear_predictor({"missing_level": level}, self.draws)
        return likelihood.low * weights.sum(axis=1) + likelihood.width * total

    def _sums(self, weights: sparse.csr_array, terms: Terms, answers: Any) -> np.ndarray:
        """Return weighted sums of the likelihood's mean, [draw, sum], over the rows of the terms.

        The rows, which are these `answers`, go through the link in groups that are alike.
        """
        model = self.model
        n_sums = weights.shape[0]
        row = weights.indices
        owner = np.repeat(np.arange(n_sums), np.diff(weights.indptr))
        eta = self._eta if terms is model.answer_terms else linear_predictor(terms, self._means)
        kind = 0
        if not model.likelihood.linear:
            is_shared = np.diff(model.grid.owners.indptr)[answers] > 1
            kind = pd.factorize(2 * np.floor(eta / _BIN) + is_shared)[0][row]
        group, keys = pd.factorize(kind * n_sums + owner)
        size = np.bincount(group, weights.data)
        group_owner = keys % n_sums
        average = sparse.csr_array(
            (weights.data / np.where(size, size, 1)[group], (group, row)), (len(size), len(eta))
        )
        total = np.maximum(np.bincount(group_owner, size, n_sums), 1e-300)
        away = linear_predictor(
            {n: term.averaged(average) for n, term in terms.items() if n not in _AVERAGED},
            self.draws,
        )
        overall = {n: term.averaged(weights) for n, term in terms.items() if n in _AVERAGED}
        away += (linear_predictor(overall, self.draws) / total)[:, group_owner]
        mixture = model.mixture(self._means, answers)
        mixture = mixture and Mixture(average @ mixture.jump, average @ mixture.chance)
        by_group = model.likelihood.mean(
            average @ eta + away - away.mean(axis=0, dtype=float),
            np.where(size, average @ self._blur[answers], 1),  # A group may have no weight.
            mixture,
        )
        return (by_group * size) @ (group_owner[:, None] == np.arange(n_sums))
