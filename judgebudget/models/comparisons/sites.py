"""Each row's likelihood as a normal in its logit, by expectation propagation (Minka, 2001).

The reference gives an item a verdict or two, and a judge who always says the same has huge logits.
The curvature at a mode then makes the posterior far too sure (Kuss and Rasmussen, 2005). A site is
instead the normal that gives the logit the mean and variance that the true likelihood gives it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from judgebudget.models.comparisons.rows import Rows

# All sites move at once, so each takes only this part of its step.
_DAMPING = 0.8
# The nodes reach this many sds: one side of a step keeps the wide tail of its prior.
_REACH = 6
# Nodes are a logit apart at most, which resolves the logistic curve, within these counts.
_FEWEST_NODES, _MOST_NODES = 15, 121
# Nodes times rows that are handled at once.
_CHUNK = 500_000


class Sites(NamedTuple):
    """The log likelihood shift * logit - precision * logit^2 / 2, with both arrays [row]."""

    precision: np.ndarray
    shift: np.ndarray

    @classmethod
    def tangent(cls, rows: Rows, logits: np.ndarray) -> "Sites":
        """Return the sites that have the likelihood's slope and curvature at these logits."""
        p = expit(logits)
        precision = rows.weight * p * (1 - p)
        return cls(precision, rows.wins - rows.weight * p + precision * logits)

    def towards(self, other: "Sites", share: float) -> "Sites":
        """Go a share of the way to other sites. Above 1 that extrapolates."""
        precision = self.precision + share * (other.precision - self.precision)
        shift = self.shift + share * (other.shift - self.shift)
        is_proper = precision > 0
        return Sites(
            np.where(is_proper, precision, other.precision), np.where(is_proper, shift, other.shift)
        )

    def matched(self, rows: Rows, mean: np.ndarray, variance: np.ndarray) -> tuple["Sites", float]:
        """Return better sites, and the furthest that a logit's mean should move, in its sds.

        `mean` and `variance` are those of each row's logit under the present sites.
        """
        variance = variance + 1e-9  # An item that is set against itself may have none.
        sd = np.sqrt(variance)
        count = int(np.clip(2 * _REACH * sd.max(initial=0), _FEWEST_NODES, _MOST_NODES))
        nodes = np.linspace(-_REACH, _REACH, count)[:, None]
        moved, ratio = np.empty((2, len(mean)))
        for start in range(0, len(mean), _CHUNK // count):
            at = slice(start, start + _CHUNK // count)
            logit = mean[at] + sd[at] * nodes
            softplus = np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit)))
            log = (rows.wins[at] - self.shift[at] + self.precision[at] * logit / 2) * logit
            log -= rows.weight[at] * softplus + nodes**2 / 2
            weight = np.exp(log - log.max(axis=0))
            weight /= weight.sum(axis=0)
            moved[at] = nodes[:, 0] @ weight
            ratio[at] = nodes[:, 0] ** 2 @ weight - moved[at] ** 2
        # Dividing by the nodes' own variance leaves a site that is already right as it is.
        ratio /= np.average(nodes**2, weights=np.exp(-(nodes**2) / 2))
        # A sharp likelihood can put all its weight on one node, which would leave no variance.
        gained = _DAMPING * (1 / np.maximum(ratio, 0.1) - 1) / variance
        gained = np.maximum(gained, -self.precision)
        target = mean + _DAMPING * moved * sd
        shift = self.shift + target * gained + (target - mean) / variance
        return Sites(self.precision + gained, shift), float(np.abs(moved).max(initial=0))
