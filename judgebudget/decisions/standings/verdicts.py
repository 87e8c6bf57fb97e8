"""Standings from a fit to verdicts: win rates, also by category, and wins, ties and losses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from judgebudget.decisions.differences import DRAWS, Allowances, Difference
from judgebudget.decisions.standings import power
from judgebudget.decisions.standings.draws import Standings, by_system
from judgebudget.decisions.system_fit import NO_CATEGORIES
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import within_limit
from judgebudget.models.comparisons import battles, record
from judgebudget.models.comparisons.design import Verdicts
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import group, ids, variable
from judgebudget.posterior.write import labels
from judgebudget.wording import printable

# Beyond this many, a win rate is taken against opponents spread evenly over the ranking.
_MOST_OPPONENTS = 200


def win_rates(quality: np.ndarray) -> np.ndarray:
    """Return the chance of beating another system that is picked at random, [draw, system]."""
    size = quality.shape[1]
    order = np.argsort(quality.mean(axis=0))
    count = min(size, _MOST_OPPONENTS)
    opponents = order[((np.arange(count) + 0.5) * size / count).astype(int)]
    mean = sum(expit(quality - quality[:, [other]]) for other in opponents) / count
    return (mean * size - 0.5) / max(size - 1, 1)


class VerdictStandings(Standings):
    """A score is a win rate, and a verdict takes the place of a prompt."""

    def __init__(self, posterior: Any) -> None:
        super().__init__(posterior)
        meaning = "A score is the chance of beating another of these systems, picked at random."
        self.scale = (0, 1)
        self.assumptions = [meaning, *self.assumptions]
        self._data = group(posterior, "constant_data")
        self._count = int(np.sum(self._data.get("row_count", 0)))

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The win rates."""
        quality = self.logits()
        return pd.DataFrame(win_rates(quality.to_numpy()), columns=quality.columns)

    def logits(self) -> pd.DataFrame:
        """Return draws of the systems' qualities."""
        return by_system(self.posterior, "quality")

    def difference(self, new: str, old: str, allowed: Allowances) -> Difference | None:
        """Return the difference of the win rates."""
        if {new, old} <= {*self.systems}:
            difference = super().difference(new, old, allowed)
        else:
            difference = None
        return difference and replace(
            difference, prompts=self._count, on_judges=self._on_judges(new, old)
        )

    def score(self, new: str, old: str | None, allowed: Allowances) -> Difference | None:
        """Return the new system's win rate."""
        difference = super().score(new, old, allowed) if new in self.systems else None
        return difference and replace(difference, prompts=self._count)

    def _on_judges(self, new: str, old: str) -> bool:
        """Tell whether the gap is twice as precise as the reference's verdicts could make it.

        A verdict tells at most a quarter of its weight about a gap in logits.
        """
        data = self._data
        if "trusted" not in data or not data["trusted"].any() or data["trusted"].all():
            return False
        weight = (data["row_weight"] * data["trusted"][data["row_judge"]]).to_numpy()
        sides = [data["form_item"][data[f"row_{side}"]].to_numpy() for side in ("first", "second")]
        least = min(weight[(sides[0] == name) | (sides[1] == name)].sum() for name in (new, old))
        return bool((self.logits()[new] - self.logits()[old]).var() * least / 4 < 1 / 2)

    def size(
        self, new: str, old: str | None, difference: Difference, goal: power.Goal
    ) -> power.SampleSize | None:
        """Return the number of verdicts that would reach the goal."""
        if self._count:
            return power.by_scaling(difference, 0, goal)
        return super().size(new, old, difference, goal)

    def flaw(self, new: str) -> str | None:
        """Say so if the new system was always in one slot, whose bias the fit allows for."""
        data = self._data
        if "form_item" not in data or "position_bias" not in group(self.posterior, "posterior"):
            return None
        sides = [data["form_item"][data[f"row_{side}"]] for side in ("first", "second")]
        is_first, is_second = (bool((side == new).any()) for side in sides)
        if is_first == is_second:
            return None
        return (
            f"{printable(new)} was always shown {'first' if is_first else 'second'}, so its "
            "quality cannot be told from a liking for that slot: judge the other order too, or "
            "give --no-position if the columns are not the order shown"
        )

    def slices(self) -> Mapping[str, Standings]:
        """Fit each category's verdicts by themselves."""
        return _by_category(self.posterior, with_reference=True)

    def without_labels(self) -> Standings | None:
        """Fit the judges' verdicts without the reference's."""
        context = FitContext(self.posterior)
        stored = group(self.posterior, "verdicts")
        if not stored or context.model is None or not context.data.trusted.any():
            return None
        verdicts = record.restored(stored)[0]
        fit = _refitted(context, verdicts.take(~context.data.trusted[verdicts.judge]))
        return None if fit is None else _JudgesView(fit, self.posterior)


class _JudgesView(VerdictStandings):
    """A fit without the reference's verdicts, beside the `whole` one."""

    def __init__(self, posterior: xr.DataTree, whole: xr.DataTree) -> None:
        super().__init__(posterior)
        self._whole = whole

    def slices(self) -> Mapping[str, Standings]:
        return _by_category(self._whole, with_reference=False)


def _by_category(posterior: xr.DataTree, with_reference: bool) -> dict[str, Standings]:
    context = FitContext(posterior)
    stored = group(posterior, "verdicts")
    if "category_code" not in stored or context.model is None:
        raise JudgeBudgetError(NO_CATEGORIES)
    verdicts, columns = record.restored(stored)
    code, names = pd.factorize(columns["category"], sort=True)
    within_limit("categories in a leaderboard or a gate", len(names), "Merge some of them.")
    kept = with_reference | ~context.data.trusted[verdicts.judge]
    fits = {n: _refitted(context, verdicts.take(kept & (code == k))) for k, n in enumerate(names)}
    return {n or "(none)": VerdictStandings(fit) for n, fit in fits.items() if fit is not None}


def _refitted(context: FitContext, verdicts: Verdicts) -> xr.DataTree | None:
    """Fit some of the verdicts by themselves; None if they are about fewer than two systems."""
    design = context.data.design
    posterior = context.posterior
    shown = design.items.isin(ids(variable(posterior, "quality", "item_id"), "item_id"))
    compared = design.item_index[np.r_[verdicts.first, verdicts.second]]
    shown &= np.isin(np.arange(len(shown)), compared)
    if shown.sum() < 2:
        return None
    data = context.model.reduce(design, verdicts)
    variables = context.model.approximate(data, DRAWS, np.random.default_rng(0))[0]
    quality = variables["quality"]
    if data.regressed and not data.trusted[verdicts.judge].any():
        quality = variables["shared_view"] - data.real_effects(variables)
    draws = {"quality": (("chain", "draw", "item_id"), quality[None][..., shown])}
    groups = {
        "posterior": xr.Dataset(draws, {"item_id": labels(design.items[shown])}),
        "constant_data": xr.Dataset({"row_count": data.rows.count.sum()}),
        "fitted": group(posterior, "fitted"),
    }
    return xr.DataTree.from_dict(groups)


def tally(posterior: xr.DataTree, system: str, by_category: bool = False) -> pd.DataFrame | None:
    """Count one of two systems' wins, ties and losses, for each judge; None for any other fit."""
    context = FitContext(posterior)
    stored = group(posterior, "verdicts")
    if not stored or context.model is None or len(context.data.design.items) != 2:
        return None
    design = context.data.design
    verdicts, columns = record.restored(stored)
    if by_category and "category" not in columns:
        return None
    sign = battles.orientation(verdicts, design)[1] * (1 if system == design.items[0] else -1)
    lead = sign * (verdicts.p_first - 0.5)
    weight = 1 if verdicts.weight is None else verdicts.weight
    counts = pd.DataFrame({"wins": lead > 0, "ties": lead == 0, "losses": lead < 0}).mul(
        weight, axis=0
    )
    keys = []
    if by_category:
        keys.append(pd.Series(columns["category"], name="category").replace("", "(none)"))
    keys.append(pd.Series(design.judges[verdicts.judge], name="judge"))
    return counts.groupby(keys).sum().round().astype(int)
