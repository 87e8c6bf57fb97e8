"""Each item's latent quality, in sds, as either likelihood sees it at a point of its marginal."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from judgebudget.inference.newton import Mode
from judgebudget.models.base import Draws
from judgebudget.models.scores.normal import quadrature as normal_quadrature
from judgebudget.models.scores.normal.laplace import NormalMarginal
from judgebudget.models.scores.ordinal import formulas, quadrature as ordinal_quadrature
from judgebudget.models.scores.ordinal.laplace import OrdinalMarginal, draw_scores

# Items times nodes that are handled at once.
_CHUNK = 2_000_000
# Scores are drawn again with about this many arrays of [draw, item, judge] in use.
_ARRAYS_AT_ONCE = 5
# So many points of the judges' fit, on so many items, give the doubt in the noise to a fifth.
_POINTS, _SOME_ITEMS = 12, 100

# From the mean, [item], and the variance of a normal prior to the posterior's, both [item].
type Update = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]


class Latent(Protocol):
    """What the fit of features asks of a likelihood. x is a point of the judges' marginal."""

    def update(self, x: np.ndarray, items: np.ndarray) -> Update:
        """Return what these items' calls do to a prior on their latent quality."""

    def doubt_in_noise(self, mode: Mode, items: np.ndarray, rng: np.random.Generator) -> float:
        """Return the sd of the log of the factor by which these calls' variance may be off."""

    def read(self, x: np.ndarray, draws: Draws) -> np.ndarray:
        """Return the draws of the latent quality, [draw, item]."""

    def write(
        self,
        x: np.ndarray,
        draws: Draws,
        latent: np.ndarray,
        expected: np.ndarray,
        noise_factor: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Put in new draws of it, and of what the features lead one to expect, and what follows.

        `noise_factor`, [draw], is what features found the calls' variance to be, over that at x.
        """


class NormalLatent:
    """See `Latent`. The latent quality is the shared score, standardised as at x."""

    def __init__(self, judges: NormalMarginal) -> None:
        self.judges = judges
        self.data = judges.data

    def update(self, x: np.ndarray, items: np.ndarray) -> Update:
        """Take each cell's noise at its expected variance, so that the likelihood is normal."""
        shared = self.judges.shared(x)
        sums = [np.empty((2, 0))]
        spread = np.exp(shared.log_spread)
        for block in normal_quadrature.blocks(self.data, items):
            grid = normal_quadrature.ItemNodes(block, shared, self.data.pivot)
            log_mean, log_variance = grid.noise_moments()
            noise = (grid.weight[..., block.item] * np.exp(2 * (log_mean + log_variance))).sum(
                (0, 1)
            )
            error = grid.disagreement + block.rounding + noise / block.calls
            gap = grid.target - grid.slope * (shared.center - self.data.pivot)
            loading = grid.slope * spread
            sums.append(block.total(np.array([loading, gap]) * loading / error))
        precision, pull = np.hstack(sums)

        def updated(mean: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
            left = 1 / (precision + 1 / variance)
            return left * (pull + mean / variance), left

        return updated

    def doubt_in_noise(self, mode: Mode, items: np.ndarray, rng: np.random.Generator) -> float:
        """Take it from the judges' posterior."""
        if not len(items):
            return 0.0
        some = items[:: 1 + len(items) // _SOME_ITEMS]
        log_variances = []
        for x in rng.multivariate_normal(mode.x, mode.cov, _POINTS, method="cholesky"):
            left = self.update(x, some)(np.zeros(len(some)), 1.0)[1]
            log_variances.append(np.log(left / (1 - left)).mean())
        return float(np.std(log_variances, ddof=1))

    def _units(self, x: np.ndarray) -> tuple[float, float]:
        center = x[self.judges.index["score_center"]]
        return float(center), float(np.exp(self.judges.shared(x).log_spread))

    def read(self, x: np.ndarray, draws: Draws) -> np.ndarray:
        """Standardise the shared score."""
        center, spread = self._units(x)
        return (draws["shared_score"] - center) / spread

    def write(
        self,
        x: np.ndarray,
        draws: Draws,
        latent: np.ndarray,
        expected: np.ndarray,
        noise_factor: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Move each score by as much of the shared score's move as its calls leave open."""
        data = self.data
        center, spread = self._units(x)
        if not data.disagree:  # The calls' whole error is then noise.
            level = np.exp(self.judges.shared(x).log_noise.mean()) * np.sqrt(noise_factor)
            draws["noise_sd"] *= (level / draws["noise_level"])[:, None, None]
            draws["noise_level"] = level
        for items in data.item_chunks(1):
            shared_score = center + spread * latent[:, items]
            _, _, precision, disagreement = data.panel(draws, items)
            lever = (1 - disagreement * precision) @ data.weights
            draws["score"][:, items] += lever * (shared_score - draws["shared_score"][:, items])
            draws["shared_score"][:, items] = shared_score
        draws["feature_effect"] = center + spread * expected - draws["score_center"][:, None]


class OrdinalLatent:
    """See `Latent`."""

    def __init__(self, judges: OrdinalMarginal) -> None:
        self.judges = judges
        self.data = judges.data

    def update(self, x: np.ndarray, items: np.ndarray) -> Update:
        """Keep each item's likelihood on the grid."""
        z = self.judges.z
        judges = self.judges.judges(x)
        by_pattern = [np.empty((0, len(z)))]
        pattern = np.empty(len(items), int)
        count = 0
        for block in ordinal_quadrature.blocks(self.data, items):
            by_pattern.append(ordinal_quadrature.PatternNodes(block, judges, z).log_weight)
            pattern[np.searchsorted(items, block.items)] = count + block.pattern
            count += len(block.size)
        log_likelihood = np.vstack(by_pattern) + z**2 / 2

        def updated(mean: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
            first, second = np.empty((2, len(items)))
            for start in range(0, len(items), _CHUNK // len(z)):
                at = slice(start, start + _CHUNK // len(z))
                log = log_likelihood[pattern[at]] - (z - mean[at, None]) ** 2 / (2 * variance)
                weight = np.exp(log - log.max(axis=1, keepdims=True))
                weight /= weight.sum(axis=1, keepdims=True)
                first[at] = weight @ z
                second[at] = weight @ z**2
            return first, np.maximum(second - first**2, 1e-6)

        return updated

    def doubt_in_noise(self, mode: Mode, items: np.ndarray, rng: np.random.Generator) -> float:
        """Return 0: a grade's variance follows from its chance, however alike the grades are."""
        return 0.0

    def read(self, x: np.ndarray, draws: Draws) -> np.ndarray:
        """Return z."""
        return draws["latent"]

    def write(
        self,
        x: np.ndarray,
        draws: Draws,
        latent: np.ndarray,
        expected: np.ndarray,
        noise_factor: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Draw the scores again, as the graph does. A regressed reference's come later."""
        data = self.data
        weights = self.data.column_weights
        all_columns = slice(None)
        draws["latent"] = latent.astype(np.float32)
        draws["feature_effect"] = expected
        if data.regressed:
            return
        for items in data.item_chunks(_ARRAYS_AT_ONCE):
            z = latent[:, items, None]
            seen_by = z
            if data.cells.covariates:
                seen_by = z + data.cells.x[items] @ data.covariate_effects(draws).mT
            before, cell = data.given_counts(draws, seen_by, items, all_columns, np.float32)
            mean = cell.mean @ weights
            shared = before @ weights
            if data.cells.covariates and not data.has_quality_coef:
                corrected = data.given_counts(draws, z, items, all_columns, np.float32)[0] @ weights
                mean = mean + corrected - shared
                shared = corrected
            beta = formulas.beta_parameters(mean, cell.variance @ weights**2)
            score, draws["score_z"][:, items] = draw_scores(data, *beta, rng)
            draws["score"][:, items] = data.on_scale(score)
            draws["shared_score"][:, items] = data.on_scale(shared)
            noise = cell.noise * (data.noise_share[items] if data.agree else 1)
            draws["noise_sd"][:, items] = data.width * np.sqrt(noise)


def latent_of(judges: NormalMarginal | OrdinalMarginal) -> Latent:
    """Return the latent quality of this likelihood."""
    return NormalLatent(judges) if isinstance(judges, NormalMarginal) else OrdinalLatent(judges)
