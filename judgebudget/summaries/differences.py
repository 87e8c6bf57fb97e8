"""The difference between two systems, on the prompts that both answered, and what limits it."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import stats

from judgebudget.data.measures import is_spent
from judgebudget.errors import listing
from judgebudget.estimand.bootstrap import Clusters, discordance
from judgebudget.summaries.system_fit import SystemFit

# Enough draws to give a tail probability of 0.05 to within 0.004.
DRAWS = 4000
# Systems that share less than this part of the smaller one's prompts are compared unpaired.
LEAST_OVERLAP = 0.2
# Stored draws are held to the scale. With more than this share at its ends, they are made anew.
_MOST_CLIPPED = 0.01
# The new system has clearly more failed calls if a sign test says so at this level.
_MORE_FAILURES = 0.05
# The same for copies that score differently. A judge who merely varies trips it once in a hundred.
_JUDGED_AGAIN = 0.01


@dataclass(frozen=True)
class Difference:
    """Draws of new less old, and the point estimates of the two.

    `sign` is -1 where lower is better. `worst` are the draws with the new system's failed calls
    scored at their worst, where a pass must survive that. `missing` of the `prompts` have a score
    for only one system, or failed. An `obstacle` is a reason why there can be no verdict, and a
    `hold` one why there can be no pass.
    `dof` are the degrees of freedom of the sampling error, and `labels_sd` is the sd without it.
    """

    draws: np.ndarray
    new: float
    old: float
    sign: int = 1
    notes: list[str] = field(default_factory=list)
    worst: np.ndarray | None = None
    missing: int = 0
    prompts: int = 0
    obstacle: str | None = None
    hold: str | None = None
    dof: float = np.inf
    labels_sd: float = 0.0

    @property
    def gain(self) -> np.ndarray:
        """Draws of how much better the new system is."""
        return (self.sign * self.draws).round(12)

    @property
    def cautious_gain(self) -> np.ndarray:
        """The draws on which a pass rests."""
        return self.gain if self.worst is None else (self.sign * self.worst).round(12)

    def verdict(self, margin: float, confidence: float) -> str:
        """Return the first verdict that the draws support at this confidence."""
        claims = {
            "better": (self.cautious_gain > 0) & (not self.hold),
            "no_worse": (self.cautious_gain > -margin) & (not self.hold),
            "worse": self.gain < -margin,
        }
        found = (name for name, holds in claims.items() if holds.mean() >= confidence)
        return "undecided" if self.obstacle else next(found, "undecided")


def of_draws(scores: pd.DataFrame, new: str, old: str) -> Difference:
    """Return the difference of two columns of `system_draws`."""
    point = scores.attrs["estimate"]
    draws = (scores[new] - scores[old]).to_numpy()
    return Difference(draws, point[new], point[old], scores.attrs["sign"])


class Pair:
    """A new and an old system of one fit. All masks are [prompt]."""

    def __init__(self, fit: SystemFit, new: str, old: str) -> None:
        self.fit, self.names = fit, (new, old)
        self.rows = [fit.position(new), fit.position(old)]
        grid = fit.grid
        self.same = np.equal(*fit.answers[self.rows])
        # A shared answer is a difference of zero, scored or not.
        self.covered = (fit.covered[self.rows] | self.same) & (grid.weight > 0)
        self.common = self.covered.all(axis=0)
        self.answered = grid.by_cell(grid.answered)[self.rows].any(axis=0) & (grid.weight > 0)
        self.unpaired = self.common.sum() < max(LEAST_OVERLAP * self.covered.sum(axis=1).min(), 1)

    @property
    def complete(self) -> bool:
        """Whether both systems have a score on every prompt of the fit."""
        return bool((self.common | (self.fit.grid.weight == 0)).all())

    @property
    def labelled(self) -> bool:
        """Whether people have labelled answers of both."""
        model = self.fit.data.model
        return model.anchored and (model.grid.owners.T @ (1.0 * model.seen))[self.rows].all()

    def has_both(self, prompts: np.ndarray) -> bool:
        """Tell whether there is anything to compare on these prompts."""
        return bool((self.used & prompts).any(axis=1).all())

    @property
    def used(self) -> np.ndarray:
        """Marks the prompts on which each of the two is estimated, [2, prompt]."""
        return self.covered if self.unpaired else np.array([self.common] * 2)

    def on_slice(self, prompts: np.ndarray, rng: np.random.Generator) -> Difference:
        """Estimate the difference on some prompts, with nothing said of holes."""
        fit, used = self.fit, self.used & prompts
        used[~used.any(axis=1)] = True  # A system with no score at all is known through its prior.
        order = np.argsort(self.rows)
        estimate = fit.estimator.estimate(rng, sorted(self.rows), used[order], DRAWS)
        draws = np.subtract(*estimate.unbounded.T[order])
        new, old = estimate.mean[order].clip(*fit.data.estimand.scale or (-np.inf, np.inf))
        sign, count = -1 if fit.data.lower_is_better else 1, int(used.any(axis=0).sum())
        return Difference(
            draws,
            float(new),
            float(old),
            sign,
            prompts=count,
            dof=estimate.dof,
            labels_sd=float(np.diff(estimate.expected).std()),
        )

    def overall(
        self,
        rng: np.random.Generator,
        scores: pd.DataFrame | None = None,
        accept: Collection[str] = (),
    ) -> Difference:
        """Return the difference with all that limits it. `scores` are the fit's own draws."""
        grid = self.fit.grid
        if scores is not None and self.complete and self._serve(scores):
            found = of_draws(scores, *self.names)
        else:
            if scores is not None:
                self.fit.refuse_edited(scores)
            found = self.on_slice(np.ones(len(grid.prompts), bool), rng)
        # These pseudo-counts guard a pass. A slice can only veto, and has none.
        weight, estimand = grid.weight * self.used.any(axis=0), self.fit.data.estimand
        clusters = Clusters(weight[None] / weight.sum(), grid.cluster)
        added = discordance(estimand.step, clusters.effective, len(found.draws), rng)
        found = replace(found, draws=found.draws + added * estimand.new_prompts)
        found = replace(found, dof=min(found.dof, clusters.dof))
        worst, failure_notes = self._failures(found)
        obstacle, judge_notes = self._judges()
        hold, drift_notes = self._judged_again(found.sign, accept)
        return replace(
            found,
            notes=self._holes() + failure_notes + judge_notes + drift_notes,
            hold=hold,
            worst=worst,
            missing=int((self.answered & ~self.common).sum()),
            prompts=int(self.answered.sum()),
            obstacle=obstacle,
        )

    def _serve(self, scores: pd.DataFrame) -> bool:
        """Tell whether a fit's own draws are enough, and clear enough of the scale's ends."""
        ends = () if scores.attrs["scale"] is None else scores.attrs["scale"]
        clipped = np.isin(scores[list(self.names)], ends).mean()
        return bool(
            scores.attrs["edited"] or (len(scores) >= DRAWS / 4 and clipped < _MOST_CLIPPED)
        )

    def _holes(self) -> list[str]:
        new, old = (listing([name]) for name in self.names)
        own, common, total = self.covered.sum(axis=1), self.common.sum(), self.answered.sum()
        if self.unpaired:
            return [
                f"{new} and {old} have scores for {own[0]:,} and {own[1]:,} prompts, of which "
                f"{common:,} are the same. They are compared unpaired, assuming that their "
                "prompts are equally hard."
            ]
        if common == total:
            return []
        return [
            f"{new} has a score for {own[0]:,} of {total:,} prompts, and {old} for {own[1]:,}. The "
            f"difference is for the {common:,} that both have, and may not hold for the others."
        ]

    def _failures(self, found: Difference) -> tuple[np.ndarray | None, list[str]]:
        """Return the draws at the worst, if the new system clearly fails more, and say so."""
        data, grid = self.fit.data, self.fit.grid
        lost = data.failed & (data.scored | (data.failed_as is None))
        if not lost.any():
            return None, []
        share = (np.bincount(grid.cell, lost) / np.bincount(grid.cell)).reshape(data.estimand.shape)
        new, old = share[self.rows] * ~self.same
        more, fewer = int((new > old).sum()), int((new < old).sum())
        if stats.binom.sf(more - 1, more + fewer, 0.5) >= _MORE_FAILURES:
            return None, []
        weight = grid.weight * (self.covered[0] | (new > 0))
        part = new @ weight / weight.sum()
        if grid.sampled:  # What has not been asked yet would fail as often.
            asked = grid.by_cell(data.scored | data.failed)[self.rows[0]]
            part *= (weight @ ~self.same) / (weight @ (asked & ~self.same))
        value = data.model.labels.value
        low, high = data.model.ends or (value.min(), value.max())
        old_there = np.average(
            self.fit.estimator.values[self.rows[1]], weights=new * weight + 1e-300
        )
        worst = (1 - part) * found.draws + part * ((low if found.sign > 0 else high) - old_there)
        return worst, [
            f"Calls failed on {np.count_nonzero(new):,} prompts for {listing(self.names[:1])}, and "
            f"on {np.count_nonzero(old):,} for {listing(self.names[1:])}. Bad answers may be the "
            "ones that fail, so a pass must hold with those scored at their worst."
        ]

    def _judges(self) -> tuple[str | None, list[str]]:
        """Name judges who scored only one of the two; it is an obstacle if nothing links them."""
        grid, model = self.fit.grid, self.fit.data.model
        cheap = np.flatnonzero(model.scoring & ~grid.judges.isin(model.reference))
        scored = grid.calls[cheap] > 0
        of_new, of_old = (scored[:, grid.system == row].any(axis=1) for row in self.rows)
        if (of_new == of_old).all() or not (of_new.any() and of_old.any()):
            return None, []
        new, old = (listing(grid.judges[cheap[own]]) for own in (of_new, of_old))
        said = (
            f"{listing(self.names[:1])} was scored by {new}, and {listing(self.names[1:])} by "
            f"{old}."
        )
        by_both = grid.any_copy(scored[of_new].any(axis=0)) & scored[of_old].any(axis=0)
        if by_both.any() or self.labelled:
            link = "the answers that both graded" if by_both.any() else "the labels"
            return None, [f"{said} The judges are linked by {link}."]
        obstacle = (
            f"{said} No answer was graded by both, so a change of judge cannot be told from a "
            "change of system: grade some answers with both."
        )
        return obstacle, [obstacle]

    def _judged_again(self, sign: int, accept: Collection[str]) -> tuple[str | None, list[str]]:
        """Name a judge who scores the very same answers better or worse for the new system.

        A judge who has grown milder hides a loss, so that holds a pass, unless labels correct it.
        """
        grid, model = self.fit.grid, self.fit.data.model
        new, old = (grid.system == row for row in self.rows)
        criterion = self.fit.data.criterion
        has_copies = np.isin(grid.content[new], grid.content[old]).any() and not is_spent(criterion)
        for judge in np.flatnonzero(
            model.scoring & ~grid.judges.isin(model.reference) & has_copies
        ):
            score = pd.Series(grid.means[judge], grid.content)
            gap = (score[new].groupby(level=0).mean() - score[old].groupby(level=0).mean()).dropna()
            up, down = int((gap > 1e-9).sum()), int((gap < -1e-9).sum())
            if stats.binom.sf(max(up, down) - 1, up + down, 0.5) < _JUDGED_AGAIN:
                name = criterion or grid.judges[judge]
                said = (
                    f"{listing([grid.judges[judge]])} scores the same {len(gap):,} answers "
                    f"{abs(gap.mean()):.2g} {'higher' if up > down else 'lower'} for "
                    f"{listing(self.names[:1])}, so the judge has likely changed. Judge both runs "
                    "alike; or if a score is about more than the text, give "
                    f"--accept {shlex.quote(name)}."
                )
                holds = sign * (up - down) > 0 and not self.labelled and name not in accept
                return said if holds else None, [said]
        return None, []


def unaccepted(
    fit: SystemFit, systems: Collection[str | None], accept: Collection[str]
) -> tuple[str | None, list[str]]:
    """Return the first discrepancy of these systems that is not accepted, and name the accepted."""
    found = [one for system, one in fit.data.discrepancies if system in systems]
    holds = [
        f"{one.said} To go on regardless, give --accept {shlex.quote(one.name)}."
        for one in found
        if one.name not in accept
    ]
    accepted = dict.fromkeys(one.name for one in found if one.name in accept)
    notes = [f"What is in doubt about {listing(accepted)} is accepted."] * bool(accepted)
    return next(iter(holds), None), notes


def tipping_point(fit: SystemFit, found: Difference, margin: float, confidence: float) -> list[str]:
    """Say how far `same_calibration` may be wrong before the verdict is another."""
    if not fit.data.corrects_judges:
        return []
    lower = np.quantile(found.cautious_gain, 1 - confidence) + margin
    upper = np.quantile(found.gain, confidence) + margin
    size, way = (lower, "favour") if lower > 0 else (-upper, "penalise")
    if size <= 0:
        return ["Even with same_calibration there is no verdict, so it has no tipping point yet."]
    # A judge sees only a part of a true gap, so a smaller bias of its own does as much.
    model = fit.data.model
    label, judge = fit.predictions, model.predictors[0]
    seen = np.cov(judge.values * judge.unit, label.mean)[0, 1]
    response = abs(seen) / (label.mean.var() + label.variance.mean())
    return [
        f"Tipping point of same_calibration: the verdict is lost if the judges {way} the new "
        f"system by {size:.2g} more than the old, in the scores' units. That is about "
        f"{size * response:.2g} in the mean score of {listing(model.judges[:1])}."
    ]
