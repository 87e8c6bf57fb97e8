"""What is known of each item, and what further calls would add to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import flat, group, ids, summarise, variable


@dataclass(frozen=True)
class ScoreVariance:
    """The normal theory of a score, at given noise. Matrices are items by judges.

    Every judge informs an item's shared score, of this `precision`. A judge's mean over calls is
    off by `bias_variance` and by `noise` / calls. The score is the shared score plus the
    judges' lasting deviations, each with its `weight`; all weights are zero for judges who agree.
    `common` is variance that comes from the shared parameters, such as a calibration.
    """

    precision: np.ndarray
    calls: np.ndarray
    noise: np.ndarray
    bias_variance: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    common: float = 0.0

    def _cell_precision(self, calls: np.ndarray, items: Any) -> np.ndarray:
        return calls / (calls * self.bias_variance[items] + self.noise[items])

    def parts(self, extra: Any, items: Any = slice(None)) -> tuple[np.ndarray, ...]:
        """Return the cells' precisions after `extra` calls, and the three parts of the variance."""
        cell = self._cell_precision(self.calls[items] + extra, items)
        gained = cell - self._cell_precision(self.calls[items], items)
        bias_share = self.bias_variance[items] * cell
        precision = self.precision[items] + gained @ self.slope**2
        lever = 1 - bias_share @ (self.weight * self.slope)
        return (
            cell,
            precision,
            lever,
            (self.bias_variance[items] * (1 - bias_share)) @ self.weight**2,
        )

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
        covariance = free * (self.weight * bias_variance + self.slope * lever / precision)
        spread = free * (bias_variance + free * self.slope**2 / precision)
        return rest + lever**2 / precision, covariance**2 * step / (step * spread + noise)

    def after(self, extra: np.ndarray) -> "ScoreVariance":
        """Return the knowledge that `extra` calls, such as those still out, will give."""
        return replace(self, precision=self.parts(extra)[1], calls=self.calls + extra)


@dataclass(frozen=True)
class ScorePosterior:
    """The parts of a posterior that a plan needs. `noise_sd` is [draw, item, judge]."""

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
        )

    def log_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and sd of each cell's log noise variance."""
        values = 2 * np.log(self.noise_sd[:: max(1, len(self.noise_sd) // 400)])
        return values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)

    def at_noise(self, noise: np.ndarray | None = None) -> ScoreVariance:
        """Return the knowledge at these noise variances; by default, at the typical ones."""
        noise = np.exp(self.log_noise()[0]) if noise is None else noise
        state = ScoreVariance(
            1 / self.variance, self.calls, noise, self.bias_variance, self.slope, self.weight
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
        state = replace(state, precision=self.spread**-2 + cells @ self.slope**2)
        return replace(state, common=max(0.0, float(np.median(self.variance - state.variance()))))
