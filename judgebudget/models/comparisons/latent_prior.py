"""The normal prior of the comparison model's terms, given its hyperparameters."""

import numpy as np


class LatentPrior:
    """A normal prior on z, with independent innovations t ~ Normal(`center`, 1 / `precision`).

    Without a reference t is z. With one, quality is regressed on the judges' views, and its
    innovation is the residual of that regression:

        t[outcome] = z[outcome] - coef @ z[predictors]

    `outcome` holds the positions of quality in z, [item], and `predictors` those of the shared
    view and of each judge's quirks, [predictor, item]. Without a reference it has no rows.
    """

    def __init__(self, size: int, outcome: np.ndarray, predictors: np.ndarray) -> None:
        self.center, self.precision = np.zeros(size), np.ones(size)
        self.outcome, self.predictors = outcome, predictors
        self.coef = np.zeros(len(predictors))

    def innovations(self, z: np.ndarray) -> np.ndarray:
        """Return t."""
        t = z.copy()
        t[self.outcome] -= self.coef @ z[self.predictors]
        return t

    def terms(self, t: np.ndarray) -> np.ndarray:
        """Return z, which undoes `innovations`."""
        z = t.copy()
        z[self.outcome] += self.coef @ t[self.predictors]
        return z

    def chain_rule(self, gradient_in_t: np.ndarray) -> np.ndarray:
        """Turn a gradient in t into one in z."""
        gradient = gradient_in_t.copy()
        gradient[self.predictors] -= np.outer(self.coef, gradient_in_t[self.outcome])
        return gradient

    def value(self, z: np.ndarray) -> float:
        """Return the log density, up to a constant."""
        return float(-0.5 * self.precision @ (self.innovations(z) - self.center) ** 2)

    def gradient(self, z: np.ndarray) -> np.ndarray:
        """Return its gradient."""
        return self.chain_rule(self.precision * (self.center - self.innovations(z)))

    def curvature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, columns and values whose sums are the negative Hessian."""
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

    def residual_covariance(self, cov: np.ndarray) -> np.ndarray:
        """Return the residual's covariance with quality and each predictor, [1 + predictor, item].

        `cov` is the posterior covariance of z.
        """
        at = np.vstack([self.outcome, self.predictors])
        return np.einsum("p,pqi->qi", np.r_[1, -self.coef], cov[at[:, None], at[None]])

    def variances(self, cov: np.ndarray) -> np.ndarray:
        """Return the posterior variance of each innovation."""
        variances = np.diag(cov).copy()
        variances[self.outcome] = np.r_[1, -self.coef] @ self.residual_covariance(cov)
        return variances
