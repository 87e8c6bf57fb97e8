"""The checks on one criterion: its margin and its bounds, overall and on each slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.summaries import sample_size
from judgebudget.summaries.comparison import check_margin, check_units
from judgebudget.summaries.differences import (
    DRAWS,
    Difference,
    Pair,
    of_draws,
    tipping_point,
    unaccepted,
)
from judgebudget.summaries.sample_size import SampleSize
from judgebudget.summaries.system_draws import qualities, system_draws
from judgebudget.summaries.system_fit import NO_CATEGORIES, SystemFit
from judgebudget.summaries.verdicts import verdict_slices

# What would decide an open check is worked out for this chance of a verdict.
POWER = 0.8


class Limits(NamedTuple):
    """What one criterion is held to. A limit that is None is not checked."""

    margin: float | None
    at_least: float | None
    at_most: float | None


class Question(NamedTuple):
    """The settings that all criteria share."""

    new: str
    old: str | None
    sliced: bool
    confidence: float
    max_missing: float
    accept: tuple[str, ...]


@dataclass(frozen=True)
class Check:
    """One `kind` of `limit`, on draws of a difference or, for a bound, of the new system's score.

    `hold` is a reason why it may not pass. `size` gives the run that would show so much room.
    """

    kind: str
    limit: float
    found: Difference
    slice: str = ""
    hold: str | None = None
    size: Callable[[float], SampleSize | None] | None = None

    def _room(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "margin":
            return (self.found.sign * values + self.limit).round(12)
        return (values - self.limit if self.kind == "at_least" else self.limit - values).round(12)

    @property
    def estimate(self) -> float:
        """The difference, or the score."""
        return self.found.new - self.found.old if self.kind == "margin" else self.found.new

    @property
    def room(self) -> float:
        """How far the estimate is within the limit."""
        return float(self._room(np.array(self.estimate)))

    def p_within(self, cautious: bool = False) -> float:
        """Return the share of draws within the limit; if `cautious`, with failures at worst."""
        found = self.found
        room = self._room(found.worst if cautious and found.worst is not None else found.draws)
        # A bound may be met exactly, while a margin of 0 asks for a gain.
        return float((room > 0 if self.kind == "margin" else room >= 0).mean())

    @property
    def p_not_beyond(self) -> float:
        """The chance that it is not beyond the limit, in a tail that the draws may be too few for.

        That tail is Student's t with the draws' mean and variance, unless the draws show more.
        """
        room, dof = self._room(self.found.draws), min(self.found.dof, 1e6)
        if np.ptp(room) == 0:
            return float(room[0] >= 0)
        scale = room.std() * np.sqrt(max(dof - 2, 0.5) / dof)
        counted = float((room >= 0).mean())
        return (
            counted if counted * len(room) > 50 else max(counted, stdtr(dof, room.mean() / scale))
        )


class Findings(NamedTuple):
    """A criterion's checks, what is to be said of them, and the prompts that got worse."""

    checks: list[Check]
    notes: list[str]
    worse: pd.DataFrame


def of_criterion(posterior: xr.DataTree, limits: Limits, question: Question) -> Findings:
    """Make one criterion's checks."""
    scores, fit = system_draws(posterior), SystemFit.of(posterior)
    _check_limits(limits, scores.attrs["scale"])
    if absent := [name for name in question[:2] if name is not None and name not in scores]:
        said = f"There is no score at all for {listing(absent)}."
        nothing = Difference(np.full(1, np.nan), np.nan, np.nan, obstacle=said)
        given = [(kind, own) for kind, own in limits._asdict().items() if own is not None]
        return Findings([Check(kind, own, nothing) for kind, own in given], [said], pd.DataFrame())
    if fit is None:
        checks = list(_of_draws(posterior, limits, question))
        if question.sliced and qualities(posterior) is None:
            raise JudgeBudgetError(NO_CATEGORIES)
        for name, own in verdict_slices(posterior).items() if question.sliced else ():
            if {question.new, question.old or question.new} <= {*system_draws(own)}:
                checks += [replace(check, slice=name) for check in _of_draws(own, limits, question)]
        return Findings(checks, [], pd.DataFrame())

    check_units(fit, limits.margin or 0, limits.at_most)
    rng, slices = np.random.default_rng(0), fit.slices() if question.sliced else {}
    if slices:
        fit.refuse_edited(scores)
    checks, notes, worse = [], [], pd.DataFrame()
    if question.old is not None and limits.margin is not None:
        pair = Pair(fit, question.new, question.old)
        found = pair.overall(rng, scores, question.accept)
        notes = found.notes + tipping_point(fit, found, limits.margin, question.confidence)
        size = partial(sample_size.for_pair, pair, power=POWER, confidence=question.confidence)
        hold = _too_many(found, question, "have a score for only one system, or failed")
        hold = hold or found.hold
        checks.append(Check("margin", limits.margin, found, "", hold, size))
        checks += [
            Check("margin", limits.margin, pair.on_slice(prompts, rng), name)
            for name, prompts in slices.items()
            if pair.has_both(prompts)
        ]
        worse = _got_worse(pair, found.sign)
    if limits.at_least is not None or limits.at_most is not None:
        checks += _bounds(fit, scores, limits, question, slices, rng)
    hold, accepted = unaccepted(fit, question[:2], question.accept)
    checks = [check if check.slice else replace(check, hold=hold or check.hold) for check in checks]
    return Findings(checks, accepted + notes, worse)


def _check_limits(limits: Limits, scale: tuple[float, float] | None) -> None:
    check_margin(limits.margin or 0, scale)
    low, high = (-np.inf, np.inf) if scale is None else scale
    if limits.at_least is not None and limits.at_least > high:
        raise JudgeBudgetError(
            f"With scores from {low:g} to {high:g}, nothing could be at least "
            f"{limits.at_least:g}. It is in the scores' units: 0.8 is a rate of 80%."
        )
    if (
        limits.at_least is not None
        and limits.at_most is not None
        and limits.at_least > limits.at_most
    ):
        raise JudgeBudgetError("at_least is above at_most, so nothing could pass.")


def _too_many(found: Difference, question: Question, what: str) -> str | None:
    if found.missing <= question.max_missing * found.prompts:
        return None
    return (
        f"{found.missing:,} of {found.prompts:,} prompts {what}, and at most "
        f"{question.max_missing:.0%} may. Finish the run, or raise max_missing (--max-missing)."
    )


def _given_bounds(limits: Limits) -> list[tuple[str, float]]:
    return [(kind, own) for kind, own in zip(limits._fields[1:], limits[1:]) if own is not None]


def _of_draws(posterior: xr.DataTree, limits: Limits, question: Question) -> Iterator[Check]:
    """Check a fit to verdicts, or a user's own draws."""
    scores, new = system_draws(posterior), question.new
    count = (
        sample_size.verdict_count(posterior)
        if "constant_data" in getattr(posterior, "children", ())
        and qualities(posterior) is not None
        else 0
    )
    own = Difference(
        scores[new].to_numpy(), scores.attrs["estimate"][new], np.nan, scores.attrs["sign"]
    )
    wanted = [(kind, limit, own) for kind, limit in _given_bounds(limits)]
    if question.old is not None and limits.margin is not None:
        wanted.insert(0, ("margin", limits.margin, of_draws(scores, new, question.old)))
    for kind, limit, found in wanted:
        size = _scaling(count, 0, found, question) if count else None
        yield Check(kind, limit, replace(found, prompts=count), size=size)


def _scaling(
    prompts: int, labels: int, found: Difference, question: Question
) -> Callable[[float], SampleSize | None]:
    sizes = prompts, labels, float(found.draws.std()), found.labels_sd
    return partial(sample_size.by_scaling, *sizes, power=POWER, confidence=question.confidence)


def _bounds(
    fit: SystemFit,
    scores: pd.DataFrame,
    limits: Limits,
    question: Question,
    slices: dict[str, np.ndarray],
    rng: np.random.Generator,
) -> Iterator[Check]:
    """Check the new system's own score, on the prompts for which it has one."""
    grid, model, row = fit.grid, fit.data.model, fit.position(question.new)
    weighted = grid.weight > 0
    covered, asked = fit.covered[row] & weighted, grid.by_cell(grid.answered)
    expected = asked[[row, fit.position(question.old or question.new)]].any(axis=0) & weighted
    labels = int(model.anchored * model.seen[grid.identity[grid.system == row]].sum())
    fit.refuse_edited(scores)
    for name, prompts in ({"": weighted} | slices).items():
        if name and not (covered & prompts).any():
            continue
        used = covered & prompts if covered.any() else prompts
        estimate = fit.estimator.estimate(rng, [row], used, DRAWS)
        score = float(estimate.mean.clip(*fit.data.estimand.scale or (-np.inf, np.inf))[0])
        found = Difference(
            *(estimate.draws[:, 0], score, np.nan, scores.attrs["sign"]),
            missing=int((expected & prompts & ~covered).sum()),
            prompts=int((expected & prompts).sum()),
            dof=estimate.dof,
            labels_sd=float(estimate.expected.std()),
        )
        hold = None if name else _too_many(found, question, "have no score, or failed")
        size = _scaling(int(used.sum()), labels, found, question)
        yield from (Check(*bound, found, name, hold, size) for bound in _given_bounds(limits))


def _got_worse(pair: Pair, sign: int) -> pd.DataFrame:
    """List the prompts on which the new system lost half a step or more, the worst first."""
    fit, grid = pair.fit, pair.fit.grid
    new, old = (
        fit.estimator.values[pair.rows]
        if not fit.data.corrects_judges
        else fit.data.estimand.values(fit.predictions.mean)[pair.rows]
    )
    scored = grid.by_cell(fit.data.scored | fit.data.failed)[pair.rows].all(axis=0)
    loss = sign * (old - new) * (pair.common & scored)
    at = np.argsort(-loss * grid.weight, kind="stable")
    at = at[loss[at] >= fit.data.estimand.step / 2]
    first = np.searchsorted(grid.system, pair.rows[0])
    slots = first + np.searchsorted(grid.prompt[grid.system == pair.rows[0]], at)
    return pd.DataFrame(
        {"prompt": grid.prompts[at], "new": new[at], "old": old[at], **fit.texts(slots)}
    )
