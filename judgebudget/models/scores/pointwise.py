"""Each cell's log likelihood, with its item's latent quality integrated out.

Given that quality, a cell has too much say in its own prediction for importance sampling to leave
it out (Vehtari et al., 2016). A judge's cell is predicted from the other judges' cells of its
item, and the reference's from all of theirs.
"""

import numpy as np
from scipy.special import logsumexp

from judgebudget.models.base import Draws
from judgebudget.models.scores.data import ScoreData
from judgebudget.models.scores.normal.data import NormalScores
from judgebudget.models.scores.normal.reference import NormalReference
from judgebudget.models.scores.ordinal.data import OrdinalScores
from judgebudget.models.scores.ordinal.quadrature import at_draws, blocks
from judgebudget.models.scores.ordinal.reference import OrdinalReference
from judgebudget.models.scores.reference_fit import Reference
from judgebudget.models.scores.views import coefficients


def log_likelihood(data: ScoreData, draws: Draws) -> np.ndarray:
    """Return the log likelihood of each observed cell, [draw, cell]."""
    if isinstance(data, NormalScores):
        of_means = _with_labels(data, NormalReference(data), draws, _of_means(data, draws))
        return of_means + data.log_likelihood_of_squares(draws)
    assert isinstance(data, OrdinalScores)
    if "term" in draws or data.features:  # The grid over z knows neither.
        return data.log_likelihood_given_latent(draws)
    return _with_labels(data, OrdinalReference(data), draws, _of_counts(data, draws))


def _with_labels(
    data: ScoreData, reference: Reference, draws: Draws, by_cell: np.ndarray
) -> np.ndarray:
    """Fill in the reference's cells."""
    if len(data.labelled):
        mean, variance, _ = reference.views(draws).of_reference(coefficients(draws))
        is_label = data.trusted[data.observed.column]
        by_cell[:, is_label] = reference.given_label(draws, mean, variance).log_likelihood
    return by_cell


def _of_means(data: NormalScores, draws: Draws) -> np.ndarray:
    """Return the normal density of each cell's mean, given the noise."""
    parts = []
    for items in data.item_chunks(1):
        gap, loading, precision, _ = data.panel(draws, items)
        if data.features:
            expected, own_share = data.feature_prior(draws, items)
            gap = gap - loading * expected[..., None]
            loading = loading * own_share[..., None] ** 0.5
        own_precision = precision * loading**2
        own_pull = precision * loading * gap
        of_others = 1 + own_precision.sum(axis=-1, keepdims=True) - own_precision
        mean = loading * (own_pull.sum(axis=-1, keepdims=True) - own_pull) / of_others
        sd = np.sqrt(1 / np.maximum(precision, 1e-300) + loading**2 / of_others)
        seen = data.cells.calls[items] > 0
        z = (gap - mean)[:, seen] / sd[:, seen]
        parts.append(-0.5 * z**2 - np.log(np.sqrt(2 * np.pi) * sd[:, seen]))
    return np.hstack(parts)


def _of_counts(data: OrdinalScores, draws: Draws) -> np.ndarray:
    """Return the probability of each cell's counts: 1 / E[1 / likelihood], given all the cells."""
    seen = data.observed
    position = np.full(data.column_counts.shape[:2], -1)
    position[seen.item, seen.column] = seen.position
    result = np.empty((len(draws["latent"]), len(seen.item)))
    for some, grid in at_draws(data, draws, list(blocks(data, np.unique(seen.item)))):
        block = grid.block
        left_out = -logsumexp(grid.log_weight[:, None] - grid.by_cell[block.cell], axis=-1)
        at = position[block.items]
        result[some, at[at >= 0]] = left_out[block.pattern][at >= 0]
    return result
