"""What a posterior of scores says of each item and judge, in the terms that a plan needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.allocation import shared_evidence
from judgebudget.allocation.shared_evidence import SharedEffects
from judgebudget.allocation.variance import ReferenceVariance, ScoreVariance
from judgebudget.errors import JudgeBudgetError
from judgebudget.models.scores.views import Linearised
from judgebudget.posterior.read import arrays, flat, group, ids, summarise, variable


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
        noise_sd, judges = _noise_draws(posterior, var_name, noise_var_name, len(summary))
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
        concentration = np.median(flat(draws["concentration"]), axis=0) if ordinal else None
        linearised = None
        stored = group(posterior, "linearised")
        if stored:
            stored = stored.sel(item_id=summary.index.to_numpy(), judge=judges.to_numpy())
            linearised = Linearised(**arrays(stored))
        effects: tuple[SharedEffects, ...] = ()
        unexplained: Any = 1.0
        if "feature_effect" in draws:
            effects, unexplained = _of_features(posterior, summary, weight)
        return cls(
            items=summary.index,
            judges=judges,
            variance=variance,
            noise_sd=noise_sd,
            calls=calls,
            bias_variance=bias_variance,
            slope=slope,
            weight=weight,
            spread=spread,
            concentration=concentration,
            linearised=linearised,
            effects=effects,
            unexplained=unexplained,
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
            _, _, loading, of_deviations = state.parts(0)
            return replace(
                state,
                precision=loading**2
                / np.maximum(self.variance - of_deviations, self.variance / 20),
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


def _noise_draws(
    posterior: Any, var_name: str, noise_var_name: str, n_items: int
) -> tuple[np.ndarray, pd.Index]:
    """Return the noise sd, [draw, item, judge], and the judges. A user's may be by judge alone."""
    draws = group(posterior, "posterior")
    item_dim = next(dim for dim in draws[var_name].dims if dim not in ("chain", "draw"))
    if noise_var_name in draws and item_dim not in draws[noise_var_name].dims:
        noise = variable(posterior, noise_var_name, "judge").expand_dims(item_id=n_items, axis=2)
    else:
        named = draws if item_dim == "item_id" else draws.rename({item_dim: "item_id"})
        noise = variable(named, noise_var_name, "item_id", "judge")
    # Draws are thinned to twenty million numbers, which bounds the memory.
    noise_sd = flat(noise[:, :: max(1, noise.size // 20_000_000)])
    if not (noise_sd > 0).all():
        raise JudgeBudgetError(f"{noise_var_name!r} must be above zero in every draw.")
    return noise_sd, ids(noise, "judge")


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
