"""What is known of each item, and what further calls would add to it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from judgebudget.allocation import shared_evidence
from judgebudget.allocation.shared_evidence import SharedEffects
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.scores.views import Linearised
from judgebudget.posterior.read import arrays, flat, group, ids, summarise, variable


@dataclass(frozen=True)
class ScoreVariance:
    """The normal theory of a score, at given noise. Matrices are items by judges.

    Every judge informs an item's shared score, of this `precision`. A judge's mean over calls is
    off by `bias_variance` and by `noise` / calls. The score is the shared score plus the
    judges' lasting deviations, each with its `weight`; all weights are zero for judges who agree.
    `common` is variance that comes from the shared parameters, such as a calibration. Through
    the features' `effects`, a call on one item tells of others.
    """

    precision: np.ndarray
    calls: np.ndarray
    noise: np.ndarray
    bias_variance: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    common: float = 0.0
    effects: tuple[SharedEffects, ...] = ()

    def _cell_precision(self, calls: np.ndarray, items: Any) -> np.ndarray:
        return calls / (calls * self.bias_variance[items] + self.noise[items])

    def coefficients(self, items: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return some items' `slope` and `weight`, and the shared score's own weight."""
        return self.slope, self.weight, 1

    def parts(self, extra: Any, items: Any = slice(None)) -> tuple[np.ndarray, ...]:
        """Return the cells' precisions after `extra` calls, and the three parts of the variance."""
        cell = self._cell_precision(self.calls[items] + extra, items)
        gained = cell - self._cell_precision(self.calls[items], items)
        bias_share = self.bias_variance[items] * cell
        slope, weight, shared_weight = self.coefficients(items)
        precision = self.precision[items] + np.vecdot(gained, slope**2)
        lever = shared_weight - np.vecdot(bias_share, weight * slope)
        rest = np.vecdot(self.bias_variance[items] * (1 - bias_share), weight**2)
        return cell, precision, lever, rest

    def variance(self, extra: Any = 0, items: Any = slice(None)) -> np.ndarray:
        """Return each score's variance after `extra` calls."""
        _, precision, lever, rest = self.parts(extra, items)
        return rest + lever**2 / precision

    def drops(self, extra: np.ndarray, step: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance after `extra` calls, and its drop if one judge makes `step` more."""
        cell, *parts = self.parts(extra, items)
        precision, lever, rest = (part[:, None] for part in parts)
        bias_variance = self.bias_variance[items]
        noise = self.noise[items]
        # A rank-one update: the covariance of the score with the judge's long-run mean, squared,
        # over the variance of the new calls' mean.
        free = 1 - bias_variance * cell
        slope, weight, _ = self.coefficients(items)
        covariance = free * (weight * bias_variance + slope * lever / precision)
        spread = free * (bias_variance + free * slope**2 / precision)
        return rest + lever**2 / precision, covariance**2 * step / (step * spread + noise)

    def after(self, extra: np.ndarray) -> Self:
        """Return the knowledge that `extra` calls, such as those still out, will give."""
        return replace(self, precision=self.parts(extra)[1], calls=self.calls + extra)

    def bonus(self, costs: np.ndarray, capacity: np.ndarray) -> np.ndarray | None:
        """Return what a cell's first call is worth to the other items; None if it is nothing."""
        total = self.calibration_bonus()
        if not self.effects:
            return total
        error = self.variance()[:, None] + self.bias_variance + self.noise
        for effects in self.effects:
            is_unseen = ~self.calls[:, effects.judges].any(axis=1, keepdims=True)
            of_features = shared_evidence.bonus(effects, error, costs, is_unseen & (capacity > 0))
            total = of_features if total is None else total + of_features
        return total

    def calibration_bonus(self) -> np.ndarray | None:
        """Return what a judge's first call on an item is worth to all the other items.

        The variance of its offset falls as one over the number of items that it has scored. That
        matters for a member of a panel who has scored hardly any.
        """
        seen = np.count_nonzero(self.calls, axis=0)
        bonus = np.zeros(self.calls.shape)
        for judge in np.flatnonzero((self.weight > 0) & (seen < 5)):
            new = scattered(np.flatnonzero(self.calls[:, judge] == 0))
            count = seen[judge] + 1.0 + np.arange(len(new))
            residual = np.median(self.variance() + self.noise[:, judge])
            share = self.weight[judge] ** 2 * len(new)
            bonus[new, judge] = 2 * residual * share / (count * (count + 1))
        return bonus if bonus.any() else None


def scattered(items: np.ndarray) -> np.ndarray:
    """Return positions in an order that has nothing to do with the table's, which may be sorted."""
    return items[np.argsort(items * 0.6180339887498949 % 1)]


@dataclass(frozen=True, kw_only=True)
class ReferenceVariance(ScoreVariance):
    """The same where the score is a reference's, regressed on the other judges' views.

    `slope` and `weight` are then [item, judge], and the shared score has a weight of its own,
    [item]. The judges' calls leave some variance, and the reference's calls measure the score.
    """

    shared_weight: np.ndarray
    is_reference: np.ndarray

    def _cell_precision(self, calls: np.ndarray, items: Any) -> np.ndarray:
        return super()._cell_precision(calls, items) * ~self.is_reference

    def _of_labels(self, extra: Any, items: Any) -> np.ndarray:
        """Return the precision that the reference's own calls give."""
        return ((self.calls[items] + extra) / self.noise[items]) @ self.is_reference

    def coefficients(self, items: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return some items' `slope` and `weight`, and the shared score's own weight."""
        return self.slope[items], self.weight[items], self.shared_weight[items]

    def variance(self, extra: Any = 0, items: Any = slice(None)) -> np.ndarray:
        """Return each score's variance after `extra` calls."""
        return 1 / (1 / super().variance(extra, items) + self._of_labels(extra, items))

    def drops(self, extra: np.ndarray, step: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance after `extra` calls, and its drop if one judge makes `step` more."""
        unlabelled, drop = super().drops(extra, step, items)
        variance = 1 / (1 / unlabelled + self._of_labels(extra, items)[:, None])
        by_judge = drop / (unlabelled * np.maximum(unlabelled - drop, 1e-12 * unlabelled))
        gained = np.where(self.is_reference, step / self.noise[items], by_judge)
        return variance, variance**2 * gained / (1 + variance * gained)

    def calibration_bonus(self) -> np.ndarray:
        """Return what a first call on an item teaches the regression, for all unlabelled items.

        A coefficient that is fitted to n labels adds about 1 / n of a label's residual variance to
        every prediction. A new label cuts that for two, the level and the slope on what the judges
        say, and it goes where they have been asked. A judge's call on a labelled item cuts it for
        that judge's own coefficient.
        """
        seen = self.calls > 0
        labelled = seen[:, self.is_reference][:, 0]
        residual = np.mean(super().variance() + self.noise @ self.is_reference)
        at_stake = residual * np.count_nonzero(~labelled)
        bonus = np.zeros(seen.shape)
        for judge, is_reference in enumerate(self.is_reference):
            new = scattered(np.flatnonzero(~seen[:, judge] & (labelled != is_reference)))
            new = new[np.argsort(-seen[new].sum(axis=1), kind="stable")]
            count = np.count_nonzero(seen[:, judge] & labelled) + 1.0 + np.arange(len(new))
            bonus[new, judge] = at_stake * (2 if is_reference else 1) / (count * (count + 1))
        return bonus


@dataclass(frozen=True)
class ScorePosterior:
    """The parts of a posterior that a plan needs. `noise_sd` is [draw, item, judge].

    `unexplained` is the share of the shared score's variance that an item's features leave.
    """

    items: pd.Index
    judges: pd.Index
    variance: np.ndarray
    noise_sd: np.ndarray
    calls: np.ndarray
    bias_variance: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    spread: float | None
    concentration: np.ndarray | None = None
    linearised: Linearised | None = None
    effects: tuple[SharedEffects, ...] = ()
    unexplained: Any = 1.0

    @classmethod
    def read(cls, posterior: Any, var_name: str, noise_var_name: str) -> "ScorePosterior":
        """Read a posterior. Without the package's terms for disagreement, judges agree."""
        summary = summarise(posterior, var_name, 0.9)
        draws = group(posterior, "posterior")
        data = group(posterior, "constant_data")
        item_dim = next(d for d in draws[var_name].dims if d not in ("chain", "draw"))
        if noise_var_name in draws and item_dim not in draws[noise_var_name].dims:
            noise = variable(posterior, noise_var_name, "judge")
            noise = noise.expand_dims(item_id=len(summary), axis=2)
        else:
            named = draws if item_dim == "item_id" else draws.rename({item_dim: "item_id"})
            noise = variable(named, noise_var_name, "item_id", "judge")
        noise_sd = flat(noise[:, :: max(1, noise.size // 20_000_000)])
        judges = ids(noise, "judge")
        if not (noise_sd > 0).all():
            raise JudgeBudgetError(f"{noise_var_name!r} must be above zero in every draw.")
        shape = noise_sd.shape[1:]
        calls = np.zeros(shape)
        bias_variance = np.zeros(shape)
        weight = np.zeros(shape[1])
        spread = None
        if "judge_weight" in data:
            data = data.sel(item_id=summary.index.to_numpy(), judge=judges.to_numpy())
            calls = data["calls"].to_numpy()
            if "rounding" in data:
                bias_variance = data["rounding"].to_numpy() * (calls > 1)
            if "disagreement" in draws:
                bias_variance = bias_variance + (flat(draws["disagreement"]) ** 2).mean(axis=0)
                weight = data["judge_weight"].to_numpy()
                spread = float(draws["score_spread"].mean())
        variance = np.maximum(summary["sd"].to_numpy() ** 2, 1e-100)
        slope = np.ones(shape[1])
        if spread and "judge_slope" in draws:
            slope = np.median(flat(draws["judge_slope"]), axis=0)
        ordinal = spread and "concentration" in draws
        size = np.median(flat(draws["concentration"]), axis=0) if ordinal else None
        linearised = None
        stored = group(posterior, "linearised")
        if stored:
            stored = stored.sel(item_id=summary.index.to_numpy(), judge=judges.to_numpy())
            linearised = Linearised(**arrays(stored))
        return cls(
            summary.index,
            judges,
            variance,
            noise_sd,
            calls,
            bias_variance,
            slope,
            weight,
            spread,
            size,
            linearised,
            *(_of_features(posterior, summary, weight) if "feature_effect" in draws else ()),
        )

    def log_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and sd of each cell's log noise variance."""
        values = 2 * np.log(self.noise_sd[:: max(1, len(self.noise_sd) // 400)])
        return values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)

    def at_noise(self, noise: np.ndarray | None = None) -> ScoreVariance:
        """Return the knowledge at these noise variances; by default, at the typical ones."""
        if self.linearised is not None:
            return self._with_common(self.with_reference(noise))
        if noise is None:
            noise = np.exp(self.log_noise()[0])
        state = ScoreVariance(
            1 / self.variance,
            self.calls,
            noise,
            self.bias_variance,
            self.slope,
            self.weight,
            effects=self.effects,
        )
        if self.spread is None:
            return state
        if self.concentration is not None:
            # A Dirichlet's prior is worth `concentration` calls. How much the judges tell of each
            # other depends on where the item is on the scale, and is read from its variance.
            state = replace(state, bias_variance=noise / self.concentration)
            _, _, lever, rest = state.parts(0)
            return replace(
                state, precision=lever**2 / np.maximum(self.variance - rest, self.variance / 20)
            )
        cells = self.calls / (self.calls * self.bias_variance + noise)
        prior = 1 / (self.unexplained * self.spread**2)
        return self._with_common(replace(state, precision=prior + cells @ self.slope**2))

    def _with_common(self, state: ScoreVariance) -> ScoreVariance:
        """Put down to the shared parameters what the theory leaves of the actual variances."""
        return replace(state, common=max(0.0, float(np.median(self.variance - state.variance()))))

    def with_reference(self, noise: np.ndarray | None = None) -> ReferenceVariance:
        """Return the knowledge under a regression. Its shared score has a typical judge's units."""
        model = self.linearised
        assert model is not None
        if noise is None:  # A sure item has next to none, and would decide a mean of logarithms.
            noise = np.mean(self.noise_sd**2, axis=0, dtype=float)
        is_reference = self.weight == 1
        unit = np.sqrt(np.mean(model.slope**2))
        cells = self.calls / (self.calls * model.own_variance + noise) * ~is_reference
        return ReferenceVariance(
            (1 / self.unexplained + np.vecdot(cells, model.slope**2)) / unit**2,
            self.calls,
            noise,
            model.own_variance,
            model.slope / unit,
            model.weight,
            effects=self.effects,
            shared_weight=model.shared_weight / unit,
            is_reference=is_reference,
        )


def _of_features(
    posterior: Any, summary: pd.DataFrame, weight: np.ndarray
) -> tuple[tuple[SharedEffects, ...], np.ndarray]:
    """Return the features' effects in the scores' units, and the share that they leave, [item]."""
    draws = group(posterior, "posterior")

    def thinned(name: str) -> np.ndarray:
        values = flat(variable(posterior, name, "item_id"))
        return values[:: max(1, len(values) // shared_evidence.DRAWS)].astype(float)

    effect = thinned("feature_effect")
    if "latent" not in draws:  # Under the normal likelihood it is not standardised.
        effect /= float(draws["score_spread"].mean())
    unexplained = 1 - float(draws["feature_share"].sum("feature").mean()) + effect.var(axis=0)
    sd = np.sqrt(summary["mean"].var() + (summary["sd"] ** 2).mean())
    if "gap_effect" not in draws:
        return (SharedEffects(sd * effect, np.ones(len(weight), bool)),), unexplained
    of_judges = SharedEffects(sd * float(draws["shared_coef"].mean()) * effect, weight != 1)
    return (of_judges, SharedEffects(sd * thinned("gap_effect"), weight == 1)), unexplained
