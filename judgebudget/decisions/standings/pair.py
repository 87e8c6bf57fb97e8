"""The difference between two systems, on the prompts that both answered, and what limits it."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from judgebudget.decisions.differences import DRAWS, Allowances, Difference
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import listing
from judgebudget.estimand.bootstrap import PSEUDO_COUNT, discordant_count, discordant_gap
from judgebudget.estimand.estimator import Estimate
from judgebudget.io.measures import is_spent

# Systems that share less than this part of the smaller one's prompts are compared unpaired.
LEAST_OVERLAP = 0.2
# A suite may grow: prompts that only the new system has are no holes while the old has this share.
_OLD_SHARE = 0.8
# The new system has clearly more failed calls if a sign test says so at this level.
_MORE_FAILURES = 0.05
# The same for copies that score differently. A judge who merely varies trips it once in a hundred.
_JUDGED_AGAIN = 0.01


class Pair:
    """A new and an old system of one fit. All masks are [prompt]."""

    def __init__(self, fit: SystemFit, new: str, old: str) -> None:
        self.fit = fit
        self.names = (new, old)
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
        return model.has_reference and bool(model.labels_by_system[self.rows].all())

    def has_both(self, prompts: np.ndarray) -> bool:
        """Tell whether there is anything to compare on these prompts."""
        return bool((self.used & prompts).any(axis=1).all())

    @property
    def used(self) -> np.ndarray:
        """Marks the prompts on which each of the two is estimated, [2, prompt]."""
        return self.covered if self.unpaired else np.array([self.common] * 2)

    def estimate(self, prompts: np.ndarray, rng: np.random.Generator) -> Estimate:
        """Estimate the two on some prompts. If they are paired, there are no pseudo-prompts yet."""
        used = self.used & prompts
        used[~used.any(axis=1)] = True  # A system with no score at all is known through its prior.
        return self.fit.estimator.estimate(rng, self.rows, used, DRAWS, pseudo=self.unpaired)

    def discordant_gap(self, estimate: Estimate) -> float:
        """Return how far apart the two are on a pseudo-prompt."""
        estimand = self.fit.data.estimand
        if self.unpaired or not estimand.new_prompts:
            return 0.0
        return discordant_gap(np.diff(estimate.typical, axis=1), estimand.increment)

    def on_slice(self, prompts: np.ndarray, rng: np.random.Generator) -> Difference:
        """Estimate the difference on the marked prompts, without regard to missing scores.

        Pseudo-prompts, won by either system, keep a few discordant pairs from looking sure.
        """
        estimate = self.estimate(prompts, rng)
        estimand = self.fit.data.estimand
        effective = estimate.bootstrap.effective
        # Pseudo-prompts guard a pass. A slice can only veto, and has Jeffreys' own.
        count = discordant_count(effective) if prompts.all() else PSEUDO_COUNT
        gains, losses = rng.gamma(count, size=(2, len(estimate.draws)))
        misfit = self.fit.data.misfit(estimate, self.names)
        draws = np.subtract(*(estimand.bounded(estimate.draws) if misfit else estimate.draws).T)
        draws += self.discordant_gap(estimate) * (gains - losses) / effective
        width = np.inf if estimand.scale is None else np.ptp(estimand.scale)
        new, old = estimand.bounded(estimate.mean).tolist()
        return Difference(
            draws.clip(-width, width),
            new,
            old,
            sign=-1 if self.fit.data.lower_is_better else 1,
            prompts=estimate.typical.shape[-1],
            dof=estimate.bootstrap.dof,
            labels_sd=float(np.diff(estimate.on_grid).std()),
            notes=(misfit,) if misfit else (),
            obstacle=self.fit.undirected,
            hold=misfit,
        )

    def overall(
        self, rng: np.random.Generator, allowed: Allowances, given: Difference | None = None
    ) -> Difference:
        """Return the difference with all that limits it. An analyst's own draws may be `given`."""
        difference = given or self.on_slice(np.ones(len(self.same), bool), rng)
        missing = int((self.answered & ~self.common).sum())
        prompts = int(self.answered.sum())
        worst, fails_more, failure_notes = self._failures(difference, allowed)
        obstacle, judge_notes = self._judges()
        drift, drift_notes = self._judged_again(difference.sign, allowed.accept)
        doubt, accepted = unaccepted(self.fit, self.names, allowed.accept)
        only_new = int((self.covered[0] & ~self.common).sum())
        is_grown = self.common.sum() >= _OLD_SHARE * self.covered[0].sum()
        blocking = missing - only_new if is_grown else missing
        holes = allowed.too_many(blocking, prompts, "have a score for only one system, or failed")
        return replace(
            difference,
            notes=(
                *difference.notes,
                *accepted,
                *self._holes(),
                *failure_notes,
                *judge_notes,
                *drift_notes,
            ),
            worst=worst,
            fails_more=fails_more,
            has_failed_calls=bool(self.fit.data.failed_share[self.rows[0]].any()),
            missing=missing,
            prompts=prompts,
            obstacle=self.fit.undirected or obstacle,
            hold=doubt or holes or drift or difference.hold,
            on_judges=not given and rests_on_judges(self.fit, self.rows, difference.labels_sd),
        )

    def _holes(self) -> list[str]:
        new, old = (listing([name]) for name in self.names)
        of_new, of_old = self.covered.sum(axis=1)
        common = self.common.sum()
        total = self.answered.sum()
        if self.unpaired:
            return [
                f"{new} and {old} have scores for {of_new:,} and {of_old:,} prompts, of which "
                f"{common:,} are the same. They are compared unpaired, assuming that their "
                "prompts are equally hard."
            ]
        if common == total:
            return []
        return [
            f"{new} has a score for {of_new:,} of {total:,} prompts, and {old} for {of_old:,}. The "
            f"difference is for the {common:,} that both have, and may not hold for the others."
        ]

    def _failures(
        self, difference: Difference, allowed: Allowances
    ) -> tuple[np.ndarray | None, bool, list[str]]:
        """Bound the difference with the new system's failed and missing calls at their worst.

        With w the weighted share of those calls, the draws at the worst are
        (1 - w) difference + w (worst score - old's mean there), as in Manski (1989). Return them or
        None, whether the new system clearly fails more by a sign test, and any note.
        """
        data = self.fit.data
        grid = self.fit.grid
        lost = self.fit.lost(self.rows, allowed.max_missing is None) * ~self.same
        new, old = lost
        more = int((new > old).sum())
        fewer = int((new < old).sum())
        fails_more = bool(more and bdtrc(more - 1, more + fewer, 0.5) < _MORE_FAILURES)
        if allowed.max_missing is not None and not fails_more:
            new = np.zeros_like(new) if grid.sampled else new * self.covered[0]
        weight = grid.weight * (self.covered[0] | (new > 0) if self.unpaired else self.covered[1])
        if not new @ weight:
            return None, False, []
        part = new @ weight / weight.sum()
        if grid.sampled:  # What has not been asked yet would fail as often.
            is_called = grid.by_cell(data.scored | data.failed)[self.rows[0]] | (new > 0)
            part *= (weight @ ~self.same) / (weight @ (is_called & ~self.same))
        old_there = np.average(self.fit.estimator.values[self.rows[1]], weights=new * weight)
        worst = (1 - part) * difference.draws + part * (self.fit.worst_score - old_there)
        note = (
            f"Calls failed or are missing on {np.count_nonzero(new):,} prompts for "
            f"{listing(self.names[:1])}, and on {np.count_nonzero(old):,} for "
            f"{listing(self.names[1:])}. Bad answers may be the ones that fail, so a pass must "
            "hold with those scored at their worst."
        )
        return worst, fails_more, [note]

    def _judges(self) -> tuple[str | None, list[str]]:
        """Name judges who scored only one of the two; it is an obstacle if nothing links them."""
        grid = self.fit.grid
        model = self.fit.data.model
        cheap = np.flatnonzero(model.scoring & ~grid.judges.isin(model.reference))
        scored = grid.calls[cheap] > 0
        of_new, of_old = (scored[:, grid.system == row].any(axis=1) for row in self.rows)
        if (of_new == of_old).all() or not (of_new.any() and of_old.any()):
            return None, []
        new = listing(grid.judges[cheap[of_new]])
        old = listing(grid.judges[cheap[of_old]])
        note = (
            f"{listing(self.names[:1])} was scored by {new}, and {listing(self.names[1:])} by "
            f"{old}."
        )
        by_both = grid.any_copy(scored[of_new].any(axis=0)) & scored[of_old].any(axis=0)
        if by_both.any() or self.labelled:
            link = "the answers that both graded" if by_both.any() else "the labels"
            return None, [f"{note} The judges are linked by {link}."]
        obstacle = (
            f"{note} No answer was graded by both, so a change of judge cannot be told from a "
            "change of system: grade some answers with both."
        )
        return obstacle, [obstacle]

    def _judged_again(self, sign: int, accept: Collection[str]) -> tuple[str | None, list[str]]:
        """Name a judge who scores the very same answers better or worse for the new system.

        A judge who has grown milder hides a loss, so that holds a pass, unless labels correct it.
        """
        grid = self.fit.grid
        model = self.fit.data.model
        new, old = (grid.system == row for row in self.rows)
        criterion = self.fit.data.criterion
        has_copies = np.isin(grid.content[new], grid.content[old]).any() and not is_spent(criterion)
        for judge in np.flatnonzero(
            model.scoring & ~grid.judges.isin(model.reference) & has_copies
        ):
            score = pd.Series(grid.means[judge], grid.content)
            gap = (score[new].groupby(level=0).mean() - score[old].groupby(level=0).mean()).dropna()
            up = int((gap > 1e-9).sum())
            down = int((gap < -1e-9).sum())
            if bdtrc(max(up, down) - 1, up + down, 0.5) < _JUDGED_AGAIN:
                name = criterion or grid.judges[judge]
                note = (
                    f"{listing([grid.judges[judge]])} scores the same {len(gap):,} answers "
                    f"{abs(gap.mean()):.2g} {'higher' if up > down else 'lower'} for "
                    f"{listing(self.names[:1])}, so the judge has likely changed. Judge both runs "
                    "alike; or if a score is about more than the text, give "
                    f"--accept {shlex.quote(name)}."
                )
                holds = sign * (up - down) > 0 and not self.labelled and name not in accept
                return note if holds else None, [note]
        return None, []


def unaccepted(
    fit: SystemFit, systems: Collection[str | None], accept: Collection[str]
) -> tuple[str | None, list[str]]:
    """Return the first discrepancy of these systems that is not accepted, and name the accepted."""
    doubts = [doubt for system, doubt in fit.data.discrepancies if system in systems]
    holds = [
        f"{doubt.message} To go on regardless, give --accept {shlex.quote(doubt.name)}."
        for doubt in doubts
        if doubt.name not in accept
    ]
    accepted = dict.fromkeys(doubt.name for doubt in doubts if doubt.name in accept)
    notes = [f"What is in doubt about {listing(accepted)} is accepted."] if accepted else []
    return next(iter(holds), None), notes


def rests_on_judges(fit: SystemFit, rows: Sequence[int], labels_sd: float) -> bool:
    """Tell whether judges and priors give most of the precision of a score, or of a difference.

    Alone, n labels would leave the variance u^2 (noise / n + increment^2 / n^2) for each system,
    where u is its share of unlabelled answers. What two systems share counts for neither.
    """
    model = fit.data.model
    grid = fit.grid
    alone = 0.0
    if not (model.has_reference and len(model.judges)) or fit.data.corrects_judges:
        return False
    for row in rows:
        try_indices = grid.system == row
        answers = grid.identity[try_indices]
        answers = answers[
            ~np.isin(answers, grid.identity[np.isin(grid.system, rows) & ~try_indices])
        ]
        unseen = int(np.count_nonzero(~model.is_labelled[answers]))
        if unseen:
            count = max(len(answers) - unseen, 1e-9)
            noise = fit.predictions.label_variance[answers].mean()
            alone += (
                (unseen / try_indices.sum()) ** 2
                * (noise + model.sizes.increment**2 / count)
                / count
            )
    return bool(labels_sd**2 < alone / 2)


def tipping_point(
    fit: SystemFit, difference: Difference, margin: float, confidence: float
) -> list[str]:
    """Say how far `same_calibration` may be wrong before the verdict is another."""
    if not fit.data.corrects_judges:
        return []
    cautious = difference.sign * (
        difference.draws if difference.worst is None else difference.worst
    )
    lower = np.quantile(cautious, 1 - confidence) + margin
    upper = np.quantile(difference.gain, confidence) + margin
    size, way = (lower, "favour") if lower > 0 else (-upper, "penalise")
    if size <= 0:
        return ["Even with same_calibration there is no verdict, so it has no tipping point yet."]
    # A judge sees only a part of a true gap, so a smaller bias of its own does as much.
    model = fit.data.model
    label = fit.predictions
    judge = model.predictors[0]
    seen = np.cov(judge.values * judge.unit, label.mean)[0, 1]
    response = abs(seen) / (label.mean.var() + label.variance.mean())
    return [
        f"Tipping point of same_calibration: the verdict is lost if the judges {way} the new "
        f"system by {size:.2g} more than the old, in the scores' units. That is about "
        f"{size * response:.2g} in the mean score of {listing(model.judges[:1])}."
    ]
