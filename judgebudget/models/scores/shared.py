"""The priors' side of a posterior over a few shared parameters, joined in one vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from judgebudget.inference.newton import Derivatives
from judgebudget.models.base import Draws
from judgebudget.models.priors import POSITIVE, Density
from judgebudget.posterior.gaussian import layout


class SharedPosterior:
    """The vector joins the PyMC model's free variables, with positive ones as logarithms."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], priors: Mapping[str, Any]) -> None:
        self.shapes = shapes
        self.index = layout(shapes)
        self.size = sum(at.size for at in self.index.values())
        self.priors = {name: Density(name, priors[name], shape) for name, shape in shapes.items()}

    def free_variables(self, points: np.ndarray, unbiased: np.ndarray) -> Draws:
        """Name the variables at each row of points, and keep a copy of each as ``name_free``.

        The reference, which is `unbiased`, then loses the coefficients that it does not have.
        """
        draws = {name: points[:, at] for name, at in self.index.items()}
        draws = {name: np.exp(v) if name in POSITIVE else v for name, v in draws.items()}
        draws |= {f"{name}_free": values.copy() for name, values in draws.items()}
        for name in draws.keys() & {"bias_coef", "judge_coef"}:
            draws[name][:, unbiased] = 0
        return draws

    def prior(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log prior up to a constant, its gradient, and its Hessian's diagonal."""
        parts = [self.priors[name](x[at.ravel()]) for name, at in self.index.items()]
        value, gradient, diagonal = map(np.concatenate, zip(*parts))
        return value.sum(), gradient, diagonal

    def with_prior(
        self, x: np.ndarray, value: float, gradient: np.ndarray, hessian: np.ndarray
    ) -> Derivatives:
        """Add the prior to a log likelihood and its derivatives."""
        density, slope, bend = self.prior(x)
        return value + density, gradient + slope, hessian + np.diag(bend)

    def link_coefficients(self, linear: np.ndarray, rows: np.ndarray, unbiased: np.ndarray) -> None:
        """Make these `rows` of a linear map, [judge, covariate], give quality_coef + bias_coef."""
        if "bias_coef" in self.index:
            linear[rows, self.index["bias_coef"]] = ~unbiased[:, None]
        if "quality_coef" in self.index:
            linear[rows, self.index["quality_coef"]] = 1
