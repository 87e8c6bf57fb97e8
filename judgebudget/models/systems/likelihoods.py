"""How a label depends on its linear predictor. All else is shared between the likelihoods.

Both take `eta`, the linear predictor, as a PyTensor variable or an array, and `xp` is the module
that suits it. One that is not `linear` has a `log_density`, and is fitted by expectation
propagation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from judgebudget.errors import JudgeBudgetError
from judgebudget.models.priors import Prior
from judgebudget.models.systems.labels import LabelSizes
from judgebudget.models.systems.predictors import Predictor

NUMPY = SimpleNamespace(ndtr=special.ndtr, exp=np.exp, where=np.where)


class Mixture(NamedTuple):
    """An answer that lacks judges' scores has high ones with the `chance`, and else low ones.

    The `jump` between the two is on the scale of eta, and 0 where no score is missing.
    """

    jump: Any
    chance: Any


class Observed(NamedTuple):
    """The labels' `values`, [label], with their predictors `x`, [label, column].

    `ends` are those of their scale, if it is known. `levels` names the nested random effects:
    "prompt", and "tries" for those of one system.
    """

    values: np.ndarray
    x: np.ndarray
    sizes: LabelSizes
    ends: tuple[float, float] | None
    levels: tuple[str, ...]


@dataclass(frozen=True)
class Normal:
    """label ~ Normal(eta, sqrt(noise_variance / weight))."""

    sizes: LabelSizes
    levels: tuple[str, ...]
    name: ClassVar = "normal"
    # The ending of its variables' names.
    suffix: ClassVar = ""
    # Tails heavy enough that one odd system is believed, while the others are still pooled.
    taste_dof: ClassVar = 2
    linear: ClassVar = True
    low: ClassVar = 0.0
    width: ClassVar = 1.0
    weight: ClassVar = 1.0

    @classmethod
    def of(cls, labels: Observed) -> "Normal":
        """Return the likelihood for these labels."""
        return cls(labels.sizes, labels.levels)

    @property
    def scales(self) -> tuple[str, ...]:
        """The variables that split a label's variance between its noise and the levels."""
        return "noise_variance", *(f"{level}_spread" for level in self.levels)

    @property
    def sd(self) -> float:
        """The spread of a label on the scale of eta."""
        return self.sizes.sd

    def column(self, judge: Predictor) -> tuple[float, float]:
        """Return the centre and the unit of a judge's standardised scores in the design."""
        return 0.0, 1.0

    def priors(self, direction: np.ndarray) -> dict[str, Prior]:
        """Return the default priors. `direction` is ±1 for a judge, and 0 for a covariate."""
        mean, sd, _, unseen_error = self.sizes
        n_judges = max(int(np.count_nonzero(direction)), 1)
        return {
            "intercept": Prior("Normal", mu=mean, sigma=2 * sd),
            # A judge who agreed with the reference perfectly would have a coefficient of one sd.
            "calibration": Prior("Normal", mu=0, sigma=0.6 * sd),
            # A judge's noise flattens its slope within a system, but averages out of the system's
            # mean. On real sets the slope between systems is about twice that within.
            "system_calibration": Prior(
                "Normal",
                mu=0.2 * sd / n_judges * direction,
                sigma=np.where(direction, 0.15 / np.sqrt(n_judges), 0.1) * sd,
            ),
            # A mean of several answers tells about as much as the answer's own score.
            "prompt_calibration": Prior("Normal", mu=0, sigma=0.5 * sd),
            "tries_calibration": Prior("Normal", mu=0, sigma=0.5 * sd),
            "bias_coef": Prior("Normal", mu=0, sigma=0.5 * sd),
            "taste_spread": Prior("HalfStudentT", nu=3, sigma=sd * 0.25),
            **dict.fromkeys(self.scales[1:], Prior("HalfNormal", sigma=sd)),
            # This counts as half an unseen error, as Jeffreys' prior on a rate does, so that a run
            # of perfect agreement leaves some doubt.
            "noise_variance": Prior("InverseGamma", alpha=0.5, beta=unseen_error**2 / 4),
        }

    def variances(self, variables: Mapping[str, Any]) -> tuple[Any, ...]:
        """Return the variances of the noise and of each level."""
        return variables["noise_variance"], *(variables[name] ** 2 for name in self.scales[1:])

    def log_scales(self, point: np.ndarray) -> np.ndarray:
        """Return the log `scales` at a point in the coordinates of the search for their mode.

        Those are the log of all variances together, and each level's log ratio to the noise. Where
        few prompts have two labels only the sum is known, and the log scales themselves lie on a
        bent ridge that no normal fits. The Jacobian is constant.
        """
        noise = point[0] - np.log1p(np.exp(point[1:]).sum(axis=0))
        return np.array([noise, *(noise + point[1:]) / 2])

    def start(self) -> list[float]:
        """Return where that search starts: with most of the variance in the noise."""
        return [2 * np.log(self.sd) - 0.7, *[-1.5] * len(self.levels)]

    def mean(self, eta: Any, noise: Any, mixture: Mixture | None, xp: Any = NUMPY) -> Any:
        """Return the expected label."""
        return eta

    def jump(self, eta: Any, noise: Any, mixture: Mixture, xp: Any = NUMPY) -> Any:
        """Return the expected label if the missing scores are high, less that if low."""
        return mixture.jump

    def slope(self, eta: Any, noise: Any, mixture: Mixture | None, xp: Any = NUMPY) -> Any:
        """Return the derivative of `mean` in eta."""
        return 0 * eta + 1

    def variance(self, mean: Any, noise: Any, mixture: Mixture | None) -> Any:
        """Return the variance of a label around its expected value."""
        if mixture is None:
            return noise + 0 * mean
        return noise + mixture.chance * (1 - mixture.chance) * mixture.jump**2

    def draw(self, mean: Any, noise: Any, mixture: Mixture | None, z: Any, xp: Any = NUMPY) -> Any:
        """Return a label, from a standard normal."""
        return mean + (noise if mixture is None else self.variance(mean, noise, mixture)) ** 0.5 * z


@dataclass(frozen=True)
class Bernoulli:
    """P(pass) = Phi(eta / sqrt(noise)), and the variances of the noise and the levels sum to 1.

    So without the levels' effects, Phi(eta) is the chance of a pass on an unknown prompt. A label
    between the ends of the scale is that fraction of a pass (Papke and Wooldridge, 1996). Such
    labels vary less than passes do, which their `weight`, one over the dispersion, allows for.
    """

    low: float
    width: float
    weight: float
    levels: tuple[str, ...]
    name: ClassVar = "bernoulli"
    suffix: ClassVar = "_probit"
    taste_dof: ClassVar = 3
    linear: ClassVar = False
    sd: ClassVar = 1.0

    @classmethod
    def of(cls, labels: Observed) -> "Bernoulli":
        """Return the likelihood for these labels, with their dispersion.

        Around a mean m, a pass has the variance m (1 - m), which is a label's own plus E y (1 - y).
        A label's own is taken from a straight line, with one more error of half the scale.
        """
        if labels.ends is None:
            raise JudgeBudgetError(
                "likelihood='bernoulli' needs passes and fails, or labels with a scale=."
            )
        low = labels.ends[0]
        width = labels.ends[1] - labels.ends[0]
        y = (labels.values - low) / width
        design = np.c_[np.ones(len(y)), labels.x]
        residual = y - design @ np.linalg.lstsq(design, y)[0]
        variance = (residual @ residual + 1 / 4) / max(len(y) - labels.x.shape[1], 1)
        return cls(low, width, round(1 + np.mean(y * (1 - y)) / variance, 9), labels.levels)

    @property
    def scales(self) -> tuple[str, ...]:
        """Each level's sd over that of the noise."""
        return tuple(f"{level}_sd_ratio" for level in self.levels)

    def column(self, judge: Predictor) -> tuple[float, float]:
        """Put a judge's low scores at -1/2, and its high ones at 1/2."""
        return (judge.low + judge.high) / 2, judge.gap

    def priors(self, direction: np.ndarray) -> dict[str, Prior]:
        """Return the default priors. `direction` is ±1 for a judge, and 0 for a covariate."""
        n_judges = max(int(np.count_nonzero(direction)), 1)
        return {
            # With these two, what a judge's pass means and what its fail means are independent
            # beforehand. So labels on answers that it passed say nothing of those that it failed.
            "intercept": Prior("Normal", mu=0, sigma=1),
            "calibration": Prior(
                "Normal",
                mu=2.2 / n_judges * direction,
                sigma=np.where(direction, 2 / n_judges**0.35, 0.3),
            ),
            # A system that the judges pass more often is also better among the answers that they
            # pass, and among those that they fail.
            "system_calibration": Prior(
                "Normal",
                mu=1.5 / n_judges * direction,
                sigma=np.where(direction, 0.75 / np.sqrt(n_judges), 0.1),
            ),
            "prompt_calibration": Prior("Normal", mu=0, sigma=np.where(direction, 1.5, 0.3)),
            "tries_calibration": Prior("Normal", mu=0, sigma=np.where(direction, 1.5, 0.3)),
            "bias_coef": Prior("Normal", mu=0, sigma=0.5),
            "taste_spread": Prior("HalfStudentT", nu=3, sigma=0.45),
            # The prompt's share of the variance is then below a half two times in three.
            **dict.fromkeys(self.scales, Prior("HalfNormal", sigma=1)),
        }

    def variances(self, variables: Mapping[str, Any]) -> tuple[Any, ...]:
        """Return the variances of the noise and of each level."""
        ratios = [variables[name] ** 2 for name in self.scales]
        noise = 1 / (1 + sum(ratios))
        return noise, *(ratio * noise for ratio in ratios)

    def log_scales(self, point: np.ndarray) -> np.ndarray:
        """Return the log `scales`, which are themselves the coordinates of the search."""
        return point

    def start(self) -> list[float]:
        """Return where the search starts: at the prior's median."""
        return [-0.4] * len(self.levels)

    def _ends(self, eta: Any, noise: Any, mixture: Mixture) -> tuple[Any, Any]:
        jump, chance = mixture
        return (eta - chance * jump) / noise**0.5, (eta + (1 - chance) * jump) / noise**0.5

    def mean(self, eta: Any, noise: Any, mixture: Mixture | None, xp: Any = NUMPY) -> Any:
        """Return the chance of a pass."""
        if mixture is None:
            return xp.ndtr(eta / noise**0.5)
        low, high = self._ends(eta, noise, mixture)
        return (1 - mixture.chance) * xp.ndtr(low) + mixture.chance * xp.ndtr(high)

    def jump(self, eta: Any, noise: Any, mixture: Mixture, xp: Any = NUMPY) -> Any:
        """Return the chance with high scores in place of the missing, less that with low."""
        low, high = self._ends(eta, noise, mixture)
        return xp.ndtr(high) - xp.ndtr(low)

    def slope(self, eta: Any, noise: Any, mixture: Mixture | None, xp: Any = NUMPY) -> Any:
        """Return the derivative of `mean` in eta."""
        if mixture is None:
            return xp.exp(-(eta**2) / (2 * noise)) / (2 * np.pi * noise) ** 0.5
        low, high = (xp.exp(-(end**2) / 2) for end in self._ends(eta, noise, mixture))
        return ((1 - mixture.chance) * low + mixture.chance * high) / (2 * np.pi * noise) ** 0.5

    def variance(self, mean: Any, noise: Any, mixture: Mixture | None) -> Any:
        """Return the variance of a label around its expected value."""
        return mean * (1 - mean) / self.weight

    def draw(self, mean: Any, noise: Any, mixture: Mixture | None, z: Any, xp: Any = NUMPY) -> Any:
        """Return a pass or a fail, from a standard normal; for fractions, one nearer the mean."""
        passed = xp.where(xp.ndtr(z) < mean, 1.0, 0.0)
        return passed if self.weight == 1 else mean + (passed - mean) / self.weight**0.5

    def log_density(self, label: Any, mean: Any, xp: Any = np) -> Any:
        """Return the log likelihood of a fraction of a pass. The chance is kept off 0 and 1."""
        chance = 1e-12 + (1 - 2e-12) * mean
        return label * xp.log(chance) + (1 - label) * xp.log1p(-chance)


# A new likelihood subclasses one of these two, by whether it is `linear`, and gets a row below.
type Likelihood = Normal | Bernoulli
LIKELIHOODS: dict[str, type[Likelihood]] = {"normal": Normal, "bernoulli": Bernoulli}
