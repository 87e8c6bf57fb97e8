"""Power analysis: the prompts and labels at which a check would pass, from a pilot fit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from judgebudget.decisions.differences import Difference
from judgebudget.decisions.standings.pair import Pair
from judgebudget.decisions.standings.reruns import run_to_run
from judgebudget.estimand.bootstrap import discordant_variance

# The sizes that are tried, 2% apart. Past the largest, no size would do.
MOST_PROMPTS = 10_000_000
_PROMPTS = np.unique(np.geomspace(10, MOST_PROMPTS, 700).round())
# A person's label is taken to cost as much as this many judged prompts.
_LABEL_COST = 10
# What is more than this many times the pilot is out of reach.
REACH = 10


@dataclass(frozen=True)
class SampleSize:
    """The result of `sample_size`.

    Attributes
    ----------
    prompts : int
        The prompts that both systems are to answer; for verdicts on pairs, the verdicts.
    labels : int
        People's labels in all, half for each system, on answers that the two do not share. It is 0
        for a fit without labels.
    limit : {"prompts", "labels"}
        Which of the two holds more of the pilot's uncertainty.
    more_prompts, more_labels : int
        How many the pilot lacks.
    runs : int or None
        In place of more prompts: so many runs of each system, on the pilot's prompts. It is None
        until some system has two runs, and where reruns cannot do it.
    """

    prompts: int
    labels: int
    limit: str
    more_prompts: int = 0
    more_labels: int = 0
    runs: int | None = None


class Goal(NamedTuple):
    """A truth with so much `room` within its limit is to pass, at this confidence and power."""

    room: float
    power: float
    confidence: float


def by_scaling(difference: Difference, labels: int, goal: Goal) -> SampleSize | None:
    """Scale prompts and labels alike, until the sd is small enough."""
    sd = difference.draws.std()
    prompts = difference.prompts - difference.missing
    factor = ((ndtri(goal.confidence) + ndtri(goal.power)) * sd / max(goal.room, 1e-12)) ** 2
    if prompts * factor > MOST_PROMPTS:
        return None
    sizes = [int(np.ceil(factor * count)) for count in (prompts, labels)]
    limit = "labels" if labels and 2 * difference.labels_sd**2 > sd**2 else "prompts"
    return SampleSize(
        sizes[0], sizes[1], limit, max(sizes[0] - prompts, 0), max(sizes[1] - labels, 0)
    )


class Pilot:
    """What a pilot shows of a pair's difference.

    With P prompts, of which the share `changed` differ, and n labels of each system, its variance
    is

        per_prompt / P + (1 - n / (changed P)) / (n / per_label + prior_precision)

    The prior's precision is what the pilot has beyond its labels', so any prior is honoured.
    """

    def __init__(self, pair: Pair) -> None:
        fit = pair.fit
        grid = pair.fit.grid
        model = pair.fit.data.model
        used = pair.used.any(axis=0)
        estimate = pair.estimate(used, np.random.default_rng(0))
        bootstrap = estimate.bootstrap
        self.prompts = int(used.sum())
        influence = bootstrap.influence(estimate.typical)
        if not pair.unpaired:
            influence = np.diff(influence, axis=1)
        self.increment = pair.discordant_gap(estimate)
        self.density = bootstrap.effective / self.prompts
        # One pseudo-difference keeps a pilot in which hardly any prompt differs from promising
        # much.
        variance = influence.shape[1] * bootstrap.variance(np.concatenate(influence))
        variance = max(variance, (self.increment / bootstrap.effective) ** 2)
        self.per_prompt = variance * self.prompts if fit.data.new_prompts else 0.0

        differing = np.isin(grid.system, pair.rows) & (used & ~pair.same)[grid.prompt]
        answers = grid.identity[differing]
        by_system = np.bincount(
            grid.system[differing], model.is_labelled[answers], len(grid.systems)
        )
        self.labels = by_system[pair.rows] if model.has_reference else np.zeros(2)
        self.changed = float(np.average(~pair.same[used], weights=grid.weight[used]))
        self.per_label = self.prior_precision = 0.0
        if (
            model.has_reference
            and len(answers)
            and (len(model.judges) or not model.is_labelled.all())
        ):
            self.per_label = 2 * self.changed**2 * fit.predictions.label_variance[answers].mean()
            unseen = 1 - model.is_labelled[answers].mean()
            if unseen:
                left = np.diff(estimate.on_grid).var() / unseen
                self.per_label = max(self.per_label, self.labels.min() * left)
                self.prior_precision = max(1 / left - self.labels.min() / self.per_label, 0)

    def label_variance(self, prompts: np.ndarray, labels: float) -> np.ndarray:
        """Return the part of the variance that more labels would remove."""
        if not self.per_label:
            return 0 * prompts
        unseen = np.maximum(1 - labels / (self.changed * prompts), 0)
        return unseen / (labels / self.per_label + self.prior_precision)

    def power(self, prompts: np.ndarray, labels: float, goal: Goal, saved: Any = 0) -> np.ndarray:
        """Return the chance of a pass for each number of prompts, with so many labels a system.

        Further runs have `saved` a part of the variance of a prompt.
        """
        sampling = (self.per_prompt - saved) / prompts + 1e-300
        of_labels = self.label_variance(prompts, labels)
        pseudo = discordant_variance(self.increment, self.density * prompts)
        reach = ndtri(goal.confidence) * np.sqrt(sampling + of_labels + pseudo)
        # A prior narrows the interval, and steadies the estimate too.
        kept = labels / (labels + self.prior_precision * self.per_label + 1e-300)
        return ndtr((goal.room - reach) / np.sqrt(sampling + kept * of_labels))


def for_pair(pair: Pair, goal: Goal) -> SampleSize | None:
    """Return the cheapest run that reaches the goal; None if none does."""
    pilot = Pilot(pair)
    data = pair.fit.data
    have = np.array([pilot.prompts])
    each = max(pilot.labels.min(), 1)
    prompts = _PROMPTS if data.new_prompts else have
    limit = "labels" if pilot.label_variance(have, each) > pilot.per_prompt / have else "prompts"
    # A pilot that is too small only grows, and one that is large enough shrinks in proportion.
    grows = pilot.power(have, each, goal)[0] < goal.power
    factors = np.geomspace(1, 1e6, 280) if grows else np.geomspace(1e-3, 1, 140)
    options = []
    for labels in np.unique(np.ceil(each * factors)) if pilot.per_label else [0]:
        if pilot.per_label:
            least = pilot.prompts * min(labels / each, 1)
        else:
            least = pilot.prompts if grows else 0
        allowed = prompts[
            prompts >= min(max(least, labels and labels / pilot.changed), MOST_PROMPTS)
        ]
        enough = allowed[pilot.power(allowed, labels, goal) >= goal.power]
        if len(enough):
            options.append((enough[0] + 2 * _LABEL_COST * labels, int(enough[0]), int(labels)))
        if options and 2 * _LABEL_COST * labels > min(options)[0]:
            break
    if not options:
        return None
    _, size, each = min(options)
    if data.model.has_reference and not pilot.per_label:  # People label every answer.
        each = int(np.ceil(size * pilot.changed))
    # The sizes that are tried are 2% apart, so one just above the pilot's is the pilot's.
    more_prompts = size - pilot.prompts if size > 1.03 * pilot.prompts else 0
    more_labels = int((each - pilot.labels).clip(0).sum())
    return SampleSize(size, 2 * each, limit, more_prompts, more_labels, _runs(pair, pilot, goal))


def _runs(pair: Pair, pilot: Pilot, goal: Goal) -> int | None:
    """Return the fewest runs of each system that reach the goal, on the pilot's prompts."""
    noise = run_to_run(pair) if pilot.per_prompt else None
    if noise is None:
        return None
    runs = np.arange(1, REACH * noise.runs + 1)
    # What is left is the systems' real difference from prompt to prompt, which is not negative.
    saved = min(noise.now, pilot.per_prompt) - noise.of_one_run / runs
    power = pilot.power(np.array(pilot.prompts), max(pilot.labels.min(), 1), goal, saved)
    return next(iter(runs[power >= goal.power].tolist()), None)
