"""The normal prior of the comparison model's terms, given its hyperparameters."""

from typing import NamedTuple

import numpy as np


class FeatureLink(NamedTuple):
    """The terms at `target`, [item], have the mean `components` @ z[coefs]."""

    target: np.ndarray
    components: np.ndarray
    coefs: np.ndarray


class LatentPrior:
    """A normal prior on z, with independent innovations t ~ Normal(`center`, 1 / `precision`).

    Without a reference t is z. With one, quality is regressed on the judges' views, and its
    innovation is the residual of that regression:

        t[outcome] = z[outcome] - coef @ z[predictors]

    `outcome` holds the positions of quality in z, [item], and `predictors` those of the shared
    view and of each judge's quirks, [predictor, item]. Without a reference it has no rows.
    Each of the `links` takes what the features say from its target's innovation too.
    """

    def __init__(self, size: int, outcome: np.ndarray, predictors: np.ndarray) -> None:
        self.center = np.zeros(size)
        self.precision = np.ones(size)
        self.outcome = outcome
        self.predictors = predictors
        self.coef = np.zeros(len(predictors))
        self.links: list[FeatureLink] = []

    def innovations(self, z: np.ndarray) -> np.ndarray:
        """Return t."""
        t = z.copy()
        t[self.outcome] -= self.coef @ z[self.predictors]
        for target, components, coefs in self.links:
            t[target] -= components @ z[coefs]
        return t

    def terms(self, t: np.ndarray) -> np.ndarray:
        """Return z, which undoes `innovations`."""
        z = t.copy()
        for target, components, coefs in self.links:
            z[target] += components @ t[coefs]
        z[self.outcome] += self.coef @ z[self.predictors]
        return z

    def chain_rule(self, gradient_in_t: np.ndarray) -> np.ndarray:
        """Turn a gradient in t into one in z."""
        gradient = gradient_in_t.copy()
        gradient[self.predictors] -= np.outer(self.coef, gradient_in_t[self.outcome])
        for target, components, coefs in self.links:
            gradient[coefs] -= gradient_in_t[target] @ components
        return gradient

    def value(self, z: np.ndarray) -> float:
        """Return the log density, up to a constant."""
        return float(-0.5 * self.precision @ (self.innovations(z) - self.center) ** 2)

    def gradient(self, z: np.ndarray) -> np.ndarray:
        """Return its gradient."""
        return self.chain_rule(self.precision * (self.center - self.innovations(z)))

    def curvature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, columns and values that sum to the negative Hessian, but for links."""
        at = np.vstack([self.outcome, self.predictors])
        signed = np.r_[1, -self.coef]
        values = np.outer(signed, signed)[..., None] * self.precision[self.outcome]
        rows, columns = np.broadcast_arrays(at[:, None], at[None])
        others = np.delete(np.arange(len(self.center)), self.outcome)
        return (
            np.r_[rows.ravel(), others],
            np.r_[columns.ravel(), others],
            np.r_[values.ravel(), self.precision[others]],
        )

    def _in_innovation(self, link: FeatureLink) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms in a link's innovations, [term, item], and their signed coefficients."""
        if link.target[0] == self.outcome[0]:
            return np.vstack([self.outcome, self.predictors]), np.r_[1, -self.coef]
        return link.target[None], np.ones(1)

    def add_links(self, curvature: np.ndarray) -> None:
        """Add the links' part of the negative Hessian to a matrix."""
        for link in self.links:
            weighted = link.components * self.precision[link.target, None]
            curvature[np.ix_(link.coefs, link.coefs)] += link.components.T @ weighted
            for at, sign in zip(*self._in_innovation(link)):
                curvature[np.ix_(at, link.coefs)] -= sign * weighted
                curvature[np.ix_(link.coefs, at)] -= sign * weighted.T

    def _covariance_without_links(self, cov: np.ndarray) -> np.ndarray:
        at = np.vstack([self.outcome, self.predictors])
        return np.einsum("p,pqi->qi", np.r_[1, -self.coef], cov[at[:, None], at[None]])

    def residual_covariance(self, cov: np.ndarray) -> np.ndarray:
        """Return the residual's covariance with each predictor, [predictor, item].

        `cov` is the posterior covariance of z.
        """
        covariance = self._covariance_without_links(cov)[1:]
        for target, components, coefs in self.links:
            if target[0] == self.outcome[0]:
                covariance -= np.vecdot(cov[self.predictors[..., None], coefs], components)
        return covariance

    def variances(self, cov: np.ndarray) -> np.ndarray:
        """Return the posterior variance of each innovation."""
        variances = np.diag(cov).copy()
        variances[self.outcome] = np.r_[1, -self.coef] @ self._covariance_without_links(cov)
        for link in self.links:
            at, signed = self._in_innovation(link)
            with_terms = np.tensordot(signed, cov[at[..., None], link.coefs], 1)
            with_effect = link.components @ cov[np.ix_(link.coefs, link.coefs)]
            variances[link.target] += np.vecdot(link.components, with_effect - 2 * with_terms)
        return variances
