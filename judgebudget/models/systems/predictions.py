"""Each answer's label, seen or predicted, from draws of the model's parameters.

Draws × answers would not fit in memory, and an estimand needs only weighted sums of labels. The
part of a sum that is linear in the parameters is exact. The bend of the probit is taken on groups
of answers that are alike; small tables have a group for nearly each answer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from judgebudget.estimand.estimand import scale_columns
from judgebudget.models.base import Draws
from judgebudget.models.systems.design import Term, Terms, linear_predictor
from judgebudget.models.systems.grid import one_hot
from judgebudget.models.systems.label_model import LabelModel
from judgebudget.models.systems.likelihoods import Mixture

# Groups times draws, which keeps the bend to a tenth of a second.
_MOST_BENDS = 1_000_000
# Within a group, the linear predictors differ by less than this many probits.
_BIN = 0.3


class LabelPredictions:
    """The `estimand.Predictions` of a `LabelModel`. `draws` are [draw, ...], without suffixes.

    For every answer, labelled or not, the model has `predicted` a label, with the `label_variance`
    given its prompt's effect, and the `marginal_variance` without.
    """

    def __init__(self, model: LabelModel, draws: Draws) -> None:
        self.model, self.draws = model, draws
        likelihood, labelled = model.likelihood, model.labels.answer
        self._means = {name: own.mean(axis=0, dtype=float) for name, own in draws.items()}
        by_prompt = Term(one_hot(model.prompt, len(model.grid.prompts)), ("prompt",))
        self._terms = model.terms | {"prompt_effect": by_prompt}
        # A few hundred draws give a variance well enough to be averaged over prompts.
        some = slice(None, None, 1 + 2 * (len(draws["intercept"]) // 500))
        self._variances = {
            name: self._terms[name].columns(draws[name][some]).var(axis=0).astype(float)
            for name in ("prompt_effect", "cluster_effect", "cluster_taste")
            if name in self._terms
        }
        self.eta = linear_predictor(self._terms, self._means)
        self.noise = float(np.mean(likelihood.variances(draws)[0]))
        unknown = self._variances["prompt_effect"][model.prompt]
        mixture = model.mixture(self._means)
        self._blur = self.noise + unknown
        self._bend: np.ndarray | None = None
        if likelihood.linear:
            expected, slope = self.eta, np.ones(len(self.eta))
            variance = likelihood.variance(expected, self.noise, mixture)
        else:
            expected, slope = self._through_the_link(mixture)
            variance = likelihood.variance(expected, self.noise, mixture) - slope**2 * unknown
        self.predicted = likelihood.low + likelihood.width * expected
        self.label_variance = likelihood.width**2 * variance.clip(0)
        self.variance = self.label_variance * ~model.seen
        self.marginal_variance = self.label_variance + (likelihood.width * slope) ** 2 * unknown
        self.mean_slope = float(likelihood.width * slope.mean())
        self._slope = likelihood.width * slope * ~model.seen
        self.error_variance = model.repeat_variance
        self.mean = self.predicted.copy()
        self.mean[labelled] = model.labels.value - self._nuisance(mixture)
        if (missing := model.missing) is not None and mixture is not None:
            jump = likelihood.width * likelihood.jump(self.eta, self._blur, mixture)
            self._missing = jump * missing.chance_se * ~model.seen

    def _nuisance(self, mixture: Mixture | None) -> Any:
        """Return the part of each label that is due to its raters, biases or a user's term."""
        model, labelled = self.model, self.model.labels.answer
        self._nuisance_terms = dict(model.nuisance)
        if "term" in self.draws:
            self._nuisance_terms["term"] = Term(sparse.eye_array(len(labelled)), ("answer",))
        shift = linear_predictor(self._nuisance_terms, self._means)
        own = mixture and Mixture(mixture.jump[labelled], mixture.chance[labelled])
        halfway, blur = self.eta[labelled] + shift / 2, self._blur[labelled]
        self._nuisance_slope = model.likelihood.width * model.likelihood.slope(halfway, blur, own)
        return self._nuisance_slope * shift

    def _keys(self) -> Iterator[np.ndarray]:
        """Yield what answers of one group share, with the most important first."""
        model, grid = self.model, self.model.grid
        yield (grid.owners @ np.sqrt(np.arange(2, len(grid.systems) + 2))).round(9)
        yield np.floor(self.eta / _BIN)
        if "category_effect" in model.terms:
            yield model.categories[1][model.prompt]
        for own in model.predictors:
            yield 2 * own.missing + (own.values > 0)
        if "cluster_effect" in model.terms:
            yield grid.cluster[model.prompt]

    def _through_the_link(self, mixture: Mixture | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each answer's mean chance and its slope in eta, and keep the groups' bends."""
        likelihood, n_draws = self.model.likelihood, len(self.draws["intercept"])
        group = np.zeros(len(self.eta), np.int64)
        for position, key in enumerate(self._keys()):
            if position > 1 and 2 * (group.max() + 1) * n_draws > _MOST_BENDS:
                break
            code, names = pd.factorize(key)
            finer, found = pd.factorize(group * len(names) + code)
            if position > 1 and len(found) * n_draws > _MOST_BENDS:
                break
            group = finer
        self._member = one_hot(group, int(group.max()) + 1)
        average = scale_columns(self._member, 1 / np.bincount(group)).T.tocsr()
        away = self._linear(self.model.terms, average)
        eta, blur = average @ self.eta, average @ self._blur
        own = mixture and Mixture(average @ mixture.jump, average @ mixture.chance)
        chance = likelihood.mean(eta + away, blur, own)
        mean, blurred = chance.mean(axis=0), blur + away.var(axis=0)
        self._bend = likelihood.width * (chance - mean - likelihood.slope(eta, blurred, own) * away)
        # Answers differ a little from their group's centre, for which a normal eta is close enough.
        skew = mean - likelihood.mean(eta, blurred, own)
        blurred = self._blur + (blurred - blur)[group]
        expected = likelihood.mean(self.eta, blurred, mixture) + skew[group]
        return expected.clip(0, 1), likelihood.slope(self.eta, blurred, mixture)

    def _linear(self, terms: Terms, weights: sparse.csr_array) -> Any:
        """Return centred draws of weighted sums of terms, [draw, sum]."""
        total = np.zeros((len(self.draws["intercept"]), weights.shape[0]))
        for name, term in terms.items() if weights.nnz else ():
            loading = weights @ term.matrix
            loading = loading if term.basis is None else loading @ term.basis
            values = self.draws[name].reshape(len(total), -1)
            if sparse.issparse(loading):
                used = np.flatnonzero(np.bincount(loading.indices, minlength=loading.shape[1]))
                if len(used) < values.shape[1] / 2:
                    loading, values = loading[:, used], values[:, used]
                if loading.nnz > np.prod(loading.shape) / 50:
                    loading = loading.toarray().astype(values.dtype)
            total += values @ loading.T
        return total - total.mean(axis=0)

    def deviations(self, weights: sparse.csr_array) -> np.ndarray:
        """Return centred draws of weighted sums of labels, [draw, sum]."""
        model = self.model
        sloped = scale_columns(weights, self._slope)
        sloped.eliminate_zeros()
        total = self._linear(self._terms, sloped)
        if self._bend is not None:
            total += self._bend @ (scale_columns(weights, ~model.seen) @ self._member).T
        if self._nuisance_terms:
            on_labels = scale_columns(weights[:, model.labels.answer], self._nuisance_slope)
            total -= self._linear(self._nuisance_terms, on_labels)
        if model.missing is not None:
            level = {"missing_level": Term(model.grid.owners, ("system",))}
            total += self._linear(level, scale_columns(weights, self._missing))
        return total

    def cluster_covariance(self, weights: sparse.csr_array) -> np.ndarray:
        """Return the sums' covariance from the unknown effects of prompts and clusters."""
        sloped, cov = scale_columns(weights, self._slope), np.zeros((weights.shape[0],) * 2)
        sloped.eliminate_zeros()
        for name, variance in self._variances.items():
            loading = scale_columns(sloped @ self._terms[name].matrix, np.sqrt(variance))
            loading = loading.toarray() if loading.nnz > np.prod(loading.shape) / 10 else loading
            cov = cov + loading @ loading.T
        return cov
