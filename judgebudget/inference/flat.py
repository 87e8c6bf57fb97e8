"""A PyMC model as a function of one unconstrained vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import LogExpM1
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pymc.pytensorf import compile as compile_graph, join_nonshared_inputs, rewrite_pregrad
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Abs, Exp, Mul, Pow, Softplus, Sqr, TrueDiv
from pytensor.xtensor.type import XTensorType

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.posterior.gaussian import layout


def _is_bounded(model: pm.Model, rv: Any) -> bool:
    """Tell whether a variable has a bound, whatever its distribution: all scales have one."""
    return isinstance(
        model.rvs_to_transforms[rv], LogTransform | LogOddsTransform | IntervalTransform | LogExpM1
    )


def hierarchical_scales(model: pm.Model, sizes: dict[Any, int]) -> list[Any]:
    """Return the variables that set the spread of several others, or multiply or divide them.

    The role decides, not the distribution. In the prior of effects, a scale is whatever is bounded,
    or is one number that passes through exp, softplus or the like. As their factor, it is whatever
    is bounded or is one number.
    """
    bounded = {rv for rv in model.free_RVs if _is_bounded(model, rv)}
    effects = {
        rv
        for rv in model.free_RVs
        if sizes[rv] > 1 and not isinstance(model.rvs_to_transforms[rv], LogTransform)
    }

    def sources(variables: Any) -> set[Any]:
        return set(ancestors(variables, blockers=model.free_RVs))

    def operations(outputs: Any, *kinds: type) -> list[Any]:
        nodes = (variable.owner for variable in ancestors(outputs) if variable.owner)
        return [node for node in nodes if isinstance(getattr(node.op, "scalar_op", None), kinds)]

    outputs = [*model.basic_RVs, *model.potentials]
    made_positive = sources(
        [i for node in operations(outputs, Exp, Softplus, Abs, Sqr, Pow) for i in node.inputs]
    )
    single = {rv for rv in model.free_RVs if sizes[rv] == 1}
    positive = (bounded - effects) | (single & made_positive)
    scales = positive & sources([parent for rv in effects for parent in rv.owner.inputs])
    unbounded_effects = effects - bounded
    for node in operations(outputs, Mul, TrueDiv):
        factors = [sources([factor]) for factor in node.inputs]
        if not any(factor & effects for factor in factors):
            continue
        multipliers = [factor for factor in factors if not factor & unbounded_effects]
        candidates = (bounded | single) & set().union(*multipliers)
        if len(multipliers) == len(factors):  # The bounded vectors are then the effects.
            candidates -= effects
        scales |= candidates
    return [rv for rv in model.free_RVs if rv in scales]


def refuse_named_dims(variables: Iterable[Any]) -> None:
    """Refuse variables of `pymc.dims`, whose graphs are of another kind."""
    if any(isinstance(getattr(variable, "type", None), XTensorType) for variable in variables):
        raise JudgeBudgetError(
            "Variables of pymc.dims are not supported here. Write them with the ordinary "
            "distributions, such as pm.Normal(..., dims=)."
        )


class FlatModel:
    """The log density with its exact derivatives. `scales` marks the hierarchical scales."""

    def __init__(self, model: pm.Model) -> None:
        if not isinstance(model, pm.Model) or not model.free_RVs:
            raise JudgeBudgetError("A Laplace fit needs a pymc.Model with a free variable.")
        discrete = model.discrete_value_vars
        if discrete:
            raise JudgeBudgetError(
                "A Laplace fit needs continuous variables, and "
                f"{listing(v.name for v in discrete)} is discrete: marginalise it, or sample."
            )
        refuse_named_dims(model.basic_RVs)
        self.model = model
        self.point = model.initial_point(random_seed=0)
        at = layout({value.name: self.point[value.name].shape for value in model.value_vars})
        self.start = np.concatenate([self.point[name].ravel() for name in at])
        self.names = np.repeat(
            [model.values_to_rvs[v].name for v in model.value_vars],
            [value.size for value in at.values()],
        )
        sizes = {rv: at[model.rvs_to_values[rv].name].size for rv in model.free_RVs}
        self.scales = np.isin(self.names, [rv.name for rv in hierarchical_scales(model, sizes)])

    def _joined(self, outputs: list[Any]) -> tuple[list[Any], Any]:
        return join_nonshared_inputs(self.point, outputs, self.model.value_vars)

    def compile(self) -> None:
        """Compile one function for the density, its gradient and a Hessian-vector product."""
        (logp,), x = self._joined([self.model.logp()])
        logp = rewrite_pregrad(logp)
        direction = pt.vector("direction")
        gradient = pt.grad(logp, x, disconnected_inputs="ignore")
        product = pt.grad((gradient * direction).sum(), x, disconnected_inputs="ignore")
        self._all = compile_graph(
            [x, direction], [logp, gradient, product], on_unused_input="ignore"
        )

    def slope(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density, which is -inf where it is undefined, and its gradient."""
        value, gradient, _ = self._all(x, x)
        return float(value) if np.isfinite(value) else -np.inf, gradient

    def curvature(self, x: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Return the negative Hessian in the marked parameters."""
        rows = np.array([self._all(x, axis)[2][which] for axis in np.eye(len(x))[which]])
        return -(rows + rows.T) / 2

    def variables(self, points: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """Return the named variables on their own scales, at each row of points."""
        outputs, x = self._joined(
            self.model.replace_rvs_by_values([self.model[name] for name in names])
        )
        function = compile_graph([x], outputs, on_unused_input="ignore")
        rows = [[np.array(value) for value in function(point)] for point in points]
        return {name: np.array(column) for name, column in zip(names, zip(*rows))}
