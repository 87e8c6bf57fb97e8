"""The reference under the ordinal likelihood: its view takes the place of z in its own column."""

import numpy as np
from scipy.special import expit, gammaln

from judgebudget.inference.newton import Derivatives
from judgebudget.models.base import Draws
from judgebudget.models.scores.ordinal import formulas
from judgebudget.models.scores.ordinal.data import (
    REFERENCE_DISCRIMINATION,
    OrdinalScores,
    view_spread,
)
from judgebudget.models.scores.ordinal.laplace import OrdinalMarginal, chain_rule, draw_scores
from judgebudget.models.scores.ordinal.quadrature import (
    Judges,
    PatternBlock,
    PatternNodes,
    at_draws,
    blocks,
)
from judgebudget.models.scores.views import GivenLabel, Linearised, Predictors, Views

# The reference's view is integrated over this many of its sds, on at most so many nodes.
_REACH, _MOST_NODES = 4, 65
# The scores are completed with about this many arrays of [draw, item, judge] in use.
_ARRAYS_AT_ONCE = 5


class _LabelNodes(PatternNodes):
    """The labelled items, whose predictor is ``(x + z * direction) @ slopes``.

    With the predictors' covariance C and the slopes w, a direction of C w / sqrt(w' C w) gives it
    the sd sqrt(w' C w), and is the gradient of that too.
    """

    def __init__(
        self, block: PatternBlock, judges: Judges, z: np.ndarray, direction: np.ndarray
    ) -> None:
        self.direction = direction
        super().__init__(block, judges, z)

    def predictor(self) -> np.ndarray:
        slopes = self.judges.slopes[0]
        return (self.block.x @ slopes)[:, None] + np.outer(self.direction @ slopes, self.z)

    def lever(self, cell: np.ndarray, node: np.ndarray) -> np.ndarray:
        return self.block.x[cell] + self.z[node, None] * self.direction[cell]


class OrdinalReference:
    """See `reference_fit.Reference`."""

    unit = 1.0

    def __init__(self, data: OrdinalScores) -> None:
        self.data = data
        self.items = data.labelled
        self.column = int(data.trusted.argmax())
        self.counts = data.counts[self.items, self.column]

    def _nodes(self, sd: np.ndarray) -> np.ndarray:
        """Return standard nodes for a predictor of this sd, as far apart as a cell's calls allow.

        One call tells a logit to within 1.8, the sd of the logistic distribution.
        """
        sharpest = np.sqrt(self.counts.sum(axis=1).max()) / 1.8
        spacing = min(1, 1.5 / np.hypot(1, sharpest * np.quantile(sd, 0.9)))
        return np.linspace(-_REACH, _REACH, min(int(2 * _REACH / spacing) + 1, _MOST_NODES))

    def level(self, draws: Draws) -> np.ndarray:
        """Return the reference's cut points in units of its view, negated, [draw, level - 1]."""
        return -self.data.cuts(draws)[:, self.column] / self.data.slopes(draws)[:, [self.column]]

    def set_level(self, draws: Draws, level: np.ndarray) -> None:
        """Set the `level_logit` that gives these cut points."""
        sd = REFERENCE_DISCRIMINATION * view_spread(draws["shared_coef"], draws["judge_coef"])
        below = expit(-level * REFERENCE_DISCRIMINATION / formulas.stretch(sd)[:, None])
        logit = np.log(formulas.shares(below))
        before = draws["level_logit"][:, self.column]
        # Only differences between the levels' logits count, so their mean is kept.
        logit += (before - logit).mean(axis=1, keepdims=True)
        draws["level_logit"][:, self.column] = logit

    def views(self, variables: Draws) -> Views:
        """Return what the other judges say of the labelled items."""
        data = self.data
        count = len(variables["shared_coef"])
        mean, slope, own_variance = np.zeros((3, count, len(self.items), 1 + len(data.trusted)))
        shared_variance = np.empty((count, len(self.items)))
        scale = data.width / data.units * ~data.trusted
        for draws, grid in at_draws(data, variables, list(blocks(data, self.items))):
            block = grid.block
            weight = grid.weight
            at = draws, np.searchsorted(self.items, block.items)
            cell = formulas.moments(grid.prior + block.counts[:, None], data.levels)
            deviation = cell.mean - grid.prior @ data.levels / grid.concentration[:, None]
            # u and each judge's mean deviation, [pattern, 1 + judge, node].
            given_u = np.insert(deviation[block.cell] * scale[:, None], 0, grid.z, axis=1)
            center = np.vecdot(given_u, weight[:, None])
            given_u -= center[..., None]
            with_u = np.vecdot(given_u, (weight * given_u[:, 0])[:, None])
            variance = with_u[:, 0] + 1e-12
            left = np.vecdot(given_u**2, weight[:, None]) - with_u**2 / variance[:, None]
            left[:, 1:] += np.vecdot(cell.variance[block.cell], weight[:, None]) * scale**2
            mean[at] = center[block.pattern]
            own_variance[at] = left.clip(0)[block.pattern]
            slope[at] = (with_u / variance[:, None])[block.pattern]
            shared_variance[at] = variance[block.pattern]
        of_strangers = Views(mean, slope, shared_variance, own_variance)
        return data.views_given_features(of_strangers, variables)

    def given_label(self, variables: Draws, mean: np.ndarray, variance: np.ndarray) -> GivenLabel:
        """Update a normal for the reference's view of the labelled items, [draw, item]."""
        data = self.data
        sd = np.sqrt(variance + data.residual_sd(variables["residual_spread"])[:, None] ** 2)
        slope = data.slopes(variables)[:, [self.column]]
        nodes = self._nodes(slope * sd)
        # Only the levels that were given count, each between its two cut points.
        item, level = np.nonzero(self.counts)
        starts = np.searchsorted(item, np.arange(len(self.items)))
        cuts = data.cuts(variables)[:, self.column]
        cuts = np.pad(cuts, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
        size = variables["concentration"][:, [self.column]]
        count = self.counts[item, level]
        center = (slope * (mean + data.real_effects(variables, self.items)))[:, item]
        lower, upper, reach = (
            (values / 2).astype(np.float32)
            for values in (
                cuts[:, level] - center,
                cuts[:, level + 1] - center,
                (slope * sd)[:, item],
            )
        )
        is_single = count == 1  # The commonest case needs no gamma function.
        log = np.empty((len(nodes), *mean.shape))
        for at_node, node in zip(log, nodes.tolist()):
            share = (np.tanh(upper - reach * node) - np.tanh(lower - reach * node)).clip(0) / 2
            prior = size * (share + formulas.FLOOR)
            by_level = np.log(prior)
            by_level[:, ~is_single] = formulas.rising(
                prior[:, ~is_single], count[~is_single], gammaln
            )
            at_node[:] = np.add.reduceat(by_level, starts, axis=1) - node**2 / 2
        top = log.max(axis=0)
        weight = np.exp(log - top)
        mass = weight.sum(axis=0)
        first = np.tensordot(nodes**1, weight, 1) / mass
        second = np.tensordot(nodes**2, weight, 1) / mass
        normal = np.exp(-(nodes**2) / 2)
        log_likelihood = top + np.log(mass / normal.sum())
        log_likelihood -= formulas.rising(size, self.counts.sum(axis=1), gammaln)
        left = (second - first**2).clip(1e-3) / np.average(nodes**2, weights=normal)
        return GivenLabel(log_likelihood, sd * first, sd**2, left)

    def linearised(self, variables: Draws, coefs: np.ndarray) -> Linearised:
        """Return the model at each item's typical place on the scale."""
        data = self.data
        slope, own_variance = np.empty((2, *data.cells.calls.shape))
        size = variables["concentration"][:, None]
        for items in data.item_chunks(len(data.levels)):
            item, column = np.meshgrid(items, np.arange(len(data.trusted)), indexing="ij")
            item = item.ravel()
            column = column.ravel()
            prior = data.dirichlet(variables, data.latent(variables, item, column), item, column)
            prior = prior.reshape(len(prior), len(items), -1, len(data.levels))
            below = prior.cumsum(axis=-1)[..., :-1] / size[..., None]
            steepness = (below * (1 - below)) @ np.diff(data.levels) * data.width
            slope[items] = (steepness * data.slopes(variables)[:, None]).mean(axis=0)
            cell = formulas.moments(prior, data.levels)
            own_variance[items] = cell.variance.mean(axis=0) * data.width**2
        of_view = slope[:, self.column]
        weight = np.outer(of_view, coefs[1:] / data.units)
        own_variance[:, self.column] += of_view**2 * np.mean(
            data.residual_sd(variables["residual_spread"]) ** 2
        )
        shared_weight = of_view * coefs[0]
        return Linearised(shared_weight, slope, weight + data.trusted, own_variance)

    def predictors(self, judges: OrdinalMarginal, x: np.ndarray) -> Predictors:
        """Return the views of the labelled items at a point of the judges' marginal."""
        return self.views(judges.named(x[None])).averaged()

    def derivatives(
        self, judges: OrdinalMarginal, x: np.ndarray, predictors: Predictors
    ) -> Derivatives:
        """Return the labels' log likelihood, with its gradient and Hessian in x.

        The Hessian lacks the curvature of the view's sd, whose expected effect is zero.
        """
        index = judges.index
        count = len(self.items)
        n_levels = len(self.data.levels)
        coefs = np.r_[index["shared_coef"], index["judge_coef"]]
        at = np.r_[index["level_logit"][self.column], coefs, index.get("quality_coef", coefs[:0])]
        at = np.r_[at, index["residual_spread"], index["concentration"][self.column]]

        def natural(free: np.ndarray) -> np.ndarray:
            """Map x[at] to the fields of `Judges`. The residual is the last of the predictors."""
            logit, slope, log_spread, log_size = np.split(free, [n_levels, -2, -1], axis=-1)
            sd = view_spread(slope[..., 0], slope[..., 1 : len(coefs)] * ~self.data.trusted)
            cuts = formulas.cut_points(logit, REFERENCE_DISCRIMINATION * sd)
            stretched = np.concatenate([cuts, REFERENCE_DISCRIMINATION * slope], axis=-1)
            spread = np.exp(log_spread)
            return np.concatenate([stretched * formulas.stretch(spread), spread, log_size], axis=-1)

        cuts, slopes, log_size = np.split(natural(x[at][None]), [n_levels - 1, -1], axis=-1)
        covariates = self.data.cells.x[self.items]
        each = np.arange(count)
        mean = np.column_stack([predictors.mean, covariates, np.zeros(count)])
        with_predictor = np.column_stack(
            [
                predictors.cov @ slopes[0, : len(coefs)],
                0 * covariates,
                np.full(count, slopes[0, -1]),
            ]
        )
        sd = np.sqrt(with_predictor @ slopes[0])
        block = PatternBlock(each, each, np.ones(count), each[:, None], 0 * each, self.counts, mean)
        direction = with_predictor / sd[:, None]
        grid = _LabelNodes(block, Judges(cuts, slopes, log_size[:, 0]), self._nodes(sd), direction)
        return chain_rule(grid.derivatives(), natural, x[at][None], np.eye(len(x))[at])

    def draw_view(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Draw the reference's view of the labelled items, before their labels."""
        mean, variance = self.data.reference_view(draws, self.items)
        return mean + np.sqrt(variance) * draws["reference_z"][:, self.items]

    def move(self, draws: Draws, gain: np.ndarray, with_shared: np.ndarray) -> None:
        """Move what the judges share, the unknown part of their deviations, and the residual."""
        own_sd = np.sqrt(self.data.reference_view(draws, self.items)[1])
        draws["latent"][:, self.items] += with_shared * gain
        draws["reference_z"][:, self.items] += own_sd * gain

    def complete(self, draws: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Add the scores and all that follows from them, and return their means and sds."""
        data = self.data
        mean, sd = np.empty((2, len(data.cells.items)))
        draws["reference_view"] = np.empty_like(draws["latent"])
        column = slice(self.column, self.column + 1)
        for items in data.item_chunks(_ARRAYS_AT_ONCE):
            given_u, variance = data.reference_view(draws, items)
            view = given_u + np.sqrt(variance) * draws["reference_z"][:, items]
            z = (view + data.real_effects(draws, items))[..., None]
            expected, cell = data.given_counts(draws, z, items, column, np.float32)
            expected = expected[..., 0]
            cell = formulas.Moments(*(part[..., 0].astype(float) for part in cell))
            beta = formulas.beta_parameters(cell.mean, cell.variance)
            score, draws["score_z"][:, items] = draw_scores(data, *beta, rng)
            draws["reference_view"][:, items] = view
            draws["score"][:, items] = data.on_scale(score)
            draws["shared_score"][:, items] = data.on_scale(expected)
            draws["noise_sd"][:, items, self.column] = data.width * np.sqrt(cell.noise)
            mean[items] = data.on_scale(cell.mean.mean(axis=0))
            sd[items] = data.width * np.sqrt(cell.mean.var(axis=0) + cell.variance.mean(axis=0))
        draws |= data.summarise(draws)
        return mean, sd
