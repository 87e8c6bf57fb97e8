"""What one more call would tell about the systems' scores, and rules that choose by it.

A rule is any callable ``rule(candidates)`` that returns the utility of the next call for each
[judge, system]. The call of highest utility is made, and the candidates then allow for it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class SystemCandidates:
    """What a rule sees.

    Attributes
    ----------
    cost, asked : ndarray
        The price of the next call, and the calls so far or on their way, [judge, system].
    plain_mean : ndarray
        The plain mean of the scores that count, as a share of their range, [system].
    counted : ndarray
        Marks the judges whose scores are what is estimated, [judge].
    fresh : ndarray
        Whether the next call would be such a score for an answer that has none, [judge, system].
    goal : ndarray
        The weights W of the loss trace(W cov), [system, system].
    cov : ndarray
        The covariance of the systems' means over these prompts, [system, system].
    unseen, noise : ndarray
        Each system's answers without a score that counts, and the variance of one, [system].
    gaps : ndarray
        The variance that comes from each judge's missing scores, [judge, system].
    n_prompts : int
    """

    cost: np.ndarray
    asked: np.ndarray
    plain_mean: np.ndarray
    counted: np.ndarray
    fresh: np.ndarray
    goal: np.ndarray
    cov: np.ndarray
    unseen: np.ndarray
    noise: np.ndarray
    gaps: np.ndarray
    n_prompts: int

    def label_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores' covariance with one new label of each system, and its variance."""
        unseen = np.maximum(self.unseen, 1)
        cross = self.cov * self.n_prompts / unseen
        of_mean = np.diag(cross).clip(0) * self.n_prompts / unseen
        # The last unseen answer keeps a trace of noise, since a twin's label may have told all.
        return cross, of_mean + self.noise * (1 + 1e-6 - 1 / unseen) + 1e-300

    def gap_drops(self) -> np.ndarray:
        """Return the drop in `gaps`, which go as 1 / (asked + 1) - 1 / (n_prompts + 1)."""
        left = np.maximum(self.n_prompts - self.asked, 1)
        return self.gaps * np.minimum((self.n_prompts + 1) / ((self.asked + 2) * left), 1)

    def expect(self, judge: int, system: int, fresh: bool) -> None:
        """Shrink the variances by as much as one call will, whatever it says."""
        if fresh:
            cross, variance = self.label_moments()
            self.cov = self.cov - np.outer(cross[:, system], cross[:, system]) / variance[system]
            self.unseen[system] -= 1
        else:
            self.gaps[judge, system] -= self.gap_drops()[judge, system]
        self.asked[judge, system] += 1


def top_goal(draws: np.ndarray, k: int) -> np.ndarray:
    """Return the weights W of the loss trace(W cov), [system, system], from draws, [draw, system].

    The loss sums the variances of the gaps between a system in the top k and one outside, each
    weighted by the gap's normal density at zero.
    """
    mean = draws.mean(axis=0)
    cov = np.cov(draws, rowvar=False)
    inside = np.isin(np.arange(len(mean)), np.argsort(-mean)[:k])
    sd = np.sqrt(np.maximum(np.diag(cov)[:, None] + np.diag(cov) - 2 * cov, 1e-18))
    log = np.where(
        inside[:, None] != inside, -(((mean[:, None] - mean) / sd) ** 2) / 2 - np.log(sd), -np.inf
    )
    # The floor keeps an order among systems that have no chance.
    weight = np.exp(np.maximum(log - log.max(), -25))
    return np.diag(weight.sum(axis=1)) - weight


def value_rule(state: SystemCandidates) -> np.ndarray:
    """Return the drop in trace(W cov) for the price: c' W c / Var(label) for a new label."""
    cross, variance = state.label_moments()
    label = (cross * (state.goal @ cross)).sum(axis=0) / variance
    goal_weight = np.diag(state.goal)
    # A repeat is worth little, and comes after all else.
    least = 1e-9 * goal_weight * state.noise / (1 + state.asked) ** 2
    return (np.where(state.fresh, label, goal_weight * state.gap_drops()) + least) / state.cost


def uniform_rule(state: SystemCandidates) -> np.ndarray:
    """Prefer whatever has been asked least, and then the cheapest."""
    return -state.asked - state.cost / state.cost.max() / 2


def ucb_e_rule(state: SystemCandidates) -> np.ndarray:
    """Return mean + sqrt(1 / n), as in UCB-E (Zhou et al., 2024), for the judges that count."""
    calls = state.asked[state.counted].sum(axis=0)
    bound = state.plain_mean + np.sqrt(1 / np.maximum(calls, 1e-6))
    return np.where(state.counted[:, None], bound - 1e-9 * state.asked, -1)


RULES: dict[str, Callable[[SystemCandidates], np.ndarray]] = {
    "value": value_rule,
    "uniform": uniform_rule,
    "ucb_e": ucb_e_rule,
}
