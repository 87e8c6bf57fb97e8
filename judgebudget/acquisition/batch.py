"""Choose a batch of pairs, one after another, allowing for those that are already out."""

import math
from dataclasses import dataclass, field

import numpy as np

from judgebudget.acquisition.quality import QualityPosterior, normal_draws
from judgebudget.acquisition.rules import Candidates, Rule, global_rule, round_robin_rule
from judgebudget.posterior.ranks import membership

# A pass over all pairs of this many items takes milliseconds.
_SHORTLIST = 150
# Enough for probabilities of membership to about 0.02.
_DRAWS = 600


@dataclass(frozen=True)
class Pairs:
    """Ordered pairs of forms with their judges, as positions, and a number for each."""

    first: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    second: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    judge: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    value: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    def take(self, which: np.ndarray) -> "Pairs":
        """Return some of the pairs."""
        return Pairs(*(values[which] for values in vars(self).values()))

    def among(self, place: np.ndarray) -> "Pairs":
        """Keep the pairs of some forms. `place` is each form's place among those or -1, [form]."""
        first = place[self.first]
        second = place[self.second]
        inside = (first >= 0) & (second >= 0)
        return Pairs(first[inside], second[inside], self.judge[inside], self.value[inside])

    def table(self, n_judges: int, n_forms: int) -> np.ndarray:
        """Sum the numbers into an array of [judge, first, second]."""
        key = (self.judge * n_forms + self.first) * n_forms + self.second
        return np.bincount(key, self.value, n_judges * n_forms**2).reshape(-1, n_forms, n_forms)


@dataclass(frozen=True)
class PairConstraints:
    """What can be bought.

    A pair costs the mean of its two forms' `costs`, which is [judge, form]. A judge can be asked
    an ordered pair `repeats` times in all, and never one that is `barred`. A judge that is
    `limited` can only be asked the pairs of which some `stock` is left. `capacity` bounds the
    further pairs that a judge may get of each form, [judge, form], and only forms of one `group`
    meet. Unless `exclusive`, a pair that is pending may be asked again.
    """

    costs: np.ndarray
    budget: float
    repeats: np.ndarray
    asked: Pairs
    pending: Pairs = field(default_factory=Pairs)
    barred: Pairs = field(default_factory=Pairs)
    stock: Pairs = field(default_factory=Pairs)
    limited: tuple[int, ...] = ()
    capacity: np.ndarray | None = None
    group: np.ndarray | None = None
    exclusive: bool = True


def choose(
    normal: QualityPosterior,
    constraints: PairConstraints,
    rule: Rule,
    k: int,
    n: int,
    rng: np.random.Generator,
) -> Pairs:
    """Return up to n pairs in random order, none twice for one judge, with their utilities.

    Where groups have tops of their own, each offers its best pairs, and the best offers are taken.
    """
    if normal.group is None:
        return _for_one_top(normal, constraints, rule, k, n, normal.contests[0], rng)
    contests = [rivals for rivals in normal.contests if len(rivals) > k]
    # No group gets much over twice its even part before the verdicts are seen.
    each = min(n, 2 * n // len(contests) + 1)
    offers = [_for_one_top(normal, constraints, rule, k, each, at, rng) for at in contests]
    # An offer counts on those before it, so it is never taken ahead of them.
    utility = np.concatenate([np.minimum.accumulate(offer.value) for offer in offers])
    tie_break = np.repeat(rng.random(len(offers)), [len(offer.value) for offer in offers])
    columns = map(np.concatenate, zip(*(vars(offer).values() for offer in offers)))
    best = Pairs(*columns).take(np.lexsort((tie_break, -utility))[:n])
    price = constraints.costs[best.judge, [best.first, best.second]].mean(axis=0)
    return best.take(price.cumsum() <= constraints.budget)


def _for_one_top(
    normal: QualityPosterior,
    constraints: PairConstraints,
    rule: Rule,
    k: int,
    n: int,
    rivals: np.ndarray,
    rng: np.random.Generator,
) -> Pairs:
    """Among many rivals, consider only those nearest the cut, unless they have no pair left."""
    size = max(_SHORTLIST, math.isqrt(4 * (n + len(constraints.pending.first))))
    while True:
        items = _shortlist(normal, constraints, rule, k, size, rivals, rng)
        if rule is round_robin_rule:
            p_top = np.zeros(len(items))
        else:
            p_top = _membership(normal, items, rivals, k, rng)
        chosen = _choose_among(normal, constraints, rule, n, items, p_top, rng)
        if len(chosen.first) or size >= len(rivals) or constraints.budget < constraints.costs.min():
            return chosen
        size *= 4


def _shortlist(
    normal: QualityPosterior,
    constraints: PairConstraints,
    rule: Rule,
    k: int,
    size: int,
    rivals: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the `size` rivals that the rule is likeliest to ask about."""
    if size >= len(rivals):
        return rivals
    mean = normal.quality[0][rivals]
    sd = np.sqrt(np.diag(normal.quality[1]))[rivals] + 1e-12

    def shown(pairs: Pairs) -> np.ndarray:
        return np.bincount(normal.item_index, _appearances(pairs, len(normal.item_index)))[rivals]

    if rule is round_robin_rule:
        distance = shown(constraints.asked)
    elif rule is global_rule:
        distance = -sd
    else:
        cut = np.partition(mean + sd * rng.standard_normal((8, len(mean))), -k)[:, -k].mean()
        distance = 0.5 * ((mean - cut) / sd) ** 2 - np.log(sd) + 0.5 * shown(constraints.pending)
    return rivals[np.sort(np.lexsort((rng.random(len(mean)), distance))[:size])]


def _appearances(pairs: Pairs, n_forms: int) -> np.ndarray:
    """Count how often each form is shown, [form]."""
    sides = np.concatenate([pairs.first, pairs.second])
    return np.bincount(sides, np.tile(pairs.value, 2), n_forms).astype(float)


def _membership(
    normal: QualityPosterior,
    items: np.ndarray,
    rivals: np.ndarray,
    k: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each of the `items`' probability of being in the top k of the rivals."""
    mean, cov = normal.quality
    draws = normal_draws(mean[items], cov[np.ix_(items, items)], _DRAWS, rng)
    # The items that were left out only help to place the cut, for which their own spread will do.
    spread = np.sqrt(np.diag(cov))
    if len(items) < len(rivals):
        others = np.setdiff1d(rivals, items)
        draws = np.hstack([draws, rng.normal(mean[others], spread[others], (_DRAWS, len(others)))])
    return membership(draws, k)[: len(items)].clip(0, 1)


def _allowed(
    constraints: PairConstraints, forms: np.ndarray, place: np.ndarray, n_asked: np.ndarray
) -> np.ndarray:
    """Mark the ordered pairs of these forms that may be asked, [judge, first, second]."""
    allowed = n_asked < constraints.repeats[:, None, None]
    if constraints.limited:
        limited = list(constraints.limited)
        allowed[limited] &= constraints.stock.among(place).table(*n_asked.shape[:2])[limited] > 0
    barred = constraints.barred.among(place)
    allowed[barred.judge, barred.first, barred.second] = False
    allowed[:, np.arange(len(forms)), np.arange(len(forms))] = False
    if constraints.exclusive:
        pending = constraints.pending.among(place)
        allowed[pending.judge, pending.first, pending.second] = False
        allowed[pending.judge, pending.second, pending.first] = False
    if constraints.group is not None:
        allowed &= constraints.group[forms, None] == constraints.group[forms]
    return allowed


def _choose_among(
    normal: QualityPosterior,
    constraints: PairConstraints,
    rule: Rule,
    n: int,
    items: np.ndarray,
    p_top: np.ndarray,
    rng: np.random.Generator,
) -> Pairs:
    """Take the pairs of highest utility for their price, updating the covariance after each."""
    forms = np.flatnonzero(np.isin(normal.item_index, items))
    place = np.full(len(normal.item_index), -1)
    place[forms] = np.arange(len(forms))
    shape = normal.n_judges, len(forms)
    n_asked = constraints.asked.among(place).table(*shape)
    pending = constraints.pending.among(place)
    allowed = _allowed(constraints, forms, place, n_asked)
    capacity = None if constraints.capacity is None else constraints.capacity[:, forms].copy()
    cost = (constraints.costs[:, forms, None] + constraints.costs[:, None, forms]) / 2
    upper = np.triu(np.ones(allowed.shape[1:], bool))

    seen = _appearances(constraints.asked, len(place))[forms]
    item_index = np.searchsorted(items, normal.item_index[forms])
    state = Candidates(*normal.joint(items, forms), item_index, n_asked, cost, seen, p_top)
    if len(pending.first):
        state.expect(pending.first, pending.second, pending.judge)
    # A large batch is scored afresh a few dozen times, not after each pair.
    per_pass = math.ceil(n / np.clip(2e8 / (shape[0] * shape[1]) ** 3, 8, 100))
    left = constraints.budget
    picks = []
    while n:
        if capacity is not None:
            allowed &= (capacity[:, :, None] > 0) & (capacity[:, None] > 0)
        orders = 1.0 * allowed + allowed.transpose(0, 2, 1)
        value = np.array([rule(state, j) for j in range(shape[0])]) * allowed
        value = (value + value.transpose(0, 2, 1)) / np.maximum(orders, 1) / cost
        # Ties, as at the very start, are broken at random.
        key = value + 1e-9 * np.abs(value) * rng.random(value.shape)
        affordable = np.flatnonzero((orders > 0) & upper & (cost <= left))
        if not len(affordable):
            break
        count = min(per_pass, n, len(affordable))
        best = affordable[np.argpartition(-key.flat[affordable], count - 1)[:count]]
        best = best[np.argsort(-key.flat[best])]
        best = best[np.cumsum(cost.flat[best]) <= left]
        judge, a, b = np.unravel_index(best, allowed.shape)
        swap = ~allowed[judge, a, b] | (allowed[judge, b, a] & (rng.random(len(a)) < 0.5))
        a, b = np.where(swap, b, a), np.where(swap, a, b)
        picks.append((forms[a], forms[b], judge, value.flat[best]))
        left = left - cost.flat[best].sum()
        n = n - len(best)
        allowed[judge, a, b] = allowed[judge, b, a] = False
        n_asked[judge, a, b] += 1
        if capacity is not None:
            np.subtract.at(capacity, (np.tile(judge, 2), np.concatenate([a, b])), 1)
        np.add.at(seen, np.concatenate([a, b]), 1)
        if n:
            state.expect(a, b, judge)
    return Pairs(*map(np.concatenate, zip(*picks)))
