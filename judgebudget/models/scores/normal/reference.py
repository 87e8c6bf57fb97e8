"""The reference under the normal likelihood, where all is in closed form given the noise."""

import numpy as np

from judgebudget.inference.newton import Derivatives
from judgebudget.models.base import Draws
from judgebudget.models.scores.normal.data import NormalScores
from judgebudget.models.scores.normal.laplace import NormalMarginal
from judgebudget.models.scores.views import GivenLabel, Linearised, Predictors, Views

# Draws of the cells' noise over which the predictors are averaged.
_NOISE_DRAWS = 40


class NormalReference:
    """See `reference_fit.Reference`. The reference's view is in sds of its scores."""

    def __init__(self, data: NormalScores) -> None:
        self.data = data
        self.items = data.labelled
        self.column = int(data.trusted.argmax())
        self.unit = data.units[self.column]
        self.cell = self.items, self.column
        # Each label's variance from noise, at a noise level of 1; see `predictors`.
        self._relative_noise = np.ones(len(self.items))

    def level(self, draws: Draws) -> np.ndarray:
        """Return the reference's offset in units of its view, [draw, 1]."""
        return draws["shared_offset"][:, [self.column]] / self.unit

    def set_level(self, draws: Draws, level: np.ndarray) -> None:
        """Set the reference's offset."""
        for name in ("shared_offset", "judge_offset_free"):
            draws[name][:, [self.column]] = level * self.unit

    def views(self, variables: Draws) -> Views:
        """Return what the other judges say of the labelled items."""
        gap, loading, precision, disagreement = self.data.panel(variables, self.items)
        shared_variance = 1 / (1 + (precision * loading**2).sum(axis=-1))
        u = (shared_variance * (precision * loading * gap).sum(axis=-1))[..., None]
        share = disagreement * precision / self.data.units
        own_variance = disagreement * (1 - disagreement * precision) / self.data.units**2
        of_strangers = Views(
            np.concatenate([u, share * (gap - loading * u)], axis=-1),
            np.concatenate([np.ones_like(u), -share * loading], axis=-1),
            shared_variance,
            np.concatenate([np.zeros_like(u), own_variance * ~self.data.trusted], axis=-1),
        )
        return self.data.views_given_features(of_strangers, variables)

    def given_label(self, variables: Draws, mean: np.ndarray, variance: np.ndarray) -> GivenLabel:
        """Update a normal for the reference's view of the labelled items, [draw, item]."""
        data = self.data
        gap, _, _, disagreement = data.panel(variables, self.items)
        noise = variables["noise_sd"][:, *self.cell] ** 2 / data.cells.calls[self.cell]
        error = (disagreement[..., self.column] + data.rounding[self.cell] + noise) / self.unit**2
        residual = gap[..., self.column] / self.unit - mean
        total = variance + error
        log = -0.5 * (residual**2 / total + np.log(2 * np.pi * total * self.unit**2))
        return GivenLabel(log, variance / total * residual, variance, error / total)

    def linearised(self, variables: Draws, coefs: np.ndarray) -> Linearised:
        """Return the model at the parameters' means."""
        data = self.data
        shape = self.data.cells.calls.shape
        loading = (variables["shared_slope"] * variables["score_spread"][:, None]).mean(axis=0)
        weight = self.unit * coefs[1:] / data.units + data.trusted
        own_variance = (variables["disagreement"] ** 2).mean(axis=0)
        return Linearised(
            np.full(shape[0], self.unit * coefs[0]),
            *(np.full(shape, by_judge) for by_judge in (loading, weight, own_variance)),
        )

    def predictors(self, judges: NormalMarginal, x: np.ndarray) -> Predictors:
        """Return the views of the labelled items at a point of the judges' marginal."""
        points = np.tile(x, (_NOISE_DRAWS, 1))
        variables = judges.named(points)
        noise = judges.draw_noise(x, points, self.items, np.random.default_rng(0))
        variables["noise_sd"] = np.empty((_NOISE_DRAWS, *self.data.cells.calls.shape), np.float32)
        variables["noise_sd"][:, self.items] = noise
        level = np.exp(2 * judges.shared(x).log_noise[self.column])
        mean_square = (noise[..., self.column] ** 2).mean(axis=0)
        self._relative_noise = mean_square / level / self.data.cells.calls[self.cell]
        return self.views(variables).averaged()

    def derivatives(
        self, judges: NormalMarginal, x: np.ndarray, predictors: Predictors
    ) -> Derivatives:
        """Return the labels' log likelihood, its gradient, and its expected Hessian."""
        data = self.data
        column = self.column
        shared = judges.shared(x)
        rows = judges.rows
        at = np.r_[judges.index["shared_coef"], judges.index["judge_coef"]]
        # The mean is linear in x. `by_variance` is the variance's gradient. Both are [item, x].
        by_mean = data.cells.x[self.items] @ judges.linear[rows.coef[column]]
        by_mean += judges.linear[rows.offset[column]]
        by_mean[:, at] = self.unit * predictors.mean
        residual = data.cells.means[self.cell] - by_mean @ x
        half = self.unit**2 * predictors.cov @ x[at]
        disagreement = np.exp(2 * shared.log_disagreement[column])
        noise = np.exp(2 * shared.log_noise[column]) * self._relative_noise
        variance = half @ x[at] + disagreement + noise + data.rounding[self.cell]
        of_noise = judges.linear[rows.log_noise[column]]
        of_residual = judges.linear[rows.log_disagreement[column]]
        by_variance = 2 * np.outer(noise, of_noise) + 2 * disagreement * of_residual
        by_variance[:, at] = 2 * half

        misfit = residual**2 / variance
        by_log_variance = (misfit - 1) / 2
        gradient = (residual / variance) @ by_mean + (by_log_variance / variance) @ by_variance
        information = (by_mean.T / variance) @ by_mean
        information += (by_variance.T / variance**2 / 2) @ by_variance
        # Labels that ask for less variance bound an sd from above. The expected information of a
        # small sd's logarithm is nil, so that bound is in the second derivative of exp alone.
        for part, direction in ((noise, of_noise), (disagreement, of_residual)):
            pull = 4 * (by_log_variance * part / variance).sum()
            information += max(-pull, 0) * np.outer(direction, direction)
        value = -0.5 * (misfit + np.log(variance)).sum()
        return judges.at_point(x, (value, gradient, -information))

    def draw_view(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Draw the reference's view of the labelled items, before their labels."""
        mean, variance = self.data.reference_view(draws, self.items)
        return rng.normal(mean, np.sqrt(variance))

    def move(self, draws: Draws, gain: np.ndarray, with_shared: np.ndarray) -> None:
        """Move the shared score. The judges' deviations are integrated out of the model."""
        draws["shared_score"][:, self.items] += draws["score_spread"][:, None] * with_shared * gain

    def complete(self, draws: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Add the scores and all that follows from them, and return their means and sds."""
        mean, sd = np.empty((2, len(self.data.cells.items)))
        for items in self.data.item_chunks(1):
            given_mean, given_variance = self.data.reference_score(draws, items)
            z = draws["disagreement_z"][:, items]
            draws["score"][:, items] = given_mean + np.sqrt(given_variance) * z
            mean[items] = given_mean.mean(axis=0)
            sd[items] = np.sqrt(given_mean.var(axis=0) + given_variance.mean(axis=0))
        draws |= self.data.summarise(draws)
        return mean, sd
