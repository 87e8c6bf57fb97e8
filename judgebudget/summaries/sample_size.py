"""How many prompts and labels a gate needs: a power analysis from a pilot fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from judgebudget.data.checks import finite, one_of, probability
from judgebudget.errors import JudgeBudgetError
from judgebudget.estimand.bootstrap import Clusters, pseudo_variance
from judgebudget.posterior.read import group, one_criterion
from judgebudget.summaries.comparison import check_margin, checked
from judgebudget.summaries.differences import Pair, of_draws
from judgebudget.summaries.system_draws import system_draws
from judgebudget.summaries.system_fit import SystemFit

# The sizes that are tried, 2% apart. Past the largest, no size would do.
_PROMPTS = np.unique(np.geomspace(10, 10_000_000, 700).round())
# A person's label is taken to cost as much as this many judged prompts.
_LABEL_COST = 10
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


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
    """

    prompts: int
    labels: int
    limit: str
    more_prompts: int = 0
    more_labels: int = 0


def sample_size(
    posterior: xr.DataTree,
    new: str,
    old: str,
    margin: float = 0.0,
    difference: float = 0.0,
    power: float = 0.8,
    confidence: float = 0.95,
    *,
    criterion: str | None = None,
) -> SampleSize:
    """Say how large a run must be for a gate to pass it, from a pilot.

    The variance of the difference is a / prompts + b / labels, with a and b from the pilot. Partial
    pooling shrinks the labels' part, which is allowed for, assuming that the judges favour neither
    system. Where both must grow, a label is taken to cost as much as ten judged prompts.

    Parameters
    ----------
    posterior : DataTree
        The pilot, as for `compare_systems`.
    new, old : str
    margin : float
    difference : float
        The true score of the new system less that of the old.
    power : float
        The chance of a pass that is wanted.
    confidence : float
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    SampleSize

    Raises
    ------
    JudgeBudgetError
        If no size would do, as when the difference is at the margin or beyond it.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> size = jb.sample_size(posterior, "new", "old", margin=0.05)
    """
    checked(new, old, margin, confidence)
    if probability(power, "power") < 0.5:
        raise JudgeBudgetError(f"power must be 0.5 or more, such as 0.8, not {power}.")
    posterior = one_criterion(posterior, criterion)
    scores = system_draws(posterior)
    check_margin(margin, scores.attrs["scale"])
    new, old = (one_of(str(name), "system", scores) for name in (new, old))
    room = float(margin) + scores.attrs["sign"] * finite(difference, "difference")
    if room <= 1e-12:
        raise JudgeBudgetError(
            f"No size would do: a difference of {difference:g} is not within a margin of "
            f"{margin:g}, so a pass would be an error. Give a larger margin."
        )
    if (fit := SystemFit.of(posterior)) is not None:
        size = for_pair(Pair(fit, new, old), room, float(power), float(confidence))
    else:
        sd = float(of_draws(scores, new, old).draws.std())
        size = by_scaling(verdict_count(posterior), 0, sd, 0, room, float(power), float(confidence))
    if size is None:
        raise JudgeBudgetError(
            f"No size would do: {room:g} of room within the margin is too little to show with up "
            f"to {_PROMPTS[-1]:,.0f} prompts. Give a larger margin."
        )
    return size


def verdict_count(posterior: xr.DataTree) -> int:
    """Return the number of verdicts behind a fit to pairs."""
    if "row_count" not in (data := group(posterior, "constant_data")):
        raise JudgeBudgetError("A sample size needs a whole fit of SystemModel or BradleyTerry.")
    return int(data["row_count"].sum())


def by_scaling(
    prompts: int,
    labels: int,
    sd: float,
    labels_sd: float,
    room: float,
    power: float,
    confidence: float,
) -> SampleSize | None:
    """Scale prompts and labels alike, until the `sd`, with its `labels_sd`, is small enough."""
    factor = ((ndtri(confidence) + ndtri(power)) * sd / max(room, 1e-12)) ** 2
    if prompts * factor > _PROMPTS[-1]:
        return None
    sizes = [int(np.ceil(factor * own)) for own in (prompts, labels)]
    limit = "labels" if labels and 2 * labels_sd**2 > sd**2 else "prompts"
    return SampleSize(
        sizes[0], sizes[1], limit, max(sizes[0] - prompts, 0), max(sizes[1] - labels, 0)
    )


class _Pilot(NamedTuple):
    """What a pilot shows of a pair's difference.

    `per_prompt` is a, and `per_label` the variance that one label of each system leaves. A share
    `changed` of the answers differ. `taste_variances` are prior draws of the variance of the
    judges' error in the difference, and `density` is the number of independent prompts in a prompt.
    """

    per_prompt: float
    per_label: float
    changed: float
    taste_variances: np.ndarray
    step: float
    density: float

    def label_error(self, labels: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and variance of the judges' error, at each node."""
        if not self.per_label:
            return 0 * _NODES, 0 * _NODES
        noise, prior = self.per_label / max(labels, 1e-9), self.taste_variances
        seen = np.sqrt(noise) * _NODES[:, None]
        weight = np.exp(-(seen**2) / (prior + noise) / 2) / np.sqrt(prior + noise)
        weight /= weight.sum(axis=1, keepdims=True)
        kept = prior / (prior + noise)
        mean = (weight * kept * seen).sum(axis=1)
        return mean, (weight * (kept * noise + (kept * seen) ** 2)).sum(axis=1) - mean**2

    def power(
        self, prompts: np.ndarray, labels: float, room: float, confidence: float
    ) -> np.ndarray:
        """Return the chance of a pass for each number of prompts, with so many labels a system."""
        mean, variance = self.label_error(labels)
        sampling = self.per_prompt / prompts[:, None] + 1e-300
        pseudo = pseudo_variance(self.step, self.density * prompts[:, None])
        reach = ndtri(confidence) * np.sqrt(sampling + pseudo + variance)
        return ndtr((room + mean - reach) / np.sqrt(sampling)) @ _WEIGHTS


def _pilot(pair: Pair) -> tuple[_Pilot, np.ndarray]:
    """Return the pilot's variances, and the labels of each system's own answers."""
    fit, grid, model = pair.fit, pair.fit.grid, pair.fit.data.model
    estimand, used = fit.data.estimand, pair.used.any(axis=0)
    weight = grid.weight[used] / grid.weight[used].sum()
    clusters = Clusters(np.tile(weight, (2, 1)), grid.cluster[used])
    values = fit.estimator.values[pair.rows][:, used]
    influence = clusters.bootstrap(values, estimand.step, None).influence / len(clusters.share)
    variance = (influence**2).sum() if pair.unpaired else (np.subtract(*influence.T) ** 2).sum()
    own = np.isin(grid.system, pair.rows) & (used & ~pair.same)[grid.prompt]
    labels = np.bincount(grid.system[own], model.seen[grid.identity[own]], len(grid.systems))
    changed, per_label, tastes = float(weight @ ~pair.same[used]), 0.0, np.empty(0)
    if model.anchored and own.any() and (len(model.judges) or not model.seen.all()):
        answers = grid.identity[own]
        noise = 2 * changed**2 * fit.predictions.marginal_variance[answers].mean()
        # The bootstrap has seen the noise of the answers that have labels, which counts apart.
        variance -= noise * model.seen[answers].mean() / (changed * used.sum())
        per_label, tastes = noise, changed**2 * _taste_variances(fit)
    # One pseudo-difference keeps a pilot in which hardly any prompt differs from promising too
    # much.
    variance = max(variance, (estimand.step / clusters.effective) ** 2) * estimand.new_prompts
    density = clusters.effective / used.sum()
    step = estimand.step * estimand.new_prompts
    pilot = _Pilot(variance * used.sum(), per_label, changed, tastes, step, density)
    return pilot, labels[pair.rows] * model.anchored


def _taste_variances(fit: SystemFit) -> np.ndarray:
    """Draw the variance of the gap between two tastes from its prior, in the labels' units."""
    model, rng = fit.data.model, np.random.default_rng(0)
    prior, dof = model.default_priors["taste_spread"].parameters, model.likelihood.taste_dof
    spread = prior["sigma"] * rng.standard_t(prior["nu"], 400) * fit.predictions.mean_slope
    return spread**2 * (dof / rng.chisquare(dof, (2, 400))).sum(axis=0)


def for_pair(pair: Pair, room: float, power: float, confidence: float) -> SampleSize | None:
    """Return the size at which a true difference with this much room is shown; None if none is."""
    data, have = pair.fit.data, int(pair.used.any(axis=0).sum())
    if data.corrects_judges:
        found = pair.on_slice(pair.used.any(axis=0), np.random.default_rng(0))
        sizes = have, int(data.model.seen.sum()), found.draws.std(), found.labels_sd
        return by_scaling(*sizes, room, power, confidence)
    pilot, labelled = _pilot(pair)
    each = max(labelled.min(), 1)
    prompts = _PROMPTS if data.new_prompts else np.array([have])
    of_labels = pilot.label_error(each)[1] @ _WEIGHTS
    limit = "labels" if of_labels > pilot.per_prompt / have else "prompts"
    # A pilot that is too small only grows, and one that is large enough shrinks in proportion.
    grows = pilot.power(np.array([have]), each, room, confidence)[0] < power
    factors = np.geomspace(1, 1e6, 280) if grows else np.geomspace(1e-3, 1, 140)
    options = []
    for labels in np.unique(np.ceil(each * factors)) if pilot.per_label else [0]:
        least = have * min(labels / each, 1) if pilot.per_label else have * grows
        allowed = prompts[prompts >= min(max(least, labels / pilot.changed if labels else 0), 1e7)]
        if len(enough := allowed[pilot.power(allowed, labels, room, confidence) >= power]):
            options.append((enough[0] + 2 * _LABEL_COST * labels, int(enough[0]), int(labels)))
        if options and 2 * _LABEL_COST * labels > min(options)[0]:
            break
    if not options:
        return None
    _, size, each = min(options)
    if data.model.anchored and not pilot.per_label:  # People label every answer.
        each = int(np.ceil(size * pilot.changed))
    more = int((each - labelled).clip(0).sum())
    return SampleSize(size, 2 * each, limit, max(size - have, 0) * (size > 1.03 * have), more)
