"""A linear model of a grid with system and prompt effects, with the prompt effects integrated out.

    y_sp = sum_k coef_k column_k[s, p] + taste_s + prompt_effect_p + noise

Given the variances, every term is exactly normal. The terms are kept in the order tastes, coefs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_expit

from judgebudget.inference.newton import Mode, maximise, numerically
from judgebudget.models.priors import Density, Prior, normal_moments
from judgebudget.posterior.gaussian import layout

# Each variable's columns, as arrays that broadcast to [system, prompt].
type Columns = Mapping[str, list[np.ndarray]]

# The coefficients that have one column, and so no dimension.
SCALARS = ("intercept", "curvature")
SCALES = ("noise_variance", "prompt_spread", "taste_spread")


def default_priors(y: np.ndarray, scale: tuple[float, float] | None) -> dict[str, Prior]:
    """Return priors in the units of the observed values `y`, for standardised columns."""
    mean, sd, step = describe_labels(y, scale)
    return {
        "intercept": Prior("Normal", mu=mean, sigma=2 * sd),
        # A judge who agreed with the reference perfectly would have a coefficient of one sd.
        "calibration": Prior("Normal", mu=0, sigma=0.6 * sd),
        # What a system's or a prompt's mean adds to that is a correction, and much smaller.
        "system_calibration": Prior("Normal", mu=0, sigma=0.1 * sd),
        "prompt_calibration": Prior("Normal", mu=0, sigma=0.05 * sd),
        # A bend of one sd between the middle and the ends of the judges' range is a large one.
        "curvature": Prior("Normal", mu=0, sigma=0.12 * sd),
        "bias_coef": Prior("Normal", mu=0, sigma=0.5 * sd),
        "taste_spread": Prior("HalfStudentT", nu=3, sigma=sd / 4),
        "prompt_spread": Prior("HalfNormal", sigma=sd),
        # Worth half an error of one step, as is Jeffreys' prior on a rate, so that a run of perfect
        # agreement leaves some doubt.
        "noise_variance": Prior("InverseGamma", alpha=0.5, beta=step**2 / 4),
    }


class LabelSizes(NamedTuple):
    """The labels' mean, an sd that is never zero, and the size of a small but real difference."""

    mean: float
    sd: float
    step: float


def describe_labels(y: np.ndarray, scale: tuple[float, float] | None) -> LabelSizes:
    """Measure the observed values."""
    y = y[~np.isnan(y)]
    width = scale[1] - scale[0] if scale else float(np.ptp(y) or max(abs(y[0]), 1))
    sd = float(np.sqrt(y.var() + width**2 / 8 / len(y)))
    gaps = np.diff(np.unique(y[:: 1 + len(y) // 20_000]))
    # Labels that are all alike do not show how large a miss would be.
    finest = float(gaps.min()) if len(gaps) else max(min(width, 1.0), width / 2)
    return LabelSizes(float(y.mean()), sd, max(sd / 2, finest))


def fitted(columns: Columns, coefs: Mapping[str, np.ndarray]) -> Any:
    """Return the columns' part of the prediction, which broadcasts to [system, prompt]."""
    return sum(b * x for name, own in columns.items() for b, x in zip(np.ravel(coefs[name]), own))


def at_cells(columns: Columns, mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return each variable's design matrix at the marked cells, [cell, column]."""
    return {
        name: np.column_stack([np.broadcast_to(x, mask.shape)[mask] for x in own])
        for name, own in columns.items()
    }


def log_scales(points: np.ndarray) -> np.ndarray:
    """Return the log `SCALES` at points, [..., 3], in the coordinates of the search.

    Those are the log of noise and prompt variance together, the logit of the prompts' share in it,
    and the log taste_spread. Where few prompts have two labels, only the sum is known, and the log
    scales themselves lie on a bent ridge that no normal fits. The Jacobian is constant.
    """
    total, share, taste = np.moveaxis(points, -1, 0)
    return np.stack([total + log_expit(-share), (total + log_expit(share)) / 2, taste], axis=-1)


class Regression:
    """The sums of products that the marginal posterior of the variances needs."""

    def __init__(self, y: np.ndarray, columns: Columns, priors: Mapping[str, Any]) -> None:
        seen = ~np.isnan(y)
        n_systems, n_prompts = y.shape
        self.index = layout(
            {"taste": (n_systems,)} | {name: (len(own),) for name, own in columns.items()}
        )
        moments = [normal_moments(name, priors[name], len(own)) for name, own in columns.items()]
        prior_mean, self.precision = map(np.concatenate, zip(*moments))
        self.prior_mean = np.r_[np.zeros(n_systems), prior_mean]
        self.scales = [Density(name, priors[name], ()) for name in SCALES]

        system, prompt = np.nonzero(seen)
        design = np.hstack(list(at_cells(columns, seen).values()))
        # The last column is what the prior means leave unexplained.
        design = np.column_stack([design, y[seen] - design @ prior_mean])
        by_system = np.column_stack([np.bincount(system, x, n_systems) for x in design.T])
        self.gram = np.block(
            [[np.diag(seen.sum(axis=1)), by_system], [by_system.T, design.T @ design]]
        )
        self.by_prompt = np.column_stack(
            [seen.T, *(np.bincount(prompt, x, n_prompts) for x in design.T)]
        )
        # Prompts with equally many values are shrunk alike, so their products are summed once.
        self.size = seen.sum(axis=0)
        self.sizes, self.counts = np.unique(self.size, return_counts=True)
        parts = (self.by_prompt[self.size == n] for n in self.sizes)
        self.grams = np.array([(part.T @ part).ravel() for part in parts])
        # The search starts with most of the variance in the noise, and least in the tastes.
        log_variance = np.log(design[:, -1].var() + 1 / self.precision[0] / 100)
        self.start = np.array([log_variance - 0.3, -1.5, log_variance / 2 - 2])

    def information(
        self, noise: np.ndarray, prompt_spread: np.ndarray, taste_variance: np.ndarray
    ) -> np.ndarray:
        """Return the terms' precision, bordered by the data, [point, term + 1, term + 1].

        `taste_variance` is [point, system or 1], and the other two are [point].
        """
        ratio = (prompt_spread**2 / noise)[:, None]
        size = len(self.gram)
        absorbed = (ratio / (1 + self.sizes * ratio) @ self.grams).reshape(-1, size, size)
        matrix = (self.gram - absorbed) / noise[:, None, None]
        tastes = self.index["taste"]
        matrix[:, tastes, tastes] += 1 / taste_variance
        coefs = np.arange(len(tastes), size)
        # One more in the corner keeps it positive when the fit is perfect.
        matrix[:, coefs, coefs] += np.append(self.precision, 1)
        return matrix

    def log_marginal(self, points: np.ndarray) -> np.ndarray:
        """Return the log posterior of rows of log `SCALES`, taking the tastes to be normal."""
        noise, prompt_spread, taste_spread = np.exp(points).T
        factor = np.linalg.cholesky(
            self.information(noise, prompt_spread, taste_spread[:, None] ** 2)
        )
        diagonal = np.diagonal(factor, axis1=1, axis2=2)
        volume = np.log1p(np.outer(prompt_spread**2 / noise, self.sizes)) @ self.counts
        volume += self.size.sum() * np.log(noise)
        volume += 2 * len(self.index["taste"]) * np.log(taste_spread)
        volume += 2 * np.log(diagonal[:, :-1]).sum(axis=1)
        prior = sum(density(x)[0] for density, x in zip(self.scales, points.T))
        return prior - (volume + diagonal[:, -1] ** 2) / 2

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the same for rows in the coordinates of `log_scales`."""
        return self.log_marginal(log_scales(points))

    def mode(self) -> Mode:
        """Find the mode of `log_density`."""
        return maximise(numerically(self.log_density), self.start, np.ones(3))

    def prompt_effects(
        self, terms: np.ndarray, noise: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the prompt effects' mean and variance given the terms, each [point, prompt]."""
        # One product gives each prompt's sum of residuals over the noise.
        weights = np.column_stack([self.prior_mean - terms, np.ones(len(terms))]) / noise[:, None]
        mean = weights @ self.by_prompt.T
        by_size = 1 / (self.sizes / noise[:, None] + spread[:, None] ** -2)
        variance = by_size.astype(np.float32).take(np.searchsorted(self.sizes, self.size), axis=1)
        mean *= variance
        return mean, variance
