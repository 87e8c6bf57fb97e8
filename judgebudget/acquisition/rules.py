"""Score every candidate pair for one judge. Choosing among them is the job of `batch`.

A rule is any callable ``rule(candidates, judge)`` that returns the utility of each ordered pair of
forms, [first, second]. Pairs are then chosen by utility over price.

The boundary and global rules are those of Xu, Zeng, Paisley and Zhao (arXiv 2607.02104).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, ndtri

from judgebudget.io.checks import one_of

type Rule = Callable[["Candidates", int], np.ndarray]


@dataclass
class Candidates:
    """What a rule sees: the items and forms on offer, as positions, and what is known of them.

    Attributes
    ----------
    mean, cov : ndarray
        One joint normal: the items' qualities, then for each judge its view of each form and its
        position bias. `views` says where those are.
    item_index : ndarray
        Each form's item, [form].
    asked, cost : ndarray
        How often each ordered pair was asked, and its price, [judge, first, second].
    seen : ndarray
        How often each form was shown, [form].
    p_top : ndarray
        Each item's probability of being in the top k before this batch, [item].
    """

    mean: np.ndarray
    cov: np.ndarray
    item_index: np.ndarray
    asked: np.ndarray
    cost: np.ndarray
    seen: np.ndarray
    p_top: np.ndarray

    def views(self, judge: int) -> tuple[slice, int]:
        """Return where a judge's views of the forms are, and where its position bias is."""
        start = len(self.p_top) + judge * (len(self.item_index) + 1)
        return slice(start, start + len(self.item_index)), start + len(self.item_index)

    def logits(self, judge: int) -> np.ndarray:
        """Return the mean logit of every ordered pair."""
        views, position = self.views(judge)
        return self.mean[views, None] - self.mean[views] + self.mean[position]

    def expect(self, first: np.ndarray, second: np.ndarray, judge: np.ndarray) -> None:
        """Shrink the covariance by as much as verdicts on these pairs will, whatever they say."""
        start = len(self.p_top) + judge * (len(self.item_index) + 1)
        columns = np.array([start + first, start + second, start + len(self.item_index)])
        signs = [1, -1, 1]
        weight = _bernoulli_variance(signs @ self.mean[columns])
        if len(first) == 1:
            cross = signs @ self.cov[columns[:, 0]]
            self.cov -= np.outer(cross, cross * weight / (1 + weight * (signs @ cross[columns])))
            return
        information = np.zeros_like(self.cov)
        for column, sign in zip(columns, signs):
            np.add.at(information, (column, columns), sign * np.outer(signs, weight))
        self.cov = np.linalg.solve(np.eye(len(self.cov)) + self.cov @ information, self.cov)


def _bernoulli_variance(logit: np.ndarray) -> np.ndarray:
    odds = np.exp(-np.abs(logit))
    return odds / (1 + odds) ** 2


def _of_pairs(matrix: np.ndarray, views: slice, position: int) -> np.ndarray:
    """Return d' M d for the contrast d of every ordered pair."""
    view_variance = np.diag(matrix)[views]
    cross = 2 * matrix[views, position]
    first = view_variance + cross + matrix[position, position]
    return first[:, None] + (view_variance - cross) - 2 * matrix[views, views]


def global_rule(state: Candidates, judge: int) -> np.ndarray:
    """Return p (1 - p) Var(quality_i - quality_j), [first, second].

    p is the probability that the first wins, with the judge's biases.
    """
    cov = state.cov[np.ix_(state.item_index, state.item_index)]
    variances = np.diag(cov)
    return _bernoulli_variance(state.logits(judge)) * (variances[:, None] + variances - 2 * cov)


def boundary_rule(state: Candidates, judge: int) -> np.ndarray:
    """Return the global rule times H(p_i) + H(p_j), [first, second].

    H is the binary entropy, and p_i the probability that item i is in the top k.
    """
    # The small constant orders pairs by the global rule once the draws agree on the top k.
    entropy = (entr(state.p_top) + entr(1 - state.p_top))[state.item_index] + 1e-9
    return global_rule(state, judge) * (entropy[:, None] + entropy)


def value_rule(state: Candidates, judge: int) -> np.ndarray:
    """Return the rise in the expected number of correct members that one verdict brings.

    To first order that is the drop in Var(quality - cut), over its sd, times the normal density
    at the item's probability of membership, summed over items:

        sum_i density_i / (2 sd_i) * Cov(quality_i - cut, logit)^2 * w / (1 + w Var(logit))

    where w = p(1 - p) is the information in one verdict. 0.2 is 1 / (2 sqrt(2 pi)).
    """
    n = len(state.p_top)
    views, position = state.views(judge)
    judge_terms = slice(views.start, position + 1)
    quality = state.cov[:n, :n]
    density = np.exp(-0.5 * ndtri(state.p_top.clip(1e-5, 1 - 1e-5)) ** 2)
    # The cut moves with the items that are likely to be at it.
    at_cut = density / np.sqrt(np.diag(quality) + 1e-12)
    at_cut /= at_cut.sum()
    with_cut = quality @ at_cut
    sd = np.sqrt(np.maximum(np.diag(quality) - 2 * with_cut + at_cut @ with_cut, 1e-12))
    cross = state.cov[:n, judge_terms] - at_cut @ state.cov[:n, judge_terms]
    size = len(state.item_index)
    drop = _of_pairs((cross.T * (0.2 * density / sd)) @ cross, slice(size), size)
    weight = _bernoulli_variance(state.logits(judge))
    return drop * weight / (1 + weight * _of_pairs(state.cov, views, position))


def round_robin_rule(state: Candidates, judge: int) -> np.ndarray:
    """Prefer the least asked pair, then the least shown forms, then the cheapest judge."""
    n_asked = state.asked.sum(axis=0)
    cost = state.cost[judge]
    seen = state.seen
    tie_break = (seen[:, None] + seen + cost / state.cost.max()) / (2 * seen.max() + 2)
    return -(n_asked + n_asked.T + tie_break) * cost


RULES: dict[str, Rule] = {
    "value": value_rule,
    "boundary": boundary_rule,
    "global": global_rule,
    "round_robin": round_robin_rule,
}


def as_rule(rule: str | Rule) -> Rule:
    """Return the rule that a name stands for, or the user's own."""
    return rule if callable(rule) else RULES[one_of(rule, "rule", RULES)]
