"""Standings from a fit of `SystemModel`, on all prompts or on a slice of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.decisions.differences import DRAWS, Allowances, Difference
from judgebudget.decisions.standings import changes, power
from judgebudget.decisions.standings.draws import Standings
from judgebudget.decisions.standings.pair import Pair, rests_on_judges, tipping_point, unaccepted
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import JudgeBudgetError
from judgebudget.estimand.estimator import Estimate
from judgebudget.io.criteria import is_spending
from judgebudget.io.measures import MEASURED
from judgebudget.models.systems.assumptions import change_of_scale
from judgebudget.posterior.read import group, settings
from judgebudget.readers.placement import set_aside_note

# Nobody means to accept the loss of a fifth of the scale, though 0.2 or 0.5 of a grade is usual.
_WIDEST_MARGIN = 0.2
_EDITED = (
    "system_score is no longer what the model's parameters give, so it cannot be taken on a part "
    "of the prompts. Fit that part by itself."
)


def of_scores(posterior: Any) -> Standings:
    """Return the standings of draws of `system_score`, with their fit if they have one."""
    fit = SystemFit.of(posterior)
    return Standings(posterior) if fit is None else ScoreStandings(fit)


class ScoreStandings(Standings):
    """A whole fit. Draws of the scores that the analyst made or changed are taken as they are."""

    def __init__(self, fit: SystemFit) -> None:
        super().__init__(fit.posterior)
        self.fit = fit
        data = fit.data
        self.advisory = data.advisory
        self.doubted = tuple(d.name for _, d in data.discrepancies)
        self.aliases = data.aliases
        self.undirected = fit.undirected
        self.is_measure = (
            is_spending(data.criterion) or MEASURED in fit.grid.judges[data.model.scoring]
        )
        self.run_once = data.new_prompts and not data.grid.trials and data.grid.calls.max() < 2
        self.remarks = tuple(change_of_scale(data))
        if data.set_aside:
            self.remarks += (set_aside_note(data.set_aside),)

    @cached_property
    def edited(self) -> bool:
        """Whether `system_score` differs from the copy that the fit recorded."""
        fitted = group(self.posterior, "fitted")
        scores = group(self.posterior, "posterior")["system_score"]
        if "source" not in fitted.attrs:  # Format 2 recorded only the mean, and format 1 nothing.
            mean = scores.mean(("chain", "draw"))
            return "term" in group(self.posterior, "posterior") or not np.allclose(
                fitted.get("score_mean", mean), mean
            )
        return "recorded_score" not in fitted or not fitted["recorded_score"].reindex_like(
            scores
        ).equals(scores)

    @cached_property
    def estimate(self) -> pd.Series:
        """The plain figures."""
        fitted = group(self.posterior, "fitted")
        if self.edited or "estimate" not in fitted:
            return self.draws.mean()
        return fitted["estimate"].to_series().reindex(self.systems)

    def check_limits(self, margin: float, at_most: float | None = None) -> None:
        """Also refuse limits that were likely meant for the judges' scale, before the labels'."""
        super().check_limits(margin)
        judges = self.fit.data.judges_scale
        ends = self.fit.data.model.ends
        if not judges or not ends or settings(self.posterior)["scale"] or judges[1] < ends[1]:
            return
        is_wide = margin >= _WIDEST_MARGIN * (ends[1] - ends[0])
        if is_wide or (at_most is not None and at_most >= ends[1]):
            limit = f"margin of {margin:g}" if is_wide else f"ceiling of {at_most:g}"
            raise JudgeBudgetError(
                f"{self.remarks[0]} There a {limit} would pass a large loss. Give one in the "
                "labels' units, or have people use the judges' scale. If it is meant, say so with "
                "scale= (--scale)."
            )

    def difference(self, new: str, old: str, allowed: Allowances) -> Difference | None:
        """Return the paired difference, on the prompts that both answered."""
        pair = Pair(self.fit, new, old)
        given = None
        if self.edited:
            self._refuse_edited(not pair.complete)
            given = super().difference(new, old, allowed)
        return pair.overall(np.random.default_rng(0), allowed, given)

    def score(self, new: str, old: str | None, allowed: Allowances) -> Difference | None:
        """Return the score on the prompts for which the new system has one."""
        fit = self.fit
        row = self.fit.position(new)
        weighted = fit.grid.weight > 0
        is_answered = fit.grid.by_cell(fit.grid.answered)
        expected = is_answered[[row, fit.position(old or new)]].any(axis=0) & weighted
        missing = int((expected & ~fit.covered[row]).sum())
        prompts = int(expected.sum())
        if self.edited:
            self._refuse_edited(missing > 0)
            own_score = Difference(
                self.draws[new].to_numpy(), self.estimate[new], np.nan, self.sign
            )
        else:
            own_score = self._score(row, fit.covered[row] if missing < prompts else weighted)
        doubt, accepted = unaccepted(fit, (new, old), allowed.accept)
        lost = fit.lost([row, fit.position(old or new)], allowed.max_missing is None)[0]
        if allowed.max_missing is not None:
            lost = lost * fit.covered[row]
        part = np.average(lost, weights=fit.grid.weight * expected + 1e-300)
        return replace(
            own_score,
            worst=(1 - part) * own_score.draws + part * fit.worst_score if lost.any() else None,
            has_failed_calls=bool(fit.data.failed_share[row].any()),
            notes=(*own_score.notes, *accepted),
            missing=missing,
            prompts=prompts,
            hold=doubt
            or allowed.too_many(missing, prompts, "have no score, or failed")
            or own_score.hold,
            on_judges=not self.edited and rests_on_judges(fit, [row], own_score.labels_sd),
        )

    def _score(self, row: int, prompts: np.ndarray) -> Difference:
        estimate = self.fit.estimator.estimate(np.random.default_rng(0), [row], prompts, DRAWS)
        bounded = self.fit.data.estimand.bounded
        misfit = self.fit.data.misfit(estimate, [self.fit.grid.systems[row]])
        return Difference(
            *(bounded(estimate.draws[:, 0]), float(bounded(estimate.mean[0])), np.nan, self.sign),
            prompts=estimate.typical.shape[-1],
            dof=estimate.bootstrap.dof,
            labels_sd=float(estimate.on_grid.std()),
            notes=(misfit,) if misfit else (),
            hold=misfit,
        )

    def sensitivity(self, difference: Difference, margin: float, confidence: float) -> list[str]:
        """Give the tipping point of `same_calibration`."""
        return tipping_point(self.fit, difference, margin, confidence)

    def size(
        self, new: str, old: str | None, difference: Difference, goal: power.Goal
    ) -> power.SampleSize | None:
        """Return the run that would reach the goal."""
        model = self.fit.data.model
        grid = self.fit.grid
        if old is not None and not (self.fit.data.corrects_judges or self.edited):
            return power.for_pair(Pair(self.fit, new, old), goal)
        if old:
            labelled = model.is_labelled
        else:
            labelled = model.is_labelled[grid.identity[grid.system == self.fit.position(new)]]
        return power.by_scaling(difference, int(labelled.sum()) if model.has_reference else 0, goal)

    def changes(self, new: str, old: str) -> pd.DataFrame:
        """List the prompts on which the two differ."""
        return changes.changes(Pair(self.fit, new, old))

    def unchanged(self, new: str, old: str) -> str | None:
        """Say so if the two runs are the same."""
        return changes.unchanged(Pair(self.fit, new, old))

    def without_labels(self) -> Standings | None:
        """Return the judges' view."""
        return _JudgesView(self.fit.judges_view) if self.fit.judges_view else None

    def limit_for_judges(self, kind: str, limit: float) -> tuple[str, float]:
        """Take the limit as the same share of the judges' scale, where that is another."""
        data = self.fit.data
        judges = (self.fit.judges_view or self.fit).data
        is_reversed = judges.lower_is_better != data.lower_is_better
        if not (data.model.ends and (data.judges_scale or is_reversed)):
            return kind, limit
        low, high = data.model.ends
        start, end = data.judges_scale or data.model.ends
        stretch = (end - start) / (high - low)
        if kind == "margin":
            return kind, limit * stretch
        if is_reversed:
            return "at_most" if kind == "at_least" else "at_least", end - (limit - low) * stretch
        return kind, start + (limit - low) * stretch

    def slices(self) -> Mapping[str, Standings]:
        """Return the standings on each category's prompts."""
        masks = self.fit.slices()
        self._refuse_edited(self.edited)
        return {name: _Slice(self, prompts) for name, prompts in masks.items()}

    def _refuse_edited(self, needed: bool) -> None:
        if needed:
            raise JudgeBudgetError(_EDITED)


class _JudgesView(ScoreStandings):
    """A fit without its labels. The posterior that it stems from gives it only texts."""

    edited = False

    def __init__(self, fit: SystemFit) -> None:
        self.fit = fit
        self.posterior = fit.posterior
        self.scale = fit.data.estimand.scale
        self.sign = -1 if fit.data.lower_is_better else 1
        self.systems = fit.grid.systems[fit.grid.by_cell(fit.data.scored).any(axis=1)]


class _Slice(Standings):
    """A whole fit on some of its prompts, with nothing said of holes."""

    def __init__(self, whole: ScoreStandings, prompts: np.ndarray) -> None:
        self.whole = whole
        self.prompts = prompts
        self.fit = whole.fit
        self.sign = whole.sign
        self.scale = whole.scale
        self.systems = whole.systems

    @cached_property
    def _estimate(self) -> Estimate:
        rows = self.fit.grid.systems.get_indexer(self.systems)
        return self.fit.estimator.estimate(np.random.default_rng(0), rows, self.prompts)

    @cached_property
    def draws(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.fit.data.estimand.bounded(self._estimate.draws), columns=self.systems
        )

    @cached_property
    def estimate(self) -> pd.Series:
        return pd.Series(self.fit.data.estimand.bounded(self._estimate.mean), self.systems)

    def difference(self, new: str, old: str, allowed: Allowances) -> Difference | None:
        pair = Pair(self.fit, new, old)
        if pair.has_both(self.prompts):
            return pair.on_slice(self.prompts, np.random.default_rng(0))
        return None

    def score(self, new: str, old: str | None, allowed: Allowances) -> Difference | None:
        row = self.fit.position(new)
        covered = self.fit.covered[row] & self.prompts & (self.fit.grid.weight > 0)
        return self.whole._score(row, covered) if covered.any() else None
