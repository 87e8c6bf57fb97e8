"""Priors: how to state them, give them to PyMC, and differentiate them in NumPy."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from judgebudget.errors import JudgeBudgetError, NotCoveredError, listing

# What the Laplace fit can differentiate, with PyMC's parameter names and defaults.
_ON_REALS: dict[str, dict[str, Any]] = {"Normal": {"mu": 0.0, "sigma": 1.0}, "Flat": {}}
_ON_POSITIVES: dict[str, dict[str, Any]] = {
    "LogNormal": {"mu": 0.0, "sigma": 1.0},
    "HalfNormal": {"sigma": 1.0},
    "HalfStudentT": {"nu": np.nan, "sigma": 1.0},
    "Exponential": {"lam": 1.0},
    "Gamma": {"alpha": np.nan, "beta": np.nan},
    "InverseGamma": {"alpha": np.nan, "beta": np.nan},
}
# Elsewhere alpha and beta may be negative, as in SkewNormal; PyMC checks those itself.
_ABOVE_ZERO: dict[str, Any] = dict.fromkeys(
    ("Gamma", "InverseGamma", "Beta"), ("alpha", "beta", "sigma")
)
_ABOVE_ZERO |= {"Horseshoe": ("scale", "slab")}
# In logits this is flat to every digit shown, and still keeps the Hessian invertible.
_FLAT_SD = 1e3

# With fewer systems than this, pooling cannot beat their own labels (Stein, 1956), and nothing
# shows how far a judge's errors on them spread.
FEWEST_TO_POOL = 4

# The variables of any model that cannot be negative.
POSITIVE = {
    *("score_spread", "noise_level", "item_noise_spread", "cell_noise_spread", "judge_slope"),
    *("disagreement", "discrimination", "concentration"),
    *("quality_spread", "quirk_spread", "sharpness", "residual_spread", "gap_spread"),
    *("tries_spread", "tries_sd_ratio"),
    *("prompt_spread", "noise_variance", "prompt_sd_ratio", "taste_spread", "taste_spread_probit"),
    *(
        f"{effect}{part}_spread{units}"
        for effect in ("category", "cluster", "rater")
        for part in ("", "_taste")
        for units in ("", "_probit")
    ),
}


@dataclass(frozen=True, init=False)
class Prior:
    """A PyMC distribution by name, for a model's ``priors``.

    Parameters
    ----------
    distribution : str
        The name of a distribution in PyMC, such as ``"Normal"``, or ``"Horseshoe"`` for
        ``bias_coef`` (parameters ``scale`` and ``slab``).
    **parameters
        Its parameters, as numbers or as lists over the variable's dims.

    Examples
    --------
    >>> jb.Prior("Normal", mu=0, sigma=0.5)
    Prior('Normal', mu=0, sigma=0.5)
    """

    distribution: str
    parameters: Mapping[str, Any]

    def __init__(self, distribution: str, **parameters: Any) -> None:
        for name, value in parameters.items():
            array = np.asarray(value)
            if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
                raise JudgeBudgetError(f"{distribution}'s {name} must be a number, not {value!r}.")
            if name in _ABOVE_ZERO.get(distribution, ("sigma", "lam")) and (array <= 0).any():
                raise JudgeBudgetError(f"{distribution}'s {name} must be above zero, not {value}.")
            parameters[name] = array.tolist()
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "parameters", parameters)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        arguments = [f"{name}={value}" for name, value in self.parameters.items()]
        return f"Prior({', '.join([repr(self.distribution), *arguments])})"


def checked(priors: Mapping[str, Any] | None, known: list[str]) -> dict[str, Any]:
    """Check the names of overrides, and convert other libraries' priors where nothing is lost."""
    if not isinstance(priors, Mapping | None):
        raise JudgeBudgetError("priors must map a variable's name to a Prior.")
    result = dict(priors or {})
    unknown = [name for name in result if name not in known]
    if unknown:
        raise JudgeBudgetError(
            f"This model has no prior {listing(unknown)}. Known: {listing(known, 20)}."
        )
    for name, prior in result.items():
        if isinstance(prior, Prior):
            continue
        if not (hasattr(prior, "create_variable") and hasattr(prior, "dims")):
            raise JudgeBudgetError(
                f"The prior of {name!r} must be a jb.Prior, such as jb.Prior('Normal', sigma=1), "
                "or an object with `dims` and `create_variable`, such as pymc-extras' Prior."
            )
        parameters = getattr(prior, "parameters", None)
        plain = isinstance(parameters, dict) and all(map(np.isscalar, parameters.values()))
        if plain and hasattr(prior, "distribution") and not getattr(prior, "transform", None):
            result[name] = Prior(prior.distribution, **prior.parameters)
    return result


def to_json(priors: Mapping[str, Any]) -> dict[str, Any]:
    """Describe priors for a file. One from another library is described, but cannot be rebuilt."""
    return {
        name: [prior.distribution, prior.parameters] if isinstance(prior, Prior) else None
        for name, prior in priors.items()
    }


def from_json(stored: Mapping[str, Any]) -> dict[str, Prior]:
    """Undo `to_json`."""
    lost = [name for name, prior in stored.items() if prior is None]
    if lost:
        raise JudgeBudgetError(
            f"The prior of {listing(lost)} is no jb.Prior, so it was not stored."
        )
    return {name: Prior(prior[0], **prior[1]) for name, prior in stored.items()}


def _covered(name: str, prior: Any, families: Mapping[str, Any], shape: Any) -> dict[str, Any]:
    """Return a prior's parameters, flattened over the variable, or refuse it."""
    defaults = families.get(prior.distribution) if isinstance(prior, Prior) else None
    given = {} if defaults is None else defaults | prior.parameters
    if defaults is None or len(given) > len(defaults) or any(v is np.nan for v in given.values()):
        known = "; ".join(f"{family}({', '.join(names)})" for family, names in families.items())
        raise NotCoveredError(
            f"The Laplace fit does not cover the prior {prior!r} on {name!r}. "
            f"Use method='nuts', or one of: {known}."
        )
    try:
        return {key: np.full(shape, value, dtype=float).ravel() for key, value in given.items()}
    except ValueError:
        raise JudgeBudgetError(f"{prior!r} does not fit {name!r}, of shape {shape}.") from None


def normal_moments(name: str, prior: Any, shape: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and precision of a normal prior on logits. Flat is the limit of it."""
    given = _covered(name, prior, _ON_REALS, shape)
    if not given:
        return np.zeros(shape).ravel(), np.full(shape, _FLAT_SD**-2).ravel()
    return given["mu"], given["sigma"] ** -2


class Density:
    """A prior's log density on the unconstrained scale: of the logarithm, if it is positive."""

    def __init__(self, name: str, prior: Any, shape: Any) -> None:
        self.given = _covered(name, prior, _ON_POSITIVES if name in POSITIVE else _ON_REALS, shape)
        self.family = prior.distribution

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log density up to a constant, and its first two derivatives."""
        given = self.given
        if self.family == "Flat":
            return 0 * x, 0 * x, 0 * x
        if self.family in ("Normal", "LogNormal"):
            slope = (given["mu"] - x) / given["sigma"] ** 2
            return 0.5 * slope * (x - given["mu"]), slope, -(given["sigma"] ** -2)
        if self.family == "HalfStudentT":
            ratio = np.exp(2 * x) / given["sigma"] ** 2 / given["nu"]
            power = given["nu"] + 1
            share = ratio / (1 + ratio)
            return (
                x - power / 2 * np.log1p(ratio),
                1 - power * share,
                -2 * power * share * (1 - share),
            )
        # The others are all shape * x - rate * exp(power * x).
        if self.family == "HalfNormal":
            shape = 1
            rate = 0.5 / given["sigma"] ** 2
            power = 2
        elif self.family == "Exponential":
            shape = 1
            rate = given["lam"]
            power = 1
        else:
            power = 1 if self.family == "Gamma" else -1
            shape = power * given["alpha"]
            rate = given["beta"]
        term = rate * np.exp(power * x)
        return shape * x - term, shape - power * term, -(power**2) * term


def create(name: str, prior: Any, dims: tuple[str, ...] = (), **sampling: Any) -> Any:
    """Add a variable with this prior to the current PyMC model.

    `sampling` is for PyMC's options that leave the distribution as it is, such as `transform`.
    """
    import pymc as pm

    if not isinstance(prior, Prior):
        declared = (prior.dims,) if isinstance(prior.dims, str) else tuple(prior.dims or ())
        if declared and declared != dims:
            raise JudgeBudgetError(f"The prior of {name!r} has the dims {declared}, not {dims}.")
        if declared != dims:
            prior = copy.deepcopy(prior)
            prior.dims = dims
        return prior.create_variable(name)
    try:
        if prior.distribution == "Horseshoe":
            return _horseshoe(name, dims, **prior.parameters)
        distribution = getattr(pm, prior.distribution)
        return distribution(name, **prior.parameters, dims=dims or None, **sampling)
    except (AttributeError, TypeError, ValueError) as error:
        raise JudgeBudgetError(f"PyMC cannot make {prior!r} for {name!r}: {error}") from error


def _horseshoe(name: str, dims: tuple[str, ...], scale: float = 0.1, slab: float = 1.5) -> Any:
    """Add the regularised horseshoe of Piironen and Vehtari (2017), with a slab of fixed width."""
    import pymc as pm

    local = pm.HalfCauchy(f"{name}_local", 1, dims=dims) * pm.HalfNormal(f"{name}_global", scale)
    width = slab * local / pm.math.sqrt(slab**2 + local**2)
    return pm.Deterministic(name, width * pm.Normal(f"{name}_z", dims=dims), dims=dims)


def _is(prior: Any, distribution: str) -> bool:
    return isinstance(prior, Prior) and prior.distribution == distribution


def is_zero_sum(prior: Any) -> bool:
    """Tell whether effects with this prior, once centred, are PyMC's ZeroSumNormal."""
    return _is(prior, "Normal") and all(map(np.isscalar, prior.parameters.values()))


def create_centred(name: str, prior: Any, dim: str) -> Any:
    """Add effects that sum to zero over `dim`."""
    import pymc as pm

    if is_zero_sum(prior):
        sigma = _covered(name, prior, _ON_REALS, ())["sigma"][0]
        return pm.ZeroSumNormal(name, sigma=sigma, dims=dim)
    free = create(f"{name}_free", prior, (dim,))
    if _is(prior, "Flat"):
        pm.Potential(f"{name}_level", -0.5 * free.sum() ** 2)
    return pm.Deterministic(name, free - free.mean(), dims=dim)


def create_except(
    name: str, prior: Any, dims: tuple[str, ...], fixed: np.ndarray, value: float
) -> Any:
    """Add a variable that equals `value` for the `fixed` judges."""
    import pymc as pm

    if not fixed.any():
        return create(name, prior, dims)
    free = create(f"{name}_free", prior, dims)
    if _is(prior, "Flat"):
        pm.Potential(f"{name}_unused", -0.5 * (free[np.flatnonzero(fixed)] ** 2).sum())
    fixed = fixed.reshape(-1, *[1] * (len(dims) - 1))
    return pm.Deterministic(name, pm.math.switch(fixed, value, free), dims=dims)


def create_coefficients(
    dims: Mapping[str, Any], priors: Mapping[str, Any], unbiased: np.ndarray
) -> None:
    """Add whichever covariates' coefficients are in `dims`; the `unbiased` judges have no bias."""
    if "quality_coef" in dims:
        create("quality_coef", priors["quality_coef"], dims["quality_coef"])
    if "bias_coef" in dims:
        create_except("bias_coef", priors["bias_coef"], dims["bias_coef"], unbiased, 0.0)
